/* What the operators on images share: reading a window from their arguments, and moving tensors to
 * and from the layouts that kernels take. `dims` counts a tensor's last, spatial, dims. */
#ifndef TL_OPS_CONVOLUTION_IMAGES_H
#define TL_OPS_CONVOLUTION_IMAGES_H

#include "dispatch/op.h"
#include "kernels/window.h"

/* The axis of spatial dim `d`. */
static inline tl_axis *tl_window_axis(tl_window *window, int dims, int d) {
    return &window->axes[TL_AXES - dims + d];
}
/* Unit axes, but for the sizes of the input. */
void tl_window_over(tl_window *window, const tl_layout *input, int dims);
/* Argument `i` as `dims` ints, each from `least` to INT32_MAX. One int stands for all. */
tl_status tl_arg_window_ints(const tl_call *call, int i, int dims, const char *name, int64_t least,
                             int64_t *ints);
/* Sets `out` from the axis's other members; it is below 1 if the window does not fit. */
tl_status tl_count_windows(const tl_call *call, tl_axis *axis, bool rounds_up);

/* Raises unless there is a dim of channels, and at most one for the batch, before the spatial
 * dims, and all of those from `first_filled` on are not empty. */
tl_status tl_check_image(const tl_call *call, const tl_layout *input, int dims, int first_filled);
/* Whether PyTorch takes the image for channels-last; it gives a 1-d image a height of 1 first. */
bool tl_suggests_channels_last(const tl_layout *image, int dims);
/* Replaces the spatial sizes with the window's outputs, and sets the strides. */
void tl_set_image_result(tl_layout *result, int dims, const tl_window *window, bool channels_last);
/* Strides that put `channel_dim` innermost, with `pitch` elements from one pixel to the next. */
void tl_set_pixel_strides(tl_layout *layout, int channel_dim, int64_t pitch);
/* The float32 layout in which a kernel sees the image as tl_pixels, and its pitch. That is the
 * image's own if it will do. */
int64_t tl_pixel_layout(const tl_layout *image, int channel_dim, tl_layout *pixels);
/* The same dtype, and the same strides along every dim longer than 1. The sizes are equal. */
bool tl_addresses_alike(const tl_layout *a, const tl_layout *b);

/* A tensor's elements in another layout of the same sizes: the tensor's own memory if that fits,
 * and scratch otherwise. */
typedef struct tl_staged {
    tl_layout layout; /* set by the caller */
    void *data;
} tl_staged;

tl_status tl_stage_input(tl_call *call, const tl_tensor *input, tl_staged *staged);
/* Uninitialised; tl_commit_result then moves what was written into the result. */
tl_status tl_stage_result(tl_call *call, const tl_tensor *result, tl_staged *staged);
void tl_commit_result(tl_tensor *result, const tl_staged *staged);

#endif
