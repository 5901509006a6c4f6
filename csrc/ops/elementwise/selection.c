/* Operators that choose among their operands: where, masked_fill, maximum, clamp and the like. */
#include <complex.h>
#include <float.h>
#include <math.h>

#include "dispatch/compose.h"
#include "tiles/formula.h"

static tl_status refine_where(tl_formula *formula) {
    tl_dtype condition = formula->args[0].tensor->layout.dtype;
    TL_REQUIRE(formula, condition == TL_BOOL || condition == TL_UINT8,
               "the condition must be a bool tensor, got %s", tl_dtype_name(condition));
    if (tl_dtype_is_half(formula->common))
        formula->operands[1].must_fit = formula->operands[2].must_fit = false;
    return TL_OK;
}

/* From (self, mask, value) to where's (mask, value, self). */
static tl_status refine_masked_fill(tl_formula *formula) {
    tl_dtype mask = formula->args[1].tensor->layout.dtype;
    TL_REQUIRE(formula, mask == TL_BOOL, "the mask must be a bool tensor, got %s",
               tl_dtype_name(mask));
    tl_swap_operands(formula, 0, 1);
    tl_swap_operands(formula, 1, 2);
    return TL_OK;
}

/* The value must fit the dtype, which only its element can tell. */
static tl_status run_masked_fill_tensor(tl_call *call) {
    const tl_tensor *value = tl_arg_tensor(call, 2);
    TL_REQUIRE(call, value->layout.rank == 0, "the value must be a 0-d tensor, got %d dims",
               value->layout.rank);
    tl_value number;
    TL_TRY(tl_load_number(value->layout.dtype, value->data, &number, call->err));
    return tl_return(call, TL_DO(call, "masked_fill.Scalar", call->args[0], call->args[1],
                                 tl_keep(call, number)));
}

static tl_status refine_clamp(tl_formula *formula) {
    static const tl_function at_least = {.primitive = TL_MAXIMUM},
                             at_most = {.primitive = TL_MINIMUM};
    TL_REQUIRE(formula, formula->arity > 1, "at least one of min and max must not be None");
    if (formula->arity == 3) return TL_OK;
    formula->function = formula->operands[1].arg == 1 ? &at_least : &at_most;
    if (tl_is_tensor(formula->operands[1].value)) formula->flags |= TL_ON_BOOL;
    return TL_OK;
}

static double largest_finite(tl_dtype dtype) {
    if (dtype == TL_FLOAT16) return 65504;
    if (dtype == TL_BFLOAT16) return 0x1.fep127;
    return dtype == TL_FLOAT64 ? DBL_MAX : FLT_MAX;
}

static double finite_part(double part, const tl_complex128 *x) {
    if (isnan(part)) return creal(x[1]);
    return isinf(part) ? creal(x[part > 0 ? 2 : 3]) : part;
}

static tl_complex128 complex_nan_to_num(const tl_complex128 *x) {
    return tl_complex_of(finite_part(creal(x[0]), x), finite_part(cimag(x[0]), x));
}

static tl_status refine_nan_to_num(tl_formula *formula) {
    double largest = largest_finite(tl_dtype_real(formula->common));
    const double defaults[] = {0, largest, -largest};
    for (int i = 1; i <= 3; i++)
        tl_add_constant(formula, tl_is_none(formula->args[i]) ? tl_float(defaults[i - 1])
                                                              : formula->args[i]);
    return TL_OK;
}

/* The rule's primitive is for integers. Among floats, a number wins over NaN. */
static tl_status refine_skipping_nan(tl_formula *formula) {
    static const tl_function larger = {.real2 = fmax}, smaller = {.real2 = fmin};
    if (tl_dtype_is_float(formula->common))
        formula->function = formula->function->primitive == TL_MAXIMUM ? &larger : &smaller;
    return TL_OK;
}

enum { ORDERED = TL_ON_BOOL | TL_ON_REALS };

typedef const tl_elementwise_rule rule;
static rule where = {
    "ckk", TL_ON_ALL | TL_ON_WIDE_UNSIGNED | TL_EXACT_OUT, {.primitive = TL_WHERE}, refine_where};
