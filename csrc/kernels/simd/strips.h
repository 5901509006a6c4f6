/* Reading strips (kernels/strips.h) a panel at a time. A panel is half a strip, one, or two. */
#ifndef TL_KERNELS_SIMD_STRIPS_H
#define TL_KERNELS_SIMD_STRIPS_H

#include "kernels/simd/dot.h"
#include "kernels/simd/tile.h"

typedef struct tl_strip_panel {
    const char *strip;
    int64_t strip_bytes;
    int64_t first; /* its first column in the strip */
} tl_strip_panel;

/* The panel of a product's B that starts at this column. */
TL_INLINE tl_strip_panel tl_panel_of_strips(const tl_gemm *gemm, int64_t column) {
    int64_t bytes = tl_strip_bytes(gemm->packing, gemm->k);
    column += gemm->first_column;
    return (tl_strip_panel){(const char *)gemm->packed_b + column / TL_STRIP_WIDTH * bytes, bytes,
                            column % TL_STRIP_WIDTH};
}

/* The panel's vector `v` in the row at `offset` of a strip, where a column has `size` bytes. */
TL_INLINE const void *tl_in_panel(const tl_strip_panel *panel, int64_t v, int64_t offset,
                                  int64_t size) {
    if (TL_LANES == TL_STRIP_WIDTH) return panel->strip + v * panel->strip_bytes + offset;
    int64_t first = (int)TL_PANEL_WIDTH < (int)TL_STRIP_WIDTH ? panel->first : 0;
    return panel->strip + offset + (first + v * TL_LANES) * size;
}

TL_INLINE tl_vf tl_vf_load_half(tl_packing packing, const uint16_t *from) {
    return packing == TL_PACKED_BFLOAT16 ? tl_vf_load_bfloat16(from) : tl_vf_load_float16(from);
}

/* Vector `v` of row `k` of a panel in 16 bits. */
TL_INLINE tl_vf tl_load_halves(tl_packing packing, const tl_strip_panel *panel, int64_t v,
                               int64_t k) {
    const int64_t size = sizeof(uint16_t);
    return tl_vf_load_half(packing, tl_in_panel(panel, v, k * TL_STRIP_WIDTH * size, size));
}

/* A code is worth the column's unit times the square of the group's step. */
TL_INLINE float tl_unit_of_peak(tl_packing packing) {
    return packing == TL_PACKED_INT8 ? 1.0F / 127 / 255 / 255 : 2.0F / 15 / 255 / 255;
}
TL_INLINE tl_vf tl_load_squared_steps(const uint8_t *from) {
    tl_vf steps = tl_vi_to_floats(tl_vi_load_bytes(from));
    return steps * steps;
}

/* 2 * TL_LANES signed bytes. */
TL_INLINE tl_vs tl_vs_load_signed_bytes(const void *from) {
#if defined(TL_VEC_AVX512)
    return (tl_vs)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
#elif defined(TL_VEC_AVX2)
    return (tl_vs)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
#else
    int8_t __attribute__((vector_size(TL_LANES * 2))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, tl_vs);
#endif
}

#endif
