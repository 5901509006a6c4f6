#include "ops/indexing/selection.h"

#include "base/threads.h"
#include "dispatch/compose.h"
#include "kernels/progressions.h"
#include "ops/shape/copies.h"
#include "ops/shape/geometry.h"
#include "values/iterator.h"

enum { THREAD_BYTES = 64 << 10, THREAD_ELEMENTS = 16 << 10 };

tl_status tl_check_index_dtype(tl_call *call, const tl_tensor *index) {
    tl_dtype dtype = index->layout.dtype;
    TL_REQUIRE(call, dtype == TL_INT64 || dtype == TL_INT32,
               "indices must be int64 or int32, not %s", tl_dtype_name(dtype));
    return TL_OK;
}

typedef struct offsets_job {
    const int64_t *indices;
    int64_t *offsets;
    int64_t index_stride, size, wrap, step;
    int64_t bad_index; /* one that is out of range, if `failed`; both are atomic */
    bool failed;
} offsets_job;

static void convert_indices(void *context, int64_t begin, int64_t end) {
    offsets_job *job = context;
    const int64_t *from = job->indices, stride = job->index_stride, size = job->size,
                  wrap = job->wrap, step = job->step;
    int64_t *to = job->offsets;
    enum { FEW = 16 };
    if (stride == 1 && end - begin > FEW &&
        tl_progressions()->scale_indices(to + begin, from + begin, end - begin, size, step))
        return;
    for (int64_t i = begin; i < end; i++) {
        int64_t given = from[i * stride], at = given;
        if (TL_UNLIKELY((uint64_t)at >= (uint64_t)size)) {
            if (at >= 0 || at < -wrap) {
                __atomic_store_n(&job->bad_index, given, __ATOMIC_RELAXED);
                __atomic_store_n(&job->failed, true, __ATOMIC_RELAXED);
                return;
            }
            at += wrap;
        }
        to[i] = tl_wrapping_mul(at, step);
    }
}

static tl_status check_found(tl_call *call, bool failed, int64_t index, int dim, int64_t size) {
    TL_REQUIRE(call, !failed, "index %lld is out of range for dim %d of size %lld",
               (long long)index, dim, (long long)size);
    return TL_OK;
}

static int64_t step_along(const tl_layout *layout, int dim) {
    return layout->rank ? tl_wrapping_mul(layout->strides[dim], tl_dtype_size(layout->dtype)) : 0;
}

tl_status tl_index_offsets(tl_call *call, const tl_tensor *index, const tl_layout *indexed, int dim,
                           tl_negative_indices negative, int64_t **offsets) {
    if (index->layout.rank > 1 || index->layout.dtype != TL_INT64)
        TL_TRY(tl_contiguous_as(call, index, TL_INT64, &index));
    int64_t count = tl_numel(&index->layout), size = tl_size_or_one(indexed, dim);
    if (!(*offsets = tl_scratch(call, count, sizeof **offsets))) return TL_ERR_MEMORY;
    offsets_job job = {
        .indices = (const int64_t *)index->data,
        .offsets = *offsets,
        .index_stride = index->layout.rank == 1 ? index->layout.strides[0] : 1,
        .size = size,
        .wrap = negative == TL_WRAP_NEGATIVE ? size : 0,
        .step = step_along(indexed, dim),
    };
    if (count < THREAD_ELEMENTS) convert_indices(&job, 0, count);
    else tl_parallel_for(count, THREAD_ELEMENTS, convert_indices, &job);
    return check_found(call, job.failed, job.bad_index, dim, size);
}

tl_status tl_select_indices(tl_call *call, const tl_tensor *index, const tl_tensor *indexed,
                            int dim, tl_selection *selection) {
    int64_t size = tl_size_or_one(&indexed->layout, dim), *offsets;
    if (size > 0 && tl_numel(&index->layout) == tl_numel(&selection->layout) &&
        !tl_may_overlap(indexed, index)) {
        TL_TRY(tl_contiguous_as(call, index, TL_INT64, &index));
        selection->offsets = (const int64_t *)index->data;
        selection->rule.last = (uint64_t)size - 1;
        selection->rule.scale = step_along(&indexed->layout, dim);
        return TL_OK;
    }
    TL_TRY(tl_index_offsets(call, index, &indexed->layout, dim, TL_REJECT_NEGATIVE, &offsets));
    selection->offsets = offsets;
    return TL_OK;
}

