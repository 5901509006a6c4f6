/* Orthogonal polynomials of float64 and a degree, which is truncated. A negative degree gives 0. */
#ifndef TL_KERNELS_SIMD_POLYNOMIALS_H
#define TL_KERNELS_SIMD_POLYNOMIALS_H

#include "kernels/simd/reals.h"

/* From 1 and `first`, by an expression for degree k + 1 in k and the two degrees before it. The
 * lanes of `is_known` stay at `first`. */
#define RECURRENCE(degree, first, is_known, ...)                                                   \
    __extension__({                                                                                \
        vector before = SPLAT(1), value = (first);                                                 \
        mask has_degree = (mask)(((degree) > -1) & ((degree) < 0x1p63));                           \
        mask goes_on = has_degree & ~(is_known);                                                   \
        for (int64_t step = 1;; step++) {                                                          \
            double k = (double)step;                                                               \
            goes_on &= (mask)((degree) >= k + 1) & ~is_nan(value);                                 \
            if (!ANY(goes_on)) break;                                                              \
            vector next = (__VA_ARGS__);                                                           \
            before = value;                                                                        \
            value = SELECT(goes_on, next, value);                                                  \
        }                                                                                          \
        SELECT(has_degree, SELECT((degree) < 1, SPLAT(1), value), SPLAT(0));                       \
    })

/* The four kinds share a recurrence, and differ in their first degree: 2x + offset, or x for T. */
typedef enum chebyshev_kind { KIND_T, KIND_U, KIND_V, KIND_W } chebyshev_kind;

/* In constant time, for |x| <= 1. */
static double chebyshev_by_angle(chebyshev_kind kind, double x, int64_t degree) {
    double n = (double)degree, angle = acos(x), sign = x < 0 && degree % 2 ? -1 : 1;
    switch (kind) {
    case KIND_T: return fabs(x) == 1 ? sign : cos(n * angle);
    case KIND_U: return fabs(x) == 1 ? sign * (n + 1) : sin((n + 1) * angle) / sin(angle);
    case KIND_V: return x == -1 ? sign * (2 * n + 1) : cos((n + 0.5) * angle) / cos(angle / 2);
    case KIND_W: return x == 1 ? 2 * n + 1 : sin((n + 0.5) * angle) / sin(angle / 2);
    }
    return NAN;
}

/* A stretch of 2 gives the shifted polynomial. */
TL_INLINE vector chebyshev(chebyshev_kind kind, vector x, vector degree, vector stretch) {
    const double longest_recurrence = 32;
    x = stretch * x - (stretch - 1);
    mask by_angle = (mask)((degree > longest_recurrence) & (degree < 0x1p63) & (V(abs)(x) <= 1));
    vector first = kind == KIND_T ? x : 2 * x + (double)((kind == KIND_W) - (kind == KIND_V));
    vector result = RECURRENCE(degree, first, by_angle, 2 * x * value - before);
    if (!ANY(by_angle)) return result;
    for (int lane = 0; lane < LANES; lane++)
        if (by_angle[lane]) result[lane] = chebyshev_by_angle(kind, x[lane], (int64_t)degree[lane]);
    return result;
}

/* A degree above `highest` gives NaN. */
TL_INLINE vector hermite(double scale, vector x, vector degree, vector highest) {
    vector first = SELECT(degree >= highest + 1, SPLAT(NAN), scale * x);
    return RECURRENCE(degree, first, (mask){0}, scale * (x * value - k * before));
}

TL_INLINE vector laguerre(vector x, vector degree) {
    return RECURRENCE(degree, 1 - x, (mask)(x == 0),
                      ((2 * k + 1 - x) * value - k * before) / (k + 1));
}

static double legendre_at_end(double x, double degree) { return fmod(degree, 2) >= 1 ? x : 1; }

TL_INLINE vector legendre(vector x, vector degree) {
    mask is_end = (mask)(V(abs)(x) == 1);
    return RECURRENCE(degree, or_else_binary(~is_end, x, legendre_at_end, x, degree), is_end,
                      ((2 * k + 1) * x * value - k * before) / (k + 1));
}

#endif
