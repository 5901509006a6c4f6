/* Indexing by a list of integer tensors and masks: x[i, :, j], to read and to write. */
#include "dispatch/compose.h"
#include "kernels/primitive.h"
#include "ops/indexing/selection.h"
#include "ops/shape/geometry.h"
#include "values/iterator.h"

/* One tensor in the list. A mask counts as a 1-d tensor of the places where it is true. */
typedef struct index_term {
    const tl_tensor *tensor;
    int dim; /* the first that it indexes */
    int64_t *offsets;
    const tl_layout *layout;
    tl_layout found; /* a mask's layout */
} index_term;

typedef struct index_list {
    int count;
    index_term terms[TL_MAX_RANK];
    uint32_t indexed_dims;
    tl_layout shape; /* of the terms, broadcast together */
    int position;    /* of that shape among the selection's dims */
} index_list;

static bool is_mask(const tl_tensor *index) {
    return index->layout.dtype == TL_BOOL || index->layout.dtype == TL_UINT8;
}

static tl_status read_mask(tl_call *call, const tl_layout *self, index_term *term) {
    const tl_layout *mask = &term->tensor->layout;
    tl_layout *covered = &term->found;
    covered->dtype = self->dtype;
    covered->rank = mask->rank;
    for (int d = 0; d < mask->rank; d++) {
        covered->sizes[d] = self->sizes[term->dim + d];
        covered->strides[d] = self->strides[term->dim + d];
    }
    TL_REQUIRE(call, tl_same_shape(mask, covered),
               "a mask of shape %s does not match a tensor of shape %s at dim %d",
               tl_shape_text(mask).text, tl_shape_text(self).text, term->dim);
    int64_t count;
    TL_TRY(tl_mask_offsets(call, term->tensor, covered, &term->offsets, &count));
    tl_contiguous_layout(&term->found, TL_INT64, 1, &count);
    term->layout = &term->found;
    return TL_OK;
}

static tl_status read_terms(tl_call *call, const tl_layout *self, const tl_list *given,
                            index_list *list) {
    list->count = list->shape.rank = 0;
    list->indexed_dims = 0;
    for (int i = 0, dim = 0; i < given->count; i++) {
        const tl_tensor *index = tl_is_none(given->items[i]) ? NULL : given->items[i].tensor;
        int width = index && is_mask(index) ? index->layout.rank : 1;
        TL_REQUIRE(call, given->count <= self->rank && dim + width <= self->rank,
                   "too many indices for a %d-d tensor", self->rank);
        dim += width;
        if (!index || width == 0) continue;
        index_term *term = &list->terms[list->count++];
        term->tensor = index;
        term->dim = dim - width;
        term->layout = &index->layout;
        list->indexed_dims |= ((1U << width) - 1) << term->dim;
        TL_TRY(is_mask(index) ? read_mask(call, self, term) : tl_check_index_dtype(call, index));
        if (list->count == 1) tl_layout_assign(&list->shape, term->layout);
        else TL_TRY(tl_broadcast_shape(&list->shape, term->layout, call->err));
    }
    TL_REQUIRE(call, list->count > 0, "no dim is indexed; a 0-d mask cannot be an index");
    return TL_OK;
}

