/* 3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications. In three
 * dimensions, each tap in depth counts as more input channels.
 *
 * Transformed weights are four times as large, so they are never kept: a task transforms a few at a
 * time into L1, which also costs less than fetching them from memory would. */
#include "kernels/convolution/winograd.h"

#include <string.h>

#include "base/threads.h"

enum {
    LEAST_CHANNELS = 16,
    MOST_PATCHES = 60,
    PAGE_FLOATS = 1024,
    /* Costs, in the time that a product takes for as many channels. */
    WEIGHT_COST = 100, /* for each pair of channels, whenever they are transformed */
    INPUT_COST = 250,  /* for each patch and input channel */
    OUTPUT_COST = 250,
};

typedef struct winograd_job {
    const tl_convolution *convolution;
    int64_t across, down, patches;
    int64_t inputs;               /* channels times taps in depth */
    int64_t blocks, panel_ranges; /* a task is a block of patches and a range of panels */
    /* Between points, with a line to spare so that they fall into different sets of the cache. */
    int64_t input_stride, output_stride;
    int64_t pitch;       /* between patches */
    int64_t room_floats; /* for transformed weights */
    float *scratch;
    int64_t scratch_floats; /* of one thread */
} winograd_job;

/* With dilation d, d patches interleave over 4 d outputs. */
static int64_t patches_along(const tl_axis *axis) {
    int64_t period = TL_PATCH_OUT * axis->dilation;
    return axis->out / period * axis->dilation + TL_MIN(axis->out % period, axis->dilation);
}

static int64_t patch_start(const tl_axis *axis, int64_t index) {
    return index / axis->dilation * axis->dilation * TL_PATCH_OUT + index % axis->dilation;
}

static winograd_job start_job(const tl_convolution *convolution) {
    winograd_job job = {.convolution = convolution,
                        .across = patches_along(&convolution->window.axes[TL_WIDTH]),
                        .down = patches_along(&convolution->window.axes[TL_HEIGHT])};
    job.inputs = convolution->filter->inputs * convolution->window.axes[TL_DEPTH].size;
    job.patches =
        convolution->images * convolution->window.axes[TL_DEPTH].out * job.down * job.across;
    return job;
}

static double task_cost(int64_t patches, int64_t inputs, int64_t outputs) {
    int64_t per_pair = WEIGHT_COST + patches * TL_PATCH_POINTS;
    return (double)per_pair * (double)inputs * (double)outputs +
           (double)patches * (double)(INPUT_COST * inputs + OUTPUT_COST * outputs);
}

bool tl_winograd_pays(const tl_convolution *convolution, double direct_time) {
    const tl_filter *filter = convolution->filter;
    const tl_axis *axes = convolution->window.axes;
    if (filter->transposed || filter->groups != 1 || filter->inputs < LEAST_CHANNELS ||
        filter->outputs < LEAST_CHANNELS)
        return false;
    for (int a = TL_HEIGHT; a <= TL_WIDTH; a++)
        if (axes[a].size != 3 || axes[a].stride != 1) return false;
    winograd_job job = start_job(convolution);
    int64_t patches = job.patches;
    int64_t block = TL_MIN(patches, MOST_PATCHES / 2);
    double direct = (double)(convolution->images * tl_output_pixels(&convolution->window)) *
                    (double)(filter->taps * filter->inputs * filter->outputs);
    return task_cost(block, job.inputs, filter->outputs) * (double)patches / (double)block <
           0.85 * direct * direct_time;
}

/* Tasks that share patches each transform them, and so do those that share panels. */
static void share_out(winograd_job *job, int threads) {
    const tl_filter *filter = job->convolution->filter;
    int64_t width = tl_gemms()->panel_width;
    int64_t panels = tl_ceil_div(filter->outputs, width);
    double least = 0;
    int64_t fewest = tl_ceil_div(job->patches, MOST_PATCHES);
    for (int64_t ranges = 1; ranges <= TL_MIN(threads, panels); ranges++) {
        if (threads % ranges != 0) continue;
        int64_t blocks = TL_MIN(tl_round_up(fewest, threads / ranges), job->patches);
        double cost = (double)tl_ceil_div(blocks * ranges, threads) *
                      task_cost(tl_ceil_div(job->patches, blocks), job->inputs,
                                tl_ceil_div(panels, ranges) * width);
        if (least > 0 && cost >= least) continue;
        least = cost;
        job->blocks = blocks;
        job->panel_ranges = ranges;
    }
}

