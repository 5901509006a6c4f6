/* Moving elements without computing: copy_ and fill_, new tensors of given numbers, and a
 * tensor's only element. */
#include "regions/loop/lowering/tensors.h"

/* Writes. */

/* Whether a loop over the destination, which is `layout` for the sake of rules, is worth it. */
static bool admit_destination(tl_lowering *state, const tl_layout *layout, tl_extent extent) {
    tl_layout shape;
    tl_contiguous_layout(&shape, layout->dtype, layout->rank, layout->sizes);
    return tl_admit_size(state, &shape, &extent, tl_has_lanes(layout->dtype));
}

bool tl_lower_write(tl_lowering *state, const tl_symbol *destination, const tl_symbol *source) {
    const tl_symbol *pair[] = {destination, source}, *shape;
    tl_layout layouts[2], expanded;
    tl_extent extent;
    tl_error ignored;
    if (!tl_is_typed_tensor(destination) || !tl_is_typed_tensor(source) ||
        !tl_sample_or_flatten(state, pair, 2, false, layouts, &extent, &shape) ||
        tl_broadcast_to(&layouts[1], &layouts[0], &expanded, &ignored) != TL_OK ||
        !admit_destination(state, &layouts[0], extent) || !tl_check_writable(state, pair[0]))
        return false;
    tl_check_apart(state, pair[0], pair[1], true);
    tl_copy_all(state, pair[0], pair[1]);
    tl_end_write(state, destination);
    return true;
}

static bool write_number(tl_lowering *state, const tl_symbol *destination,
                         const tl_symbol *number) {
    tl_layout layout;
    tl_extent extent;
    if (!tl_is_typed_tensor(destination) ||
        !tl_sample_layouts(state, &destination, 1, false, &layout, &extent))
        return false;
    tl_reg value = tl_convert_number(state, number, destination->dtype, true);
    if (!value || !admit_destination(state, &layout, extent) ||
        !tl_check_writable(state, destination))
        return false;
    tl_fill(state, destination, value);
    tl_end_write(state, destination);
    return true;
}

static bool lower_write(tl_lowering *state) {
    const tl_node *node = state->node;
    tl_symbol **args = state->args;
    bool is_done = false;
    if (TL_CALLS(node, "aten::copy_", "aten::copy_.Tensor") ||
        (TL_CALLS(node, "aten::fill_.Tensor") && args[1]->rank == 0))
        is_done = tl_lower_write(state, args[0], args[1]);
    else if (TL_CALLS(node, "aten::copy_.int", "aten::copy_.float", "aten::fill_.Scalar"))
        is_done = write_number(state, args[0], args[1]);
    else if (TL_CALLS(node, "aten::zero_"))
        is_done = write_number(state, args[0], tl_constant_symbol(state, tl_int(0)));
    return is_done && tl_yield_symbol(state, args[0]);
}

/* New tensors. */

static bool lower_filled(tl_lowering *state, const tl_var *given, const tl_symbol *number) {
    tl_layout layout;
    if (!tl_find_result(state, given, &layout)) return false;
    tl_reg value = tl_convert_number(state, number, layout.dtype, true);
    if (!value) return false;
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    tl_fill(state, result, value);
    return tl_yield_symbol(state, result);
}

/* torch.tensor of a number or of a list of them, which stores floats as float32 first. */
static bool lower_from_numbers(tl_lowering *state) {
    tl_symbol *data = state->args[0];
    bool is_list = data->kind == TL_SYMBOL_ITEMS;
    tl_symbol *const *numbers = is_list ? data->items : &data;
    int count = is_list ? data->count : 1;
    for (int i = 0; i < count; i++)
        if (numbers[i]->kind != TL_SYMBOL_NUMBER || numbers[i]->tag != numbers[0]->tag)
            return false;
    tl_layout layout;
    if (count == 0 || !tl_find_result(state, tl_input(state->node, 0), &layout)) return false;
    tl_dtype first = numbers[0]->tag == TL_TAG_FLOAT
                         ? TL_FLOAT32
                         : tl_number_dtype((tl_value){.tag = numbers[0]->tag});
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    tl_place place = result->place;
    for (int i = 0; i < count; i++, place.offset += tl_dtype_size(layout.dtype)) {
        tl_reg value = tl_convert_number(state, numbers[i], first, false);
        tl_put_store(state->program, place, layout.dtype, 1,
                     tl_convert_element(state, value, first, layout.dtype));
    }
    return tl_yield_symbol(state, result);
}

static bool lower_creation(tl_lowering *state) {
    const tl_node *node = state->node;
    if (TL_CALLS(node, "aten::zeros", "aten::zeros_like", "aten::new_zeros",
                 "aten::empty.memory_format", "aten::empty_like", "aten::new_empty"))
        return lower_filled(state, NULL, tl_constant_symbol(state, tl_int(0)));
    if (TL_CALLS(node, "aten::ones", "aten::ones_like", "aten::new_ones"))
        return lower_filled(state, NULL, tl_constant_symbol(state, tl_int(1)));
    int given = TL_CALLS(node, "aten::new_full")                  ? 2
                : TL_CALLS(node, "aten::full", "aten::full_like") ? 1
                : TL_CALLS(node, "aten::scalar_tensor", "prim::NumToTensor.Scalar",
                           "prim::NumToTensor.bool")
                    ? 0
                    : -1;
    if (given >= 0) return lower_filled(state, tl_input(node, given), state->args[given]);
    return TL_CALLS(node, "aten::tensor", "aten::tensor.bool", "aten::tensor.int",
                    "aten::tensor.float") &&
           lower_from_numbers(state);
}

/* item(), int(), float() and bool(). */
static bool lower_item(tl_lowering *state) {
    const tl_node *node = state->node;
    bool is_implicit =
        TL_CALLS(node, "aten::ScalarImplicit", "aten::IntImplicit", "aten::FloatImplicit");
    if (!is_implicit &&
        !TL_CALLS(node, "aten::item", "aten::_local_scalar_dense", "aten::Int.Tensor",
                  "aten::Float.Tensor", "aten::Bool.Tensor", "aten::is_nonzero"))
        return false;
    const tl_symbol *tensor = state->args[0];
    if (!tl_is_typed_tensor(tensor) || !tl_has_one_element(state, tensor)) return false;
    tl_tag own = tensor->dtype == TL_BOOL           ? TL_TAG_BOOL
                 : tl_dtype_is_float(tensor->dtype) ? TL_TAG_FLOAT
                                                    : TL_TAG_INT;
    tl_tag tag = tl_declared_number(node) ? tl_declared_number(node) : own;
    if (is_implicit && (tensor->rank > 0 || (tag == TL_TAG_INT && own != TL_TAG_INT))) return false;
    tl_reg value = tl_put_load(state->program, tensor->place, tensor->dtype, 1);
    if (own == TL_TAG_FLOAT) value = tl_put_convert(state->program, value, TL_REG_FLOAT64);
    value = tl_convert_number(state, tl_number_symbol(state, own, value),
                              tl_number_dtype((tl_value){.tag = tag}), true);
    return tl_yield_number(state, tag, value);
}

bool tl_lower_copy(tl_lowering *state) {
    return lower_item(state) || lower_write(state) || lower_creation(state);
}
