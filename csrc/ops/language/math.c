/* The functions of `math` and `cmath`, and Python's built-in ones on numbers. */
#include <math.h>

#include "ops/language/numbers.h"

/* Functions of one number. */

typedef struct function {
    double (*of_real)(double);
    double complex (*of_complex)(double complex); /* may be NULL */
    enum { FLOAT_RESULT, INT_RESULT, KEEPS_INTS } result;
    bool is_real; /* of a complex number too */
} function;

/* PyTorch's Scalar overloads pass an int or a float result through 32 bits. */
enum { EXACT, NARROWED };

static tl_status run_function(tl_call *call) {
    const function *f = call->op->data;
    tl_value x = call->args[0];
    bool narrowed = call->op->variant == NARROWED;
    tl_tag kind;
    TL_TRY(tl_number_kind(call, f->of_complex ? TL_TAG_COMPLEX : TL_TAG_FLOAT, &kind));
    if (kind == TL_TAG_COMPLEX && !f->is_real)
        return tl_return_complex(call, f->of_complex(tl_number_as_complex(x)));
    double y = kind == TL_TAG_COMPLEX ? creal(f->of_complex(tl_number_as_complex(x)))
                                      : f->of_real(tl_number_as_float(x));
    int64_t whole;
    if (f->result == KEEPS_INTS && kind == TL_TAG_INT) { /* these only ever change the sign */
        whole = (y < 0) == (x.i < 0) ? x.i : tl_wrapping_sub(0, x.i);
    } else if (f->result == INT_RESULT) {
        TL_REQUIRE(call, fabs(y) <= 0x1p63, "cannot convert float %g to integer", y);
        whole = tl_truncate_to_int(y);
    } else {
        return tl_return(call, tl_float(narrowed ? (double)(float)y : y));
    }
    return tl_return(call, tl_int(narrowed ? (int32_t)whole : whole));
}

static double negate(double x) { return -x; }
static double complex negate_complex(double complex z) { return -z; }
static double complex magnitude(double complex z) { return cabs(z); }
static double angle(double x) { return signbit(x) ? M_PI : 0; }
static double complex phase(double complex z) { return carg(z); }
static double degrees(double x) { return x * (180 / M_PI); }
static double radians(double x) { return x * (M_PI / 180); }
static double complex complex_log10(double complex z) { return clog(z) / M_LN10; }
static double log_gamma(double x) {
    int sign; /* lgamma would write a global */
    return lgamma_r(x, &sign);
}

/* Functions of two. */

typedef struct pair_function {
    double (*of_reals)(double, double);
    double complex (*of_complex)(tl_value, tl_value); /* may be NULL */
} pair_function;

static tl_status run_pair_function(tl_call *call) {
    const pair_function *f = call->op->data;
    tl_tag kind;
    TL_TRY(tl_number_kind(call, call->op->variant, &kind));
    if (kind == TL_TAG_COMPLEX)
        return tl_return_complex(call, f->of_complex(call->args[0], call->args[1]));
    return tl_return(call, tl_float(f->of_reals(tl_arg_float(call, 0), tl_arg_float(call, 1))));
}

static tl_status run_power(tl_call *call) {
    TL_REQUIRE(call, tl_arg_float(call, 0) != 0 || !(tl_arg_float(call, 1) < 0),
               "0.0 cannot be raised to a negative power");
    return run_pair_function(call);
}

static double log_to_base(double x, double base) { return log(x) / log(base); }
static double complex log_of(tl_value x) {
    return x.tag == TL_TAG_COMPLEX ? clog(tl_number_as_complex(x)) : log(tl_number_as_float(x));
}
static double complex complex_log_to_base(tl_value z, tl_value base) {
    return base.tag == TL_TAG_COMPLEX ? log_of(z) / log_of(base) : log_of(z) / creal(log_of(base));
}
static double complex complex_power(tl_value z, tl_value exponent) {
    return cpow(tl_number_as_complex(z), tl_number_as_complex(exponent));
}

static const pair_function power = {pow, complex_power},
                           logarithm = {log_to_base, complex_log_to_base},
                           arc_tangent = {atan2, NULL}, with_sign = {copysign, NULL},
                           c_remainder = {fmod, NULL}, ieee_remainder = {remainder, NULL};

/* The rest. */

static tl_status run_polar(tl_call *call) {
    tl_tag kind;
    TL_TRY(tl_number_kind(call, TL_TAG_FLOAT, &kind));
    double radius = tl_arg_float(call, 0), turn = tl_arg_float(call, 1);
    return tl_complex_new(radius * cos(turn), radius * sin(turn), &call->results[0], call->err);
}

