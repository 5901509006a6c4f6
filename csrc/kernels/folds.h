/* Sums, products and extremes of the dtypes that rows.h and columns.h leave out. Rows are
 * contiguous and not empty. A total is an int64_t for integers, which wraps, and otherwise a
 * double, or two for a complex number. */
#ifndef TL_KERNELS_FOLDS_H
#define TL_KERNELS_FOLDS_H

#include "kernels/columns.h"
#include "kernels/dtype.h"

/* NULL where a dtype has none. */
typedef struct tl_folds {
    void (*sum)(const void *in, int64_t length, void *total);
    void (*sum_columns)(const tl_column_block *block, void *totals);

    void (*product)(const void *in, int64_t length, void *total);
    void (*product_columns)(const tl_column_block *block, void *totals);

    /* A NaN wins, and of equals the first. `position` and `positions` may be NULL. */
    void (*extreme)(const void *in, int64_t length, bool smallest, void *value, int64_t *position);
    void (*extreme_columns)(const tl_column_block *block, bool smallest, void *values,
                            int64_t *positions);
    /* The smallest element and then the largest, in one pass. */
    void (*bounds)(const void *in, int64_t length, void *values);
} tl_folds;

typedef struct tl_fold_kernels {
    tl_folds by_dtype[TL_DTYPE_LIMIT];
    /* Sums of float64 elements' terms, other than TL_TERM_EXP, and for columns
     * TL_TERM_SQUARED_DEVIATION. */
    double (*sum_terms)(tl_term term, const double *in, int64_t length, double parameter);
    void (*sum_column_terms)(tl_term term, const tl_column_block *block, double parameter,
                             double *sums);
    /* As in rows.h. */
    void (*distances)(bool euclidean, const double *point, const tl_row_block *block, double *out);
    /* Of exp(x - shift), which also go to `exps` unless that is NULL. */
    double (*sum_of_exps)(const double *in, int64_t length, double shift, double *exps);
} tl_fold_kernels;
TL_DECLARE_KERNELS(tl_fold_kernels, tl_fold)

static inline const tl_folds *tl_folds_of(tl_dtype dtype) { return &tl_fold()->by_dtype[dtype]; }

#endif
