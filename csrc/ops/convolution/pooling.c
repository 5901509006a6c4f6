/* Maximum and average pooling: sliding, adaptive and fractional. */
#include "ops/convolution/pooling.h"

#include <math.h>

#include "base/threads.h"
#include "ops/convolution/images.h"

/* A row's variant is its number of spatial dims and these. */
enum { DIMS = 3, AVERAGES = 4, GIVES_INDICES = 8, CHECKS_EVEN_GLOBAL = 16 };
enum { READS_PER_THREAD = 1 << 15 };

typedef struct pooling_plan {
    tl_pooling pooling;
    int dims;
    bool fractional;
    int64_t planes; /* images times channels */
} pooling_plan;

static tl_status finish_plan(tl_call *call, pooling_plan *plan, bool channels_last) {
    const tl_layout *input = tl_arg_layout(call, 0);
    plan->planes = tl_size_product(input, 0, input->rank - plan->dims);
    for (int i = 0; i < call->result_count; i++) {
        tl_layout *result = tl_plan_result(call, i);
        tl_layout_assign(result, input);
        if (i == 1) result->dtype = TL_INT64;
        tl_set_image_result(result, plan->dims, &plan->pooling.window, channels_last);
    }
    if (call->result_count == 1) tl_plan_any_destination(call);
    return TL_OK;
}

tl_status tl_read_sliding_pooling(tl_call *call, int dims, tl_pooling *pooling) {
    int64_t sizes[TL_AXES];
    int64_t strides[TL_AXES];
    int64_t padding[TL_AXES];
    int64_t dilation[TL_AXES] = {1, 1, 1};
    TL_TRY(tl_arg_window_ints(call, 1, dims, "kernel_size", 1, sizes));
    TL_TRY(
        tl_arg_window_ints(call, tl_arg_list(call, 2)->count ? 2 : 1, dims, "stride", 1, strides));
    TL_TRY(tl_arg_window_ints(call, 3, dims, "padding", 0, padding));
    if (!pooling->averages) TL_TRY(tl_arg_window_ints(call, 4, dims, "dilation", 1, dilation));
    tl_window_over(&pooling->window, tl_arg_layout(call, 0), dims);
    for (int d = 0; d < dims; d++) {
        tl_axis *axis = tl_window_axis(&pooling->window, dims, d);
        *axis = (tl_axis){axis->in, 0, sizes[d], strides[d], padding[d], dilation[d]};
        TL_REQUIRE(call, axis->padding <= axis->size / 2,
                   "padding should be at most half of the kernel size");
        TL_TRY(tl_count_windows(call, axis, tl_arg_bool(call, pooling->averages ? 4 : 5)));
        bool must_fit = pooling->averages && dims == 3;
        TL_REQUIRE(call, axis->out > 0 && !(must_fit && axis->in < axis->size),
                   "the input is too small for a kernel of size %s",
                   tl_format_ints(sizes, dims).text);
    }
    if (pooling->averages) pooling->counts_padding = tl_arg_bool(call, 5);
    if (pooling->averages && dims > 1 && tl_has_arg(call, 6)) {
        pooling->divisor = tl_arg_int(call, 6);
        TL_REQUIRE(call, pooling->divisor != 0, "divisor must be not zero");
    }
    return TL_OK;
}

static bool slides_over(tl_dtype dtype, int variant) {
    int dims = variant & DIMS;
    if (variant & AVERAGES)
        return dtype == TL_INT64 ||
               (tl_dtype_is_float(dtype) && !(dims == 3 && tl_dtype_is_half(dtype)));
    return tl_dtype_is_float(dtype) ||
           (tl_dtype_is_integer(dtype) && !tl_dtype_is_wide_unsigned(dtype) && variant != 1);
}

static bool slides_channels_last(const tl_layout *input, int variant) {
    int dims = variant & DIMS;
    if (variant == 1 || variant == (3 | AVERAGES)) return false;
    if (dims < 3 || input->rank == 5) return tl_suggests_channels_last(input, dims);
    tl_layout pixels;
    tl_layout_assign(&pixels, input);
    tl_set_pixel_strides(&pixels, 0, input->sizes[0]);
    return !tl_is_contiguous(input) && tl_addresses_alike(input, &pixels);
}

