/* Convolution with too few outputs to fill a vector, such as a blur, a stencil or an audio filter.
 * The lanes go along a row instead, one plane of the input at a time. */
#include <string.h>

#include "base/threads.h"
#include "kernels/convolution/parts.h"
#include "kernels/move.h"

enum { MOST_OUTPUTS = 3, SHORTEST_ROW = 24, LONGEST_PIECE = 1024 };

bool tl_suits_planes(const tl_convolution *convolution) {
    const tl_axis *width = &convolution->window.axes[TL_WIDTH];
    return convolution->filter->form == TL_FILTER_BY_ROWS &&
           convolution->filter->outputs <= MOST_OUTPUTS && width->stride == 1 &&
           width->out >= SHORTEST_ROW;
}

/* A piece is a part of one row of the output. */
typedef struct planes_job {
    const tl_convolution *convolution;
    int64_t pieces_in_row, pieces, tasks;
    int64_t sum_floats, scratch_floats; /* of one output, and of one thread */
    float *scratch;
} planes_job;

static void copy_floats(float *to, int64_t to_step, const float *from, int64_t from_step,
                        int64_t count) {
    const int64_t size = sizeof(float);
    tl_mover(size)((char *)to, (tl_plane){to_step * size, 0}, (const char *)from,
                   (tl_plane){from_step * size, 0}, count, 1);
}

/* Inputs [left, left + count) of one channel of a row, where they lie or else in `room`. */
static const float *read_row(const tl_convolution *convolution, int64_t row, int64_t channel,
                             int64_t left, int64_t count, float *room) {
    int64_t width = convolution->window.axes[TL_WIDTH].in, step = convolution->in.pitch;
    int64_t offset = row * width * step + channel;
    if (convolution->planar_input) {
        int64_t pixels = tl_input_pixels(&convolution->window), pixel = row * width;
        offset = (pixel / pixels * convolution->filter->inputs + channel) * pixels + pixel % pixels;
        step = 1;
    }
    const float *from = convolution->in.data + offset;
    int64_t begin = TL_MAX(left, 0), end = TL_MIN(left + count, width);
    if (step == 1 && end - begin == count) return from + left;
    if (begin >= end) return memset(room, 0, (size_t)count * sizeof(float));
    memset(room, 0, (size_t)(begin - left) * sizeof(float));
    copy_floats(room + begin - left, 1, from + begin * step, step, end - begin);
    memset(room + end - left, 0, (size_t)(left + count - end) * sizeof(float));
    return room;
}

static void convolve_piece(const planes_job *job, int64_t piece, float *sums) {
    const tl_convolution *convolution = job->convolution;
    const tl_filter *filter = convolution->filter;
    const tl_axis *depth = &convolution->window.axes[TL_DEPTH];
    const tl_axis *height = &convolution->window.axes[TL_HEIGHT];
    const tl_axis *width = &convolution->window.axes[TL_WIDTH];
    const int64_t panel_width = tl_gemms()->panel_width;
    int64_t row = piece / job->pieces_in_row, plane = row / height->out;
    int64_t x = tl_part_start(width->out, job->pieces_in_row, piece % job->pieces_in_row);
    int64_t count =
        tl_part_start(width->out, job->pieces_in_row, piece % job->pieces_in_row + 1) - x;
    float *room = sums + filter->outputs * job->sum_floats;
    for (int64_t c = 0; c < filter->outputs; c++)
        copy_floats(sums + c * job->sum_floats, 1, filter->bias + c, 0, count);

    tl_row_filter taps = {.size = width->size, .stride = filter->inputs * panel_width};
    for (int64_t tap = 0; tap < depth->size * height->size; tap++) {
        int64_t z = tl_tap_position(depth, plane % depth->out, tap / height->size);
        int64_t y = tl_tap_position(height, row % height->out, tap % height->size);
        if (!tl_is_inside(depth, z) || !tl_is_inside(height, y)) continue;
        int64_t source = (plane / depth->out * depth->in + z) * height->in + y;
        for (int64_t input = 0; input < filter->inputs; input++) {
            const float *inputs = read_row(convolution, source, input, x - width->padding,
                                           count + width->size - 1, room);
            taps.weights = filter->weights + tap * taps.size * taps.stride + input * panel_width;
            for (int64_t c = 0; c < filter->outputs; c++, taps.weights++)
                tl_depthwise()->filter_row(&taps, inputs, count, sums + c * job->sum_floats);
        }
    }

    const tl_pixels residual = convolution->residual, out = convolution->out;
    int64_t pixel = row * width->out + x;
    for (int64_t c = 0; c < filter->outputs; c++, sums += job->sum_floats) {
        if (residual.data)
            copy_floats(room, 1, tl_pixel(residual, pixel) + c, residual.pitch, count);
        if (residual.data || convolution->activation.kind != TL_ACTIVATION_NONE)
            tl_affines()->pixels(&(tl_affine){.activation = convolution->activation}, 1, count,
                                 (tl_pixels){sums, 0}, (tl_pixels){residual.data ? room : NULL, 0},
                                 (tl_pixels){sums, 0});
        copy_floats(tl_pixel(out, pixel) + c, out.pitch, sums, 1, count);
    }
}

static void run_task(void *context, int64_t task, int thread) {
    const planes_job *job = context;
    int64_t end = tl_part_start(job->pieces, job->tasks, task + 1);
    for (int64_t piece = tl_part_start(job->pieces, job->tasks, task); piece < end; piece++)
        convolve_piece(job, piece, job->scratch + thread * job->scratch_floats);
}

bool tl_convolve_planes(const tl_convolution *convolution, tl_workspace *workspace) {
    /* A multiply-add here takes about as long as this many in a matrix product. */
    enum { RELATIVE_COST = 4, WORK_OF_A_TASK = 1 << 19 };
    const tl_filter *filter = convolution->filter;
    const tl_axis *width = &convolution->window.axes[TL_WIDTH];
    int64_t pixels = convolution->images * tl_output_pixels(&convolution->window);
    double work =
        (double)pixels * (double)(filter->taps * filter->inputs * filter->outputs) * RELATIVE_COST;
    planes_job job = {.convolution = convolution,
                      .pieces_in_row = tl_ceil_div(width->out, LONGEST_PIECE),
                      .sum_floats = tl_round_up(TL_MIN(width->out, LONGEST_PIECE), TL_LINE_FLOATS)};
    job.pieces = pixels / width->out * job.pieces_in_row;
    int threads = tl_threads_for(work);
    job.tasks = (int64_t)TL_MIN(work / WORK_OF_A_TASK + threads, (double)job.pieces);
    job.scratch_floats =
        (filter->outputs + 1) * job.sum_floats + tl_round_up(width->size, TL_LINE_FLOATS);
    job.scratch =
        (float *)tl_reserve_workspace(workspace, threads * job.scratch_floats, sizeof(float));
    if (!job.scratch) return false;
    tl_stoppable_tasks(job.tasks, threads, run_task, &job);
    return true;
}
