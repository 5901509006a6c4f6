/* Batch normalization, by the running statistics or by the batch's own. */
#include <inttypes.h>
#include <math.h>

#include "base/threads.h"
#include "dispatch/compose.h"
#include "kernels/affine.h"
#include "ops/convolution/images.h"

enum { INPUT, WEIGHT, BIAS };
enum { ELEMENTS_PER_THREAD = 1 << 15 };

/* Where a spelling has its other arguments; 0 for those that it lacks. The variance follows the
 * mean, and eps the momentum. */
typedef struct spelling {
    int mean, training, momentum;
} spelling;

static const spelling usual = {.mean = 3, .training = 5, .momentum = 6};
static const spelling without_statistics = {.training = 3, .momentum = 4};
static const spelling without_training = {.mean = 3, .momentum = 5};

/* The result is dense, and so an array of [outer][channels][inner]. */
typedef struct batch_norm_plan {
    int64_t outer, channels, inner;
    bool training;
} batch_norm_plan;

static const tl_tensor *running(const tl_call *call, int offset) {
    const spelling *at = call->op->data;
    return at->mean ? tl_arg_tensor(call, at->mean + offset) : NULL;
}

/* Gives the dtype of the parameters, which may be float32 for an input of a half type. */
static tl_status check_parameters(tl_call *call, const batch_norm_plan *plan, tl_dtype *dtype,
                                  bool *are_contiguous) {
    tl_dtype input_dtype = tl_arg_layout(call, INPUT)->dtype;
    const tl_tensor *parameters[] = {tl_arg_tensor(call, WEIGHT), tl_arg_tensor(call, BIAS),
                                     running(call, 0), running(call, 1)};
    TL_REQUIRE(call, plan->training || (parameters[2] && parameters[3]),
               "running_mean and running_var must be defined in evaluation mode");
    TL_REQUIRE(call, !parameters[2] == !parameters[3],
               "running_mean and running_var must either both be None or neither be None");
    bool is_first = true;
    for (size_t i = 0; i < TL_COUNT_OF(parameters); i++) {
        if (!parameters[i]) continue;
        const tl_layout *layout = &parameters[i]->layout;
        TL_REQUIRE(call, tl_numel(layout) == plan->channels,
                   "the parameters should have %" PRId64 " elements, not %" PRId64, plan->channels,
                   tl_numel(layout));
        if (layout->rank != 1) return tl_refuse(call, "the parameters must have one dimension");
        if (is_first && layout->dtype == tl_dtype_computed(input_dtype)) *dtype = layout->dtype;
        TL_REQUIRE(call, layout->dtype == *dtype, "expected parameters of %s, but found %s",
                   tl_dtype_name(*dtype), tl_dtype_name(layout->dtype));
        *are_contiguous = *are_contiguous && tl_is_contiguous(layout);
        is_first = false;
    }
    return TL_OK;
}

static tl_memory_format result_format(const tl_layout *input, bool contiguous_parameters) {
    static const tl_memory_format formats[] = {TL_CONTIGUOUS_FORMAT, TL_CHANNELS_LAST,
                                               TL_CHANNELS_LAST_3D};
    for (size_t i = 0; contiguous_parameters && i < TL_COUNT_OF(formats); i++)
        if (tl_is_contiguous_as(input, formats[i])) return formats[i];
    return tl_suggest_memory_format(input);
}

static tl_status plan_batch_norm(tl_call *call) {
    const spelling *at = call->op->data;
    const tl_layout *input = tl_arg_layout(call, INPUT);
    tl_layout *result = tl_plan_result(call, 0);
    if (tl_numel(input) == 0 && call->result_count == 1)
        return tl_layout_like(input, TL_PRESERVE_FORMAT, result, call->err);
    TL_REQUIRE(call, input->rank >= 2, "expected an input with at least 2 dimensions");
    TL_NEW_PLAN(call, batch_norm_plan, plan);
    *plan = (batch_norm_plan){.channels = input->sizes[1],
                              .training = at->training && tl_arg_bool(call, at->training)};
    TL_REQUIRE(call, tl_numel(input) > 0 || !plan->training,
               "the input must have at least one element");
    if (!tl_dtype_is_float(input->dtype)) return tl_raise_for_dtype(call, input->dtype);
    tl_dtype dtype = input->dtype;
    bool are_contiguous = true;
    TL_TRY(check_parameters(call, plan, &dtype, &are_contiguous));
    tl_memory_format format = result_format(input, are_contiguous);
    TL_TRY(tl_layout_like(input, format, result, call->err));
    int64_t pixels = tl_size_product(input, 2, input->rank);
    plan->inner = format == TL_CONTIGUOUS_FORMAT ? pixels : 1;
    plan->outer = input->sizes[0] * (format == TL_CONTIGUOUS_FORMAT ? 1 : pixels);
    int64_t saved = plan->training ? plan->channels : 0;
    for (int i = 1; i < call->result_count; i++)
        tl_contiguous_layout(tl_plan_result(call, i), dtype, 1, &saved);
    return TL_OK;
}

