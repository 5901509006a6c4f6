/* Between floats and quantised tensors, and the questions that only a quantised tensor answers. */
#include <math.h>

#include "base/threads.h"
#include "ops/quantized/quantized.h"

enum { ELEMENTS_PER_THREAD = 1 << 14 };

tl_status tl_read_affine(tl_call *call, tl_value value, tl_value *integers, tl_affine *affine) {
    tl_quantized parts;
    TL_TRY(call->status);
    TL_TRY(tl_read_quantized(value, &parts, call->err));
    TL_REQUIRE(call, parts.axis == TL_PER_TENSOR,
               "expected a tensor that is quantised with one scale, and not per channel");
    *integers = tl_tensor_value(parts.integers);
    *affine = (tl_affine){parts.integers->layout.dtype, parts.scale.f, parts.zero_point.i};
    return TL_OK;
}

tl_status tl_arg_affine(tl_call *call, int i, tl_dtype dtype, tl_affine *affine) {
    *affine = (tl_affine){dtype, tl_arg_float(call, i), tl_arg_int(call, i + 1)};
    return tl_check_grid(dtype, affine->scale, affine->zero_point, call->err);
}

tl_value tl_quantized_from(tl_call *call, const tl_quantized *parts) {
    tl_value made = tl_none();
    if (call->status == TL_OK) call->status = tl_quantized_new(parts, &made, call->err);
    return tl_keep(call, made);
}

tl_value tl_make_quantized(tl_call *call, tl_value integers, tl_affine affine) {
    return tl_quantized_from(call,
                             &(tl_quantized){integers.tensor, TL_PER_TENSOR, tl_float(affine.scale),
                                             tl_int(affine.zero_point)});
}

tl_value tl_in_suggested_format(tl_call *call, tl_value tensor) {
    tl_memory_format format = tl_suggest_memory_format(&tensor.tensor->layout);
    return tl_is_contiguous_as(&tensor.tensor->layout, format)
               ? tensor
               : TL_DO(call, "contiguous", tensor, tl_int(format));
}

/* Of another dtype, and with the strides of the format that the tensor suggests. */
static tl_value make_like(tl_call *call, tl_value tensor, tl_dtype dtype) {
    tl_layout layout = tensor.tensor->layout;
    layout.dtype = dtype;
    if (call->status == TL_OK)
        call->status = tl_set_memory_format(&layout, tl_suggest_memory_format(&layout), call->err);
    return tl_make_tensor(call, &layout);
}

/* Elementwise kernels on several threads. */

typedef struct conversion {
    uint8_t *bytes;
    float *floats;
    float inverse;
    const tl_grid *grid;
} conversion;

static void quantize_range(void *context, int64_t begin, int64_t end) {
    const conversion *job = context;
    tl_quantizeds()->quantize(job->bytes + begin, job->floats + begin, end - begin, job->inverse,
                              job->grid);
}

static void dequantize_range(void *context, int64_t begin, int64_t end) {
    const conversion *job = context;
    tl_quantizeds()->dequantize(job->floats + begin, job->bytes + begin, end - begin, job->grid);
}

void tl_quantize_elements(uint8_t *to, const float *from, int64_t count, float inverse,
                          const tl_grid *grid) {
    tl_parallel_for(count, ELEMENTS_PER_THREAD, quantize_range,
                    &(conversion){to, (float *)from, inverse, grid});
}

typedef struct range_job {
    const float *values;
    int64_t count, parts;
    float ranges[TL_MAX_THREADS][2];
} range_job;

static void find_range(void *context, int64_t part, int thread) {
    (void)thread;
    range_job *job = context;
    int64_t begin = job->count / job->parts * part;
    int64_t count = part == job->parts - 1 ? job->count - begin : job->count / job->parts;
    float range[2] = {0, 0};
    job->ranges[part][0] =
        tl_quantizeds()->widen_range(range, job->values + begin, count) ? range[0] : NAN;
    job->ranges[part][1] = range[1];
}

