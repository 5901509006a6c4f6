/* Convolution as a matrix product with a row for each output pixel. The rows are never gathered: a
 * table says where each tap of each pixel lies, and points at zeros for padding. A task makes the
 * table for its own block of pixels, so nothing is kept for a size of image. */
#include <string.h>

#include "base/threads.h"
#include "kernels/convolution/sparse.h"
#include "kernels/move.h"

enum {
    /* The pixels of a block, if the weights stay in L2 themselves, and otherwise. */
    TILES_UNDER_SMALL_FILTER = 16,
    MOST_TILES = 36,
    TASKS_PER_THREAD = 8,
    PANELS_THAT_REPAY_LISTING = 32,
    /* Fewer pixels than this take as long, since they wait for the weights. */
    PIXELS_AT_FULL_SPEED = 4,
    FLOATS_PER_THREAD = 1 << 14,
};

typedef struct direct_job {
    const tl_convolution *convolution;
    /* These differ from the convolution's where the taps along a row are read as one. */
    tl_window window;
    tl_pixels in;
    int64_t inputs, block, taps;

    bool is_pointwise, has_prologue, skips_zeros;
    int64_t panels_per_group;
    /* A line is a run of output pixels at even strides: all of them, or, if the filter is
     * transposed, those of one row that meet the same taps. */
    int64_t lines, line_length;
    int64_t blocks_per_line, most_rows;
    int64_t panel_ranges;
    const float *zeros;
    char *scratch;
    int64_t scratch_bytes, lists_at; /* of one thread, and where its lists of nonzeros start */
} direct_job;

typedef struct pixel_block {
    int64_t first, stride, count;
} pixel_block;

static pixel_block block_at(const direct_job *job, int64_t index) {
    int64_t tile_rows = tl_gemms()->tile_rows;
    int64_t tiles = tl_ceil_div(job->line_length, tile_rows);
    int64_t part = index % job->blocks_per_line;
    int64_t begin = tl_part_start(tiles, job->blocks_per_line, part) * tile_rows;
    int64_t end = tl_part_start(tiles, job->blocks_per_line, part + 1) * tile_rows;
    if (!job->convolution->filter->transposed || job->is_pointwise)
        return (pixel_block){begin, 1, TL_MIN(end, job->line_length) - begin};
    const tl_axis *width = &job->window.axes[TL_WIDTH];
    int64_t phases = TL_MIN(width->stride, width->out);
    int64_t line = index / job->blocks_per_line;
    int64_t length = tl_ceil_div(width->out - line % phases, width->stride);
    return (pixel_block){line / phases * width->out + line % phases + begin * width->stride,
                         width->stride, TL_MIN(end, length) - begin};
}

/* The input that a tap joins to an output, which may lie in the padding. False if there is none. */
static inline bool input_of(const tl_axis *axis, bool transposed, int64_t output, int64_t tap,
                            int64_t *input) {
    if (!transposed) {
        *input = tl_tap_position(axis, output, tap);
        return true;
    }
    int64_t distance = output + axis->padding - tap * axis->dilation;
    *input = distance / axis->stride;
    return distance % axis->stride == 0;
}

/* Enters `count` pixels of one row of the output, from `x` on, in a table of `rows` columns. */
static void enter_row(const direct_job *job, int64_t row, int64_t x, int64_t count,
                      const float **sources, int64_t rows, int64_t *is_used) {
    const tl_axis *depth = &job->window.axes[TL_DEPTH];
    const tl_axis *height = &job->window.axes[TL_HEIGHT];
    const tl_axis width = job->window.axes[TL_WIDTH];
    bool transposed = job->convolution->filter->transposed;
    int64_t stride = transposed ? 1 : width.stride;
    int64_t plane = row / height->out;
    int64_t image = plane / depth->out;
    int64_t tap = 0;
    for (int64_t tap_z = 0; tap_z < depth->size; tap_z++) {
        for (int64_t tap_y = 0; tap_y < height->size; tap_y++) {
            int64_t z = 0;
            int64_t y = 0;
            bool has_row = input_of(depth, transposed, plane - image * depth->out, tap_z, &z) &&
                           input_of(height, transposed, row - plane * height->out, tap_y, &y) &&
                           tl_is_inside(depth, z) && tl_is_inside(height, y);
            for (int64_t tap_x = 0; tap_x < width.size; tap_x++, tap++) {
                const float **to = sources + tap * rows;
                int64_t from = 0;
                int64_t begin = 0;
                int64_t end = has_row && input_of(&width, transposed, x, tap_x, &from) ? count : 0;
                while (begin < end && from + begin * stride < 0) begin++;
                while (begin < end && from + (end - 1) * stride >= width.in) end--;
                for (int64_t i = 0; i < begin; i++) to[i] = job->zeros;
                for (int64_t i = end; i < count; i++) to[i] = job->zeros;
                if (begin == end) continue;
                is_used[tap] = true;
                tl_pixels in = job->in;
                from += ((image * depth->in + z) * height->in + y) * width.in;
                for (int64_t i = begin; i < end; i++) to[i] = tl_pixel(in, from + i * stride);
            }
        }
    }
}

