/* Statistics down the columns of a float32 matrix, a column to a vector lane. A column's result
 * does not depend on which other columns share the call. */
#ifndef TL_KERNELS_COLUMNS_H
#define TL_KERNELS_COLUMNS_H

#include "kernels/rows.h"

enum { TL_MAX_COLUMNS = 512 };

/* Element i of column c is at data[i * stride + c]. Not empty; at most TL_MAX_COLUMNS wide. */
typedef struct tl_column_block {
    const void *data;
    int64_t length, stride, width;
} tl_column_block;

/* Results have an item for each column. */
typedef struct tl_column_kernels {
    void (*sum)(const tl_column_block *block, double *sums);
    void (*sum_of_squares)(const tl_column_block *block, double *sums);
    void (*sum_of_exps)(const tl_column_block *block, const float *shifts, double *sums);
    void (*moments)(const tl_column_block *block, tl_moments *moments);
    /* A NaN wins, and of equals the first. `positions` may be NULL. The length fits an int32_t. */
    void (*extreme)(const tl_column_block *block, bool smallest, float *values, int64_t *positions);
    /* `out` is laid out as the block is. */
    void (*softmax)(const tl_column_block *block, bool logarithm, float *out);
} tl_column_kernels;

TL_DECLARE_KERNELS(tl_column_kernels, tl_columns)

#endif
