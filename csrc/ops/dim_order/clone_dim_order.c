#include "ops/dim_order/clone_dim_order.h"

#include "ops/shape/copies.h"

static bool is_ints(tl_value value, const int64_t *ints, int count) {
    if (value.tag != TL_TAG_LIST || value.list->count != count) return false;
    for (int i = 0; i < count; i++)
        if (value.list->items[i].tag != TL_TAG_INT || value.list->items[i].i != ints[i])
            return false;
    return true;
}

/* Scripts can ask for no other orders than PyTorch's memory formats. */
static tl_status format_of(tl_call *call, tl_value order, tl_memory_format *format) {
    if (tl_is_none(order)) *format = TL_PRESERVE_FORMAT;
    else if (is_ints(order, NULL, 0)) *format = TL_CONTIGUOUS_FORMAT;
    else if (is_ints(order, (const int64_t[]){0, 2, 3, 1}, 4)) *format = TL_CHANNELS_LAST;
    else if (is_ints(order, (const int64_t[]){0, 2, 3, 4, 1}, 5)) *format = TL_CHANNELS_LAST_3D;
    else return tl_refuse(call, "this dim order is no memory format");
    return TL_OK;
}

static tl_status take_step(tl_call *call, int first, tl_layout *layout, bool *copies) {
    const tl_value *step = call->args + first;
    TL_REQUIRE(call,
               step[TL_STEP_WHEN].tag == TL_TAG_STRING &&
                   (tl_is_none(step[TL_STEP_DTYPE]) || step[TL_STEP_DTYPE].tag == TL_TAG_INT),
               "expected an order, a condition and a dtype");
    tl_memory_format format = TL_PRESERVE_FORMAT;
    tl_dtype dtype;
    TL_TRY(format_of(call, step[TL_STEP_ORDER], &format));
    TL_TRY(tl_arg_dtype(call, first + TL_STEP_DTYPE, layout->dtype, &dtype));
    const tl_string *when = step[TL_STEP_WHEN].string;
    if (dtype == layout->dtype &&
        ((tl_string_is(when, TL_COPY_UNLESS_DENSE) && tl_is_contiguous_as(layout, format)) ||
         (tl_string_is(when, TL_COPY_UNLESS_SIMILAR) &&
          tl_suggest_memory_format(layout) == format)))
        return TL_OK;
    tl_layout source = *layout;
    TL_TRY(tl_layout_like(&source, format, layout, call->err));
    layout->dtype = dtype;
    *copies = true;
    return TL_OK;
}

static tl_status take_steps(tl_call *call, tl_layout *layout, bool *copies) {
    TL_REQUIRE(call, (call->arg_count - 1) % TL_STEP_ARGS == 0, "the last step is incomplete");
    *layout = *tl_arg_layout(call, 0);
    *copies = false;
    for (int first = 1; first < call->arg_count; first += TL_STEP_ARGS)
        TL_TRY(take_step(call, first, layout, copies));
    return TL_OK;
}

static tl_status plan_always(tl_call *call) {
    bool copies;
    TL_TRY(take_steps(call, tl_plan_result(call, 0), &copies));
    TL_REQUIRE(call, copies, "no step makes a copy");
    return TL_OK;
}

static tl_status copy_if_needed(tl_call *call) {
    tl_layout layout;
    bool copies;
    TL_TRY(take_steps(call, &layout, &copies));
    return copies ? tl_copy_result(call, tl_arg_tensor(call, 0), &layout)
                  : tl_return(call, call->args[0]);
}

/* What is left of a copy to channels-last that nobody needs. */
static tl_status require_rank(tl_call *call) {
    TL_REQUIRE(call, tl_arg_layout(call, 0)->rank == tl_arg_int(call, 1),
               "required rank %lld tensor to use this memory format",
               (long long)tl_arg_int(call, 1));
    return tl_return(call, call->args[0]);
}

/* What is left of a clone before a unary operator. Had the operator's input been dense, its result
 * would have had these strides, which differ at most on dims of length 1. */
static tl_status settle_strides(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    TL_REQUIRE(call, tl_is_dense(self), "expected a dense tensor");
    for (int d = 0; d < self->rank; d++)
        TL_REQUIRE(call, self->strides[d] >= 0, "expected no negative stride");
    tl_tensor *view;
    TL_TRY(tl_view_result(call, 0, tl_arg_tensor(call, 0), &view));
    tl_set_elementwise_strides(&view->layout, &self, 1);
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_PLANNED(
         "tl::clone_dim_order.always(Tensor self, int[]? order, str when, ScalarType? dtype, ...) -> Tensor",
         TL_PURE, plan_always, tl_run_copy),
     TL_FACTS(TL_SAME_SIZES, TL_UNKNOWN_DTYPE)},
    {TL_DIRECT(
         "tl::clone_dim_order.if_needed(Tensor(a) self, int[]? order, str when, ScalarType? dtype, ...) -> Tensor(a)",
         TL_SEES_LAYOUT, copy_if_needed),
     TL_FACTS(TL_SAME_SIZES, TL_UNKNOWN_DTYPE, .traits = TL_VIEW_OR_COPY)},
    {TL_DIRECT("tl::require_rank(Tensor(a) self, int rank) -> Tensor(a)", TL_METADATA_ONLY,
               require_rank),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
    {TL_DIRECT("tl::settle_strides(Tensor(a) self) -> Tensor(a)", TL_METADATA_ONLY, settle_strides),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
};
TL_OPERATORS(dim_order, rows);
