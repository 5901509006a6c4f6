/* Normalisation over the trailing dims: layer_norm and rms_norm. */
#include <float.h>
#include <string.h>

#include "kernels/move.h"
#include "ops/reduction/normalization.h"

/* A row's variant. The schemas start (input, shape, weight, bias, eps) and (input, shape, weight,
 * eps). */
enum { LAYER, RMS };

enum { STAGED = 4096 }; /* elements of a half type that are converted at a time */

typedef struct layer_plan {
    int64_t rows, length;
    bool centered;
    tl_dtype dtype; /* of the arithmetic */
    bool in_place;  /* no array needs converting, and no statistics are wanted */
    bool stages;    /* rows of a half type are converted as they are reached */
    tl_dtype given;
} layer_plan;

typedef struct layer_job {
    const layer_plan *plan;
    tl_normalization arrays;
} layer_job;

static inline void normalize_floats(const layer_job *job, int64_t row, float *out,
                                    const float *in) {
    const tl_normalization *arrays = &job->arrays;
    int64_t length = job->plan->length;
    float statistics[2], eps = (float)arrays->eps;
    if (job->plan->centered)
        tl_rows()->layer_norm(out, in, length, arrays->weight, arrays->bias, eps, statistics);
    else tl_rows()->rms_norm(out, in, length, arrays->weight, eps, statistics);
    if (arrays->means) ((float *)arrays->means)[row] = statistics[0];
    if (arrays->scales) ((float *)arrays->scales)[row] = statistics[1];
}

static void normalize_rows(void *context, int64_t begin, int64_t end) {
    const layer_job *job = context;
    const tl_normalization *arrays = &job->arrays;
    int64_t length = job->plan->length;
    for (int64_t row = begin; row < end; row++) {
        if (job->plan->dtype == TL_FLOAT64)
            tl_normalize_doubles(arrays, row, length, job->plan->centered, 0, 1);
        else
            normalize_floats(job, row, (float *)arrays->out + row * length,
                             (const float *)arrays->in + row * length);
    }
}

static void normalize_half_rows(void *context, int64_t begin, int64_t end) {
    const layer_job *job = context;
    _Alignas(64) float staged[STAGED];
    for (int64_t length = job->plan->length, count; begin < end; begin += count) {
        count = TL_MIN(end - begin, STAGED / length);
        tl_caster()->run(staged, TL_FLOAT32, (const uint16_t *)job->arrays.in + begin * length,
                         job->plan->given, count * length);
        for (int64_t k = 0; k < count; k++)
            normalize_floats(job, begin + k, staged + k * length, staged + k * length);
        tl_caster()->run((uint16_t *)job->arrays.out + begin * length, job->plan->given, staged,
                         TL_FLOAT32, count * length);
    }
}

static bool ends_with(const tl_layout *layout, const tl_ints *shape) {
    return layout->rank >= shape->count &&
           memcmp(layout->sizes + layout->rank - shape->count, shape->at,
                  (size_t)shape->count * sizeof(int64_t)) == 0;
}

static bool is_ready(const tl_tensor *tensor, tl_dtype dtype) {
    return !tensor || (tensor->layout.dtype == dtype && tl_is_contiguous(&tensor->layout));
}

static const tl_tensor *bias_of(const tl_call *call) {
    return call->op->variant == LAYER ? tl_arg_tensor(call, 3) : NULL;
}

/* PyTorch composes rms_norm of elementwise operators, and lets a channels-last order through. */
static void set_rms_strides(tl_layout *result, const tl_layout *input, const tl_layout *statistics,
                            const tl_tensor *weight) {
    tl_layout scaled = *result;
    tl_set_elementwise_strides(&scaled, (const tl_layout *[]){input, statistics}, 2);
    tl_layout weighted = scaled;
    if (weight)
        tl_set_elementwise_strides(&weighted, (const tl_layout *[]){&scaled, &weight->layout}, 2);
    if (tl_suggest_memory_format(input) != TL_CONTIGUOUS_FORMAT || tl_is_contiguous(&weighted))
        *result = weighted;
}

