/* Looking rows up in a table, and the encodings that go with it. */
#include "ops/compose.h"
#include "ops/indexing/selection.h"
#include "ops/shape/geometry.h"

static tl_status embedding(tl_call *call) {
    const tl_tensor *weight = tl_arg_tensor(call, 0), *index = tl_arg_tensor(call, 1);
    TL_REQUIRE(call, weight->layout.rank == 2, "the weight must be 2-d");
    TL_TRY(tl_check_index_dtype(call, index));
    TL_TRY(tl_check_rank(index->layout.rank + 1, call->err));
    int64_t *offsets;
    TL_TRY(tl_index_offsets(call, index, &weight->layout, 0, TL_REJECT_NEGATIVE, &offsets));
    tl_selection selection;
    tl_begin_selection(&selection, weight);
    tl_add_table_dims(&selection, &index->layout);
    tl_add_selection_dim(&selection, weight->layout.sizes[1], weight->layout.strides[1], 0);
    selection.offsets = offsets;
    tl_layout layout;
    tl_tensor *result;
    tl_contiguous_layout(&layout, weight->layout.dtype, selection.layout.rank,
                         selection.layout.sizes);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    tl_read_selection(&selection, &layout, result->data);
    return TL_OK;
}

/* A row that is named twice is written twice, with the same values. */
static tl_status embedding_renorm(tl_call *call) {
    tl_value weight = call->args[0], limit = call->args[2];
    TL_REQUIRE(call, weight.tensor->layout.rank == 2, "the weight must be 2-d");
    TL_TRY(tl_check_index_dtype(call, tl_arg_tensor(call, 1)));
    tl_value index = TL_LIST(call, TL_DO(call, "ravel", call->args[1]));
    tl_value chosen = TL_DO(call, "index.Tensor", weight, index);
    tl_value norms =
        TL_DO(call, "linalg_vector_norm", chosen, call->args[3], TL_INTS(call, 1), tl_bool(true));
    tl_value scales =
        TL_DO(call, "mul.Scalar",
              TL_DO(call, "reciprocal", TL_DO(call, "add.Scalar", norms, tl_float(1e-7))), limit);
    scales =
        TL_DO(call, "where.ScalarOther", TL_DO(call, "gt.Scalar", norms, limit), scales, tl_int(1));
    return tl_return(
        call, TL_DO(call, "index_put_", weight, index, TL_DO(call, "mul.Tensor", chosen, scales)));
}

enum { WEIGHT, INDICES, OFFSETS, MODE = 4, SAMPLE_WEIGHTS = 6, INCLUDE_LAST_OFFSET, PADDING_INDEX };
enum { SUM, MEAN, MAX };

/* The bag of each index. Those after the last bag's end get the number of bags. */
static tl_status assign_bags(tl_call *call, int64_t count, int64_t *bag_count, tl_value *bags) {
    const tl_tensor *offsets = tl_arg_tensor(call, OFFSETS);
    TL_TRY(tl_check_index_dtype(call, offsets));
    TL_REQUIRE(call, offsets->layout.rank == 1, "the offsets must be 1-d");
    TL_TRY(tl_contiguous_as(call, offsets, TL_INT64, &offsets));
    int64_t given = offsets->layout.sizes[0];
    *bag_count = given - tl_arg_bool(call, INCLUDE_LAST_OFFSET);
    TL_REQUIRE(call, *bag_count >= 0, "include_last_offset needs at least one offset");
    *bags = TL_DO(call, "full", TL_INTS(call, count), tl_int(*bag_count));
    TL_TRY(call->status);
    const int64_t *starts = (const int64_t *)offsets->data;
    for (int64_t bag = 0, at = 0; bag < *bag_count; bag++) {
        int64_t end = bag + 1 < given ? starts[bag + 1] : count;
        TL_REQUIRE(call, starts[bag] == at && end >= at && end <= count,
                   "the offsets must rise from 0 to at most the number of indices");
        for (; at < end; at++) ((int64_t *)bags->tensor->data)[at] = bag;
    }
    return TL_OK;
}