enum { IS_NAN, IS_INFINITE, IS_FINITE };

static tl_status run_classify(tl_call *call) {
    double real = tl_arg_float(call, 0), imag = tl_number_imag(call->args[0]);
    switch (call->op->variant) {
    case IS_NAN: return tl_return(call, tl_bool(isnan(real) || isnan(imag)));
    case IS_INFINITE: return tl_return(call, tl_bool(isinf(real) || isinf(imag)));
    default: return tl_return(call, tl_bool(isfinite(real) && isfinite(imag)));
    }
}

static tl_status run_gcd(tl_call *call) {
    uint64_t a = (uint64_t)tl_wrapping_abs(tl_arg_int(call, 0));
    for (uint64_t b = (uint64_t)tl_wrapping_abs(tl_arg_int(call, 1)); b;) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return tl_return(call, tl_int((int64_t)a));
}

static tl_status run_factorial(tl_call *call) {
    int64_t n = tl_arg_int(call, 0), product = 1;
    TL_REQUIRE(call, n >= 0, "factorial() not defined for negative values");
    /* Modulo 2^64 it is zero from 66 on. */
    for (int64_t i = 2; i <= n && product; i++) product = tl_wrapping_mul(product, i);
    return tl_return(call, tl_int(product));
}

static tl_status run_modf(tl_call *call) {
    double whole;
    call->results[0] = tl_float(modf(tl_arg_float(call, 0), &whole));
    call->results[1] = tl_float(whole);
    return TL_OK;
}

static tl_status run_frexp(tl_call *call) {
    int exponent = 0;
    call->results[0] = tl_float(frexp(tl_arg_float(call, 0), &exponent));
    call->results[1] = tl_int(exponent);
    return TL_OK;
}

static tl_status run_ldexp(tl_call *call) {
    return tl_return(call, tl_float(ldexp(tl_arg_float(call, 0), (int32_t)tl_arg_int(call, 1))));
}

