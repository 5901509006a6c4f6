/* Tensors to numbers and lists, and back. */
#include "dispatch/compose.h"
#include "dispatch/exec.h"
#include "ops/shape/copies.h"
#include "ops/shape/geometry.h"

static tl_status only_element(tl_call *call, tl_value *number) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    int64_t count = tl_numel(&self->layout);
    TL_REQUIRE(call, count == 1, "a tensor with %lld elements cannot be converted to a number",
               (long long)count);
    return tl_load_number(self->layout.dtype, self->data, number, call->err);
}

static bool is_nonzero(tl_value number) {
    return tl_number_as_float(number) != 0 || tl_number_imag(number) != 0;
}

/* The variant is the result's tag; TL_TAG_NONE keeps the element's. */
static tl_status item(tl_call *call) {
    TL_TRY(only_element(call, call->results));
    tl_value number = call->results[0], converted;
    tl_tag tag = (tl_tag)call->op->variant;
    if (tag == TL_TAG_NONE || tag == number.tag) return TL_OK;
    if (tag == TL_TAG_BOOL) {
        converted = tl_bool(is_nonzero(number));
    } else if (tag == TL_TAG_COMPLEX) {
        TL_TRY(tl_complex_new(tl_number_as_float(number), 0, &converted, call->err));
    } else {
        TL_TRY(tl_check_number_fits(tag == TL_TAG_INT ? TL_INT64 : TL_FLOAT64, number, call->err));
        converted = tag == TL_TAG_INT ? tl_int(tl_number_as_int(number))
                                      : tl_float(tl_number_as_float(number));
    }
    tl_release(number);
    call->results[0] = converted;
    return TL_OK;
}

static tl_status implicit_item(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    TL_REQUIRE(call, self->rank == 0, "only a 0-d tensor can stand for a number");
    TL_REQUIRE(call, call->op->variant != TL_TAG_INT || tl_dtype_is_integer(self->dtype),
               "a %s tensor cannot stand for an int", tl_dtype_name(self->dtype));
    return item(call);
}

/* On failure `out` holds what has been built, for the caller to release. */
static tl_status nested_list(const tl_layout *layout, const char *data, int dim, tl_value *out,
                             tl_error *err) {
    if (dim == layout->rank) return tl_load_number(layout->dtype, data, out, err);
    TL_TRY(tl_list_new(layout->sizes[dim], out, err));
    for (int64_t i = 0; i < layout->sizes[dim]; i++)
        TL_TRY(nested_list(layout, tl_address_along(layout, data, dim, i), dim + 1,
                           &out->list->items[i], err));
    return TL_OK;
}

/* The arguments are the tensor, then the depth and the item type that the script annotated. */
static tl_status tolist(tl_call *call) {
    enum { INTS, FLOATS, BOOLS, COMPLEXES };
    TL_REQUIRE(call,
               call->arg_count == 3 && call->result_count == 1 && tl_is_tensor(call->args[0]) &&
                   call->args[1].tag == TL_TAG_INT && call->args[2].tag == TL_TAG_INT,
               "expected a tensor and two ints");
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_dtype dtype = self->layout.dtype;
    int64_t type = tl_arg_int(call, 2);
    TL_REQUIRE(call,
               (type == INTS && dtype == TL_INT64) ||
                   (type == FLOATS && (dtype == TL_FLOAT32 || dtype == TL_FLOAT64)) ||
                   (type == BOOLS && dtype == TL_BOOL) ||
                   (type == COMPLEXES && tl_dtype_is_complex(dtype)),
               "the annotated item type does not fit a %s tensor", tl_dtype_name(dtype));
    TL_REQUIRE(call, tl_arg_int(call, 1) == self->layout.rank,
               "the annotated list has %lld levels, but the tensor has %d dims",
               (long long)tl_arg_int(call, 1), self->layout.rank);
    return nested_list(&self->layout, self->data, 0, call->results, call->err);
}

