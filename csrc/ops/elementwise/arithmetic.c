/* Sums, products, quotients and powers. */
#include <complex.h>
#include <math.h>

#include "dispatch/compose.h"
#include "tiles/formula.h"

static tl_complex128 complex_addcdiv(const tl_complex128 *x) { return x[0] + x[3] * x[1] / x[2]; }
static tl_complex128 complex_pow(tl_complex128 a, tl_complex128 b) {
    return b == 0 ? 1 : cpow(a, b);
}

static const tl_function sum = {.primitive = TL_ADD};
static const tl_function difference = {.primitive = TL_SUB};
static const tl_function square = {.primitive = TL_SQUARE};
static const tl_function cube = {.primitive = TL_CUBE};

static tl_dtype dtype_of(tl_value operand) {
    return tl_is_tensor(operand) ? operand.tensor->layout.dtype : tl_number_dtype(operand);
}

/* Checks the third operand, and leaves it out if it is 1. */
static tl_status refine_alpha(tl_formula *formula, const tl_function *unscaled) {
    tl_value alpha = formula->operands[2].value;
    TL_REQUIRE(formula, alpha.tag != TL_TAG_BOOL || formula->common == TL_BOOL,
               "a bool alpha needs a bool result");
    TL_REQUIRE(formula, alpha.tag != TL_TAG_FLOAT || tl_dtype_is_inexact(formula->common),
               "alpha must not be a float for integer tensors");
    TL_REQUIRE(formula, alpha.tag != TL_TAG_COMPLEX || tl_dtype_is_complex(formula->common),
               "alpha must not be complex for real tensors");
    if (!tl_is_late(formula, 2) && alpha.tag != TL_TAG_COMPLEX && tl_number_as_float(alpha) == 1) {
        formula->function = unscaled;
        formula->arity = 2;
    }
    return TL_OK;
}

static tl_status refine_add(tl_formula *formula) { return refine_alpha(formula, &sum); }

static tl_status refine_sub(tl_formula *formula) {
    TL_REQUIRE(formula,
               dtype_of(formula->args[0]) != TL_BOOL && dtype_of(formula->args[1]) != TL_BOOL,
               "subtraction with a bool tensor is not supported; use ^ or ~ instead");
    return refine_alpha(formula, &difference);
}

static tl_status refine_rsub(tl_formula *formula) {
    tl_swap_operands(formula, 0, 1);
    return refine_sub(formula);
}

static tl_status refine_rounding_mode(tl_formula *formula) {
    static const tl_function truncated = {.primitive = TL_DIV_TRUNC},
                             floored = {.primitive = TL_DIV_FLOOR};
    if (tl_is_none(formula->args[2])) {
        if (!tl_dtype_is_inexact(formula->common)) tl_set_common_dtype(formula, TL_FLOAT32);
        return TL_OK;
    }
    const tl_string *mode = formula->args[2].string;
    TL_REQUIRE(formula, tl_string_is(mode, "trunc") || tl_string_is(mode, "floor"),
               "rounding_mode must be None, 'trunc' or 'floor', got '%s'", mode->bytes);
    formula->function = tl_string_is(mode, "trunc") ? &truncated : &floored;
    formula->flags &= ~(uint32_t)(TL_ON_BOOL | TL_ON_COMPLEX);
    return TL_OK;
}

