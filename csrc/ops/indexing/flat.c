/* Indexing that treats a tensor as one row-major sequence: by position, and by mask. */
#include <string.h>

#include "dispatch/compose.h"
#include "ops/indexing/selection.h"
#include "ops/shape/geometry.h"
#include "values/iterator.h"

/* The second argument holds the positions. */
static tl_status select_positions(tl_call *call, const tl_tensor *tensor, tl_selection *selection) {
    const tl_layout *self = &tensor->layout;
    const tl_tensor *index = tl_arg_tensor(call, 1);
    TL_REQUIRE(call, index->layout.dtype == TL_INT64, "the index must be int64");
    bool is_flat = tl_is_contiguous(self);
    int64_t *offsets, count = tl_numel(&index->layout);
    tl_layout flat;
    tl_contiguous_layout(&flat, is_flat ? self->dtype : TL_UINT8, 1, &(int64_t){tl_numel(self)});
    TL_TRY(tl_index_offsets(call, index, &flat, 0, TL_WRAP_NEGATIVE, &offsets));
    for (int64_t i = 0; i < count && !is_flat; i++) {
        int64_t rest = offsets[i], elements = 0;
        for (int d = self->rank - 1; d >= 0; rest /= self->sizes[d--])
            elements += rest % self->sizes[d] * self->strides[d];
        offsets[i] = elements * tl_dtype_size(self->dtype);
    }
    tl_begin_selection(selection, tensor);
    tl_add_selection_dim(selection, count, 0, 1);
    selection->offsets = offsets;
    return TL_OK;
}

static tl_status take(tl_call *call) {
    tl_selection selection;
    TL_TRY(select_positions(call, tl_arg_tensor(call, 0), &selection));
    const tl_layout *shape = tl_arg_layout(call, 1);
    tl_layout layout;
    tl_tensor *result;
    tl_contiguous_layout(&layout, selection.layout.dtype, shape->rank, shape->sizes);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    tl_contiguous_layout(&layout, layout.dtype, 1, selection.layout.sizes);
    tl_read_selection(&selection, &layout, result->data);
    return TL_OK;
}

/* The third argument, contiguous and apart from the target, to which `count` elements of it go. */
static tl_status read_sequence(tl_call *call, const tl_tensor *target, int64_t count,
                               const tl_tensor **sequence) {
    const tl_tensor *source = tl_arg_tensor(call, 2);
    TL_REQUIRE(call, source->layout.dtype == target->layout.dtype,
               "cannot write %s values into a %s tensor", tl_dtype_name(source->layout.dtype),
               tl_dtype_name(target->layout.dtype));
    TL_REQUIRE(call, tl_numel(&source->layout) >= count, "the source has too few elements");
    TL_TRY(tl_check_no_internal_overlap(target, call->err));
    if (tl_may_overlap(target, source)) source = TL_DO(call, "clone", call->args[2]).tensor;
    TL_TRY(call->status);
    return tl_contiguous_as(call, source, source->layout.dtype, sequence);
}

static tl_status put(tl_call *call) {
    tl_tensor *target;
    tl_selection selection;
    TL_REQUIRE(call, tl_numel(tl_arg_layout(call, 1)) == tl_numel(tl_arg_layout(call, 2)),
               "the index and the source must have the same number of elements");
    TL_TRY(tl_begin_target(call, &target));
    for (int i = 1; i <= 2; i++)
        TL_TRY(tl_check_no_overlap(target, tl_arg_tensor(call, i), call->err));
    TL_TRY(select_positions(call, target, &selection));
    const tl_tensor *source;
    TL_TRY(read_sequence(call, target, selection.layout.sizes[0], &source));
    tl_layout flat;
    tl_contiguous_layout(&flat, source->layout.dtype, 1, selection.layout.sizes);
    tl_write_selection(&selection, &flat, source->data,
                       tl_arg_bool(call, 3) ? TL_COMBINE_ADD : TL_COMBINE_ASSIGN);
    return TL_OK;
}

/* A walk in row-major order over a tensor and its mask, which moves the elements where that is true
 * to or from a contiguous sequence. It takes no table of offsets, which would be larger than both.
 */