static tl_status plan_sliding(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    int variant = call->op->variant;
    int dims = variant & DIMS;
    TL_NEW_PLAN(call, pooling_plan, plan);
    *plan = (pooling_plan){.dims = dims, .pooling.averages = variant & AVERAGES};
    TL_TRY(tl_check_image(call, input, dims, input->rank - dims - 1));
    TL_TRY(tl_read_sliding_pooling(call, dims, &plan->pooling));
    if (!slides_over(input->dtype, variant)) return tl_raise_for_dtype(call, input->dtype);
    return finish_plan(call, plan, slides_channels_last(input, variant));
}

static tl_status read_output_size(tl_call *call, int i, int dims, int64_t *sizes) {
    TL_REQUIRE(call, tl_arg_list(call, i)->count == dims, "output_size must have %d elements",
               dims);
    return tl_arg_window_ints(call, i, dims, "output_size", 0, sizes);
}

tl_status tl_read_adaptive_pooling(tl_call *call, int dims, tl_pooling *pooling) {
    int64_t sizes[TL_AXES];
    TL_TRY(read_output_size(call, 1, dims, sizes));
    tl_window_over(&pooling->window, tl_arg_layout(call, 0), dims);
    for (int d = 0; d < dims; d++) {
        tl_axis *axis = tl_window_axis(&pooling->window, dims, d);
        int64_t product;
        TL_REQUIRE(call, tl_checked_mul(axis->in, sizes[d], &product), "the sizes overflow");
        axis->out = sizes[d];
    }
    return TL_OK;
}

static tl_status plan_adaptive(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    int variant = call->op->variant;
    int dims = variant & DIMS;
    bool averages = variant & AVERAGES;
    int64_t sizes[TL_AXES];
    TL_TRY(read_output_size(call, 1, dims, sizes));
    /* PyTorch takes a mean then, which accepts more. */
    bool is_mean = averages && !(variant & CHECKS_EVEN_GLOBAL) && input->rank >= dims;
    for (int d = 0; d < dims; d++) is_mean = is_mean && sizes[d] == 1;
    if (!is_mean)
        TL_TRY(tl_check_image(call, input, dims, averages && dims < 3 ? input->rank - dims : 1));
    if (is_mean && tl_dtype_is_complex(input->dtype))
        return tl_refuse(call, "pooling complex tensors is not supported");
    TL_NEW_PLAN(call, pooling_plan, plan);
    *plan = (pooling_plan){.dims = dims, .pooling = {.averages = averages, .adaptive = true}};
    TL_TRY(tl_read_adaptive_pooling(call, dims, &plan->pooling));
    bool is_empty = false;
    for (int d = 0; d < dims; d++) is_empty = is_empty || sizes[d] == 0;
    if (!tl_dtype_is_float(input->dtype) && !(is_empty && averages && dims < 3))
        return tl_raise_for_dtype(call, input->dtype);
    return finish_plan(call, plan, (dims < 3 || is_mean) && tl_suggests_channels_last(input, dims));
}

static tl_status plan_fractional(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    const tl_layout *samples = tl_arg_layout(call, 3);
    int dims = call->op->variant & DIMS;
    int64_t kernel[TL_AXES];
    int64_t sizes[TL_AXES];
    TL_REQUIRE(call, tl_arg_list(call, 1)->count == dims, "kernel_size must have %d elements",
               dims);
    TL_TRY(tl_arg_window_ints(call, 1, dims, "kernel_size", 1, kernel));
    TL_TRY(read_output_size(call, 2, dims, sizes));
    TL_TRY(tl_check_image(call, input, dims, 1));
    if (!tl_dtype_is_float(input->dtype)) return tl_raise_for_dtype(call, input->dtype);
    int64_t images = tl_size_product(input, 0, input->rank - dims - 1);
    TL_REQUIRE(
        call,
        samples->dtype == input->dtype && samples->rank == 3 && samples->sizes[0] >= images &&
            samples->sizes[1] == input->sizes[input->rank - dims - 1] && samples->sizes[2] == dims,
        "random_samples must have the input's dtype and the size [batch, channels, %d]", dims);
    TL_NEW_PLAN(call, pooling_plan, plan);
    *plan = (pooling_plan){.dims = dims, .fractional = true};
    tl_window_over(&plan->pooling.window, input, dims);
    for (int d = 0; d < dims; d++) {
        tl_axis *axis = tl_window_axis(&plan->pooling.window, dims, d);
        axis->size = kernel[d];
        axis->out = sizes[d];
        TL_REQUIRE(call, axis->out + axis->size - 1 <= axis->in - (dims == 3),
                   "the input is too small for this kernel_size and output_size");
    }
    return finish_plan(call, plan, false);
}

