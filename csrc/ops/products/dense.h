/* What the pass over linear layers attaches to its regions. */
#ifndef TL_OPS_PRODUCTS_DENSE_H
#define TL_OPS_PRODUCTS_DENSE_H

#include "ops/products/weights.h"
#include "ops/recipe.h"

/* activation(input @ weights + bias + residual). */
typedef struct tl_dense_layer {
    tl_weights *weights;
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
} tl_dense;

#endif