bool tl_choose_affine(const float *values, int64_t count, tl_dtype dtype, bool reduces_range,
                      tl_affine *affine) {
    const float least_scale = 6.1e-5F;
    range_job job;
    job.values = values;
    job.count = count;
    job.parts = TL_MAX(1, TL_MIN(count / ELEMENTS_PER_THREAD, tl_thread_count()));
    tl_parallel_tasks(job.parts, (int)job.parts, find_range, &job);
    float low = 0, high = 0;
    for (int64_t i = 0; i < job.parts; i++) {
        if (isnan(job.ranges[i][0])) return false;
        low = TL_MIN(low, job.ranges[i][0]);
        high = TL_MAX(high, job.ranges[i][1]);
    }
    int top = reduces_range ? 127 : 255;
    double scale = ((double)high - low) / top;
    bool is_flat = isinf(1 / (float)scale);
    if (is_flat) scale = 0.1;
    if (scale < least_scale) {
        low = high == 0 && low < 0 ? -least_scale * (float)top : low * (least_scale / (float)scale);
        scale = least_scale;
    }
    *affine = (tl_affine){dtype, scale, (int64_t)rint(fmin(fmax(-low / scale, 0), top))};
    if (dtype == TL_INT8) affine->zero_point = (is_flat ? top : affine->zero_point) - (top + 1) / 2;
    return true;
}

/* Quantising. */

/* `zero_points` broadcasts to `steps`. */
static tl_value clamp_steps(tl_call *call, tl_value steps, tl_value zero_points, tl_dtype dtype,
                            const tl_grid *grid) {
    steps = tl_cast(call, TL_DO(call, "round", steps), dtype == TL_INT32 ? TL_FLOAT64 : TL_FLOAT32);
    TL_DO(call, "nan_to_num_", TL_DO(call, "add_.Tensor", steps, zero_points), tl_float(INFINITY));
    TL_DO(call, "clamp_", steps, tl_int(grid->lowest), tl_int(grid->highest));
    return tl_cast(call, steps, dtype);
}

static bool is_float32(tl_call *call, tl_value floats) {
    if (call->status == TL_OK && floats.tensor->layout.dtype != TL_FLOAT32)
        call->status = tl_raise(call, "only float32 tensors can be quantised, but this is %s",
                                tl_dtype_name(floats.tensor->layout.dtype));
    return call->status == TL_OK;
}

tl_value tl_round_to_integers(tl_call *call, tl_value floats, float inverse, tl_dtype dtype,
                              const tl_grid *grid) {
    if (!is_float32(call, floats)) return floats;
    floats = tl_in_suggested_format(call, floats);
    if (dtype == TL_INT32)
        return clamp_steps(call, TL_DO(call, "mul.Scalar", floats, tl_float(inverse)),
                           tl_int(grid->zero_point), dtype, grid);
    tl_value integers = make_like(call, floats, dtype);
    if (call->status == TL_OK)
        tl_quantize_elements((uint8_t *)integers.tensor->data, (const float *)floats.tensor->data,
                             tl_numel(&floats.tensor->layout), inverse, grid);
    return integers;
}

tl_value tl_quantize(tl_call *call, tl_value floats, tl_affine affine, bool rectifies) {
    if (call->status == TL_OK)
        call->status = tl_check_grid(affine.dtype, affine.scale, affine.zero_point, call->err);
    if (call->status != TL_OK) return tl_keep(call, tl_none());
    tl_grid grid = tl_grid_of(affine, rectifies);
    return tl_make_quantized(
        call, tl_round_to_integers(call, floats, 1 / grid.scale, affine.dtype, &grid), affine);
}

static tl_status read_dtype(tl_call *call, int i, tl_dtype *dtype) {
    enum { QUINT4X2 = 16, QUINT2X4 = 17 };
    int64_t number = tl_arg_int(call, i);
    if (number == QUINT4X2 || number == QUINT2X4)
        return tl_refuse(call, "tensors of 4 or 2 bits are supported only inside an embedding");
    TL_REQUIRE(call, number >= TL_QINT8 && number <= TL_QINT32,
               "expected the dtype qint8, quint8 or qint32");
    *dtype = number == TL_QINT8 ? TL_INT8 : number == TL_QUINT8 ? TL_UINT8 : TL_INT32;
    return TL_OK;
}

static tl_value number_in(tl_call *call, tl_value value) {
    return tl_is_tensor(value) ? TL_DO(call, "item", value) : value;
}

static tl_value quantize_with(tl_call *call, tl_value floats, tl_value scale, tl_value zero_point,
                              tl_dtype dtype) {
    scale = number_in(call, scale);
    zero_point = number_in(call, zero_point);
    if (call->status != TL_OK) return tl_keep(call, tl_none());
    return tl_quantize(call, floats,
                       (tl_affine){dtype, tl_number_as_float(scale), tl_number_as_int(zero_point)},
                       false);
}

