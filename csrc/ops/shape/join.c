/* Joining tensors. */
#include "base/threads.h"
#include "dispatch/compose.h"
#include "kernels/move.h"
#include "ops/shape/geometry.h"
#include "values/copy.h"
#include "values/promotion.h"

typedef struct join_plan {
    int dim; /* of the result */
} join_plan;

static const tl_layout *part_layout(const tl_call *call, int64_t i) {
    return &tl_arg_list(call, 0)->items[i].tensor->layout;
}

/* cat accepts a tensor of shape [0] among others of any shape. */
static bool is_passed_over(const tl_layout *part) { return part->rank == 1 && part->sizes[0] == 0; }

static tl_dtype joined_dtype(const tl_call *call) {
    tl_dtype dtype = part_layout(call, 0)->dtype;
    for (int64_t i = 1; i < tl_arg_list(call, 0)->count; i++)
        if (part_layout(call, i)->dtype != dtype)
            dtype = tl_promote_dtypes(dtype, part_layout(call, i)->dtype);
    return dtype;
}

/* The format that all the parts suggest, once given a last dim of size 1 if `unsqueezed`. */
static tl_status set_common_format(tl_call *call, bool unsqueezed, tl_layout *result) {
    tl_memory_format common = TL_CONTIGUOUS_FORMAT;
    for (int64_t i = 0; i < tl_arg_list(call, 0)->count && result->rank >= 4; i++) {
        tl_layout part;
        tl_layout_assign(&part, part_layout(call, i));
        if (unsqueezed) tl_insert_dim(&part, part.rank, 1, 1);
        tl_memory_format format = tl_suggest_memory_format(&part);
        common = i == 0 || format == common ? format : TL_CONTIGUOUS_FORMAT;
        if (common == TL_CONTIGUOUS_FORMAT) break;
    }
    return tl_set_memory_format(result, common, call->err);
}

static tl_status plan_cat(tl_call *call) {
    int64_t count = tl_arg_list(call, 0)->count, first = 0;
    TL_REQUIRE(call, count > 0, "expected a non-empty list of tensors");
    while (first < count - 1 && is_passed_over(part_layout(call, first))) first++;
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, part_layout(call, first));
    TL_NEW_PLAN(call, join_plan, plan);
    plan->dim = 0;
    if (!is_passed_over(result)) TL_TRY(tl_arg_dim(call, 1, result->rank, &plan->dim));
    int64_t length = 0;
    for (int64_t i = first; i < count; i++) {
        const tl_layout *part = part_layout(call, i);
        TL_REQUIRE(call, part->rank > 0, "tensor %lld is 0-d, and cannot be concatenated",
                   (long long)i);
        if (is_passed_over(part)) continue;
        bool fits = part->rank == result->rank;
        for (int d = 0; fits && d < part->rank; d++)
            fits = d == plan->dim || part->sizes[d] == result->sizes[d];
        TL_REQUIRE(call, fits,
                   "sizes must match except in dim %d, but tensor %lld is %s and tensor %lld is %s",
                   plan->dim, (long long)first, tl_shape_text(result).text, (long long)i,
                   tl_shape_text(part).text);
        TL_REQUIRE(call, tl_checked_add(length, part->sizes[plan->dim], &length),
                   "the result is too large");
    }
    result->sizes[plan->dim] = length;
    result->dtype = joined_dtype(call);
    TL_TRY(tl_check_promoted(result->dtype, call->err));
    return set_common_format(call, false, result);
}

/* PyTorch concatenates along `dim` and then splits it, unless it is a new last dim. */
static tl_status plan_stack(tl_call *call) {
    int64_t count = tl_arg_list(call, 0)->count;
    TL_REQUIRE(call, count > 0, "expected a non-empty list of tensors");
    const tl_layout *first = part_layout(call, 0);
    for (int64_t i = 1; i < count; i++)
        TL_REQUIRE(call, tl_same_shape(first, part_layout(call, i)),
                   "sizes must match, but tensor 0 is %s and tensor %lld is %s",
                   tl_shape_text(first).text, (long long)i,
                   tl_shape_text(part_layout(call, i)).text);
    TL_TRY(tl_check_rank(first->rank + 1, call->err));
    TL_NEW_PLAN(call, join_plan, plan);
    TL_TRY(tl_arg_dim(call, 1, first->rank + 1, &plan->dim));
    tl_layout *result = tl_plan_result(call, 0), joined;
    tl_layout_assign(&joined, first);
    joined.dtype = joined_dtype(call);
    TL_TRY(tl_check_promoted(joined.dtype, call->err));
    tl_layout_assign(result, &joined);
    tl_insert_dim(result, plan->dim, count, 0);
    if (plan->dim == first->rank) return set_common_format(call, true, result);
    TL_TRY(tl_check_sizes(result, call->err));
    joined.sizes[plan->dim] = tl_wrapping_mul(joined.sizes[plan->dim], count);
    TL_TRY(set_common_format(call, false, &joined));
    tl_view_strides(&joined, result);
    return TL_OK;
}

