/* Views, questions about a layout, and the copies that a layout decides on. */
#include "regions/loop/lowering/tensors.h"

/* Where an argument or a size is not known. */

static bool known_dim(const tl_lowering *state, int i, int rank, int *dim) {
    int64_t given;
    if (!tl_known_int(state, state->args[i], &given) || given < -rank || given >= rank)
        return false;
    *dim = (int)(given < 0 ? given + rank : given);
    return true;
}

static bool lower_select(tl_lowering *state) {
    const tl_symbol *base = state->args[0];
    int dim;
    if (!known_dim(state, 1, base->rank, &dim)) return false;
    tl_reg index = tl_check_index_arg(state, 2, base->sizes[dim]);
    if (!index) return false;
    tl_symbol *view = tl_new_view(state, base);
    tl_select_in(state, view, dim, index);
    if (dim == 0 && base->usual_flat_size) {
        tl_layout usual;
        tl_static_layout(state, view, &usual);
        view->usual_flat_size = TL_MAX(TL_MIN(tl_numel(&usual), base->usual_flat_size), 1);
    }
    return tl_yield_symbol(state, view);
}

static tl_reg clamp_bound(tl_lowering *state, int i, tl_reg absent, tl_reg low, tl_reg size) {
    tl_typed_program *program = state->program;
    if (tl_is_none_symbol(state, state->args[i])) return absent;
    tl_reg bound = state->args[i]->reg;
    if (tl_may_be_negative(state, i)) bound = tl_count_from_end(state, bound, size);
    else tl_check(state, TL_IF_NOT_LT, bound, tl_int_of(state, 0));
    if (tl_may_be_negative(state, i) || !tl_reg_is(program, low, 0))
        bound = tl_put_binary(program, TL_TYPED_LARGER, bound, low);
    return tl_reg_is(program, bound, 0) ? bound
                                        : tl_put_binary(program, TL_TYPED_SMALLER, bound, size);
}

/* A length that has never been seen to vary is taken as fixed: x[i : i + 4]. */
static bool yield_part(tl_lowering *state, int dim, tl_reg start, tl_reg length, int64_t step) {
    tl_typed_program *program = state->program;
    const tl_observation *seen = tl_seen_tensor(state->seen, state->node->outputs[0]);
    tl_symbol *view = tl_new_view(state, state->args[0]);
    view->sizes[dim] = length;
    if (tl_is_constant_reg(program, length)) {
        view->usual_sizes[dim] = tl_int_in(program, length);
    } else if (seen && seen->rank == view->rank) {
        view->usual_sizes[dim] = seen->sizes[dim];
        if (!(seen->varying_sizes >> dim & 1))
            view->sizes[dim] = tl_int_of(state, seen->sizes[dim]);
        tl_check(state, TL_IF_EQ, length, view->sizes[dim]);
    } else if (!state->trial && !state->seen->has_run[state->node->id]) {
        return tl_leave(state, NULL);
    }
    view->place = tl_step_from(state, view->place, start, view->strides[dim], view->dtype);
    view->strides[dim] =
        tl_put_binary(program, TL_TYPED_MUL, view->strides[dim], tl_int_of(state, step));
    return tl_yield_symbol(state, view);
}

static bool is_bound(const tl_lowering *state, int i) {
    return state->args[i]->kind == TL_SYMBOL_NUMBER || tl_is_none_symbol(state, state->args[i]);
}

static bool lower_slice(tl_lowering *state) {
    enum { LARGEST_FACTOR = 1 << 24 }; /* so that a stride times a step is far from overflowing */
    tl_typed_program *program = state->program;
    const tl_symbol *base = state->args[0];
    int dim;
    int64_t step;
    if (!known_dim(state, 1, base->rank, &dim) || !is_bound(state, 2) || !is_bound(state, 3) ||
        !tl_known_int(state, state->args[4], &step) || step <= 0 || step > LARGEST_FACTOR)
        return false;
    tl_reg size = base->sizes[dim], zero = tl_int_of(state, 0), rest;
    if (step > 1)
        tl_check(state, TL_IF_BELOW,
                 tl_put_binary(program, TL_TYPED_ADD, base->strides[dim],
                               tl_int_of(state, LARGEST_FACTOR)),
                 tl_int_of(state, 2 * (int64_t)LARGEST_FACTOR));
    tl_reg start = clamp_bound(state, 2, zero, zero, size);
    tl_reg length =
        tl_put_binary(program, TL_TYPED_SUB, clamp_bound(state, 3, size, start, size), start);
    length = tl_put_binary(program, TL_TYPED_ADD, length, tl_int_of(state, step - 1));
    return yield_part(state, dim, start,
                      tl_floor_divide(state, length, tl_int_of(state, step), &rest), step);
}

