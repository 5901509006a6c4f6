#include "ops/products/sweep.h"

#include <string.h>

#include "base/threads.h"

enum {
    /* Short enough that stacked layers overlap for most of a sequence. */
    ROWS_OF_STACKED_SWEEPS = 24,
    /* With this many rows, a thread does not wait for weights that it has to itself. */
    LEAST_ROWS_OF_A_PART = 4,
};

/* A sweep goes a stretch of steps at a time. Steps and rows are counted in its own direction. */
typedef struct progress {
    const tl_sweep *sweep;
    int64_t steps, rows;         /* done */
    int64_t end_steps, end_rows; /* done when the stretch is */
} progress;

static int64_t batch_at(const tl_sweep *sweep, int64_t step) {
    const tl_recurrence *net = sweep->net;
    if (!net->batch_sizes) return net->batch;
    return net->batch_sizes[sweep->reversed ? net->steps - 1 - step : step];
}

/* The first in memory of rows [begin, end). */
static int64_t first_row(const tl_sweep *sweep, int64_t begin, int64_t end) {
    return sweep->reversed ? sweep->net->rows - end : begin;
}

static void begin_stretch(progress *at, int64_t least_rows) {
    const tl_sweep *sweep = at->sweep;
    at->steps = at->end_steps;
    at->rows = at->end_rows;
    while (at->end_rows < sweep->net->rows && at->end_rows - at->rows < least_rows)
        at->end_rows += batch_at(sweep, at->end_steps++);
    int64_t row_bytes = sweep->input.weight->layout.sizes[1] * tl_dtype_size(sweep->net->dtype);
    tl_apply_affine(&sweep->input, at->end_rows - at->rows,
                    sweep->source->data + first_row(sweep, at->rows, at->end_rows) * row_bytes,
                    sweep->from_inputs);
}

/* Takes one step for the cell's batch of sequences, from `sequence` on, whose rows start at `row`.
 */
static void take_step(const tl_sweep *sweep, tl_cell_step cell, int64_t sequence, int64_t row) {
    const tl_recurrence *net = sweep->net;
    int64_t element = tl_dtype_size(net->dtype);
    int64_t bytes = net->output_size * element;
    char *state = sweep->state + sequence * bytes;
    cell.hidden = state;
    cell.from_hidden += sequence * net->gates * element;
    cell.next_hidden += sequence * net->size * element;
    cell.memory += sequence * net->size * element;
    tl_take_cell_step(&cell);
    if (net->projects) tl_apply_affine(&sweep->projection, cell.batch, cell.next_hidden, state);
    else memcpy(state, cell.next_hidden, (size_t)(cell.batch * bytes));
    for (int64_t i = 0; i < cell.batch; i++)
        memcpy(sweep->destination->data + ((row + i) * net->directions + sweep->reversed) * bytes,
               state + i * bytes, (size_t)bytes);
}

/* The stretches that have begun, each in parts of its batch. */
typedef struct stretch_job {
    const progress *sweeps;
    int64_t parts;
} stretch_job;

static void finish_stretch(void *context, int64_t task, int thread) {
    (void)thread;
    const stretch_job *job = context;
    const progress *at = &job->sweeps[task / job->parts];
    const tl_sweep *sweep = at->sweep;
    int64_t sequence = sweep->net->batch * (task % job->parts) / job->parts;
    int64_t end = sweep->net->batch * (task % job->parts + 1) / job->parts;
    int64_t row_bytes = sweep->net->gates * tl_dtype_size(sweep->net->dtype);
    int64_t first = first_row(sweep, at->rows, at->end_rows);
    tl_cell_step cell = sweep->step;
    for (int64_t step = at->steps, done = at->rows; step < at->end_steps; step++) {
        int64_t batch = batch_at(sweep, step);
        int64_t row = first_row(sweep, done, done + batch) + sequence;
        done += batch;
        cell.batch = TL_MIN(batch, end) - sequence;
        if (cell.batch <= 0) continue;
        cell.from_input = sweep->from_inputs + (row - first) * row_bytes;
        cell.backwards = step % 2 == 1;
        take_step(sweep, cell, sequence, row);
    }
}

