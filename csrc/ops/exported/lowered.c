/* Operators that no model calls by name: PyTorch lowers others to them when it exports, decomposes
 * or functionalizes a graph. Each is composed of the operator that it came from. */
#include <math.h>

#include "dispatch/compose.h"

/* The row's data names an operator with the same arguments. */
static tl_status forward_call(tl_call *call) {
    return tl_return(call, tl_do(call, call->op->data, call->args, call->arg_count));
}

/* The same, for one that writes its first argument. */
static tl_status forward_on_copy(tl_call *call) {
    enum { MOST_ARGS = 4 };
    tl_value args[MOST_ARGS] = {TL_DO(call, "clone", call->args[0])};
    for (int i = 1; i < call->arg_count; i++) args[i] = call->args[i];
    return tl_return(call, tl_do(call, call->op->data, args, call->arg_count));
}

/* The row's data names the norm that updates its running statistics. These return them instead. */
static tl_status functional_batch_norm(tl_call *call) {
    enum { MEAN = 3, VARIANCE, MOST_ARGS = 8 };
    tl_value args[MOST_ARGS];
    for (int i = 0; i < call->arg_count; i++)
        args[i] = i == MEAN || i == VARIANCE ? TL_DO(call, "clone", call->args[i]) : call->args[i];
    tl_value results = tl_do(call, call->op->data, args, call->arg_count);
    for (int i = 0, own = call->result_count - 2; i < call->result_count; i++)
        call->results[i] = tl_retain(i < own ? tl_item(call, results, i) : args[MEAN + i - own]);
    return call->status;
}

/* Here no padding is spelled -1. */
static tl_status embedding_bag(tl_call *call) {
    enum { PADDING = 8 };
    tl_value args[PADDING + 1];
    for (int i = 0; i <= PADDING; i++) args[i] = call->args[i];
    if (args[PADDING].i < 0) args[PADDING] = tl_none();
    return tl_return_items(call, tl_do(call, "embedding_bag.padding_idx", args, PADDING + 1));
}

/* Each operand gains dims at the places that its list names, and their product is summed. */
static tl_status trilinear(tl_call *call) {
    enum { OPERANDS = 3, SUMMED = 2 * OPERANDS };
    int64_t rank = tl_arg_layout(call, 0)->rank + tl_arg_list(call, OPERANDS)->count;
    TL_TRY(tl_check_rank(rank, call->err));
    tl_value product = tl_none();
    for (int i = 0; i < OPERANDS; i++) {
        uint32_t added;
        TL_TRY(tl_arg_dim_set(call, OPERANDS + i, (int)rank, &added));
        tl_value operand = call->args[i];
        for (int d = 0; d < rank; d++)
            if (added >> d & 1) operand = TL_DO(call, "unsqueeze", operand, tl_int(d));
        product = i == 0 ? operand : TL_DO(call, "mul.Tensor", product, operand);
    }
    if (tl_arg_list(call, SUMMED)->count == 0) return tl_return(call, product);
    return tl_return(call, TL_DO(call, "sum.dim_IntList", product, call->args[SUMMED]));
}

/* The inverse of unfold, by which a functional graph writes to such a view. Overlaps add up. */
static tl_status fold_windows(tl_call *call) {
    enum { WINDOWS, SIZES, DIM, SIZE, STEP };
    const tl_value *args = call->args;
    tl_value whole = TL_DO(call, "new_zeros", args[WINDOWS], args[SIZES]);
    tl_value windows = TL_DO(call, "unfold", whole, args[DIM], args[SIZE], args[STEP]);
    for (int64_t i = 0;
         i < args[SIZE].i && call->status == TL_OK && tl_numel(&windows.tensor->layout); i++) {
        size_t mark = tl_mark(call);
        TL_DO(call, "add_.Tensor", TL_DO(call, "select.int", windows, tl_int(-1), tl_int(i)),
              TL_DO(call, "select.int", args[WINDOWS], tl_int(-1), tl_int(i)));
        tl_release_to_mark(call, mark);
    }
    return tl_return(call, whole);
}

/* Ours, for what the exported graph does with Python's numbers. */

static tl_status wrap_number(tl_call *call) {
    return tl_return(call, tl_wrap_number(call, call->args[0]));
}

static tl_status whole_power(tl_call *call) {
    int64_t base = tl_arg_int(call, 0), power = 1, exponent = tl_arg_int(call, 1);
    bool fits = exponent >= 0;
    for (; fits && exponent > 0; exponent >>= 1)
        fits = (exponent % 2 == 0 || tl_checked_mul(power, base, &power)) &&
               (exponent == 1 || tl_checked_mul(base, base, &base));
    if (!fits) return tl_refuse(call, "this power is no 64-bit integer");
    return tl_return(call, tl_int(power));
}

static tl_status binary_logarithm(tl_call *call) {
    TL_REQUIRE(call, !(tl_arg_float(call, 0) <= 0), "math domain error");
    return tl_return(call, tl_float(log2(tl_arg_float(call, 0))));
}

