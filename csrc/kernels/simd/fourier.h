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
#include "kernels/move.h"
#include "kernels/simd/vec.h"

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
        if (radix == 4 && width == 1) split_single_line(space->spare, space->data, length, roots);
        else if (radix == 4 && width == 4)
            split(4, space->spare, space->data, length, 4, roots, done);
        else if (radix == 4) split(4, space->spare, space->data, length, width, roots, done);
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
        TL_INDEPENDENT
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

/* A real signal of even length is transformed as (even samples + i * odd samples). With a `turn` of
 * 1 and a `factor` of a half, this leads from that transform to bins 0 to `points` of the signal.
 * With -1 and 1, it leads from those bins to the numbers whose transform is the signal. */
TL_INLINE number combine_halves(number x, number mirror, number root, real turn, real factor) {
    number y = conjugate(mirror), odd = multiply(times_minus_i(subtract(x, y)), root);
    return stretch(add(add(x, y), stretch(odd, turn)), factor);
}

static void combine_all_halves(int64_t points, const number *half_roots, workspace *space,
                               real turn, real factor) {
    planes from = space->data, to = space->spare;
    const int64_t lines = space->lines;
    if (lines == 1) {
        TL_INDEPENDENT
        for (int64_t k = 0; k <= points; k++)
            put(to, k,
                combine_halves(get(from, k), get(from, points - k), half_roots[k], turn, factor));
    }
    for (int64_t k = 0; lines > 1 && k <= points; k++) {
        number root = half_roots[k];
        TL_INDEPENDENT
        for (int64_t b = 0; b < lines; b++)
            put(to, k * lines + b,
                combine_halves(get(from, k * lines + b), get(from, (points - k) * lines + b), root,
                               turn, factor));
    }
    exchange(space);
}