static tl_status return_0d(tl_call *call, tl_dtype dtype, tl_value number) {
    tl_layout layout;
    layout.dtype = dtype;
    layout.rank = 0;
    tl_tensor *result;
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    if (!call->exec->dry) tl_store_number(dtype, result->data, number);
    return TL_OK;
}

static tl_status number_to_tensor(tl_call *call) {
    return return_0d(call, tl_number_dtype(call->args[0]), call->args[0]);
}

static tl_status scalar_tensor(tl_call *call) {
    tl_dtype dtype;
    TL_TRY(tl_arg_tensor_options(call, 1, TL_FLOAT32, &dtype));
    TL_TRY(tl_check_number_fits(dtype, call->args[0], call->err));
    return return_0d(call, dtype, call->args[0]);
}

static tl_status store_nested(tl_call *call, tl_value data, const tl_layout *layout, int dim,
                              char *to) {
    if (dim == layout->rank) {
        TL_REQUIRE(call, tl_is_number(data), "expected a number, but got %s",
                   tl_tag_name(data.tag));
        tl_store_number(layout->dtype, to, data);
        return TL_OK;
    }
    TL_REQUIRE(call, data.tag == TL_TAG_LIST && data.list->count == layout->sizes[dim],
               "expected a list of length %lld at dim %d", (long long)layout->sizes[dim], dim);
    for (int64_t i = 0; i < data.list->count; i++)
        TL_TRY(store_nested(call, data.list->items[i], layout, dim + 1,
                            tl_address_along(layout, to, dim, i)));
    return TL_OK;
}

/* TorchScript stores the numbers in their default dtype first, so floats pass through float32
 * whatever dtype is asked for. */
static tl_status tensor_from_data(tl_call *call) {
    tl_value first = call->args[0];
    tl_layout layout;
    for (layout.rank = 0; first.tag == TL_TAG_LIST; layout.rank++) {
        TL_TRY(tl_check_rank(layout.rank + 1, call->err));
        layout.sizes[layout.rank] = first.list->count;
        first = first.list->count ? first.list->items[0] : tl_float(0);
    }
    TL_REQUIRE(call, tl_is_number(first) && (first.tag != TL_TAG_COMPLEX || layout.rank == 0),
               "cannot make a tensor from a list of %s", tl_tag_name(first.tag));
    layout.dtype = first.tag == TL_TAG_FLOAT ? TL_FLOAT32 : tl_number_dtype(first);
    if (first.tag == TL_TAG_COMPLEX) layout.dtype = TL_COMPLEX64;
    tl_set_contiguous(&layout);
    tl_dtype dtype;
    TL_TRY(tl_arg_dtype(call, 1, layout.dtype, &dtype));
    TL_TRY(tl_check_device(call, 2));
    tl_value stored = tl_make_tensor(call, &layout);
    TL_TRY(call->status);
    if (!call->exec->dry)
        TL_TRY(store_nested(call, call->args[0], &layout, 0, stored.tensor->data));
    return tl_return_converted(call, stored.tensor, dtype, false, TL_PRESERVE_FORMAT);
}

static tl_status shape_as_tensor(tl_call *call) {
    tl_value sizes = tl_sizes_of(call, tl_arg_layout(call, 0));
    return tl_return(call, TL_DO(call, "tensor", sizes, tl_int(TL_INT64)));
}

static tl_status return_whether_all(tl_call *call, tl_value flags) {
    return tl_return(call, TL_DO(call, "Bool.Tensor", TL_DO(call, "all", flags)));
}

static tl_status equal(tl_call *call) {
    if (!tl_same_shape(tl_arg_layout(call, 0), tl_arg_layout(call, 1)))
        return tl_return(call, tl_bool(false));
    return return_whether_all(call, tl_do(call, "eq.Tensor", call->args, 2));
}

static tl_status allclose(tl_call *call) {
    return return_whether_all(call, tl_do(call, "isclose", call->args, call->arg_count));
}

