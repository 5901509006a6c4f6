/* The convolution and pooling kernels against their definitions, on every instruction set. */
#include "kernels/convolution.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/threads.h"
#include "guarded.h"
#include "kernels/convolution/sparse.h"
#include "kernels/pooling.h"

enum { MOST_BUFFERS = 16 };

static guarded_floats buffers[MOST_BUFFERS];
static int buffer_count, failures;

static float *floats(int64_t count) {
    buffers[buffer_count] = guarded_random_floats(count);
    return buffers[buffer_count++].data;
}

static void free_buffers(void) {
    while (buffer_count > 0) guarded_free(buffers[--buffer_count]);
}

static int64_t pick(int64_t least, int64_t most) {
    return least + (int64_t)((next_random_float() + 1.0) / 2 * (double)(most - least + 1));
}

static bool one_in(int64_t odds) { return pick(1, odds) == 1; }

static tl_pixels random_pixels(int64_t count, int64_t channels) {
    int64_t pitch = channels + (one_in(3) ? 5 : 0);
    return (tl_pixels){floats((count - 1) * pitch + channels), pitch};
}

static tl_activation random_activation(void) {
    if (one_in(3)) return (tl_activation){0};
    if (one_in(2)) return (tl_activation){.kind = TL_ACTIVATION_CLAMP, .low = -1, .high = 2};
    return (tl_activation){.kind = TL_ACTIVATION_LEAKY_RELU, .slope = 0.25F};
}

static double activate(double x, tl_activation activation) {
    if (activation.kind == TL_ACTIVATION_LEAKY_RELU) return x > 0 ? x : x * activation.slope;
    if (activation.kind == TL_ACTIVATION_NONE) return x;
    return x < activation.low ? activation.low : x > activation.high ? activation.high : x;
}

static void expect(const char *what, int64_t trial, float got, double want) {
    if (got == want || (isnan(got) && isnan(want)) || fabs(got - want) < 5e-4) return;
    if (failures++ < 10)
        printf("%s, %s, trial %d: %g, not %g\n", tl_isa_name(tl_active_isa), what, (int)trial, got,
               want);
}

static tl_axis random_axis(int64_t most_size, int64_t most_input, bool transposed) {
    tl_axis axis = {.size = pick(1, most_size),
                    .stride = one_in(2) ? 1 : pick(2, 3),
                    .dilation = one_in(4) ? 2 : 1};
    int64_t reach = (axis.size - 1) * axis.dilation + 1;
    axis.padding = pick(0, reach / 2);
    axis.in = pick(TL_MAX(reach - 2 * axis.padding, 2), reach + most_input);
    axis.out = transposed ? (axis.in - 1) * axis.stride + reach - 2 * axis.padding
                          : (axis.in + 2 * axis.padding - reach) / axis.stride + 1;
    return axis;
}

static tl_window random_window(bool transposed) {
    tl_window window = {{TL_UNIT_AXIS, TL_UNIT_AXIS, TL_UNIT_AXIS}};
    int64_t dims = pick(1, 3);
    window.axes[TL_WIDTH] = random_axis(7, dims == 1 ? 200 : dims == 2 ? 12 : 3, transposed);
    if (dims > 1) window.axes[TL_HEIGHT] = random_axis(3, dims == 2 ? 16 : 2, transposed);
    if (dims > 2) window.axes[TL_DEPTH] = random_axis(2, 1, transposed);
    return window;
}

/* The input pixel that a tap joins to an output pixel, or -1. */
static int64_t source_of(const tl_window *window, bool transposed, int64_t pixel, int64_t tap) {
    int64_t source = 0;
    int64_t step = 1;
    for (int a = TL_WIDTH; a >= 0; a--) {
        const tl_axis *axis = &window->axes[a];
        int64_t at = tl_tap_position(axis, pixel % axis->out, tap % axis->size);
        if (transposed) {
            at = pixel % axis->out + axis->padding - tap % axis->size * axis->dilation;
            at = at % axis->stride ? -1 : at / axis->stride;
        }
        if (at < 0 || at >= axis->in) return -1;
        source += at * step;
        step *= axis->in;
        pixel /= axis->out;
        tap /= axis->size;
    }
    return source + pixel * step;
}

/* A filter, and the weights that it was packed from. */
typedef struct test_filter {
    tl_filter packed;
    const float *weights, *bias;
} test_filter;

