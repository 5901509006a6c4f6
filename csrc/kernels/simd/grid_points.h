/* Sampling at a grid's points, in the precision of reals.h. A block of points is located first,
 * with the points in the lanes. The loops that then read the image do little else, so many of their
 * misses overlap. */
#ifndef TL_KERNELS_SIMD_GRID_POINTS_H
#define TL_KERNELS_SIMD_GRID_POINTS_H

#include "base/status.h"
#include "kernels/grid.h"
#include "kernels/move.h"
#include "kernels/simd/reals.h"

typedef BY_PRECISION(int32_t, int64_t) integer;

enum { BLOCK = 64, MOST_TAPS = 16, MOST_VECTORS = 4 };

/* To the nearest integer, and ties to the even one. */
TL_INLINE vector round_lanes(vector x) {
#ifdef TL_VEC_AVX2
    return BY_PRECISION(_mm256_round_ps(x, _MM_FROUND_NINT), _mm256_round_pd(x, _MM_FROUND_NINT));
#else
    const real whole = BY_PRECISION(0x1p23F, 0x1p52);
    vector shift = negated_by_sign_of(SPLAT(whole), x);
    return SELECT(V(abs)(x) < whole, (x + shift) - shift, x);
#endif
}

TL_INLINE vector floor_lanes(vector x) {
#ifdef TL_VEC_AVX2
    return BY_PRECISION(_mm256_floor_ps(x), _mm256_floor_pd(x));
#else
    vector nearest = round_lanes(x);
    return SELECT(nearest > x, nearest - 1, nearest);
#endif
}

TL_INLINE vector pad_lanes(const tl_grid_job *job, vector x, int64_t size) {
    if (job->padding == TL_GRID_ZEROS) return x;
    real low = job->align_corners ? 0 : -0.5F, period = 2 * (real)(size - job->align_corners);
    if (job->padding == TL_GRID_REFLECTION && period > 0) {
        vector distance = V(abs)(x - low),
               phase = distance - floor_lanes(distance / period) * period;
        x = V(min)(phase, period - phase) + low;
    }
    return V(min)(V(max)(x, SPLAT(0)), SPLAT(size - 1));
}

