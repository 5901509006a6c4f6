#include "ops/quantized/layers.h"

#include <inttypes.h>

#include "base/threads.h"
#include "ops/convolution/images.h"

/* Layers on integers. */

static tl_status read_axis(tl_call *call, const tl_quantized_layer *layer, int d, tl_axis *axis) {
    *axis = (tl_axis){
        axis->in,          0, layer->shape->sizes[2 + d], layer->stride[d], layer->padding[d],
        layer->dilation[d]};
    if (axis->in > INT32_MAX || axis->size > INT32_MAX / 2)
        return tl_refuse(call, "the image or the kernel is too large");
    if (!layer->is_transposed) TL_TRY(tl_count_windows(call, axis, false));
    else
        axis->out = (axis->in - 1) * axis->stride - 2 * axis->padding +
                    axis->dilation * (axis->size - 1) + layer->output_padding[d] + 1;
    TL_REQUIRE(call, axis->out > 0, "the input is too small for the kernel");
    return TL_OK;
}

/* Gives the channels-last layouts of the input and of the result. */
static tl_status lay_out(tl_call *call, const tl_quantized_layer *layer, int dims,
                         tl_window *window, tl_layout *input, tl_layout *result) {
    int channel_dim = dims ? 1 : input->rank - 1;
    TL_REQUIRE(call, dims ? input->rank == dims + 2 : input->rank >= 1,
               "the layer cannot take an input of shape %s", tl_shape_text(input).text);
    TL_REQUIRE(call, input->sizes[channel_dim] == layer->inputs,
               "expected an input of %" PRId64 " channels, but its shape is %s", layer->inputs,
               tl_shape_text(input).text);
    if (dims) TL_TRY(tl_check_image(call, input, dims, 1));
    tl_window_over(window, input, dims);
    for (int d = 0; d < layer->dims; d++)
        TL_TRY(read_axis(call, layer, d, tl_window_axis(window, layer->dims, d)));
    TL_REQUIRE(call, dims != 1 || window->axes[TL_HEIGHT].out == 1, "the layer is not 1-d");
    tl_set_pixel_strides(input, channel_dim, layer->inputs);
    tl_layout_assign(result, input);
    result->sizes[channel_dim] = layer->outputs;
    tl_set_image_result(result, dims, window, true);
    return TL_OK;
}

static void convolve_rows(void *layer, int64_t begin, int64_t end) {
    tl_integer_depthwises()->convolve(layer, begin, end);
}

static tl_status run_depthwise(tl_call *call, const tl_integer_product *product) {
    enum { PRODUCTS_PER_THREAD = 1 << 16 };
    if (product->floats) return tl_refuse(call, "a depthwise layer's result must be quantised");
    const tl_axis *axes = product->window.axes;
    tl_quantized_depthwise layer = {
        product->window,
        product->images,
        product->groups,
        product->a,
        product->a_zero_point,
        product->panels,
        product->ending,
        product->bytes,
        tl_scratch(call, tl_integer_depthwises()->table_bytes(product->groups), 1)};
    if (!layer.tables) return TL_ERR_MEMORY;
    tl_integer_depthwises()->prepare(&layer);
    int64_t rows = layer.images * axes[TL_DEPTH].out * axes[TL_HEIGHT].out;
    int64_t row_work = axes[TL_WIDTH].out * layer.channels * tl_window_taps(&layer.window);
    tl_stoppable_for(rows, PRODUCTS_PER_THREAD / row_work + 1, convolve_rows, &layer);
    return TL_OK;
}

static tl_status run_product(tl_call *call, const tl_integer_product *product) {
    tl_integer_shares shares = tl_share_integer_product(product);
    void *scratch = tl_scratch(call, shares.threads, (size_t)shares.scratch_bytes);
    if (!scratch) return TL_ERR_MEMORY;
    tl_run_integer_product(product, &shares, scratch);
    return TL_OK;
}

/* The kernels take uint8, so int8 is moved up by 128 on the way in and down on the way out. */
static tl_status set_input(tl_call *call, tl_integer_product *product, const tl_staged *input,
                           tl_affine affine) {
    product->a = input->data;
    product->a_zero_point = (int32_t)affine.zero_point;
    product->ending.input_scale = (float)affine.scale;
    if (affine.dtype == TL_UINT8) return TL_OK;
    uint8_t *flipped = tl_scratch(call, tl_numel(&input->layout), 1);
    if (!flipped) return TL_ERR_MEMORY;
    tl_quantizeds()->flip_signs(flipped, input->data, tl_numel(&input->layout));
    product->a = flipped;
    product->a_zero_point += 128;
    return TL_OK;
}

