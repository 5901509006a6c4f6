#include "regions/network/weights.h"

#include <math.h>

#include "base/alloc.h"
#include "ir/rewrite.h"
#include "regions/packing.h"
#include "values/copy.h"
#include "values/mapping.h"

enum { NORM_WEIGHT = 1, NORM_BIAS, NORM_MEAN, NORM_VARIANCE, NORM_TRAINING, NORM_EPS = 7 };
enum { MOST_ARGS = 16 };

static const tl_tensor *constant_tensor(const tl_node *node, int i) {
    return tl_is_constant_of(tl_input(node, i), TL_TAG_TENSOR) ? tl_input(node, i)->constant.tensor
                                                               : NULL;
}

/* A file may hold any value under any type. */
static bool fits_parameter(tl_value value, const tl_parameter *parameter) {
    for (int64_t i = 0; value.tag == TL_TAG_LIST && i < value.list->count; i++)
        if (!(parameter->item_tags >> value.list->items[i].tag & 1)) return false;
    return parameter->tags >> value.tag & 1;
}

/* Whether every input after the first is a constant that fits, and each tensor dense and of this
 * dtype. */
static bool has_constant_parameters(const tl_node *node, tl_dtype dtype) {
    for (int i = 1; i < node->input_count; i++) {
        const tl_tensor *tensor = constant_tensor(node, i);
        if (!tl_input(node, i)->is_constant ||
            !fits_parameter(tl_input(node, i)->constant, &node->callee.op->args[i]))
            return false;
        if (tensor && (tensor->layout.dtype != dtype || tl_numel(&tensor->layout) == 0 ||
                       !(tl_is_dense(&tensor->layout) || tl_narrow_behind(tensor->storage))))
            return false;
    }
    return true;
}

bool tl_is_constant_convolution(const tl_node *node, tl_convolution_shape *shape) {
    if (!tl_is_plain(node, TL_ROLE_CONVOLUTION)) return false;
    const tl_tensor *weight = constant_tensor(node, TL_CONVOLUTION_WEIGHT);
    if (!weight || tl_dtype_computed(weight->layout.dtype) != TL_FLOAT32 ||
        !has_constant_parameters(node, weight->layout.dtype))
        return false;
    tl_value args[MOST_ARGS] = {0};
    for (int i = 1; i < node->input_count; i++) args[i] = tl_input(node, i)->constant;
    tl_error ignored;
    tl_call call = {.op = node->callee.op->row, .args = args, .err = &ignored};
    return tl_read_convolution(&call, shape) == TL_OK;
}

int64_t tl_constant_norm_channels(const tl_node *node) {
    if (!TL_CALLS(node, "aten::batch_norm") || !has_constant_parameters(node, TL_FLOAT32) ||
        tl_input(node, NORM_TRAINING)->constant.i || !constant_tensor(node, NORM_MEAN) ||
        !constant_tensor(node, NORM_VARIANCE))
        return 0;
    int64_t channels = tl_numel(&constant_tensor(node, NORM_MEAN)->layout);
    for (int i = NORM_WEIGHT; i <= NORM_VARIANCE; i++) {
        const tl_tensor *tensor = constant_tensor(node, i);
        if (tensor && (tensor->layout.rank != 1 || tensor->layout.sizes[0] != channels)) return 0;
    }
    return channels;
}

/* Of a dense tensor, in the order of its memory. */
static float element_of(const tl_tensor *tensor, int64_t i) {
    tl_dtype dtype = tensor->layout.dtype;
    return (float)tl_load_as_float(dtype, tensor->data + i * tl_dtype_size(dtype));
}

/* x * scale + shift, for one channel. */
typedef struct channel_map {
    double scale, shift;
} channel_map;

static double norm_parameter(const tl_node *node, int i, int64_t channel, double absent) {
    const tl_tensor *tensor = constant_tensor(node, i);
    return tensor ? ((const float *)tensor->data)[channel] : absent;
}

static channel_map norm_map(const tl_node *node, int64_t channel) {
    double eps = tl_number_as_float(tl_input(node, NORM_EPS)->constant);
    double scale = norm_parameter(node, NORM_WEIGHT, channel, 1) /
                   sqrt(norm_parameter(node, NORM_VARIANCE, channel, 0) + eps);
    return (channel_map){scale, norm_parameter(node, NORM_BIAS, channel, 0) -
                                    norm_parameter(node, NORM_MEAN, channel, 0) * scale};
}

/* Whether a constant has one real value for each channel, or one for all, and leaves the dtype and
 * the shape of a batch of images alone. */
