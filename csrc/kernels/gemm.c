/* Sharing a product among threads. */
#include "kernels/gemm.h"

#include "base/threads.h"

enum {
    /* A few microseconds, against the half of one that it takes to hand work over. */
    MULTIPLY_ADDS_PER_THREAD = 1 << 17,
    /* Fewer rows than this take as long, since they wait for B. */
    ROWS_AT_FULL_SPEED = 4,
    /* Spare tasks let a thread that is ahead help one that was held up. */
    MOST_TASKS_PER_THREAD = 4,
    MULTIPLY_ADDS_PER_SPARE_TASK = 1 << 21,
};

tl_gemm tl_gemm_block(const tl_gemm *whole, int64_t row, int64_t rows, int64_t column,
                      int64_t columns) {
    tl_gemm block = *whole;
    block.m = TL_MIN(rows, whole->m - row);
    block.n = TL_MIN(columns, whole->n - column);
    block.a += row * whole->a_stride;
    if (block.packed_b) block.packed_b += column * whole->k;
    else block.b.data += column * whole->b.column_stride;
    block.c += row * whole->c_stride + column;
    block.epilogue = tl_epilogue_at(&whole->epilogue, row, column);
    return block;
}

typedef struct block_grid {
    int64_t rows, columns; /* of one block */
    int64_t blocks_across;
} block_grid;

/* Each product has the same number of blocks, some of which may be empty. */
typedef struct gemm_job {
    const tl_gemm *gemms;
    int count;
    block_grid grids[TL_MOST_GEMMS_AT_ONCE];
} gemm_job;

static void multiply_block(void *context, int64_t task, int thread) {
    (void)thread;
    const gemm_job *job = context;
    const tl_gemm *gemm = &job->gemms[task % job->count];
    const block_grid *grid = &job->grids[task % job->count];
    int64_t index = task / job->count;
    int64_t row = index / grid->blocks_across * grid->rows;
    int64_t column = index % grid->blocks_across * grid->columns;
    if (row >= gemm->m || column >= gemm->n) return;
    tl_gemm block = tl_gemm_block(gemm, row, grid->rows, column, grid->columns);
    tl_gemms()->multiply(&block);
}

/* Each block reads its rows of A and its columns of B, so square ones read the least. */
static block_grid divide(const tl_gemm *gemm, int64_t blocks) {
    const tl_gemm_kernels *kernels = tl_gemms();
    int64_t tiles = tl_ceil_div(gemm->m, kernels->tile_rows);
    int64_t panels = tl_ceil_div(gemm->n, kernels->panel_width);
    int64_t down = 1;
    double least_read = (double)gemm->m * (double)blocks + (double)gemm->n;
    for (int64_t parts = 2; parts <= TL_MIN(blocks, tiles); parts++) {
        if (blocks % parts != 0) continue;
        int64_t across = blocks / parts;
        double read = (double)gemm->m * (double)across + (double)gemm->n * (double)parts;
        if (read < least_read || blocks / down > panels) {
            least_read = read;
            down = parts;
        }
    }
    return (block_grid){.rows = tl_ceil_div(tiles, down) * kernels->tile_rows,
                        .columns = tl_ceil_div(panels, blocks / down) * kernels->panel_width,
                        .blocks_across = blocks / down};
}

void tl_gemm_parallel_all(const tl_gemm *gemms, int count) {
    double work = 0;
    for (int i = 0; i < count; i++)
        work += (double)TL_MAX(gemms[i].m, ROWS_AT_FULL_SPEED) * (double)gemms[i].n *
                (double)gemms[i].k;
    if (work < 2 * MULTIPLY_ADDS_PER_THREAD || tl_thread_count() == 1) {
        for (int i = 0; i < count; i++) tl_gemms()->multiply(&gemms[i]);
        return;
    }
    int threads = (int)TL_MIN(work / MULTIPLY_ADDS_PER_THREAD, tl_thread_count());
    double spare = TL_MIN(work / threads / MULTIPLY_ADDS_PER_SPARE_TASK, MOST_TASKS_PER_THREAD);
    int64_t blocks = threads * TL_MAX((int64_t)spare / count, 1);
    gemm_job job = {.gemms = gemms, .count = count};
    for (int i = 0; i < count; i++) job.grids[i] = divide(&gemms[i], blocks);
    tl_parallel_tasks(blocks * count, threads, multiply_block, &job);
}
