/* Normalisation over groups of channels: group_norm and instance_norm. */
#include <math.h>

#include "dispatch/compose.h"
#include "kernels/columns.h"
#include "ops/reduction/normalization.h"

/* Where a row's schema has its arguments. The bias follows the weight. */
typedef struct argument_places {
    int groups, weight, eps;
} argument_places;
static const argument_places PLAIN = {1, 2, 4}, NATIVE = {6, 1, 7};

typedef struct group_plan {
    int64_t batch, channels, groups, group_size, positions;
    bool channels_last; /* float32 arrays that are used in that order, where they lie */
} group_plan;

typedef struct group_job {
    group_plan plan;
    tl_normalization arrays;
    /* For channels-last, an item for each channel of each sample. */
    tl_moments *moments;
    float *centers, *factors, *shifts;
} group_job;

/* Records a set's statistics, and returns its scale. */
static float finish_set(const group_job *job, int64_t set, tl_moments moments) {
    double length = (double)(job->plan.group_size * job->plan.positions);
    float scale = (float)(1 / sqrt(moments.squares / length + job->arrays.eps));
    if (job->arrays.means) ((float *)job->arrays.means)[set] = (float)moments.mean;
    if (job->arrays.scales) ((float *)job->arrays.scales)[set] = scale;
    return scale;
}

static float parameter_or(const void *parameters, int64_t channel, float absent) {
    return parameters ? ((const float *)parameters)[channel] : absent;
}

static void normalize_float_sets(void *context, int64_t begin, int64_t end) {
    const group_job *job = context;
    int64_t positions = job->plan.positions, size = job->plan.group_size;
    for (int64_t set = begin; set < end; set++) {
        const float *in = (const float *)job->arrays.in + set * size * positions;
        float *out = (float *)job->arrays.out + set * size * positions;
        tl_moments moments = tl_rows()->moments(in, size * positions);
        float scale = finish_set(job, set, moments);
        for (int64_t k = 0, channel = set % job->plan.groups * size; k < size; k++, channel++)
            tl_rows()->rescale(out + k * positions, in + k * positions, positions,
                               (float)moments.mean,
                               scale * parameter_or(job->arrays.weight, channel, 1),
                               parameter_or(job->arrays.bias, channel, 0));
    }
}

static void normalize_double_sets(void *context, int64_t begin, int64_t end) {
    const group_job *job = context;
    const group_plan *plan = &job->plan;
    for (int64_t set = begin; set < end; set++)
        tl_normalize_doubles(&job->arrays, set, plan->group_size * plan->positions, true,
                             set % plan->groups * plan->group_size, plan->positions);
}

static void measure_channels(void *context, int64_t begin, int64_t end) {
    const group_job *job = context;
    tl_lines lines = {.length = job->plan.positions, .inner = job->plan.channels};
    while (begin < end) {
        tl_column_block block = tl_column_block_at(job->arrays.in, lines, begin, end);
        tl_columns()->moments(&block, job->moments + begin);
        begin += block.width;
    }
}

static void pool_channels(const group_job *job, int64_t set) {
    int64_t size = job->plan.group_size, first = set * size;
    const tl_moments *channels = job->moments + first;
    tl_moments pooled = {0, 0};
    for (int64_t k = 0; k < size; k++) pooled.mean += channels[k].mean;
    pooled.mean /= (double)size;
    for (int64_t k = 0; k < size; k++) {
        double offset = channels[k].mean - pooled.mean;
        pooled.squares += channels[k].squares + offset * offset * (double)job->plan.positions;
    }
    float scale = finish_set(job, set, pooled);
    for (int64_t k = first; k < first + size; k++) {
        job->centers[k] = (float)pooled.mean;
        job->factors[k] = scale * parameter_or(job->arrays.weight, k % job->plan.channels, 1);
        job->shifts[k] = parameter_or(job->arrays.bias, k % job->plan.channels, 0);
    }
}

static void rescale_pixels(void *context, int64_t begin, int64_t end) {
    const group_job *job = context;
    int64_t channels = job->plan.channels;
    for (int64_t count; begin < end; begin += count) {
        int64_t sample = begin / job->plan.positions, first = sample * channels;
        count = TL_MIN(end, (sample + 1) * job->plan.positions) - begin;
        tl_rows()->rescale_each((float *)job->arrays.out + begin * channels,
                                (const float *)job->arrays.in + begin * channels, channels, count,
                                job->centers + first, job->factors + first, job->shifts + first);
    }
}

static tl_status normalize_channels_last(tl_call *call, group_job *job) {
    const group_plan *plan = &job->plan;
    int64_t count = plan->batch * plan->channels;
    job->moments = tl_scratch(call, count, sizeof(tl_moments));
    job->centers = tl_scratch(call, count, 3 * sizeof(float));
    if (!job->moments || !job->centers) return TL_ERR_MEMORY;
    job->factors = job->centers + count;
    job->shifts = job->factors + count;
    job->arrays.in = tl_arg_tensor(call, 0)->data;
    job->arrays.out = tl_result_tensor(call, 0)->data;
    tl_for_lines(count, plan->positions, TL_MAX(TL_NORMALIZATION_GRAIN, 32 * plan->positions),
                 measure_channels, job);
    for (int64_t set = 0; set < plan->batch * plan->groups; set++) pool_channels(job, set);
    tl_for_lines(plan->batch * plan->positions, plan->channels, TL_NORMALIZATION_GRAIN,
                 rescale_pixels, job);
    return TL_OK;
}

