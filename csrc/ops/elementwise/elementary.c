/* Signs, rounding, roots, exponentials, logarithms, trigonometry, and making complex numbers. */
#include <complex.h>
#include <math.h>

#include "dispatch/compose.h"
#include "tiles/formula.h"

static tl_complex128 complex_exp2(tl_complex128 x) { return cexp(x * M_LN2); }
static tl_complex128 complex_log2(tl_complex128 x) { return clog(x) / M_LN2; }
static tl_complex128 complex_log10(tl_complex128 x) { return clog(x) / M_LN10; }
static tl_complex128 complex_sinc(tl_complex128 x) {
    return x == 0 ? 1 : csin(M_PI * x) / (M_PI * x);
}

static tl_complex128 complex_expm1(tl_complex128 x) {
    double half_sine = sin(cimag(x) / 2);
    return tl_complex_of(expm1(creal(x)) * cos(cimag(x)) - 2 * half_sine * half_sine,
                         exp(creal(x)) * sin(cimag(x)));
}

static tl_complex128 complex_log1p(tl_complex128 x) {
    double a = creal(x), b = cimag(x);
    return cabs(x) < 0.5 ? tl_complex_of(log1p(a * (2 + a) + b * b) / 2, atan2(b, 1 + a))
                         : clog(1 + x);
}

static tl_complex128 complex_log_add_exp(tl_complex128 a, tl_complex128 b) {
    tl_complex128 low = creal(a) < creal(b) ? a : b, high = creal(a) < creal(b) ? b : a;
    if (isinf(creal(a)) && creal(a) == creal(b))
        return creal(a) < 0 ? low : clog(cexp(a) + cexp(b));
    return high + complex_log1p(cexp(low - high));
}

static tl_status refine_deg2rad(tl_formula *formula) {
    tl_add_constant(formula, tl_float(M_PI / 180));
    return TL_OK;
}

static tl_status refine_rad2deg(tl_formula *formula) {
    tl_add_constant(formula, tl_float(180 / M_PI));
    return TL_OK;
}

static tl_status refine_decimals(tl_formula *formula) {
    static const tl_function finer = {.primitive = TL_ROUND_FINER},
                             coarser = {.primitive = TL_ROUND_COARSER};
    int64_t decimals = formula->args[1].i;
    if (decimals == 0) return TL_OK;
    formula->function = decimals > 0 ? &finer : &coarser;
    tl_add_constant(formula, tl_float(pow(10, fabs((double)decimals))));
    return TL_OK;
}

static tl_status refine_angle(tl_formula *formula) {
    if (tl_dtype_is_complex(formula->common)) formula->flags |= TL_CONTIGUOUS;
    return TL_OK;
}

static tl_status refine_nextafter(tl_formula *formula) {
    tl_add_constant(formula, tl_float(INFINITY));
    return TL_OK;
}

static tl_status refine_exponent_of(tl_formula *formula) {
    formula->result_dtype = TL_INT32;
    return TL_OK;
}

static tl_status run_frexp(tl_call *call) {
    call->results[0] = tl_retain(TL_DO(call, "tl::mantissa", call->args[0]));
    call->results[1] = tl_retain(TL_DO(call, "tl::exponent", call->args[0]));
    return call->status;
}

static tl_status refine_complex_result(tl_formula *formula) {
    if (formula->common == TL_FLOAT16)
        return tl_refuse(formula, "complex32 tensors are not supported");
    formula->result_dtype = formula->common == TL_FLOAT64 ? TL_COMPLEX128 : TL_COMPLEX64;
    return TL_OK;
}

static tl_status run_conj_physical(tl_call *call) {
    bool is_complex = tl_dtype_is_complex(tl_arg_layout(call, 0)->dtype);
    return tl_return(call,
                     is_complex ? TL_DO(call, "_conj_physical", call->args[0]) : call->args[0]);
}

static tl_status refine_conjugate(tl_formula *formula) {
    if (!tl_dtype_is_complex(formula->common)) formula->function = NULL;
    return TL_OK;
}