typedef struct batch_norm_job {
    const batch_norm_plan *plan;
    bool is_double;
    const void *in;
    void *out;
    double *means, *variances;
    void *scales, *shifts; /* in the dtype of `in` */
} batch_norm_job;

static inline double element(const batch_norm_job *job, int64_t i) {
    return job->is_double ? ((const double *)job->in)[i] : ((const float *)job->in)[i];
}

static void measure_channels(void *context, int64_t begin, int64_t end) {
    const batch_norm_job *job = context;
    const batch_norm_plan *plan = job->plan;
    for (int pass = 0; pass < 2; pass++) {
        double *totals = pass == 0 ? job->means : job->variances;
        for (int64_t c = begin; c < end; c++) totals[c] = 0;
        for (int64_t outer = 0; outer < plan->outer; outer++) {
            for (int64_t c = begin; c < end; c++) {
                int64_t first = (outer * plan->channels + c) * plan->inner;
                double mean = job->means[c];
                double sum = 0;
                for (int64_t i = first; i < first + plan->inner; i++) {
                    double x = element(job, i);
                    sum += pass == 0 ? x : (x - mean) * (x - mean);
                }
                totals[c] += sum;
            }
        }
        for (int64_t c = begin; c < end; c++) totals[c] /= (double)(plan->outer * plan->inner);
    }
}

/* A line is one pixel's channels, or one channel's plane. */
static void normalize_lines(void *context, int64_t begin, int64_t end) {
    const batch_norm_job *job = context;
    int64_t channels = job->plan->channels;
    int64_t inner = job->plan->inner;
    int64_t length = inner == 1 ? channels : inner;
    if (job->is_double) {
        for (int64_t line = begin; line < end; line++) {
            for (int64_t i = 0; i < length; i++) {
                int64_t c = inner == 1 ? i : line % channels;
                ((double *)job->out)[line * length + i] =
                    element(job, line * length + i) * ((double *)job->scales)[c] +
                    ((double *)job->shifts)[c];
            }
        }
        return;
    }
    tl_affine affine = {.scale = job->scales, .shift = job->shifts};
    tl_pixels in = {(float *)job->in + begin * length, length};
    tl_pixels out = {(float *)job->out + begin * length, length};
    if (inner == 1) tl_affines()->pixels(&affine, end - begin, channels, in, (tl_pixels){0}, out);
    for (int64_t i = 0; inner > 1 && i < end - begin; i++) {
        int64_t c = (begin + i) % channels;
        tl_affines()->plane(affine.scale[c], affine.shift[c], inner, tl_pixel(in, i),
                            tl_pixel(out, i));
    }
}

static char *entry(const tl_tensor *vector, int64_t c) {
    return vector->data + c * vector->layout.strides[0] * tl_dtype_size(vector->layout.dtype);
}

static double load_entry(const tl_tensor *vector, int64_t c, double absent) {
    return vector ? tl_load_as_float(vector->layout.dtype, entry(vector, c)) : absent;
}

static void store_entry(const tl_tensor *vector, int64_t c, double value) {
    tl_store_number(vector->layout.dtype, entry(vector, c), tl_float(value));
}

static tl_status update_running_statistics(tl_call *call, const batch_norm_job *job) {
    const tl_tensor *means = running(call, 0);
    const tl_tensor *variances = running(call, 1);
    if (!means) return TL_OK;
    TL_TRY(tl_begin_write(means, call->err));
    TL_TRY(tl_begin_write(variances, call->err));
    double momentum = tl_arg_float(call, ((const spelling *)call->op->data)->momentum);
    double count = (double)(job->plan->outer * job->plan->inner);
    for (int64_t c = 0; c < job->plan->channels; c++) {
        double unbiased = job->variances[c] * count / (count - 1);
        store_entry(means, c, momentum * job->means[c] + (1 - momentum) * load_entry(means, c, 0));
        store_entry(variances, c,
                    momentum * unbiased + (1 - momentum) * load_entry(variances, c, 0));
    }
    return TL_OK;
}

