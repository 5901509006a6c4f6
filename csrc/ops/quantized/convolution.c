/* Quantised convolutions, and the making of their packed parameters. A 1-d layer has the parameters
 * of a 2-d one whose kernel has one row. */
#include "ops/quantized/layers.h"

/* A row's variant is its number of spatial dims and these. */
enum { DIMS = 3, RECTIFIES = 4, IS_TRANSPOSED = 8, FIRST_OPTION = 16 };

static tl_status read_layer(tl_call *call, int i, tl_quantized_layer *layer) {
    return tl_read_quantized_layer(call->args[i], TL_MAX(call->op->variant & DIMS, 2), layer,
                                   call->err);
}

static tl_status convolve(tl_call *call, tl_value input, int packed, tl_layer_output output,
                          tl_value *result) {
    tl_quantized_layer layer;
    tl_value integers;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, input, &integers, &affine));
    TL_TRY(read_layer(call, packed, &layer));
    return tl_apply_integer_layer(call, &layer, call->op->variant & DIMS, integers, affine, output,
                                  result);
}

/* The output's grid comes last. The oldest form repeats the packed options before it. */
static tl_status run_static(tl_call *call) {
    tl_value result;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, call->args[0], &result, &affine));
    TL_TRY(tl_arg_affine(call, call->arg_count - 2, affine.dtype, &affine));
    TL_TRY(convolve(call, call->args[0], 1, tl_output_on(affine, call->op->variant & RECTIFIES),
                    &result));
    return tl_return(call, tl_make_quantized(call, result, affine));
}

/* What passes/integer_layers.c makes of a layer and the clamp after it. */
static tl_status run_clamped(tl_call *call) {
    tl_value result;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, call->args[0], &result, &affine));
    TL_TRY(tl_arg_affine(call, 2, affine.dtype, &affine));
    tl_layer_output output = tl_output_on(affine, false);
    output.grid.lowest = (int32_t)tl_nearest_integer(tl_arg_float(call, 4), affine);
    output.grid.highest = (int32_t)tl_nearest_integer(tl_arg_float(call, 5), affine);
    TL_TRY(convolve(call, call->args[0], 1, output, &result));
    return tl_return(call, tl_make_quantized(call, result, affine));
}

static tl_status run_and_add(tl_call *call) {
    tl_value result;
    tl_affine affine;
    TL_TRY(tl_arg_affine(call, 3, TL_UINT8, &affine));
    TL_TRY(convolve(call, call->args[0], 2, TL_FLOAT_OUTPUT, &result));
    TL_DO(call, "add_.Tensor", result, tl_dequantize(call, call->args[1]));
    return tl_return(call, tl_quantize(call, result, affine, call->op->variant & RECTIFIES));
}

/* PyTorch rounds the result to the grid that it chose for the input. */
static tl_status run_dynamic(tl_call *call) {
    tl_value input =
        TL_DO(call, "quantize_per_tensor_dynamic", call->args[0], tl_int(TL_QUINT8), call->args[2]);
    tl_value result;
    tl_affine affine;
    TL_TRY(tl_read_affine(call, input, &result, &affine));
    TL_TRY(convolve(call, input, 1, tl_output_on(affine, false), &result));
    return tl_return(call, tl_dequantize(call, tl_make_quantized(call, result, affine)));
}

static tl_status read_numbers(tl_call *call, int i, int64_t along_one_row, int64_t *numbers) {
    int dims = call->op->variant & DIMS;
    const tl_list *list = tl_arg_list(call, i);
    TL_REQUIRE(call, list->count == dims || (dims == 1 && list->count == 2),
               "the stride, the padding and the dilation must each have %d numbers", dims);
    numbers[0] = along_one_row;
    for (int d = 0; d < dims; d++) numbers[d + (dims == 1)] = list->items[list->count - dims + d].i;
    return TL_OK;
}

static tl_status run_prepack(tl_call *call) {
    int dims = call->op->variant & DIMS, next = 2;
    tl_quantized_layer layer = {.weight = call->args[0],
                                .dims = TL_MAX(dims, 2),
                                .is_transposed = call->op->variant & IS_TRANSPOSED};
    TL_TRY(read_numbers(call, next++, 1, layer.stride));
    TL_TRY(read_numbers(call, next++, 0, layer.padding));
    if (layer.is_transposed) TL_TRY(read_numbers(call, next++, 0, layer.output_padding));
    TL_TRY(read_numbers(call, next++, 1, layer.dilation));
    layer.groups = tl_arg_int(call, next);
    tl_quantized weight;
    TL_TRY(tl_read_quantized(layer.weight, &weight, call->err));
    if (dims == 1 && weight.integers->layout.rank == 3) {
        weight.integers =
            TL_DO(call, "unsqueeze", tl_tensor_value(weight.integers), tl_int(2)).tensor;
        layer.weight = tl_quantized_from(call, &weight);
    }
    if (tl_has_arg(call, 1)) layer.bias = TL_DO(call, "clone", call->args[1]);
    TL_TRY(call->status);
    return tl_quantized_layer_new(&layer, &call->results[0], call->err);
}

