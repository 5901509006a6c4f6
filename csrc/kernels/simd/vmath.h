/* Elementary functions of float32 lanes. The polynomials are minimax fits; tests/c/vmath_test.c
 * holds each function to its error bound. NaN, infinities and -0 behave as in libm. */
#ifndef TL_KERNELS_SIMD_VMATH_H
#define TL_KERNELS_SIMD_VMATH_H

#include <math.h>

#include "kernels/simd/vec.h"

#define TL_LOG2_E 1.44269504F
#define TL_LN_2 0.693147181F
/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define TL_LN_2_HIGH 0.693359375F
#define TL_LN_2_LOW (-2.12194440e-4F)
/* Adding it rounds to an integer n, and leaves the biased exponent n + 127 in the low bits. */
#define TL_EXPONENT_ROUNDER (0x1.8p23F + 127)

/* Horner's rule, from the highest coefficient down. */
TL_INLINE tl_vf tl_vf_horner(tl_vf x, const float *coefficients, int count) {
    tl_vf sum = tl_vf_splat(coefficients[0]);
    TL_UNROLL
    for (int i = 1; i < count; i++) sum = tl_vf_fma(sum, x, tl_vf_splat(coefficients[i]));
    return sum;
}
#define TL_VF_POLYNOMIAL(x, ...)                                                                   \
    tl_vf_horner((x), (const float[]){__VA_ARGS__}, TL_COUNT_OF(((const float[]){__VA_ARGS__})))

TL_INLINE tl_vf tl_vf_add_times(tl_vf sum, double factor, tl_vf x) {
    return tl_vf_fma(tl_vf_splat((float)factor), x, sum);
}

/* NaN comes through. */
TL_INLINE tl_vf tl_vf_clamp(tl_vf x, float low, float high) {
    return tl_vf_min(tl_vf_splat(high), tl_vf_max(tl_vf_splat(low), x));
}

/* `magnitude` is not negative. */
TL_INLINE tl_vf tl_vf_with_sign_of(tl_vf magnitude, tl_vf x) {
    return (tl_vf)((tl_vi)magnitude | ((tl_vi)x & INT32_MIN));
}

/* 2^n from n + TL_EXPONENT_ROUNDER. An n of -127 gives 0, and 128 gives infinity. */
TL_INLINE tl_vf tl_vf_power_of_two(tl_vf rounded) { return (tl_vf)((tl_vu)rounded << 23); }

/* (e^r - 1) / r, for |r| <= ln(2) / 2. */
TL_INLINE tl_vf tl_vf_exp_slope(tl_vf r) {
    return TL_VF_POLYNOMIAL(r, 0.0013814515F, 0.00836875569F, 0.0416683927F, 0.166665196F,
                            0.49999994F, 1.0F);
}

/* 2^x, for |x| <= 1/2. */
TL_INLINE tl_vf tl_vf_exp2_near_zero(tl_vf x) {
    return TL_VF_POLYNOMIAL(x, 0.00132647238F, 0.00967151299F, 0.0555073358F, 0.240222424F,
                            0.693147004F, 1.0F);
}

/* e^r 2^n. Two factors of 2^n reach the subnormals. At n = -254 both are zero, so a masked logit
 * causes no underflow, which is slow on some processors. */
TL_INLINE tl_vf tl_vf_exp_reduced(tl_vf r, tl_vf rounded) {
    tl_vf factor = tl_vf_fma(tl_vf_exp_slope(r), r, tl_vf_splat(1));
    tl_vu exponents = (tl_vu)rounded + 127;
    tl_vu first = (exponents >> 1) << 23;
    return factor * (tl_vf)first * (tl_vf)((exponents << 23) - first);
}

