/* The checks that export leaves inside a graph, on sizes that depend on data and on elements. */
#include <inttypes.h>

#include "dispatch/compose.h"

static tl_status assert_scalar(tl_call *call) {
    TL_REQUIRE(call, tl_arg_float(call, 0) != 0 || tl_number_imag(call->args[0]) != 0, "%s",
               *tl_arg_string(call, 1) ? tl_arg_string(call, 1) : "an assertion failed");
    return TL_OK;
}

static tl_status assert_element(tl_call *call) {
    tl_value holds = TL_DO(call, "Bool.Tensor", call->args[0]);
    TL_TRY(call->status);
    TL_REQUIRE(call, holds.i, "%s",
               call->arg_count > 1 ? tl_arg_string(call, 1)
                                   : "expected a tensor with one value that is not zero");
    return TL_OK;
}

/* The variant says that the value is a size, and so not negative. */
static tl_status constrain_range(tl_call *call) {
    int64_t value = tl_number_as_int(call->args[0]);
    int64_t least = tl_arg_int_or(call, 1, call->op->variant ? 0 : INT64_MIN);
    int64_t most = tl_arg_int_or(call, 2, INT64_MAX);
    TL_REQUIRE(call, value >= least && value <= most,
               "Invalid value range for %" PRId64 " between [%" PRId64 ", %" PRId64 "].", value,
               least, most);
    return TL_OK;
}

static tl_status assert_ints(tl_call *call, int i, const char *what, const int64_t *actual) {
    int rank = tl_arg_layout(call, 0)->rank;
    tl_ints wanted;
    TL_TRY(tl_arg_ints(call, i, &wanted));
    bool match = wanted.count == rank;
    for (int d = 0; match && d < rank; d++) match = wanted.at[d] == actual[d];
    TL_REQUIRE(call, match || !tl_has_arg(call, i), "Tensor %s mismatch: they are %s", what,
               tl_format_ints(actual, rank).text);
    return TL_OK;
}

static tl_status assert_metadata(tl_call *call) {
    const tl_layout *layout = tl_arg_layout(call, 0);
    TL_TRY(assert_ints(call, 1, "sizes", layout->sizes));
    TL_TRY(assert_ints(call, 2, "strides", layout->strides));
    TL_REQUIRE(call, tl_arg_int_or(call, 3, layout->dtype) == layout->dtype,
               "Tensor dtype mismatch: it is %s", tl_dtype_name(layout->dtype));
    return TL_OK;
}

static tl_status check_autocast(tl_call *call) {
    if (tl_arg_layout(call, 0)->dtype == tl_arg_int(call, 1)) return TL_OK;
    return tl_refuse(call,
                     "autocast gave this operator another dtype at export than tvmlite does: call "
                     "run_decompositions() on the program, which writes out the casts");
}

static tl_status print_string(tl_call *call) {
    TL_DO(call, "prim::Print", call->args[0]);
    return call->status;
}

#define CHECK (TL_SIDE_EFFECT | TL_METADATA_ONLY)

static const tl_op rows[] = {
    {TL_DIRECT("aten::_assert_scalar(Scalar self, str assert_msg) -> ()", CHECK, assert_scalar)},
    {TL_DIRECT("aten::_assert_async(Tensor self) -> ()", TL_SIDE_EFFECT, assert_element)},
    {TL_DIRECT("aten::_assert_async.msg(Tensor self, str assert_msg) -> ()", TL_SIDE_EFFECT,
               assert_element)},
    {TL_DIRECT("aten::sym_constrain_range(Scalar size, *, int? min=None, int? max=None) -> ()",
               CHECK, constrain_range)},
    {TL_DIRECT(
         "aten::sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None) -> ()",
         CHECK, constrain_range),
     .variant = true},
    {TL_DIRECT(
        "aten::_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, ScalarType? dtype=None, *, Device? device=None, Layout? layout=None) -> ()",
        CHECK | TL_SEES_LAYOUT, assert_metadata)},
    {TL_DIRECT("aten::_print(str s) -> ()", TL_SIDE_EFFECT, print_string)},
    {TL_DIRECT("tl::check_autocast(Tensor result, ScalarType dtype) -> ()", CHECK, check_autocast)},
};
TL_OPERATORS(assertions, rows);
