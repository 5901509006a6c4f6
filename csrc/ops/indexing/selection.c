#include "ops/indexing/selection.h"

#include <math.h>
#include <string.h>

#include "base/threads.h"
#include "dispatch/compose.h"
#include "kernels/half.h"
#include "kernels/progressions.h"
#include "ops/shape/copies.h"
#include "ops/shape/geometry.h"
#include "values/iterator.h"

/* The operands of a walk. The table comes first, so that its order is kept. */
enum { TABLE, SELECTED, OTHER };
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
        .step = indexed->rank
                    ? tl_wrapping_mul(indexed->strides[dim], tl_dtype_size(indexed->dtype))
                    : 0,
    };
    if (count < THREAD_ELEMENTS) convert_indices(&job, 0, count);
    else tl_parallel_for(count, THREAD_ELEMENTS, convert_indices, &job);
    TL_REQUIRE(call, !job.failed, "index %lld is out of range for dim %d of size %lld",
               (long long)job.bad_index, dim, (long long)size);
    return TL_OK;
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

static inline char *selected_at(char *selected, const char *table, int64_t selected_step,
                                int64_t table_step, int64_t i) {
    return selected + i * selected_step + *(const int64_t *)(table + i * table_step);
}

static inline __attribute__((always_inline)) void
move_units(char *const *data, const int64_t *steps, int64_t count, int64_t unit, bool writes) {
    char *table = data[TABLE], *selected = data[SELECTED], *other = data[OTHER];
    const int64_t table_step = steps[TABLE], selected_step = steps[SELECTED],
                  other_step = steps[OTHER];
    if (!writes && unit <= 8 && selected_step == 0 && table_step == sizeof(int64_t) &&
        other_step == unit) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < count; i++)
            memcpy(other + i * unit, selected + ((const int64_t *)table)[i], (size_t)unit);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        char *element = selected_at(selected, table, selected_step, table_step, i);
        if (writes) memcpy(element, other + i * other_step, (size_t)unit);
        else memcpy(other + i * other_step, element, (size_t)unit);
    }
}

static inline __attribute__((always_inline)) void
move_row(int64_t unit, char *const *data, const int64_t *steps, int64_t count, bool writes) {
    switch (unit) {
    case 1: move_units(data, steps, count, 1, writes); break;
    case 2: move_units(data, steps, count, 2, writes); break;
    case 4: move_units(data, steps, count, 4, writes); break;
    case 8: move_units(data, steps, count, 8, writes); break;
    case 12: move_units(data, steps, count, 12, writes); break;
    case 16: move_units(data, steps, count, 16, writes); break;
    case 24: move_units(data, steps, count, 24, writes); break;
    default: move_units(data, steps, count, unit, writes); break;
    }
}

static void read_row(void *unit, char *const *data, const int64_t *steps, int64_t count) {
    move_row(*(int64_t *)unit, data, steps, count, false);
}

static void assign_row(void *unit, char *const *data, const int64_t *steps, int64_t count) {
    move_row(*(int64_t *)unit, data, steps, count, true);
}

static void plan_walk(tl_iterator *walk, const tl_selection *selection, const tl_layout *other) {
    tl_iterator_init(walk, (const tl_layout *[]){&selection->table, &selection->layout, other}, 3,
                     TL_MEMORY_ORDER);
}

/* Makes a row that is one block on both sides the unit of the walk. Returns the unit's bytes. */
static int64_t widen_unit(tl_iterator *walk, int64_t size) {
    const int64_t *row = walk->steps[0];
    if (row[TABLE] != 0 || row[SELECTED] != size || row[OTHER] != size || walk->count == 0)
        return size;
    int64_t length = walk->sizes[0];
    walk->sizes[0] = walk->count = 1;
    for (int d = 1; d < walk->rank; d++) {
        walk->count *= walk->sizes[d - 1] = walk->sizes[d];
        for (int k = TABLE; k <= OTHER; k++) walk->steps[d - 1][k] = walk->steps[d][k];
    }
    walk->rank -= walk->rank > 1;
    return size * length;
}

/* Planning a walk costs more than the copying when a loop picks a few whole rows. Returns whether
 * the selection was of that kind, and has been read. */
