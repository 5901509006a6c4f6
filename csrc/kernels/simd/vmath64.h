/* The exponential and the logarithm of float64 lanes, with the contracts of vmath.h. */
#ifndef TL_KERNELS_SIMD_VMATH64_H
#define TL_KERNELS_SIMD_VMATH64_H

#include "kernels/simd/vec64.h"
#include "kernels/simd/vmath.h"

/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define TL_DOUBLE_LN_2_HIGH 0x1.62e42feep-1
#define TL_DOUBLE_LN_2_LOW 0x1.a39ef35793c76p-33
#define TL_DOUBLE_EXPONENT_ROUNDER (0x1.8p52 + 1023)

/* These polynomials are long, so the even and the odd powers make two chains that overlap. */
TL_INLINE tl_vd tl_vd_horner(tl_vd x, const double *coefficients, int count) {
    tl_vd square = x * x, chains[] = {tl_vd_splat(coefficients[0]), tl_vd_splat(coefficients[1])};
    TL_UNROLL
    for (int i = 2; i < count; i++)
        chains[i % 2] = tl_vd_fma(chains[i % 2], square, tl_vd_splat(coefficients[i]));
    return tl_vd_fma(chains[count % 2], x, chains[1 - count % 2]);
}
#define TL_VD_POLYNOMIAL(x, ...)                                                                   \
    tl_vd_horner((x), (const double[]){__VA_ARGS__}, TL_COUNT_OF(((const double[]){__VA_ARGS__})))

TL_INLINE tl_vd tl_vd_clamp(tl_vd x, double low, double high) {
    return tl_vd_min(tl_vd_splat(high), tl_vd_max(tl_vd_splat(low), x));
}

/* e^r - 1, for |r| <= ln(2) / 2. */
TL_INLINE tl_vd tl_vd_expm1_near_zero(tl_vd r) {
    return tl_vd_fma(TL_VD_POLYNOMIAL(r, 2.51004110820149e-08, 2.7620121717381933e-07,
                                      2.7557268406190795e-06, 2.4801521225986432e-05,
                                      0.00019841269863088255, 0.0013888888917258759,
                                      0.008333333333330055, 0.04166666666662404,
                                      0.16666666666666669, 0.5000000000000001),
                     r * r, r);
}

/* Splits x into n ln 2 + r. It returns r, and leaves n + TL_DOUBLE_EXPONENT_ROUNDER in `rounded`.
 */
TL_INLINE tl_vd tl_vd_reduce_by_ln_2(tl_vd x, tl_vd *rounded) {
    *rounded = tl_vd_fma(x, tl_vd_splat(M_LOG2E), tl_vd_splat(TL_DOUBLE_EXPONENT_ROUNDER));
    tl_vd n = *rounded - TL_DOUBLE_EXPONENT_ROUNDER;
    return tl_vd_fma(n, tl_vd_splat(-TL_DOUBLE_LN_2_LOW),
                     tl_vd_fma(n, tl_vd_splat(-TL_DOUBLE_LN_2_HIGH), x));
}

/* e^r 2^n. Two factors of 2^n reach the subnormals, and at n = -2046 both are zero. */
TL_INLINE tl_vd tl_vd_exp_reduced(tl_vd r, tl_vd rounded) {
    tl_vul exponents = (tl_vul)rounded + 1023, first = (exponents >> 1) << 52;
    return (tl_vd_expm1_near_zero(r) + 1) * (tl_vd)first * (tl_vd)((exponents << 52) - first);
}

TL_INLINE tl_vd tl_vd_exp(tl_vd x) {
    tl_vd rounded, r = tl_vd_reduce_by_ln_2(tl_vd_clamp(x, -1418, 710), &rounded);
    return tl_vd_exp_reduced(r, rounded);
}

TL_INLINE tl_vd tl_vd_exp2(tl_vd x) {
    x = tl_vd_clamp(x, -2046, 1025);
    tl_vd rounded = x + TL_DOUBLE_EXPONENT_ROUNDER;
    return tl_vd_exp_reduced((x - (rounded - TL_DOUBLE_EXPONENT_ROUNDER)) * M_LN2, rounded);
}

/* It works on halves, since 2^1024 would overflow before the result does. */
TL_INLINE tl_vd tl_vd_expm1(tl_vd x) {
    tl_vd rounded, r = tl_vd_reduce_by_ln_2(tl_vd_clamp(x, -40, 710), &rounded);
    tl_vd half = (tl_vd)(((tl_vul)rounded - 1) << 52);
    tl_vd result = 2 * tl_vd_fma(tl_vd_expm1_near_zero(r), half, half - 0.5);
    return tl_vd_select((tl_vl)(tl_vd_abs(x) < 0x1p-54), x, result);
}

