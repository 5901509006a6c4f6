/* What layer, RMS, group and instance normalisation share. */
#ifndef TL_OPS_REDUCTION_NORMALIZATION_H
#define TL_OPS_REDUCTION_NORMALIZATION_H

#include "kernels/rows.h"
#include "ops/reduction/lines.h"

enum { TL_NORMALIZATION_GRAIN = 1 << 14 };

/* Contiguous arrays of float32 or float64; any but `in` and `out` may be NULL. */
typedef struct tl_normalization {
    const void *in, *weight, *bias;
    void *out;
    void *means, *scales; /* one for each normalised set */
    double eps;
} tl_normalization;

/* Checks the dtypes of the input and its parameters, which may be NULL. Gives the dtype of the
 * statistics. */
tl_status tl_check_normalized_dtypes(tl_call *call, const tl_tensor *weight, const tl_tensor *bias,
                                     tl_dtype *statistics);
/* Fills in the parameters, and the statistics for the results after the first: the scales are the
 * last result, and the means the one before. */
tl_status tl_prepare_normalization(tl_call *call, tl_dtype dtype, const tl_tensor *weight,
                                   const tl_tensor *bias, tl_normalization *arrays);
/* Stores the statistics, if any are wanted, of `count` sets with no element. */
void tl_describe_empty_sets(const tl_normalization *arrays, tl_dtype dtype, int64_t count);
/* Normalises float64 set number `set`, of `length` elements. From `first_parameter` on, each
 * parameter serves `repeats` elements in a row. */
void tl_normalize_doubles(const tl_normalization *arrays, int64_t set, int64_t length,
                          bool centered, int64_t first_parameter, int64_t repeats);

#endif
