/* The quantisation of exported programs: `quantized_decomposed`, whose tensors are plain integers
 * and whose grids are arguments. And tl::integer_layer, which passes/integer_layers.c makes of a
 * layer between such operators. */
#include <float.h>

#include "ops/convolution/images.h"
#include "ops/quantized/layers.h"

/* How the scales are laid over the input. A row's variant is one of these. */
typedef enum spread { WHOLE, CHANNELS, TOKENS, GROUPS } spread;
enum { INPUT, SCALES, ZERO_POINTS, AXIS };

typedef struct grids {
    tl_value input, scales, zero_points; /* the last two are numbers, or broadcast to the first */
    int64_t lowest, highest;
    tl_dtype dtype; /* of the integers */
    int next;       /* the first argument after these */
} grids;

static tl_value number_in(tl_call *call, int i) {
    return tl_is_tensor(call->args[i]) ? TL_DO(call, "item", call->args[i]) : call->args[i];
}

static tl_status spread_scales(tl_call *call, grids *g) {
    const tl_layout *input = tl_arg_layout(call, INPUT);
    int64_t sizes[TL_MAX_RANK] = {-1, 1};
    int rank = 2;
    if (call->op->variant == CHANNELS) {
        int axis;
        TL_TRY(tl_arg_dim(call, AXIS, input->rank, &axis));
        rank = input->rank;
        for (int d = 0; d < rank; d++) sizes[d] = d == axis ? -1 : 1;
    } else {
        TL_REQUIRE(call, input->rank == 2, "only a matrix is quantised in groups");
        int64_t size = tl_arg_int(call, g->next++);
        g->input =
            TL_DO(call, "reshape", g->input, TL_INTS(call, -1, TL_MIN(size, input->sizes[1])));
    }
    tl_value shape = tl_make_ints(call, sizes, rank);
    g->scales = TL_DO(call, "reshape", g->scales, shape);
    if (tl_is_tensor(g->zero_points))
        g->zero_points = TL_DO(call, "reshape", g->zero_points, shape);
    return call->status;
}

static tl_status read_grids(tl_call *call, grids *g) {
    spread kind = (spread)call->op->variant;
    int range = kind == CHANNELS ? AXIS + 1 : AXIS;
    *g = (grids){call->args[INPUT], kind == WHOLE ? number_in(call, SCALES) : call->args[SCALES],
                 kind == WHOLE ? number_in(call, ZERO_POINTS) : call->args[ZERO_POINTS],
                 .next = range + 3};
    if (tl_is_none(g->zero_points)) g->zero_points = tl_int(0);
    tl_value lowest = number_in(call, range), highest = number_in(call, range + 1);
    TL_TRY(call->status);
    g->lowest = tl_number_as_int(lowest);
    g->highest = tl_number_as_int(highest);
    TL_TRY(tl_arg_dtype(call, range + 2, TL_UINT8, &g->dtype));
    TL_REQUIRE(call, tl_dtype_is_integer(g->dtype), "expected a dtype of integers");
    return kind == CHANNELS || kind == GROUPS ? spread_scales(call, g) : TL_OK;
}

/* Whether the kernels for bytes with one scale can do the work. */
static bool suits_kernels(const tl_call *call, const grids *g, tl_affine *affine) {
    if (call->op->variant != WHOLE || tl_dtype_size(g->dtype) != 1 ||
        g->zero_points.tag != TL_TAG_INT)
        return false;
    *affine = (tl_affine){g->dtype, tl_number_as_float(g->scales), g->zero_points.i};
    return tl_is_dense(&g->input.tensor->layout) && g->lowest <= g->highest &&
           tl_check_grid(g->dtype, affine->scale, affine->zero_point, call->err) == TL_OK;
}

static tl_status return_shaped(tl_call *call, tl_value result) {
    return tl_return(call, call->op->variant == GROUPS
                               ? TL_DO(call, "reshape_as", result, call->args[INPUT])
                               : result);
}