static void set_factors(tl_call *call, const batch_norm_job *job) {
    bool training = job->plan->training;
    double eps = tl_arg_float(call, ((const spelling *)call->op->data)->momentum + 1);
    for (int64_t c = 0; c < job->plan->channels; c++) {
        double mean = training ? job->means[c] : load_entry(running(call, 0), c, 0);
        double variance = training ? job->variances[c] : load_entry(running(call, 1), c, 0);
        double inverse = training && variance == 0 && eps == 0 ? 0 : 1 / sqrt(variance + eps);
        double scale = inverse * load_entry(tl_arg_tensor(call, WEIGHT), c, 1);
        if (!job->is_double) scale = (float)scale;
        double shift = load_entry(tl_arg_tensor(call, BIAS), c, 0) - mean * scale;
        if (job->is_double) {
            ((double *)job->scales)[c] = scale;
            ((double *)job->shifts)[c] = shift;
        } else {
            ((float *)job->scales)[c] = (float)scale;
            ((float *)job->shifts)[c] = (float)shift;
        }
        if (training && call->result_count > 1) {
            store_entry(tl_result_tensor(call, 1), c, mean);
            store_entry(tl_result_tensor(call, 2), c, inverse);
        }
    }
}

static tl_status run_batch_norm(tl_call *call) {
    const batch_norm_plan *plan = call->plan;
    tl_tensor *result = tl_result_tensor(call, 0);
    int64_t count = tl_numel(&result->layout);
    if (count == 0) return TL_OK;
    tl_staged in = {.layout = result->layout};
    in.layout.dtype = tl_dtype_computed(in.layout.dtype);
    tl_staged out = in;
    TL_TRY(tl_stage_input(call, tl_arg_tensor(call, INPUT), &in));
    TL_TRY(tl_stage_result(call, result, &out));
    double *room = tl_scratch(call, plan->channels, 4 * sizeof(double));
    if (!room) return TL_ERR_MEMORY;
    batch_norm_job job = {plan,
                          in.layout.dtype == TL_FLOAT64,
                          in.data,
                          out.data,
                          room,
                          room + plan->channels,
                          room + 2 * plan->channels,
                          room + 3 * plan->channels};
    if (plan->training) {
        tl_parallel_for(plan->channels, ELEMENTS_PER_THREAD / (count / plan->channels) + 16,
                        measure_channels, &job);
        TL_TRY(update_running_statistics(call, &job));
    }
    set_factors(call, &job);
    int64_t length = plan->inner == 1 ? plan->channels : plan->inner;
    tl_parallel_for(count / length, ELEMENTS_PER_THREAD / length + 1, normalize_lines, &job);
    tl_commit_result(result, &out);
    return TL_OK;
}

/* The forms with a fourth result, which only other devices fill. */
static tl_status run_with_reserve(tl_call *call) {
    const tl_value *args = call->args;
    tl_value results = TL_DO(call, "native_batch_norm", args[0], args[1], args[2], args[3], args[4],
                             tl_bool(call->op->variant), args[5], args[6]);
    tl_layout reserve;
    tl_contiguous_layout(&reserve, TL_UINT8, 1, (const int64_t[]){0});
    return tl_return_items(call,
                           TL_TUPLE(call, tl_item(call, results, 0), tl_item(call, results, 1),
                                    tl_item(call, results, 2), tl_make_tensor(call, &reserve)));
}

#define HEAD "(Tensor input, Tensor? weight, Tensor? bias, "
#define OPTIONAL "Tensor? running_mean, Tensor? running_var, "
#define WRITTEN "Tensor(a!) running_mean, Tensor(b!) running_var, "
#define TAIL "float momentum, float eps) -> (Tensor, Tensor, Tensor"

static const tl_op rows[] = {
    {TL_PLANNED("aten::batch_norm" HEAD OPTIONAL
                "bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor",
                TL_MAY_WRITE, plan_batch_norm, run_batch_norm),
     .data = &usual, TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .traits = TL_SUITS_IMAGES)},
    {TL_PLANNED("aten::native_batch_norm" HEAD OPTIONAL "bool training, " TAIL ")", TL_MAY_WRITE,
                plan_batch_norm, run_batch_norm),
     .data = &usual},
    {TL_PLANNED("aten::_native_batch_norm_legit" HEAD WRITTEN "bool training, " TAIL ")", TL_PURE,
                plan_batch_norm, run_batch_norm),
     .data = &usual},
    {TL_PLANNED("aten::_native_batch_norm_legit.no_stats" HEAD "bool training, " TAIL ")", TL_PURE,
                plan_batch_norm, run_batch_norm),
     .data = &without_statistics},
    {TL_PLANNED("aten::_native_batch_norm_legit_no_training" HEAD
                "Tensor running_mean, Tensor running_var, " TAIL ")",
                TL_PURE, plan_batch_norm, run_batch_norm),
     .data = &without_training},
    {TL_DIRECT("aten::_batch_norm_no_update" HEAD OPTIONAL TAIL ", Tensor)", TL_PURE,
               run_with_reserve)},
    {TL_DIRECT("aten::_batch_norm_with_update" HEAD WRITTEN TAIL ", Tensor)", TL_PURE,
               run_with_reserve),
     .variant = true},
};
TL_OPERATORS(batch_norm, rows);
