/* The transforms of Winograd's convolution, for inputs and outputs. Both would spend most of their
 * time waiting for the image, so they fetch the next patch's lines while they work on one. */
#include "kernels/convolution/winograd.h"

#include "kernels/simd/lanes.h"
#include "kernels/simd/tile.h"

#define NEAR_WEIGHT (-2.0 / 3)
#define FAR_WEIGHT (1.0 / 6)

/* Inputs. */

/* Where a channel of each of a patch's inputs lies, or `padding`. */
static void find_inputs(const tl_convolution *convolution, tl_patch patch, int64_t tap_z,
                        int64_t channel, const float *padding, const float **pixels) {
    const tl_axis *depth = &convolution->window.axes[TL_DEPTH];
    const tl_axis height = convolution->window.axes[TL_HEIGHT];
    const tl_axis width = convolution->window.axes[TL_WIDTH];
    const tl_pixels in = {convolution->in.data + channel, convolution->in.pitch};
    int64_t z = tl_tap_position(depth, patch.z, tap_z), left = tl_tap_position(&width, patch.x, 0);
    bool is_wide = left >= 0 && left + (TL_PATCH_IN - 1) * width.dilation < width.in;
    for (int tap_y = 0; tap_y < TL_PATCH_IN; tap_y++, pixels += TL_PATCH_IN) {
        int64_t y = tl_tap_position(&height, patch.y, tap_y);
        bool has_row = tl_is_inside(depth, z) && tl_is_inside(&height, y);
        int64_t first = ((patch.image * depth->in + z) * height.in + y) * width.in + left;
        TL_UNROLL
        for (int x = 0; x < TL_PATCH_IN; x++)
            pixels[x] = has_row && (is_wide || tl_is_inside(&width, left + x * width.dilation))
                            ? tl_pixel(in, first + x * width.dilation)
                            : padding;
    }
}

TL_INLINE void transform_six(const tl_vf *d, float *to, int64_t stride) {
    tl_vf near_even = tl_vf_add_times(d[4], -2, d[2]);
    tl_vf near_odd = tl_vf_add_times(d[3], -2, d[1]);
    tl_vf far_even = tl_vf_add_times(d[4], -0.5, d[2]);
    tl_vf far_odd = tl_vf_add_times(d[3], -0.5, d[1]);
    tl_vf_store(to, tl_vf_add_times(d[0] + d[4], -2.5, d[2]));
    tl_vf_store(to + stride, tl_vf_add_times(near_even, TL_NEAR_POINT, near_odd));
    tl_vf_store(to + 2 * stride, tl_vf_add_times(near_even, -TL_NEAR_POINT, near_odd));
    tl_vf_store(to + 3 * stride, tl_vf_add_times(far_even, TL_FAR_POINT, far_odd));
    tl_vf_store(to + 4 * stride, tl_vf_add_times(far_even, -TL_FAR_POINT, far_odd));
    tl_vf_store(to + 5 * stride, tl_vf_add_times(d[1] + d[5], -2.5, d[3]));
}

TL_INLINE void transform_input_lanes(const float *const *pixels, const float *const *next,
                                     int64_t channel, int lanes, float *to, int64_t point_stride) {
    tl_vf half[TL_PATCH_IN][TL_PATCH_IN];
    for (int64_t y = 0; y < TL_PATCH_IN; y++) {
        tl_vf row[TL_PATCH_IN];
        TL_UNROLL
        for (int64_t x = 0; x < TL_PATCH_IN; x++)
            row[x] = tl_load_lanes(pixels[y * TL_PATCH_IN + x] + channel, lanes);
        transform_six(row, (float *)&half[0][y], (int64_t)TL_PATCH_IN * TL_LANES);
    }
    /* The vectors of a line share its fetching. */
    enum { SHARES = TL_LINE_FLOATS / TL_LANES, LINES = TL_PATCH_POINTS / SHARES };
    next += channel / TL_LANES % SHARES * LINES;
    TL_UNROLL
    for (int i = 0; i < LINES; i++) tl_fetch_line(tl_floats_after(next[i], channel));
    for (int x = 0; x < TL_PATCH_IN; x++)
        transform_six(half[x], to + x * point_stride, TL_PATCH_IN * point_stride);
}