/* One plane at a time, in float64 or int64: for what no kernel takes. */

typedef union number {
    double real;
    int64_t integer;
} number;

typedef struct plane_job {
    const pooling_plan *plan;
    tl_dtype dtype; /* before it was widened */
    const number *in;
    number *out;
    int64_t *indices;      /* may be NULL */
    const double *samples; /* of fractional pooling */
} plane_job;

static double rounded(tl_dtype dtype, double x) {
    tl_element element;
    tl_store_number(dtype, &element, tl_float(x));
    return tl_load_as_float(dtype, &element);
}

/* Where a window starts depends on how each step rounds in the input's dtype. */
static tl_span fractional_span(const plane_job *job, int64_t plane, int axis_index,
                               int64_t output) {
    const tl_axis *axis = &job->plan->pooling.window.axes[axis_index];
    int dims = job->plan->dims;
    tl_dtype dtype = job->dtype;
    int64_t last = axis->in - axis->size;
    int64_t begin = last;
    if (output < axis->out - 1) {
        double sample =
            job->samples[plane * dims + (dims == 2 ? TL_WIDTH - axis_index : axis_index)];
        double step =
            rounded(dtype, rounded(dtype, (double)last) / rounded(dtype, (double)(axis->out - 1)));
        double position = rounded(dtype, rounded(dtype, (double)output + sample) * step);
        begin = tl_wrapping_sub(tl_truncate_to_int(position),
                                tl_truncate_to_int(rounded(dtype, sample * step)));
        begin = TL_MAX(0, TL_MIN(begin, last));
    }
    return (tl_span){begin, begin + axis->size, 1, axis->size};
}

static int64_t lowest_integer(tl_dtype dtype) {
    return dtype == TL_UINT8 ? 0 : (int64_t)(UINT64_MAX << (8 * tl_dtype_size(dtype) - 1));
}

static void pool_window(const plane_job *job, const number *in, const tl_span *spans, int64_t to) {
    const tl_pooling *pooling = &job->plan->pooling;
    int64_t height = pooling->window.axes[TL_HEIGHT].in;
    int64_t width = pooling->window.axes[TL_WIDTH].in;
    bool is_integer = tl_dtype_is_integer(job->dtype);
    number pooled = {.integer = 0};
    if (!pooling->averages && !is_integer) pooled.real = -INFINITY;
    else if (!pooling->averages) pooled.integer = lowest_integer(job->dtype);
    int64_t index = (spans[0].begin * height + spans[1].begin) * width + spans[2].begin;
    for (int64_t z = spans[0].begin; z < spans[0].end; z += spans[0].stride) {
        for (int64_t y = spans[1].begin; y < spans[1].end; y += spans[1].stride) {
            for (int64_t x = spans[2].begin; x < spans[2].end; x += spans[2].stride) {
                int64_t at = (z * height + y) * width + x;
                number value = in[at];
                if (pooling->averages && is_integer) {
                    pooled.integer = tl_wrapping_add(pooled.integer, value.integer);
                } else if (pooling->averages) {
                    pooled.real += value.real;
                } else if (is_integer ? value.integer > pooled.integer
                                      : value.real > pooled.real || isnan(value.real)) {
                    pooled = value;
                    index = at;
                }
            }
        }
    }
    if (pooling->averages) {
        int64_t divisor = tl_pooling_divisor(pooling, spans);
        if (!is_integer) pooled.real /= (double)divisor;
        else if (divisor == -1) pooled.integer = tl_wrapping_sub(0, pooled.integer);
        else if (divisor != 0) pooled.integer /= divisor;
    }
    job->out[to] = pooled;
    if (job->indices) job->indices[to] = index;
}

static tl_span span_of(const plane_job *job, int64_t plane, int axis, int64_t output) {
    return job->plan->fractional ? fractional_span(job, plane, axis, output)
                                 : tl_pooling_span(&job->plan->pooling, axis, output);
}

