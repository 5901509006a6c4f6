/* What the ways of multiplying share. gemm.c chooses among them.
 *
 * B's k rows are taken in passes, so that what is being read stays in the cache. A pass multiplies
 * `depth` columns of A by as many rows of B, one panel of B after another, and adds that to C:
 *
 *            A                     B                         C
 *      | . . X X . . |     | .  .  .  . |             | .  T  .  . |   T: one tile
 *      | . . X X . . |  x  | x  P  x  x | depth   =   | .  t  .  . |   P: the pass's panel
 *      | . . X X . . |     | .  .  .  . |             | .  t  .  . |
 *
 * The first pass adds the bias and the residual, and the last applies the activation. */
#ifndef TL_KERNELS_SIMD_GEMM_PASS_H
#define TL_KERNELS_SIMD_GEMM_PASS_H

#include "kernels/simd/strips.h"

enum {
    TL_PANEL_ROW_BYTES = TL_PANEL_WIDTH * sizeof(float),
    /* The depth of a panel that is packed on the stack. */
    TL_STACK_DEPTH = 24 * 1024 / TL_PANEL_ROW_BYTES,
    /* The floats of a B that easily stays in L2 as a whole. */
    TL_SMALL_B = 32 * 1024,
    /* The columns of B whose dot products are taken together. */
    TL_DOTS_AT_ONCE = 4,
};

/* One pass over some rows of B, at one of its panels. */
typedef struct tl_panel_pass {
    const tl_gemm *gemm;
    const float *a; /* at the pass's first column */
    int64_t depth;
    tl_epilogue epilogue;
    const float *panel;
    int64_t column; /* the panel's first */
    int columns;    /* fewer than TL_PANEL_WIDTH only in the last panel */
    tl_lookahead ahead;
} tl_panel_pass;

/* The epilogue of the pass over rows [begin, end) of B. The residual goes in first, since it may be
 * C. */
static inline tl_epilogue tl_epilogue_of_pass(const tl_gemm *gemm, int64_t begin, int64_t end) {
    tl_epilogue pass = gemm->epilogue;
    if (begin > 0) {
        pass.bias = NULL;
        pass.residual = gemm->c;
        pass.residual_stride = gemm->c_stride;
    }
    if (end < gemm->k) pass.activation.kind = TL_ACTIVATION_NONE;
    return pass;
}

static inline tl_panel_pass tl_start_pass(const tl_gemm *gemm, int64_t begin, int64_t most_depth) {
    int64_t depth = TL_MIN(most_depth, gemm->k - begin);
    return (tl_panel_pass){.gemm = gemm,
                           .a = gemm->a + begin,
                           .depth = depth,
                           .epilogue = tl_epilogue_of_pass(gemm, begin, begin + depth)};
}

/* The caller then points `panel` at it. */
static inline void tl_move_to_panel(tl_panel_pass *pass, int64_t column) {
    pass->column = column;
    pass->columns = (int)TL_MIN(pass->gemm->n - column, TL_PANEL_WIDTH);
}

/* Also points a[0..rows) at the rows of A from `row` on. */
TL_INLINE void tl_start_pass_tile(const tl_panel_pass *pass, int rows, int64_t row, tl_tile *tile,
                                  const float **a) {
    TL_UNROLL
    for (int r = 0; r < rows; r++) a[r] = pass->a + (row + r) * pass->gemm->a_stride;
    tl_tile_start(tile);
}

TL_INLINE void tl_finish_pass_tile(const tl_panel_pass *pass, int rows, int vectors, int64_t row,
                                   tl_tile *tile) {
    const tl_gemm *gemm = pass->gemm;
    tl_tile_finish(tile, rows, vectors, pass->columns,
                   gemm->c + row * gemm->c_stride + pass->column, gemm->c_stride, &pass->epilogue,
                   row, pass->column);
}

/* Copies `depth` rows of `columns` columns into a panel, whose other columns become zero. */
#define tl_pack_panel TL_FOR_THIS_ISA(tl_pack_panel)
void tl_pack_panel(float *panel, const float *from, int64_t row_stride, int64_t column_stride,
                   int64_t depth, int columns);

static inline const float *tl_element_of_b(const tl_gemm *gemm, int64_t row, int64_t column) {
    return gemm->b.data + row * gemm->b.row_stride + column * gemm->b.column_stride;
}

/* Packs rows of the pass's panel, from row `k` of B on, into `room`. */
static inline void tl_pack_for_pass(tl_panel_pass *pass, int64_t k, float *room) {
    const tl_gemm *gemm = pass->gemm;
    tl_pack_panel(room, tl_element_of_b(gemm, k, pass->column), gemm->b.row_stride,
                  gemm->b.column_stride, pass->depth, pass->columns);
    pass->panel = room;
    pass->ahead = (tl_lookahead){(uintptr_t)room, 0};
}

/* Multiplies rows [first, end) of A by the pass's panel, a tile at a time. */
#define tl_multiply_panel TL_FOR_THIS_ISA(tl_multiply_panel)
void tl_multiply_panel(tl_panel_pass *pass, int64_t first, int64_t end);

/* The size of the fewest equal parts of at most about `most`, as a multiple of `unit`. */
static inline int64_t tl_even_part(int64_t total, int64_t most, int64_t unit) {
    return total <= most ? total : tl_round_up(tl_ceil_div(total, tl_ceil_div(total, most)), unit);
}

/* The ways, for a product that is not empty. The first is in gemm_integers.c, the next two are in
 * gemm_tiles.c, and the others in gemm_thin.c. */
#define tl_multiply_integers TL_FOR_THIS_ISA(tl_multiply_integers)
void tl_multiply_integers(const tl_gemm *gemm);
#define tl_multiply_packed TL_FOR_THIS_ISA(tl_multiply_packed)
void tl_multiply_packed(const tl_gemm *gemm);
#define tl_multiply_packing TL_FOR_THIS_ISA(tl_multiply_packing)
void tl_multiply_packing(const tl_gemm *gemm);
#define tl_multiply_packed_by_row TL_FOR_THIS_ISA(tl_multiply_packed_by_row)
void tl_multiply_packed_by_row(const tl_gemm *gemm);
#define tl_multiply_in_place TL_FOR_THIS_ISA(tl_multiply_in_place)
void tl_multiply_in_place(const tl_gemm *gemm);
#define tl_multiply_by_dots TL_FOR_THIS_ISA(tl_multiply_by_dots)
void tl_multiply_by_dots(const tl_gemm *gemm);

#endif
