/* Pooling and grid sampling give the same answers whatever is in the lanes, on every instruction
 * set, and stay inside their buffers. */
#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "expect.h"
#include "guarded.h"
#include "kernels/grid.h"
#include "kernels/pooling.h"

static guarded_floats random_reals(tl_dtype dtype, int64_t count) {
    guarded_floats reals = guarded_random_floats(dtype == TL_FLOAT64 ? 2 * count : count);
    for (int64_t i = 0; i < count; i++)
        tl_set_real(dtype, reals.data, i, 1.2 * next_random_float());
    return reals;
}

static void expect_alike(tl_dtype dtype, const guarded_floats *results, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        EXPECT(fabs(tl_real_at(dtype, results[0].data, i) - tl_real_at(dtype, results[1].data, i)) <
               1e-6);
    guarded_free(results[0]);
    guarded_free(results[1]);
}

static void check_pooling(tl_dtype dtype, int64_t width, int64_t stride, bool averages) {
    enum { PLANES = 2, HEIGHT = 3, MOST_OUTPUTS = PLANES * HEIGHT * 400 };
    tl_pooling pooling = {{{TL_UNIT_AXIS,
                            {HEIGHT, HEIGHT, 3, 1, 1, 1},
                            {width, (width - 1) / stride + 1, 5, stride, 2, 1}}},
                          .averages = averages};
    const tl_pooling_kernels *kernels =
        dtype == TL_FLOAT32 ? tl_pooling_float() : tl_pooling_double();
    int64_t outputs = PLANES * tl_output_pixels(&pooling.window);
    static int64_t indices[2][MOST_OUTPUTS];
    guarded_floats in = random_reals(dtype, PLANES * tl_input_pixels(&pooling.window));
    guarded_floats out[] = {random_reals(dtype, outputs), random_reals(dtype, outputs)};
    kernels->by_rows(
        &(tl_pool_job){&pooling, in.data, out[0].data, indices[0], -INFINITY, PLANES, 0, 0}, 0,
        (int64_t)PLANES * HEIGHT);
    kernels->by_pixels(
        &(tl_pool_job){&pooling, in.data, out[1].data, indices[1], -INFINITY, 1, 1, 1}, 0, outputs);
    EXPECT(memcmp(indices[0], indices[1], sizeof indices[0]) == 0);
    expect_alike(dtype, out, outputs);
    guarded_free(in);
}

static void check_grid(tl_dtype dtype, tl_grid_mode mode, int64_t channels) {
    const int64_t width = 3, height = 2, pixels = width * height, points = 77;
    guarded_floats grid = random_reals(dtype, 2 * points), out[2];
    guarded_floats images[] = {random_reals(dtype, channels * pixels),
                               random_reals(dtype, channels * pixels)};
    for (int64_t i = 0; i < channels * pixels; i++)
        tl_set_real(dtype, images[1].data, i % pixels * channels + i / pixels,
                    tl_real_at(dtype, images[0].data, i));
    for (int last = 0; last < 2; last++) {
        int64_t pitch = last ? channels : 1;
        out[last] = random_reals(dtype, channels * points);
        tl_grid_job job = {.mode = mode,
                           .dims = 2,
                           .sizes = {width, height},
                           .strides = {pitch, width * pitch},
                           .channels = channels,
                           .channel_stride = last ? 1 : pixels,
                           .image = images[last].data,
                           .grid = grid.data,
                           .points = points,
                           .to = out[last].data,
                           .to_channel_stride = points};
        (dtype == TL_FLOAT32 ? tl_grid_float() : tl_grid_double())->sample(&job);
        guarded_free(images[last]);
    }
    expect_alike(dtype, out, channels * points);
    guarded_free(grid);
}

int main(void) {
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        for (int is_double = 0; is_double < 2; is_double++) {
            tl_dtype dtype = is_double ? TL_FLOAT64 : TL_FLOAT32;
            for (int64_t width = 5; width < 400; width += 13)
                for (int trial = 0; trial < 10; trial++)
                    check_pooling(dtype, width, 1 + trial / 2, trial % 2);
            for (int64_t channels = 3; channels < 80; channels += 13)
                for (int mode = 0; mode <= TL_GRID_BICUBIC; mode++)
                    check_grid(dtype, (tl_grid_mode)mode, channels);
        }
    }
    return 0;
}
