/* Drawing lines into the cache before they are used. An address is a number, since it may lie past
 * any buffer and a pointer may not. */
#ifndef TL_KERNELS_SIMD_PREFETCH_H
#define TL_KERNELS_SIMD_PREFETCH_H

#include "kernels/simd/vec.h"

enum { TL_LINE_BYTES = 64 };

TL_INLINE uintptr_t tl_floats_after(const float *base, int64_t count) {
    return (uintptr_t)base + (uintptr_t)count * sizeof(float);
}

/* NOLINTBEGIN(performance-no-int-to-ptr) */
TL_INLINE void tl_fetch_line(uintptr_t address) { __builtin_prefetch((const void *)address); }

/* For a line that is wanted so much later that it would only crowd L1. */
TL_INLINE void tl_fetch_line_to_l2(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2);
}

/* For a line that will be written: takes it from any other core that holds it. */
TL_INLINE void tl_claim_line(uintptr_t address) {
#if defined(TL_VEC_AVX2) || defined(TL_VEC_AVX512)
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((const void *)address, 1);
#endif
}
/* NOLINTEND(performance-no-int-to-ptr) */

#endif
