/* Reading an image at the points of a grid, and making a grid from an affine map. */
#include "kernels/grid.h"
#include "base/threads.h"
#include "dispatch/compose.h"
#include "ops/convolution/images.h"

enum { THREAD_WORK = 4096 };

typedef struct batch_job {
    tl_grid_job first; /* all the points of the first image */
    int64_t image_stride;
    tl_dtype dtype;
} batch_job;

static void sample_batch(void *context, int64_t begin, int64_t end) {
    const batch_job *batch = context;
    const tl_grid_job *first = &batch->first;
    int64_t size = tl_dtype_size(batch->dtype);
    tl_grid_job part = *first;
    for (int64_t n = begin / first->points; begin < end; n++, begin += part.points) {
        int64_t within = begin - n * first->points;
        part.points = TL_MIN(end - begin, first->points - within);
        part.image = (const char *)first->image + n * batch->image_stride * size;
        part.grid = (const char *)first->grid + begin * first->dims * size;
        part.to = (char *)first->to + (n * first->channels * first->points + within) * size;
        (batch->dtype == TL_FLOAT32 ? tl_grid_float() : tl_grid_double())->sample(&part);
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
               mode >= 0 && mode <= (rank == 4 ? TL_GRID_BICUBIC : TL_GRID_NEAREST) &&
                   padding >= 0 && padding <= TL_GRID_REFLECTION,
               "no such interpolation or padding mode for a %d-d input", rank);
    TL_REQUIRE(call, tl_dtype_is_float(image->dtype) && grid->dtype == image->dtype,
               "the input and the grid must have one float dtype");
    int64_t sizes[] = {image->sizes[0], image->sizes[1], grid->sizes[1], grid->sizes[2],
                       grid->sizes[3]};
    tl_contiguous_layout(tl_plan_result(call, 0), image->dtype, rank, sizes);
    return TL_OK;
}

/* A pixel whose channels are adjacent is read at once, which repays reordering an image that is
 * read densely enough. */
static bool reads_whole_pixels(const tl_grid_job *job, const tl_layout *image) {
    enum { FEWEST_CHANNELS = 3 };
    if (job->channels < FEWEST_CHANNELS) return false;
    if (image->strides[1] == 1) return true;
    int64_t taps = job->mode == TL_GRID_BICUBIC ? 16 : 1 << job->dims;
    return job->mode != TL_GRID_NEAREST &&
           job->points >= tl_size_product(image, 2, image->rank) / taps;
}

static tl_status run_grid_sampler(tl_call *call) {
    const tl_tensor *image = tl_arg_tensor(call, 0), *grid = tl_arg_tensor(call, 1);
    tl_tensor *result = tl_result_tensor(call, 0);
    const tl_layout *shape = &image->layout;
    if (tl_numel(&result->layout) == 0) return TL_OK;
    batch_job batch = {.dtype = tl_dtype_computed(shape->dtype)};
    tl_grid_job *job = &batch.first;
    job->mode = (tl_grid_mode)tl_arg_int(call, 2);
    job->padding = (tl_grid_padding)tl_arg_int(call, 3);
    job->align_corners = tl_arg_bool(call, 4);
    job->dims = shape->rank - 2;
    job->channels = shape->sizes[1];
    job->points = job->to_channel_stride = tl_size_product(&result->layout, 2, shape->rank);
    tl_staged staged;
    tl_layout_assign(&staged.layout, shape);
    if (reads_whole_pixels(job, shape)) tl_set_pixel_strides(&staged.layout, 1, job->channels);
    else tl_set_contiguous(&staged.layout);
    batch.image_stride = tl_size_product(shape, 1, shape->rank);
    job->channel_stride = staged.layout.strides[1];
    for (int axis = 0; axis < job->dims; axis++) {
        job->sizes[axis] = shape->sizes[shape->rank - 1 - axis];
        job->strides[axis] = staged.layout.strides[shape->rank - 1 - axis];
        if (job->sizes[axis] >= 1 << 24 || batch.image_stride > INT32_MAX) batch.dtype = TL_FLOAT64;
    }
    staged.layout.dtype = batch.dtype;
    TL_TRY(tl_stage_input(call, image, &staged));
    TL_TRY(tl_contiguous_as(call, grid, batch.dtype, &grid));
    TL_TRY(tl_contiguous_result(call, result, batch.dtype, &result));
    job->image = staged.data;
    job->grid = grid->data;
    job->to = result->data;
    tl_stoppable_for(shape->sizes[0] * job->points, tl_ceil_div(THREAD_WORK, job->channels),
                     sample_batch, &batch);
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