/* A stretch whose steps are each shared among threads. The state is by turns in two places. */
typedef struct shared_stretch {
    const progress *at;
    tl_cell_block first;
} shared_stretch;

static void take_part_of_step(void *context, int64_t round, int part) {
    const shared_stretch *job = context;
    const progress *at = job->at;
    const tl_sweep *sweep = at->sweep;
    const tl_recurrence *net = sweep->net;
    int64_t done = at->rows + round * net->batch;
    int64_t row = first_row(sweep, done, done + net->batch);
    int64_t first = first_row(sweep, at->rows, at->end_rows);
    tl_cell_step cell = sweep->step;
    cell.from_input = (char *)((float *)sweep->from_inputs + (row - first) * net->gates);
    cell.backwards = round % 2 == 1;
    cell.hidden = round % 2 ? sweep->step.next_hidden : sweep->state;
    cell.next_hidden = round % 2 ? sweep->state : sweep->step.next_hidden;
    tl_cell_block block = tl_cell_block_at(&cell, job->first, part);
    tl_take_cell_block(&cell, block);
    float *outputs = (float *)sweep->destination->data + sweep->reversed * net->size + block.unit;
    for (int64_t i = block.row; i < block.row + block.rows; i++)
        memcpy(outputs + (row + i) * net->directions * net->size,
               (float *)cell.next_hidden + i * net->size + block.unit,
               (size_t)block.units * sizeof(float));
}

/* False if the steps are not of a kind to be shared so. */
static bool finish_shared_stretch(const progress *at) {
    const tl_sweep *sweep = at->sweep;
    const tl_recurrence *net = sweep->net;
    if (net->batch_sizes || net->projects || net->dtype != TL_FLOAT32 || net->batch == 0)
        return false;
    shared_stretch job = {.at = at};
    int parts = tl_divide_cell_step(&sweep->step, &job.first);
    if (parts == 1 || parts > TL_MOST_PARTS_OF_A_ROUND) return false;
    int64_t steps = at->end_steps - at->steps;
    tl_parallel_rounds(steps, parts, take_part_of_step, &job);
    if (steps % 2)
        memcpy(sweep->state, sweep->step.next_hidden,
               (size_t)(net->batch * net->size) * sizeof(float));
    return true;
}

void tl_run_sweeps(const tl_sweep *sweeps, int count) {
    /* Threads that share each step meet after it. It is faster to give each a part of the batch,
     * or, if its weights stay in L2, a sweep: then they meet once a stretch. */
    const tl_recurrence *net = sweeps->net;
    double work = tl_cell_step_work(&sweeps->step);
    int threads = tl_threads_for_work(work * (double)net->steps);
    bool fills_parts = net->batch >= (int64_t)threads * LEAST_ROWS_OF_A_PART;
    /* Parts lower than a tile read the weights more often than whole sweeps would. */
    bool has_low_parts = net->batch < (int64_t)threads * tl_gemms()->tile_rows;
    bool by_sweeps = fills_parts ? has_low_parts && count % threads == 0
                                 : work <= tl_gemm_work(1, 1, tl_l2_floats / 2);
    bool in_parts = fills_parts && !by_sweeps;
    if (count > 1 && (threads == 1 || !by_sweeps)) {
        for (int i = 0; i < count; i++) tl_run_sweeps(&sweeps[i], 1);
        return;
    }

    progress all[TL_MOST_SWEEPS_AT_ONCE];
    for (int i = 0; i < count; i++) all[i] = (progress){.sweep = &sweeps[i]};
    bool stacked = net->directions == 1 && count > 1;
    /* Each stacked layer starts a stretch after the one that it reads. */
    for (int first = 0, end = stacked ? 1 : count; first < count && !tl_should_stop();
         end = TL_MIN(end + 1, count)) {
        for (int i = first; i < end; i++)
            begin_stretch(&all[i], stacked ? ROWS_OF_STACKED_SWEEPS : TL_SWEEP_ROWS);
        stretch_job job = {all + first, in_parts ? threads : 1};
        int64_t tasks = (end - first) * job.parts;
        if (tasks > 1 || !finish_shared_stretch(&all[first]))
            tl_parallel_tasks(tasks, threads, finish_stretch, &job);
        while (first < end && all[first].end_rows == net->rows) first++;
    }
}
