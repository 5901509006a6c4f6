/* Matrix products by register tiles (tile.h), for an A of enough rows to reuse each panel of B. */
#include "kernels/simd/gemm_pass.h"

enum {
    /* Rows of a packed B in one pass. Shorter sums are also more accurate. */
    PACKED_DEPTH = 512,
    /* In a shallower tile, asking costs more than waiting. */
    DEPTH_TO_PREFETCH_C = 96,
};

/* One tile. */

void tl_finish_sums(const float *sums, int rows, int columns, float *c, int64_t c_stride,
                    const tl_epilogue *epilogue, int64_t row, int64_t column) {
    tl_epilogue part = tl_epilogue_at(epilogue, row, column);
    int j = 0;
    for (; j + TL_LANES <= columns; j += TL_LANES) {
        tl_vf bias = part.bias ? tl_vf_load(part.bias + j) : (tl_vf){0};
        for (int64_t r = 0; r < rows; r++) {
            tl_vf sum = tl_vf_load(sums + r * TL_PANEL_WIDTH + j) + bias;
            if (part.residual) sum += tl_vf_load(part.residual + r * part.residual_stride + j);
            tl_vf_store(c + r * c_stride + j, sum);
        }
    }
    if (j < columns) {
        int count = columns - j;
        tl_vf bias = part.bias ? tl_vf_load_first(part.bias + j, count) : (tl_vf){0};
        for (int64_t r = 0; r < rows; r++) {
            tl_vf sum = tl_vf_load(sums + r * TL_PANEL_WIDTH + j) + bias;
            if (part.residual)
                sum += tl_vf_load_first(part.residual + r * part.residual_stride + j, count);
            tl_vf_store_first(c + r * c_stride + j, sum, count);
        }
    }
    if (part.activation.kind != TL_ACTIVATION_NONE)
        tl_activate_rows(&part.activation, c, c_stride, rows, columns);
}

/* Draws in the lines that finishing a tile will touch. */
TL_INLINE void prefetch_ends(const tl_panel_pass *pass, int rows, int64_t row) {
    const tl_epilogue *epilogue = &pass->epilogue;
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        TL_UNROLL
        for (int64_t j = 0; j < TL_PANEL_WIDTH; j += TL_LINE_FLOATS) {
            int64_t column = pass->column + TL_MIN(j, pass->columns - 1);
            tl_claim_line(
                tl_floats_after(pass->gemm->c, (row + r) * pass->gemm->c_stride + column));
            if (epilogue->residual)
                tl_fetch_line(tl_floats_after(epilogue->residual,
                                              (row + r) * epilogue->residual_stride + column));
        }
    }
}

TL_INLINE void multiply_tile(tl_panel_pass *pass, int rows, int vectors, int64_t row) {
    tl_tile tile;
    const float *a[TL_TILE_ROWS];
    tl_start_pass_tile(pass, rows, row, &tile, a);
    if (pass->depth >= DEPTH_TO_PREFETCH_C) prefetch_ends(pass, rows, row);
    /* A low tile needs all of the cache's bandwidth for its own panel. */
    tl_lookahead ahead = pass->ahead;
    tl_tile_accumulate(&tile, rows, vectors, a, pass->panel, pass->depth,
                       2 * rows > TL_TILE_ROWS ? &ahead : NULL);
    pass->ahead.at = ahead.at;
    tl_finish_pass_tile(pass, rows, vectors, row, &tile);
}

/* The height must be a constant for the sums to stay in registers, so each height has a function.
 */
typedef void tile_fn(tl_panel_pass *pass, int64_t row);

#define DEFINE_TILE(rows)                                                                          \
    static void tile_of_##rows(tl_panel_pass *pass, int64_t row) {                                 \
        multiply_tile(pass, rows, TL_TILE_VECTORS, row);                                           \
    }
TL_EACH_TILE_HEIGHT(DEFINE_TILE)
#define NAME_TILE(rows) tile_of_##rows,
static tile_fn *const tiles[] = {NULL, TL_EACH_TILE_HEIGHT(NAME_TILE)};

/* For a last panel that is at most half full. */
static void narrow_tile(tl_panel_pass *pass, int64_t row) {
    multiply_tile(pass, TL_TILE_ROWS, TL_TILE_VECTORS / 2, row);
}

/* One panel. */

void tl_multiply_panel(tl_panel_pass *pass, int64_t first, int64_t end) {
    tile_fn *whole = pass->columns <= TL_PANEL_WIDTH / 2 ? narrow_tile : tiles[TL_TILE_ROWS];
    /* A costly activation waits on its own intermediate results, and one tile has too few vectors
     * to work on meanwhile. So it is applied to all of the panel's rows afterwards.
     */
    tl_activation activation = pass->epilogue.activation;
    bool is_costly = activation.kind > TL_ACTIVATION_CLAMP;
    if (is_costly) pass->epilogue.activation.kind = TL_ACTIVATION_NONE;
    int64_t row = first, left = tl_rows_in_low_tiles(end - first);
    for (; row < end - left; row += TL_TILE_ROWS) whole(pass, row);
    for (int64_t rows; left > 0; row += rows, left -= rows) {
        rows = tl_next_low_tile(left);
        tiles[rows](pass, row);
    }
    if (!is_costly) return;
    const tl_gemm *gemm = pass->gemm;
    pass->epilogue.activation = activation;
    tl_activate_rows(&activation, gemm->c + first * gemm->c_stride + pass->column, gemm->c_stride,
                     end - first, pass->columns);
}

/* The whole product: for each block of A that fits L2, each pass, and in it each panel. */

