#include "kernels/integer_product.h"

#include "base/alloc.h"
#include "base/threads.h"
#include "kernels/gemm.h"

static int64_t rows_of(const tl_integer_product *product) {
    return product->images * tl_output_pixels(&product->window);
}

static int64_t panels_of(const tl_integer_product *product) {
    return tl_ceil_div(product->n, tl_integer_products()->panel_width);
}

tl_integer_shares tl_share_integer_product(const tl_integer_product *product) {
    enum { FASTER_THAN_FLOATS = 3, ROWS_THAT_REPAY_READING_ALL_WEIGHTS = 32 };
    int64_t rows = rows_of(product), k = tl_integer_product_depth(product);
    double work = tl_gemm_work(rows, product->groups * product->n, k) / FASTER_THAN_FLOATS;
    tl_integer_shares shares = {tl_threads_for_work(work), tl_ceil_div(rows, TL_INTEGER_BLOCK_ROWS),
                                1, 0};
    int64_t even = tl_round_up(shares.row_blocks, shares.threads);
    if (rows / even >= ROWS_THAT_REPAY_READING_ALL_WEIGHTS) shares.row_blocks = even;
    else if (product->groups < shares.threads)
        shares.column_parts = TL_MIN(shares.threads, panels_of(product));
    shares.scratch_bytes =
        tl_round_up(tl_integer_products()->scratch_bytes(tl_ceil_div(rows, shares.row_blocks), k),
                    TL_ALIGNMENT);
    return shares;
}

typedef struct product_job {
    const tl_integer_product *product;
    const tl_integer_shares *shares;
    char *scratch;
} product_job;

static void multiply_block(void *context, int64_t task, int thread) {
    const product_job *job = context;
    const tl_integer_product *product = job->product;
    int64_t blocks = job->shares->row_blocks, parts = job->shares->column_parts;
    int64_t rows = rows_of(product), panels = panels_of(product);
    int64_t index = task / product->groups % blocks, part = task / product->groups / blocks;
    tl_integer_block block = {.row = index * (rows / blocks) + TL_MIN(index, rows % blocks),
                              .rows = rows / blocks + (index < rows % blocks),
                              .group = task % product->groups,
                              .panel = panels * part / parts,
                              .end_panel = panels * (part + 1) / parts};
    if (block.rows > 0)
        tl_integer_products()->multiply(product, &block,
                                        job->scratch + thread * job->shares->scratch_bytes);
}

void tl_run_integer_product(const tl_integer_product *product, const tl_integer_shares *shares,
                            void *scratch) {
    tl_stoppable_tasks(shares->row_blocks * shares->column_parts * product->groups, shares->threads,
                       multiply_block, &(product_job){product, shares, scratch});
}
