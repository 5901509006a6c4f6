/* Depthwise convolution, one panel of channels at a time. The rows that the window covers wait in a
 * ring of padded strips, small enough for L1. They are copied there, or computed there by the
 * pointwise convolution that comes before, whose much larger result then never exists.
 *
 * A transposed convolution runs as a plain one, on an image with zeros between its pixels. */
#include <string.h>

#include "base/threads.h"
#include "kernels/convolution/parts.h"

enum {
    MOST_STRIP_PIXELS = 128,
    MOST_PANEL_WIDTH = 32,
    /* Neighbouring bands both fill the rows between them, so bands are this many times higher. */
    BAND_PER_OVERLAP = 7,
    /* A multiply-add here takes about as long as this many in a matrix product. */
    RELATIVE_COST = 3,
    /* Rows shorter than this leave too much of a tile empty, so several are expanded at once. */
    SHORT_ROW = 24,
    BATCHED_PIXELS = 112,
};

typedef struct depthwise_job {
    const tl_convolution *convolution;
    tl_window window;               /* of the plain convolution */
    int64_t spreads[TL_AXES];       /* the steps of that window from one real pixel to the next */
    int64_t panels, bands, columns; /* a piece is one column of one band of one plane */
    int64_t channels;               /* of the output */
    int64_t rings, strip_floats;
    int64_t ring_rows; /* a power of two */
    float *scratch;
    int64_t scratch_floats; /* of one thread */
    float *sums;            /* [piece][panel][channel]; NULL if no means are wanted */
} depthwise_job;

/* The part of a row of the image that a strip holds, and where. */
typedef struct strip_source {
    int64_t image, out_z, end_y;
    int64_t x, count, offset, pitch;
    int64_t channel;
    int channels;
    int32_t groups[MOST_PANEL_WIDTH]; /* where each channel's group starts, after the first one's */
    tl_panel_product expansion;
    /* If not NULL, holds the expansion of the rows [batch_begin, batch_end). */
    float *batch;
    int64_t batch_begin, batch_end;
} strip_source;

static int64_t reach(const tl_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1;
}

static void prepare_expansion(const tl_convolution *convolution, int64_t rows, float *batch,
                              strip_source *source) {
    const tl_filter *filter = convolution->expansion;
    int width = tl_gemms()->panel_width;
    source->expansion = (tl_panel_product){
        .rows = source->count,
        .depth = filter->inputs,
        .a_stride = convolution->in.pitch,
        .panel = filter->weights + source->channel * filter->inputs,
        .columns = source->channels <= width / 2 ? width / 2 : width,
        .c_stride = width,
        .epilogue = {.bias = filter->bias + source->channel,
                     .activation = convolution->expansion_activation},
    };
    if (source->count == convolution->window.axes[TL_WIDTH].in && source->count < SHORT_ROW)
        source->batch = batch;
    tl_look_ahead(&source->expansion, source->expansion.panel + filter->inputs * width,
                  filter->inputs * width, rows * source->count / tl_gemms()->tile_rows,
                  filter->inputs);
}

static void prepare_gathering(const tl_filter *filter, strip_source *source) {
    for (int c = 0; c < tl_gemms()->panel_width; c++) {
        int64_t group = (source->channel + TL_MIN(c, source->channels - 1)) / filter->outputs;
        source->groups[c] = (int32_t)((group - source->channel / filter->outputs) * filter->inputs);
    }
}

