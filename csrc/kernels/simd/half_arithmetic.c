#include "kernels/half_arithmetic.h"

#include <math.h>

#include "kernels/simd/halves.h"

TL_INLINE tl_vf larger(tl_vf a, tl_vf b) {
    return tl_vf_select(tl_vf_is_nan(b), b, tl_vf_max(b, a));
}
TL_INLINE tl_vf smaller(tl_vf a, tl_vf b) {
    return tl_vf_select(tl_vf_is_nan(b), b, tl_vf_min(b, a));
}

#define IN_EACH_LANE(function)                                                                     \
    __extension__({                                                                                \
        float lanes[TL_LANES];                                                                     \
        tl_vf_store(lanes, a);                                                                     \
        for (int lane = 0; lane < TL_LANES; lane++) lanes[lane] = function(lanes[lane]);           \
        tl_vf_load(lanes);                                                                         \
    })

/* The primitive, how many tiles it takes, and its expression in the operands a, b and c. */
#define BINARY(X, tiles)                                                                           \
    X(TL_ADD, tiles, a + b)                                                                        \
    X(TL_SUB, tiles, a - b)                                                                        \
    X(TL_MUL, tiles, a *b)                                                                         \
    X(TL_DIV, tiles, a / b)                                                                        \
    X(TL_MAXIMUM, tiles, larger(a, b))                                                             \
    X(TL_MINIMUM, tiles, smaller(a, b))                                                            \
    X(TL_LEAKY_RELU, tiles, tl_vf_select(a > 0, a, a * b))
#define PRIMITIVES(X)                                                                              \
    BINARY(X, 1)                                                                                   \
    BINARY(X, 2)                                                                                   \
    X(TL_ADD_SCALED, 2, a + c * b)                                                                 \
    X(TL_SUB_SCALED, 2, a - c * b)                                                                 \
    X(TL_CLAMP, 1, smaller(larger(a, b), c))                                                       \
    X(TL_RELU, 1, tl_vf_max(tl_vf_splat(0), a))                                                    \
    X(TL_SQUARE, 1, a *a)                                                                          \
    X(TL_FLOOR, 1, IN_EACH_LANE(floorf))                                                           \
    X(TL_CEIL, 1, IN_EACH_LANE(ceilf))                                                             \
    X(TL_TRUNC, 1, IN_EACH_LANE(truncf))                                                           \
    X(TL_ROUND, 1, IN_EACH_LANE(nearbyintf))

/* Computes whole pairs of vectors. `numbers` has the second and third operands, if they are such.
 */
typedef void pairs_fn(uint16_t *out, const uint16_t *first, const uint16_t *second,
                      const float *numbers, int64_t count);

/* The elements after the last whole pair pass through one on the stack. */
static bool run_pairs(pairs_fn *compute, int tiles, const tl_tile_op *op, char *const *slots,
                      int64_t count) {
    const uint16_t *first = (void *)slots[op->in[0]], *second = (void *)slots[op->in[tiles - 1]];
    uint16_t *out = (void *)slots[op->out];
    float numbers[2] = {0};
    for (int k = tiles; k < op->arity; k++)
        memcpy(&numbers[k - 1], slots[op->in[k]], sizeof(float));
    int64_t whole = count - count % TL_HALF_LANES;
    compute(out, first, second, numbers, whole);
    if (whole == count) return true;
    uint16_t last[2][TL_HALF_LANES] = {{0}};
    size_t bytes = (size_t)(count - whole) * sizeof *out;
    memcpy(last[0], first + whole, bytes);
    memcpy(last[1], second + whole, bytes);
    compute(last[0], last[0], last[1], numbers, TL_HALF_LANES);
    memcpy(out + whole, last[0], bytes);
    return true;
}

#define KERNEL(name, dtype, tiles, expression)                                                     \
    static void pairs_##name(uint16_t *out, const uint16_t *first, const uint16_t *second,         \
                             const float *numbers, int64_t count) {                                \
        __attribute__((unused)) tl_vf b = tl_vf_splat(numbers[0]), c = tl_vf_splat(numbers[1]);    \
        for (int64_t i = 0; i < count; i += TL_HALF_LANES) {                                       \
            tl_vf results[2];                                                                      \
            TL_UNROLL                                                                              \
            for (int64_t v = 0; v < 2; v++) {                                                      \
                tl_vf a = tl_load_halves(dtype, first + i + v * TL_LANES);                         \
                if ((tiles) == 2) b = tl_load_halves(dtype, second + i + v * TL_LANES);            \
                results[v] = (expression);                                                         \
            }                                                                                      \
            tl_store_halves(dtype, out + i, results[0], results[1]);                               \
        }                                                                                          \
    }                                                                                              \
    static bool name(const tl_tile_op *op, char *const *slots, int64_t count) {                    \
        return run_pairs(pairs_##name, tiles, op, slots, count);                                   \
    }
#define KERNELS(primitive, tiles, expression)                                                      \
    KERNEL(float16_##primitive##tiles, TL_FLOAT16, tiles, expression)                              \
    KERNEL(bfloat16_##primitive##tiles, TL_BFLOAT16, tiles, expression)
PRIMITIVES(KERNELS)

#define ENTRIES(primitive, tiles, expression)                                                      \
    .of_float16[(tiles)-1][primitive] = float16_##primitive##tiles,                                \
    .of_bfloat16[(tiles)-1][primitive] = bfloat16_##primitive##tiles,
const tl_half_arithmetic_kernels TL_FOR_THIS_ISA(tl_half_arithmetic) = {PRIMITIVES(ENTRIES)};
