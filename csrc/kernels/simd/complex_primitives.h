/* The primitives of complex numbers whose parts have the precision that reals.h chose. One that
 * gives a real number leaves zero in the other part. */
#ifndef TL_KERNELS_SIMD_COMPLEX_PRIMITIVES_H
#define TL_KERNELS_SIMD_COMPLEX_PRIMITIVES_H

#include <complex.h>

#include "kernels/primitive.h"
#include "kernels/simd/elementary.h"

#define PARTS(k) ((const real *)(const void *)slots[op->in[k]])

/* The expressions read the operands a + bi and c + di. */
#define PLAIN_COMPLEX_PRIMITIVES(X)                                                                \
    X(TL_ADD, a + c, b + d)                                                                        \
    X(TL_SUB, a - c, b - d)                                                                        \
    X(TL_NEG, -a, -b)                                                                              \
    X(TL_CONJUGATE, a, -b)

#define PLAIN_COMPLEX_LOOP(primitive, real_part, imag_part)                                        \
    static bool complex_##primitive(const tl_tile_op *op, char *const *slots, int64_t count) {     \
        const real *first = PARTS(0), *second = PARTS(1);                                          \
        real *out = (void *)slots[op->out];                                                        \
        TL_INDEPENDENT                                                                             \
        for (int64_t i = 0; i < 2 * count; i += 2) {                                               \
            __attribute__((unused)) real a = first[i], b = first[i + 1], c = second[i],            \
                                         d = second[i + 1];                                        \
            out[i] = (real_part);                                                                  \
            out[i + 1] = (imag_part);                                                              \
        }                                                                                          \
        return true;                                                                               \
    }
PLAIN_COMPLEX_PRIMITIVES(PLAIN_COMPLEX_LOOP)

#define COMPLEX_TESTS(X)                                                                           \
    X(TL_EQ, (a == c) & (b == d))                                                                  \
    X(TL_NE, (a != c) | (b != d))                                                                  \
    X(TL_IS_NAN, isunordered(a, b))                                                                \
    X(TL_IS_INF, (LIBM(fabs)(a) == INFINITY) | (LIBM(fabs)(b) == INFINITY))                        \
    X(TL_IS_FINITE, (LIBM(fabs)(a) < INFINITY) & (LIBM(fabs)(b) < INFINITY))                       \
    X(TL_IS_REAL, b == 0)

#define COMPLEX_TEST_LOOP(primitive, ...)                                                          \
    static bool complex_##primitive(const tl_tile_op *op, char *const *slots, int64_t count) {     \
        const real *first = PARTS(0), *second = PARTS(1);                                          \
        uint8_t *out = (void *)slots[op->out];                                                     \
        TL_INDEPENDENT                                                                             \
        for (int64_t i = 0; i < count; i++) {                                                      \
            __attribute__((unused)) real a = first[2 * i], b = first[2 * i + 1],                   \
                                         c = second[2 * i], d = second[2 * i + 1];                 \
            out[i] = (__VA_ARGS__);                                                                \
        }                                                                                          \
        return true;                                                                               \
    }
COMPLEX_TESTS(COMPLEX_TEST_LOOP)

static bool complex_from_parts(const tl_tile_op *op, char *const *slots, int64_t count) {
    const real *re = PARTS(0), *im = PARTS(1);
    real *out = (void *)slots[op->out];
    TL_INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        out[2 * i] = re[i];
        out[2 * i + 1] = im[i];
    }
    return true;
}

static bool complex_where(const tl_tile_op *op, char *const *slots, int64_t count) {
    const char *condition = slots[op->in[0]];
    const real *choices[] = {PARTS(2), PARTS(1)};
    real *out = (void *)slots[op->out];
    for (int64_t i = 0; i < count; i++)
        memmove(out + 2 * i, choices[condition[i] != 0] + 2 * i, 2 * sizeof(real));
    return true;
}

/* Each product is rounded, so that z times its conjugate is exactly real. GCC would fuse those of a
 * plain loop, even when it is told not to contract. */
TL_INLINE vector interleaved_product(vector x, vector y) {
    vector swapped, re, im, signs;
    TL_UNROLL
    for (int lane = 0; lane < LANES; lane++) {
        swapped[lane] = x[lane ^ 1];
        re[lane] = y[lane & ~1];
        im[lane] = y[lane | 1];
        signs[lane] = lane & 1 ? 1 : -1;
    }
    return x * re + swapped * im * signs;
}

