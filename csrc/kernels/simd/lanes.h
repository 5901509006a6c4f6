/* Loading and storing the first lanes of a vector, with a plain move if that is all of them. */
#ifndef TL_KERNELS_SIMD_LANES_H
#define TL_KERNELS_SIMD_LANES_H

#include "kernels/simd/vec.h"

TL_INLINE tl_vf tl_load_lanes(const float *from, int lanes) {
    return lanes == TL_LANES ? tl_vf_load(from) : tl_vf_load_first(from, lanes);
}

TL_INLINE void tl_store_lanes(float *to, tl_vf v, int lanes) {
    if (lanes == TL_LANES) tl_vf_store(to, v);
    else tl_vf_store_first(to, v, lanes);
}

#endif