static tl_status run_quantize(tl_call *call) {
    tl_dtype dtype;
    TL_TRY(read_dtype(call, 3, &dtype));
    const tl_value *args = call->args;
    if (tl_is_tensor(args[0]))
        return tl_return(call, quantize_with(call, args[0], args[1], args[2], dtype));
    tl_value list = tl_make_list(call, NULL, 0);
    for (int64_t i = 0; i < args[0].list->count && call->status == TL_OK; i++) {
        tl_value made = quantize_with(
            call, args[0].list->items[i], TL_DO(call, "select.int", args[1], tl_int(0), tl_int(i)),
            TL_DO(call, "select.int", args[2], tl_int(0), tl_int(i)), dtype);
        if (call->status == TL_OK) TL_TRY(tl_list_append(list.list, tl_retain(made), call->err));
    }
    return tl_return(call, list);
}

static tl_status choose_for_input(tl_call *call, tl_dtype dtype, bool reduces_range,
                                  tl_affine *affine) {
    const tl_tensor *floats;
    TL_REQUIRE(call, tl_numel(tl_arg_layout(call, 0)) > 0, "an empty tensor has no range");
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 0), TL_FLOAT32, &floats));
    TL_REQUIRE(call,
               tl_choose_affine((const float *)floats->data, tl_numel(&floats->layout), dtype,
                                reduces_range, affine),
               TL_NAN_IN_DYNAMIC_INPUT);
    return TL_OK;
}

static tl_status run_choose(tl_call *call) {
    tl_affine affine;
    TL_TRY(choose_for_input(call, TL_UINT8, tl_arg_bool(call, 1), &affine));
    call->results[0] = tl_float(affine.scale);
    call->results[1] = tl_int(affine.zero_point);
    return TL_OK;
}

static tl_status run_quantize_dynamic(tl_call *call) {
    tl_value floats = TL_DO(call, "contiguous", call->args[0]);
    if (tl_arg_int(call, 1) == TL_FLOAT16)
        return tl_return(call, tl_cast(call, floats, TL_FLOAT16));
    tl_affine affine;
    tl_dtype dtype;
    TL_TRY(read_dtype(call, 1, &dtype));
    TL_REQUIRE(call, dtype != TL_INT32, "expected the dtype qint8, quint8 or float16");
    TL_TRY(choose_for_input(call, dtype, tl_arg_bool(call, 2), &affine));
    return tl_return(call, tl_quantize(call, floats, affine, false));
}

/* Per channel. */

/* A vector of the channels, shaped to broadcast to the integers. */
static tl_value along_axis(tl_call *call, tl_value vector, const tl_quantized *parts,
                           tl_dtype dtype) {
    int64_t sizes[TL_MAX_RANK];
    int rank = parts->integers->layout.rank;
    for (int d = 0; d < rank; d++)
        sizes[d] = d == parts->axis ? parts->integers->layout.sizes[d] : 1;
    return TL_DO(call, "reshape", tl_cast(call, vector, dtype), tl_make_ints(call, sizes, rank));
}

/* Arguments 1 to 3 are the scales, the zero points and the axis. */
static tl_value make_per_channel(tl_call *call, tl_value integers, tl_quantized *parts) {
    bool is_float = tl_dtype_is_float(tl_arg_layout(call, 2)->dtype);
    int64_t axis = tl_arg_int(call, 3);
    *parts = (tl_quantized){
        integers.tensor, axis >= 0 && axis < TL_MAX_RANK ? (int)axis : TL_MAX_RANK,
        TL_DO(call, "clone", tl_cast(call, call->args[1], is_float ? TL_FLOAT32 : TL_FLOAT64)),
        TL_DO(call, "clone", tl_cast(call, call->args[2], is_float ? TL_FLOAT32 : TL_INT64))};
    return tl_quantized_from(call, parts);
}

static tl_status run_quantize_channels(tl_call *call) {
    tl_dtype dtype;
    TL_TRY(read_dtype(call, 4, &dtype));
    if (!is_float32(call, call->args[0])) return call->status;
    tl_quantized parts;
    tl_value integers = make_like(call, call->args[0], dtype);
    tl_value result = make_per_channel(call, integers, &parts);
    TL_TRY(call->status);
    tl_value inverses =
        TL_DO(call, "reciprocal", along_axis(call, parts.scale, &parts, TL_FLOAT32));
    tl_value steps = TL_DO(call, "mul.Tensor", call->args[0], inverses);
    tl_value zero_points = along_axis(call, parts.zero_point, &parts, TL_FLOAT64);
    if (parts.zero_point.tensor->layout.dtype == TL_FLOAT32) {
        TL_DO(call, "add_.Tensor", steps, tl_cast(call, zero_points, TL_FLOAT32));
        zero_points = tl_int(0);
    }
    tl_grid whole = tl_grid_of((tl_affine){dtype, 1, 0}, false);
    TL_DO(call, "copy_", integers, clamp_steps(call, steps, zero_points, dtype, &whole));
    return tl_return(call, result);
}