TL_INLINE tl_vf tl_vf_exp(tl_vf x) {
    x = tl_vf_clamp(x, -176, 89);
    tl_vf rounded = tl_vf_fma(x, tl_vf_splat(TL_LOG2_E), tl_vf_splat(TL_EXPONENT_ROUNDER));
    tl_vf n = rounded - TL_EXPONENT_ROUNDER;
    tl_vf r = tl_vf_fma(n, tl_vf_splat(-TL_LN_2_LOW), tl_vf_fma(n, tl_vf_splat(-TL_LN_2_HIGH), x));
    return tl_vf_exp_reduced(r, rounded);
}

TL_INLINE tl_vf tl_vf_exp2(tl_vf x) {
    x = tl_vf_clamp(x, -254, 129);
    tl_vf rounded = x + TL_EXPONENT_ROUNDER;
    return tl_vf_exp_reduced((x - (rounded - TL_EXPONENT_ROUNDER)) * TL_LN_2, rounded);
}

TL_INLINE tl_vf tl_vf_expm1(tl_vf x) {
    return tl_vf_select(tl_vf_abs(x) < TL_LN_2 / 2, x * tl_vf_exp_slope(x), tl_vf_exp(x) - 1);
}

/* 1 + e^-x, as a power of two. Rounding log2(e) costs a relative 1.4e-8 |x|, and it overflows a
 * little early, below -88.37, where its reciprocal is subnormal. */
TL_INLINE tl_vf tl_vf_sigmoid_denominator(tl_vf x) {
    x = tl_vf_clamp(x, -89, 30);
    tl_vf rounded = tl_vf_fma(x, tl_vf_splat(-TL_LOG2_E), tl_vf_splat(TL_EXPONENT_ROUNDER));
    tl_vf fraction = tl_vf_fma(x, tl_vf_splat(-TL_LOG2_E), TL_EXPONENT_ROUNDER - rounded);
    return tl_vf_fma(tl_vf_exp2_near_zero(fraction), tl_vf_power_of_two(rounded), tl_vf_splat(1));
}

TL_INLINE tl_vf tl_vf_sigmoid(tl_vf x) { return 1.0F / tl_vf_sigmoid_denominator(x); }
TL_INLINE tl_vf tl_vf_silu(tl_vf x) { return x / tl_vf_sigmoid_denominator(x); }

/* t / (t + 2) with t = e^2|x| - 1, which cancels nowhere. */
TL_INLINE tl_vf tl_vf_tanh(tl_vf x) {
    tl_vf twice = tl_vf_min(tl_vf_splat(20), tl_vf_abs(x + x));
    tl_vf rounded = tl_vf_fma(twice, tl_vf_splat(TL_LOG2_E), tl_vf_splat(TL_EXPONENT_ROUNDER));
    tl_vf r = tl_vf_fma(rounded - TL_EXPONENT_ROUNDER, tl_vf_splat(-TL_LN_2), twice);
    tl_vf power = tl_vf_power_of_two(rounded);
    tl_vf t = tl_vf_fma(tl_vf_exp_slope(r), r * power, power - 1);
    return tl_vf_with_sign_of(t / (t + 2), x);
}

/* A base b of logarithms: log_b(e), and log_b(2) in two parts like TL_LN_2_HIGH and TL_LN_2_LOW. */
typedef struct tl_log_base {
    float of_e, of_two_high, of_two_low;
} tl_log_base;

/* Of x * 2^exponent_shift, for a normal, positive x. */
TL_INLINE tl_vf tl_vf_log_normal(tl_vf x, tl_vf exponent_shift, tl_log_base base) {
    enum { ROOT_OF_HALF = 0x3f3504f3 };
    tl_vi exponent = (tl_vi)((tl_vu)x - ROOT_OF_HALF) >> 23;
    tl_vf f = (tl_vf)((tl_vu)x - ((tl_vu)exponent << 23)) - 1;
    tl_vf n = __builtin_convertvector(exponent, tl_vf) + exponent_shift;
    tl_vf curve = TL_VF_POLYNOMIAL(f, -0.076345183F, 0.127616733F, -0.131602198F, 0.142017484F,
                                   -0.166233525F, 0.200012267F, -0.250008225F, 0.333333313F, -0.5F);
    tl_vf low = tl_vf_fma(tl_vf_fma(curve, f * f, f), tl_vf_splat(base.of_e), n * base.of_two_low);
    return tl_vf_fma(n, tl_vf_splat(base.of_two_high), low);
}

