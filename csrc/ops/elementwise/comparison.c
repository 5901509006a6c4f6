/* Comparisons, tests of single elements, and logical and bitwise operators. */
#include <complex.h>
#include <math.h>

#include "tiles/formula.h"

static bool has_nan(tl_complex128 a) { return isnan(creal(a)) || isnan(cimag(a)); }

/* The operands are the two tensors, rtol, atol and equal_nan. */
static double is_close(const double *x) {
    double error = fabs(x[0] - x[1]);
    return x[0] == x[1] || (x[4] != 0 && isnan(x[0]) && isnan(x[1])) ||
           (isfinite(error) && error <= x[3] + fabs(x[2] * x[1]));
}

static double is_close_float32(const double *x) {
    float error = fabsf((float)x[0] - (float)x[1]);
    return x[0] == x[1] || (x[4] != 0 && isnan(x[0]) && isnan(x[1])) ||
           (isfinite(error) && error <= (float)x[3] + fabsf((float)x[2] * (float)x[1]));
}

static tl_complex128 complex_is_close(const tl_complex128 *x) {
    double error = cabs(x[0] - x[1]);
    return x[0] == x[1] || (x[4] != 0 && has_nan(x[0]) && has_nan(x[1])) ||
           (isfinite(error) && error <= creal(x[3]) + cabs(x[2] * x[1]));
}

/* Where the dtype alone gives the answer, PyTorch fills a tensor like the input. */
static tl_status answer_like_self(tl_formula *formula, bool is_known) {
    if (is_known) formula->flags = (formula->flags & ~(uint32_t)TL_COMPOSITE) | TL_LIKE_SELF;
    return TL_OK;
}

static tl_status refine_infinity_test(tl_formula *formula) {
    return answer_like_self(formula, !tl_dtype_is_inexact(formula->common));
}

static tl_status refine_isreal(tl_formula *formula) {
    return answer_like_self(formula, !tl_dtype_is_complex(formula->common));
}

static tl_status refine_isclose(tl_formula *formula) {
    static const tl_function in_float32 = {.real_n = is_close_float32};
    TL_REQUIRE(formula, formula->args[2].f >= 0 && formula->args[3].f >= 0,
               "rtol and atol must not be negative, got %g and %g", formula->args[2].f,
               formula->args[3].f);
    if (formula->common != TL_FLOAT64 && !tl_dtype_is_complex(formula->common))
        formula->function = &in_float32;
    for (int i = 2; i < TL_MAX_ARITY; i++) formula->operands[i].through = TL_FLOAT64;
    return TL_OK;
}

/* On bool, a bitwise operator is the logical one. */
static tl_status refine_bitwise(tl_formula *formula) {
    static const tl_function logical[] = {{.primitive = TL_LOGICAL_AND},
                                          {.primitive = TL_LOGICAL_OR},
                                          {.primitive = TL_LOGICAL_XOR},
                                          {.primitive = TL_LOGICAL_NOT}};
    if (formula->common == TL_BOOL)
        formula->function = &logical[formula->function->primitive - TL_AND];
    return TL_OK;
}

enum {
    ANY_TEST = TL_ON_ALL | TL_ON_WIDE_UNSIGNED | TL_GIVES_BOOL,
    REAL_TEST = TL_ON_BOOL | TL_ON_REALS | TL_GIVES_BOOL,
    BITS = TL_ON_BOOL | TL_ON_INTEGERS,
};

typedef const tl_elementwise_rule rule;
static rule eq = {"xx", ANY_TEST, .function.primitive = TL_EQ};
static rule ne = {"xx", ANY_TEST, .function.primitive = TL_NE};
static rule lt = {"xx", REAL_TEST, .function.primitive = TL_LT};
static rule le = {"xx", REAL_TEST, .function.primitive = TL_LE};
static rule gt = {"xx", REAL_TEST | TL_MIRRORED, .function.primitive = TL_LT};
static rule ge = {"xx", REAL_TEST | TL_MIRRORED, .function.primitive = TL_LE};
static rule bit_and = {"xx", BITS | TL_ON_WIDE_UNSIGNED, {.primitive = TL_AND}, refine_bitwise};
static rule bit_or = {"xx", BITS | TL_ON_WIDE_UNSIGNED, {.primitive = TL_OR}, refine_bitwise};
static rule bit_xor = {"xx", BITS | TL_ON_WIDE_UNSIGNED, {.primitive = TL_XOR}, refine_bitwise};
static rule shift_left = {"xx", TL_ON_INTEGERS, .function.primitive = TL_SHIFT_LEFT};
static rule shift_right = {"xx", TL_ON_INTEGERS, .function.primitive = TL_SHIFT_RIGHT};