static tl_status run_quantize(tl_call *call) {
    grids g;
    tl_affine affine;
    TL_TRY(read_grids(call, &g));
    TL_TRY(tl_check_number_fits(g.dtype, tl_int(g.lowest), call->err));
    TL_TRY(tl_check_number_fits(g.dtype, tl_int(g.highest), call->err));
    bool shifts_first = call->op->variant >= TOKENS;
    tl_dtype dtype = g.input.tensor->layout.dtype;
    TL_REQUIRE(call, shifts_first || tl_dtype_computed(dtype) == TL_FLOAT32,
               "the input must be float32, float16 or bfloat16");
    if (!shifts_first) g.input = tl_cast(call, g.input, TL_FLOAT32);
    if (suits_kernels(call, &g, &affine) && g.lowest >= tl_lowest_integer(g.dtype)) {
        tl_layout layout = g.input.tensor->layout;
        layout.dtype = g.dtype;
        tl_value integers = tl_make_tensor(call, &layout);
        TL_TRY(call->status);
        tl_grid grid = {1, (int32_t)affine.zero_point, (int32_t)g.lowest, (int32_t)g.highest};
        tl_quantize_elements((uint8_t *)integers.tensor->data, (const float *)g.input.tensor->data,
                             tl_numel(&layout), (float)(1 / affine.scale), &grid);
        return tl_return(call, integers);
    }
    tl_value inverse = tl_is_tensor(g.scales) ? TL_DO(call, "reciprocal", g.scales)
                                              : tl_float(1 / tl_number_as_float(g.scales));
    tl_value steps = TL_DO(call, "mul.Tensor", g.input, inverse);
    if (!shifts_first) TL_DO(call, "round_", steps);
    steps = TL_DO(call, "add.Tensor", steps, g.zero_points);
    if (shifts_first) TL_DO(call, "round_", steps);
    TL_DO(call, "clamp_", steps, tl_int(g.lowest), tl_int(g.highest));
    return return_shaped(call, tl_cast(call, steps, g.dtype));
}

static tl_status run_dequantize(tl_call *call) {
    grids g;
    tl_affine affine;
    tl_dtype wanted;
    TL_TRY(read_grids(call, &g));
    TL_TRY(tl_arg_dtype(call, g.next, TL_FLOAT32, &wanted));
    TL_REQUIRE(call, call->op->variant >= TOKENS || g.input.tensor->layout.dtype == g.dtype,
               "the input must be %s", tl_dtype_name(g.dtype));
    if (wanted == TL_FLOAT32 && suits_kernels(call, &g, &affine))
        return tl_return(call, tl_widen_bytes(call, g.input, affine));
    if (call->op->variant == WHOLE) g.input = tl_cast(call, g.input, wanted);
    tl_value steps = TL_DO(call, "sub.Tensor", g.input, g.zero_points);
    return return_shaped(call, tl_cast(call, TL_DO(call, "mul.Tensor", steps, g.scales), wanted));
}

/* Choosing grids. */

enum { IS_SYMMETRIC = 1 };

static tl_status return_grids(tl_call *call, tl_value scales, tl_value zero_points) {
    return tl_return_items(call, TL_TUPLE(call, tl_cast(call, scales, TL_FLOAT64),
                                          tl_cast(call, zero_points, TL_INT64)));
}

static tl_value spanning(tl_call *call, tl_value span, double steps, double least) {
    return TL_DO(call, "clamp", TL_DO(call, "div.Scalar", span, tl_float(steps)), tl_float(least));
}

static tl_status run_choose(tl_call *call) {
    tl_value lowest = call->args[1], highest = call->args[2], one = TL_INTS(call, 1);
    TL_REQUIRE(call, lowest.i <= 0 && highest.i >= 0 && lowest.i < highest.i,
               "the range must hold 0, and more");
    double steps = (double)highest.i - (double)lowest.i, least = tl_arg_float(call, 3);
    tl_value low = TL_DO(call, "clamp_max",
                         TL_DO(call, "reshape", TL_DO(call, "min", call->args[0]), one), tl_int(0));
    tl_value high =
        TL_DO(call, "clamp_min", TL_DO(call, "reshape", TL_DO(call, "max", call->args[0]), one),
              tl_int(0));
    if (call->op->variant & IS_SYMMETRIC) {
        tl_value reach = TL_DO(call, "maximum", TL_DO(call, "neg", low), high);
        return return_grids(
            call, spanning(call, reach, steps / 2, least),
            TL_DO(call, "full_like", reach, tl_int(tl_arg_int(call, 4) == TL_UINT8 ? 128 : 0)));
    }
    tl_value scale = spanning(call, TL_DO(call, "sub.Tensor", high, low), steps, least);
    tl_value below = TL_DO(call, "round", TL_DO(call, "div.Tensor", low, scale));
    return return_grids(
        call, scale,
        TL_DO(call, "clamp", TL_DO(call, "rsub.Scalar", below, lowest), lowest, highest));
}

