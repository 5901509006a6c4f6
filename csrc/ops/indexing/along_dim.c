/* Indexing along one dim: whole slices (index_select, index_add) or single elements (gather,
 * scatter). The first three arguments are the tensor, the dim and the index. */
#include <math.h>

#include "dispatch/compose.h"
#include "ops/indexing/selection.h"
#include "ops/shape/geometry.h"
#include "ops/shorthands.h"

/* A variant's low bits are a tl_combine. */
enum {
    COMBINE_BITS = 7,
    BY_SLICES = 1 << 3,
    NAMES_COMBINE = 1 << 4, /* the fifth argument does */
    WRAPS_NEGATIVE = 1 << 5,
    NEEDS_INT64 = 1 << 6,
};

static tl_status select_slices(tl_call *call, const tl_tensor *tensor, int dim,
                               tl_selection *selection) {
    const tl_layout *self = &tensor->layout;
    const tl_tensor *index = tl_arg_tensor(call, 2);
    TL_REQUIRE(call, index->layout.rank <= 1, "the index must be 0-d or 1-d");
    TL_TRY(tl_check_index_dtype(call, index));
    TL_REQUIRE(call, !(call->op->variant & NEEDS_INT64) || index->layout.dtype == TL_INT64,
               "the index must be int64");
    tl_begin_selection(selection, tensor);
    for (int d = 0; d < TL_MAX(self->rank, 1); d++) {
        if (d == dim) tl_add_selection_dim(selection, tl_numel(&index->layout), 0, 1);
        else tl_add_selection_dim(selection, self->sizes[d], self->strides[d], 0);
    }
    TL_TRY(tl_check_sizes(&selection->layout, call->err));
    if (!(call->op->variant & WRAPS_NEGATIVE))
        return tl_select_indices(call, index, tensor, dim, selection);
    int64_t *offsets;
    TL_TRY(tl_index_offsets(call, index, self, dim, TL_WRAP_NEGATIVE, &offsets));
    selection->offsets = offsets;
    return TL_OK;
}

/* Whether the index has the rank of `other`, and is no larger in any dim but `free_dim`. */
static bool index_fits(const tl_layout *index, const tl_layout *other, int free_dim) {
    if (TL_MAX(index->rank, 1) != TL_MAX(other->rank, 1)) return false;
    for (int d = 0; d < TL_MAX(index->rank, 1); d++)
        if (d != free_dim && tl_size_or_one(index, d) > tl_size_or_one(other, d)) return false;
    return true;
}

static tl_status select_elements(tl_call *call, const tl_tensor *tensor, int dim,
                                 tl_selection *selection) {
    const tl_layout *self = &tensor->layout;
    tl_tensor index = *tl_arg_tensor(call, 2);
    const tl_layout *shape = tl_arg_layout(call, 2);
    tl_begin_selection(selection, tensor);
    selection->offsets = NULL;
    if (tl_numel(shape) == 0) {
        tl_add_table_dims(selection, shape);
        return TL_OK;
    }
    TL_TRY(tl_check_index_dtype(call, &index));
    TL_REQUIRE(call, index_fits(shape, self, dim),
               "an index of shape %s does not fit a tensor of shape %s outside dim %d",
               tl_shape_text(shape).text, tl_shape_text(self).text, dim);
    /* An expanded index is read once. */
    for (int d = 0; d < shape->rank; d++)
        if (shape->strides[d] == 0) index.layout.sizes[d] = 1;
    for (int d = 0; d < shape->rank; d++)
        tl_add_selection_dim(selection, shape->sizes[d], d == dim ? 0 : self->strides[d],
                             shape->strides[d] ? tl_size_product(&index.layout, d + 1, shape->rank)
                                               : 0);
    return tl_select_indices(call, &index, tensor, dim, selection);
}

static tl_status select_along(tl_call *call, const tl_tensor *tensor, int *dim,
                              tl_selection *selection) {
    TL_TRY(tl_arg_dim(call, 1, tensor->layout.rank, dim));
    return call->op->variant & BY_SLICES ? select_slices(call, tensor, *dim, selection)
                                         : select_elements(call, tensor, *dim, selection);
}

