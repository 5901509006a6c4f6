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

/* What is summed, as a function of x and a parameter c. */
typedef enum tl_term {
    TL_TERM_VALUE,             /* x */
    TL_TERM_MAGNITUDE,         /* |x| */
    TL_TERM_SQUARE,            /* x^2 */
    TL_TERM_NUMBER,            /* x, or 0 for a NaN */
    TL_TERM_IS_NAN,            /* 1 or 0 */
    TL_TERM_SQUARED_DEVIATION, /* (x - c)^2 */
    TL_TERM_EXP,               /* exp(x - c) */
    TL_TERM_POWER,             /* |x|^c, for a finite c other than 0; in float64 only */
} tl_term;

/* Element i of row r is at data[r * stride + i]. */
typedef struct tl_row_block {
    const void *data;
    int64_t length, stride, count;
} tl_row_block;

/* Compiled loops repeat what `sum` does for two vectors' worth, and `extreme` for one: the upper
 * half is folded onto the lower again and again. They repeat the order of a short column's sum too.
 */
/* Three numbers are an exception: every sum adds them from the first to the last, as PyTorch does.
 */
enum { TL_FEWEST_ROW_LANES = 4 };

typedef struct tl_row_kernels {
    double (*sum)(const float *in, int64_t length);
    /* A sum for each row. The term has no parameter. */
    void (*sums)(tl_term term, const tl_row_block *block, double *sums);
    /* From the point to each row, in the 2-norm or else the 1-norm. */
    void (*distances)(bool euclidean, const float *point, const tl_row_block *block, float *out);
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
    /* (in - center) * scale + shift, with one of each for the row, or for each column of
     * consecutive rows. */
    void (*rescale)(float *out, const float *in, int64_t length, float center, float scale,
                    float shift);
    void (*rescale_each)(float *out, const float *in, int64_t length, int64_t rows,
                         const float *center, const float *scale, const float *shift);
} tl_row_kernels;

TL_DECLARE_KERNELS(tl_row_kernels, tl_rows)

#endif