static tl_status run_choose_for_tokens(tl_call *call) {
    tl_value x = call->args[0], last = TL_INTS(call, -1), yes = tl_bool(true);
    if (call->op->variant & IS_SYMMETRIC) {
        TL_REQUIRE(call, tl_arg_int(call, 1) == TL_INT8, "the dtype must be int8");
        tl_value reach = TL_DO(call, "amax", TL_DO(call, "abs", x), last, yes);
        if (x.tensor->layout.dtype == TL_FLOAT16) reach = tl_cast(call, reach, TL_FLOAT32);
        tl_value scales = TL_DO(call, "div.Scalar", TL_DO(call, "clamp", reach, tl_float(1e-5)),
                                tl_int(INT8_MAX));
        return tl_return_items(call, TL_TUPLE(call, scales, TL_DO(call, "zeros_like", scales)));
    }
    tl_value lowest = tl_int(INT8_MIN), highest = tl_int(INT8_MAX);
    tl_value low = TL_DO(call, "clamp_max", TL_DO(call, "amin", x, last, yes), tl_int(0));
    tl_value high = TL_DO(call, "clamp_min", TL_DO(call, "amax", x, last, yes), tl_int(0));
    tl_value scales = spanning(call, TL_DO(call, "sub.Tensor", high, low), UINT8_MAX, FLT_EPSILON);
    low = TL_DO(call, "div.Tensor", low, scales);
    high = TL_DO(call, "div.Tensor", high, scales);
    /* The zero point is counted from the end of the range that is nearer to it. */
    tl_value lean = TL_DO(call, "add.Tensor", TL_DO(call, "add.Scalar", low, lowest),
                          TL_DO(call, "add.Scalar", high, highest));
    tl_value points =
        TL_DO(call, "where.self", TL_DO(call, "gt.Scalar", lean, tl_int(0)),
              TL_DO(call, "rsub.Scalar", low, lowest), TL_DO(call, "rsub.Scalar", high, highest));
    return return_grids(call, scales,
                        TL_DO(call, "round", TL_DO(call, "clamp", points, lowest, highest)));
}

static tl_status run_convert(tl_call *call) {
    return tl_return(call, TL_DO(call, "_to_copy", call->args[0], call->args[1]));
}

/* Fused layers. */

enum { PACKED = 3, DIMS, KEEPS_ORDER, DTYPE, OUTPUT_SCALE, OUTPUT_ZERO_POINT, LOWEST, HIGHEST };

static tl_status read_output(tl_call *call, tl_layer_output *output) {
    tl_affine affine;
    TL_TRY(tl_arg_dtype(call, DTYPE, TL_FLOAT32, &output->dtype));
    if (output->dtype == TL_FLOAT32) return TL_OK;
    int64_t lowest = tl_arg_int(call, LOWEST), highest = tl_arg_int(call, HIGHEST);
    TL_REQUIRE(call,
               (output->dtype == TL_UINT8 || output->dtype == TL_INT8) && lowest <= highest &&
                   lowest >= tl_lowest_integer(output->dtype) &&
                   highest <= tl_highest_integer(output->dtype),
               "the result's range must lie within that of uint8 or int8");
    TL_TRY(tl_arg_affine(call, OUTPUT_SCALE, output->dtype, &affine));
    output->grid = (tl_grid){(float)affine.scale, (int32_t)affine.zero_point, (int32_t)lowest,
                             (int32_t)highest};
    return TL_OK;
}

