/* Reading an image at the points of a grid, and making a grid from an affine map. */
#include "base/threads.h"
#include "kernels/sampling.h"
#include "ops/compose.h"
#include "ops/vision/coordinates.h"

/* Numbered as in PyTorch. */
enum { BILINEAR, NEAREST, BICUBIC };
enum { ZEROS, BORDER, REFLECTION };

enum { THREAD_WORK = 4096, MOST_TAPS = 16, OUTSIDE = -1 };

typedef struct grid_job {
    const tl_tensor *image, *grid;
    tl_tensor *result;
    tl_dtype dtype;
    int dims;
    int64_t mode, padding, points; /* the points of one image */
    bool align_corners;
} grid_job;

static double unnormalise(const grid_job *job, double x, int64_t size) {
    double shifted = tl_rounded(job->dtype, x + 1), extent = (double)(size - job->align_corners);
    return tl_rounded(job->dtype,
                      job->align_corners ? shifted * extent / 2 : fma(shifted, extent / 2, -0.5));
}

static double apply_padding(const grid_job *job, double x, int64_t size) {
    if (job->padding == ZEROS) return x;
    double low = job->align_corners ? 0 : -0.5, span = (double)(size - job->align_corners);
    if (job->padding == REFLECTION && span > 0) {
        double phase = fmod(fabs(x - low), 2 * span);
        x = fmin(phase, 2 * span - phase) + low;
    }
    return fmin(fmax(x, 0), (double)(size - 1));
}

/* Multiplies the taps so far by those along one more dim. */
static void add_axis(const grid_job *job, double normalised, int dim, tl_taps *taps) {
    int64_t size = job->image->layout.sizes[dim],
            stride = tl_size_product(&job->image->layout, dim + 1, job->dims + 2);
    double x = unnormalise(job, normalised, size);
    if (job->mode != BICUBIC) x = apply_padding(job, x, size);
    int width = job->mode == NEAREST ? 1 : job->mode == BILINEAR ? 2 : 4;
    double base = job->mode == NEAREST ? nearbyint(x) : floor(x);
    /* Backwards, since the first group is overwritten. */
    for (int k = width - 1; k >= 0; k--) {
        double step = k - (job->mode == BICUBIC), at = base + step, distance = x - base - step;
        double weight = job->mode == NEAREST    ? 1
                        : job->mode == BILINEAR ? 1 - fabs(distance)
                                                : tl_cubic_weight(distance, TL_CUBIC_SLOPE);
        if (job->mode == BICUBIC) at = apply_padding(job, at, size);
        bool inside = at >= 0 && at < (double)size;
        for (int64_t t = 0; t < taps->count; t++) {
            int64_t offset = taps->offsets[t];
            taps->offsets[k * taps->count + t] =
                inside && offset != OUTSIDE ? offset + (int64_t)at * stride : OUTSIDE;
            taps->weights[k * taps->count + t] = taps->weights[t] * weight;
        }
    }
    taps->count *= width;
}

static void sample_points(void *context, int64_t begin, int64_t end) {
    const grid_job *job = context;
    const tl_layout *image = &job->image->layout;
    int64_t channels = image->sizes[1], plane = tl_size_product(image, 2, image->rank),
            offsets[MOST_TAPS];
    double weights[MOST_TAPS];
    for (int64_t point = begin; point < end; point++) {
        tl_taps taps = {1, offsets, weights};
        offsets[0] = 0;
        weights[0] = 1;
        for (int axis = 0; axis < job->dims; axis++)
            add_axis(job, tl_real_at(job->dtype, job->grid->data, point * job->dims + axis),
                     image->rank - 1 - axis, &taps);
        /* In two dims, PyTorch multiplies even the zeros outside by their weights. */
        double outside = job->dims == 2 ? weights[0] * 0 : 0;
        int64_t first = point / job->points * channels, within = point % job->points;
        for (int64_t c = first; c < first + channels; c++) {
            double sum = 0;
            for (int64_t t = 0; t < taps.count; t++)
                sum += offsets[t] == OUTSIDE ? outside
                                             : weights[t] * tl_real_at(job->dtype, job->image->data,
                                                                       c * plane + offsets[t]);
            tl_set_real(job->dtype, job->result->data, c * job->points + within, sum);
        }
    }
}

static void sample_with_vectors(void *context, int64_t begin, int64_t end) {
    const grid_job *job = context;
    const int64_t *sizes = job->image->layout.sizes;
    tl_bilinear_job part = {.channels = sizes[1],
                            .height = sizes[2],
                            .width = sizes[3],
                            .to_channel_stride = job->points,
                            .align_corners = job->align_corners,
                            .clamps = job->padding == BORDER};
    for (int64_t n = begin / job->points; begin < end; n++, begin += part.points) {
        int64_t within = begin - n * job->points;
        part.points = TL_MIN(end - begin, job->points - within);
        part.image = (const float *)job->image->data + n * sizes[1] * sizes[2] * sizes[3];
        part.grid = (const float *)job->grid->data + 2 * begin;
        part.to = (float *)job->result->data + n * sizes[1] * job->points + within;
        tl_sampling()->sample_bilinear(&part);
    }
}

