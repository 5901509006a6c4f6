/* A matrix product on one thread: packing B, and choosing one of six ways to multiply.
 *
 *   B                       A                 way
 *   int8 or int4            any               integers: rounds A too
 *   packed beforehand       one row           packed_by_row: several panels at once
 *   packed beforehand       more rows         packed: register tiles
 *   contiguous columns      a few rows        by_dots: dot products (also for a few columns of B)
 *   contiguous rows         a few rows        in_place: low tiles that read B where it lies
 *   anything else                             packing: tiles, packing each panel as it is needed */
#include "kernels/move.h"
#include "kernels/simd/gemm_pass.h"

/* With more rows of A than these, packing B pays. */
enum { MOST_ROWS_IN_PLACE = 4, MOST_DOT_ROWS = 6 };

void tl_pack_panel(float *panel, const float *from, int64_t row_stride, int64_t column_stride,
                   int64_t depth, int columns) {
    if (column_stride == 1 && columns == TL_PANEL_WIDTH) {
        for (int64_t k = 0; k < depth; k++) {
            TL_UNROLL
            for (int j = 0; j < TL_PANEL_WIDTH; j += TL_LANES)
                tl_vf_store(panel + k * TL_PANEL_WIDTH + j, tl_vf_load(from + k * row_stride + j));
        }
        return;
    }
    if (depth == 0) return;
    if (columns < TL_PANEL_WIDTH) memset(panel, 0, (size_t)depth * TL_PANEL_ROW_BYTES);
    const int64_t size = sizeof(float);
    tl_mover(size)((char *)panel, (tl_plane){size, TL_PANEL_ROW_BYTES}, (const char *)from,
                   (tl_plane){column_stride * size, row_stride * size}, columns, depth);
}

static void pack(float *packed, const tl_matrix *b, int64_t k, int64_t n) {
    for (int64_t j = 0; j < n; j += TL_PANEL_WIDTH)
        tl_pack_panel(packed + j * k, b->data + j * b->column_stride, b->row_stride,
                      b->column_stride, k, (int)TL_MIN(n - j, TL_PANEL_WIDTH));
}

/* With k = 0 the sums are zero, and C is what the epilogue makes of that. */
static void multiply_nothing(const tl_gemm *gemm) {
    tl_panel_pass pass = tl_start_pass(gemm, 0, 0);
    for (int64_t column = 0; column < gemm->n; column += TL_PANEL_WIDTH) {
        tl_move_to_panel(&pass, column);
        tl_multiply_panel(&pass, 0, gemm->m);
    }
}

static void multiply(const tl_gemm *gemm) {
    if (gemm->m == 0 || gemm->n == 0) return;
    if (gemm->k == 0) {
        multiply_nothing(gemm);
    } else if (tl_is_integer_packing(gemm->packing)) {
        tl_multiply_integers(gemm);
    } else if (gemm->packed_b && gemm->m == 1) {
        tl_multiply_packed_by_row(gemm);
    } else if (gemm->packed_b) {
        tl_multiply_packed(gemm);
    } else if (gemm->b.row_stride == 1 && gemm->k >= TL_LANES &&
               (gemm->m <= MOST_DOT_ROWS || gemm->n <= TL_DOTS_AT_ONCE)) {
        tl_multiply_by_dots(gemm);
    } else if (gemm->b.column_stride == 1 && gemm->m <= MOST_ROWS_IN_PLACE) {
        tl_multiply_in_place(gemm);
    } else {
        tl_multiply_packing(gemm);
    }
}

const tl_gemm_kernels TL_FOR_THIS_ISA(tl_gemms) = {
    .tile_rows = TL_TILE_ROWS, .panel_width = TL_PANEL_WIDTH, .pack = pack, .multiply = multiply};