tl_status tl_check_walked(tl_call *call, const tl_selection *selection, int dim) {
    const tl_entry_rule *rule = &selection->rule;
    return check_found(call, rule->failed, rule->bad_entry, dim, (int64_t)(rule->last + 1));
}

tl_status tl_check_unwalked(tl_call *call, const tl_selection *selection, int dim) {
    enum { BLOCK = 32 }; /* a constant count, which the compiler vectorises */
    const uint64_t *entries = (const uint64_t *)selection->offsets, last = selection->rule.last;
    int64_t count = last == UINT64_MAX ? 0 : tl_numel(&selection->layout), at = 0;
    for (; at + BLOCK <= count; at += BLOCK) {
        uint64_t signs = 0;
        for (int i = 0; i < BLOCK; i++) signs |= entries[at + i] | (last - entries[at + i]);
        if (signs >> 63) break;
    }
    while (at < count && entries[at] <= last) at++;
    if (at == count) return TL_OK;
    return check_found(call, true, selection->offsets[at], dim, (int64_t)(last + 1));
}

tl_status tl_mask_offsets(tl_call *call, const tl_tensor *mask, const tl_layout *indexed,
                          int64_t **offsets, int64_t *count) {
    tl_iterator walk;
    tl_iterator_init(&walk, (const tl_layout *[]){indexed, &mask->layout}, 2, TL_INDEX_ORDER);
    int64_t *to = tl_scratch(call, walk.count, sizeof *to);
    if (!to) return TL_ERR_MEMORY;
    /* The iterator's own walk needs addresses, and `indexed` may stand for no memory. */
    int64_t index[TL_MAX_RANK], found = 0;
    for (int d = 1; d < walk.rank; d++) index[d] = 0;
    const int64_t length = walk.sizes[0], step = walk.steps[0][0], flag_step = walk.steps[0][1];
    for (int64_t left = walk.count; left > 0; left -= length) {
        int64_t offset = 0;
        const char *flags = mask->data;
        for (int d = 1; d < walk.rank; d++) {
            offset = tl_wrapping_add(offset, tl_wrapping_mul(index[d], walk.steps[d][0]));
            flags += index[d] * walk.steps[d][1];
        }
        for (int64_t i = 0; i < length; i++, offset = tl_wrapping_add(offset, step)) {
            to[found] = offset;
            found += flags[i * flag_step] != 0;
        }
        for (int d = 1; d < walk.rank && ++index[d] == walk.sizes[d]; d++) index[d] = 0;
    }
    *offsets = to;
    *count = found;
    return TL_OK;
}

static void plan_walk(tl_iterator *walk, const tl_selection *selection, const tl_layout *other) {
    tl_iterator_init(walk, (const tl_layout *[]){&selection->table, &selection->layout, other}, 3,
                     TL_MEMORY_ORDER);
}

/* Makes a row that is one block on both sides the unit of the walk. Returns the unit's bytes. */
static int64_t widen_unit(tl_iterator *walk, int64_t size) {
    const int64_t *row = walk->steps[0];
    if (row[TL_TABLE] != 0 || row[TL_SELECTED] != size || row[TL_OTHER] != size || walk->count == 0)
        return size;
    int64_t length = walk->sizes[0];
    walk->sizes[0] = walk->count = 1;
    for (int d = 1; d < walk->rank; d++) {
        walk->count *= walk->sizes[d - 1] = walk->sizes[d];
        for (int k = TL_TABLE; k <= TL_OTHER; k++) walk->steps[d - 1][k] = walk->steps[d][k];
    }
    walk->rank -= walk->rank > 1;
    return size * length;
}

/* Planning a walk costs more than the copying when a loop picks a few whole rows. Returns whether
 * the selection was of that kind, and has been read. */
static bool read_short_list(tl_selection *selection, const tl_layout *to, char *to_data) {
    int64_t size = tl_dtype_size(to->dtype), row = 1, count = 1;
    int d = to->rank - 1;
    for (; d >= 0 && selection->table.strides[d] == 0; row *= to->sizes[d--])
        if (selection->layout.strides[d] != row || to->strides[d] != row) return false;
    for (; d >= 0; count *= to->sizes[d--])
        if (selection->layout.strides[d] != 0 || selection->table.strides[d] != count ||
            to->strides[d] != count * row)
            return false;
    if (count * row == 0 || count * row > THREAD_ELEMENTS) return false;
    tl_selected()->read(&(tl_selected_job){&selection->rule, .unit = row * size},
                        (char *[]){(char *)selection->offsets, selection->data, to_data},
                        (int64_t[]){sizeof(int64_t), 0, row * size}, count);
    return true;
}

