/* What the row kernels and the column kernels share. */
#ifndef TL_KERNELS_SIMD_STATISTICS_H
#define TL_KERNELS_SIMD_STATISTICS_H

#include <math.h>

#include "kernels/rows.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/vmath.h"

/* Runs the statement for each vector of a row, with `at` its start and `lanes` its length. */
#define TL_FOR_VECTORS(length, ...)                                                                \
    do {                                                                                           \
        int64_t at = 0;                                                                            \
        for (const int lanes = TL_LANES; at + lanes <= (length); at += lanes) __VA_ARGS__;         \
        const int lanes = (int)((length)-at) & (TL_LANES - 1);                                     \
        if (lanes) __VA_ARGS__;                                                                    \
    } while (0)

/* What is summed, as a function of x and a center c. */
typedef enum tl_term {
    TL_TERM_VALUE,             /* x */
    TL_TERM_MAGNITUDE,         /* |x| */
    TL_TERM_SQUARE,            /* x^2 */
    TL_TERM_SQUARED_DEVIATION, /* (x - c)^2 */
    TL_TERM_EXP,               /* exp(x - c) */
} tl_term;

TL_INLINE tl_vf tl_add_term(tl_term term, tl_vf sum, tl_vf x, tl_vf center) {
    if (term == TL_TERM_VALUE) return sum + x;
    if (term == TL_TERM_MAGNITUDE) return sum + tl_vf_abs(x);
    if (term == TL_TERM_SQUARE) return tl_vf_fma(x, x, sum);
    tl_vf deviation = x - center;
    return term == TL_TERM_EXP ? sum + tl_vf_exp(deviation) : tl_vf_fma(deviation, deviation, sum);
}

/* Negation turns a search for the smallest into one for the largest. */
TL_INLINE tl_vf tl_negate_if(bool negate, tl_vf x) { return negate ? -x : x; }

/* Whether float32 was enough for the moments of `length` elements: no square overflowed or
 * vanished, and rounding the mean hardly moved the deviations. */
TL_INLINE bool tl_moments_are_sound(tl_moments moments, int64_t length) {
    double least = (moments.mean * moments.mean * 1e-6 + 1e-30) * (double)length;
    return moments.squares > least && moments.squares < INFINITY;
}

static inline tl_moments tl_moments_in_double(const float *in, int64_t length, int64_t stride) {
    tl_moments moments = {0, 0};
    for (int64_t i = 0; i < length; i++) moments.mean += in[i * stride];
    moments.mean /= (double)length;
    for (int64_t i = 0; i < length; i++) {
        double deviation = in[i * stride] - moments.mean;
        moments.squares += deviation * deviation;
    }
    return moments;
}

#endif