static bool read_short_list(const tl_selection *selection, const tl_layout *to, char *to_data) {
    int64_t size = tl_dtype_size(to->dtype), row = 1, count = 1;
    int d = to->rank - 1;
    for (; d >= 0 && selection->table.strides[d] == 0; row *= to->sizes[d--])
        if (selection->layout.strides[d] != row || to->strides[d] != row) return false;
    for (; d >= 0; count *= to->sizes[d--])
        if (selection->layout.strides[d] != 0 || selection->table.strides[d] != count ||
            to->strides[d] != count * row)
            return false;
    if (count * row == 0 || count * row > THREAD_ELEMENTS) return false;
    move_row(row * size, (char *[]){(char *)selection->offsets, selection->data, to_data},
             (int64_t[]){sizeof(int64_t), 0, row * size}, count, false);
    return true;
}

void tl_read_selection(const tl_selection *selection, const tl_layout *to, char *to_data) {
    if (read_short_list(selection, to, to_data)) return;
    tl_iterator walk;
    plan_walk(&walk, selection, to);
    int64_t unit = widen_unit(&walk, tl_dtype_size(to->dtype));
    int64_t grain = walk.count * unit < THREAD_BYTES
                        ? TL_SERIAL
                        : TL_MIN(tl_ceil_div(THREAD_BYTES, unit), THREAD_ELEMENTS);
    tl_iterate(&walk, (char *[]){(char *)selection->offsets, selection->data, to_data}, grain,
               read_row, &unit);
}

tl_status tl_selection_result(tl_call *call, const tl_selection *selection) {
    const tl_layout *shape = &selection->layout;
    tl_layout layout;
    tl_tensor *result;
    tl_contiguous_layout(&layout, shape->dtype, shape->rank, shape->sizes);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    tl_read_selection(selection, &layout, result->data);
    return TL_OK;
}

/* Runs the statement for each selected element `*to` of a row, and the value `from` that it meets.
 */
#define FOR_EACH_SELECTED(type, ...)                                                               \
    do {                                                                                           \
        char *table = data[TABLE], *selected = data[SELECTED], *other = data[OTHER];               \
        const int64_t table_step = steps[TABLE], selected_step = steps[SELECTED],                  \
                      other_step = steps[OTHER];                                                   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type *to = (type *)selected_at(selected, table, selected_step, table_step, i);         \
            type from = *(type *)(other + i * other_step);                                         \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* NaN wins a minimum or a maximum. Integers wrap, as they are computed in `wide`. */
#define COMBINE_ROW(name, type, wide, load, store)                                                 \
    static void name(void *context, char *const *data, const int64_t *steps, int64_t count) {      \
        const tl_combine combine = *(tl_combine *)context;                                         \
        if (combine == TL_ADD)                                                                     \
            FOR_EACH_SELECTED(type, *to = (type)store((wide)load(*to) + (wide)load(from)));        \
        else if (combine == TL_MULTIPLY)                                                           \
            FOR_EACH_SELECTED(type, *to = (type)store((wide)load(*to) * (wide)load(from)));        \
        else                                                                                       \
            FOR_EACH_SELECTED(type, {                                                              \
                type choices[] = {*to, from};                                                      \
                bool wins =                                                                        \
                    combine == TL_MINIMUM ? load(from) < load(*to) : load(from) > load(*to);       \
                *to = choices[wins | (isnan((double)load(from)) != 0)];                            \
            });                                                                                    \
    }
#define AS_IS(x) (x)
#define TRUTH(x) ((x) != 0)
COMBINE_ROW(combine_bool, uint8_t, unsigned, TRUTH, TRUTH)
COMBINE_ROW(combine_uint8, uint8_t, unsigned, AS_IS, AS_IS)
COMBINE_ROW(combine_int8, int8_t, unsigned, AS_IS, AS_IS)
COMBINE_ROW(combine_int16, int16_t, unsigned, AS_IS, AS_IS)
COMBINE_ROW(combine_int32, int32_t, uint32_t, AS_IS, AS_IS)
COMBINE_ROW(combine_int64, int64_t, uint64_t, AS_IS, AS_IS)
COMBINE_ROW(combine_float16, uint16_t, float, tl_float16_to_float, tl_float16_from_float)
COMBINE_ROW(combine_bfloat16, uint16_t, float, tl_bfloat16_to_float, tl_bfloat16_from_float)
COMBINE_ROW(combine_float32, float, float, AS_IS, AS_IS)
COMBINE_ROW(combine_float64, double, double, AS_IS, AS_IS)

#define COMBINE_COMPLEX_ROW(name, type)                                                            \
    static void name(void *context, char *const *data, const int64_t *steps, int64_t count) {      \
        const bool adds = *(tl_combine *)context == TL_ADD;                                        \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type *to = (type *)selected_at(data[SELECTED], data[TABLE], steps[SELECTED],           \
                                           steps[TABLE], i);                                       \
            const type *from = (type *)(data[OTHER] + i * steps[OTHER]), real = to[0];             \
            to[0] = adds ? real + from[0] : real * from[0] - to[1] * from[1];                      \
            to[1] = adds ? to[1] + from[1] : real * from[1] + to[1] * from[0];                     \
        }                                                                                          \
    }