/* The expressions read vectors of whole numbers, Z(0) to Z(3). */
#define INTERLEAVED_PRIMITIVES(X)                                                                  \
    X(TL_MUL, interleaved_product(Z(0), Z(1)))                                                     \
    X(TL_SQUARE, interleaved_product(Z(0), Z(0)))                                                  \
    X(TL_CUBE, interleaved_product(interleaved_product(Z(0), Z(0)), Z(0)))                         \
    X(TL_ADD_SCALED, Z(0) + interleaved_product(Z(2), Z(1)))                                       \
    X(TL_SUB_SCALED, Z(0) - interleaved_product(Z(2), Z(1)))                                       \
    X(TL_LERP, Z(0) + interleaved_product(Z(2), Z(1) - Z(0)))                                      \
    X(TL_ADDCMUL, Z(0) + interleaved_product(interleaved_product(Z(3), Z(1)), Z(2)))

#define Z(k) load_some(in[k] + i, rest)
#define INTERLEAVED_LOOP(primitive, ...)                                                           \
    static bool complex_##primitive(const tl_tile_op *op, char *const *slots, int64_t count) {     \
        const real *in[] = {PARTS(0), PARTS(1), PARTS(2), PARTS(3)};                               \
        real *out = (void *)slots[op->out];                                                        \
        int64_t i = 0, rest = LANES;                                                               \
        for (; i <= 2 * count - LANES; i += LANES) V(store)(out + i, __VA_ARGS__);                 \
        rest = 2 * count - i;                                                                      \
        if (rest > 0) store_some(out + i, __VA_ARGS__, rest);                                      \
        return true;                                                                               \
    }
INTERLEAVED_PRIMITIVES(INTERLEAVED_LOOP)

/* The others work on vectors of real parts and of imaginary parts. */

typedef struct complex_vector {
    vector re, im;
} complex_vector;

typedef double complex exact_fn(double complex, double complex);

/* Lanes that are not finite are left to C's own arithmetic, which knows its infinities. */
TL_INLINE complex_vector finite_or_else(complex_vector result, exact_fn *function, complex_vector x,
                                        complex_vector y) {
    mask holds = is_finite(result.re) & is_finite(result.im);
    if (TL_LIKELY(!ANY(~holds))) return result;
    for (int lane = 0; lane < LANES; lane++) {
        if (holds[lane]) continue;
        double complex z = function(__builtin_complex((double)x.re[lane], (double)x.im[lane]),
                                    __builtin_complex((double)y.re[lane], (double)y.im[lane]));
        result.re[lane] = (real)creal(z);
        result.im[lane] = (real)cimag(z);
    }
    return result;
}

/* As in PyTorch, the sign of a zero divisor does not count. */
static double complex exact_quotient(double complex x, double complex y) {
    return x / (y == 0 ? 0 : y);
}

static double complex exact_exp(double complex x, double complex unused) {
    (void)unused;
    return cexp(x);
}

static double complex exact_root(double complex x, double complex unused) {
    (void)unused;
    return csqrt(x);
}

/* Dividing through by the divisor's larger part keeps its squares from overflowing. */
TL_INLINE complex_vector complex_quotient(complex_vector x, complex_vector y) {
    mask is_steep = (mask)(V(abs)(y.im) > V(abs)(y.re));
    vector large = SELECT(is_steep, y.im, y.re), small = SELECT(is_steep, y.re, y.im);
    vector slope = small / large, scale = large + small * slope;
    scale = SELECT(is_finite(scale), scale, SPLAT(NAN));
    vector re = SELECT(is_steep, x.re * slope + x.im, x.re + x.im * slope);
    vector im = SELECT(is_steep, x.im * slope - x.re, x.im - x.re * slope);
    return finite_or_else((complex_vector){re / scale, im / scale}, exact_quotient, x, y);
}

TL_INLINE complex_vector complex_reciprocal(complex_vector x) {
    return complex_quotient((complex_vector){.re = SPLAT(1)}, x);
}

TL_INLINE complex_vector complex_square(complex_vector x) {
    return (complex_vector){x.re * x.re - x.im * x.im, 2 * x.re * x.im};
}

TL_INLINE complex_vector complex_sign(complex_vector x) {
    vector size = vector_hypot(x.re, x.im);
    return (complex_vector){SELECT(size == 0, size, x.re / size),
                            SELECT(size == 0, size, x.im / size)};
}

