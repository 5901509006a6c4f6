/* The float32 primitives that are built on vmath.h. */
#include "kernels/primitive.h"
#include "kernels/simd/activation.h"

TL_INLINE tl_vf vector_expm1(tl_vf x) {
    return tl_vf_select(tl_vf_abs(x) < TL_LN_2 / 2, x * tl_vf_exp_slope(x), tl_vf_exp(x) - 1);
}

/* The second term gives back what rounding 1 + x lost. */
TL_INLINE tl_vf vector_log1p(tl_vf x) {
    tl_vf sum = 1 + x, logarithm = tl_vf_log(sum);
    tl_vf mended = logarithm + (x - (sum - 1)) / sum;
    return tl_vf_select(sum == 1, x,
                        tl_vf_select(tl_vf_abs(logarithm) < INFINITY, mended, logarithm));
}

/* sin(x + half_turns * pi), for `half_turns` of 0 or 1/2. The reduction is in double, and holds
 * while the number of half turns has 20 bits. */
TL_INLINE tl_vf vector_sine(tl_vf x, float half_turns) {
    typedef double doubles __attribute__((vector_size(TL_LANES * 8)));
    if (TL_UNLIKELY(tl_vi_any(tl_vf_abs(x) > 1e5F))) {
        float lanes[TL_LANES];
        tl_vf_store(lanes, x);
        for (int i = 0; i < TL_LANES; i++)
            lanes[i] = half_turns == 0 ? sinf(lanes[i]) : cosf(lanes[i]);
        return tl_vf_load(lanes);
    }
    tl_vf rounded = tl_vf_fma(x, tl_vf_splat(0.318309886F), tl_vf_splat(half_turns)) + 0x1.8p23F;
    doubles turns = __builtin_convertvector(rounded - 0x1.8p23F - half_turns, doubles);
    doubles reduced = __builtin_convertvector(x, doubles) - turns * 0x1.921fb544p1 -
                      turns * 0x1.0b4611a626331p-33;
    tl_vf r = __builtin_convertvector(reduced, tl_vf);
    tl_vf sine = r * TL_VF_POLYNOMIAL(r * r, 1.0F / 6227020800.0F, -1.0F / 39916800, 1.0F / 362880,
                                      -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F);
    return (tl_vf)((tl_vu)sine ^ ((tl_vu)rounded << 31));
}

/* With e = exp(x), tanh(log(1 + e)) is e (e + 2) / (e (e + 2) + 2). */
TL_INLINE tl_vf vector_mish(tl_vf x) {
    tl_vf e = tl_vf_exp(tl_vf_min(tl_vf_splat(20), x)), numerator = e * (e + 2);
    return x * (numerator / (numerator + 2));
}

TL_INLINE tl_vf vector_softplus(tl_vf x, tl_vf beta, tl_vf threshold) {
    return tl_vf_select(x * beta > threshold, x, vector_log1p(tl_vf_exp(x * beta)) / beta);
}

#define PRIMITIVES(X)                                                                              \
    X(TL_EXP, tl_vf_exp(IN(0)))                                                                    \
    X(TL_EXPM1, vector_expm1(IN(0)))                                                               \
    X(TL_LOG, tl_vf_log(IN(0)))                                                                    \
    X(TL_LOG2, tl_vf_log_to(IN(0), (tl_log_base){TL_LOG2_E, 1, 0}))                                \
    X(TL_LOG10, tl_vf_log_to(IN(0), (tl_log_base){0.434294482F, 0.301025391F, 4.60503898e-6F}))    \
    X(TL_LOG1P, vector_log1p(IN(0)))                                                               \
    X(TL_SIN, vector_sine(IN(0), 0))                                                               \
    X(TL_COS, vector_sine(IN(0), 0.5F))                                                            \
    X(TL_TANH, tl_vf_tanh(IN(0)))                                                                  \
    X(TL_ERF, tl_vf_erf(IN(0)))                                                                    \
    X(TL_SIGMOID, tl_vf_sigmoid(IN(0)))                                                            \
    X(TL_SILU, tl_vf_silu(IN(0)))                                                                  \
    X(TL_GELU, tl_vf_gelu(IN(0)))                                                                  \
    X(TL_GELU_TANH, tl_vf_gelu_tanh(IN(0)))                                                        \
    X(TL_HARDSWISH, tl_vf_hardswish(IN(0)))                                                        \
    X(TL_HARDSIGMOID, tl_vf_hardsigmoid(IN(0)))                                                    \
    X(TL_MISH, vector_mish(IN(0)))                                                                 \
    X(TL_LOG_SIGMOID,                                                                              \
      tl_vf_min(tl_vf_splat(0), IN(0)) - vector_log1p(tl_vf_exp(-tl_vf_abs(IN(0)))))               \
    X(TL_SOFTPLUS, vector_softplus(IN(0), IN(1), IN(2)))                                           \
    X(TL_ELU, IN(2) * tl_vf_select(IN(0) > 0, IN(0), IN(1) * vector_expm1(IN(0) * IN(3))))

/* A single element gets a way of its own, since a masked load must wait for a store just before it.
 */
enum { WHOLE, PART, SINGLE };
#define IN(k)                                                                                      \
    (way == WHOLE    ? tl_vf_load(in[k] + i)                                                       \
     : way == SINGLE ? tl_vf_splat(*in[k])                                                         \
                     : tl_vf_load_first(in[k] + i, (int)(count - i)))
#define LOOP(primitive, ...)                                                                       \
    static bool run_##primitive(const tl_tile_op *op, char *const *slots, int64_t count) {         \
        const float *in[] = {(void *)slots[op->in[0]], (void *)slots[op->in[1]],                   \
                             (void *)slots[op->in[2]], (void *)slots[op->in[3]]};                  \
        float *out = (void *)slots[op->out];                                                       \
        int64_t i = 0;                                                                             \
        if (count == 1) {                                                                          \
            const int way = SINGLE;                                                                \
            *out = (__VA_ARGS__)[0];                                                               \
            return true;                                                                           \
        }                                                                                          \
        for (const int way = WHOLE; i + TL_LANES <= count; i += TL_LANES)                          \
            tl_vf_store(out + i, __VA_ARGS__);                                                     \
        const int way = PART;                                                                      \
        if (i < count) tl_vf_store_first(out + i, __VA_ARGS__, (int)(count - i));                  \
        return true;                                                                               \
    }
PRIMITIVES(LOOP)

#define ENTRY(primitive, ...) [primitive] = run_##primitive,
const tl_transcendental_kernels TL_FOR_THIS_ISA(tl_transcendental) = {{PRIMITIVES(ENTRY)}};
