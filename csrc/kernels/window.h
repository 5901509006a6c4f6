/* The geometry that convolution and pooling share: a window that slides over channels-last images.
 */
#ifndef TL_KERNELS_WINDOW_H
#define TL_KERNELS_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

/* Output `o` reads the inputs o * stride - padding + t * dilation, for t below `size`. */
typedef struct tl_axis {
    int64_t in, out;
    int64_t size, stride, padding, dilation;
} tl_axis;

enum { TL_DEPTH, TL_HEIGHT, TL_WIDTH, TL_AXES };

/* With fewer than three dimensions, the first axes are TL_UNIT_AXIS. */
typedef struct tl_window {
    tl_axis axes[TL_AXES];
} tl_window;

#define TL_UNIT_AXIS ((tl_axis){.in = 1, .out = 1, .size = 1, .stride = 1, .dilation = 1})

static inline int64_t tl_input_pixels(const tl_window *window) {
    return window->axes[TL_DEPTH].in * window->axes[TL_HEIGHT].in * window->axes[TL_WIDTH].in;
}
static inline int64_t tl_output_pixels(const tl_window *window) {
    return window->axes[TL_DEPTH].out * window->axes[TL_HEIGHT].out * window->axes[TL_WIDTH].out;
}
static inline int64_t tl_window_taps(const tl_window *window) {
    return window->axes[TL_DEPTH].size * window->axes[TL_HEIGHT].size * window->axes[TL_WIDTH].size;
}
static inline int64_t tl_tap_position(const tl_axis *axis, int64_t output, int64_t tap) {
    return output * axis->stride - axis->padding + tap * axis->dilation;
}

static inline bool tl_is_inside(const tl_axis *axis, int64_t input) {
    return input >= 0 && input < axis->in;
}

/* A batch of images in float32. A pixel's channels are adjacent, and each pixel starts `pitch`
 * floats after the one before, across rows and images too. */
typedef struct tl_pixels {
    float *data;
    int64_t pitch;
} tl_pixels;

static inline float *tl_pixel(tl_pixels pixels, int64_t index) {
    return pixels.data + index * pixels.pitch;
}

#endif
