/* The activations of torch.nn.functional. */
#include <complex.h>
#include <math.h>

#include "dispatch/compose.h"
#include "tiles/formula.h"

static tl_complex128 complex_sigmoid(tl_complex128 x) { return 1 / (1 + cexp(-x)); }
static tl_complex128 complex_silu(tl_complex128 x) { return x / (1 + cexp(-x)); }

static tl_status refine_gelu(tl_formula *formula) {
    static const tl_function approximate = {.primitive = TL_GELU_TANH};
    const tl_string *mode = formula->args[1].string;
    if (tl_string_is(mode, "none")) return TL_OK;
    TL_REQUIRE(formula, tl_string_is(mode, "tanh"),
               "approximate must be 'none' or 'tanh', got '%s'", mode->bytes);
    formula->function = &approximate;
    return TL_OK;
}

static tl_status refine_relu6(tl_formula *formula) {
    tl_add_constant(formula, tl_int(0));
    tl_add_constant(formula, tl_int(6));
    return TL_OK;
}

static tl_status refine_hardtanh(tl_formula *formula) {
    for (int i = 1; i <= 2 && tl_dtype_is_integer(formula->common); i++) {
        tl_value *limit = &formula->operands[i].value;
        TL_TRY(tl_check_number_fits(TL_INT64, *limit, formula->err));
        *limit = tl_int(tl_number_as_int(*limit));
        TL_REQUIRE(formula, formula->common != TL_UINT8 || limit->i >= 0,
                   "the limits of an unsigned tensor must not be negative");
    }
    return TL_OK;
}

static tl_status refine_selu(tl_formula *formula) {
    tl_add_constant(formula, tl_float(1.6732632423543772848170429916717));
    tl_add_constant(formula, tl_float(1.0507009873554804934193349852946));
    tl_add_constant(formula, tl_float(1));
    return TL_OK;
}

static tl_status refine_celu(tl_formula *formula) {
    double alpha = tl_number_as_float(formula->args[1]);
    TL_REQUIRE(formula, alpha != 0, "ZeroDivisionError: alpha cannot be 0");
    tl_add_constant(formula, tl_float(1));
    tl_add_constant(formula, tl_float(1 / alpha));
    return TL_OK;
}

static tl_status refine_softshrink(tl_formula *formula) {
    double limit = tl_number_as_float(formula->args[1]);
    TL_REQUIRE(formula, limit >= 0 && isfinite(limit),
               "lambda must be finite and not negative, got %g", limit);
    return TL_OK;
}

static tl_status run_prelu(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0), *weight = tl_arg_layout(call, 1);
    int64_t count = tl_numel(weight), channels = self->rank > 1 ? self->sizes[1] : 1;
    TL_REQUIRE(call, weight->rank <= 1, "the weight must be a scalar or 1-d, got %d dims",
               weight->rank);
    TL_REQUIRE(call, count == 1 || (self->rank > 0 && count == channels),
               "%lld weights do not fit an input of shape %s", (long long)count,
               tl_shape_text(self).text);
    int64_t sizes[TL_MAX_RANK];
    for (int d = 0; d < self->rank; d++) sizes[d] = d == 1 ? count : 1;
    tl_value slopes = TL_DO(call, "reshape", call->args[1], tl_make_ints(call, sizes, self->rank));
    return tl_return(call, TL_DO(call, "_prelu_kernel", call->args[0], slopes));
}

static tl_status run_rrelu(tl_call *call) {
    tl_value self = call->args[0];
    double lower = tl_arg_float(call, 1), upper = tl_arg_float(call, 2);
    TL_REQUIRE(call, lower <= upper, "the lower bound must not exceed the upper bound");
    tl_value slopes = tl_float((lower + upper) / 2);
    tl_value result = TL_DO(call, "empty_like", self, tl_none(), tl_none(), tl_none(), tl_none(),
                            tl_int(TL_CONTIGUOUS_FORMAT));
    if (!tl_arg_bool(call, 3))
        return tl_return(call,
                         TL_DO(call, "copy_", result, TL_DO(call, "leaky_relu", self, slopes)));
    slopes = TL_DO(call, "uniform_", result, tl_float(lower), tl_float(upper), call->args[4]);
    return tl_return(call,
                     TL_DO(call, "copy_", result, TL_DO(call, "_prelu_kernel", self, slopes)));
}

static tl_status run_glu(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    TL_REQUIRE(call, self->rank > 0, "0-d tensors cannot be halved");
    if (!tl_dtype_is_float(self->dtype)) return tl_raise_for_dtype(call, self->dtype);
    int dim = 0;
    TL_TRY(tl_arg_dim(call, 1, self->rank, &dim));
    TL_REQUIRE(call, self->sizes[dim] % 2 == 0, "the size of dim %d must be even, got %lld", dim,
               (long long)self->sizes[dim]);
    tl_value half = tl_int(self->sizes[dim] / 2);
    tl_value values = TL_DO(call, "narrow", call->args[0], tl_int(dim), tl_int(0), half);
    tl_value gates = TL_DO(call, "narrow", call->args[0], tl_int(dim), half, half);
    return tl_return(call, TL_DO(call, "mul_.Tensor", TL_DO(call, "sigmoid", gates), values));
}