enum { ALONG_OLD_DIM, ALONG_NEW_DIM };

enum { JOINED_BYTES = 16 << 10, JOINED_PER_THREAD = 8, MOST_PARTS = 16 };

/* A result whose rows are made of a run from each part. It is written in order, or if some runs are
 * short, a few rows at a time, so that it passes through the cache once. */
typedef struct row_join {
    tl_runs parts[MOST_PARTS];
    char *to;
    int64_t count, row_bytes, size;
    bool has_short_runs;
} row_join;

static void join_rows(void *context, int64_t begin, int64_t end) {
    const row_join *job = context;
    int64_t size = job->size, row_bytes = job->row_bytes, band = JOINED_BYTES / row_bytes;
    if (!job->has_short_runs) {
        tl_move()->join(job->to + begin * row_bytes, job->parts, job->count, begin, end);
        return;
    }
    for (int64_t row = begin; row < end; row += band) {
        char *to = job->to + row * row_bytes;
        for (const tl_runs *part = job->parts; part < job->parts + job->count; part++) {
            tl_mover(size)(to, (tl_plane){size, row_bytes}, part->data + row * part->bytes,
                           (tl_plane){size, part->bytes}, part->bytes / size,
                           TL_MIN(band, end - row));
            to += part->bytes;
        }
    }
}

/* Whether `part` is the dense tensor whose rows fill `slot`, which has rows of `row_length`. */
static bool fills_runs(const tl_layout *part, const tl_layout *slot, int64_t row_length,
                       int64_t rows) {
    int64_t run = tl_numel(part) / rows;
    bool fills = run > 0 && part->dtype == slot->dtype;
    for (int d = 0; fills && d < part->rank; d++) {
        int64_t stride = slot->strides[d];
        fills = part->sizes[d] == 1 ||
                part->strides[d] == (stride < row_length ? stride : stride / row_length * run);
    }
    return fills;
}

/* Says false, having done nothing, if the tensors are small or of another form. */
static bool join_by_rows(const tl_list *parts, const tl_tensor *result, int dim,
                         const tl_layout *slot) {
    const tl_layout *whole = &result->layout;
    int64_t count = tl_numel(whole), size = tl_dtype_size(whole->dtype);
    if (count * size <= 4 * JOINED_BYTES || parts->count < 2 || parts->count > MOST_PARTS ||
        whole->sizes[dim] < 2 || !tl_is_dense(whole))
        return false;
    int64_t row_length = whole->sizes[dim] * whole->strides[dim], rows = count / row_length;
    if (row_length * size > JOINED_BYTES) return false;
    row_join job = {
        .to = result->data, .count = parts->count, .row_bytes = row_length * size, .size = size};
    for (int64_t i = 0; i < parts->count; i++) {
        const tl_tensor *part = parts->items[i].tensor;
        if (!fills_runs(&part->layout, slot, row_length, rows)) return false;
        job.parts[i] = (tl_runs){part->data, tl_numel(&part->layout) / rows * size};
        job.has_short_runs |= job.parts[i].bytes < TL_SHORTEST_JOINED_RUN;
    }
    tl_parallel_for(rows, tl_ceil_div((int64_t)JOINED_PER_THREAD * JOINED_BYTES, job.row_bytes),
                    join_rows, &job);
    return true;
}

static tl_status run_join(tl_call *call) {
    const tl_list *parts = tl_arg_list(call, 0);
    const tl_tensor *result = tl_result_tensor(call, 0);
    int dim = ((const join_plan *)call->plan)->dim;
    bool stacked = call->op->variant == ALONG_NEW_DIM;
    tl_layout slot;
    tl_layout_assign(&slot, &result->layout);
    if (stacked) tl_remove_dim(&slot, dim);
    if (join_by_rows(parts, result, dim, &slot)) return TL_OK;
    for (int64_t i = 0, start = 0; i < parts->count; i++) {
        const tl_tensor *part = parts->items[i].tensor;
        if (is_passed_over(&part->layout)) continue;
        if (!stacked) slot.sizes[dim] = part->layout.sizes[dim];
        tl_copy_elements(&slot, tl_address_along(&result->layout, result->data, dim, start),
                         &part->layout, part->data);
        start += stacked ? 1 : slot.sizes[dim];
    }
    return TL_OK;
}

