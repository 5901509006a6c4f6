/* Copies that repeat, reverse, rotate or shuffle elements. */
#include "dispatch/compose.h"
#include "ops/shape/geometry.h"
#include "values/copy.h"

/* A copy between two views, of the result and of the first argument, that have one shape. */
typedef struct copy_plan {
    tl_layout to, from;
    int64_t from_offset; /* in elements */
} copy_plan;

static tl_status new_copy_plan(tl_call *call, const tl_layout *result, copy_plan **out) {
    TL_TRY(tl_check_sizes(result, call->err));
    TL_NEW_PLAN(call, copy_plan, plan);
    plan->to.dtype = plan->from.dtype = result->dtype;
    plan->to.rank = plan->from.rank = 0;
    plan->from_offset = 0;
    *out = plan;
    return TL_OK;
}

static tl_status add_dim(tl_call *call, int64_t size, int64_t to_stride, int64_t from_stride) {
    copy_plan *plan = call->plan;
    if (size == 1) return TL_OK;
    TL_TRY(tl_check_rank(plan->to.rank + 1, call->err));
    tl_insert_dim(&plan->to, plan->to.rank, size, to_stride);
    tl_insert_dim(&plan->from, plan->from.rank, size, from_stride);
    return TL_OK;
}

static tl_status run_copy_plan(tl_call *call) {
    const copy_plan *plan = call->plan;
    tl_tensor *result = tl_result_tensor(call, 0);
    if (tl_numel(&result->layout) == 0) return TL_OK;
    const char *from =
        tl_arg_tensor(call, 0)->data + plan->from_offset * tl_dtype_size(plan->from.dtype);
    tl_copy_elements(&plan->to, result->data, &plan->from, from);
    return TL_OK;
}

enum { REPEAT, TILE };

static tl_status plan_repeat(tl_call *call) {
    tl_layout self = *tl_arg_layout(call, 0), *result = tl_plan_result(call, 0);
    tl_ints given;
    TL_TRY(tl_arg_ints(call, 1, &given));
    TL_TRY(tl_check_rank(given.count, call->err));
    TL_REQUIRE(call, call->op->variant == TILE || given.count >= self.rank,
               "%d repeats were given for a %d-d tensor", given.count, self.rank);
    while (self.rank < given.count) tl_insert_dim(&self, 0, 1, 0);
    int64_t repeats[TL_MAX_RANK];
    tl_layout_assign(result, &self);
    for (int d = 0, missing = self.rank - given.count; d < self.rank; d++) {
        repeats[d] = d < missing ? 1 : given.at[d - missing];
        TL_REQUIRE(call,
                   repeats[d] >= 0 && tl_checked_mul(self.sizes[d], repeats[d], &result->sizes[d]),
                   "cannot repeat %lld times", (long long)repeats[d]);
    }
    tl_set_contiguous(result);
    copy_plan *plan;
    TL_TRY(new_copy_plan(call, result, &plan));
    for (int d = 0; d < self.rank && tl_numel(result) > 0; d++) {
        TL_TRY(add_dim(call, repeats[d], self.sizes[d] * result->strides[d], 0));
        TL_TRY(add_dim(call, self.sizes[d], result->strides[d], self.strides[d]));
    }
    return TL_OK;
}

enum { GIVEN_DIMS, UP_DOWN, LEFT_RIGHT };

static tl_status plan_flip(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    int least_rank = call->op->variant;
    TL_REQUIRE(call, self->rank >= least_rank, "expected at least %d dims", least_rank);
    uint32_t dims = least_rank == UP_DOWN ? 1 : 2;
    if (least_rank == GIVEN_DIMS) TL_TRY(tl_arg_dim_set(call, 1, self->rank, &dims));
    tl_layout *result = tl_plan_result(call, 0);
    TL_TRY(tl_layout_like(self, TL_PRESERVE_FORMAT, result, call->err));
    copy_plan *plan;
    TL_TRY(new_copy_plan(call, result, &plan));
    for (int d = 0; d < self->rank && tl_numel(result) > 0; d++) {
        bool flipped = dims >> d & 1 && self->sizes[d] > 1;
        if (flipped) plan->from_offset += (self->sizes[d] - 1) * self->strides[d];
        TL_TRY(add_dim(call, self->sizes[d], result->strides[d],
                       flipped ? -self->strides[d] : self->strides[d]));
    }
    return TL_OK;
}

