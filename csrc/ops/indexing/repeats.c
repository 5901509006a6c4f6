/* Sequences whose indices are generated: repeated elements and combinations. */
#include "dispatch/compose.h"
#include "ops/indexing/selection.h"
#include "ops/shape/geometry.h"

static tl_status check_output_size(tl_call *call, int64_t total) {
    TL_REQUIRE(call, tl_arg_int_or(call, call->arg_count - 1, total) == total,
               "output_size must be %lld", (long long)total);
    return TL_OK;
}

static tl_status repeated_indices(tl_call *call) {
    const tl_tensor *repeats = tl_arg_tensor(call, 0);
    TL_REQUIRE(call, repeats->layout.rank == 1, "the repeats must be 1-d");
    TL_TRY(tl_check_index_dtype(call, repeats));
    /* A private copy, so that the counts cannot change between the two passes. */
    tl_value copy =
        TL_DO(call, "to.dtype", call->args[0], tl_int(TL_INT64), tl_bool(false), tl_bool(true));
    TL_TRY(call->status);
    const int64_t *counts = (const int64_t *)copy.tensor->data;
    int64_t total = 0, count = repeats->layout.sizes[0];
    for (int64_t i = 0; i < count; i++)
        TL_REQUIRE(call, counts[i] >= 0 && tl_checked_add(total, counts[i], &total),
                   "cannot repeat %lld times", (long long)counts[i]);
    TL_TRY(check_output_size(call, total));
    tl_layout layout;
    tl_tensor *result;
    tl_contiguous_layout(&layout, repeats->layout.dtype, 1, &total);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    TL_TRY(tl_contiguous_result(call, result, TL_INT64, &result));
    int64_t *to = (int64_t *)result->data;
    for (int64_t i = 0; i < count; i++)
        for (int64_t k = 0; k < counts[i]; k++) *to++ = i;
    return TL_OK;
}

static tl_status repeat_interleave(tl_call *call) {
    tl_value self = call->args[0], repeats = call->args[1];
    if (!tl_has_arg(call, 2)) self = TL_DO(call, "flatten.using_ints", self);
    tl_layout shape = self.tensor->layout;
    int dim;
    TL_TRY(call->status);
    TL_REQUIRE(call, shape.rank > 0, "a 0-d tensor has no dim to repeat along");
    TL_TRY(tl_wrap_dim(tl_arg_int_or(call, 2, 0), shape.rank, &dim, call->err));
    if (tl_is_tensor(repeats)) {
        repeats = TL_DO(call, "expand", repeats, TL_INTS(call, shape.sizes[dim]));
        tl_value index = TL_DO(call, "repeat_interleave.Tensor", repeats, call->args[3]);
        return tl_return(call, TL_DO(call, "index_select", self, tl_int(dim), index));
    }
    TL_REQUIRE(call, repeats.i >= 0, "cannot repeat %lld times", (long long)repeats.i);
    TL_TRY(check_output_size(call, tl_wrapping_mul(repeats.i, shape.sizes[dim])));
    TL_TRY(tl_unsqueeze(&shape, dim + 1, call->err));
    shape.sizes[dim + 1] = repeats.i;
    tl_value expanded = TL_DO(call, "expand", TL_DO(call, "unsqueeze", self, tl_int(dim + 1)),
                              tl_sizes_of(call, &shape));
    tl_value copy = TL_DO(call, "clone", expanded, tl_int(TL_CONTIGUOUS_FORMAT));
    return tl_return(call, TL_DO(call, "flatten.using_ints", copy, tl_int(dim), tl_int(dim + 1)));
}

static tl_status combinations(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    int64_t length = tl_arg_int(call, 1), gap = !tl_arg_bool(call, 2), count = 1;
    TL_REQUIRE(call, self->rank == 1 && length >= 0,
               "expected a 1-d tensor, and an r that is not negative");
    if (length == 0)
        return tl_return(call, TL_DO(call, "new_empty", call->args[0], TL_INTS(call, 0)));
    TL_TRY(tl_check_rank(length, call->err));
    /* Without the gaps, each is a sequence that never falls, of numbers below `choices`. */
    int64_t choices = TL_MAX(self->sizes[0] - gap * (length - 1), 0);
    for (int64_t k = 1; k <= length; k++) {
        TL_REQUIRE(call, tl_checked_mul(count, tl_wrapping_add(choices, k - 1), &count),
                   "there are too many combinations");
        count /= k;
    }
    tl_value index =
        TL_DO(call, "empty.memory_format", TL_INTS(call, count, length), tl_int(TL_INT64));
    TL_TRY(call->status);
    int64_t *to = (int64_t *)index.tensor->data, current[TL_MAX_RANK] = {0};
    for (int64_t row = 0; row < count; row++) {
        for (int64_t k = 0; k < length; k++) *to++ = current[k] + gap * k;
        int64_t rising = length - 1;
        while (rising > 0 && current[rising] == choices - 1) rising--;
        for (int64_t next = current[rising] + 1; rising < length; rising++) current[rising] = next;
    }
    return tl_return(call, TL_DO(call, "take", call->args[0], index));
}

static const tl_op rows[] = {
    {TL_DIRECT(
        "aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
        TL_DATA_DEPENDENT, repeated_indices)},
    {TL_DIRECT(
        "aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor",
        TL_DATA_DEPENDENT, repeat_interleave)},
    {TL_DIRECT(
         "aten::repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor",
         TL_PURE, repeat_interleave),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE, .role = TL_ROLE_REPEAT_EACH)},
    {TL_DIRECT("aten::combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor",
               TL_PURE, combinations)},
};
TL_OPERATORS(repeats, rows);
