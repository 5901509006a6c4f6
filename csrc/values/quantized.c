#include "values/quantized.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checked.h"

#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (TL_UNLIKELY(!(condition))) return tl_fail(err, TL_ERR_RUNTIME, __VA_ARGS__);           \
    } while (0)

typedef struct field {
    const char *name;
    tl_value value;
} field;

static tl_status set_fields(tl_value object, const field *fields, int count, tl_error *err) {
    for (int i = 0; i < count; i++) {
        tl_value key;
        TL_TRY(tl_string_new(fields[i].name, (int64_t)strlen(fields[i].name), &key, err));
        tl_status status = tl_dict_set(object.object->fields, key, fields[i].value, err);
        tl_release(key);
        TL_TRY(status);
    }
    return tl_check_quantized_object(object, err);
}

static tl_status new_object(const char *class_name, const field *fields, int count, tl_value *out,
                            tl_error *err) {
    tl_value name, object;
    TL_TRY(tl_string_new(class_name, (int64_t)strlen(class_name), &name, err));
    tl_status status = tl_object_new(TL_TAG_OBJECT, name.string, &object, err);
    tl_release(name);
    TL_TRY(status);
    status = set_fields(object, fields, count, err);
    if (status == TL_OK) *out = object;
    else tl_release(object);
    return status;
}

/* In the order that they were set. */
static bool read_fields(tl_value value, const char *class_name, tl_value *fields, int count) {
    if (!tl_is_object_of(value, class_name) || value.object->fields->count != count) return false;
    int64_t at = 0;
    for (int i = 0; i < count; i++) fields[i] = tl_dict_next(value.object->fields, &at)->value;
    return true;
}

static bool is_vector(tl_value value, tl_dtype dtype, int64_t length) {
    const tl_layout *layout = tl_is_tensor(value) ? &value.tensor->layout : NULL;
    return layout && layout->dtype == dtype && layout->rank == 1 && layout->sizes[0] == length &&
           tl_is_contiguous(layout);
}

/* Tensors. */

tl_status tl_check_grid(tl_dtype dtype, double scale, int64_t zero_point, tl_error *err) {
    REQUIRE(scale <= FLT_MAX && scale >= FLT_TRUE_MIN,
            "a quantised tensor's scale must be positive and finite, but is %g", scale);
    REQUIRE(zero_point >= tl_lowest_integer(dtype) && zero_point <= tl_highest_integer(dtype),
            "the zero point %" PRId64 " is outside the range of q%s", zero_point,
            tl_dtype_name(dtype));
    return TL_OK;
}

tl_status tl_read_quantized(tl_value value, tl_quantized *parts, tl_error *err) {
    tl_value fields[4];
    REQUIRE(read_fields(value, TL_QUANTIZED_CLASS, fields, 4) && tl_is_tensor(fields[0]),
            "expected a quantised tensor, but found a %s",
            tl_is_tensor(value) ? "plain tensor" : tl_tag_name(value.tag));
    *parts = (tl_quantized){fields[0].tensor, TL_PER_TENSOR, fields[1], fields[2]};
    const tl_layout *layout = &parts->integers->layout;
    REQUIRE(layout->dtype == TL_UINT8 || layout->dtype == TL_INT8 || layout->dtype == TL_INT32,
            "a quantised tensor cannot hold %s", tl_dtype_name(layout->dtype));
    if (tl_is_none(fields[3])) {
        REQUIRE(parts->scale.tag == TL_TAG_FLOAT && parts->zero_point.tag == TL_TAG_INT,
                "a quantised tensor needs a scale and a zero point");
        return tl_check_grid(layout->dtype, parts->scale.f, parts->zero_point.i, err);
    }
    REQUIRE(fields[3].tag == TL_TAG_INT && fields[3].i >= 0 && fields[3].i < layout->rank,
            "the axis of the channels is not a dim of the shape %s", tl_shape_text(layout).text);
    parts->axis = (int)fields[3].i;
    int64_t channels = layout->sizes[parts->axis];
    bool is_float = is_vector(parts->scale, TL_FLOAT32, channels);
    REQUIRE((is_float || is_vector(parts->scale, TL_FLOAT64, channels)) &&
                is_vector(parts->zero_point, is_float ? TL_FLOAT32 : TL_INT64, channels),
            "expected a scale and a zero point for each of %" PRId64 " channels", channels);
    return TL_OK;
}

static double channel_item(tl_value vector, int64_t channel) {
    const char *data = vector.tensor->data;
    switch (vector.tensor->layout.dtype) {
    case TL_FLOAT32: return ((const float *)data)[channel];
    case TL_FLOAT64: return ((const double *)data)[channel];
    default: return (double)((const int64_t *)data)[channel];
    }
}

double tl_channel_scale(const tl_quantized *parts, int64_t channel) {
    return parts->axis == TL_PER_TENSOR ? parts->scale.f : channel_item(parts->scale, channel);
}

