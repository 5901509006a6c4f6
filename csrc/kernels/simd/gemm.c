#include "kernels/move.h"
#include "kernels/simd/tile.h"

enum {
    PANEL_ROW_BYTES = TL_PANEL_WIDTH * sizeof(float),
    LINE_FLOATS = 64 / sizeof(float),
    /* Rows of B in one pass. Shorter sums are also more accurate. */
    PACKED_DEPTH = 512,
    STACK_DEPTH = 24 * 1024 / PANEL_ROW_BYTES,
    IN_PLACE_DEPTH = 32,
    DOT_DEPTH = 4096,
    /* The floats of a B that easily stays in L2 as a whole, and of one that cannot. */
    SMALL_B = 32 * 1024,
    LARGE_B = 512 * 1024,
    /* In a shallower tile, asking costs more than waiting. */
    DEPTH_TO_PREFETCH_C = 96,
    /* With more rows of A than these, packing B pays. */
    MOST_ROWS_IN_PLACE = 4,
    MOST_DOT_ROWS = 6,
};

/* The epilogue. */

void tl_finish_sums(const float *sums, int rows, int columns, float *c, int64_t c_stride,
                    const tl_epilogue *epilogue, int64_t row, int64_t column) {
    tl_epilogue part = tl_epilogue_at(epilogue, row, column);
    for (int j = 0; j < columns; j += TL_LANES) {
        int count = TL_MIN(columns - j, TL_LANES);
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

/* That of the pass over rows [begin, end) of B. The residual goes in first, since it may be C. */
static tl_epilogue epilogue_of_pass(const tl_gemm *gemm, int64_t begin, int64_t end) {
    tl_epilogue pass = gemm->epilogue;
    if (begin > 0) {
        pass.bias = NULL;
        pass.residual = gemm->c;
        pass.residual_stride = gemm->c_stride;
    }
    if (end < gemm->k) pass.activation.kind = TL_ACTIVATION_NONE;
    return pass;
}

/* The size of the fewest equal parts of at most about `most`, as a multiple of `unit`. */
static int64_t even_part(int64_t total, int64_t most, int64_t unit) {
    return total <= most ? total : tl_round_up(tl_ceil_div(total, tl_ceil_div(total, most)), unit);
}

/* Packing. */

static void pack_panel(float *panel, const float *from, int64_t row_stride, int64_t column_stride,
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
    if (columns < TL_PANEL_WIDTH) memset(panel, 0, (size_t)depth * PANEL_ROW_BYTES);
    const int64_t size = sizeof(float);
    tl_mover(size)((char *)panel, (tl_plane){size, PANEL_ROW_BYTES}, (const char *)from,
                   (tl_plane){column_stride * size, row_stride * size}, columns, depth);
}

static void pack(float *packed, const tl_matrix *b, int64_t k, int64_t n) {
    for (int64_t j = 0; j < n; j += TL_PANEL_WIDTH)
        pack_panel(packed + j * k, b->data + j * b->column_stride, b->row_stride, b->column_stride,
                   k, (int)TL_MIN(n - j, TL_PANEL_WIDTH));
}

/* Tiles. */

/* One pass over some rows of B, at one of its panels. */
typedef struct panel_pass {
    const tl_gemm *gemm;
    const float *a; /* at the pass's first column */
    int64_t depth;
    tl_epilogue epilogue;
    const float *panel;
    int64_t column;
    int columns;
    tl_lookahead ahead;
} panel_pass;

static panel_pass start_pass(const tl_gemm *gemm, int64_t begin, int64_t most_depth) {
    int64_t depth = TL_MIN(most_depth, gemm->k - begin);
    return (panel_pass){.gemm = gemm,
                        .a = gemm->a + begin,
                        .depth = depth,
                        .epilogue = epilogue_of_pass(gemm, begin, begin + depth)};
}

TL_INLINE void start_tile(const panel_pass *pass, int rows, int64_t row, tl_tile *tile,
                          const float **a) {
    TL_UNROLL
    for (int r = 0; r < rows; r++) a[r] = pass->a + (row + r) * pass->gemm->a_stride;
    tl_tile_start(tile);
}

TL_INLINE void finish_tile(const panel_pass *pass, int rows, int vectors, int64_t row,
                           tl_tile *tile) {
    const tl_gemm *gemm = pass->gemm;
    tl_tile_finish(tile, rows, vectors, pass->columns,
                   gemm->c + row * gemm->c_stride + pass->column, gemm->c_stride, &pass->epilogue,
                   row, pass->column);
}

/* Draws in the lines that finishing a whole tile will touch. */
TL_INLINE void prefetch_ends(const panel_pass *pass, int64_t row) {
    const tl_epilogue *epilogue = &pass->epilogue;
    TL_UNROLL
    for (int r = 0; r < TL_TILE_ROWS; r++) {
        TL_UNROLL
        for (int64_t j = 0; j < TL_PANEL_WIDTH; j += LINE_FLOATS) {
            int64_t column = pass->column + TL_MIN(j, pass->columns - 1);
            __builtin_prefetch(pass->gemm->c + (row + r) * pass->gemm->c_stride + column);
            if (epilogue->residual)
                __builtin_prefetch(epilogue->residual + (row + r) * epilogue->residual_stride +
                                   column);
        }
    }
}

TL_INLINE void multiply_tile(panel_pass *pass, int rows, int vectors, int64_t row) {
    tl_tile tile;
    const float *a[TL_TILE_ROWS];
    start_tile(pass, rows, row, &tile, a);
    if (rows == TL_TILE_ROWS && pass->depth >= DEPTH_TO_PREFETCH_C) prefetch_ends(pass, row);
    /* A low tile needs all of the cache's bandwidth for its own panel. */
    tl_lookahead ahead = pass->ahead;
    tl_tile_accumulate(&tile, rows, vectors, a, pass->panel, pass->depth,
                       2 * rows > TL_TILE_ROWS ? &ahead : NULL);
    pass->ahead.at = ahead.at;
    finish_tile(pass, rows, vectors, row, &tile);
}

typedef void tile_fn(panel_pass *pass, int64_t row);

#define DEFINE_TILE(rows)                                                                          \
    static void tile_of_##rows(panel_pass *pass, int64_t row) {                                    \
        multiply_tile(pass, rows, TL_TILE_VECTORS, row);                                           \
    }
TL_EACH_TILE_HEIGHT(DEFINE_TILE)
#define NAME_TILE(rows) tile_of_##rows,
static tile_fn *const tiles[] = {NULL, TL_EACH_TILE_HEIGHT(NAME_TILE)};

static void narrow_tile(panel_pass *pass, int64_t row) {
    multiply_tile(pass, TL_TILE_ROWS, TL_TILE_VECTORS / 2, row);
}

static void multiply_panel(panel_pass *pass, int64_t first, int64_t end) {
    tile_fn *whole = pass->columns <= TL_PANEL_WIDTH / 2 ? narrow_tile : tiles[TL_TILE_ROWS];
    /* The costly activations have long chains of steps, which one tile has too few vectors to fill.
     */
    tl_activation activation = pass->epilogue.activation;
    bool is_costly = activation.kind > TL_ACTIVATION_CLAMP;
    if (is_costly) pass->epilogue.activation.kind = TL_ACTIVATION_NONE;
    int64_t row = first;
    for (; row + TL_TILE_ROWS <= end; row += TL_TILE_ROWS) whole(pass, row);
    if (row < end) tiles[end - row](pass, row);
    if (!is_costly) return;
    const tl_gemm *gemm = pass->gemm;
    pass->epilogue.activation = activation;
    tl_activate_rows(&activation, gemm->c + first * gemm->c_stride + pass->column, gemm->c_stride,
                     end - first, pass->columns);
}

static void move_to_panel(panel_pass *pass, int64_t column) {
    pass->column = column;
    pass->columns = (int)TL_MIN(pass->gemm->n - column, TL_PANEL_WIDTH);
}

enum { PANELS_AT_ONCE = 4, ROW_WIDTH = PANELS_AT_ONCE * TL_PANEL_WIDTH };

TL_INLINE void multiply_row_by_panels(tl_vf *totals, const float *a, const float *const *panels,
                                      int64_t depth) {
    enum { VECTORS = PANELS_AT_ONCE * TL_TILE_VECTORS, LONGEST_SUM = 128 };
    TL_UNROLL
    for (int i = 0; i < VECTORS; i++) totals[i] = (tl_vf){0};
    for (int64_t begin = 0; begin < depth; begin += LONGEST_SUM) {
        tl_vf sums[VECTORS] = {0};
        for (int64_t k = begin; k < TL_MIN(begin + LONGEST_SUM, depth); k++) {
            tl_vf x = tl_vf_splat(a[k]);
            TL_UNROLL
            for (int64_t i = 0; i < VECTORS; i++) {
                const float *row = panels[i / TL_TILE_VECTORS] + k * TL_PANEL_WIDTH;
                sums[i] = tl_vf_fma(x, tl_vf_load(row + i % TL_TILE_VECTORS * TL_LANES), sums[i]);
            }
        }
        TL_UNROLL
        for (int i = 0; i < VECTORS; i++) totals[i] += sums[i];
    }
}

/* One row waits for B, which comes faster as several streams. */
static void multiply_packed_by_row(const tl_gemm *gemm) {
    tl_epilogue epilogue = gemm->epilogue;
    epilogue.activation.kind = TL_ACTIVATION_NONE;
    int64_t last_panel = (gemm->n - 1) / TL_PANEL_WIDTH * TL_PANEL_WIDTH;
    for (int64_t done = 0; done < gemm->n; done += ROW_WIDTH) {
        int64_t column = gemm->backwards ? last_panel / ROW_WIDTH * ROW_WIDTH - done : done;
        const float *panels[PANELS_AT_ONCE];
        TL_UNROLL
        for (int64_t i = 0; i < PANELS_AT_ONCE; i++)
            panels[i] = gemm->packed_b + TL_MIN(column + i * TL_PANEL_WIDTH, last_panel) *
                                             (gemm->k + gemm->unused_rows);
        tl_vf sums[ROW_WIDTH / TL_LANES];
        multiply_row_by_panels(sums, gemm->a, panels, gemm->k);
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

static void multiply_packed(const tl_gemm *gemm) {
    enum { MOST_BYTES_AHEAD = 128, TILES_OVER_SMALL_B = 4 };
    int64_t most_depth = even_part(
        gemm->k, 2 * gemm->m <= TL_TILE_ROWS ? 2 * PACKED_DEPTH : PACKED_DEPTH, TL_DEPTH_UNROLL);
    int64_t block_rows = gemm->k * gemm->n <= SMALL_B
                             ? (int64_t)TILES_OVER_SMALL_B * TL_TILE_ROWS
                             : even_part(gemm->m, TL_BLOCK_OF_A / most_depth, TL_TILE_ROWS);
    int64_t last_column = (gemm->n - 1) / TL_PANEL_WIDTH * TL_PANEL_WIDTH;
    int64_t packed_rows = gemm->k + gemm->unused_rows;
    int64_t to_next_panel = (gemm->backwards ? -packed_rows : packed_rows) * PANEL_ROW_BYTES;
    for (int64_t row = 0; row < gemm->m; row += block_rows) {
        int64_t end = TL_MIN(row + block_rows, gemm->m);
        /* The tiles of a panel share the fetching of the next one evenly. */
        uintptr_t step = (uintptr_t)TL_MIN(
            MOST_BYTES_AHEAD,
            tl_ceil_div((int64_t)TL_DEPTH_UNROLL * PANEL_ROW_BYTES,
                        TL_MAX((end - row + TL_TILE_ROWS / 2 - 1) / TL_TILE_ROWS, 1)));
        for (int64_t k = 0; k < gemm->k; k += most_depth) {
            panel_pass pass = start_pass(gemm, k, most_depth);
            for (int64_t done = 0; done < gemm->n; done += TL_PANEL_WIDTH) {
                int64_t column = gemm->backwards ? last_column - done : done;
                move_to_panel(&pass, column);
                pass.panel = gemm->packed_b + column * packed_rows + k * TL_PANEL_WIDTH;
                pass.ahead = (tl_lookahead){(uintptr_t)pass.panel, 0};
                if (end - row > TL_TILE_ROWS || gemm->k * gemm->n > LARGE_B)
                    pass.ahead =
                        (tl_lookahead){(uintptr_t)pass.panel + (uintptr_t)to_next_panel, step};
                multiply_panel(&pass, row, end);
            }
        }
    }
}

static const float *element_of_b(const tl_gemm *gemm, int64_t row, int64_t column) {
    return gemm->b.data + row * gemm->b.row_stride + column * gemm->b.column_stride;
}

/* Packs rows of the pass's panel, from row `k` of B on, into `room`. */
static void pack_for_pass(panel_pass *pass, int64_t k, float *room) {
    const tl_gemm *gemm = pass->gemm;
    pack_panel(room, element_of_b(gemm, k, pass->column), gemm->b.row_stride, gemm->b.column_stride,
               pass->depth, pass->columns);
    pass->panel = room;
    pass->ahead = (tl_lookahead){(uintptr_t)room, 0};
}

static void multiply_packing(const tl_gemm *gemm) {
    _Alignas(64) float room[STACK_DEPTH * TL_PANEL_WIDTH];
    int64_t most_depth = even_part(gemm->k, STACK_DEPTH, TL_DEPTH_UNROLL);
    int64_t block_rows = even_part(gemm->m, TL_BLOCK_OF_A / most_depth, TL_TILE_ROWS);
    for (int64_t row = 0; row < gemm->m; row += block_rows)
        for (int64_t k = 0; k < gemm->k; k += most_depth) {
            panel_pass pass = start_pass(gemm, k, most_depth);
            for (int64_t column = 0; column < gemm->n; column += TL_PANEL_WIDTH) {
                move_to_panel(&pass, column);
                pack_for_pass(&pass, k, room);
                multiply_panel(&pass, row, TL_MIN(row + block_rows, gemm->m));
            }
        }
}

/* Few rows of A, and a B whose rows are contiguous. */

TL_INLINE void multiply_tile_in_place(const panel_pass *pass, int rows, int64_t row) {
    tl_tile tile;
    const float *a[TL_TILE_ROWS];
    start_tile(pass, rows, row, &tile, a);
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
    finish_tile(pass, rows, TL_TILE_VECTORS, row, &tile);
}

static void multiply_in_place(const tl_gemm *gemm) {
    _Alignas(64) float room[STACK_DEPTH * TL_PANEL_WIDTH];
    /* From beyond L2, only a few rows at a time are streams that the processor can follow. */
    int64_t most_depth = gemm->k * gemm->n <= SMALL_B ? STACK_DEPTH : IN_PLACE_DEPTH;
    for (int64_t k = 0; k < gemm->k; k += most_depth) {
        panel_pass pass = start_pass(gemm, k, most_depth);
        for (int64_t column = 0; column < gemm->n; column += TL_PANEL_WIDTH) {
            move_to_panel(&pass, column);
            if (pass.columns < TL_PANEL_WIDTH) {
                pack_for_pass(&pass, k, room);
                multiply_panel(&pass, 0, gemm->m);
                continue;
            }
            pass.panel = element_of_b(gemm, k, column);
            int64_t row = 0;
            for (; row + 2 <= gemm->m; row += 2) multiply_tile_in_place(&pass, 2, row);
            if (row < gemm->m) multiply_tile_in_place(&pass, 1, row);
        }
    }
}

/* Few rows of A or few columns of B, and a B whose columns are contiguous: dot products. */

enum { DOTS_AT_ONCE = 4 };

/* Sets sums[r * TL_PANEL_WIDTH + j] to the dot product of a[r] and b[j]. */
TL_INLINE void dot_block(float *sums, int rows, const float *const *a, const float *const *b,
                         int64_t depth) {
    enum { CHAINS = 2 };
    tl_vf parts[CHAINS][DOTS_AT_ONCE] = {0};
    int64_t k = 0;
    int64_t step = (int64_t)TL_LANES * (CHAINS / rows);
    for (; k + step <= depth; k += step) {
        TL_UNROLL
        for (int chain = 0; chain < CHAINS; chain++) {
            int64_t at = k + (int64_t)(chain / rows) * TL_LANES;
            tl_vf x = tl_vf_load(a[chain % rows] + at);
            TL_UNROLL
            for (int j = 0; j < DOTS_AT_ONCE; j++)
                parts[chain][j] = tl_vf_fma(x, tl_vf_load(b[j] + at), parts[chain][j]);
        }
    }
    for (; k < depth; k += TL_LANES) {
        int count = (int)TL_MIN(depth - k, TL_LANES);
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            tl_vf x = tl_vf_load_first(a[r] + k, count);
            TL_UNROLL
            for (int j = 0; j < DOTS_AT_ONCE; j++)
                parts[r][j] = tl_vf_fma(x, tl_vf_load_first(b[j] + k, count), parts[r][j]);
        }
    }
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        TL_UNROLL
        for (int j = 0; j < DOTS_AT_ONCE; j++)
            sums[r * TL_PANEL_WIDTH + j] =
                tl_vf_sum(rows == 1 ? parts[0][j] + parts[1][j] : parts[r][j]);
    }
}

static void dot_tile(const panel_pass *pass, int64_t k, int64_t row, int rows) {
    const tl_gemm *gemm = pass->gemm;
    _Alignas(64) float sums[TL_TILE_ROWS * TL_PANEL_WIDTH];
    if (pass->columns < TL_PANEL_WIDTH) memset(sums, 0, (size_t)rows * PANEL_ROW_BYTES);
    for (int j = 0; j < pass->columns; j += DOTS_AT_ONCE) {
        const float *b[DOTS_AT_ONCE];
        for (int i = 0; i < DOTS_AT_ONCE; i++)
            b[i] = element_of_b(gemm, k, pass->column + TL_MIN(j + i, pass->columns - 1));
        for (int64_t r = 0; r < rows; r += 2) {
            const float *a[2] = {pass->a + (row + r) * gemm->a_stride};
            if (r + 1 == rows) {
                dot_block(sums + r * TL_PANEL_WIDTH + j, 1, a, b, pass->depth);
                break;
            }
            a[1] = a[0] + gemm->a_stride;
            dot_block(sums + r * TL_PANEL_WIDTH + j, 2, a, b, pass->depth);
        }
    }
    tl_finish_sums(sums, rows, pass->columns, gemm->c + row * gemm->c_stride + pass->column,
                   gemm->c_stride, &pass->epilogue, row, pass->column);
}

static void multiply_by_dots(const tl_gemm *gemm) {
    for (int64_t k = 0; k < gemm->k; k += DOT_DEPTH) {
        panel_pass pass = start_pass(gemm, k, DOT_DEPTH);
        for (int64_t column = 0; column < gemm->n; column += TL_PANEL_WIDTH) {
            move_to_panel(&pass, column);
            for (int64_t row = 0; row < gemm->m; row += TL_TILE_ROWS)
                dot_tile(&pass, k, row, (int)TL_MIN(gemm->m - row, TL_TILE_ROWS));
        }
    }
}

static void multiply(const tl_gemm *gemm) {
    if (gemm->m == 0 || gemm->n == 0) return;
    if (gemm->k == 0) {
        panel_pass pass = start_pass(gemm, 0, 0);
        for (int64_t column = 0; column < gemm->n; column += TL_PANEL_WIDTH) {
            move_to_panel(&pass, column);
            multiply_panel(&pass, 0, gemm->m);
        }
    } else if (gemm->packed_b && gemm->m == 1) {
        multiply_packed_by_row(gemm);
    } else if (gemm->packed_b) {
        multiply_packed(gemm);
    } else if (gemm->b.row_stride == 1 && gemm->k >= TL_LANES &&
               (gemm->m <= MOST_DOT_ROWS || gemm->n <= DOTS_AT_ONCE)) {
        multiply_by_dots(gemm);
    } else if (gemm->b.column_stride == 1 && gemm->m <= MOST_ROWS_IN_PLACE) {
        multiply_in_place(gemm);
    } else {
        multiply_packing(gemm);
    }
}

const tl_gemm_kernels TL_FOR_THIS_ISA(tl_gemms) = {
    .tile_rows = TL_TILE_ROWS, .panel_width = TL_PANEL_WIDTH, .pack = pack, .multiply = multiply};