enum { TO_SPACE, TO_CHANNELS };

static tl_status plan_pixel_shuffle(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    int64_t factor = tl_arg_int(call, 1), area;
    TL_REQUIRE(call, self->rank >= 3, "expected at least 3 dims");
    TL_REQUIRE(call, factor > 0 && tl_checked_mul(factor, factor, &area),
               "the factor %lld is out of range", (long long)factor);
    bool to_space = call->op->variant == TO_SPACE;
    int channel = self->rank - 3;
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, self);
    for (int d = channel; d < self->rank; d++) {
        int64_t by = d == channel ? area : factor, *size = &result->sizes[d];
        bool shrinks = (d == channel) == to_space;
        TL_REQUIRE(call, shrinks ? *size % by == 0 : tl_checked_mul(*size, by, size),
                   "dim %d of size %lld does not fit the factor %lld", d, (long long)self->sizes[d],
                   (long long)factor);
        if (shrinks) *size /= by;
    }
    TL_TRY(tl_set_memory_format(result, tl_suggest_memory_format(self), call->err));
    copy_plan *plan;
    TL_TRY(new_copy_plan(call, result, &plan));
    if (tl_numel(result) == 0) return TL_OK;
    /* Planned from the tensor with more channels to the one with more pixels, then turned round. */
    const tl_layout *deep = to_space ? self : result, *wide = to_space ? result : self;
    for (int d = 0; d < channel; d++)
        TL_TRY(add_dim(call, self->sizes[d], wide->strides[d], deep->strides[d]));
    int64_t deep_step = deep->strides[channel];
    TL_TRY(add_dim(call, wide->sizes[channel], wide->strides[channel],
                   tl_wrapping_mul(deep_step, area)));
    for (int d = channel + 1; d < self->rank; d++) {
        TL_TRY(add_dim(call, deep->sizes[d], tl_wrapping_mul(wide->strides[d], factor),
                       deep->strides[d]));
        TL_TRY(add_dim(call, factor, wide->strides[d],
                       d == channel + 1 ? deep_step * factor : deep_step));
    }
    if (!to_space) *plan = (copy_plan){.to = plan->from, .from = plan->to};
    return TL_OK;
}

static tl_status plan_channel_shuffle(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    int64_t groups = tl_arg_int(call, 1);
    TL_REQUIRE(call, self->rank > 2, "expected more than 2 dims");
    TL_REQUIRE(call, groups > 0 && self->sizes[1] % groups == 0,
               "%lld channels do not divide into %lld groups", (long long)self->sizes[1],
               (long long)groups);
    tl_layout *result = tl_plan_result(call, 0);
    TL_TRY(tl_layout_like(self, tl_suggest_memory_format(self), result, call->err));
    copy_plan *plan;
    TL_TRY(new_copy_plan(call, result, &plan));
    if (tl_numel(result) == 0) return TL_OK;
    int64_t members = self->sizes[1] / groups;
    TL_TRY(add_dim(call, members, groups * result->strides[1], self->strides[1]));
    TL_TRY(add_dim(call, groups, result->strides[1], members * self->strides[1]));
    for (int d = 0; d < self->rank; d++)
        if (d != 1) TL_TRY(add_dim(call, self->sizes[d], result->strides[d], self->strides[d]));
    return TL_OK;
}

static tl_status roll_along(tl_call *call, tl_value *tensor, int64_t shift, int64_t given_dim) {
    const tl_layout *layout = &tensor->tensor->layout;
    int dim;
    TL_TRY(call->status);
    TL_REQUIRE(call, layout->rank > 0, "a 0-d tensor has no dim to roll");
    TL_TRY(tl_wrap_dim(given_dim, layout->rank, &dim, call->err));
    int64_t size = layout->sizes[dim], start = (size - tl_floor_mod(shift, size)) % size;
    tl_value front =
        TL_DO(call, "narrow", *tensor, tl_int(dim), tl_int(start), tl_int(size - start));
    tl_value back = TL_DO(call, "narrow", *tensor, tl_int(dim), tl_int(0), tl_int(start));
    *tensor = TL_DO(call, "cat", TL_LIST(call, front, back), tl_int(dim));
    return call->status;
}

