/* Convolution with weights that may change from call to call, in any dtype. */
#include "ops/convolution/convolution.h"

#include <inttypes.h>

#include "dispatch/compose.h"
#include "kernels/convolution.h"
#include "ops/convolution/columns.h"
#include "ops/convolution/images.h"
#include "ops/shape/geometry.h"
#include "values/copy.h"

enum { STRIDE = 3, PADDING = 4 };

/* Where a spelling has its other arguments; 0 for those that it lacks. A row's variant is its
 * number of spatial dims, or 0 if the weight tells. */
typedef struct spelling {
    int dilation, groups, output_padding, transposed;
} spelling;

static const spelling plain = {.dilation = 5, .groups = 6};
static const spelling transposed = {.dilation = 7, .groups = 6, .output_padding = 5};
static const spelling general = {.dilation = 5, .groups = 8, .output_padding = 7, .transposed = 6};

static tl_status read_named_padding(const tl_call *call, tl_convolution_shape *shape) {
    bool is_same = tl_string_is(call->args[PADDING].string, "same");
    TL_REQUIRE(call, is_same || tl_string_is(call->args[PADDING].string, "valid"),
               "invalid padding string '%s'", tl_arg_string(call, PADDING));
    for (int a = 0; is_same && a < TL_AXES; a++) {
        tl_axis *axis = &shape->window.axes[a];
        TL_REQUIRE(call, axis->stride == 1,
                   "padding='same' is not supported for strided convolutions");
        axis->padding = axis->dilation * (axis->size - 1) / 2;
        shape->extra[a] = axis->dilation * (axis->size - 1) % 2;
    }
    return TL_OK;
}

static tl_status read_window(const tl_call *call, tl_convolution_shape *shape) {
    const spelling *at = call->op->data;
    const tl_layout *weight = tl_arg_layout(call, TL_CONVOLUTION_WEIGHT);
    int dims = shape->dims;
    bool is_named = call->args[PADDING].tag == TL_TAG_STRING;
    int64_t stride[TL_AXES];
    int64_t dilation[TL_AXES];
    int64_t padding[TL_AXES] = {0};
    TL_TRY(tl_arg_window_ints(call, STRIDE, dims, "stride", 1, stride));
    TL_TRY(tl_arg_window_ints(call, at->dilation, dims, "dilation", 1, dilation));
    if (!is_named) TL_TRY(tl_arg_window_ints(call, PADDING, dims, "padding", 0, padding));
    int64_t output_padding[TL_AXES] = {0};
    if (at->output_padding)
        TL_TRY(tl_arg_window_ints(call, at->output_padding, dims, "output_padding", 0,
                                  output_padding));
    for (int a = 0; a < TL_AXES; a++) shape->window.axes[a] = TL_UNIT_AXIS;
    for (int d = 0; d < dims; d++) {
        int64_t size = weight->sizes[2 + d];
        TL_REQUIRE(call, size > 0, "the kernel, of size %s, is empty", tl_shape_text(weight).text);
        if (size > INT32_MAX) return tl_refuse(call, "the kernel is too large");
        *tl_window_axis(&shape->window, dims, d) =
            (tl_axis){1, 1, size, stride[d], padding[d], dilation[d]};
        if (shape->transposed) shape->extra[TL_AXES - dims + d] = output_padding[d];
    }
    return is_named ? read_named_padding(call, shape) : TL_OK;
}

