/* The products of Winograd's convolution. Along each axis, three taps become their polynomial's
 * value at a point; at 0 and at infinity, the outer points, that is the first and the last tap.
 *
 * Transforming waits for the cache, and multiplying for the arithmetic units. So the weights are
 * transformed inside the loops that multiply the first patches, and kept for the others. */
#include "kernels/convolution/winograd.h"
#include "kernels/simd/tile.h"

TL_INLINE tl_vf evaluate(float point, const float *taps, int64_t stride) {
    tl_vf x = tl_vf_splat(point);
    return tl_vf_fma(tl_vf_fma(tl_vf_load(taps + 2 * stride), x, tl_vf_load(taps + stride)), x,
                     tl_vf_load(taps));
}

/* How a point comes by its weights. */
typedef enum weighing {
    AS_THEY_ARE,
    /* An outer column of an inner row, from a column of taps. */
    DOWN,
    /* The second column of an outer row, from a row of taps. It makes all four inner columns. */
    ACROSS,
    /* The same in an inner row: from the middle column of taps, and what DOWN has kept. */
    DOWN_AND_ACROSS,
} weighing;

typedef struct point_weights {
    const float *taps;
    float row_point;
    float *kept;
} point_weights;

/* One vector of them. Panels are `stride` floats long. */
TL_INLINE tl_vf weigh(weighing how, point_weights weights, int64_t at, int64_t stride) {
    const float *taps = weights.taps + at;
    float *kept = weights.kept + at;
    if (how == AS_THEY_ARE) return tl_vf_load(taps);
    if (how == DOWN) {
        tl_vf weight = evaluate(weights.row_point, taps, 3 * stride);
        tl_vf_store(kept, weight);
        return weight;
    }
    tl_vf odd = how == ACROSS ? tl_vf_load(taps + stride)
                              : evaluate(weights.row_point, taps + stride, 3 * stride);
    odd *= (float)TL_NEAR_POINT;
    tl_vf first = tl_vf_load(how == ACROSS ? taps : kept);
    tl_vf last = tl_vf_load(how == ACROSS ? taps + 2 * stride : kept + stride);
    tl_vf far_even = first + (last + last), far_odd = odd + odd;
    tl_vf_store(kept + 2 * stride, far_even + far_odd);
    tl_vf_store(kept + 3 * stride, far_even - far_odd);
    tl_vf even = tl_vf_add_times(first, 0.5, last);
    tl_vf_store(kept + stride, even - odd);
    tl_vf_store(kept, even + odd);
    return even + odd;
}

/* `rows` has the patches and the sums of one point. */
TL_INLINE void multiply_first_patches(tl_panel_product *rows, weighing how, point_weights weights) {
    const float *a[TL_FIRST_PATCHES];
    TL_UNROLL
    for (int r = 0; r < TL_FIRST_PATCHES; r++) a[r] = rows->a + r * rows->a_stride;
    int64_t depth = rows->depth;
    uintptr_t ahead = rows->ahead, ahead_stride = rows->ahead_stride / TL_DEPTH_UNROLL;
    tl_tile tile;
    tl_tile_start(&tile);
    for (int64_t k = 0; k < depth; k++, ahead += ahead_stride) {
        tl_fetch_line_to_l2(ahead);
        tl_vf b[TL_TILE_VECTORS];
        TL_UNROLL
        for (int64_t v = 0; v < TL_TILE_VECTORS; v++)
            b[v] = weigh(how, weights, k * TL_PANEL_WIDTH + v * TL_LANES, depth * TL_PANEL_WIDTH);
        TL_UNROLL
        for (int r = 0; r < TL_FIRST_PATCHES; r++) {
            tl_vf x = tl_vf_splat(a[r][k]);
            TL_UNROLL
            for (int v = 0; v < TL_TILE_VECTORS; v++) tl_tile_fma(&tile.sums[r][v], x, b[v]);
        }
    }
    rows->ahead = ahead;
    float *c = rows->c;
    if (rows->epilogue.residual)
        tl_tile_add(&tile, TL_FIRST_PATCHES, TL_TILE_VECTORS, c, TL_PANEL_WIDTH);
    TL_UNROLL
    for (int64_t i = 0; i < (int64_t)TL_FIRST_PATCHES * TL_TILE_VECTORS; i++)
        tl_vf_store(c + i * TL_LANES, tile.sums[i / TL_TILE_VECTORS][i % TL_TILE_VECTORS]);
}

