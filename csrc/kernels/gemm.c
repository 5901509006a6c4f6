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
    const tl_gemm *gemm;
    int64_t rows, columns; /* of one block */
    int64_t blocks_across;
} block_grid;

static void multiply_block(void *context, int64_t task, int thread) {
    (void)thread;
    const block_grid *grid = context;
    tl_gemm block = tl_gemm_block(grid->gemm, task / grid->blocks_across * grid->rows, grid->rows,
                                  task % grid->blocks_across * grid->columns, grid->columns);
    tl_gemms()->multiply(&block);
}

void tl_gemm_parallel(const tl_gemm *gemm) {
    const tl_gemm_kernels *kernels = tl_gemms();
    double work = (double)TL_MAX(gemm->m, ROWS_AT_FULL_SPEED) * (double)gemm->n * (double)gemm->k;
    if (work < 2 * MULTIPLY_ADDS_PER_THREAD || gemm->m == 0 || tl_thread_count() == 1) {
        kernels->multiply(gemm);
        return;
    }
    int threads = (int)TL_MIN(work / MULTIPLY_ADDS_PER_THREAD, tl_thread_count());
    double spare = TL_MIN(work / threads / MULTIPLY_ADDS_PER_SPARE_TASK, MOST_TASKS_PER_THREAD);
    int64_t tasks = threads * TL_MAX((int64_t)spare, 1);

    /* Each block reads its rows of A and its columns of B, so square ones read the least. */
    int64_t tiles = tl_ceil_div(gemm->m, kernels->tile_rows);
    int64_t panels = tl_ceil_div(gemm->n, kernels->panel_width);
    int64_t down = 1;
    double least_read = (double)gemm->m * (double)tasks + (double)gemm->n;
    for (int64_t parts = 2; parts <= TL_MIN(tasks, tiles); parts++) {
        if (tasks % parts != 0) continue;
        int64_t across = tasks / parts;
        double read = (double)gemm->m * (double)across + (double)gemm->n * (double)parts;
        if (read < least_read || tasks / down > panels) {
            least_read = read;
            down = parts;
        }
    }
    block_grid grid = {.gemm = gemm,
                       .rows = tl_ceil_div(tiles, down) * kernels->tile_rows,
                       .columns = tl_ceil_div(panels, tasks / down) * kernels->panel_width};
    grid.blocks_across = tl_ceil_div(gemm->n, grid.columns);
    tl_parallel_tasks(tl_ceil_div(gemm->m, grid.rows) * grid.blocks_across, threads, multiply_block,
                      &grid);
}