static void transform_inputs(const tl_convolution *convolution, const tl_patch *patches,
                             int64_t tap_z, int64_t channel, int64_t channels, tl_points to) {
    _Alignas(TL_LINE_BYTES) static const float zeros[TL_MOST_PATCH_DEPTH];
    const float *tables[2][TL_PATCH_POINTS];
    find_inputs(convolution, patches[0], tap_z, channel, zeros, tables[0]);
    for (int64_t p = 0; p < to.patches; p++, to.data += to.patch_stride) {
        const float **pixels = tables[p % 2], **next = tables[1 - p % 2];
        if (p + 1 < to.patches)
            find_inputs(convolution, patches[p + 1], tap_z, channel, zeros, next);
        else if (channel + channels < convolution->filter->inputs)
            find_inputs(convolution, patches[0], tap_z, channel + channels, zeros, next);
        else next = pixels;
        int64_t c = 0;
        for (; c + TL_LANES <= channels; c += TL_LANES)
            transform_input_lanes(pixels, next, c, TL_LANES, to.data + c, to.point_stride);
        if (c < channels)
            transform_input_lanes(pixels, next, c, (int)(channels - c), to.data + c,
                                  to.point_stride);
    }
}

/* Outputs. */

TL_INLINE void transform_sums(const float *from, int64_t stride, tl_vf *to, int64_t to_stride) {
    tl_vf m[TL_PATCH_IN];
    TL_UNROLL
    for (int i = 0; i < TL_PATCH_IN; i++) m[i] = tl_vf_load(from + i * stride);
    tl_vf near_even = m[1] + m[2];
    tl_vf near_odd = m[1] - m[2];
    tl_vf far_even = m[3] + m[4];
    tl_vf far_odd = m[3] - m[4];
    to[0] = tl_vf_add_times(tl_vf_add_times(m[0], NEAR_WEIGHT, near_even), FAR_WEIGHT, far_even);
    to[to_stride] = tl_vf_add_times(near_odd * (float)(NEAR_WEIGHT * TL_NEAR_POINT),
                                    FAR_WEIGHT * TL_FAR_POINT, far_odd);
    to[2 * to_stride] = (far_even - near_even) * (float)(FAR_WEIGHT * 2);
    to[3 * to_stride] =
        tl_vf_add_times(tl_vf_add_times(m[5], NEAR_WEIGHT * TL_NEAR_POINT / 2, near_odd),
                        FAR_WEIGHT * TL_FAR_POINT * 2, far_odd);
}

/* The transforms smear a NaN or an infinity over the patch, and may overflow where the sum does
 * not. They also smear the rounding error of a huge input, such as a raster's no-data value, which
 * leaves a row of the patch out of its reach. So a patch is computed again if it is not all finite,
 * or if one of its rows dwarfs another. */
#define MOST_ROW_CONTRAST 128

/* From the sizes of the rows: their total, and the least. The lanes add up to 0 at most if the
 * outputs can be trusted. Infinity gives NaN. */
TL_INLINE tl_vf doubt_of(tl_vf total, tl_vf least) {
    return total * 0 + tl_vf_add_times(total, -TL_PATCH_OUT * MOST_ROW_CONTRAST, least);
}

