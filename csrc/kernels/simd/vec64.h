/* The vector layer for float64: the registers of vec.h, with half as many lanes. */
#ifndef TL_KERNELS_SIMD_VEC64_H
#define TL_KERNELS_SIMD_VEC64_H

#include "kernels/simd/vec.h"

enum { TL_DOUBLE_LANES = TL_LANES / 2 };

typedef double tl_vd __attribute__((vector_size(TL_LANES * 4)));
typedef int64_t tl_vl __attribute__((vector_size(TL_LANES * 4)));
typedef uint64_t tl_vul __attribute__((vector_size(TL_LANES * 4)));
typedef double tl_vd_unaligned __attribute__((vector_size(TL_LANES * 4), aligned(8), may_alias));

/* Each of these has the contract of its twin in vec.h. */

TL_INLINE tl_vd tl_vd_splat(double x) { return x - (tl_vd){0}; }
TL_INLINE tl_vd tl_vd_load(const double *from) { return *(const tl_vd_unaligned *)from; }
TL_INLINE void tl_vd_store(double *to, tl_vd v) { *(tl_vd_unaligned *)to = v; }

TL_INLINE tl_vd tl_vd_load_first(const double *from, int count) {
#if defined(TL_VEC_AVX512) || defined(TL_VEC_AVX2)
    return (tl_vd)tl_vf_load_first((const void *)from, 2 * count);
#else
    tl_vd v = {0};
    for (int lane = 0; lane < count; lane++) v[lane] = from[lane];
    return v;
#endif
}

TL_INLINE void tl_vd_store_first(double *to, tl_vd v, int count) {
    TL_UNROLL
    for (int lane = 0; lane < TL_DOUBLE_LANES; lane++)
        if (lane < count) to[lane] = v[lane];
}

TL_INLINE tl_vd tl_vd_fma(tl_vd a, tl_vd b, tl_vd c) {
#if defined(TL_VEC_AVX512)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(TL_VEC_AVX2)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(TL_VEC_NEON)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

TL_INLINE tl_vd tl_vd_select(tl_vl mask, tl_vd yes, tl_vd no) {
    return (tl_vd)tl_vf_select((tl_vi)mask, (tl_vf)yes, (tl_vf)no);
}

TL_INLINE tl_vd tl_vd_max(tl_vd a, tl_vd b) {
#if defined(TL_VEC_AVX512)
    return _mm512_max_pd(a, b);
#elif defined(TL_VEC_AVX2)
    return _mm256_max_pd(a, b);
#else
    return tl_vd_select((tl_vl)(a > b), a, b);
#endif
}

TL_INLINE tl_vd tl_vd_min(tl_vd a, tl_vd b) {
#if defined(TL_VEC_AVX512)
    return _mm512_min_pd(a, b);
#elif defined(TL_VEC_AVX2)
    return _mm256_min_pd(a, b);
#else
    return tl_vd_select((tl_vl)(a < b), a, b);
#endif
}

TL_INLINE tl_vd tl_vd_abs(tl_vd v) { return (tl_vd)((tl_vl)v & INT64_MAX); }

#endif
