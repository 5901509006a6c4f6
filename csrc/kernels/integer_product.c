/* Choosing how to compute an integer product, and sharing it among threads. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/threads.h"
#include "kernels/gemm.h"
#include "kernels/integer_winograd.h"

/* The transformed weights are eight times as large, which pays only while they are small. */
bool tl_suits_integer_winograd(int64_t inputs, int64_t outputs) {
    enum { FEWEST_CHANNELS = 32, MOST_FILTERS = 256 * 256 };
    int width = tl_integer_winograds()->width;
    return !tl_uses_dot_products && inputs % width == 0 && outputs % width == 0 &&
           TL_MIN(inputs, outputs) >= FEWEST_CHANNELS && inputs <= MOST_FILTERS / outputs;
}

bool tl_fits_integer_winograd(const tl_integer_weights *weights) {
    for (int64_t j = 0; j < weights->n; j++) {
        int64_t sum = 0;
        for (int64_t i = 0; i < weights->k; i++) sum += abs(weights->rows[j * weights->k + i]);
        if (weights->zero_points[j] != 0 || sum * UINT8_MAX >= 1 << 25) return false;
    }
    return true;
}

static int64_t pixels_of(const tl_integer_product *product) {
    return product->images * tl_output_pixels(&product->window);
}

static int64_t tiles_of(const tl_integer_product *product) {
    const tl_axis *axes = product->window.axes;
    return product->images * tl_ceil_div(axes[TL_HEIGHT].out, TL_INTEGER_WINOGRAD_SIDE) *
           tl_ceil_div(axes[TL_WIDTH].out, TL_INTEGER_WINOGRAD_SIDE);
}

static int64_t panels_of(const tl_integer_product *product) {
    return tl_ceil_div(product->n, tl_integer_products()->panel_width);
}

static bool takes_winograd(const tl_integer_product *product) {
    /* A tile costs as much as seven pixels, and a few tiles wait for the weights. */
    enum { FEWEST_PIXELS_OF_A_TILE = 9, FEWEST_TILES = 12 };
    return product->winograd_panels && product->bytes && tiles_of(product) >= FEWEST_TILES &&
           pixels_of(product) / FEWEST_PIXELS_OF_A_TILE >= tiles_of(product);
}

tl_integer_shares tl_share_integer_product(const tl_integer_product *product) {
    enum { FASTER_THAN_FLOATS = 3, MOST_TILES = 30, L2_FLOATS_PER_TILE_INPUT = 32 };
    int64_t k = tl_integer_product_depth(product);
    double work = tl_gemm_work(pixels_of(product), product->groups * product->n, k);
    tl_integer_shares shares = {.threads = tl_threads_for_work(work / FASTER_THAN_FLOATS),
                                .is_winograd = takes_winograd(product),
                                .column_parts = 1};
    int64_t rows = shares.is_winograd ? tiles_of(product) : pixels_of(product);
    int64_t most = TL_INTEGER_BLOCK_ROWS;
    if (shares.is_winograd)
        most = TL_MAX(
            6, TL_MIN(MOST_TILES, tl_l2_floats / L2_FLOATS_PER_TILE_INPUT / product->channels));
    shares.row_blocks = tl_ceil_div(rows, most);
    /* Half a block still repays reading all the weights. */
    int64_t even = tl_round_up(shares.row_blocks, shares.threads);
    if (rows / even > most / 2) shares.row_blocks = even;
    else if (product->groups < shares.threads)
        shares.column_parts = TL_MIN(shares.threads, panels_of(product));
    most = tl_ceil_div(rows, shares.row_blocks);
    shares.scratch_bytes = tl_round_up(
        shares.is_winograd ? tl_integer_winograds()->scratch_bytes(most, product->channels)
                           : tl_integer_products()->scratch_bytes(most, k),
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
    bool is_winograd = job->shares->is_winograd;
    int64_t blocks = job->shares->row_blocks, parts = job->shares->column_parts;
    int64_t rows = is_winograd ? tiles_of(product) : pixels_of(product),
            panels = panels_of(product);
    int64_t index = task / product->groups % blocks, part = task / product->groups / blocks;
    tl_integer_block block = {.row = index * (rows / blocks) + TL_MIN(index, rows % blocks),
                              .rows = rows / blocks + (index < rows % blocks),
                              .group = task % product->groups,
                              .panel = panels * part / parts,
                              .end_panel = panels * (part + 1) / parts};
    if (block.rows == 0) return;
    char *scratch = job->scratch + thread * job->shares->scratch_bytes;
    if (is_winograd) tl_integer_winograds()->convolve(product, &block, scratch);
    else tl_integer_products()->multiply(product, &block, scratch);
}

void tl_run_integer_product(const tl_integer_product *product, const tl_integer_shares *shares,
                            void *scratch) {
    tl_stoppable_tasks(shares->row_blocks * shares->column_parts * product->groups, shares->threads,
                       multiply_block, &(product_job){product, shares, scratch});
}