static void add_offsets(void *context, char *const *data, const int64_t *steps, int64_t count) {
    (void)context;
    if (steps[0] == sizeof(int64_t) && steps[1] == sizeof(int64_t)) {
        tl_find_primitive(TL_ADD, TL_INT64)(&(tl_tile_op){.in = {0, 1}}, data, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t *sum = (int64_t *)(data[0] + i * steps[0]);
        *sum = tl_wrapping_add(*sum, *(const int64_t *)(data[1] + i * steps[1]));
    }
}

static tl_status sum_offsets(tl_call *call, const tl_layout *self, index_list *list,
                             const int64_t **offsets) {
    for (int i = 0; i < list->count; i++) {
        index_term *term = &list->terms[i];
        if (!is_mask(term->tensor))
            TL_TRY(tl_index_offsets(call, term->tensor, self, term->dim, TL_WRAP_NEGATIVE,
                                    &term->offsets));
    }
    *offsets = list->terms[0].offsets;
    if (list->count == 1) return TL_OK;
    /* The first table takes the sums, unless it is broadcast. */
    int64_t count = tl_numel(&list->shape), *sum = list->terms[0].offsets;
    bool starts_with_first = tl_numel(list->terms[0].layout) == count;
    if (!starts_with_first) {
        if (!(sum = tl_scratch(call, count, sizeof *sum))) return TL_ERR_MEMORY;
        for (int64_t i = 0; i < count; i++) sum[i] = 0;
    }
    tl_layout all, one;
    tl_contiguous_layout(&all, TL_INT64, list->shape.rank, list->shape.sizes);
    for (int i = starts_with_first; i < list->count; i++) {
        const index_term *term = &list->terms[i];
        tl_contiguous_layout(&one, TL_INT64, term->layout->rank, term->layout->sizes);
        tl_iterator walk;
        tl_iterator_init(&walk, (const tl_layout *[]){&all, &one}, 2, TL_INDEX_ORDER);
        tl_iterate(&walk, (char *[]){(char *)sum, (char *)term->offsets}, TL_SERIAL, add_offsets,
                   NULL);
    }
    *offsets = sum;
    return TL_OK;
}

/* The indices' shape stands where the indexed dims did if those are neighbours, or else first. */
static tl_status select_by_list(tl_call *call, const tl_tensor *tensor, index_list *list,
                                tl_selection *selection) {
    const tl_layout *self = &tensor->layout;
    TL_TRY(read_terms(call, self, tl_arg_list(call, 1), list));
    uint32_t run = list->indexed_dims >> list->terms[0].dim;
    list->position = run & (run + 1) ? 0 : list->terms[0].dim;
    int rank = self->rank + list->shape.rank;
    for (int d = 0; d < self->rank; d++) rank -= (int)(list->indexed_dims >> d & 1);
    if (TL_UNLIKELY(rank > TL_MAX_RANK)) return tl_check_rank(rank, call->err);
    tl_begin_selection(selection, tensor);
    for (int d = 0; d < self->rank; d++) {
        if (d == list->position) tl_add_table_dims(selection, &list->shape);
        if (!(list->indexed_dims >> d & 1))
            tl_add_selection_dim(selection, self->sizes[d], self->strides[d], 0);
    }
    if (rank > 1) TL_TRY(tl_check_sizes(&selection->layout, call->err));
    selection->offsets = NULL;
    return tl_numel(&list->shape) ? sum_offsets(call, self, list, &selection->offsets) : TL_OK;
}

/* PyTorch reads with an elementwise loop over the source and the indices, whose strides decide. */
static tl_status set_result_strides(tl_call *call, const index_list *list,
                                    const tl_selection *selection, tl_layout *result) {
    tl_layout padded[TL_MAX_RANK], expanded;
    const tl_layout *operands[TL_MAX_RANK + 1] = {&selection->layout};
    for (int i = 0; i < list->count; i++) {
        TL_TRY(tl_broadcast_to(list->terms[i].layout, &list->shape, &expanded, call->err));
        tl_layout_assign(&padded[i], result);
        for (int d = 0; d < result->rank; d++)
            if (d < list->position || d >= list->position + list->shape.rank)
                padded[i].sizes[d] = 1;
        tl_view_strides(&expanded, &padded[i]);
        operands[i + 1] = &padded[i];
    }
    tl_set_elementwise_strides(result, operands, list->count + 1);
    return TL_OK;
}

/* Whether no operand asks for another order than row-major. */
static bool is_plainly_ordered(const index_list *list, const tl_layout *selected) {
    if (selected->rank <= 1) return true;
    int64_t outer = INT64_MAX;
    for (int d = 0; d < selected->rank; d++) {
        if (selected->strides[d] == 0) continue;
        if (selected->strides[d] < 0 || selected->strides[d] >= outer) return false;
        outer = selected->strides[d];
    }
    return list->shape.rank <= 1 && tl_numel(&list->shape) > 1;
}

/* Whether the only index is a bool mask of the tensor's whole shape. */
static bool has_whole_mask(const tl_call *call) {
    const tl_list *indices = tl_arg_list(call, 1);
    if (indices->count != 1 || tl_is_none(indices->items[0])) return false;
    const tl_layout *mask = &indices->items[0].tensor->layout;
    return mask->dtype == TL_BOOL && mask->rank > 0 && tl_same_shape(mask, tl_arg_layout(call, 0));
}

static tl_status index_tensor(tl_call *call) {
    if (has_whole_mask(call))
        return tl_return(
            call, TL_DO(call, "masked_select", call->args[0], tl_arg_list(call, 1)->items[0]));
    index_list list;
    tl_selection selection;
    TL_TRY(select_by_list(call, tl_arg_tensor(call, 0), &list, &selection));
    tl_layout layout;
    tl_layout_assign(&layout, &selection.layout);
    if (is_plainly_ordered(&list, &layout)) tl_set_contiguous(&layout);
    else TL_TRY(set_result_strides(call, &list, &selection, &layout));
    tl_tensor *result;
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    tl_read_selection(&selection, &layout, result->data);
    return TL_OK;
}

/* The position of a list's one tensor, if that is a mask; otherwise -1. */
static int64_t only_mask(const tl_list *indices) {
    int64_t found = -1;
    for (int64_t i = 0; i < indices->count; i++) {
        if (tl_is_none(indices->items[i])) continue;
        if (found >= 0 || !is_mask(indices->items[i].tensor)) return -1;
        found = i;
    }
    return found;
}

/* Whether masked_fill_ can stand in for a table of offsets, at eight bytes for each element. That
 * repays its planning only for a large mask, which covers the target's dims from `dim` on. */
static bool suits_masked_fill(const tl_tensor *target, const tl_tensor *mask, int dim) {
    enum { LARGE_MASK = 1 << 12 };
    const tl_layout *self = &target->layout;
    bool suits = tl_numel(&mask->layout) >= LARGE_MASK && dim + mask->layout.rank <= self->rank &&
                 !tl_may_overlap(target, mask);
    for (int d = 0; suits && d < mask->layout.rank; d++)
        suits = mask->layout.sizes[d] == self->sizes[dim + d];
    for (int d = 0; suits && d < self->rank; d++) suits = self->strides[d] != 0;
    return suits;
}

static tl_status fill_masked(tl_call *call, tl_value mask, int dim, tl_value number) {
    int missing = tl_result_tensor(call, 0)->layout.rank - dim - mask.tensor->layout.rank;
    while (missing-- > 0) mask = TL_DO(call, "unsqueeze", mask, tl_int(-1));
    TL_DO(call, "masked_fill_.Scalar", call->results[0], mask, number);
    return call->status;
}

static tl_status index_put(tl_call *call) {
    tl_tensor *target;
    index_list list;
    tl_selection selection;
    TL_TRY(tl_begin_target(call, &target));
    const tl_tensor *values = tl_arg_tensor(call, 2);
    const tl_list *indices = tl_arg_list(call, 1);
    int64_t at = only_mask(indices);
    bool accumulate = tl_arg_bool(call, 3);
    /* PyTorch turns this case into masked_fill_, which takes a value of any dtype and a 0-d mask,
     * but no uint8 mask. */
    bool fills = !accumulate && at >= 0 && tl_numel(&values->layout) == 1 &&
                 indices->count <= target->layout.rank;
    tl_value number = fills ? TL_DO(call, "item", call->args[2]) : tl_none();
    TL_TRY(call->status);
    const tl_tensor *mask = fills ? indices->items[at].tensor : NULL;
    if (fills && (mask->layout.rank == 0 || mask->layout.dtype != TL_BOOL ||
                  suits_masked_fill(target, mask, (int)at)))
        return fill_masked(call, indices->items[at], (int)at, number);
    TL_TRY(select_by_list(call, target, &list, &selection));
    if (fills) return tl_fill_selection(call, &selection, number, TL_COMBINE_ASSIGN);
    tl_layout expanded;
    TL_TRY(tl_broadcast_to(&values->layout, &selection.layout, &expanded, call->err));
    TL_REQUIRE(call, values->layout.dtype == target->layout.dtype,
               "cannot put %s values into a %s tensor", tl_dtype_name(values->layout.dtype),
               tl_dtype_name(target->layout.dtype));
    TL_TRY(tl_separate_source(call, target, &values));
    for (int i = 0; i < list.count; i++)
        TL_TRY(tl_check_no_overlap(target, list.terms[i].tensor, call->err));
    tl_write_selection(&selection, &values->layout, values->data,
                       accumulate ? TL_COMBINE_ADD : TL_COMBINE_ASSIGN);
    return TL_OK;
}

/* The first argument's indices, clamped into range, since the mask hides those that were not. */
static tl_value clamped_indices(tl_call *call) {
    const tl_list *given = tl_arg_list(call, 2);
    const tl_layout *self = tl_arg_layout(call, 0);
    tl_value clamped = tl_make_list(call, given->items, given->count);
    for (int d = 0; call->status == TL_OK && d < TL_MIN(given->count, self->rank); d++) {
        if (tl_is_none(given->items[d])) continue;
        tl_release(given->items[d]);
        clamped.list->items[d] = tl_retain(TL_DO(
            call, "clamp", given->items[d], tl_int(-self->sizes[d]), tl_int(self->sizes[d] - 1)));
    }
    return clamped;
}

static tl_value masked_off(tl_call *call, tl_value tensor, tl_value fill) {
    return TL_DO(call, "masked_fill.Scalar", tensor, TL_DO(call, "logical_not", call->args[1]),
                 fill);
}

static tl_status masked_index(tl_call *call) {
    if (tl_numel(tl_arg_layout(call, 0)) == 0) return tl_refuse(call, "the tensor cannot be empty");
    tl_value picked = TL_DO(call, "index.Tensor", call->args[0], clamped_indices(call));
    return tl_return(call, masked_off(call, picked, call->args[3]));
}

static tl_status masked_index_put(tl_call *call) {
    if (tl_numel(tl_arg_layout(call, 0)) == 0)
        return tl_return(call, TL_DO(call, "clone", call->args[0]));
    tl_value values = masked_off(call, call->args[3], tl_int(0));
    return tl_return(call, TL_DO(call, "index_put", call->args[0], clamped_indices(call), values,
                                 tl_bool(true)));
}

static const tl_op rows[] = {
    {TL_DIRECT("aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", TL_DATA_DEPENDENT,
               index_tensor),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::index.Tensor_hacked_twin(Tensor self, Tensor[] indices) -> Tensor",
               TL_DATA_DEPENDENT, index_tensor),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::_unsafe_index.Tensor(Tensor self, Tensor?[] indices) -> Tensor",
               TL_DATA_DEPENDENT, index_tensor)},
    {TL_DIRECT(
        "aten::index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)",
        TL_PURE, index_put)},
    {TL_DIRECT(
        "aten::index_put_.hacked_twin(Tensor(a!) self, Tensor[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)",
        TL_PURE, index_put)},
    {TL_DIRECT(
        "aten::_index_put_impl_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False, bool unsafe=False) -> Tensor(a!)",
        TL_PURE, index_put)},
    {TL_DIRECT(
        "aten::_index_put_impl_.hacked_twin(Tensor(a!) self, Tensor[] indices, Tensor values, bool accumulate=False, bool unsafe=False) -> Tensor(a!)",
        TL_PURE, index_put)},
    {TL_DIRECT(
         "aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
         TL_PURE, index_put),
     .variant = TL_INTO_CLONE},
    {TL_DIRECT(
         "aten::index_put.hacked_twin(Tensor self, Tensor[] indices, Tensor values, bool accumulate=False) -> Tensor",
         TL_PURE, index_put),
     .variant = TL_INTO_CLONE},
    {TL_DIRECT(
         "aten::_unsafe_index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
         TL_PURE, index_put),
     .variant = TL_INTO_CLONE},
    {TL_DIRECT(
        "aten::_unsafe_masked_index(Tensor self, Tensor mask, Tensor?[] indices, Scalar fill) -> Tensor",
        TL_PURE, masked_index)},
    {TL_DIRECT(
        "aten::_unsafe_masked_index_put_accumulate(Tensor self, Tensor mask, Tensor?[] indices, Tensor values) -> Tensor",
        TL_PURE, masked_index_put)},
};
TL_OPERATORS(advanced_indexing, rows);
