/* The integer layer: dot products of bytes, summed into the int32 lanes of vec.h.
 *
 * A lane holds a quad, which is four bytes. The files named integer_*.c are also compiled with the
 * dot-product instructions of each set, and TL_VEC_DOT is then defined. */
#ifndef TL_KERNELS_SIMD_DOT_H
#define TL_KERNELS_SIMD_DOT_H

#include "kernels/simd/prefetch.h"

#if defined(TL_VEC_AVX512)
#define TL_X86(name, ...) _mm512_##name(__VA_ARGS__)
typedef __m512i tl_x86_bits;
#elif defined(TL_VEC_AVX2)
#define TL_X86(name, ...) _mm256_##name(__VA_ARGS__)
typedef __m256i tl_x86_bits;
#elif defined(__SSE2__) && TL_LANES == 4
#include <emmintrin.h>
#define TL_X86(name, ...) _mm_##name(__VA_ARGS__)
typedef __m128i tl_x86_bits;
#endif

/* Whether bytes are multiplied in pairs whose sums saturate at 16 bits. */
#if (defined(TL_VEC_AVX2) || defined(TL_VEC_AVX512)) && !defined(TL_VEC_DOT)
#define TL_VEC_BYTE_PAIRS
#endif

enum { TL_VEC_BYTES = TL_LANES * 4 };
typedef uint8_t tl_vb __attribute__((vector_size(TL_VEC_BYTES))); /* signed where that is said */
typedef int16_t tl_vs __attribute__((vector_size(TL_VEC_BYTES)));
typedef uint16_t tl_vus __attribute__((vector_size(TL_VEC_BYTES)));

TL_INLINE tl_vb tl_vb_load(const void *from) {
    tl_vb v;
    memcpy(&v, from, sizeof v);
    return v;
}
TL_INLINE void tl_vb_store(void *to, tl_vb v) { memcpy(to, &v, sizeof v); }
TL_INLINE tl_vi tl_vi_load(const int32_t *from) { return (tl_vi)tl_vb_load(from); }
TL_INLINE void tl_vi_store(int32_t *to, tl_vi v) { tl_vb_store(to, (tl_vb)v); }
/* Modulo 2^32, as all sums here are. */
TL_INLINE tl_vi tl_vi_add(tl_vi a, tl_vi b) { return (tl_vi)((tl_vu)a + (tl_vu)b); }

/* Stops the compiler from regrouping a long sum, which makes it run out of registers. */
#if defined(TL_X86)
#define TL_KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define TL_KEEP_IN_REGISTER(vector) ((void)0)
#endif

/* Whether any byte of a comparison holds. */
TL_INLINE bool tl_vb_any(tl_vb mask) {
#if defined(TL_VEC_AVX2)
    return _mm256_movemask_epi8((__m256i)mask) != 0;
#else
    return tl_vi_any((tl_vi)mask);
#endif
}

/* The same quad in every lane. */
TL_INLINE tl_vb tl_vb_splat_quad(const void *from) {
    int32_t quad;
    memcpy(&quad, from, sizeof quad);
    return (tl_vb)(quad + (tl_vi){0});
}

/* Bytes 0 and 2, or 1 and 3, of each quad as a pair of 16-bit numbers. */
TL_INLINE tl_vs tl_vb_even(tl_vb v) { return (tl_vs)v & 0xff; }
TL_INLINE tl_vs tl_vb_odd(tl_vb v) { return (tl_vs)((tl_vus)v >> 8); }
TL_INLINE tl_vs tl_vb_signed_even(tl_vb v) { return (tl_vs)((tl_vus)v << 8) >> 8; }
TL_INLINE tl_vs tl_vb_signed_odd(tl_vb v) { return (tl_vs)v >> 8; }

/* a[0] * b[0] + a[1] * b[1] in each lane. */
TL_INLINE tl_vi tl_vs_dot(tl_vs a, tl_vs b) {
#if defined(TL_X86)
    return (tl_vi)TL_X86(madd_epi16, (tl_x86_bits)a, (tl_x86_bits)b);
#elif defined(TL_VEC_NEON)
    return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
#else
    tl_vi a_low = (tl_vi)((tl_vu)a << 16) >> 16, b_low = (tl_vi)((tl_vu)b << 16) >> 16;
    return tl_vi_add(a_low * b_low, ((tl_vi)a >> 16) * ((tl_vi)b >> 16));
#endif
}

