/* The error function's and the gamma function's relatives, in the precision that reals.h chose. */
#ifndef TL_KERNELS_SIMD_SPECIAL_H
#define TL_KERNELS_SIMD_SPECIAL_H

#include "kernels/simd/elementary.h"
#include "kernels/special/special.h"

/* (a + 4) exp(a^2) erfc(a) is smooth in (a - 4) / (a + 4), for all a >= 0. Rounding a^2 would cost
 * many digits, so what that loses is found from the halves of a, and given back. */
TL_INLINE vector erfc_of_magnitude(vector a) {
    enum { LOW_BITS = BY_PRECISION(12, 27) };
    a = V(min)(SPLAT(30), a);
    vector high = (vector)((bits)a >> LOW_BITS << LOW_BITS), low = a - high, square = a * a;
    vector lost = high * high - square + 2 * high * low + low * low;
    vector share = 1 / (a + 4);
    vector scaled =
        share * POLYNOMIAL((a - 4) * share,
                           (0.00012761133F, -0.00044553503F, -0.00022818416F, 0.006094855F,
                            -0.026396807F, 0.07639189F, -0.17400473F, 0.330849F, -0.54085433F,
                            0.7732089F, -0.97654873F, 1.0959957F),
                           (1.252169228211782e-09, 2.6471770049944693e-10, -1.5522062791612513e-08,
                            8.276487613621898e-10, 1.231160742255897e-07, -7.597760874906101e-08,
                            -8.444415138513227e-07, 1.42495728038385e-06, 4.693043799316667e-06,
                            -1.8861481777975764e-05, -3.634558037436345e-06, 0.00017681308475719695,
                            -0.0004550528495048933, -0.0002809589371945609, 0.0061120556821152045,
                            -0.026370053328949945, 0.07638151490700863, -0.17401093724091568,
                            0.33085158787810337, -0.5408538313131965, 0.7732087022652361,
                            -0.9765487290808824, 1.095995661000491));
    return V(exp)(-square) * FMA(scaled, -lost, scaled);
}

/* For |x| <= 1. */
TL_INLINE vector erf_near_zero(vector x) {
    return FMA(POLYNOMIAL(x * x,
                          (-0.000564806F, 0.004921762F, -0.026715055F, 0.11280317F, -0.37612343F,
                           0.12837912F),
                          (-7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
                           1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707,
                           -0.0008548325975389692, 0.0052239776071164225, -0.02686617064323777,
                           0.11283791670945006, -0.37612638903183543, 0.12837916709551256)),
               x, x);
}

TL_INLINE vector vector_erfc(vector x) {
    vector a = V(abs)(x), tail = erfc_of_magnitude(a);
    return SELECT(a < (real)0.25, 1 - erf_near_zero(x), SELECT(x < 0, 2 - tail, tail));
}

#if TL_IN_DOUBLE
TL_INLINE tl_vd tl_vd_erf(tl_vd x) {
    vector a = V(abs)(x), near = erf_near_zero(x);
    if (!ANY(a > 1)) return near;
    return SELECT(a > 1, negated_by_sign_of(1 - erfc_of_magnitude(a), x), near);
}

TL_INLINE tl_vd tl_vd_gelu(tl_vd x) { return x * 0.5 * (1 + tl_vd_erf(x * M_SQRT1_2)); }
#endif

TL_INLINE vector vector_normal_cdf(vector x) {
    return (real)0.5 * vector_erfc(x * (real)-M_SQRT1_2);
}

/* erfinv(y) / y is smooth in the logarithm of `gap`, which is 1 - y^2. The fit holds where
 * is_central does. */
TL_INLINE mask is_central(vector gap) { return (mask)(gap > (real)0.002); }
TL_INLINE vector central_inverse_erf(vector y, vector gap) {
    vector w = (real)-3.125 - V(log)(V(max)(gap, SPLAT(0.002)));
    return y * POLYNOMIAL(w,
                          (6.983681e-10F, -4.6076467e-09F, -2.5652877e-08F, 4.256628e-07F,
                           -1.3799743e-06F, -1.388702e-05F, 0.0001867594F, -0.0007406987F,
                           -0.006033683F, 0.24015819F, 1.6536546F),
                          (3.240704459379902e-21, -1.113483769832702e-21, -3.4996044354754177e-19,
                           1.150022252066253e-18, 1.557432024623325e-17, -1.3016928016796445e-16,
                           -4.0282154327661744e-17, 6.596407712420834e-15, -4.001237735091896e-14,
                           -8.118399443074353e-14, 2.6304834740560442e-12, -1.2976885526532075e-11,
                           -5.414287198084716e-11, 1.0512181539804126e-09, -4.11266082002324e-09,
                           -2.9070382262927266e-08, 4.234788173782339e-07, -1.3654691850603575e-06,
                           -1.3882523394405316e-05, 0.00018673420802464837, -0.000740702534154477,
                           -0.00603367087142785, 0.2401581824255883, 1.6536545626831027));
}

