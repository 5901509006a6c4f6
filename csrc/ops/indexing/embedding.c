/* Looking rows up in a table, and the encodings that go with it. */
#include "base/threads.h"
#include "dispatch/compose.h"
#include "kernels/sampling.h"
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
    return tl_selection_result(call, &selection);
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
enum { THREAD_WORK = 64 << 10 };

typedef struct bag_job {
    tl_taps *bags; /* each bag's rows of the table, and their weights */
    const tl_tensor *table;
    tl_tensor *pooled;
    int64_t mode;
} bag_job;

static void take_maximum(const bag_job *job, const tl_taps *bag, char *to) {
    tl_dtype dtype = job->table->layout.dtype;
    for (int64_t i = 0; i < job->pooled->layout.sizes[1]; i++) {
        double largest = 0;
        for (int64_t t = 0; t < bag->count; t++) {
            double value = tl_real_at(dtype, job->table->data, bag->offsets[t] + i);
            if (t == 0 || value > largest) largest = value;
        }
        tl_set_real(dtype, to, i, largest);
    }
}

static void pool_bags(void *context, int64_t begin, int64_t end) {
    const bag_job *job = context;
    const tl_layout *pooled = &job->pooled->layout;
    for (int64_t b = begin; b < end; b++) {
        const tl_taps *bag = &job->bags[b];
        char *to = tl_address_along(pooled, job->pooled->data, 0, b);
        for (int64_t t = 0; job->mode == MEAN && t < bag->count; t++)
            bag->weights[t] = 1 / (double)bag->count;
        if (job->mode == MAX) take_maximum(job, bag, to);
        else
            tl_sampling()->blend[pooled->dtype](to, job->table->data, bag, pooled->sizes[1], false);
    }
}

/* `all` gets a row and a weight for each index. A table whose rows cannot be summed where they lie
 * is replaced by a copy of the rows that are named. */
static tl_status look_up_rows(tl_call *call, const tl_tensor *indices, bag_job *job, tl_taps *all) {
    const tl_layout *weight = tl_arg_layout(call, WEIGHT);
    tl_dtype computed = tl_dtype_computed(weight->dtype);
    all->count = tl_numel(&indices->layout);
    TL_TRY(tl_index_offsets(call, indices, weight, 0, TL_REJECT_NEGATIVE, &all->offsets));
    bool in_place = computed == weight->dtype && weight->strides[1] == 1;
    job->table =
        in_place
            ? tl_arg_tensor(call, WEIGHT)
            : tl_cast(call, TL_DO(call, "embedding", call->args[WEIGHT], tl_tensor_value(indices)),
                      computed)
                  .tensor;
    TL_TRY(call->status);
    const tl_tensor *scales = NULL;
    if (tl_has_arg(call, SAMPLE_WEIGHTS)) {
        scales = tl_arg_tensor(call, SAMPLE_WEIGHTS);
        TL_REQUIRE(
            call,
            job->mode == SUM && scales->layout.dtype == weight->dtype &&
                tl_numel(&scales->layout) == all->count,
            "per_sample_weights needs mode sum, the weight's dtype and one value for each index");
        TL_TRY(tl_contiguous_as(call, scales, computed, &scales));
    }
    if (!(all->weights = tl_scratch(call, all->count, sizeof(double)))) return TL_ERR_MEMORY;
    int shift = computed == TL_FLOAT32 ? 2 : 3;
    for (int64_t i = 0; i < all->count; i++) {
        all->offsets[i] = in_place ? all->offsets[i] >> shift : i * weight->sizes[1];
        all->weights[i] = scales ? tl_real_at(computed, scales->data, i) : 1;
    }
    return TL_OK;
}

