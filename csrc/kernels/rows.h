/* Statistics and normalisations of one contiguous float32 row. Rows are not empty, and `out` may be
 * `in`. Sums are blocked, so their error does not grow with the length. */
#ifndef TL_KERNELS_ROWS_H
#define TL_KERNELS_ROWS_H

#include <stdint.h>

#include "kernels/isa.h"

typedef struct tl_moments {
    double mean;
    double squares; /* the sum of the squared deviations from the mean */
} tl_moments;

/* Compiled loops repeat what `sum` does for two vectors' worth, and `extreme` for one: the upper
 * half is folded onto the lower again and again. They repeat the order of a short column's sum too.
 */
/* Three numbers are an exception: every sum adds them from the first to the last, as PyTorch does.
 */
enum { TL_FEWEST_ROW_LANES = 4 };

typedef struct tl_row_kernels {
    double (*sum)(const float *in, int64_t length);
    double (*sum_of_magnitudes)(const float *in, int64_t length);
    double (*sum_of_squares)(const float *in, int64_t length);
    /* Of exp(x - shift). */
    double (*sum_of_exps)(const float *in, int64_t length, float shift);
    tl_moments (*moments)(const float *in, int64_t length);
    /* The largest or the smallest element, or the first position of it. A NaN wins. */
    float (*extreme)(const float *in, int64_t length, bool smallest);
    int64_t (*find_extreme)(const float *in, int64_t length, bool smallest);

    /* A row that is all -inf, or holds NaN or +inf, gives NaN. */
    void (*softmax)(float *out, const float *in, int64_t length);
    void (*log_softmax)(float *out, const float *in, int64_t length);
    /* `weight` and `bias` may be NULL. So may `statistics`, which gets the mean and the reciprocal
     * of the deviation. */
    void (*layer_norm)(float *out, const float *in, int64_t length, const float *weight,
                       const float *bias, float eps, float *statistics);
    void (*rms_norm)(float *out, const float *in, int64_t length, const float *weight, float eps,
                     float *statistics);
    /* (in - center) * scale + shift, with one of each for the row, or for each element. */
    void (*rescale)(float *out, const float *in, int64_t length, float center, float scale,
                    float shift);
    void (*rescale_each)(float *out, const float *in, int64_t length, const float *center,
                         const float *scale, const float *shift);
} tl_row_kernels;

TL_DECLARE_KERNELS(tl_row_kernels, tl_rows)

#endif
