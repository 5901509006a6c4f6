/* Products that skip the zeros of their input. After a ReLU, those are half of it or more.
 *
 * The nonzero inputs of each row are listed once, a segment of the depth at a time. Each then adds
 * a row of several panels to one row of sums. That takes a load for every multiply-add, so it is
 * slower for each term than a register tile, and the segment's weights have to stay in L1.
 *
 * A zero times an infinite weight is NaN, so the weights must be finite. */
#ifndef TL_KERNELS_CONVOLUTION_SPARSE_H
#define TL_KERNELS_CONVOLUTION_SPARSE_H

#include "kernels/convolution/parts.h"

enum {
    TL_SEGMENT_DEPTH = 64,
    /* The panels of one product. */
    TL_FEWEST_SPARSE_PANELS = 3,
    TL_BEST_SPARSE_PANELS = 4,
    TL_MOST_SPARSE_PANELS = 6,
};

typedef struct tl_nonzeros {
    float *sums;     /* of each row, between segments */
    int32_t *starts; /* [segment][row], and then the end */
    float *values;
    uint16_t *offsets; /* in bytes, to the value's row in a segment of a panel */
} tl_nonzeros;

/* Lays the lists of a product of at most this size out from `room` on, unless that is NULL. Gives
 * the bytes that they take. */
int64_t tl_place_nonzeros(char *room, int64_t rows, int64_t taps, int64_t depth,
                          tl_nonzeros *nonzeros);

/* The time of a direct convolution that skips zeros, over that of one that does not, judged by a
 * sample of the input. It is 1 if skipping is impossible or would not pay. */
double tl_time_when_sparse(const tl_convolution *convolution);

typedef struct tl_sparse_kernels {
    /* The largest share of nonzero inputs at which skipping pays, leaving the listing aside. */
    double most_density;
    /* The product has a tap at least, and is indirect if it has sources. */
    void (*list)(const tl_panel_product *product, const tl_nonzeros *nonzeros);
    /* By whole panels that start `panel_stride` floats apart. `ahead` is the next call's first. */
    void (*multiply)(const tl_panel_product *product, const tl_nonzeros *nonzeros, int panels,
                     int64_t panel_stride);
} tl_sparse_kernels;
TL_DECLARE_KERNELS(tl_sparse_kernels, tl_sparse)

#endif
