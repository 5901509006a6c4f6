/* Winograd's F(4x4, 3x3) for an integer product, on processors that have no dot products of bytes.
 *
 * It is exact. Inputs and weights are transformed into 16 bits, with the weights 24 times too large
 * along each axis so that they stay whole. The sums wrap at 32 bits, and the factor is divided out
 * of them modulo 2^32, which leaves 26 bits for a result. */
#ifndef TL_KERNELS_INTEGER_WINOGRAD_H
#define TL_KERNELS_INTEGER_WINOGRAD_H

#include "kernels/integer_product.h"

enum { TL_INTEGER_WINOGRAD_SIDE = 4, TL_INTEGER_WINOGRAD_POINTS = 36 };

typedef struct tl_integer_winograd_kernels {
    int width; /* both counts of channels are multiples of it */
    int64_t (*panel_bytes)(int64_t channels);
    /* Fills a panel for each `width` rows of the weights, which have no zero points. */
    void (*pack)(void *panels, const tl_integer_weights *weights);
    int64_t (*scratch_bytes)(int64_t tiles, int64_t channels);
    /* The block's rows are tiles, counted through the whole batch. The result is bytes. */
    void (*convolve)(const tl_integer_product *product, const tl_integer_block *block,
                     void *scratch);
} tl_integer_winograd_kernels;
TL_DECLARE_KERNELS(tl_integer_winograd_kernels, tl_integer_winograds)

/* Whether a 3x3 filter of stride 1 with these channels is worth packing this way too. */
bool tl_suits_integer_winograd(int64_t inputs, int64_t outputs);
/* Whether no input can make a result overflow. */
bool tl_fits_integer_winograd(const tl_integer_weights *weights);

#endif
