/* What the row kernels and the column kernels share. */
#ifndef TL_KERNELS_SIMD_STATISTICS_H
#define TL_KERNELS_SIMD_STATISTICS_H

#include <math.h>

#include "kernels/columns.h"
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

/* Runs the statement with `known` a constant equal to `term`, which has no parameter. */
#define TL_WITH_TERM(term, ...)                                                                    \
    switch (term) {                                                                                \
        TL_TERM_CASE(TL_TERM_VALUE, __VA_ARGS__)                                                   \
        TL_TERM_CASE(TL_TERM_MAGNITUDE, __VA_ARGS__)                                               \
        TL_TERM_CASE(TL_TERM_SQUARE, __VA_ARGS__)                                                  \
        TL_TERM_CASE(TL_TERM_NUMBER, __VA_ARGS__)                                                  \
        TL_TERM_CASE(TL_TERM_IS_NAN, __VA_ARGS__)                                                  \
    default: __builtin_unreachable();                                                              \
    }
#define TL_TERM_CASE(term, ...)                                                                    \
    case term: {                                                                                   \
        const tl_term known = term;                                                                \
        __VA_ARGS__;                                                                               \
    } break;

/* The start of `rows` rows, whose elements have `size` bytes. */
TL_INLINE const void *tl_rows_at(const tl_column_block *block, int64_t row, int64_t rows,
                                 int64_t size) {
    if (block->fetch) return block->fetch(block->source, row, rows);
    return (const char *)block->data + row * block->stride * size;
}

TL_INLINE tl_vf tl_add_term(tl_term term, tl_vf sum, tl_vf x, tl_vf center) {
    if (term == TL_TERM_VALUE) return sum + x;
    if (term == TL_TERM_MAGNITUDE) return sum + tl_vf_abs(x);
    if (term == TL_TERM_SQUARE) return tl_vf_fma(x, x, sum);
    if (term == TL_TERM_NUMBER) return sum + (tl_vf)((tl_vi)x & ~tl_vf_is_nan(x));
    if (term == TL_TERM_IS_NAN) return sum + (tl_vf)((tl_vi)tl_vf_splat(1) & tl_vf_is_nan(x));
    tl_vf deviation = x - center;
    return term == TL_TERM_EXP ? sum + tl_vf_exp(deviation) : tl_vf_fma(deviation, deviation, sum);
}

/* The smaller or larger, and `best` of equals. A NaN wins, though not with its own bits. */
TL_INLINE tl_vf tl_vf_better(bool smallest, tl_vf x, tl_vf best) {
    return (tl_vf)((tl_vi)(smallest ? tl_vf_min(x, best) : tl_vf_max(x, best)) | tl_vf_is_nan(x));
}

/* Negation turns a search for the smallest into one for the largest. */
TL_INLINE tl_vf tl_negate_if(bool negate, tl_vf x) { return negate ? -x : x; }

/* Whether float32 was enough for the moments of `length` elements: no square overflowed or
 * vanished, and rounding the mean hardly moved the deviations. */
TL_INLINE bool tl_moments_are_sound(tl_moments moments, int64_t length) {
    double least = (moments.mean * moments.mean * 1e-6 + 1e-30) * (double)length;
    return moments.squares > least && moments.squares < INFINITY;
}

#endif