static void pool_planes(void *context, int64_t begin, int64_t end) {
    enum { ROWS_PER_POLL = 8 };
    const plane_job *job = context;
    const tl_window *window = &job->plan->pooling.window;
    int64_t to = begin * tl_output_pixels(window);
    tl_span spans[TL_AXES];
    for (int64_t plane = begin; plane < end; plane++) {
        for (int64_t z = 0; z < window->axes[TL_DEPTH].out; z++) {
            spans[TL_DEPTH] = span_of(job, plane, TL_DEPTH, z);
            for (int64_t y = 0; y < window->axes[TL_HEIGHT].out; y++) {
                if (y % ROWS_PER_POLL == ROWS_PER_POLL - 1 && tl_should_stop()) return;
                spans[TL_HEIGHT] = span_of(job, plane, TL_HEIGHT, y);
                for (int64_t x = 0; x < window->axes[TL_WIDTH].out; x++) {
                    spans[TL_WIDTH] = span_of(job, plane, TL_WIDTH, x);
                    pool_window(job, job->in + plane * tl_input_pixels(window), spans, to++);
                }
            }
        }
    }
}

static int64_t grain_for(int64_t reads_each) {
    return READS_PER_THREAD / TL_MAX(reads_each, 1) + 1;
}

static tl_status run_by_planes(tl_call *call) {
    const pooling_plan *plan = call->plan;
    const tl_tensor *input = tl_arg_tensor(call, 0);
    const tl_tensor *samples = plan->fractional ? tl_arg_tensor(call, 3) : NULL;
    tl_tensor *result;
    tl_tensor *indices = NULL;
    plane_job job = {.plan = plan, .dtype = input->layout.dtype};
    tl_dtype wide = tl_dtype_is_integer(job.dtype) ? TL_INT64 : TL_FLOAT64;
    TL_TRY(tl_contiguous_as(call, input, wide, &input));
    TL_TRY(tl_contiguous_as(call, samples, TL_FLOAT64, &samples));
    TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 0), wide, &result));
    if (call->result_count == 2)
        TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 1), TL_INT64, &indices));
    job.in = (const number *)input->data;
    job.out = (number *)result->data;
    job.indices = indices ? (int64_t *)indices->data : NULL;
    job.samples = samples ? (const double *)samples->data : NULL;
    tl_stoppable_for(plan->planes, grain_for(tl_input_pixels(&plan->pooling.window)), pool_planes,
                     &job);
    return TL_OK;
}

/* On the vector kernels. */

static const tl_pooling_kernels *kernels_for(tl_dtype dtype) {
    return dtype == TL_FLOAT32 ? tl_pooling_float() : tl_pooling_double();
}

/* For each of so many parts of the result. What overlapping windows read again is in the cache,
 * and costs about an eighth. */
static int64_t reads_for_each(const tl_call *call, int64_t parts) {
    const pooling_plan *plan = call->plan;
    const tl_window *window = &plan->pooling.window;
    double reads = (double)plan->planes * (double)tl_output_pixels(window) / 8;
    for (const tl_axis *axis = window->axes; axis < window->axes + TL_AXES; axis++)
        reads *= (double)TL_MIN(axis->size, axis->in);
    reads = fmax(reads, (double)tl_numel(tl_arg_layout(call, 0)));
    return (int64_t)fmin(reads / (double)parts, INT32_MAX);
}

static tl_status run_on_planes(tl_call *call, tl_dtype dtype, tl_pool_job *job) {
    const pooling_plan *plan = call->plan;
    const tl_window *window = &plan->pooling.window;
    const tl_tensor *input;
    tl_tensor *result;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 0), dtype, &input));
    TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 0), dtype, &result));
    job->in = input->data;
    job->out = result->data;
    job->channels = plan->planes;
    if (call->result_count == 2) {
        TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 1), TL_INT64, &result));
        job->indices = (int64_t *)result->data;
    }
    int64_t rows = plan->planes * window->axes[TL_DEPTH].out * window->axes[TL_HEIGHT].out;
    const tl_pooling_kernels *kernels = kernels_for(dtype);
    tl_stoppable_for(rows, grain_for(reads_for_each(call, rows) / 4),
                     plan->pooling.adaptive ? kernels->means : kernels->by_rows, job);
    return TL_OK;
}