static tl_status read_along(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_selection selection;
    int dim;
    TL_TRY(select_along(call, self, &dim, &selection));
    if (call->op->variant & BY_SLICES && self->layout.rank == 0) {
        TL_REQUIRE(call, selection.layout.sizes[0] == 1, "a 0-d tensor takes exactly one index");
        selection.layout.rank = selection.table.rank = 0;
    }
    TL_TRY(tl_selection_result(call, &selection));
    return tl_check_walked(call, &selection, dim);
}

typedef struct reduction {
    tl_combine combine;
    bool averages, includes_self;
} reduction;

static tl_status read_reduction(tl_call *call, reduction *how) {
    int variant = call->op->variant;
    *how = (reduction){.combine = (tl_combine)(variant & COMBINE_BITS), .includes_self = true};
    if (!(variant & NAMES_COMBINE)) return TL_OK;
    const tl_string *name = call->args[4].string;
    bool is_modern = call->arg_count > 5;
    if (is_modern) how->includes_self = tl_arg_bool(call, 5);
    how->averages = is_modern && tl_string_is(name, "mean");
    bool sums = !(variant & BY_SLICES) && tl_string_is(name, is_modern ? "sum" : "add");
    if (sums || how->averages) how->combine = TL_COMBINE_ADD;
    if (tl_string_is(name, is_modern ? "prod" : "multiply")) how->combine = TL_COMBINE_MULTIPLY;
    if (is_modern && (tl_string_is(name, "amin") || tl_string_is(name, "min")))
        how->combine = TL_COMBINE_MINIMUM;
    if (is_modern && (tl_string_is(name, "amax") || tl_string_is(name, "max")))
        how->combine = TL_COMBINE_MAXIMUM;
    TL_REQUIRE(call, how->combine != TL_COMBINE_ASSIGN, "unknown reduction \"%s\"", name->bytes);
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (variant & BY_SLICES && !how->includes_self &&
        (dtype == TL_BOOL || tl_dtype_is_complex(dtype)))
        return tl_raise_for_dtype(call, dtype);
    if (how->combine >= TL_COMBINE_MINIMUM &&
        (tl_dtype_is_complex(dtype) || tl_dtype_is_wide_unsigned(dtype)))
        return tl_raise_for_dtype(call, dtype);
    return TL_OK;
}

static tl_value identity_of(tl_combine combine, tl_dtype dtype) {
    if (combine < TL_COMBINE_MINIMUM) return tl_int(combine == TL_COMBINE_MULTIPLY);
    bool highest = combine == TL_COMBINE_MINIMUM;
    if (tl_dtype_is_float(dtype)) return tl_float(highest ? INFINITY : -INFINITY);
    if (dtype == TL_BOOL) return tl_bool(highest);
    if (dtype == TL_UINT8) return tl_int(highest ? UINT8_MAX : 0);
    int64_t largest = INT64_MAX >> (64 - 8 * tl_dtype_size(dtype));
    return tl_int(highest ? largest : -largest - 1);
}

/* The counts are kept once along any dim in which the index does not vary. */
static tl_status divide_by_counts(tl_call *call, tl_value target, int dim, bool includes_self) {
    bool by_slices = call->op->variant & BY_SLICES;
    tl_value index = call->args[2], counted = target, source = call->args[3];
    const tl_layout *whole = &target.tensor->layout, *given = tl_arg_layout(call, 2);
    for (int d = 0; d < whole->rank; d++) {
        if (d == dim || whole->sizes[d] < 2 ||
            !(by_slices || (given->strides[d] == 0 && given->sizes[d] == whole->sizes[d])))
            continue;
        counted = tl_slice_along(call, counted, d, 0, 1);
        source = tl_slice_along(call, source, d, 0, 1);
        if (!by_slices) index = tl_slice_along(call, index, d, 0, 1);
    }
    tl_value counts = TL_DO(call, "full_like", counted, tl_int(includes_self));
    TL_DO(call, by_slices ? "index_add_" : "scatter_add_", counts, call->args[1], index,
          TL_DO(call, "ones_like", source));
    TL_DO(call, "masked_fill_.Scalar", counts, TL_DO(call, "eq.Scalar", counts, tl_int(0)),
          tl_int(1));
    bool floors = !tl_dtype_is_inexact(target.tensor->layout.dtype);
    TL_DO(call, "div_.Tensor_mode", target, counts,
          floors ? tl_make_string(call, "floor") : tl_none());
    return call->status;
}