enum { FLOATS = TL_ON_FLOATS | TL_EXACT_OUT, REALS = TL_ON_REALS | TL_EXACT_OUT };

static const tl_op rows[] = {
    TL_ROW("relu(Tensor self)", TL_RULE("x", REALS, .function.primitive = TL_RELU),
           TL_KEEPS_DTYPE(TL_ROLE_RELU)),
    TL_ROW("relu6(Tensor self)",
           TL_RULE("x", REALS | TL_LIKE_SELF, {.primitive = TL_CLAMP}, refine_relu6),
           TL_KEEPS_DTYPE(TL_ROLE_RELU6)),
    TL_ROW("hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1)",
           TL_RULE("xvv", REALS | TL_LIKE_SELF, {.primitive = TL_CLAMP}, refine_hardtanh),
           TL_KEEPS_DTYPE(TL_ROLE_CLAMP)),
    TL_LATE_ROW("threshold(Tensor self, Scalar threshold, Scalar value)",
                TL_RULE("xpv", TL_ON_REALS, .function.primitive = TL_THRESHOLD)),
    TL_LATE_ROW("leaky_relu(Tensor self, Scalar negative_slope=0.01)",
                TL_RULE("xp", FLOATS, .function.primitive = TL_LEAKY_RELU),
                TL_KEEPS_DTYPE(TL_ROLE_LEAKY_RELU)),
    TL_ROW(
        "_prelu_kernel(Tensor self, Tensor weight)",
        TL_RULE("xx", FLOATS | TL_SAME_DTYPES | TL_LIKE_SELF, .function.primitive = TL_LEAKY_RELU)),
    {TL_DIRECT("aten::prelu(Tensor self, Tensor weight) -> Tensor", TL_PURE, run_prelu),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .traits = TL_SUITS_IMAGES)},
    {TL_DIRECT(
        "aten::rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.33333333333333331, bool training=False, Generator? generator=None) -> Tensor",
        TL_RANDOM, run_rrelu)},
    {TL_DIRECT("aten::glu(Tensor self, int dim=-1) -> Tensor", TL_PURE, run_glu),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE)},
    TL_ROW("sigmoid(Tensor self)",
           TL_RULE("x", TL_ON_INEXACT | TL_TO_FLOAT,
                   .function = {TL_SIGMOID, .complex1 = complex_sigmoid}),
           TL_KEEPS_FLOATS(TL_ROLE_SIGMOID)),
    TL_ROW("special_expit(Tensor self)",
           TL_RULE("x", TL_ON_INEXACT | TL_TO_FLOAT,
                   .function = {TL_SIGMOID, .complex1 = complex_sigmoid}),
           TL_KEEPS_FLOATS(TL_ROLE_SIGMOID)),
    TL_ROW("silu(Tensor self)",
           TL_RULE("x", FLOATS | TL_ON_COMPLEX, .function = {TL_SILU, .complex1 = complex_silu}),
           TL_KEEPS_DTYPE(TL_ROLE_SILU)),
    TL_ROW("gelu(Tensor self, *, str approximate=\"none\")",
           TL_RULE("x-", FLOATS, {.primitive = TL_GELU}, refine_gelu),
           TL_KEEPS_DTYPE(TL_ROLE_GELU)),
    TL_ROW("hardsigmoid(Tensor self)", TL_RULE("x", FLOATS, .function.primitive = TL_HARDSIGMOID),
           TL_KEEPS_DTYPE(TL_ROLE_HARDSIGMOID)),
    TL_ROW("hardswish(Tensor self)", TL_RULE("x", FLOATS, .function.primitive = TL_HARDSWISH),
           TL_KEEPS_DTYPE(TL_ROLE_HARDSWISH)),
    TL_ROW("mish(Tensor self)", TL_RULE("x", FLOATS, .function.primitive = TL_MISH),
           TL_KEEPS_DTYPE(TL_NO_ROLE)),
    TL_UNARY_ROW("log_sigmoid", FLOATS | TL_CONTIGUOUS, .function.primitive = TL_LOG_SIGMOID),
    TL_LATE_ROW("softplus(Tensor self, Scalar beta=1, Scalar threshold=20)",
                TL_RULE("xpp", FLOATS, .function.primitive = TL_SOFTPLUS)),
    TL_LATE_ROW("elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)",
                TL_RULE("xppp", FLOATS, .function.primitive = TL_ELU), TL_KEEPS_DTYPE(TL_NO_ROLE)),
    TL_ROW("selu(Tensor self)", TL_RULE("x", FLOATS, {.primitive = TL_ELU}, refine_selu),
           TL_KEEPS_DTYPE(TL_NO_ROLE)),
    TL_ROW("celu(Tensor self, Scalar alpha=1.)",
           TL_RULE("xp", FLOATS, {.primitive = TL_ELU}, refine_celu), TL_KEEPS_DTYPE(TL_NO_ROLE)),
    TL_LATE_ROW("hardshrink(Tensor self, Scalar lambd=0.5)",
                TL_RULE("xv", FLOATS, .function.primitive = TL_HARDSHRINK)),
    TL_ROW("softshrink(Tensor self, Scalar lambd=0.5)",
           TL_RULE("xv", FLOATS, {.primitive = TL_SOFTSHRINK}, refine_softshrink)),
};
TL_OPERATORS(elementwise_activation, rows);