static tl_value copy_of_integers(tl_call *call, tl_value integers) {
    return TL_DO(call, "copy_", make_like(call, integers, integers.tensor->layout.dtype), integers);
}

static tl_status run_from_integers(tl_call *call) {
    tl_value integers = copy_of_integers(call, call->args[0]);
    if (call->op->variant)
        return tl_return(call, make_per_channel(call, integers, &(tl_quantized){0}));
    tl_affine affine = {tl_arg_layout(call, 0)->dtype, tl_arg_float(call, 1), tl_arg_int(call, 2)};
    return tl_return(call, tl_make_quantized(call, integers, affine));
}

static tl_status run_empty(tl_call *call) {
    enum { DTYPE = 1, DEVICE = 3, SCALE = 5, FORMAT = 7 };
    tl_affine affine;
    TL_TRY(read_dtype(call, DTYPE, &affine.dtype));
    TL_TRY(tl_check_device(call, DEVICE));
    TL_TRY(tl_arg_affine(call, SCALE, affine.dtype, &affine));
    tl_value integers = TL_DO(call, "empty.memory_format", call->args[0], tl_int(affine.dtype),
                              tl_none(), tl_none(), tl_none(), call->args[FORMAT]);
    return tl_return(call, tl_make_quantized(call, integers, affine));
}

/* Dequantising. */

tl_value tl_widen_bytes(tl_call *call, tl_value integers, tl_affine affine) {
    tl_layout layout = integers.tensor->layout;
    layout.dtype = TL_FLOAT32;
    tl_value floats = tl_make_tensor(call, &layout);
    tl_grid grid = tl_grid_of(affine, false);
    if (call->status == TL_OK)
        tl_parallel_for(tl_numel(&layout), ELEMENTS_PER_THREAD, dequantize_range,
                        &(conversion){(uint8_t *)integers.tensor->data,
                                      (float *)floats.tensor->data, 0, &grid});
    return floats;
}

tl_value tl_dequantize(tl_call *call, tl_value value) {
    tl_quantized parts;
    if (!tl_is_quantized(value)) return value;
    if (call->status == TL_OK) call->status = tl_read_quantized(value, &parts, call->err);
    if (call->status != TL_OK) return tl_keep(call, tl_none());
    tl_value integers = tl_in_suggested_format(call, tl_tensor_value(parts.integers));
    tl_dtype dtype = parts.integers->layout.dtype, computed = TL_FLOAT32;
    tl_value scale = parts.scale, zero_point = parts.zero_point;
    if (parts.axis != TL_PER_TENSOR) {
        computed = scale.tensor->layout.dtype;
        scale = along_axis(call, scale, &parts, computed);
        zero_point = along_axis(call, zero_point, &parts, computed);
    } else if (dtype != TL_INT32) {
        return tl_widen_bytes(call, integers, (tl_affine){dtype, scale.f, zero_point.i});
    }
    tl_value steps = TL_DO(call, "sub_.Tensor", tl_cast(call, integers, computed), zero_point);
    return tl_cast(call, TL_DO(call, "mul_.Tensor", steps, scale), TL_FLOAT32);
}

static tl_status run_dequantize(tl_call *call) {
    tl_value value = call->args[0];
    if (tl_is_tensor(value)) return tl_return(call, tl_cast(call, value, TL_FLOAT32));
    if (value.tag != TL_TAG_LIST && value.tag != TL_TAG_TUPLE)
        return tl_return(call, tl_dequantize(call, value));
    tl_value copy = (value.tag == TL_TAG_LIST ? tl_make_list : tl_make_tuple)(
        call, value.list->items, value.list->count);
    for (int64_t i = 0; i < value.list->count && call->status == TL_OK; i++) {
        tl_value floats = tl_retain(tl_dequantize(call, value.list->items[i]));
        tl_release(copy.list->items[i]);
        copy.list->items[i] = floats;
    }
    return tl_return(call, copy);
}

/* Questions. */

typedef enum question { INTEGERS, SCHEME, SCALE, ZERO_POINT, SCALES, ZERO_POINTS, AXIS } question;

