/* What aten's operators do with quantised tensors. The dispatcher comes here with any call that has
 * one where its schema says Tensor, and the call still describes that operator. */
#include <math.h>
#include <string.h>

#include "dispatch/exec.h"
#include "ops/quantized/quantized.h"

enum { MOST_ARGUMENTS = 16 };

static const tl_operator *operator_of(const tl_call *call) { return call->site->callee.op; }

static bool lists(const char *names, const char *qualified) {
    const char *name = strstr(qualified, "::") + 2;
    size_t length = strlen(name);
    for (const char *at = names; (at = strstr(at + 1, name));)
        if (at[-1] == ' ' && at[length] == ' ') return true;
    return false;
}

static bool writes_input(const tl_call *call) {
    return call->site->callee.form == TL_FORM_IN_PLACE || operator_of(call)->written_args & 1;
}

/* The operator in its plain form, on another input, and with its other arguments dequantised. */
static tl_value call_on(tl_call *call, tl_value input) {
    tl_value args[MOST_ARGUMENTS] = {input};
    for (int i = 1; i < call->arg_count; i++) args[i] = tl_dequantize(call, call->args[i]);
    return tl_do(call, operator_of(call)->full_name, args, call->arg_count);
}

/* `value` is the first result, and any others are the items of `all` after the first. */
static tl_status return_first(tl_call *call, tl_value value, tl_value all) {
    for (int i = 1; i < call->result_count; i++)
        call->results[i] = tl_retain(tl_item(call, all, i));
    return tl_return(call, value);
}

static tl_value first_of(tl_call *call, tl_value all) {
    return call->result_count > 1 ? tl_item(call, all, 0) : all;
}

static tl_value requantized(tl_call *call, tl_quantized parts, tl_value integers) {
    if (call->status != TL_OK || !tl_is_tensor(integers)) return integers;
    if (integers.tensor == parts.integers) return call->args[0];
    if (integers.tensor->layout.dtype != parts.integers->layout.dtype)
        call->status = tl_raise(call, "a quantised tensor cannot be cast: dequantize it first");
    parts.integers = integers.tensor;
    return tl_quantized_from(call, &parts);
}

/* For a view of a tensor with a scale for each channel. The same view of the channels' numbers,
 * spread over the tensor, shows where they went. */
static tl_status view_channels(tl_call *call, tl_quantized parts) {
    tl_layout layout = parts.integers->layout;
    int64_t sizes[TL_MAX_RANK];
    for (int d = 0; d < layout.rank; d++) sizes[d] = d == parts.axis ? layout.sizes[d] : 1;
    tl_value numbers = TL_DO(call, "arange", tl_int(layout.sizes[parts.axis]));
    numbers = TL_DO(call, "view", numbers, tl_make_ints(call, sizes, layout.rank));
    numbers = call_on(
        call, TL_DO(call, "expand", numbers, tl_make_ints(call, layout.sizes, layout.rank)));
    parts.integers = call_on(call, tl_tensor_value(parts.integers)).tensor;
    TL_TRY(call->status);
    layout = numbers.tensor->layout;
    TL_REQUIRE(call, tl_numel(&layout) > 0,
               "the view of a tensor that is quantised per channel is empty");
    parts.axis = TL_PER_TENSOR;
    for (int d = layout.rank - 1; d >= 0; d--) {
        if (layout.sizes[d] > 1 && layout.strides[d] != 0) parts.axis = d;
        else numbers = TL_DO(call, "select.int", numbers, tl_int(d), tl_int(0));
    }
    tl_value *vectors[] = {&parts.scale, &parts.zero_point};
    for (int i = 0; i < 2; i++) {
        *vectors[i] = TL_DO(call, "take", *vectors[i], numbers);
        if (parts.axis == TL_PER_TENSOR) *vectors[i] = TL_DO(call, "item", *vectors[i]);
    }
    return tl_return(call, tl_quantized_from(call, &parts));
}

/* The operator only moves or picks elements. With `keeps_channels` it does not even move them. */
static tl_status on_integers(tl_call *call, int keeps_channels) {
    tl_quantized parts;
    TL_TRY(tl_read_quantized(call->args[0], &parts, call->err));
    bool is_question =
        call->result_count == 1 && strncmp(operator_of(call)->results[0].type, "Tensor", 6) != 0;
    bool moves_channels = parts.axis != TL_PER_TENSOR && !keeps_channels && !is_question;
    if (moves_channels && lists(" select slice narrow squeeze unsqueeze ", operator_of(call)->name))
        return view_channels(call, parts);
    if (moves_channels)
        return tl_refuse(call, "%s is not supported on tensors that are quantised per channel",
                         operator_of(call)->name);
    tl_value all = call_on(call, tl_tensor_value(parts.integers)), first = first_of(call, all);
    for (int64_t i = 0; first.tag == TL_TAG_LIST && i < first.list->count; i++) {
        tl_value item = first.list->items[i];
        first.list->items[i] = tl_retain(requantized(call, parts, item));
        tl_release(item);
    }
    return call->result_count ? return_first(call, requantized(call, parts, first), all)
                              : call->status;
}

