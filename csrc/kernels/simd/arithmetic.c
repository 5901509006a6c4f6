/* The primitives that are plain C, which the compiler vectorises. */
#include <math.h>

#include "base/checked.h"
#include "kernels/primitive.h"
#include "kernels/simd/vec.h"

/* An expression reads its operands as A, B, C and D. Those that it leaves out are never loaded. */
#define A (single == TL_SINGLE_A ? only : ((const element *)first)[i])
#define B (single == TL_SINGLE_B ? only : ((const element *)second)[i])
#define C (((const element *)third)[i])
#define D (((const element *)fourth)[i])
#define EACH(single_, result_type, ...)                                                            \
    {                                                                                              \
        const int single = (single_);                                                              \
        __attribute__((unused)) element only =                                                     \
            single ? *(const element *)(single == TL_SINGLE_A ? first : second) : 0;               \
        TL_INDEPENDENT                                                                             \
        for (int64_t i = 0; i < count; i++) ((result_type *)out)[i] = (result_type)(__VA_ARGS__);  \
    }
#define HAS_SINGLE(name, which) ((tl_possible_singles(name) & (which)) && op->single == (which))
#define LOOP(name, type, result_type, ...)                                                         \
    static bool name##_##type(const tl_tile_op *op, char *const *slots, int64_t count) {           \
        typedef type element;                                                                      \
        __attribute__((unused)) const char *first = slots[op->in[0]], *second = slots[op->in[1]],  \
                                           *third = slots[op->in[2]], *fourth = slots[op->in[3]];  \
        void *out = slots[op->out];                                                                \
        if (HAS_SINGLE(name, TL_SINGLE_A)) EACH(TL_SINGLE_A, result_type, __VA_ARGS__)             \
        else if (HAS_SINGLE(name, TL_SINGLE_B)) EACH(TL_SINGLE_B, result_type, __VA_ARGS__)        \
        else EACH(0, result_type, __VA_ARGS__)                                                     \
        return true;                                                                               \
    }
#define MAP(primitive, type, ...) LOOP(primitive, type, type, __VA_ARGS__)
#define TEST(primitive, type, ...) LOOP(primitive, type, uint8_t, __VA_ARGS__)
#define ENTRY(primitive, type, ...) [primitive] = primitive##_##type,

/* Both sides are read before the choice, so that it needs no branch. */
#define CHOOSE(condition, yes, no)                                                                 \
    __extension__({                                                                                \
        element if_so = (yes), if_not = (no);                                                      \
        (condition) ? if_so : if_not;                                                              \
    })

/* Each list applies MAP and TEST to the primitives of a kind of type. `wrap` is the type in which
 * its sums and products are defined for all values. */