double tl_channel_zero_point(const tl_quantized *parts, int64_t channel) {
    return parts->axis == TL_PER_TENSOR ? (double)parts->zero_point.i
                                        : channel_item(parts->zero_point, channel);
}

static tl_status check_tensor(tl_value value, tl_error *err) {
    tl_quantized parts;
    TL_TRY(tl_read_quantized(value, &parts, err));
    const tl_layout *layout = &parts.integers->layout;
    for (int64_t c = 0; parts.axis != TL_PER_TENSOR && c < layout->sizes[parts.axis]; c++) {
        double zero_point = tl_channel_zero_point(&parts, c);
        bool is_free = parts.zero_point.tensor->layout.dtype == TL_FLOAT32 && isfinite(zero_point);
        TL_TRY(tl_check_grid(layout->dtype, tl_channel_scale(&parts, c),
                             is_free ? 0 : tl_truncate_to_int(zero_point), err));
    }
    return TL_OK;
}

tl_status tl_quantized_new(const tl_quantized *parts, tl_value *out, tl_error *err) {
    const field fields[] = {
        {"integers", tl_tensor_value(parts->integers)},
        {"scale", parts->scale},
        {"zero_point", parts->zero_point},
        {"axis", parts->axis == TL_PER_TENSOR ? tl_none() : tl_int(parts->axis)}};
    return new_object(TL_QUANTIZED_CLASS, fields, TL_COUNT_OF(fields), out, err);
}

/* Layers. A layer's options are a list: a number for each dim of the stride, then of the padding,
 * the dilation and the output padding; then the groups, and whether it is transposed. */

enum { LISTS_OF_A_WINDOW = 4 };

static const char *layer_class(int dims) {
    return dims == 0 ? TL_PACKED_LINEAR : dims == 2 ? TL_PACKED_CONV2D : TL_PACKED_CONV3D;
}

tl_status tl_quantized_layer_new(const tl_quantized_layer *layer, tl_value *out, tl_error *err) {
    const int64_t *lists[] = {layer->stride, layer->padding, layer->dilation,
                              layer->output_padding};
    int64_t numbers[LISTS_OF_A_WINDOW * 3 + 2], count = 0;
    for (int i = 0; i < LISTS_OF_A_WINDOW; i++)
        for (int d = 0; d < layer->dims; d++) numbers[count++] = lists[i][d];
    numbers[count++] = layer->dims ? layer->groups : 1;
    numbers[count++] = layer->is_transposed;
    tl_value options;
    TL_TRY(tl_int_list_new(numbers, count, &options, err));
    const field fields[] = {{"weight", layer->weight}, {"bias", layer->bias}, {"options", options}};
    tl_status status = new_object(layer_class(layer->dims), fields, TL_COUNT_OF(fields), out, err);
    tl_release(options);
    return status;
}

static bool read_option(const tl_value **next, int64_t least, int64_t most, int64_t *number) {
    const tl_value *item = (*next)++;
    *number = item->i;
    return item->tag == TL_TAG_INT && item->i >= least && item->i <= most;
}

static bool read_options(tl_value options, tl_quantized_layer *layer) {
    if (options.tag != TL_TAG_LIST || options.list->count != LISTS_OF_A_WINDOW * layer->dims + 2)
        return false;
    int64_t *lists[] = {layer->stride, layer->padding, layer->dilation, layer->output_padding};
    const tl_value *next = options.list->items;
    for (int i = 0; i < LISTS_OF_A_WINDOW; i++)
        for (int d = 0; d < layer->dims; d++)
            if (!read_option(&next, i % 2 == 0, INT32_MAX, &lists[i][d])) return false;
    int64_t is_transposed = 0;
    bool fits = read_option(&next, 1, layer->dims ? INT32_MAX : 1, &layer->groups) &&
                read_option(&next, 0, layer->dims > 0, &is_transposed);
    layer->is_transposed = is_transposed;
    return fits;
}

static tl_status read_weight(tl_quantized_layer *layer, tl_error *err) {
    if (layer->dims == 0 && tl_is_tensor(layer->weight)) {
        layer->shape = &layer->weight.tensor->layout;
        REQUIRE(layer->shape->dtype == TL_FLOAT32, "a layer's weight must be qint8 or float32");
        return TL_OK;
    }
    tl_quantized weight;
    TL_TRY(tl_read_quantized(layer->weight, &weight, err));
    layer->shape = &weight.integers->layout;
    REQUIRE(layer->shape->dtype == TL_INT8, "a quantised layer's weight must be qint8");
    REQUIRE(weight.axis == TL_PER_TENSOR || (weight.axis == layer->is_transposed &&
                                             weight.scale.tensor->layout.dtype == TL_FLOAT64),
            "a layer's weight needs one scale, or one for each output, and whole zero points");
    return TL_OK;
}