static tl_status roll(tl_call *call) {
    const tl_list *shifts = tl_arg_list(call, 1), *dims = tl_arg_list(call, 2);
    tl_value rolled = call->args[0];
    TL_REQUIRE(call, shifts->count > 0 && shifts->count == TL_MAX(dims->count, 1),
               "expected a shift for each dim");
    if (tl_numel(tl_arg_layout(call, 0)) == 0) return tl_return(call, TL_DO(call, "clone", rolled));
    if (dims->count == 0) {
        rolled = TL_DO(call, "ravel", rolled);
        TL_TRY(roll_along(call, &rolled, shifts->items[0].i, 0));
        rolled = TL_DO(call, "view_as", rolled, call->args[0]);
    }
    for (int64_t i = 0; i < dims->count; i++)
        TL_TRY(roll_along(call, &rolled, shifts->items[i].i, dims->items[i].i));
    return tl_return(call, rolled);
}

static tl_status rot90(tl_call *call) {
    const tl_list *dims = tl_arg_list(call, 2);
    int rank = tl_arg_layout(call, 0)->rank;
    uint32_t distinct;
    TL_REQUIRE(call, dims->count == 2 && rank >= 2, "expected 2 dims to rotate");
    TL_TRY(tl_arg_dim_set(call, 2, rank, &distinct));
    int64_t turns = tl_floor_mod(tl_arg_int(call, 1), 4);
    if (turns == 0)
        return tl_return(call, TL_DO(call, "clone", call->args[0], tl_int(TL_CONTIGUOUS_FORMAT)));
    if (turns == 2) return tl_return(call, TL_DO(call, "flip", call->args[0], call->args[2]));
    tl_value flipped = TL_DO(call, "flip", call->args[0], TL_LIST(call, dims->items[turns == 1]));
    return tl_return(call, TL_DO(call, "transpose.int", flipped, dims->items[0], dims->items[1]));
}

static const tl_op rows[] = {
    {TL_PLANNED("aten::repeat(Tensor self, SymInt[] repeats) -> Tensor", TL_PURE, plan_repeat,
                run_copy_plan),
     .variant = REPEAT, TL_FACTS(TL_LISTED_RANK, TL_SAME_DTYPE)},
    {TL_PLANNED("aten::tile(Tensor self, SymInt[] dims) -> Tensor", TL_PURE, plan_repeat,
                run_copy_plan),
     .variant = TILE},
    {TL_PLANNED("aten::flip(Tensor self, int[] dims) -> Tensor", TL_PURE, plan_flip, run_copy_plan),
     .variant = GIVEN_DIMS, TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
    {TL_PLANNED("aten::flipud(Tensor self) -> Tensor", TL_PURE, plan_flip, run_copy_plan),
     .variant = UP_DOWN},
    {TL_PLANNED("aten::fliplr(Tensor self) -> Tensor", TL_PURE, plan_flip, run_copy_plan),
     .variant = LEFT_RIGHT},
    {TL_PLANNED("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", TL_PURE,
                plan_pixel_shuffle, run_copy_plan),
     .variant = TO_SPACE, TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_SUITS_IMAGES)},
    {TL_PLANNED("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor", TL_PURE,
                plan_pixel_shuffle, run_copy_plan),
     .variant = TO_CHANNELS, TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_SUITS_IMAGES)},
    {TL_PLANNED("aten::channel_shuffle(Tensor self, SymInt groups) -> Tensor", TL_PURE,
                plan_channel_shuffle, run_copy_plan)},
    {TL_PLANNED("aten::native_channel_shuffle(Tensor self, SymInt groups) -> Tensor", TL_PURE,
                plan_channel_shuffle, run_copy_plan)},
    {TL_DIRECT("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", TL_PURE,
               roll),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", TL_PURE, rot90)},
};
TL_OPERATORS(rearrange, rows);