enum {
    ANALYTIC = TL_ON_INEXACT | TL_TO_FLOAT,
    REAL_ONLY = TL_ON_FLOATS | TL_TO_FLOAT,
    ROUNDING = TL_ON_REALS | TL_EXACT_OUT | TL_KEEPS_INTEGERS,
    TWO_PARTS = TL_ON_FULL_FLOATS | TL_SAME_DTYPES,
};

#define ANALYTIC_ROW(name, primitive, complex)                                                     \
    TL_UNARY_ROW(name, ANALYTIC, .function = {primitive, .complex1 = (complex)})
#define INVERSE_ROWS(function, primitive)                                                          \
    ANALYTIC_ROW("a" #function, primitive, ca##function),                                          \
        ANALYTIC_ROW("arc" #function, primitive, ca##function)
#define POWER_ROW(name, halves, primitive_)                                                        \
    TL_ROW(name "(Tensor self)", TL_RULE("x", ANALYTIC, .function.primitive = (primitive_)),       \
           .facts = {.role = TL_ROLE_POWER, .half_powers = (halves)})
#define OWN_ROW(name, ...)                                                                         \
    {                                                                                              \
        TL_PLANNED("tl::" name "(Tensor self) -> Tensor", TL_ELEMENTWISE, tl_plan_elementwise,     \
                   tl_run_elementwise),                                                            \
            .data = TL_RULE("x", __VA_ARGS__)                                                      \
    }

typedef const tl_elementwise_rule rule;
static rule absolute = {"x", TL_ON_NUMBERS | TL_EXACT_OUT | TL_GIVES_REAL,
                        .function.primitive = TL_ABS};
static rule negative = {"x", TL_ON_NUMBERS | TL_EXACT_OUT, .function.primitive = TL_NEG};
static rule round_to = {
    "x-", TL_ON_FLOATS | TL_EXACT_OUT, {.primitive = TL_ROUND}, refine_decimals};
static rule arctangent = {"xx", REAL_ONLY, .function.primitive = TL_ATAN2};

static const tl_op rows[] = {
    TL_ROW("abs(Tensor self)", &absolute),
    TL_ROW("absolute(Tensor self)", &absolute),
    TL_ROW("neg(Tensor self)", &negative, TL_KEEPS_DTYPE(TL_ROLE_NEGATE)),
    TL_ROW("negative(Tensor self)", &negative, TL_KEEPS_DTYPE(TL_ROLE_NEGATE)),
    TL_UNARY_ROW("sign", TL_ON_BOOL | TL_ON_REALS | TL_EXACT_OUT, .function.primitive = TL_SIGN),
    TL_UNARY_ROW("sgn", TL_ON_ALL | TL_EXACT_OUT, .function.primitive = TL_SIGN),
    TL_BINARY_ROWS("copysign", TL_RULE("xx", REAL_ONLY, .function.primitive = TL_COPY_SIGN)),
    TL_UNARY_ROW("floor", ROUNDING, .function.primitive = TL_FLOOR),
    TL_UNARY_ROW("ceil", ROUNDING, .function.primitive = TL_CEIL),
    TL_UNARY_ROW("trunc", ROUNDING, .function.primitive = TL_TRUNC),
    TL_UNARY_ROW("fix", ROUNDING, .function.primitive = TL_TRUNC),
    TL_UNARY_ROW("round", ROUNDING, .function.primitive = TL_ROUND),
    TL_ROW("round.decimals(Tensor self, *, int decimals)", &round_to),
    TL_ROW("special_round(Tensor self, *, int decimals=0)", &round_to),
    TL_UNARY_ROW("frac", TL_ON_FLOATS | TL_EXACT_OUT, .function.primitive = TL_FRACTION),
    TL_BINARY_ROW("nextafter",
                  TL_RULE("xx", TL_ON_FLOATS, {.primitive = TL_NEXT_AFTER}, refine_nextafter)),
    OWN_ROW("mantissa", TL_ON_FLOATS | TL_LIKE_SELF, .function.primitive = TL_MANTISSA),
    OWN_ROW("exponent", TL_ON_FLOATS | TL_LIKE_SELF, {.primitive = TL_EXPONENT},
            refine_exponent_of),
    {TL_DIRECT("aten::frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)", TL_PURE,
               run_frexp)},
    POWER_ROW("reciprocal", -2, TL_RECIPROCAL),
    POWER_ROW("sqrt", 1, TL_SQRT),
    POWER_ROW("rsqrt", -1, TL_RSQRT),
    TL_BINARY_ROW("hypot", TL_RULE("xx", TL_ON_FLOATS, .function.primitive = TL_HYPOT)),
    TL_UNARY_ROW("exp", ANALYTIC, .function.primitive = TL_EXP),
    ANALYTIC_ROW("exp2", TL_EXP2, complex_exp2),
    ANALYTIC_ROW("special_exp2", TL_EXP2, complex_exp2),
    ANALYTIC_ROW("expm1", TL_EXPM1, complex_expm1),
    ANALYTIC_ROW("special_expm1", TL_EXPM1, complex_expm1),
    ANALYTIC_ROW("log", TL_LOG, clog),
    ANALYTIC_ROW("log2", TL_LOG2, complex_log2),
    ANALYTIC_ROW("log10", TL_LOG10, complex_log10),
    ANALYTIC_ROW("log1p", TL_LOG1P, complex_log1p),
    ANALYTIC_ROW("special_log1p", TL_LOG1P, complex_log1p),
    TL_BINARY_ROW("logaddexp",
                  TL_RULE("xx", TL_ON_INEXACT,
                          .function = {TL_LOG_ADD_EXP, .complex2 = complex_log_add_exp})),
    TL_BINARY_ROW("logaddexp2", TL_RULE("xx", TL_ON_FLOATS, .function.primitive = TL_LOG_ADD_EXP2)),
    ANALYTIC_ROW("sin", TL_SIN, csin),
    ANALYTIC_ROW("cos", TL_COS, ccos),
    ANALYTIC_ROW("tan", TL_TAN, ctan),
    ANALYTIC_ROW("sinh", TL_SINH, csinh),
    ANALYTIC_ROW("cosh", TL_COSH, ccosh),
    TL_ROW("tanh(Tensor self)", TL_RULE("x", ANALYTIC, .function = {TL_TANH, .complex1 = ctanh}),
           TL_KEEPS_FLOATS(TL_ROLE_TANH)),
    INVERSE_ROWS(sin, TL_ASIN),
    INVERSE_ROWS(cos, TL_ACOS),
    INVERSE_ROWS(tan, TL_ATAN),
    INVERSE_ROWS(sinh, TL_ASINH),
    INVERSE_ROWS(cosh, TL_ACOSH),
    INVERSE_ROWS(tanh, TL_ATANH),
    TL_BINARY_ROW("atan2", &arctangent),
    TL_BINARY_ROW("arctan2", &arctangent),
    ANALYTIC_ROW("sinc", TL_SINC, complex_sinc),
    ANALYTIC_ROW("special_sinc", TL_SINC, complex_sinc),
    TL_UNARY_ROW("deg2rad", REAL_ONLY | TL_LIKE_SELF, {.primitive = TL_MUL}, refine_deg2rad),
    TL_UNARY_ROW("rad2deg", REAL_ONLY | TL_LIKE_SELF, {.primitive = TL_MUL}, refine_rad2deg),
    TL_UNARY_ROW("angle", ANALYTIC | TL_GIVES_REAL, {.primitive = TL_ANGLE}, refine_angle),
    TL_ROW("complex(Tensor real, Tensor imag)",
           TL_RULE("xx", TWO_PARTS, {.primitive = TL_FROM_PARTS}, refine_complex_result)),
    TL_ROW("polar(Tensor abs, Tensor angle)",
           TL_RULE("xx", TWO_PARTS, {.primitive = TL_FROM_POLAR}, refine_complex_result)),
    TL_UNARY_ROW("_conj_physical", TL_ON_ALL | TL_LIKE_SELF, {.primitive = TL_CONJUGATE},
                 refine_conjugate),
    {TL_DIRECT("aten::conj_physical(Tensor self) -> Tensor", TL_MAY_ALIAS, run_conj_physical)},
};
TL_OPERATORS(elementwise_elementary, rows);