/* Leaves out the taps that meet nothing but padding. */
static void make_table(const direct_job *job, pixel_block block, char *scratch,
                       tl_panel_product *product) {
    int64_t *taps = (int64_t *)scratch;
    const float **sources = (const float **)(taps + job->taps);
    int64_t width = job->window.axes[TL_WIDTH].out;
    memset(taps, 0, (size_t)job->taps * sizeof *taps);
    for (int64_t done = 0; done < block.count;) {
        int64_t pixel = block.first + done * block.stride;
        int64_t count = TL_MIN(block.count - done, width - pixel % width);
        enter_row(job, pixel / width, pixel % width, count, sources + done, block.count, taps);
        done += count;
    }
    int64_t used = 0;
    for (int64_t tap = 0; tap < job->taps; tap++) {
        if (!taps[tap]) continue;
        if (used < tap)
            memcpy(sources + used * block.count, sources + tap * block.count,
                   (size_t)block.count * sizeof *sources);
        taps[used++] = tap;
    }
    product->sources = sources;
    product->taps = taps;
    product->tap_count = used;
}

void tl_apply_prologue(const tl_convolution *convolution, int64_t first, int64_t count,
                       int64_t channel, int64_t channels, tl_pixels to) {
    int64_t pixels = tl_input_pixels(&convolution->window);
    for (int64_t pixel = first, run; pixel < first + count; pixel += run) {
        run = TL_MIN(first + count - pixel, pixels - pixel % pixels);
        tl_affine affine = convolution->prologue;
        if (affine.scale) affine.scale += pixel / pixels * convolution->scale_stride + channel;
        if (affine.shift) affine.shift += channel;
        tl_pixels in = {tl_pixel(convolution->in, pixel) + channel, convolution->in.pitch};
        tl_affines()->pixels(&affine, run, channels, in, (tl_pixels){0},
                             (tl_pixels){tl_pixel(to, pixel - first), to.pitch});
    }
}

/* Points the product at its outputs. The residual goes in first, since it may be the output. */
static void aim_product(const direct_job *job, pixel_block block, int64_t channel, bool is_first,
                        bool is_last, tl_panel_product *product) {
    const tl_convolution *convolution = job->convolution;
    tl_pixels added = is_first ? convolution->residual : convolution->out;
    product->c = tl_pixel(convolution->out, block.first) + channel;
    product->c_stride = convolution->out.pitch * block.stride;
    product->epilogue = (tl_epilogue){
        .bias = is_first ? convolution->filter->bias + channel : NULL,
        .residual = added.data ? tl_pixel(added, block.first) + channel : NULL,
        .residual_stride = added.pitch * block.stride,
        .activation = is_last ? convolution->activation : (tl_activation){0},
    };
}

