#include "kernels/small_product.h"

#include "base/watch.h"
#include "kernels/simd/vec64.h"

enum {
    LANES = TL_DOUBLE_LANES,
    TILE_ROWS = 4,
    PANEL_WIDTH = 2 * LANES,
    PANEL_DEPTH = 128,
    BLOCK_ROWS = 96, /* of A and C, which stay in the cache from one panel to the next */
    DOT_ROWS = 3,
    DOT_COLUMNS = 3,
    SHORTEST_DOT = 16,
};

TL_INLINE tl_vd load_some(const double *from, int64_t count) {
    return count >= LANES ? tl_vd_load(from) : tl_vd_load_first(from, (int)count);
}

/* By panels of B, whose rows are vectors. */

typedef struct panel {
    const double *data;
    int64_t stride, depth, width;
    bool adds; /* to what an earlier panel left in C */
} panel;

TL_INLINE void multiply_tile(const tl_plain_product *p, const panel *b, const double *a, double *c,
                             int rows, int vectors) {
    tl_vd sums[TILE_ROWS][2] = {{{0}}};
    int64_t a_stride = p->a.row_stride, c_stride = p->c_stride, width = b->width;
    for (int64_t d = 0; d < b->depth; d++) {
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            tl_vd factor = tl_vd_splat(a[r * a_stride + d]);
            TL_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] =
                    tl_vd_fma(factor, tl_vd_load(b->data + d * b->stride + v * LANES), sums[r][v]);
        }
    }
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        TL_UNROLL
        for (int v = 0; v < vectors; v++) {
            double *to = c + r * c_stride + v * LANES;
            int64_t count = width - v * LANES;
            tl_vd sum = b->adds ? sums[r][v] + load_some(to, count) : sums[r][v];
            if (count >= LANES) tl_vd_store(to, sum);
            else tl_vd_store_first(to, sum, (int)count);
        }
    }
}

TL_INLINE void multiply_panel(const tl_plain_product *p, const panel *b, const double *a, double *c,
                              int64_t rows, int vectors) {
    int64_t r = 0;
    for (; r + TILE_ROWS <= rows; r += TILE_ROWS)
        multiply_tile(p, b, a + r * p->a.row_stride, c + r * p->c_stride, TILE_ROWS, vectors);
    a += r * p->a.row_stride;
    c += r * p->c_stride;
    if (rows - r == 3) multiply_tile(p, b, a, c, 3, vectors);
    else if (rows - r == 2) multiply_tile(p, b, a, c, 2, vectors);
    else if (rows - r == 1) multiply_tile(p, b, a, c, 1, vectors);
}

/* Copies a panel whose rows are not whole vectors, with zeros beyond its width. */
static void pack_panel(panel *b, int64_t column_stride, double *room) {
    for (int64_t d = 0; d < b->depth; d++) {
        const double *from = b->data + d * b->stride;
        double *to = room + d * PANEL_WIDTH;
        bool is_row = column_stride == 1;
        tl_vd_store(to, is_row ? load_some(from, b->width) : (tl_vd){0});
        tl_vd_store(to + LANES, is_row && b->width > LANES
                                    ? load_some(from + LANES, b->width - LANES)
                                    : (tl_vd){0});
        for (int64_t j = 0; !is_row && j < b->width; j++) to[j] = from[j * column_stride];
    }
    b->data = room;
    b->stride = PANEL_WIDTH;
}

static void multiply_by_panels(const tl_plain_product *p) {
    _Alignas(64) double room[PANEL_DEPTH * PANEL_WIDTH];
    for (int64_t i = 0; i < p->m && (i == 0 || !tl_should_stop()); i += BLOCK_ROWS) {
        int64_t rows = TL_MIN(p->m - i, BLOCK_ROWS);
        for (int64_t d = 0; d < p->k; d += PANEL_DEPTH) {
            const double *a = (const double *)p->a.data + i * p->a.row_stride + d;
            for (int64_t j = 0; j < p->n; j += PANEL_WIDTH) {
                panel b = {(const double *)p->b.data + d * p->b.row_stride + j * p->b.column_stride,
                           p->b.row_stride, TL_MIN(p->k - d, PANEL_DEPTH),
                           TL_MIN(p->n - j, PANEL_WIDTH), d > 0};
                if (p->b.column_stride != 1 || b.width % LANES != 0 ||
                    (rows > 2 * TILE_ROWS && b.depth > PANEL_WIDTH))
                    pack_panel(&b, p->b.column_stride, room);
                double *c = (double *)p->c + i * p->c_stride + j;
                if (b.width > LANES) multiply_panel(p, &b, a, c, rows, 2);
                else multiply_panel(p, &b, a, c, rows, 1);
            }
        }
    }
}