static bool is_by_channel(const tl_var *var, const tl_convolution_shape *shape) {
    if (tl_is_constant_of(var, TL_TAG_INT) || tl_is_constant_of(var, TL_TAG_FLOAT)) return true;
    if (!tl_is_constant_of(var, TL_TAG_TENSOR)) return false;
    const tl_layout *layout = &var->constant.tensor->layout;
    if (layout->rank == 0) return !tl_dtype_is_complex(layout->dtype);
    int channel_dim = layout->rank - shape->dims - 1;
    int64_t count = tl_numel(layout);
    return layout->dtype == TL_FLOAT32 && channel_dim <= 1 && tl_is_dense(layout) &&
           (count == 1 || (channel_dim >= 0 && layout->sizes[channel_dim] == count &&
                           count == shape->groups * shape->outputs));
}

static double value_by_channel(const tl_var *var, int64_t channel) {
    if (!tl_is_tensor(var->constant)) return (float)tl_number_as_float(var->constant);
    const tl_tensor *tensor = var->constant.tensor;
    if (tl_numel(&tensor->layout) > 1) return ((const float *)tensor->data)[channel];
    return (float)tl_load_as_float(tensor->layout.dtype, tensor->data);
}

/* The constant operand of arithmetic with one; NULL for any other call. */
static const tl_var *constant_operand(const tl_node *node) {
    tl_role role = tl_role_of(node);
    bool adds = role == TL_ROLE_ADD || role == TL_ROLE_SUBTRACT;
    if (adds ? !tl_is_constant_int(tl_input(node, 2), 1)
             : role != TL_ROLE_MULTIPLY && role != TL_ROLE_DIVIDE)
        return NULL;
    bool commutes = tl_is_plain(node, TL_ROLE_ADD) || tl_is_plain(node, TL_ROLE_MULTIPLY);
    if (commutes && tl_input(node, 0)->is_constant) return tl_input(node, 0);
    return tl_input(node, 1)->is_constant ? tl_input(node, 1) : NULL;
}

static channel_map map_of(const tl_node *node, int64_t channel) {
    const tl_var *operand = constant_operand(node);
    if (!operand) return norm_map(node, channel);
    double value = value_by_channel(operand, channel);
    switch (tl_role_of(node)) {
    case TL_ROLE_MULTIPLY: return (channel_map){value, 0};
    case TL_ROLE_DIVIDE: return (channel_map){1 / value, 0};
    case TL_ROLE_ADD: return (channel_map){1, value};
    default: return (channel_map){1, -value};
    }
}

/* A rank check may stand between a convolution and its norm. */
static tl_node *sole_reader(const tl_var *image) {
    tl_node *reader = NULL;
    for (const tl_use *use = image->uses; use; use = use->next) {
        if (tl_asks_for_shape(use->user)) continue;
        if (reader) return NULL;
        reader = use->user;
    }
    return reader;
}

tl_node *tl_foldable_reader(const tl_var *image, const tl_convolution_shape *shape) {
    tl_node *node = sole_reader(image);
    int64_t channels = shape->groups * shape->outputs;
    if (!node || node->kind != TL_NODE_CALL || node->callee.form == TL_FORM_OUT ||
        node->block != image->producer->block)
        return NULL;
    const tl_var *operand = constant_operand(node);
    if (operand ? !is_by_channel(operand, shape) : tl_constant_norm_channels(node) != channels)
        return NULL;
    for (int64_t c = 0; c < channels; c++) {
        channel_map map = map_of(node, c);
        if (!isfinite((float)map.scale) || !isfinite((float)map.shift)) return NULL;
        if (operand && fmax(fabs(map.shift), fabs(map.scale)) > TL_LARGEST_FOLDED) return NULL;
    }
    return node;
}

/* The convolution's bias and then `folds` successive foldable readers, as one map. */
static channel_map folded_map(const tl_node *node, int folds, int64_t channel) {
    const tl_tensor *bias = constant_tensor(node, TL_CONVOLUTION_BIAS);
    channel_map whole = {1, bias ? element_of(bias, channel) : 0};
    for (int i = 0; i < folds; i++) {
        node = sole_reader(node->outputs[0]);
        channel_map map = map_of(node, channel);
        whole = (channel_map){whole.scale * map.scale, whole.shift * map.scale + map.shift};
    }
    return whole;
}

tl_shared_filter *tl_share_filter(tl_module *module, const tl_node *node, int folds,
                                  const tl_filter *filter) {
    const tl_tensor *weight = constant_tensor(node, TL_CONVOLUTION_WEIGHT);
    const int64_t packing[] = {filter->form, filter->transposed, filter->groups, filter->block};
    tl_text form = {0};
    tl_text_append(&form, packing, sizeof packing);
    tl_append_layout(&form, &weight->layout);
    for (int64_t c = 0; c < filter->groups * filter->outputs; c++)
        tl_text_append(&form, &(double){folded_map(node, folds, c).scale}, sizeof(double));
    void **place =
        form.failed ? NULL : tl_packed_copy(module, weight->data, form.bytes, form.length);
    tl_text_release(&form);
    if (place && !*place) *place = TL_ARENA_NEW(&module->arena, tl_shared_filter, 1);
    return place ? *place : NULL;
}

