/* Packed sequences: the rows of a batch step after step, the longest sequence first. */
#ifndef TL_OPS_PRODUCTS_SEQUENCES_H
#define TL_OPS_PRODUCTS_SEQUENCES_H

#include "dispatch/op.h"

/* Reads argument `i` as the batch size of each step. Raises unless there is a step, and they are
 * positive, never grow, and add up to `rows`. */
tl_status tl_read_batch_sizes(tl_call *call, int i, int64_t rows, const int64_t **batch_sizes,
                              int64_t *steps);

#endif