static bool lower_narrow(tl_lowering *state) {
    const tl_symbol *base = state->args[0];
    int dim;
    if (!known_dim(state, 1, base->rank, &dim) || state->args[2]->kind != TL_SYMBOL_NUMBER ||
        state->args[3]->kind != TL_SYMBOL_NUMBER)
        return false;
    tl_typed_program *program = state->program;
    tl_reg size = base->sizes[dim], start = tl_count_from_end(state, state->args[2]->reg, size);
    tl_reg length = state->args[3]->reg,
           beyond = tl_put_binary(program, TL_TYPED_ADD, size, tl_int_of(state, 1));
    if (!tl_check_index(state, length, beyond, false) ||
        !tl_check_index(state, start, tl_put_binary(program, TL_TYPED_SUB, beyond, length), false))
        return false;
    return yield_part(state, dim, start, length, 1);
}

static bool lower_transpose(tl_lowering *state) {
    const tl_symbol *base = state->args[0];
    int a = 0, b = 1;
    if (state->node->input_count == 1
            ? base->rank != 2
            : !known_dim(state, 1, base->rank, &a) || !known_dim(state, 2, base->rank, &b))
        return false;
    tl_symbol *view = tl_new_view(state, base);
    tl_copy_dim(view, a, base, b);
    tl_copy_dim(view, b, base, a);
    return tl_yield_symbol(state, view);
}

static bool lower_unsqueeze(tl_lowering *state) {
    const tl_symbol *base = state->args[0];
    int dim;
    if (base->rank == TL_TYPED_RANK || !known_dim(state, 1, base->rank + 1, &dim)) return false;
    tl_symbol *view = tl_new_view(state, base);
    for (int d = view->rank++; d > dim; d--) tl_copy_dim(view, d, base, d - 1);
    view->sizes[dim] = view->strides[dim] = tl_int_of(state, 1);
    view->usual_sizes[dim] = 1;
    if (dim < base->rank)
        view->strides[dim] =
            tl_put_binary(state->program, TL_TYPED_MUL, base->sizes[dim], base->strides[dim]);
    return tl_yield_symbol(state, view);
}

static bool lower_question(tl_lowering *state) {
    const tl_node *node = state->node;
    const tl_symbol *tensor = state->args[0];
    tl_role role = tl_role_of(node);
    int dim = 0;
    if (role == TL_ROLE_SIZE ? known_dim(state, 1, tensor->rank, &dim)
                             : TL_CALLS(node, "aten::len.Tensor") && tensor->rank > 0)
        return tl_yield_number(state, TL_TAG_INT, tensor->sizes[dim]);
    if (TL_CALLS(node, "aten::dim", "prim::dtype"))
        return tl_yield_number(
            state, TL_TAG_INT,
            tl_int_of(state, TL_CALLS(node, "aten::dim") ? tensor->rank : (int)tensor->dtype));
    if (role == TL_ROLE_NUMEL)
        return tl_yield_number(state, TL_TAG_INT, tl_count_elements(state, tensor));
    if (role != TL_ROLE_SIZES || state->choices[node->outputs[0]->id].needs_box) return false;
    tl_symbol *sizes = tl_new_items(state, TL_TAG_LIST, tensor->rank);
    for (int d = 0; d < tensor->rank; d++)
        sizes->items[d] = tl_number_symbol(state, TL_TAG_INT, tensor->sizes[d]);
    return tl_yield_symbol(state, sizes);
}

/* Where all is known, the operator itself says what it gives. */

static bool copies_elements(const tl_node *node) {
    tl_role role = tl_role_of(node);
    return role == TL_ROLE_CLONE || role == TL_ROLE_CAST || tl_has_trait(node, TL_VIEW_OR_COPY) ||
           TL_CALLS(node, "tl::clone_dim_order.always");
}

static bool follows_from_layout(const tl_node *node) {
    const uint32_t effects = TL_MAY_WRITE | TL_SIDE_EFFECT | TL_RANDOM | TL_DATA_DEPENDENT |
                             TL_RESHAPES | TL_SEES_IDENTITY | TL_CONJUGATES;
    uint32_t flags = node->callee.op->row->flags;
    if (flags & effects || node->callee.op->written_args || node->callee.form != TL_FORM_PLAIN)
        return false;
    /* The others that see a layout may see its offset too, which a stand-in does not have. */
    return copies_elements(node) ||
           (flags & TL_METADATA_ONLY &&
            (!(flags & TL_SEES_LAYOUT) || tl_role_of(node) == TL_ROLE_RESHAPE));
}

/* If nothing else reaches a temporary, a view of all of it can take its place. */
static void inherit_slot(tl_lowering *state, tl_symbol *view, const tl_tensor *result,
                         const tl_tensor *input) {
    const tl_var *var = tl_input(state->node, 0);
    const tl_symbol *base = state->args[0];
    int64_t low[2], high[2];
    tl_byte_extent(&input->layout, &low[0], &high[0]);
    tl_byte_extent(&result->layout, &low[1], &high[1]);
    if (base == base->buffer->whole && !base->buffer->is_merge && base->origin == var &&
        var->use_count == 1 && var->producer && var->producer->block == state->node->block &&
        result->data == input->data && high[0] == high[1] && tl_is_dense(&result->layout))
        base->buffer->whole = view;
}

