/* Pooling in the precision of reals.h, with either channels or a row's outputs in the lanes. Both
 * ways take a window's inputs in PyTorch's order, which decides ties. */
#ifndef TL_KERNELS_SIMD_POOLED_WINDOWS_H
#define TL_KERNELS_SIMD_POOLED_WINDOWS_H

#include "base/watch.h"
#include "kernels/pooling.h"
#include "kernels/simd/reals.h"

/* Sums are taken over runs of this many vectors at most, and then added up, to bound the error. */
enum { MOST_VECTORS = 4, LONGEST_RUN = 256 };
/* Positions are int32s, which a lane holds this many copies of. */
enum { COPIES = TL_LANES / LANES };

typedef enum pool_kind { AVERAGE, MAXIMUM, MAXIMUM_AND_INDEX } pool_kind;

typedef struct pooled {
    vector value;
    tl_vi index;
} pooled;

TL_INLINE void take(pooled *into, pool_kind kind, vector x, tl_vi index) {
    if (kind == AVERAGE) {
        into->value += x;
    } else if (kind == MAXIMUM) {
        /* The comparison's ones make a NaN, which every later maximum keeps. */
        into->value = (vector)((mask)V(max)(x, into->value) | is_nan(x));
    } else {
        mask wins = (mask)(x > into->value) | is_nan(x);
        into->value = SELECT(wins, x, into->value);
        into->index = (tl_vi)SELECT(wins, (vector)index, (vector)into->index);
    }
}

TL_INLINE void store_pooled(const tl_pool_job *job, pool_kind kind, pooled result, vector divisor,
                            int64_t at, int lanes) {
    store_some((real *)job->out + at, kind == AVERAGE ? result.value / divisor : result.value,
               lanes);
    if (kind != MAXIMUM_AND_INDEX) return;
    int32_t indices[TL_LANES];
    memcpy(indices, &result.index, sizeof indices);
    for (int64_t lane = 0; lane < lanes; lane++) job->indices[at + lane] = indices[lane * COPIES];
}

/* A row of outputs. Rows are counted through the whole batch. */
typedef struct output_row {
    int64_t image, z, y;
    tl_span spans[TL_AXES];
} output_row;

TL_INLINE output_row find_row(const tl_pooling *pooling, int64_t number) {
    const tl_axis *axes = pooling->window.axes;
    int64_t plane = number / axes[TL_HEIGHT].out;
    output_row row = {.image = plane / axes[TL_DEPTH].out,
                      .z = plane % axes[TL_DEPTH].out,
                      .y = number % axes[TL_HEIGHT].out};
    row.spans[TL_DEPTH] = tl_pooling_span(pooling, TL_DEPTH, row.z);
    row.spans[TL_HEIGHT] = tl_pooling_span(pooling, TL_HEIGHT, row.y);
    return row;
}

TL_INLINE void next_row(const tl_pooling *pooling, output_row *row) {
    if (++row->y == pooling->window.axes[TL_HEIGHT].out) {
        row->y = 0;
        if (++row->z == pooling->window.axes[TL_DEPTH].out) {
            row->z = 0;
            row->image++;
        }
        row->spans[TL_DEPTH] = tl_pooling_span(pooling, TL_DEPTH, row->z);
    }
    row->spans[TL_HEIGHT] = tl_pooling_span(pooling, TL_HEIGHT, row->y);
}

TL_INLINE int64_t row_start(const tl_window *window, int64_t z, int64_t y) {
    return (z * window->axes[TL_HEIGHT].in + y) * window->axes[TL_WIDTH].in;
}

/* With channels in the lanes. */

