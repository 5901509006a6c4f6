/* Statistics down the columns of a float32 matrix, a column to a vector lane. A column's result
 * does not depend on which other columns share the call. */
#ifndef TL_KERNELS_COLUMNS_H
#define TL_KERNELS_COLUMNS_H

#include "kernels/dtype.h"
#include "kernels/rows.h"

enum { TL_MAX_COLUMNS = 1024, TL_PASS_ROWS = 4, TL_FETCHED_BYTES = 16 << 10 };

/* Element i of column c is at data[i * stride + c]. Not empty; at most TL_MAX_COLUMNS wide.
 *
 * Rows that must first be gathered or converted come from `fetch` instead, which is given `source`,
 * and whose result lasts until its next call. It is asked for at most TL_FETCHED_BYTES, which such
 * a block's width must allow TL_PASS_ROWS rows to fit. */
typedef struct tl_column_block {
    const void *data;
    int64_t length, stride, width;
    const void *(*fetch)(void *source, int64_t row, int64_t rows);
    void *source;
} tl_column_block;

/* Results have an item for each column. */
typedef struct tl_column_kernels {
    /* The term is TL_TERM_EXP, with `centers` for its parameters, or one that has none. */
    void (*sums)(tl_term term, const tl_column_block *block, const float *centers, double *sums);
    /* For float16, bfloat16 and complex64, which are also added in float32. */
    void (*sums_of_dtype)(tl_dtype dtype, const tl_column_block *block, double *sums);
    void (*moments)(const tl_column_block *block, tl_moments *moments);
    /* A NaN wins, and of equals the first. `positions` may be NULL. The length fits an int32_t. */
    void (*extreme)(const tl_column_block *block, bool smallest, float *values, int64_t *positions);
    /* `out` is laid out as the block is, which has no `fetch`. */
    void (*softmax)(const tl_column_block *block, bool logarithm, float *out);
} tl_column_kernels;

TL_DECLARE_KERNELS(tl_column_kernels, tl_columns)

#endif
