/* Constant weights in the packed form that the matrix product reads, whatever their width. */
#ifndef TL_OPS_PRODUCTS_WEIGHTS_H
#define TL_OPS_PRODUCTS_WEIGHTS_H

#include "kernels/gemm.h"
#include "ops/products/narrow.h"

/* Packed when first used, so that a branch that never runs costs neither time nor memory. Narrow
 * weights are packed already: for them, the matrix is a stand-in (narrow.h). */
typedef struct tl_packed_weights {
    const char *data; /* of a k by n matrix */
    tl_dtype dtype;
    int64_t k, n;
    int64_t row_stride, column_stride;
    float scale;               /* applied as they are packed */
    const tl_storage *storage; /* where the matrix lies */
    struct tl_panels *packed;  /* atomic; whoever owns the struct frees it */
} tl_packed_weights;

/* `layout` has two dims. linear's weight is `transposed`, n by k. */
static inline tl_packed_weights tl_weights_of(const tl_tensor *tensor, bool transposed) {
    const tl_layout *layout = &tensor->layout;
    return (tl_packed_weights){.data = tensor->data,
                               .dtype = layout->dtype,
                               .k = layout->sizes[transposed],
                               .n = layout->sizes[!transposed],
                               .row_stride = layout->strides[transposed],
                               .column_stride = layout->strides[!transposed],
                               .scale = 1,
                               .storage = tensor->storage};
}

/* Whether they are the same elements at the same scale. */
bool tl_same_weights(const tl_packed_weights *a, const tl_packed_weights *b);

/* Makes them the product's packed B, in 16 bits if that changes none. Any thread may call it. */
tl_status tl_pack_weights(tl_packed_weights *weights, tl_gemm *gemm, tl_error *err);

/* Floating weights to be packed. Their first dim gives the columns, and the others the depth. */
typedef struct tl_weight_source {
    tl_layout layout;
    const char *data;
    float scale;
} tl_weight_source;

/* Fills the panels or the strips at `packed`, unless `outcome` turns out worse than `worst`. */
tl_status tl_pack_as(tl_packing packing, const tl_weight_source *source, tl_narrowing worst,
                     char *packed, tl_narrowing *outcome, tl_error *err);

/* The payload of a call that takes weights among its arguments. */
typedef struct tl_weight_set {
    int count;
    tl_packed_weights **at;
} tl_weight_set;

/* Sets the product's n, k and B for a linear layer with this weight, of 32 or 16 bits: packed, if
 * the call's payload has it. */
tl_status tl_use_weight(tl_call *call, const tl_tensor *weight, tl_gemm *gemm);

#endif
