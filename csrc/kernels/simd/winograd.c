/* The transforms of F(4x4, 3x3) at the points 0, +-NEAR, +-FAR and infinity, which lose half as
 * much accuracy as 0, +-1 and +-2. Lagrange's denominators are all in the output's transform. */
#include "kernels/convolution/parts.h"
#include "kernels/simd/channels.h"
#include "kernels/simd/tile.h"

#define NEAR 0.70710678118654752
#define FAR 1.41421356237309505
#define NEAR_WEIGHT (-2.0 / 3)
#define FAR_WEIGHT (1.0 / 6)

TL_INLINE tl_vf add_times(tl_vf sum, double factor, tl_vf x) {
    return tl_vf_fma(tl_vf_splat((float)factor), x, sum);
}

/* NULL in the padding. */
static inline const float *input_at(const tl_convolution *convolution, tl_patch patch,
                                    int64_t tap_z, int64_t tap_y, int64_t tap_x) {
    const tl_axis *axes = convolution->window.axes;
    int64_t z = tl_tap_position(&axes[TL_DEPTH], patch.z, tap_z);
    int64_t y = tl_tap_position(&axes[TL_HEIGHT], patch.y, tap_y);
    int64_t x = tl_tap_position(&axes[TL_WIDTH], patch.x, tap_x);
    if (!tl_is_inside(&axes[TL_DEPTH], z) || !tl_is_inside(&axes[TL_HEIGHT], y) ||
        !tl_is_inside(&axes[TL_WIDTH], x))
        return NULL;
    return tl_pixel(
        convolution->in,
        ((patch.image * axes[TL_DEPTH].in + z) * axes[TL_HEIGHT].in + y) * axes[TL_WIDTH].in + x);
}

/* Inputs. */

TL_INLINE void transform_inputs(const tl_vf *d, float *to, int64_t stride) {
    tl_vf near_even = add_times(d[4], -2, d[2]);
    tl_vf near_odd = add_times(d[3], -2, d[1]);
    tl_vf far_even = add_times(d[4], -0.5, d[2]);
    tl_vf far_odd = add_times(d[3], -0.5, d[1]);
    tl_vf_store(to, add_times(d[0] + d[4], -2.5, d[2]));
    tl_vf_store(to + stride, add_times(near_even, NEAR, near_odd));
    tl_vf_store(to + 2 * stride, add_times(near_even, -NEAR, near_odd));
    tl_vf_store(to + 3 * stride, add_times(far_even, FAR, far_odd));
    tl_vf_store(to + 4 * stride, add_times(far_even, -FAR, far_odd));
    tl_vf_store(to + 5 * stride, add_times(d[1] + d[5], -2.5, d[3]));
}

/* `pixels` are NULL in the padding. */
TL_INLINE void transform_input_lanes(const float *const *pixels, bool is_whole, int64_t channel,
                                     int lanes, float *to, int64_t point_stride) {
    tl_vf half[TL_PATCH_IN][TL_PATCH_IN];
    for (int y = 0; y < TL_PATCH_IN; y++) {
        tl_vf row[TL_PATCH_IN];
        TL_UNROLL
        for (int x = 0; x < TL_PATCH_IN; x++) {
            const float *pixel = pixels[y * TL_PATCH_IN + x];
            row[x] = is_whole || pixel ? tl_load_lanes(pixel + channel, lanes) : (tl_vf){0};
        }
        transform_inputs(row, (float *)&half[0][y], (int64_t)TL_PATCH_IN * TL_LANES);
    }
    for (int x = 0; x < TL_PATCH_IN; x++)
        transform_inputs(half[x], to + x * point_stride, TL_PATCH_IN * point_stride);
}

static void transform_input(const tl_convolution *convolution, tl_patch patch, int64_t tap_z,
                            int64_t channel, int64_t channels, float *to, int64_t point_stride) {
    const tl_axis *axes = convolution->window.axes;
    const float *pixels[TL_PATCH_POINTS];
    const float *first = input_at(convolution, patch, tap_z, 0, 0);
    bool is_whole = first && input_at(convolution, patch, tap_z, TL_PATCH_IN - 1, TL_PATCH_IN - 1);
    int64_t stride = axes[TL_WIDTH].dilation * convolution->in.pitch;
    int64_t row_stride = axes[TL_HEIGHT].dilation * axes[TL_WIDTH].in * convolution->in.pitch;
    for (int y = 0; y < TL_PATCH_IN; y++) {
        TL_UNROLL
        for (int x = 0; x < TL_PATCH_IN; x++)
            pixels[y * TL_PATCH_IN + x] = is_whole ? first + y * row_stride + x * stride
                                                   : input_at(convolution, patch, tap_z, y, x);
    }
    for (int64_t c = 0; c < channels; c += TL_LANES) {
        if (c + TL_LANES > channels)
            transform_input_lanes(pixels, false, channel + c, (int)(channels - c), to + c,
                                  point_stride);
        else if (is_whole)
            transform_input_lanes(pixels, true, channel + c, TL_LANES, to + c, point_stride);
        else transform_input_lanes(pixels, false, channel + c, TL_LANES, to + c, point_stride);
    }
}