#define BITWISE_ROWS(name, rule)                                                                   \
    TL_BINARY_ROWS("bitwise_" name, rule), TL_BINARY_ROWS("__" name "__", rule),                   \
        TL_SCALAR_FIRST_ROW("bitwise_" name ".Scalar_Tensor", rule)
#define SHIFT_ROWS(name, operator, rule)                                                           \
    TL_BINARY_ROW(name ".Tensor", rule), TL_SCALAR_ROW(name ".Tensor_Scalar", rule),               \
        TL_SCALAR_FIRST_ROW(name ".Scalar_Tensor", rule), TL_BINARY_ROWS(operator, rule)

static const tl_op rows[] = {
    TL_BINARY_ROWS("eq", &eq),
    TL_BINARY_ROWS("ne", &ne),
    TL_BINARY_ROWS("not_equal", &ne),
    TL_BINARY_ROWS("lt", &lt),
    TL_BINARY_ROWS("less", &lt),
    TL_BINARY_ROWS("le", &le),
    TL_BINARY_ROWS("less_equal", &le),
    TL_BINARY_ROWS("gt", &gt),
    TL_BINARY_ROWS("greater", &gt),
    TL_BINARY_ROWS("ge", &ge),
    TL_BINARY_ROWS("greater_equal", &ge),
    TL_UNARY_ROW("isnan", ANY_TEST | TL_EXACT_OUT, .function.primitive = TL_IS_NAN),
    TL_UNARY_ROW("isinf", ANY_TEST | TL_EXACT_OUT, .refine = refine_infinity_test,
                 .function.primitive = TL_IS_INF),
    TL_UNARY_ROW("isfinite", ANY_TEST | TL_COMPOSITE, .refine = refine_infinity_test,
                 .function.primitive = TL_IS_FINITE),
    TL_UNARY_ROW("isreal", ANY_TEST, .refine = refine_isreal, .function.primitive = TL_IS_REAL),
    TL_UNARY_ROW("isposinf", REAL_TEST | TL_EXACT_OUT, .function.primitive = TL_IS_POSITIVE_INF),
    TL_UNARY_ROW("isneginf", REAL_TEST | TL_EXACT_OUT, .function.primitive = TL_IS_NEGATIVE_INF),
    TL_UNARY_ROW("signbit", REAL_TEST | TL_EXACT_OUT, .function.primitive = TL_HAS_SIGN_BIT),
    TL_ROW(
        "isclose(Tensor self, Tensor other, float rtol=1.0000000000000001e-05, float atol=1e-08, bool equal_nan=False)",
        TL_RULE("xxppp", ANY_TEST | TL_SAME_DTYPES,
                {.real_n = is_close, .complex_n = complex_is_close}, refine_isclose)),
    TL_BINARY_ROW("logical_and", TL_RULE("xx", ANY_TEST, .function.primitive = TL_LOGICAL_AND)),
    TL_BINARY_ROW("logical_or", TL_RULE("xx", ANY_TEST, .function.primitive = TL_LOGICAL_OR)),
    TL_BINARY_ROW("logical_xor", TL_RULE("xx", ANY_TEST, .function.primitive = TL_LOGICAL_XOR)),
    TL_UNARY_ROW("logical_not", ANY_TEST, .function.primitive = TL_LOGICAL_NOT),
    BITWISE_ROWS("and", &bit_and),
    BITWISE_ROWS("or", &bit_or),
    BITWISE_ROWS("xor", &bit_xor),
    TL_UNARY_ROW("bitwise_not", BITS | TL_EXACT_OUT, {.primitive = TL_NOT}, refine_bitwise),
    SHIFT_ROWS("bitwise_left_shift", "__lshift__", &shift_left),
    SHIFT_ROWS("bitwise_right_shift", "__rshift__", &shift_right),
};
TL_OPERATORS(elementwise_comparison, rows);