/* One vector of each output of a patch, by the definition. */
static __attribute__((noinline)) void redo_patch(const tl_convolution *convolution, tl_patch patch,
                                                 int64_t channel, tl_vf (*outputs)[TL_PATCH_OUT]) {
    const tl_filter *filter = convolution->filter;
    int64_t column = channel % TL_PANEL_WIDTH;
    const float *weights =
        filter->weights + (channel - column) * filter->inputs * filter->taps + column;
    const float *pixels[TL_PATCH_POINTS];
    memset(outputs, 0, TL_PATCH_OUT * sizeof *outputs);
    for (int64_t k = 0; k < filter->inputs; k += filter->block) {
        int64_t depth = TL_MIN(filter->block, filter->inputs - k);
        for (int64_t tap = 0; tap < filter->taps; tap++, weights += depth * TL_PANEL_WIDTH) {
            if (tap % 9 == 0) find_inputs(convolution, patch, tap / 9, k, NULL, pixels);
            for (int at = 0; at < TL_PATCH_OUT * TL_PATCH_OUT; at++) {
                int y = at / TL_PATCH_OUT, x = at % TL_PATCH_OUT;
                const float *pixel = pixels[(y + tap / 3 % 3) * TL_PATCH_IN + x + tap % 3];
                tl_vf sum = {0};
                for (int64_t i = 0; pixel && i < depth; i++)
                    sum = tl_vf_add_times(sum, pixel[i], tl_vf_load(weights + i * TL_PANEL_WIDTH));
                outputs[y][x] += sum;
            }
        }
    }
}

/* The outputs of a patch that lie inside the image. Steps count pixels. */
typedef struct patch_outputs {
    int64_t first, down, across;
    int rows, columns;
} patch_outputs;

static inline int outputs_inside(const tl_axis *axis, int64_t first) {
    int count = TL_PATCH_OUT;
    while (first + (count - 1) * axis->dilation >= axis->out) count--;
    return count;
}

static inline patch_outputs find_outputs(const tl_convolution *convolution, tl_patch patch) {
    const tl_axis *height = &convolution->window.axes[TL_HEIGHT];
    const tl_axis *width = &convolution->window.axes[TL_WIDTH];
    int64_t plane = patch.image * convolution->window.axes[TL_DEPTH].out + patch.z;
    return (patch_outputs){.first = (plane * height->out + patch.y) * width->out + patch.x,
                           .down = height->dilation * width->out,
                           .across = width->dilation,
                           .rows = outputs_inside(height, patch.y),
                           .columns = outputs_inside(width, patch.x)};
}