static test_filter random_filter(const tl_window *window, bool transposed, int64_t groups,
                                 int64_t inputs, int64_t outputs) {
    test_filter filter = {tl_describe_filter(window, transposed, groups, inputs, outputs),
                          floats(groups * inputs * outputs * tl_window_taps(window)),
                          floats(groups * outputs)};
    tl_pack_filter(&filter.packed, floats(tl_filter_floats(&filter.packed)), filter.weights, NULL);
    tl_pack_bias(&filter.packed, floats(tl_bias_floats(&filter.packed)), filter.bias);
    return filter;
}

/* Into dense pixels. */
static float *convolve_plainly(const test_filter *filter, const tl_window *window, int64_t images,
                               tl_pixels in, tl_pixels residual, tl_activation activation) {
    const tl_filter *shape = &filter->packed;
    int64_t channels = shape->groups * shape->outputs;
    float *out = floats(images * tl_output_pixels(window) * channels);
    int64_t sources[64];
    for (int64_t pixel = 0; pixel < images * tl_output_pixels(window); pixel++) {
        for (int64_t tap = 0; tap < shape->taps; tap++)
            sources[tap] = source_of(window, shape->transposed, pixel, tap);
        for (int64_t c = 0; c < channels; c++) {
            int64_t first = c / shape->outputs * shape->inputs;
            int64_t output = c % shape->outputs;
            double sum = filter->bias[c] + (residual.data ? tl_pixel(residual, pixel)[c] : 0.0);
            for (int64_t tap = 0; tap < shape->taps; tap++) {
                for (int64_t i = 0; sources[tap] >= 0 && i < shape->inputs; i++) {
                    int64_t pair = shape->transposed ? (first + i) * shape->outputs + output
                                                     : c * shape->inputs + i;
                    sum += (double)tl_pixel(in, sources[tap])[first + i] *
                           filter->weights[pair * shape->taps + tap];
                }
            }
            out[pixel * channels + c] = (float)activate(sum, activation);
        }
    }
    return out;
}

/* Runs the convolution, and compares it with `filter` applied to `plain_input`. Returns what it
 * should have given. */
static const float *check_with(bool (*convolve)(const tl_convolution *, tl_workspace *),
                               const char *what, int64_t trial, const tl_convolution *convolution,
                               const test_filter *filter, tl_pixels plain_input) {
    int64_t pixels = convolution->images * tl_output_pixels(&convolution->window);
    int64_t channels = filter->packed.groups * filter->packed.outputs;
    const float *want =
        convolve_plainly(filter, &convolution->window, convolution->images, plain_input,
                         convolution->residual, convolution->activation);
    tl_workspace workspace = {0};
    if (!convolve(convolution, &workspace)) abort();
    tl_workspace_release(&workspace);
    for (int64_t i = 0; i < pixels * channels; i++)
        expect(what, trial, tl_pixel(convolution->out, i / channels)[i % channels], want[i]);
    return want;
}

/* The same by whichever algorithm suits, after giving it an output and an activation. */
static const float *check(const char *what, int64_t trial, tl_convolution *convolution,
                          const test_filter *filter, tl_pixels plain_input) {
    int64_t pixels = convolution->images * tl_output_pixels(&convolution->window);
    int64_t channels = filter->packed.groups * filter->packed.outputs;
    convolution->filter = &filter->packed;
    convolution->out = random_pixels(pixels, channels);
    convolution->activation = random_activation();
    if (filter->packed.form != TL_FILTER_DEPTHWISE && one_in(2))
        convolution->residual = one_in(2) ? convolution->out : random_pixels(pixels, channels);
    return check_with(tl_convolve, what, trial, convolution, filter, plain_input);
}

/* Gives the convolution an input, in planes at times, and returns it as pixels. */
static tl_pixels random_input(tl_convolution *convolution, const test_filter *filter) {
    int64_t pixels = tl_input_pixels(&convolution->window), inputs = filter->packed.inputs;
    tl_pixels in = random_pixels(convolution->images * pixels, filter->packed.groups * inputs);
    convolution->in = in;
    if (filter->packed.form != TL_FILTER_BY_ROWS || one_in(2)) return in;
    convolution->planar_input = true;
    convolution->in.data = floats(convolution->images * pixels * inputs);
    for (int64_t i = 0; i < convolution->images * pixels * inputs; i++)
        convolution->in.data[i] =
            tl_pixel(in, i / pixels / inputs * pixels + i % pixels)[i / pixels % inputs];
    return in;
}