/* exp(-2 pi i k / period) for k below `count`, each the product of a coarse and a fine root. */
static void fill_roots(number *roots, int64_t count, int64_t period) {
    enum { FINE = 128 };
    double cosines[FINE], sines[FINE], angle = -2 * M_PI / (double)period;
    int64_t fine = TL_MIN(count < 2048 ? FINE / 4 : FINE, count);
    for (int k = 0; k < fine; k++) {
        cosines[k] = cos(angle * k);
        sines[k] = sin(angle * k);
    }
    for (int64_t start = 0; start < count; start += fine) {
        double re = cos(angle * (double)start), im = sin(angle * (double)start);
        for (int64_t k = 0, end = TL_MIN(fine, count - start); k < end; k++)
            roots[start + k] = (number){(real)(re * cosines[k] - im * sines[k]),
                                        (real)(re * sines[k] + im * cosines[k])};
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

/* Between the caller's lines and the work space, where they lie side by side. Both move `count`
 * points, of elements of `size` bytes that are `stride` apart in a line. */

static void gather_lines(void *to, const char *from, int64_t size, int64_t stride,
                         const tl_fft_lines *lines, int64_t count) {
    if (lines->count == 1)
        tl_mover(size)(to, (tl_plane){size, 0}, from, (tl_plane){stride, 0}, count, 1);
    else
        tl_mover(size)(to, (tl_plane){size, size * lines->count}, from,
                       (tl_plane){lines->in_line_stride, stride}, lines->count, count);
}

static void scatter_lines(char *to, const void *from, int64_t size, int64_t stride,
                          const tl_fft_lines *lines, int64_t count) {
    if (lines->count == 1)
        tl_mover(size)(to, (tl_plane){stride, 0}, from, (tl_plane){size, 0}, count, 1);
    else
        tl_mover(size)(to, (tl_plane){lines->out_line_stride, stride}, from,
                       (tl_plane){size, size * lines->count}, lines->count, count);
}

/* Fills the points from `first` up to `length` with the conjugates of their mirror images. */
static void mirror_points(const workspace *space, int64_t first, int64_t length) {
    for (int64_t k = first, lines = space->lines; k < length; k++)
        for (int64_t b = 0; b < lines; b++)
            put(space->data, k * lines + b, conjugate(get(space->data, (length - k) * lines + b)));
}

/* The first bin of a real signal, and the middle one, are exactly real, which `angle` can see. */
static void clear_imaginary_ends(const workspace *space, int64_t length) {
    for (int64_t b = 0; b < space->lines; b++) {
        space->data.im[b] = 0;
        if (length % 2 == 0) space->data.im[length / 2 * space->lines + b] = 0;
    }
}

static void load_lines(const tl_fft *fft, const tl_fft_lines *lines, const workspace *space) {
    planes to = space->data;
    int64_t stride = lines->in_stride,
            count = fft->kind == TL_FFT_TO_REAL ? fft->length / 2 + 1 : fft->points;
    bool is_real = fft->kind == TL_FFT_FROM_REAL, halves = fft->points < fft->length;
    if (is_real && halves) stride *= 2;
    if (is_real && !(halves && stride == sizeof(number))) {
        gather_lines(to.re, lines->in, sizeof(real), stride, lines, count);
        if (halves) gather_lines(to.im, lines->in + stride / 2, sizeof(real), stride, lines, count);
        else memset(to.im, 0, (size_t)(count * lines->count) * sizeof(real));
        return;
    }
    const real *staged = space->spare.re, sign = !is_real && fft->inverse ? -1 : 1;
    gather_lines(space->spare.re, lines->in, sizeof(number), stride, lines, count);
    TL_INDEPENDENT
    for (int64_t i = 0; i < count * space->lines; i++)
        put(to, i, (number){staged[2 * i], staged[2 * i + 1] * sign});
    if (fft->kind != TL_FFT_TO_REAL) return;
    clear_imaginary_ends(space, fft->length);
    if (!halves) mirror_points(space, count, fft->length);
}

static void store_lines(const tl_fft *fft, const tl_fft_lines *lines, const workspace *space) {
    planes from = space->data;
    real *staged = space->spare.re, scale = (real)fft->scale;
    int64_t stride = lines->out_stride,
            count = fft->kind == TL_FFT_TO_REAL ? fft->points : fft->outputs;
    bool is_real = fft->kind == TL_FFT_TO_REAL, halves = fft->points < fft->length;
    if (is_real && halves) stride *= 2;
    if (is_real && !(halves && stride == sizeof(number))) {
        for (int part = 0; part <= halves; part++) {
            const real *values = part ? from.im : from.re;
            for (int64_t i = 0; i < count * space->lines; i++) staged[i] = values[i] * scale;
            scatter_lines(lines->out + part * stride / 2, staged, sizeof(real), stride, lines,
                          count);
        }
        return;
    }
    if (fft->kind == TL_FFT_FROM_REAL) {
        clear_imaginary_ends(space, fft->length);
        mirror_points(space, fft->length / 2 + 1, count);
    }
    real imag_scale = !is_real && fft->inverse ? -scale : scale;
    TL_INDEPENDENT
    for (int64_t i = 0; i < count * space->lines; i++) {
        staged[2 * i] = from.re[i] * scale;
        staged[2 * i + 1] = from.im[i] * imag_scale;
    }
    scatter_lines(lines->out, staged, sizeof(number), stride, lines, count);
}

static void transform(const tl_fft *fft, const void *memory, const tl_fft_lines *lines,
                      void *work) {
    fft_tables tables = find_tables(fft, memory);
    workspace space = find_workspace(fft, work, lines->count);
    bool halves = fft->points < fft->length;
    load_lines(fft, lines, &space);
    if (halves && fft->kind == TL_FFT_TO_REAL)
        combine_all_halves(fft->points, tables.half_roots, &space, -1, 1);
    transform_points(fft, &tables, &space);
    if (halves && fft->kind == TL_FFT_FROM_REAL) {
        for (int64_t b = 0; b < space.lines; b++)
            put(space.data, fft->points * space.lines + b, get(space.data, b));
        combine_all_halves(fft->points, tables.half_roots, &space, 1, (real)0.5);
    }
    store_lines(fft, lines, &space);
}

#endif