static void run_task(void *context, int64_t task, int thread) {
    const direct_job *job = context;
    const tl_filter *filter = job->convolution->filter;
    pixel_block block = block_at(job, task / job->panel_ranges);
    if (block.count <= 0) return;
    int64_t width = tl_gemms()->panel_width;
    int64_t tiles = tl_ceil_div(block.count, tl_gemms()->tile_rows);
    int64_t panels = filter->groups * job->panels_per_group;
    int64_t begin = tl_part_start(panels, job->panel_ranges, task % job->panel_ranges);
    int64_t end = tl_part_start(panels, job->panel_ranges, task % job->panel_ranges + 1);
    int64_t panel_floats = job->inputs * job->taps * width;
    char *scratch = job->scratch + thread * job->scratch_bytes;
    tl_panel_product product = {.rows = block.count, .tap_count = 1, .is_far = true};
    if (!job->is_pointwise) make_table(job, block, scratch, &product);
    bool skips_zeros = job->skips_zeros && product.tap_count > 0;
    tl_nonzeros nonzeros;
    if (skips_zeros)
        tl_place_nonzeros(scratch + job->lists_at, block.count, job->taps, job->block, &nonzeros);

    for (int64_t k = 0; k < job->inputs; k += job->block) {
        product.depth = TL_MIN(job->block, job->inputs - k);
        bool is_last = k + product.depth == job->inputs;
        tl_pixels a = {tl_pixel(job->in, job->is_pointwise ? block.first : 0) + k, job->in.pitch};
        if (job->has_prologue) {
            a = (tl_pixels){(float *)scratch, tl_round_up(job->block, TL_LINE_FLOATS)};
            tl_apply_prologue(job->convolution, block.first, block.count, k, product.depth, a);
        }
        product.a = a.data;
        product.a_stride = a.pitch;
        const float *weights = filter->weights + k * job->taps * width;
        int64_t pass_floats = product.depth * job->taps * width;
        tl_look_ahead(&product, NULL, pass_floats, tiles, product.depth * product.tap_count);
        if (tiles == 1) product.ahead_stride = 0;
        product.source_offset = k;
        if (skips_zeros) tl_sparse()->list(&product, &nonzeros);
        for (int64_t panel = begin, count = 1; panel < end; panel += count) {
            if (skips_zeros)
                count = end - panel > TL_MOST_SPARSE_PANELS ? TL_BEST_SPARSE_PANELS : end - panel;
            int64_t group = filter->groups == 1 ? 0 : panel / job->panels_per_group;
            int64_t column = (panel - group * job->panels_per_group) * width;
            product.source_offset = group * job->inputs + k;
            product.panel = weights + panel * panel_floats;
            product.columns = (int)TL_MIN(width, filter->outputs - column);
            product.ahead = (uintptr_t)(panel + count < end ? product.panel + count * panel_floats
                                        : is_last           ? product.panel + pass_floats
                                                  : weights + begin * panel_floats + pass_floats);
            aim_product(job, block, group * filter->outputs + column, k == 0, is_last, &product);
            if (skips_zeros) tl_sparse()->multiply(&product, &nonzeros, (int)count, panel_floats);
            else if (filter->form == TL_FILTER_FEW_OUTPUTS) tl_panels()->dots(&product);
            else if (job->is_pointwise) tl_panels()->strided(&product);
            else tl_panels()->indirect(&product);
        }
    }
}

/* Cuts the work into tasks, and says how many threads are to run them. */
static int share_out(direct_job *job) {
    const tl_convolution *convolution = job->convolution;
    const tl_filter *filter = convolution->filter;
    const tl_axis *width = &job->window.axes[TL_WIDTH];
    int64_t tile_rows = tl_gemms()->tile_rows;
    int64_t pixels = convolution->images * tl_output_pixels(&job->window);
    int64_t outputs = filter->groups * filter->outputs;
    int64_t weights = outputs * job->inputs * job->taps;
    int threads = tl_threads_for((double)TL_MAX(pixels, PIXELS_AT_FULL_SPEED) * (double)weights);
    job->lines = 1;
    job->line_length = pixels;
    if (filter->transposed && !job->is_pointwise) {
        job->lines = pixels / width->out * TL_MIN(width->stride, width->out);
        job->line_length = tl_ceil_div(width->out, width->stride);
    }

    int64_t tiles = tl_ceil_div(job->line_length, tile_rows);
    int64_t floats_per_pixel = job->block * TL_MIN(job->taps, 4) + 2 * job->taps;
    int64_t most_tiles =
        weights <= tl_l2_floats / 3 && !job->skips_zeros ? TILES_UNDER_SMALL_FILTER : MOST_TILES;
    most_tiles = TL_MAX(1, TL_MIN(most_tiles, tl_block_of_a() / floats_per_pixel / tile_rows));
    job->blocks_per_line = tl_ceil_div(tiles, most_tiles);
    /* Threads that share the pixels each read all the weights, and the other way round. */
    int64_t panels = filter->groups * job->panels_per_group;
    int64_t most_ranges = job->skips_zeros ? TL_MAX(panels / TL_BEST_SPARSE_PANELS, 1) : panels;
    if (job->lines == 1 && (2 * pixels >= outputs || most_ranges < threads))
        job->blocks_per_line = TL_MIN(tiles, tl_round_up(job->blocks_per_line, threads));
    job->most_rows = tl_ceil_div(tiles, job->blocks_per_line) * tile_rows;

    int64_t blocks = job->lines * job->blocks_per_line;
    int64_t tasks = threads == 1 ? 1 : threads * (job->has_prologue ? 1 : TASKS_PER_THREAD);
    if (job->skips_zeros)
        tasks = TL_MAX(threads, TL_MIN(tasks, blocks * panels / PANELS_THAT_REPAY_LISTING));
    job->panel_ranges = TL_MIN(most_ranges, tl_ceil_div(tasks, blocks));
    return threads;
}

