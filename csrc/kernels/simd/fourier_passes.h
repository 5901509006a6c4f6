/* The complex Fourier transform of lengths whose factors are 2, 3, 5 and 7, for the precision of
 * reals.h. The code is scalar, with innermost loops that the compiler turns into vectors. */
#ifndef TL_KERNELS_SIMD_FOURIER_PASSES_H
#define TL_KERNELS_SIMD_FOURIER_PASSES_H

#include <math.h>

#include "kernels/simd/reals.h"

enum { LARGEST_RADIX = 8 };

typedef struct number {
    real re, im;
} number;

/* A single line is two arrays. In a group of LANES lines, a point is a vector of real parts and
 * then one of imaginary parts, so point i of line b is at i * PITCH + b. */
typedef struct planes {
    real *re, *im;
} planes;
enum { PITCH = 2 * LANES };

/* GCC would unroll so short a loop before it vectorises, and forget that its trips are independent.
 */
#ifdef __clang__
#define FOR_EACH_LANE(b) TL_INDEPENDENT for (int64_t b = 0; (b) < LANES; (b)++)
#else
#define FOR_EACH_LANE(b)                                                                           \
    TL_INDEPENDENT _Pragma("GCC unroll 1") for (int64_t b = 0; (b) < LANES; (b)++)
#endif

TL_INLINE real multiply_add(real a, real b, real c) {
    return TL_VEC_FUSES ? LIBM(fma)(a, b, c) : a * b + c;
}

TL_INLINE number get(planes p, int64_t i) { return (number){p.re[i], p.im[i]}; }
TL_INLINE void put(planes p, int64_t i, number x) {
    p.re[i] = x.re;
    p.im[i] = x.im;
}
TL_INLINE number add(number a, number b) { return (number){a.re + b.re, a.im + b.im}; }
TL_INLINE number subtract(number a, number b) { return (number){a.re - b.re, a.im - b.im}; }
TL_INLINE number multiply(number a, number b) {
    return (number){multiply_add(a.re, b.re, -(a.im * b.im)),
                    multiply_add(a.re, b.im, a.im * b.re)};
}
TL_INLINE number stretch(number a, real factor) { return (number){a.re * factor, a.im * factor}; }
TL_INLINE number conjugate(number a) { return (number){a.re, -a.im}; }
TL_INLINE number times_minus_i(number a) { return (number){a.im, -a.re}; }

TL_INLINE number add_stretched(number a, number b, real factor) {
    return (number){multiply_add(b.re, factor, a.re), multiply_add(b.im, factor, a.im)};
}

/* Butterflies transform a few points in place. */

TL_INLINE void butterfly_of_four(number *x) {
    number sum = add(x[0], x[2]), difference = subtract(x[0], x[2]);
    number odd_sum = add(x[1], x[3]), odd_difference = times_minus_i(subtract(x[1], x[3]));
    x[0] = add(sum, odd_sum);
    x[1] = add(difference, odd_difference);
    x[2] = subtract(sum, odd_sum);
    x[3] = subtract(difference, odd_difference);
}

TL_INLINE void butterfly_of_eight(number *x) {
    number even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    butterfly_of_four(even);
    butterfly_of_four(odd);
    odd[1] = add(odd[1], times_minus_i(odd[1]));
    odd[2] = times_minus_i(odd[2]);
    odd[3] = subtract(times_minus_i(odd[3]), odd[3]);
    TL_UNROLL
    for (int k = 0; k < 4; k++) {
        x[k] = k % 2 ? add_stretched(even[k], odd[k], (real)M_SQRT1_2) : add(even[k], odd[k]);
        x[k + 4] =
            k % 2 ? add_stretched(even[k], odd[k], -(real)M_SQRT1_2) : subtract(even[k], odd[k]);
    }
}