/* 1 if a tensor of these sizes, and then these strides, would be dense; otherwise 0. */
static tl_status is_dense(tl_call *call) {
    tl_ints numbers;
    TL_TRY(tl_arg_ints(call, 0, &numbers));
    tl_layout layout = {.rank = numbers.count / 2};
    for (int d = 0; d < layout.rank; d++) {
        layout.sizes[d] = numbers.at[d];
        layout.strides[d] = numbers.at[layout.rank + d];
        TL_REQUIRE(call, layout.strides[d] >= 0, "a stride is negative");
    }
    TL_TRY(tl_check_sizes(&layout, call->err));
    return tl_return(call, tl_int(tl_is_dense(&layout)));
}

/* copy_, for a source that may be the destination already, or overlap it in any way. */
static tl_status write_back(tl_call *call) {
    tl_value source = call->args[1];
    const tl_tensor *destination = tl_arg_tensor(call, 0);
    if (destination->layout.dtype == source.tensor->layout.dtype &&
        tl_same_elements(destination, source.tensor))
        return tl_return(call, call->args[0]);
    if (tl_may_overlap(destination, source.tensor)) source = TL_DO(call, "clone", source);
    return tl_return(call, TL_DO(call, "copy_", call->args[0], source));
}

#define LAYOUT_QUERY (TL_METADATA_ONLY | TL_SEES_LAYOUT)
#define NORM_HEAD                                                                                  \
    "(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, "
#define NORM_TAIL "Tensor, Tensor, Tensor, Tensor running_mean_out, Tensor running_var_out)"

static const tl_op rows[] = {
    {TL_DIRECT("aten::sym_stride.int(Tensor self, int dim) -> SymInt", LAYOUT_QUERY, forward_call),
     .data = "stride.int"},
    {TL_DIRECT("aten::sym_storage_offset(Tensor self) -> SymInt", LAYOUT_QUERY, forward_call),
     .data = "storage_offset"},
    {TL_DIRECT("aten::sym_is_contiguous(Tensor self, MemoryFormat memory_format=0) -> SymBool",
               LAYOUT_QUERY, forward_call),
     .data = "is_contiguous.memory_format"},
    {TL_DIRECT("aten::_pdist_forward(Tensor self, float p=2.) -> Tensor", TL_PURE, forward_call),
     .data = "pdist"},
    {TL_DIRECT("aten::_is_all_true(Tensor self) -> Tensor", TL_PURE, forward_call), .data = "all"},
    {TL_DIRECT("aten::_is_any_true(Tensor self) -> Tensor", TL_PURE, forward_call), .data = "any"},
    {TL_DIRECT("aten::_conj_copy(Tensor self) -> Tensor", TL_PURE, forward_call),
     .data = "_conj_physical"},
    {TL_DIRECT(
         "aten::resize(Tensor self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor",
         TL_SEES_LAYOUT, forward_on_copy),
     .data = "resize_"},
    {TL_DIRECT(
         "aten::embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> Tensor",
         TL_PURE, forward_on_copy),
     .data = "embedding_renorm_"},
    {TL_DIRECT("aten::_native_batch_norm_legit_functional" NORM_HEAD
               "bool training, float momentum, float eps) -> (" NORM_TAIL,
               TL_PURE, functional_batch_norm),
     .data = "_native_batch_norm_legit"},
    {TL_DIRECT("aten::_batch_norm_with_update_functional" NORM_HEAD
               "float momentum, float eps) -> (Tensor, " NORM_TAIL,
               TL_PURE, functional_batch_norm),
     .data = "_batch_norm_with_update"},
    {TL_DIRECT(
        "aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
        TL_PURE, embedding_bag)},
    {TL_DIRECT("aten::_euclidean_dist(Tensor x1, Tensor x2) -> Tensor", TL_PURE, forward_call),
     .data = "cdist"},
    {TL_DIRECT("aten::_reshape_alias(Tensor(a) self, SymInt[] size, SymInt[] stride) -> Tensor(a)",
               LAYOUT_QUERY, forward_call),
     .data = "as_strided"},
    {TL_DIRECT(
        "aten::_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] sumdim, int unroll_dim=1) -> Tensor",
        TL_PURE, trilinear)},
    {TL_DIRECT(
        "aten::unfold_backward(Tensor grad_in, SymInt[] input_sizes, int dim, int size, int step) -> Tensor",
        TL_PURE, fold_windows)},
    {TL_DIRECT("prims::convert_element_type(Tensor a, ScalarType dtype) -> Tensor", TL_PURE,
               forward_call),
     .data = "_to_copy"},
    {TL_DIRECT("tl::wrap_number(Scalar number) -> Tensor", TL_NEVER_RAISES, wrap_number)},
    {TL_DIRECT("tl::whole_power(int base, int exponent) -> int", TL_PURE, whole_power)},
    {TL_DIRECT("tl::log2(float x) -> float", TL_PURE, binary_logarithm)},
    {TL_DIRECT("tl::is_dense(int[] sizes_and_strides) -> int", TL_PURE, is_dense)},
    {TL_DIRECT("tl::write_back(Tensor(a!) self, Tensor source) -> Tensor(a!)", TL_PURE,
               write_back)},
};
TL_OPERATORS(lowered, rows);
