/* The register tile, run down the pixels of a block. A tile may be only 16 deep, so what happens
 * between two of them is kept short. */
#include "kernels/convolution/parts.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/tile.h"

TL_INLINE void accumulate(const tl_panel_product *product, bool indirect, int rows, int vectors,
                          int64_t row, tl_tile *tile, tl_lookahead *ahead) {
    const float *a[TL_TILE_ROWS];
    int64_t depth = product->depth;
    if (!indirect) {
        a[0] = product->a + row * product->a_stride;
        TL_UNROLL
        for (int r = 1; r < rows; r++) a[r] = a[r - 1] + product->a_stride;
        tl_tile_accumulate(tile, rows, vectors, a, product->panel, depth, ahead);
        return;
    }
    const float *const *sources = product->sources + row;
    for (int64_t i = 0; i < product->tap_count; i++, sources += product->rows) {
        TL_UNROLL
        for (int r = 0; r < rows; r++) a[r] = sources[r] + product->source_offset;
        tl_tile_accumulate(tile, rows, vectors, a,
                           product->panel + product->taps[i] * depth * TL_PANEL_WIDTH, depth,
                           ahead);
    }
}

/* A tile of half the width has too few sums to hide the latency of adding, so the odd terms get
 * sums of their own. For the narrow groups of a convolution, with an even depth. */
TL_INLINE void accumulate_in_halves(const tl_panel_product *product, int64_t row, tl_tile *tile) {
    enum { HALF = TL_TILE_VECTORS / 2 };
    const int64_t depth = product->depth;
    tl_tile odd;
    tl_tile_start(&odd);
    const float *const *sources = product->sources + row;
    for (int64_t i = 0; i < product->tap_count; i++, sources += product->rows) {
        const float *a[TL_TILE_ROWS],
            *panel = product->panel + product->taps[i] * depth * TL_PANEL_WIDTH;
        TL_UNROLL
        for (int r = 0; r < TL_TILE_ROWS; r++) a[r] = sources[r];
        for (int64_t k = product->source_offset, end = k + depth; k < end;
             k += 2, panel += 2 * (int64_t)TL_PANEL_WIDTH) {
            tl_tile_add_term(tile, TL_TILE_ROWS, HALF, 0, a, k, panel);
            tl_tile_add_term(&odd, TL_TILE_ROWS, HALF, 0, a, k + 1, panel + TL_PANEL_WIDTH);
        }
    }
    TL_UNROLL
    for (int r = 0; r < TL_TILE_ROWS; r++) {
        TL_UNROLL
        for (int v = 0; v < HALF; v++) tile->sums[r][v] += odd.sums[r][v];
    }
}

#define EACH_SUM(r, v)                                                                             \
    TL_UNROLL                                                                                      \
    for (int r = 0; r < TL_TILE_ROWS; r++) TL_UNROLL                                               \
    for (int64_t v = 0; v < vectors; v++)

/* The first `rows` rows, in tiles of full height. If `is_ragged`, the columns end inside a vector.
 */
