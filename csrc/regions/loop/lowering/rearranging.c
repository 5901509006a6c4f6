/* New tensors that hold the elements of others in another order. */
#include "regions/loop/lowering/tensors.h"

/* A view of `count` places from `start` on, for the length of one lowering. */
static tl_symbol part_of(tl_lowering *state, const tl_symbol *tensor, int dim, int64_t start,
                         int64_t count) {
    tl_symbol part = *tensor;
    part.place =
        tl_step_from(state, part.place, tl_int_of(state, start), part.strides[dim], part.dtype);
    part.sizes[dim] = tl_int_of(state, count);
    return part;
}

static bool lower_join(tl_lowering *state, bool stacks) {
    const tl_symbol *list = state->args[0];
    int64_t dim;
    tl_layout layout;
    if (list->kind != TL_SYMBOL_ITEMS || !tl_known_int(state, state->args[1], &dim) ||
        !tl_find_result(state, NULL, &layout))
        return false;
    for (int i = 0; i < list->count; i++)
        if (list->items[i]->dtype != layout.dtype || list->items[i]->rank + stacks != layout.rank)
            return false;
    if (dim < 0) dim += layout.rank;
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    for (int64_t i = 0, start = 0; i < list->count; i++) {
        int64_t count = stacks ? 1 : tl_int_in(state->program, list->items[i]->sizes[dim]);
        tl_symbol part = part_of(state, result, (int)dim, start, count);
        if (stacks) tl_select_in(state, &part, (int)dim, tl_int_of(state, 0));
        tl_copy_all(state, &part, list->items[i]);
        start += count;
    }
    return tl_yield_symbol(state, result);
}

/* Whether the argument is a list of one known int. */
static bool only_int(tl_lowering *state, int i, int64_t *value) {
    tl_value list;
    if (!tl_stand_in_for(state, state->args[i], &list) || list.tag != TL_TAG_LIST ||
        list.list->count != 1)
        return false;
    *value = list.list->items[0].i;
    return list.list->items[0].tag == TL_TAG_INT;
}

/* Of a vector, as a filter's delay line is. */
static bool lower_roll(tl_lowering *state) {
    const tl_symbol *vector = state->args[0];
    tl_layout layout;
    int64_t shift, dim = 0;
    tl_value dims;
    if (!tl_is_typed_tensor(vector) || vector->rank != 1 ||
        !tl_static_layout(state, vector, &layout) || layout.sizes[0] < 2 ||
        !only_int(state, 1, &shift) || !tl_stand_in_for(state, state->args[2], &dims) ||
        (dims.list->count > 0 && !only_int(state, 2, &dim)) || dim < -1 || dim > 0)
        return false;
    tl_set_contiguous(&layout);
    if (!tl_admit_size(state, &layout, &(tl_extent){0}, tl_has_lanes(layout.dtype))) return false;
    int64_t wrapped = tl_floor_mod(shift, layout.sizes[0]), rest = layout.sizes[0] - wrapped;
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    tl_symbol front = part_of(state, result, 0, 0, wrapped),
              last = part_of(state, vector, 0, rest, wrapped);
    tl_symbol back = part_of(state, result, 0, wrapped, rest),
              first = part_of(state, vector, 0, 0, rest);
    tl_copy_all(state, &front, &last);
    tl_copy_all(state, &back, &first);
    return tl_yield_symbol(state, result);
}

/* Of a vector, as a filter's taps are. */
static bool lower_flip(tl_lowering *state) {
    enum { MOST_FLIPPED = 32 }; /* one by one */
    tl_symbol backwards = *state->args[0];
    tl_layout layout;
    int64_t dim;
    if (!tl_is_typed_tensor(&backwards) || backwards.rank != 1 ||
        !tl_static_layout(state, &backwards, &layout) || layout.sizes[0] < 2 ||
        layout.sizes[0] > MOST_FLIPPED || !only_int(state, 1, &dim) || dim < -1 || dim > 0)
        return false;
    backwards = part_of(state, &backwards, 0, layout.sizes[0] - 1, layout.sizes[0]);
    backwards.strides[0] = tl_int_of(state, -layout.strides[0]);
    tl_set_contiguous(&layout);
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    tl_copy_all(state, result, &backwards);
    return tl_yield_symbol(state, result);
}

bool tl_lower_rearranging(tl_lowering *state) {
    const tl_node *node = state->node;
    if (TL_CALLS(node, "aten::roll")) return lower_roll(state);
    if (TL_CALLS(node, "aten::flip")) return lower_flip(state);
    bool stacks = tl_facts_of(node).shape == TL_STACKED;
    return (stacks || tl_role_of(node) == TL_ROLE_CONCATENATION) && node->input_count == 2 &&
           node->callee.form == TL_FORM_PLAIN && lower_join(state, stacks);
}