/* By dot products, for a B whose columns are contiguous. */

TL_INLINE void add_products(tl_vd sums[DOT_ROWS][DOT_COLUMNS], const double *const *a,
                            const double *const *b, int64_t d, int64_t count, int rows) {
    TL_UNROLL
    for (int j = 0; j < DOT_COLUMNS; j++) {
        tl_vd column = load_some(b[j] + d, count);
        TL_UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][j] = tl_vd_fma(load_some(a[r] + d, count), column, sums[r][j]);
    }
}

/* Beyond the last column, it repeats that one. */
TL_INLINE void multiply_dots(const tl_plain_product *p, int64_t row, int64_t column, int rows) {
    tl_vd sums[DOT_ROWS][DOT_COLUMNS] = {{{0}}};
    const double *a[DOT_ROWS], *b[DOT_COLUMNS];
    for (int r = 0; r < rows; r++) a[r] = (const double *)p->a.data + (row + r) * p->a.row_stride;
    for (int j = 0; j < DOT_COLUMNS; j++)
        b[j] = (const double *)p->b.data + TL_MIN(column + j, p->n - 1) * p->b.column_stride;
    int64_t d = 0;
    for (; d + LANES <= p->k; d += LANES) add_products(sums, a, b, d, LANES, rows);
    if (d < p->k) add_products(sums, a, b, d, p->k - d, rows);
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        TL_UNROLL
        for (int j = 0; j < DOT_COLUMNS; j++) {
            double total = 0;
            TL_UNROLL
            for (int lane = 0; lane < LANES; lane++) total += sums[r][j][lane];
            if (column + j < p->n) ((double *)p->c)[(row + r) * p->c_stride + column + j] = total;
        }
    }
}

static void multiply_by_dots(const tl_plain_product *p) {
    for (int64_t first = 0; first < p->m && (first == 0 || !tl_should_stop());
         first += BLOCK_ROWS) {
        int64_t end = TL_MIN(p->m, first + BLOCK_ROWS);
        for (int64_t j = 0; j < p->n; j += DOT_COLUMNS) {
            int64_t i = first;
            for (; i + DOT_ROWS <= end; i += DOT_ROWS) multiply_dots(p, i, j, DOT_ROWS);
            if (end - i == 2) multiply_dots(p, i, j, 2);
            else if (end - i == 1) multiply_dots(p, i, j, 1);
        }
    }
}

static void multiply(const tl_plain_product *p) {
    if (p->b.row_stride == 1 && p->b.column_stride != 1 && p->k >= SHORTEST_DOT)
        multiply_by_dots(p);
    else multiply_by_panels(p);
}

static double dot(const double *a, const double *b, int64_t count) {
    enum { SETS = 4, STEP = SETS * LANES }; /* independent sums hide the latency of an addition */
    tl_vd sums[SETS] = {{0}};
    int64_t d = 0;
    for (; d + STEP <= count; d += STEP) {
        TL_UNROLL
        for (int64_t set = 0; set < SETS; set++)
            sums[set] = tl_vd_fma(tl_vd_load(a + d + set * LANES), tl_vd_load(b + d + set * LANES),
                                  sums[set]);
    }
    tl_vd sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; d < count; d += LANES)
        sum = tl_vd_fma(load_some(a + d, count - d), load_some(b + d, count - d), sum);
    double total = 0;
    for (int lane = 0; lane < LANES; lane++) total += sum[lane];
    return total;
}

const tl_small_product_kernels TL_FOR_THIS_ISA(tl_small_products) = {multiply, dot};