TL_INLINE vector cubic_weight(vector x, bool is_near) {
    const real a = TL_CUBIC_SLOPE;
    return is_near ? ((a + 2) * x - (a + 3)) * x * x + 1
                   : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

TL_INLINE mask offsets_of(vector pixels, int64_t stride) {
#if TL_IN_DOUBLE
    return (mask)(pixels * (real)stride + ROUNDER) - (mask)SPLAT(ROUNDER);
#else
    return __builtin_convertvector(pixels, mask) * (integer)stride;
#endif
}

/* A pixel that each lane reads. One that lies outside has a valid offset, but is not `inside`. */
typedef struct neighbour {
    mask offset, inside;
    vector weight;
} neighbour;

/* Fills whole vectors with the coordinates of some points, in pixels. */
TL_INLINE void read_coordinates(const tl_grid_job *job, const real *restrict grid, int points,
                                int dims, real (*restrict to)[BLOCK]) {
    for (int axis = 0; axis < dims && points < BLOCK; axis++) memset(to[axis], 0, sizeof *to);
    for (int i = 0; i < points; i++) {
        TL_UNROLL
        for (int axis = 0; axis < dims; axis++) to[axis][i] = grid[i * dims + axis];
    }
    for (int axis = 0; axis < dims; axis++) {
        int64_t size = job->sizes[axis];
        vector half = SPLAT((real)(size - job->align_corners) / 2);
        for (int i = 0; i < points; i += LANES) {
            vector x = FMA(V(load)(to[axis] + i) + 1, half, SPLAT(job->align_corners ? 0 : -0.5F));
            V(store)(to[axis] + i, job->mode == TL_GRID_BICUBIC ? x : pad_lanes(job, x, size));
        }
    }
}

/* The `width` pixels around each coordinate: 1 for nearest, 2 for linear and 4 for cubic. */
TL_INLINE void locate_along(const tl_grid_job *job, int axis, vector x, int width,
                            neighbour *found) {
    int64_t size = job->sizes[axis];
    vector base = width == 1 ? round_lanes(x) : floor_lanes(x), fraction = x - base;
    TL_UNROLL
    for (int k = 0; k < width; k++) {
        real offset = (real)(k - (width == 4));
        vector at = offset == 0 ? base : base + offset;
        if (width == 4) at = pad_lanes(job, at, size);
        found[k].weight = width == 1   ? SPLAT(1)
                          : width == 2 ? (k ? fraction : 1 - fraction)
                                       : cubic_weight(V(abs)(fraction - offset), k == 1 || k == 2);
        found[k].inside = (mask)(at >= 0) & (mask)(at < (real)size);
        found[k].offset = offsets_of((vector)((mask)at & found[k].inside), job->strides[axis]);
    }
}

/* What each point of a block reads for one tap. */
typedef struct block_tap {
    _Alignas(64) integer offsets[BLOCK];
    integer inside[BLOCK];
    real weights[BLOCK];
} block_tap;

/* The points of one vector, whose first is number `first` of the block. */
TL_INLINE void locate(const tl_grid_job *job, real (*coordinates)[BLOCK], int dims, int width,
                      int count, block_tap *taps, int first) {
    neighbour along[3][4];
    TL_UNROLL
    for (int axis = 0; axis < dims; axis++)
        locate_along(job, axis, V(load)(coordinates[axis] + first), width, along[axis]);
    TL_UNROLL
    for (int t = 0; t < count; t++) {
        neighbour tap = along[0][t % width];
        TL_UNROLL
        for (int axis = 1; axis < dims; axis++) {
            neighbour next = along[axis][(axis == 1 ? t / width : t / width / width) % width];
            tap = (neighbour){tap.offset + next.offset, tap.inside & next.inside,
                              tap.weight * next.weight};
        }
        /* In two dims, PyTorch multiplies even the zeros outside by their weights. */
        if (dims == 3) tap.weight = (vector)((mask)tap.weight & tap.inside);
        V(store)((void *)(taps[t].offsets + first), (vector)tap.offset);
        V(store)((void *)(taps[t].inside + first), (vector)tap.inside);
        V(store)(taps[t].weights + first, tap.weight);
    }
}

/* AVX2's own gather is slower than single loads on most processors. */
TL_INLINE vector gather(const real *from, const integer *offsets) {
#if defined(TL_VEC_AVX512) && !TL_IN_DOUBLE
    return _mm512_i32gather_ps(_mm512_load_si512(offsets), from, sizeof *from);
#else
    vector values;
    TL_UNROLL
    for (int lane = 0; lane < LANES; lane++) values[lane] = from[offsets[lane]];
    return values;
#endif
}

/* With points in the lanes. */
TL_INLINE void read_channels(const tl_grid_job *job, const block_tap *taps, int count, int points,
                             real *to) {
    for (int64_t c = 0; c < job->channels; c++) {
        const real *channel = (const real *)job->image + c * job->channel_stride;
        for (int i = 0; i < points; i += LANES) {
            vector sum = {0};
            _Pragma("GCC unroll 4") for (int t = 0; t < count; t++) {
                const block_tap *tap = &taps[t];
                mask inside = (mask)V(load)((const void *)(tap->inside + i));
                sum = FMA((vector)((mask)gather(channel, tap->offsets + i) & inside),
                          V(load)(tap->weights + i), sum);
            }
            store_some(to + c * job->to_channel_stride + i, sum, points - i);
        }
    }
}

/* With channels in the lanes: `vectors` full vectors, or the first `lanes` of one. */
TL_INLINE void read_pixels(const tl_grid_job *job, const block_tap *taps, int count, int points,
                           real *to, int64_t channel, int vectors, int lanes) {
    _Alignas(64) real pixels[BLOCK * MOST_VECTORS * LANES];
    const real *image = (const real *)job->image + channel;
    const int64_t size = sizeof(real), pitch = (int64_t)vectors * lanes;
    for (int i = 0; i < points; i++) {
        vector sums[MOST_VECTORS] = {{0}};
        _Pragma("GCC unroll 4") for (int t = 0; t < count; t++) {
            TL_UNROLL
            for (int64_t v = 0; v < vectors; v++) {
                const real *at = image + taps[t].offsets[i] + v * LANES;
                vector x = vectors > 1 ? V(load)(at) : V(load_first)(at, lanes);
                sums[v] =
                    FMA((vector)((mask)x & taps[t].inside[i]), SPLAT(taps[t].weights[i]), sums[v]);
            }
        }
        TL_UNROLL
        for (int64_t v = 0; v < vectors; v++) V(store)(pixels + i * pitch + v * LANES, sums[v]);
    }
    tl_mover(size)((char *)(to + channel * job->to_channel_stride),
                   (tl_plane){size, job->to_channel_stride * size}, (const char *)pixels,
                   (tl_plane){pitch * size, size}, points, pitch);
}

TL_INLINE void sample_blocks(const tl_grid_job *job, int dims, int width) {
    enum { WIDEST = MOST_VECTORS * LANES };
    const int count = dims == 2 ? width * width : width * width * width;
    block_tap taps[MOST_TAPS];
    _Alignas(64) real coordinates[3][BLOCK];
    for (int64_t start = 0; start < job->points; start += BLOCK) {
        int points = (int)TL_MIN(BLOCK, job->points - start);
        read_coordinates(job, (const real *)job->grid + start * dims, points, dims, coordinates);
        for (int i = 0; i < points; i += LANES)
            locate(job, coordinates, dims, width, count, taps, i);
        real *to = (real *)job->to + start;
        if (job->channel_stride != 1 || job->channels == 1) {
            read_channels(job, taps, count, points, to);
            continue;
        }
        int64_t c = 0;
        for (; c + WIDEST <= job->channels; c += WIDEST)
            read_pixels(job, taps, count, points, to, c, MOST_VECTORS, LANES);
        for (; c < job->channels; c += LANES)
            read_pixels(job, taps, count, points, to, c, 1, (int)TL_MIN(job->channels - c, LANES));
    }
}

static void sample(const tl_grid_job *given) {
    const tl_grid_job job = *given;
    if (job.mode == TL_GRID_BICUBIC) sample_blocks(&job, 2, 4);
    else if (job.mode == TL_GRID_NEAREST && job.dims == 2) sample_blocks(&job, 2, 1);
    else if (job.mode == TL_GRID_NEAREST) sample_blocks(&job, 3, 1);
    else if (job.dims == 2) sample_blocks(&job, 2, 2);
    else sample_blocks(&job, 3, 2);
}

#endif
