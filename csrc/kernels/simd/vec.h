/* The vector layer: float32 lanes at the width of the instruction set being compiled.
 *
 * The types are the compiler's generic vectors, so + - * /, comparisons (which give all-ones lanes)
 * and bit operators work on them directly. Only what those cannot say well is a function here. */
#ifndef TL_KERNELS_SIMD_VEC_H
#define TL_KERNELS_SIMD_VEC_H

#include <stdint.h>
#include <string.h>

#include "kernels/isa.h"

#if defined(TL_VEC_WIDE)
#define TL_LANES 16
#define TL_VEC_REGISTERS 32
#elif defined(TL_VEC_AVX512)
#include <immintrin.h>
#define TL_LANES 16
#define TL_VEC_REGISTERS 32
#elif defined(TL_VEC_AVX2)
#include <immintrin.h>
#define TL_LANES 8
#define TL_VEC_REGISTERS 16
#elif defined(TL_VEC_NEON)
#include <arm_neon.h>
#define TL_LANES 4
#define TL_VEC_REGISTERS 32
#else
#define TL_LANES 4
#define TL_VEC_REGISTERS 16
#endif

#define TL_INLINE static inline __attribute__((always_inline))
/* TL_INDEPENDENT goes before a loop in which no trip reads what another writes. */
#if !defined(__OPTIMIZE__)
#define TL_UNROLL
#define TL_INDEPENDENT
#elif defined(__clang__)
#define TL_UNROLL _Pragma("GCC unroll 32")
#define TL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define TL_UNROLL _Pragma("GCC unroll 32")
#define TL_INDEPENDENT _Pragma("GCC ivdep")
#endif

typedef float tl_vf __attribute__((vector_size(TL_LANES * 4)));
typedef int32_t tl_vi __attribute__((vector_size(TL_LANES * 4)));
typedef uint32_t tl_vu __attribute__((vector_size(TL_LANES * 4)));
typedef float tl_vf_unaligned __attribute__((vector_size(TL_LANES * 4), aligned(4), may_alias));

/* Subtracting zero keeps the sign of -0, which adding would lose. */
TL_INLINE tl_vf tl_vf_splat(float x) { return x - (tl_vf){0}; }
TL_INLINE tl_vf tl_vf_load(const float *from) { return *(const tl_vf_unaligned *)from; }
TL_INLINE void tl_vf_store(float *to, tl_vf v) { *(tl_vf_unaligned *)to = v; }

/* 0, 1, 2, ... */
TL_INLINE tl_vi tl_vi_lane_numbers(void) {
    tl_vi numbers;
    TL_UNROLL
    for (int lane = 0; lane < TL_LANES; lane++) numbers[lane] = lane;
    return numbers;
}

/* The first `count` lanes, 0 <= count <= TL_LANES. No other memory is touched; other lanes load
 * as zero. */
TL_INLINE tl_vf tl_vf_load_first(const float *from, int count) {
#if defined(TL_VEC_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(TL_VEC_AVX2)
    return _mm256_maskload_ps(from, (__m256i)(tl_vi_lane_numbers() < count));
#else
    tl_vf v = {0};
    for (int lane = 0; lane < count; lane++) v[lane] = from[lane];
    return v;
#endif
}

TL_INLINE void tl_vf_store_first(float *to, tl_vf v, int count) {
#if defined(TL_VEC_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), v);
#elif defined(TL_VEC_AVX2)
    /* AVX2's masked store is microcoded on AMD; three plain stores are faster. */
    if (count == TL_LANES) {
        tl_vf_store(to, v);
        return;
    }
    __m128 part = _mm256_castps256_ps128(v);
    if (count & 4) {
        _mm_storeu_ps(to, part);
        part = _mm256_extractf128_ps(v, 1);
        to += 4;
    }
    if (count & 2) {
        memcpy(to, &part, 2 * sizeof(float));
        part = _mm_movehl_ps(part, part);
        to += 2;
    }
    if (count & 1) _mm_store_ss(to, part);
#else
    for (int lane = 0; lane < count; lane++) to[lane] = v[lane];
#endif
}

