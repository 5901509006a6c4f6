/* The other forms of a view: in place (t_), copied (t_copy) and written in a copy (select_scatter).
 * A row's data names the view. Also resize_ and set_, which change a tensor's descriptor in the
 * same way. */
#include <string.h>

#include "ops/shape/geometry.h"
#include "ops/shorthands.h"

static tl_value named_view(tl_call *call) {
    return tl_do(call, call->op->data, call->args, call->arg_count);
}

static tl_status become(tl_call *call, tl_value other) {
    TL_TRY(call->status);
    tl_tensor *self = tl_arg_tensor(call, 0);
    if (self->storage != other.tensor->storage || self->data != other.tensor->data ||
        !tl_same_layout(&self->layout, &other.tensor->layout))
        TL_TRY(tl_tensor_rebind(self, other.tensor, call->err));
    return tl_return(call, call->args[0]);
}

static tl_status in_place(tl_call *call) { return become(call, named_view(call)); }

static tl_status copied(tl_call *call) {
    tl_value view = named_view(call);
    if (tl_is_tensor(view)) return tl_return(call, tl_contiguous_clone(call, view));
    for (int64_t i = 0; i < view.list->count; i++) {
        tl_value copy = tl_retain(tl_contiguous_clone(call, view.list->items[i]));
        tl_release(view.list->items[i]);
        view.list->items[i] = copy;
    }
    return tl_return(call, view);
}

/* As in PyTorch, the copy has all of the first argument's storage, with its strides and offset. */
static tl_value storage_clone(tl_call *call, tl_value tensor) {
    const tl_tensor *self = tensor.tensor;
    const tl_layout *layout = &self->layout;
    for (int d = 0; d < layout->rank; d++)
        if (layout->strides[d] < 0 || (layout->strides[d] == 0 && layout->sizes[d] > 1))
            return TL_DO(call, "clone", tensor);
    tl_value length = TL_INTS(call, self->storage->bytes / tl_dtype_size(layout->dtype));
    tl_value whole = TL_DO(call, "as_strided", tensor, length, TL_INTS(call, 1), tl_int(0));
    return TL_DO(call, "as_strided", TL_DO(call, "clone", whole), tl_sizes_of(call, layout),
                 tl_make_ints(call, layout->strides, layout->rank),
                 tl_int(tl_storage_offset(self)));
}

static tl_status overwritten(tl_call *call) {
    return tl_return(call, TL_DO(call, "copy_", storage_clone(call, call->args[0]), call->args[1]));
}

static tl_status scattered(tl_call *call) {
    enum { MOST_ARGS = 5 };
    tl_value args[MOST_ARGS] = {storage_clone(call, call->args[0])};
    for (int i = 2; i < call->arg_count; i++) args[i - 1] = call->args[i];
    tl_value view = tl_do(call, call->op->data, args, call->arg_count - 1);
    TL_TRY(call->status);
    TL_REQUIRE(call, tl_same_shape(&view.tensor->layout, tl_arg_layout(call, 1)),
               "the source must have the shape %s", tl_shape_text(&view.tensor->layout).text);
    TL_DO(call, "copy_", view, call->args[1]);
    return tl_return(call, args[0]);
}

static tl_status resize(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_dtype dtype = self->layout.dtype;
    int64_t format = tl_arg_int_or(call, 2, TL_CONTIGUOUS_FORMAT);
    tl_layout layout;
    if (tl_is_tensor(call->args[1])) {
        const tl_layout *other = tl_arg_layout(call, 1);
        tl_contiguous_layout(&layout, dtype, other->rank, other->sizes);
        if (format == TL_PRESERVE_FORMAT) format = tl_suggest_memory_format(other);
    } else {
        TL_TRY(tl_arg_shape(call, 1, dtype, &layout));
    }
    if (!tl_has_arg(call, 2) && tl_same_shape(&layout, &self->layout))
        return tl_return(call, call->args[0]);
    TL_TRY(tl_set_memory_format(&layout, format, call->err));
    int64_t bytes, offset = self->data - self->storage->data;
    TL_TRY(tl_storage_bytes_for(&layout, &bytes, call->err));
    int64_t held = offset >= 0 && offset < self->storage->bytes ? self->storage->bytes - offset : 0;
    tl_tensor *resized;
    if (bytes <= held) {
        TL_TRY(tl_tensor_over(self->storage, held ? offset : 0, &layout, &resized, call->err));
    } else {
        /* PyTorch moves the storage under all its views, which hold addresses here. */
        if (held && __atomic_load_n(&self->storage->references, __ATOMIC_RELAXED) > 1)
            return tl_refuse(call, "cannot grow a tensor that shares its memory with another");
        TL_TRY(tl_tensor_new(&layout, &resized, call->err));
        if (held) memcpy(resized->data, self->data, (size_t)held);
    }
    return become(call, tl_keep(call, tl_tensor_value(resized)));
}

