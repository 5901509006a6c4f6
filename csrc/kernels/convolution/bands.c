/* Winograd's method down the columns only, for a tall filter over a few channels, such as the first
 * layer of a network. Transforming so few inputs costs next to nothing.
 *
 * With a stride of s, every s-th row of the filter meets every s-th row of the image. Each such
 * phase is a filter of stride 1, and if it has three or four taps, six points make a band of four
 * or three rows of outputs. Along a row the taps are read as one, as in a direct convolution. */
#include <string.h>

#include "base/threads.h"
#include "kernels/convolution/winograd.h"

enum {
    LAST_POINT = TL_PATCH_IN - 1,
    MOST_PHASES = 4,
    MOST_TAPS = 4, /* of a phase */
    LONGEST_PIECE = 60,
    FEWEST_OUTPUTS = 32,
    /* In the time of a multiply-add: for each output of a column, and for each weight. */
    OUTPUT_COST = 16,
    WEIGHT_COST = 60,
};

/* A task is a piece of a band. */
typedef struct band_job {
    const tl_convolution *convolution;
    int taps, height;
    int phases, last_phases; /* the first few have a last tap that is not zero */
    int64_t depth;           /* the floats of the inputs that one row of the filter meets */
    int64_t bands, pieces;
    int64_t row_floats, sum_floats, scratch_floats;
    float *weights; /* [panel][point][phase][depth] */
    float *scratch;
} band_job;

static band_job start_job(const tl_convolution *convolution) {
    const tl_axis *height = &convolution->window.axes[TL_HEIGHT];
    const tl_axis *width = &convolution->window.axes[TL_WIDTH];
    band_job job = {.convolution = convolution,
                    .taps = (int)tl_ceil_div(height->size, height->stride),
                    .phases = (int)height->stride,
                    .depth = width->size * convolution->filter->inputs,
                    .pieces = tl_ceil_div(width->out, LONGEST_PIECE)};
    job.height = TL_PATCH_IN + 1 - job.taps;
    job.last_phases = (int)height->size - (job.taps - 1) * job.phases;
    job.bands = tl_ceil_div(height->out, job.height);
    return job;
}

static double cost_of(const band_job *job) {
    const tl_convolution *convolution = job->convolution;
    double weights = (double)((LAST_POINT * job->phases + job->last_phases) * job->depth);
    double columns =
        (double)(convolution->images * job->bands * convolution->window.axes[TL_WIDTH].out);
    return (columns * (weights + OUTPUT_COST * job->height) + WEIGHT_COST * weights) *
           (double)convolution->filter->outputs;
}

bool tl_bands_pay(const tl_convolution *convolution) {
    const tl_filter *filter = convolution->filter;
    const tl_axis *depth = &convolution->window.axes[TL_DEPTH];
    const tl_axis *height = &convolution->window.axes[TL_HEIGHT];
    const tl_axis *width = &convolution->window.axes[TL_WIDTH];
    if (filter->form != TL_FILTER_BY_ROWS || filter->outputs < FEWEST_OUTPUTS ||
        convolution->residual.data || depth->in * depth->out * depth->size > 1 ||
        depth->padding > 0 || height->dilation > 1 || height->stride > MOST_PHASES ||
        height->size <= 2 * height->stride || height->size > MOST_TAPS * height->stride ||
        width->stride > width->size || width->out < LONGEST_PIECE / 4)
        return false;
    band_job job = start_job(convolution);
    double direct = (double)(convolution->images * tl_output_pixels(&convolution->window)) *
                    (double)(filter->taps * filter->inputs * filter->outputs);
    return cost_of(&job) < 0.8 * direct;
}

static void transform_weights(const band_job *job) {
    const tl_filter *filter = job->convolution->filter;
    int64_t size = job->convolution->window.axes[TL_HEIGHT].size;
    int64_t width = tl_gemms()->panel_width, count = job->depth * width;
    for (int64_t panel = 0; panel * width < filter->outputs; panel++)
        for (int64_t phase = 0; phase < job->phases; phase++) {
            const float *taps[MOST_TAPS];
            for (int64_t t = 0, y = phase; t < job->taps; t++, y += job->phases)
                taps[t] = y < size ? filter->weights + (panel * size + y) * count : NULL;
            tl_winograd()->transform_band_weights(
                taps, job->taps, count,
                job->weights + (panel * TL_PATCH_IN * job->phases + phase) * count,
                job->phases * count);
        }
}

typedef struct piece {
    int64_t image, top, left, count; /* in the output */
    float *rows;                     /* of the input, from the first that the band reads */
    const float **sources;
} piece;

static void copy_inputs(const band_job *job, const piece *at) {
    const tl_convolution *convolution = job->convolution;
    const tl_axis *height = &convolution->window.axes[TL_HEIGHT];
    const tl_axis *width = &convolution->window.axes[TL_WIDTH];
    int64_t pixels = (at->count - 1) * width->stride + width->size;
    for (int64_t i = 0; i < TL_PATCH_IN * (int64_t)job->phases; i++) {
        int64_t y = tl_tap_position(height, at->top, i), filled = 0;
        float *row = at->rows + i * job->row_floats;
        /* The last row that an output of the image reads is the last that may spoil it. */
        if (tl_is_inside(height, y) &&
            y <= tl_tap_position(height, TL_MIN(at->top + job->height, height->out) - 1,
                                 height->size - 1)) {
            tl_copy_padded_row(convolution, at->image * height->in + y,
                               tl_tap_position(width, at->left, 0), pixels, row);
            filled = pixels * convolution->filter->inputs;
        }
        memset(row + filled, 0, (size_t)(job->row_floats - filled) * sizeof(float));
    }
}