typedef struct masked_walk {
    tl_iterator rows;
    char *data[2];
    int64_t size, count; /* of an element; of the elements to move */
    char *sequence;
    bool writes;
} masked_walk;

static void count_row(void *context, char *const *data, const int64_t *steps, int64_t count) {
    int64_t found = 0;
    if (steps[1] == 1)
        for (int64_t i = 0; i < count; i++) found += data[1][i] != 0;
    else
        for (int64_t i = 0; i < count; i++) found += data[1][i * steps[1]] != 0;
    ((masked_walk *)context)->count += found;
}

/* A read copies every element, and only keeps those that count, so it has no branch to mispredict.
 */
static inline __attribute__((always_inline)) void move_masked(masked_walk *walk, char *const *data,
                                                              const int64_t *steps, int64_t count,
                                                              int64_t size) {
    char *next = walk->sequence, *element = data[0];
    const char *end = next + walk->count * size, *flag = data[1];
    const int64_t step = steps[0], flag_step = steps[1];
    const bool writes = walk->writes;
    for (int64_t i = 0; i < count && next < end; i++) {
        bool is_chosen = flag[i * flag_step] != 0;
        if (!writes) memcpy(next, element + i * step, (size_t)size);
        else if (is_chosen) memcpy(element + i * step, next, (size_t)size);
        next += is_chosen * size;
    }
    walk->count = (end - next) / size;
    walk->sequence = next;
}

static void move_row(void *context, char *const *data, const int64_t *steps, int64_t count) {
    masked_walk *walk = context;
    if (walk->size == 4) move_masked(walk, data, steps, count, 4);
    else if (walk->size == 8) move_masked(walk, data, steps, count, 8);
    else if (walk->size == 1) move_masked(walk, data, steps, count, 1);
    else move_masked(walk, data, steps, count, walk->size);
}

/* `mask` must broadcast to `tensor`. */
static tl_status begin_masked_walk(tl_call *call, const tl_tensor *tensor, const tl_tensor *mask,
                                   masked_walk *walk) {
    TL_REQUIRE(call, mask->layout.dtype == TL_BOOL, "the mask must be bool, not %s",
               tl_dtype_name(mask->layout.dtype));
    tl_layout expanded;
    TL_TRY(tl_broadcast_to(&mask->layout, &tensor->layout, &expanded, call->err));
    *walk = (masked_walk){.data = {tensor->data, mask->data},
                          .size = tl_dtype_size(tensor->layout.dtype)};
    tl_iterator_init(&walk->rows, (const tl_layout *[]){&tensor->layout, &expanded}, 2,
                     TL_INDEX_ORDER);
    tl_iterate(&walk->rows, walk->data, TL_SERIAL, count_row, walk);
    return TL_OK;
}

static tl_value broadcast_with_mask(tl_call *call) {
    if (tl_same_shape(tl_arg_layout(call, 0), tl_arg_layout(call, 1))) return call->args[0];
    return tl_item(call, TL_DO(call, "broadcast_tensors", tl_make_list(call, call->args, 2)), 0);
}

static tl_status masked_select(tl_call *call) {
    tl_value self = broadcast_with_mask(call);
    TL_TRY(call->status);
    masked_walk walk;
    TL_TRY(begin_masked_walk(call, self.tensor, tl_arg_tensor(call, 1), &walk));
    tl_layout layout;
    tl_tensor *result;
    tl_contiguous_layout(&layout, self.tensor->layout.dtype, 1, &walk.count);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    walk.sequence = result->data;
    tl_iterate(&walk.rows, walk.data, TL_SERIAL, move_row, &walk);
    return TL_OK;
}

static tl_status masked_scatter_in_place(tl_call *call) {
    tl_tensor *target;
    TL_TRY(tl_begin_target(call, &target));
    const tl_tensor *mask = tl_arg_tensor(call, 1), *source;
    if (tl_may_overlap(target, mask)) mask = TL_DO(call, "clone", call->args[1]).tensor;
    TL_TRY(call->status);
    masked_walk walk;
    TL_TRY(begin_masked_walk(call, target, mask, &walk));
    TL_TRY(read_sequence(call, target, walk.count, &source));
    walk.sequence = source->data;
    walk.writes = true;
    tl_iterate(&walk.rows, walk.data, TL_SERIAL, move_row, &walk);
    return TL_OK;
}