/* The part of `source` that is written, in the selection's shape. */
static tl_status source_layout(tl_call *call, const tl_layout *source,
                               const tl_selection *selection, tl_layout *part) {
    const tl_layout *shape = &selection->layout;
    tl_layout_assign(part, source);
    if (source->rank == 0 && shape->rank == 1) tl_insert_dim(part, 0, 1, 0);
    bool fits =
        call->op->variant & BY_SLICES ? tl_same_shape(part, shape) : index_fits(shape, part, -1);
    TL_REQUIRE(call, fits,
               "the index selects a shape of %s, which does not fit a source of shape %s",
               tl_shape_text(shape).text, tl_shape_text(source).text);
    part->rank = shape->rank;
    for (int d = 0; d < shape->rank; d++) part->sizes[d] = shape->sizes[d];
    return TL_OK;
}

static tl_status write_along(tl_call *call) {
    reduction how;
    tl_tensor *target;
    tl_selection selection;
    int dim;
    TL_TRY(read_reduction(call, &how));
    TL_TRY(tl_begin_target(call, &target));
    TL_TRY(select_along(call, target, &dim, &selection));
    TL_TRY(tl_check_no_internal_overlap(target, call->err));
    TL_TRY(tl_check_no_overlap(target, tl_arg_tensor(call, 2), call->err));
    if (tl_writes_in_place(call)) TL_TRY(tl_check_unwalked(call, &selection, dim));
    if (!tl_is_tensor(call->args[3])) {
        TL_TRY(tl_fill_selection(call, &selection, call->args[3], how.combine));
        return tl_check_walked(call, &selection, dim);
    }
    const tl_tensor *source = tl_arg_tensor(call, 3);
    tl_dtype dtype = target->layout.dtype;
    TL_REQUIRE(call, source->layout.dtype == dtype, "cannot write %s values into a %s tensor",
               tl_dtype_name(source->layout.dtype), tl_dtype_name(dtype));
    TL_TRY(tl_separate_source(call, target, &source));
    bool by_slices = call->op->variant & BY_SLICES;
    if (!by_slices && tl_numel(&selection.layout) == 0) return TL_OK;
    if (by_slices && call->arg_count == 5 &&
        (tl_arg_float(call, 4) != 1 || tl_number_imag(call->args[4]) != 0)) {
        tl_value alpha = TL_DO(call, "scalar_tensor", call->args[4], tl_int(dtype));
        source = TL_DO(call, "mul.Tensor", tl_tensor_value(source), alpha).tensor;
        TL_TRY(call->status);
    }
    tl_layout part;
    TL_TRY(source_layout(call, &source->layout, &selection, &part));
    if (!how.includes_self)
        TL_TRY(tl_fill_selection(call, &selection, identity_of(how.combine, dtype),
                                 TL_COMBINE_ASSIGN));
    tl_write_selection(&selection, &part, source->data, how.combine);
    TL_TRY(tl_check_walked(call, &selection, dim));
    return how.averages ? divide_by_counts(call, call->results[0], dim, how.includes_self) : TL_OK;
}

/* Unlike the others, it accepts an expanded tensor. */
static tl_status index_fill(tl_call *call) {
    tl_value value = call->args[3];
    if (tl_is_tensor(value)) value = TL_DO(call, "ScalarImplicit", value);
    TL_TRY(call->status);
    tl_tensor *target;
    tl_selection selection;
    int dim;
    TL_TRY(tl_begin_target(call, &target));
    TL_REQUIRE(call, value.tag != TL_TAG_COMPLEX || tl_dtype_is_complex(target->layout.dtype),
               "cannot fill a real tensor with a complex number");
    TL_TRY(select_along(call, target, &dim, &selection));
    TL_TRY(tl_check_no_overlap(target, tl_arg_tensor(call, 2), call->err));
    return tl_fill_selection(call, &selection, value, TL_COMBINE_ASSIGN);
}

