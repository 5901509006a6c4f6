/* Loading channels, whose count need not be a multiple of the lanes. */
#ifndef TL_KERNELS_SIMD_CHANNELS_H
#define TL_KERNELS_SIMD_CHANNELS_H

#include "kernels/simd/vec.h"

/* As tl_vf_load_first, but a plain load where `lanes` is all of them. */
TL_INLINE tl_vf tl_vf_load_some(const float *from, int lanes) {
    return lanes == TL_LANES ? tl_vf_load(from) : tl_vf_load_first(from, lanes);
}

#endif
