/* What each node of a graph does to references. `first` is the index of the graph's first place. */
#include "analysis/flow.h"

static uint32_t held_tags(const tl_type *type) {
    enum { WIDEST = 32 };
    if (type->kind == TL_TYPE_ANY || type->kind == TL_TYPE_OBJECT || type->count > WIDEST)
        return TL_REFERENCE_TAGS;
    uint32_t tags = 0;
    for (int i = 0; i < type->count; i++)
        tags |=
            type->kind == TL_TYPE_UNION ? held_tags(type->items[i]) : tl_type_tags(type->items[i]);
    return tags & TL_CONTAINER_TAGS ? TL_REFERENCE_TAGS : tags & TL_REFERENCE_TAGS;
}

tl_place tl_place_of(int first, const tl_var *var) {
    tl_place place = {.index = first + var->id};
    if (var->is_constant && !tl_is_counted(var->constant)) return place;
    place.tags = tl_type_tags(var->type) & TL_REFERENCE_TAGS;
    if (place.tags & TL_CONTAINER_TAGS) place.held_tags = held_tags(var->type);
    return place;
}

static void mark_with_contents(tl_flow *flow, tl_place place, uint32_t fate) {
    tl_flow_mark(flow, place, fate, fate);
}

/* Writes. */

bool tl_writes_through(const tl_node *node, int i) {
    const tl_operator *op = node->callee.op;
    return i >= op->arg_count || !op->args[i].is_written || op->args[i].items_are_written;
}

/* As set_ does. */
static bool may_take_storage(const tl_node *node) {
    return tl_node_has_flag(node, TL_RESHAPES) && tl_node_has_flag(node, TL_MAY_ALIAS);
}

/* The call writes its input `i`, and if that is a container may store any other input in it. */
static void add_write(tl_flow *flow, int first, const tl_node *node, int i) {
    tl_place written = tl_place_of(first, tl_input(node, i));
    uint32_t fate = TL_FATE_WRITTEN | (tl_node_reshapes(node) ? TL_FATE_RESHAPED : 0);
    tl_flow_mark(flow, written, fate, tl_writes_through(node, i) ? fate : 0);
    for (int other = 0; other < node->input_count; other++) {
        if (other == i) continue;
        tl_place stored = tl_place_of(first, tl_input(node, other));
        tl_flow_put(flow, stored, written);
        if (may_take_storage(node) && (stored.tags & 1U << TL_TAG_TENSOR)) {
            /* Edges cannot say that two tensors become one, so anything may befall both. */
            tl_flow_mark(flow, stored, ~0U, 0);
            tl_flow_mark(flow, written, ~0U, 0);
        }
    }
}

/* Identity. */

static bool is_keyed_by_tensors(const tl_var *var) {
    return var->type->kind == TL_TYPE_DICT && var->type->count > 0 &&
           (tl_type_tags(var->type->items[0]) & 1U << TL_TAG_TENSOR);
}

static bool sees_identity(const tl_node *node) {
    if (tl_node_has_flag(node, TL_SEES_IDENTITY)) {
        /* `x is None` is alike for equal values. */
        for (int i = 0; i < node->input_count; i++)
            if (tl_is_constant_of(tl_input(node, i), TL_TAG_NONE)) return false;
        return true;
    }
    return (node->input_count > 0 && is_keyed_by_tensors(tl_input(node, 0))) ||
           (node->output_count > 0 && is_keyed_by_tensors(node->outputs[0]));
}

/* Results. */

static bool makes_new_list(const tl_node *node, int output) {
    const tl_operator *op = node->callee.op;
    if (output >= op->result_count || op->written_args) return false;
    return op->results[output].tags == 1U << TL_TAG_LIST && !op->results[output].alias_set;
}

/* An output may hold an input that it shares with, be that input, or be one of its items. If none
 * of them accounts for it, or for its items, the call made those. What may be a view or a copy
 * counts as a view, which keeps the sets of origins small. */
static void add_output(tl_flow *flow, int first, const tl_node *node, int output) {
    tl_place result = tl_place_of(first, node->outputs[output]);
    if (!result.tags) return;
    bool comes_from_input = false, items_come_from_input = false;
    bool is_new_list = makes_new_list(node, output);
    for (int i = 0; i < node->input_count; i++) {
        tl_place input = tl_place_of(first, tl_input(node, i));
        if (!input.tags || !tl_output_may_share(node, output, i)) continue;
        tl_flow_put(flow, input, result);
        items_come_from_input |= ((input.tags | input.held_tags) & result.held_tags) != 0;
        if (is_new_list) continue;
        tl_flow_pass(flow, input, result);
        tl_flow_take(flow, input, result);
        comes_from_input |=
            tl_type_tags(tl_input(node, i)->type) == result.tags || (input.held_tags & result.tags);
    }
    if (!comes_from_input || result.tags != 1U << TL_TAG_TENSOR) tl_flow_originate(flow, result);
    if (!items_come_from_input && result.held_tags) tl_flow_originate_held(flow, result);
}

static void add_call(tl_flow *flow, int first, const tl_node *node) {
    bool identifies = sees_identity(node);
    for (int i = 0; i < node->input_count; i++) {
        tl_place input = tl_place_of(first, tl_input(node, i));
        if (!input.tags) continue;
        if (identifies) mark_with_contents(flow, input, TL_FATE_IDENTIFIED);
        if (tl_node_writes(node, i)) add_write(flow, first, node, i);
    }
    for (int output = 0; output < node->output_count; output++)
        add_output(flow, first, node, output);
}

/* Control flow. */

static void pass_var(tl_flow *flow, int first, const tl_var *from, const tl_var *to) {
    tl_flow_pass(flow, tl_place_of(first, from), tl_place_of(first, to));
}

static void add_block_results(tl_flow *flow, int first, const tl_node *node,
                              const tl_block *block) {
    for (int i = 0; i < node->output_count; i++) {
        if (node->kind == TL_NODE_LOOP) {
            const tl_var *carried = block->parameters[i + 1];
            pass_var(flow, first, tl_input(node, i + 2), carried);
            pass_var(flow, first, tl_input(block->yield, i + 1), carried);
            pass_var(flow, first, carried, node->outputs[i]);
        } else {
            pass_var(flow, first, tl_input(block->yield, i), node->outputs[i]);
        }
    }
}

void tl_flow_add_node(tl_flow *flow, int first, const tl_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        if (!tl_input(node, i)->is_constant) continue;
        tl_place constant = tl_place_of(first, tl_input(node, i));
        tl_flow_originate(flow, constant);
        tl_flow_originate_held(flow, constant);
    }
    if (node->kind == TL_NODE_CALL) add_call(flow, first, node);
    if (node->kind == TL_NODE_YIELD && !node->block->owner)
        mark_with_contents(flow, tl_place_of(first, tl_input(node, 0)), TL_FATE_ESCAPES);
    for (int b = 0; b < node->block_count; b++)
        add_block_results(flow, first, node, node->blocks[b]);
}
