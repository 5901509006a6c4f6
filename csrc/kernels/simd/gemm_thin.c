/* Matrix products with very few rows of A. Each element of B is used about once, so the time goes
 * to reading B, and these ways read it as it lies instead of packing it. */
#include "kernels/simd/gemm_pass.h"
#include "kernels/simd/statistics.h"
#include "kernels/vector_product.h"

/* Rows of B in one pass. */
enum { IN_PLACE_DEPTH = 32, DOT_DEPTH = 4096 };
/* Rows of B that are read side by side, and the fewest columns for which that pays. */
enum { STREAMS = 8, SHORTEST_STREAM = 128 };

/* One row of A, and a packed B. */

enum { PANELS_AT_ONCE = 4, ROW_WIDTH = PANELS_AT_ONCE * TL_PANEL_WIDTH, FIRST_OF_A_ROW = 512 };

/* Long sums are taken in parts, which keeps their rounding errors small. */
TL_INLINE void multiply_row_by_panels(tl_vf *totals, const tl_gemm *gemm, tl_packing packing,
                                      int64_t column) {
    enum { VECTORS = PANELS_AT_ONCE * TL_TILE_VECTORS, LONGEST_SUM = 128 };
    const float *a = gemm->a, *panels[PANELS_AT_ONCE];
    tl_strip_panel strips[PANELS_AT_ONCE];
    int64_t depth = gemm->k, last_panel = (gemm->n - 1) / TL_PANEL_WIDTH * TL_PANEL_WIDTH;
    TL_UNROLL
    for (int64_t i = 0; i < PANELS_AT_ONCE; i++) {
        /* Past the end the last panel is read again, and its sums are dropped. */
        int64_t first = TL_MIN(column + i * TL_PANEL_WIDTH, last_panel);
        if (packing == TL_PACKED_FLOAT32) panels[i] = tl_packed_panel(gemm, first);
        else strips[i] = tl_panel_of_strips(gemm, first);
    }
    TL_UNROLL
    for (int i = 0; i < VECTORS; i++) totals[i] = (tl_vf){0};
    for (int64_t begin = 0; begin < depth; begin += LONGEST_SUM) {
        tl_vf sums[VECTORS] = {0};
        for (int64_t k = begin; k < TL_MIN(begin + LONGEST_SUM, depth); k++) {
            tl_vf x = tl_vf_splat(a[k]);
            TL_UNROLL
            for (int64_t i = 0; i < VECTORS; i++) {
                int64_t panel = i / TL_TILE_VECTORS, v = i % TL_TILE_VECTORS;
                tl_vf b = packing == TL_PACKED_FLOAT32
                              ? tl_vf_load(panels[panel] + k * TL_PANEL_WIDTH + v * TL_LANES)
                              : tl_load_halves(packing, &strips[panel], v, k);
                sums[i] = tl_vf_fma(x, b, sums[i]);
            }
        }
        TL_UNROLL
        for (int i = 0; i < VECTORS; i++) totals[i] += sums[i];
    }
}

/* One row waits for B, which comes faster as several streams. */
void tl_multiply_packed_by_row(const tl_gemm *gemm) {
    tl_epilogue epilogue = gemm->epilogue;
    epilogue.activation.kind = TL_ACTIVATION_NONE;
    int64_t last_panel = (gemm->n - 1) / TL_PANEL_WIDTH * TL_PANEL_WIDTH;
    /* The row and the residual may be in another core's cache, as in a recurrent layer. */
    for (int64_t k = 0; k < TL_MIN(gemm->k, FIRST_OF_A_ROW); k += TL_LINE_FLOATS)
        tl_fetch_line(tl_floats_after(gemm->a, k));
    for (int64_t done = 0; done < gemm->n; done += ROW_WIDTH) {
        int64_t column = gemm->backwards ? last_panel / ROW_WIDTH * ROW_WIDTH - done : done;
        for (int64_t at = 0; epilogue.residual && at < ROW_WIDTH; at += TL_LINE_FLOATS)
            tl_fetch_line(tl_floats_after(epilogue.residual, column + at));
        tl_vf sums[ROW_WIDTH / TL_LANES];
        if (gemm->packing == TL_PACKED_FLOAT32)
            multiply_row_by_panels(sums, gemm, TL_PACKED_FLOAT32, column);
        else if (gemm->packing == TL_PACKED_BFLOAT16)
            multiply_row_by_panels(sums, gemm, TL_PACKED_BFLOAT16, column);
        else multiply_row_by_panels(sums, gemm, TL_PACKED_FLOAT16, column);
        if (column + ROW_WIDTH > gemm->n) {
            tl_finish_sums((const float *)sums, 1, (int)(gemm->n - column), gemm->c + column, 0,
                           &epilogue, 0, column);
            continue;
        }
        TL_UNROLL
        for (int64_t at = 0; at < ROW_WIDTH; at += TL_LANES) {
            tl_vf sum = sums[at / TL_LANES];
            if (epilogue.bias) sum += tl_vf_load(epilogue.bias + column + at);
            if (epilogue.residual) sum += tl_vf_load(epilogue.residual + column + at);
            tl_vf_store(gemm->c + column + at, sum);
        }
    }
    if (gemm->epilogue.activation.kind != TL_ACTIVATION_NONE)
        tl_activate_rows(&gemm->epilogue.activation, gemm->c, 0, 1, gemm->n);
}

