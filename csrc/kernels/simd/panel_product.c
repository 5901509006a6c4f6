/* The register tile, run down the pixels of a block. */
#include "kernels/convolution/parts.h"
#include "kernels/simd/tile.h"

TL_INLINE void multiply_tile(tl_panel_product *product, bool indirect, int rows, int vectors,
                             int64_t row) {
    const tl_epilogue *epilogue = &product->epilogue;
    float *c = product->c + row * product->c_stride;
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        __builtin_prefetch(c + r * product->c_stride);
        if (epilogue->residual)
            __builtin_prefetch(epilogue->residual + (row + r) * epilogue->residual_stride);
    }
    tl_tile tile;
    const float *a[TL_TILE_ROWS];
    tl_lookahead ahead = {product->ahead, product->ahead_step};
    int64_t depth = product->depth;
    tl_tile_start(&tile);
    if (indirect) {
        const float *const *sources = product->sources + row;
        for (int64_t i = 0; i < product->tap_count; i++, sources += product->rows) {
            TL_UNROLL
            for (int r = 0; r < rows; r++) a[r] = sources[r] + product->source_offset;
            tl_tile_accumulate(&tile, rows, vectors, a,
                               product->panel + product->taps[i] * depth * TL_PANEL_WIDTH, depth,
                               &ahead);
        }
    } else {
        TL_UNROLL
        for (int r = 0; r < rows; r++) a[r] = product->a + (row + r) * product->a_stride;
        tl_tile_accumulate(&tile, rows, vectors, a, product->panel, depth, &ahead);
    }
    product->ahead = ahead.at;
    tl_tile_finish(&tile, rows, vectors, product->columns, c, product->c_stride, epilogue, row, 0);
}

TL_INLINE void multiply(tl_panel_product *product, bool indirect) {
    int64_t whole = product->rows - product->rows % TL_TILE_ROWS;
    if (product->columns > TL_PANEL_WIDTH / 2) {
        for (int64_t row = 0; row < whole; row += TL_TILE_ROWS)
            multiply_tile(product, indirect, TL_TILE_ROWS, TL_TILE_VECTORS, row);
    } else {
        for (int64_t row = 0; row < whole; row += TL_TILE_ROWS)
            multiply_tile(product, indirect, TL_TILE_ROWS, TL_TILE_VECTORS / 2, row);
    }
#define LAST_TILE(height)                                                                          \
    if ((height) < TL_TILE_ROWS && product->rows - whole == (height))                              \
        multiply_tile(product, indirect, height, TL_TILE_VECTORS, whole);
    TL_EACH_TILE_HEIGHT(LAST_TILE)
}

static void strided(tl_panel_product *product) { multiply(product, false); }
static void indirect(tl_panel_product *product) { multiply(product, true); }

const tl_panel_kernels TL_FOR_THIS_ISA(tl_panels) = {.strided = strided, .indirect = indirect};
