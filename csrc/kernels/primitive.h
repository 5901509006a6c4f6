/* The vector primitives of elementwise operators: functions over contiguous runs of one dtype. */
#ifndef TL_KERNELS_PRIMITIVE_H
#define TL_KERNELS_PRIMITIVE_H

#include "kernels/dtype.h"
#include "kernels/isa.h"

/* The operands are a, b, c and d. Integers wrap. */
typedef enum tl_primitive {
    TL_NO_PRIMITIVE = 0,
    TL_ADD,
    TL_SUB,
    TL_MUL,
    TL_DIV,
    TL_ADD_SCALED, /* a + c * b */
    TL_SUB_SCALED,
    TL_ADDCMUL, /* a + d * b * c */
    TL_ADDCDIV,
    TL_LERP,
    TL_NEG,
    TL_ABS,
    TL_SIGN,
    TL_SQUARE,
    TL_CUBE,
    TL_RECIPROCAL,
    TL_RECIPROCAL_SQUARE,
    TL_SQRT,
    TL_RSQRT,
    TL_POW,
    TL_FLOOR,
    TL_CEIL,
    TL_TRUNC,
    TL_ROUND,
    TL_ROUND_FINER,   /* to multiples of 1 / b */
    TL_ROUND_COARSER, /* to multiples of b */
    TL_FRACTION,
    TL_COPY_SIGN,
    TL_NEXT_AFTER, /* c is infinity, whose bits tell the half types apart */
    TL_MANTISSA,
    TL_EXPONENT,
    TL_HEAVISIDE,
    TL_MAXIMUM, /* NaN wins */
    TL_MINIMUM,
    TL_CLAMP,
    TL_THRESHOLD,  /* a <= b ? c : a */
    TL_NAN_TO_NUM, /* b for NaN, c for infinity, d for its negative */
    TL_WHERE,      /* a is bool */
    /* These four fail on a zero divisor. */
    TL_DIV_TRUNC,
    TL_DIV_FLOOR,
    TL_FMOD,
    TL_REMAINDER,
    TL_AND,
    TL_OR,
    TL_XOR,
    TL_NOT,
    TL_SHIFT_LEFT,
    TL_SHIFT_RIGHT,
    TL_EXP,
    TL_EXP2,
    TL_EXPM1,
    TL_LOG,
    TL_LOG2,
    TL_LOG10,
    TL_LOG1P,
    TL_LOG_ADD_EXP,
    TL_LOG_ADD_EXP2,
    TL_X_LOG_Y,
    TL_X_LOG1P_Y,
    TL_ENTROPY,
    TL_LOGIT,
    TL_CLAMPED_LOGIT, /* of a, held between b and c */
    TL_SIN,
    TL_COS,
    TL_TAN,
    TL_SINC,
    TL_ASIN,
    TL_ACOS,
    TL_ATAN,
    TL_ATAN2,
    TL_HYPOT,
    TL_SINH,
    TL_COSH,
    TL_TANH,
    TL_ASINH,
    TL_ACOSH,
    TL_ATANH,
    TL_ERF,
    TL_ERFC,
    TL_INVERSE_ERF,
    TL_NORMAL_CDF,
    TL_NORMAL_QUANTILE,
    TL_LOG_GAMMA,
    TL_DIGAMMA,
    TL_TRIGAMMA,
    TL_BESSEL_I0,
    TL_BESSEL_I1,
    TL_BESSEL_K0,
    TL_BESSEL_K1,
    TL_SCALED_BESSEL_I0, /* times exp(-|a|) */
    TL_SCALED_BESSEL_I1,
    TL_SCALED_BESSEL_K0, /* times exp(a) */
    TL_SCALED_BESSEL_K1,
    TL_SPHERICAL_BESSEL_J0,
    /* These four take float64, and have the accuracy of float32. */
    TL_BESSEL_J0,
    TL_BESSEL_J1,
    TL_BESSEL_Y0,
    TL_BESSEL_Y1,
    /* The polynomials take float64, and b is the degree. */
    TL_CHEBYSHEV_T, /* c is 1, or 2 for the shifted polynomial */
    TL_CHEBYSHEV_U,
    TL_CHEBYSHEV_V,
    TL_CHEBYSHEV_W,
    TL_HERMITE_H, /* NaN for a degree above c */
    TL_HERMITE_HE,
    TL_LAGUERRE,
    TL_LEGENDRE,
    TL_SIGMOID,
    TL_RELU,
    TL_LEAKY_RELU,
    TL_SILU,
    TL_GELU,
    TL_GELU_TANH,
    TL_HARDSWISH,
    TL_HARDSIGMOID,
    TL_MISH,
    TL_LOG_SIGMOID,
    TL_SOFTPLUS, /* b is beta and c the threshold */
    TL_ELU,      /* b is alpha, c the scale and d the input's scale */
    TL_HARDSHRINK,
    TL_SOFTSHRINK,
    TL_ANGLE,
    /* These three are for complex numbers only. */
    TL_CONJUGATE,
    TL_FROM_PARTS, /* a and b are real */
    TL_FROM_POLAR, /* reads the real parts of a and b */
    /* The rest give bool. */
    TL_EQ,
    TL_NE,
    TL_LT,
    TL_LE,
    TL_IS_NAN,
    TL_IS_INF,
    TL_IS_POSITIVE_INF,
    TL_IS_NEGATIVE_INF,
    TL_IS_FINITE,
    TL_IS_REAL,
    TL_HAS_SIGN_BIT,
    /* These take bytes, any non-zero one for true. */
    TL_LOGICAL_AND,
    TL_LOGICAL_OR,
    TL_LOGICAL_XOR,
    TL_LOGICAL_NOT,
    TL_PRIMITIVE_COUNT,
} tl_primitive;