/* Few rows of A, and a B whose rows are contiguous. */

TL_INLINE void multiply_tile_in_place(const tl_panel_pass *pass, int rows, int64_t row) {
    tl_tile tile;
    const float *a[TL_TILE_ROWS];
    tl_start_pass_tile(pass, rows, row, &tile, a);
    int64_t stride = pass->gemm->b.row_stride;
    int sets = tl_tile_sets(rows);
    int64_t k = 0;
    for (; k + sets <= pass->depth; k += sets) {
        TL_UNROLL
        for (int set = 0; set < sets; set++)
            tl_tile_add_term(&tile, rows, TL_TILE_VECTORS, set, a, k + set,
                             pass->panel + (k + set) * stride);
    }
    for (; k < pass->depth; k++)
        tl_tile_add_term(&tile, rows, TL_TILE_VECTORS, 0, a, k, pass->panel + k * stride);
    tl_finish_pass_tile(pass, rows, TL_TILE_VECTORS, row, &tile);
}

TL_INLINE void add_rows(float *sums, const float *a, const float *b, int64_t stride, int rows,
                        int64_t columns) {
    tl_vf factors[STREAMS];
    TL_UNROLL
    for (int r = 0; r < rows; r++) factors[r] = tl_vf_splat(a[r]);
    TL_FOR_VECTORS(columns, {
        tl_vf sum = tl_vf_load(sums + at);
        TL_UNROLL
        for (int r = 0; r < rows; r++)
            sum = tl_vf_fma(factors[r], tl_load_lanes(b + r * stride + at, lanes), sum);
        tl_vf_store(sums + at, sum);
    });
}

/* One row of A waits for a wide B, which comes fastest as a few long streams. */
static void multiply_row_in_streams(const tl_gemm *gemm) {
    enum { WIDEST = 2048, LONGEST_SUM = 128 };
    _Alignas(64) float sums[WIDEST];
    int64_t stride = gemm->b.row_stride, width = tl_even_part(gemm->n, WIDEST, TL_PANEL_WIDTH);
    width = TL_MIN(width, WIDEST);
    for (int64_t column = 0; column < gemm->n; column += width) {
        int64_t columns = TL_MIN(gemm->n - column, width);
        for (int64_t begin = 0; begin < gemm->k; begin += LONGEST_SUM) {
            int64_t k = begin, end = TL_MIN(begin + LONGEST_SUM, gemm->k);
            memset(sums, 0, (size_t)tl_round_up(columns, TL_LANES) * sizeof *sums);
            for (; k + STREAMS <= end; k += STREAMS)
                add_rows(sums, gemm->a + k, tl_element_of_b(gemm, k, column), stride, STREAMS,
                         columns);
            for (; k < end; k++)
                add_rows(sums, gemm->a + k, tl_element_of_b(gemm, k, column), stride, 1, columns);
            tl_epilogue epilogue = tl_epilogue_of_pass(gemm, begin, end);
            tl_finish_sums(sums, 1, (int)columns, gemm->c + column, 0, &epilogue, 0, column);
        }
    }
}

void tl_multiply_in_place(const tl_gemm *gemm) {
    if (gemm->m == 1 && gemm->n >= SHORTEST_STREAM && gemm->k * gemm->n > TL_SMALL_B) {
        multiply_row_in_streams(gemm);
        return;
    }
    _Alignas(64) float room[TL_STACK_DEPTH * TL_PANEL_WIDTH];
    /* From beyond L2, only a few rows at a time are streams that the processor can follow. */
    int64_t most_depth = gemm->k * gemm->n <= TL_SMALL_B ? TL_STACK_DEPTH : IN_PLACE_DEPTH;
    for (int64_t k = 0; k < gemm->k; k += most_depth) {
        tl_panel_pass pass = tl_start_pass(gemm, k, most_depth);
        for (int64_t column = 0; column < gemm->n; column += TL_PANEL_WIDTH) {
            tl_move_to_panel(&pass, column);
            if (pass.columns < TL_PANEL_WIDTH) {
                tl_pack_for_pass(&pass, k, room);
                tl_multiply_panel(&pass, 0, gemm->m);
                continue;
            }
            pass.panel = tl_element_of_b(gemm, k, column);
            int64_t row = 0;
            for (; row + 2 <= gemm->m; row += 2) multiply_tile_in_place(&pass, 2, row);
            if (row < gemm->m) multiply_tile_in_place(&pass, 1, row);
        }
    }
}

