/* Small operators that PyTorch's own Python code calls, and that so find their way into scripts. */
#include "dispatch/compose.h"

static tl_status dim_arange(tl_call *call) {
    return tl_return(call,
                     TL_DO(call, "arange", TL_DO(call, "size.int", call->args[0], call->args[1])));
}

static tl_status list_to_tensor(tl_call *call) {
    return tl_return(call, TL_DO(call, "tensor", call->args[0], tl_int(TL_INT32)));
}

/* The last argument is a vector of this dtype. */
static tl_status read_ints(tl_call *call, tl_dtype dtype, tl_value *list) {
    const tl_tensor *vector = tl_arg_tensor(call, call->arg_count - 1);
    TL_REQUIRE(call, vector->layout.dtype == dtype && vector->layout.rank == 1,
               "expected a vector of %s", tl_dtype_name(dtype));
    TL_TRY(tl_contiguous_as(call, vector, TL_INT64, &vector));
    *list = tl_make_ints(call, (const int64_t *)vector->data, vector->layout.sizes[0]);
    return call->status;
}

static tl_status tensor_to_list(tl_call *call) {
    tl_value list;
    TL_TRY(read_ints(call, TL_INT32, &list));
    return tl_return(call, list);
}

static tl_status reshape_from_tensor(tl_call *call) {
    tl_value sizes;
    TL_TRY(read_ints(call, TL_INT64, &sizes));
    return tl_return(call, TL_DO(call, "reshape", call->args[0], sizes));
}

static tl_status pack_sequence(tl_call *call) {
    return tl_return_items(call, tl_make_tuple(call, call->args, call->arg_count));
}

static tl_status int_mm(tl_call *call) {
    TL_REQUIRE(call,
               tl_dtype_size(tl_arg_layout(call, 0)->dtype) == 1 &&
                   tl_arg_layout(call, 0)->dtype != TL_BOOL &&
                   tl_arg_layout(call, 1)->dtype == TL_INT8,
               "expected int8 matrices");
    return tl_return(call, TL_DO(call, "mm", tl_cast(call, call->args[0], TL_INT32),
                                 tl_cast(call, call->args[1], TL_INT32)));
}

static const tl_op rows[] = {
    {TL_DIRECT("aten::_dim_arange(Tensor like, int dim) -> Tensor", TL_PURE, dim_arange)},
    {TL_DIRECT("aten::_list_to_tensor(int[] self) -> Tensor", TL_PURE, list_to_tensor)},
    {TL_DIRECT("aten::_tensor_to_list(Tensor self) -> int[]", TL_DATA_DEPENDENT, tensor_to_list)},
    {TL_DIRECT("aten::_reshape_from_tensor(Tensor self, Tensor shape) -> Tensor",
               TL_DATA_DEPENDENT | TL_MAY_ALIAS | TL_SEES_LAYOUT, reshape_from_tensor)},
    {TL_DIRECT(
        "aten::_pack_sequence(Tensor output, Tensor batch_sizes, Tensor? sorted_indices, Tensor? unsorted_indices) -> (Tensor, Tensor, Tensor?, Tensor?)",
        TL_MAY_ALIAS | TL_METADATA_ONLY, pack_sequence)},
    {TL_DIRECT("aten::_int_mm(Tensor self, Tensor mat2) -> Tensor", TL_PURE, int_mm)},
};
TL_OPERATORS(helpers, rows);