COMBINE_COMPLEX_ROW(combine_complex64, float)
COMBINE_COMPLEX_ROW(combine_complex128, double)

/* The common case of a sum: rows of float32 that each go to one place. */
static void add_float32_row(void *context, char *const *data, const int64_t *steps, int64_t count) {
    typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
    char *to = selected_at(data[SELECTED], data[TABLE], 0, 0, 0), *from = data[OTHER];
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + 4 <= count; i += 4) *(quad *)(to + 4 * i) += *(const quad *)(from + 4 * i);
    combine_float32(context, (char *[]){data[TABLE], data[SELECTED] + 4 * i, from + 4 * i}, steps,
                    count - i);
}

/* The other common case: a row of float32 that goes to places along one dim. */
static void scatter_float32_row(void *context, char *const *data, const int64_t *steps,
                                int64_t count) {
    (void)context;
    (void)steps;
    const int64_t *offsets = (const int64_t *)data[TABLE];
    const float *from = (const float *)data[OTHER];
    char *to = data[SELECTED];
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++) *(float *)(to + offsets[i]) += from[i];
}

/* Rows too short to pay for a call each are walked crosswise. An element still meets its values in
 * the table's order. */
static void lengthen_rows(tl_iterator *walk) {
    if (walk->rank < 2 || walk->steps[0][TABLE] != 0 || walk->sizes[0] > 4 || walk->sizes[1] < 16)
        return;
    int64_t size = walk->sizes[0];
    walk->sizes[0] = walk->sizes[1];
    walk->sizes[1] = size;
    for (int k = TABLE; k <= OTHER; k++) {
        int64_t step = walk->steps[0][k];
        walk->steps[0][k] = walk->steps[1][k];
        walk->steps[1][k] = step;
    }
}

void tl_write_selection(const tl_selection *selection, const tl_layout *from, const char *from_data,
                        tl_combine combine) {
    static tl_row_fn *const combiners[TL_DTYPE_LIMIT] = {
        [TL_BOOL] = combine_bool,           [TL_UINT8] = combine_uint8,
        [TL_INT8] = combine_int8,           [TL_INT16] = combine_int16,
        [TL_INT32] = combine_int32,         [TL_INT64] = combine_int64,
        [TL_FLOAT16] = combine_float16,     [TL_BFLOAT16] = combine_bfloat16,
        [TL_FLOAT32] = combine_float32,     [TL_FLOAT64] = combine_float64,
        [TL_COMPLEX64] = combine_complex64, [TL_COMPLEX128] = combine_complex128,
        [TL_UINT16] = combine_int16,        [TL_UINT32] = combine_int32,
        [TL_UINT64] = combine_int64,
    };
    char *data[] = {(char *)selection->offsets, selection->data, (char *)from_data};
    tl_iterator walk;
    plan_walk(&walk, selection, from);
    if (combine == TL_ASSIGN) {
        int64_t unit = widen_unit(&walk, tl_dtype_size(from->dtype));
        tl_iterate(&walk, data, TL_SERIAL, assign_row, &unit);
        return;
    }
    lengthen_rows(&walk);
    const int64_t *row = walk.steps[0];
    tl_row_fn *combiner = combiners[from->dtype];
    if (combine == TL_ADD && from->dtype == TL_FLOAT32 && row[OTHER] == sizeof(float)) {
        if (row[TABLE] == 0 && row[SELECTED] == sizeof(float)) combiner = add_float32_row;
        if (row[TABLE] == sizeof(int64_t) && row[SELECTED] == 0) combiner = scatter_float32_row;
    }
    tl_iterate(&walk, data, TL_SERIAL, combiner, &combine);
}

tl_status tl_fill_selection(tl_call *call, const tl_selection *selection, tl_value number,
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