/* Points `rows` at one point of the patches from `first` on. */
TL_INLINE void aim(tl_panel_product *rows, const tl_patch_product *product, int64_t point,
                   int64_t first) {
    const tl_points *inputs = &product->inputs;
    rows->rows = inputs->patches - first;
    rows->a = inputs->data + point * inputs->point_stride + first * inputs->patch_stride;
    rows->c = product->sums.data + point * product->sums.point_stride + first * TL_PANEL_WIDTH;
    rows->epilogue.residual = product->adds ? rows->c : NULL;
}

static __attribute__((noinline)) void multiply_point(tl_panel_product *rows,
                                                     const tl_patch_product *product, int point,
                                                     weighing how, point_weights weights) {
    bool has_more = product->inputs.patches > TL_FIRST_PATCHES;
    aim(rows, product, point, 0);
    if (how == DOWN) multiply_first_patches(rows, DOWN, weights);
    else if (how == ACROSS) multiply_first_patches(rows, ACROSS, weights);
    else if (how == DOWN_AND_ACROSS) multiply_first_patches(rows, DOWN_AND_ACROSS, weights);
    else if (!has_more) multiply_first_patches(rows, AS_THEY_ARE, weights);
    if (!has_more) return;
    if (how != AS_THEY_ARE) aim(rows, product, point, TL_FIRST_PATCHES);
    rows->panel = how == AS_THEY_ARE ? weights.taps : weights.kept;
    TL_FOR_THIS_ISA(tl_panels).strided(rows);
}

static void multiply_by_panels(const tl_patch_product *product) {
    enum { LAST = TL_PATCH_IN - 1 };
    const int64_t panel = product->depth * TL_PANEL_WIDTH;
    float *room = product->room;
    tl_panel_product rows = {.depth = product->depth,
                             .a_stride = product->inputs.patch_stride,
                             .columns = TL_PANEL_WIDTH,
                             .c_stride = TL_PANEL_WIDTH,
                             .epilogue.residual_stride = TL_PANEL_WIDTH};
    tl_look_ahead(&rows, product->weights + 9 * panel, 9 * panel,
                  TL_PATCH_POINTS * tl_ceil_div(product->inputs.patches, TL_TILE_ROWS),
                  product->depth);
    for (int row = 0; row <= LAST; row++) {
        bool is_inner = row > 0 && row < LAST;
        const float *taps = product->weights + (row == LAST ? 6 * panel : 0);
        float row_point = is_inner ? tl_finite_points[row] : 0;
        int first = row * TL_PATCH_IN;
        multiply_point(&rows, product, first, is_inner ? DOWN : AS_THEY_ARE,
                       (point_weights){taps, row_point, room});
        multiply_point(&rows, product, first + LAST, is_inner ? DOWN : AS_THEY_ARE,
                       (point_weights){taps + 2 * panel, row_point, room + panel});
        multiply_point(&rows, product, first + 1, is_inner ? DOWN_AND_ACROSS : ACROSS,
                       (point_weights){taps, row_point, room});
        for (int column = 2; column < LAST; column++)
            multiply_point(&rows, product, first + column, AS_THEY_ARE,
                           (point_weights){room + (column - 1) * panel, 0, room});
    }
}

#if TL_LANES == 16
/* With so many registers, the weights of a few patches need not be stored at all. */
TL_INLINE void add_to_patches(tl_vf *sums, const float *inputs, tl_vf weight) {
    TL_UNROLL
    for (int64_t p = 0; p < TL_FIRST_PATCHES; p++)
        sums[p] = tl_vf_fma(tl_vf_splat(inputs[p * TL_MOST_PATCH_DEPTH]), weight, sums[p]);
}

