/* Trigonometry, hyperbolic functions and remainders, in the precision that reals.h chose. The
 * polynomials are Chebyshev fits; tests/c/vmath_test.c holds each function to its error bound. */
#ifndef TL_KERNELS_SIMD_ELEMENTARY_H
#define TL_KERNELS_SIMD_ELEMENTARY_H

#include "kernels/simd/reals.h"

/* The second term gives back what rounding 1 + x lost. */
TL_INLINE vector vector_log1p(vector x) {
    vector sum = 1 + x, logarithm = V(log)(sum);
    vector mended = logarithm + (x - (sum - 1)) / sum;
    return SELECT(sum == 1, x, SELECT(is_finite(logarithm), mended, logarithm));
}

/* Trigonometry. */

typedef struct circle_point {
    vector sine, cosine;
} circle_point;

/* Of r + n pi / 2, for |r| <= pi / 4 and `rounded` of n + ROUNDER. */
TL_INLINE circle_point point_in_quadrant(vector r, vector rounded) {
    vector z = r * r;
    vector sine =
        FMA(POLYNOMIAL(z, (-0.00019586606F, 0.008332742F, -0.16666664F),
                       (1.5917412836707387e-10, -2.5051121875169608e-08, 2.755731605459391e-06,
                        -0.0001984126983666588, 0.008333333333330887, -0.16666666666666666)),
            z * r, r);
    sine = SELECT(z == 0, r, sine);
    vector curve =
        POLYNOMIAL(z, (2.4546654e-05F, -0.0013888297F, 0.041666664F),
                   (-1.138218421447753e-11, 2.0876140031390975e-09, -2.755731724172776e-07,
                    2.48015872987077e-05, -0.0013888888888887359, 0.041666666666666664));
    vector cosine = FMA(FMA(curve, z, SPLAT(-0.5)), z, SPLAT(1));
    bits n = (bits)rounded;
    mask is_odd = (mask) - (n & 1);
    return (circle_point){
        (vector)((bits)SELECT(is_odd, cosine, sine) ^ (n >> 1 << SIGN_BIT)),
        (vector)((bits)SELECT(is_odd, sine, cosine) ^ ((n + 1) >> 1 << SIGN_BIT))};
}

/* Up to here the number of quadrants has 20 bits, so its products with the parts of pi are exact.
 */
TL_INLINE mask is_small_angle(vector x) { return (mask)(V(abs)(x) < (real)1e6); }

TL_INLINE circle_point point_at(vector x) {
    typedef double doubles __attribute__((vector_size(LANES * 8)));
    vector rounded = x * (real)M_2_PI + ROUNDER;
    doubles n = __builtin_convertvector(rounded - ROUNDER, doubles);
    doubles r = __builtin_convertvector(x, doubles) - n * 0x1.921fb544p0;
    r = BY_PRECISION(r - n * 0x1.0b4611a626331p-34,
                     r - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2e037073p-69);
    return point_in_quadrant(__builtin_convertvector(r, vector), rounded);
}

TL_INLINE vector vector_sin(vector x) {
    return or_else(is_small_angle(x), point_at(x).sine, sin, x);
}

TL_INLINE vector vector_cos(vector x) {
    return or_else(is_small_angle(x), point_at(x).cosine, cos, x);
}

TL_INLINE vector vector_tan(vector x) {
    circle_point point = point_at(x);
    return or_else(is_small_angle(x), point.sine / point.cosine, tan, x);
}

TL_INLINE vector vector_sinc(vector x) {
    vector angle = x * (real)M_PI;
    return SELECT(x == 0, SPLAT(1), vector_sin(angle) / angle);
}

/* Ratios above tan(pi / 8) are turned back by pi / 4, within the one division. */
TL_INLINE vector vector_atan2(vector y, vector x) {
    vector across = V(abs)(x), up = V(abs)(y);
    vector small = V(min)(across, up), large = V(max)(across, up);
    mask turns = (mask)(small > large * (real)(M_SQRT2 - 1));
    vector t = SELECT(turns, small - large, small) / SELECT(turns, small + large, large);
    t = SELECT(large == 0, SPLAT(0), t);
    vector z = t * t,
           angle = FMA(
               POLYNOMIAL(z, (-0.06451597F, 0.107436314F, -0.14263946F, 0.1999954F, -0.3333333F),
                          (-0.019174543572021332, 0.03922974453661223, -0.05085383488842831,
                           0.058581362519061465, -0.06664509989818045, 0.07692183087342026,
                           -0.0909090457366906, 0.11111111015146714, -0.1428571428466518,
                           0.19999999999995513, -0.3333333333333333)),
               z * t, t);
    angle = SELECT(turns, angle + (real)M_PI_4, angle);
    angle = SELECT(up > across, (real)M_PI_2 - angle, angle);
    angle = SELECT(has_sign_bit(x), (real)M_PI - angle, angle);
    return or_else_binary(is_finite(across + up), negated_by_sign_of(angle, y), LIBM(atan2), y, x);
}