void tl_copy_padded_row(const tl_convolution *convolution, int64_t row, int64_t left, int64_t count,
                        float *to) {
    const int64_t size = sizeof(float), channels = convolution->filter->inputs;
    int64_t width = convolution->window.axes[TL_WIDTH].in;
    int64_t before = TL_MIN(TL_MAX(-left, 0), count);
    int64_t inside = TL_MAX(TL_MIN(left + count, width) - TL_MAX(left, 0), 0);
    memset(to, 0, (size_t)(before * channels * size));
    memset(to + (before + inside) * channels, 0,
           (size_t)((count - before - inside) * channels * size));
    if (inside == 0) return;
    int64_t pixel = row * width + left + before, pixels = tl_input_pixels(&convolution->window);
    const float *from = convolution->in.data;
    tl_plane strides = {size, pixels * size};
    if (convolution->planar_input) {
        from += pixel / pixels * pixels * channels + pixel % pixels;
    } else {
        from = tl_pixel(convolution->in, pixel);
        strides = (tl_plane){convolution->in.pitch * size, size};
    }
    tl_mover(size)((char *)(to + before * channels), (tl_plane){channels * size, size},
                   (const char *)from, strides, inside, channels);
}

/* Copies rows of the input to those of job->in. */
static void pad_rows(void *context, int64_t begin, int64_t end) {
    const direct_job *job = context;
    int64_t left = -job->convolution->window.axes[TL_WIDTH].padding;
    int64_t padded = job->window.axes[TL_WIDTH].in;
    for (int64_t row = begin; row < end; row++)
        tl_copy_padded_row(job->convolution, row, left, padded, tl_pixel(job->in, row * padded));
}

bool tl_convolve_directly(const tl_convolution *convolution, bool skips_zeros,
                          tl_workspace *workspace) {
    const tl_filter *filter = convolution->filter;
    direct_job job = {
        .convolution = convolution,
        .window = convolution->window,
        .in = convolution->in,
        .inputs = filter->inputs,
        .block = filter->block,
        .taps = filter->taps,
        .is_pointwise = tl_is_pointwise(filter, &convolution->window),
        .has_prologue = tl_affine_acts(&convolution->prologue),
        .skips_zeros = skips_zeros,
        .panels_per_group = tl_ceil_div(filter->outputs, tl_gemms()->panel_width),
    };
    tl_axis *width = &job.window.axes[TL_WIDTH];
    int64_t input_rows =
        convolution->images * job.window.axes[TL_DEPTH].in * job.window.axes[TL_HEIGHT].in;
    int64_t copied = 0;
    if (filter->form == TL_FILTER_BY_ROWS) {
        job.block = job.inputs *= width->size;
        job.taps /= width->size;
        bool is_in_order =
            convolution->planar_input ? filter->inputs == 1 : job.in.pitch == filter->inputs;
        job.in.pitch = filter->inputs;
        int64_t padded =
            TL_MAX(width->padding + width->in, (width->out - 1) * width->stride + width->size);
        if (padded > width->in || !is_in_order) copied = input_rows * padded * filter->inputs;
        width->in = padded;
        width->size = 1;
        width->padding = 0;
    }
    int threads = share_out(&job);

    const int64_t size = sizeof(float);
    int64_t zeros = job.is_pointwise ? 0 : tl_round_up(filter->groups * job.inputs, TL_LINE_FLOATS);
    job.scratch_bytes = job.is_pointwise
                            ? job.most_rows * tl_round_up(job.block, TL_LINE_FLOATS) * size
                            : tl_round_up(job.taps * (job.most_rows + 1) * 8, TL_ALIGNMENT);
    job.lists_at = job.scratch_bytes;
    if (job.skips_zeros)
        job.scratch_bytes += tl_place_nonzeros(NULL, job.most_rows, job.taps, job.block, NULL);
    job.scratch =
        tl_reserve_workspace(workspace, 1, threads * job.scratch_bytes + (zeros + copied) * size);
    if (!job.scratch) return false;
    float *shared = (float *)(job.scratch + threads * job.scratch_bytes);
    job.zeros = memset(shared, 0, (size_t)(zeros * size));
    if (copied) {
        job.in.data = shared + zeros;
        tl_parallel_for(input_rows, FLOATS_PER_THREAD / (copied / input_rows) + 1, pad_rows, &job);
    }
    tl_stoppable_tasks(job.lines * job.blocks_per_line * job.panel_ranges, threads, run_task, &job);
    return true;
}
