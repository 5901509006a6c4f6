/* Giving a tensor another shape: as a view where its strides allow, and by broadcasting. */
#include "dispatch/compose.h"
#include "ops/shape/copies.h"
#include "ops/shape/geometry.h"

/* The sizes in an int list, unchecked, or those of a tensor. */
static tl_status requested_sizes(tl_call *call, tl_value given, tl_layout *shape) {
    if (tl_is_tensor(given)) {
        tl_layout_assign(shape, &given.tensor->layout);
        return TL_OK;
    }
    if (TL_UNLIKELY(given.list->count > TL_MAX_RANK))
        TL_TRY(tl_check_rank(given.list->count, call->err));
    shape->rank = (int)given.list->count;
    for (int d = 0; d < shape->rank; d++) shape->sizes[d] = given.list->items[d].i;
    return TL_OK;
}

/* Replaces a -1 so that the shape holds `count` elements. */
static tl_status infer_size(tl_call *call, tl_layout *shape, int64_t count) {
    int inferred = -1;
    int64_t known = 1;
    bool valid = true;
    for (int d = 0; d < shape->rank; d++) {
        if (shape->sizes[d] == -1 && inferred < 0) inferred = d;
        else valid &= shape->sizes[d] >= 0 && tl_checked_mul(known, shape->sizes[d], &known);
    }
    valid = valid && (inferred < 0 ? known == count : known > 0 && count % known == 0);
    TL_REQUIRE(call, valid, "shape %s is invalid for an input of size %lld",
               tl_shape_text(shape).text, (long long)count);
    if (inferred >= 0) shape->sizes[inferred] = count / known;
    return count ? TL_OK : tl_check_sizes(shape, call->err);
}

enum { MAY_COPY, MUST_VIEW };

static tl_status return_reshaped(tl_call *call, const tl_tensor *self, tl_layout *shape) {
    shape->dtype = self->layout.dtype;
    if (tl_view_strides(&self->layout, shape)) {
        tl_tensor *view;
        TL_TRY(tl_view_result(call, 0, self, &view));
    } else {
        TL_REQUIRE(call, call->op->variant == MAY_COPY,
                   "view size %s is not compatible with the input's size and stride; use "
                   ".reshape(...) instead",
                   tl_shape_text(shape).text);
        tl_layout dense;
        tl_contiguous_layout(&dense, shape->dtype, self->layout.rank, self->layout.sizes);
        TL_TRY(tl_copy_result(call, self, &dense));
        tl_set_contiguous(shape);
    }
    tl_layout_assign(&tl_result_tensor(call, 0)->layout, shape);
    return TL_OK;
}

static tl_status reshape(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_layout shape;
    TL_TRY(requested_sizes(call, call->args[1], &shape));
    TL_TRY(infer_size(call, &shape, tl_numel(&self->layout)));
    return return_reshaped(call, self, &shape);
}

static tl_status flatten(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    int first, last;
    TL_TRY(tl_arg_dim(call, 1, self->layout.rank, &first));
    TL_TRY(tl_arg_dim(call, 2, self->layout.rank, &last));
    TL_REQUIRE(call, first <= last, "start_dim cannot come after end_dim");
    if (first == last && self->layout.rank > 0) return tl_return(call, call->args[0]);
    tl_layout shape;
    tl_layout_assign(&shape, &self->layout);
    shape.sizes[first] = self->layout.rank ? tl_size_product(&self->layout, first, last + 1) : 1;
    shape.rank = first + 1;
    for (int d = last + 1; d < self->layout.rank; d++)
        shape.sizes[shape.rank++] = self->layout.sizes[d];
    TL_TRY(tl_check_sizes(&shape, call->err));
    return return_reshaped(call, self, &shape);
}

static tl_status unflatten(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    int dim;
    tl_layout parts, shape;
    TL_TRY(tl_arg_dim(call, 1, self->layout.rank, &dim));
    TL_TRY(requested_sizes(call, call->args[2], &parts));
    TL_REQUIRE(call, self->layout.rank > 0 && parts.rank > 0, "needs a dim, and sizes for it");
    parts.dtype = self->layout.dtype;
    TL_TRY(infer_size(call, &parts, self->layout.sizes[dim]));
    TL_TRY(tl_check_rank(self->layout.rank - 1 + parts.rank, call->err));
    tl_layout_assign(&shape, &self->layout);
    shape.sizes[dim] = parts.sizes[0];
    for (int d = 1; d < parts.rank; d++) tl_insert_dim(&shape, dim + d, parts.sizes[d], 0);
    TL_TRY(tl_check_sizes(&shape, call->err));
    return return_reshaped(call, self, &shape);
}

static tl_status ravel(tl_call *call) {
    tl_value dense = TL_DO(call, "contiguous", call->args[0]);
    return tl_return(call, TL_DO(call, "view", dense, TL_INTS(call, -1)));
}

