/* float16 and bfloat16 are storage types: these convert one element, rounding to nearest even. */
#ifndef TL_KERNELS_HALF_H
#define TL_KERNELS_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t tl_float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float tl_float_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline float tl_bfloat16_to_float(uint16_t bits) {
    return tl_float_from_bits((uint32_t)bits << 16);
}

static inline uint16_t tl_bfloat16_from_float(float x) {
    uint32_t bits = tl_float_bits(x);
    return x != x ? 0x7fc0 : (uint16_t)((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

static inline float tl_float16_to_float(uint16_t bits) {
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
    uint32_t magnitude = (uint32_t)(bits & 0x7fff) << 13;
    if (magnitude >= 0x0f800000) return tl_float_from_bits(sign | magnitude | 0x7f800000);
    /* The exponent biases differ by 112; multiplying also normalises subnormals. */
    return tl_float_from_bits(sign | tl_float_bits(tl_float_from_bits(magnitude) * 0x1p112F));
}

static inline uint16_t tl_float16_from_float(float x) {
    uint32_t sign = (tl_float_bits(x) >> 16) & 0x8000;
    uint32_t magnitude = tl_float_bits(x) & 0x7fffffff;
    if (magnitude > 0x7f800000) return (uint16_t)(sign | 0x7e00);
    if (magnitude >= 0x477ff000) return (uint16_t)(sign | 0x7c00); /* 65520 and up overflow */
    if (magnitude < 0x38800000) /* subnormal: adding 0.5 rounds to a multiple of 2^-24 */
        return (uint16_t)(sign | (tl_float_bits(tl_float_from_bits(magnitude) + 0.5F) & 0x7ff));
    return (uint16_t)(sign | ((magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13));
}

#endif