static tl_status run_question(tl_call *call) {
    enum { PER_TENSOR_AFFINE = 0, PER_CHANNEL_AFFINE = 1, WITH_FLOAT_ZERO_POINTS = 4 };
    tl_quantized parts;
    TL_TRY(tl_read_quantized(call->args[0], &parts, call->err));
    question asked = (question)call->op->variant;
    bool is_whole = parts.axis == TL_PER_TENSOR;
    if (asked == INTEGERS)
        return tl_return(call, copy_of_integers(call, tl_tensor_value(parts.integers)));
    if (asked == SCHEME)
        return tl_return(call, tl_int(is_whole ? PER_TENSOR_AFFINE
                                      : parts.scale.tensor->layout.dtype == TL_FLOAT32
                                          ? WITH_FLOAT_ZERO_POINTS
                                          : PER_CHANNEL_AFFINE));
    TL_REQUIRE(call, is_whole == (asked <= ZERO_POINT), "the tensor is %squantised per channel",
               is_whole ? "not " : "");
    if (asked == AXIS) return tl_return(call, tl_int(parts.axis));
    tl_value answer = asked == SCALE || asked == SCALES ? parts.scale : parts.zero_point;
    return tl_return(call, is_whole ? answer : TL_DO(call, "clone", answer));
}

static tl_status run_is_quantized(tl_call *call) {
    return tl_return(call, tl_bool(tl_is_quantized(call->args[0])));
}

#define ROW(schema, run)                                                                           \
    { TL_DIRECT("aten::" schema, TL_DATA_DEPENDENT, run) }
#define DEQUANTIZE(overload)                                                                       \
    { TL_DIRECT("aten::dequantize." overload, TL_MAY_ALIAS | TL_DATA_DEPENDENT, run_dequantize) }
#define QUESTION(name, type, asked)                                                                \
    {                                                                                              \
        TL_DIRECT("aten::" name "(QTensor self) -> " type, TL_DATA_DEPENDENT, run_question),       \
            .variant = (asked)                                                                     \
    }

static const tl_op rows[] = {
    ROW("quantize_per_tensor(Tensor self, float scale, int zero_point, ScalarType dtype) -> Tensor",
        run_quantize),
    ROW("quantize_per_tensor.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, ScalarType dtype) -> Tensor",
        run_quantize),
    ROW("quantize_per_tensor.tensors(Tensor[] tensors, Tensor scales, Tensor zero_points, ScalarType dtype) -> Tensor[]",
        run_quantize),
    ROW("quantize_per_tensor_dynamic(Tensor self, ScalarType dtype, bool reduce_range) -> Tensor",
        run_quantize_dynamic),
    ROW("quantize_per_channel(Tensor self, Tensor scales, Tensor zero_points, int axis, ScalarType dtype) -> Tensor",
        run_quantize_channels),
    ROW("_choose_qparams_per_tensor(Tensor self, bool reduce_range=False) -> (float, int)",
        run_choose),
    ROW("_make_per_tensor_quantized_tensor(Tensor self, float scale, int zero_point) -> Tensor",
        run_from_integers),
    {TL_DIRECT(
         "aten::_make_per_channel_quantized_tensor(Tensor self, Tensor scale, Tensor zero_point, int axis) -> Tensor",
         TL_DATA_DEPENDENT, run_from_integers),
     .variant = 1},
    ROW("_empty_affine_quantized(int[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, float scale=1., int zero_point=0, MemoryFormat? memory_format=0) -> Tensor",
        run_empty),
    DEQUANTIZE("self(QTensor self) -> Tensor"),
    DEQUANTIZE("tensors(QTensor[] tensors) -> Tensor[]"),
    DEQUANTIZE("any(Any tensors) -> Any"),
    QUESTION("int_repr", "Tensor", INTEGERS),
    QUESTION("qscheme", "QScheme", SCHEME),
    QUESTION("q_scale", "float", SCALE),
    QUESTION("q_zero_point", "int", ZERO_POINT),
    QUESTION("q_per_channel_scales", "Tensor", SCALES),
    QUESTION("q_per_channel_zero_points", "Tensor", ZERO_POINTS),
    QUESTION("q_per_channel_axis", "int", AXIS),
    {TL_DIRECT("prim::is_quantized(QTensor a) -> bool", TL_METADATA_ONLY | TL_NEVER_RAISES,
               run_is_quantized)},
};
TL_OPERATORS(quantization, rows);
