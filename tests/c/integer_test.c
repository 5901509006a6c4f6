/* The integer product and the depthwise kernel against plain loops, on every instruction set. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "guarded.h"
#include "kernels/integer_winograd.h"

static int64_t below(int64_t limit) {
    return (int64_t)((next_random_float() + 1) / 2 * (float)limit) % limit;
}

/* They end where the floats do. */
static uint8_t *guarded_bytes(int64_t count, guarded_floats *owner) {
    *owner = guarded_random_floats(count / 4 + 1);
    return (uint8_t *)(owner->data + count / 4 + 1) - count;
}

typedef struct trial {
    tl_integer_product product;
    tl_integer_weights weights;
    bool tries_winograd;
} trial;

static int winograd_count;

static int64_t source_of(const trial *t, int a, int64_t output, int64_t tap) {
    const tl_axis *axis = &t->product.window.axes[a];
    if (!t->product.is_transposed) return tl_tap_position(axis, output, tap);
    for (int64_t i = 0; i < axis->in; i++)
        if (tl_tap_position(axis, i, tap) == output) return i;
    return -1;
}

static int32_t plain_sum(const trial *t, int64_t row, int64_t column) {
    const tl_integer_product *p = &t->product;
    const tl_axis *height = &p->window.axes[TL_HEIGHT], *width = &p->window.axes[TL_WIDTH];
    int32_t sum = 0;
    for (int64_t tap = 0; tap < height->size * width->size; tap++) {
        int64_t h = source_of(t, TL_HEIGHT, row / width->out % height->out, tap / width->size);
        int64_t w = source_of(t, TL_WIDTH, row % width->out, tap % width->size);
        if (!tl_is_inside(height, h) || !tl_is_inside(width, w)) continue;
        int64_t pixel = (row / width->out / height->out * height->in + h) * width->in + w;
        const uint8_t *a = p->a + (pixel * p->groups + column / p->n) * p->channels;
        const int8_t *b = t->weights.rows + column * t->weights.k + tap * p->channels;
        for (int64_t c = 0; c < p->channels; c++)
            sum += (a[c] - p->a_zero_point) * (b[c] - t->weights.zero_points[column]);
    }
    return sum;
}

static tl_axis random_axis(bool is_pointwise, bool is_transposed) {
    tl_axis axis = {1 + below(9), 0, 1 + below(3), 1 + below(2), below(2), 1 + below(4) / 3};
    if (is_pointwise) axis = (tl_axis){axis.in, 0, 1, 1, 0, 1};
    int64_t reach = (axis.size - 1) * axis.dilation + 1;
    axis.out = is_transposed ? (axis.in - 1) * axis.stride - 2 * axis.padding + reach
                             : tl_floor_div(axis.in + 2 * axis.padding - reach, axis.stride) + 1;
    return axis.out > 0 ? axis : random_axis(is_pointwise, is_transposed);
}

static void multiply(trial *t) {
    tl_integer_product *p = &t->product;
    const tl_integer_product_kernels *kernels = tl_integer_products();
    int64_t k = t->weights.k,
            bytes = tl_ceil_div(p->n, kernels->panel_width) * kernels->panel_bytes(k);
    char *panels = tl_malloc_aligned((size_t)(p->groups * bytes));
    for (int64_t g = 0, j = 0; g < p->groups; g++, j += p->n)
        kernels->pack(panels + g * bytes,
                      &(tl_integer_weights){t->weights.rows + j * k, p->n, k, t->weights.scales + j,
                                            t->weights.zero_points + j});
    p->panels = panels;
    char *transformed = NULL;
    if (t->tries_winograd && tl_fits_integer_winograd(&t->weights)) {
        const tl_integer_winograd_kernels *winograd = tl_integer_winograds();
        transformed = tl_malloc_aligned(
            (size_t)(p->n / winograd->width * winograd->panel_bytes(p->channels)));
        winograd->pack(transformed, &t->weights);
    }
    p->winograd_panels = transformed;
    tl_integer_shares shares = tl_share_integer_product(p);
    guarded_floats scratch = guarded_random_floats(shares.threads * shares.scratch_bytes / 4);
    tl_run_integer_product(p, &shares, scratch.data);
    guarded_free(scratch);
    tl_free(panels);
    tl_free(transformed);
    winograd_count += shares.is_winograd;
}

static void convolve_depthwise(const trial *t) {
    const tl_integer_product *p = &t->product;
    const tl_depthwise_integer_kernels *kernels = tl_integer_depthwises();
    void *filters = tl_malloc_aligned((size_t)kernels->filter_bytes(p->groups, t->weights.k));
    kernels->pack_filters(filters, &t->weights);
    tl_quantized_depthwise layer = {
        p->window, p->images,       p->groups,
        p->a,      p->a_zero_point, filters,
        p->ending, p->bytes,        tl_malloc_aligned((size_t)kernels->table_bytes(p->groups))};
    kernels->prepare(&layer);
    kernels->convolve(&layer, 0, p->images * p->window.axes[TL_HEIGHT].out);
    tl_free(layer.tables);
    tl_free(filters);
}