static tl_status run_layer(tl_call *call) {
    tl_value input = call->args[INPUT], result;
    tl_value scale = number_in(call, SCALES), zero_point = number_in(call, ZERO_POINTS);
    TL_TRY(call->status);
    int64_t dims = tl_arg_int(call, DIMS);
    TL_REQUIRE(call,
               dims >= 0 && dims <= TL_AXES && tl_is_number(scale) && tl_is_number(zero_point),
               "the layer is malformed");
    tl_affine affine = {input.tensor->layout.dtype, tl_number_as_float(scale),
                        tl_number_as_int(zero_point)};
    tl_layer_output output = TL_FLOAT_OUTPUT;
    tl_quantized_layer layer;
    TL_TRY(tl_check_grid(affine.dtype, affine.scale, affine.zero_point, call->err));
    TL_TRY(read_output(call, &output));
    TL_TRY(
        tl_read_quantized_layer(call->args[PACKED], dims == 1 ? 2 : (int)dims, &layer, call->err));
    bool lacks_batch = dims > 0 && input.tensor->layout.rank == dims + 1;
    if (lacks_batch) input = TL_DO(call, "unsqueeze", input, tl_int(0));
    TL_TRY(tl_apply_integer_layer(call, &layer, (int)dims, input, affine, output, &result));
    if (dims > 0 && tl_arg_bool(call, KEEPS_ORDER) &&
        (dims == 1 || !tl_suggests_channels_last(&input.tensor->layout, (int)dims)))
        result = TL_DO(call, "clone", result, tl_int(TL_CONTIGUOUS_FORMAT));
    return tl_return(call, lacks_batch ? TL_DO(call, "squeeze.dim", result, tl_int(0)) : result);
}

#define ROW(schema, run, variant_, ...)                                                            \
    {                                                                                              \
        TL_DIRECT("quantized_decomposed::" schema, TL_DATA_DEPENDENT, run), .variant = (variant_), \
                                                                            __VA_ARGS__            \
    }
#define BOTH(name, arguments, output, variant)                                                     \
    ROW("quantize_per_" name "(Tensor input, " arguments ") -> Tensor", run_quantize, variant,     \
        TL_FACTS(TL_SAME_SIZES, TL_UNKNOWN_DTYPE)),                                                \
        ROW("dequantize_per_" name "(Tensor input, " arguments ", " output ") -> Tensor",          \
            run_dequantize, variant, TL_FACTS(TL_SAME_SIZES, TL_UNKNOWN_DTYPE))
#define RANGE "int quant_min, int quant_max, ScalarType dtype"
#define OUT_DTYPE "*, ScalarType? out_dtype=None"
#define VECTORS "Tensor scales, Tensor? zero_points, "
#define GRIDS ", ScalarType dtype) -> (Tensor, Tensor)"
#define OF_TENSOR ".tensor(Tensor input, int quant_min, int quant_max, float eps" GRIDS

static const tl_op rows[] = {
    BOTH("tensor", "float scale, int zero_point, " RANGE, OUT_DTYPE, WHOLE),
    BOTH("tensor.tensor", "Tensor scale, Tensor zero_point, " RANGE, OUT_DTYPE, WHOLE),
    BOTH("tensor.tensor2",
         "Tensor scale, Tensor zero_point, Tensor quant_min, Tensor quant_max, ScalarType dtype",
         OUT_DTYPE, WHOLE),
    BOTH("channel", VECTORS "int axis, " RANGE, OUT_DTYPE, CHANNELS),
    BOTH("token", VECTORS RANGE, "ScalarType output_dtype", TOKENS),
    BOTH("channel_group", VECTORS RANGE ", int group_size", "ScalarType output_dtype", GROUPS),
    ROW("choose_qparams" OF_TENSOR, run_choose, 0, ),
    ROW("choose_qparams_symmetric" OF_TENSOR, run_choose, IS_SYMMETRIC, ),
    ROW("choose_qparams_per_token(Tensor input" GRIDS, run_choose_for_tokens, IS_SYMMETRIC, ),
    ROW("choose_qparams_per_token_asymmetric(Tensor input" GRIDS, run_choose_for_tokens, 0, ),
    ROW("_choose_qparams_per_token_asymmetric_impl(Tensor input" GRIDS, run_choose_for_tokens, 0, ),
    ROW("convert_element_type.no_fuse(Tensor input, ScalarType dtype) -> Tensor", run_convert, 0, ),
    {TL_DIRECT(
         "tl::integer_layer(Tensor input, Any scale, Any zero_point, Any packed, int dims, bool keeps_order, "
         "ScalarType dtype, float output_scale, int output_zero_point, int lowest, int highest) -> Tensor",
         TL_PURE, run_layer),
     TL_PACKS(1 << PACKED)},
};
TL_OPERATORS(decomposed_quantization, rows);