/* Shares `all` out among the bags, leaving out the padding. */
static tl_status fill_bags(tl_call *call, const int64_t *indices, tl_taps all, tl_taps *bags,
                           int64_t count) {
    int64_t padding = -1, table = tl_arg_layout(call, WEIGHT)->sizes[0];
    if (call->arg_count > PADDING_INDEX && tl_has_arg(call, PADDING_INDEX)) {
        padding = tl_arg_int(call, PADDING_INDEX);
        TL_REQUIRE(call, padding >= -table && padding < table, "padding_idx is out of range");
        padding = tl_floor_mod(padding, table);
    }
    const tl_tensor *offsets;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, OFFSETS), TL_INT64, &offsets));
    const int64_t *starts = (const int64_t *)offsets->data;
    for (int64_t b = 0, at = 0; b < count; b++) {
        int64_t end = b + 1 < offsets->layout.sizes[0] ? starts[b + 1] : all.count;
        TL_REQUIRE(call, starts[b] == at && end >= at && end <= all.count,
                   "the offsets must rise from 0 to at most the number of indices");
        tl_taps *bag = &bags[b];
        for (*bag = (tl_taps){0, all.offsets + at, all.weights + at}; at < end; at++) {
            bag->offsets[bag->count] = all.offsets[at];
            bag->weights[bag->count] = all.weights[at];
            bag->count += indices[at] != padding;
        }
    }
    return TL_OK;
}

/* The last three results serve only PyTorch's backward pass. Ours are empty. */
static tl_status embedding_bag(tl_call *call) {
    const tl_layout *weight = tl_arg_layout(call, WEIGHT), *offsets = tl_arg_layout(call, OFFSETS);
    bag_job job = {.mode = tl_arg_int(call, MODE)};
    TL_REQUIRE(call, weight->rank == 2 && tl_dtype_is_float(weight->dtype),
               "the weight must be 2-d and of a float dtype");
    TL_REQUIRE(call, job.mode >= SUM && job.mode <= MAX, "unknown mode %lld", (long long)job.mode);
    for (int i = INDICES; i <= OFFSETS; i++)
        TL_TRY(tl_check_index_dtype(call, tl_arg_tensor(call, i)));
    TL_REQUIRE(call,
               offsets->rank == 1 && offsets->sizes[0] >= tl_arg_bool(call, INCLUDE_LAST_OFFSET),
               "the offsets must be 1-d, and not empty if they include the last");
    int64_t count = offsets->sizes[0] - tl_arg_bool(call, INCLUDE_LAST_OFFSET);
    const tl_tensor *indices;
    tl_taps all;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, INDICES), TL_INT64, &indices));
    TL_TRY(look_up_rows(call, indices, &job, &all));
    if (!(job.bags = tl_scratch(call, count, sizeof *job.bags))) return TL_ERR_MEMORY;
    TL_TRY(fill_bags(call, (const int64_t *)indices->data, all, job.bags, count));
    tl_value pooled = TL_DO(call, "new_empty", tl_tensor_value(job.table),
                            TL_INTS(call, count, weight->sizes[1]));
    TL_TRY(call->status);
    job.pooled = pooled.tensor;
    int64_t bag_work = count ? tl_wrapping_mul(all.count / count + 1, weight->sizes[1]) : 0;
    tl_stoppable_for(count, tl_ceil_div(THREAD_WORK, TL_MAX(bag_work, 1)), pool_bags, &job);
    for (int i = 1; i < call->result_count; i++)
        call->results[i] = tl_retain(TL_DO(call, "zeros", TL_INTS(call, 0), tl_int(TL_INT64)));
    return tl_return(call, tl_cast(call, pooled, weight->dtype));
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
         TL_PURE, embedding),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE, .role = TL_ROLE_EMBEDDING,
              .traits = TL_FORGETS_DIM_ORDER, .weights = 1 << 0)},
    {TL_DIRECT(
        "aten::embedding_renorm_(Tensor(a!) self, Tensor indices, float max_norm, float norm_type) -> Tensor(a!)",
        TL_PURE, embedding_renorm)},
    {TL_DIRECT(
        "aten::_no_grad_embedding_renorm_(Tensor weight, Tensor input, float max_norm, float norm_type) -> Tensor",
        TL_MAY_WRITE | TL_MAY_ALIAS, embedding_renorm)},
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
