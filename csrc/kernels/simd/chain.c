#include "kernels/chain.h"

#include "kernels/simd/activation.h"

enum { VECTORS = 8, BLOCK = VECTORS * TL_LANES };

TL_INLINE tl_vf maximum(tl_vf x, tl_vf y) {
    return tl_vf_select(tl_vf_is_nan(y), y, tl_vf_max(y, x));
}
TL_INLINE tl_vf minimum(tl_vf x, tl_vf y) {
    return tl_vf_select(tl_vf_is_nan(y), y, tl_vf_min(y, x));
}

#define OPERAND ((float *)(void *)slots[link->slot])
#define UPDATE(...)                                                                                \
    TL_UNROLL                                                                                      \
    for (int v = 0; v < vectors; v++) {                                                            \
        __attribute__((unused)) tl_vf x = block[v];                                                \
        block[v] = (__VA_ARGS__);                                                                  \
    }
#define LOAD_EACH (y = vectors == 1 ? tl_vf_load_first(from, lanes) : tl_vf_load(from + at[v]))

/* clang-format off */
#define UNARY(kind, expression) case kind: UPDATE(expression) continue;
#define BINARY_WITH(kind, expression, with_single)                                                 \
    case kind: from = OPERAND + start; UPDATE(LOAD_EACH, expression) continue;                     \
    case (kind) + 1: y = tl_vf_splat(*OPERAND); with_single continue;
#define BINARY(kind, expression) BINARY_WITH(kind, expression, UPDATE(expression))
/* A single bound is tested for NaN once. */
#define BOUND(kind, expression, unless_nan)                                                        \
    BINARY_WITH(kind, expression, if (isnan(*OPERAND)) { UPDATE(y) continue; } UPDATE(unless_nan))
/* clang-format on */

/* Runs the links on VECTORS vectors at `start + at[v]`, or on the first lanes of one. Vectors may
 * overlap: all pass each link together, so they store the same values. */
TL_INLINE void run_block(const tl_link *link, char *const *slots, int64_t start, const int64_t *at,
                         int vectors, int lanes) {
    tl_vf block[VECTORS] = {0};
    for (;; link++) {
        const float *from;
        tl_vf y;
        switch (link->kind) {
            BINARY(TL_LINK_LOAD, y)
            BINARY(TL_LINK_ADD, x + y)
            BINARY(TL_LINK_SUB, x - y)
            BINARY(TL_LINK_SUB_FROM, y - x)
            BINARY(TL_LINK_MUL, x * y)
            BINARY(TL_LINK_DIV, x / y)
            BINARY(TL_LINK_DIV_INTO, y / x)
            BOUND(TL_LINK_MAXIMUM, maximum(x, y), tl_vf_max(y, x))
            BOUND(TL_LINK_MINIMUM, minimum(x, y), tl_vf_min(y, x))
            BINARY(TL_LINK_LEAKY_RELU, tl_vf_select(x > 0, x, x * y))
            UNARY(TL_LINK_NEG, -x)
            UNARY(TL_LINK_ABS, tl_vf_abs(x))
            UNARY(TL_LINK_SQUARE, x * x)
            UNARY(TL_LINK_RECIPROCAL, 1 / x)
            UNARY(TL_LINK_RELU, tl_vf_max(tl_vf_splat(0), x))
            UNARY(TL_LINK_HARDSIGMOID, tl_vf_hardsigmoid(x))
            UNARY(TL_LINK_HARDSWISH, tl_vf_hardswish(x))
            UNARY(TL_LINK_EXP, tl_vf_exp(x))
            UNARY(TL_LINK_TANH, tl_vf_tanh(x))
            UNARY(TL_LINK_SIGMOID, tl_vf_sigmoid(x))
            UNARY(TL_LINK_SILU, tl_vf_silu(x))
            UNARY(TL_LINK_GELU, tl_vf_gelu(x))
        case TL_LINK_STORE:
        case TL_LINK_LAST_STORE: break;
        default: __builtin_unreachable();
        }
        float *to = OPERAND + start;
        TL_UNROLL
        for (int v = 0; v < vectors; v++) {
            if (vectors == 1) tl_vf_store_first(to, block[v], lanes);
            else tl_vf_store(to + at[v], block[v]);
        }
        if (link->kind == TL_LINK_LAST_STORE) return;
    }
}

static __attribute__((noinline)) void run_lanes(const tl_link *links, char *const *slots,
                                                int lanes) {
    run_block(links, slots, 0, NULL, 1, lanes);
}

static bool run_chain(const tl_step *step, char *const *slots, int64_t count) {
    const tl_link *links = step->data;
    if (count < TL_LANES) {
        run_lanes(links, slots, (int)count);
        return true;
    }
    int64_t at[VECTORS];
    TL_UNROLL
    for (int64_t v = 0; v < VECTORS; v++) at[v] = v * TL_LANES;
    for (int64_t start = 0, length = BLOCK; start < count; start += length) {
        int64_t rest = count - start;
        if (rest < BLOCK + TL_LANES) {
            /* Blocks must not overlap, and the last needs a whole vector. */
            length = rest > BLOCK ? BLOCK - TL_LANES : rest;
            TL_UNROLL
            for (int64_t v = 1; v < VECTORS; v++) at[v] = TL_MIN(v * TL_LANES, length - TL_LANES);
        }
        run_block(links, slots, start, at, VECTORS, TL_LANES);
    }
    return true;
}

const tl_chain_kernels TL_FOR_THIS_ISA(tl_chain) = {run_chain};