/* Gives the pitch. */
static int64_t lay_out_pixels(const tl_layout *image, int channel_dim, tl_dtype dtype,
                              bool is_dense, tl_layout *pixels) {
    if (dtype == TL_FLOAT32 && !is_dense) return tl_pixel_layout(image, channel_dim, pixels);
    tl_layout_assign(pixels, image);
    pixels->dtype = dtype;
    tl_set_pixel_strides(pixels, channel_dim, image->sizes[channel_dim]);
    return image->sizes[channel_dim];
}

static tl_status run_on_pixels(tl_call *call, tl_dtype dtype, int channel_dim, tl_pool_job *job) {
    const tl_tensor *input = tl_arg_tensor(call, 0);
    tl_staged in, out[2];
    job->channels = input->layout.sizes[channel_dim];
    job->in_pitch = lay_out_pixels(&input->layout, channel_dim, dtype, false, &in.layout);
    TL_TRY(tl_stage_input(call, input, &in));
    job->in = in.data;
    for (int i = 0; i < call->result_count; i++) {
        const tl_tensor *result = tl_result_tensor(call, i);
        job->out_pitch = lay_out_pixels(&result->layout, channel_dim, i ? TL_INT64 : dtype,
                                        call->result_count == 2, &out[i].layout);
        TL_TRY(tl_stage_result(call, result, &out[i]));
        if (i) job->indices = out[i].data;
        else job->out = out[i].data;
    }
    int64_t pixels = tl_numel(&tl_result_tensor(call, 0)->layout) / job->channels;
    tl_stoppable_for(pixels, grain_for(reads_for_each(call, pixels)), kernels_for(dtype)->by_pixels,
                     job);
    for (int i = 0; i < call->result_count; i++)
        tl_commit_result(tl_result_tensor(call, i), &out[i]);
    return TL_OK;
}

static bool positions_fit(const tl_window *window) {
    enum { MOST_LANES = 16 };
    double positions = 1;
    for (const tl_axis *axis = window->axes; axis < window->axes + TL_AXES; axis++)
        positions *= (double)axis->in + (double)axis->size * (double)axis->dilation;
    return positions + MOST_LANES * (double)window->axes[TL_WIDTH].stride <=
           TL_MOST_POOLED_POSITIONS;
}

/* Whether planes fill vectors better than pixels, counting the cost of reordering either. */
static bool suits_planes(const pooling_plan *plan, const tl_layout *input, int channel_dim) {
    enum { FEW_CHANNELS = 4, SHORTEST_ROW = 12 };
    const tl_window *window = &plan->pooling.window;
    const tl_axis *width = &window->axes[TL_WIDTH];
    int64_t channels = input->sizes[channel_dim];
    bool has_pixels = channels > 1 && input->strides[channel_dim] == 1;
    if (plan->pooling.adaptive)
        return plan->pooling.averages && tl_output_pixels(window) == 1 &&
               tl_input_pixels(window) > 1 && !has_pixels;
    if (!positions_fit(window) || width->size > width->in) return false;
    if (channels <= FEW_CHANNELS && width->out >= 2 * channels)
        return !has_pixels || width->stride <= 2;
    return !has_pixels && width->out >= SHORTEST_ROW && width->stride <= TL_SHUFFLED_STRIDE;
}

static tl_status run_pooling(tl_call *call) {
    const pooling_plan *plan = call->plan;
    const tl_layout *input = tl_arg_layout(call, 0);
    int channel_dim = input->rank - plan->dims - 1;
    if (tl_numel(&tl_result_tensor(call, 0)->layout) == 0) return TL_OK;
    if (plan->fractional || input->dtype == TL_INT64 || channel_dim < 0 || tl_numel(input) == 0 ||
        (call->result_count == 2 && !positions_fit(&plan->pooling.window)))
        return run_by_planes(call);
    /* The other integers are exact in these. */
    tl_dtype dtype =
        input->dtype == TL_FLOAT64 || input->dtype == TL_INT32 ? TL_FLOAT64 : TL_FLOAT32;
    tl_pool_job job = {.pooling = &plan->pooling, .lowest = -INFINITY};
    if (tl_dtype_is_integer(input->dtype)) job.lowest = (double)lowest_integer(input->dtype);
    return suits_planes(plan, input, channel_dim) ? run_on_planes(call, dtype, &job)
                                                  : run_on_pixels(call, dtype, channel_dim, &job);
}