/* The last three results serve PyTorch's backward pass, which gives them shapes of its own. */
static tl_status embedding_bag(tl_call *call) {
    const tl_layout *weight = tl_arg_layout(call, WEIGHT);
    int64_t mode = tl_arg_int(call, MODE), bag_count;
    TL_REQUIRE(call, weight->rank == 2 && tl_dtype_is_float(weight->dtype),
               "the weight must be 2-d and of a float dtype");
    TL_REQUIRE(call, mode >= SUM && mode <= MAX, "unknown mode %lld", (long long)mode);
    TL_TRY(tl_check_index_dtype(call, tl_arg_tensor(call, INDICES)));
    tl_value indices = TL_DO(call, "ravel", call->args[INDICES]), bags, zero = tl_int(0);
    TL_TRY(assign_bags(call, tl_numel(tl_arg_layout(call, INDICES)), &bag_count, &bags));
    if (call->arg_count > PADDING_INDEX && tl_has_arg(call, PADDING_INDEX)) {
        int64_t padding = tl_arg_int(call, PADDING_INDEX), table = weight->sizes[0];
        TL_REQUIRE(call, padding >= -table && padding < table, "padding_idx is out of range");
        tl_value is_padding =
            TL_DO(call, "eq.Scalar", indices, tl_int(padding < 0 ? padding + table : padding));
        bags = TL_DO(call, "masked_fill.Scalar", bags, is_padding, tl_int(bag_count));
    }
    tl_dtype computed = tl_dtype_computed(weight->dtype);
    tl_value picked =
        tl_cast(call, TL_DO(call, "embedding", call->args[WEIGHT], indices), computed);
    if (tl_has_arg(call, SAMPLE_WEIGHTS)) {
        const tl_layout *scales = tl_arg_layout(call, SAMPLE_WEIGHTS);
        TL_REQUIRE(
            call,
            mode == SUM && scales->dtype == weight->dtype &&
                tl_numel(scales) == tl_numel(tl_arg_layout(call, INDICES)),
            "per_sample_weights needs mode sum, the weight's dtype and one value for each index");
        TL_DO(
            call, "mul_.Tensor", picked,
            TL_DO(call, "reshape", call->args[SAMPLE_WEIGHTS], TL_INTS(call, tl_numel(scales), 1)));
    }
    tl_value pooled =
        TL_DO(call, "zeros", TL_INTS(call, bag_count + 1, weight->sizes[1]), tl_int(computed));
    tl_value sizes = TL_DO(call, "zeros", TL_INTS(call, bag_count + 1), tl_int(TL_INT64));
    TL_DO(call, "index_add_", sizes, zero, bags, TL_DO(call, "ones_like", bags));
    if (mode == MAX)
        TL_DO(call, "index_reduce_", pooled, zero, bags, picked, tl_make_string(call, "amax"),
              tl_bool(false));
    else TL_DO(call, "index_add_", pooled, zero, bags, picked);
    if (mode == MEAN)
        TL_DO(call, "div_.Tensor", pooled,
              TL_DO(call, "unsqueeze", TL_DO(call, "clamp_min", sizes, tl_int(1)), tl_int(1)));
    pooled =
        tl_cast(call, TL_DO(call, "narrow", pooled, zero, zero, tl_int(bag_count)), weight->dtype);
    sizes = TL_DO(call, "narrow", sizes, zero, zero, tl_int(bag_count));
    return tl_return_items(call,
                           TL_TUPLE(call, pooled, bags, sizes, TL_DO(call, "zeros_like", sizes)));
}

static tl_status one_hot(tl_call *call) {
    tl_layout shape = *tl_arg_layout(call, 0);
    tl_value classes = call->args[1];
    TL_REQUIRE(call, shape.dtype == TL_INT64, "the classes must be int64");
    TL_REQUIRE(call, classes.i > 0 || (classes.i == -1 && tl_numel(&shape) > 0),
               "cannot tell the number of classes");
    if (classes.i == -1) {
        classes = TL_DO(call, "item", TL_DO(call, "max", call->args[0]));
        TL_TRY(call->status);
        classes.i = tl_wrapping_add(classes.i, 1);
    }
    TL_TRY(tl_check_rank(shape.rank + 1, call->err));
    tl_insert_dim(&shape, shape.rank, classes.i, 0);
    tl_value result = TL_DO(call, "zeros", tl_sizes_of(call, &shape), tl_int(TL_INT64));
    return tl_return(call, TL_DO(call, "scatter_.value", result, tl_int(-1),
                                 TL_DO(call, "unsqueeze", call->args[0], tl_int(-1)), tl_int(1)));
}

static const tl_op rows[] = {
    {TL_DIRECT(
        "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, bool sparse=False) -> Tensor",
        TL_PURE, embedding)},
    {TL_DIRECT(
        "aten::embedding_renorm_(Tensor(a!) self, Tensor indices, float max_norm, float norm_type) -> Tensor(a!)",
        TL_PURE, embedding_renorm)},
    {TL_DIRECT(
        "aten::embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False) -> (Tensor, Tensor, Tensor, Tensor)",
        TL_PURE, embedding_bag)},
    {TL_DIRECT(
        "aten::embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, bool include_last_offset, int? padding_idx) -> (Tensor, Tensor, Tensor, Tensor)",
        TL_PURE, embedding_bag)},
    {TL_DIRECT("aten::one_hot(Tensor self, int num_classes=-1) -> Tensor", TL_DATA_DEPENDENT,
               one_hot)},
};
TL_OPERATORS(embedding, rows);