TL_INLINE void multiply_whole_tiles(const tl_panel_product *product, bool indirect, int vectors,
                                    bool is_ragged, int64_t rows, tl_lookahead *ahead) {
    static const float zeros[TL_PANEL_WIDTH];
    const tl_epilogue *epilogue = &product->epilogue;
    const tl_activation *activation = &epilogue->activation;
    const float *bias = epilogue->bias ? epilogue->bias : zeros;
    const float *residual = epilogue->residual;
    bool clamps = activation->kind == TL_ACTIVATION_CLAMP;
    bool caps = clamps && activation->high < INFINITY;
    int lanes[TL_TILE_VECTORS];
    TL_UNROLL
    for (int v = 0; v < vectors; v++)
        lanes[v] = TL_MAX(TL_MIN(product->columns - v * TL_LANES, TL_LANES), 0);
#define IS_WHOLE(v) (!is_ragged || (vectors == TL_TILE_VECTORS && (v) < vectors / 2))
#define LOAD(from, v)                                                                              \
    (IS_WHOLE(v) ? tl_vf_load((from) + (v)*TL_LANES)                                               \
                 : tl_vf_load_first((from) + (v)*TL_LANES, lanes[v]))
    float *c = product->c;
    for (int64_t row = 0; row < rows; row += TL_TILE_ROWS) {
        if (product->is_far) {
            const float *line = residual ? residual : c;
            int64_t stride = residual ? epilogue->residual_stride : product->c_stride;
            EACH_SUM(r, v) {
                if (v * TL_LANES % TL_LINE_FLOATS != 0) continue;
                int64_t offset = (TL_TILE_ROWS + r) * stride + v * TL_LANES;
                tl_claim_line(tl_floats_after(line, offset));
            }
        }
        tl_tile tile;
        EACH_SUM(r, v) tile.sums[r][v] = r == 0 ? LOAD(bias, v) : tile.sums[0][v];
        if (indirect && vectors < TL_TILE_VECTORS && product->depth % 2 == 0)
            accumulate_in_halves(product, row, &tile);
        else accumulate(product, indirect, TL_TILE_ROWS, vectors, row, &tile, ahead);
        if (residual) {
            EACH_SUM(r, v) tile.sums[r][v] += LOAD(residual + r * epilogue->residual_stride, v);
            residual += TL_TILE_ROWS * epilogue->residual_stride;
        }
        if (clamps) EACH_SUM(r, v)
        tile.sums[r][v] = tl_vf_max(tl_vf_splat(activation->low), tile.sums[r][v]);
        if (caps) EACH_SUM(r, v)
        tile.sums[r][v] = tl_vf_min(tl_vf_splat(activation->high), tile.sums[r][v]);
        int64_t stride = product->c_stride;
        EACH_SUM(r, v) {
            float *to = c + r * stride + v * TL_LANES;
            if (IS_WHOLE(v)) tl_vf_store(to, tile.sums[r][v]);
            else tl_vf_store_first(to, tile.sums[r][v], lanes[v]);
        }
        c += TL_TILE_ROWS * stride;
    }
#undef LOAD
#undef IS_WHOLE
}

TL_INLINE void multiply_any_tile(const tl_panel_product *product, bool indirect, int rows,
                                 int vectors, int64_t row, const tl_epilogue *epilogue,
                                 tl_lookahead *ahead) {
    tl_tile tile;
    tl_tile_start(&tile);
    accumulate(product, indirect, rows, vectors, row, &tile, ahead);
    tl_tile_finish(&tile, rows, vectors, product->columns, product->c + row * product->c_stride,
                   product->c_stride, epilogue, row, 0);
}

static void activate(const tl_panel_product *product) {
    int64_t runs = product->c_stride == product->columns ? 1 : product->rows;
    tl_activate_rows(&product->epilogue.activation, product->c, product->c_stride, runs,
                     runs == 1 ? product->rows * product->columns : product->columns);
}

TL_INLINE void multiply(tl_panel_product *product, bool indirect) {
    tl_lookahead ahead = {product->ahead, product->ahead_stride};
    enum { HALF = TL_TILE_VECTORS / 2 };
    int64_t left = tl_rows_in_low_tiles(product->rows);
    int64_t row = product->rows - left;
    if (product->columns == TL_PANEL_WIDTH)
        multiply_whole_tiles(product, indirect, TL_TILE_VECTORS, false, row, &ahead);
    else if (product->columns > TL_PANEL_WIDTH / 2)
        multiply_whole_tiles(product, indirect, TL_TILE_VECTORS, true, row, &ahead);
    else if (product->columns == TL_PANEL_WIDTH / 2)
        multiply_whole_tiles(product, indirect, HALF, false, row, &ahead);
    else multiply_whole_tiles(product, indirect, HALF, true, row, &ahead);

    /* A long activation runs faster over all the rows at once. */
    tl_epilogue epilogue = product->epilogue;
    bool activates_after = epilogue.activation.kind > TL_ACTIVATION_CLAMP;
    if (activates_after) epilogue.activation.kind = TL_ACTIVATION_NONE;
    for (int64_t rows; left > 0; row += rows, left -= rows) {
        rows = tl_next_low_tile(left);
        switch (rows) {
#define ANY_TILE(height)                                                                           \
    case height:                                                                                   \
        multiply_any_tile(product, indirect, height, TL_TILE_VECTORS, row, &epilogue, &ahead);     \
        break;
            TL_EACH_TILE_HEIGHT(ANY_TILE)
        default: break;
        }
    }
    product->ahead = ahead.at;
    if (activates_after) activate(product);
}

