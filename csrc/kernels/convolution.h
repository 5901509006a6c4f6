/* Convolution of channels-last float32 images, in up to three dimensions.
 *
 * Weights are packed before any image's size is known. So each filter has one packed form, which
 * serves every algorithm that a size may call for. */
#ifndef TL_KERNELS_CONVOLUTION_H
#define TL_KERNELS_CONVOLUTION_H

#include "kernels/affine.h"
#include "kernels/strips.h"

typedef enum tl_filter_form {
    /* [group][panel of outputs][block of inputs][tap][input][output] */
    TL_FILTER_GENERAL,
    /* The same with one block, for so few input channels that the taps along a row of the window
     * are better read as one. This form alone also takes planar images. */
    TL_FILTER_BY_ROWS,
    /* The general form with [output][input] innermost, for too few outputs to fill a vector: each
       is a dot product. */
    TL_FILTER_FEW_OUTPUTS,
    /* [panel of outputs][input][tap][output], for groups too small to fill a vector: each lane
     * reads the inputs of its own group. A transposed filter has its taps in reverse. */
    TL_FILTER_DEPTHWISE,
} tl_filter_form;

typedef struct tl_filter {
    tl_filter_form form;
    bool transposed;
    int64_t groups;
    int64_t inputs, outputs; /* channels of one group */
    int64_t taps;
    int64_t block; /* input channels */
    const float *weights;
    bool is_finite;    /* each of them */
    const float *bias; /* followed by zeros, up to a whole panel */
    /* In place of `weights`: narrow ones in PyTorch's order, and a factor for each output, laid out
     * as the bias is. They are widened into the workspace for each convolution. */
    const tl_strips *strips;
    const float *factors;
} tl_filter;

/* All but the weights and the bias. The window's `in` and `out` do not count; no size is 0. */
tl_filter tl_describe_filter(const tl_window *window, bool transposed, int64_t groups,
                             int64_t inputs, int64_t outputs);
/* How many floats packing the weights fills, and packing the bias; multiples of the alignment. */
int64_t tl_filter_floats(const tl_filter *filter);
int64_t tl_bias_floats(const tl_filter *filter);
/* From contiguous weights in PyTorch's order. `scale` multiplies each output channel's weights, and
 * may be NULL. */
void tl_pack_filter(tl_filter *filter, float *packed, const float *weights, const double *scale);
/* Whether it may have `strips`, and is large enough for that to be worth the time. */
bool tl_may_stay_narrow(const tl_filter *filter);
/* A NULL bias is zeros. */
void tl_pack_bias(tl_filter *filter, float *packed, const float *bias);

/* out = activation(filter * in + residual). No size is 0. */
typedef struct tl_convolution {
    const tl_filter *filter;
    /* If the filter is transposed, input i adds to the outputs at tl_tap_position(axis, i, tap). */
    tl_window window;
    int64_t images;
    tl_pixels in, out;
    bool planar_input;  /* `in` is contiguous, with each channel a plane */
    tl_pixels residual; /* not for the depthwise form. Its data may be NULL, or that of `out` */
    tl_activation activation;
    bool allows_winograd;

    /* For pointwise convolutions: applied to the input first. Each image's scale starts
     * `scale_stride` floats after the last one's. */
    tl_affine prologue;
    int64_t scale_stride;

    /* For the depthwise form: a pointwise filter, or NULL, that the input goes through first, a few
     * rows at a time (only with one channel to a group, and not transposed); and where to store the
     * mean of each image's output, if its data is not NULL. */
    const tl_filter *expansion;
    tl_activation expansion_activation;
    tl_pixels means;
} tl_convolution;

/* Whether each output pixel is the product of the same input pixel and one matrix. */
bool tl_is_pointwise(const tl_filter *filter, const tl_window *window);

/* Scratch memory that successive convolutions share, so that it stays in the cache. Zero-initialise
 * to start one. */
typedef struct tl_workspace {
    char *data;
    size_t bytes;
    float *widened; /* for a narrow filter */
    size_t widened_bytes;
} tl_workspace;
void tl_workspace_release(tl_workspace *workspace);

/* On as many threads as its size repays. False means no memory. */
bool tl_convolve(const tl_convolution *convolution, tl_workspace *workspace);

#endif
