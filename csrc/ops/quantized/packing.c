/* Packing a quantised layer's weights for the integer kernels. */
#include <string.h>

#include "base/alloc.h"
#include "base/threads.h"
#include "kernels/integer_winograd.h"
#include "ops/quantized/layers.h"
#include "values/copy.h"
#include "values/mapping.h"

typedef struct integer_panels {
    bool has_zero_points;
    char *winograd; /* within `data`, or NULL */
    _Alignas(TL_ALIGNMENT) char data[];
} integer_panels;

static int64_t taps_of(const tl_quantized_layer *layer) {
    return tl_size_product(layer->shape, 2, layer->shape->rank);
}

static int64_t depth_of(const tl_quantized_layer *layer) {
    return taps_of(layer) * (layer->inputs / layer->groups);
}

bool tl_is_depthwise_layer(const tl_quantized_layer *layer) {
    return layer->groups == layer->inputs && layer->groups == layer->outputs &&
           !layer->is_transposed && layer->groups >= tl_integer_depthwises()->least_channels &&
           taps_of(layer) <= TL_MOST_DEPTHWISE_TAPS;
}

/* Groups with few outputs share a panel, as one group in which each ignores the others' inputs.
 * That takes no more multiplying, and their inputs are read in longer runs. */
static int64_t groups_in_a_panel(const tl_quantized_layer *layer) {
    int64_t count = tl_integer_products()->panel_width / (layer->outputs / layer->groups);
    while (count > 1 && layer->groups % count != 0) count--;
    return tl_is_depthwise_layer(layer) ? 1 : TL_MAX(count, 1);
}

static tl_status merge_groups(tl_call *call, const tl_quantized_layer *layer, int64_t count,
                              tl_integer_weights *weights) {
    int64_t inputs = layer->inputs / layer->groups, outputs = layer->outputs / layer->groups;
    int64_t k = weights->k * count;
    int8_t *rows = tl_scratch(call, weights->n, (size_t)k);
    if (!rows) return TL_ERR_MEMORY;
    for (int64_t j = 0; j < weights->n; j++) {
        memset(rows + j * k, weights->zero_points[j], (size_t)k);
        for (int64_t i = 0; i < weights->k; i += inputs)
            memcpy(rows + j * k + i * count + j / outputs % count * inputs,
                   weights->rows + j * weights->k + i, (size_t)inputs);
    }
    weights->rows = rows;
    weights->k = k;
    return TL_OK;
}

static bool suits_winograd(const tl_quantized_layer *layer) {
    bool suits = layer->dims == 2 && layer->groups == 1 && !layer->is_transposed;
    for (int d = 0; d < 2 && suits; d++)
        suits = layer->shape->sizes[2 + d] == 3 && layer->stride[d] == 1 && layer->dilation[d] == 1;
    return suits && tl_suits_integer_winograd(layer->inputs, layer->outputs);
}

/* A row for each output: its taps in order, each with a group's inputs. */
static tl_status read_rows(tl_call *call, const tl_quantized_layer *layer, const tl_tensor *weight,
                           const int8_t **rows) {
    const tl_layout *given = &weight->layout;
    int in = !layer->is_transposed, last = layer->dims + 2;
    tl_layout from = {TL_INT8,
                      last + 1,
                      {layer->groups, layer->outputs / layer->groups},
                      {given->sizes[0] / layer->groups * given->strides[0], given->strides[!in]}};
    for (int d = 2; d < last; d++) {
        from.sizes[d] = given->sizes[d];
        from.strides[d] = given->strides[d];
    }
    from.sizes[last] = layer->inputs / layer->groups;
    from.strides[last] = given->strides[in];
    *rows = (const int8_t *)weight->data;
    if (tl_is_contiguous(&from)) return TL_OK;
    tl_layout to = from;
    tl_set_contiguous(&to);
    int8_t *copy = tl_scratch(call, tl_numel(&to), 1);
    if (!copy) return TL_ERR_MEMORY;
    tl_copy_elements(&to, copy, &from, weight->data);
    *rows = copy;
    return TL_OK;
}