TL_INLINE vector vector_inverse_erf(vector y) {
    vector gap = (1 - y) * (1 + y);
    return or_else(is_central(gap), central_inverse_erf(y, gap), tl_inverse_erf, y);
}

TL_INLINE vector vector_normal_quantile(vector p) {
    vector gap = 4 * p * (1 - p);
    return or_else(is_central(gap), (real)M_SQRT2 * central_inverse_erf(2 * p - 1, gap),
                   tl_normal_quantile, p);
}

/* For the rest, there are the reflection formulas and the special values. */
TL_INLINE mask is_ordinary_positive(vector x) {
    return (mask)((x > (real)1e-20) & (x < (real)1e15));
}

/* Below 7.5, the recurrence leads to a fit around 2. From there on, Stirling's series holds. */
TL_INLINE vector vector_log_gamma(vector x) {
    mask is_large = (mask)(x >= (real)7.5);
    vector whole = x + ROUNDER - ROUNDER, z = x - whole;
    vector product = SELECT(whole == 0, x * (x + 1), SELECT(whole == 1, x, SPLAT(1)));
    TL_UNROLL
    for (int k = 1; k <= 5; k++) product *= SELECT(whole >= (real)(k + 2), x - (real)k, SPLAT(1));
    vector logarithm = V(log)(SELECT(is_large, x, product));
    vector near =
        FMA(POLYNOMIAL(z,
                       (0.0005631592F, -0.0013125624F, 0.0028819656F, -0.0073664216F, 0.02058124F,
                        -0.06735326F, 0.32246703F, 0.42278433F),
                       (-1.298502919898825e-06, 2.78740805211359e-07, 9.524614281386568e-07,
                        9.200527894968101e-07, -2.736397492000343e-06, 4.38470440459836e-06,
                        -9.249361631669287e-06, 2.0505590755833454e-05, -4.4957083317631315e-05,
                        9.945767355819498e-05, -0.0002231517319576762, 0.0005096695154115458,
                        -0.0011927540861917116, 0.002890510331034267, -0.0073855510232235955,
                        0.02058080842778038, -0.0673523010532755, 0.32246703342411326,
                        0.42278433509846747)),
            z, SELECT(whole < 2, 0 - logarithm, logarithm));
    vector share = 1 / x;
    vector series =
        FMA(POLYNOMIAL(share * share, (-0.0027638297F, 0.083333306F),
                       (-0.0016209110012943666, 0.0008360907821978846, -0.0005951870494789159,
                        0.0007936505833662055, -0.002777777777459096, 0.08333333333333326)),
            share, SPLAT(0.41893853320467274));
    vector far = FMA(x - (real)0.5, logarithm - 1, series);
    return or_else(is_ordinary_positive(x), SELECT(is_large, far, near), tl_log_gamma, x);
}

/* Below 8, the recurrence leads eight steps up. Its terms are summed as one fraction. */
TL_INLINE vector vector_digamma(vector x) {
    mask is_small = (mask)(x < 8);
    vector numerator = SPLAT(1), denominator = x;
    TL_UNROLL
    for (int k = 1; k < 8; k++) {
        numerator = FMA(numerator, x + (real)k, denominator);
        denominator *= x + (real)k;
    }
    vector y = SELECT(is_small, x + 8, x), share = 1 / y;
    vector series =
        FMA(POLYNOMIAL(share * share, (-0.008272199F, 0.08333322F),
                       (-0.017711160415846534, 0.007519088230747095, -0.004166217650696842,
                        0.003968252342841619, -0.008333333331168558, 0.08333333333333287)),
            share, SPLAT(0.5));
    vector steps = SELECT(is_small, numerator / denominator, SPLAT(0));
    return or_else(is_ordinary_positive(x), V(log)(y) - FMA(series, share, steps), tl_digamma, x);
}

/* Ten steps of the recurrence lead to where the series of Bernoulli's numbers holds. */
TL_INLINE vector vector_trigamma(vector x) {
    vector share = 1 / (x + 10);
    vector series = POLYNOMIAL(
        share * share, (1.0F / 42, -1.0F / 30, 1.0F / 6),
        (-3617.0 / 510, 7.0 / 6, -691.0 / 2730, 5.0 / 66, -1.0 / 30, 1.0 / 42, -1.0 / 30, 1.0 / 6));
    vector sum = FMA(series, share, SPLAT(0.5)) * share * share;
    TL_UNROLL
    for (int k = 9; k >= 0; k--) sum += 1 / ((x + (real)k) * (x + (real)k));
    return or_else(is_ordinary_positive(x) & (mask)(x > (real)1e-15), sum + share, tl_trigamma, x);
}

#endif
