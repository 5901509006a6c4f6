/* Reading an image at the points of a grid. */
#ifndef TL_KERNELS_GRID_H
#define TL_KERNELS_GRID_H

#include "kernels/sampling.h"

/* Numbered as in PyTorch. */
typedef enum tl_grid_mode { TL_GRID_BILINEAR, TL_GRID_NEAREST, TL_GRID_BICUBIC } tl_grid_mode;
typedef enum tl_grid_padding { TL_GRID_ZEROS, TL_GRID_BORDER, TL_GRID_REFLECTION } tl_grid_padding;

/* One image of 2 or 3 dims, and the points at which to read it. Bicubic needs 2. */
typedef struct tl_grid_job {
    tl_grid_mode mode;
    tl_grid_padding padding;
    bool align_corners;
    int dims;
    int64_t sizes[3], strides[3]; /* of a channel, from the last dim on */
    int64_t channels, channel_stride;
    const void *image;
    const void *grid; /* `dims` coordinates for each point, from -1 to 1 across the image */
    int64_t points;
    void *to;
    int64_t to_channel_stride;
} tl_grid_job;

typedef struct tl_grid_kernels {
    void (*sample)(const tl_grid_job *job);
} tl_grid_kernels;
/* In float32, an image must have fewer than 2^31 elements, and sides below 2^24. */
TL_DECLARE_KERNELS(tl_grid_kernels, tl_grid_float)
TL_DECLARE_KERNELS(tl_grid_kernels, tl_grid_double)

#endif
