/* The Fourier kernels, for the type `real` that the including file defines.
 *
 * Stockham passes of radix 2, 3, 4, 5 and 7 work on separate real and imaginary arrays, in which
 * point i of line b is at i * lines + b: the innermost loops are then contiguous, and the compiler
 * turns them into vectors. Other lengths go through Bluestein's convolution. Only the forward
 * transform exists; the inverse conjugates on the way in and out. */
#ifndef TL_KERNELS_SIMD_FOURIER_H
#define TL_KERNELS_SIMD_FOURIER_H

#include <math.h>

#include "kernels/fft.h"
#include "kernels/simd/vec.h"

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

enum { LARGEST_RADIX = 7 };

typedef struct number {
    real re, im;
} number;

typedef struct planes {
    real *re, *im;
} planes;

TL_INLINE number get(planes p, int64_t i) { return (number){p.re[i], p.im[i]}; }
TL_INLINE void put(planes p, int64_t i, number x) {
    p.re[i] = x.re;
    p.im[i] = x.im;
}
TL_INLINE number add(number a, number b) { return (number){a.re + b.re, a.im + b.im}; }
TL_INLINE number subtract(number a, number b) { return (number){a.re - b.re, a.im - b.im}; }
TL_INLINE number multiply(number a, number b) {
    return (number){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
TL_INLINE number stretch(number a, real factor) { return (number){a.re * factor, a.im * factor}; }
TL_INLINE number conjugate(number a) { return (number){a.re, -a.im}; }
TL_INLINE number times_minus_i(number a) { return (number){a.im, -a.re}; }

typedef struct fft_tables {
    number *roots;      /* exp(-2 pi i k / padded) */
    number *half_roots; /* exp(-pi i k / points), to split a real signal's packed transform */
    number *chirp;      /* exp(-pi i k^2 / points) */
    number *filter;     /* the transform of the conjugate chirp, over `padded` */
} fft_tables;

static fft_tables find_tables(const tl_fft *fft, const void *memory) {
    number *roots = (number *)memory, *half_roots = roots + fft->padded;
    number *chirp = half_roots + fft->points + 1;
    return (fft_tables){roots, half_roots, chirp, chirp + fft->points};
}

/* The transform of `radix` points, in place. */
TL_INLINE void butterfly(int radix, number *x, const number *roots) {
    if (radix % 2 == 0) {
        number sum = add(x[0], x[radix / 2]), difference = subtract(x[0], x[radix / 2]);
        x[0] = sum;
        if (radix == 2) {
            x[1] = difference;
            return;
        }
        number odd_sum = add(x[1], x[3]), odd_difference = times_minus_i(subtract(x[1], x[3]));
        x[0] = add(sum, odd_sum);
        x[1] = add(difference, odd_difference);
        x[2] = subtract(sum, odd_sum);
        x[3] = subtract(difference, odd_difference);
        return;
    }
    /* Points j and radix - j meet conjugate roots. */
    number sums[LARGEST_RADIX], differences[LARGEST_RADIX], first = x[0];
    TL_UNROLL
    for (int j = 1; j <= radix / 2; j++) {
        sums[j] = add(x[j], x[radix - j]);
        differences[j] = subtract(x[j], x[radix - j]);
        x[0] = add(x[0], sums[j]);
    }
    TL_UNROLL
    for (int k = 1; k <= radix / 2; k++) {
        number even = add(first, stretch(sums[1], roots[k].re));
        number odd = stretch(differences[1], roots[k].im);
        TL_UNROLL
        for (int j = 2; j <= radix / 2; j++) {
            even = add(even, stretch(sums[j], roots[j * k % radix].re));
            odd = add(odd, stretch(differences[j], roots[j * k % radix].im));
        }
        x[k] = subtract(even, times_minus_i(odd));
        x[radix - k] = add(even, times_minus_i(odd));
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
        INDEPENDENT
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

/* The data of some lines, and as much room again. */
typedef struct workspace {
    planes data, spare;
    int64_t lines;
} workspace;

static workspace find_workspace(const tl_fft *fft, real *work, int64_t lines) {
    int64_t size = fft->work_size / 4 * lines;
    return (workspace){{work, work + size}, {work + 2 * size, work + 3 * size}, lines};
}

static void exchange(workspace *space) {
    *space = (workspace){space->spare, space->data, space->lines};
}

static void transform_smooth(workspace *space, int64_t length, const number *roots) {
    for (int64_t done = 1; length > 1; exchange(space)) {
        int radix = length % 4 == 0   ? 4
                    : length % 2 == 0 ? 2
                    : length % 3 == 0 ? 3
                    : length % 5 == 0 ? 5
                                      : 7;
        int64_t width = done * space->lines;
        length /= radix;
        if (radix == 4) split(4, space->spare, space->data, length, width, roots, done);
        else if (radix == 2) split(2, space->spare, space->data, length, width, roots, done);
        else if (radix == 3) split(3, space->spare, space->data, length, width, roots, done);
        else if (radix == 5) split(5, space->spare, space->data, length, width, roots, done);
        else split(7, space->spare, space->data, length, width, roots, done);
        done *= radix;
    }
}

/* Multiplies the first `count` points by `factors`, conjugating before or after. */
static void modulate(const workspace *space, const number *factors, int64_t count, real sign_before,
                     real sign_after) {
    planes data = space->data;
    for (int64_t k = 0, lines = space->lines; k < count; k++) {
        number factor = factors[k];
        INDEPENDENT
        for (int64_t i = k * lines; i < (k + 1) * lines; i++) {
            number x = multiply((number){data.re[i], data.im[i] * sign_before}, factor);
            put(data, i, (number){x.re, x.im * sign_after});
        }
    }
}

static void transform_points(const tl_fft *fft, const fft_tables *tables, workspace *space) {
    if (fft->padded == fft->points) {
        transform_smooth(space, fft->points, tables->roots);
        return;
    }
    modulate(space, tables->chirp, fft->points, 1, 1);
    for (int64_t i = fft->points * space->lines; i < fft->padded * space->lines; i++)
        put(space->data, i, (number){0, 0});
    transform_smooth(space, fft->padded, tables->roots);
    modulate(space, tables->filter, fft->padded, 1, -1);
    transform_smooth(space, fft->padded, tables->roots);
    modulate(space, tables->chirp, fft->points, -1, 1);
}

/* From the transform of (even samples + i * odd samples) to bins 0 to `points` of the signal. */
static void unpack_halves(int64_t points, const number *half_roots, workspace *space) {
    planes from = space->data, to = space->spare;
    for (int64_t k = 0, lines = space->lines; k <= points; k++) {
        int64_t here = (k == points ? 0 : k) * lines, mirror = (k == 0 ? 0 : points - k) * lines;
        number root = half_roots[k];
        INDEPENDENT
        for (int64_t b = 0; b < lines; b++) {
            number x = get(from, here + b), y = conjugate(get(from, mirror + b));
            number odd = multiply(times_minus_i(subtract(x, y)), root);
            put(to, k * lines + b, stretch(add(add(x, y), odd), (real)0.5));
        }
    }
    exchange(space);
}

/* exp(-2 pi i k / period) for k below `count`, each the product of a coarse and a fine root. */
static void fill_roots(number *roots, int64_t count, int64_t period) {
    enum { FINE = 32 };
    double fine[FINE][2], angle = -2 * M_PI / (double)period;
    for (int k = 0; k < FINE && k < count; k++) {
        fine[k][0] = cos(angle * k);
        fine[k][1] = sin(angle * k);
    }
    for (int64_t start = 0; start < count; start += FINE) {
        double re = cos(angle * (double)start), im = sin(angle * (double)start);
        for (int k = 0; k < FINE && start + k < count; k++)
            roots[start + k] = (number){(real)(re * fine[k][0] - im * fine[k][1]),
                                        (real)(re * fine[k][1] + im * fine[k][0])};
    }
}

static void fill_tables(const tl_fft *fft, void *memory, void *work) {
    fft_tables tables = find_tables(fft, memory);
    int64_t points = fft->points, padded = fft->padded;
    fill_roots(tables.roots, padded, padded);
    fill_roots(tables.half_roots, points, 2 * points);
    tables.half_roots[points] = (number){-1, 0};
    if (padded == points) return;
    workspace space = find_workspace(fft, work, 1);
    for (int64_t k = 0; k < padded; k++) put(space.data, k, (number){0, 0});
    for (int64_t k = 0, square = 0; k < points; square = (square + 2 * k + 1) % (2 * points), k++) {
        tables.chirp[k] = square < points ? tables.half_roots[square]
                                          : stretch(tables.half_roots[square - points], -1);
        put(space.data, k, conjugate(tables.chirp[k]));
        put(space.data, (padded - k) % padded, conjugate(tables.chirp[k]));
    }
    transform_smooth(&space, padded, tables.roots);
    for (int64_t k = 0; k < padded; k++)
        tables.filter[k] = stretch(get(space.data, k), 1 / (real)padded);
}

static void load_lines(const tl_fft *fft, const tl_fft_lines *lines, planes to) {
    const int64_t count = lines->count, stride = lines->in_stride,
                  line_stride = lines->in_line_stride;
    bool halves = fft->points < fft->length, is_real = fft->kind == TL_FFT_FROM_REAL;
    int64_t imag_offset = halves ? stride : (int64_t)sizeof(real);
    for (int64_t k = 0; k < fft->points; k++, to.re += count, to.im += count) {
        bool hermitian = fft->kind == TL_FFT_TO_REAL, mirrored = hermitian && 2 * k > fft->length;
        const char *from = lines->in + (halves ? 2 * k : mirrored ? fft->length - k : k) * stride;
        real sign = !is_real && fft->inverse != mirrored ? -1 : 1;
        if (is_real ? !halves : hermitian && (k == 0 || 2 * k == fft->length))
            for (int64_t b = 0; b < count; b++)
                put(to, b, (number){*(const real *)(from + b * line_stride), 0});
        else
            for (int64_t b = 0; b < count; b++, from += line_stride)
                put(to, b,
                    (number){*(const real *)from, *(const real *)(from + imag_offset) * sign});
    }
}

static void store_lines(const tl_fft *fft, const tl_fft_lines *lines, planes from) {
    const int64_t count = lines->count, line_stride = lines->out_line_stride;
    const real scale = (real)fft->scale;
    for (int64_t k = 0; k < fft->outputs; k++) {
        bool is_real = fft->kind == TL_FFT_FROM_REAL, mirrored = is_real && 2 * k > fft->length;
        int64_t first = (mirrored ? fft->length - k : k) * count;
        real imag_scale = fft->inverse != mirrored ? -scale : scale;
        char *to = lines->out + k * lines->out_stride;
        if (fft->kind == TL_FFT_TO_REAL)
            for (int64_t b = 0; b < count; b++)
                *(real *)(to + b * line_stride) = from.re[first + b] * scale;
        else if (is_real &&
                 (k == 0 || 2 * k == fft->length)) /* exactly real, which `angle` can see */
            for (int64_t b = 0; b < count; b++)
                *(number *)(to + b * line_stride) =
                    (number){from.re[first + b] * scale, 0 * imag_scale};
        else
            for (int64_t b = 0; b < count; b++)
                *(number *)(to + b * line_stride) =
                    (number){from.re[first + b] * scale, from.im[first + b] * imag_scale};
    }
}

static void transform(const tl_fft *fft, const void *memory, const tl_fft_lines *lines,
                      void *work) {
    fft_tables tables = find_tables(fft, memory);
    workspace space = find_workspace(fft, work, lines->count);
    load_lines(fft, lines, space.data);
    transform_points(fft, &tables, &space);
    if (fft->points < fft->length) unpack_halves(fft->points, tables.half_roots, &space);
    store_lines(fft, lines, space.data);
}

#endif