static tl_status plan_layer_norm(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    const tl_tensor *weight = tl_arg_tensor(call, 2), *bias = bias_of(call);
    bool centered = call->op->variant == LAYER;
    tl_ints shape;
    TL_TRY(tl_arg_ints(call, 1, &shape));
    TL_REQUIRE(call, shape.count > 0, "expected normalized_shape to be at least 1-dimensional");
    TL_REQUIRE(call, ends_with(input, &shape),
               "the input's shape does not end in normalized_shape");
    for (int k = 0; k < 2; k++) {
        const tl_tensor *parameter = k ? bias : weight;
        TL_REQUIRE(call,
                   !parameter || (parameter->layout.rank == shape.count &&
                                  ends_with(&parameter->layout, &shape)),
                   "expected %s to be of normalized_shape", k ? "bias" : "weight");
    }
    tl_dtype statistics_dtype = tl_dtype_computed(input->dtype);
    if (centered) TL_TRY(tl_check_normalized_dtypes(call, weight, bias, &statistics_dtype));
    else if (tl_dtype_is_complex(input->dtype) ||
             (weight && tl_dtype_is_complex(weight->layout.dtype)))
        return tl_refuse(call, "rms_norm of complex tensors");
    else if (!tl_dtype_is_float(input->dtype)) return tl_raise_for_dtype(call, input->dtype);

    int axis = input->rank - shape.count;
    TL_NEW_PLAN(call, layer_plan, plan);
    *plan = (layer_plan){.rows = tl_size_product(input, 0, axis),
                         .length = tl_size_product(input, axis, input->rank),
                         .centered = centered,
                         .given = input->dtype,
                         .dtype = tl_dtype_computed(input->dtype)};
    tl_layout *result = tl_plan_result(call, 0), statistics;
    tl_contiguous_layout(result, input->dtype, input->rank, input->sizes);
    tl_contiguous_layout(&statistics, statistics_dtype, input->rank, input->sizes);
    for (int d = axis; d < input->rank; d++) statistics.sizes[d] = 1;
    tl_set_contiguous(&statistics);
    for (int i = 1; i < call->result_count; i++) *tl_plan_result(call, i) = statistics;
    if (!centered) set_rms_strides(result, input, &statistics, weight);
    plan->in_place = call->result_count == 1 && is_ready(tl_arg_tensor(call, 0), plan->dtype) &&
                     is_ready(weight, plan->dtype) && is_ready(bias, plan->dtype) &&
                     tl_is_contiguous(result);
    plan->stages = tl_dtype_is_half(input->dtype) && plan->length <= STAGED;
    return TL_OK;
}

static tl_status run_layer_norm(tl_call *call) {
    const layer_plan *plan = call->plan;
    const tl_tensor *weight = tl_arg_tensor(call, 2), *bias = bias_of(call);
    double eps = tl_arg_float_or(call, plan->centered ? 4 : 3,
                                 plan->dtype == TL_FLOAT64 ? DBL_EPSILON : FLT_EPSILON);
    layer_job job = {plan,
                     {.in = tl_arg_tensor(call, 0)->data,
                      .weight = weight ? weight->data : NULL,
                      .bias = bias ? bias->data : NULL,
                      .out = tl_result_tensor(call, 0)->data,
                      .eps = eps}};
    if (!plan->in_place) {
        TL_TRY(tl_contiguous_operands(call, plan->stages ? plan->given : plan->dtype,
                                      &job.arrays.in, &job.arrays.out));
        TL_TRY(tl_prepare_normalization(call, plan->dtype, weight, bias, &job.arrays));
    }
    if (TL_UNLIKELY(plan->length == 0))
        tl_describe_empty_sets(&job.arrays, plan->dtype, plan->rows);
    tl_for_lines(plan->rows, plan->length, TL_NORMALIZATION_GRAIN,
                 plan->stages ? normalize_half_rows : normalize_rows, &job);
    return TL_OK;
}

#define NORM(schema, ...)                                                                          \
    {                                                                                              \
        TL_PLANNED("aten::" schema, TL_PURE, plan_layer_norm, run_layer_norm),                     \
            .variant = __VA_ARGS__                                                                 \
    }

static const tl_op rows[] = {
    NORM(
        "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, bool cudnn_enable=True) -> Tensor",
        LAYER, TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .traits = TL_FORGETS_DIM_ORDER)),
    NORM(
        "native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)",
        LAYER),
    NORM(
        "rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor",
        RMS),
    NORM(
        "_fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? eps) -> (Tensor, Tensor)",
        RMS),
};
TL_OPERATORS(layer_norm, rows);