tl_status tl_read_quantized_layer(tl_value value, int dims, tl_quantized_layer *layer,
                                  tl_error *err) {
    tl_value fields[3];
    REQUIRE(read_fields(value, layer_class(dims), fields, 3),
            "expected the packed parameters of a %s", dims ? "convolution" : "linear layer");
    *layer = (tl_quantized_layer){fields[0], fields[1], dims, .source = value.object};
    REQUIRE(read_options(fields[2], layer),
            "a convolution's stride, dilation and groups must be positive, and its padding must "
            "not be negative");
    TL_TRY(read_weight(layer, err));
    const int64_t *sizes = layer->shape->sizes;
    int64_t across;
    REQUIRE(layer->shape->rank == 2 + dims && sizes[0] % layer->groups == 0 &&
                (dims == 0 || tl_numel(layer->shape) > 0) &&
                tl_checked_mul(sizes[1], layer->groups, &across),
            "a weight of shape %s does not fit its quantised layer",
            tl_shape_text(layer->shape).text);
    layer->inputs = layer->is_transposed ? sizes[0] : across;
    layer->outputs = layer->is_transposed ? across : sizes[0];
    REQUIRE(tl_is_none(layer->bias) || is_vector(layer->bias, TL_FLOAT32, layer->outputs),
            "a quantised layer's bias must be a float32 vector of %" PRId64 " elements",
            layer->outputs);
    return TL_OK;
}

/* Cells and embeddings. */

tl_status tl_quantized_cell_new(const tl_quantized_cell *cell, tl_value *out, tl_error *err) {
    const field fields[] = {{"input", cell->layers[0]},
                            {"hidden", cell->layers[1]},
                            {"reduce_range", tl_bool(cell->reduces_range)}};
    return new_object(TL_PACKED_CELL, fields, TL_COUNT_OF(fields), out, err);
}

tl_status tl_read_quantized_cell(tl_value value, tl_quantized_cell *cell, tl_error *err) {
    tl_value fields[3];
    REQUIRE(read_fields(value, TL_PACKED_CELL, fields, 3) && fields[2].tag == TL_TAG_BOOL,
            "expected the packed parameters of a recurrent cell");
    *cell = (tl_quantized_cell){{fields[0], fields[1]}, fields[2].i};
    tl_quantized_layer layers[2];
    for (int i = 0; i < 2; i++) TL_TRY(tl_read_quantized_layer(fields[i], 0, &layers[i], err));
    REQUIRE(layers[0].outputs == layers[1].outputs, "a cell's two weights differ in their rows");
    return TL_OK;
}

tl_status tl_quantized_table_new(tl_value weight, int64_t bits, tl_value *out, tl_error *err) {
    const field fields[] = {{"weight", weight}, {"bits", tl_int(bits)}};
    return new_object(TL_PACKED_EMBEDDING, fields, TL_COUNT_OF(fields), out, err);
}

tl_status tl_read_quantized_table(tl_value value, tl_value *weight, int *bits, tl_error *err) {
    tl_value fields[2];
    REQUIRE(read_fields(value, TL_PACKED_EMBEDDING, fields, 2) && fields[1].tag == TL_TAG_INT &&
                (fields[1].i == 8 || fields[1].i == 4),
            "expected the packed parameters of an embedding of 8 or 4 bits");
    tl_quantized parts;
    TL_TRY(tl_read_quantized(fields[0], &parts, err));
    REQUIRE(parts.integers->layout.dtype == TL_UINT8 && parts.integers->layout.rank == 2 &&
                parts.axis == 0,
            "an embedding's weight must be a quint8 matrix with a scale for each row");
    *weight = fields[0];
    *bits = (int)fields[1].i;
    return TL_OK;
}

bool tl_is_packed_class(const char *name) {
    static const char *const names[] = {TL_PACKED_LINEAR, TL_PACKED_CONV2D, TL_PACKED_CONV3D,
                                        TL_PACKED_EMBEDDING, TL_PACKED_CELL};
    for (size_t i = 0; i < TL_COUNT_OF(names); i++)
        if (!strcmp(name, names[i])) return true;
    return false;
}

tl_status tl_check_quantized_object(tl_value value, tl_error *err) {
    static const int layer_dims[] = {0, 2, 3};
    if (tl_is_quantized(value)) return check_tensor(value, err);
    if (tl_is_object_of(value, TL_PACKED_CELL))
        return tl_read_quantized_cell(value, &(tl_quantized_cell){0}, err);
    if (tl_is_object_of(value, TL_PACKED_EMBEDDING))
        return tl_read_quantized_table(value, &(tl_value){0}, &(int){0}, err);
    for (size_t i = 0; i < TL_COUNT_OF(layer_dims); i++)
        if (tl_is_object_of(value, layer_class(layer_dims[i])))
            return tl_read_quantized_layer(value, layer_dims[i], &(tl_quantized_layer){0}, err);
    return TL_OK;
}
