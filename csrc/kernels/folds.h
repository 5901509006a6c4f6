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

    double (*product)(const void *in, int64_t length);
    /* Leaves out the NaNs, and counts them. */
    double (*sum_numbers)(const void *in, int64_t length, int64_t *nans);

    /* A NaN wins, and of equals the first. `position` and `positions` may be NULL. */
    void (*extreme)(const void *in, int64_t length, bool smallest, void *value, int64_t *position);
    void (*extreme_columns)(const tl_column_block *block, bool smallest, void *values,
                            int64_t *positions);
} tl_folds;

typedef struct tl_fold_kernels {
    tl_folds by_dtype[TL_DTYPE_LIMIT];
    /* Of (x - center)^2. */
    double (*sum_of_squares)(const double *in, int64_t length, double center);
    /* Of exp(x - shift), which also go to `exps` unless that is NULL. */
    double (*sum_of_exps)(const double *in, int64_t length, double shift, double *exps);
} tl_fold_kernels;
TL_DECLARE_KERNELS(tl_fold_kernels, tl_fold)

static inline const tl_folds *tl_folds_of(tl_dtype dtype) { return &tl_fold()->by_dtype[dtype]; }

#endif