/* The row's data names the operator that adds missing dims, and the variant is the dim. */
static tl_status directed_stack(tl_call *call) {
    TL_REQUIRE(call, tl_arg_list(call, 0)->count > 0, "expected a non-empty list of tensors");
    tl_value parts = TL_DO(call, call->op->data, call->args[0]);
    int dim = tl_item(call, parts, 0).tensor->layout.rank == 1 ? 0 : call->op->variant;
    return tl_return(call, TL_DO(call, "cat", parts, tl_int(dim)));
}

/* A copy of the first argument, whose items the operator may replace. */
static tl_status editable_parts(tl_call *call, tl_value *parts) {
    const tl_list *given = tl_arg_list(call, 0);
    *parts = tl_make_list(call, given->items, given->count);
    return call->status;
}

static void replace(tl_value *item, tl_value replacement) {
    tl_retain(replacement);
    tl_release(*item);
    *item = replacement;
}

static tl_status column_stack(tl_call *call) {
    tl_value parts;
    TL_TRY(editable_parts(call, &parts));
    for (int64_t i = 0; i < parts.list->count; i++) {
        tl_value *part = &parts.list->items[i];
        if (part->tensor->layout.rank > 1) continue;
        replace(part,
                TL_DO(call, "reshape", *part, TL_INTS(call, tl_numel(&part->tensor->layout), 1)));
    }
    return tl_return(call, TL_DO(call, "hstack", parts));
}

static tl_status block_diag(tl_call *call) {
    int64_t count = tl_arg_list(call, 0)->count, corner[2] = {0, 0};
    if (count == 0) return tl_return(call, TL_DO(call, "zeros", TL_INTS(call, 1, 0)));
    tl_value blocks = TL_DO(call, "atleast_2d.Sequence", call->args[0]);
    TL_TRY(call->status);
    for (int64_t i = 0; i < count; i++) {
        const tl_layout *block = &blocks.list->items[i].tensor->layout;
        TL_REQUIRE(call, block->rank == 2, "tensor %lld has more than 2 dims", (long long)i);
        for (int d = 0; d < 2; d++)
            TL_REQUIRE(call, tl_checked_add(corner[d], block->sizes[d], &corner[d]),
                       "the result is too large");
    }
    tl_value result =
        TL_DO(call, "zeros", tl_make_ints(call, corner, 2), tl_int(joined_dtype(call)));
    TL_TRY(call->status);
    tl_tensor slot = *result.tensor;
    for (int64_t i = 0; i < count; i++) {
        const tl_tensor *block = blocks.list->items[i].tensor;
        for (int d = 0; d < 2; d++) slot.layout.sizes[d] = block->layout.sizes[d];
        tl_copy_tensor(&slot, block);
        for (int d = 0; d < 2; d++) tl_narrow(&slot, d, block->layout.sizes[d], 0);
    }
    return tl_return(call, result);
}

static tl_status cartesian_prod(tl_call *call) {
    const tl_list *axes = tl_arg_list(call, 0);
    for (int64_t i = 0; i < axes->count; i++)
        TL_REQUIRE(call, part_layout(call, i)->rank == 1, "expected 1-d tensors");
    if (axes->count == 1) return tl_return(call, axes->items[0]);
    tl_value grids = TL_DO(call, "meshgrid", call->args[0]);
    TL_TRY(call->status);
    for (int64_t i = 0; i < axes->count; i++)
        replace(&grids.list->items[i], TL_DO(call, "flatten.using_ints", grids.list->items[i]));
    return tl_return(call, TL_DO(call, "stack", grids, tl_int(1)));
}

/* Pads each tensor along `dim` to a multiple of the chunks, and joins them chunk by chunk. */
static tl_status chunk_cat(tl_call *call) {
    int64_t chunks = tl_arg_int(call, 2);
    tl_value parts;
    TL_TRY(editable_parts(call, &parts));
    TL_REQUIRE(call, parts.list->count > 0 && chunks > 0, "expected some tensors and some chunks");
    int dim, first_rank = part_layout(call, 0)->rank;
    TL_TRY(tl_arg_dim(call, 1, first_rank, &dim));
    for (int64_t i = 0; i < parts.list->count; i++) {
        tl_layout shape = *part_layout(call, i);
        TL_REQUIRE(call,
                   tl_numel(&shape) > 0 && dim < shape.rank &&
                       (tl_arg_int(call, 1) >= 0 || shape.rank == first_rank),
                   "tensor %lld is empty, or its dims do not fit", (long long)i);
        int64_t amounts[2 * TL_MAX_RANK] = {0}, count = 2 * (shape.rank - dim);
        amounts[count - 1] = tl_floor_mod(-shape.sizes[dim], chunks);
        tl_value padded = TL_DO(call, "constant_pad_nd", parts.list->items[i],
                                tl_make_ints(call, amounts, count));
        padded = TL_DO(call, "flatten.using_ints", TL_DO(call, "contiguous", padded), tl_int(dim));
        replace(&parts.list->items[i],
                TL_DO(call, "unflatten.int", padded, tl_int(dim), TL_INTS(call, chunks, -1)));
    }
    return tl_return(call, TL_DO(call, "cat", parts, tl_int(dim + 1)));
}

