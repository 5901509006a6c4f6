/* What the pass over linear layers attaches to its regions. */
#ifndef TL_REGIONS_PRODUCT_DENSE_H
#define TL_REGIONS_PRODUCT_DENSE_H

#include "ops/products/weights.h"
#include "regions/region.h"

/* activation(input @ weights + bias + residual). */
typedef struct tl_dense_layer {
    tl_packed_weights *weights;
    const float *bias; /* may be NULL */
    int residual;      /* a slot of the recipe, or -1 */
    tl_activation activation;
} tl_dense_layer;

/* The payload of tl::linear: layers over one input, with a result for each. */
typedef struct tl_dense {
    const tl_recipe *recipe;
    int input; /* its slot */
    int layer_count;
    tl_dense_layer layers[TL_MOST_GEMMS_AT_ONCE];
    /* Of tl::linear_ahead, whose one layer has no residual and reads `input.select(sequence_dim,
     * trip)`. It runs on every trip of a loop that does not write the input, and `trip` is the slot
     * of the loop's counter. */
    int trip;
    int64_t sequence_dim;
} tl_dense;

#endif