void tl_read_selection(tl_selection *selection, const tl_layout *to, char *to_data) {
    if (read_short_list(selection, to, to_data)) return;
    tl_iterator walk;
    plan_walk(&walk, selection, to);
    int64_t unit = widen_unit(&walk, tl_dtype_size(to->dtype));
    int64_t grain = walk.count * unit < THREAD_BYTES
                        ? TL_SERIAL
                        : TL_MIN(tl_ceil_div(THREAD_BYTES, unit), THREAD_ELEMENTS);
    tl_iterate(&walk, (char *[]){(char *)selection->offsets, selection->data, to_data}, grain,
               tl_selected()->read, &(tl_selected_job){&selection->rule, .unit = unit});
}

tl_status tl_selection_result(tl_call *call, tl_selection *selection) {
    const tl_layout *shape = &selection->layout;
    tl_layout layout;
    tl_tensor *result;
    tl_contiguous_layout(&layout, shape->dtype, shape->rank, shape->sizes);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    tl_read_selection(selection, &layout, result->data);
    return TL_OK;
}

/* Rows too short to pay for a call each are walked crosswise. An element still meets its values in
 * the table's order. */
static void lengthen_rows(tl_iterator *walk) {
    if (walk->rank < 2 || walk->steps[0][TL_TABLE] != 0 || walk->sizes[0] > 4 ||
        walk->sizes[1] < 16)
        return;
    int64_t size = walk->sizes[0];
    walk->sizes[0] = walk->sizes[1];
    walk->sizes[1] = size;
    for (int k = TL_TABLE; k <= TL_OTHER; k++) {
        int64_t step = walk->steps[0][k];
        walk->steps[0][k] = walk->steps[1][k];
        walk->steps[1][k] = step;
    }
}

void tl_write_selection(tl_selection *selection, const tl_layout *from, const char *from_data,
                        tl_combine combine) {
    char *data[] = {(char *)selection->offsets, selection->data, (char *)from_data};
    tl_iterator walk;
    plan_walk(&walk, selection, from);
    tl_selected_job job = {&selection->rule, .combine = combine};
    if (combine == TL_COMBINE_ASSIGN) job.unit = widen_unit(&walk, tl_dtype_size(from->dtype));
    else lengthen_rows(&walk);
    tl_iterate(&walk, data, TL_SERIAL,
               combine == TL_COMBINE_ASSIGN ? tl_selected()->assign
                                            : tl_selected()->combine[from->dtype],
               &job);
}

tl_status tl_fill_selection(tl_call *call, tl_selection *selection, tl_value number,
                            tl_combine combine) {
    tl_layout single;
    single.dtype = selection->layout.dtype;
    single.rank = 0;
    tl_element element;
    TL_TRY(tl_check_number_fits(single.dtype, number, call->err));
    tl_store_number(single.dtype, &element, number);
    tl_write_selection(selection, &single, element.bytes, combine);
    return TL_OK;
}

tl_status tl_begin_target(tl_call *call, tl_tensor **target) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    if (tl_writes_in_place(call)) {
        TL_TRY(tl_begin_write(self, call->err));
        TL_TRY(tl_return(call, call->args[0]));
    } else {
        int64_t format =
            call->op->variant & TL_INTO_CLONE ? TL_PRESERVE_FORMAT : TL_CONTIGUOUS_FORMAT;
        TL_TRY(tl_return_converted(call, self, self->layout.dtype, true, format));
    }
    *target = tl_result_tensor(call, 0);
    return TL_OK;
}

tl_status tl_separate_source(tl_call *call, const tl_tensor *target, const tl_tensor **source) {
    if (!tl_may_overlap(target, *source)) return TL_OK;
    TL_TRY(tl_check_no_overlap(target, *source, call->err));
    *source = TL_DO(call, "clone", tl_tensor_value(*source)).tensor;
    return call->status;
}