TL_INLINE tl_vf tl_vf_log_to(tl_vf x, tl_log_base base) {
    if (TL_LIKELY(!tl_vi_any((tl_vu)x - 0x00800000 >= 0x7f000000)))
        return tl_vf_log_normal(x, tl_vf_splat(-0.0F), base);
    tl_vi tiny = x < 0x1p-126F;
    tl_vf result = tl_vf_log_normal(tl_vf_select(tiny, x * 0x1p23F, x),
                                    tl_vf_select(tiny, tl_vf_splat(-23), tl_vf_splat(0)), base);
    result = tl_vf_select(x < INFINITY, result, x);
    result = tl_vf_select(x == 0, tl_vf_splat(-INFINITY), result);
    return tl_vf_select(x < 0, tl_vf_splat(NAN), result);
}

TL_INLINE tl_vf tl_vf_log(tl_vf x) {
    return tl_vf_log_to(x, (tl_log_base){1, TL_LN_2_HIGH, TL_LN_2_LOW});
}

TL_INLINE tl_vf tl_vf_log2(tl_vf x) { return tl_vf_log_to(x, (tl_log_base){TL_LOG2_E, 1, 0}); }

TL_INLINE tl_vf tl_vf_log10(tl_vf x) {
    return tl_vf_log_to(x, (tl_log_base){0.434294482F, 0.301025391F, 4.60503898e-6F});
}

/* 2^x for x < 128, flushing to zero what would be subnormal. */
TL_INLINE tl_vf tl_vf_exp2_flushed(tl_vf x) {
    x = tl_vf_max(tl_vf_splat(-127), x);
    tl_vf rounded = x + TL_EXPONENT_ROUNDER;
    return tl_vf_exp2_near_zero(x - (rounded - TL_EXPONENT_ROUNDER)) * tl_vf_power_of_two(rounded);
}

/* An odd polynomial near zero; further out, a fit of log2(erfc). */
TL_INLINE tl_vf tl_vf_erf(tl_vf x) {
    tl_vf a = tl_vf_min(tl_vf_splat(4), tl_vf_abs(x));
    tl_vf near = TL_VF_POLYNOMIAL(a * a, -0.000601303647F, 0.00499793282F, -0.0267701875F,
                                  0.112819262F, -0.376125067F, 0.128379151F);
    tl_vf far = TL_VF_POLYNOMIAL(a, 0.000281248736F, -0.00437669316F, 0.032013081F, -0.149833083F,
                                 -0.919380128F, -1.62682247F, -0.000298650149F);
    tl_vf magnitude = tl_vf_select(a > 0.92F, 1 - tl_vf_exp2_flushed(far), tl_vf_fma(near, a, a));
    return tl_vf_with_sign_of(magnitude, x);
}

/* x times the normal distribution function, whose tail is fitted as a power of two. The fit keeps
 * falling beyond its interval, so it needs no clamp. */
TL_INLINE tl_vf tl_vf_gelu(tl_vf x) {
    tl_vf tail = tl_vf_exp2_flushed(TL_VF_POLYNOMIAL(
        tl_vf_abs(x), -2.33493688e-06F, 3.37376769e-05F, -0.000161293254F, -0.000191704603F,
        0.00712686591F, -0.0525336117F, -0.459198296F, -1.151106F, -1.0F));
    return x * tl_vf_select(x > 0, 1 - tail, tail);
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), and here u = sqrt(2 / pi) * (x + 0.044715 x^3). */
TL_INLINE tl_vf tl_vf_gelu_tanh(tl_vf x) {
    return x / tl_vf_sigmoid_denominator(x * TL_VF_POLYNOMIAL(x * x, 0.0713548163F, 1.59576912F));
}

#endif
