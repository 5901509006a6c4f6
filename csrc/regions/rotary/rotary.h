/* What the pass over rotary embeddings attaches to its regions.
 *
 * A rotary embedding turns pairs of features by angles that depend on their token's position.
 * Models spell it in two ways, where `join` is a concatenation or interleaves its two halves:
 *
 *   join(a * cos - b * sin, b * cos + a * sin)
 *   x * cos + join(-b, a) * sin
 *
 * In both, each half of the result is a sum of two products. That is all that the region knows. */
#ifndef TL_REGIONS_ROTARY_ROTARY_H
#define TL_REGIONS_ROTARY_ROTARY_H

#include "regions/region.h"

enum { TL_HALVES = 2, TL_HALF_FACTORS = 4 };

/* signs[0] * factors[0] * factors[1] + signs[1] * factors[2] * factors[3]. */
typedef struct tl_rotary_half {
    int factors[TL_HALF_FACTORS]; /* slots */
    /* Whether a factor spans both halves, so that this one takes its own part of it. */
    bool is_whole[TL_HALF_FACTORS];
    float signs[2];
    int item; /* the slot of what is joined, before any dim is added to it */
} tl_rotary_half;

/* The payload of tl::rotary. */
typedef struct tl_rotary {
    const tl_recipe *recipe;
    tl_rotary_half halves[TL_HALVES];
    int64_t dim;     /* of the join */
    bool is_stacked; /* whether that is a new dim */
    /* The slot of the join as it is multiplied, with a new dim flattened into the one before it; -1
     * if the join is the result. */
    int joined;
} tl_rotary;

#endif
