/* Writing whole tensors, and copying them to another dtype or dim order. */
#include "ops/shape/copies.h"

#include "dispatch/compose.h"
#include "dispatch/exec.h"
#include "values/copy.h"

tl_status tl_copy_result(tl_call *call, const tl_tensor *source, const tl_layout *layout) {
    tl_tensor *result;
    TL_TRY(tl_new_result(call, 0, layout, &result));
    if (!call->exec->dry) tl_copy_tensor(result, source);
    return TL_OK;
}

tl_status tl_return_converted(tl_call *call, const tl_tensor *source, tl_dtype dtype, bool copy,
                              int64_t format) {
    if (!copy && dtype == source->layout.dtype &&
        (format == TL_PRESERVE_FORMAT || format == tl_suggest_memory_format(&source->layout)))
        return tl_return(call, tl_tensor_value(source));
    tl_layout layout;
    TL_TRY(tl_layout_like(&source->layout, format, &layout, call->err));
    layout.dtype = dtype;
    return tl_copy_result(call, source, &layout);
}

tl_status tl_run_copy(tl_call *call) {
    tl_copy_tensor(tl_result_tensor(call, 0), tl_arg_tensor(call, 0));
    return TL_OK;
}

static tl_status check_broadcasts(tl_call *call, const tl_layout *from, const tl_layout *to) {
    tl_layout expanded;
    return tl_same_shape(from, to) ? TL_OK : tl_broadcast_to(from, to, &expanded, call->err);
}

static tl_status write_tensor(tl_call *call, tl_value source) {
    tl_tensor *self = tl_arg_tensor(call, 0);
    TL_TRY(call->status);
    TL_TRY(check_broadcasts(call, &source.tensor->layout, &self->layout));
    if (self->data == source.tensor->data && !call->exec->dry &&
        tl_same_layout(&self->layout, &source.tensor->layout))
        return tl_return(call, call->args[0]);
    TL_TRY(tl_check_no_internal_overlap(self, call->err));
    if (call->exec->dry) return tl_return(call, call->args[0]);
    if (tl_may_overlap(self, source.tensor)) {
        TL_TRY(tl_check_no_partial_overlap(self, source.tensor, call->err));
        source = TL_DO(call, "clone", source);
        TL_TRY(call->status);
    }
    TL_TRY(tl_begin_write(self, call->err));
    tl_copy_tensor(self, source.tensor);
    return tl_return(call, call->args[0]);
}

static tl_status copy_in_place(tl_call *call) { return write_tensor(call, call->args[1]); }

static tl_status fill_with_tensor(tl_call *call) {
    tl_value value = call->args[1];
    TL_REQUIRE(call, value.tensor->layout.rank == 0, "the value must be a 0-d tensor");
    if (tl_may_overlap(tl_arg_tensor(call, 0), value.tensor)) value = TL_DO(call, "clone", value);
    return write_tensor(call, value);
}

/* Unlike other writes, this one accepts an expanded tensor. */
static tl_status fill_with_number(tl_call *call) {
    tl_tensor *self = tl_arg_tensor(call, 0);
    tl_value number = call->arg_count > 1 ? call->args[1] : tl_int(0);
    TL_TRY(tl_check_number_fits(self->layout.dtype, number, call->err));
    if (!call->exec->dry) {
        TL_TRY(tl_begin_write(self, call->err));
        tl_fill_tensor(self, number);
    }
    return tl_return(call, call->args[0]);
}

static tl_status filled(tl_call *call) {
    tl_value value = call->arg_count > 1 ? call->args[1] : tl_int(0);
    return tl_return(call, TL_DO(call, tl_is_tensor(value) ? "fill_.Tensor" : "fill_.Scalar",
                                 TL_DO(call, "empty_like", call->args[0]), value));
}

static tl_status plan_clone(tl_call *call) {
    return tl_layout_like(tl_arg_layout(call, 0), tl_arg_int_or(call, 1, TL_PRESERVE_FORMAT),
                          tl_plan_result(call, 0), call->err);
}