static tl_status masked_scatter(tl_call *call) {
    tl_value copy = TL_DO(call, "clone", broadcast_with_mask(call), tl_int(TL_CONTIGUOUS_FORMAT));
    return tl_return(call, TL_DO(call, "masked_scatter_", copy, call->args[1], call->args[2]));
}

static tl_status nonzero(tl_call *call) {
    const tl_tensor *mask = tl_arg_tensor(call, 0);
    if (tl_dtype_size(mask->layout.dtype) > 1) TL_TRY(tl_contiguous_as(call, mask, TL_BOOL, &mask));
    tl_layout flat;
    tl_contiguous_layout(&flat, TL_UINT8, mask->layout.rank, mask->layout.sizes);
    int64_t *positions, count;
    TL_TRY(tl_mask_offsets(call, mask, &flat, &positions, &count));
    tl_layout layout = {
        .dtype = TL_INT64, .rank = 2, .sizes = {count, flat.rank}, .strides = {1, count}};
    if (count == 0 && flat.rank == 0) tl_set_contiguous(&layout);
    tl_tensor *result;
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    int64_t *column = (int64_t *)result->data;
    for (int d = 0; d < flat.rank; d++, column += count) {
        /* Positions rise, so most share a quotient with the one before. */
        int64_t stride = flat.strides[d], quotient = 0, start = 0;
        for (int64_t i = 0; i < count; i++) {
            if (positions[i] < start || positions[i] - start >= stride) {
                quotient = stride == 1 ? positions[i] : positions[i] / stride;
                start = quotient * stride;
            }
            column[i] = quotient;
            positions[i] -= start;
        }
    }
    return TL_OK;
}

static tl_status nonzero_by_dim(tl_call *call) {
    tl_value places = TL_DO(call, "nonzero", TL_DO(call, "atleast_1d", call->args[0]));
    return tl_return(call, TL_DO(call, "unbind.int", places, tl_int(1)));
}

static tl_status nonzero_static(tl_call *call) {
    int64_t size = tl_arg_int(call, 1);
    tl_value result =
        TL_DO(call, "full", TL_INTS(call, size, tl_arg_layout(call, 0)->rank), call->args[2]);
    tl_value found = TL_DO(call, "nonzero", call->args[0]);
    tl_value count = tl_int(TL_MIN(size, found.tensor->layout.sizes[0])), zero = tl_int(0);
    TL_DO(call, "copy_", TL_DO(call, "narrow", result, zero, zero, count),
          TL_DO(call, "narrow", found, zero, zero, count));
    return tl_return(call, result);
}

static const tl_op rows[] = {
    {TL_DIRECT("aten::take(Tensor self, Tensor index) -> Tensor", TL_PURE, take)},
    {TL_DIRECT(
        "aten::put_(Tensor(a!) self, Tensor index, Tensor source, bool accumulate=False) -> Tensor(a!)",
        TL_PURE, put)},
    {TL_DIRECT(
         "aten::put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor",
         TL_PURE, put),
     .variant = TL_INTO_CLONE},
    {TL_DIRECT("aten::masked_select(Tensor self, Tensor mask) -> Tensor", TL_DATA_DEPENDENT,
               masked_select)},
    {TL_DIRECT("aten::masked_scatter_(Tensor(a!) self, Tensor mask, Tensor source) -> Tensor(a!)",
               TL_PURE, masked_scatter_in_place)},
    {TL_DIRECT("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor", TL_PURE,
               masked_scatter)},
    {TL_DIRECT("aten::nonzero(Tensor self) -> Tensor", TL_DATA_DEPENDENT, nonzero)},
    {TL_DIRECT("aten::argwhere(Tensor self) -> Tensor", TL_DATA_DEPENDENT, nonzero)},
    {TL_DIRECT("aten::nonzero_numpy(Tensor self) -> Tensor[]", TL_DATA_DEPENDENT, nonzero_by_dim)},
    {TL_DIRECT("aten::where(Tensor condition) -> Tensor[]", TL_DATA_DEPENDENT, nonzero_by_dim)},
    {TL_DIRECT("aten::nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor",
               TL_PURE, nonzero_static)},
};
TL_OPERATORS(flat_indexing, rows);