/* `lanes` counts those of each vector; with several vectors it is LANES. */
TL_INLINE void pool_channels(const tl_pool_job *job, pool_kind kind, const output_row *row,
                             int64_t pixel, int64_t channel, int vectors, int lanes) {
    const tl_window *window = &job->pooling->window;
    const tl_span depth = row->spans[TL_DEPTH], height = row->spans[TL_HEIGHT],
                  width = row->spans[TL_WIDTH];
    const int64_t pitch = job->in_pitch;
    const real *image =
        (const real *)job->in + row->image * tl_input_pixels(window) * pitch + channel;
    pooled results[MOST_VECTORS];
    TL_UNROLL
    for (int v = 0; v < vectors; v++)
        results[v] = (pooled){
            SPLAT(kind == AVERAGE ? 0 : job->lowest),
            (tl_vi){0} + (int32_t)(row_start(window, depth.begin, height.begin) + width.begin)};
    for (int64_t z = depth.begin; z < depth.end; z += depth.stride) {
        for (int64_t y = height.begin; y < height.end; y += height.stride) {
            int64_t at = row_start(window, z, y) + width.begin, end = at + width.end - width.begin;
            while (at < end) {
                pooled sums[MOST_VECTORS] = {0}, *into = kind == AVERAGE ? sums : results;
                int64_t stop = kind == AVERAGE ? TL_MIN(end, at + LONGEST_RUN) : end;
                for (; at < stop; at += width.stride) {
                    TL_UNROLL
                    for (int64_t v = 0; v < vectors; v++) {
                        const real *from = image + at * pitch + v * LANES;
                        take(&into[v], kind,
                             lanes == LANES ? V(load)(from) : V(load_first)(from, lanes),
                             (tl_vi){0} + (int32_t)at);
                    }
                }
                TL_UNROLL
                for (int v = 0; v < vectors; v++)
                    if (kind == AVERAGE) results[v].value += sums[v].value;
            }
        }
    }
    vector divisor = SPLAT(tl_pooling_divisor(job->pooling, row->spans));
    TL_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        store_pooled(job, kind, results[v], divisor, pixel * job->out_pitch + channel + v * LANES,
                     lanes);
}

TL_INLINE void pool_pixels(const tl_pool_job *job, pool_kind kind, int64_t pixel, int64_t end) {
    enum { WIDEST = MOST_VECTORS * LANES };
    const int64_t width = job->pooling->window.axes[TL_WIDTH].out, channels = job->channels;
    output_row row = find_row(job->pooling, pixel / width);
    for (int64_t x = pixel % width; pixel < end; x = 0, next_row(job->pooling, &row)) {
        for (; x < width && pixel < end; x++, pixel++) {
            row.spans[TL_WIDTH] = tl_pooling_span(job->pooling, TL_WIDTH, x);
            int64_t c = 0;
            for (; c + WIDEST <= channels; c += WIDEST)
                pool_channels(job, kind, &row, pixel, c, MOST_VECTORS, LANES);
            for (; c < channels; c += LANES)
                pool_channels(job, kind, &row, pixel, c, 1, (int)TL_MIN(channels - c, LANES));
        }
    }
}

/* With a row's outputs in the lanes. */

/* Lane i gets number i * stride of the lanes of both vectors, counting round and round. */
TL_INLINE vector pick_lanes(vector low, vector high, int stride) {
    mask picks = {0};
    TL_UNROLL
    for (int lane = 0; lane < LANES; lane++) picks[lane] = lane * stride % (2 * LANES);
#ifdef __clang__
    vector picked = {0};
    TL_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        picked[lane] = (picks[lane] < LANES ? low : high)[picks[lane] % LANES];
    return picked;
#else
    return __builtin_shuffle(low, high, picks);
#endif
}

/* The inputs at positions `at` of a row, of which the first is `first`. A `stride` up to
 * TL_SHUFFLED_STRIDE reads as many whole vectors, even outside the row; 0 reads only `at`. */
