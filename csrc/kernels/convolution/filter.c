/* Choosing a filter's form, and packing it. */
#include <math.h>
#include <string.h>

#include "base/threads.h"
#include "kernels/convolution/parts.h"
#include "kernels/rows.h"

enum {
    BLOCK_UNIT = 16,
    DOT_BLOCK = 128,
    /* Beyond these, a depthwise convolution's strips would hold mostly what it never reads. */
    MOST_STRIP_STRIDE = 16,
    MOST_STRIP_DILATION = 512,
    FLOATS_PER_THREAD = 1 << 15,
};

static tl_filter_form form_of(const tl_filter *filter, const tl_window *window) {
    const tl_axis *width = &window->axes[TL_WIDTH];
    if (filter->outputs <= TL_MOST_DOT_COLUMNS && filter->inputs >= BLOCK_UNIT)
        return TL_FILTER_FEW_OUTPUTS;
    if (filter->transposed && (filter->groups == 1 || filter->inputs > 1)) return TL_FILTER_GENERAL;
    /* The inputs of a vector of outputs must lie within one vector. */
    bool has_small_groups =
        filter->inputs == 1
            ? filter->outputs < BLOCK_UNIT
            : filter->inputs <= filter->outputs && (filter->outputs == 2 || filter->outputs == 4);
    if (filter->groups > 1)
        return has_small_groups && width->stride <= MOST_STRIP_STRIDE &&
                       width->dilation <= MOST_STRIP_DILATION
                   ? TL_FILTER_DEPTHWISE
                   : TL_FILTER_GENERAL;
    return filter->inputs < BLOCK_UNIT && width->size > 1 && width->dilation == 1 &&
                   width->padding <= width->size
               ? TL_FILTER_BY_ROWS
               : TL_FILTER_GENERAL;
}

tl_filter tl_describe_filter(const tl_window *window, bool transposed, int64_t groups,
                             int64_t inputs, int64_t outputs) {
    tl_filter filter = {.transposed = transposed,
                        .groups = groups,
                        .inputs = inputs,
                        .outputs = outputs,
                        .taps = tl_window_taps(window)};
    filter.form = form_of(&filter, window);
    /* Winograd takes one plane of taps at a time, and a dot product is spread over the lanes. */
    int64_t most = TL_PASS_DEPTH / (filter.taps / window->axes[TL_DEPTH].size);
    if (filter.form == TL_FILTER_FEW_OUTPUTS) most = TL_MAX(most, DOT_BLOCK);
    most = TL_MAX(most / BLOCK_UNIT, 1) * BLOCK_UNIT;
    int64_t even = tl_round_up(tl_ceil_div(inputs, tl_ceil_div(inputs, most)), BLOCK_UNIT);
    filter.block = filter.form == TL_FILTER_DEPTHWISE ? 1 : TL_MIN(inputs, even);
    return filter;
}

bool tl_is_pointwise(const tl_filter *filter, const tl_window *window) {
    for (int a = 0; a < TL_AXES; a++) {
        const tl_axis *axis = &window->axes[a];
        if (axis->size != 1 || axis->stride != 1 || axis->padding != 0 || axis->in != axis->out)
            return false;
    }
    return filter->groups == 1;
}

/* A depthwise filter is packed as if it had one group. */
static tl_filter as_packed(const tl_filter *filter) {
    tl_filter packed = *filter;
    if (filter->form == TL_FILTER_DEPTHWISE) {
        packed.outputs *= filter->groups;
        packed.groups = 1;
    }
    return packed;
}

static int64_t weight_floats(const tl_filter *packed) {
    return packed->groups * tl_packed_count(packed->taps * packed->inputs, packed->outputs);
}

static int64_t bias_floats(const tl_filter *filter) {
    return tl_round_up(filter->groups * filter->outputs, tl_gemms()->panel_width);
}

int64_t tl_filter_floats(const tl_filter *filter) {
    tl_filter packed = as_packed(filter);
    return tl_round_up(weight_floats(&packed), TL_LINE_FLOATS);
}

int64_t tl_bias_floats(const tl_filter *filter) {
    return tl_round_up(bias_floats(filter), TL_LINE_FLOATS);
}

typedef struct packing_job {
    tl_filter filter;
    float *packed;
    const float *weights;
    const double *scale;
    bool has_non_finite; /* atomic */
} packing_job;

static void note_non_finite(packing_job *job, const float *packed, int64_t count) {
    if (!isfinite(tl_rows()->sum(packed, count)))
        __atomic_store_n(&job->has_non_finite, true, __ATOMIC_RELAXED);
}

