/* The primitives that are written with vectors, in the precision that reals.h chose. */
#ifndef TL_KERNELS_SIMD_TRANSCENDENTAL_H
#define TL_KERNELS_SIMD_TRANSCENDENTAL_H

#include "kernels/simd/activation.h"
#include "kernels/simd/bessel.h"
#include "kernels/simd/complex_primitives.h"
#include "kernels/simd/special.h"

/* With e = exp(x), tanh(log(1 + e)) is e (e + 2) / (e (e + 2) + 2). */
TL_INLINE vector vector_mish(vector x) {
    vector e = V(exp)(V(min)(SPLAT(20), x)), numerator = e * (e + 2);
    return x * (numerator / (numerator + 2));
}

TL_INLINE vector vector_softplus(vector x, vector beta, vector threshold) {
    return SELECT(x * beta > threshold, x, vector_log1p(V(exp)(x * beta)) / beta);
}

/* Equal infinities have no difference. */
TL_INLINE vector gap_between(vector a, vector b) { return SELECT(a == b, SPLAT(0), V(abs)(a - b)); }

TL_INLINE vector vector_log_add_exp(vector a, vector b) {
    return V(max)(a, b) + vector_log1p(V(exp)(-gap_between(a, b)));
}

TL_INLINE vector vector_log_add_exp2(vector a, vector b) {
    return V(max)(a, b) + vector_log1p(V(exp2)(-gap_between(a, b))) * (real)M_LOG2E;
}

TL_INLINE vector vector_logit(vector p) { return V(log)(p / (1 - p)); }

TL_INLINE vector vector_clamped_logit(vector p, vector low, vector high) {
    return vector_logit(SELECT(p < low, low, SELECT(p > high, high, p)));
}

typedef struct float_parts {
    vector mantissa, exponent;
} float_parts;

/* As frexp does. A subnormal number is first scaled up, and the exponent's field becomes a float as
 * the low bits of ROUNDER. */
TL_INLINE float_parts take_apart(vector x) {
    enum { FRACTION_BITS = BY_PRECISION(23, 52), BIAS = BY_PRECISION(126, 1022) };
    mask is_tiny = (mask)(V(abs)(x) < BY_PRECISION(0x1p-126F, 0x1p-1022));
    bits normal = (bits)SELECT(is_tiny, x * (real)0x1p64, x),
         field = normal & (bits)SPLAT(INFINITY);
    vector biased = (vector)(field >> FRACTION_BITS | (bits)SPLAT(ROUNDER)) - ROUNDER;
    mask has_parts = is_finite(x) & (mask)(x != 0);
    return (float_parts){
        SELECT(has_parts, (vector)((normal ^ field) | (bits)SPLAT(0.5)), x),
        SELECT(has_parts, biased - SELECT(is_tiny, SPLAT(BIAS + 64), SPLAT(BIAS)), SPLAT(0))};
}

TL_INLINE vector times_logarithm(vector x, vector y, vector logarithm) {
    return SELECT((mask)(x == 0) & ~is_nan(y), SPLAT(0), x * logarithm);
}

TL_INLINE vector vector_entropy(vector x) {
    return SELECT(x < 0, SPLAT(-INFINITY), times_logarithm(-x, x, V(log)(x)));
}