TL_INLINE tl_vd tl_vd_tanh(tl_vd x) {
    tl_vd rounded, r = tl_vd_reduce_by_ln_2(tl_vd_min(tl_vd_splat(40), tl_vd_abs(x + x)), &rounded);
    tl_vd power = (tl_vd)((tl_vul)rounded << 52);
    tl_vd t = tl_vd_fma(tl_vd_expm1_near_zero(r), power, power - 1);
    return (tl_vd)((tl_vl)(t / (t + 2)) | ((tl_vl)x & INT64_MIN));
}

TL_INLINE tl_vd tl_vd_sigmoid(tl_vd x) { return 1 / (1 + tl_vd_exp(-x)); }
TL_INLINE tl_vd tl_vd_silu(tl_vd x) { return x / (1 + tl_vd_exp(-x)); }

TL_INLINE tl_vd tl_vd_gelu_tanh(tl_vd x) {
    return x / (1 + tl_vd_exp(-2 * M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)));
}

TL_INLINE tl_vd tl_vd_hardsigmoid(tl_vd x) { return tl_vd_clamp(x + 3, 0, 6) * (1.0 / 6); }
TL_INLINE tl_vd tl_vd_hardswish(tl_vd x) { return x * tl_vd_hardsigmoid(x); }

/* A base b of logarithms: log_b(e) and log_b(2), each in a short part and the rest. */
typedef struct tl_double_log_base {
    double of_e_high, of_e_low, of_two_high, of_two_low;
} tl_double_log_base;

/* With x = 2^n (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s). Another base takes that in
 * two parts, which is precise enough that its powers give whole numbers. */
TL_INLINE tl_vd tl_vd_log_normal(tl_vd x, tl_vd exponent_shift, tl_double_log_base base) {
    const uint64_t root_of_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
    tl_vul shifted = (tl_vul)x + (one - root_of_half);
    tl_vd n =
        (tl_vd)(shifted >> 52 | (tl_vul)tl_vd_splat(0x1p52)) - (0x1p52 + 1023 - exponent_shift);
    tl_vd f = (tl_vd)((shifted << 12 >> 12) + root_of_half) - 1;
    tl_vd s = f / (2 + f), z = s * s, half_square = 0.5 * f * f;
    tl_vd rest =
        s * tl_vd_fma(TL_VD_POLYNOMIAL(z, 0.14616576421644387, 0.15331711346672997,
                                       0.18182889433757515, 0.22222211130560726,
                                       0.28571428626001427, 0.3999999999989945, 0.666666666666667),
                      z, half_square);
    if (base.of_e_high == 1)
        return n * base.of_two_high + (f - (half_square - (rest + n * base.of_two_low)));
    tl_vd high = (tl_vd)((tl_vul)(f - half_square) >> 32 << 32);
    tl_vd low = f - high - half_square + rest;
    tl_vd whole = n * base.of_two_high, part = high * base.of_e_high, sum = whole + part;
    tl_vd lost = whole - sum + part;
    return sum + (lost + n * base.of_two_low + (low + high) * base.of_e_low + low * base.of_e_high);
}

TL_INLINE tl_vd tl_vd_log_to(tl_vd x, tl_double_log_base base) {
    if (TL_LIKELY(!tl_vi_any((tl_vi) ~((x >= 0x1p-1022) & (x < INFINITY)))))
        return tl_vd_log_normal(x, tl_vd_splat(0), base);
    tl_vl tiny = (tl_vl)(x < 0x1p-1022);
    tl_vd result = tl_vd_log_normal(tl_vd_select(tiny, x * 0x1p52, x),
                                    tl_vd_select(tiny, tl_vd_splat(-52), tl_vd_splat(0)), base);
    result = tl_vd_select((tl_vl)(x < INFINITY), result, x);
    result = tl_vd_select((tl_vl)(x == 0), tl_vd_splat(-INFINITY), result);
    return tl_vd_select((tl_vl)(x < 0), tl_vd_splat(NAN), result);
}

TL_INLINE tl_vd tl_vd_log(tl_vd x) {
    return tl_vd_log_to(x, (tl_double_log_base){1, 0, TL_DOUBLE_LN_2_HIGH, TL_DOUBLE_LN_2_LOW});
}

TL_INLINE tl_vd tl_vd_log2(tl_vd x) {
    return tl_vd_log_to(x, (tl_double_log_base){0x1.715476p0, 0x1.4ae0bf85ddf44p-26, 1, 0});
}

TL_INLINE tl_vd tl_vd_log10(tl_vd x) {
    return tl_vd_log_to(x, (tl_double_log_base){0x1.bcb7b1p-2, 0x1.49b9438ca9aaep-28,
                                                0x1.34413508p-2, 0x1.f79fef311f12bp-34});
}

#endif