tl_status tl_apply_integer_layer(tl_call *call, const tl_quantized_layer *layer, int dims,
                                 tl_value integers, tl_affine affine, tl_layer_output output,
                                 tl_value *result) {
    TL_TRY(call->status);
    TL_REQUIRE(call, affine.dtype == TL_UINT8 || affine.dtype == TL_INT8,
               "a quantised layer's input must have 8 bits");
    tl_integer_product product;
    tl_staged input = {integers.tensor->layout, NULL};
    tl_layout layout;
    TL_TRY(tl_begin_integer_product(call, layer, &product));
    TL_TRY(lay_out(call, layer, dims, &product.window, &input.layout, &layout));
    layout.dtype = output.dtype;
    *result = tl_make_tensor(call, &layout);
    if (call->status != TL_OK || tl_numel(&layout) == 0) return call->status;
    product.images = tl_size_product(&layout, 0, layout.rank - dims - 1);
    TL_TRY(tl_stage_input(call, integers.tensor, &input));
    TL_TRY(set_input(call, &product, &input, affine));
    int32_t shift = output.dtype == TL_INT8 ? 128 : 0;
    product.ending.output = (tl_grid){output.grid.scale, output.grid.zero_point + shift,
                                      output.grid.lowest + shift, output.grid.highest + shift};
    if (output.dtype == TL_FLOAT32) product.floats = (float *)result->tensor->data;
    else product.bytes = (uint8_t *)result->tensor->data;
    TL_TRY(tl_is_depthwise_layer(layer) ? run_depthwise(call, &product)
                                        : run_product(call, &product));
    if (shift) tl_quantizeds()->flip_signs(product.bytes, product.bytes, tl_numel(&layout));
    return TL_OK;
}

/* Dynamic layers. */

tl_status tl_prepare_dynamic_layer(tl_call *call, tl_value packed, bool reduces_range,
                                   int64_t most_rows, tl_dynamic_layer *out) {
    tl_quantized_layer layer;
    TL_TRY(tl_read_quantized_layer(packed, 0, &layer, call->err));
    out->inputs = layer.inputs;
    out->outputs = layer.outputs;
    out->is_float = tl_is_tensor(layer.weight);
    out->reduces_range = reduces_range;
    if (out->is_float) {
        out->gemm = (tl_gemm){.a_stride = layer.inputs, .c_stride = layer.outputs};
        out->gemm.epilogue.residual_stride = layer.outputs;
        if (!tl_is_none(layer.bias))
            out->gemm.epilogue.bias = (const float *)layer.bias.tensor->data;
        return tl_use_weight(call, layer.weight.tensor, &out->gemm);
    }
    TL_TRY(tl_begin_integer_product(call, &layer, &out->product));
    out->product.images = TL_MAX(most_rows, 1);
    out->shares = tl_share_integer_product(&out->product);
    out->scratch = tl_scratch(call, out->shares.threads, (size_t)out->shares.scratch_bytes);
    out->bytes = tl_scratch(call, most_rows, (size_t)layer.inputs);
    return out->scratch && out->bytes ? TL_OK : TL_ERR_MEMORY;
}

bool tl_apply_dynamic_layer(tl_dynamic_layer *layer, int64_t rows, const float *from,
                            const float *residual, float *to) {
    if (layer->is_float) {
        layer->gemm.m = rows;
        layer->gemm.a = from;
        layer->gemm.c = to;
        layer->gemm.epilogue.residual = residual;
        tl_gemm_parallel(&layer->gemm);
        layer->gemm.backwards = !layer->gemm.backwards;
        return true;
    }
    tl_affine affine;
    if (rows == 0) return true;
    if (!tl_choose_affine(from, rows * layer->inputs, TL_UINT8, layer->reduces_range, &affine))
        return false;
    tl_grid grid = tl_grid_of(affine, false);
    tl_quantize_elements(layer->bytes, from, rows * layer->inputs, 1 / grid.scale, &grid);
    tl_integer_product *product = &layer->product;
    product->images = rows;
    product->a = layer->bytes;
    product->a_zero_point = grid.zero_point;
    product->ending.input_scale = grid.scale;
    product->floats = to;
    product->residual = residual;
    tl_run_integer_product(product, &layer->shares, layer->scratch);
    product->backwards = !product->backwards;
    return true;
}