static void test_direct(int64_t trial) {
    bool transposed = one_in(4);
    tl_convolution convolution = {.window = random_window(transposed), .images = pick(1, 2)};
    int64_t groups = one_in(3) ? pick(2, 3) : 1;
    int64_t inputs = one_in(2) ? pick(1, 5) : pick(14, 36) / groups;
    test_filter filter = random_filter(&convolution.window, transposed, groups, inputs,
                                       one_in(3) ? pick(1, 4) : pick(1, 40) / groups + 1);
    check("direct", trial, &convolution, &filter, random_input(&convolution, &filter));
}

static void test_planes(int64_t trial) {
    tl_convolution convolution = {.window = random_window(false), .images = pick(1, 2)};
    tl_axis *width = &convolution.window.axes[TL_WIDTH];
    *width = (tl_axis){
        .in = pick(32, trial % 8 ? 150 : 1200), .size = pick(2, 9), .stride = 1, .dilation = 1};
    width->padding = pick(0, width->size);
    width->out = width->in + 2 * width->padding - width->size + 1;
    int64_t inputs = one_in(2) ? 1 : pick(2, 3);
    test_filter filter = random_filter(&convolution.window, false, 1, inputs, pick(1, 3));
    check("planes", trial, &convolution, &filter, random_input(&convolution, &filter));
}

static tl_window pointwise_window(int64_t pixels) {
    tl_window window = {{TL_UNIT_AXIS, TL_UNIT_AXIS, TL_UNIT_AXIS}};
    window.axes[TL_WIDTH].in = window.axes[TL_WIDTH].out = pixels;
    return window;
}

static void test_pointwise(int64_t trial) {
    int64_t pixels = pick(1, 60);
    int64_t inputs = one_in(6) ? pick(580, 700) : pick(1, 40);
    tl_convolution convolution = {.window = pointwise_window(pixels), .images = pick(1, 2)};
    test_filter filter =
        random_filter(&convolution.window, false, 1, inputs, pick(1, one_in(3) ? 4 : 70));
    convolution.in = random_pixels(convolution.images * pixels, inputs);
    tl_affine *prologue = &convolution.prologue;
    convolution.scale_stride = one_in(2) ? inputs : 0;
    if (one_in(2))
        prologue->scale = floats(inputs + (convolution.images - 1) * convolution.scale_stride);
    if (one_in(3)) prologue->shift = floats(inputs);
    if (one_in(3)) prologue->activation = random_activation();
    tl_pixels plain = random_pixels(convolution.images * pixels, inputs);
    for (int64_t i = 0; i < convolution.images * pixels * inputs; i++) {
        int64_t c = i % inputs;
        double x = tl_pixel(convolution.in, i / inputs)[c];
        if (prologue->scale)
            x *= prologue->scale[i / inputs / pixels * convolution.scale_stride + c];
        if (prologue->shift) x += prologue->shift[c];
        tl_pixel(plain, i / inputs)[c] = (float)activate(x, prologue->activation);
    }
    check("pointwise", trial, &convolution, &filter, plain);
}

static void test_depthwise(int64_t trial) {
    tl_convolution convolution = {.window = random_window(false), .images = pick(1, 2)};
    int64_t channels = pick(2, 70);
    int64_t inputs = one_in(2) ? channels : pick(1, 9);
    tl_window pointwise = pointwise_window(tl_input_pixels(&convolution.window));
    test_filter filter = random_filter(&convolution.window, false, channels, 1, 1);
    test_filter expansion = random_filter(&pointwise, false, 1, inputs, channels);
    tl_pixels plain = convolution.in =
        random_pixels(convolution.images * tl_input_pixels(&pointwise), inputs);
    if (inputs != channels) {
        convolution.expansion = &expansion.packed;
        convolution.expansion_activation = random_activation();
        plain = (tl_pixels){convolve_plainly(&expansion, &pointwise, convolution.images, plain,
                                             (tl_pixels){0}, convolution.expansion_activation),
                            channels};
    }
    convolution.means = random_pixels(convolution.images, channels);
    const float *want = check("depthwise", trial, &convolution, &filter, plain);
    int64_t pixels = tl_output_pixels(&convolution.window);
    for (int64_t i = 0; i < convolution.images * channels; i++) {
        double sum = 0;
        for (int64_t p = 0; p < pixels; p++)
            sum += want[(i / channels * pixels + p) * channels + i % channels];
        expect("means", trial, tl_pixel(convolution.means, i / channels)[i % channels],
               sum / (double)pixels);
    }
}

