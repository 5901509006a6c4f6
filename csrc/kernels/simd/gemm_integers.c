/* Matrix products with int8 or int4 weights: rounding blocks of A, and taking them past B. */
#include <math.h>

#include "kernels/half.h"
#include "kernels/simd/gemm_pass.h"
#include "kernels/simd/strip_sums.h"

enum { MOST_ROWS = 64, BYTES_OF_A = MOST_ROWS * TL_PASS_GROUPS_OF_INT8 * sizeof(tl_short_group) };
_Static_assert(MOST_ROWS * sizeof(tl_byte_group) * TL_PASS_GROUPS_OF_INT4 <= BYTES_OF_A,
               "both kinds of rows fit");

/* Never so small that its inverse overflows. It is NaN unless all are finite, which then reaches
 * every result of the row. */
TL_INLINE float peak_of(const float *floats, int64_t count) {
    int32_t peak = (int32_t)tl_float_bits(0x1p-100F);
    for (int64_t i = 0; i < count; i++) {
        int32_t bits = (int32_t)(tl_float_bits(floats[i]) & INT32_MAX);
        peak = bits > peak ? bits : peak;
    }
    return peak < (int32_t)tl_float_bits(INFINITY) ? tl_float_from_bits((uint32_t)peak) : NAN;
}

/* For small numbers. Unlike a cast it is defined for NaN. */
TL_INLINE int32_t nearest(float x) {
    return (int32_t)(tl_float_bits(x + 0x1.8p23F) - tl_float_bits(0x1.8p23F));
}

/* The group that starts at `from`, filled up with zeros in `room` if fewer than that are left. */
TL_INLINE const float *whole_group(const float *from, int64_t left, float *room) {
    if (left >= TL_GROUP_DEPTH) return from;
    memset(room, 0, TL_GROUP_DEPTH * sizeof(float));
    return memcpy(room, from, (size_t)left * sizeof(float));
}

/* These round a row into groups that are `stride` apart. */

static float round_to_shorts(tl_short_group *restrict to, int64_t stride, const float *row,
                             int64_t depth) {
    float peak = peak_of(row, depth), inverse = INT16_MAX / peak, room[TL_GROUP_DEPTH];
    for (int64_t k = 0; k < depth; k += TL_GROUP_DEPTH, to += stride) {
        const float *from = whole_group(row + k, depth - k, room);
        for (int i = 0; i < TL_GROUP_DEPTH; i++) to->codes[i] = (int16_t)nearest(from[i] * inverse);
    }
    return peak / INT16_MAX;
}

static void round_to_bytes(tl_byte_group *restrict to, int64_t stride, const float *row,
                           int64_t depth) {
    float room[TL_GROUP_DEPTH];
    for (int64_t k = 0; k < depth; k += TL_GROUP_DEPTH, to += stride) {
        const float *from = whole_group(row + k, depth - k, room);
        float peak = peak_of(from, TL_GROUP_DEPTH), inverse = INT8_MAX / peak;
        uint32_t sum = 0;
        for (int i = 0; i < TL_GROUP_DEPTH; i++) {
            int32_t code = nearest(from[i] * inverse);
            to->codes[i] = (int8_t)code;
            sum += (uint32_t)code;
        }
        to->scale = peak * (1.0F / INT8_MAX);
        to->sum = (float)(int32_t)sum * (to->scale / 16);
    }
}

static void round_rows(const tl_panel_pass *pass, int64_t first, const tl_strip_product *product,
                       void *rounded, float *row_scales) {
    for (int64_t row = 0, height; row < product->rows; row += height) {
        height = tl_strip_tile_height(product->rows - row);
        for (int64_t r = 0; r < height; r++) {
            const float *from = pass->a + (first + row + r) * pass->gemm->a_stride;
            int64_t at = row * product->groups + r;
            if (product->packing == TL_PACKED_INT4)
                round_to_bytes((tl_byte_group *)rounded + at, height, from, pass->depth);
            else
                row_scales[row + r] =
                    round_to_shorts((tl_short_group *)rounded + at, height, from, pass->depth);
        }
    }
}