typedef enum result_grid { SAME_GRID, UNIT_GRID, SIGNED_UNIT_GRID, NO_GRID } result_grid;

static tl_status in_floats(tl_call *call, int grid) {
    tl_value all = call_on(call, tl_dequantize(call, call->args[0])), integers, written;
    if (grid == NO_GRID) return return_first(call, first_of(call, all), all);
    tl_affine affine;
    TL_TRY(tl_read_affine(call, call->args[0], &integers, &affine));
    int64_t lowest = tl_lowest_integer(affine.dtype);
    double step = affine.dtype == TL_INT32 ? 0x1p-32 : 0x1p-8;
    if (grid == UNIT_GRID)
        affine = (tl_affine){affine.dtype, step, affine.dtype == TL_INT8 ? lowest : 0};
    if (grid == SIGNED_UNIT_GRID) affine = (tl_affine){affine.dtype, 2 * step, lowest ? 0 : 128};
    tl_value result = tl_quantize(call, first_of(call, all), affine, false);
    if (!writes_input(call)) return return_first(call, result, all);
    if (grid != SAME_GRID)
        return tl_refuse(call, "%s changes a quantised tensor's scale, so it cannot work in place",
                         operator_of(call)->name);
    TL_TRY(tl_read_affine(call, result, &written, &affine));
    TL_DO(call, "copy_", integers, written);
    return tl_return(call, call->args[0]);
}

static tl_status clamp(tl_call *call, int unused) {
    (void)unused;
    tl_role role = call->op->facts.role;
    double low = 0, high = role == TL_ROLE_RELU6 ? 6 : INFINITY;
    if (role == TL_ROLE_CLAMP) {
        low = tl_arg_float_or(call, 1, -INFINITY);
        high = tl_arg_float_or(call, 2, INFINITY);
    }
    return tl_return(call, tl_clamp_quantized(call, call->args[0], low, high, writes_input(call)));
}

static tl_status pool(tl_call *call, int kind) {
    return tl_return(call, tl_pool_quantized(call, kind));
}

static tl_status join(tl_call *call, int unused) {
    (void)unused;
    return tl_return(call, tl_join_quantized(call, operator_of(call)->full_name, NULL));
}

static tl_status dtype(tl_call *call, int unused) {
    (void)unused;
    tl_quantized parts;
    TL_TRY(tl_read_quantized(call->args[0], &parts, call->err));
    tl_dtype held = parts.integers->layout.dtype;
    return tl_return(call, tl_int(held == TL_INT8    ? TL_QINT8
                                  : held == TL_UINT8 ? TL_QUINT8
                                                     : TL_QINT32));
}

/* Equal tensors have the same scale, zero point and integers. */
static tl_status equal(tl_call *call, int unused) {
    (void)unused;
    tl_value integers[2];
    tl_affine affines[2];
    for (int i = 0; i < 2; i++)
        TL_TRY(tl_read_affine(call, call->args[i], &integers[i], &affines[i]));
    if (affines[0].dtype != affines[1].dtype || affines[0].scale != affines[1].scale ||
        affines[0].zero_point != affines[1].zero_point)
        return tl_return(call, tl_bool(false));
    return tl_return(call, TL_DO(call, "equal", integers[0], integers[1]));
}

static tl_status copy(tl_call *call, int unused) {
    (void)unused;
    tl_value integers[2];
    tl_affine affines[2];
    TL_TRY(tl_read_affine(call, call->args[0], &integers[0], &affines[0]));
    if (tl_is_tensor(call->args[1])) return in_floats(call, SAME_GRID);
    TL_TRY(tl_read_affine(call, call->args[1], &integers[1], &affines[1]));
    if (affines[0].scale != affines[1].scale || affines[0].zero_point != affines[1].zero_point)
        return tl_refuse(call,
                         "copying between quantised tensors of different scales is not supported");
    TL_DO(call, "copy_", integers[0], integers[1]);
    return tl_return(call, call->args[0]);
}

typedef struct form {
    const char *names; /* between spaces; without a namespace, and with an overload if it matters */
    tl_status (*run)(tl_call *call, int option);
    int option;
} form;

enum { AVERAGES = TL_POOL_AVERAGES, ADAPTS = TL_POOL_AVERAGES | TL_POOL_ADAPTS };