/* One row of the points, for one vector of the panel. The rows share the fetching of the next
 * block's weights, from `*ahead` on. */
TL_INLINE void multiply_row_of_points(const tl_patch_product *product, int row, bool is_inner,
                                      int64_t lane, uintptr_t *ahead) {
    enum { BYTES_AHEAD = 9 * sizeof(tl_vf) / TL_PATCH_IN };
    int64_t tap_stride = product->depth * TL_PANEL_WIDTH, stride = product->inputs.point_stride;
    const float *inputs = product->inputs.data + row * stride * TL_PATCH_IN;
    const float *taps = product->weights + lane + (row == TL_PATCH_IN - 1 ? 6 * tap_stride : 0);
    float *to = product->sums.data + row * product->sums.point_stride * TL_PATCH_IN + lane;
    float point = is_inner ? tl_finite_points[row] : 0;
    tl_vf sums[TL_PATCH_IN][TL_FIRST_PATCHES] = {0};
    for (const float *end = inputs + product->depth; inputs < end;
         inputs++, taps += TL_PANEL_WIDTH) {
        tl_fetch_line_to_l2(*ahead);
        tl_fetch_line_to_l2(*ahead + TL_LINE_BYTES);
        *ahead += BYTES_AHEAD;
        tl_vf g[3];
        TL_UNROLL
        for (int64_t x = 0; x < 3; x++)
            g[x] = is_inner ? evaluate(point, taps + x * tap_stride, 3 * tap_stride)
                            : tl_vf_load(taps + x * tap_stride);
        add_to_patches(sums[0], inputs, g[0]);
        add_to_patches(sums[5], inputs + 5 * stride, g[2]);
        tl_vf even = tl_vf_add_times(g[0], 0.5, g[2]);
        add_to_patches(sums[1], inputs + stride, tl_vf_add_times(even, TL_NEAR_POINT, g[1]));
        add_to_patches(sums[2], inputs + 2 * stride, tl_vf_add_times(even, -TL_NEAR_POINT, g[1]));
        even = g[0] + (g[2] + g[2]);
        add_to_patches(sums[3], inputs + 3 * stride, tl_vf_add_times(even, TL_FAR_POINT, g[1]));
        add_to_patches(sums[4], inputs + 4 * stride, tl_vf_add_times(even, -TL_FAR_POINT, g[1]));
    }
    int64_t output_stride = product->sums.point_stride;
    bool adds = product->adds;
    TL_UNROLL
    for (int x = 0; x < TL_PATCH_IN; x++, to += output_stride) {
        TL_UNROLL
        for (int64_t p = 0; p < TL_FIRST_PATCHES; p++) {
            float *at = to + p * TL_PANEL_WIDTH;
            tl_vf_store(at, adds ? sums[x][p] + tl_vf_load(at) : sums[x][p]);
        }
    }
}

static void multiply_in_registers(const tl_patch_product *product) {
    uintptr_t ahead = (uintptr_t)(product->weights + 9 * product->depth * TL_PANEL_WIDTH);
    for (int64_t lane = 0; lane < TL_PANEL_WIDTH; lane += TL_LANES) {
        for (int row = 0; row < TL_PATCH_IN; row++) {
            if (row == 0 || row == TL_PATCH_IN - 1)
                multiply_row_of_points(product, row, false, lane, &ahead);
            else multiply_row_of_points(product, row, true, lane, &ahead);
        }
    }
}
#endif

static void multiply(const tl_patch_product *product) {
#if TL_LANES == 16
    if (product->inputs.patches <= TL_FIRST_PATCHES) {
        multiply_in_registers(product);
        return;
    }
#endif
    multiply_by_panels(product);
}

const tl_patch_product_kernels TL_FOR_THIS_ISA(tl_patch_products) = {.multiply = multiply};
