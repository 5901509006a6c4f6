/* The payload of the region tl::convolutional_network: its recipe, read as layers that pass images
 * to one another. Inside the region every image is channels-last, and none is written twice.
 *
 * Only what changes weights is decided here. Whatever depends on shapes, which layers run as one
 * included, is left to the plan. */
#ifndef TL_REGIONS_NETWORK_NETWORK_H
#define TL_REGIONS_NETWORK_NETWORK_H

#include "kernels/convolution.h"
#include "regions/region.h"

#define TL_NETWORK_OPERATOR "tl::convolutional_network"

/* Where the shapes do not suit a kind other than the first two, the layer is a TL_LAYER_CALL. */
typedef enum tl_layer_kind {
    TL_LAYER_CONVOLUTION,
    TL_LAYER_CONCATENATION, /* along the channels */
    TL_LAYER_AFFINE,        /* batch norm, or an activation */
    TL_LAYER_SUM,
    TL_LAYER_PRODUCT,
    TL_LAYER_MEAN,    /* over whole images, if its result has one pixel for each */
    TL_LAYER_PADDING, /* with zeros; the step's second input has the amounts */
    TL_LAYER_CALL,    /* of the step's own operator, which does not look at strides */
} tl_layer_kind;

typedef struct tl_layer {
    tl_layer_kind kind;
    const tl_recipe_step *step;
    int input_count;
    int *inputs; /* images */
    int output;  /* after all that was folded into the weights */
    tl_filter filter;
    tl_window window; /* without `in` and `out` */
    int dims;
    bool must_be_exact; /* see tl_has_round_weights */
    tl_affine affine;
} tl_layer;

typedef struct tl_network_image {
    int slot;
    int readers; /* the inputs of layers that name it, and one more if it is a result */
} tl_network_image;

typedef struct tl_network {
    const tl_recipe *recipe;
    int layer_count, image_count;
    tl_layer *layers;
    tl_network_image *images;
    int *image_in_slot; /* -1 for none */
    bool allows_winograd;
} tl_network;

#endif
