#include "kernels/integer_winograd.h"
#include "kernels/simd/requantize.h"

enum {
    VECTORS = 2,
    WIDTH = VECTORS * TL_LANES,
    OUT = TL_INTEGER_WINOGRAD_SIDE,
    IN = OUT + 2,
    POINTS = TL_INTEGER_WINOGRAD_POINTS,
    TILES_AT_ONCE = 6,
};

/* For each point, the weights of each pair of inputs. */
typedef struct panel {
    tl_vf scales[VECTORS];
    tl_vs pairs[][VECTORS];
} panel;

static int64_t panel_bytes(int64_t channels) {
    return (int64_t)sizeof(panel) + POINTS * channels * TL_VEC_BYTES;
}

/* The last row is a quarter of what it should be, and transform_sums makes up for it. */
TL_INLINE void transform_taps(tl_vs *to, int64_t step, tl_vs a, tl_vs b, tl_vs c) {
    to[0] = 6 * a;
    to[step] = -4 * (a + b + c);
    to[2 * step] = -4 * (a - b + c);
    to[3 * step] = a + 2 * b + 4 * c;
    to[4 * step] = a - 2 * b + 4 * c;
    to[5 * step] = 6 * c;
}

/* `rows` are those of one vector of outputs, from a pair of inputs on. */
static void pack_pair(tl_vs *to, int64_t point_step, const int8_t *rows, int64_t channels) {
    int16_t taps[9][WIDTH];
    for (int64_t t = 0; t < 9; t++)
        for (int64_t i = 0; i < WIDTH; i++)
            taps[t][i] = (int16_t)rows[(i / 2 * 9 + t) * channels + i % 2];
    tl_vs half[IN][3];
    for (int x = 0; x < 3; x++)
        transform_taps(&half[0][0] + x, 3, (tl_vs)tl_vb_load(taps[x]),
                       (tl_vs)tl_vb_load(taps[3 + x]), (tl_vs)tl_vb_load(taps[6 + x]));
    for (int64_t y = 0; y < IN; y++)
        transform_taps(to + y * IN * point_step, point_step, half[y][0], half[y][1], half[y][2]);
}

static void pack(void *panels, const tl_integer_weights *weights) {
    int64_t channels = weights->k / 9;
    for (int64_t j = 0; j < weights->n; j += TL_LANES) {
        panel *to = (panel *)((char *)panels + j / WIDTH * panel_bytes(channels));
        int64_t v = j / TL_LANES % VECTORS;
        to->scales[v] = tl_vf_load(weights->scales + j);
        for (int64_t c = 0; c < channels; c += 2)
            pack_pair(&to->pairs[c / 2][0] + v, channels, weights->rows + j * weights->k + c,
                      channels);
    }
}

/* The scratch holds the sums of each tile for one panel, and then the inputs by point and tile. An
 * odd pitch spreads the points over the sets of the cache. */
typedef struct tile_sums {
    tl_vu at[POINTS + 1][VECTORS];
} tile_sums;

static int64_t point_pitch(int64_t tiles, int64_t channels) {
    return tiles * channels + 2 * (int64_t)TL_VEC_BYTES;
}

static int64_t scratch_bytes(int64_t tiles, int64_t channels) {
    return tiles * (int64_t)sizeof(tile_sums) +
           POINTS * point_pitch(tiles, channels) * (int64_t)sizeof(int16_t);
}

typedef struct place {
    int64_t image, y, x; /* of a tile's first output */
} place;

static place place_of(const tl_window *window, int64_t tile) {
    int64_t across = tl_ceil_div(window->axes[TL_WIDTH].out, OUT);
    int64_t down = tl_ceil_div(window->axes[TL_HEIGHT].out, OUT);
    return (place){tile / across / down, tile / across % down * OUT, tile % across * OUT};
}

TL_INLINE void transform_inputs(tl_vs *to, int64_t step, const tl_vs d[IN]) {
    tl_vs even = d[4] - d[2] * 4, odd = d[3] - d[1] * 4, near = d[4] - d[2], far = d[3] - d[1];
    to[0] = (d[0] - d[2]) * 4 + near;
    to[step] = even + odd;
    to[2 * step] = even - odd;
    to[3 * step] = near + (far + far);
    to[4 * step] = near - (far + far);
    to[5 * step] = d[5] - d[3] - far * 4;
}