static tl_status pad_sequence(tl_call *call) {
    const tl_list *sequences = tl_arg_list(call, 0);
    bool batch_first = tl_arg_bool(call, 1);
    bool left = tl_string_is(call->args[3].string, "left");
    TL_REQUIRE(call, left || tl_string_is(call->args[3].string, "right"),
               "padding_side must be left or right");
    TL_REQUIRE(call, sequences->count > 0, "expected a non-empty list of sequences");
    tl_layout shape = *part_layout(call, 0);
    for (int64_t i = 0; i < sequences->count; i++) {
        TL_REQUIRE(call, part_layout(call, i)->rank > 0, "a sequence cannot be 0-d");
        shape.sizes[0] = TL_MAX(shape.sizes[0], part_layout(call, i)->sizes[0]);
    }
    int64_t longest = shape.sizes[0];
    TL_TRY(tl_check_rank(shape.rank + 1, call->err));
    tl_insert_dim(&shape, !batch_first, sequences->count, 0);
    tl_value result =
        TL_DO(call, "full", tl_sizes_of(call, &shape), call->args[2], tl_int(shape.dtype));
    for (int64_t i = 0; i < sequences->count; i++) {
        size_t mark = tl_mark(call);
        int64_t length = part_layout(call, i)->sizes[0];
        tl_value line = TL_DO(call, "select.int", result, tl_int(!batch_first), tl_int(i));
        line = TL_DO(call, "narrow", line, tl_int(0), tl_int(left ? longest - length : 0),
                     tl_int(length));
        TL_DO(call, "copy_", line, sequences->items[i]);
        tl_release_to_mark(call, mark);
    }
    return tl_return(call, result);
}

static const tl_op rows[] = {
    {TL_DIRECT("aten::_chunk_cat(Tensor[] tensors, int dim, int num_chunks) -> Tensor", TL_PURE,
               chunk_cat)},
    {TL_PLANNED("aten::cat(Tensor[] tensors, int dim=0) -> Tensor", TL_PURE, plan_cat, run_join),
     TL_FACTS(TL_JOINED, TL_SAME_DTYPE, .role = TL_ROLE_CONCATENATION)},
    {TL_PLANNED("aten::concat(Tensor[] tensors, int dim=0) -> Tensor", TL_PURE, plan_cat, run_join),
     TL_FACTS(TL_JOINED, TL_SAME_DTYPE, .role = TL_ROLE_CONCATENATION)},
    {TL_PLANNED("aten::concatenate(Tensor[] tensors, int dim=0) -> Tensor", TL_PURE, plan_cat,
                run_join),
     TL_FACTS(TL_JOINED, TL_SAME_DTYPE, .role = TL_ROLE_CONCATENATION)},
    {TL_PLANNED("aten::stack(Tensor[] tensors, int dim=0) -> Tensor", TL_PURE, plan_stack,
                run_join),
     .variant = ALONG_NEW_DIM, TL_FACTS(TL_STACKED, TL_SAME_DTYPE, .role = TL_ROLE_STACK)},
    {TL_DIRECT("aten::hstack(Tensor[] tensors) -> Tensor", TL_PURE, directed_stack), .variant = 1,
     .data = "atleast_1d.Sequence"},
    {TL_DIRECT("aten::vstack(Tensor[] tensors) -> Tensor", TL_PURE, directed_stack), .variant = 0,
     .data = "atleast_2d.Sequence"},
    {TL_DIRECT("aten::row_stack(Tensor[] tensors) -> Tensor", TL_PURE, directed_stack),
     .variant = 0, .data = "atleast_2d.Sequence"},
    {TL_DIRECT("aten::dstack(Tensor[] tensors) -> Tensor", TL_PURE, directed_stack), .variant = 2,
     .data = "atleast_3d.Sequence"},
    {TL_DIRECT("aten::column_stack(Tensor[] tensors) -> Tensor", TL_PURE, column_stack)},
    {TL_DIRECT("aten::block_diag(Tensor[] tensors) -> Tensor", TL_PURE, block_diag)},
    {TL_DIRECT("aten::cartesian_prod(Tensor[] tensors) -> Tensor", TL_MAY_ALIAS, cartesian_prod)},
    {TL_DIRECT(
        "aten::pad_sequence(Tensor[] sequences, bool batch_first=False, float padding_value=0., str padding_side=\"right\") -> Tensor",
        TL_PURE, pad_sequence)},
};
TL_OPERATORS(join, rows);