static void test_small_groups(int64_t trial) {
    tl_convolution convolution = {.window = random_window(false), .images = pick(1, 2)};
    int64_t groups = pick(2, 9);
    int64_t outputs = one_in(3) ? pick(2, 9) : 1 << pick(1, 2);
    int64_t inputs = outputs & (outputs - 1) ? 1 : pick(1, outputs);
    test_filter filter = random_filter(&convolution.window, false, groups, inputs, outputs);
    convolution.in =
        random_pixels(convolution.images * tl_input_pixels(&convolution.window), groups * inputs);
    check("small groups", trial, &convolution, &filter, convolution.in);
}

static void test_winograd(int64_t trial) {
    /* Up to four patches have a kernel of their own. */
    static const int64_t small_sizes[][2] = {{7, 7}, {4, 8}, {4, 11}, {8, 7}};
    const int64_t *small = trial < (int64_t)TL_COUNT_OF(small_sizes) ? small_sizes[trial] : NULL;
    tl_convolution convolution = {.window.axes[TL_DEPTH] = TL_UNIT_AXIS,
                                  .images = small ? 1 : pick(1, 2),
                                  .allows_winograd = true};
    for (int a = TL_HEIGHT; a <= TL_WIDTH; a++) {
        tl_axis axis = {.out = small ? small[a - TL_HEIGHT] : pick(7, 16),
                        .size = 3,
                        .stride = 1,
                        .padding = pick(0, 2),
                        .dilation = !small && one_in(4) ? 2 : 1};
        axis.in = axis.out + 2 * (axis.dilation - axis.padding);
        convolution.window.axes[a] = axis;
    }
    if (!small && trial % 3 == 2) convolution.window.axes[TL_DEPTH] = random_axis(3, 0, false);
    int64_t inputs = pick(50, 80);
    int64_t pixels = convolution.images * tl_input_pixels(&convolution.window);
    test_filter filter = random_filter(&convolution.window, false, 1, inputs, pick(16, 40));
    convolution.in = random_pixels(pixels, inputs);
    if (trial % 2) {
        tl_pixel(convolution.in, pick(0, pixels - 1))[pick(0, inputs - 1)] = INFINITY;
        tl_pixel(convolution.in, pick(0, pixels - 1))[pick(0, inputs - 1)] = NAN;
    }
    check("Winograd", trial, &convolution, &filter, convolution.in);
}

static void test_bands(int64_t trial) {
    static const int64_t heights[][2] = {{7, 2}, {8, 2}, {4, 1}, {6, 2}, {3, 1}, {11, 4}, {10, 3}};
    const int64_t *height = heights[trial % (int64_t)TL_COUNT_OF(heights)];
    tl_convolution convolution = {.images = pick(1, 2), .allows_winograd = true};
    tl_axis *axes = convolution.window.axes;
    axes[TL_DEPTH] = TL_UNIT_AXIS;
    axes[TL_HEIGHT] = (tl_axis){.out = pick(1, 9), .size = height[0], .stride = height[1]};
    axes[TL_WIDTH] = (tl_axis){.out = pick(5, 70), .size = pick(2, 5), .stride = pick(1, 2)};
    for (tl_axis *axis = axes + TL_HEIGHT; axis <= axes + TL_WIDTH; axis++) {
        axis->dilation = 1;
        axis->padding = pick(0, (axis->size - 1) / 2);
        axis->in = (axis->out - 1) * axis->stride + axis->size - 2 * axis->padding +
                   pick(0, axis->stride - 1);
    }
    test_filter filter = random_filter(&convolution.window, false, 1, pick(1, 4), pick(16, 50));
    tl_pixels in = random_input(&convolution, &filter);
    if (trial % 2 && !convolution.planar_input)
        *tl_pixel(in, pick(0, tl_input_pixels(&convolution.window) - 1)) =
            trial % 3 ? NAN : INFINITY;
    convolution.filter = &filter.packed;
    int64_t pixels = convolution.images * tl_output_pixels(&convolution.window);
    convolution.out = random_pixels(pixels, filter.packed.outputs);
    convolution.activation = random_activation();
    check_with(tl_convolve_in_bands, "bands", trial, &convolution, &filter, in);
}