/* The variant is the rank, or 0 for either. */
static tl_status plan_grid_sampler(tl_call *call) {
    const tl_layout *image = tl_arg_layout(call, 0), *grid = tl_arg_layout(call, 1);
    int rank = image->rank;
    int64_t mode = tl_arg_int(call, 2), padding = tl_arg_int(call, 3);
    TL_REQUIRE(call, call->op->variant ? rank == call->op->variant : rank == 4 || rank == 5,
               "cannot sample a %d-d input", rank);
    TL_REQUIRE(
        call,
        grid->rank == rank && grid->sizes[0] == image->sizes[0] &&
            grid->sizes[rank - 1] == rank - 2,
        "the grid must have the input's rank and batch size, and %d coordinates for each point",
        rank - 2);
    TL_REQUIRE(call, tl_size_product(image, 2, rank) > 0,
               "the input's spatial dims cannot be empty");
    TL_REQUIRE(call,
               mode >= BILINEAR && mode <= (rank == 4 ? BICUBIC : NEAREST) && padding >= ZEROS &&
                   padding <= REFLECTION,
               "no such interpolation or padding mode for a %d-d input", rank);
    TL_REQUIRE(call, tl_dtype_is_float(image->dtype) && grid->dtype == image->dtype,
               "the input and the grid must have one float dtype");
    int64_t sizes[] = {image->sizes[0], image->sizes[1], grid->sizes[1], grid->sizes[2],
                       grid->sizes[3]};
    tl_contiguous_layout(tl_plan_result(call, 0), image->dtype, rank, sizes);
    return TL_OK;
}

static tl_status run_grid_sampler(tl_call *call) {
    const tl_layout *image = tl_arg_layout(call, 0), *result = &tl_result_tensor(call, 0)->layout;
    if (tl_numel(result) == 0) return TL_OK;
    grid_job job = {.dtype = tl_dtype_computed(image->dtype),
                    .dims = image->rank - 2,
                    .mode = tl_arg_int(call, 2),
                    .padding = tl_arg_int(call, 3),
                    .points = tl_size_product(result, 2, result->rank),
                    .align_corners = tl_arg_bool(call, 4)};
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 0), job.dtype, &job.image));
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 1), job.dtype, &job.grid));
    TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 0), job.dtype, &job.result));
    bool with_vectors = job.dtype == TL_FLOAT32 && job.dims == 2 && job.mode == BILINEAR &&
                        job.padding != REFLECTION &&
                        TL_MAX(image->sizes[2], image->sizes[3]) < (1 << 24) &&
                        image->sizes[2] * image->sizes[3] <= INT32_MAX;
    tl_parallel_for(image->sizes[0] * job.points, tl_ceil_div(THREAD_WORK, image->sizes[1]),
                    with_vectors ? sample_with_vectors : sample_points, &job);
    return TL_OK;
}

/* The centres of `count` pixels, from -1 to 1 across the image. */
static tl_value pixel_centres(tl_call *call, int64_t count, tl_dtype dtype) {
    double edge = count <= 1 ? 0 : tl_arg_bool(call, 2) ? 1 : 1 - 1 / (double)count;
    return TL_DO(call, "linspace", tl_float(-edge), tl_float(edge), tl_int(count), tl_int(dtype));
}

static tl_status affine_grid(tl_call *call) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    tl_layout size;
    TL_TRY(tl_arg_shape(call, 1, dtype, &size));
    TL_REQUIRE(call, size.rank == 4 || size.rank == 5, "the size must have 4 or 5 entries");
    int dims = size.rank - 2;
    int64_t shape[] = {size.sizes[0], 0, 0, 0, 0}, line[] = {-1, 1, 1};
    for (int d = 0; d < dims; d++) shape[1 + d] = size.sizes[2 + d];
    shape[1 + dims] = dims + 1;
    tl_value base = TL_DO(call, "ones", tl_make_ints(call, shape, size.rank), tl_int(dtype));
    for (int axis = 0; axis < dims; axis++) {
        tl_value centres = pixel_centres(call, shape[dims - axis], dtype);
        TL_DO(call, "copy_", TL_DO(call, "select.int", base, tl_int(-1), tl_int(axis)),
              TL_DO(call, "view", centres, tl_make_ints(call, line, axis + 1)));
    }
    tl_value points = TL_DO(call, "flatten.using_ints", base, tl_int(1), tl_int(dims));
    tl_value mapped = TL_DO(call, "bmm", points, TL_DO(call, "mT", call->args[0]));
    shape[1 + dims] = dims;
    return tl_return(call, TL_DO(call, "view", mapped, tl_make_ints(call, shape, size.rank)));
}

static const tl_op rows[] = {
    {TL_PLANNED(
        "aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor",
        TL_PURE, plan_grid_sampler, run_grid_sampler)},
    {TL_PLANNED(
         "aten::grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor",
         TL_PURE, plan_grid_sampler, run_grid_sampler),
     .variant = 4},
    {TL_PLANNED(
         "aten::grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor",
         TL_PURE, plan_grid_sampler, run_grid_sampler),
     .variant = 5},
    {TL_DIRECT(
        "aten::affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
        TL_PURE, affine_grid)},
};
TL_OPERATORS(grid, rows);