/* Points j and radix - j meet conjugate roots. */
TL_INLINE void odd_butterfly(int radix, number *x, const number *roots) {
    number sums[LARGEST_RADIX], differences[LARGEST_RADIX], first = x[0];
    TL_UNROLL
    for (int j = 1; j <= radix / 2; j++) {
        sums[j] = add(x[j], x[radix - j]);
        differences[j] = subtract(x[j], x[radix - j]);
        x[0] = add(x[0], sums[j]);
    }
    TL_UNROLL
    for (int k = 1; k <= radix / 2; k++) {
        number even = add_stretched(first, sums[1], roots[k].re);
        number odd = stretch(differences[1], roots[k].im);
        TL_UNROLL
        for (int j = 2; j <= radix / 2; j++) {
            even = add_stretched(even, sums[j], roots[j * k % radix].re);
            odd = add_stretched(odd, differences[j], roots[j * k % radix].im);
        }
        x[k] = subtract(even, times_minus_i(odd));
        x[radix - k] = add(even, times_minus_i(odd));
    }
}

TL_INLINE void butterfly(int radix, number *x, const number *roots) {
    if (radix == 8) butterfly_of_eight(x);
    else if (radix == 4) butterfly_of_four(x);
    else if (radix > 2) odd_butterfly(radix, x, roots);
    else {
        number first = x[0];
        x[0] = add(first, x[1]);
        x[1] = subtract(first, x[1]);
    }
}

/* Splits `width` interleaved transforms of `radix * part` points into `radix * width` of `part`.
 * Their root of unity is roots[root_stride]. */
TL_INLINE void split(int radix, planes to, planes from, int64_t part, int64_t width,
                     const number *roots, int64_t root_stride) {
    number own_roots[LARGEST_RADIX], twiddles[LARGEST_RADIX];
    TL_UNROLL
    for (int k = 0; k < radix; k++) own_roots[k] = roots[k * part * root_stride];
    for (int64_t p = 0; p < part; p++) {
        TL_UNROLL
        for (int k = 0; k < radix; k++) twiddles[k] = roots[k * p * root_stride];
        TL_INDEPENDENT
        for (int64_t q = 0; q < width; q++) {
            number x[LARGEST_RADIX];
            TL_UNROLL
            for (int j = 0; j < radix; j++) x[j] = get(from, (p + j * part) * width + q);
            butterfly(radix, x, own_roots);
            TL_UNROLL
            for (int k = 0; k < radix; k++)
                put(to, (p * radix + k) * width + q, k ? multiply(x[k], twiddles[k]) : x[k]);
        }
    }
}

/* The first pass of a single line has no width to fill vectors with, so they run along the line. */
static void split_single_line(planes to, planes from, int64_t part, const number *roots) {
    TL_INDEPENDENT
    for (int64_t p = 0; p < part; p++) {
        number x[4];
        TL_UNROLL
        for (int j = 0; j < 4; j++) x[j] = get(from, p + j * part);
        butterfly(4, x, roots);
        number once = roots[p], twice = roots[2 * p];
        put(to, 4 * p, x[0]);
        put(to, 4 * p + 1, multiply(x[1], once));
        put(to, 4 * p + 2, multiply(x[2], twice));
        put(to, 4 * p + 3, multiply(x[3], multiply(once, twice)));
    }
}

/* The data of some lines, and as much room again. */
typedef struct workspace {
    planes data, spare;
} workspace;

TL_INLINE void exchange(workspace *space) { *space = (workspace){space->spare, space->data}; }

/* Stockham's passes, whose innermost loops are contiguous within one line. */
static void transform_line(workspace *space, int64_t length, const number *roots) {
    for (int64_t done = 1; length > 1; exchange(space)) {
        int radix = length % 4 == 0   ? 4
                    : length % 2 == 0 ? 2
                    : length % 3 == 0 ? 3
                    : length % 5 == 0 ? 5
                                      : 7;
        length /= radix;
        if (radix == 4 && done == 1) split_single_line(space->spare, space->data, length, roots);
        else if (radix == 4 && done == 4)
            split(4, space->spare, space->data, length, 4, roots, done);
        else if (radix == 4) split(4, space->spare, space->data, length, done, roots, done);
        else if (radix == 2) split(2, space->spare, space->data, length, done, roots, done);
        else if (radix == 3) split(3, space->spare, space->data, length, done, roots, done);
        else if (radix == 5) split(5, space->spare, space->data, length, done, roots, done);
        else split(7, space->spare, space->data, length, done, roots, done);
        done *= radix;
    }
}

/* A group is split in place and depth first, so that it soon fits the nearest cache. The last pass
 * alone writes elsewhere, and in order. */
typedef struct group_job {
    planes data, spare;
    const number *roots;
} group_job;

