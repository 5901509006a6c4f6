/* Depthwise convolution on bytes. A block is a vector of channels. Two taps are multiplied at once,
 * in 16 bits, and part p of a block's sums has byte p of each quad. The last block overlaps the one
 * before it. */
#include "kernels/simd/requantize.h"

enum { PARTS = 4 };

typedef struct filter_block {
    tl_vu sums[PARTS];
    tl_vf scales[PARTS];
    tl_vs pairs[][PARTS]; /* of taps, less their zero points */
} filter_block;

typedef struct table_block {
    tl_vi start[PARTS];
    tl_vending endings[PARTS];
} table_block;

static int64_t block_bytes(int64_t taps) {
    return (int64_t)sizeof(filter_block) + tl_ceil_div(taps, 2) * PARTS * TL_VEC_BYTES;
}

static int64_t block_count(int64_t channels) { return tl_ceil_div(channels, TL_VEC_BYTES); }

static int64_t first_channel(int64_t block, int64_t channels) {
    return TL_MIN(block * TL_VEC_BYTES, channels - TL_VEC_BYTES);
}

static int64_t filter_bytes(int64_t channels, int64_t taps) {
    return block_count(channels) * block_bytes(taps);
}

static void pack_filters(void *filters, const tl_integer_weights *weights) {
    memset(filters, 0, (size_t)filter_bytes(weights->n, weights->k));
    for (int64_t b = 0; b < block_count(weights->n); b++) {
        filter_block *block = (filter_block *)((char *)filters + b * block_bytes(weights->k));
        for (int64_t i = 0; i < TL_VEC_BYTES; i++) {
            int64_t channel = first_channel(b, weights->n) + i, part = i % PARTS, lane = i / PARTS;
            block->scales[part][lane] = weights->scales[channel];
            for (int64_t t = 0; t < weights->k; t++) {
                int weight =
                    weights->rows[channel * weights->k + t] - weights->zero_points[channel];
                block->pairs[t / 2][part][2 * lane + t % 2] = (int16_t)weight;
                block->sums[part][lane] += (uint32_t)weight;
            }
        }
    }
}

/* The blocks, and then a pixel of padding. */
static int64_t table_bytes(int64_t channels) {
    return block_count(channels) * (int64_t)sizeof(table_block) + channels;
}

static uint8_t *padding_of(const tl_quantized_depthwise *layer) {
    return (uint8_t *)((table_block *)layer->tables + block_count(layer->channels));
}

static void prepare(const tl_quantized_depthwise *layer) {
    int64_t bytes = block_bytes(tl_window_taps(&layer->window));
    for (int64_t b = 0; b < block_count(layer->channels); b++) {
        const filter_block *block =
            (const filter_block *)((const char *)layer->filters + b * bytes);
        table_block *table = (table_block *)layer->tables + b;
        float biases[PARTS][TL_LANES] = {0};
        for (int64_t i = 0; layer->ending.bias && i < TL_VEC_BYTES; i++)
            biases[i % PARTS][i / PARTS] =
                layer->ending.bias[first_channel(b, layer->channels) + i];
        for (int p = 0; p < PARTS; p++) {
            table->start[p] = (tl_vi)(block->sums[p] * -(uint32_t)layer->input_zero_point);
            table->endings[p] =
                tl_vending_of(&layer->ending, block->scales[p], tl_vf_load(biases[p]));
        }
    }
    memset(padding_of(layer), layer->input_zero_point, (size_t)layer->channels);
}

/* The low half of each lane of `low`, and the high half of each of `high`. */
TL_INLINE tl_vb join_halves(tl_vu low, tl_vu high) {
#if defined(TL_VEC_AVX2)
    return (tl_vb)_mm256_blend_epi16((__m256i)low, (__m256i)high, 0xaa);
#else
    return (tl_vb)((low & 0xffff) | (high & 0xffff0000));
#endif
}