static void find_patches(const winograd_job *job, int64_t first, int64_t count, tl_patch *patches) {
    const tl_axis *axes = job->convolution->window.axes;
    for (int64_t p = 0; p < count; p++) {
        int64_t row = (first + p) / job->across;
        patches[p] =
            (tl_patch){row / job->down / axes[TL_DEPTH].out, row / job->down % axes[TL_DEPTH].out,
                       patch_start(&axes[TL_HEIGHT], row % job->down),
                       patch_start(&axes[TL_WIDTH], (first + p) % job->across)};
    }
}

static void run_task(void *context, int64_t task, int thread) {
    const winograd_job *job = context;
    const tl_convolution *convolution = job->convolution;
    const tl_filter *filter = convolution->filter;
    int64_t taps_in_depth = convolution->window.axes[TL_DEPTH].size;
    int width = tl_gemms()->panel_width;
    int64_t first = tl_part_start(job->patches, job->blocks, task / job->panel_ranges);
    int64_t count = tl_part_start(job->patches, job->blocks, task / job->panel_ranges + 1) - first;
    tl_patch patches[MOST_PATCHES];
    find_patches(job, first, count, patches);

    float *room = job->scratch + thread * job->scratch_floats;
    tl_patch_product product = {
        .sums = {room + job->room_floats, count, width, job->output_stride},
        .inputs = {NULL, count, count > TL_FIRST_PATCHES ? job->pitch : TL_MOST_PATCH_DEPTH,
                   job->input_stride}};
    float *inputs = product.sums.data + TL_PATCH_POINTS * job->output_stride;
    int64_t block_floats = TL_PATCH_POINTS * job->input_stride;
    /* Missing patches are multiplied too, and stale bytes could be subnormals, which are slow. */
    if (count < TL_FIRST_PATCHES)
        memset(inputs, 0, (size_t)(room + job->scratch_floats - inputs) * sizeof(float));
    product.inputs.data = inputs;
    for (int64_t k = 0; k < filter->inputs; k += filter->block)
        for (int64_t z = 0; z < taps_in_depth; z++, product.inputs.data += block_floats)
            tl_winograd()->transform_inputs(convolution, patches, z, k,
                                            TL_MIN(filter->block, filter->inputs - k),
                                            product.inputs);

    int64_t panels = tl_ceil_div(filter->outputs, width);
    int64_t end = tl_part_start(panels, job->panel_ranges, task % job->panel_ranges + 1);
    for (int64_t panel = tl_part_start(panels, job->panel_ranges, task % job->panel_ranges);
         panel < end; panel++) {
        product.inputs.data = inputs;
        product.weights = filter->weights + panel * filter->inputs * filter->taps * width;
        for (int64_t k = 0; k < filter->inputs; k += filter->block) {
            product.depth = TL_MIN(filter->block, filter->inputs - k);
            for (int64_t z = 0; z < taps_in_depth; z++, product.inputs.data += block_floats) {
                /* Stores trail the loads within a page, or a load would seem to depend on one. */
                product.room = room + ((uintptr_t)product.weights - (uintptr_t)room) /
                                          sizeof(float) % PAGE_FLOATS;
                product.adds = product.inputs.data != inputs;
                tl_patch_products()->multiply(&product);
                product.weights += 9 * product.depth * width;
            }
        }
        tl_winograd()->transform_outputs(convolution, patches, panel * width, product.sums);
    }
}

static int64_t point_stride(int64_t floats) {
    return (tl_ceil_div(floats, TL_LINE_FLOATS) | 1) * TL_LINE_FLOATS;
}

bool tl_convolve_by_winograd(const tl_convolution *convolution, tl_workspace *workspace) {
    const tl_filter *filter = convolution->filter;
    int64_t width = tl_gemms()->panel_width;
    winograd_job job = start_job(convolution);
    int threads = tl_threads_for(task_cost(job.patches, job.inputs, filter->outputs));
    share_out(&job, threads);
    int64_t patches = tl_ceil_div(job.patches, job.blocks);
    job.pitch = tl_round_up(filter->block, TL_LINE_FLOATS);
    job.input_stride =
        point_stride(TL_MAX(patches * job.pitch, TL_FIRST_PATCHES * TL_MOST_PATCH_DEPTH));
    job.room_floats = PAGE_FLOATS + TL_KEPT_POINTS * filter->block * width;
    job.output_stride = point_stride(TL_MAX(patches, TL_FIRST_PATCHES) * width);
    job.scratch_floats =
        job.room_floats +
        TL_PATCH_POINTS *
            (job.output_stride + tl_ceil_div(filter->inputs, filter->block) *
                                     convolution->window.axes[TL_DEPTH].size * job.input_stride);
    job.scratch =
        (float *)tl_reserve_workspace(workspace, threads * job.scratch_floats, sizeof(float));
    if (!job.scratch) return false;
    tl_stoppable_tasks(job.blocks * job.panel_ranges, threads, run_task, &job);
    return true;
}