/* PyTorch computes these exponents by cheaper functions, which differ from pow at -0 and -inf. */
static tl_status refine_exponent(tl_formula *formula) {
    static const struct {
        double exponent;
        tl_function function;
    } shortcuts[] = {{0.5, {.primitive = TL_SQRT}},
                     {-0.5, {.primitive = TL_RSQRT}},
                     {-1, {.primitive = TL_RECIPROCAL}},
                     {-2, {.primitive = TL_RECIPROCAL_SQUARE}}};
    tl_value number = formula->args[1];
    double exponent = tl_number_imag(number) == 0 ? tl_number_as_float(number) : NAN;
    TL_REQUIRE(formula, tl_dtype_is_inexact(formula->common) || exponent >= 0,
               "integers to negative integer powers are not allowed");
    if (formula->common == TL_FLOAT32) formula->operands[1].must_fit = false;
    const tl_function *general = formula->function;
    if (exponent == 1) formula->function = NULL;
    if (exponent == 2) formula->function = &square;
    if (exponent == 3) formula->function = &cube;
    for (size_t i = 0; i < TL_COUNT_OF(shortcuts) && tl_dtype_is_inexact(formula->common); i++)
        if (exponent == shortcuts[i].exponent) formula->function = &shortcuts[i].function;
    if (formula->function != general) formula->arity = 1;
    return TL_OK;
}

static tl_status refine_square(tl_formula *formula) {
    if (formula->common == TL_BOOL) tl_set_common_dtype(formula, TL_INT64);
    return TL_OK;
}

static tl_status refine_float_power(tl_formula *formula) {
    tl_set_common_dtype(formula, tl_dtype_is_complex(formula->common) ? TL_COMPLEX128 : TL_FLOAT64);
    if (!tl_is_tensor(formula->args[0])) formula->flags |= TL_CONTIGUOUS;
    return tl_is_tensor(formula->args[1]) ? TL_OK : refine_exponent(formula);
}

static tl_status refine_addcdiv(tl_formula *formula) {
    TL_REQUIRE(formula,
               tl_dtype_is_inexact(dtype_of(formula->args[1])) ||
                   tl_dtype_is_inexact(dtype_of(formula->args[2])),
               "integer division with addcdiv is not supported");
    return TL_OK;
}

static tl_status refine_lerp(tl_formula *formula) {
    const tl_value *args = formula->args;
    bool weight_promotes = !tl_is_tensor(args[2]) || args[2].tensor->layout.rank == 0;
    for (int i = 1; i < (weight_promotes ? 2 : 3); i++)
        TL_REQUIRE(formula, dtype_of(args[i]) == dtype_of(args[0]),
                   "expected dtype %s for `%s`, got %s", tl_dtype_name(dtype_of(args[0])),
                   i == 1 ? "end" : "weight", tl_dtype_name(dtype_of(args[i])));
    return TL_OK;
}

static double scale_by_power(double x, double exponent) {
    if (exponent != trunc(exponent) || isinf(exponent)) return x * exp2(exponent);
    return ldexp(x, (int)fmax(-1e5, fmin(exponent, 1e5)));
}
static tl_complex128 complex_ldexp(tl_complex128 x, tl_complex128 exponent) {
    return x * cpow(2, exponent);
}

/* An integer exponent is used as it is, whatever the result's dtype can hold. */
static tl_status refine_ldexp(tl_formula *formula) {
    if (tl_dtype_is_integer(dtype_of(formula->args[1]))) formula->operands[1].through = TL_FLOAT64;
    return TL_OK;
}

static int64_t greatest_divisor(int64_t a, int64_t b) {
    uint64_t x = (uint64_t)tl_wrapping_abs(a), y = (uint64_t)tl_wrapping_abs(b);
    while (y != 0) {
        uint64_t rest = x % y;
        x = y;
        y = rest;
    }
    return (int64_t)x;
}

static int64_t least_multiple(int64_t a, int64_t b) {
    int64_t divisor = greatest_divisor(a, b);
    return divisor == 0 ? 0 : tl_wrapping_abs(tl_wrapping_mul(a / divisor, b));
}

static tl_status run_add_relu(tl_call *call) {
    const tl_value *args = call->args;
    const char *name = tl_is_tensor(args[1]) ? "add.Tensor" : "add.Scalar";
    return tl_return(call, TL_DO(call, "relu_", TL_DO(call, name, args[0], args[1], args[2])));
}

