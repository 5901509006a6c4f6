/* What the equation of an einsum says of two operands, for code that multiplies them itself. */
#ifndef TL_OPS_LINALG_EINSUM_H
#define TL_OPS_LINALG_EINSUM_H

#include "dispatch/op.h"

/* Each subscript has a place: those of the result come first, in its order, and the summed ones
 * follow. */
typedef struct tl_contraction {
    int result_rank, rank;
    int places[2][TL_MAX_RANK]; /* of each operand's dims */
} tl_contraction;

/* Raises unless the equation fits the ranks of the two tensors. */
tl_status tl_read_contraction(tl_call *call, const char *equation, const tl_value operands[2],
                              tl_contraction *contraction);

#endif
