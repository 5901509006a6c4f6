/* Arithmetic, activations and norms on quantised tensors. The common ones have kernels. The others
 * dequantise, call the float operator and quantise, as PyTorch mostly does. */
#include <math.h>

#include "base/threads.h"
#include "ops/convolution/images.h"
#include "ops/quantized/quantized.h"

enum { RECTIFIES = 1, BYTES_PER_THREAD = 1 << 15 };

static bool rectifies(const tl_call *call) { return call->op->variant & RECTIFIES; }

/* Clamping. */

typedef struct clamp_job {
    uint8_t *to;
    const uint8_t *from;
    bool is_signed;
    int lowest, highest;
} clamp_job;

static void clamp_range(void *context, int64_t begin, int64_t end) {
    const clamp_job *job = context;
    tl_quantizeds()->clamp(job->to + begin, job->from + begin, end - begin, job->is_signed,
                           job->lowest, job->highest);
}

int64_t tl_nearest_integer(double bound, tl_affine affine) {
    double steps = rintf((float)bound * (1 / (float)affine.scale)) + (double)affine.zero_point;
    return (int64_t)fmax(fmin(steps, (double)tl_highest_integer(affine.dtype)),
                         (double)tl_lowest_integer(affine.dtype));
}

tl_value tl_clamp_quantized(tl_call *call, tl_value value, double low, double high, bool in_place) {
    tl_value integers;
    tl_affine affine;
    call->status = tl_read_affine(call, value, &integers, &affine);
    if (call->status != TL_OK) return value;
    int64_t lowest = tl_nearest_integer(low, affine), highest = tl_nearest_integer(high, affine);
    if (!in_place) integers = tl_in_suggested_format(call, integers);
    const tl_layout *layout = &integers.tensor->layout;
    tl_value result = integers;
    if (affine.dtype == TL_INT32 || !tl_is_dense(layout)) {
        result =
            TL_DO(call, in_place ? "clamp_" : "clamp", integers, tl_int(lowest), tl_int(highest));
    } else {
        if (in_place) call->status = tl_begin_write(integers.tensor, call->err);
        else result = tl_make_tensor(call, layout);
        clamp_job job = {(uint8_t *)result.tensor->data, (const uint8_t *)integers.tensor->data,
                         affine.dtype == TL_INT8, (int)lowest, (int)highest};
        if (call->status == TL_OK)
            tl_parallel_for(tl_numel(layout), BYTES_PER_THREAD, clamp_range, &job);
    }
    return in_place ? value : tl_make_quantized(call, result, affine);
}

static tl_status run_clamp(tl_call *call) {
    TL_REQUIRE(call, tl_has_arg(call, 1) || tl_has_arg(call, 2), "clamp needs a bound");
    return tl_return(call,
                     tl_clamp_quantized(call, call->args[0], tl_arg_float_or(call, 1, -INFINITY),
                                        tl_arg_float_or(call, 2, INFINITY), false));
}

static tl_status run_relu6(tl_call *call) {
    return tl_return(call, tl_clamp_quantized(call, call->args[0], 0, 6, tl_arg_bool(call, 1)));
}

/* Two tensors. */

typedef struct operands {
    tl_value integers[2];
    tl_affine affines[3]; /* the last is the result's */
} operands;

static tl_status read_operands(tl_call *call, operands *both) {
    for (int i = 0; i < 2; i++)
        TL_TRY(tl_read_affine(call, call->args[i], &both->integers[i], &both->affines[i]));
    TL_REQUIRE(call, both->affines[0].dtype == both->affines[1].dtype,
               "the two quantised tensors must have one dtype");
    return tl_arg_affine(call, 2, both->affines[0].dtype, &both->affines[2]);
}

typedef struct sum_job {
    uint8_t *to;
    const uint8_t *from[2];
    tl_grid grids[3];
} sum_job;

static void add_range(void *context, int64_t begin, int64_t end) {
    const sum_job *job = context;
    int64_t first = begin * TL_ADDED_AT_ONCE;
    tl_quantizeds()->add(job->to + first, job->from[0] + first, job->from[1] + first,
                         (end - begin) * TL_ADDED_AT_ONCE, job->grids);
}