/* Indices are a second result, of another dtype. */
#define POOLS(n, keeps_dtype)                                                                      \
    TL_FACTS(TL_SPATIAL, (keeps_dtype) ? TL_SAME_DTYPE : TL_UNKNOWN_DTYPE,                         \
             .traits = TL_SUITS_IMAGES, .dims = (n))
#define MAX_POOL(n, suffix, results, variant_)                                                     \
    {                                                                                              \
        TL_PLANNED("aten::max_pool" #n "d" suffix "(Tensor self, int[" #n "] kernel_size, int[" #n \
                   "] stride=[], int[" #n "] padding=0, int[" #n                                   \
                   "] dilation=1, bool ceil_mode=False) -> " results,                              \
                   TL_PURE, plan_sliding, run_pooling),                                            \
            .variant = (n) | (variant_), POOLS(n, (variant_) != GIVES_INDICES)                     \
    }
#define AVG_POOL(n, divisor)                                                                       \
    {                                                                                              \
        TL_PLANNED("aten::avg_pool" #n "d(Tensor self, int[" #n "] kernel_size, int[" #n           \
                   "] stride=[], int[" #n                                                          \
                   "] padding=0, bool ceil_mode=False, bool count_include_pad=True" divisor        \
                   ") -> Tensor",                                                                  \
                   TL_PURE, plan_sliding, run_pooling),                                            \
            .variant = (n) | AVERAGES, POOLS(n, true)                                              \
    }
#define ADAPTIVE_POOL(n, name, results, ...)                                                       \
    {                                                                                              \
        TL_PLANNED("aten::" name "_pool" #n "d(Tensor self, int[" #n "] output_size) -> " results, \
                   TL_PURE, plan_adaptive, run_pooling),                                           \
            .variant = (n) | __VA_ARGS__                                                           \
    }
#define MEANS TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .role = TL_ROLE_MEAN, .traits = TL_SUITS_IMAGES)
#define FRACTIONAL_POOL(n)                                                                         \
    {                                                                                              \
        TL_PLANNED("aten::fractional_max_pool" #n "d(Tensor self, int[" #n                         \
                   "] kernel_size, int[" #n                                                        \
                   "] output_size, Tensor random_samples) -> (Tensor, Tensor)",                    \
                   TL_PURE, plan_fractional, run_pooling),                                         \
            .variant = (n)                                                                         \
    }

static const tl_op rows[] = {
    MAX_POOL(1, "", "Tensor", 0),
    MAX_POOL(2, "", "Tensor", 0),
    MAX_POOL(3, "", "Tensor", 0),
    MAX_POOL(1, "_with_indices", "(Tensor, Tensor)", GIVES_INDICES),
    MAX_POOL(2, "_with_indices", "(Tensor, Tensor)", GIVES_INDICES),
    MAX_POOL(3, "_with_indices", "(Tensor, Tensor)", GIVES_INDICES),
    AVG_POOL(1, ""),
    AVG_POOL(2, ", int? divisor_override=None"),
    AVG_POOL(3, ", int? divisor_override=None"),
    ADAPTIVE_POOL(1, "adaptive_avg", "Tensor", AVERAGES, MEANS),
    ADAPTIVE_POOL(2, "adaptive_avg", "Tensor", AVERAGES, MEANS),
    ADAPTIVE_POOL(3, "adaptive_avg", "Tensor", AVERAGES, MEANS),
    ADAPTIVE_POOL(2, "_adaptive_avg", "Tensor", AVERAGES | CHECKS_EVEN_GLOBAL, MEANS),
    ADAPTIVE_POOL(3, "_adaptive_avg", "Tensor", AVERAGES | CHECKS_EVEN_GLOBAL, MEANS),
    ADAPTIVE_POOL(1, "adaptive_max", "(Tensor, Tensor)", 0),
    ADAPTIVE_POOL(2, "adaptive_max", "(Tensor, Tensor)", 0),
    ADAPTIVE_POOL(3, "adaptive_max", "(Tensor, Tensor)", 0),
    FRACTIONAL_POOL(2),
    FRACTIONAL_POOL(3),
};
TL_OPERATORS(pooling, rows);