static tl_status plan_group_norm(tl_call *call) {
    const argument_places *places = call->op->data;
    const tl_layout *input = tl_arg_layout(call, 0);
    const tl_tensor *weight = tl_arg_tensor(call, places->weight);
    const tl_tensor *bias = tl_arg_tensor(call, places->weight + 1);
    TL_REQUIRE(call, input->rank >= 2, "expected at least 2 dimensions");
    TL_NEW_PLAN(call, group_plan, plan);
    *plan = (group_plan){.batch = input->sizes[0],
                         .channels = input->sizes[1],
                         .groups = tl_arg_int(call, places->groups),
                         .positions = tl_size_product(input, 2, input->rank)};
    TL_REQUIRE(call, plan->groups > 0 && plan->channels % plan->groups == 0,
               "expected the channels to be divisible by a positive num_groups");
    plan->group_size = plan->channels / plan->groups;
    TL_REQUIRE(call,
               places == &PLAIN ||
                   (tl_arg_int(call, 3) == plan->batch && tl_arg_int(call, 4) == plan->channels &&
                    tl_arg_int(call, 5) == plan->positions),
               "N, C and HxW do not describe the input");
    for (int k = 0; k < 2; k++) {
        const tl_tensor *parameter = k ? bias : weight;
        TL_REQUIRE(call,
                   !parameter || (parameter->layout.rank == 1 &&
                                  parameter->layout.sizes[0] == plan->channels),
                   "expected %s to be a vector with an item for each channel",
                   k ? "bias" : "weight");
    }
    tl_dtype statistics;
    TL_TRY(tl_check_normalized_dtypes(call, weight, bias, &statistics));
    tl_memory_format format = tl_suggest_memory_format(input);
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, input);
    TL_TRY(tl_set_memory_format(result, format, call->err));
    plan->channels_last = input->dtype == TL_FLOAT32 && format != TL_CONTIGUOUS_FORMAT &&
                          tl_is_contiguous_as(input, format) && tl_numel(input) > 0;
    for (int i = 1; i < call->result_count; i++)
        tl_contiguous_layout(tl_plan_result(call, i), statistics, 2,
                             (int64_t[]){plan->batch, plan->groups});
    return TL_OK;
}

static tl_status run_group_norm(tl_call *call) {
    const argument_places *places = call->op->data;
    group_job job = {.plan = *(group_plan *)call->plan,
                     .arrays.eps = tl_arg_float(call, places->eps)};
    tl_dtype dtype = tl_dtype_computed(tl_arg_layout(call, 0)->dtype);
    TL_TRY(tl_prepare_normalization(call, dtype, tl_arg_tensor(call, places->weight),
                                    tl_arg_tensor(call, places->weight + 1), &job.arrays));
    if (job.plan.channels_last) return normalize_channels_last(call, &job);
    int64_t sets = tl_wrapping_mul(job.plan.batch, job.plan.groups);
    if (tl_numel(tl_arg_layout(call, 0)) == 0) {
        tl_describe_empty_sets(&job.arrays, dtype, sets);
        return TL_OK;
    }
    TL_TRY(tl_contiguous_operands(call, dtype, &job.arrays.in, &job.arrays.out));
    tl_for_lines(sets, job.plan.group_size * job.plan.positions, TL_NORMALIZATION_GRAIN,
                 dtype == TL_FLOAT64 ? normalize_double_sets : normalize_float_sets, &job);
    return TL_OK;
}

/* Moves a running statistic towards the mean over the batch of `observed`. */
static void update_running(tl_call *call, tl_value running, tl_value observed, double momentum) {
    if (tl_is_none(running)) return;
    tl_value kept = TL_DO(call, "mul.Scalar", running, tl_float(1 - momentum));
    tl_value news = TL_DO(call, "mean.dim", observed, TL_INTS(call, 0));
    TL_DO(call, "copy_", running, TL_DO(call, "add.Tensor", kept, news, tl_float(momentum)));
}

static tl_status run_instance_norm(tl_call *call) {
    const tl_value *args = call->args;
    const tl_layout *layout = tl_arg_layout(call, 0);
    tl_value weight = args[1], bias = args[2], mean = args[3], variance = args[4], eps = args[7];
    TL_REQUIRE(call, layout->rank >= 2, "expected at least 2 dimensions");
    tl_value input = TL_DO(call, "contiguous", args[0]);
    if (!tl_arg_bool(call, 5))
        return tl_return(call, TL_DO(call, "batch_norm", input, weight, bias, mean, variance,
                                     tl_bool(false), args[6], eps, args[8]));
    /* With three dims, no strides can be taken for channels-last. */
    tl_value planes = TL_DO(call, "view", input,
                            TL_INTS(call, layout->sizes[0], layout->sizes[1],
                                    tl_size_product(layout, 2, layout->rank)));
    tl_value result =
        TL_DO(call, "group_norm", planes, tl_int(TL_MAX(layout->sizes[1], 1)), weight, bias, eps);
    if (!tl_is_none(mean) || !tl_is_none(variance)) {
        tl_value moments = TL_DO(call, "var_mean.dim", planes, TL_INTS(call, 2));
        update_running(call, mean, tl_item(call, moments, 1), tl_arg_float(call, 6));
        update_running(call, variance, tl_item(call, moments, 0), tl_arg_float(call, 6));
    }
    return tl_return(call,
                     TL_DO(call, "view", result, tl_make_ints(call, layout->sizes, layout->rank)));
}

static const tl_op rows[] = {
    {TL_PLANNED(
         "aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, bool cudnn_enabled=True) -> Tensor",
         TL_PURE, plan_group_norm, run_group_norm),
     .data = &PLAIN, TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .traits = TL_SUITS_IMAGES)},
    {TL_PLANNED(
         "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)",
         TL_PURE, plan_group_norm, run_group_norm),
     .data = &NATIVE},
    {TL_DIRECT(
         "aten::instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> Tensor",
         TL_MAY_WRITE, run_instance_norm),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
};
TL_OPERATORS(group_norm, rows);
