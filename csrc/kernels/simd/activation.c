#include "kernels/simd/activation.h"

/* `kind` is a constant, so that each loop holds one function and keeps its coefficients at hand. */
TL_INLINE void activate_as(tl_activation_kind kind, tl_activation activation, float *data,
                           int64_t row_stride, int64_t rows, int64_t count) {
    activation.kind = kind;
    int rest = (int)(count % TL_LANES);
    for (int64_t row = 0; row < rows; row++) {
        float *at = data + row * row_stride;
        const float *end = at + count - rest;
        for (; end - at >= 2 * (int64_t)TL_LANES; at += 2 * (int64_t)TL_LANES) {
            tl_vf first = tl_vf_load(at), second = tl_vf_load(at + TL_LANES);
            tl_vf_store(at, tl_vf_activate(first, &activation));
            tl_vf_store(at + TL_LANES, tl_vf_activate(second, &activation));
        }
        for (; at < end; at += TL_LANES)
            tl_vf_store(at, tl_vf_activate(tl_vf_load(at), &activation));
        if (rest)
            tl_vf_store_first(at, tl_vf_activate(tl_vf_load_first(at, rest), &activation), rest);
    }
}

void tl_activate_rows(const tl_activation *activation, float *data, int64_t row_stride,
                      int64_t rows, int64_t count) {
#define KIND(kind)                                                                                 \
    case kind: activate_as(kind, *activation, data, row_stride, rows, count); break
    switch (activation->kind) {
    case TL_ACTIVATION_NONE:
        break;
        KIND(TL_ACTIVATION_CLAMP);
        KIND(TL_ACTIVATION_LEAKY_RELU);
        KIND(TL_ACTIVATION_SILU);
        KIND(TL_ACTIVATION_HARDSWISH);
        KIND(TL_ACTIVATION_HARDSIGMOID);
        KIND(TL_ACTIVATION_SIGMOID);
        KIND(TL_ACTIVATION_TANH);
        KIND(TL_ACTIVATION_GELU);
        KIND(TL_ACTIVATION_GELU_TANH);
    }
}
