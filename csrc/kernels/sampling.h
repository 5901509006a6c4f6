/* Kernels that resize and sample images, and compare boxes. */
#ifndef TL_KERNELS_SAMPLING_H
#define TL_KERNELS_SAMPLING_H

#include "kernels/dtype.h"
#include "kernels/isa.h"

/* A weighted sum of the elements at some offsets, which count elements. */
typedef struct tl_taps {
    int64_t count;
    int64_t *offsets;
    double *weights;
} tl_taps;

/* `to[i]` becomes the sum at `from + i`, for each i below `length`; if `adds`, on top of what it
 * holds. Bytes are rounded and clamped. */
typedef void tl_blend_fn(void *to, const void *from, const tl_taps *taps, int64_t length,
                         bool adds);

/* Element i of each row of `to` becomes the sum of `taps[i]` over that row of `from`. */
typedef void tl_resample_fn(void *to, int64_t to_length, const void *from, int64_t from_length,
                            int64_t rows, const tl_taps *taps);

/* One image, and the points at which to read it. Each plane has fewer than 2^31 elements, and its
 * sides are below 2^24. */
typedef struct tl_bilinear_job {
    const float *image; /* channels, height, width */
    int64_t channels, height, width;
    const float *grid; /* an x and a y for each point, from -1 to 1 across the image */
    int64_t points;
    float *to;
    int64_t to_channel_stride;
    bool align_corners, clamps; /* without clamping, what lies outside is zero */
} tl_bilinear_job;

/* Boxes as five arrays, each `stride` elements after the last: left, top, right, bottom and area.
 * Whether box number `count` overlaps one before it by more than `threshold` of their union. */
typedef bool tl_overlap_fn(const void *boxes, int64_t stride, int64_t count, double threshold);

/* The tables have float32 and float64, and the first two uint8 too. */
typedef struct tl_sampling_kernels {
    tl_blend_fn *blend[TL_DTYPE_LIMIT];
    tl_resample_fn *resample[TL_DTYPE_LIMIT];
    tl_overlap_fn *overlaps_earlier[TL_DTYPE_LIMIT];
    void (*sample_bilinear)(const tl_bilinear_job *job);
} tl_sampling_kernels;
TL_DECLARE_KERNELS(tl_sampling_kernels, tl_sampling)

/* The weights for bytes are multiples of 2^-TL_BYTE_WEIGHT_BITS, so that their sums are exact. */
enum { TL_BYTE_WEIGHT_BITS = 22 };

#endif
