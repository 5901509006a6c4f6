/* Pooling, mostly with channels in the lanes. */
#include "kernels/pooling.h"

#include <math.h>

#include "kernels/simd/lanes.h"

/* Sums are taken over runs of this many vectors at most, and then added up, to bound the error. */
enum { MOST_VECTORS = 4, LONGEST_RUN = 256 };

/* Where one output pixel reads. */
typedef struct pixel_window {
    const tl_window *window;
    tl_pixels image;
    tl_span spans[TL_AXES];
    float divisor;
} pixel_window;

/* `lanes` counts those of each vector; with several vectors it is TL_LANES. */
TL_INLINE void pool_run(tl_vf *pooled, bool averages, int vectors, int lanes, const float *from,
                        int64_t stride, int64_t count) {
    tl_vf sums[MOST_VECTORS] = {0};
    for (int64_t i = 0; i < count; i++) {
        TL_UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            const float *at = from + i * stride + v * TL_LANES;
            tl_vf x = tl_load_lanes(at, lanes);
            /* The comparison's ones make a NaN, which every later maximum keeps. */
            if (averages) sums[v] += x;
            else pooled[v] = (tl_vf)((tl_vi)tl_vf_max(x, pooled[v]) | tl_vf_is_nan(x));
        }
    }
    TL_UNROLL
    for (int v = 0; averages && v < vectors; v++) pooled[v] += sums[v];
}

TL_INLINE void pool_vectors(const pixel_window *at, bool averages, int vectors, int lanes,
                            int64_t channel, float *out) {
    const tl_axis *axes = at->window->axes;
    tl_span depth = at->spans[TL_DEPTH];
    tl_span height = at->spans[TL_HEIGHT];
    tl_span width = at->spans[TL_WIDTH];
    int64_t count = width.end - width.begin;
    if (width.stride > 1 && count > 0) count = tl_ceil_div(count, width.stride);
    tl_vf pooled[MOST_VECTORS];
    TL_UNROLL
    for (int v = 0; v < vectors; v++) pooled[v] = tl_vf_splat(averages ? 0 : -INFINITY);
    for (int64_t z = depth.begin; z < depth.end; z += depth.stride) {
        for (int64_t y = height.begin; y < height.end; y += height.stride) {
            int64_t first = (z * axes[TL_HEIGHT].in + y) * axes[TL_WIDTH].in + width.begin;
            for (int64_t x = 0; x < count; x += LONGEST_RUN)
                pool_run(pooled, averages, vectors, lanes,
                         tl_pixel(at->image, first + x * width.stride) + channel,
                         width.stride * at->image.pitch, TL_MIN(count - x, LONGEST_RUN));
        }
    }
    TL_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        tl_vf_store_first(out + channel + v * TL_LANES,
                          averages ? pooled[v] / at->divisor : pooled[v], lanes);
}

TL_INLINE void pool_pixel(const pixel_window *at, bool averages, int64_t channels, float *out) {
    enum { WIDEST = MOST_VECTORS * TL_LANES };
    int64_t c = 0;
    for (; c + WIDEST <= channels; c += WIDEST)
        pool_vectors(at, averages, MOST_VECTORS, TL_LANES, c, out);
    for (; c < channels; c += TL_LANES)
        pool_vectors(at, averages, 1, (int)TL_MIN(channels - c, TL_LANES), c, out);
}

static void pool(const tl_pooling *pooling, int64_t channels, tl_pixels in, tl_pixels out,
                 int64_t begin, int64_t end) {
    const tl_window *window = &pooling->window;
    const tl_axis *axes = window->axes;
    pixel_window at = {.window = window, .image.pitch = in.pitch};
    for (int64_t pixel = begin; pixel < end;) {
        int64_t row = pixel / axes[TL_WIDTH].out;
        int64_t plane = row / axes[TL_HEIGHT].out;
        at.image.data = tl_pixel(in, plane / axes[TL_DEPTH].out * tl_input_pixels(window));
        at.spans[TL_DEPTH] = tl_pooling_span(pooling, TL_DEPTH, plane % axes[TL_DEPTH].out);
        at.spans[TL_HEIGHT] = tl_pooling_span(pooling, TL_HEIGHT, row % axes[TL_HEIGHT].out);
        for (int64_t x = pixel % axes[TL_WIDTH].out; x < axes[TL_WIDTH].out && pixel < end; x++) {
            at.spans[TL_WIDTH] = tl_pooling_span(pooling, TL_WIDTH, x);
            at.divisor = (float)tl_pooling_divisor(pooling, at.spans);
            if (pooling->averages) pool_pixel(&at, true, channels, tl_pixel(out, pixel++));
            else pool_pixel(&at, false, channels, tl_pixel(out, pixel++));
        }
    }
}

TL_INLINE void take_larger(float *restrict out, const float *restrict in, int64_t stride,
                           int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float x = in[i * stride], larger = x > out[i] ? x : out[i];
        out[i] = isnan(x) ? x : larger;
    }
}

/* Here the outputs are in the lanes, and take one tap after another. */
static void max_along(const tl_axis *axis, const float *in, float *out) {
    for (int64_t x = 0; x < axis->out; x++) out[x] = -INFINITY;
    for (int64_t tap = 0; tap < axis->size; tap++) {
        int64_t first = tl_tap_position(axis, 0, tap);
        if (first >= axis->in) break;
        int64_t begin = first < 0 ? tl_ceil_div(-first, axis->stride) : 0;
        int64_t end = TL_MIN(axis->out, tl_ceil_div(axis->in - first, axis->stride));
        if (begin >= end) continue;
        if (axis->stride == 1) take_larger(out + begin, in + (first + begin), 1, end - begin);
        else take_larger(out + begin, in + (first + 2 * begin), 2, end - begin);
    }
}

static float mean(const float *values, int64_t count) {
    enum { RUN = LONGEST_RUN * TL_LANES };
    double total = 0;
    for (int64_t start = 0; start < count; start += RUN) {
        int64_t end = TL_MIN(count, start + RUN);
        int64_t i = start;
        tl_vf sum = {0};
        for (; i + TL_LANES <= end; i += TL_LANES) sum += tl_vf_load(values + i);
        total += tl_vf_sum(sum + tl_vf_load_first(values + i, (int)(end - i)));
    }
    return (float)(total / (double)count);
}

const tl_pooling_kernels TL_FOR_THIS_ISA(tl_poolings) = {
    .pool = pool, .max_along = max_along, .mean = mean};
