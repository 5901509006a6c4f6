/* Runs of numbers that indexing and the factories make. */
#ifndef TL_KERNELS_PROGRESSIONS_H
#define TL_KERNELS_PROGRESSIONS_H

#include <stdint.h>

#include "kernels/dtype.h"
#include "kernels/isa.h"

typedef struct tl_progression_kernels {
    /* Element i becomes start + step * (first + i), computed in double. `dtype` is any. */
    void (*ramp)(void *to, tl_dtype dtype, int64_t count, double start, double step, int64_t first);
    /* Element i becomes start + step * i, which wraps. */
    void (*count)(int64_t *to, int64_t count, int64_t start, int64_t step);
    /* Multiplies indices by `step`, reading each once. False if one is negative or not below
     * `size`, which is itself not negative. */
    bool (*scale_indices)(int64_t *to, const int64_t *indices, int64_t count, int64_t size,
                          int64_t step);
} tl_progression_kernels;
TL_DECLARE_KERNELS(tl_progression_kernels, tl_progressions)

#endif