/* The product of the first `taps` rows of the piece, as taps of a panel. */
static tl_panel_product start_product(const band_job *job, const piece *at, int64_t taps) {
    static const int64_t in_order[MOST_PHASES * MOST_TAPS] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                              8, 9, 10, 11, 12, 13, 14, 15};
    int64_t step =
        job->convolution->window.axes[TL_WIDTH].stride * job->convolution->filter->inputs;
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t x = 0; x < at->count; x++)
            at->sources[tap * at->count + x] = at->rows + tap * job->row_floats + x * step;
    return (tl_panel_product){.rows = at->count,
                              .depth = job->depth,
                              .sources = at->sources,
                              .taps = in_order,
                              .tap_count = taps,
                              .ahead = (uintptr_t)at->rows};
}

static tl_band_outputs outputs_of(const band_job *job, const piece *at, int64_t channel) {
    const tl_convolution *convolution = job->convolution;
    int64_t height = convolution->window.axes[TL_HEIGHT].out;
    int64_t width = convolution->window.axes[TL_WIDTH].out;
    tl_pixels out = convolution->out;
    out.data = tl_pixel(out, (at->image * height + at->top) * width + at->left) + channel;
    return (tl_band_outputs){
        .height = job->height,
        .rows = (int)TL_MIN(job->height, height - at->top),
        .columns = (int)TL_MIN(convolution->filter->outputs - channel, tl_gemms()->panel_width),
        .bias = convolution->filter->bias + channel,
        .activation = convolution->activation,
        .out = out,
        .row_stride = width * out.pitch};
}

/* False as soon as some outputs cannot be trusted. */
static bool convolve_by_points(const band_job *job, const piece *at, float *sums) {
    int width = tl_gemms()->panel_width;
    int64_t point_floats = job->phases * job->row_floats;
    copy_inputs(job, at);
    for (int64_t phase = 0; phase < job->phases; phase++)
        tl_winograd()->transform_band_inputs(at->rows + phase * job->row_floats, job->row_floats,
                                             point_floats);
    tl_panel_product product = start_product(job, at, job->phases);
    product.panel = job->weights;
    product.c_stride = product.columns = width;
    for (int64_t channel = 0; channel < job->convolution->filter->outputs; channel += width) {
        for (int point = 0; point < TL_PATCH_IN; point++) {
            product.tap_count = point == LAST_POINT ? job->last_phases : job->phases;
            product.source_offset = point * point_floats;
            product.c = sums + point * job->sum_floats;
            tl_panels()->indirect(&product);
            product.panel += job->phases * job->depth * width;
        }
        tl_band_outputs outputs = outputs_of(job, at, channel);
        if (!tl_winograd()->transform_band_outputs(
                &outputs, (tl_points){sums, at->count, width, job->sum_floats}))
            return false;
    }
    return true;
}

static void convolve_plainly(const band_job *job, const piece *at) {
    const tl_filter *filter = job->convolution->filter;
    copy_inputs(job, at);
    tl_panel_product product =
        start_product(job, at, job->convolution->window.axes[TL_HEIGHT].size);
    for (int64_t channel = 0; channel < filter->outputs; channel += tl_gemms()->panel_width) {
        tl_band_outputs outputs = outputs_of(job, at, channel);
        product.panel = filter->weights + channel * filter->taps * filter->inputs;
        product.columns = outputs.columns;
        product.c_stride = outputs.out.pitch;
        product.epilogue = (tl_epilogue){.bias = outputs.bias, .activation = outputs.activation};
        for (int64_t y = 0; y < outputs.rows; y++) {
            product.source_offset = y * job->phases * job->row_floats;
            product.c = outputs.out.data + y * outputs.row_stride;
            tl_panels()->indirect(&product);
        }
    }
}

static void run_task(void *context, int64_t task, int thread) {
    const band_job *job = context;
    const float *sources[MOST_PHASES * MOST_TAPS * LONGEST_PIECE];
    float *sums = job->scratch + thread * job->scratch_floats;
    int64_t width = job->convolution->window.axes[TL_WIDTH].out, band = task / job->pieces;
    piece at = {.image = band / job->bands,
                .top = band % job->bands * job->height,
                .left = tl_part_start(width, job->pieces, task % job->pieces),
                .rows = sums + TL_PATCH_IN * job->sum_floats,
                .sources = sources};
    at.count = tl_part_start(width, job->pieces, task % job->pieces + 1) - at.left;
    if (!convolve_by_points(job, &at, sums)) convolve_plainly(job, &at);
}

bool tl_convolve_in_bands(const tl_convolution *convolution, tl_workspace *workspace) {
    const tl_filter *filter = convolution->filter;
    const tl_axis *width = &convolution->window.axes[TL_WIDTH];
    band_job job = start_job(convolution);
    int threads = tl_threads_for(cost_of(&job));
    int64_t longest = tl_ceil_div(width->out, job.pieces);
    job.row_floats =
        tl_round_up((longest - 1) * width->stride * filter->inputs + job.depth, TL_LINE_FLOATS);
    job.sum_floats = tl_round_up(longest * tl_gemms()->panel_width, TL_LINE_FLOATS);
    job.scratch_floats = TL_PATCH_IN * (job.sum_floats + job.phases * job.row_floats);
    int64_t weights = tl_packed_count(job.depth * job.phases * TL_PATCH_IN, filter->outputs);
    job.scratch = (float *)tl_reserve_workspace(workspace, threads * job.scratch_floats + weights,
                                                sizeof(float));
    if (!job.scratch) return false;
    job.weights = job.scratch + threads * job.scratch_floats;
    transform_weights(&job);
    tl_stoppable_tasks(convolution->images * job.bands * job.pieces, threads, run_task, &job);
    return true;
}