static void finish_panel(tl_panel_pass *pass, const float *sums, int64_t row, int64_t rows,
                         int64_t column) {
    const tl_gemm *gemm = pass->gemm;
    tl_move_to_panel(pass, column);
    tl_finish_sums(sums, (int)rows, pass->columns, gemm->c + row * gemm->c_stride + column,
                   gemm->c_stride, &pass->epilogue, row, column);
}

/* Each stream has a share of the columns, so that it runs on from one strip into the next. */
static void take_row_past_panels(tl_panel_pass *pass, const tl_strip_product *product,
                                 int64_t row) {
    int64_t n = pass->gemm->n;
    int64_t share = tl_round_up(tl_ceil_div(n, TL_MOST_STREAMS), TL_PANEL_WIDTH);
    for (int64_t first = 0; first < share; first += TL_PANEL_WIDTH) {
        tl_strip_panel panels[TL_MOST_STREAMS];
        int count = 0;
        for (int64_t column = first; column < n; column += share)
            panels[count++] = tl_panel_of_strips(pass->gemm, column);
        tl_strip_sums()->multiply_row(product, panels, count);
        for (int64_t i = 0; i < count; i++)
            finish_panel(pass, product->sums + i * TL_PANEL_WIDTH, row, 1, first + i * share);
    }
}

static void take_rows_past_panels(tl_panel_pass *pass, const tl_strip_product *product,
                                  int64_t row) {
    for (int64_t column = 0; column < pass->gemm->n; column += TL_PANEL_WIDTH) {
        tl_strip_panel panel = tl_panel_of_strips(pass->gemm, column);
        tl_strip_sums()->multiply_rows(product, &panel);
        finish_panel(pass, product->sums, row, product->rows, column);
    }
}

static int64_t depth_of_passes(const tl_gemm *gemm) {
    int64_t groups = gemm->m == 1                      ? BYTES_OF_A / sizeof(tl_short_group)
                     : gemm->packing == TL_PACKED_INT8 ? TL_PASS_GROUPS_OF_INT8
                                                       : TL_PASS_GROUPS_OF_INT4;
    return tl_even_part(gemm->k, groups * TL_GROUP_DEPTH, TL_GROUP_DEPTH);
}

void tl_multiply_integers(const tl_gemm *gemm) {
    _Alignas(64) char rounded[BYTES_OF_A];
    _Alignas(64) float sums[MOST_ROWS * TL_PANEL_WIDTH];
    float row_scales[MOST_ROWS];
    int64_t most_depth = depth_of_passes(gemm);
    int64_t block_rows = tl_even_part(gemm->m, MOST_ROWS, TL_STRIP_TILE_ROWS);
    for (int64_t row = 0; row < gemm->m; row += block_rows) {
        int64_t rows = TL_MIN(block_rows, gemm->m - row);
        float *c = gemm->c + row * gemm->c_stride;
        for (int64_t k = 0; k < gemm->k; k += most_depth) {
            tl_panel_pass pass = tl_start_pass(gemm, k, most_depth);
            pass.epilogue.activation.kind = TL_ACTIVATION_NONE;
            tl_strip_product product = {
                .packing = gemm->packing,
                .codes_offset = tl_codes_offset(gemm->packing, gemm->k, k / TL_GROUP_DEPTH),
                .first_group = k / TL_GROUP_DEPTH,
                .groups = tl_ceil_div(pass.depth, TL_GROUP_DEPTH),
                .rows = rows,
                .a = rounded,
                .row_scales = row_scales,
                .sums = sums};
            round_rows(&pass, row, &product, rounded, row_scales);
            if (rows == 1) take_row_past_panels(&pass, &product, row);
            else take_rows_past_panels(&pass, &product, row);
        }
        if (gemm->epilogue.activation.kind != TL_ACTIVATION_NONE)
            tl_activate_rows(&gemm->epilogue.activation, c, gemm->c_stride, rows, gemm->n);
    }
}
