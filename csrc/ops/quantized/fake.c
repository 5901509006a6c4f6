/* Fake quantisation: float tensors rounded to the grid that a quantised tensor would have, as
 * models that were trained for quantisation do. A grid's points are (q - zero point) * scale, for
 * the integers q of a range. */
#include <math.h>

#include "ops/shorthands.h"

typedef struct grid {
    tl_value scale, zero_point; /* float32 tensors that broadcast to the input */
    int64_t lowest, highest;
    bool is_per_channel;
    bool shifts_first; /* a float zero point is added before rounding */
} grid;

/* Returns the rounded input and, if the schema has it, the mask of what needed no clamping. */
static tl_status return_rounded(tl_call *call, const grid *points) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (!tl_dtype_is_float(dtype)) return tl_raise_for_dtype(call, dtype);
    TL_REQUIRE(call, points->lowest <= points->highest, "quant_min must not exceed quant_max");
    tl_value lowest = tl_int(points->lowest), highest = tl_int(points->highest);
    tl_value steps = TL_DO(call, "_to_copy", call->args[0], tl_int(tl_dtype_computed(dtype)));
    TL_DO(call, "mul_.Tensor", steps, TL_DO(call, "reciprocal", points->scale));
    if (!points->shifts_first) TL_DO(call, "round_", steps);
    TL_DO(call, "add_.Tensor", steps, points->zero_point);
    if (points->shifts_first) TL_DO(call, "round_", steps);
    tl_value mask = tl_none();
    if (call->result_count > 1)
        mask = TL_DO(call, "eq.Tensor", TL_DO(call, "clamp", steps, lowest, highest), steps);
    TL_DO(call, "nan_to_num_", steps, tl_float(-INFINITY));
    TL_DO(call, "sub_.Tensor", TL_DO(call, "clamp_", steps, lowest, highest), points->zero_point);
    if (!points->is_per_channel) steps = tl_cast(call, steps, TL_FLOAT32);
    TL_DO(call, "mul_.Tensor", steps, points->scale);
    return tl_return_items(call, TL_TUPLE(call, tl_cast(call, steps, dtype), mask));
}

static tl_status return_unrounded(tl_call *call) {
    return tl_return_items(call,
                           TL_TUPLE(call, TL_DO(call, "clone", call->args[0]),
                                    TL_DO(call, "ones_like", call->args[0], tl_int(TL_BOOL))));
}

/* A number, or a tensor of one element. */
static double read_number(tl_call *call, tl_value given) {
    if (tl_is_tensor(given)) given = TL_DO(call, "item", given);
    return call->status == TL_OK ? tl_number_as_float(given) : 0;
}

static tl_status round_whole(tl_call *call, tl_value scale, tl_value zero_point, grid *points) {
    double zero = trunc(read_number(call, zero_point));
    points->scale = TL_DO(call, "scalar_tensor", tl_float(read_number(call, scale)));
    points->zero_point = TL_DO(call, "scalar_tensor", tl_float(zero));
    TL_TRY(call->status);
    TL_REQUIRE(call, zero >= (double)points->lowest && zero <= (double)points->highest,
               "zero_point must be between quant_min and quant_max");
    return return_rounded(call, points);
}

static tl_status round_channels(tl_call *call, tl_value scale, tl_value zero_point, int64_t axis,
                                grid *points) {
    TL_TRY(call->status);
    const tl_layout *input = tl_arg_layout(call, 0), *scales = &scale.tensor->layout,
                    *zeros = &zero_point.tensor->layout;
    TL_REQUIRE(
        call,
        scales->dtype == TL_FLOAT32 &&
            (zeros->dtype == TL_INT32 || zeros->dtype == TL_FLOAT32 || zeros->dtype == TL_FLOAT16),
        "expected float32 scales, and int32, float32 or float16 zero points");
    TL_REQUIRE(call, axis >= 0 && axis < input->rank,
               "axis must be between 0 and the number of dims");
    TL_REQUIRE(call,
               scales->rank == 1 && scales->sizes[0] == input->sizes[axis] &&
                   tl_same_shape(scales, zeros),
               "expected a scale and a zero point for each channel");
    points->is_per_channel = true;
    points->shifts_first = zeros->dtype != TL_INT32;
    tl_value clamped = TL_DO(call, "clamp", tl_cast(call, zero_point, TL_FLOAT64),
                             tl_int(points->lowest), tl_int(points->highest));
    TL_REQUIRE(call,
               points->shifts_first ||
                   !tl_holds_anywhere(call, TL_DO(call, "ne.Tensor", clamped, zero_point)),
               "zero_point must be between quant_min and quant_max");
    int64_t sizes[TL_MAX_RANK];
    for (int d = 0; d < input->rank; d++) sizes[d] = d == axis ? input->sizes[d] : 1;
    points->scale = tl_reshaped(call, scale, sizes, input->rank);
    points->zero_point =
        tl_reshaped(call, tl_cast(call, zero_point, TL_FLOAT32), sizes, input->rank);
    return return_rounded(call, points);
}