/* Few rows of A or few columns of B, and a B whose columns are contiguous: dot products. */

/* Sets sums[r * TL_PANEL_WIDTH + j] to the dot product of a[r] and b[j], for one row or two. There
 * are two sets of partial sums: one for each row, or for a single row's even and odd vectors. */
TL_INLINE void dot_block(float *sums, int rows, const float *const *a, const float *const *b,
                         int64_t depth) {
    enum { SETS = 2 };
    tl_vf parts[SETS][TL_DOTS_AT_ONCE] = {0};
    int64_t k = 0;
    int64_t stride = (int64_t)TL_LANES * (SETS / rows);
    for (; k + stride <= depth; k += stride) {
        TL_UNROLL
        for (int set = 0; set < SETS; set++) {
            int64_t at = k + (int64_t)(set / rows) * TL_LANES;
            tl_vf x = tl_vf_load(a[set % rows] + at);
            TL_UNROLL
            for (int j = 0; j < TL_DOTS_AT_ONCE; j++)
                parts[set][j] = tl_vf_fma(x, tl_vf_load(b[j] + at), parts[set][j]);
        }
    }
    for (; k < depth; k += TL_LANES) {
        int count = (int)TL_MIN(depth - k, TL_LANES);
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            tl_vf x = tl_vf_load_first(a[r] + k, count);
            TL_UNROLL
            for (int j = 0; j < TL_DOTS_AT_ONCE; j++)
                parts[r][j] = tl_vf_fma(x, tl_vf_load_first(b[j] + k, count), parts[r][j]);
        }
    }
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        TL_UNROLL
        for (int j = 0; j < TL_DOTS_AT_ONCE; j++)
            sums[r * TL_PANEL_WIDTH + j] =
                tl_vf_sum(rows == 1 ? parts[0][j] + parts[1][j] : parts[r][j]);
    }
}

static void dot_tile(const tl_panel_pass *pass, int64_t k, int64_t row, int rows) {
    const tl_gemm *gemm = pass->gemm;
    _Alignas(64) float sums[TL_TILE_ROWS * TL_PANEL_WIDTH];
    if (pass->columns < TL_PANEL_WIDTH) memset(sums, 0, (size_t)rows * TL_PANEL_ROW_BYTES);
    /* A block would repeat the last column, which costs more than taking so few one by one. */
    bool are_few = gemm->m == 1 && pass->columns <= TL_DOTS_AT_ONCE / 2;
    if (are_few)
        TL_FOR_THIS_ISA(tl_vector_products)
            .by_columns(sums, pass->a, tl_element_of_b(gemm, k, pass->column), pass->depth,
                        pass->columns, gemm->b.column_stride);
    for (int j = 0; !are_few && j < pass->columns; j += TL_DOTS_AT_ONCE) {
        const float *b[TL_DOTS_AT_ONCE];
        for (int i = 0; i < TL_DOTS_AT_ONCE; i++)
            b[i] = tl_element_of_b(gemm, k, pass->column + TL_MIN(j + i, pass->columns - 1));
        const float *a = pass->a + row * gemm->a_stride;
        int64_t r = 0;
        for (; r + 2 <= rows; r += 2, a += 2 * gemm->a_stride)
            dot_block(sums + r * TL_PANEL_WIDTH + j, 2, (const float *[]){a, a + gemm->a_stride}, b,
                      pass->depth);
        if (r < rows) dot_block(sums + r * TL_PANEL_WIDTH + j, 1, &a, b, pass->depth);
    }
    tl_finish_sums(sums, rows, pass->columns, gemm->c + row * gemm->c_stride + pass->column,
                   gemm->c_stride, &pass->epilogue, row, pass->column);
}

void tl_multiply_by_dots(const tl_gemm *gemm) {
    for (int64_t k = 0; k < gemm->k; k += DOT_DEPTH) {
        tl_panel_pass pass = tl_start_pass(gemm, k, DOT_DEPTH);
        for (int64_t column = 0; column < gemm->n; column += TL_PANEL_WIDTH) {
            tl_move_to_panel(&pass, column);
            for (int64_t row = 0; row < gemm->m; row += TL_TILE_ROWS)
                dot_tile(&pass, k, row, (int)TL_MIN(gemm->m - row, TL_TILE_ROWS));
        }
    }
}