/* From all near the zero point to all anywhere, which takes a block through each of its forms. */
static void fill_activations(uint8_t *a, int64_t count, int zero_point) {
    static const int64_t one_wild_in[] = {1, 40, 300, 1000000};
    int64_t rarity = one_wild_in[below(4)], spread = 16 << below(3);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = below(rarity) ? zero_point + below(2 * spread) - spread : below(256);
        a[i] = (uint8_t)TL_MAX(0, TL_MIN(255, value));
    }
}

static void shape_for_winograd(trial *t) {
    tl_integer_product *p = &t->product;
    for (int a = TL_HEIGHT; a <= TL_WIDTH; a++) {
        int64_t in = 11 + below(9), padding = below(3);
        p->window.axes[a] = (tl_axis){in, in + 2 * padding - 2, 3, 1, padding, 1};
    }
    p->channels = p->n = 32;
    p->groups = 1;
    p->is_transposed = p->has_weight_zero_points = false;
    t->tries_winograd = true;
}

/* The scales are powers of two and the biases whole, so that nothing is rounded but the result. */
static bool passes(bool is_depthwise) {
    enum { MOST_COLUMNS = 200, MOST_WEIGHTS = MOST_COLUMNS * 9 * 40 };
    static int8_t rows[MOST_WEIGHTS];
    float scales[MOST_COLUMNS];
    int32_t zero_points[MOST_COLUMNS];
    bool is_pointwise = below(3) == 0, is_transposed = !is_depthwise && below(5) == 0;
    trial t = {{.window = {{TL_UNIT_AXIS, random_axis(is_pointwise, is_transposed),
                            random_axis(is_pointwise, is_transposed)}},
                .is_transposed = is_transposed,
                .images = 1 + below(2),
                .groups = is_depthwise ? tl_integer_depthwises()->least_channels + below(70)
                                       : 1 + below(5) / 4,
                .channels = is_depthwise ? 1 : 1 + below(is_pointwise ? 150 : 40),
                .n = is_depthwise ? 1 : 1 + below(40),
                .a_zero_point = (int32_t)(below(2) * below(256)),
                .has_weight_zero_points = below(3) == 0,
                .backwards = below(2)},
               {rows, .scales = scales, .zero_points = zero_points},
               false};
    tl_integer_product *p = &t.product;
    if (!is_depthwise && below(25) == 0) shape_for_winograd(&t);
    int64_t n = t.weights.n = p->groups * p->n, k = t.weights.k = tl_integer_product_depth(p);
    int64_t inputs = p->images * tl_input_pixels(&p->window) * p->groups * p->channels;
    int64_t outputs = p->images * tl_output_pixels(&p->window) * n, extreme = below(3);
    for (int64_t i = 0; i < n * k; i++) rows[i] = (int8_t)(extreme == 0 ? -128 : below(256) - 128);
    guarded_floats owners[2], bias = guarded_random_floats(n),
                              floats = guarded_random_floats(outputs);
    for (int64_t j = 0; j < n; j++) {
        scales[j] = ldexpf(1, (int)below(3));
        zero_points[j] = p->has_weight_zero_points ? (int32_t)below(21) - 10 : 0;
        bias.data[j] = (float)(4 * below(100));
    }
    uint8_t *a = guarded_bytes(inputs, &owners[0]), *bytes = guarded_bytes(outputs, &owners[1]);
    fill_activations(a, inputs, p->a_zero_point);
    p->a = a;
    p->ending = (tl_requantization){1, bias.data, below(2), {is_depthwise ? 64 : 512, 100, 3, 250}};
    if (is_depthwise || t.tries_winograd || below(2)) p->bytes = bytes;
    else p->floats = floats.data;
    if (is_depthwise) convolve_depthwise(&t);
    else multiply(&t);

    bool is_right = true;
    for (int64_t i = 0; i < outputs && is_right; i++) {
        float exact = (float)plain_sum(&t, i / n, i % n) * scales[i % n] + bias.data[i % n];
        is_right =
            p->floats
                ? floats.data[i] == exact
                : bytes[i] == fminf(fmaxf(rintf(exact / p->ending.output.scale) + 100, 3), 250);
    }
    for (int i = 0; i < 4; i++) guarded_free(i < 2 ? owners[i] : i == 2 ? bias : floats);
    return is_right;
}

int main(void) {
    enum { TRIALS = 300 };
    int failures = 0;
    for (int i = 0; i < 2 * TL_ISA_COUNT; i++) {
        tl_active_isa = (tl_isa)(i / 2);
        tl_uses_dot_products = i % 2;
        if (!tl_isa_runs_here(tl_active_isa) ||
            (tl_uses_dot_products && !tl_isa_has_dot_products(tl_active_isa)))
            continue;
        int before = failures;
        for (int number = 0; number < TRIALS; number++) failures += !passes(number % 5 == 0);
        printf("  %s%s: %d wrong\n", tl_isa_name(tl_active_isa),
               tl_uses_dot_products ? " with dot products" : "", failures - before);
    }
    return failures > 0 || winograd_count == 0;
}
