/* Questions about a tensor's metadata, and about dtypes. */
#include "dispatch/op.h"
#include "values/promotion.h"

static tl_status answer(tl_call *call, tl_value value) {
    call->results[0] = value;
    return TL_OK;
}

enum { SIZES, STRIDES };

static const int64_t *entries(const tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    return call->op->variant == SIZES ? self->sizes : self->strides;
}

static tl_status all_entries(tl_call *call) {
    return tl_int_list_new(entries(call), tl_arg_layout(call, 0)->rank, call->results, call->err);
}

static tl_status one_entry(tl_call *call) {
    int rank = tl_arg_layout(call, 0)->rank;
    int64_t dim = tl_arg_int(call, 1);
    TL_REQUIRE(call, dim >= -rank && dim < rank, "dim %lld is out of range for a %d-d tensor",
               (long long)dim, rank);
    return answer(call, tl_int(entries(call)[dim < 0 ? dim + rank : dim]));
}

static tl_status length(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    TL_REQUIRE(call, self->rank > 0, "len() of a 0-d tensor");
    return answer(call, tl_int(self->sizes[0]));
}

static tl_status rank(tl_call *call) { return answer(call, tl_int(tl_arg_layout(call, 0)->rank)); }

static tl_status numel(tl_call *call) {
    return answer(call, tl_int(tl_numel(tl_arg_layout(call, 0))));
}

static tl_status storage_offset(tl_call *call) {
    return answer(call, tl_int(tl_storage_offset(tl_arg_tensor(call, 0))));
}

static tl_dtype own_dtype(const tl_call *call) { return tl_arg_layout(call, 0)->dtype; }

static tl_status dtype(tl_call *call) { return answer(call, tl_int(own_dtype(call))); }

static tl_status element_size(tl_call *call) {
    return answer(call, tl_int(tl_dtype_size(own_dtype(call))));
}

static tl_status byte_count(tl_call *call) {
    int64_t count = tl_numel(tl_arg_layout(call, 0));
    return answer(call, tl_int(tl_wrapping_mul(count, tl_dtype_size(own_dtype(call)))));
}

static tl_status is_floating_point(tl_call *call) {
    return answer(call, tl_bool(tl_dtype_is_float(own_dtype(call))));
}

static tl_status is_complex(tl_call *call) {
    return answer(call, tl_bool(tl_dtype_is_complex(own_dtype(call))));
}

static tl_status is_signed(tl_call *call) {
    return answer(call,
                  tl_bool(!tl_dtype_is_unsigned(own_dtype(call)) && own_dtype(call) != TL_BOOL));
}

static tl_status is_contiguous(tl_call *call) {
    int64_t format = call->arg_count > 1 ? tl_arg_int(call, 1) : TL_CONTIGUOUS_FORMAT;
    if (format != TL_CHANNELS_LAST && format != TL_CHANNELS_LAST_3D) format = TL_CONTIGUOUS_FORMAT;
    return answer(call,
                  tl_bool(tl_is_contiguous_as(tl_arg_layout(call, 0), (tl_memory_format)format)));
}

static tl_status is_dense(tl_call *call) {
    return answer(call, tl_bool(tl_is_dense(tl_arg_layout(call, 0))));
}

static tl_status is_same_size(tl_call *call) {
    return answer(call, tl_bool(tl_same_shape(tl_arg_layout(call, 0), tl_arg_layout(call, 1))));
}

static tl_status is_set_to(tl_call *call) {
    const tl_tensor *a = tl_arg_tensor(call, 0), *b = tl_arg_tensor(call, 1);
    return answer(call, tl_bool(a->data == b->data && tl_same_layout(&a->layout, &b->layout)));
}

static tl_status answer_dtype(tl_call *call, tl_dtype result) {
    TL_TRY(tl_check_promoted(result, call->err));
    return answer(call, tl_int(result));
}

static tl_status result_type(tl_call *call) {
    return answer_dtype(call, tl_result_dtype(call->args, 2));
}

enum { PROMOTE_TYPES, CAN_CAST };

static tl_status compare_dtypes(tl_call *call) {
    tl_dtype a, b;
    TL_TRY(tl_arg_dtype(call, 0, TL_FLOAT32, &a));
    TL_TRY(tl_arg_dtype(call, 1, TL_FLOAT32, &b));
    if (call->op->variant == CAN_CAST) return answer(call, tl_bool(tl_can_cast(a, b)));
    return answer_dtype(call, tl_promote_dtypes(a, b));
}

