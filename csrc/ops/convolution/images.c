#include "ops/convolution/images.h"

#include <inttypes.h>

#include "values/copy.h"

void tl_window_over(tl_window *window, const tl_layout *input, int dims) {
    for (int a = 0; a < TL_AXES; a++) window->axes[a] = TL_UNIT_AXIS;
    for (int d = 0; d < dims; d++)
        tl_window_axis(window, dims, d)->in = input->sizes[input->rank - dims + d];
}

tl_status tl_arg_window_ints(const tl_call *call, int i, int dims, const char *name, int64_t least,
                             int64_t *ints) {
    TL_TRY(tl_arg_ints_exactly(call, i, dims, name, ints));
    for (int d = 0; d < dims; d++) {
        TL_REQUIRE(call, ints[d] >= least, "%s must be at least %" PRId64 ", but is %s", name,
                   least, tl_format_ints(ints, dims).text);
        if (ints[d] > INT32_MAX)
            return tl_refuse(call, "%s %s is too large", name, tl_format_ints(ints, dims).text);
    }
    return TL_OK;
}

tl_status tl_count_windows(const tl_call *call, tl_axis *axis, bool rounds_up) {
    int64_t reach = 0;
    TL_REQUIRE(call,
               axis->in <= INT64_MAX / 4 &&
                   tl_checked_mul(axis->size - 1, axis->dilation, &reach) && reach <= INT64_MAX / 4,
               "the size of the input or of the kernel overflows");
    int64_t room = axis->in + 2 * axis->padding - reach - 1 + (rounds_up ? axis->stride - 1 : 0);
    axis->out = tl_floor_div(room, axis->stride) + 1;
    if (rounds_up && (axis->out - 1) * axis->stride >= axis->in + axis->padding) axis->out--;
    return TL_OK;
}

tl_status tl_check_image(const tl_call *call, const tl_layout *input, int dims, int first_filled) {
    TL_REQUIRE(call, input->rank == dims + 1 || input->rank == dims + 2,
               "expected a %dD (unbatched) or %dD (batched) input, but got one of size %s",
               dims + 1, dims + 2, tl_shape_text(input).text);
    for (int d = TL_MAX(first_filled, 0); d < input->rank; d++)
        TL_REQUIRE(call, input->sizes[d] > 0, "dim %d of the input, of size %s, must not be empty",
                   d, tl_shape_text(input).text);
    return TL_OK;
}

bool tl_suggests_channels_last(const tl_layout *image, int dims) {
    if (image->rank != dims + 2) return false;
    if (dims > 1) return tl_suggest_memory_format(image) != TL_CONTIGUOUS_FORMAT;
    tl_layout tall;
    tl_layout_assign(&tall, image);
    tall.rank = 4;
    tall.sizes[2] = 1;
    tall.sizes[3] = image->sizes[2];
    tall.strides[2] = tl_wrapping_mul(image->sizes[2], image->strides[2]);
    tall.strides[3] = image->strides[2];
    return tl_suggest_memory_format(&tall) != TL_CONTIGUOUS_FORMAT;
}

void tl_set_image_result(tl_layout *result, int dims, const tl_window *window, bool channels_last) {
    int channel_dim = result->rank - dims - 1;
    for (int d = 0; d < dims; d++)
        result->sizes[channel_dim + 1 + d] = window->axes[TL_AXES - dims + d].out;
    if (channels_last) tl_set_pixel_strides(result, channel_dim, result->sizes[channel_dim]);
    else tl_set_contiguous(result);
}

void tl_set_pixel_strides(tl_layout *layout, int channel_dim, int64_t pitch) {
    for (int d = layout->rank - 1; d >= 0; d--) {
        layout->strides[d] = d == channel_dim ? 1 : pitch;
        if (d != channel_dim) pitch = tl_wrapping_mul(pitch, layout->sizes[d]);
    }
}

int64_t tl_pixel_layout(const tl_layout *image, int channel_dim, tl_layout *pixels) {
    int64_t channels = image->sizes[channel_dim];
    int64_t pitch = channels;
    for (int d = 0; d < image->rank; d++)
        if (d != channel_dim && image->sizes[d] > 1) pitch = TL_MAX(image->strides[d], channels);
    tl_layout_assign(pixels, image);
    pixels->dtype = TL_FLOAT32;
    tl_set_pixel_strides(pixels, channel_dim, pitch);
    if (tl_addresses_alike(image, pixels)) return pitch;
    tl_set_pixel_strides(pixels, channel_dim, channels);
    return channels;
}

bool tl_addresses_alike(const tl_layout *a, const tl_layout *b) {
    for (int d = 0; d < a->rank; d++)
        if (a->sizes[d] > 1 && a->strides[d] != b->strides[d]) return false;
    return a->dtype == b->dtype;
}

tl_status tl_stage_result(tl_call *call, const tl_tensor *result, tl_staged *staged) {
    const tl_layout *layout = &staged->layout;
    staged->data = tl_addresses_alike(&result->layout, layout)
                       ? result->data
                       : tl_scratch(call, tl_numel(layout), (size_t)tl_dtype_size(layout->dtype));
    return staged->data || tl_numel(layout) == 0 ? TL_OK : TL_ERR_MEMORY;
}

tl_status tl_stage_input(tl_call *call, const tl_tensor *input, tl_staged *staged) {
    TL_TRY(tl_stage_result(call, input, staged));
    if (staged->data != input->data)
        tl_copy_elements(&staged->layout, staged->data, &input->layout, input->data);
    return TL_OK;
}

void tl_commit_result(tl_tensor *result, const tl_staged *staged) {
    if (staged->data != result->data)
        tl_copy_elements(&result->layout, result->data, &staged->layout, staged->data);
}
