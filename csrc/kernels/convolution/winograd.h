/* The vector kernels of Winograd's F(4x4, 3x3): a patch of 6x6 inputs gives 4x4 outputs. Inputs and
 * weights are transformed to 36 points, multiplied point by point, and transformed back. */
#ifndef TL_KERNELS_CONVOLUTION_WINOGRAD_H
#define TL_KERNELS_CONVOLUTION_WINOGRAD_H

#include "kernels/convolution/parts.h"

/* Along each axis the points are 0, +-NEAR, +-FAR and infinity, which lose half as much accuracy as
 * 0, +-1 and +-2. Lagrange's denominators are all in the output's transform. */
#define TL_NEAR_POINT 0.70710678118654752
#define TL_FAR_POINT (2 * TL_NEAR_POINT)
static const float tl_finite_points[] = {0, TL_NEAR_POINT, -TL_NEAR_POINT, TL_FAR_POINT,
                                         -TL_FAR_POINT};

enum {
    TL_PATCH_OUT = 4,
    TL_PATCH_IN = 6,
    TL_PATCH_POINTS = TL_PATCH_IN * TL_PATCH_IN,
    /* The patches that are multiplied while the weights are transformed. */
    TL_FIRST_PATCHES = 4,
    /* The input channels in a block of a 3x3 filter, at most. */
    TL_MOST_PATCH_DEPTH = TL_PASS_DEPTH / 9,
    /* The panels of transformed weights that are kept at a time. */
    TL_KEPT_POINTS = 4,
};

/* By its first output. */
typedef struct tl_patch {
    int64_t image, z, y, x;
} tl_patch;

/* Some channels of several patches, at all the points. Strides count floats. */
typedef struct tl_points {
    float *data;
    int64_t patches, patch_stride, point_stride;
} tl_points;

/* One panel of the rows of outputs that six points make. A patch is one column of them. */
typedef struct tl_band_outputs {
    int height, rows; /* 3 or 4, and how many of those lie in the image */
    int columns;
    const float *bias;
    tl_activation activation;
    tl_pixels out;
    int64_t row_stride;
} tl_band_outputs;

typedef struct tl_winograd_kernels {
    /* At most TL_MOST_PATCH_DEPTH channels. */
    void (*transform_inputs)(const tl_convolution *convolution, const tl_patch *patches,
                             int64_t tap_z, int64_t channel, int64_t channels, tl_points to);
    /* Finishes and stores the panel that starts at `channel`. */
    void (*transform_outputs)(const tl_convolution *convolution, const tl_patch *patches,
                              int64_t channel, tl_points from);

    /* The transforms along one axis, for bands. Runs of `count` floats are read and written in
     * whole vectors, and lie `stride` apart. Six rows of inputs become six points, and so do `size`
     * taps, with NULL for those that are zero. */
    void (*transform_band_inputs)(float *rows, int64_t count, int64_t stride);
    void (*transform_band_weights)(const float *const *taps, int size, int64_t count, float *to,
                                   int64_t stride);
    /* False if the outputs that it has stored cannot be trusted. */
    bool (*transform_band_outputs)(const tl_band_outputs *band, tl_points from);
} tl_winograd_kernels;
TL_DECLARE_KERNELS(tl_winograd_kernels, tl_winograd)

/* One block of input channels, times one panel. Inputs and sums have room for TL_FIRST_PATCHES
 * patches at least. If there are no more, the inputs are TL_MOST_PATCH_DEPTH apart, so that one
 * register addresses them all, and those of missing patches are zero. */
typedef struct tl_patch_product {
    tl_points inputs, sums; /* the sums of a patch are one panel wide */
    const float *weights;   /* nine taps, as they are packed */
    int64_t depth;
    float *room; /* for TL_KEPT_POINTS panels of this depth */
    bool adds;   /* to the sums that are there */
} tl_patch_product;

typedef struct tl_patch_product_kernels {
    void (*multiply)(const tl_patch_product *product);
} tl_patch_product_kernels;
TL_DECLARE_KERNELS(tl_patch_product_kernels, tl_patch_products)

#endif