/* A row's variant. The range follows the zero point, or the argument that the first two name. */
enum { HAS_AXIS = 1, HAS_SWITCH = 2, LEARNS_ZERO_POINT = 4 };

static tl_status run_fake_quantize(tl_call *call) {
    int form = call->op->variant, range = form & (HAS_AXIS | HAS_SWITCH) ? 4 : 3;
    grid points = {.lowest = tl_arg_int(call, range), .highest = tl_arg_int(call, range + 1)};
    if (form & HAS_SWITCH && read_number(call, call->args[3]) == 0) return return_unrounded(call);
    tl_value zero_point = call->args[2];
    if (form & LEARNS_ZERO_POINT)
        zero_point = tl_cast(call,
                             TL_DO(call, "clamp", TL_DO(call, "round", zero_point),
                                   call->args[range], call->args[range + 1]),
                             TL_INT32);
    return form & HAS_AXIS
               ? round_channels(call, call->args[1], zero_point, tl_arg_int(call, 3), &points)
               : round_whole(call, call->args[1], zero_point, &points);
}

/* The observer, which follows the range of its inputs and fits a grid to it. */

enum {
    OBSERVES = 1,
    ROUNDS,
    LEAST,
    GREATEST,
    SCALE,
    ZERO_POINT,
    WEIGHT,
    LOWEST,
    HIGHEST,
    AXIS,
    IS_PER_CHANNEL,
    IS_SYMMETRIC
};

/* The grid always has 0 among its points. Steps are rounded to float32 where PyTorch's are, since
 * the zero point of a balanced range lies on a tie. */
static void fit_grid(const tl_call *call, float least, float greatest, float *scale,
                     int32_t *zero_point) {
    const float finest = 6.1e-5F;
    double lowest = (double)tl_arg_int(call, LOWEST), highest = (double)tl_arg_int(call, HIGHEST);
    bool is_centred = tl_arg_bool(call, IS_SYMMETRIC) && least < 0 && greatest > 0;
    if (is_centred) {
        float above = (float)floor((highest - lowest) / 2),
              step = fmaxf(-least / (above + 1), greatest / above);
        least = -step * (above + 1);
        greatest = step * above;
    }
    least = fminf(least, 0);
    greatest = fmaxf(greatest, 0);
    *scale = (float)(((double)greatest - least) / (highest - lowest));
    if (isinf(1 / *scale)) *scale = 0.1F;
    double below = -least / (double)*scale, above = greatest / (double)*scale;
    double zero = fabs(lowest) + below < fabs(highest) + above ? lowest + below : highest - above;
    *zero_point =
        (int32_t)nearbyint(fmin(fmax(is_centred ? (lowest + highest) / 2 : zero, lowest), highest));
    *scale = fmaxf(*scale, finest);
}

static void follow(tl_call *call, int argument, tl_value seen) {
    tl_value average = call->args[argument];
    seen = TL_DO(call, "view_as", seen, average);
    tl_value moved =
        tl_plus(call, average, tl_times(call, tl_minus(call, seen, average), call->args[WEIGHT]));
    TL_DO(call, "copy_", average,
          TL_DO(call, "where.self", TL_DO(call, "isinf", average), seen, moved));
}

static tl_status observe(tl_call *call, int64_t channels) {
    TL_REQUIRE(call, !tl_arg_bool(call, IS_PER_CHANNEL) || tl_arg_int(call, AXIS) == 0,
               "only the channels of axis 0 can be observed");
    tl_value rows = TL_DO(call, "reshape", call->args[0], TL_INTS(call, channels, -1));
    follow(call, LEAST, TL_DO(call, "amin", rows, TL_INTS(call, 1)));
    follow(call, GREATEST, TL_DO(call, "amax", rows, TL_INTS(call, 1)));
    return call->status;
}

static tl_status fit_grids(tl_call *call, int64_t channels) {
    TL_REQUIRE(call,
               INT32_MIN <= tl_arg_int(call, LOWEST) &&
                   tl_arg_int(call, LOWEST) < tl_arg_int(call, HIGHEST) &&
                   tl_arg_int(call, HIGHEST) <= INT32_MAX,
               "quant_min must be less than quant_max, and both must fit int32");
    const tl_tensor *least, *greatest;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, LEAST), TL_FLOAT32, &least));
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, GREATEST), TL_FLOAT32, &greatest));
    tl_value scales = tl_blank(call, TL_FLOAT32, 1, &channels),
             zeros = tl_blank(call, TL_INT32, 1, &channels);
    for (int64_t c = 0; call->status == TL_OK && c < channels; c++)
        fit_grid(call, ((const float *)least->data)[c], ((const float *)greatest->data)[c],
                 (float *)scales.tensor->data + c, (int32_t *)zeros.tensor->data + c);
    TL_DO(call, "copy_", call->args[SCALE], scales);
    TL_DO(call, "copy_", call->args[ZERO_POINT], zeros);
    return call->status;
}