/* `rows_left` counts this row and those after it that the task may need. */
static void fill_strip(const tl_convolution *convolution, strip_source *source, int64_t input,
                       int64_t row, int64_t rows_left, float *strip) {
    if (source->count <= 0) return;
    float *from =
        tl_pixel(convolution->in, row * convolution->window.axes[TL_WIDTH].in + source->x);
    tl_pixels to = {0, source->pitch};
    to.data = strip + source->offset;
    if (source->batch) {
        int width = tl_gemms()->panel_width;
        if (row < source->batch_begin || row >= source->batch_end) {
            int64_t rows = TL_MIN(rows_left, BATCHED_PIXELS / source->count);
            source->batch_begin = row;
            source->batch_end = row + rows;
            source->expansion.rows = rows * source->count;
            source->expansion.a = from;
            source->expansion.c = source->batch;
            tl_panels()->strided(&source->expansion);
        }
        from = source->batch + (row - source->batch_begin) * source->count * width;
        tl_depthwise()->fill_strip(to, (tl_pixels){from, width}, source->count,
                                   source->expansion.columns);
    } else if (convolution->expansion) {
        source->expansion.a = from;
        source->expansion.c = to.data;
        tl_panels()->strided(&source->expansion);
    } else if (convolution->filter->outputs > 1) {
        from +=
            source->channel / convolution->filter->outputs * convolution->filter->inputs + input;
        tl_depthwise()->gather_strip(to, (tl_pixels){from, convolution->in.pitch}, source->count,
                                     source->groups);
    } else {
        tl_depthwise()->fill_strip(to, (tl_pixels){from + source->channel, convolution->in.pitch},
                                   source->count, source->channels);
    }
}

/* Each input of a group, and each tap in depth, has a ring. */
typedef struct strip_rings {
    float *strips;
    int64_t *held;        /* the row of the image that each strip has */
    const float **window; /* the strips that the current row of outputs reads */
} strip_rings;

static strip_rings start_rings(const depthwise_job *job, const strip_source *source, float *room) {
    int64_t count = job->rings * job->ring_rows;
    strip_rings rings = {0};
    rings.strips = room;
    rings.held = (int64_t *)(rings.strips + count * job->strip_floats);
    rings.window = (const float **)(rings.held + count);
    int64_t end = source->offset;
    if (job->spreads[TL_WIDTH] == 1) end += TL_MAX(source->count, 0) * source->pitch;
    for (int64_t i = 0; i < count; i++) {
        float *strip = rings.strips + i * job->strip_floats;
        memset(strip, 0, (size_t)source->offset * sizeof(float));
        memset(strip + end, 0, (size_t)(job->strip_floats - end) * sizeof(float));
        rings.held[i] = -1;
    }
    return rings;
}

/* The pixel of the image at a position along an axis of the window, or -1 if there are zeros. */
static inline int64_t pixel_at(const depthwise_job *job, int a, int64_t position) {
    int64_t spread = job->spreads[a];
    if (!tl_is_inside(&job->window.axes[a], position)) return -1;
    return spread == 1 ? position : position % spread == 0 ? position / spread : -1;
}

static void move_window(const depthwise_job *job, const strip_rings *rings, strip_source *source,
                        int64_t out_y) {
    const tl_convolution *convolution = job->convolution;
    const tl_axis *real = convolution->window.axes, *depth = &job->window.axes[TL_DEPTH];
    const tl_axis height = job->window.axes[TL_HEIGHT];
    const int64_t ring_mask = job->ring_rows - 1, top = tl_tap_position(&height, out_y, 0);
    const float **entry = rings->window;
    for (int64_t input = 0, ring = 0; input < convolution->filter->inputs; input++)
        for (int64_t tap_z = 0; tap_z < depth->size; tap_z++, ring += job->ring_rows) {
            int64_t z = pixel_at(job, TL_DEPTH, tl_tap_position(depth, source->out_z, tap_z));
            for (int64_t tap_y = 0; tap_y < height.size; tap_y++) {
                int64_t y = z < 0 ? -1 : pixel_at(job, TL_HEIGHT, top + tap_y * height.dilation);
                int64_t slot = ring + (y & ring_mask);
                float *strip = y < 0 ? NULL : rings->strips + slot * job->strip_floats;
                *entry++ = strip;
                if (!strip || rings->held[slot] == y) continue;
                int64_t plane = source->image * real[TL_DEPTH].in + z;
                fill_strip(convolution, source, input, plane * real[TL_HEIGHT].in + y,
                           source->end_y - y, strip);
                rings->held[slot] = y;
            }
        }
}

