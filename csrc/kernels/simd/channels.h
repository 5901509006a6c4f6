/* Reading and writing the channels of pixels. */
#ifndef TL_KERNELS_SIMD_CHANNELS_H
#define TL_KERNELS_SIMD_CHANNELS_H

#include "kernels/simd/vec.h"

/* As tl_vf_load_first, but a plain load where `lanes` is all of them. */
TL_INLINE tl_vf tl_vf_load_some(const float *from, int lanes) {
    return lanes == TL_LANES ? tl_vf_load(from) : tl_vf_load_first(from, lanes);
}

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
