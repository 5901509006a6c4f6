/* Quantised linear layers, static and dynamic, and the making of their packed parameters. */
#include <inttypes.h>
#include <math.h>

#include "ops/quantized/layers.h"

enum { RECTIFIES = 1, IS_FLOAT16 = 2 };

static tl_status apply(tl_call *call, tl_value input, tl_value packed, tl_layer_output output,
                       tl_value *result) {
    tl_quantized_layer layer;
    tl_value integers;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, input, &integers, &affine));
    TL_TRY(tl_read_quantized_layer(packed, 0, &layer, call->err));
    TL_REQUIRE(call, integers.tensor->layout.rank >= 2, "the input needs 2 dims at least");
    return tl_apply_integer_layer(call, &layer, 0, integers, affine, output, result);
}

/* The row's data may name an activation, which takes the arguments after the output's grid. */
static tl_status run_static(tl_call *call) {
    tl_value result;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, call->args[0], &result, &affine));
    TL_TRY(tl_arg_affine(call, 2, affine.dtype, &affine));
    tl_layer_output output =
        call->op->data ? TL_FLOAT_OUTPUT : tl_output_on(affine, call->op->variant & RECTIFIES);
    TL_TRY(apply(call, call->args[0], call->args[1], output, &result));
    if (!call->op->data) return tl_return(call, tl_make_quantized(call, result, affine));
    const tl_value args[] = {result, call->args[call->arg_count - 1]};
    return tl_return(call, tl_quantize(call, tl_do(call, call->op->data, args, call->arg_count - 3),
                                       affine, false));
}

static tl_status run_from_floats(tl_call *call) {
    tl_value result;
    tl_affine affine;
    TL_TRY(tl_arg_affine(call, 1, TL_UINT8, &affine));
    TL_TRY(apply(call, tl_quantize(call, call->args[0], affine, false), call->args[3],
                 TL_FLOAT_OUTPUT, &result));
    return tl_return(call, call->op->variant & RECTIFIES ? TL_DO(call, "relu_", result) : result);
}

static tl_status run_dynamic(tl_call *call) {
    const tl_tensor *input = tl_arg_tensor(call, 0);
    tl_layout layout = input->layout;
    TL_REQUIRE(call, layout.dtype == TL_FLOAT32, "the input must be float32, but is %s",
               tl_dtype_name(layout.dtype));
    TL_REQUIRE(call, layout.rank >= 2, "the input needs 2 dims at least");
    int64_t rows = tl_size_product(&layout, 0, layout.rank - 1);
    tl_dynamic_layer layer;
    TL_TRY(tl_prepare_dynamic_layer(call, call->args[1],
                                    call->arg_count > 2 && tl_arg_bool(call, 2), rows, &layer));
    TL_REQUIRE(call, layout.sizes[layout.rank - 1] == layer.inputs,
               "expected an input of %" PRId64 " features, but its shape is %s", layer.inputs,
               tl_shape_text(&layout).text);
    layout.sizes[layout.rank - 1] = layer.outputs;
    tl_set_contiguous(&layout);
    tl_tensor *result;
    TL_TRY(tl_contiguous_as(call, input, TL_FLOAT32, &input));
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    if (call->op->variant & RECTIFIES) {
        layer.product.rectifies = true;
        layer.gemm.epilogue.activation = (tl_activation){TL_ACTIVATION_CLAMP, .high = INFINITY};
    }
    TL_REQUIRE(call,
               tl_apply_dynamic_layer(&layer, rows, (const float *)input->data, NULL,
                                      (float *)result->data),
               TL_NAN_IN_DYNAMIC_INPUT);
    return TL_OK;
}

static tl_value rounded_to_float16(tl_call *call, tl_value weight) {
    enum { LARGEST = 65504 };
    tl_value held = TL_DO(call, "clamp", weight, tl_int(-LARGEST), tl_int(LARGEST));
    return tl_cast(call, tl_cast(call, held, TL_FLOAT16), TL_FLOAT32);
}

static tl_status run_with_unpacked(tl_call *call) {
    return tl_return(call, TL_DO(call, "linear", call->args[0],
                                 rounded_to_float16(call, call->args[1]), call->args[2]));
}

