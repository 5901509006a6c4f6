/* Padding. Negative amounts crop. */
#include "dispatch/compose.h"
#include "ops/shape/geometry.h"
#include "ops/shape/remap.h"
#include "values/copy.h"

typedef struct padding {
    const tl_layout *source;
    int first; /* the first padded dim */
    int64_t before[TL_MAX_RANK], after[TL_MAX_RANK];
} padding;

/* Reads the second argument, and declares a result of the padded sizes, without strides. */
static tl_status read_padding(tl_call *call, padding *pad, tl_layout *result) {
    const tl_layout *self = tl_arg_layout(call, 0);
    const tl_list *amounts = tl_arg_list(call, 1);
    TL_REQUIRE(call, amounts->count % 2 == 0 && amounts->count / 2 <= self->rank,
               "%lld amounts of padding do not fit a %d-d tensor", (long long)amounts->count,
               self->rank);
    pad->source = self;
    pad->first = self->rank - (int)amounts->count / 2;
    tl_layout_assign(result, self);
    for (int d = pad->first; d < self->rank; d++) {
        const tl_value *pair = &amounts->items[2 * (self->rank - 1 - d)];
        pad->before[d] = pair[0].i;
        pad->after[d] = pair[1].i;
        int64_t *size = &result->sizes[d];
        TL_REQUIRE(call,
                   pair[0].i > -TL_LARGEST_STRIDE && pair[1].i > -TL_LARGEST_STRIDE &&
                       tl_checked_add(*size, pair[0].i, size) &&
                       tl_checked_add(*size, pair[1].i, size) && *size >= 0,
                   "padding by %lld and %lld does not fit dim %d of size %lld",
                   (long long)pair[0].i, (long long)pair[1].i, d, (long long)self->sizes[d]);
    }
    return TL_OK;
}

static int64_t kept_size(const padding *pad, int dim) {
    return pad->source->sizes[dim] + TL_MIN(pad->before[dim], 0) + TL_MIN(pad->after[dim], 0);
}

typedef struct constant_plan {
    padding pad;
    tl_layout kept; /* the source, cropped */
    bool grows;
    tl_element value;
} constant_plan;

static tl_status plan_with_value(tl_call *call, tl_value value) {
    const tl_layout *self = tl_arg_layout(call, 0);
    tl_layout *result = tl_plan_result(call, 0);
    TL_NEW_PLAN(call, constant_plan, plan);
    TL_TRY(read_padding(call, &plan->pad, result));
    tl_layout_assign(&plan->kept, self);
    plan->grows = false;
    for (int d = plan->pad.first; d < self->rank; d++) {
        plan->kept.sizes[d] = kept_size(&plan->pad, d);
        TL_REQUIRE(call, plan->kept.sizes[d] >= 0, "cannot crop more than dim %d has", d);
        plan->grows |= plan->pad.before[d] > 0 || plan->pad.after[d] > 0;
    }
    if (!plan->grows) return tl_layout_like(&plan->kept, TL_PRESERVE_FORMAT, result, call->err);
    TL_TRY(tl_check_number_fits(self->dtype, value, call->err));
    tl_store_number(self->dtype, &plan->value, value);
    return tl_set_memory_format(result, tl_suggest_memory_format(self), call->err);
}

static tl_status plan_constant(tl_call *call) { return plan_with_value(call, call->args[2]); }

static tl_status run_constant(tl_call *call) {
    const constant_plan *plan = call->plan;
    const tl_layout value = {.dtype = plan->kept.dtype};
    const char *from = tl_arg_tensor(call, 0)->data;
    tl_tensor inside = *tl_result_tensor(call, 0);
    for (int d = plan->pad.first; d < plan->kept.rank; d++) {
        int64_t before = plan->pad.before[d], after = plan->pad.after[d];
        if (before < 0) from = tl_address_along(&plan->kept, from, d, -before);
        inside.layout.sizes[d] = TL_MAX(before, 0);
        if (before > 0) tl_copy_elements(&inside.layout, inside.data, &value, &plan->value);
        tl_narrow(&inside, d, TL_MAX(before, 0), after);
        if (after > 0)
            tl_copy_elements(&inside.layout,
                             tl_address_along(&inside.layout, inside.data, d, plan->kept.sizes[d]),
                             &value, &plan->value);
        inside.layout.sizes[d] = plan->kept.sizes[d];
    }
    tl_copy_elements(&inside.layout, inside.data, &plan->kept, from);
    return TL_OK;
}

static int64_t reflected(const void *context, int dim, int64_t index) {
    const padding *pad = context;
    int64_t at = index - pad->before[dim], last = pad->source->sizes[dim] - 1;
    return at < 0 ? -at : at > last ? 2 * last - at : at;
}

static int64_t replicated(const void *context, int dim, int64_t index) {
    const padding *pad = context;
    return TL_MIN(TL_MAX(index - pad->before[dim], 0), pad->source->sizes[dim] - 1);
}

static int64_t wrapped(const void *context, int dim, int64_t index) {
    const padding *pad = context;
    int64_t before = pad->before[dim];
    return TL_MAX(-before, 0) + tl_floor_mod(index - TL_MAX(before, 0), kept_size(pad, dim));
}

/* Numbered as in PyTorch. */
enum { REFLECT, REPLICATE, CIRCULAR, CONSTANT };

