/* Transposing with vector shuffles. */
#ifndef TL_KERNELS_SIMD_TRANSPOSE_H
#define TL_KERNELS_SIMD_TRANSPOSE_H

#include "kernels/isa.h"

/* Fills `rows` runs of `count` elements, `to_stride` bytes apart, from `count` runs of `rows`
 * elements, `from_stride` apart. `size` is 1, 2, 4 or 8. Does nothing and says false if the shape
 * is too thin. */
#define tl_transpose TL_FOR_THIS_ISA(tl_transpose)
bool tl_transpose(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                  int64_t rows, int64_t size);

#endif
