/* Moving elements without computing: copy_ and fill_, new tensors of given numbers, stacks, and a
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
    const tl_symbol *pair[] = {destination, source};
    tl_layout layouts[2], expanded;
    tl_extent extent;
    tl_error ignored;
    if (!tl_is_typed_tensor(destination) || !tl_is_typed_tensor(source) ||
        !tl_sample_layouts(state, pair, 2, false, layouts, &extent) ||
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

/* The layout of the node's result, which depends on the tags of the argument `data` but not on its
 * values. */
static bool find_result(tl_lowering *state, const tl_var *data, tl_layout *layout) {
    const tl_node *node = state->node;
    tl_value *args = TL_LOWERING_NEW(state, tl_value, node->input_count), result;
    for (int i = 0; i < node->input_count; i++) {
        const tl_symbol *arg = state->args[i];
        if (tl_stand_in_for(state, arg, &args[i])) continue;
        if (tl_input(node, i) != data ||
            (arg->kind != TL_SYMBOL_NUMBER && arg->kind != TL_SYMBOL_ITEMS))
            return false;
        for (int k = 0; k < arg->count; k++) {
            if (arg->items[k]->kind != TL_SYMBOL_NUMBER) return false;
            args[i].list->items[k] = (tl_value){.tag = arg->items[k]->tag};
        }
        for (int other = 0; other < node->input_count; other++)
            if (other != i && tl_input(node, other) == data) return false;
    }
    if (!tl_dry_run(state, args, &result) || !tl_is_tensor(result)) return false;
    tl_layout_assign(layout, &result.tensor->layout);
    return tl_is_typed_dtype(layout->dtype) &&
           tl_admit_size(state, layout, &(tl_extent){0}, tl_has_lanes(layout->dtype));
}

static bool lower_filled(tl_lowering *state, const tl_var *given, const tl_symbol *number) {
    tl_layout layout;
    if (!find_result(state, given, &layout)) return false;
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
    if (count == 0 || !find_result(state, tl_input(state->node, 0), &layout)) return false;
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

static bool lower_join(tl_lowering *state, bool stacks) {
    const tl_symbol *list = state->args[0];
    int64_t dim;
    tl_layout layout;
    if (list->kind != TL_SYMBOL_ITEMS || !tl_known_int(state, state->args[1], &dim) ||
        !find_result(state, NULL, &layout))
        return false;
    for (int i = 0; i < list->count; i++)
        if (list->items[i]->dtype != layout.dtype || list->items[i]->rank + stacks != layout.rank)
            return false;
    if (dim < 0) dim += layout.rank;
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    int64_t at = 0;
    for (int i = 0; i < list->count; i++) {
        tl_symbol part = *result;
        if (stacks) {
            tl_select_in(state, &part, (int)dim, tl_int_of(state, i));
        } else {
            part.place = tl_step_from(state, part.place, tl_int_of(state, at), part.strides[dim],
                                      part.dtype);
            part.sizes[dim] = list->items[i]->sizes[dim];
            at += tl_int_in(state->program, part.sizes[dim]);
        }
        tl_copy_all(state, &part, list->items[i]);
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
    if (TL_CALLS(node, "aten::tensor", "aten::tensor.bool", "aten::tensor.int",
                 "aten::tensor.float"))
        return lower_from_numbers(state);
    bool stacks = tl_facts_of(node).shape == TL_STACKED;
    return (stacks || tl_role_of(node) == TL_ROLE_CONCATENATION) && node->input_count == 2 &&
           node->callee.form == TL_FORM_PLAIN && lower_join(state, stacks);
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
