#include "ops/products/sweep.h"

#include <string.h>

#include "base/threads.h"

enum {
    /* Short enough that stacked layers overlap for most of a sequence. */
    ROWS_OF_STACKED_SWEEPS = 24,
    /* In multiply-adds: a step whose weights fit in one core's L2. */
    LONGEST_SMALL_STEP = 1 << 19,
};

/* A sweep goes a stretch of steps at a time. Steps and rows are counted in its own direction. */
typedef struct progress {
    _Alignas(128) const tl_sweep *sweep;
    tl_cell_step cell;
    int64_t steps, rows;         /* done */
    int64_t end_steps, end_rows; /* done when the stretch is */
} progress;

static int64_t batch_at(const tl_sweep *sweep, int64_t step) {
    const tl_network *net = sweep->net;
    if (!net->batch_sizes) return net->batch;
    return net->batch_sizes[sweep->reversed ? net->steps - 1 - step : step];
}

/* The first in memory of rows [begin, end). */
static int64_t first_row(const tl_sweep *sweep, int64_t begin, int64_t end) {
    return sweep->reversed ? sweep->net->rows - end : begin;
}

static void begin_stretch(progress *at, int64_t least_rows) {
    const tl_sweep *sweep = at->sweep;
    while (at->end_rows < sweep->net->rows && at->end_rows - at->rows < least_rows)
        at->end_rows += batch_at(sweep, at->end_steps++);
    int64_t row_bytes = sweep->input.weight->layout.sizes[1] * tl_dtype_size(sweep->net->dtype);
    tl_apply_affine(&sweep->input, at->end_rows - at->rows,
                    sweep->source->data + first_row(sweep, at->rows, at->end_rows) * row_bytes,
                    sweep->from_inputs);
}

static void take_step(const tl_sweep *sweep, tl_cell_step *cell, int64_t row) {
    const tl_network *net = sweep->net;
    int64_t bytes = net->output_size * tl_dtype_size(net->dtype);
    cell->backwards = !cell->backwards;
    tl_take_cell_step(cell);
    if (net->projects)
        tl_apply_affine(&sweep->projection, cell->batch, cell->next_hidden, sweep->state);
    else memcpy(sweep->state, cell->next_hidden, (size_t)(cell->batch * bytes));
    for (int64_t i = 0; i < cell->batch; i++)
        memcpy(sweep->destination->data + ((row + i) * net->directions + sweep->reversed) * bytes,
               sweep->state + i * bytes, (size_t)bytes);
}

static void finish_stretch(void *all, int64_t index, int thread) {
    (void)thread;
    progress *at = (progress *)all + index;
    const tl_sweep *sweep = at->sweep;
    int64_t row_bytes = sweep->net->gates * tl_dtype_size(sweep->net->dtype);
    int64_t first = first_row(sweep, at->rows, at->end_rows);
    for (; at->steps < at->end_steps; at->steps++, at->rows += at->cell.batch) {
        at->cell.batch = batch_at(sweep, at->steps);
        int64_t row = first_row(sweep, at->rows, at->rows + at->cell.batch);
        at->cell.from_input = sweep->from_inputs + (row - first) * row_bytes;
        take_step(sweep, &at->cell, row);
    }
}

/* Small steps are over too soon for threads to share them well, so each sweep gets its own. */
static int threads_for_sweeps(const tl_sweep *sweep) {
    double work = tl_cell_step_work(&sweep->step);
    return work <= LONGEST_SMALL_STEP ? tl_threads_for_work(work * (double)sweep->net->steps) : 1;
}

void tl_run_sweeps(const tl_sweep *sweeps, int count) {
    const tl_network *net = sweeps->net;
    progress all[TL_MOST_SWEEPS_AT_ONCE];
    for (int i = 0; i < count; i++)
        all[i] = (progress){.sweep = &sweeps[i], .cell = sweeps[i].step};
    bool stacked = net->directions == 1 && count > 1;
    int threads = threads_for_sweeps(sweeps);
    if (threads == 1 && count > 1) {
        for (int i = 0; i < count; i++) tl_run_sweeps(&sweeps[i], 1);
        return;
    }
    /* Each stacked layer starts a stretch after the one that it reads. */
    for (int first = 0, end = stacked ? 1 : count; first < count; end = TL_MIN(end + 1, count)) {
        for (int i = first; i < end; i++)
            begin_stretch(&all[i], stacked ? ROWS_OF_STACKED_SWEEPS : TL_SWEEP_ROWS);
        tl_parallel_tasks(end - first, threads, finish_stretch, all + first);
        while (first < end && all[first].rows == net->rows) first++;
    }
}