static const tl_op rows[] = {
    {TL_DIRECT("aten::item(Tensor self) -> Scalar", TL_DATA_DEPENDENT, item)},
    {TL_DIRECT("aten::_local_scalar_dense(Tensor self) -> Scalar", TL_DATA_DEPENDENT, item)},
    {TL_DIRECT("aten::Int.Tensor(Tensor a) -> int", TL_DATA_DEPENDENT, item),
     .variant = TL_TAG_INT},
    {TL_DIRECT("aten::Float.Tensor(Tensor a) -> float", TL_DATA_DEPENDENT, item),
     .variant = TL_TAG_FLOAT},
    {TL_DIRECT("aten::Bool.Tensor(Tensor a) -> bool", TL_DATA_DEPENDENT, item),
     .variant = TL_TAG_BOOL},
    {TL_DIRECT("aten::is_nonzero(Tensor self) -> bool", TL_DATA_DEPENDENT, item),
     .variant = TL_TAG_BOOL},
    {TL_DIRECT("aten::ScalarImplicit(Tensor a) -> Scalar", TL_DATA_DEPENDENT, implicit_item)},
    {TL_DIRECT("aten::IntImplicit(Tensor a) -> int", TL_DATA_DEPENDENT, implicit_item),
     .variant = TL_TAG_INT},
    {TL_DIRECT("aten::FloatImplicit(Tensor a) -> float", TL_DATA_DEPENDENT, implicit_item),
     .variant = TL_TAG_FLOAT},
    {TL_DIRECT("aten::ComplexImplicit(Tensor a) -> complex", TL_DATA_DEPENDENT, implicit_item),
     .variant = TL_TAG_COMPLEX},
    {TL_DIRECT("prim::tolist(...) -> ...", TL_DATA_DEPENDENT, tolist)},
    {TL_DIRECT("aten::equal(Tensor self, Tensor other) -> bool", TL_DATA_DEPENDENT, equal)},
    {TL_DIRECT(
        "aten::allclose(Tensor self, Tensor other, float rtol=1.0000000000000001e-05, float atol=1e-08, bool equal_nan=False) -> bool",
        TL_DATA_DEPENDENT, allclose)},
    {TL_DIRECT("prim::NumToTensor.Scalar(Scalar a) -> Tensor", TL_NEVER_RAISES, number_to_tensor),
     TL_FACTS(TL_FIXED_RANK, TL_UNKNOWN_DTYPE, .dims = 0)},
    {TL_DIRECT("prim::NumToTensor.bool(bool a) -> Tensor", TL_NEVER_RAISES, number_to_tensor),
     TL_FACTS(TL_FIXED_RANK, TL_UNKNOWN_DTYPE, .dims = 0)},
    {TL_DIRECT(
        "aten::scalar_tensor(Scalar s, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
        TL_PURE, scalar_tensor)},
    {TL_DIRECT(
        "aten::tensor(t[] data, *, ScalarType? dtype=None, Device? device=None, bool requires_grad=False) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::tensor.bool(bool t, *, ScalarType? dtype=None, Device? device=None, bool requires_grad=False) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::tensor.int(int t, *, ScalarType? dtype=None, Device? device=None, bool requires_grad=False) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::tensor.float(float t, *, ScalarType? dtype=None, Device? device=None, bool requires_grad=False) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::tensor.complex(complex t, *, ScalarType? dtype=None, Device? device=None, bool requires_grad=False) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::as_tensor.list(t[] data, *, ScalarType? dtype=None, Device? device=None) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::as_tensor.bool(bool t, *, ScalarType? dtype=None, Device? device=None) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::as_tensor.int(int t, *, ScalarType? dtype=None, Device? device=None) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::as_tensor.float(float t, *, ScalarType? dtype=None, Device? device=None) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT(
        "aten::as_tensor.complex(complex t, *, ScalarType? dtype=None, Device? device=None) -> Tensor",
        TL_PURE, tensor_from_data)},
    {TL_DIRECT("aten::_shape_as_tensor(Tensor self) -> Tensor", TL_PURE, shape_as_tensor)},
};
TL_OPERATORS(tensor_numbers, rows);
