/* The Fourier kernels, for the precision of reals.h.
 *
 * Lengths that the passes cannot split go through Bluestein's convolution. Only the forward
 * transform exists; the inverse conjugates, or swaps the parts, on the way in and out. Wherever
 * `width` is an argument it is a constant: 1 for a single line, or LANES for a group. */
#ifndef TL_KERNELS_SIMD_FOURIER_H
#define TL_KERNELS_SIMD_FOURIER_H

#include "kernels/fft.h"
#include "kernels/move.h"
#include "kernels/simd/fourier_passes.h"
#include "kernels/simd/transpose.h"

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

TL_INLINE int64_t pitch_of(int64_t width) { return width == 1 ? 1 : PITCH; }

/* Runs the statements for points `k` of every line, which are at `i`. They are independent. */
#define FOR_EACH_POINT(width, begin, end, ...)                                                     \
    do {                                                                                           \
        const int64_t limit = (end);                                                               \
        TL_INDEPENDENT                                                                             \
        for (int64_t k = (begin); (width) == 1 && k < limit; k++) {                                \
            const int64_t i = k;                                                                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        for (int64_t k = (begin); (width) > 1 && k < limit; k++) {                                 \
            FOR_EACH_LANE(b) {                                                                     \
                const int64_t i = k * PITCH + b;                                                   \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        }                                                                                          \
    } while (0)

TL_INLINE workspace find_workspace(int64_t width, const tl_fft *fft, real *work) {
    int64_t half = fft->work_size / 2 * width, gap = width == 1 ? half / 2 : LANES;
    return (workspace){{work, work + gap}, {work + half, work + half + gap}};
}

TL_INLINE void transform_smooth(int64_t width, const tl_fft *fft, const number *roots,
                                workspace *space) {
    if (width == 1) transform_line(space, fft->padded, roots);
    else transform_group(space, fft->padded, fft->radices, roots);
}

/* Multiplies the first `count` points by `factors`, conjugating before or after. */
TL_INLINE void modulate(int64_t width, planes data, const number *factors, int64_t count,
                        real sign_before, real sign_after) {
    FOR_EACH_POINT(width, 0, count, {
        number x = multiply((number){data.re[i], data.im[i] * sign_before}, factors[k]);
        put(data, i, (number){x.re, x.im * sign_after});
    });
}

TL_INLINE void rescale(int64_t width, planes data, int64_t count, real scale, bool conjugates) {
    real imag_scale = conjugates ? -scale : scale;
    if (scale != 1 || conjugates)
        FOR_EACH_POINT(width, 0, count,
                       put(data, i, (number){data.re[i] * scale, data.im[i] * imag_scale}));
}

TL_INLINE void transform_points(int64_t width, const tl_fft *fft, const fft_tables *tables,
                                workspace *space) {
    if (fft->padded == fft->points) {
        transform_smooth(width, fft, tables->roots, space);
        return;
    }
    planes data = space->data;
    modulate(width, data, tables->chirp, fft->points, 1, 1);
    FOR_EACH_POINT(width, fft->points, fft->padded, put(data, i, (number){0, 0}));
    transform_smooth(width, fft, tables->roots, space);
    modulate(width, space->data, tables->filter, fft->padded, 1, -1);
    transform_smooth(width, fft, tables->roots, space);
    modulate(width, space->data, tables->chirp, fft->points, -1, 1);
}

/* A real signal of even length is transformed as (even samples + i * odd samples). This leads from
 * that transform to twice bins 0 to `points` of the signal, or if `to_real` from those bins to the
 * numbers whose transform is the signal. The bins' imaginary parts are multiplied by `sign`. */
TL_INLINE void combine_halves(int64_t width, planes data, int64_t points, const number *half_roots,
                              bool to_real, real scale, real sign) {
    const real before = to_real ? sign : 1, imag_scale = to_real ? scale : scale * sign;
    FOR_EACH_POINT(width, 0, points / 2 + 1, {
        int64_t mirror = i + (points - 2 * k) * pitch_of(width);
        number x = {data.re[i], data.im[i] * before};
        number y = {data.re[mirror], data.im[mirror] * -before};
        number even = add(x, y);
        number odd =
            multiply(times_minus_i(to_real ? subtract(y, x) : subtract(x, y)), half_roots[k]);
        put(data, mirror, (number){(even.re - odd.re) * scale, (odd.im - even.im) * imag_scale});
        put(data, i, (number){(even.re + odd.re) * scale, (even.im + odd.im) * imag_scale});
    });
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
    workspace space = find_workspace(1, fft, work);
    for (int64_t k = 0; k < padded; k++) put(space.data, k, (number){0, 0});
    for (int64_t k = 0, square = 0; k < points; square = (square + 2 * k + 1) % (2 * points), k++) {
        tables.chirp[k] = square < points ? tables.half_roots[square]
                                          : stretch(tables.half_roots[square - points], -1);
        put(space.data, k, conjugate(tables.chirp[k]));
        put(space.data, (padded - k) % padded, conjugate(tables.chirp[k]));
    }
    transform_line(&space, padded, tables.roots);
    for (int64_t k = 0; k < padded; k++)
        tables.filter[k] = stretch(get(space.data, k), 1 / (real)padded);
}

/* A caller's lines. A point's imaginary part is `gap` bytes after its real part, if `is_complex`.
 */
typedef struct outside_lines {
    char *data;
    int64_t count, points, line_stride, stride, gap;
    bool is_complex;
} outside_lines;

TL_INLINE void move_parts(int64_t width, real *inside, int64_t pitch, char *outside, int64_t stride,
                          int64_t points, const outside_lines *lines, bool stores) {
    const int64_t size = sizeof(real);
    if (width > 1 && stride == size && lines->count == LANES &&
        (stores ? tl_transpose(outside, lines->line_stride, (char *)inside, pitch * size, points,
                               LANES, size)
                : tl_transpose((char *)inside, pitch * size, outside, lines->line_stride, LANES,
                               points, size)))
        return;
    tl_plane near = {size, pitch * size}, far = {lines->line_stride, stride};
    if (width == 1) far = (tl_plane){stride, 0};
    int64_t count = width == 1 ? points : lines->count, rows = width == 1 ? 1 : points;
    if (stores) tl_mover(size)(outside, far, (char *)inside, near, count, rows);
    else tl_mover(size)((char *)inside, near, outside, far, count, rows);
}

TL_INLINE void move_number(planes inside, int64_t i, real *outside, bool stores) {
    if (stores) {
        outside[0] = inside.re[i];
        outside[1] = inside.im[i];
    } else put(inside, i, (number){outside[0], outside[1]});
}

TL_INLINE void move_lines(int64_t width, planes inside, const outside_lines *lines, bool stores) {
    char *data = lines->data;
    const int64_t stride = lines->stride, points = lines->points;
    bool has_numbers = lines->is_complex && lines->gap == sizeof(real);
    if (has_numbers && width == 1 && stride == sizeof(number)) {
        FOR_EACH_POINT(1, 0, points, move_number(inside, i, (real *)data + 2 * i, stores));
    } else if (has_numbers && width > 1 && lines->count == LANES &&
               lines->line_stride == sizeof(number)) {
        for (int64_t k = 0; k < points; k++, data += stride) {
            FOR_EACH_LANE(b)
            move_number(inside, k * PITCH + b, (real *)data + 2 * b, stores);
        }
    } else if (lines->is_complex && width > 1 && stride == 2 * lines->gap) {
        move_parts(width, inside.re, LANES, data, lines->gap, 2 * points, lines, stores);
    } else {
        move_parts(width, inside.re, PITCH, data, stride, points, lines, stores);
        if (lines->is_complex)
            move_parts(width, inside.im, PITCH, data + lines->gap, stride, points, lines, stores);
    }
}

/* Real numbers are taken two at a time if the transform has half as many points. */
TL_INLINE outside_lines describe_lines(const tl_fft *fft, int64_t points, int64_t line_stride,
                                       int64_t stride, bool is_real) {
    if (is_real && fft->points < fft->length)
        return (outside_lines){NULL, 0, fft->points, line_stride, 2 * stride, stride, true};
    return (outside_lines){NULL, 0, points, line_stride, stride, sizeof(real), !is_real};
}

/* Fills the points after the middle, up to `count`, with the conjugates of their mirror images. The
 * first bin of a real signal, and the middle one, are exactly real, which `angle` can see. */
TL_INLINE void make_hermitian(int64_t width, planes data, int64_t length, int64_t count) {
    FOR_EACH_POINT(width, 0, 1, data.im[i] = 0);
    if (length % 2 == 0) FOR_EACH_POINT(width, length / 2, length / 2 + 1, data.im[i] = 0);
    FOR_EACH_POINT(width, length / 2 + 1, count,
                   put(data, i, conjugate(get(data, i + (length - 2 * k) * pitch_of(width)))));
}

TL_INLINE void swap_parts(workspace *space) {
    *space = (workspace){{space->data.im, space->data.re}, {space->spare.im, space->spare.re}};
}

/* From the loaded input to the output, which is left in the work space's data. */
TL_INLINE void transform_loaded(int64_t width, const tl_fft *fft, const fft_tables *tables,
                                workspace *space) {
    const bool halves = fft->points < fft->length;
    const real scale = (real)fft->scale, sign = fft->inverse ? -1 : 1;
    const int64_t points = fft->points;
    if (fft->kind == TL_FFT_COMPLEX) {
        if (fft->inverse) swap_parts(space);
        transform_points(width, fft, tables, space);
        if (fft->inverse) swap_parts(space);
        rescale(width, space->data, points, scale, false);
    } else if (fft->kind == TL_FFT_TO_REAL) {
        make_hermitian(width, space->data, fft->length, points);
        if (halves)
            combine_halves(width, space->data, points, tables->half_roots, true, scale, sign);
        else rescale(width, space->data, points, scale, fft->inverse);
        transform_points(width, fft, tables, space);
    } else {
        transform_points(width, fft, tables, space);
        planes data = space->data;
        if (halves) {
            FOR_EACH_POINT(width, 0, 1, put(data, i + points * pitch_of(width), get(data, i)));
            combine_halves(width, data, points, tables->half_roots, false, scale / 2, sign);
        } else rescale(width, data, fft->outputs, scale, fft->inverse);
        make_hermitian(width, data, fft->length, fft->outputs);
    }
}

TL_INLINE void transform_lines(int64_t width, const tl_fft *fft, const fft_tables *tables,
                               const tl_fft_lines *lines, void *work) {
    const bool to_real = fft->kind == TL_FFT_TO_REAL;
    outside_lines in =
        describe_lines(fft, to_real ? fft->length / 2 + 1 : fft->points, lines->in_line_stride,
                       lines->in_stride, fft->kind == TL_FFT_FROM_REAL);
    outside_lines out =
        describe_lines(fft, fft->outputs, lines->out_line_stride, lines->out_stride, to_real);
    for (int64_t first = 0; first < lines->count; first += width) {
        in.count = out.count = TL_MIN(lines->count - first, width);
        in.data = (char *)lines->in + first * in.line_stride;
        out.data = lines->out + first * out.line_stride;
        workspace space = find_workspace(width, fft, work);
        planes data = space.data;
        if (in.count < width || !in.is_complex)
            FOR_EACH_POINT(width, 0, in.points, put(data, i, (number){0, 0}));
        move_lines(width, data, &in, false);
        transform_loaded(width, fft, tables, &space);
        move_lines(width, space.data, &out, true);
    }
}

static void transform(const tl_fft *fft, const void *memory, const tl_fft_lines *lines,
                      void *work) {
    fft_tables tables = find_tables(fft, memory);
    if (lines->in_groups) transform_lines(LANES, fft, &tables, lines, work);
    else transform_lines(1, fft, &tables, lines, work);
}

#endif