typedef struct packing_job {
    tl_integer_weights weights;
    int64_t group_outputs, group_panels, panel_bytes;
    int64_t winograd_bytes; /* of a panel; 0 if there are none */
    integer_panels *panels;
} packing_job;

static void pack_panels(void *context, int64_t begin, int64_t end) {
    const packing_job *job = context;
    int64_t width = tl_integer_products()->panel_width, k = job->weights.k;
    for (int64_t i = begin; i < end; i++) {
        int64_t column = i % job->group_panels * width;
        int64_t first = i / job->group_panels * job->group_outputs + column;
        tl_integer_weights part = {job->weights.rows + first * k,
                                   TL_MIN(width, job->group_outputs - column), k,
                                   job->weights.scales + first, job->weights.zero_points + first};
        tl_integer_products()->pack(job->panels->data + i * job->panel_bytes, &part);
        if (job->winograd_bytes)
            tl_integer_winograds()->pack(job->panels->winograd + i * job->winograd_bytes, &part);
    }
}

static tl_status read_weights(tl_call *call, const tl_quantized_layer *layer,
                              const tl_quantized *weight, tl_integer_weights *weights) {
    int64_t n = layer->outputs, k = depth_of(layer);
    if (k > INT32_MAX || n > INT32_MAX) return tl_refuse(call, "the layer is too large");
    float *scales = tl_scratch(call, n, sizeof *scales);
    int32_t *zero_points = tl_scratch(call, n, sizeof *zero_points);
    if (!scales || !zero_points) return TL_ERR_MEMORY;
    for (int64_t j = 0; j < n; j++) {
        int64_t channel = layer->is_transposed ? j % (n / layer->groups) : j;
        int64_t zero_point = tl_truncate_to_int(tl_channel_zero_point(weight, channel));
        scales[j] = (float)tl_channel_scale(weight, channel);
        zero_points[j] = (int32_t)TL_MAX(INT8_MIN, TL_MIN(zero_point, INT8_MAX));
    }
    *weights = (tl_integer_weights){NULL, n, k, scales, zero_points};
    return read_rows(call, layer, weight->integers, &weights->rows);
}

/* In memory for tl_free if `is_kept`, and otherwise in scratch. */
static tl_status pack(tl_call *call, const tl_quantized_layer *layer, const tl_quantized *weight,
                      bool is_kept, integer_panels **out) {
    enum { BYTES_PER_THREAD = 1 << 16 };
    int64_t merged = groups_in_a_panel(layer), groups = layer->groups / merged;
    packing_job job = {.group_outputs = layer->outputs / groups};
    TL_TRY(read_weights(call, layer, weight, &job.weights));
    if (merged > 1) TL_TRY(merge_groups(call, layer, merged, &job.weights));
    job.group_panels = tl_ceil_div(job.group_outputs, tl_integer_products()->panel_width);
    job.panel_bytes = tl_integer_products()->panel_bytes(job.weights.k);
    if (is_kept && suits_winograd(layer) && tl_fits_integer_winograd(&job.weights))
        job.winograd_bytes = tl_integer_winograds()->panel_bytes(layer->inputs);
    bool is_depthwise = tl_is_depthwise_layer(layer);
    int64_t count = groups * job.group_panels, bytes;
    if (is_depthwise) bytes = tl_integer_depthwises()->filter_bytes(job.weights.n, job.weights.k);
    else if (!tl_checked_mul(count, job.panel_bytes + job.winograd_bytes, &bytes) ||
             bytes > INT64_MAX / 2)
        return tl_fail_memory(call->err);
    bytes += (int64_t)sizeof(integer_panels);
    *out = job.panels = is_kept ? tl_malloc_aligned((size_t)bytes) : tl_scratch(call, bytes, 1);
    if (!job.panels) return tl_fail_memory(call->err);
    job.panels->winograd = job.winograd_bytes ? job.panels->data + count * job.panel_bytes : NULL;
    job.panels->has_zero_points = false;
    for (int64_t j = 0; j < job.weights.n; j++)
        job.panels->has_zero_points |= job.weights.zero_points[j] != 0;
    if (is_depthwise) tl_integer_depthwises()->pack_filters(job.panels->data, &job.weights);
    else tl_parallel_for(count, BYTES_PER_THREAD / job.panel_bytes + 1, pack_panels, &job);
    return TL_OK;
}