static tl_status contiguous(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    int64_t format = tl_arg_int(call, 1);
    bool channels_last = format == TL_CHANNELS_LAST || format == TL_CHANNELS_LAST_3D;
    if (channels_last ? tl_is_contiguous_as(&self->layout, (tl_memory_format)format)
                      : tl_is_contiguous(&self->layout))
        return tl_return(call, call->args[0]);
    TL_REQUIRE(call, format != TL_PRESERVE_FORMAT, "preserve_format is not a layout");
    return tl_return_converted(call, self, self->layout.dtype, true, format);
}

/* Where one spelling of a cast has each argument; 0 if it lacks it. */
typedef struct cast_form {
    int dtype; /* a ScalarType, or a tensor that has it */
    int options, device, copy, format;
    bool always_copies;
} cast_form;

static tl_status cast(tl_call *call) {
    const cast_form *form = call->op->data;
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_dtype dtype = self->layout.dtype;
    if (form->options) TL_TRY(tl_arg_tensor_options(call, form->options, dtype, &dtype));
    if (form->device) TL_TRY(tl_check_device(call, form->device));
    if (form->dtype && tl_is_tensor(call->args[form->dtype]))
        dtype = tl_arg_layout(call, form->dtype)->dtype;
    else if (form->dtype) TL_TRY(tl_arg_dtype(call, form->dtype, dtype, &dtype));
    int64_t format = TL_PRESERVE_FORMAT;
    if (form->format) format = tl_arg_int_or(call, form->format, format);
    bool copy = form->always_copies || (form->copy && tl_arg_bool(call, form->copy));
    return tl_return_converted(call, self, dtype, copy, format);
}

/* The variant is the dtype. */
static tl_status cast_by_name(tl_call *call) {
    return tl_return_converted(call, tl_arg_tensor(call, 0), (tl_dtype)call->op->variant, false,
                               TL_PRESERVE_FORMAT);
}

#define CAST_FACTS(dtype_rule, ...)                                                                \
    TL_FACTS(TL_SAME_SIZES, dtype_rule, .role = TL_ROLE_CAST, .traits = __VA_ARGS__)
#define CAST(schema, flags, facts, ...)                                                            \
    {                                                                                              \
        TL_DIRECT(schema, flags, cast), facts, .data = &(const cast_form) { __VA_ARGS__ }          \
    }
#define TO_NAMED CAST_FACTS(TL_NAMED_OR_SAME_DTYPE, TL_VIEW_OR_COPY)
#define CLONES TL_FACTS(TL_SAME_SIZES, TL_NAMED_OR_SAME_DTYPE, .role = TL_ROLE_CLONE)
#define CAST_TO(name, dtype)                                                                       \
    {                                                                                              \
        TL_DIRECT("aten::_cast_" name "(Tensor self, bool non_blocking=False) -> Tensor",          \
                  TL_MAY_ALIAS, cast_by_name),                                                     \
            .variant = (dtype), CAST_FACTS(TL_UNKNOWN_DTYPE, 0)                                    \
    }
#define STAYS(schema)                                                                              \
    CAST(schema, TL_MAY_ALIAS | TL_METADATA_ONLY | TL_NEVER_RAISES,                                \
         TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_SAME_TENSOR), 0)