static void add_bytes(sum_job *job, int64_t count) {
    int64_t rest = count % TL_ADDED_AT_ONCE, first = count - rest;
    tl_parallel_for(count / TL_ADDED_AT_ONCE, BYTES_PER_THREAD / 2 / TL_ADDED_AT_ONCE, add_range,
                    job);
    float terms[2][TL_ADDED_AT_ONCE];
    for (int i = 0; i < 2; i++)
        tl_quantizeds()->dequantize(terms[i], job->from[i] + first, rest, &job->grids[i]);
    for (int64_t i = 0; i < rest; i++) terms[0][i] += terms[1][i];
    tl_quantizeds()->quantize(job->to + first, terms[0], rest, 1 / job->grids[2].scale,
                              &job->grids[2]);
}

static tl_status run_add(tl_call *call) {
    operands both;
    TL_TRY(read_operands(call, &both));
    if (both.affines[0].dtype != TL_UINT8) {
        tl_value sum = TL_DO(call, "add.Tensor", tl_dequantize(call, call->args[0]),
                             tl_dequantize(call, call->args[1]));
        return tl_return(call, tl_quantize(call, sum, both.affines[2], rectifies(call)));
    }
    const tl_layout *a = &both.integers[0].tensor->layout, *b = &both.integers[1].tensor->layout;
    tl_staged staged = {*a, NULL};
    TL_TRY(tl_broadcast_shape(&staged.layout, b, call->err));
    if (!tl_same_shape(a, &staged.layout))
        tl_set_elementwise_strides(&staged.layout, (const tl_layout *[]){a, b}, 2);
    else TL_TRY(tl_set_memory_format(&staged.layout, tl_suggest_memory_format(a), call->err));
    tl_value sum = tl_make_tensor(call, &staged.layout);
    TL_TRY(call->status);
    sum_job job = {.to = (uint8_t *)sum.tensor->data};
    for (int i = 0; i < 3; i++)
        job.grids[i] = tl_grid_of(both.affines[i], i == 2 && rectifies(call));
    for (int i = 0; i < 2; i++) {
        tl_tensor spread = *both.integers[i].tensor;
        TL_TRY(tl_broadcast_to(i ? b : a, &staged.layout, &spread.layout, call->err));
        TL_TRY(tl_stage_input(call, &spread, &staged));
        job.from[i] = staged.data;
    }
    if (tl_numel(&staged.layout) > 0) add_bytes(&job, tl_numel(&staged.layout));
    return tl_return(call, tl_make_quantized(call, sum, both.affines[2]));
}

/* The integers less the zero point, in float32. */
static tl_value steps_of(tl_call *call, tl_value integers, tl_affine affine) {
    affine.scale = 1;
    return tl_dequantize(call, tl_make_quantized(call, integers, affine));
}

static tl_status return_rounded(tl_call *call, tl_value steps, float unit, tl_affine affine) {
    tl_grid grid = tl_grid_of(affine, rectifies(call));
    tl_value integers =
        tl_round_to_integers(call, steps, unit * (1 / grid.scale), affine.dtype, &grid);
    return tl_return(call, tl_make_quantized(call, integers, affine));
}

static tl_status run_multiply(tl_call *call) {
    operands both;
    TL_TRY(read_operands(call, &both));
    tl_value steps = TL_DO(call, "mul.Tensor", steps_of(call, both.integers[0], both.affines[0]),
                           steps_of(call, both.integers[1], both.affines[1]));
    return return_rounded(call, steps, (float)both.affines[0].scale * (float)both.affines[1].scale,
                          both.affines[2]);
}

/* A tensor and a number, in either order. Where it can, the grid moves and the integers stay. */

static tl_status read_with_number(tl_call *call, tl_value *integers, tl_affine *affine,
                                  double *number) {
    bool is_first = tl_is_number(call->args[0]);
    tl_value other = call->args[!is_first];
    if (tl_is_tensor(other)) other = TL_DO(call, "item", other);
    TL_TRY(tl_read_affine(call, call->args[is_first], integers, affine));
    *number = tl_number_as_float(other);
    TL_REQUIRE(call, isfinite(*number / affine->scale), "the number must be finite");
    return TL_OK;
}

static tl_status return_regridded(tl_call *call, tl_value integers, tl_affine affine) {
    return tl_return(call, tl_clamp_quantized(call, tl_make_quantized(call, integers, affine),
                                              rectifies(call) ? 0 : -INFINITY, INFINITY, false));
}

