/* Finds the way to lower a call. */
#include "regions/loop/lowering/lowering.h"

static const tl_parameter *parameter_of(const tl_node *node, int i) {
    return i < node->callee.op->arg_count ? &node->callee.op->args[i] : NULL;
}

void tl_fetch_args(tl_lowering *state) {
    const tl_node *node = state->node;
    state->args = TL_LOWERING_NEW(state, tl_symbol *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        tl_symbol *symbol = state->args[i] = tl_symbol_of(state, tl_input(node, i));
        const tl_parameter *parameter = parameter_of(node, i);
        if (!parameter || parameter->tags & 1U << TL_TAG_NONE ||
            state->seen->is_troublesome[node->id])
            continue;
        state->args[i] = tl_unbox(state, tl_input(node, i), symbol);
        if (state->args[i] != symbol) state->args[i]->opaque_one = symbol;
    }
}

/* As the dispatcher checks them, since a file may lie about types. */
static bool tags_fit(const tl_lowering *state) {
    for (int i = 0; i < state->node->input_count; i++) {
        const tl_parameter *parameter = parameter_of(state->node, i);
        const tl_symbol *arg = state->args[i];
        if (!parameter || (arg->kind == TL_SYMBOL_OPAQUE && arg->tag == TL_TAG_NONE &&
                           !tl_is_none_symbol(state, arg)))
            continue;
        if (!(parameter->tags >> arg->tag & 1)) return false;
        for (int k = 0; k < arg->count && arg->tag == TL_TAG_LIST; k++)
            if (!(parameter->item_tags >> arg->items[k]->tag & 1)) return false;
    }
    return true;
}

void tl_lower_call(tl_lowering *state) {
    static tl_lowerer *const lowerers[] = {
        tl_lower_formula,     tl_lower_arithmetic, tl_lower_sequence,  tl_lower_view,
        tl_lower_copy,        tl_lower_indexing,   tl_lower_reduction, tl_lower_product,
        tl_lower_rearranging, tl_lower_field,      tl_lower_function,  tl_lower_known_answer};
    const tl_node *node = state->node;
    tl_fetch_args(state);
    bool may_be_lowered = !state->seen->is_troublesome[node->id] && tags_fit(state);
    for (size_t i = 0; i < TL_COUNT_OF(lowerers) && may_be_lowered; i++) {
        if (!lowerers[i](state)) continue;
        state->gain += lowerers[i] == tl_lower_arithmetic ? TL_GAIN_ON_NUMBERS : TL_GAIN_ON_TENSORS;
        return;
    }
    /* Deeper in a region there are only the branches that raise. */
    if (state->trial && node->block->owner == state->trial)
        state->is_called[state->trial->id] = state->must_try_again = state->is_unreachable = true;
    else tl_lower_as_call(state);
}
