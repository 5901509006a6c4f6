/* Weighted sums of rows and pixels, which resize and sample images; and the overlap of boxes. */
#ifndef TL_KERNELS_SAMPLING_H
#define TL_KERNELS_SAMPLING_H

#include "kernels/dtype.h"
#include "kernels/isa.h"

/* Element i of an array of float32 or float64. */
static inline double tl_real_at(tl_dtype dtype, const void *data, int64_t i) {
    return dtype == TL_FLOAT32 ? ((const float *)data)[i] : ((const double *)data)[i];
}

static inline void tl_set_real(tl_dtype dtype, void *data, int64_t i, double x) {
    if (dtype == TL_FLOAT32) ((float *)data)[i] = (float)x;
    else ((double *)data)[i] = x;
}

/* A weighted sum of the elements at some offsets, which count elements. */
typedef struct tl_taps {
    int64_t count;
    int64_t *offsets;
    double *weights;
} tl_taps;

/* `to[i]` becomes the sum at `from + i`, for each i below `length`; if `adds`, on top of what it
 * holds. */
typedef void tl_blend_fn(void *to, const void *from, const tl_taps *taps, int64_t length,
                         bool adds);

/* The same for bytes, which are rounded and clamped. The weights are int16s that count units of
 * 2^-fraction_bits, with from 1 to TL_BYTE_WEIGHT_BITS of those, so their sums are exact. */
typedef void tl_byte_blend_fn(uint8_t *to, const uint8_t *from, const tl_taps *taps, int64_t length,
                              int fraction_bits);
enum { TL_BYTE_WEIGHT_BITS = 22 };

/* Rows of pixels of up to TL_NARROW_PIXEL channels. Pixel i of each row of `to` becomes the sum of
 * `taps[i]` over that row of `from`. */
typedef struct tl_resample_job {
    void *to;
    const void *from;
    int64_t rows, to_pixels, from_pixels, channels;
    const tl_taps *taps;
} tl_resample_job;
typedef void tl_resample_fn(const tl_resample_job *job);
enum { TL_NARROW_PIXEL = 4 };

/* The same for one row of pixels of any width, whose source is the sum of `rows`. Their count times
 * that of a pixel's taps is at most TL_MOST_JOINED_TAPS. */
typedef void tl_pixel_blend_fn(const tl_resample_job *job, const tl_taps *rows);
enum { TL_MOST_JOINED_TAPS = 16 };

/* The slope of the cubic convolution kernel. */
#define TL_CUBIC_SLOPE (-0.75)

/* Boxes as five arrays, each `stride` elements after the last: left, top, right, bottom and area.
 * Whether box number `count` overlaps one before it by more than `threshold` of their union. */
typedef bool tl_overlap_fn(const void *boxes, int64_t stride, int64_t count, double threshold);

/* The tables have float32 and float64. */
typedef struct tl_sampling_kernels {
    tl_blend_fn *blend[TL_DTYPE_LIMIT];
    tl_byte_blend_fn *blend_bytes;
    tl_resample_fn *resample[TL_DTYPE_LIMIT];
    tl_pixel_blend_fn *blend_pixels[TL_DTYPE_LIMIT];
    tl_overlap_fn *overlaps_earlier[TL_DTYPE_LIMIT];
} tl_sampling_kernels;
TL_DECLARE_KERNELS(tl_sampling_kernels, tl_sampling)

#endif
