/* What the algorithms of convolution share, and the vector kernels under them. */
#ifndef TL_KERNELS_CONVOLUTION_PARTS_H
#define TL_KERNELS_CONVOLUTION_PARTS_H

#include "base/alloc.h"
#include "kernels/convolution.h"
#include "kernels/gemm.h"

/* The rows of a panel that one pass covers, about. Shorter sums are also more accurate. */
enum { TL_PASS_DEPTH = 576 };

/* At least `count` times `bytes`, aligned and uninitialised. NULL means no memory. */
char *tl_reserve_workspace(tl_workspace *workspace, int64_t count, int64_t bytes);
/* How many threads so many multiply-adds repay. */
int tl_threads_for(double multiply_adds);
/* Where part `index` starts when `total` is cut into `parts` that differ by one at most. */
static inline int64_t tl_part_start(int64_t total, int64_t parts, int64_t index) {
    return total / parts * index + TL_MIN(index, total % parts);
}

/* To some channels of `count` input pixels. */
void tl_apply_prologue(const tl_convolution *convolution, int64_t first, int64_t count,
                       int64_t channel, int64_t channels, tl_pixels to);

/* Pixels [left, left + count) of a row of the input, side by side, with zeros for those outside. */
void tl_copy_padded_row(const tl_convolution *convolution, int64_t row, int64_t left, int64_t count,
                        float *to);

bool tl_convolve_directly(const tl_convolution *convolution, bool skips_zeros,
                          tl_workspace *workspace);
bool tl_convolve_depthwise(const tl_convolution *convolution, tl_workspace *workspace);
bool tl_suits_planes(const tl_convolution *convolution);
bool tl_convolve_planes(const tl_convolution *convolution, tl_workspace *workspace);
/* `direct_time` is a share of the time that multiplying every input takes. */
bool tl_winograd_pays(const tl_convolution *convolution, double direct_time);
bool tl_convolve_by_winograd(const tl_convolution *convolution, tl_workspace *workspace);
bool tl_bands_pay(const tl_convolution *convolution);
bool tl_convolve_in_bands(const tl_convolution *convolution, tl_workspace *workspace);

/* Some rows of A times one panel of weights. */
typedef struct tl_panel_product {
    int64_t rows, depth;
    /* Either the rows of A lie at even strides, */
    const float *a;
    int64_t a_stride;
    /* or row r is made of `depth` floats from sources[i * rows + r] + source_offset for each i
     * below `tap_count`, which meet the rows of the panel from taps[i] * depth on. */
    const float *const *sources;
    const int64_t *taps;
    int64_t tap_count, source_offset;

    const float *panel;
    int columns;
    float *c;
    int64_t c_stride;
    tl_epilogue epilogue;
    bool is_far; /* C is seldom in the cache */
    /* Weights to fetch meanwhile: an address, and the bytes to move on for every four rows of the
     * panel that a tile reads. The product leaves it where it got to. */
    uintptr_t ahead, ahead_stride;
} tl_panel_product;

/* Spreads the fetching of `floats` weights over `tiles` tiles, each `depth` deep. */
static inline void tl_look_ahead(tl_panel_product *product, const float *weights, int64_t floats,
                                 int64_t tiles, int64_t depth) {
    product->ahead = (uintptr_t)weights;
    product->ahead_stride =
        (uintptr_t)TL_MIN(2 * TL_ALIGNMENT, tl_ceil_div(4 * floats * (int64_t)sizeof(float),
                                                        TL_MAX(tiles * depth, 1)));
}

enum { TL_MOST_DOT_COLUMNS = 4 };

typedef struct tl_panel_kernels {
    void (*strided)(tl_panel_product *product);
    void (*indirect)(tl_panel_product *product);
    /* For the form with few outputs; indirect if there are sources. */
    void (*dots)(tl_panel_product *product);
} tl_panel_kernels;
TL_DECLARE_KERNELS(tl_panel_kernels, tl_panels)

/* The kernel may read the inputs of this many outputs past the end of a row. */
enum { TL_DEPTHWISE_OVERRUN = 7 };

/* One row of outputs for one panel of channels. It reads strips: rows of the image with their
 * padding, whose pixels are one panel wide. */
typedef struct tl_depthwise_row {
    const tl_axis *axis;
    int64_t count;
    int channels;
    const float *const *strips; /* one for each row of the window; NULL in the padding */
    int64_t strip_count;
    const float *weights, *bias;
    tl_activation activation;
    tl_pixels out;
    int64_t next; /* from these outputs to the next call's, which are drawn into the cache */
    float *sums;  /* a panel that the outputs are added to; may be NULL */
} tl_depthwise_row;

/* The taps along a row, for one input and one output. */
typedef struct tl_row_filter {
    const float *weights;
    int64_t size, stride;
} tl_row_filter;

typedef struct tl_depthwise_kernels {
    void (*fill_strip)(tl_pixels strip, tl_pixels from, int64_t count, int channels);
    /* Channel c of the strip is channel sources[c] of the image. There is one for each column of a
     * panel; they never fall, and those of a vector span less than a vector. */
    void (*gather_strip)(tl_pixels strip, tl_pixels from, int64_t count, const int32_t *sources);
    void (*convolve_row)(const tl_depthwise_row *row);
    /* For a single plane, with pixels in the lanes. Adds to `count` sums. */
    void (*filter_row)(const tl_row_filter *filter, const float *inputs, int64_t count,
                       float *sums);
} tl_depthwise_kernels;
TL_DECLARE_KERNELS(tl_depthwise_kernels, tl_depthwise)

/* Fills tl_filter_floats from a filter's strips. */
void tl_widen_filter(const tl_filter *filter, float *packed);

#endif