/* Weights. Along each axis, three taps become their polynomial's value at a point. */

static const float inner_points[] = {0, NEAR, -NEAR, FAR, -FAR};

TL_INLINE tl_vf evaluate(float point, const float *taps, int64_t stride) {
    tl_vf x = tl_vf_splat(point);
    return tl_vf_fma(tl_vf_fma(tl_vf_load(taps + 2 * stride), x, tl_vf_load(taps + stride)), x,
                     tl_vf_load(taps));
}

static void transform_weights(int row, const float *from, int64_t tap_stride, float *to) {
    float point = inner_points[row];
    for (int64_t i = 0; i < 3 * tap_stride; i += TL_PANEL_WIDTH) {
        TL_UNROLL
        for (int64_t at = i; at < i + TL_PANEL_WIDTH; at += TL_LANES)
            tl_vf_store(to + at, evaluate(point, from + at, 3 * tap_stride));
    }
}

TL_INLINE void multiply_first_patches(tl_panel_product *product, float point, const float *taps,
                                      bool keeps, float *panel) {
    const float *a[TL_FIRST_PATCHES];
    TL_UNROLL
    for (int r = 0; r < TL_FIRST_PATCHES; r++)
        a[r] = product->a + TL_MIN(r, product->rows - 1) * product->a_stride;
    int64_t depth = product->depth;
    uintptr_t ahead = product->ahead;
    uintptr_t ahead_stride = product->ahead_stride / TL_DEPTH_UNROLL;
    tl_tile tile;
    tl_tile_start(&tile);
    for (int64_t k = 0; k < depth; k++, ahead += ahead_stride) {
        __builtin_prefetch((const void *)ahead, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
        tl_vf b[TL_TILE_VECTORS];
        TL_UNROLL
        for (int64_t v = 0; v < TL_TILE_VECTORS; v++) {
            b[v] =
                evaluate(point, taps + k * TL_PANEL_WIDTH + v * TL_LANES, depth * TL_PANEL_WIDTH);
            if (keeps) tl_vf_store(panel + k * TL_PANEL_WIDTH + v * TL_LANES, b[v]);
        }
        TL_UNROLL
        for (int r = 0; r < TL_FIRST_PATCHES; r++) {
            tl_vf x = tl_vf_splat(a[r][k]);
            TL_UNROLL
            for (int v = 0; v < TL_TILE_VECTORS; v++) tl_tile_fma(&tile.sums[r][v], x, b[v]);
        }
    }
    product->ahead = ahead;
    if (product->epilogue.residual)
        tl_tile_add(&tile, TL_FIRST_PATCHES, TL_TILE_VECTORS, product->c, TL_PANEL_WIDTH);
    TL_UNROLL
    for (int64_t i = 0; i < (int64_t)TL_FIRST_PATCHES * TL_TILE_VECTORS; i++)
        tl_vf_store(product->c + i * TL_LANES, tile.sums[i / TL_TILE_VECTORS][i % TL_TILE_VECTORS]);
}

static void transform_and_multiply(tl_panel_product *product, int column, const float *taps,
                                   float *panel) {
    if (product->rows > TL_FIRST_PATCHES)
        multiply_first_patches(product, inner_points[column], taps, true, panel);
    else multiply_first_patches(product, inner_points[column], taps, false, panel);
}

#if TL_LANES == 16
TL_INLINE void add_to_patches(tl_vf *sums, const float *inputs, tl_vf weight) {
    TL_UNROLL
    for (int64_t p = 0; p < TL_FIRST_PATCHES; p++)
        sums[p] = tl_vf_fma(tl_vf_splat(inputs[p * TL_PATCH_PITCH]), weight, sums[p]);
}

/* One row of the points, for one vector of the panel. The rows share the fetching of the next
 * block's weights, from `*ahead` on. */
TL_INLINE void multiply_row_of_points(const tl_patch_product *product, int row, bool is_inner,
                                      int64_t lane, uintptr_t *ahead) {
    enum { BYTES_AHEAD = 9 * sizeof(tl_vf) / TL_PATCH_IN };
    int64_t tap_stride = product->depth * TL_PANEL_WIDTH, stride = product->input_stride;
    const float *inputs = product->inputs + row * stride * TL_PATCH_IN;
    const float *taps = product->weights + lane + (row == TL_PATCH_IN - 1 ? 6 * tap_stride : 0);
    float *to = product->sums + row * product->output_stride * TL_PATCH_IN + lane;
    float point = is_inner ? inner_points[row] : 0;
    tl_vf sums[TL_PATCH_IN][TL_FIRST_PATCHES] = {0};
    for (const float *end = inputs + product->depth; inputs < end;
         inputs++, taps += TL_PANEL_WIDTH) {
        /* NOLINTBEGIN(performance-no-int-to-ptr) */
        __builtin_prefetch((const void *)*ahead, 0, 2);
        __builtin_prefetch((const void *)(*ahead + TL_ALIGNMENT), 0, 2);
        /* NOLINTEND(performance-no-int-to-ptr) */
        *ahead += BYTES_AHEAD;
        tl_vf g[3];
        TL_UNROLL
        for (int64_t x = 0; x < 3; x++)
            g[x] = is_inner ? evaluate(point, taps + x * tap_stride, 3 * tap_stride)
                            : tl_vf_load(taps + x * tap_stride);
        add_to_patches(sums[0], inputs, g[0]);
        add_to_patches(sums[5], inputs + 5 * stride, g[2]);
        tl_vf even = add_times(g[0], 0.5, g[2]);
        add_to_patches(sums[1], inputs + stride, add_times(even, NEAR, g[1]));
        add_to_patches(sums[2], inputs + 2 * stride, add_times(even, -NEAR, g[1]));
        even = g[0] + (g[2] + g[2]);
        add_to_patches(sums[3], inputs + 3 * stride, add_times(even, FAR, g[1]));
        add_to_patches(sums[4], inputs + 4 * stride, add_times(even, -FAR, g[1]));
    }
    int64_t output_stride = product->output_stride;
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

/* Outputs. */

TL_INLINE void transform_sums(const float *from, int64_t stride, tl_vf *to, int64_t to_stride) {
    tl_vf m[TL_PATCH_IN];
    TL_UNROLL
    for (int i = 0; i < TL_PATCH_IN; i++) m[i] = tl_vf_load(from + i * stride);
    tl_vf near_even = m[1] + m[2];
    tl_vf near_odd = m[1] - m[2];
    tl_vf far_even = m[3] + m[4];
    tl_vf far_odd = m[3] - m[4];
    to[0] = add_times(add_times(m[0], NEAR_WEIGHT, near_even), FAR_WEIGHT, far_even);
    to[to_stride] = add_times(near_odd * (float)(NEAR_WEIGHT * NEAR), FAR_WEIGHT * FAR, far_odd);
    to[2 * to_stride] = (far_even - near_even) * (float)(FAR_WEIGHT * 2);
    to[3 * to_stride] =
        add_times(add_times(m[5], NEAR_WEIGHT * NEAR / 2, near_odd), FAR_WEIGHT * FAR * 2, far_odd);
}

/* One vector of one output pixel, by the definition. */
static tl_vf convolve_plainly(const tl_convolution *convolution, tl_patch at, int64_t channel) {
    const tl_filter *filter = convolution->filter;
    int64_t column = channel % TL_PANEL_WIDTH;
    const float *weights =
        filter->weights + (channel - column) * filter->inputs * filter->taps + column;
    tl_vf total = {0};
    for (int64_t k = 0; k < filter->inputs; k += filter->block) {
        int64_t depth = TL_MIN(filter->block, filter->inputs - k);
        for (int64_t tap = 0; tap < filter->taps; tap++, weights += depth * TL_PANEL_WIDTH) {
            const float *pixel = input_at(convolution, at, tap / 9, tap / 3 % 3, tap % 3);
            if (!pixel) continue;
            tl_vf sum = {0};
            for (int64_t i = 0; i < depth; i++)
                sum = tl_vf_fma(tl_vf_splat(pixel[k + i]), tl_vf_load(weights + i * TL_PANEL_WIDTH),
                                sum);
            total += sum;
        }
    }
    return total;
}

/* The transforms smear a NaN or an infinity over the patch, and may overflow where the sum does
 * not. They also smear the rounding error of a huge input, such as a raster's no-data value, which
 * leaves a row of the patch out of its reach. So a patch is computed again if it is not all finite,
 * or if one of its rows dwarfs another. */
#define MOST_ROW_CONTRAST 128
static __attribute__((noinline)) void redo_patch(const tl_convolution *convolution, tl_patch patch,
                                                 int64_t channel, tl_vf (*outputs)[TL_PATCH_OUT]) {
    const tl_axis *axes = convolution->window.axes;
    for (int y = 0; y < TL_PATCH_OUT; y++) {
        for (int x = 0; x < TL_PATCH_OUT; x++) {
            tl_patch at = {patch.image, patch.z, patch.y + y * axes[TL_HEIGHT].dilation,
                           patch.x + x * axes[TL_WIDTH].dilation};
            outputs[y][x] = convolve_plainly(convolution, at, channel);
        }
    }
}

TL_INLINE void transform_output_lanes(const tl_convolution *convolution, tl_patch patch,
                                      int64_t channel, int lanes, const float *from,
                                      int64_t point_stride) {
    tl_vf half[TL_PATCH_OUT][TL_PATCH_IN];
    tl_vf outputs[TL_PATCH_OUT][TL_PATCH_OUT];
    const tl_axis height = convolution->window.axes[TL_HEIGHT];
    tl_vf total = {0}, least = tl_vf_splat(__builtin_inff());
    for (int x = 0; x < TL_PATCH_IN; x++)
        transform_sums(from + x * point_stride, TL_PATCH_IN * point_stride, &half[0][x],
                       TL_PATCH_IN);
    for (int y = 0; y < TL_PATCH_OUT; y++) {
        transform_sums((const float *)half[y], TL_LANES, outputs[y], 1);
        tl_vf row = (tl_vf_abs(outputs[y][0]) + tl_vf_abs(outputs[y][1])) +
                    (tl_vf_abs(outputs[y][2]) + tl_vf_abs(outputs[y][3]));
        total += row;
        if (patch.y + y * height.dilation < height.out) least = tl_vf_min(least, row);
    }
    /* NaN fails the comparison, and infinity gives NaN. */
    if (TL_UNLIKELY(
            !(tl_vf_sum(total * 0 + total - least * (TL_PATCH_OUT * MOST_ROW_CONTRAST)) <= 0)))
        redo_patch(convolution, patch, channel, outputs);

    const tl_axis width = convolution->window.axes[TL_WIDTH];
    const tl_activation activation = convolution->activation;
    const tl_pixels residual = convolution->residual;
    const tl_pixels out = convolution->out;
    int64_t plane = patch.image * convolution->window.axes[TL_DEPTH].out + patch.z;
    tl_vf bias = tl_vf_load(convolution->filter->bias + channel);
    for (int y = 0; y < TL_PATCH_OUT && patch.y + y * height.dilation < height.out; y++) {
        int64_t first = (plane * height.out + patch.y + y * height.dilation) * width.out + patch.x;
        int x = 0;
        for (; x < TL_PATCH_OUT && patch.x + x * width.dilation < width.out; x++) {
            int64_t pixel = first + x * width.dilation;
            tl_vf sum = outputs[y][x] + bias;
            if (residual.data) sum += tl_load_lanes(tl_pixel(residual, pixel) + channel, lanes);
            if (activation.kind == TL_ACTIVATION_CLAMP)
                sum = tl_vf_clamp(sum, activation.low, activation.high);
            tl_vf_store_first(tl_pixel(out, pixel) + channel, sum, lanes);
        }
        if (activation.kind > TL_ACTIVATION_CLAMP)
            tl_activate_rows(&convolution->activation, tl_pixel(out, first) + channel,
                             width.dilation * out.pitch, x, lanes);
    }
}

static void transform_output(const tl_convolution *convolution, tl_patch patch, int64_t channel,
                             const float *from, int64_t point_stride) {
    int columns = (int)TL_MIN(convolution->filter->outputs - channel, TL_PANEL_WIDTH);
    for (int c = 0; c < columns; c += TL_LANES) {
        if (c + TL_LANES <= columns)
            transform_output_lanes(convolution, patch, channel + c, TL_LANES, from + c,
                                   point_stride);
        else
            transform_output_lanes(convolution, patch, channel + c, columns - c, from + c,
                                   point_stride);
    }
}

const tl_winograd_kernels TL_FOR_THIS_ISA(tl_winograd) = {
    .transform_input = transform_input,
    .transform_weights = transform_weights,
    .transform_and_multiply = transform_and_multiply,
#if TL_LANES == 16
    .multiply_in_registers = multiply_in_registers,
#endif
    .transform_output = transform_output};
