#include "kernels/sampling.h"

#include <math.h>

#include "base/status.h"
#include "kernels/simd/vec.h"

/* `vectors` full vectors, or if that is 0 the first `lanes` of one. */
TL_INLINE void blend_vectors(float *to, const float *from, tl_taps taps, bool adds, int vectors,
                             int lanes) {
    tl_vf sums[4] = {{0}};
    TL_UNROLL
    for (int v = 0; v < vectors; v++)
        if (adds) sums[v] = tl_vf_load(to + v * TL_LANES);
    if (!vectors && adds) sums[0] = tl_vf_load_first(to, lanes);
    for (int64_t t = 0; t < taps.count; t++) {
        const float *source = from + taps.offsets[t];
        tl_vf weight = tl_vf_splat((float)taps.weights[t]);
        TL_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = tl_vf_fma(tl_vf_load(source + v * TL_LANES), weight, sums[v]);
        if (!vectors) sums[0] = tl_vf_fma(tl_vf_load_first(source, lanes), weight, sums[0]);
    }
    TL_UNROLL
    for (int v = 0; v < vectors; v++) tl_vf_store(to + v * TL_LANES, sums[v]);
    if (!vectors) tl_vf_store_first(to, sums[0], lanes);
}

static void blend_float32(void *to_data, const void *from_data, const tl_taps *given,
                          int64_t length, bool adds) {
    const tl_taps taps = *given;
    float *to = to_data;
    const float *from = from_data;
    int64_t i = 0;
    for (; i + 4 * TL_LANES <= length; i += 4 * TL_LANES)
        blend_vectors(to + i, from + i, taps, adds, 4, 0);
    for (; i + TL_LANES <= length; i += TL_LANES) blend_vectors(to + i, from + i, taps, adds, 1, 0);
    if (i < length) blend_vectors(to + i, from + i, taps, adds, 0, (int)(length - i));
}

static void blend_float64(void *to_data, const void *from, const tl_taps *taps, int64_t length,
                          bool adds) {
    double *restrict to = to_data;
    if (!adds) memset(to, 0, (size_t)length * sizeof *to);
    for (int64_t t = 0; t < taps->count; t++) {
        const double *source = (const double *)from + taps->offsets[t], weight = taps->weights[t];
        for (int64_t i = 0; i < length; i++) to[i] += weight * source[i];
    }
}

/* Sums of bytes are in fixed point, and unsigned so that they may wrap on the way. */
TL_INLINE uint32_t fixed_weight(double weight) {
    return (uint32_t)(int64_t)(weight * (1 << TL_BYTE_WEIGHT_BITS));
}

TL_INLINE uint8_t rounded_byte(uint32_t sum) {
    int32_t whole = (int32_t)(sum + (1U << (TL_BYTE_WEIGHT_BITS - 1))) >> TL_BYTE_WEIGHT_BITS;
    return (uint8_t)TL_MIN(TL_MAX(whole, 0), UINT8_MAX);
}

static void blend_uint8(void *to_data, const void *from, const tl_taps *taps, int64_t length,
                        bool adds) {
    enum { BLOCK = 256 };
    for (int64_t start = 0; start < length; start += BLOCK) {
        uint8_t *to = (uint8_t *)to_data + start;
        uint32_t sums[BLOCK];
        int64_t count = TL_MIN(BLOCK, length - start);
        for (int64_t i = 0; i < count; i++)
            sums[i] = adds ? (uint32_t)to[i] << TL_BYTE_WEIGHT_BITS : 0;
        for (int64_t t = 0; t < taps->count; t++) {
            const uint8_t *source = (const uint8_t *)from + start + taps->offsets[t];
            uint32_t weight = fixed_weight(taps->weights[t]);
            for (int64_t i = 0; i < count; i++) sums[i] += weight * source[i];
        }
        for (int64_t i = 0; i < count; i++) to[i] = rounded_byte(sums[i]);
    }
}

/* Several rows at a time share the reading of the taps. */
#define RESAMPLE(name, type, sum_type, weight_of, finish)                                          \
    TL_INLINE void name##_rows(type *to, int64_t to_length, const type *from, int64_t from_length, \
                               const tl_taps *taps, int rows) {                                    \
        for (int64_t i = 0; i < to_length; i++) {                                                  \
            sum_type sums[6] = {0};                                                                \
            for (int64_t t = 0; t < taps[i].count; t++) {                                          \
                const type *source = from + taps[i].offsets[t];                                    \
                sum_type weight = weight_of(taps[i].weights[t]);                                   \
                TL_UNROLL                                                                          \
                for (int r = 0; r < rows; r++) sums[r] += weight * source[r * from_length];        \
            }                                                                                      \
            TL_UNROLL                                                                              \
            for (int r = 0; r < rows; r++) to[r * to_length + i] = finish(sums[r]);                \
        }                                                                                          \
    }                                                                                              \
    static void name(void *to_data, int64_t to_length, const void *from_data, int64_t from_length, \
                     int64_t rows, const tl_taps *taps) {                                          \
        type *to = to_data;                                                                        \
        const type *from = from_data;                                                              \
        for (; rows >= 6; rows -= 6, to += 6 * to_length, from += 6 * from_length)                 \
            name##_rows(to, to_length, from, from_length, taps, 6);                                \
        for (; rows > 0; rows--, to += to_length, from += from_length)                             \
            name##_rows(to, to_length, from, from_length, taps, 1);                                \
    }