/* asin(a) up to a half. Above, asin(sqrt((1 - a) / 2)), which is half of acos(a). */
TL_INLINE vector folded_arcsine(vector a) {
    mask is_folded = (mask)(a > (real)0.5);
    vector z = SELECT(is_folded, (1 - a) * (real)0.5, a * a);
    vector s = SELECT(is_folded, square_root(z), a);
    return FMA(POLYNOMIAL(z, (0.038085025F, 0.026554542F, 0.04500138F, 0.07498855F, 0.16666673F),
                          (0.028169218060881414, -0.010749050339697808, 0.01603551434914882,
                           0.0078029494773533175, 0.011875494382636922, 0.013929652902326633,
                           0.017355259955786323, 0.02237204763174451, 0.03038194736709848,
                           0.044642857103423646, 0.07500000000020764, 0.1666666666666665)),
               z * s, s);
}

TL_INLINE vector vector_asin(vector x) {
    vector a = V(abs)(x), angle = folded_arcsine(a);
    return negated_by_sign_of(SELECT(a > (real)0.5, (real)M_PI_2 - 2 * angle, angle), x);
}

TL_INLINE vector vector_acos(vector x) {
    vector a = V(abs)(x), angle = negated_by_sign_of(folded_arcsine(a), x);
    return SELECT(a > (real)0.5, 2 * angle + SELECT(x < 0, SPLAT(M_PI), SPLAT(0)),
                  (real)M_PI_2 - angle);
}

/* Whether a sum of squares has neither overflowed nor lost digits to underflow. */
TL_INLINE mask is_sound_square(vector square) {
    return (mask)(square > BY_PRECISION(1e-30F, 1e-290)) & is_finite(square);
}

TL_INLINE vector vector_hypot(vector x, vector y) {
    vector square = FMA(x, x, y * y);
    return or_else_binary(is_sound_square(square) | (mask)((x == 0) & (y == 0)),
                          square_root(square), LIBM(hypot), x, y);
}

/* Hyperbolic functions. */

TL_INLINE mask has_finite_exp(vector a) { return (mask)(a < BY_PRECISION(88, 709)); }

TL_INLINE vector vector_sinh(vector x) {
    vector a = V(abs)(x), t = V(expm1)(a);
    return or_else(has_finite_exp(a), negated_by_sign_of((t + t / (t + 1)) * (real)0.5, x), sinh,
                   x);
}

TL_INLINE vector vector_cosh(vector x) {
    vector a = V(abs)(x), e = V(exp)(a);
    return or_else(has_finite_exp(a), (e + 1 / e) * (real)0.5, cosh, x);
}

TL_INLINE vector vector_asinh(vector x) {
    vector square = x * x;
    vector size = vector_log1p(V(abs)(x) + square / (1 + square_root(1 + square)));
    return or_else(is_finite(square), negated_by_sign_of(size, x), asinh, x);
}

TL_INLINE vector vector_acosh(vector x) {
    vector t = x - 1, square = t * (t + 2);
    return or_else(is_finite(square) & (mask)(t >= 0), vector_log1p(t + square_root(square)), acosh,
                   x);
}

TL_INLINE vector vector_atanh(vector x) {
    vector a = V(abs)(x);
    return negated_by_sign_of(vector_log1p((a + a) / (1 - a)) * (real)0.5, x);
}

/* Remainders. The quotient and the remainder are Python's: the first comes from the exact
 * remainder, since flooring a rounded a / b can be off by one. */

static inline real python_remainder(real a, real b) {
    real rest = LIBM(fmod)(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline real python_quotient(real a, real b) {
    if (b == 0) return a / b;
    real rest = LIBM(fmod)(a, b), quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
    if (quotient == 0) return LIBM(copysign)(0, a / b);
    real whole = LIBM(floor)(quotient);
    return quotient - whole > 0.5F ? whole + 1 : whole;
}

/* Of the magnitudes of a and b. */
typedef struct division {
    vector quotient, rest;
    mask is_exact, falls_short; /* the second: a / b is negative, and not whole */
} division;

/* A fused product takes off a small multiple of b with no rounding at all. */
TL_INLINE division divide_magnitudes(vector a, vector b) {
    vector divisor = V(abs)(b), ratio = V(abs)(a) / divisor, n = ratio + ROUNDER - ROUNDER;
    vector rest = FMA(-n, divisor, V(abs)(a));
    mask overshot = (mask)(rest < 0);
    return (division){SELECT(overshot, n - 1, n), SELECT(overshot, rest + divisor, rest),
                      (mask)(ratio < (TL_VEC_FUSES ? ROUNDER / 16 : 0)) & is_finite(b),
                      (has_sign_bit(a) ^ has_sign_bit(b)) & (mask)(rest != 0)};
}

TL_INLINE vector vector_fmod(vector a, vector b) {
    division of = divide_magnitudes(a, b);
    return or_else_binary(of.is_exact, negated_by_sign_of(of.rest, a), LIBM(fmod), a, b);
}

TL_INLINE vector vector_remainder(vector a, vector b) {
    division of = divide_magnitudes(a, b);
    vector rest = negated_by_sign_of(of.rest, a);
    return or_else_binary(of.is_exact, SELECT(of.falls_short, rest + b, rest), python_remainder, a,
                          b);
}

TL_INLINE vector vector_floor_quotient(vector a, vector b) {
    division of = divide_magnitudes(a, b);
    vector size = SELECT(of.falls_short, of.quotient + 1, of.quotient);
    return or_else_binary(of.is_exact, negated_by_sign_of(negated_by_sign_of(size, a), b),
                          python_quotient, a, b);
}

#endif