enum { QUERY = TL_METADATA_ONLY | TL_NEVER_RAISES, LAYOUT_QUERY = QUERY | TL_SEES_LAYOUT };

static const tl_op rows[] = {
    {TL_DIRECT("aten::size(Tensor self) -> int[]", QUERY, all_entries), .variant = SIZES,
     TL_ROLE(TL_ROLE_SIZES)},
    {TL_DIRECT("aten::size.int(Tensor self, int dim) -> int", TL_METADATA_ONLY, one_entry),
     .variant = SIZES, TL_ROLE(TL_ROLE_SIZE)},
    {TL_DIRECT("aten::sym_size(Tensor self) -> SymInt[]", QUERY, all_entries), .variant = SIZES,
     TL_ROLE(TL_ROLE_SIZES)},
    {TL_DIRECT("aten::sym_size.int(Tensor self, int dim) -> SymInt", TL_METADATA_ONLY, one_entry),
     .variant = SIZES, TL_ROLE(TL_ROLE_SIZE)},
    {TL_DIRECT("aten::stride(Tensor self) -> int[]", LAYOUT_QUERY, all_entries),
     .variant = STRIDES},
    {TL_DIRECT("aten::stride.int(Tensor self, int dim) -> int", TL_METADATA_ONLY | TL_SEES_LAYOUT,
               one_entry),
     .variant = STRIDES},
    {TL_DIRECT("aten::len.Tensor(Tensor t) -> int", TL_METADATA_ONLY, length)},
    {TL_DIRECT("aten::dim(Tensor self) -> int", QUERY, rank)},
    {TL_DIRECT("aten::numel(Tensor self) -> int", QUERY, numel), TL_ROLE(TL_ROLE_NUMEL)},
    {TL_DIRECT("aten::sym_numel(Tensor self) -> SymInt", QUERY, numel), TL_ROLE(TL_ROLE_NUMEL)},
    {TL_DIRECT("aten::storage_offset(Tensor self) -> int", LAYOUT_QUERY, storage_offset)},
    {TL_DIRECT("prim::dtype(Tensor a) -> int", QUERY, dtype)},
    {TL_DIRECT("aten::element_size(Tensor self) -> int", QUERY, element_size)},
    {TL_DIRECT("prim::itemsize(Tensor a) -> int", QUERY, element_size)},
    {TL_DIRECT("prim::nbytes(Tensor a) -> int", QUERY, byte_count)},
    {TL_DIRECT("aten::is_floating_point(Tensor self) -> bool", QUERY, is_floating_point)},
    {TL_DIRECT("aten::is_complex(Tensor self) -> bool", QUERY, is_complex)},
    {TL_DIRECT("aten::is_signed(Tensor self) -> bool", QUERY, is_signed)},
    {TL_DIRECT("aten::is_contiguous(Tensor self) -> bool", LAYOUT_QUERY, is_contiguous)},
    {TL_DIRECT("aten::is_contiguous.memory_format(Tensor self, MemoryFormat memory_format) -> bool",
               LAYOUT_QUERY, is_contiguous)},
    {TL_DIRECT("aten::is_non_overlapping_and_dense(Tensor self) -> bool", LAYOUT_QUERY, is_dense)},
    {TL_DIRECT("aten::is_same_size(Tensor self, Tensor other) -> bool", QUERY, is_same_size)},
    {TL_DIRECT("aten::is_set_to(Tensor self, Tensor tensor) -> bool",
               LAYOUT_QUERY | TL_SEES_IDENTITY, is_set_to)},
    {TL_DIRECT("aten::result_type.Tensor(Tensor tensor, Tensor other) -> ScalarType",
               TL_METADATA_ONLY, result_type)},
    {TL_DIRECT("aten::result_type.Scalar(Tensor tensor, Scalar other) -> ScalarType",
               TL_METADATA_ONLY, result_type)},
    {TL_DIRECT("aten::result_type.Scalar_Tensor(Scalar scalar, Tensor tensor) -> ScalarType",
               TL_METADATA_ONLY, result_type)},
    {TL_DIRECT("aten::result_type.Scalar_Scalar(Scalar scalar1, Scalar scalar2) -> ScalarType",
               TL_METADATA_ONLY, result_type)},
    {TL_DIRECT("aten::promote_types(ScalarType type1, ScalarType type2) -> ScalarType", TL_PURE,
               compare_dtypes),
     .variant = PROMOTE_TYPES},
    {TL_DIRECT("aten::can_cast(ScalarType from_, ScalarType to) -> bool", TL_PURE, compare_dtypes),
     .variant = CAN_CAST},
};
TL_OPERATORS(tensor_queries, rows);