tl_status tl_read_convolution(const tl_call *call, tl_convolution_shape *shape) {
    const spelling *at = call->op->data;
    const tl_layout *weight = tl_arg_layout(call, TL_CONVOLUTION_WEIGHT);
    *shape = (tl_convolution_shape){
        .dims = weight->rank - 2,
        .transposed = at->transposed ? tl_arg_bool(call, at->transposed) : at == &transposed,
        .groups = tl_arg_int(call, at->groups),
    };
    TL_REQUIRE(call, shape->dims >= 1 && shape->dims <= TL_AXES,
               "the weight should have 3, 4 or 5 dimensions, but has size %s",
               tl_shape_text(weight).text);
    TL_REQUIRE(call, shape->groups > 0, "non-positive groups is not supported");
    TL_REQUIRE(call, weight->sizes[0] >= shape->groups && weight->sizes[0] % shape->groups == 0,
               "dim 0 of the weight, of size %s, is not a positive multiple of groups=%" PRId64,
               tl_shape_text(weight).text, shape->groups);
    shape->inputs = shape->transposed ? weight->sizes[0] / shape->groups : weight->sizes[1];
    shape->outputs = shape->transposed ? weight->sizes[1] : weight->sizes[0] / shape->groups;
    if (tl_has_arg(call, TL_CONVOLUTION_BIAS)) {
        const tl_layout *bias = tl_arg_layout(call, TL_CONVOLUTION_BIAS);
        TL_REQUIRE(call, bias->rank == 1 && bias->sizes[0] == shape->groups * shape->outputs,
                   "expected a bias of size [%" PRId64 "], but got %s",
                   shape->groups * shape->outputs, tl_shape_text(bias).text);
    }
    return read_window(call, shape);
}

static tl_status count_outputs(tl_call *call, tl_convolution_shape *shape, bool is_empty) {
    for (int a = 0; a < TL_AXES; a++) {
        tl_axis *axis = &shape->window.axes[a];
        if (!shape->transposed) {
            TL_TRY(tl_count_windows(call, axis, false));
            axis->out += shape->extra[a];
            TL_REQUIRE(call, axis->out > 0, "the kernel can't be larger than the padded input");
            continue;
        }
        TL_REQUIRE(call, is_empty || shape->extra[a] < TL_MAX(axis->stride, axis->dilation),
                   "output padding must be smaller than either stride or dilation");
        TL_REQUIRE(call,
                   tl_checked_mul(axis->in - 1, axis->stride, &axis->out) &&
                       axis->out < INT64_MAX / 4,
                   "the size of the output overflows");
        axis->out += axis->dilation * (axis->size - 1) - 2 * axis->padding + shape->extra[a] + 1;
        TL_REQUIRE(call, axis->out > 0 || is_empty, "the output size is too small");
    }
    return TL_OK;
}

static tl_status check_dtypes(tl_call *call, const tl_convolution_shape *shape) {
    tl_dtype dtype = tl_arg_layout(call, TL_CONVOLUTION_INPUT)->dtype;
    for (int i = TL_CONVOLUTION_WEIGHT; i <= TL_CONVOLUTION_BIAS; i++)
        TL_REQUIRE(call, !tl_has_arg(call, i) || tl_arg_layout(call, i)->dtype == dtype,
                   "the input is %s, but the weight or the bias is %s", tl_dtype_name(dtype),
                   tl_dtype_name(tl_arg_layout(call, i)->dtype));
    bool is_plain = !shape->transposed;
    for (int a = 0; a < TL_AXES; a++) is_plain = is_plain && shape->window.axes[a].dilation == 1;
    bool is_supported =
        tl_dtype_is_complex(dtype)
            ? call->op->variant != 0
            : tl_dtype_is_float(dtype) || dtype == TL_INT64 || (dtype != TL_BOOL && is_plain);
    return is_supported ? TL_OK : tl_raise_for_dtype(call, dtype);
}

/* In three dimensions only oneDNN keeps the order, and PyTorch leaves it a single small image
 * unless the kernel is wide or there are groups. */
static bool keeps_order_in_3d(const tl_layout *batch, const tl_convolution_shape *shape) {
    const tl_axis *axes = shape->window.axes;
    bool has_far_padding = false;
    for (int a = 0; shape->transposed && a < TL_AXES; a++)
        has_far_padding |= shape->extra[a] >= axes[a].stride;
    return tl_dtype_computed(tl_dtype_real(batch->dtype)) == TL_FLOAT32 && !has_far_padding &&
           (shape->groups > 1 || (axes[1].size > 3 && axes[2].size > 3) || batch->sizes[0] > 1 ||
            tl_size_product(batch, 0, 4) > 20480);
}