TL_INLINE void transform_tile(tl_vs *to, int64_t point_step, const tl_integer_product *product,
                              place at, bool is_inside) {
    const tl_axis *height = &product->window.axes[TL_HEIGHT],
                  *width = &product->window.axes[TL_WIDTH];
    int64_t channels = product->channels, top = at.y - height->padding,
            left = at.x - width->padding;
    int64_t line = width->in * channels,
            first = (at.image * height->in + top) * line + left * channels;
    tl_vs zero_point = (int16_t)product->a_zero_point + (tl_vs){0};
    const uint8_t *a = product->a;
    for (int64_t c = 0; c < channels; c += WIDTH, to++) {
        tl_vs half[IN][IN];
        for (int64_t y = 0; y < IN; y++) {
            tl_vs d[IN];
            bool has_line = is_inside || tl_is_inside(height, top + y);
            TL_UNROLL
            for (int64_t x = 0; x < IN; x++)
                d[x] =
                    has_line && (is_inside || tl_is_inside(width, left + x))
                        ? tl_vs_load_bytes(a + (first + y * line + x * channels + c)) - zero_point
                        : (tl_vs){0};
            transform_inputs(&half[0][0] + y, IN, d);
        }
        for (int64_t x = 0; x < IN; x++)
            transform_inputs(to + x * point_step, IN * point_step, half[x]);
    }
}

TL_INLINE void multiply_tiles(tile_sums *sums, int point, int tiles, const int16_t *inputs,
                              int64_t channels, const tl_vs (*weights)[VECTORS]) {
    enum { PAIRS_AHEAD = 32 };
    tl_vi parts[TILES_AT_ONCE][VECTORS] = {0};
    for (const int16_t *end = inputs + channels; inputs < end; inputs += 2, weights++) {
        tl_fetch_line((uintptr_t)weights + PAIRS_AHEAD * sizeof *weights);
        tl_vs low = (*weights)[0], high = (*weights)[1];
        TL_UNROLL
        for (int64_t t = 0; t < tiles; t++) {
            tl_vs pair = (tl_vs)tl_vb_splat_quad(inputs + t * channels);
            parts[t][0] = tl_vi_add(parts[t][0], tl_vs_dot(pair, low));
            TL_KEEP_IN_REGISTER(parts[t][0]);
            parts[t][1] = tl_vi_add(parts[t][1], tl_vs_dot(pair, high));
            TL_KEEP_IN_REGISTER(parts[t][1]);
        }
    }
    TL_UNROLL
    for (int i = 0; i < tiles * VECTORS; i++)
        sums[i / VECTORS].at[point][i % VECTORS] = (tl_vu)parts[i / VECTORS][i % VECTORS];
}

static __attribute__((noinline)) void multiply_points(tile_sums *sums, int64_t tiles,
                                                      const int16_t *inputs, int64_t channels,
                                                      const panel *b) {
    int64_t groups = tl_ceil_div(tiles, TILES_AT_ONCE), fewest = tiles / groups,
            fuller = tiles % groups;
    for (int point = 0; point < POINTS; point++) {
        const tl_vs(*weights)[VECTORS] = b->pairs + point * channels / 2;
        for (int64_t g = 0, t = 0, count; g < groups; g++, t += count) {
            const int16_t *from = inputs + point * point_pitch(tiles, channels) + t * channels;
            count = fewest + (g < fuller);
            if (count == 6) multiply_tiles(sums + t, point, 6, from, channels, weights);
            else if (count == 5) multiply_tiles(sums + t, point, 5, from, channels, weights);
            else if (count == 4) multiply_tiles(sums + t, point, 4, from, channels, weights);
            else
                for (int64_t i = 0; i < count; i++)
                    multiply_tiles(sums + t + i, point, 1, from + i * channels, channels, weights);
        }
    }
}