static tl_status run_observer(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    if (tl_numel(input) == 0) return return_unrounded(call);
    bool is_per_channel = tl_arg_bool(call, IS_PER_CHANNEL);
    int64_t axis = tl_arg_int(call, AXIS);
    TL_REQUIRE(call, axis < input->rank && (axis >= 0 || !is_per_channel),
               "ch_axis is not a dim of the input");
    int64_t channels = is_per_channel ? input->sizes[axis] : 1;
    if (is_per_channel && tl_numel(tl_arg_layout(call, LEAST)) == 0) {
        for (int i = LEAST; i <= ZERO_POINT; i++)
            TL_DO(call, "resize_", call->args[i], TL_INTS(call, channels));
        TL_DO(call, "fill_.Scalar", call->args[LEAST], tl_float(INFINITY));
        TL_DO(call, "fill_.Scalar", call->args[GREATEST], tl_float(-INFINITY));
    }
    TL_TRY(call->status);
    TL_REQUIRE(call,
               tl_numel(tl_arg_layout(call, LEAST)) == channels &&
                   tl_numel(tl_arg_layout(call, GREATEST)) == channels,
               "expected a running minimum and maximum for each channel");
    if (read_number(call, call->args[OBSERVES]) != 0) TL_TRY(observe(call, channels));
    if (read_number(call, call->args[ROUNDS]) == 0) return return_unrounded(call);
    TL_TRY(fit_grids(call, channels));
    grid points = {.lowest = tl_arg_int(call, LOWEST), .highest = tl_arg_int(call, HIGHEST)};
    return is_per_channel
               ? round_channels(call, call->args[SCALE], call->args[ZERO_POINT], axis, &points)
               : round_whole(call, call->args[SCALE], call->args[ZERO_POINT], &points);
}

#define ROW(schema, form)                                                                          \
    { TL_DIRECT("aten::" schema, TL_DATA_DEPENDENT, run_fake_quantize), .variant = (form) }
#define NUMBERS "(Tensor self, float scale, int zero_point, "
#define TENSORS "(Tensor self, Tensor scale, Tensor zero_point, "
#define RANGE "int quant_min, int quant_max"
#define MASKED " -> (Tensor output, Tensor mask)"
#define OBSERVER(name, results)                                                                                                                                                              \
    {                                                                                                                                                                                        \
        TL_DIRECT(                                                                                                                                                                           \
            "aten::" name                                                                                                                                                                    \
            "(Tensor self, Tensor observer_on, Tensor fake_quant_on, Tensor(a!) running_min, Tensor(b!) running_max, Tensor(c!) scale, Tensor(d!) zero_point, float averaging_const, " RANGE \
            ", int ch_axis, bool per_row_fake_quant=False, bool symmetric_quant=False)" results,                                                                                             \
            TL_DATA_DEPENDENT | TL_RESHAPES, run_observer)                                                                                                                                   \
    }

static const tl_op rows[] = {
    ROW("fake_quantize_per_tensor_affine" NUMBERS RANGE ") -> Tensor", 0),
    ROW("fake_quantize_per_tensor_affine.tensor_qparams" TENSORS RANGE ") -> Tensor", 0),
    ROW("fake_quantize_per_tensor_affine_cachemask" NUMBERS RANGE ")" MASKED, 0),
    ROW("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams" TENSORS
        "Tensor fake_quant_enabled, " RANGE ")" MASKED,
        HAS_SWITCH),
    ROW("fake_quantize_per_channel_affine" TENSORS "int axis, " RANGE ") -> Tensor", HAS_AXIS),
    ROW("fake_quantize_per_channel_affine_cachemask" TENSORS "int axis, " RANGE ")" MASKED,
        HAS_AXIS),
    ROW("_fake_quantize_learnable_per_tensor_affine" TENSORS RANGE
        ", float grad_factor=1.) -> Tensor",
        LEARNS_ZERO_POINT),
    ROW("_fake_quantize_learnable_per_channel_affine" TENSORS "int axis, " RANGE
        ", float grad_factor=1.) -> Tensor",
        HAS_AXIS | LEARNS_ZERO_POINT),
    OBSERVER("fused_moving_avg_obs_fake_quant", " -> Tensor"),
    OBSERVER("_fused_moving_avg_obs_fq_helper", MASKED),
};
TL_OPERATORS(fake_quantization, rows);