RESAMPLE(resample_float32, float, float, (float), (float))
RESAMPLE(resample_float64, double, double, (double), (double))
RESAMPLE(resample_uint8, uint8_t, uint32_t, fixed_weight, rounded_byte)

/* The two pixels around each coordinate. One that lies outside has index 0, and is not `inside`. */
typedef struct neighbours {
    tl_vi index[2], inside[2];
    tl_vf weight[2];
} neighbours;

TL_INLINE neighbours locate(const tl_bilinear_job *job, tl_vf normalised, int64_t size) {
    float last = (float)(size - 1);
    tl_vf at = job->align_corners
                   ? (normalised + 1) * (last / 2)
                   : tl_vf_fma(normalised + 1, tl_vf_splat((float)size / 2), tl_vf_splat(-0.5F));
    if (job->clamps) at = tl_vf_min(tl_vf_max(at, tl_vf_splat(0)), tl_vf_splat(last));
    tl_vf bounded = tl_vf_min(tl_vf_max(at, tl_vf_splat(-2)), tl_vf_splat(last + 1));
    tl_vi low = __builtin_convertvector(bounded, tl_vi);
    low += __builtin_convertvector(low, tl_vf) > bounded;
    neighbours found;
    /* Adding `at` times zero passes on a coordinate that is not finite, as NaN. */
    found.weight[1] = bounded - __builtin_convertvector(low, tl_vf) + at * 0;
    found.weight[0] = 1 - found.weight[1];
    TL_UNROLL
    for (int k = 0; k < 2; k++) {
        found.inside[k] = (low + k >= 0) & (low + k < (int32_t)size);
        found.index[k] = (low + k) & found.inside[k];
    }
    return found;
}

TL_INLINE tl_vf gather(const float *from, tl_vi index) {
    tl_vf values;
    TL_UNROLL
    for (int lane = 0; lane < TL_LANES; lane++) values[lane] = from[index[lane]];
    return values;
}

static void sample_bilinear(const tl_bilinear_job *job) {
    for (int64_t start = 0; start < job->points; start += TL_LANES) {
        int lanes = (int)TL_MIN(TL_LANES, job->points - start);
        tl_vi pairs = 2 * (tl_vi_lane_numbers() & (tl_vi_lane_numbers() < lanes));
        const float *grid = job->grid + 2 * start;
        neighbours x = locate(job, gather(grid, pairs), job->width);
        neighbours y = locate(job, gather(grid + 1, pairs), job->height);
        for (int64_t c = 0; c < job->channels; c++) {
            const float *plane = job->image + c * job->height * job->width;
            tl_vf sum = {0};
            TL_UNROLL
            for (int corner = 0; corner < 4; corner++) {
                int i = corner / 2, j = corner % 2;
                tl_vi bits = (tl_vi)gather(plane, y.index[i] * (int32_t)job->width + x.index[j]);
                sum = tl_vf_fma((tl_vf)(bits & y.inside[i] & x.inside[j]),
                                y.weight[i] * x.weight[j], sum);
            }
            tl_vf_store_first(job->to + c * job->to_channel_stride + start, sum, lanes);
        }
    }
}

/* The comparisons are ordered as torchvision's, which decides what a NaN does. */
#define OVERLAPS_EARLIER(name, type)                                                               \
    static bool name(const void *boxes, int64_t stride, int64_t count, double threshold) {         \
        enum { BLOCK = 128 };                                                                      \
        const type *left = boxes, *top = left + stride, *right = top + stride;                     \
        const type *bottom = right + stride, *area = bottom + stride;                              \
        const type x1 = left[count], y1 = top[count], x2 = right[count], y2 = bottom[count];       \
        type limit = (type)threshold;                                                              \
        if (limit > threshold) limit = nextafterf((float)limit, -INFINITY);                        \
        for (int64_t start = 0; start < count; start += BLOCK) {                                   \
            int found = 0;                                                                         \
            for (int64_t i = start, end = TL_MIN(start + BLOCK, count); i < end; i++) {            \
                type width = TL_MIN(x2, right[i]) - TL_MAX(x1, left[i]);                           \
                type height = TL_MIN(y2, bottom[i]) - TL_MAX(y1, top[i]);                          \
                type shared = TL_MAX(width, 0) * TL_MAX(height, 0);                                \
                found |= shared / (area[i] + area[count] - shared) > limit;                        \
            }                                                                                      \
            if (found) return true;                                                                \
        }                                                                                          \
        return false;                                                                              \
    }
OVERLAPS_EARLIER(overlaps_earlier_float32, float)
OVERLAPS_EARLIER(overlaps_earlier_float64, double)

const tl_sampling_kernels TL_FOR_THIS_ISA(tl_sampling) = {
    .blend = {[TL_UINT8] = blend_uint8, [TL_FLOAT32] = blend_float32, [TL_FLOAT64] = blend_float64},
    .resample = {[TL_UINT8] = resample_uint8,
                 [TL_FLOAT32] = resample_float32,
                 [TL_FLOAT64] = resample_float64},
    .overlaps_earlier =
        {[TL_FLOAT32] = overlaps_earlier_float32, [TL_FLOAT64] = overlaps_earlier_float64},
    .sample_bilinear = sample_bilinear,
};