static tl_status run_prepack(tl_call *call) {
    tl_quantized_layer layer = {.weight = call->args[0]};
    if (call->op->variant & IS_FLOAT16) layer.weight = rounded_to_float16(call, layer.weight);
    else TL_TRY(tl_read_quantized(layer.weight, &(tl_quantized){0}, call->err));
    if (tl_has_arg(call, 1)) layer.bias = TL_DO(call, "clone", call->args[1]);
    TL_TRY(call->status);
    return tl_quantized_layer_new(&layer, &call->results[0], call->err);
}

static tl_status run_unpack(tl_call *call) {
    tl_quantized_layer layer;
    TL_TRY(tl_read_quantized_layer(call->args[0], 0, &layer, call->err));
    tl_value bias = tl_is_none(layer.bias) ? layer.bias : TL_DO(call, "clone", layer.bias);
    return tl_return_items(call, TL_TUPLE(call, TL_DO(call, "clone", layer.weight), bias));
}

#define PACKED TL_PACKED_LINEAR " W_prepack"
#define STATIC(name, more, ...)                                                                    \
    {                                                                                              \
        TL_DIRECT("quantized::" name "(QTensor X, " PACKED                                         \
                  ", float Y_scale_i, int Y_zero_point_i" more ") -> Tensor",                      \
                  TL_PURE, run_static),                                                            \
            TL_PACKS(1 << 1), __VA_ARGS__                                                          \
    }
#define DYNAMIC(name, more, variant_)                                                              \
    {                                                                                              \
        TL_DIRECT("quantized::" name "(Tensor X, " PACKED more ") -> Tensor", TL_PURE,             \
                  run_dynamic),                                                                    \
            .variant = (variant_),                                                                 \
            TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE,                                                  \
                     .traits = TL_READS_PACKED_WEIGHTS | TL_FORGETS_DIM_ORDER, .weights = 1 << 1)  \
    }
#define FROM_FLOATS(name, variant_)                                                                \
    {                                                                                              \
        TL_DIRECT("quantized::linear_with_input_q_dq_qweight_dq_" name                             \
                  "output_fp32(Tensor X, float X_scale, int X_zero_point, " PACKED ") -> Tensor",  \
                  TL_PURE, run_from_floats),                                                       \
            .variant = (variant_), TL_PACKS(1 << 3)                                                \
    }

static const tl_op rows[] = {
    STATIC("linear", "", .variant = 0),
    STATIC("linear_relu", "", .variant = RECTIFIES),
    STATIC("linear_tanh", "", .data = "tanh"),
    STATIC("linear_leaky_relu", ", float negative_slope", .data = "leaky_relu"),
    DYNAMIC("linear_dynamic", ", bool reduce_range=False", 0),
    DYNAMIC("linear_relu_dynamic", ", bool reduce_range=False", RECTIFIES),
    DYNAMIC("linear_dynamic_fp16", "", 0),
    DYNAMIC("linear_relu_dynamic_fp16", "", RECTIFIES),
    FROM_FLOATS("", 0),
    FROM_FLOATS("relu_", RECTIFIES),
    {TL_DIRECT(
        "quantized::linear_dynamic_fp16_unpacked_weight(Tensor X, Tensor weight, Tensor? bias) -> Tensor",
        TL_PURE, run_with_unpacked)},
    {TL_DIRECT("quantized::linear_prepack(QTensor W, Tensor? B=None) -> " TL_PACKED_LINEAR,
               TL_MAY_ALIAS, run_prepack)},
    {TL_DIRECT("quantized::linear_prepack_fp16(Tensor W, Tensor? B=None) -> " TL_PACKED_LINEAR,
               TL_PURE, run_prepack),
     .variant = IS_FLOAT16},
    {TL_DIRECT("quantized::linear_unpack(" PACKED ") -> (Tensor, Tensor?)", TL_PURE, run_unpack)},
    {TL_DIRECT("quantized::linear_unpack_fp16(" PACKED ") -> (Tensor, Tensor?)", TL_PURE,
               run_unpack)},
};
TL_OPERATORS(quantized_linear, rows);