/* int8 panels hold the scales and depend on the groups too. So it is the address of all the
 * parameters that tells them apart, and nothing reads it as a matrix. */
static tl_packed_weights weights_of(const tl_quantized_layer *layer) {
    if (tl_is_tensor(layer->weight)) return tl_weights_of(layer->weight.tensor, true);
    return tl_weights_of(&(tl_tensor){.data = (char *)layer->source,
                                      .layout = {TL_INT8, 2, {layer->outputs, layer->inputs}}},
                         true);
}

int tl_weights_of_parameters(tl_value parameters, tl_packed_weights weights[2]) {
    if (parameters.tag != TL_TAG_OBJECT) return 0;
    tl_error ignored;
    tl_quantized_cell cell;
    if (tl_read_quantized_cell(parameters, &cell, &ignored) != TL_OK)
        cell = (tl_quantized_cell){.layers = {parameters}};
    int dims = tl_is_object_of(parameters, TL_PACKED_CONV2D)   ? 2
               : tl_is_object_of(parameters, TL_PACKED_CONV3D) ? 3
                                                               : 0;
    int count = 0;
    tl_quantized_layer layer;
    while (count < 2 &&
           tl_read_quantized_layer(cell.layers[count], dims, &layer, &ignored) == TL_OK)
        weights[count++] = weights_of(&layer);
    return count;
}

static tl_status find_panels(tl_call *call, const tl_quantized_layer *layer,
                             const tl_quantized *weight, integer_panels **out) {
    const tl_weight_set *set = call->payload;
    tl_packed_weights *kept = NULL, wanted = weights_of(layer);
    for (int i = 0; set && i < set->count && !kept; i++)
        if (tl_same_weights(set->at[i], &wanted)) kept = set->at[i];
    if (!kept) return pack(call, layer, weight, false, out);
    struct tl_panels *panels = __atomic_load_n(&kept->packed, __ATOMIC_ACQUIRE);
    if (TL_UNLIKELY(!panels)) {
        integer_panels *own;
        TL_TRY(pack(call, layer, weight, true, &own));
        /* A copy that a watch cut short must not be kept. */
        if (tl_has_stopped()) {
            tl_free(own);
            return tl_fail_stopped(call->err);
        }
        tl_evict_storage(weight->integers->storage);
        /* Of threads that race here, the first to finish wins. */
        if (__atomic_compare_exchange_n(&kept->packed, &panels, (void *)own, false,
                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            panels = (void *)own;
        else tl_free(own);
    }
    *out = (integer_panels *)panels;
    return TL_OK;
}

tl_status tl_begin_integer_product(tl_call *call, const tl_quantized_layer *layer,
                                   tl_integer_product *product) {
    tl_quantized weight;
    integer_panels *panels;
    TL_REQUIRE(call, !tl_is_tensor(layer->weight),
               "the layer's weights are float16, and not qint8");
    TL_REQUIRE(call, tl_numel(layer->shape) > 0, "a quantised layer's weight must not be empty");
    TL_TRY(tl_read_quantized(layer->weight, &weight, call->err));
    TL_TRY(find_panels(call, layer, &weight, &panels));
    int64_t groups = layer->groups / groups_in_a_panel(layer);
    *product = (tl_integer_product){
        .window = {{TL_UNIT_AXIS, TL_UNIT_AXIS, TL_UNIT_AXIS}},
        .is_transposed = layer->is_transposed,
        .groups = groups,
        .channels = layer->inputs / groups,
        .n = layer->outputs / groups,
        .panels = panels->data,
        .winograd_panels = panels->winograd,
        .has_weight_zero_points = panels->has_zero_points,
        .ending = {.bias = tl_is_none(layer->bias) ? NULL : (const float *)layer->bias.tensor->data,
                   .has_one_weight_scale = weight.axis == TL_PER_TENSOR}};
    return TL_OK;
}
