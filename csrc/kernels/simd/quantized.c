/* Elementwise work and pooling on quantised elements. */
#include "kernels/quantized.h"

#include <math.h>

#include "kernels/simd/requantize.h"

enum { STEP = 2 * TL_LANES };

static bool widen_range(float range[2], const float *values, int64_t count) {
    enum { CHAINS = 4, STRIDE = CHAINS * TL_LANES };
    tl_vf lows[CHAINS], highs[CHAINS];
    tl_vi has_nan = {0};
    TL_UNROLL
    for (int c = 0; c < CHAINS; c++) {
        lows[c] = tl_vf_splat(range[0]);
        highs[c] = tl_vf_splat(range[1]);
    }
    int64_t i = 0;
    for (; i + STRIDE <= count; i += STRIDE) {
        TL_UNROLL
        for (int64_t c = 0; c < CHAINS; c++) {
            tl_vf v = tl_vf_load(values + i + c * TL_LANES);
            lows[c] = tl_vf_min(v, lows[c]);
            highs[c] = tl_vf_max(v, highs[c]);
            has_nan |= tl_vf_is_nan(v);
        }
    }
    tl_vf low = tl_vf_min(tl_vf_min(lows[0], lows[1]), tl_vf_min(lows[2], lows[3]));
    tl_vf high = tl_vf_max(tl_vf_max(highs[0], highs[1]), tl_vf_max(highs[2], highs[3]));
    float least = low[0], most = high[0];
    for (int lane = 1; lane < TL_LANES; lane++) {
        least = TL_MIN(low[lane], least);
        most = TL_MAX(high[lane], most);
    }
    for (; i < count; i++) {
        if (isnan(values[i])) return false;
        least = TL_MIN(values[i], least);
        most = TL_MAX(values[i], most);
    }
    range[0] = least;
    range[1] = most;
    return !tl_vi_any(has_nan);
}

TL_INLINE void quantize_step(uint8_t *to, const float *from, float inverse, const tl_vgrid *grid) {
    tl_vi_store_bytes(to, tl_round_to_grid(tl_vf_load(from) * inverse, grid) & 0xff,
                      tl_round_to_grid(tl_vf_load(from + TL_LANES) * inverse, grid) & 0xff);
}

static void quantize(uint8_t *to, const float *from, int64_t count, float inverse,
                     const tl_grid *grid) {
    tl_vgrid points = tl_vgrid_of(grid);
    int64_t i = 0;
    for (; i + STEP <= count; i += STEP) quantize_step(to + i, from + i, inverse, &points);
    if (i == count) return;
    float rest[STEP] = {0};
    uint8_t bytes[STEP];
    memcpy(rest, from + i, (size_t)(count - i) * sizeof *rest);
    quantize_step(bytes, rest, inverse, &points);
    memcpy(to + i, bytes, (size_t)(count - i));
}

static void dequantize(float *restrict to, const uint8_t *restrict from, int64_t count,
                       const tl_grid *grid) {
    int sign = grid->lowest < 0 ? 0x80 : 0;
    float zero_point = (float)grid->zero_point + (float)sign, scale = grid->scale;
    int64_t i = 0;
    for (; i + TL_LANES <= count; i += TL_LANES)
        tl_vf_store(to + i,
                    (tl_vi_to_floats(tl_vi_load_bytes(from + i) ^ sign) - zero_point) * scale);
    for (; i < count; i++) to[i] = ((float)(from[i] ^ sign) - zero_point) * scale;
}

static void add(uint8_t *to, const uint8_t *a, const uint8_t *b, int64_t count,
                const tl_grid grids[3]) {
    tl_vgrid points = tl_vgrid_of(&grids[2]);
    float inverse = 1 / grids[2].scale;
    tl_vf a_scale = tl_vf_splat(grids[0].scale), b_scale = tl_vf_splat(grids[1].scale);
    tl_vf a_shift = a_scale * -(float)grids[0].zero_point;
    tl_vf b_shift = b_scale * -(float)grids[1].zero_point;
    for (int64_t i = 0; i < count; i += TL_VEC_BYTES) {
        tl_vu x = (tl_vu)tl_vb_load(a + i), y = (tl_vu)tl_vb_load(b + i), bytes = {0};
        TL_UNROLL
        for (int bit = 0; bit < 32; bit += 8) {
            tl_vf sum = tl_vf_fma(tl_vi_to_floats((tl_vi)(x >> bit & 0xff)), a_scale, a_shift) +
                        tl_vf_fma(tl_vi_to_floats((tl_vi)(y >> bit & 0xff)), b_scale, b_shift);
            bytes |= (tl_vu)tl_round_to_grid(sum * inverse, &points) << bit;
        }
        tl_vb_store(to + i, (tl_vb)bytes);
    }
}

