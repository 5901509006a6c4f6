/* Products of uint8 activations and int8 weights, summed exactly in int32: linear layers and
 * convolutions alike.
 *
 * A row of A is what one output pixel reads: its window's taps in order, each with a group's
 * channels. A linear layer has a window of one tap. B is packed in panels of `panel_width` columns.
 * Nothing here allocates or fails. */
#ifndef TL_KERNELS_INTEGER_PRODUCT_H
#define TL_KERNELS_INTEGER_PRODUCT_H

#include "kernels/quantized.h"

enum { TL_INTEGER_BLOCK_ROWS = 64 };

typedef struct tl_integer_product {
    tl_window window;
    bool is_transposed;     /* `window` is read from the input to the output */
    int64_t images, groups; /* no size is 0 */
    int64_t channels, n;    /* of a group's input and output */
    const uint8_t *a;       /* dense and channels-last, as the result is */
    int32_t a_zero_point;
    const void *panels;          /* those of each group in turn */
    const void *winograd_panels; /* the same weights for integer_winograd.h, or NULL */
    bool has_weight_zero_points; /* other than 0 */
    tl_requantization ending;
    /* One of the two is NULL. Floats are not rounded to the ending's grid. */
    uint8_t *bytes;
    float *floats;
    const float *residual; /* added to the floats; shaped like them, or NULL */
    bool rectifies;        /* the floats */
    bool backwards;        /* as in tl_gemm */
} tl_integer_product;

static inline int64_t tl_integer_product_depth(const tl_integer_product *product) {
    return tl_window_taps(&product->window) * product->channels;
}

/* Some of the work: up to TL_INTEGER_BLOCK_ROWS rows, and a range of one group's panels. */
typedef struct tl_integer_block {
    int64_t row, rows, group, panel, end_panel;
} tl_integer_block;

typedef struct tl_integer_product_kernels {
    int panel_width;
    int64_t (*panel_bytes)(int64_t k);
    /* Fills a panel for each `panel_width` rows of the weights, in aligned memory. */
    void (*pack)(void *panels, const tl_integer_weights *weights);
    int64_t (*scratch_bytes)(int64_t rows, int64_t k);
    void (*multiply)(const tl_integer_product *product, const tl_integer_block *block,
                     void *scratch);
} tl_integer_product_kernels;
TL_DECLARE_INTEGER_KERNELS(tl_integer_product_kernels, tl_integer_products)

/* How a product is shared among threads. */
typedef struct tl_integer_shares {
    int threads;
    bool is_winograd;
    int64_t row_blocks, column_parts;
    int64_t scratch_bytes; /* of each thread; a multiple of TL_ALIGNMENT */
} tl_integer_shares;

/* A linear layer's depend on its sizes alone, and serve for fewer rows too. */
tl_integer_shares tl_share_integer_product(const tl_integer_product *product);
/* A watch can stop it. */
void tl_run_integer_product(const tl_integer_product *product, const tl_integer_shares *shares,
                            void *scratch);

#endif
