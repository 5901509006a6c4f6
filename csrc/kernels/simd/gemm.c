/* A matrix product on one thread: packing B, and choosing one of five ways to multiply.
 *
 *   B                       A                 way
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

/* Whether the floats, which are whole vectors, come back from the packing bit for bit. */
static bool store_as(void *packed, tl_packing packing, const float *floats, int64_t count) {
    static const tl_dtype dtypes[] = {[TL_PACKED_FLOAT32] = TL_FLOAT32,
                                      [TL_PACKED_BFLOAT16] = TL_BFLOAT16,
                                      [TL_PACKED_FLOAT16] = TL_FLOAT16};
    TL_FOR_THIS_ISA(tl_caster).run(packed, dtypes[packing], floats, TL_FLOAT32, count);
    tl_vi changed = {0};
    for (int64_t i = 0; packing != TL_PACKED_FLOAT32 && i < count; i += TL_LANES)
        changed |= (tl_vi)tl_load_packed(packing, packed, i) != (tl_vi)tl_vf_load(floats + i);
    return !tl_vi_any(changed);
}

static bool pack_as(void *packed, tl_packing packing, const tl_matrix *b, float scale, int64_t k,
                    int64_t n) {
    _Alignas(64) float room[TL_STACK_DEPTH * TL_PANEL_WIDTH];
    char *to = packed;
    for (int64_t j = 0; j < n; j += TL_PANEL_WIDTH)
        for (int64_t row = 0; row < k; row += TL_STACK_DEPTH) {
            int64_t depth = TL_MIN(k - row, TL_STACK_DEPTH), count = depth * TL_PANEL_WIDTH;
            tl_pack_panel(room, b->data + row * b->row_stride + j * b->column_stride, b->row_stride,
                          b->column_stride, depth, (int)TL_MIN(n - j, TL_PANEL_WIDTH));
            for (int64_t i = 0; scale != 1 && i < count; i++) room[i] *= scale;
            if (!store_as(to, packing, room, count)) return false;
            to += count * tl_packed_size(packing);
        }
    return true;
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
    .tile_rows = TL_TILE_ROWS, .panel_width = TL_PANEL_WIDTH, .pack = pack, .pack_as = pack_as, .multiply = multiply};
