/* Lets one source serve both precisions. A file defines TL_IN_DOUBLE as 0 or 1 before it includes
 * this, and is then written in terms of `real`, `vector` and the short names below. */
#ifndef TL_KERNELS_SIMD_REALS_H
#define TL_KERNELS_SIMD_REALS_H

#include "kernels/simd/vmath64.h"

#if TL_IN_DOUBLE
typedef double real;
typedef tl_vd vector;
typedef tl_vl mask;
typedef tl_vul bits;
#define BY_PRECISION(single, twice) twice
#define V(name) tl_vd_##name
#define LIBM(name) name
#else
typedef float real;
typedef tl_vf vector;
typedef tl_vi mask;
typedef tl_vu bits;
#define BY_PRECISION(single, twice) single
#define V(name) tl_vf_##name
#define LIBM(name) name##f
#endif

#if defined(TL_VEC_AVX512) || defined(TL_VEC_AVX2) || defined(TL_VEC_NEON)
#define TL_VEC_FUSES 1 /* whether FMA rounds once */
#else
#define TL_VEC_FUSES 0
#endif

enum { LANES = sizeof(vector) / sizeof(real), SIGN_BIT = 8 * sizeof(real) - 1 };

/* Adding it to a number of less than a third its size rounds that to an integer, which is then in
 * the low bits. */
#define ROUNDER BY_PRECISION(0x1.8p23F, 0x1.8p52)

#define SPLAT(x) V(splat)((real)(x))
#define FMA(a, b, c) V(fma)((a), (b), (c))
#define SELECT(condition, yes, no) V(select)((mask)(condition), (yes), (no))
#define ANY(condition) tl_vi_any((tl_vi)(condition))
/* Takes the coefficients of each precision in parentheses, from the highest down. */
#define POLYNOMIAL(x, single, twice) POLYNOMIAL_OF(x, BY_PRECISION(single, twice))
#define POLYNOMIAL_OF(x, coefficients)                                                             \
    BY_PRECISION(TL_VF_POLYNOMIAL, TL_VD_POLYNOMIAL)(x, UNWRAP coefficients)
#define UNWRAP(...) __VA_ARGS__

TL_INLINE vector square_root(vector x) {
    real lanes[LANES];
    V(store)(lanes, x);
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = LIBM(sqrt)(lanes[lane]);
    return V(load)(lanes);
}

TL_INLINE mask is_nan(vector x) {
    vector same = x;
    return (mask)(x != same);
}

TL_INLINE mask is_finite(vector x) { return (mask)(V(abs)(x) < (real)INFINITY); }
TL_INLINE mask has_sign_bit(vector x) { return (mask)x < 0; }
TL_INLINE vector negated_by_sign_of(vector x, vector other) {
    return (vector)((bits)x ^ ((bits)other >> SIGN_BIT << SIGN_BIT));
}

/* The first `count` elements, at least one. The other lanes repeat the first, so that they hold no
 * value that needs a slow path when the elements do not. */
TL_INLINE vector load_some(const real *from, int64_t count) {
    if (TL_LIKELY(count >= LANES)) return V(load)(from);
    if (count == 1) return SPLAT(*from);
    return SELECT(tl_vi_lane_numbers() < (int)count * (int)(sizeof(real) / 4),
                  V(load_first)(from, (int)count), SPLAT(*from));
}

TL_INLINE void store_some(real *to, vector v, int64_t count) {
    if (TL_LIKELY(count >= LANES)) V(store)(to, v);
    else V(store_first)(to, v, (int)count);
}

/* A vector formula may leave its rare cases to a function of one number. These replace only those
 * lanes, so a result never depends on its neighbours. */

__attribute__((noinline, unused)) static vector
call_in_lanes(vector result, mask lanes, double (*function)(double), vector x) {
    for (int lane = 0; lane < LANES; lane++)
        if (lanes[lane]) result[lane] = (real)function(x[lane]);
    return result;
}

__attribute__((noinline, unused)) static vector
call_binary_in_lanes(vector result, mask lanes, real (*function)(real, real), vector x, vector y) {
    for (int lane = 0; lane < LANES; lane++)
        if (lanes[lane]) result[lane] = function(x[lane], y[lane]);
    return result;
}

TL_INLINE vector or_else(mask holds, vector result, double (*function)(double), vector x) {
    return TL_UNLIKELY(ANY(~holds)) ? call_in_lanes(result, ~holds, function, x) : result;
}

TL_INLINE vector or_else_binary(mask holds, vector result, real (*function)(real, real), vector x,
                                vector y) {
    return TL_UNLIKELY(ANY(~holds)) ? call_binary_in_lanes(result, ~holds, function, x, y) : result;
}

#endif