static tl_status run_add_number(tl_call *call) {
    tl_value integers;
    tl_affine from;
    double number;
    TL_TRY(read_with_number(call, &integers, &from, &number));
    double lowest = (double)tl_lowest_integer(from.dtype);
    double highest = (double)tl_highest_integer(from.dtype);
    double shift = rint(number / from.scale), moved = (double)from.zero_point - shift;
    tl_affine to = {from.dtype, from.scale, (int64_t)fmax(fmin(moved, highest), lowest)};
    if (moved >= lowest && moved <= highest) return return_regridded(call, integers, to);
    to.scale =
        (moved < lowest ? highest - moved : moved - lowest) / (highest - lowest) * from.scale;
    TL_TRY(tl_check_grid(to.dtype, to.scale, to.zero_point, call->err));
    tl_value steps = TL_DO(call, "add_.Scalar", steps_of(call, integers, from), tl_float(shift));
    return return_rounded(call, steps, (float)from.scale, to);
}

static tl_status run_multiply_number(tl_call *call) {
    tl_value integers;
    tl_affine affine;
    double number;
    TL_TRY(read_with_number(call, &integers, &affine, &number));
    if (number == 0)
        return return_regridded(call, TL_DO(call, "zeros_like", integers),
                                (tl_affine){affine.dtype, 1, 0});
    affine.scale *= fabs(number);
    if (number < 0) {
        integers = TL_DO(call, "bitwise_not", integers);
        affine.zero_point =
            tl_lowest_integer(affine.dtype) + tl_highest_integer(affine.dtype) - affine.zero_point;
    }
    return return_regridded(call, integers, affine);
}

/* Through floats. Above RECTIFIES, a row's variant is the position of the result's scale. */

static tl_status return_quantized(tl_call *call, tl_value floats) {
    tl_value integers;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, call->args[0], &integers, &affine));
    TL_TRY(tl_arg_affine(call, call->op->variant >> 1, affine.dtype, &affine));
    return tl_return(call, tl_quantize(call, floats, affine, rectifies(call)));
}

/* The row's data names an operator that takes the other arguments. */
static tl_status run_in_floats(tl_call *call) {
    enum { MOST_ARGUMENTS = 8 };
    tl_value args[MOST_ARGUMENTS];
    int count = 0, scale = call->op->variant >> 1;
    for (int i = 0; i < call->arg_count; i++)
        if (i != scale && i != scale + 1) args[count++] = tl_dequantize(call, call->args[i]);
    return return_quantized(call, tl_do(call, call->op->data, args, count));
}

static tl_status run_leaky_relu(tl_call *call) {
    return return_quantized(
        call, TL_DO(call, "leaky_relu", tl_dequantize(call, call->args[0]), call->args[1]));
}

static tl_status run_dropout(tl_call *call) {
    bool drops = tl_arg_bool(call, 4) && tl_arg_float(call, 3) != 0;
    return drops ? run_in_floats(call) : tl_return(call, call->args[0]);
}

static tl_status run_threshold(tl_call *call) {
    return tl_return(call, TL_DO(call, "threshold", call->args[0], call->args[1], call->args[2]));
}

static tl_status run_batch_norm(tl_call *call) {
    const tl_value *args = call->args;
    TL_REQUIRE(call, tl_has_arg(call, 1) && tl_has_arg(call, 2), "it needs a weight and a bias");
    tl_value floats = TL_DO(call, "batch_norm", tl_dequantize(call, args[0]), args[1], args[2],
                            args[3], args[4], tl_bool(false), tl_float(0), args[5], tl_bool(false));
    /* PyTorch's result is channels-last. */
    int rank = floats.tensor->layout.rank;
    if (rank == 3) floats = TL_DO(call, "unsqueeze", floats, tl_int(-1));
    if (rank >= 3)
        floats = TL_DO(call, "contiguous", floats,
                       tl_int(rank > 4 ? TL_CHANNELS_LAST_3D : TL_CHANNELS_LAST));
    TL_TRY(return_quantized(call, floats));
    if (rank != 3) return TL_OK;
    tl_value tall = tl_keep(call, call->results[0]);
    return tl_return(call, TL_DO(call, "squeeze.dim", tall, tl_int(-1)));
}