static bool gives_channels_last(const tl_layout *input, const tl_layout *weight,
                                const tl_convolution_shape *shape) {
    int dims = shape->dims;
    tl_layout batch;
    tl_layout_assign(&batch, input);
    if (batch.rank == dims + 1)
        tl_insert_dim(&batch, 0, 1, tl_wrapping_mul(batch.sizes[0], batch.strides[0]));
    if (dims == 3 && !keeps_order_in_3d(&batch, shape)) return false;
    /* A 1-d input is made contiguous first, which leaves the strides of dims of length 1 alone. */
    if (dims == 1 && !tl_is_contiguous(&batch)) tl_set_contiguous(&batch);
    return tl_suggests_channels_last(weight, dims) || tl_suggests_channels_last(&batch, dims);
}

static tl_status plan_convolution(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, TL_CONVOLUTION_INPUT);
    const tl_layout *weight = tl_arg_layout(call, TL_CONVOLUTION_WEIGHT);
    TL_NEW_PLAN(call, tl_convolution_shape, shape);
    TL_TRY(tl_read_convolution(call, shape));
    int dims = shape->dims;
    int channel_dim = input->rank - dims - 1;
    TL_REQUIRE(call, call->op->variant ? call->op->variant == dims : channel_dim == 1,
               "a weight of size %s does not fit an input of size %s", tl_shape_text(weight).text,
               tl_shape_text(input).text);
    TL_TRY(tl_check_image(call, input, dims, input->rank));
    TL_REQUIRE(call, input->sizes[channel_dim] == shape->groups * shape->inputs,
               "given groups=%" PRId64
               " and a weight of size %s, expected the input to have %" PRId64
               " channels, but it has size %s",
               shape->groups, tl_shape_text(weight).text, shape->groups * shape->inputs,
               tl_shape_text(input).text);
    bool is_empty = tl_size_product(input, 0, channel_dim + 1) == 0;
    TL_REQUIRE(call, is_empty || tl_numel(input) > 0,
               "only the batch or the channels may be empty");
    /* PyTorch lets an empty input through, but the passes rely on the weight's dtype. */
    TL_TRY(check_dtypes(call, shape));
    for (int d = 0; d < dims; d++)
        tl_window_axis(&shape->window, dims, d)->in = input->sizes[channel_dim + 1 + d];
    TL_TRY(count_outputs(call, shape, is_empty));

    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, input);
    result->sizes[channel_dim] = shape->inputs == 0 ? 0 : shape->groups * shape->outputs;
    tl_set_image_result(result, dims, &shape->window,
                        !is_empty && gives_channels_last(input, weight, shape));
    return TL_OK;
}

static tl_status convolve_floats(tl_call *call) {
    const tl_convolution_shape *shape = call->plan;
    const tl_tensor *input = tl_arg_tensor(call, TL_CONVOLUTION_INPUT);
    const tl_tensor *weight;
    const tl_tensor *bias;
    tl_tensor *result = tl_result_tensor(call, 0);
    int channel_dim = input->layout.rank - shape->dims - 1;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, TL_CONVOLUTION_WEIGHT), TL_FLOAT32, &weight));
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, TL_CONVOLUTION_BIAS), TL_FLOAT32, &bias));
    tl_filter filter = tl_describe_filter(&shape->window, shape->transposed, shape->groups,
                                          shape->inputs, shape->outputs);
    int64_t floats = tl_filter_floats(&filter);
    float *packed = tl_scratch(call, floats + tl_bias_floats(&filter), sizeof(float));
    if (!packed) return TL_ERR_MEMORY;
    tl_pack_filter(&filter, packed, (const float *)weight->data, NULL);
    tl_pack_bias(&filter, packed + floats, bias ? (const float *)bias->data : NULL);

    tl_convolution convolution = {
        .filter = &filter,
        .window = shape->window,
        .images = tl_size_product(&input->layout, 0, channel_dim),
        .planar_input = filter.form == TL_FILTER_BY_ROWS && input->layout.dtype == TL_FLOAT32 &&
                        tl_is_contiguous(&input->layout),
    };
    tl_staged in = {.data = input->data};
    tl_staged out;
    convolution.in.pitch = tl_pixel_layout(&input->layout, channel_dim, &in.layout);
    convolution.out.pitch = tl_pixel_layout(&result->layout, channel_dim, &out.layout);
    if (!convolution.planar_input) TL_TRY(tl_stage_input(call, input, &in));
    TL_TRY(tl_stage_result(call, result, &out));
    convolution.in.data = in.data;
    convolution.out.data = out.data;
    tl_workspace workspace = {0};
    bool is_done = tl_convolve(&convolution, &workspace);
    tl_workspace_release(&workspace);
    if (!is_done) return tl_fail_memory(call->err);
    tl_commit_result(result, &out);
    return TL_OK;
}