static void clamp(uint8_t *to, const uint8_t *from, int64_t count, bool is_signed, int lowest,
                  int highest) {
    uint8_t sign = is_signed ? 0x80 : 0;
    uint8_t low = (uint8_t)lowest ^ sign, high = (uint8_t)highest ^ sign;
    for (int64_t i = 0; i < count; i++) {
        uint8_t byte = from[i] ^ sign;
        byte = TL_MAX(byte, low);
        to[i] = TL_MIN(byte, high) ^ sign;
    }
}

static void flip_signs(uint8_t *to, const uint8_t *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = from[i] ^ 0x80;
}

/* Pooling. */

enum { POOLED_AT_ONCE = 64 };

TL_INLINE void pool_channels(const tl_quantized_pooling *job, const tl_span *spans,
                             const uint8_t *restrict image, uint8_t *restrict to, int64_t count,
                             bool averages) {
    const tl_axis *axes = job->pooling.window.axes;
    uint32_t sums[POOLED_AT_ONCE], taps = 0;
    uint8_t peaks[POOLED_AT_ONCE];
    for (int64_t c = 0; c < count; c++) {
        if (averages) sums[c] = 0;
        else peaks[c] = 0;
    }
    for (int64_t d = spans[0].begin; d < spans[0].end; d += spans[0].stride)
        for (int64_t h = spans[1].begin; h < spans[1].end; h += spans[1].stride)
            for (int64_t w = spans[2].begin; w < spans[2].end; w += spans[2].stride, taps++) {
                const uint8_t *pixel =
                    image + ((d * axes[1].in + h) * axes[2].in + w) * job->channels;
                for (int64_t c = 0; c < count; c++) {
                    if (averages) sums[c] += pixel[c];
                    else peaks[c] = TL_MAX(peaks[c], pixel[c]);
                }
            }
    if (!averages) {
        memcpy(to, peaks, (size_t)count);
        return;
    }
    float inverse = 1 / (float)tl_pooling_divisor(&job->pooling, spans), means[POOLED_AT_ONCE];
    float shift = job->shifts_first ? (float)job->zero_point : 0;
    for (int64_t c = 0; c < count; c++)
        means[c] = (float)(int32_t)(sums[c] - taps * (uint32_t)job->zero_point) * inverse + shift;
    quantize(to, means, count, 1, &(tl_grid){1, job->shifts_first ? 0 : job->zero_point, 0, 255});
}

static void pool(const tl_quantized_pooling *job, int64_t begin, int64_t end) {
    const tl_window *window = &job->pooling.window;
    int64_t channels = job->channels, at[TL_AXES], image = begin;
    for (int a = TL_AXES - 1; a >= 0; a--) {
        at[a] = image % window->axes[a].out;
        image /= window->axes[a].out;
    }
    for (int64_t pixel = begin; pixel < end; pixel++) {
        tl_span spans[TL_AXES];
        for (int a = 0; a < TL_AXES; a++) spans[a] = tl_pooling_span(&job->pooling, a, at[a]);
        const uint8_t *from = job->input + image * tl_input_pixels(window) * channels;
        uint8_t *to = job->output + pixel * channels;
        for (int64_t c = 0; c < channels; c += POOLED_AT_ONCE) {
            int64_t count = TL_MIN(POOLED_AT_ONCE, channels - c);
            if (job->pooling.averages) pool_channels(job, spans, from + c, to + c, count, true);
            else if (count < POOLED_AT_ONCE)
                pool_channels(job, spans, from + c, to + c, count, false);
            else pool_channels(job, spans, from + c, to + c, POOLED_AT_ONCE, false);
        }
        int a = TL_AXES - 1;
        for (; a >= 0 && ++at[a] == window->axes[a].out; a--) at[a] = 0;
        image += a < 0;
    }
}

const tl_quantized_kernels TL_FOR_THIS_ISA(tl_quantizeds) = {
    widen_range, quantize, dequantize, add, clamp, flip_signs, pool};