static rule maximum = {"xx", ORDERED, .function.primitive = TL_MAXIMUM};
static rule minimum = {"xx", ORDERED, .function.primitive = TL_MINIMUM};
static rule clamp = {"xbb", TL_ON_REALS | TL_EXACT_OUT, {.primitive = TL_CLAMP}, refine_clamp};
static rule clamp_tensor = {"xxx", TL_ON_REALS, {.primitive = TL_CLAMP}, refine_clamp};

#define CLAMP_ROWS(name)                                                                           \
    TL_LATE_ROW(name "(Tensor self, Scalar? min=None, Scalar? max=None)", &clamp,                  \
                TL_KEEPS_FLOATS(TL_ROLE_CLAMP)),                                                   \
        TL_ROW(name ".Tensor(Tensor self, Tensor? min=None, Tensor? max=None)", &clamp_tensor,     \
               TL_KEEPS_FLOATS(TL_NO_ROLE))

static const tl_op rows[] = {
    TL_ROW("where.self(Tensor condition, Tensor self, Tensor other)", &where,
           TL_ROLE(TL_ROLE_WHERE)),
    TL_LATE_ROW("where.ScalarOther(Tensor condition, Tensor self, Scalar other)", &where,
                TL_ROLE(TL_ROLE_WHERE)),
    TL_LATE_ROW("where.ScalarSelf(Tensor condition, Scalar self, Tensor other)", &where,
                TL_ROLE(TL_ROLE_WHERE)),
    TL_LATE_ROW("where.Scalar(Tensor condition, Scalar self, Scalar other)", &where),
    TL_LATE_ROW(
        "masked_fill.Scalar(Tensor self, Tensor mask, Scalar value)",
        TL_RULE("xcv", TL_ON_ALL | TL_CONTIGUOUS, {.primitive = TL_WHERE}, refine_masked_fill)),
    {TL_DIRECT("aten::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor",
               TL_PURE, run_masked_fill_tensor)},
    TL_BINARY_ROW("maximum", &maximum),
    TL_BINARY_ROW("max.other", &maximum),
    TL_BINARY_ROW("minimum", &minimum),
    TL_BINARY_ROW("min.other", &minimum),
    TL_BINARY_ROW("fmax", TL_RULE("xx", ORDERED, {.primitive = TL_MAXIMUM}, refine_skipping_nan)),
    TL_BINARY_ROW("fmin", TL_RULE("xx", ORDERED, {.primitive = TL_MINIMUM}, refine_skipping_nan)),
    CLAMP_ROWS("clamp"),
    CLAMP_ROWS("clip"),
    TL_LATE_ROW("clamp_min(Tensor self, Scalar min)",
                TL_RULE("xb", TL_ON_REALS | TL_EXACT_OUT, .function.primitive = TL_MAXIMUM),
                TL_KEEPS_FLOATS(TL_ROLE_CLAMP_MIN)),
    TL_LATE_ROW("clamp_max(Tensor self, Scalar max)",
                TL_RULE("xb", TL_ON_REALS | TL_EXACT_OUT, .function.primitive = TL_MINIMUM),
                TL_KEEPS_FLOATS(TL_ROLE_CLAMP_MAX)),
    TL_ROW("clamp_min.Tensor(Tensor self, Tensor min)", &maximum),
    TL_ROW("clamp_max.Tensor(Tensor self, Tensor max)", &minimum),
    TL_ROW("nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None)",
           TL_RULE("x---", TL_ON_ALL | TL_EXACT_OUT | TL_KEEPS_INTEGERS | TL_LIKE_SELF,
                   {TL_NAN_TO_NUM, .complex_n = complex_nan_to_num}, refine_nan_to_num)),
    TL_ROW(
        "heaviside(Tensor self, Tensor values)",
        TL_RULE("xx", ORDERED | TL_SAME_DTYPES | TL_EXACT_OUT, .function.primitive = TL_HEAVISIDE)),
};
TL_OPERATORS(elementwise_selection, rows);