static tl_status expand(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    tl_tensor *view;
    TL_TRY(tl_view_result(call, 0, tl_arg_tensor(call, 0), &view));
    tl_layout *layout = &view->layout;
    TL_TRY(requested_sizes(call, call->args[1], layout));
    layout->dtype = self->dtype;
    int added = layout->rank - self->rank;
    TL_REQUIRE(call, added >= 0, "%d sizes were given for a %d-d tensor", layout->rank, self->rank);
    int64_t stride = 0;
    for (int d = layout->rank - 1; d >= 0; d--) {
        int64_t size = d >= added ? self->sizes[d - added] : 1;
        if (d >= added) stride = self->strides[d - added];
        if (d >= added && layout->sizes[d] == -1) layout->sizes[d] = size;
        TL_REQUIRE(call, layout->sizes[d] == size || size == 1,
                   "cannot expand size %lld to %lld at dim %d", (long long)size,
                   (long long)layout->sizes[d], d);
        layout->strides[d] = layout->sizes[d] == size ? stride : 0;
        stride = tl_wrapping_mul(layout->sizes[d], layout->strides[d]);
    }
    return tl_check_sizes(layout, call->err);
}

/* Stores a list for the caller to fill in, as long as the first argument. */
static tl_status new_result_list(tl_call *call, tl_value **items) {
    TL_TRY(tl_list_new(tl_arg_list(call, 0)->count, call->results, call->err));
    *items = call->results[0].list->items;
    return TL_OK;
}

static tl_status broadcast_tensors(tl_call *call) {
    const tl_list *tensors = tl_arg_list(call, 0);
    tl_layout shape = {.rank = 0};
    for (int64_t i = 0; i < tensors->count; i++)
        TL_TRY(tl_broadcast_shape(&shape, &tensors->items[i].tensor->layout, call->err));
    tl_value sizes = tl_sizes_of(call, &shape), *items;
    TL_TRY(new_result_list(call, &items));
    for (int64_t i = 0; i < tensors->count; i++) {
        tl_value tensor = tensors->items[i];
        bool fits = tl_same_shape(&tensor.tensor->layout, &shape);
        items[i] = tl_retain(fits ? tensor : TL_DO(call, "expand", tensor, sizes));
    }
    return call->status;
}

static tl_status meshgrid(tl_call *call) {
    const tl_list *axes = tl_arg_list(call, 0);
    TL_REQUIRE(call, axes->count > 0, "expected at least one tensor");
    TL_TRY(tl_check_rank(axes->count, call->err));
    bool cartesian = call->arg_count > 1 && tl_string_is(call->args[1].string, "xy");
    TL_REQUIRE(call, call->arg_count == 1 || cartesian || tl_string_is(call->args[1].string, "ij"),
               "indexing must be \"xy\" or \"ij\"");
    int rank = (int)axes->count, dims[TL_MAX_RANK];
    int64_t sizes[TL_MAX_RANK], line[TL_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        const tl_layout *axis = &axes->items[i].tensor->layout;
        TL_REQUIRE(call, axis->rank <= 1 && axis->dtype == axes->items[0].tensor->layout.dtype,
                   "expected 0-d or 1-d tensors of one dtype");
        dims[i] = cartesian && rank > 1 && i < 2 ? 1 - i : i;
        sizes[dims[i]] = tl_numel(axis);
    }
    tl_value shape = tl_make_ints(call, sizes, rank), *items;
    TL_TRY(new_result_list(call, &items));
    for (int i = 0; i < rank; i++) {
        for (int d = 0; d < rank; d++) line[d] = d == dims[i] ? -1 : 1;
        tl_value along = TL_DO(call, "view", axes->items[i], tl_make_ints(call, line, rank));
        items[i] = tl_retain(TL_DO(call, "expand", along, shape));
    }
    return call->status;
}

static tl_value with_rank_at_least(tl_call *call, tl_value tensor, int rank) {
    int had = tensor.tensor->layout.rank;
    if (had >= rank) return tensor;
    if (had == 0)
        return TL_DO(call, "view", tensor, tl_make_ints(call, (int64_t[]){1, 1, 1}, rank));
    if (had == 1) tensor = TL_DO(call, "unsqueeze", tensor, tl_int(0));
    return rank == 3 ? TL_DO(call, "unsqueeze", tensor, tl_int(-1)) : tensor;
}

/* The variant is the rank. */
static tl_status atleast(tl_call *call) {
    int rank = call->op->variant;
    if (tl_is_tensor(call->args[0]))
        return tl_return(call, with_rank_at_least(call, call->args[0], rank));
    const tl_list *tensors = tl_arg_list(call, 0);
    tl_value *items;
    TL_TRY(new_result_list(call, &items));
    for (int64_t i = 0; i < tensors->count; i++)
        items[i] = tl_retain(with_rank_at_least(call, tensors->items[i], rank));
    return call->status;
}

