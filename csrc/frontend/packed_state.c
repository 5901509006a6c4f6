#include "frontend/packed_state.h"

#include "values/scalar.h"

tl_status tl_blame_the_file(tl_status status, tl_error *err) {
    if (status != TL_ERR_RUNTIME) return status;
    tl_error cause = *err;
    return tl_fail(err, TL_ERR_FORMAT, "the model is damaged: %s", cause.message);
}

static tl_status malformed(tl_error *err) {
    return tl_fail(err, TL_ERR_RUNTIME, "the state of a quantised layer or tensor is malformed");
}

/* -1 for what is no sequence. */
static int64_t length_of(tl_value value) {
    return value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE ? value.list->count : -1;
}

/* None if there is no such item. */
static tl_value item_of(tl_value sequence, int64_t index) {
    return index < length_of(sequence) ? sequence.list->items[index] : tl_none();
}

/* An item of a list, or an element of a vector; there an int may be a tensor of its own. -1, which
 * is valid nowhere, if there is none. */
static int64_t int_of(tl_value numbers, int64_t index) {
    if (!tl_is_tensor(numbers)) {
        tl_value item = item_of(numbers, index);
        return item.tag == TL_TAG_INT ? item.i : tl_is_tensor(item) ? int_of(item, 0) : -1;
    }
    const tl_layout *layout = &numbers.tensor->layout;
    if (layout->rank > 1 || index >= tl_numel(layout)) return -1;
    int64_t offset = layout->rank ? index * layout->strides[0] * tl_dtype_size(layout->dtype) : 0;
    return tl_load_as_int(layout->dtype, numbers.tensor->data + offset);
}

tl_status tl_rebuild_quantized(tl_tensor *integers, const tl_value *parameters, int64_t count,
                               tl_value *out, tl_error *err) {
    bool has_axis = count == 3 && parameters[2].tag == TL_TAG_INT && parameters[2].i >= 0 &&
                    parameters[2].i < TL_MAX_RANK;
    if (count != 2 && !has_axis) return tl_blame_the_file(malformed(err), err);
    tl_quantized parts = {integers, has_axis ? (int)parameters[2].i : TL_PER_TENSOR, parameters[0],
                          parameters[1]};
    return tl_blame_the_file(tl_quantized_new(&parts, out, err), err);
}

/* The first version is (weight, bias, strides, paddings, dilations, groups). The second is
 * ("2", [options, weight], [bias]), and the third (3, options, [None, weight, bias]). */
static tl_status read_convolution(tl_value state, int dims, tl_value *out, tl_error *err) {
    tl_quantized_layer layer = {.dims = dims};
    int64_t *lists[] = {layer.stride, layer.padding, layer.dilation, layer.output_padding};
    tl_value version = item_of(state, 0);
    if (tl_is_quantized(version)) {
        layer.weight = version;
        layer.bias = item_of(state, 1);
        for (int i = 0; i < 3; i++)
            for (int d = 0; d < dims; d++) {
                /* A 1-d layer has only its last number, or a made-up one first. */
                tl_value list = item_of(state, 2 + i);
                bool is_short = length_of(list) == 1 && dims == 2;
                lists[i][d] = !is_short ? int_of(list, d) : d ? int_of(list, 0) : i != 1;
            }
        layer.groups = int_of(item_of(state, 5), 0);
        return tl_quantized_layer_new(&layer, out, err);
    }
    bool is_second = version.tag == TL_TAG_STRING && tl_string_is(version.string, "2");
    tl_value options = is_second ? item_of(item_of(state, 1), 0) : item_of(state, 1);
    if (!(is_second || (version.tag == TL_TAG_INT && version.i == 3)) || int_of(options, 0) != dims)
        return malformed(err);
    layer.weight = item_of(item_of(state, is_second ? 1 : 2), 1);
    layer.bias = item_of(item_of(state, 2), is_second ? 0 : 2);
    int64_t at = 1;
    for (int i = 0; i < 4; i++)
        for (int d = 0; d < dims; d++) lists[i][d] = int_of(options, at++);
    layer.groups = int_of(options, at);
    int64_t is_transposed = int_of(options, at + 1);
    if (is_transposed != 0 && is_transposed != 1) return malformed(err);
    layer.is_transposed = is_transposed;
    return tl_quantized_layer_new(&layer, out, err);
}

static tl_status read_state(tl_value object, tl_value state, tl_value *out, tl_error *err) {
    if (state.tag != TL_TAG_TUPLE) return malformed(err);
    tl_value first = item_of(state, 0);
    if (tl_is_object_of(object, TL_PACKED_LINEAR))
        return tl_quantized_layer_new(&(tl_quantized_layer){first, .bias = item_of(state, 1)}, out,
                                      err);
    /* (version, [weight], [], [bits]) */
    if (tl_is_object_of(object, TL_PACKED_EMBEDDING))
        return tl_quantized_table_new(item_of(item_of(state, 1), 0), int_of(item_of(state, 3), 0),
                                      out, err);
    if (!tl_is_object_of(object, TL_PACKED_CELL))
        return read_convolution(state, tl_is_object_of(object, TL_PACKED_CONV2D) ? 2 : 3, out, err);
    /* (kind, biases, [], [reduce_range], layers). The layers hold the biases too. */
    if (first.tag == TL_TAG_STRING && tl_string_is(first.string, "quantized")) return TL_OK;
    tl_value layers = item_of(state, 4);
    tl_quantized_cell cell = {{item_of(layers, 0), item_of(layers, 1)},
                              int_of(item_of(state, 3), 0) > 0};
    return tl_quantized_cell_new(&cell, out, err);
}

tl_status tl_set_packed_state(tl_value object, tl_value state, tl_error *err) {
    tl_value made = tl_none();
    TL_TRY(tl_blame_the_file(read_state(object, state, &made, err), err));
    if (tl_is_none(made)) return TL_OK;
    tl_dict *empty = object.object->fields;
    object.object->fields = made.object->fields;
    made.object->fields = empty;
    tl_release(made);
    return TL_OK;
}