static void test_transposed_depthwise(int64_t trial) {
    tl_convolution convolution = {.window = random_window(true), .images = pick(1, 2)};
    for (int a = 0; a < TL_AXES; a++) {
        tl_axis *axis = &convolution.window.axes[a];
        /* Padding beyond the filter's reach crops the input. */
        int64_t more = axis->out > 12 && one_in(3) ? 5 : 0;
        axis->padding += more;
        axis->out += pick(0, axis->stride - 1) - 2 * more;
    }
    int64_t groups = pick(2, 20);
    test_filter filter =
        random_filter(&convolution.window, true, groups, 1, one_in(3) ? pick(2, 3) : 1);
    convolution.in =
        random_pixels(convolution.images * tl_input_pixels(&convolution.window), groups);
    check("transposed depthwise", trial, &convolution, &filter, convolution.in);
}

static void test_sparse(int64_t trial) {
    tl_convolution convolution = {.window = pointwise_window(pick(24, 70)), .images = pick(1, 2)};
    int64_t inputs = trial % 4 == 0 ? pick(580, 700) : pick(48, 140);
    for (int a = TL_HEIGHT; trial % 2 && a <= TL_WIDTH; a++) {
        /* So much padding leaves some pixels with no input at all. */
        tl_axis axis = {.out = pick(5, 6), .size = 2, .stride = pick(1, 2), .dilation = 1};
        axis.padding = trial % 3 ? 1 : 2;
        axis.in = (axis.out - 1) * axis.stride + axis.size - 2 * axis.padding;
        convolution.window.axes[a] = axis;
        inputs = pick(48, 80);
    }
    int64_t pixels = convolution.images * tl_input_pixels(&convolution.window);
    test_filter filter = random_filter(&convolution.window, false, 1, inputs,
                                       (4 + trial % 7) * tl_gemms()->panel_width);
    convolution.filter = &filter.packed;
    tl_pixels in = convolution.in = random_pixels(pixels, inputs);
    for (int64_t i = 0; i < pixels * inputs; i++)
        if (i / inputs != 1 && !one_in(8)) tl_pixel(in, i / inputs)[i % inputs] = 0;
    tl_pixel(in, pixels - 1)[inputs - 1] = trial % 3 ? INFINITY : NAN;
    if (pixels >= 24) expect("sparse", trial, tl_time_when_sparse(&convolution) < 1, true);
    check("sparse", trial, &convolution, &filter, in);
}

static void test_pooling(int64_t trial) {
    tl_pooling pooling = {.window = random_window(false), .averages = one_in(2), .divisor = 3};
    const tl_window *window = &pooling.window;
    int64_t channels = pick(1, 80);
    int64_t pixels = 2 * tl_output_pixels(window);
    tl_pixels in = random_pixels(2 * tl_input_pixels(window), channels);
    tl_pixels out = random_pixels(pixels, channels);
    tl_pixel(in, pick(0, tl_input_pixels(window)))[0] = NAN;
    tl_pool_job job = {&pooling, in.data, out.data, NULL, -INFINITY, channels, in.pitch, out.pitch};
    tl_pooling_float()->by_pixels(&job, 0, pixels);
    for (int64_t i = 0; i < pixels * channels; i++) {
        double want = pooling.averages ? 0 : -INFINITY;
        for (int64_t tap = 0; tap < tl_window_taps(window); tap++) {
            int64_t source = source_of(window, false, i / channels, tap);
            if (source < 0) continue;
            double x = tl_pixel(in, source)[i % channels];
            if (pooling.averages) want += x / 3;
            else if (x > want || isnan(x)) want = x;
        }
        expect("pooling", trial, tl_pixel(out, i / channels)[i % channels], want);
    }
}

int main(void) {
    static const struct {
        void (*run)(int64_t trial);
        int trials;
    } tests[] = {{test_direct, 60},    {test_pointwise, 40},
                 {test_depthwise, 60}, {test_small_groups, 30},
                 {test_winograd, 13},  {test_sparse, 14},
                 {test_bands, 42},     {test_transposed_depthwise, 24},
                 {test_planes, 24},    {test_pooling, 15}};
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        for (size_t i = 0; i < TL_COUNT_OF(tests); i++) {
            for (int trial = 0; trial < tests[i].trials; trial++) {
                tl_set_thread_count((int)pick(1, 3));
                tl_l2_floats = (int64_t)1 << pick(12, 19);
                tests[i].run(trial);
                free_buffers();
            }
        }
    }
    return failures != 0;
}