/* One image of the other dtypes, as the product of the weights and a matrix of columns. Contiguous
 * tensors of one dtype go in; the weight is [group][row][column]. */
static tl_value convolve_by_columns(tl_call *call, tl_value image, tl_value weight) {
    const tl_convolution_shape *shape = call->plan;
    tl_dtype dtype = image.tensor->layout.dtype;
    tl_window window = shape->window;
    int64_t sizes[] = {shape->groups,
                       shape->transposed ? shape->outputs : shape->inputs * tl_window_taps(&window),
                       tl_output_pixels(&window)};
    tl_layout layout;
    tl_contiguous_layout(&layout, dtype, 3, sizes);
    tl_value made = tl_make_tensor(call, &layout);
    if (call->status != TL_OK) return made;
    if (!shape->transposed) {
        tl_planes_to_columns(&window, shape->groups * shape->inputs, dtype, image.tensor->data,
                             made.tensor->data);
        return TL_DO(call, "bmm", weight, made);
    }
    tl_value columns =
        TL_DO(call, "bmm", TL_DO(call, "transpose.int", weight, tl_int(1), tl_int(2)),
              TL_DO(call, "view", image, TL_INTS(call, shape->groups, shape->inputs, -1)));
    for (int a = 0; a < TL_AXES; a++) {
        window.axes[a].in = shape->window.axes[a].out;
        window.axes[a].out = shape->window.axes[a].in;
    }
    if (call->status == TL_OK)
        tl_columns_to_planes(&window, shape->groups * shape->outputs, dtype, made.tensor->data,
                             columns.tensor->data);
    return made;
}

static tl_status convolve_others(tl_call *call) {
    const tl_convolution_shape *shape = call->plan;
    tl_tensor *result = tl_result_tensor(call, 0);
    tl_dtype dtype = tl_dtype_is_integer(result->layout.dtype) ? TL_INT64 : result->layout.dtype;
    const tl_tensor *args[3];
    for (int i = 0; i < 3; i++)
        TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, i), dtype, &args[i]));
    TL_TRY(tl_contiguous_result(call, result, dtype, &result));
    int64_t images = tl_size_product(&result->layout, 0, result->layout.rank - shape->dims - 1);
    tl_value inputs = TL_DO(call, "view", tl_tensor_value(args[0]), TL_INTS(call, images, -1));
    tl_value outputs = TL_DO(call, "view", tl_tensor_value(result),
                             TL_INTS(call, images, shape->groups, shape->outputs, -1));
    tl_value weight =
        TL_DO(call, "view", tl_tensor_value(args[1]),
              TL_INTS(call, shape->groups, args[1]->layout.sizes[0] / shape->groups, -1));
    for (int64_t image = 0; image < images && call->status == TL_OK; image++) {
        size_t mark = tl_mark(call);
        tl_value output = convolve_by_columns(
            call, TL_DO(call, "select.int", inputs, tl_int(0), tl_int(image)), weight);
        TL_DO(call, "copy_", TL_DO(call, "select.int", outputs, tl_int(0), tl_int(image)), output);
        tl_release_to_mark(call, mark);
    }
    if (args[2])
        TL_DO(call, "add_.Tensor", outputs,
              TL_DO(call, "view", tl_tensor_value(args[2]),
                    TL_INTS(call, shape->groups, shape->outputs, 1)));
    return call->status;
}

