/* Bessel functions of order 0 and 1, in the precision that reals.h chose. Small arguments take a
 * power series and large ones Hankel's. The loops unroll, so their coefficients are constants. */
#ifndef TL_KERNELS_SIMD_BESSEL_H
#define TL_KERNELS_SIMD_BESSEL_H

#include "kernels/simd/elementary.h"

#define WHOLLY_UNROLLED _Pragma("GCC unroll 40")

/* The sum of q^k / (k! (k + order)!), where q is x^2 / 4 for I and its negative for J. */
TL_INLINE vector bessel_series(int order, vector q, int terms) {
    vector sum = SPLAT(1);
    WHOLLY_UNROLLED
    for (int k = terms; k >= 1; k--) sum = FMA(sum, q * (real)(1.0 / (k * (k + order))), SPLAT(1));
    return sum;
}

/* The ratio of coefficient k to coefficient k - 1 in Hankel's series in 1 / x. */
TL_INLINE double hankel_ratio(int order, int k) {
    return (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8.0 * k);
}

TL_INLINE vector bessel_i(int order, bool is_scaled, vector x) {
    vector a = V(abs)(x), result = a;
    mask is_near = (mask)(a < BY_PRECISION(9, 20));
    if (ANY(is_near)) {
        result = bessel_series(order, a * a * (real)0.25, BY_PRECISION(15, 34));
        if (order == 1) result *= a * (real)0.5;
        if (is_scaled) result *= V(exp)(-a);
    }
    if (ANY(~is_near)) {
        vector share = 1 / a, far = SPLAT(1);
        WHOLLY_UNROLLED
        for (int k = BY_PRECISION(11, 24); k >= 1; k--)
            far = FMA(far, share * (real)-hankel_ratio(order, k), SPLAT(1));
        far *= (real)(M_2_SQRTPI * M_SQRT1_2 / 2) / square_root(a);
        result = SELECT(is_near, result, is_scaled ? far : far * V(exp)(a));
    }
    return order == 1 ? SELECT(x < 0, -result, result) : result;
}

TL_INLINE vector spherical_bessel_j0(vector x) {
    return SELECT(x == 0, SPLAT(1),
                  SELECT(V(abs)(x) == (real)INFINITY, SPLAT(0), vector_sin(x) / x));
}

#if TL_IN_DOUBLE

/* What K and Y share near zero: the series with each term weighted by log(x / 2) + Euler's
 * constant, less the mean of the harmonic numbers of k and k + order. */
TL_INLINE vector logarithmic_series(int order, vector x, vector q, int terms) {
    vector logarithm = V(log)(x) + (0.57721566490153286 - M_LN2), term = SPLAT(1);
    double harmonic = order / 2.0;
    vector plain = term, weighted = SPLAT(harmonic);
    WHOLLY_UNROLLED
    for (int k = 1; k <= terms; k++) {
        term *= q * (1.0 / (k * (k + order)));
        harmonic += 0.5 / k + 0.5 / (k + order);
        plain += term;
        weighted = FMA(term, SPLAT(harmonic), weighted);
    }
    vector sum = logarithm * plain - weighted;
    return order == 1 ? SELECT(x == 0, x, sum * x * 0.5) : sum;
}

/* K(x) exp(x) is the integral of exp(-u^2) (1 + u^2 / x)^order / sqrt(u^2 + 2x) over all u. From
 * x = 2 on, its poles are so far away that the trapezoid rule is exact to the last digit. */
TL_INLINE vector scaled_k_by_integral(int order, vector x) {
    const double step = 0.3, decay = 0.91393118527122819; /* exp(-step^2) */
    double weight = 1, ratio = decay;
    vector share = 1 / x, sum = SPLAT(0.5);
    WHOLLY_UNROLLED
    for (int k = 1; k <= 20; k++) {
        weight *= ratio;
        ratio *= decay * decay;
        vector part = share * (k * step * k * step);
        sum += (order == 1 ? weight + weight * part : SPLAT(weight)) / square_root(1 + part * 0.5);
    }
    return sum * (step * M_SQRT2) / square_root(x);
}

TL_INLINE vector bessel_k(int order, bool is_scaled, vector x) {
    vector result = x;
    mask is_far = (mask)(x > 2);
    if (ANY(~is_far)) {
        result = logarithmic_series(order, x, x * x * 0.25, 12);
        result = order == 1 ? 1 / V(abs)(x) + result : -result;
        if (is_scaled) result *= V(exp)(x);
    }
    if (!ANY(is_far)) return result;
    vector far = scaled_k_by_integral(order, x);
    return SELECT(is_far, is_scaled ? far : far * V(exp)(-x), result);
}

/* With these, J and Y have the accuracy of float32. */
enum { WAVE_START = 12, WAVE_SERIES_TERMS = 24, WAVE_HANKEL_TERMS = 12 };

/* J is the cosine of the result, and Y its sine. The even terms of Hankel's series are in phase
 * with x - pi / 4 - order pi / 2, and the odd ones a quarter turn ahead. */
TL_INLINE circle_point bessel_wave(int order, vector x) {
    vector share = 1 / x, term = SPLAT(1), parts[2] = {term, SPLAT(0)};
    WHOLLY_UNROLLED
    for (int k = 1; k <= WAVE_HANKEL_TERMS; k++) {
        term *= share * (k % 2 ? hankel_ratio(order, k) : -hankel_ratio(order, k));
        parts[k % 2] += term;
    }
    vector sine = vector_sin(x), cosine = vector_cos(x), size = square_root(share * M_1_PI);
    vector along = order == 1 ? sine - cosine : sine + cosine;
    vector across = order == 1 ? -sine - cosine : sine - cosine;
    return (circle_point){.sine = size * (parts[0] * across + parts[1] * along),
                          .cosine = size * (parts[0] * along - parts[1] * across)};
}

TL_INLINE vector bessel_j(int order, vector x) {
    vector a = V(abs)(x), result = bessel_series(order, a * a * -0.25, WAVE_SERIES_TERMS);
    if (order == 1) result *= a * 0.5;
    mask is_far = (mask)(a > (real)WAVE_START);
    if (ANY(is_far)) result = SELECT(is_far, bessel_wave(order, a).cosine, result);
    return order == 1 ? negated_by_sign_of(result, x) : result;
}

TL_INLINE vector bessel_y(int order, vector x) {
    vector result = logarithmic_series(order, x, x * x * -0.25, WAVE_SERIES_TERMS);
    result = M_2_PI * (order == 1 ? result - 1 / V(abs)(x) : result);
    mask is_far = (mask)(x > (real)WAVE_START);
    return ANY(is_far) ? SELECT(is_far, bessel_wave(order, x).sine, result) : result;
}

#endif

#endif