static void run_task(void *context, int64_t task, int thread) {
    const depthwise_job *job = context;
    const tl_convolution *convolution = job->convolution;
    const tl_filter *filter = convolution->filter;
    const tl_axis *depth = &job->window.axes[TL_DEPTH];
    const tl_axis *height = &job->window.axes[TL_HEIGHT];
    const tl_axis *width = &job->window.axes[TL_WIDTH];
    int64_t panel_width = tl_gemms()->panel_width;
    int64_t piece = task / job->panels;
    int64_t band = piece / job->columns % job->bands;
    int64_t plane = piece / job->columns / job->bands;
    int64_t left = tl_part_start(width->out, job->columns, piece % job->columns);
    int64_t count = tl_part_start(width->out, job->columns, piece % job->columns + 1) - left;
    int64_t top = tl_part_start(height->out, job->bands, band);
    int64_t bottom = tl_part_start(height->out, job->bands, band + 1);
    float *scratch = job->scratch + thread * job->scratch_floats;

    int64_t start = tl_tap_position(width, left, 0), spread = job->spreads[TL_WIDTH];
    strip_source source = {
        .image = plane / depth->out,
        .out_z = plane % depth->out,
        .end_y = TL_MIN(tl_tap_position(height, bottom - 1, height->size - 1) + 1, height->in),
        .x = tl_ceil_div(TL_MAX(start, 0), spread),
        .pitch = spread * panel_width,
        .channel = task % job->panels * panel_width,
    };
    source.channels = (int)TL_MIN(panel_width, job->channels - source.channel);
    int64_t end = TL_MAX(TL_MIN(start + reach(width, count), width->in), 0);
    source.count = tl_ceil_div(end, spread) - source.x;
    source.offset = source.count > 0 ? (source.x * spread - start) * panel_width : 0;
    if (convolution->expansion)
        prepare_expansion(convolution, (bottom - top) * height->stride, scratch, &source);
    if (filter->outputs > 1) prepare_gathering(filter, &source);
    strip_rings rings = start_rings(job, &source, scratch + BATCHED_PIXELS * panel_width);

    tl_depthwise_row row = {
        .axis = width,
        .count = count,
        .channels = source.channels,
        .strips = rings.window,
        .strip_count = job->rings * height->size,
        .weights = filter->weights + source.channel * filter->inputs * filter->taps,
        .bias = filter->bias + source.channel,
        .activation = convolution->activation,
        .out.pitch = convolution->out.pitch,
        .sums = job->sums ? job->sums + task * panel_width : NULL,
    };
    if (row.sums) memset(row.sums, 0, (size_t)panel_width * sizeof(float));
    for (int64_t y = top; y < bottom; y++) {
        move_window(job, &rings, &source, y);
        row.out.data = tl_pixel(convolution->out, (plane * height->out + y) * width->out + left) +
                       source.channel;
        row.next = y + 1 < bottom ? width->out * row.out.pitch : 0;
        tl_depthwise()->convolve_row(&row);
    }
}

static void store_means(const depthwise_job *job, int64_t pieces_per_image) {
    const tl_convolution *convolution = job->convolution;
    int64_t pitch = job->panels * tl_gemms()->panel_width;
    double share = 1 / (double)tl_output_pixels(&convolution->window);
    for (int64_t image = 0; image < convolution->images; image++) {
        const float *sums = job->sums + image * pieces_per_image * pitch;
        for (int64_t c = 0; c < job->channels; c++) {
            double total = 0;
            for (int64_t piece = 0; piece < pieces_per_image; piece++)
                total += sums[piece * pitch + c];
            tl_pixel(convolution->means, image)[c] = (float)(total * share);
        }
    }
}

