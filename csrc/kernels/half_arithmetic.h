/* The commonest primitives on float16 and bfloat16. They round as the float32 ones between casts
 * would, and make one pass instead of three or four. */
#ifndef TL_KERNELS_HALF_ARITHMETIC_H
#define TL_KERNELS_HALF_ARITHMETIC_H

#include "kernels/primitive.h"

enum { TL_MOST_HALF_TILES = 2 };

/* By the number of leading operands that are tiles of halves, less one. Each operand after those is
 * a float32 that is the same everywhere. NULL where there is no kernel. */
typedef struct tl_half_arithmetic_kernels {
    tl_tile_op_fn *of_float16[TL_MOST_HALF_TILES][TL_PRIMITIVE_COUNT];
    tl_tile_op_fn *of_bfloat16[TL_MOST_HALF_TILES][TL_PRIMITIVE_COUNT];
} tl_half_arithmetic_kernels;
TL_DECLARE_KERNELS(tl_half_arithmetic_kernels, tl_half_arithmetic)

#endif