static tl_status run_convolution(tl_call *call) {
    const tl_layout *result = &tl_result_tensor(call, 0)->layout;
    if (tl_numel(result) == 0) return TL_OK;
    return tl_dtype_computed(result->dtype) == TL_FLOAT32 ? convolve_floats(call)
                                                          : convolve_others(call);
}

/* The input is [time, batch, channels] and the weight [time, inputs, outputs]. */
static tl_status run_conv_tbc(tl_call *call) {
    TL_REQUIRE(call, tl_arg_layout(call, 0)->rank == 3, "the input must have 3 dimensions");
    tl_value output =
        TL_DO(call, "conv1d", TL_DO(call, "permute", call->args[0], TL_INTS(call, 1, 2, 0)),
              TL_DO(call, "permute", call->args[1], TL_INTS(call, 2, 1, 0)), call->args[2],
              TL_INTS(call, 1), TL_INTS(call, tl_arg_int(call, 3)));
    return tl_return(call,
                     TL_DO(call, "clone", TL_DO(call, "permute", output, TL_INTS(call, 2, 0, 1)),
                           tl_int(TL_CONTIGUOUS_FORMAT)));
}

#define CONVOLUTION(schema, dims_, spelling_)                                                      \
    {                                                                                              \
        TL_PLANNED(schema " -> Tensor", TL_PURE, plan_convolution, run_convolution),               \
            .variant = (dims_), .data = &(spelling_),                                              \
            TL_FACTS((dims_) ? TL_SPATIAL : TL_SAME_RANK, TL_SAME_DTYPE,                           \
                     .role = TL_ROLE_CONVOLUTION, .dims = (dims_),                                 \
                     .weights = 1 << TL_CONVOLUTION_WEIGHT)                                        \
    }
#define HEAD(n) "(Tensor input, Tensor weight, Tensor? bias=None, SymInt[" #n "] stride=1, "
#define PLAIN(n)                                                                                   \
    CONVOLUTION("aten::conv" #n "d" HEAD(n) "SymInt[" #n "] padding=0, SymInt[" #n                 \
                                            "] dilation=1, SymInt groups=1)",                      \
                n, plain)
#define NAMED_PADDING(n)                                                                           \
    CONVOLUTION("aten::conv" #n "d.padding" HEAD(n) "str padding=\"valid\", SymInt[" #n            \
                                                    "] dilation=1, SymInt groups=1)",              \
                n, plain)
#define TRANSPOSED(n, overload)                                                                    \
    CONVOLUTION("aten::conv_transpose" #n                                                          \
                "d" overload HEAD(n) "SymInt[" #n "] padding=0, SymInt[" #n                        \
                                     "] output_padding=0, SymInt groups=1, SymInt[" #n             \
                                     "] dilation=1)",                                              \
                n, transposed)
#define GENERAL(name, tail)                                                                        \
    CONVOLUTION("aten::" name                                                                      \
                "(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, "  \
                "SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups" tail  \
                ")",                                                                               \
                0, general)

static const tl_op rows[] = {
    PLAIN(1),
    PLAIN(2),
    PLAIN(3),
    NAMED_PADDING(1),
    NAMED_PADDING(2),
    NAMED_PADDING(3),
    TRANSPOSED(1, ""),
    TRANSPOSED(2, ".input"),
    TRANSPOSED(3, ".input"),
    GENERAL("convolution", ""),
    GENERAL("_convolution",
            ", bool benchmark, bool deterministic, bool cudnn_enabled, bool allow_tf32"),
    GENERAL("_convolution.deprecated", ", bool benchmark, bool deterministic, bool cudnn_enabled"),
    CONVOLUTION(
        "aten::_convolution_mode(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, str padding, SymInt[] dilation, SymInt groups)",
        0, plain),
    {TL_DIRECT("aten::conv_tbc(Tensor self, Tensor weight, Tensor bias, int pad=0) -> Tensor",
               TL_PURE, run_conv_tbc)},
};
TL_OPERATORS(convolution, rows);
