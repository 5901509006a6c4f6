/* 3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications. In three
 * dimensions, each tap in depth counts as more input channels.
 *
 * Transformed weights are four times as large, so they are never kept: a task transforms a few at a
 * time into L1, which also costs less than fetching them from memory would. */
#include <string.h>

#include "base/threads.h"
#include "kernels/convolution/parts.h"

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
    int64_t pitch; /* between patches */
    bool uses_registers;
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

bool tl_winograd_pays(const tl_convolution *convolution) {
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
           0.85 * direct;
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

static bool is_outer(int point) { return point == 0 || point == TL_PATCH_IN - 1; }

/* `product` has the patches and sums of one point, and `taps` the weights of its row. */
static void multiply_point(tl_panel_product *product, int column, const float *taps, float *room) {
    if (is_outer(column)) {
        product->panel = taps + (column ? 2 * product->depth * product->columns : 0);
        tl_panels()->strided(product);
        return;
    }
    tl_winograd()->transform_and_multiply(product, column, taps, room);
    if (product->rows <= TL_FIRST_PATCHES) return;
    product->rows -= TL_FIRST_PATCHES;
    product->a += TL_FIRST_PATCHES * product->a_stride;
    product->panel = room;
    product->c += TL_FIRST_PATCHES * product->c_stride;
    if (product->epilogue.residual) product->epilogue.residual = product->c;
    tl_panels()->strided(product);
    product->rows += TL_FIRST_PATCHES;
}

/* Adds one block of input channels to the sums of one panel. */
static void multiply_block(const winograd_job *job, tl_panel_product *product, const float *inputs,
                           const float *weights, float *room, float *sums, bool is_first) {
    int64_t tap_stride = product->depth * product->columns;
    tl_look_ahead(product, weights + 9 * tap_stride, 9 * tap_stride,
                  TL_PATCH_POINTS * tl_ceil_div(product->rows, tl_gemms()->tile_rows),
                  product->depth);
    /* Stores trail the loads within a page, or a load would seem to depend on one of them. */
    room += ((uintptr_t)weights - (uintptr_t)room) % (PAGE_FLOATS * sizeof(float)) / sizeof(float);
    for (int row = 0; row < TL_PATCH_IN; row++) {
        const float *taps = !is_outer(row) ? room : row ? weights + 6 * tap_stride : weights;
        if (!is_outer(row)) tl_winograd()->transform_weights(row, weights, tap_stride, room);
        for (int column = 0; column < TL_PATCH_IN; column++) {
            int64_t point = (int64_t)row * TL_PATCH_IN + column;
            product->a = inputs + point * job->input_stride;
            product->c = sums + point * job->output_stride;
            product->epilogue.residual = is_first ? NULL : product->c;
            multiply_point(product, column, taps, room + 3 * tap_stride);
        }
    }
}

/* The same for so few patches that storing the transformed weights would take most of the time. */
static void multiply_block_in_registers(const winograd_job *job, int64_t depth, const float *inputs,
                                        const float *weights, float *sums, bool is_first) {
    tl_patch_product product = {.inputs = inputs,
                                .weights = weights,
                                .depth = depth,
                                .input_stride = job->input_stride,
                                .output_stride = job->output_stride,
                                .adds = !is_first};
    product.sums = sums;
    tl_winograd()->multiply_in_registers(&product);
}

static void run_task(void *context, int64_t task, int thread) {
    const winograd_job *job = context;
    const tl_convolution *convolution = job->convolution;
    const tl_filter *filter = convolution->filter;
    const tl_axis *axes = convolution->window.axes;
    int width = tl_gemms()->panel_width;
    int64_t first = tl_part_start(job->patches, job->blocks, task / job->panel_ranges);
    int64_t count = tl_part_start(job->patches, job->blocks, task / job->panel_ranges + 1) - first;
    float *room = job->scratch + thread * job->scratch_floats;
    float *sums = room + job->room_floats;
    float *inputs = sums + TL_PATCH_POINTS * job->output_stride;
    int64_t block_floats = TL_PATCH_POINTS * job->input_stride;
    int64_t pitch = job->pitch;
    /* Missing patches are multiplied too, and stale bytes could be subnormals, which are slow. */
    if (job->uses_registers && count < TL_FIRST_PATCHES)
        memset(inputs, 0, (size_t)(room + job->scratch_floats - inputs) * sizeof(float));

    tl_patch patches[MOST_PATCHES];
    for (int64_t p = 0; p < count; p++) {
        int64_t row = (first + p) / job->across;
        patches[p] =
            (tl_patch){row / job->down / axes[TL_DEPTH].out, row / job->down % axes[TL_DEPTH].out,
                       patch_start(&axes[TL_HEIGHT], row % job->down),
                       patch_start(&axes[TL_WIDTH], (first + p) % job->across)};
        float *to = inputs + p * pitch;
        for (int64_t k = 0; k < filter->inputs; k += filter->block)
            for (int64_t tap_z = 0; tap_z < axes[TL_DEPTH].size; tap_z++, to += block_floats)
                tl_winograd()->transform_input(convolution, patches[p], tap_z, k,
                                               TL_MIN(filter->block, filter->inputs - k), to,
                                               job->input_stride);
    }

    tl_panel_product product = {.rows = count,
                                .a_stride = pitch,
                                .columns = width,
                                .c_stride = width,
                                .epilogue.residual_stride = width};
    int64_t panels = tl_ceil_div(filter->outputs, width);
    int64_t end = tl_part_start(panels, job->panel_ranges, task % job->panel_ranges + 1);
    for (int64_t panel = tl_part_start(panels, job->panel_ranges, task % job->panel_ranges);
         panel < end; panel++) {
        const float *block = inputs;
        const float *weights = filter->weights + panel * filter->inputs * filter->taps * width;
        for (int64_t k = 0; k < filter->inputs; k += filter->block) {
            product.depth = TL_MIN(filter->block, filter->inputs - k);
            for (int64_t tap_z = 0; tap_z < axes[TL_DEPTH].size; tap_z++, block += block_floats) {
                if (job->uses_registers)
                    multiply_block_in_registers(job, product.depth, block, weights, sums,
                                                block == inputs);
                else multiply_block(job, &product, block, weights, room, sums, block == inputs);
                weights += 9 * product.depth * width;
            }
        }
        for (int64_t p = 0; p < count; p++)
            tl_winograd()->transform_output(convolution, patches[p], panel * width,
                                            sums + p * width, job->output_stride);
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
    job.uses_registers = tl_winograd()->multiply_in_registers && patches <= TL_FIRST_PATCHES &&
                         filter->block <= TL_PATCH_PITCH;
    if (job.uses_registers) patches = TL_FIRST_PATCHES;
    job.pitch = job.uses_registers ? TL_PATCH_PITCH : tl_round_up(filter->block, TL_LINE_FLOATS);
    job.input_stride = point_stride(patches * job.pitch);
    job.room_floats = PAGE_FLOATS + 4 * filter->block * width;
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
