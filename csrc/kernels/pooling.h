/* Maximum and average pooling in float32 and float64. */
#ifndef TL_KERNELS_POOLING_H
#define TL_KERNELS_POOLING_H

#include "base/checked.h"
#include "base/threads.h"
#include "kernels/isa.h"
#include "kernels/window.h"

typedef struct tl_pooling {
    tl_window window;
    bool averages;
    bool adaptive; /* the windows share out the input, so only `in` and `out` of an axis count */
    bool counts_padding;
    int64_t divisor; /* 0 for the size of the window */
} tl_pooling;

/* The inputs begin, begin + stride, ... below `end` that one output reads along one axis. */
typedef struct tl_span {
    int64_t begin, end, stride;
    int64_t counted; /* its factor of an average's divisor */
} tl_span;

static inline tl_span tl_pooling_span(const tl_pooling *pooling, int axis_index, int64_t output) {
    const tl_axis *axis = &pooling->window.axes[axis_index];
    if (pooling->adaptive) {
        int64_t begin = output * axis->in / axis->out;
        int64_t end = tl_ceil_div((output + 1) * axis->in, axis->out);
        return (tl_span){begin, end, 1, end - begin};
    }
    int64_t begin = tl_tap_position(axis, output, 0);
    int64_t end = tl_tap_position(axis, output, axis->size - 1) + 1;
    int64_t with_padding = TL_MIN(end, axis->in + axis->padding) - begin;
    if (begin < 0) begin += tl_round_up(-begin, axis->dilation);
    end = TL_MIN(end, axis->in);
    return (tl_span){begin, end, axis->dilation,
                     pooling->counts_padding ? with_padding : end - begin};
}

static inline int64_t tl_pooling_divisor(const tl_pooling *pooling, const tl_span *spans) {
    if (pooling->divisor) return pooling->divisor;
    return tl_wrapping_mul(tl_wrapping_mul(spans[TL_DEPTH].counted, spans[TL_HEIGHT].counted),
                           spans[TL_WIDTH].counted);
}

/* The kernels number a plane's inputs, and count along a padded row, up to this. */
enum { TL_MOST_POOLED_POSITIONS = 1 << 30 };
/* Along a row, longer strides are read an element at a time. */
enum { TL_SHUFFLED_STRIDE = 4 };

typedef struct tl_pool_job {
    const tl_pooling *pooling;
    const void *in;
    void *out;
    int64_t *indices; /* of the maxima in their planes, laid out as `out` is; may be NULL */
    double lowest;    /* the maximum of nothing */
    int64_t channels;
    int64_t in_pitch, out_pitch; /* for pixels, as in tl_pixels */
} tl_pool_job;

/* Each takes a tl_pool_job, and a range that is counted through the whole batch. */
typedef struct tl_pooling_kernels {
    /* Output pixels, whose channels are adjacent. */
    tl_range_fn *by_pixels;
    /* Output rows, for a window that slides. `channels` counts all the planes, which are dense. */
    tl_range_fn *by_rows;
    /* The means of such planes. */
    tl_range_fn *means;
} tl_pooling_kernels;
TL_DECLARE_KERNELS(tl_pooling_kernels, tl_pooling_float)
TL_DECLARE_KERNELS(tl_pooling_kernels, tl_pooling_double)

#endif
