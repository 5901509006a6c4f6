/* The register tile of every matrix product and convolution: a few rows of C by one panel of B.
 *
 * `rows` and `vectors` must be compile-time constants where these are inlined, so that the sums
 * stay in registers. A kernel starts a tile, accumulates once (or once for each tap of a
 * convolution, with other row pointers and the next rows of the panel) and finishes it. */
#ifndef TL_KERNELS_SIMD_TILE_H
#define TL_KERNELS_SIMD_TILE_H

#include "kernels/gemm.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/prefetch.h"

#if TL_LANES == 16
#define TL_TILE_ROWS 8
#define TL_TILE_VECTORS 2
#define TL_EACH_TILE_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)
#else
#define TL_TILE_ROWS 6
#define TL_TILE_VECTORS (TL_VEC_REGISTERS / 8)
#define TL_EACH_TILE_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
#endif

enum { TL_PANEL_WIDTH = TL_TILE_VECTORS * TL_LANES, TL_DEPTH_UNROLL = 4 };

typedef struct tl_tile {
    tl_vf sums[TL_TILE_ROWS][TL_TILE_VECTORS];
} tl_tile;

/* Memory to draw into the cache meanwhile: every TL_DEPTH_UNROLL rows of the panel, two lines at
 * `at`, which then moves on by `stride` bytes. It may run past any buffer. */
typedef struct tl_lookahead {
    uintptr_t at, stride;
} tl_lookahead;

/* A low tile has too few sums to hide the latency of adding, so successive terms take turns with
 * several sets of them. */
TL_INLINE int tl_tile_sets(int rows) { return rows == 1 ? 4 : 2 * rows <= TL_TILE_ROWS ? 2 : 1; }

/* How many of so many rows are left over by the whole tiles. A very low tile waits for the panel,
 * so it shares the rows of the tile before. */
TL_INLINE int64_t tl_rows_in_low_tiles(int64_t rows) {
    enum { LOWEST_GOOD_TILE = 3 };
    int64_t left = (int64_t)((uint64_t)rows % TL_TILE_ROWS);
    return left > 0 && left < LOWEST_GOOD_TILE && rows > TL_TILE_ROWS ? left + TL_TILE_ROWS : left;
}

TL_INLINE int64_t tl_next_low_tile(int64_t left) { return left > TL_TILE_ROWS ? left / 2 : left; }

TL_INLINE void tl_tile_start(tl_tile *tile) {
    TL_UNROLL
    for (int r = 0; r < TL_TILE_ROWS; r++) {
        TL_UNROLL
        for (int v = 0; v < TL_TILE_VECTORS; v++) tile->sums[r][v] = (tl_vf){0};
    }
}

TL_INLINE void tl_tile_fma(tl_vf *sum, tl_vf a, tl_vf b) {
    /* With few registers to spare, gcc spills sums if it may pick the form and the order. */
#if defined(TL_VEC_NEON)
    __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(*sum) : "w"(a), "w"(b));
#elif defined(TL_VEC_AVX2)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(*sum) : "x"(a), "x"(b));
#else
    *sum = tl_vf_fma(a, b, *sum);
#endif
}

TL_INLINE void tl_tile_add_term(tl_tile *tile, int rows, int vectors, int set,
                                const float *const *a, int64_t k, const float *panel_row) {
    tl_vf b[TL_TILE_VECTORS];
    TL_UNROLL
    for (int v = 0; v < vectors; v++) b[v] = tl_vf_load(panel_row + (int64_t)v * TL_LANES);
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        tl_vf x = tl_vf_splat(a[r][k]);
        tl_vf *sums = tile->sums[set * rows + r];
        TL_UNROLL
        for (int v = 0; v < vectors; v++) tl_tile_fma(&sums[v], x, b[v]);
    }
}

/* Adds the product of `depth` elements from each of a[0..rows) and `depth` rows of the panel, of
 * which the first `vectors` vectors count. `ahead` may be NULL. */
TL_INLINE void tl_tile_accumulate(tl_tile *tile, int rows, int vectors, const float *const *a,
                                  const float *panel, int64_t depth, tl_lookahead *ahead) {
    int64_t k = 0;
    for (; k + TL_DEPTH_UNROLL <= depth; k += TL_DEPTH_UNROLL) {
        if (ahead) {
            tl_fetch_line_to_l2(ahead->at);
            tl_fetch_line_to_l2(ahead->at + TL_LINE_BYTES);
            ahead->at += ahead->stride;
        }
        TL_UNROLL
        for (int term = 0; term < TL_DEPTH_UNROLL; term++)
            tl_tile_add_term(tile, rows, vectors, term % tl_tile_sets(rows), a, k + term,
                             panel + (k + term) * TL_PANEL_WIDTH);
    }
    for (; k < depth; k++)
        tl_tile_add_term(tile, rows, vectors, 0, a, k, panel + k * TL_PANEL_WIDTH);
}

TL_INLINE void tl_tile_add(tl_tile *tile, int rows, int vectors, const float *from,
                           int64_t stride) {
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        TL_UNROLL
        for (int v = 0; v < vectors; v++)
            tile->sums[r][v] += tl_vf_load(from + r * stride + (int64_t)v * TL_LANES);
    }
}

/* The slow way to finish, from sums in memory with rows TL_PANEL_WIDTH apart. */
#define tl_finish_sums TL_FOR_THIS_ISA(tl_finish_sums)
void tl_finish_sums(const float *sums, int rows, int columns, float *c, int64_t c_stride,
                    const tl_epilogue *epilogue, int64_t row, int64_t column);

/* Stores the first `columns` columns at `c`, which is this row and column of the epilogue's C. */
TL_INLINE void tl_tile_finish(tl_tile *tile, int rows, int vectors, int columns, float *c,
                              int64_t c_stride, const tl_epilogue *epilogue, int64_t row,
                              int64_t column) {
    int sets = tl_tile_sets(rows);
    TL_UNROLL
    for (int set = 1; set < sets; set++) {
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            TL_UNROLL
            for (int v = 0; v < vectors; v++) tile->sums[r][v] += tile->sums[set * rows + r][v];
        }
    }
    if (columns < vectors * TL_LANES) {
        tl_vf sums[TL_TILE_ROWS][TL_TILE_VECTORS];
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            TL_UNROLL
            for (int v = 0; v < vectors; v++) sums[r][v] = tile->sums[r][v];
        }
        tl_finish_sums((const float *)sums, rows, columns, c, c_stride, epilogue, row, column);
        return;
    }
    if (epilogue->bias) tl_tile_add(tile, rows, vectors, epilogue->bias + column, 0);
    if (epilogue->residual)
        tl_tile_add(tile, rows, vectors,
                    epilogue->residual + row * epilogue->residual_stride + column,
                    epilogue->residual_stride);
    const tl_activation *activation = &epilogue->activation;
    if (activation->kind == TL_ACTIVATION_CLAMP) {
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            TL_UNROLL
            for (int v = 0; v < vectors; v++)
                tile->sums[r][v] = tl_vf_clamp(tile->sums[r][v], activation->low, activation->high);
        }
    }
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        TL_UNROLL
        for (int v = 0; v < vectors; v++)
            tl_vf_store(c + r * c_stride + (int64_t)v * TL_LANES, tile->sums[r][v]);
    }
    if (activation->kind > TL_ACTIVATION_CLAMP)
        tl_activate_rows(activation, c, c_stride, rows, columns);
}

#endif
