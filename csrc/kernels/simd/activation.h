/* Applies a tl_activation to vectors. */
#ifndef TL_KERNELS_SIMD_ACTIVATION_H
#define TL_KERNELS_SIMD_ACTIVATION_H

#include "kernels/activation.h"
#include "kernels/simd/vmath.h"

/* Six times the float nearest to a sixth rounds to 1, so both saturate exactly. */
TL_INLINE tl_vf tl_vf_hardsigmoid(tl_vf x) { return tl_vf_clamp(x + 3, 0, 6) * (1.0F / 6); }
TL_INLINE tl_vf tl_vf_hardswish(tl_vf x) { return x * tl_vf_hardsigmoid(x); }

/* Inlines every kind. A kernel with many variants should inline only the clamp (tl_vf_clamp), and
 * leave the others to tl_activate_rows once its tile is stored. */
TL_INLINE tl_vf tl_vf_activate(tl_vf x, const tl_activation *activation) {
    switch (activation->kind) {
    case TL_ACTIVATION_NONE: break;
    case TL_ACTIVATION_CLAMP: return tl_vf_clamp(x, activation->low, activation->high);
    case TL_ACTIVATION_LEAKY_RELU: return tl_vf_select(x > 0, x, x * activation->slope);
    case TL_ACTIVATION_SILU: return tl_vf_silu(x);
    case TL_ACTIVATION_HARDSWISH: return tl_vf_hardswish(x);
    case TL_ACTIVATION_HARDSIGMOID: return tl_vf_hardsigmoid(x);
    case TL_ACTIVATION_SIGMOID: return tl_vf_sigmoid(x);
    case TL_ACTIVATION_TANH: return tl_vf_tanh(x);
    case TL_ACTIVATION_GELU: return tl_vf_gelu(x);
    case TL_ACTIVATION_GELU_TANH: return tl_vf_gelu_tanh(x);
    }
    return x;
}

/* In place, over `rows` runs of `count` floats that start `row_stride` floats apart. */
#define tl_activate_rows TL_FOR_THIS_ISA(tl_activate_rows)
void tl_activate_rows(const tl_activation *activation, float *data, int64_t row_stride,
                      int64_t rows, int64_t count);

#endif
