#include "kernels/chain.h"

#include "kernels/simd/vmath.h"

enum { VECTORS = 8, HALF = VECTORS / 2, BLOCK = VECTORS * TL_LANES };

/* The common functions are called directly, since an indirect call whose target alternates is
 * mispredicted on some processors, and a block is too short to hide that. */
#define COMMON_FUNCTIONS(X) X(TL_SIGMOID, sigmoid) X(TL_TANH, tanh) X(TL_SILU, silu) X(TL_EXP, exp)
#define DEFINE_FOR_BLOCK(primitive, name)                                                          \
    static __attribute__((noinline)) void block_##name(tl_vf *vectors, int count) {                \
        TL_UNROLL                                                                                  \
        for (int v = 0; v < HALF; v++) vectors[v] = tl_vf_##name(vectors[v]);                      \
        if (count == HALF) return;                                                                 \
        TL_UNROLL                                                                                  \
        for (int v = HALF; v < VECTORS; v++) vectors[v] = tl_vf_##name(vectors[v]);                \
    }
COMMON_FUNCTIONS(DEFINE_FOR_BLOCK)
#define TRY_FOR_BLOCK(common, name)                                                                \
    if (count >= HALF && primitive == (common)) {                                                  \
        block_##name(vectors, count);                                                              \
        return;                                                                                    \
    }

TL_INLINE void call_primitive(tl_primitive primitive, tl_vf *vectors, int count) {
    COMMON_FUNCTIONS(TRY_FOR_BLOCK)
    static const tl_tile_op in_place = {0};
    char *slot = (char *)vectors;
    tl_tile_op_fn *run = TL_FOR_THIS_ISA(tl_transcendental_float).of_reals[primitive];
    if (!run) run = TL_FOR_THIS_ISA(tl_arithmetic).by_dtype[TL_FLOAT32][primitive];
    run(&in_place, &slot, (int64_t)count * TL_LANES);
}

#define OPERAND ((float *)(void *)slots[link->slot])
#define PLACE (at ? at[v] : (int64_t)v * TL_LANES)
#define UPDATE(...)                                                                                \
    TL_UNROLL                                                                                      \
    for (int v = 0; v < vectors; v++) {                                                            \
        __attribute__((unused)) tl_vf x = block[v];                                                \
        block[v] = (__VA_ARGS__);                                                                  \
    }
#define UPDATE_FROM_TILE(expression)                                                               \
    const float *from = OPERAND + start;                                                           \
    tl_vf y;                                                                                       \
    UPDATE(y = vectors == 1 ? tl_vf_load_first(from, lanes) : tl_vf_load(from + PLACE), expression)
#define UPDATE_FROM_SINGLE(expression)                                                             \
    tl_vf y = tl_vf_splat(*OPERAND);                                                               \
    UPDATE(expression)

TL_INLINE void store_block(float *to, const tl_vf *block, const int64_t *at, int vectors,
                           int lanes) {
    TL_UNROLL
    for (int v = 0; v < vectors; v++) {
        if (vectors == 1) tl_vf_store_first(to, block[v], lanes);
        else tl_vf_store(to + PLACE, block[v]);
    }
}

/* clang-format off */
#define LINKS(link_kind, ...) for (; link->kind == (link_kind); link++) { __VA_ARGS__ }
#define UNARY(kind, expression) LINKS(kind, UPDATE(expression))
#define BINARY(kind, expression)                                                                   \
    LINKS(kind, UPDATE_FROM_TILE(expression)) LINKS((kind) + 1, UPDATE_FROM_SINGLE(expression))
/* A single bound is tested for NaN once. */
#define BOUND(kind, choose)                                                                        \
    LINKS(kind, UPDATE_FROM_TILE(tl_vf_select(tl_vf_is_nan(y), y, choose(y, x))))                  \
    LINKS((kind) + 1, if (isnan(*OPERAND)) { UPDATE_FROM_SINGLE(y) } else { UPDATE_FROM_SINGLE(choose(y, x)) })