static void strided(tl_panel_product *product) { multiply(product, false); }
static void indirect(tl_panel_product *product) { multiply(product, true); }

enum { DOTS_AT_ONCE = 12, MOST_DOT_ROWS = 8 };

TL_INLINE void add_dot_terms(tl_vf *sums, int rows, int columns, const float *const *a,
                             const float *weights, int64_t depth, int64_t k, int lanes) {
    tl_vf b[TL_MOST_DOT_COLUMNS];
    TL_UNROLL
    for (int j = 0; j < columns; j++) b[j] = tl_load_lanes(weights + j * depth + k, lanes);
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        tl_vf x = tl_load_lanes(a[r] + k, lanes);
        TL_UNROLL
        for (int j = 0; j < columns; j++) tl_tile_fma(&sums[r * columns + j], x, b[j]);
    }
}

/* The last tile repeats the last row. */
TL_INLINE void multiply_by_dots(const tl_panel_product *product, int columns) {
    const int rows = TL_MIN(DOTS_AT_ONCE / columns, MOST_DOT_ROWS);
    const tl_epilogue *epilogue = &product->epilogue;
    int64_t depth = product->depth;
    for (int64_t row = 0; row < product->rows; row += rows) {
        tl_vf sums[DOTS_AT_ONCE] = {0};
        for (int64_t i = 0; i < product->tap_count; i++) {
            const float *a[MOST_DOT_ROWS];
            TL_UNROLL
            for (int r = 0; r < rows; r++) {
                int64_t at = TL_MIN(row + r, product->rows - 1);
                a[r] = product->sources
                           ? product->sources[i * product->rows + at] + product->source_offset
                           : product->a + at * product->a_stride;
            }
            const float *weights =
                product->panel + (product->sources ? product->taps[i] * depth * TL_PANEL_WIDTH : 0);
            int64_t k = 0;
            for (; k + TL_LANES <= depth; k += TL_LANES)
                add_dot_terms(sums, rows, columns, a, weights, depth, k, TL_LANES);
            if (k < depth)
                add_dot_terms(sums, rows, columns, a, weights, depth, k, (int)(depth - k));
        }
        float totals[DOTS_AT_ONCE];
        TL_UNROLL
        for (int i = 0; i < rows * columns; i++) totals[i] = tl_vf_sum(sums[i]);
        for (int64_t r = 0; r < TL_MIN(rows, product->rows - row); r++) {
            for (int j = 0; j < columns; j++) {
                float total = totals[r * columns + j] + (epilogue->bias ? epilogue->bias[j] : 0);
                if (epilogue->residual)
                    total += epilogue->residual[(row + r) * epilogue->residual_stride + j];
                product->c[(row + r) * product->c_stride + j] = total;
            }
        }
    }
}

static void dots(tl_panel_product *product) {
    if (product->columns == 1) multiply_by_dots(product, 1);
    else if (product->columns == 2) multiply_by_dots(product, 2);
    else if (product->columns == 3) multiply_by_dots(product, 3);
    else multiply_by_dots(product, TL_MOST_DOT_COLUMNS);
    if (product->epilogue.activation.kind != TL_ACTIVATION_NONE) activate(product);
}

const tl_panel_kernels TL_FOR_THIS_ISA(tl_panels) = {
    .strided = strided, .indirect = indirect, .dots = dots};
