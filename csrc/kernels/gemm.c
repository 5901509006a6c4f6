/* Sharing a product among threads. */
#include "kernels/gemm.h"

#include "base/threads.h"

enum {
    /* Multiply-adds by a whole row of a panel. They take a few microseconds, against the half of
     * one that it takes to hand work over. */
    PANEL_ROWS_PER_THREAD = 1 << 13,
    /* Spare tasks let a thread that is ahead help one that was held up. */
    MOST_TASKS_PER_THREAD = 24,
    MULTIPLY_ADDS_PER_SPARE_TASK = 1 << 20,
    ROWS_THAT_REPAY_READING_B = 64,
    ROWS_THAT_REPAY_PACKING_B = 128,
    COLUMNS_THAT_REPAY_ROUNDING = 512,
    MULTIPLY_ADDS_WORTH_A_POLL = 1 << 20,
    MOST_MULTIPLY_ADDS_AT_ONCE = 1 << 30,
};

tl_gemm tl_gemm_block(const tl_gemm *whole, int64_t row, int64_t rows, int64_t column,
                      int64_t columns) {
    tl_gemm block = *whole;
    block.m = TL_MIN(rows, whole->m - row);
    block.n = TL_MIN(columns, whole->n - column);
    block.a += row * whole->a_stride;
    if (block.packing != TL_PACKED_FLOAT32) block.first_column += column;
    else if (block.packed_b) block.packed_b = tl_packed_panel(whole, column);
    else block.b.data += column * whole->b.column_stride;
    block.c += row * whole->c_stride + column;
    block.epilogue = tl_epilogue_at(&whole->epilogue, row, column);
    return block;
}

/* On the calling thread, in pieces between which a watch can stop it. */
static void multiply_in_pieces(const tl_gemm *gemm) {
    const tl_gemm_kernels *kernels = tl_gemms();
    double work = (double)gemm->m * (double)gemm->n * (double)gemm->k;
    if (work >= MULTIPLY_ADDS_WORTH_A_POLL && tl_should_stop()) return;
    if (work <= MOST_MULTIPLY_ADDS_AT_ONCE ||
        TL_MAX(gemm->m, gemm->n) <= ROWS_THAT_REPAY_PACKING_B) {
        kernels->multiply(gemm);
        return;
    }
    /* Rows repay the packing of B, so columns are given up sooner. */
    bool by_rows = gemm->m > 4 * gemm->n || gemm->n <= kernels->panel_width;
    int64_t row = by_rows ? tl_round_up(gemm->m / 2, kernels->tile_rows) : 0;
    int64_t column = by_rows ? 0 : tl_round_up(gemm->n / 2, kernels->panel_width);
    tl_gemm first = tl_gemm_block(gemm, 0, by_rows ? row : gemm->m, 0, by_rows ? gemm->n : column);
    tl_gemm second = tl_gemm_block(gemm, row, gemm->m, column, gemm->n);
    multiply_in_pieces(&first);
    multiply_in_pieces(&second);
}

/* Pairs of rows, and panels, are dealt evenly to the blocks: a last tile that is not whole costs
 * less than a thread that has a tile fewer. */
typedef struct block_grid {
    int64_t pairs, panels;
    int64_t down, across;
} block_grid;

typedef struct gemm_job {
    const tl_gemm *gemms;
    int count;
    block_grid grids[TL_MOST_GEMMS_AT_ONCE];
} gemm_job;

static void multiply_block(void *context, int64_t task, int thread) {
    (void)thread;
    const gemm_job *job = context;
    const tl_gemm_kernels *kernels = tl_gemms();
    const block_grid *grid = job->grids;
    for (; task >= grid->down * grid->across; grid++) task -= grid->down * grid->across;
    int64_t i = task / grid->across;
    int64_t j = task % grid->across;
    int64_t row = grid->pairs * i / grid->down * 2;
    int64_t end_row = grid->pairs * (i + 1) / grid->down * 2;
    int64_t column = grid->panels * j / grid->across * kernels->panel_width;
    int64_t end_column = grid->panels * (j + 1) / grid->across * kernels->panel_width;
    tl_gemm block = tl_gemm_block(&job->gemms[grid - job->grids], row, end_row - row, column,
                                  end_column - column);
    multiply_in_pieces(&block);
}

/* A thread's blocks follow one another along the same rows, which stay in its cache meanwhile. */
static block_grid divide(const tl_gemm *gemm, int threads, int64_t blocks) {
    const tl_gemm_kernels *kernels = tl_gemms();
    block_grid grid = {.pairs = tl_ceil_div(gemm->m, 2),
                       .panels = tl_ceil_div(gemm->n, kernels->panel_width)};
    if (grid.pairs == 0 || grid.panels == 0) return grid;
    int64_t least_rows = gemm->packed_b ? ROWS_THAT_REPAY_READING_B : ROWS_THAT_REPAY_PACKING_B;
    int64_t rows = TL_MAX(least_rows, tl_block_of_a() / TL_MAX(gemm->k, 1));
    grid.down = tl_ceil_div(gemm->m, rows);
    if (grid.down > 1 || gemm->m >= TL_MIN(gemm->n, least_rows * threads))
        grid.down = tl_round_up(grid.down, threads);
    grid.across = TL_MIN(tl_ceil_div(blocks, grid.down), grid.panels);
    /* With integer weights each block rounds its rows of A anew. */
    if (tl_is_integer_packing(gemm->packing) && gemm->m > 1) {
        int64_t most =
            TL_MAX(gemm->n / COLUMNS_THAT_REPAY_ROUNDING, tl_ceil_div(threads, grid.down));
        grid.across = TL_MIN(grid.across, most);
        blocks = TL_MIN(blocks, TL_MAX(grid.down * grid.across, threads));
    }
    grid.down = TL_MIN(TL_MAX(grid.down, tl_ceil_div(blocks, grid.across)),
                       tl_ceil_div(gemm->m, kernels->tile_rows));
    return grid;
}

int tl_threads_for_work(double multiply_adds) {
    double per_thread = PANEL_ROWS_PER_THREAD * tl_gemms()->panel_width;
    if (multiply_adds < 2 * per_thread) return 1;
    return (int)TL_MIN(multiply_adds / per_thread, tl_thread_count());
}

void tl_gemm_parallel_all(const tl_gemm *gemms, int count) {
    double work = 0;
    for (int i = 0; i < count; i++) work += tl_gemm_work(gemms[i].m, gemms[i].n, gemms[i].k);
    int threads = tl_threads_for_work(work);
    if (threads == 1) {
        for (int i = 0; i < count; i++) multiply_in_pieces(&gemms[i]);
        return;
    }
    double spare = TL_MIN(work / threads / MULTIPLY_ADDS_PER_SPARE_TASK, MOST_TASKS_PER_THREAD);
    int64_t blocks = threads * TL_MAX((int64_t)spare / count, 1);
    gemm_job job = {.gemms = gemms, .count = count};
    int64_t tasks = 0;
    for (int i = 0; i < count; i++) {
        job.grids[i] = divide(&gemms[i], threads, blocks);
        tasks += job.grids[i].down * job.grids[i].across;
    }
    tl_parallel_tasks(tasks, threads, multiply_block, &job);
}
