/* Reading and writing the channels of pixels. */
#ifndef TL_KERNELS_SIMD_CHANNELS_H
#define TL_KERNELS_SIMD_CHANNELS_H

#include "kernels/simd/lanes.h"

/* Draws in a line that will be written, taking it from any other core that holds it. The address
 * may lie past any buffer. */
TL_INLINE void tl_claim_line(uintptr_t address) {
#if defined(TL_VEC_AVX2) || defined(TL_VEC_AVX512)
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((const void *)address, 1); /* NOLINT(performance-no-int-to-ptr) */
#endif
}

#endif