/* Runs the links on `vectors` vectors from `start` on, or at `start + at[v]`, or on the first lanes of
 * one. Vectors may overlap: all pass each link together, so they store the same values.
 *
 * The kinds are tried in turn, the common ones first. A jump table took twice as long, since
 * processors predict these tests better than an indirect jump. */
TL_INLINE void run_block(const tl_link *link, char *const *slots, float *out, int64_t start, const int64_t *at,
                         int vectors, int lanes) {
    tl_vf block[VECTORS] = {0};
    for (;;) {
        LINKS(TL_LINK_LOAD, UPDATE_FROM_TILE(y))
        BINARY(TL_LINK_ADD, x + y)
        BINARY(TL_LINK_MUL, x * y)
        if (link->kind == TL_LINK_END) break;
        if (link->kind <= TL_LINK_MUL + 1) {
            LINKS(TL_LINK_LOAD + 1, UPDATE_FROM_SINGLE(y))
        } else if (link->kind == TL_LINK_STORE) {
            store_block(OPERAND + start, block, at, vectors, lanes);
            link++;
        } else if (link->kind == TL_LINK_CALL) {
            tl_vf spilled[VECTORS];
            UPDATE(spilled[v] = x)
            call_primitive(link++->slot, spilled, vectors);
            UPDATE(spilled[v])
        } else if (link->kind < TL_LINK_MAXIMUM) {
            BINARY(TL_LINK_SUB, x - y)
            BINARY(TL_LINK_SUB_FROM, y - x)
            BINARY(TL_LINK_DIV, x / y)
            BINARY(TL_LINK_DIV_INTO, y / x)
        } else if (link->kind < TL_LINK_LEAKY_RELU) {
            BOUND(TL_LINK_MAXIMUM, tl_vf_max)
            BOUND(TL_LINK_MINIMUM, tl_vf_min)
        } else {
            UNARY(TL_LINK_RELU, tl_vf_max(tl_vf_splat(0), x))
            UNARY(TL_LINK_NEG, -x)
            UNARY(TL_LINK_ABS, tl_vf_abs(x))
            UNARY(TL_LINK_SQUARE, x * x)
            UNARY(TL_LINK_RECIPROCAL, 1 / x)
            BINARY(TL_LINK_LEAKY_RELU, tl_vf_select(x > 0, x, x * y))
        }
    }
    store_block(out + start, block, at, vectors, lanes);
}
/* clang-format on */

static __attribute__((noinline)) void run_whole_blocks(const tl_link *links, char *const *slots,
                                                       float *out, int64_t end) {
    for (int64_t start = 0; start < end; start += BLOCK)
        run_block(links, slots, out, start, NULL, VECTORS, TL_LANES);
}

TL_INLINE void run_overlapping(const tl_link *links, char *const *slots, float *out, int64_t start,
                               int64_t length, int vectors) {
    int64_t at[VECTORS] = {0};
    TL_UNROLL
    for (int64_t v = 1; v < vectors; v++) at[v] = TL_MIN(v * TL_LANES, length - TL_LANES);
    run_block(links, slots, out, start, at, vectors, TL_LANES);
}

static __attribute__((noinline)) void run_short_block(const tl_link *links, char *const *slots,
                                                      float *out, int64_t start, int64_t length) {
    if (length > BLOCK / 2) run_overlapping(links, slots, out, start, length, VECTORS);
    else run_overlapping(links, slots, out, start, length, HALF);
}

static __attribute__((noinline)) void run_lanes(const tl_link *links, char *const *slots,
                                                float *out, int64_t start, int lanes) {
    run_block(links, slots, out, start, NULL, 1, lanes);
}

static bool run_chain(const tl_tile_op *op, char *const *slots, int64_t count) {
    int64_t rest = (int64_t)((uint64_t)count % BLOCK), whole = count - rest;
    float *out = (void *)slots[op->out];
    if (whole > 0) run_whole_blocks(op->data, slots, out, whole);
    if (rest > TL_LANES) run_short_block(op->data, slots, out, whole, rest);
    else if (rest > 0) run_lanes(op->data, slots, out, whole, (int)rest);
    return true;
}

const tl_chain_kernels TL_FOR_THIS_ISA(tl_chain) = {run_chain};