/* The larger part comes from a sum that cannot cancel, and the smaller from their product. */
TL_INLINE complex_vector complex_root(complex_vector x) {
    vector square = FMA(x.re, x.re, x.im * x.im);
    vector large = square_root((V(abs)(x.re) + square_root(square)) * (real)0.5);
    large = SELECT(is_sound_square(square), large, SPLAT(NAN));
    vector small = V(abs)(x.im) / (large + large);
    complex_vector root = {SELECT(x.re < 0, small, large),
                           negated_by_sign_of(SELECT(x.re < 0, large, small), x.im)};
    return finite_or_else(root, exact_root, x, x);
}

TL_INLINE complex_vector from_polar(vector radius, vector angle) {
    circle_point point = point_at(angle);
    return (complex_vector){radius * or_else(is_small_angle(angle), point.cosine, cos, angle),
                            radius * or_else(is_small_angle(angle), point.sine, sin, angle)};
}

#define VECTOR_COMPLEX_PRIMITIVES(X)                                                               \
    X(TL_DIV, 2, complex_quotient(x, y))                                                           \
    X(TL_RECIPROCAL, 1, complex_reciprocal(x))                                                     \
    X(TL_RECIPROCAL_SQUARE, 1, complex_reciprocal(complex_square(x)))                              \
    X(TL_SQRT, 1, complex_root(x))                                                                 \
    X(TL_RSQRT, 1, complex_reciprocal(complex_root(x)))                                            \
    X(TL_SIGN, 1, complex_sign(x))                                                                 \
    X(TL_ABS, 1, (complex_vector){.re = vector_hypot(x.re, x.im)})                                 \
    X(TL_ANGLE, 1, (complex_vector){.re = vector_atan2(x.im, x.re)})                               \
    X(TL_EXP, 1, finite_or_else(from_polar(V(exp)(x.re), x.im), exact_exp, x, y))                  \
    X(TL_FROM_POLAR, 2, from_polar(x.re, y.re))

enum { COMPLEX_PIECE = 128 };

typedef struct planes {
    real re[COMPLEX_PIECE], im[COMPLEX_PIECE];
} planes;

static void split_parts(planes *restrict to, const real *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        to->re[i] = from[2 * i];
        to->im[i] = from[2 * i + 1];
    }
}

static void join_parts(real *restrict to, const planes *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        to[2 * i] = from->re[i];
        to[2 * i + 1] = from->im[i];
    }
}

TL_INLINE complex_vector load_parts(const planes *from, int64_t at, int64_t count) {
    return (complex_vector){load_some(from->re + at, count - at),
                            load_some(from->im + at, count - at)};
}

#define VECTOR_COMPLEX_LOOP(primitive, arity, ...)                                                 \
    static bool complex_##primitive(const tl_tile_op *op, char *const *slots, int64_t count) {     \
        planes operands[arity];                                                                    \
        for (int64_t start = 0; start < count; start += COMPLEX_PIECE) {                           \
            int64_t length = TL_MIN(count - start, COMPLEX_PIECE);                                 \
            for (int k = 0; k < (arity); k++)                                                      \
                split_parts(&operands[k], PARTS(k) + 2 * start, length);                           \
            for (int64_t i = 0; i < length; i += LANES) {                                          \
                complex_vector x = load_parts(operands, i, length);                                \
                __attribute__((unused)) complex_vector y =                                         \
                    load_parts(&operands[(arity)-1], i, length);                                   \
                complex_vector result = __VA_ARGS__;                                               \
                V(store)(operands->re + i, result.re);                                             \
                V(store)(operands->im + i, result.im);                                             \
            }                                                                                      \
            join_parts((real *)(void *)slots[op->out] + 2 * start, operands, length);              \
        }                                                                                          \
        return true;                                                                               \
    }
VECTOR_COMPLEX_PRIMITIVES(VECTOR_COMPLEX_LOOP)

#define COMPLEX_ENTRY(primitive, ...) [primitive] = complex_##primitive,
#define COMPLEX_ENTRIES                                                                            \
    [TL_FROM_PARTS] = complex_from_parts, [TL_WHERE] = complex_where,                              \
    COMPLEX_TESTS(COMPLEX_ENTRY) INTERLEAVED_PRIMITIVES(COMPLEX_ENTRY)                             \
        PLAIN_COMPLEX_PRIMITIVES(COMPLEX_ENTRY) VECTOR_COMPLEX_PRIMITIVES(COMPLEX_ENTRY)

#endif
