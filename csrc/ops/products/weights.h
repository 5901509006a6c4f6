/* Constant float32 weights in the packed form that the matrix product reads. */
#ifndef TL_OPS_PRODUCTS_WEIGHTS_H
#define TL_OPS_PRODUCTS_WEIGHTS_H

#include "dispatch/op.h"
#include "kernels/gemm.h"

/* Packed when first used, so that a branch that never runs costs neither time nor memory. */
typedef struct tl_packed_weights {
    tl_matrix matrix; /* k by n */
    int64_t k, n;
    float scale;               /* applied as they are packed */
    const tl_storage *storage; /* where the matrix lies */
    struct tl_panels *packed; /* atomic; whoever owns the struct frees it */
} tl_packed_weights;

/* `layout` has two dims. linear's weight is `transposed`, n by k. */
static inline tl_packed_weights tl_weights_of(const tl_tensor *tensor, bool transposed) {
    const tl_layout *layout = &tensor->layout;
    return (tl_packed_weights){.matrix = {(const float *)tensor->data, layout->strides[transposed],
                                          layout->strides[!transposed]},
                               .k = layout->sizes[transposed],
                               .n = layout->sizes[!transposed],
                               .scale = 1,
                               .storage = tensor->storage};
}

/* Whether they are the same elements at the same scale. */
bool tl_same_weights(const tl_packed_weights *a, const tl_packed_weights *b);

/* Makes them the product's packed B, in 16 bits if that changes none. Any thread may call it. */
tl_status tl_pack_weights(tl_packed_weights *weights, tl_gemm *gemm, tl_error *err);

/* The payload of a call that takes weights among its arguments. */
typedef struct tl_weight_set {
    int count;
    tl_packed_weights **at;
} tl_weight_set;

/* Sets the product's n, k and B for a linear layer with this float32 weight: packed, if the call's
 * payload has it. */
tl_status tl_use_weight(const tl_call *call, const tl_tensor *weight, tl_gemm *gemm);

#endif
