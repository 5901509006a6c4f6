/* Putting the maxima of pooling back where they came from. */
#include <inttypes.h>
#include <string.h>

#include "ops/convolution/images.h"

static tl_status plan_unpool(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    const tl_layout *indices = tl_arg_layout(call, 1);
    int dims = call->op->variant;
    int64_t ints[TL_AXES];
    TL_REQUIRE(call, indices->dtype == TL_INT64, "indices must be int64");
    TL_REQUIRE(call, tl_same_shape(input, indices), "indices must have the shape of the input");
    TL_TRY(tl_check_image(call, input, dims, 1));
    for (int i = 2; i < call->arg_count; i++)
        TL_REQUIRE(call, tl_arg_list(call, i)->count == dims,
                   "output_size, stride and padding must have %d elements", dims);
    if (dims == 3) TL_TRY(tl_arg_window_ints(call, 3, dims, "stride", 1, ints));
    TL_TRY(tl_arg_window_ints(call, 2, dims, "output_size", 0, ints));
    if (!tl_dtype_is_float(input->dtype) && tl_numel(input) > 0)
        return tl_raise_for_dtype(call, input->dtype);
    tl_window window;
    for (int d = 0; d < dims; d++) tl_window_axis(&window, dims, d)->out = ints[d];
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, input);
    tl_set_image_result(result, dims, &window, dims == 2 && tl_suggests_channels_last(input, dims));
    return TL_OK;
}

static tl_status run_unpool(tl_call *call) {
    const tl_tensor *input = tl_arg_tensor(call, 0);
    const tl_tensor *indices;
    tl_tensor *result = tl_result_tensor(call, 0);
    tl_dtype dtype = input->layout.dtype;
    if (tl_numel(&result->layout) == 0) return TL_OK;
    TL_TRY(tl_contiguous_as(call, input, dtype, &input));
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 1), TL_INT64, &indices));
    TL_TRY(tl_contiguous_result(call, result, dtype, &result));
    int rank = input->layout.rank;
    int64_t size = tl_dtype_size(dtype);
    int64_t in_pixels = tl_size_product(&input->layout, rank - call->op->variant, rank);
    int64_t out_pixels = tl_size_product(&result->layout, rank - call->op->variant, rank);
    int64_t planes = tl_numel(&input->layout) / in_pixels;
    memset(result->data, 0, (size_t)(planes * out_pixels * size));
    for (int64_t plane = 0; plane < planes; plane++) {
        for (int64_t i = plane * in_pixels; i < (plane + 1) * in_pixels; i++) {
            int64_t index = ((const int64_t *)indices->data)[i];
            TL_REQUIRE(call, index >= 0 && index < out_pixels,
                       "found an invalid max index %" PRId64 " for an output of size %s", index,
                       tl_shape_text(&result->layout).text);
            memcpy(result->data + (plane * out_pixels + index) * size, input->data + i * size,
                   (size_t)size);
        }
    }
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_PLANNED("aten::max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor",
                TL_PURE, plan_unpool, run_unpool),
     .variant = 2},
    {TL_PLANNED("aten::max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] "
                "stride, int[3] padding) -> Tensor",
                TL_PURE, plan_unpool, run_unpool),
     .variant = 3},
};
TL_OPERATORS(unpooling, rows);
