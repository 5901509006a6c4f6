/* Weights in fewer than 32 bits. A k by n matrix is stored in strips of 16 columns, whose bytes are
 * the same on every processor and in a file. The product (gemm.h) reads them as they are.
 *
 *   float16, bfloat16   [k][column]
 *   int8                peaks[column] steps[group][column]        codes[k / 2][column][2]
 *   int4                peaks[column] (steps zeros)[group][column] codes[k / 8][column][4]
 *
 * The integer widths take a column in groups of 32 weights, the last filled up with zeros. A peak
 * is a float32, the column's largest magnitude; steps and zeros are bytes; codes start at a
 * multiple of 64 bytes. With `size` for peak * (step / 255)^2, a weight is
 *
 *   int8   size / 127 * code                      for a signed byte
 *   int4   size * 2 / 15 * (code - zero / 16)     for the low half of byte j, at depth j of the
 *                                                 eight, and the high half at depth 4 + j
 *
 * Steps are squared so that a byte serves small groups beside a large one. */
#ifndef TL_KERNELS_STRIPS_H
#define TL_KERNELS_STRIPS_H

#include "base/checked.h"
#include "kernels/isa.h"

/* How packed weights are stored: float32 in the panels of gemm.h, and the others in strips. */
typedef enum tl_packing {
    TL_PACKED_FLOAT32 = 0,
    TL_PACKED_FLOAT16,
    TL_PACKED_BFLOAT16,
    TL_PACKED_INT8,
    TL_PACKED_INT4,
} tl_packing;

static inline bool tl_is_integer_packing(tl_packing packing) {
    return packing == TL_PACKED_INT8 || packing == TL_PACKED_INT4;
}

enum { TL_STRIP_WIDTH = 16, TL_GROUP_DEPTH = 32 };

typedef struct tl_strips {
    const char *data; /* aligned to a float, and best to TL_ALIGNMENT */
    tl_packing packing;
    int64_t k, n;
} tl_strips;

/* An even number, since the widest panel spans two. Missing columns are zero. */
static inline int64_t tl_strip_count(int64_t n) { return tl_ceil_div(n, 2L * TL_STRIP_WIDTH) * 2; }

/* Offsets in a strip of integers: of a group's steps, which its zeros follow, and of its codes. */
static inline int64_t tl_steps_offset(tl_packing packing, int64_t group) {
    return TL_STRIP_WIDTH * ((int64_t)sizeof(float) + group * (packing == TL_PACKED_INT4 ? 2 : 1));
}
static inline int64_t tl_group_bytes(tl_packing packing) {
    return TL_STRIP_WIDTH * TL_GROUP_DEPTH / (packing == TL_PACKED_INT4 ? 2 : 1);
}
static inline int64_t tl_codes_offset(tl_packing packing, int64_t k, int64_t group) {
    return tl_round_up(tl_steps_offset(packing, tl_ceil_div(k, TL_GROUP_DEPTH)), 64) +
           group * tl_group_bytes(packing);
}

static inline int64_t tl_strip_bytes(tl_packing packing, int64_t k) {
    return tl_is_integer_packing(packing)
               ? tl_codes_offset(packing, k, tl_ceil_div(k, TL_GROUP_DEPTH))
               : k * TL_STRIP_WIDTH * (int64_t)sizeof(uint16_t);
}

/* What narrowing did to the weights, from best to worst. */
typedef enum tl_narrowing {
    TL_NARROWED_EXACTLY = 0,
    TL_NARROWED_ROUGHLY,
    TL_TOO_LARGE_TO_NARROW,
    TL_NOT_FINITE,
} tl_narrowing;

typedef struct tl_strip_kernels {
    /* Fills a strip from floats[k][TL_STRIP_WIDTH], which zeros follow up to a whole group. The
     * 16-bit widths take any value, whatever this says of it. */
    tl_narrowing (*narrow)(char *strip, tl_packing packing, const float *floats, int64_t k);
    /* The reverse, for a strip's `group`: fills floats[TL_GROUP_DEPTH][TL_STRIP_WIDTH], at least up
     * to the strip's end. */
    void (*widen)(float *floats, const tl_strips *strips, int64_t strip, int64_t group);
    /* The k weights of one column, as `widen` gives them. */
    void (*widen_column)(float *floats, const tl_strips *strips, int64_t column);
} tl_strip_kernels;
TL_DECLARE_KERNELS(tl_strip_kernels, tl_strip_coder)

#endif
