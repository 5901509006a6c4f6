/* Between the product on integer strips (gemm_integers.c) and its inner loops (integer_strips.c).
 *
 * A is rounded to integers too. For int8 weights it gets 16 bits, which loses next to nothing. For
 * int4 it gets 8 bits and a scale for each group, which loses far less than the weights have. */
#ifndef TL_KERNELS_SIMD_STRIP_SUMS_H
#define TL_KERNELS_SIMD_STRIP_SUMS_H

#include "kernels/simd/strips.h"

/* A group of a row of A, for int4 weights. */
typedef struct tl_byte_group {
    int8_t codes[TL_GROUP_DEPTH];
    float scale;
    float sum; /* of the rounded values, over 16 */
} tl_byte_group;

/* The same for int8 weights. */
typedef struct tl_short_group {
    int16_t codes[TL_GROUP_DEPTH];
} tl_short_group;

/* The most groups in a pass over several rows. */
enum { TL_PASS_GROUPS_OF_INT8 = 12, TL_PASS_GROUPS_OF_INT4 = 18 };

/* The rows are taken in tiles of these heights, each as high as what is left allows. */
enum { TL_STRIP_TILE_ROWS = 4 };
#define TL_EACH_STRIP_TILE_HEIGHT(X) X(1) X(2) X(4)
static inline int64_t tl_strip_tile_height(int64_t rows_left) {
    return rows_left >= TL_STRIP_TILE_ROWS ? TL_STRIP_TILE_ROWS : TL_MIN(rows_left, 2);
}

/* Rounded rows of A by panels of B, over some of the groups. */
typedef struct tl_strip_product {
    tl_packing packing;
    int64_t codes_offset; /* of the first group */
    int64_t first_group, groups;
    int64_t rows;
    const void *a;           /* [tile][group][row] */
    const float *row_scales; /* for short groups */
    float *sums;             /* [panel][row][TL_PANEL_WIDTH], aligned */
} tl_strip_product;

/* One row waits for B, which comes faster as several streams. */
enum { TL_MOST_STREAMS = 4 };

typedef struct tl_strip_sum_kernels {
    void (*multiply_row)(const tl_strip_product *product, const tl_strip_panel *panels, int count);
    void (*multiply_rows)(const tl_strip_product *product, const tl_strip_panel *panel);
} tl_strip_sum_kernels;
TL_DECLARE_INTEGER_KERNELS(tl_strip_sum_kernels, tl_strip_sums)

#endif
