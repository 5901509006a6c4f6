/* Vectors of float32 to and from the half types, rounded as kernels/half.h does. */
#ifndef TL_KERNELS_SIMD_HALVES_H
#define TL_KERNELS_SIMD_HALVES_H

#include "kernels/dtype.h"
#include "kernels/half.h"
#include "kernels/simd/vec.h"

enum { TL_HALF_LANES = 2 * TL_LANES };

TL_INLINE tl_vf tl_load_halves(tl_dtype dtype, const uint16_t *from) {
    return dtype == TL_FLOAT16 ? tl_vf_load_float16(from) : tl_vf_load_bfloat16(from);
}

TL_INLINE void tl_store_float16(uint16_t *to, tl_vf v) {
#if defined(TL_VEC_AVX512)
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TL_VEC_AVX2)
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TL_VEC_NEON)
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(v)));
#else
    for (int lane = 0; lane < TL_LANES; lane++) to[lane] = tl_float16_from_float(v[lane]);
#endif
}

/* The upper half of each lane is the bfloat16. */
TL_INLINE tl_vu tl_round_to_bfloat16(tl_vf v) {
    tl_vu bits = (tl_vu)v, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (tl_vu)tl_vf_select(tl_vf_is_nan(v), (tl_vf)((tl_vu){0} + 0x7fc00000), (tl_vf)rounded);
}

/* Two vectors, since packing them together costs no more than one. */
TL_INLINE void tl_store_halves(tl_dtype dtype, uint16_t *to, tl_vf first, tl_vf second) {
    if (dtype == TL_FLOAT16) {
        tl_store_float16(to, first);
        tl_store_float16(to + TL_LANES, second);
        return;
    }
    tl_vu low = tl_round_to_bfloat16(first) >> 16, high = tl_round_to_bfloat16(second) >> 16;
#if defined(TL_VEC_AVX2)
    __m256i packed = _mm256_packus_epi32((__m256i)low, (__m256i)high);
    _mm256_storeu_si256((void *)to, _mm256_permute4x64_epi64(packed, 0xd8));
#else
    typedef uint16_t halves __attribute__((vector_size(TL_LANES * 2), aligned(2), may_alias));
    *(halves *)to = __builtin_convertvector(low, halves);
    *(halves *)(to + TL_LANES) = __builtin_convertvector(high, halves);
#endif
}

#endif