static int64_t count_bands(const depthwise_job *job, int threads) {
    const tl_convolution *convolution = job->convolution;
    const tl_axis *axes = job->window.axes;
    const tl_axis *height = &axes[TL_HEIGHT];
    int64_t channels = job->channels;
    int64_t inputs = convolution->expansion ? convolution->expansion->inputs : channels;
    int64_t row_floats = (TL_MIN(height->stride, height->size) * axes[TL_WIDTH].in * inputs +
                          axes[TL_WIDTH].out * channels) /
                         job->columns;
    int64_t overlap = TL_MAX(reach(height, 1) - height->stride, 0);
    int64_t least_rows = TL_MAX(tl_ceil_div(BAND_PER_OVERLAP * overlap, height->stride), 1);
    /* A band's input and output stay in L2 while the panels go by. */
    int64_t bands = tl_ceil_div(height->out, TL_MAX(tl_l2_floats / row_floats, 1));
    /* Threads that share the rows find their own in the layers before and after. */
    if (convolution->images * axes[TL_DEPTH].out < threads) bands = tl_round_up(bands, threads);
    return TL_MAX(TL_MIN(bands, height->out / least_rows), 1);
}

static depthwise_job start_job(const tl_convolution *convolution) {
    depthwise_job job = {.convolution = convolution, .window = convolution->window};
    for (int a = 0; a < TL_AXES; a++) {
        tl_axis *axis = &job.window.axes[a];
        job.spreads[a] = convolution->filter->transposed ? axis->stride : 1;
        if (!convolution->filter->transposed) continue;
        axis->in = (axis->in - 1) * axis->stride + 1;
        axis->padding = (axis->size - 1) * axis->dilation - axis->padding;
        axis->stride = 1;
    }
    return job;
}

bool tl_convolve_depthwise(const tl_convolution *convolution, tl_workspace *workspace) {
    const tl_filter *filter = convolution->filter;
    depthwise_job job = start_job(convolution);
    const tl_window *window = &job.window;
    const tl_axis *depth = &window->axes[TL_DEPTH];
    const tl_axis *height = &window->axes[TL_HEIGHT];
    const tl_axis *width = &window->axes[TL_WIDTH];
    int64_t panel_width = tl_gemms()->panel_width;
    double work =
        (double)tl_output_pixels(window) * (double)(filter->inputs * filter->taps) * RELATIVE_COST;
    if (convolution->expansion)
        work += (double)tl_input_pixels(window) * (double)convolution->expansion->inputs;
    int64_t channels = filter->groups * filter->outputs;
    int threads = tl_threads_for(work * (double)(convolution->images * channels));

    int64_t most_outputs =
        TL_MAX(MOST_STRIP_PIXELS / filter->inputs, 2 * reach(width, 1)) / width->stride;
    job.channels = channels;
    job.panels = tl_ceil_div(channels, panel_width);
    job.rings = filter->inputs * depth->size;
    job.columns = tl_ceil_div(width->out, most_outputs);
    job.ring_rows = 1;
    while (job.ring_rows < TL_MIN(reach(height, 1), convolution->window.axes[TL_HEIGHT].in))
        job.ring_rows *= 2;
    job.bands = count_bands(&job, threads);
    int64_t strip_pixels =
        reach(width, tl_ceil_div(width->out, job.columns) + TL_DEPTHWISE_OVERRUN);
    job.strip_floats = tl_round_up(strip_pixels * panel_width, TL_LINE_FLOATS);
    int64_t ring_strips = job.rings * job.ring_rows;
    if (!tl_checked_mul(ring_strips, job.strip_floats, &job.scratch_floats) ||
        job.scratch_floats > INT64_MAX / (2 * TL_MAX_THREADS))
        return false;
    job.scratch_floats += BATCHED_PIXELS * panel_width +
                          tl_round_up(2 * (ring_strips + job.rings * height->size), TL_LINE_FLOATS);

    int64_t pieces_per_image = depth->out * job.bands * job.columns;
    int64_t tasks = convolution->images * pieces_per_image * job.panels;
    int64_t floats =
        threads * job.scratch_floats + (convolution->means.data ? tasks * panel_width : 0);
    job.scratch = (float *)tl_reserve_workspace(workspace, floats, sizeof(float));
    if (!job.scratch) return false;
    if (convolution->means.data) job.sums = job.scratch + threads * job.scratch_floats;
    tl_stoppable_tasks(tasks, threads, run_task, &job);
    if (job.sums) store_means(&job, pieces_per_image);
    return true;
}