TL_INLINE void transform_sums(tl_vu *to, int64_t to_step, const tl_vu *m, int64_t step) {
    tl_vu near_sum = m[step] + m[2 * step], near_gap = m[step] - m[2 * step];
    tl_vu far_sum = m[3 * step] + m[4 * step], far_gap = m[3 * step] - m[4 * step];
    far_gap += far_gap;
    to[0] = m[0] + near_sum + far_sum;
    to[to_step] = near_gap + far_gap;
    to[2 * to_step] = near_sum + far_sum * 4;
    to[3 * to_step] = near_gap + (far_gap + m[5 * step]) * 4;
}

/* Divides by 24 * 24, which is 9 * 64. */
TL_INLINE tl_vi unscale(tl_vu sums) {
    tl_vu inverse_of_nine = 0x38e38e39U + (tl_vu){0};
    TL_KEEP_IN_REGISTER(inverse_of_nine); /* a constant would be multiplied by shifts and sums */
    return (tl_vi)(sums * inverse_of_nine) >> 6;
}

static void store_tile(const tl_integer_product *product, const tile_sums *sums, place at,
                       int64_t column, const tl_vending endings[VECTORS], const tl_vgrid *grid) {
    int64_t height = product->window.axes[TL_HEIGHT].out,
            width = product->window.axes[TL_WIDTH].out;
    int64_t n = product->n, rows = TL_MIN(OUT, height - at.y), columns = TL_MIN(OUT, width - at.x);
    tl_vu half[OUT][IN * VECTORS];
    for (int i = 0; i < IN * VECTORS; i++)
        transform_sums(&half[0][0] + i, (int64_t)IN * VECTORS, &sums->at[0][0] + i,
                       (int64_t)IN * VECTORS);
    uint8_t *to = product->bytes + ((at.image * height + at.y) * width + at.x) * n + column;
    for (int64_t y = 0; y < rows; y++) {
        tl_vu low[OUT], high[OUT];
        transform_sums(low, 1, half[y], VECTORS);
        transform_sums(high, 1, half[y] + 1, VECTORS);
        TL_UNROLL
        for (int64_t x = 0; x < OUT; x++)
            if (x < columns)
                tl_vi_store_bytes(to + (y * width + x) * n,
                                  tl_requantize(unscale(low[x]), &endings[0], grid),
                                  tl_requantize(unscale(high[x]), &endings[1], grid));
    }
}

static void convolve(const tl_integer_product *product, const tl_integer_block *block,
                     void *scratch) {
    const tl_axis *height = &product->window.axes[TL_HEIGHT],
                  *width = &product->window.axes[TL_WIDTH];
    int64_t tiles = block->rows, channels = product->channels;
    int64_t point_step = point_pitch(tiles, channels) / WIDTH;
    tile_sums *sums = scratch;
    tl_vs *inputs = (tl_vs *)(sums + tiles);
    place places[TL_INTEGER_BLOCK_ROWS];
    for (int64_t t = 0; t < tiles; t++) {
        place at = places[t] = place_of(&product->window, block->row + t);
        tl_vs *to = inputs + t * channels / WIDTH;
        if (at.y >= height->padding && at.y - height->padding + IN <= height->in &&
            at.x >= width->padding && at.x - width->padding + IN <= width->in)
            transform_tile(to, point_step, product, at, true);
        else transform_tile(to, point_step, product, at, false);
    }
    tl_vgrid grid = tl_vgrid_of(&product->ending.output);
    const float *bias = product->ending.bias;
    for (int64_t i = block->panel; i < block->end_panel; i++) {
        const panel *b =
            (const panel *)((const char *)product->winograd_panels + i * panel_bytes(channels));
        multiply_points(sums, tiles, (const int16_t *)inputs, channels, b);
        tl_vending endings[VECTORS];
        for (int64_t v = 0; v < VECTORS; v++)
            endings[v] =
                tl_vending_of(&product->ending, b->scales[v],
                              bias ? tl_vf_load(bias + i * WIDTH + v * TL_LANES) : (tl_vf){0});
        for (int64_t t = 0; t < tiles; t++)
            store_tile(product, &sums[t], places[t], i * WIDTH, endings, &grid);
    }
}

const tl_integer_winograd_kernels TL_FOR_THIS_ISA(tl_integer_winograds) = {WIDTH, panel_bytes, pack,
                                                                           scratch_bytes, convolve};