#define FUNCTION_ROW(name, type, result, how, ...)                                                 \
    {                                                                                              \
        TL_DIRECT(name "." type "(" type " a) -> " result, TL_PURE, run_function),                 \
            .variant = (how), .data = &(const function) {                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define FUNCTION_ROWS(name, of_int, of_float, ...)                                                 \
    FUNCTION_ROW(name, "int", of_int, EXACT, __VA_ARGS__),                                         \
        FUNCTION_ROW(name, "float", of_float, EXACT, __VA_ARGS__),                                 \
        FUNCTION_ROW(name, "Scalar", "Scalar", NARROWED, __VA_ARGS__)
#define WITH_COMPLEX(name, of_int, of_complex, ...)                                                \
    FUNCTION_ROWS(name, of_int, "float", __VA_ARGS__),                                             \
        FUNCTION_ROW(name, "complex", of_complex, EXACT, __VA_ARGS__)
#define REAL(name, f) FUNCTION_ROWS("aten::" name, "float", "float", .of_real = (f))
#define ANALYTIC(name, f, g)                                                                       \
    WITH_COMPLEX("aten::" name, "float", "complex", .of_real = (f), .of_complex = (g))
#define ON_PAIR(widest, f) TL_PURE, run_pair_function, .variant = (widest), .data = &(f)
#define PAIR_ROWS(name, scalars, f)                                                                \
    TL_REAL_PAIR_ROWS(name, "float", "float", ON_PAIR(TL_TAG_FLOAT, f)),                           \
        TL_PAIR_ROW(name scalars, "Scalar", "Scalar", "float", ON_PAIR(TL_TAG_FLOAT, f))
#define CLASSIFY_ROWS(name, which)                                                                 \
    {TL_DIRECT(name ".float(float a) -> bool", TL_NEVER_RAISES, run_classify),                     \
     .variant = (which)},                                                                          \
    {                                                                                              \
        TL_DIRECT(name ".complex(complex a) -> bool", TL_NEVER_RAISES, run_classify),              \
            .variant = (which)                                                                     \
    }

static const tl_op rows[] = {
    WITH_COMPLEX("aten::neg", "int", "complex", negate, negate_complex, KEEPS_INTS, false),
    WITH_COMPLEX("prim::abs", "int", "float", fabs, magnitude, KEEPS_INTS, true),
    WITH_COMPLEX("aten::angle", "float", "float", angle, phase, FLOAT_RESULT, true),
    FUNCTION_ROWS("aten::floor", "int", "int", .of_real = floor, .result = INT_RESULT),
    FUNCTION_ROWS("aten::ceil", "int", "int", .of_real = ceil, .result = INT_RESULT),
    REAL("round", nearbyint),
    REAL("fabs", fabs),
    REAL("expm1", expm1),
    REAL("log1p", log1p),
    REAL("erf", erf),
    REAL("erfc", erfc),
    REAL("gamma", tgamma),
    REAL("lgamma", log_gamma),
    REAL("degrees", degrees),
    REAL("radians", radians),
    ANALYTIC("sqrt", sqrt, csqrt),
    ANALYTIC("exp", exp, cexp),
    ANALYTIC("log", log, clog),
    ANALYTIC("log10", log10, complex_log10),
    ANALYTIC("sin", sin, csin),
    ANALYTIC("cos", cos, ccos),
    ANALYTIC("tan", tan, ctan),
    ANALYTIC("asin", asin, casin),
    ANALYTIC("acos", acos, cacos),
    ANALYTIC("atan", atan, catan),
    ANALYTIC("sinh", sinh, csinh),
    ANALYTIC("cosh", cosh, ccosh),
    ANALYTIC("tanh", tanh, ctanh),
    ANALYTIC("asinh", asinh, casinh),
    ANALYTIC("acosh", acosh, cacosh),
    ANALYTIC("atanh", atanh, catanh),
    TL_REAL_PAIR_ROWS("aten::pow", "float", "float", TL_PURE, run_power, .variant = TL_TAG_FLOAT,
                      .data = &power),
    TL_PAIR_ROW("aten::pow.Scalar_Scalar", "Scalar", "Scalar", "float",
                ON_PAIR(TL_TAG_FLOAT, power)),
    TL_COMPLEX_PAIR_ROWS("aten::pow", "complex", ON_PAIR(TL_TAG_COMPLEX, power)),
    PAIR_ROWS("aten::atan2", ".Scalar_Scalar", arc_tangent),
    PAIR_ROWS("aten::copysign", "", with_sign),
    PAIR_ROWS("aten::fmod", "", c_remainder),
    PAIR_ROWS("aten::mathremainder", "", ieee_remainder),
    TL_PAIR_ROW("aten::log.int_int", "int", "int", "float", ON_PAIR(TL_TAG_FLOAT, logarithm)),
    TL_PAIR_ROW("aten::log.float_float", "float", "float", "float",
                ON_PAIR(TL_TAG_FLOAT, logarithm)),
    TL_PAIR_ROW("aten::log.int_float", "int", "float", "float", ON_PAIR(TL_TAG_FLOAT, logarithm)),
    TL_PAIR_ROW("aten::log.float_int", "float", "int", "float", ON_PAIR(TL_TAG_FLOAT, logarithm)),
    TL_PAIR_ROW("aten::log.Scalar_Scalar", "Scalar", "Scalar", "float",
                ON_PAIR(TL_TAG_FLOAT, logarithm)),
    TL_PAIR_ROW("aten::log.complex_complex", "complex", "complex", "complex",
                ON_PAIR(TL_TAG_COMPLEX, logarithm)),
    TL_PAIR_ROW("aten::log.complex_float", "complex", "float", "complex",
                ON_PAIR(TL_TAG_COMPLEX, logarithm)),
    TL_PAIR_ROW("aten::log.float_complex", "float", "complex", "complex",
                ON_PAIR(TL_TAG_COMPLEX, logarithm)),
    TL_COMPLEX_INT_ROWS("aten::log", "complex", ON_PAIR(TL_TAG_COMPLEX, logarithm)),
    TL_REAL_PAIR_ROWS("aten::polar", "complex", "complex", TL_PURE, run_polar, .variant = 0),
    {TL_DIRECT("aten::polar.Scalar_Scalar(Scalar a, Scalar b) -> Scalar", TL_PURE, run_polar)},
    CLASSIFY_ROWS("aten::isnan", IS_NAN),
    CLASSIFY_ROWS("aten::isinf", IS_INFINITE),
    CLASSIFY_ROWS("aten::isfinite", IS_FINITE),
    {TL_DIRECT("aten::gcd.int(int a, int b) -> int", TL_NEVER_RAISES, run_gcd)},
    {TL_DIRECT("aten::factorial.int(int a) -> int", TL_PURE, run_factorial)},
    {TL_DIRECT("aten::modf(float a) -> (float, float)", TL_NEVER_RAISES, run_modf)},
    {TL_DIRECT("aten::frexp(float a) -> (float, int)", TL_NEVER_RAISES, run_frexp)},
    {TL_DIRECT("aten::ldexp(float x, int i) -> float", TL_NEVER_RAISES, run_ldexp)},
};
TL_OPERATORS(number_math, rows);