static tl_status set(tl_call *call) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (call->arg_count == 1)
        return become(call, TL_DO(call, "empty.memory_format", TL_INTS(call, 0), tl_int(dtype)));
    const tl_tensor *source = tl_arg_tensor(call, 1);
    TL_REQUIRE(call, source->layout.dtype == dtype, "cannot set a %s tensor to a %s one",
               tl_dtype_name(dtype), tl_dtype_name(source->layout.dtype));
    if (call->arg_count == 2) return become(call, call->args[1]);
    TL_REQUIRE(call, tl_is_contiguous(&source->layout), "the source must be contiguous");
    tl_layout dense;
    TL_TRY(tl_arg_shape(call, 3, dtype, &dense));
    tl_value strides = call->args[4];
    if (strides.list->count == 0) strides = tl_make_ints(call, dense.strides, dense.rank);
    tl_value offset = tl_int(tl_wrapping_add(tl_storage_offset(source), tl_arg_int(call, 2)));
    return become(call, TL_DO(call, "as_strided", call->args[1], call->args[3], strides, offset));
}

enum { IN_PLACE = TL_RESHAPES | TL_METADATA_ONLY, REBINDS = TL_RESHAPES | TL_SEES_LAYOUT };

static const tl_op rows[] = {
    {TL_DIRECT("aten::t_(Tensor(a!) self) -> Tensor(a!)", IN_PLACE, in_place), .data = "t"},
    {TL_DIRECT("aten::transpose_(Tensor(a!) self, int dim0, int dim1) -> Tensor(a!)", IN_PLACE,
               in_place),
     .data = "transpose.int"},
    {TL_DIRECT("aten::swapaxes_(Tensor(a!) self, int axis0, int axis1) -> Tensor(a!)", IN_PLACE,
               in_place),
     .data = "transpose.int"},
    {TL_DIRECT("aten::swapdims_(Tensor(a!) self, int dim0, int dim1) -> Tensor(a!)", IN_PLACE,
               in_place),
     .data = "transpose.int"},
    {TL_DIRECT("aten::squeeze_(Tensor(a!) self) -> Tensor(a!)", IN_PLACE, in_place),
     .data = "squeeze"},
    {TL_DIRECT("aten::squeeze_.dim(Tensor(a!) self, int dim) -> Tensor(a!)", IN_PLACE, in_place),
     .data = "squeeze.dim"},
    {TL_DIRECT("aten::squeeze_.dims(Tensor(a!) self, int[] dim) -> Tensor(a!)", IN_PLACE, in_place),
     .data = "squeeze.dims"},
    {TL_DIRECT("aten::unsqueeze_(Tensor(a!) self, int dim) -> Tensor(a!)", IN_PLACE, in_place),
     .data = "unsqueeze"},
    {TL_DIRECT(
         "aten::as_strided_(Tensor(a!) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a!)",
         REBINDS, in_place),
     .data = "as_strided"},
    {TL_DIRECT(
        "aten::resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor(a!)",
        REBINDS, resize)},
    {TL_DIRECT(
        "aten::resize_as_(Tensor(a!) self, Tensor the_template, *, MemoryFormat? memory_format=None) -> Tensor(a!)",
        REBINDS, resize)},
    {TL_DIRECT("aten::set_(Tensor(a!) self) -> Tensor(a!)", REBINDS, set)},
    {TL_DIRECT("aten::set_.source_Tensor(Tensor(a!) self, Tensor source) -> Tensor(a!)",
               REBINDS | TL_MAY_ALIAS, set)},
    {TL_DIRECT(
        "aten::set_.source_Tensor_storage_offset(Tensor(a!) self, Tensor source, SymInt storage_offset, SymInt[] size, SymInt[] stride=[]) -> Tensor(a!)",
        REBINDS | TL_MAY_ALIAS, set)},
    {TL_DIRECT(
         "aten::as_strided_copy(Tensor self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor",
         TL_SEES_LAYOUT, copied),
     .data = "as_strided"},
    {TL_DIRECT("aten::view_copy(Tensor self, SymInt[] size) -> Tensor", TL_PURE, copied),
     .data = "reshape"},
    {TL_DIRECT("aten::view_copy.dtype(Tensor self, ScalarType dtype) -> Tensor", TL_SEES_LAYOUT,
               copied),
     .data = "view.dtype"},
    {TL_DIRECT("aten::view_as_complex_copy(Tensor self) -> Tensor", TL_SEES_LAYOUT, copied),
     .data = "view_as_complex"},
    {TL_DIRECT("aten::alias_copy(Tensor self) -> Tensor", TL_PURE, copied), .data = "alias"},
    {TL_DIRECT("aten::detach_copy(Tensor self) -> Tensor", TL_PURE, copied), .data = "detach"},
    {TL_DIRECT("aten::lift_fresh_copy(Tensor self) -> Tensor", TL_PURE, copied),
     .data = "lift_fresh"},
    {TL_DIRECT("aten::diagonal_copy(Tensor self, int offset=0, int dim1=0, int dim2=1) -> Tensor",
               TL_PURE, copied),
     .data = "diagonal"},
    {TL_DIRECT("aten::expand_copy(Tensor self, SymInt[] size, *, bool implicit=False) -> Tensor",
               TL_PURE, copied),
     .data = "expand"},
    {TL_DIRECT("aten::narrow_copy(Tensor self, int dim, SymInt start, SymInt length) -> Tensor",
               TL_PURE, copied),
     .data = "narrow"},
    {TL_DIRECT("aten::permute_copy(Tensor self, int[] dims) -> Tensor", TL_PURE, copied),
     .data = "permute"},
    {TL_DIRECT("aten::select_copy.int(Tensor self, int dim, SymInt index) -> Tensor", TL_PURE,
               copied),
     .data = "select.int"},
    {TL_DIRECT(
         "aten::slice_copy.Tensor(Tensor self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor",
         TL_PURE, copied),
     .data = "slice.Tensor"},
    {TL_DIRECT("aten::split_copy.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]",
               TL_PURE, copied),
     .data = "split.Tensor"},
    {TL_DIRECT(
         "aten::split_with_sizes_copy(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]",
         TL_PURE, copied),
     .data = "split_with_sizes"},
    {TL_DIRECT("aten::squeeze_copy(Tensor self) -> Tensor", TL_PURE, copied), .data = "squeeze"},
    {TL_DIRECT("aten::squeeze_copy.dim(Tensor self, int dim) -> Tensor", TL_PURE, copied),
     .data = "squeeze.dim"},
    {TL_DIRECT("aten::squeeze_copy.dims(Tensor self, int[] dim) -> Tensor", TL_PURE, copied),
     .data = "squeeze.dims"},
    {TL_DIRECT("aten::t_copy(Tensor self) -> Tensor", TL_PURE, copied), .data = "t"},
    {TL_DIRECT("aten::transpose_copy.int(Tensor self, int dim0, int dim1) -> Tensor", TL_PURE,
               copied),
     .data = "transpose.int"},
    {TL_DIRECT("aten::unbind_copy.int(Tensor self, int dim=0) -> Tensor[]", TL_PURE, copied),
     .data = "unbind.int"},
    {TL_DIRECT("aten::unfold_copy(Tensor self, int dimension, int size, int step) -> Tensor",
               TL_PURE, copied),
     .data = "unfold"},
    {TL_DIRECT("aten::unsqueeze_copy(Tensor self, int dim) -> Tensor", TL_PURE, copied),
     .data = "unsqueeze"},
    {TL_DIRECT("aten::view_as_real_copy(Tensor self) -> Tensor", TL_PURE, copied),
     .data = "view_as_real"},
    {TL_DIRECT("aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
               TL_PURE, scattered),
     .data = "select.int"},
    {TL_DIRECT(
         "aten::slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor",
         TL_PURE, scattered),
     .data = "slice.Tensor"},
    {TL_DIRECT(
         "aten::diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor",
         TL_PURE, scattered),
     .data = "diagonal"},
    {TL_DIRECT(
         "aten::as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor",
         TL_SEES_LAYOUT, scattered),
     .data = "as_strided"},
    {TL_DIRECT("aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor", TL_PURE,
               overwritten)},
};
TL_OPERATORS(view_forms, rows);