static const form forms[] = {
    {" dtype ", dtype, 0},
    {" max_pool2d ", pool, 2},
    {" adaptive_avg_pool2d _adaptive_avg_pool2d ", pool, 2 | ADAPTS},
    {" avg_pool2d ", pool, 2 | AVERAGES},
    {" cat concat concatenate stack ", join, 0},
    {" clone empty_like contiguous clone_dim_order settle_strides require_rank detach alias to cpu data dropout "
     "feature_dropout ",
     on_integers, true},
    {" flatten unflatten reshape reshape_as view_as _reshape_alias chunk split split_with_sizes narrow "
     "flip repeat index.Tensor index_select gather channel_shuffle pixel_shuffle pixel_unshuffle max "
     "max.dim min min.dim sort topk ",
     on_integers, false},
    {" gelu leaky_relu threshold mean std pad constant_pad_nd reflection_pad1d reflection_pad2d "
     "replication_pad1d replication_pad2d upsample_nearest1d upsample_nearest2d upsample_nearest3d "
     "_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_bilinear2d grid_sampler "
     "grid_sampler_2d masked_fill masked_fill_ fill_ fill index_put_ index_put prelu ",
     in_floats, SAME_GRID},
    {" sigmoid hardsigmoid ", in_floats, UNIT_GRID},
    {" tanh ", in_floats, SIGNED_UNIT_GRID},
    {" eq ne lt le gt ge item Float Int Bool ", in_floats, NO_GRID},
    {" equal ", equal, 0},
    {" copy_ ", copy, 0},
    {" max_pool1d ", pool, 1},
    {" max_pool3d ", pool, 3},
    {" avg_pool1d ", pool, 1 | AVERAGES},
    {" avg_pool3d ", pool, 3 | AVERAGES},
    {" adaptive_avg_pool1d ", pool, 1 | ADAPTS},
    {" adaptive_avg_pool3d _adaptive_avg_pool3d ", pool, 3 | ADAPTS},
};

static form form_of(const tl_operator *op) {
    tl_role role = op->row->facts.role;
    if (role == TL_ROLE_RELU || role == TL_ROLE_RELU6 || role == TL_ROLE_CLAMP)
        return (form){.run = clamp};
    if (role == TL_ROLE_SIZES || role == TL_ROLE_SIZE) return (form){.run = on_integers};
    /* The maximum of two tensors is no choice among one's elements. */
    bool has_other =
        op->arg_count == 2 && !strcmp(op->args[1].name, "other") && lists(" max min ", op->name);
    for (size_t i = 0; i < TL_COUNT_OF(forms) && !has_other; i++)
        if (lists(forms[i].names, op->name) || lists(forms[i].names, op->full_name))
            return forms[i];
    return (form){.run = op->row->flags & TL_METADATA_ONLY ? on_integers : NULL};
}

/* The dispatcher gave up at the first quantised tensor, and has not seen the others. */
static bool arguments_fit(const tl_call *call) {
    const tl_operator *op = operator_of(call);
    for (int i = 0; i < op->arg_count; i++) {
        tl_value arg = call->args[i];
        if (!(op->args[i].tags >> (tl_is_quantized(arg) ? TL_TAG_TENSOR : arg.tag) & 1))
            return false;
        for (int64_t k = 0; arg.tag == TL_TAG_LIST && k < arg.list->count; k++) {
            tl_value item = arg.list->items[k];
            if (!(op->args[i].item_tags >> (tl_is_quantized(item) ? TL_TAG_TENSOR : item.tag) & 1))
                return false;
        }
    }
    return true;
}

static tl_status run_form(tl_call *call) {
    const tl_operator *op = operator_of(call);
    form found = op->row->run == run_form ? (form){0} : form_of(op);
    bool has_form = call->site->callee.form == TL_FORM_PLAIN ||
                    (call->site->callee.form == TL_FORM_IN_PLACE &&
                     (found.run == clamp || (found.run == in_floats && found.option != NO_GRID)));
    bool is_for_input = found.run == join || found.option == NO_GRID ||
                        (call->arg_count > 0 && tl_is_quantized(call->args[0]));
    if (!found.run || !has_form || !is_for_input || call->arg_count > MOST_ARGUMENTS ||
        call->exec->dry)
        return tl_refuse(call, "%s is not supported on quantised tensors: dequantize them first",
                         op->name);
    TL_REQUIRE(call, arguments_fit(call), "an argument of %s has the wrong type", op->name);
    return found.run(call, found.option);
}

static const tl_op rows[] = {{TL_DIRECT("tl::quantized_form() -> ()", TL_PURE, run_form)}};
TL_OPERATORS(quantized_forms, rows);