static const tl_op rows[] = {
    {TL_DIRECT("aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
               TL_PURE, copy_in_place)},
    {TL_DIRECT("aten::copy_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)", TL_PURE,
               copy_in_place)},
    {TL_DIRECT("aten::copy_.int(Tensor(a!) self, int other) -> Tensor(a!)", TL_PURE,
               fill_with_number)},
    {TL_DIRECT("aten::copy_.float(Tensor(a!) self, float other) -> Tensor(a!)", TL_PURE,
               fill_with_number)},
    {TL_DIRECT("aten::fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)", TL_PURE,
               fill_with_number)},
    {TL_DIRECT("aten::fill_.Tensor(Tensor(a!) self, Tensor value) -> Tensor(a!)", TL_PURE,
               fill_with_tensor)},
    {TL_DIRECT("aten::zero_(Tensor(a!) self) -> Tensor(a!)", TL_PURE, fill_with_number)},
    {TL_DIRECT("aten::_no_grad_zero_(Tensor(a!) tensor) -> Tensor(a!)", TL_PURE, fill_with_number)},
    {TL_DIRECT("aten::_no_grad_fill_(Tensor(a!) tensor, float val) -> Tensor(a!)", TL_PURE,
               fill_with_number)},
    {TL_DIRECT("aten::fill.Scalar(Tensor self, Scalar value) -> Tensor", TL_PURE, filled)},
    {TL_DIRECT("aten::fill.Tensor(Tensor self, Tensor value) -> Tensor", TL_PURE, filled)},
    {TL_DIRECT("aten::zero(Tensor self) -> Tensor", TL_PURE, filled)},
    {TL_PLANNED("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor", TL_PURE,
                plan_clone, tl_run_copy),
     CLONES},
    {TL_DIRECT("aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)",
               TL_SEES_LAYOUT, contiguous),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .traits = TL_VIEW_OR_COPY)},
    CAST(
        "aten::to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
        TL_SEES_LAYOUT, TO_NAMED, .device = 1, .dtype = 2, .copy = 4, .format = 5),
    CAST(
        "aten::to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
        TL_SEES_LAYOUT, TO_NAMED, .dtype = 1, .copy = 3, .format = 4),
    CAST(
        "aten::to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
        TL_SEES_LAYOUT, CAST_FACTS(TL_DTYPE_OF_SECOND, TL_VIEW_OR_COPY | TL_TAKES_TEMPLATE),
        .dtype = 1, .copy = 3, .format = 4),
    CAST(
        "aten::to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
        TL_SEES_LAYOUT, TO_NAMED, .options = 1, .copy = 6, .format = 7),
    CAST(
        "aten::to.prim_Device(Tensor(a) self, Device? device, int? dtype=None, bool non_blocking=False, bool copy=False) -> Tensor(b|a)",
        TL_MAY_ALIAS, TO_NAMED, .device = 1, .dtype = 2, .copy = 4),
    CAST(
        "aten::to.prim_dtype(Tensor(a) self, int? dtype=None, bool non_blocking=False, bool copy=False) -> Tensor(b|a)",
        TL_MAY_ALIAS, TO_NAMED, .dtype = 1, .copy = 3),
    CAST(
        "aten::to.prim_other(Tensor(a) self, bool non_blocking=False, bool copy=False) -> Tensor(b|a)",
        TL_MAY_ALIAS, TO_NAMED, .copy = 2),
    CAST(
        "aten::_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
        TL_PURE, CLONES, .options = 1, .format = 6, .always_copies = true),
    CAST("aten::type_as(Tensor self, Tensor other) -> Tensor", TL_MAY_ALIAS,
         CAST_FACTS(TL_DTYPE_OF_SECOND, TL_TAKES_TEMPLATE), .dtype = 1),
    CAST(
        "aten::as_tensor(Tensor(a) data, *, ScalarType? dtype=None, Device? device=None) -> Tensor(b|a)",
        TL_MAY_ALIAS, TL_FACTS(TL_SAME_SIZES, TL_NAMED_OR_SAME_DTYPE), .dtype = 1, .device = 2),
    STAYS("aten::cpu(Tensor(a) self) -> Tensor(b|a)"),
    STAYS("aten::cuda(Tensor(a) self) -> Tensor(b|a)"),
    STAYS("aten::pin_memory(Tensor(a) self, Device? device=None) -> Tensor(a)"),
    CAST("aten::_pin_memory(Tensor self, Device? device=None) -> Tensor", TL_PURE,
         TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE), .always_copies = true),
    CAST("aten::to_dense(Tensor self, ScalarType? dtype=None, *, bool? masked_grad=None) -> Tensor",
         TL_MAY_ALIAS, TL_FACTS(TL_SAME_SIZES, TL_NAMED_OR_SAME_DTYPE), .dtype = 1),
    CAST_TO("Byte", TL_UINT8),
    CAST_TO("Char", TL_INT8),
    CAST_TO("Short", TL_INT16),
    CAST_TO("Int", TL_INT32),
    CAST_TO("Long", TL_INT64),
    CAST_TO("Half", TL_FLOAT16),
    CAST_TO("Float", TL_FLOAT32),
    CAST_TO("Double", TL_FLOAT64),
};
TL_OPERATORS(copies, rows);