static tl_status plan_from_source(tl_call *call, int mode) {
    const tl_layout *self = tl_arg_layout(call, 0);
    tl_layout *result = tl_plan_result(call, 0);
    padding pad;
    TL_TRY(read_padding(call, &pad, result));
    int padded = self->rank - pad.first;
    TL_REQUIRE(call, (pad.first == 1 || pad.first == 2) && padded >= 1 && padded <= 3,
               "this mode pads the last 1 to 3 dims, after 1 or 2 others");
    if (mode != CIRCULAR && self->dtype == TL_BOOL) return tl_raise_for_dtype(call, TL_BOOL);
    bool any_output = false;
    for (int d = pad.first - 1; d < self->rank; d++) {
        TL_REQUIRE(call, mode == CIRCULAR || self->sizes[d] > 0, "only the batch dim may be empty");
        if (d < pad.first) continue;
        int64_t widest = TL_MAX(pad.before[d], pad.after[d]);
        TL_REQUIRE(call, mode != REFLECT || widest < self->sizes[d],
                   "padding by %lld must be less than dim %d of size %lld", (long long)widest, d,
                   (long long)self->sizes[d]);
        TL_REQUIRE(call, mode != CIRCULAR || TL_MAX(widest, 0) <= kept_size(&pad, d),
                   "padding by %lld wraps around dim %d more than once", (long long)widest, d);
        any_output |= result->sizes[d] > 0;
    }
    TL_REQUIRE(call, any_output || mode == CIRCULAR, "the padded size is too small");
    bool keeps_format = mode != CIRCULAR && self->rank > 3;
    TL_TRY(tl_set_memory_format(
        result, keeps_format ? tl_suggest_memory_format(self) : TL_CONTIGUOUS_FORMAT, call->err));
    tl_index_map *map = mode == REFLECT ? reflected : mode == REPLICATE ? replicated : wrapped;
    return tl_plan_remap(call, result, pad.first, map, &pad);
}

/* The variant is the mode, and the row's data the number of padded dims. */
static tl_status plan_fixed_mode(tl_call *call) {
    const int *dims = call->op->data;
    TL_REQUIRE(call, !dims || tl_arg_list(call, 1)->count == 2 * *dims,
               "expected %d amounts of padding", 2 * *dims);
    return plan_from_source(call, call->op->variant);
}

static int64_t given_mode(const tl_call *call) {
    if (call->args[2].tag == TL_TAG_INT) return tl_arg_int(call, 2);
    static const char *const names[] = {"reflect", "replicate", "circular", "constant"};
    int mode = CONSTANT;
    while (mode >= 0 && !tl_string_is(call->args[2].string, names[mode])) mode--;
    return mode;
}

static tl_status plan_pad(tl_call *call) {
    int64_t mode = given_mode(call);
    double value = tl_arg_float_or(call, 3, 0);
    TL_REQUIRE(call, mode >= 0 && mode <= CONSTANT, "unknown padding mode");
    if (mode == CONSTANT) return plan_with_value(call, tl_float(value));
    TL_REQUIRE(call, value == 0, "only constant padding takes a value");
    return plan_from_source(call, (int)mode);
}

static tl_status run_pad(tl_call *call) {
    return given_mode(call) == CONSTANT ? run_constant(call) : tl_run_remap(call);
}

#define PADS TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_SUITS_IMAGES)
#define FIXED(schema, mode, dims)                                                                  \
    {                                                                                              \
        TL_PLANNED(schema, TL_PURE, plan_fixed_mode, tl_run_remap), PADS, .variant = (mode),       \
                                                                          .data = &(const int) {   \
            dims                                                                                   \
        }                                                                                          \
    }

static const tl_op rows[] = {
    {TL_PLANNED(
         "aten::pad(Tensor self, SymInt[] pad, str mode=\"constant\", float? value=None) -> Tensor",
         TL_PURE, plan_pad, run_pad),
     PADS},
    {TL_PLANNED("aten::_pad_enum(Tensor self, SymInt[] pad, int mode, float? value=None) -> Tensor",
                TL_PURE, plan_pad, run_pad),
     PADS},
    {TL_PLANNED("aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor",
                TL_PURE, plan_constant, run_constant),
     PADS},
    {TL_PLANNED("aten::_pad_circular(Tensor self, SymInt[] pad) -> Tensor", TL_PURE,
                plan_fixed_mode, tl_run_remap),
     .variant = CIRCULAR},
    FIXED("aten::reflection_pad1d(Tensor self, SymInt[2] padding) -> Tensor", REFLECT, 1),
    FIXED("aten::reflection_pad2d(Tensor self, SymInt[4] padding) -> Tensor", REFLECT, 2),
    FIXED("aten::reflection_pad3d(Tensor self, SymInt[6] padding) -> Tensor", REFLECT, 3),
    FIXED("aten::replication_pad1d(Tensor self, SymInt[2] padding) -> Tensor", REPLICATE, 1),
    FIXED("aten::replication_pad2d(Tensor self, SymInt[4] padding) -> Tensor", REPLICATE, 2),
    FIXED("aten::replication_pad3d(Tensor self, SymInt[6] padding) -> Tensor", REPLICATE, 3),
};
TL_OPERATORS(pad, rows);