#define PRIMITIVES(X)                                                                              \
    X(TL_DIV_FLOOR, vector_floor_quotient(IN(0), IN(1)))                                           \
    X(TL_FMOD, vector_fmod(IN(0), IN(1)))                                                          \
    X(TL_REMAINDER, vector_remainder(IN(0), IN(1)))                                                \
    X(TL_MANTISSA, take_apart(IN(0)).mantissa)                                                     \
    X(TL_EXPONENT, take_apart(IN(0)).exponent)                                                     \
    X(TL_EXP, V(exp)(IN(0)))                                                                       \
    X(TL_EXP2, V(exp2)(IN(0)))                                                                     \
    X(TL_EXPM1, V(expm1)(IN(0)))                                                                   \
    X(TL_LOG, V(log)(IN(0)))                                                                       \
    X(TL_LOG2, V(log2)(IN(0)))                                                                     \
    X(TL_LOG10, V(log10)(IN(0)))                                                                   \
    X(TL_LOG1P, vector_log1p(IN(0)))                                                               \
    X(TL_LOG_ADD_EXP, vector_log_add_exp(IN(0), IN(1)))                                            \
    X(TL_X_LOG_Y, times_logarithm(IN(0), IN(1), V(log)(IN(1))))                                    \
    X(TL_X_LOG1P_Y, times_logarithm(IN(0), IN(1), vector_log1p(IN(1))))                            \
    X(TL_LOG_ADD_EXP2, vector_log_add_exp2(IN(0), IN(1)))                                          \
    X(TL_ENTROPY, vector_entropy(IN(0)))                                                           \
    X(TL_LOGIT, vector_logit(IN(0)))                                                               \
    X(TL_CLAMPED_LOGIT, vector_clamped_logit(IN(0), IN(1), IN(2)))                                 \
    X(TL_SIN, vector_sin(IN(0)))                                                                   \
    X(TL_COS, vector_cos(IN(0)))                                                                   \
    X(TL_TAN, vector_tan(IN(0)))                                                                   \
    X(TL_SINC, vector_sinc(IN(0)))                                                                 \
    X(TL_ASIN, vector_asin(IN(0)))                                                                 \
    X(TL_ACOS, vector_acos(IN(0)))                                                                 \
    X(TL_ATAN, vector_atan2(IN(0), SPLAT(1)))                                                      \
    X(TL_ATAN2, vector_atan2(IN(0), IN(1)))                                                        \
    X(TL_HYPOT, vector_hypot(IN(0), IN(1)))                                                        \
    X(TL_SINH, vector_sinh(IN(0)))                                                                 \
    X(TL_COSH, vector_cosh(IN(0)))                                                                 \
    X(TL_TANH, V(tanh)(IN(0)))                                                                     \
    X(TL_ASINH, vector_asinh(IN(0)))                                                               \
    X(TL_ACOSH, vector_acosh(IN(0)))                                                               \
    X(TL_ATANH, vector_atanh(IN(0)))                                                               \
    X(TL_ERF, V(erf)(IN(0)))                                                                       \
    X(TL_ERFC, vector_erfc(IN(0)))                                                                 \
    X(TL_INVERSE_ERF, vector_inverse_erf(IN(0)))                                                   \
    X(TL_NORMAL_CDF, vector_normal_cdf(IN(0)))                                                     \
    X(TL_NORMAL_QUANTILE, vector_normal_quantile(IN(0)))                                           \
    X(TL_LOG_GAMMA, vector_log_gamma(IN(0)))                                                       \
    X(TL_DIGAMMA, vector_digamma(IN(0)))                                                           \
    X(TL_TRIGAMMA, vector_trigamma(IN(0)))                                                         \
    X(TL_BESSEL_I0, bessel_i(0, false, IN(0)))                                                     \
    X(TL_BESSEL_I1, bessel_i(1, false, IN(0)))                                                     \
    X(TL_SCALED_BESSEL_I0, bessel_i(0, true, IN(0)))                                               \
    X(TL_SCALED_BESSEL_I1, bessel_i(1, true, IN(0)))                                               \
    X(TL_SPHERICAL_BESSEL_J0, spherical_bessel_j0(IN(0)))                                          \
    X(TL_SIGMOID, V(sigmoid)(IN(0)))                                                               \
    X(TL_SILU, V(silu)(IN(0)))                                                                     \
    X(TL_GELU, V(gelu)(IN(0)))                                                                     \
    X(TL_GELU_TANH, V(gelu_tanh)(IN(0)))                                                           \
    X(TL_HARDSWISH, V(hardswish)(IN(0)))                                                           \
    X(TL_HARDSIGMOID, V(hardsigmoid)(IN(0)))                                                       \
    X(TL_MISH, vector_mish(IN(0)))                                                                 \
    X(TL_LOG_SIGMOID, V(min)(SPLAT(0), IN(0)) - vector_log1p(V(exp)(-V(abs)(IN(0)))))              \
    X(TL_SOFTPLUS, vector_softplus(IN(0), IN(1), IN(2)))                                           \
    X(TL_ELU, IN(2) * SELECT(IN(0) > 0, IN(0), IN(1) * V(expm1)(IN(0) * IN(3))))

#define IN(k) load_some(in[k] + i, count - i)
#define LOOP(primitive, ...)                                                                       \
    static bool run_##primitive(const tl_tile_op *op, char *const *slots, int64_t count) {         \
        const real *in[] = {PARTS(0), PARTS(1), PARTS(2), PARTS(3)};                               \
        real *out = (void *)slots[op->out];                                                        \
        for (int64_t i = 0; i < count; i += LANES) store_some(out + i, __VA_ARGS__, count - i);    \
        return true;                                                                               \
    }
PRIMITIVES(LOOP)

#define ENTRY(primitive, ...) [primitive] = run_##primitive,

#endif