static tl_status sum_to_size(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    tl_layout shape, expanded;
    TL_TRY(tl_arg_shape(call, 1, self->dtype, &shape));
    TL_TRY(tl_broadcast_to(&shape, self, &expanded, call->err));
    if (shape.rank == 0) return tl_return(call, TL_DO(call, "sum", call->args[0]));
    int64_t dims[TL_MAX_RANK];
    int count = 0, added = self->rank - shape.rank;
    for (int d = 0; d < self->rank; d++)
        if (d < added || shape.sizes[d - added] != self->sizes[d]) dims[count++] = d;
    tl_value sum = call->args[0];
    if (count)
        sum = TL_DO(call, "sum.dim_IntList", sum, tl_make_ints(call, dims, count), tl_bool(true));
    return tl_return(call, added ? TL_DO(call, "view", sum, call->args[1]) : sum);
}

enum {
    STRICT_VIEW = TL_METADATA_ONLY | TL_SEES_LAYOUT,
    UNMARKED_VIEW = TL_METADATA_ONLY | TL_MAY_ALIAS,
};

static const tl_op rows[] = {
    {TL_DIRECT("aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)", STRICT_VIEW, reshape),
     .variant = MUST_VIEW,
     TL_FACTS(TL_LISTED_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_RESHAPE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::view_as(Tensor(a) self, Tensor other) -> Tensor(a)", STRICT_VIEW, reshape),
     .variant = MUST_VIEW,
     TL_FACTS(TL_SIZES_OF_SECOND, TL_SAME_DTYPE, .traits = TL_TAKES_TEMPLATE)},
    {TL_DIRECT("aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor",
               STRICT_VIEW | TL_MAY_ALIAS, reshape),
     .variant = MUST_VIEW,
     TL_FACTS(TL_LISTED_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_RESHAPE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)", TL_SEES_LAYOUT,
               reshape),
     .variant = MAY_COPY,
     TL_FACTS(TL_LISTED_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_RESHAPE, .traits = TL_VIEW_OR_COPY)},
    {TL_DIRECT("aten::reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)", TL_SEES_LAYOUT,
               reshape),
     .variant = MAY_COPY,
     TL_FACTS(TL_SIZES_OF_SECOND, TL_SAME_DTYPE, .traits = TL_VIEW_OR_COPY | TL_TAKES_TEMPLATE)},
    {TL_DIRECT(
         "aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)",
         TL_SEES_LAYOUT, flatten),
     .variant = MAY_COPY, TL_FACTS(TL_FLATTENED, TL_SAME_DTYPE, .traits = TL_VIEW_OR_COPY)},
    {TL_DIRECT("aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)",
               TL_METADATA_ONLY, unflatten),
     .variant = MUST_VIEW, TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::ravel(Tensor(a) self) -> Tensor(a)", TL_SEES_LAYOUT, ravel),
     TL_FACTS(TL_FIXED_RANK, TL_SAME_DTYPE, .traits = TL_VIEW_OR_COPY, .dims = 1)},
    {TL_DIRECT("aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)",
               TL_METADATA_ONLY, expand),
     TL_FACTS(TL_LISTED_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_EXPAND, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::expand_as(Tensor(a) self, Tensor other) -> Tensor(a)", TL_METADATA_ONLY,
               expand),
     TL_FACTS(TL_SIZES_OF_SECOND, TL_SAME_DTYPE, .traits = TL_TAKES_TEMPLATE)},
    {TL_DIRECT("aten::broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)", TL_METADATA_ONLY,
               expand),
     TL_FACTS(TL_LISTED_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_EXPAND, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::broadcast_tensors(Tensor[] tensors) -> Tensor[]", UNMARKED_VIEW,
               broadcast_tensors)},
    {TL_DIRECT("aten::meshgrid(Tensor[] tensors) -> Tensor[]", UNMARKED_VIEW, meshgrid)},
    {TL_DIRECT("aten::meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]",
               UNMARKED_VIEW, meshgrid)},
    {TL_DIRECT("aten::atleast_1d(Tensor self) -> Tensor", UNMARKED_VIEW, atleast), .variant = 1},
    {TL_DIRECT("aten::atleast_2d(Tensor self) -> Tensor", UNMARKED_VIEW, atleast), .variant = 2},
    {TL_DIRECT("aten::atleast_3d(Tensor self) -> Tensor", UNMARKED_VIEW, atleast), .variant = 3},
    {TL_DIRECT("aten::atleast_1d.Sequence(Tensor[] tensors) -> Tensor[]", UNMARKED_VIEW, atleast),
     .variant = 1},
    {TL_DIRECT("aten::atleast_2d.Sequence(Tensor[] tensors) -> Tensor[]", UNMARKED_VIEW, atleast),
     .variant = 2},
    {TL_DIRECT("aten::atleast_3d.Sequence(Tensor[] tensors) -> Tensor[]", UNMARKED_VIEW, atleast),
     .variant = 3},
    {TL_DIRECT("aten::sum_to_size(Tensor self, SymInt[] size) -> Tensor", TL_MAY_ALIAS,
               sum_to_size)},
};
TL_OPERATORS(reshape, rows);
