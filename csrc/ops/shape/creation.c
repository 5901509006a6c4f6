/* New tensors that hold one value, or none yet. */
#include "dispatch/compose.h"
#include "ops/shape/geometry.h"
#include "values/copy.h"

enum { UNINITIALISED, ZEROS, ONES, GIVEN_VALUE };

/* A given value comes right before the tensor options. */
static int value_position(const tl_call *call) {
    bool is_method = tl_is_tensor(call->args[0]) && call->args[1].tag == TL_TAG_LIST;
    return is_method ? 2 : 1;
}

/* Serves zeros(size), self.new_zeros(size), zeros_like(self) and their kin. */
static tl_status plan_filled(tl_call *call) {
    int given = value_position(call), options = given + (call->op->variant == GIVEN_VALUE);
    tl_dtype dtype = TL_FLOAT32;
    if (tl_is_tensor(call->args[0])) {
        dtype = tl_arg_layout(call, 0)->dtype;
    } else if (call->op->variant == GIVEN_VALUE && call->args[given].tag != TL_TAG_FLOAT) {
        dtype = call->args[given].tag == TL_TAG_COMPLEX ? TL_COMPLEX64
                                                        : tl_number_dtype(call->args[given]);
    }
    TL_TRY(tl_arg_tensor_options(call, options, dtype, &dtype));
    tl_layout *result = tl_plan_result(call, 0);
    int format = options + 4;
    if (tl_is_tensor(call->args[given - 1])) {
        TL_TRY(tl_layout_like(tl_arg_layout(call, 0),
                              tl_arg_int_or(call, format, TL_PRESERVE_FORMAT), result, call->err));
        result->dtype = dtype;
        return TL_OK;
    }
    TL_TRY(tl_arg_shape(call, given - 1, dtype, result));
    if (format == call->arg_count || !tl_has_arg(call, format)) return TL_OK;
    return tl_set_memory_format(result, tl_arg_int(call, format), call->err);
}

static tl_status run_filled(tl_call *call) {
    tl_tensor *result = tl_result_tensor(call, 0);
    int variant = call->op->variant;
    if (variant == UNINITIALISED) return TL_OK;
    tl_value value = tl_int(variant == ONES);
    if (variant == GIVEN_VALUE) {
        value = call->args[value_position(call)];
        TL_TRY(tl_check_number_fits(result->layout.dtype, value, call->err));
    }
    tl_fill_tensor(result, value);
    return TL_OK;
}

enum { BY_STRIDES, BY_DIM_ORDER };

static tl_status empty_strided(tl_call *call) {
    int first = tl_is_tensor(call->args[0]);
    tl_dtype dtype;
    tl_layout layout;
    tl_ints given;
    TL_TRY(tl_arg_tensor_options(call, first + 2,
                                 first ? tl_arg_layout(call, 0)->dtype : TL_FLOAT32, &dtype));
    TL_TRY(tl_arg_shape(call, first, dtype, &layout));
    TL_TRY(tl_arg_ints(call, first + 1, &given));
    TL_REQUIRE(call, given.count == layout.rank, "expected an entry for each of %d dims",
               layout.rank);
    int order[TL_MAX_RANK];
    for (int d = 0; d < layout.rank; d++) {
        TL_REQUIRE(call, given.at[d] >= 0 && given.at[d] <= TL_LARGEST_STRIDE,
                   "%lld is out of range", (long long)given.at[d]);
        layout.strides[d] = given.at[d];
        order[d] = (int)given.at[d];
    }
    if (call->op->variant == BY_DIM_ORDER) {
        uint32_t distinct;
        TL_TRY(tl_arg_dim_set(call, 1, layout.rank, &distinct));
        tl_set_dim_order(&layout, order);
    }
    tl_tensor *result;
    return tl_new_result(call, 0, &layout, &result);
}

static tl_status eye(tl_call *call) {
    int options = call->arg_count - 4;
    const tl_value *args = call->args;
    tl_value matrix = TL_DO(call, "zeros", TL_LIST(call, args[0], args[options - 1]), args[options],
                            args[options + 1], args[options + 2], args[options + 3]);
    TL_DO(call, "fill_.Scalar", TL_DO(call, "diagonal", matrix), tl_int(1));
    return tl_return(call, matrix);
}

#define FILLED(schema, contents, facts)                                                            \
    { TL_PLANNED(schema, TL_LATE_SCALARS, plan_filled, run_filled), .variant = (contents), facts }
#define OF_SIZES TL_FACTS(TL_LISTED_SIZES, TL_NAMED_OR_FLOAT32)
#define LIKE_INPUT TL_FACTS(TL_SAME_SIZES, TL_NAMED_OR_SAME_DTYPE)
#define NEW_OF_SIZES                                                                               \
    TL_FACTS(TL_LISTED_SIZES, TL_NAMED_OR_SAME_DTYPE, .traits = TL_FORGETS_DIM_ORDER)

static const tl_op rows[] = {
    FILLED(
        "aten::empty.memory_format(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
        UNINITIALISED, OF_SIZES),
    FILLED(
        "aten::empty_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
        UNINITIALISED, LIKE_INPUT),
    FILLED(
        "aten::new_empty(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        UNINITIALISED, NEW_OF_SIZES),
    FILLED(
        "aten::zeros(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        ZEROS, OF_SIZES),
    FILLED(
        "aten::zeros_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
        ZEROS, LIKE_INPUT),
    FILLED(
        "aten::new_zeros(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        ZEROS, NEW_OF_SIZES),
    FILLED(
        "aten::ones(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        ONES, OF_SIZES),
    FILLED(
        "aten::ones_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
        ONES, LIKE_INPUT),
    FILLED(
        "aten::new_ones(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        ONES, NEW_OF_SIZES),
    FILLED(
        "aten::full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        GIVEN_VALUE, TL_FACTS(TL_LISTED_SIZES, TL_NAMED_OR_UNKNOWN_DTYPE)),
    FILLED(
        "aten::full_like(Tensor self, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
        GIVEN_VALUE, LIKE_INPUT),
    FILLED(
        "aten::new_full(Tensor self, SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        GIVEN_VALUE, NEW_OF_SIZES),
    {TL_DIRECT(
         "aten::empty_strided(SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_MAY_OVERLAP, empty_strided),
     .variant = BY_STRIDES},
    {TL_DIRECT(
         "aten::new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_MAY_OVERLAP, empty_strided),
     .variant = BY_STRIDES},
    {TL_DIRECT(
         "aten::empty_permuted(SymInt[] size, int[] physical_layout, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, empty_strided),
     .variant = BY_DIM_ORDER},
    {TL_DIRECT(
        "aten::eye(SymInt n, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        TL_PURE, eye)},
    {TL_DIRECT(
        "aten::eye.m(SymInt n, SymInt m, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        TL_PURE, eye)},
};
TL_OPERATORS(creation, rows);