static const tl_strips *pack_halves(tl_module *module, const tl_tensor *weight) {
    tl_strips *strips = TL_ARENA_NEW(&module->arena, tl_strips, 1);
    if (!strips) return NULL;
    *strips = (tl_strips){.packing = weight->layout.dtype == TL_FLOAT16 ? TL_PACKED_FLOAT16
                                                                        : TL_PACKED_BFLOAT16,
                          .k = tl_size_product(&weight->layout, 1, weight->layout.rank),
                          .n = weight->layout.sizes[0]};
    char *data = tl_malloc_aligned(
        (size_t)(tl_strip_count(strips->n) * tl_strip_bytes(strips->packing, strips->k)));
    tl_narrowing outcome;
    tl_error ignored;
    if (!data || !tl_arena_defer(&module->arena, tl_free, data) ||
        tl_pack_as(strips->packing, &(tl_weight_source){weight->layout, weight->data, 1},
                   TL_NOT_FINITE, data, &outcome, &ignored) != TL_OK)
        return NULL;
    strips->data = data;
    return strips;
}

bool tl_keep_filter_narrow(tl_module *module, const tl_node *node, tl_shared_filter *shared,
                           tl_filter *filter) {
    const tl_tensor *weight = constant_tensor(node, TL_CONVOLUTION_WEIGHT);
    const tl_narrow_weight *narrow = tl_narrow_behind(weight->storage);
    if (!tl_may_stay_narrow(filter) || (!narrow && weight->layout.dtype == TL_FLOAT32)) return true;
    if (!shared->strips) shared->strips = narrow ? &narrow->strips : pack_halves(module, weight);
    filter->strips = shared->strips;
    return filter->strips != NULL;
}

bool tl_pack_convolution(const tl_node *node, int folds, tl_filter *filter, float *packed,
                         float *packed_bias) {
    const tl_tensor *weight = constant_tensor(node, TL_CONVOLUTION_WEIGHT);
    int64_t channels = filter->groups * filter->outputs;
    bool is_usable = weight->layout.dtype == TL_FLOAT32 && tl_is_contiguous(&weight->layout);
    int64_t copied = !packed || is_usable ? 0 : tl_numel(&weight->layout);
    double *scales =
        tl_malloc((size_t)channels * sizeof(double) + (size_t)(channels + copied) * sizeof(float));
    if (!scales) return false;
    float *shifts = (float *)(scales + channels);
    for (int64_t c = 0; c < channels; c++) {
        channel_map whole = folded_map(node, folds, c);
        scales[c] = whole.scale;
        shifts[c] = (float)whole.shift;
    }
    const float *weights = (const float *)weight->data;
    const tl_narrow_weight *narrow = tl_narrow_behind(weight->storage);
    if (copied && narrow) {
        tl_widen_weight(narrow, TL_FLOAT32, shifts + channels);
        weights = shifts + channels;
    } else if (copied) {
        tl_layout contiguous = weight->layout;
        contiguous.dtype = TL_FLOAT32;
        tl_set_contiguous(&contiguous);
        tl_copy_elements(&contiguous, shifts + channels, &weight->layout, weight->data);
        weights = shifts + channels;
    }
    if (packed) tl_pack_filter(filter, packed, weights, scales);
    tl_pack_bias(filter, packed_bias, shifts);
    if (filter->strips) {
        float *factors = packed_bias + tl_bias_floats(filter);
        for (int64_t c = 0; c < tl_bias_floats(filter); c++)
            factors[c] = c < channels ? (float)scales[c] : 0;
        filter->factors = factors;
    }
    tl_evict_storage(weight->storage);
    tl_free(scales);
    return true;
}

bool tl_has_round_weights(const tl_node *node) {
    const tl_tensor *weight = constant_tensor(node, TL_CONVOLUTION_WEIGHT);
    for (int64_t i = 0, count = tl_numel(&weight->layout); i < count; i++) {
        float scaled = element_of(weight, i) * 256;
        if (scaled != floorf(scaled)) return false;
    }
    return true;
}

void tl_pack_norm(const tl_node *node, tl_affine *affine, float *packed) {
    int64_t channels = tl_constant_norm_channels(node);
    for (int64_t c = 0; c < channels; c++) {
        channel_map map = norm_map(node, c);
        packed[c] = (float)map.scale;
        packed[channels + c] = (float)map.shift;
    }
    *affine = (tl_affine){.scale = packed, .shift = packed + channels};
}