TL_INLINE void convolve_block(uint8_t *to, const uint8_t *const *taps, int64_t offset,
                              int64_t count, const filter_block *block, const table_block *table,
                              const tl_vgrid *grid) {
    tl_vi sums[PARTS];
    TL_UNROLL
    for (int p = 0; p < PARTS; p++) sums[p] = table->start[p];
    _Pragma("GCC unroll 5") for (int64_t t = 0; t < count; t += 2) {
        tl_vu first = (tl_vu)tl_vb_load(taps[t] + offset);
        tl_vb halves[2] = {(tl_vb)first, (tl_vb)(first >> 16)};
        if (t + 1 < count) {
            tl_vu second = (tl_vu)tl_vb_load(taps[t + 1] + offset);
            halves[0] = join_halves(first, second << 16);
            halves[1] = join_halves(first >> 16, second);
        }
        TL_UNROLL
        for (int p = 0; p < PARTS; p++) {
            tl_vs inputs = p % 2 ? tl_vb_odd(halves[p / 2]) : tl_vb_even(halves[p / 2]);
            sums[p] += tl_vs_dot(inputs, block->pairs[t / 2][p]);
            TL_KEEP_IN_REGISTER(sums[p]);
        }
    }
    tl_vu bytes = {0};
    TL_UNROLL
    for (int p = 0; p < PARTS; p++)
        bytes |= (tl_vu)tl_requantize(sums[p], &table->endings[p], grid) << 8 * p;
    tl_vb_store(to, (tl_vb)bytes);
}

/* The input line that each line of taps reads for an output row, or NULL in the padding. */
static void find_lines(const tl_quantized_depthwise *layer, int64_t row, const uint8_t **lines) {
    const tl_axis *depth = &layer->window.axes[TL_DEPTH], *height = &layer->window.axes[TL_HEIGHT];
    int64_t plane = row / height->out, bytes = layer->window.axes[TL_WIDTH].in * layer->channels;
    for (int64_t i = 0; i < depth->size; i++) {
        int64_t d = tl_tap_position(depth, plane % depth->out, i);
        for (int64_t j = 0; j < height->size; j++) {
            int64_t h = tl_tap_position(height, row % height->out, j);
            *lines++ =
                tl_is_inside(depth, d) && tl_is_inside(height, h)
                    ? layer->input + ((plane / depth->out * depth->in + d) * height->in + h) * bytes
                    : NULL;
        }
    }
}

TL_INLINE void convolve_row(const tl_quantized_depthwise *layer, int64_t row, int64_t line_count,
                            int64_t across) {
    const tl_axis width = layer->window.axes[TL_WIDTH];
    const uint8_t *lines[TL_MOST_DEPTHWISE_TAPS], *taps[TL_MOST_DEPTHWISE_TAPS];
    const uint8_t *padding = padding_of(layer);
    const char *filters = layer->filters;
    const table_block *tables = layer->tables;
    int64_t channels = layer->channels, count = line_count * across, blocks = block_count(channels);
    tl_vgrid grid = tl_vgrid_of(&layer->ending.output);
    uint8_t *to = layer->output + row * width.out * channels;
    find_lines(layer, row, lines);
    for (int64_t x = 0; x < width.out; x++, to += channels) {
        _Pragma("GCC unroll 3") for (int64_t j = 0; j < across; j++) {
            int64_t w = tl_tap_position(&width, x, j);
            _Pragma("GCC unroll 3") for (int64_t i = 0; i < line_count; i++) taps[i * across + j] =
                lines[i] && tl_is_inside(&width, w) ? lines[i] + w * channels : padding;
        }
        for (int64_t b = 0; b < blocks; b++) {
            int64_t offset = first_channel(b, channels);
            convolve_block(to + offset, taps, offset, count,
                           (const filter_block *)(filters + b * block_bytes(count)), &tables[b],
                           &grid);
        }
    }
}

static void convolve(const tl_quantized_depthwise *layer, int64_t begin, int64_t end) {
    const tl_axis *axes = layer->window.axes;
    int64_t lines = axes[TL_DEPTH].size * axes[TL_HEIGHT].size, across = axes[TL_WIDTH].size;
    for (int64_t row = begin; row < end; row++) {
        if (lines == 3 && across == 3) convolve_row(layer, row, 3, 3);
        else convolve_row(layer, row, lines, across);
    }
}

const tl_depthwise_integer_kernels TL_FOR_THIS_ISA(tl_integer_depthwises) = {
    TL_VEC_BYTES, filter_bytes, pack_filters, table_bytes, prepare, convolve};