static inline bool tl_primitive_gives_bool(tl_primitive primitive) { return primitive >= TL_EQ; }
static inline bool tl_primitive_may_fail(tl_primitive primitive) {
    return primitive >= TL_DIV_TRUNC && primitive <= TL_REMAINDER;
}

/* The operands of which one, in the primitive's kernels for real dtypes, may be a single element
 * that stands for them all. */
enum { TL_SINGLE_A = 1, TL_SINGLE_B = 2 };
static inline int tl_possible_singles(tl_primitive primitive) {
    switch (primitive) {
    case TL_ADD:
    case TL_SUB:
    case TL_MUL:
    case TL_DIV:
    case TL_LT:
    case TL_LE: return TL_SINGLE_A | TL_SINGLE_B;
    case TL_EQ:
    case TL_NE:
    case TL_AND:
    case TL_SHIFT_LEFT:
    case TL_SHIFT_RIGHT:
    case TL_LEAKY_RELU: return TL_SINGLE_B;
    default: return 0;
    }
}

enum { TL_MAX_ARITY = 5 };

typedef struct tl_tile_op tl_tile_op;

/* Computes `count` elements. The output may be the very memory of an input, and otherwise overlaps
 * none. False means a division by zero. */
typedef bool tl_tile_op_fn(const tl_tile_op *op, char *const *slots, int64_t count);

/* One operation on a whole tile. `out` and `in` index the slots. */
struct tl_tile_op {
    tl_tile_op_fn *run;
    const void *data; /* for tile ops that are not primitives */
    uint8_t out, arity, in[TL_MAX_ARITY];
    uint8_t primitive;
    uint8_t single; /* 0, or one of tl_possible_singles */
    bool is_chained;
};

/* NULL where a primitive has no kernel for the dtype. Those of float16 only move bits, and serve
 * bfloat16 too. */
typedef struct tl_arithmetic_kernels {
    tl_tile_op_fn *by_dtype[TL_FLOAT64 + 1][TL_PRIMITIVE_COUNT];
} tl_arithmetic_kernels;
TL_DECLARE_KERNELS(tl_arithmetic_kernels, tl_arithmetic)

typedef struct tl_transcendental_kernels {
    tl_tile_op_fn *of_reals[TL_PRIMITIVE_COUNT], *of_complex[TL_PRIMITIVE_COUNT];
} tl_transcendental_kernels;
TL_DECLARE_KERNELS(tl_transcendental_kernels, tl_transcendental_float)
TL_DECLARE_KERNELS(tl_transcendental_kernels, tl_transcendental_double)

static inline tl_tile_op_fn *tl_find_primitive(tl_primitive primitive, tl_dtype dtype) {
    if (dtype == TL_COMPLEX64) return tl_transcendental_float()->of_complex[primitive];
    if (dtype == TL_COMPLEX128) return tl_transcendental_double()->of_complex[primitive];
    if (dtype == TL_BFLOAT16) dtype = TL_FLOAT16;
    if (dtype > TL_FLOAT64) return NULL;
    tl_tile_op_fn *found = tl_arithmetic()->by_dtype[dtype][primitive];
    if (found || dtype < TL_FLOAT32) return found;
    return (dtype == TL_FLOAT32 ? tl_transcendental_float() : tl_transcendental_double())
        ->of_reals[primitive];
}

#endif