static tl_status run_unpack(tl_call *call) {
    tl_quantized_layer layer;
    tl_quantized weight;
    TL_TRY(read_layer(call, 0, &layer));
    TL_TRY(tl_read_quantized(layer.weight, &weight, call->err));
    tl_value integers = TL_DO(call, "clone", tl_tensor_value(weight.integers));
    if ((call->op->variant & DIMS) == 1) integers = TL_DO(call, "squeeze.dim", integers, tl_int(2));
    weight.integers = integers.tensor;
    tl_value bias = tl_is_none(layer.bias) ? layer.bias : TL_DO(call, "clone", layer.bias);
    return tl_return_items(call, TL_TUPLE(call, tl_quantized_from(call, &weight), bias));
}

typedef enum option { STRIDE, PADDING, DILATION, OUTPUT_PADDING, GROUPS, TRANSPOSE } option;

static tl_status run_option(tl_call *call) {
    tl_quantized_layer layer;
    TL_TRY(read_layer(call, 0, &layer));
    const int64_t *lists[] = {layer.stride, layer.padding, layer.dilation, layer.output_padding};
    option asked = (option)(call->op->variant / FIRST_OPTION);
    return tl_return(call, asked == GROUPS      ? tl_int(layer.groups)
                           : asked == TRANSPOSE ? tl_int(layer.is_transposed)
                                                : tl_make_ints(call, lists[asked], layer.dims));
}

#define OUTPUT "float output_scale, int output_zero_point) -> Tensor"
#define ROW(schema, flags, run, variant_, ...)                                                     \
    { TL_DIRECT("quantized::" schema, flags, run), .variant = (variant_), __VA_ARGS__ }
#define STATIC(name, class, variant)                                                               \
    ROW(name "(QTensor qx, " class " packed_weight, " OUTPUT, TL_PURE, run_static, variant,        \
        TL_PACKS(1 << 1))
#define OLD_STATIC(name, class, variant)                                                           \
    ROW(name "(QTensor qx, " class                                                                 \
        " weight, int[] stride, int[] padding, int[] dilation, int groups, " OUTPUT,               \
        TL_PURE, run_static, variant, TL_PACKS(1 << 1))
#define PACKING(name, class, more, variant)                                                        \
    ROW(name "_prepack(QTensor weight, Tensor? bias, int[] stride, int[] padding, " more           \
             "int[] dilation, int groups) -> " class,                                              \
        TL_MAY_ALIAS, run_prepack, variant, ),                                                     \
        ROW(name "_unpack(" class " packed_weights) -> (Tensor, Tensor?)", TL_PURE, run_unpack,    \
            variant, )
#define DYNAMIC(name, class, variant)                                                              \
    ROW(name "_dynamic(Tensor qx, " class " packed_weight, bool reduce_range=False) -> Tensor",    \
        TL_PURE, run_dynamic, variant, TL_PACKS(1 << 1))
#define LAYERS(n, overload, class)                                                                 \
    STATIC("conv" #n "d" overload, class, n),                                                      \
        STATIC("conv" #n "d_relu" overload, class, (n) | RECTIFIES),                               \
        STATIC("conv_transpose" #n "d", class, n), DYNAMIC("conv" #n "d", class, n),               \
        DYNAMIC("conv_transpose" #n "d", class, n), PACKING("conv" #n "d", class, "", n),          \
        PACKING("conv_transpose" #n "d", class, "int[] output_padding, ", (n) | IS_TRANSPOSED)
#define AND_ADD(name, variant)                                                                     \
    ROW(name "(QTensor qx, QTensor qaccum, " TL_PACKED_CONV2D " packed_weight, " OUTPUT, TL_PURE,  \
        run_and_add, variant, TL_PACKS(1 << 2))

#define OPTION(name, n, type, asked)                                                               \
    ROW(name "(" TL_PACKED_CONV##n##D " packed_weights) -> " type, TL_PURE, run_option,            \
        (n) | (asked)*FIRST_OPTION, )
#define OPTIONS(name, n)                                                                           \
    OPTION(name "_stride", n, "int[]", STRIDE), OPTION(name "_padding", n, "int[]", PADDING),      \
        OPTION(name "_dilation", n, "int[]", DILATION),                                            \
        OPTION(name "_output_padding", n, "int[]", OUTPUT_PADDING),                                \
        OPTION(name "_groups", n, "int", GROUPS), OPTION(name "_transpose", n, "int", TRANSPOSE)

static const tl_op rows[] = {
    OPTIONS("conv2d", 2),
    OPTIONS("conv3d", 3),
    OPTIONS("conv_transpose2d", 2),
    OPTIONS("conv_transpose3d", 3),
    LAYERS(1, "", TL_PACKED_CONV2D),
    LAYERS(2, ".new", TL_PACKED_CONV2D),
    LAYERS(3, ".new", TL_PACKED_CONV3D),
    OLD_STATIC("conv2d", TL_PACKED_CONV2D, 2),
    OLD_STATIC("conv2d_relu", TL_PACKED_CONV2D, 2 | RECTIFIES),
    OLD_STATIC("conv3d", TL_PACKED_CONV3D, 3),
    OLD_STATIC("conv3d_relu", TL_PACKED_CONV3D, 3 | RECTIFIES),
    PACKING("conv", TL_PACKED_CONV2D, "", 2),
    {TL_DIRECT(
         "tl::clamped_conv2d(QTensor input, Any packed, float scale, int zero_point, float low, float high) -> Tensor",
         TL_PURE, run_clamped),
     .variant = 2, TL_PACKS(1 << 1)},
    AND_ADD("conv2d_add", 2),
    AND_ADD("conv2d_add_relu", 2 | RECTIFIES),
};
TL_OPERATORS(quantized_convolution, rows);