static void pack_panels(void *context, int64_t begin, int64_t end) {
    packing_job *job = context;
    const tl_filter *filter = &job->filter;
    int64_t width = tl_gemms()->panel_width;
    int64_t taps = filter->taps;
    bool dots = filter->form == TL_FILTER_FEW_OUTPUTS;
    int64_t panels = tl_ceil_div(filter->outputs, width);
    bool reverses = filter->transposed && filter->form == TL_FILTER_DEPTHWISE;
    int64_t output_stride = filter->transposed ? taps : filter->inputs * taps;
    int64_t input_stride = filter->transposed ? filter->outputs * taps : taps;
    for (int64_t panel = begin; panel < end; panel++) {
        int64_t group = panel / panels;
        int64_t output = panel % panels * width;
        int64_t columns = TL_MIN(width, filter->outputs - output);
        const float *weights =
            job->weights + group * filter->inputs * filter->outputs * taps + output * output_stride;
        const double *scale = job->scale ? job->scale + group * filter->outputs + output : NULL;
        float *packed = job->packed + panel * filter->inputs * taps * width;
        if (columns < width)
            memset(packed, 0, (size_t)(filter->inputs * taps * width) * sizeof(float));
        for (int64_t input = 0; input < filter->inputs; input++) {
            int64_t first = input - input % filter->block;
            int64_t depth = TL_MIN(filter->block, filter->inputs - first);
            for (int64_t tap = 0; tap < taps; tap++) {
                const float *from =
                    weights + input * input_stride + (reverses ? taps - 1 - tap : tap);
                float *to = packed + (first * taps + tap * depth) * width +
                            (input - first) * (dots ? 1 : width);
                for (int64_t j = 0; j < columns; j++)
                    to[j * (dots ? depth : 1)] = scale ? (float)(from[j * output_stride] * scale[j])
                                                       : from[j * output_stride];
            }
        }
        note_non_finite(job, packed, filter->inputs * taps * width);
    }
}

void tl_pack_filter(tl_filter *filter, float *packed, const float *weights, const double *scale) {
    packing_job job = {as_packed(filter), packed, weights, .scale = scale};
    int64_t floats = weight_floats(&job.filter);
    int64_t panels = job.filter.groups * tl_ceil_div(job.filter.outputs, tl_gemms()->panel_width);
    tl_parallel_for(panels, FLOATS_PER_THREAD / (floats / panels) + 1, pack_panels, &job);
    filter->weights = packed;
    filter->is_finite = !job.has_non_finite;
}

void tl_pack_bias(tl_filter *filter, float *packed, const float *bias) {
    memset(packed, 0, (size_t)bias_floats(filter) * sizeof(float));
    if (bias) memcpy(packed, bias, (size_t)(filter->groups * filter->outputs) * sizeof(float));
    filter->bias = packed;
}

bool tl_may_stay_narrow(const tl_filter *filter) {
    enum { FEWEST_WEIGHTS = 1 << 15 };
    return filter->form == TL_FILTER_GENERAL && !filter->transposed && filter->groups == 1 &&
           filter->inputs * filter->outputs * filter->taps >= FEWEST_WEIGHTS;
}

static void widen_panels(void *context, int64_t begin, int64_t end) {
    enum { RUN = 8 }; /* divides the width of a panel, and that of a strip */
    _Alignas(64) float rows[TL_GROUP_DEPTH][TL_STRIP_WIDTH];
    const packing_job *job = context;
    const tl_filter *filter = &job->filter;
    const int64_t width = tl_gemms()->panel_width, taps = filter->taps, k = filter->inputs * taps;
    const int64_t runs = TL_MIN(width, TL_STRIP_WIDTH) / RUN;
    for (int64_t output = begin * width; output < end * width; output += runs * RUN) {
        float *panel = job->packed + output / width * width * k + output % width;
        float factors[TL_STRIP_WIDTH];
        memcpy(factors, filter->factors + output, (size_t)(runs * RUN) * sizeof(float));
        for (int64_t first = 0, row = 0; first < filter->inputs; first += filter->block) {
            int64_t depth = TL_MIN(filter->block, filter->inputs - first);
            for (int64_t input = 0; input < depth; input++)
                for (int64_t tap = 0; tap < taps; tap++, row++) {
                    if (row % TL_GROUP_DEPTH == 0)
                        tl_strip_coder()->widen(rows[0], filter->strips, output / TL_STRIP_WIDTH,
                                                row / TL_GROUP_DEPTH);
                    const float *from = rows[row & (TL_GROUP_DEPTH - 1)] + output % TL_STRIP_WIDTH;
                    float *to = panel + (first * taps + tap * depth + input) * width;
                    for (int64_t run = 0; run < runs * RUN; run += RUN) {
                        float scaled[RUN];
                        for (int j = 0; j < RUN; j++) scaled[j] = from[run + j] * factors[run + j];
                        memcpy(to + run, scaled, sizeof scaled);
                    }
                }
        }
    }
}

void tl_widen_filter(const tl_filter *filter, float *packed) {
    packing_job job = {.filter = *filter};
    job.packed = packed;
    int64_t panels = tl_ceil_div(filter->outputs, tl_gemms()->panel_width);
    tl_parallel_for(panels, FLOATS_PER_THREAD / (weight_floats(filter) / panels) + 1, widen_panels,
                    &job);
}
