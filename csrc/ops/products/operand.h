/* A tensor as a kernel needs it: read where it lies if possible, and otherwise from a copy. */
#ifndef TL_OPS_PRODUCTS_OPERAND_H
#define TL_OPS_PRODUCTS_OPERAND_H

#include "dispatch/op.h"

typedef struct tl_factor {
    tl_layout layout; /* of what the kernel reads */
    bool copied;
    tl_layout source; /* of what is copied, if anything is */
} tl_factor;

typedef enum tl_operand_need {
    TL_ANY_STRIDES,
    TL_CONTIGUOUS_ROWS, /* the last dim has stride 1 */
    TL_CONTIGUOUS,
} tl_operand_need;

/* `view` has a dim at least. Unless it must be contiguous, a copy stores broadcast dims once. */
void tl_plan_operand(tl_factor *operand, const tl_layout *view, tl_dtype dtype,
                     tl_operand_need need);
/* As one matrix of contiguous rows, with all dims but the last merged. */
void tl_plan_rows(tl_factor *operand, const tl_layout *view, tl_dtype dtype);
/* Replaces *data, the view's first element, with that of a copy if one is needed. The copy lives
 * until the call ends. */
tl_status tl_prepare_operand(tl_call *call, const tl_factor *operand, const char **data);

/* In elements, from the first to item `index` of the first `rank` dims, counted in row-major order.
 */
static inline int64_t tl_batch_offset(const tl_layout *layout, int rank, int64_t index) {
    int64_t offset = 0;
    for (int d = rank - 1; d >= 0 && index > 0; d--) {
        offset += index % layout->sizes[d] * layout->strides[d];
        index /= layout->sizes[d];
    }
    return offset;
}

/* Swaps the last two dims. */
static inline void tl_transpose_matrices(tl_layout *layout) {
    int64_t *sizes = &layout->sizes[layout->rank - 2];
    int64_t *strides = &layout->strides[layout->rank - 2];
    int64_t size = sizes[0];
    int64_t stride = strides[0];
    sizes[0] = sizes[1];
    strides[0] = strides[1];
    sizes[1] = size;
    strides[1] = stride;
}

/* Broadcasts all but the last two dims of each layout with those of the others, in place. */
tl_status tl_broadcast_batches(tl_layout *const *layouts, int count, tl_error *err);

#endif