/* Runs a statement for output (y, x) of a patch, with `at` on its channel in `pixels`. */
#define EACH_OUTPUT(place, pixels, channel, ...)                                                   \
    do {                                                                                           \
        int64_t across = (place).across * (pixels).pitch;                                          \
        for (int y = 0; y < (place).rows; y++) {                                                   \
            float *start = tl_pixel(pixels, (place).first + y * (place).down) + (channel);         \
            TL_UNROLL                                                                              \
            for (int x = 0; x < TL_PATCH_OUT; x++) {                                               \
                if (x >= (place).columns) break;                                                   \
                float *at = start + x * across;                                                    \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        }                                                                                          \
    } while (0)

/* One vector of channels of one patch. */
typedef struct patch_vector {
    tl_vf half[TL_PATCH_OUT][TL_PATCH_IN]; /* transformed along one axis */
    tl_vf outputs[TL_PATCH_OUT][TL_PATCH_OUT];
    tl_vf doubt;
} patch_vector;

TL_INLINE void transform_rows(patch_vector *vector, int rows) {
    tl_vf total = {0}, least = tl_vf_splat(__builtin_inff());
    for (int y = 0; y < rows; y++) {
        tl_vf row[TL_PATCH_OUT];
        transform_sums((const float *)vector->half[y], TL_LANES, row, 1);
        TL_UNROLL
        for (int x = 0; x < TL_PATCH_OUT; x++) vector->outputs[y][x] = row[x];
        tl_vf size =
            (tl_vf_abs(row[0]) + tl_vf_abs(row[1])) + (tl_vf_abs(row[2]) + tl_vf_abs(row[3]));
        total += size;
        least = tl_vf_min(least, size);
    }
    vector->doubt = doubt_of(total, least);
}

TL_INLINE void store_outputs(const tl_convolution *convolution, patch_outputs place,
                             int64_t channel, int lanes, tl_vf (*outputs)[TL_PATCH_OUT]) {
    const tl_activation activation = convolution->activation;
    const tl_pixels residual = convolution->residual, out = convolution->out;
    tl_vf bias = tl_vf_load(convolution->filter->bias + channel);
    if (residual.data)
        EACH_OUTPUT(place, residual, channel, outputs[y][x] += tl_load_lanes(at, lanes));
    if (activation.kind == TL_ACTIVATION_CLAMP) {
        EACH_OUTPUT(place, out, channel, {
            tl_vf sum = outputs[y][x] + bias;
            tl_store_lanes(at, tl_vf_clamp(sum, activation.low, activation.high), lanes);
        });
        return;
    }
    for (int y = 0; y < place.rows; y++) {
        TL_UNROLL
        for (int x = 0; x < TL_PATCH_OUT; x++) outputs[y][x] += bias;
    }
    if (activation.kind != TL_ACTIVATION_NONE)
        tl_activate_rows(&activation, (float *)outputs, 0, 1,
                         (int64_t)place.rows * TL_PATCH_OUT * TL_LANES);
    EACH_OUTPUT(place, out, channel, tl_store_lanes(at, outputs[y][x], lanes));
}

TL_INLINE void claim_outputs(const tl_convolution *convolution, patch_outputs place,
                             int64_t channel) {
    const tl_pixels residual = convolution->residual, out = convolution->out;
    EACH_OUTPUT(place, out, channel, tl_claim_line((uintptr_t)at));
    if (residual.data && residual.data != out.data)
        EACH_OUTPUT(place, residual, channel, tl_fetch_line((uintptr_t)at));
}

/* Each step has a loop of its own over a few patches. In one loop, the core would spend most of its
 * time on a long run of dependent instructions. */
static void transform_outputs(const tl_convolution *convolution, const tl_patch *patches,
                              int64_t channel, tl_points from) {
    enum { AT_ONCE = 64 / TL_PANEL_WIDTH };
    patch_vector vectors[AT_ONCE][TL_TILE_VECTORS];
    patch_outputs places[AT_ONCE];
    int columns = (int)TL_MIN(convolution->filter->outputs - channel, TL_PANEL_WIDTH);
    for (int64_t first = 0; first < from.patches; first += AT_ONCE) {
        int count = (int)TL_MIN(from.patches - first, AT_ONCE);
        for (int64_t x = 0; x < TL_PATCH_IN; x++)
            for (int64_t p = 0; p < count; p++) {
                const float *sums =
                    from.data + x * from.point_stride + (first + p) * TL_PANEL_WIDTH;
                TL_UNROLL
                for (int64_t v = 0; v < TL_TILE_VECTORS; v++)
                    transform_sums(sums + v * TL_LANES, TL_PATCH_IN * from.point_stride,
                                   &vectors[p][v].half[0][x], TL_PATCH_IN);
            }
        for (int p = 0; p < count; p++) {
            places[p] = find_outputs(convolution, patches[first + p]);
            for (int c = 0; c < columns; c += TL_LANES) {
                if (c % TL_LINE_FLOATS == 0) claim_outputs(convolution, places[p], channel + c);
                transform_rows(&vectors[p][c / TL_LANES], places[p].rows);
            }
        }
        for (int p = 0; p < count; p++)
            for (int c = 0; c < columns; c += TL_LANES) {
                patch_vector *vector = &vectors[p][c / TL_LANES];
                if (TL_UNLIKELY(!(tl_vf_sum(vector->doubt) <= 0)))
                    redo_patch(convolution, patches[first + p], channel + c, vector->outputs);
                if (c + TL_LANES <= columns)
                    store_outputs(convolution, places[p], channel + c, TL_LANES, vector->outputs);
                else
                    store_outputs(convolution, places[p], channel + c, columns - c,
                                  vector->outputs);
            }
    }
}

/* Bands. */

static void transform_band_inputs(float *rows, int64_t count, int64_t stride) {
    for (int64_t at = 0; at < count; at += TL_LANES) {
        tl_vf inputs[TL_PATCH_IN];
        TL_UNROLL
        for (int y = 0; y < TL_PATCH_IN; y++) inputs[y] = tl_vf_load(rows + y * stride + at);
        transform_six(inputs, rows + at, stride);
    }
}

static void transform_band_weights(const float *const *taps, int size, int64_t count, float *to,
                                   int64_t stride) {
    for (int64_t at = 0; at < count; at += TL_LANES) {
        tl_vf last = taps[size - 1] ? tl_vf_load(taps[size - 1] + at) : (tl_vf){0};
        tl_vf_store(to + (TL_PATCH_IN - 1) * stride + at, last);
        for (int point = 0; point < TL_PATCH_IN - 1; point++) {
            tl_vf value = last;
            for (int t = size - 2; t >= 0; t--)
                value = tl_vf_add_times(tl_vf_load(taps[t] + at), tl_finite_points[point], value);
            tl_vf_store(to + point * stride + at, value);
        }
    }
}

/* `is_whole` promises all the rows, and all the columns of a panel. */
TL_INLINE bool finish_band(const tl_band_outputs band, tl_points from, int height, bool is_whole) {
    enum { PIXELS_AHEAD = 8 };
    const int rows = is_whole ? height : band.rows;
    const bool clamps = band.activation.kind == TL_ACTIVATION_CLAMP;
    bool is_trusted = true;
    for (int64_t x = 0; x < from.patches; x++) {
        tl_vf sizes[TL_PATCH_OUT] = {0};
        float *out = tl_pixel(band.out, x);
        TL_UNROLL
        for (int c = 0; c < TL_PANEL_WIDTH; c += TL_LANES) {
            int lanes = is_whole ? TL_LANES : TL_MIN(band.columns - c, TL_LANES);
            if (lanes <= 0) break;
            const float *sums = from.data + x * TL_PANEL_WIDTH + c;
            tl_vf outputs[TL_PATCH_OUT], bias = tl_vf_load(band.bias + c);
            transform_sums(sums, from.point_stride, outputs, 1);
            /* The point at infinity belongs to the last output. */
            if (height < TL_PATCH_OUT)
                outputs[height - 1] += tl_vf_load(sums + (TL_PATCH_IN - 1) * from.point_stride);
            TL_UNROLL
            for (int y = 0; y < height; y++) {
                if (y >= rows) break;
                float *at = out + y * band.row_stride + c;
                if (c % TL_LINE_FLOATS == 0)
                    tl_claim_line(tl_floats_after(at, PIXELS_AHEAD * band.out.pitch));
                sizes[y] += tl_vf_abs(outputs[y]);
                tl_vf sum = outputs[y] + bias;
                if (clamps) sum = tl_vf_clamp(sum, band.activation.low, band.activation.high);
                tl_store_lanes(at, sum, lanes);
            }
        }
        tl_vf total = sizes[0], least = sizes[0];
        TL_UNROLL
        for (int y = 1; y < height; y++) {
            total += sizes[y];
            if (y < rows) least = tl_vf_min(least, sizes[y]);
        }
        is_trusted &= tl_vf_sum(doubt_of(total, least)) <= 0;
    }
    return is_trusted;
}

static bool transform_band_outputs(const tl_band_outputs *band, tl_points from) {
    bool is_whole = band->rows == band->height && band->columns == TL_PANEL_WIDTH;
    bool is_trusted = !is_whole ? finish_band(*band, from, band->height, false)
                      : band->height == TL_PATCH_OUT
                          ? finish_band(*band, from, TL_PATCH_OUT, true)
                          : finish_band(*band, from, TL_PATCH_OUT - 1, true);
    for (int y = 0; band->activation.kind > TL_ACTIVATION_CLAMP && y < band->rows; y++)
        tl_activate_rows(&band->activation, band->out.data + y * band->row_stride, band->out.pitch,
                         from.patches, band->columns);
    return is_trusted;
}

const tl_winograd_kernels TL_FOR_THIS_ISA(tl_winograd) = {
    .transform_inputs = transform_inputs,
    .transform_outputs = transform_outputs,
    .transform_band_inputs = transform_band_inputs,
    .transform_band_weights = transform_band_weights,
    .transform_band_outputs = transform_band_outputs,
};