/* `radix * part` points from `first`, which are to be bins `bin`, `bin + spacing`, and so on. */
typedef struct group_block {
    int64_t first, part, bin, spacing;
} group_block;

TL_INLINE void split_block(int radix, const group_job *job, group_block block) {
    const planes data = job->data;
    const number *roots = job->roots;
    number own_roots[LARGEST_RADIX], twiddles[LARGEST_RADIX];
    TL_UNROLL
    for (int k = 0; k < radix; k++) own_roots[k] = roots[k * block.part * block.spacing];
    for (int64_t p = 0; p < block.part; p++) {
        TL_UNROLL
        for (int k = 0; k < radix; k++) twiddles[k] = roots[k * p * block.spacing];
        FOR_EACH_LANE(b) {
            number x[LARGEST_RADIX];
            int64_t at = (block.first + p) * PITCH + b, step = block.part * PITCH;
            TL_UNROLL
            for (int j = 0; j < radix; j++) x[j] = get(data, at + j * step);
            butterfly(radix, x, own_roots);
            TL_UNROLL
            for (int k = 0; k < radix; k++)
                put(data, at + k * step, k ? multiply(x[k], twiddles[k]) : x[k]);
        }
    }
}

/* Here the block is `part` transforms of `radix` points, one after another. */
TL_INLINE void finish_block(int radix, const group_job *job, group_block block) {
    const planes from = job->data, to = job->spare;
    const int64_t step = block.part * block.spacing;
    number own_roots[LARGEST_RADIX];
    TL_UNROLL
    for (int k = 0; k < radix; k++) own_roots[k] = job->roots[k * step];
    for (int64_t p = 0; p < block.part; p++) {
        FOR_EACH_LANE(b) {
            number x[LARGEST_RADIX];
            TL_UNROLL
            for (int j = 0; j < radix; j++)
                x[j] = get(from, (block.first + p * radix + j) * PITCH + b);
            butterfly(radix, x, own_roots);
            TL_UNROLL
            for (int k = 0; k < radix; k++)
                put(to, (block.bin + p * block.spacing + k * step) * PITCH + b, x[k]);
        }
    }
}

#define GROUP_PASSES(radix)                                                                        \
    static void split_block_##radix(const group_job *job, const group_block *block) {              \
        split_block(radix, job, *block);                                                           \
    }                                                                                              \
    static void finish_block_##radix(const group_job *job, const group_block *block) {             \
        finish_block(radix, job, *block);                                                          \
    }
GROUP_PASSES(2)
GROUP_PASSES(3)
GROUP_PASSES(4)
GROUP_PASSES(5)
GROUP_PASSES(7)
GROUP_PASSES(8)
#define RUN_PASS(pass, radix, ...)                                                                 \
    ((radix) == 8   ? pass##_8(__VA_ARGS__)                                                        \
     : (radix) == 4 ? pass##_4(__VA_ARGS__)                                                        \
     : (radix) == 5 ? pass##_5(__VA_ARGS__)                                                        \
     : (radix) == 3 ? pass##_3(__VA_ARGS__)                                                        \
     : (radix) == 2 ? pass##_2(__VA_ARGS__)                                                        \
                    : pass##_7(__VA_ARGS__))

/* There are at least two `radices` left. Spoils the block. */
static void transform_block(const group_job *job, const uint8_t *radices, group_block *block) {
    RUN_PASS(split_block, radices[0], job, block);
    if (radices[2] == 0) {
        block->part = radices[0];
        RUN_PASS(finish_block, radices[1], job, block);
        return;
    }
    for (int64_t k = 0, part = block->part / radices[1]; k < radices[0]; k++)
        transform_block(job, radices + 1,
                        &(group_block){block->first + k * block->part, part,
                                       block->bin + k * block->spacing,
                                       block->spacing * radices[0]});
}

/* `radices` are the factors of `length`, and then 0. */
TL_INLINE void transform_group(workspace *space, int64_t length, const uint8_t *radices,
                               const number *roots) {
    if (length == 1) return;
    group_job job = {space->data, space->spare, roots};
    group_block whole = {.part = length / radices[0], .spacing = 1};
    if (radices[1]) transform_block(&job, radices, &whole);
    else RUN_PASS(finish_block, radices[0], &job, &whole);
    exchange(space);
}

#endif