TL_INLINE tl_vu tl_vu_load_halves(const uint16_t *from) {
#if defined(TL_VEC_AVX512)
    return (tl_vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
#elif defined(TL_VEC_AVX2)
    return (tl_vu)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
#else
    uint16_t __attribute__((vector_size(TL_LANES * 2))) halves;
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, tl_vu);
#endif
}

TL_INLINE tl_vf tl_vf_load_bfloat16(const uint16_t *from) {
    return (tl_vf)(tl_vu_load_halves(from) << 16);
}

TL_INLINE tl_vf tl_vf_load_float16(const uint16_t *from) {
#if defined(TL_VEC_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
#elif defined(TL_VEC_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
#elif defined(TL_VEC_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    /* The exponent biases differ by 112, and a subnormal counts units of 2^-24. */
    tl_vu halves = tl_vu_load_halves(from);
    tl_vi magnitude = (tl_vi)(halves & 0x7fff), is_subnormal = magnitude < 0x400;
    tl_vi subnormal = (tl_vi)(__builtin_convertvector(magnitude, tl_vf) * 0x1p-24F);
    tl_vi normal = ((magnitude << 13) + (112 << 23)) | ((magnitude >= 0x7c00) & 0x7f800000);
    return (tl_vf)((is_subnormal & subnormal) | (~is_subnormal & normal) |
                   (tl_vi)((halves & 0x8000) << 16));
#endif
}

/* a * b + c, rounded once where the hardware can. The build never contracts on its own. */
TL_INLINE tl_vf tl_vf_fma(tl_vf a, tl_vf b, tl_vf c) {
#if defined(TL_VEC_AVX512)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(TL_VEC_AVX2)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(TL_VEC_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* `mask` comes from a comparison. */
TL_INLINE tl_vf tl_vf_select(tl_vi mask, tl_vf yes, tl_vf no) {
#if defined(TL_VEC_AVX2)
    return _mm256_blendv_ps(no, yes, (__m256)mask);
#else
    return (tl_vf)((mask & (tl_vi)yes) | (~mask & (tl_vi)no));
#endif
}

/* a > b ? a : b, and a < b ? a : b. So a NaN in `b` comes through and one in `a` does not: to
 * clamp, pass the bound first. */
TL_INLINE tl_vf tl_vf_max(tl_vf a, tl_vf b) {
#if defined(TL_VEC_AVX512)
    return _mm512_max_ps(a, b);
#elif defined(TL_VEC_AVX2)
    return _mm256_max_ps(a, b);
#else
    return tl_vf_select(a > b, a, b);
#endif
}

TL_INLINE tl_vf tl_vf_min(tl_vf a, tl_vf b) {
#if defined(TL_VEC_AVX512)
    return _mm512_min_ps(a, b);
#elif defined(TL_VEC_AVX2)
    return _mm256_min_ps(a, b);
#else
    return tl_vf_select(a < b, a, b);
#endif
}

TL_INLINE tl_vf tl_vf_abs(tl_vf v) { return (tl_vf)((tl_vi)v & INT32_MAX); }

TL_INLINE tl_vi tl_vf_is_nan(tl_vf v) {
    tl_vf same = v;
    return v != same;
}

/* Whether any lane of a comparison holds. */
TL_INLINE bool tl_vi_any(tl_vi mask) {
#if defined(TL_VEC_AVX512)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(TL_VEC_AVX2)
    return _mm256_movemask_ps((__m256)mask) != 0;
#else
    int32_t any = 0;
    for (int lane = 0; lane < TL_LANES; lane++) any |= mask[lane];
    return any != 0;
#endif
}

/* The sum of the lanes. */
TL_INLINE float tl_vf_sum(tl_vf v) {
#if defined(TL_VEC_AVX512)
    return _mm512_reduce_add_ps(v);
#elif defined(TL_VEC_AVX2)
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
#else
    for (int width = TL_LANES / 2; width > 0; width /= 2)
        for (int lane = 0; lane < width; lane++) v[lane] += v[lane + width];
    return v[0];
#endif
}

#endif