static tl_status run_positive(tl_call *call) {
    TL_REQUIRE(call, tl_arg_layout(call, 0)->dtype != TL_BOOL,
               "unary + is not supported for bool tensors");
    return tl_return(call, call->args[0]);
}

typedef const tl_elementwise_rule rule;
static rule add = {"xxv", TL_ON_ALL, {.primitive = TL_ADD_SCALED}, refine_add};
static rule sub = {"xxv", TL_ON_NUMBERS, {.primitive = TL_SUB_SCALED}, refine_sub};
static rule rsub = {"xxv", TL_ON_NUMBERS | TL_EXACT_OUT, {.primitive = TL_SUB_SCALED}, refine_rsub};
static rule mul = {"xx", TL_ON_ALL | TL_ON_WIDE_UNSIGNED | TL_PRECISE_FACTOR,
                   .function.primitive = TL_MUL};
static rule divide = {"xx", TL_ON_ALL | TL_TO_FLOAT | TL_PRECISE_FACTOR,
                      .function.primitive = TL_DIV};
static rule divide_mode = {
    "xx-", TL_ON_ALL | TL_PRECISE_FACTOR, {.primitive = TL_DIV}, refine_rounding_mode};
static rule floor_divide = {"xx", TL_ON_REALS | TL_PRECISE_FACTOR,
                            .function.primitive = TL_DIV_FLOOR};
static rule floor_rest = {"xx", TL_ON_REALS, .function.primitive = TL_REMAINDER};
static rule trunc_rest = {"xx", TL_ON_REALS, .function.primitive = TL_FMOD};
static rule float_power = {"xx", TL_ON_ALL, {TL_POW, .complex2 = complex_pow}, refine_float_power};

#define SCALED_ROWS(name, rule, role)                                                              \
    TL_LATE_ROW(name ".Tensor(Tensor self, Tensor other, *, Scalar alpha=1)", rule,                \
                TL_KEEPS_FLOATS(role)),                                                            \
        TL_LATE_ROW(name ".Scalar(Tensor self, Scalar other, Scalar alpha=1)", rule,               \
                    TL_KEEPS_FLOATS(role))
#define DIVISION_ROWS(name)                                                                        \
    TL_BINARY_ROWS(name, &divide, TL_KEEPS_FLOATS(TL_ROLE_DIVIDE)),                                \
        TL_ROW(name ".Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode)",              \
               &divide_mode, TL_KEEPS_FLOATS(TL_ROLE_DIVIDE_AND_ROUND)),                           \
        TL_LATE_ROW(name ".Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode)",         \
                    &divide_mode, TL_KEEPS_FLOATS(TL_ROLE_DIVIDE_AND_ROUND))