static tl_status take_along_dim(tl_call *call) {
    tl_value self = call->args[0], index = call->args[1];
    TL_REQUIRE(call, index.tensor->layout.dtype == TL_INT64, "the indices must be int64");
    if (!tl_has_arg(call, 2))
        return tl_return(call, TL_DO(call, "gather", TL_DO(call, "view", self, TL_INTS(call, -1)),
                                     tl_int(0), TL_DO(call, "view", index, TL_INTS(call, -1))));
    tl_layout shape = self.tensor->layout;
    TL_REQUIRE(call, shape.rank == index.tensor->layout.rank && shape.rank > 0,
               "the tensor and the indices must have the same number of dims");
    int dim;
    TL_TRY(tl_arg_dim(call, 2, shape.rank, &dim));
    int64_t size = shape.sizes[dim];
    shape.sizes[dim] = index.tensor->layout.sizes[dim];
    TL_TRY(tl_broadcast_shape(&shape, &index.tensor->layout, call->err));
    if (size > 0) index = TL_DO(call, "remainder.Scalar", index, tl_int(size));
    index = TL_DO(call, "expand", index, tl_sizes_of(call, &shape));
    shape.sizes[dim] = size;
    return tl_return(call,
                     TL_DO(call, "gather", TL_DO(call, "expand", self, tl_sizes_of(call, &shape)),
                           tl_int(dim), index));
}

enum { FILL = BY_SLICES | WRAPS_NEGATIVE | NEEDS_INT64 };

/* The in-place forms have rows of their own, so that they touch only the selected elements. */
#define WRITES(in_place, functional, how)                                                          \
    {TL_DIRECT(in_place, TL_PURE, write_along), .variant = (how)}, {                               \
        TL_DIRECT(functional, TL_PURE, write_along), .variant = (how) | TL_INTO_CONTIGUOUS_COPY    \
    }

static const tl_op rows[] = {
    {TL_DIRECT("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", TL_PURE,
               read_along),
     .variant = BY_SLICES, TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE)},
    {TL_DIRECT(
         "aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
         TL_PURE, read_along),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
               TL_SEES_LAYOUT, take_along_dim)},
    WRITES("aten::index_copy_(Tensor(a!) self, int dim, Tensor index, Tensor source) -> Tensor(a!)",
           "aten::index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor",
           BY_SLICES | NEEDS_INT64),
    WRITES(
        "aten::index_add_(Tensor(a!) self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor(a!)",
        "aten::index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor",
        BY_SLICES | (int)TL_COMBINE_ADD),
    WRITES(
        "aten::index_reduce_(Tensor(a!) self, int dim, Tensor index, Tensor source, str reduce, *, bool include_self=True) -> Tensor(a!)",
        "aten::index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, *, bool include_self=True) -> Tensor",
        BY_SLICES | NAMES_COMBINE),
    WRITES("aten::scatter_.src(Tensor(a!) self, int dim, Tensor index, Tensor src) -> Tensor(a!)",
           "aten::scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor",
           TL_COMBINE_ASSIGN),
    WRITES(
        "aten::scatter_.value(Tensor(a!) self, int dim, Tensor index, Scalar value) -> Tensor(a!)",
        "aten::scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
        TL_COMBINE_ASSIGN),
    WRITES(
        "aten::scatter_.reduce(Tensor(a!) self, int dim, Tensor index, Tensor src, *, str reduce) -> Tensor(a!)",
        "aten::scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce) -> Tensor",
        NAMES_COMBINE),
    WRITES(
        "aten::scatter_.value_reduce(Tensor(a!) self, int dim, Tensor index, Scalar value, *, str reduce) -> Tensor(a!)",
        "aten::scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, str reduce) -> Tensor",
        NAMES_COMBINE),
    WRITES("aten::scatter_add_(Tensor(a!) self, int dim, Tensor index, Tensor src) -> Tensor(a!)",
           "aten::scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor",
           TL_COMBINE_ADD),
    WRITES(
        "aten::scatter_reduce_.two(Tensor(a!) self, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True) -> Tensor(a!)",
        "aten::scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True) -> Tensor",
        NAMES_COMBINE),
    {TL_DIRECT(
         "aten::index_fill_.int_Scalar(Tensor(a!) self, int dim, Tensor index, Scalar value) -> Tensor(a!)",
         TL_PURE, index_fill),
     .variant = FILL},
    {TL_DIRECT(
         "aten::index_fill_.int_Tensor(Tensor(a!) self, int dim, Tensor index, Tensor value) -> Tensor(a!)",
         TL_PURE, index_fill),
     .variant = FILL},
    {TL_DIRECT(
         "aten::index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
         TL_PURE, index_fill),
     .variant = FILL | TL_INTO_CLONE},
    {TL_DIRECT(
         "aten::index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor",
         TL_PURE, index_fill),
     .variant = FILL | TL_INTO_CLONE},
};
TL_OPERATORS(indexing_along_dim, rows);