/* Over a small B, a few tiles' worth, so that the block of A stays in L1. */
static int64_t rows_in_block(const tl_gemm *gemm, int64_t depth) {
    enum { TILES_OVER_SMALL_B = 4 };
    if (gemm->k * gemm->n <= TL_SMALL_B) return (int64_t)TILES_OVER_SMALL_B * TL_TILE_ROWS;
    return tl_even_part(gemm->m, tl_block_of_a() / depth, TL_TILE_ROWS);
}

/* The tiles that cover `rows` rows share the fetching of the next panel evenly. */
static uintptr_t lookahead_stride(int64_t rows, int64_t panel_row_bytes) {
    enum { MOST_BYTES_AHEAD = 128 };
    int64_t fetching_tiles = TL_MAX((rows + TL_TILE_ROWS / 2 - 1) / TL_TILE_ROWS, 1);
    return (uintptr_t)TL_MIN(MOST_BYTES_AHEAD,
                             tl_ceil_div(TL_DEPTH_UNROLL * panel_row_bytes, fetching_tiles));
}

TL_INLINE void widen_rows(tl_packing packing, tl_strip_panel panel, int64_t k, int64_t depth,
                          float *room) {
    for (int64_t row = 0; row < depth; row++) {
        TL_UNROLL
        for (int64_t v = 0; v < TL_TILE_VECTORS; v++)
            tl_vf_store(room + row * TL_PANEL_WIDTH + v * TL_LANES,
                        tl_load_halves(packing, &panel, v, k + row));
    }
}

/* Points the pass at its panel from row `k` on, which is widened into `room` if it is in 16 bits.
 * Returns where those rows are stored. */
static const void *read_packed_panel(tl_panel_pass *pass, int64_t k, float *room) {
    const tl_gemm *gemm = pass->gemm;
    if (gemm->packing == TL_PACKED_FLOAT32)
        return pass->panel = tl_packed_panel(gemm, pass->column) + k * TL_PANEL_WIDTH;
    tl_strip_panel panel = tl_panel_of_strips(gemm, pass->column);
    if (gemm->packing == TL_PACKED_BFLOAT16)
        widen_rows(TL_PACKED_BFLOAT16, panel, k, pass->depth, room);
    else widen_rows(TL_PACKED_FLOAT16, panel, k, pass->depth, room);
    pass->panel = room;
    return (const uint16_t *)panel.strip + k * TL_STRIP_WIDTH;
}

void tl_multiply_packed(const tl_gemm *gemm) {
    _Alignas(64) float room[TL_STACK_DEPTH * TL_PANEL_WIDTH];
    int64_t deepest = 2 * gemm->m <= TL_TILE_ROWS ? 2 * PACKED_DEPTH : PACKED_DEPTH;
    if (gemm->packing != TL_PACKED_FLOAT32) deepest = TL_STACK_DEPTH;
    int64_t most_depth = tl_even_part(gemm->k, deepest, TL_DEPTH_UNROLL);
    int64_t block_rows = rows_in_block(gemm, most_depth);
    int64_t last_column = (gemm->n - 1) / TL_PANEL_WIDTH * TL_PANEL_WIDTH;
    int64_t packed_rows = gemm->k + gemm->unused_rows;
    int64_t row_bytes = TL_PANEL_ROW_BYTES / (gemm->packing == TL_PACKED_FLOAT32 ? 1 : 2);
    int64_t to_next_panel = (gemm->backwards ? -packed_rows : packed_rows) * row_bytes;
    for (int64_t row = 0; row < gemm->m; row += block_rows) {
        int64_t end = TL_MIN(row + block_rows, gemm->m);
        uintptr_t stride = lookahead_stride(end - row, row_bytes);
        for (int64_t k = 0; k < gemm->k; k += most_depth) {
            tl_panel_pass pass = tl_start_pass(gemm, k, most_depth);
            for (int64_t done = 0; done < gemm->n; done += TL_PANEL_WIDTH) {
                int64_t column = gemm->backwards ? last_column - done : done;
                tl_move_to_panel(&pass, column);
                const void *rows = read_packed_panel(&pass, k, room);
                /* A single tile fetches ahead only if B comes from beyond L2. */
                pass.ahead = (tl_lookahead){(uintptr_t)pass.panel, 0};
                int64_t to_next = to_next_panel;
                if (done + TL_PANEL_WIDTH >= gemm->n && k + most_depth < gemm->k)
                    to_next = most_depth * row_bytes - done * to_next_panel;
                else if (done + TL_PANEL_WIDTH >= gemm->n) to_next -= k * row_bytes;
                if (end - row > TL_TILE_ROWS || gemm->k * gemm->n > 2 * tl_l2_floats)
                    pass.ahead = (tl_lookahead){(uintptr_t)rows + (uintptr_t)to_next, stride};
                tl_multiply_panel(&pass, row, end);
            }
        }
    }
}

void tl_multiply_packing(const tl_gemm *gemm) {
    _Alignas(64) float room[TL_STACK_DEPTH * TL_PANEL_WIDTH];
    int64_t most_depth = tl_even_part(gemm->k, TL_STACK_DEPTH, TL_DEPTH_UNROLL);
    int64_t block_rows = tl_even_part(gemm->m, tl_block_of_a() / most_depth, TL_TILE_ROWS);
    for (int64_t row = 0; row < gemm->m; row += block_rows)
        for (int64_t k = 0; k < gemm->k; k += most_depth) {
            tl_panel_pass pass = tl_start_pass(gemm, k, most_depth);
            for (int64_t column = 0; column < gemm->n; column += TL_PANEL_WIDTH) {
                tl_move_to_panel(&pass, column);
                tl_pack_for_pass(&pass, k, room);
                tl_multiply_panel(&pass, row, TL_MIN(row + block_rows, gemm->m));
            }
        }
}
