/* One row of a depthwise convolution, with channels in the lanes. */
#include "kernels/convolution/parts.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/tile.h"

enum { MOST_PIXELS = TL_DEPTHWISE_OVERRUN + 1, MOST_TAPS = 7 };

static void fill_strip(tl_pixels to, tl_pixels from, int64_t count, int channels) {
    for (int64_t x = 0; x < count; x++) {
        float *strip = tl_pixel(to, x);
        const float *pixel = tl_pixel(from, x);
        TL_UNROLL
        for (int c = 0; c < TL_PANEL_WIDTH; c += TL_LANES) {
            if (channels == TL_PANEL_WIDTH) tl_vf_store(strip + c, tl_vf_load(pixel + c));
            else if (c < channels)
                tl_vf_store(strip + c, tl_vf_load_first(pixel + c, TL_MIN(channels - c, TL_LANES)));
        }
    }
}

TL_INLINE tl_vf permute(tl_vf x, tl_vi lanes) {
#if defined(TL_VEC_AVX512)
    return _mm512_permutexvar_ps((__m512i)lanes, x);
#elif defined(TL_VEC_AVX2)
    return _mm256_permutevar8x32_ps(x, (__m256i)lanes);
#else
    tl_vf permuted = x;
    for (int lane = 0; lane < TL_LANES; lane++) permuted[lane] = x[lanes[lane]];
    return permuted;
#endif
}

static void gather_strip(tl_pixels to, tl_pixels from, int64_t count, const int32_t *sources) {
    for (int c = 0; c < TL_PANEL_WIDTH; c += TL_LANES) {
        tl_vi lanes;
        memcpy(&lanes, sources + c, sizeof lanes);
        int first = lanes[0];
        lanes -= first;
        int span = lanes[TL_LANES - 1] + 1;
        for (int64_t x = 0; x < count; x++)
            tl_vf_store(tl_pixel(to, x) + c,
                        permute(tl_vf_load_first(tl_pixel(from, x) + first, span), lanes));
    }
}

/* With a known size and stride, each input is loaded once for all the outputs that read it. */
TL_INLINE void add_known_taps(tl_vf *sums, int pixels, int size, int stride, const float *strip,
                              const float *weights) {
    tl_vf taps[MOST_TAPS];
    __asm__("" : "+r"(strip)); /* or gcc keeps every offset from it in a register of its own */
    TL_UNROLL
    for (int64_t t = 0; t < size; t++) taps[t] = tl_vf_load(weights + t * TL_PANEL_WIDTH);
    TL_UNROLL
    for (int64_t x = 0; x < (pixels - 1) * stride + size; x++) {
        tl_vf input = tl_vf_load(strip + x * TL_PANEL_WIDTH);
        TL_UNROLL
        for (int64_t p = 0; p < pixels; p++)
            if (x >= p * stride && x < p * stride + size)
                tl_tile_fma(&sums[p], input, taps[x - p * stride]);
    }
}

TL_INLINE void add_any_taps(tl_vf *sums, int pixels, const tl_axis *axis, const float *strip,
                            const float *weights) {
    for (int64_t t = 0; t < axis->size; t++) {
        tl_vf tap = tl_vf_load(weights + t * TL_PANEL_WIDTH);
        TL_UNROLL
        for (int64_t p = 0; p < pixels; p++)
            sums[p] = tl_vf_fma(
                tl_vf_load(strip + (p * axis->stride + t * axis->dilation) * TL_PANEL_WIDTH), tap,
                sums[p]);
    }
}

static __attribute__((noinline)) void store_some(const tl_vf *sums, int64_t count, int lanes,
                                                 tl_pixels out) {
    for (int64_t p = 0; p < count; p++) tl_vf_store_first(tl_pixel(out, p), sums[p], lanes);
}

/* A size of 0 stands for any window. */
TL_INLINE void convolve_pixels(const tl_depthwise_row *row, int pixels, int size, int stride,
                               int64_t x, int channel) {
    tl_vf sums[MOST_PIXELS];
    TL_UNROLL
    for (int p = 0; p < pixels; p++) sums[p] = tl_vf_load(row->bias + channel);
    const float *weights = row->weights + channel;
    int64_t row_floats = (size ? size : row->axis->size) * TL_PANEL_WIDTH;
    int64_t offset = x * (size ? stride : row->axis->stride) * TL_PANEL_WIDTH + channel;
    for (int64_t i = 0; i < row->strip_count; i++, weights += row_floats) {
        if (!row->strips[i]) continue;
        if (size) add_known_taps(sums, pixels, size, stride, row->strips[i] + offset, weights);
        else add_any_taps(sums, pixels, row->axis, row->strips[i] + offset, weights);
    }
    if (row->activation.kind == TL_ACTIVATION_CLAMP) {
        TL_UNROLL
        for (int p = 0; p < pixels; p++)
            sums[p] = tl_vf_clamp(sums[p], row->activation.low, row->activation.high);
    }
    tl_pixels out = {tl_pixel(row->out, x) + channel, row->out.pitch};
    if (x + pixels <= row->count && channel + TL_LANES <= row->channels) {
        TL_UNROLL
        for (int p = 0; p < pixels; p++) {
            tl_vf_store(tl_pixel(out, p), sums[p]);
            tl_claim_line(tl_floats_after(tl_pixel(out, p), row->next));
        }
        return;
    }
    tl_vf spilled[MOST_PIXELS];
    TL_UNROLL
    for (int p = 0; p < pixels; p++) spilled[p] = sums[p];
    store_some(spilled, TL_MIN(row->count - x, pixels), TL_MIN(row->channels - channel, TL_LANES),
               out);
}