static tl_status run_instance_norm(tl_call *call) {
    const tl_value *args = call->args;
    tl_value floats = tl_dequantize(call, args[0]);
    return return_quantized(call, TL_DO(call, "group_norm", floats,
                                        TL_DO(call, "size.int", floats, tl_int(1)), args[1],
                                        args[2], args[3]));
}

/* Joining. */

tl_value tl_join_quantized(tl_call *call, const char *name, const tl_affine *affine) {
    const tl_list *tensors = tl_arg_list(call, 0);
    tl_value parts = tl_make_list(call, tensors->items, tensors->count);
    tl_affine whole = {TL_UINT8, 1, 0};
    for (int64_t i = 0; i < tensors->count && call->status == TL_OK; i++) {
        tl_value item = tensors->items[i], integers;
        tl_affine own;
        call->status = tl_read_affine(call, item, &integers, &own);
        if (call->status != TL_OK) break;
        if (i == 0)
            whole = affine ? (tl_affine){own.dtype, affine->scale, affine->zero_point} : own;
        if (own.dtype != whole.dtype)
            call->status = tl_raise(call, "the quantised tensors must have one dtype");
        else if (own.scale != whole.scale || own.zero_point != whole.zero_point)
            call->status = tl_read_affine(
                call, tl_quantize(call, tl_dequantize(call, item), whole, false), &integers, &own);
        tl_release(item);
        parts.list->items[i] = tl_retain(integers);
    }
    return tl_make_quantized(call, TL_DO(call, name, parts, call->args[1]), whole);
}

static tl_status run_cat(tl_call *call) {
    tl_value integers;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, tl_item(call, call->args[0], 0), &integers, &affine));
    affine.scale = tl_arg_float_or(call, 2, affine.scale);
    affine.zero_point = tl_arg_int_or(call, 3, affine.zero_point);
    tl_value joined = tl_join_quantized(call, "cat", &affine);
    return tl_return(call, rectifies(call) ? tl_clamp_quantized(call, joined, 0, INFINITY, true)
                                           : joined);
}

/* The row's data names the operator that takes the grid of `out` in its place. */
static tl_status run_into_out(tl_call *call) {
    const tl_value *args = call->args;
    tl_value integers;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, args[2], &integers, &affine));
    tl_value result = TL_DO(call, call->op->data, args[0], args[1], tl_float(affine.scale),
                            tl_int(affine.zero_point));
    TL_DO(call, "copy_", args[2], result);
    return tl_return(call, args[2]);
}

#define INTO_OUT(name, overload, arguments)                                                        \
    {                                                                                              \
        TL_DIRECT("quantized::" name overload "(" arguments ", QTensor(a!) out) -> Tensor(a!)",    \
                  TL_PURE, run_into_out),                                                          \
            .data = "quantized::" name                                                             \
    }
#define ROW(schema, run, variant_)                                                                 \
    { TL_DIRECT(schema " -> Tensor", TL_PURE, run), .variant = (variant_) }
#define AND_RECTIFIED(name, rest, run, variant)                                                    \
    ROW("quantized::" name rest, run, variant),                                                    \
        ROW("quantized::" name "_relu" rest, run, (variant) | RECTIFIES)
#define OF_TENSORS(name, run, variant_)                                                            \
    {                                                                                              \
        TL_DIRECT("quantized::" name                                                               \
                  "(QTensor qa, QTensor qb, float scale, int zero_point) -> Tensor",               \
                  TL_PURE, run),                                                                   \
            .variant = (variant_), TL_FACTS(TL_BROADCAST, TL_UNKNOWN_DTYPE)                        \
    }
#define OF_TWO_INTO_OUT(name)                                                                      \
    INTO_OUT(name, ".out", "QTensor qa, QTensor qb"),                                              \
        INTO_OUT(name, "_out", "QTensor qa, QTensor qb")
#define ARITHMETIC(name, of_tensors, with_number)                                                  \
    OF_TWO_INTO_OUT(name), OF_TWO_INTO_OUT(name "_relu"), OF_TENSORS(name, of_tensors, 0),         \
        OF_TENSORS(name "_relu", of_tensors, RECTIFIES),                                           \
        AND_RECTIFIED(name, ".Scalar(QTensor qa, Scalar b)", with_number, 0),                      \
        AND_RECTIFIED(name, ".Scalar2(Scalar b, QTensor qa)", with_number, 0),                     \
        AND_RECTIFIED(name "_scalar", "(QTensor qa, Scalar b)", with_number, 0),                   \
        AND_RECTIFIED(name "_scalar", ".Tensor(QTensor qa, Tensor b)", with_number, 0)