static const tl_op rows[] = {
    SCALED_ROWS("add", &add, TL_ROLE_ADD),
    SCALED_ROWS("sub", &sub, TL_ROLE_SUBTRACT),
    SCALED_ROWS("subtract", &sub, TL_ROLE_SUBTRACT),
    SCALED_ROWS("rsub", &rsub, TL_ROLE_SUBTRACT_FROM),
    TL_BINARY_ROWS("mul", &mul, TL_KEEPS_FLOATS(TL_ROLE_MULTIPLY)),
    TL_BINARY_ROWS("multiply", &mul, TL_KEEPS_FLOATS(TL_ROLE_MULTIPLY)),
    DIVISION_ROWS("div"),
    DIVISION_ROWS("divide"),
    TL_BINARY_ROWS("true_divide", &divide, TL_KEEPS_FLOATS(TL_ROLE_DIVIDE)),
    TL_BINARY_ROW("floor_divide", &floor_divide, TL_KEEPS_FLOATS(TL_ROLE_FLOOR_DIVIDE)),
    TL_SCALAR_ROW("floor_divide.Scalar", &floor_divide, TL_KEEPS_FLOATS(TL_ROLE_FLOOR_DIVIDE)),
    TL_BINARY_ROWS("remainder", &floor_rest, TL_KEEPS_FLOATS(TL_ROLE_REMAINDER)),
    TL_SCALAR_FIRST_ROW("remainder.Scalar_Tensor", &floor_rest, TL_KEEPS_FLOATS(TL_ROLE_REMAINDER)),
    TL_BINARY_ROWS("fmod", &trunc_rest),
    TL_ROW("pow.Tensor_Tensor(Tensor self, Tensor exponent)",
           TL_RULE("xx", TL_ON_NUMBERS, .function = {TL_POW, .complex2 = complex_pow})),
    TL_ROW("pow.Tensor_Scalar(Tensor self, Scalar exponent)",
           TL_RULE("xb", TL_ON_ALL, {TL_POW, .complex2 = complex_pow}, refine_exponent),
           TL_KEEPS_FLOATS(TL_ROLE_POWER)),
    TL_LATE_ROW("pow.Scalar(Scalar self, Tensor exponent)",
                TL_RULE("xx", TL_ON_NUMBERS | TL_CONTIGUOUS,
                        .function = {TL_POW, .complex2 = complex_pow})),
    TL_ROW("float_power.Tensor_Tensor(Tensor self, Tensor exponent)", &float_power),
    TL_ROW("float_power.Tensor_Scalar(Tensor self, Scalar exponent)",
           TL_RULE("xb", TL_ON_ALL, {TL_POW, .complex2 = complex_pow}, refine_float_power)),
    TL_ROW("float_power.Scalar(Scalar self, Tensor exponent)", &float_power),
    TL_ROW("square(Tensor self)", TL_RULE("x", TL_ON_ALL, {.primitive = TL_SQUARE}, refine_square),
           TL_FACTS(TL_BROADCAST, TL_SAME_FLOAT_DTYPE, .role = TL_ROLE_POWER, .half_powers = 4)),
    TL_LATE_ROW("addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
                TL_RULE("xxxp", TL_ON_NUMBERS, .function = {.primitive = TL_ADDCMUL})),
    TL_LATE_ROW(
        "addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
        TL_RULE("xxxp", TL_ON_INEXACT, {TL_ADDCDIV, .complex_n = complex_addcdiv}, refine_addcdiv),
        TL_KEEPS_FLOATS(TL_NO_ROLE)),
    TL_LATE_ROW("lerp.Scalar(Tensor self, Tensor end, Scalar weight)",
                TL_RULE("xxp", TL_ON_INEXACT, {.primitive = TL_LERP}, refine_lerp),
                TL_KEEPS_FLOATS(TL_NO_ROLE)),
    TL_ROW("lerp.Tensor(Tensor self, Tensor end, Tensor weight)",
           TL_RULE("xxx", TL_ON_INEXACT | TL_EXACT_OUT, {.primitive = TL_LERP}, refine_lerp),
           TL_KEEPS_FLOATS(TL_NO_ROLE)),
    TL_BINARY_ROW("ldexp.Tensor",
                  TL_RULE("xx", TL_ON_ALL | TL_TO_FLOAT,
                          {.real2 = scale_by_power, .complex2 = complex_ldexp}, refine_ldexp)),
    TL_BINARY_ROW("gcd", TL_RULE("xx", TL_ON_INTEGERS, .function.integer2 = greatest_divisor)),
    TL_BINARY_ROW("lcm", TL_RULE("xx", TL_ON_INTEGERS, .function.integer2 = least_multiple)),
    {TL_DIRECT("aten::_add_relu.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
               TL_PURE, run_add_relu)},
    {TL_DIRECT("aten::_add_relu.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor",
               TL_PURE, run_add_relu)},
    {TL_DIRECT("aten::positive(Tensor(a) self) -> Tensor(a)", TL_METADATA_ONLY, run_positive)},
};
TL_OPERATORS(elementwise_arithmetic, rows);