TL_INLINE vector load_inputs(const real *row, int64_t first, tl_vi at, int stride) {
    if (stride == 0) {
        vector inputs = {0};
        TL_UNROLL
        for (int lane = 0; lane < LANES; lane++) inputs[lane] = row[at[lane * COPIES]];
        return inputs;
    }
    vector parts[TL_SHUFFLED_STRIDE];
    TL_UNROLL
    for (int64_t v = 0; v < stride; v++) parts[v] = V(load)(row + first + v * LANES);
    if (stride == 1) return parts[0];
    if (stride == 2) return pick_lanes(parts[0], parts[1], 2);
#if defined(TL_VEC_AVX2) && !TL_IN_DOUBLE
    /* Shuffles are cheap within the halves of a register, so only the last one crosses them. */
    if (stride == 4)
        return _mm256_permutevar8x32_ps(_mm256_shuffle_ps(_mm256_shuffle_ps(parts[0], parts[1], 0),
                                                          _mm256_shuffle_ps(parts[2], parts[3], 0),
                                                          0x88),
                                        _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#endif
    if (stride == 4)
        return pick_lanes(pick_lanes(parts[0], parts[1], 2), pick_lanes(parts[2], parts[3], 2), 2);
    /* No two of every third element share a lane. */
    tl_vi lanes = tl_vi_lane_numbers() / COPIES;
    vector merged =
        SELECT(lanes % 3 == 0, parts[0], SELECT((lanes + LANES) % 3 == 0, parts[1], parts[2]));
    return pick_lanes(merged, merged, 3);
}

TL_INLINE tl_vi at_most(tl_vi x, int64_t bound) {
    tl_vi excess = x - (int32_t)bound;
    return x - (excess & (excess > 0));
}

/* Of the windows that begin at `starts`. */
TL_INLINE vector divisors_of(const tl_pooling *pooling, const output_row *row, tl_vi starts) {
    if (pooling->divisor) return SPLAT(pooling->divisor);
    const tl_axis *axis = &pooling->window.axes[TL_WIDTH];
    int64_t margin = pooling->counts_padding ? axis->padding : 0;
    tl_vi counts =
        at_most(starts + (int32_t)axis->size, axis->in + margin) + at_most(-starts, margin);
#if TL_IN_DOUBLE
    vector widths = (vector)((bits)counts >> 32 | (bits)SPLAT(ROUNDER)) - ROUNDER;
#else
    vector widths = __builtin_convertvector(counts, vector);
#endif
    return widths *
           (real)tl_wrapping_mul(row->spans[TL_DEPTH].counted, row->spans[TL_HEIGHT].counted);
}

/* Some vectors of a row's outputs from `x` on, which go to `to`. Several vectors are full, and
 * their windows have no padding. `shuffled` is the stride for load_inputs. */
TL_INLINE void pool_outputs(const tl_pool_job *job, pool_kind kind, const output_row *row,
                            const real *plane, int64_t x, int64_t to, int shuffled, int vectors) {
    const tl_window *window = &job->pooling->window;
    const tl_axis axis = window->axes[TL_WIDTH];
    const tl_span depth = row->spans[TL_DEPTH], height = row->spans[TL_HEIGHT];
    const int32_t stride = shuffled ? shuffled : (int32_t)axis.stride, step = stride * LANES;
    const int64_t first = x * stride - axis.padding;
    const tl_vi starts = tl_vi_lane_numbers() / COPIES * stride + (int32_t)first;
    const vector neutral = SPLAT(kind == AVERAGE ? 0 : job->lowest);
    tl_vi index = starts;
    for (int64_t at = first; kind == MAXIMUM_AND_INDEX && at < 0; at += axis.dilation)
        index += (index < 0) & (int32_t)axis.dilation;
    index += (int32_t)row_start(window, depth.begin, height.begin);
    pooled results[MOST_VECTORS];
    TL_UNROLL
    for (int v = 0; v < vectors; v++) results[v] = (pooled){neutral, index + v * step};
    for (int64_t z = depth.begin; z < depth.end; z += depth.stride) {
        for (int64_t y = height.begin; y < height.end; y += height.stride) {
            int64_t start = row_start(window, z, y), from = first;
            tl_vi at = starts;
            for (int64_t tap = 0; tap < axis.size; tap++) {
                tl_vi inside = (tl_vu)at < (uint32_t)axis.in;
                TL_UNROLL
                for (int v = 0; v < vectors; v++) {
                    vector inputs =
                        load_inputs(plane + start, from + (int64_t)v * step, at & inside, shuffled);
                    take(&results[v], kind, vectors > 1 ? inputs : SELECT(inside, inputs, neutral),
                         at + ((int32_t)start + v * step));
                }
                from += axis.dilation;
                at += (int32_t)axis.dilation;
            }
        }
    }
    vector divisors = kind == AVERAGE ? divisors_of(job->pooling, row, starts) : neutral;
    TL_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        store_pooled(job, kind, results[v], divisors, to + v * LANES,
                     vectors > 1 ? LANES : (int)TL_MIN(axis.out - x, LANES));
}

TL_INLINE void pool_row(const tl_pool_job *job, pool_kind kind, const output_row *row, int64_t to,
                        int shuffled) {
    enum { WIDEST = MOST_VECTORS * LANES, TAPS_WORTH_A_POLL = 256 };
    const tl_window *window = &job->pooling->window;
    const tl_axis axis = window->axes[TL_WIDTH];
    const tl_span *depth = &row->spans[TL_DEPTH], *height = &row->spans[TL_HEIGHT];
    const int64_t pixels = tl_input_pixels(window), extent = (axis.size - 1) * axis.dilation;
    const real *plane = (const real *)job->in + row->image * pixels;
    /* Between these positions, the rows that are read stay within the whole input. */
    int64_t least = -row->image * pixels - row_start(window, depth->begin, height->begin);
    int64_t most =
        (job->channels - row->image) * pixels - row_start(window, depth->end - 1, height->end - 1);
    bool is_worth_polling = tl_window_taps(window) >= TAPS_WORTH_A_POLL;
    for (int64_t x = 0; x < axis.out && !(is_worth_polling && tl_should_stop());) {
        int64_t first = tl_tap_position(&axis, x, 0);
        if (shuffled && first >= 0 && first + extent + WIDEST * axis.stride <= axis.in) {
            pool_outputs(job, kind, row, plane, x, to + x, shuffled, MOST_VECTORS);
            x += WIDEST;
            continue;
        }
        if (shuffled && first >= least && first + extent + LANES * axis.stride <= most)
            pool_outputs(job, kind, row, plane, x, to + x, shuffled, 1);
        else pool_outputs(job, kind, row, plane, x, to + x, 0, 1);
        x += LANES;
    }
}

TL_INLINE void pool_rows(const tl_pool_job *job, pool_kind kind, int64_t begin, int64_t end) {
    const tl_axis *axis = &job->pooling->window.axes[TL_WIDTH];
    output_row row = find_row(job->pooling, begin);
    for (int64_t number = begin; number < end; number++, next_row(job->pooling, &row)) {
        if (axis->stride == 1) pool_row(job, kind, &row, number * axis->out, 1);
        else if (axis->stride == 2) pool_row(job, kind, &row, number * axis->out, 2);
        else if (axis->stride == 3) pool_row(job, kind, &row, number * axis->out, 3);
        else if (axis->stride == 4) pool_row(job, kind, &row, number * axis->out, 4);
        else pool_row(job, kind, &row, number * axis->out, 0);
    }
}

/* The copies tell the compiler that no store changes them. */
#define FOR_ANY_KIND(name, loop)                                                                   \
    static void name(void *context, int64_t begin, int64_t end) {                                  \
        tl_pool_job job = *(const tl_pool_job *)context;                                           \
        const tl_pooling pooling = *job.pooling;                                                   \
        job.pooling = &pooling;                                                                    \
        if (pooling.averages) loop(&job, AVERAGE, begin, end);                                     \
        else if (job.indices) loop(&job, MAXIMUM_AND_INDEX, begin, end);                           \
        else loop(&job, MAXIMUM, begin, end);                                                      \
    }
FOR_ANY_KIND(by_pixels, pool_pixels)
FOR_ANY_KIND(by_rows, pool_rows)

static real mean(const real *values, int64_t count) {
    enum { STEP = MOST_VECTORS * LANES, RUN = LONGEST_RUN * STEP };
    double total = 0;
    for (int64_t i = 0; i < count;) {
        int64_t end = TL_MIN(count, i + RUN);
        vector sums[MOST_VECTORS] = {0};
        for (; i + STEP <= end; i += STEP) {
            TL_UNROLL
            for (int64_t v = 0; v < MOST_VECTORS; v++) sums[v] += V(load)(values + i + v * LANES);
        }
        vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (; i < end; i += LANES) sum += V(load_first)(values + i, (int)TL_MIN(end - i, LANES));
#if TL_IN_DOUBLE
        for (int lane = 0; lane < LANES; lane++) total += sum[lane];
#else
        total += tl_vf_sum(sum);
#endif
    }
    return (real)(total / (double)count);
}

static void means(void *context, int64_t begin, int64_t end) {
    const tl_pool_job *job = context;
    int64_t pixels = tl_input_pixels(&job->pooling->window);
    for (int64_t plane = begin; plane < end; plane++)
        ((real *)job->out)[plane] = mean((const real *)job->in + plane * pixels, pixels);
}

#endif