#define ANY_NUMBER(MAP, TEST, type, wrap)                                                          \
    MAP(TL_ADD, type, (wrap)A + (wrap)B)                                                           \
    MAP(TL_SUB, type, (wrap)A - (wrap)B)                                                           \
    MAP(TL_MUL, type, (wrap)A *(wrap)B)                                                            \
    MAP(TL_MAXIMUM, type, larger_##type(A, B))                                                     \
    MAP(TL_MINIMUM, type, smaller_##type(A, B))                                                    \
    MAP(TL_CLAMP, type, smaller_##type(larger_##type(A, B), C))                                    \
    MAP(TL_WHERE, type, CHOOSE(first[i], B, C))                                                    \
    TEST(TL_EQ, type, A == B)                                                                      \
    TEST(TL_NE, type, A != B)                                                                      \
    TEST(TL_LT, type, A < B)                                                                       \
    TEST(TL_LE, type, A <= B)                                                                      \
    TEST(TL_IS_REAL, type, 1)                                                                      \
    MAP(TL_ADD_SCALED, type, (wrap)A + (wrap)C * (wrap)B)                                          \
    MAP(TL_SUB_SCALED, type, (wrap)A - (wrap)C * (wrap)B)                                          \
    MAP(TL_ADDCMUL, type, (wrap)A + (wrap)D * (wrap)B * (wrap)C)                                   \
    MAP(TL_NEG, type, -(wrap)A)                                                                    \
    MAP(TL_SIGN, type, (A > 0) - is_negative_##type(A))                                            \
    MAP(TL_SQUARE, type, (wrap)A *(wrap)A)                                                         \
    MAP(TL_RELU, type, is_negative_##type(A) ? 0 : A)                                              \
    MAP(TL_CUBE, type, (wrap)A *(wrap)A *(wrap)A)                                                  \
    MAP(TL_HEAVISIDE, type, CHOOSE(A == 0, B, A > 0 ? 1 : 0))                                      \
    MAP(TL_THRESHOLD, type, CHOOSE(A <= B, C, A))

/* `f` is libm's suffix for the type. */
#define FLOAT(MAP, TEST, type, f)                                                                  \
    ANY_NUMBER(MAP, TEST, type, type)                                                              \
    MAP(TL_DIV, type, A / B)                                                                       \
    MAP(TL_ADDCDIV, type, A + D * B / C)                                                           \
    MAP(TL_LERP, type, CHOOSE(fabs##f(C) < 0.5F, A + C * (B - A), B - (B - A) * (1 - C)))          \
    MAP(TL_ABS, type, fabs##f(A))                                                                  \
    MAP(TL_RECIPROCAL, type, 1 / A)                                                                \
    MAP(TL_RECIPROCAL_SQUARE, type, 1 / (A * A))                                                   \
    MAP(TL_SQRT, type, sqrt##f(A))                                                                 \
    MAP(TL_RSQRT, type, 1 / sqrt##f(A))                                                            \
    MAP(TL_FLOOR, type, floor##f(A))                                                               \
    MAP(TL_CEIL, type, ceil##f(A))                                                                 \
    MAP(TL_TRUNC, type, trunc##f(A))                                                               \
    MAP(TL_ROUND, type, nearbyint##f(A))                                                           \
    MAP(TL_ROUND_FINER, type, nearbyint##f(A *B) / B)                                              \
    MAP(TL_ROUND_COARSER, type, nearbyint##f(A / B) * B)                                           \
    MAP(TL_FRACTION, type, A - trunc##f(A))                                                        \
    MAP(TL_COPY_SIGN, type, copysign##f(A, B))                                                     \
    MAP(TL_ANGLE, type, CHOOSE(isnan(A), A, A < 0 ? (type)M_PI : 0))                               \
    MAP(TL_HARDSHRINK, type, CHOOSE(fabs##f(A) <= B, 0, A))                                        \
    MAP(TL_SOFTSHRINK, type, CHOOSE(fabs##f(A) > B, A - copysign##f(B, A), A * 0))                 \
    TEST(TL_HAS_SIGN_BIT, type, copysign##f(1, A) < 0)                                             \
    MAP(TL_DIV_TRUNC, type, trunc##f(A / B))                                                       \
    MAP(TL_NAN_TO_NUM, type, finite_##type(A, B, C, D))                                            \
    MAP(TL_LEAKY_RELU, type, CHOOSE(A > 0, A, A * B))                                              \
    TEST(TL_IS_NAN, type, isnan(A) != 0)                                                           \
    TEST(TL_IS_INF, type, fabs##f(A) == INFINITY)                                                  \
    TEST(TL_IS_POSITIVE_INF, type, A == INFINITY)                                                  \
    TEST(TL_IS_NEGATIVE_INF, type, A == -INFINITY)                                                 \
    TEST(TL_IS_FINITE, type, fabs##f(A) < INFINITY)

/* Bytes are shifted by multiplying, since few instruction sets can shift vectors of them. */
#define SHIFTED(type, wrap, x)                                                                     \
    CHOOSE((wrap)B < 8 * sizeof(wrap), (type)((wrap)(x) << (B & (8 * sizeof(wrap) - 1))), 0)
#define INTEGER(MAP, TEST, type, wrap)                                                             \
    ANY_NUMBER(MAP, TEST, type, wrap)                                                              \
    MAP(TL_AND, type, A &B)                                                                        \
    MAP(TL_OR, type, A | B)                                                                        \
    MAP(TL_XOR, type, A ^ B)                                                                       \
    MAP(TL_NOT, type, ~A)                                                                          \
    MAP(TL_ABS, type, is_negative_##type(A) ? -(wrap)A : (wrap)A)                                  \
    MAP(TL_SHIFT_LEFT, type,                                                                       \
        sizeof(type) == 1 ? (type)((wrap)A * (wrap)SHIFTED(type, wrap, 1))                         \
                          : SHIFTED(type, wrap, A))                                                \
    MAP(TL_SHIFT_RIGHT, type,                                                                      \
        sizeof(type) == 1                                                                          \
            ? (type)((uint16_t)((wrap)A * (uint16_t)(256 >> TL_MIN((wrap)B, 8U))) >> 8)            \
            : A >> TL_MIN((wrap)B, (wrap)(8 * sizeof(type) - 1)))                                  \
    TEST(TL_HAS_SIGN_BIT, type, is_negative_##type(A))                                             \
    TEST(TL_IS_NAN, type, 0)                                                                       \
    TEST(TL_IS_INF, type, 0)                                                                       \
    TEST(TL_IS_POSITIVE_INF, type, 0)                                                              \
    TEST(TL_IS_NEGATIVE_INF, type, 0)                                                              \
    TEST(TL_IS_FINITE, type, 1)

/* Floats by their bits, which is all that the half types have here. */
typedef int16_t bits16;
typedef int32_t bits32;
typedef int64_t bits64;
#define HALVES(MAP)                                                                                \
    MAP(TL_NEG, bits16, A ^ INT16_MIN)                                                             \
    MAP(TL_ABS, bits16, A &INT16_MAX)                                                              \
    MAP(TL_COPY_SIGN, bits16, (A & INT16_MAX) | (B & INT16_MIN))                                   \
    MAP(TL_WHERE, bits16, CHOOSE(first[i], B, C))                                                  \
    NEXT_AFTER(MAP, bits16)
#define NEXT_AFTER(MAP, type) MAP(TL_NEXT_AFTER, type, next_##type(A, B, C))

#define FLOAT32S(MAP, TEST) FLOAT(MAP, TEST, float, f) NEXT_AFTER(MAP, bits32)
#define FLOAT64S(MAP, TEST) FLOAT(MAP, TEST, double, ) NEXT_AFTER(MAP, bits64)
#define INT8S(MAP, TEST) INTEGER(MAP, TEST, int8_t, uint32_t)
#define INT16S(MAP, TEST) INTEGER(MAP, TEST, int16_t, uint32_t)
#define INT32S(MAP, TEST) INTEGER(MAP, TEST, int32_t, uint32_t)
#define INT64S(MAP, TEST)                                                                          \
    INTEGER(MAP, TEST, int64_t, uint64_t)                                                          \
    MAP(TL_POW, int64_t, integer_power(A, B))
#define BYTES(MAP, TEST)                                                                           \
    INTEGER(MAP, TEST, uint8_t, uint32_t)                                                          \
    TEST(TL_LOGICAL_AND, uint8_t, (A != 0) & (B != 0))                                             \
    TEST(TL_LOGICAL_OR, uint8_t, (A | B) != 0)                                                     \
    TEST(TL_LOGICAL_XOR, uint8_t, (A != 0) ^ (B != 0))                                             \
    TEST(TL_LOGICAL_NOT, uint8_t, A == 0)

#define INTEGER_HELPERS(type)                                                                      \
    static inline bool is_negative_##type(type a) { return a < 1 && a != 0; }                      \
    static inline type larger_##type(type a, type b) { return TL_MAX(a, b); }                      \
    static inline type smaller_##type(type a, type b) { return TL_MIN(a, b); }
INTEGER_HELPERS(uint8_t)
INTEGER_HELPERS(int8_t)
INTEGER_HELPERS(int16_t)
INTEGER_HELPERS(int32_t)
INTEGER_HELPERS(int64_t)

#define FLOAT_HELPERS(type)                                                                        \
    static inline bool is_negative_##type(type a) { return a < 0; }                                \
    static inline type larger_##type(type a, type b) {                                             \
        type larger = b > a ? b : a;                                                               \
        return isnan(b) ? b : larger;                                                              \
    }                                                                                              \
    static inline type smaller_##type(type a, type b) {                                            \
        type smaller = b < a ? b : a;                                                              \
        return isnan(b) ? b : smaller;                                                             \
    }                                                                                              \
    static inline type finite_##type(type a, type for_nan, type highest, type lowest) {            \
        type bounded = a == INFINITY ? highest : a;                                                \
        bounded = a == -INFINITY ? lowest : bounded;                                               \
        return isnan(a) ? for_nan : bounded;                                                       \
    }
FLOAT_HELPERS(float)
FLOAT_HELPERS(double)

/* Adding 1 to the bits moves away from zero. All ones but the sign is a NaN. */
#define BITS_HELPERS(type, magnitude)                                                              \
    static inline type next_##type(type from, type to, type infinity) {                            \
        type size = from & (magnitude), target = to & (magnitude);                                 \
        type step = (((from ^ to) >= 0) & (target > size)) ? 1 : -1;                               \
        type next = size == 0 ? (to & ~(magnitude)) | (target != 0)                                \
                              : (type)((uint64_t)from + (uint64_t)step);                           \
        next = from == to ? to : next;                                                             \
        return TL_MAX(size, target) > infinity ? (magnitude) : next;                               \
    }
BITS_HELPERS(bits16, INT16_MAX)
BITS_HELPERS(bits32, INT32_MAX)
BITS_HELPERS(bits64, INT64_MAX)

static int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent % 2 ? base : 1;
    int64_t power = 1;
    for (; exponent; exponent >>= 1, base = tl_wrapping_mul(base, base))
        if (exponent & 1) power = tl_wrapping_mul(power, base);
    return power;
}

FLOAT32S(MAP, TEST)
FLOAT64S(MAP, TEST)
INT8S(MAP, TEST)
INT16S(MAP, TEST)
INT32S(MAP, TEST)
INT64S(MAP, TEST)
BYTES(MAP, TEST)
HALVES(MAP)

/* There is no vector division of integers, but that of doubles is exact for small ones. */
#define IS_SMALL(x) ((x) > -(1 << 30) && (x) < (1 << 30))
#define SMALL_QUOTIENT(rounding) ((int32_t)rounding((double)(int32_t)A / (int32_t)B))
#define DIVISION(primitive, type, of_small, of_any)                                                \
    static bool primitive##_##type(const tl_tile_op *op, char *const *slots, int64_t count) {      \
        typedef type element;                                                                      \
        const char *first = slots[op->in[0]], *second = slots[op->in[1]];                          \
        const int single = 0;                                                                      \
        element only = 0, *out = (void *)slots[op->out], unusual = count < TL_LANES;               \
        for (int64_t i = 0; i < count; i++) unusual |= !IS_SMALL(A) | !IS_SMALL(B) | (B == 0);     \
        if (!unusual) {                                                                            \
            TL_INDEPENDENT                                                                         \
            for (int64_t i = 0; i < count; i++) out[i] = (of_small);                               \
            return true;                                                                           \
        }                                                                                          \
        for (int64_t i = 0; i < count; i++) {                                                      \
            if (B == 0) return false;                                                              \
            out[i] = (element)(of_any);                                                            \
        }                                                                                          \
        return true;                                                                               \
    }
#define DIVISIONS(X, type)                                                                         \
    X(TL_DIV_TRUNC, type, SMALL_QUOTIENT(+), B == -1 ? tl_wrapping_sub(0, A) : A / B)              \
    X(TL_DIV_FLOOR, type, SMALL_QUOTIENT(floor), tl_floor_div(A, B))                               \
    X(TL_FMOD, type, (int32_t)A - SMALL_QUOTIENT(+) * (int32_t)B, B == -1 ? 0 : A % B)             \
    X(TL_REMAINDER, type, (int32_t)A - SMALL_QUOTIENT(floor) * (int32_t)B, tl_floor_mod(A, B))
DIVISIONS(DIVISION, int32_t)
DIVISIONS(DIVISION, int64_t)

const tl_arithmetic_kernels TL_FOR_THIS_ISA(tl_arithmetic) = {{
    [TL_UINT8] = {BYTES(ENTRY, ENTRY)},
    [TL_INT8] = {INT8S(ENTRY, ENTRY)},
    [TL_INT16] = {INT16S(ENTRY, ENTRY)},
    [TL_INT32] = {INT32S(ENTRY, ENTRY) DIVISIONS(ENTRY, int32_t)},
    [TL_INT64] = {INT64S(ENTRY, ENTRY) DIVISIONS(ENTRY, int64_t)},
    [TL_FLOAT16] = {HALVES(ENTRY)},
    [TL_FLOAT32] = {FLOAT32S(ENTRY, ENTRY)},
    [TL_FLOAT64] = {FLOAT64S(ENTRY, ENTRY)},
}};