/* NULL if the result is more than numbers and views of the input. */
static tl_symbol *symbol_for(tl_lowering *state, tl_value result, const tl_tensor *input,
                             bool is_item) {
    if (result.tag <= TL_TAG_FLOAT) return tl_constant_symbol(state, result);
    if (result.tag == TL_TAG_LIST) {
        enum { MOST_ITEMS = 64 };
        if (state->choices[state->node->outputs[0]->id].needs_box ||
            result.list->count > MOST_ITEMS)
            return NULL;
        tl_symbol *list = tl_new_items(state, TL_TAG_LIST, (int)result.list->count);
        for (int i = 0; i < list->count; i++)
            if (!(list->items[i] = symbol_for(state, result.list->items[i], input, true)))
                return NULL;
        return list;
    }
    if (!tl_is_tensor(result) || result.tensor->storage != input->storage ||
        result.tensor->layout.rank > TL_TYPED_RANK)
        return NULL;
    if (result.tensor == input) return state->args[0];
    tl_symbol *view = tl_new_view(state, state->args[0]);
    tl_set_layout(state, view, &result.tensor->layout);
    view->place.offset = tl_wrapping_add(
        view->place.offset, (int64_t)((uintptr_t)result.tensor->data - (uintptr_t)input->data));
    if (!is_item) inherit_slot(state, view, result.tensor, input);
    return view;
}

static bool yield_copy(tl_lowering *state, const tl_symbol *input, const tl_layout *from,
                       const tl_layout *layout, tl_extent extent) {
    bool has_lanes = tl_share_lanes(input->dtype, layout->dtype);
    bool is_reshaped = !tl_same_shape(from, layout);
    if (!tl_is_typed_tensor(input) || !tl_is_typed_dtype(layout->dtype) ||
        (is_reshaped && !tl_is_contiguous(layout)) ||
        !tl_admit_size(state, layout, &extent, has_lanes))
        return false;
    tl_symbol *copy = tl_new_output(state, 0, layout, extent), as_input = *copy;
    if (is_reshaped) {
        tl_layout row_major;
        tl_contiguous_layout(&row_major, layout->dtype, from->rank, from->sizes);
        tl_set_layout(state, &as_input, &row_major);
    }
    tl_copy_all(state, &as_input, input);
    return tl_yield_symbol(state, copy);
}

static bool lower_by_dry_run(tl_lowering *state) {
    const tl_node *node = state->node;
    if (!follows_from_layout(node)) return false;
    const tl_symbol *input = state->args[0];
    tl_value *args = TL_LOWERING_NEW(state, tl_value, node->input_count), result;
    for (int i = 1; i < node->input_count; i++)
        if (!tl_stand_in_for(state, state->args[i], &args[i])) return false;
    tl_extent extent = {0};
    if (!tl_stand_in_for(state, input, &args[0])) {
        tl_layout sample;
        bool keeps_sizes = tl_facts_of(node).shape == TL_SAME_SIZES;
        if (!keeps_sizes || !copies_elements(node) ||
            !tl_sample_layouts(state, &input, 1, true, &sample, &extent))
            return false;
        args[0] = tl_tensor_value(tl_stand_in(state, &sample));
    }
    if (!tl_dry_run(state, args, &result)) return false;
    const tl_tensor *stand_in = args[0].tensor;
    if (tl_is_tensor(result) && result.tensor->wrapped_number && result.tensor != stand_in)
        return false;
    if (tl_is_tensor(result) && result.tensor->storage != stand_in->storage)
        return copies_elements(node) &&
               yield_copy(state, input, &stand_in->layout, &result.tensor->layout, extent);
    tl_symbol *symbol = extent.size && result.tensor != stand_in
                            ? NULL
                            : symbol_for(state, result, stand_in, false);
    return symbol && tl_yield_symbol(state, symbol);
}

bool tl_lower_view(tl_lowering *state) {
    const tl_node *node = state->node;
    if (node->input_count == 0 || node->output_count != 1 ||
        state->args[0]->kind != TL_SYMBOL_TENSOR)
        return false;
    if (lower_question(state) || lower_by_dry_run(state)) return true;
    if (TL_CALLS(node, "aten::select.int")) return lower_select(state);
    if (TL_CALLS(node, "aten::slice.Tensor")) return lower_slice(state);
    if (TL_CALLS(node, "aten::narrow")) return lower_narrow(state);
    if (TL_CALLS(node, "aten::unsqueeze")) return lower_unsqueeze(state);
    if (tl_is_plain(node, TL_ROLE_TRANSPOSE) || TL_CALLS(node, "aten::t"))
        return lower_transpose(state);
    return tl_is_plain(node, TL_ROLE_WHOLE_VIEW) &&
           tl_yield_symbol(state, tl_new_view(state, state->args[0]));
}