#define OUTPUT "float output_scale, int output_zero_point"
#define AFFINE "Tensor? weight, Tensor? bias, "
#define NORMALIZED AFFINE "Tensor mean, Tensor var, float eps, " OUTPUT ")"
#define IN_FLOATS(schema, flags, name, scale)                                                      \
    {                                                                                              \
        TL_DIRECT("quantized::" schema " -> Tensor", flags, run_in_floats),                        \
            .variant = (scale) << 1, .data = (name)                                                \
    }

static const tl_op rows[] = {
    ARITHMETIC("add", run_add, run_add_number),
    ARITHMETIC("mul", run_multiply, run_multiply_number),
    AND_RECTIFIED("cat", "(QTensor[] qx, int dim, float? scale, int? zero_point)", run_cat, 0),
    INTO_OUT("cat", "_out", "QTensor[] qx, int dim"),
    INTO_OUT("cat_relu", "_out", "QTensor[] qx, int dim"),
    ROW("quantized::clamp(QTensor qx, Scalar? min=None, Scalar? max=None)", run_clamp, 0),
    {TL_DIRECT("quantized::relu6(QTensor qx, bool inplace=False) -> Tensor",
               TL_MAY_WRITE | TL_MAY_ALIAS, run_relu6)},
    ROW("quantized::threshold(QTensor qx, Scalar threshold, Scalar value)", run_threshold, 0),
    ROW("quantized::leaky_relu(QTensor qx, Scalar negative_slope, bool inplace, " OUTPUT ")",
        run_leaky_relu, 3 << 1),
    IN_FLOATS("hardswish(QTensor input, " OUTPUT ")", TL_PURE, "hardswish", 1),
    IN_FLOATS("sigmoid(QTensor qx, " OUTPUT ")", TL_PURE, "sigmoid", 1),
    IN_FLOATS("elu(QTensor self, " OUTPUT ", Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)",
              TL_PURE, "elu", 1),
    IN_FLOATS("celu(QTensor self, " OUTPUT ", Scalar alpha=1)", TL_PURE, "celu", 1),
    IN_FLOATS("prelu(QTensor qx, QTensor weight, " OUTPUT ")", TL_PURE, "prelu", 2),
    IN_FLOATS("softmax(QTensor qx, int dim, " OUTPUT ")", TL_PURE, "softmax.int", 2),
    IN_FLOATS("matmul(QTensor qa, QTensor qb, float scale, int zero_point)", TL_PURE, "matmul", 2),
    {TL_DIRECT("quantized::dropout(QTensor self, " OUTPUT
               ", Scalar p=0.5, bool training=False) -> Tensor",
               TL_RANDOM | TL_MAY_ALIAS, run_dropout),
     .variant = 1 << 1, .data = "dropout"},
    IN_FLOATS("layer_norm(QTensor input, int[] normalized_shape, " AFFINE "float eps, " OUTPUT ")",
              TL_PURE, "layer_norm", 5),
    IN_FLOATS("group_norm(QTensor input, int num_groups, " AFFINE "float eps, " OUTPUT ")", TL_PURE,
              "group_norm", 5),
    ROW("quantized::instance_norm(QTensor input, " AFFINE "float eps, " OUTPUT ")",
        run_instance_norm, 4 << 1),
    AND_RECTIFIED("batch_norm", "(QTensor qx, " NORMALIZED, run_batch_norm, 6 << 1),
    AND_RECTIFIED("batch_norm1d", "(QTensor qx, " NORMALIZED, run_batch_norm, 6 << 1),
    AND_RECTIFIED("batch_norm2d", "(QTensor qx, " NORMALIZED, run_batch_norm, 6 << 1),
    AND_RECTIFIED("batch_norm3d", "(QTensor qx, " NORMALIZED, run_batch_norm, 6 << 1),
    ROW("aten::quantized_batch_norm(QTensor input, " NORMALIZED, run_batch_norm, 6 << 1),
};
TL_OPERATORS(quantized_elementwise, rows);