TL_INLINE void convolve_by(const tl_depthwise_row *row, int pixels, int size, int stride) {
    for (int64_t x = 0; x < row->count; x += pixels) {
        for (int channel = 0; channel < row->channels; channel += TL_LANES)
            convolve_pixels(row, pixels, size, stride, x, channel);
    }
}

/* Of the two widths that fill the registers, takes the one that wastes less at the row's end. */
TL_INLINE void convolve_window(const tl_depthwise_row *row, int size, int stride) {
    if (tl_round_up(row->count, MOST_PIXELS) <= tl_round_up(row->count, MOST_PIXELS - 1))
        convolve_by(row, MOST_PIXELS, size, stride);
    else convolve_by(row, MOST_PIXELS - 1, size, stride);
}

static void add_to_sums(const tl_depthwise_row *row) {
    for (int c = 0; c < row->channels; c += TL_LANES) {
        int lanes = TL_MIN(row->channels - c, TL_LANES);
        tl_vf sum = {0};
        for (int64_t x = 0; x < row->count; x++) {
            const float *from = tl_pixel(row->out, x) + c;
            sum += tl_load_lanes(from, lanes);
        }
        tl_vf_store(row->sums + c, tl_vf_load(row->sums + c) + sum);
    }
}

static void convolve_row(const tl_depthwise_row *row) {
    int64_t size = row->axis->dilation == 1 ? row->axis->size : 0;
    int64_t stride = row->axis->stride;
    if (size == 3 && stride == 1) convolve_window(row, 3, 1);
    else if (size == 3 && stride == 2) convolve_window(row, 3, 2);
    else if (size == 4 && stride == 1) convolve_window(row, 4, 1);
    else if (size == 5 && stride == 1) convolve_window(row, 5, 1);
    else if (size == 5 && stride == 2) convolve_window(row, 5, 2);
    else if (size == 7 && stride == 1) convolve_window(row, 7, 1);
    else convolve_window(row, 0, 0);
    if (row->activation.kind > TL_ACTIVATION_CLAMP)
        tl_activate_rows(&row->activation, row->out.data, row->out.pitch, row->count,
                         row->channels);
    if (row->sums) add_to_sums(row);
}

/* Only a single vector may have fewer than all its lanes. */
TL_INLINE void filter_vectors(const tl_row_filter *filter, const float *inputs, int vectors,
                              int lanes, float *sums) {
    tl_vf totals[MOST_PIXELS];
    TL_UNROLL
    for (int v = 0; v < vectors; v++) totals[v] = (tl_vf){0};
    for (int64_t t = 0; t < filter->size; t++) {
        tl_vf weight = tl_vf_splat(filter->weights[t * filter->stride]);
        TL_UNROLL
        for (int64_t v = 0; v < vectors; v++)
            totals[v] =
                tl_vf_fma(weight, tl_load_lanes(inputs + t + v * TL_LANES, lanes), totals[v]);
    }
    TL_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        tl_store_lanes(sums + v * TL_LANES, totals[v] + tl_load_lanes(sums + v * TL_LANES, lanes),
                       lanes);
}

static void filter_row(const tl_row_filter *filter, const float *inputs, int64_t count,
                       float *sums) {
    enum { BLOCK = MOST_PIXELS * TL_LANES };
    int64_t x = 0;
    for (; x + BLOCK <= count; x += BLOCK)
        filter_vectors(filter, inputs + x, MOST_PIXELS, TL_LANES, sums + x);
    for (; x + TL_LANES <= count; x += TL_LANES)
        filter_vectors(filter, inputs + x, 1, TL_LANES, sums + x);
    if (x < count) filter_vectors(filter, inputs + x, 1, (int)(count - x), sums + x);
}

const tl_depthwise_kernels TL_FOR_THIS_ISA(tl_depthwise) = {.fill_strip = fill_strip,
                                                            .gather_strip = gather_strip,
                                                            .convolve_row = convolve_row,
                                                            .filter_row = filter_row};