#if defined(TL_VEC_BYTE_PAIRS)
/* The sums of neighbouring products of unsigned `a` and signed `b`, saturated. */
TL_INLINE tl_vs tl_vb_pair_products(tl_vb a, tl_vb b) {
    return (tl_vs)TL_X86(maddubs_epi16, (tl_x86_bits)a, (tl_x86_bits)b);
}
#endif

/* `sums` plus the four products of unsigned `a` and signed `b` in each lane. */
TL_INLINE tl_vi tl_dot(tl_vi sums, tl_vb a, tl_vb b) {
#if defined(TL_VEC_DOT) && defined(TL_VEC_AVX512)
    return (tl_vi)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif defined(TL_VEC_DOT) && defined(TL_VEC_AVX2)
    return (tl_vi)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
#elif defined(TL_VEC_DOT)
    /* NEON's factors are both signed: a = (a & 127) - (the top bit as -128). */
    tl_vi top = vdotq_s32((tl_vi){0}, (int8x16_t)(a & 0x80), (int8x16_t)b);
    return vsubq_s32(vdotq_s32(sums, (int8x16_t)(a & 0x7f), (int8x16_t)b), top);
#else
    return tl_vi_add(sums, tl_vs_dot(tl_vb_even(a), tl_vb_signed_even(b)) +
                               tl_vs_dot(tl_vb_odd(a), tl_vb_signed_odd(b)));
#endif
}

/* The same, at least as fast, if no byte of `a` is above 127. */
TL_INLINE tl_vi tl_dot_small(tl_vi sums, tl_vb a, tl_vb b) {
#if defined(TL_VEC_BYTE_PAIRS)
    return tl_vi_add(sums, tl_vs_dot(tl_vb_pair_products(a, b), 1 + (tl_vs){0}));
#elif defined(TL_VEC_NEON) && defined(TL_VEC_DOT)
    return vdotq_s32(sums, (int8x16_t)a, (int8x16_t)b);
#elif defined(TL_VEC_NEON)
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b));
    return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8((int8x16_t)a, (int8x16_t)b)));
#else
    return tl_dot(sums, a, b);
#endif
}

/* Between bytes and lanes. */

TL_INLINE tl_vi tl_vi_load_bytes(const uint8_t *from) {
#if defined(TL_VEC_AVX512)
    return (tl_vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(TL_VEC_AVX2)
    return (tl_vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
#else
    uint8_t __attribute__((vector_size(TL_LANES))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, tl_vi);
#endif
}

/* 2 * TL_LANES of them. */
TL_INLINE tl_vs tl_vs_load_bytes(const uint8_t *from) {
#if defined(TL_VEC_AVX512)
    return (tl_vs)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
#elif defined(TL_VEC_AVX2)
    return (tl_vs)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
#else
    uint8_t __attribute__((vector_size(2 * TL_LANES))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, tl_vs);
#endif
}

TL_INLINE tl_vf tl_vi_to_floats(tl_vi v) { return __builtin_convertvector(v, tl_vf); }

/* To the nearest integer, and halves to the even one. Magnitudes are below 2^22. */
TL_INLINE tl_vi tl_vf_to_nearest(tl_vf v) {
#if defined(TL_X86)
    return (tl_vi)TL_X86(cvtps_epi32, v);
#elif defined(TL_VEC_NEON)
    return vcvtnq_s32_f32(v);
#else
    return __builtin_convertvector((v + 0x1.8p23F) - 0x1.8p23F, tl_vi);
#endif
}

/* The lanes of `low` and then those of `high`, which are from 0 to 255, as 2 * TL_LANES bytes. */
TL_INLINE void tl_vi_store_bytes(uint8_t *to, tl_vi low, tl_vi high) {
#if defined(TL_VEC_AVX512)
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)low));
    _mm_storeu_si128((void *)(to + TL_LANES), _mm512_cvtepi32_epi8((__m512i)high));
#elif defined(TL_VEC_AVX2)
    __m256i shorts = _mm256_packs_epi32((__m256i)low, (__m256i)high);
    __m256i quads = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(shorts, shorts),
                                                _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0));
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(quads));
#elif defined(TL_X86)
    __m128i shorts = _mm_packs_epi32((__m128i)low, (__m128i)high);
    _mm_storel_epi64((void *)to, _mm_packus_epi16(shorts, shorts));
#else
    typedef uint8_t bytes __attribute__((vector_size(TL_LANES)));
    bytes both[] = {__builtin_convertvector(low, bytes), __builtin_convertvector(high, bytes)};
    memcpy(to, both, sizeof both);
#endif
}

#endif
