/* Has an If or a Loop pass on the items of a tuple that it builds, in place of the tuple. */
#include "passes/simplify/simplify.h"

static bool is_built(const tl_var *tuple, const tl_type *type) {
    const tl_node *maker = tl_defined_by(tuple, "prim::TupleConstruct");
    return maker && maker->input_count == type->count;
}

/* Adds the items of input `i` to the node's inputs. */
static void pass_items(tl_pass_context *context, tl_node *node, int i, const tl_type *type) {
    tl_var *tuple = tl_input(node, i);
    for (int k = 0; k < type->count; k++) {
        tl_var *item;
        if (tuple->is_undefined)
            item = tl_allocated(context, tl_undefined_new(context->graph, type->items[k]));
        else if (tuple->is_constant)
            item = tl_new_constant(context, tuple->constant.list->items[k], type->items[k]);
        else if (is_built(tuple, type)) item = tl_input(tuple->producer, k);
        else
            item = TL_NEW_CALL(context, node, "prim::TupleIndex", type->items[k], tuple,
                               tl_new_int(context, k));
        tl_append_input(context, node, item);
    }
}

/* Adds an output or a parameter for each item of `tuple`, whose uses get one built from those. */
static void receive_items(tl_pass_context *context, tl_var *tuple, tl_node *position) {
    tl_var *built = tl_new_call(context, position, "prim::TupleConstruct", tuple->type, NULL, 0);
    for (int k = 0; built && k < tuple->type->count; k++) {
        const tl_type *type = tuple->type->items[k];
        tl_var *item = tuple->owner ? tl_add_parameter(context->graph, tuple->owner, type)
                                    : tl_add_output(context->graph, tuple->producer, type);
        tl_append_input(context, built->producer, tl_allocated(context, item));
    }
    tl_replace_var(context, tuple, built);
}

static bool has_known_items(const tl_var *tuple, const tl_type *type) {
    return tuple->is_undefined || is_built(tuple, type) ||
           (tl_is_constant_of(tuple, TL_TAG_TUPLE) && tuple->constant.list->count == type->count);
}

static void split_output(tl_pass_context *context, tl_node *node, int i) {
    const tl_type *type = node->outputs[i]->type;
    tl_node *yields[2] = {node->blocks[0]->yield, node->blocks[1]->yield};
    if (node->outputs[i]->use_count == 0 || !has_known_items(tl_input(yields[0], i), type) ||
        !has_known_items(tl_input(yields[1], i), type))
        return;
    for (int b = 0; b < 2; b++) pass_items(context, yields[b], i, type);
    receive_items(context, node->outputs[i], node->next);
}

static void split_carried(tl_pass_context *context, tl_node *loop, int i) {
    const tl_type *type = loop->outputs[i]->type;
    tl_block *body = loop->blocks[0];
    tl_var *carried = body->parameters[i + 1];
    const tl_var *initial = tl_input(loop, i + 2);
    /* An If may give a placeholder for a tuple, which has no items to read. */
    bool is_there = has_known_items(initial, type) || (initial->owner && !initial->owner->owner) ||
                    (initial->producer && initial->producer->kind == TL_NODE_CALL);
    if (carried->use_count + loop->outputs[i]->use_count == 0 || !is_there ||
        !tl_types_equal(carried->type, type) || !is_built(tl_input(body->yield, i + 1), type))
        return;
    pass_items(context, loop, i + 2, type);
    pass_items(context, body->yield, i + 1, type);
    receive_items(context, carried, body->first);
    receive_items(context, loop->outputs[i], loop->next);
}

static bool split_tuples(tl_simplifier *s, tl_node *node) {
    for (int i = 0, count = node->output_count; i < count && !s->context->out_of_memory; i++) {
        if (node->outputs[i]->type->kind != TL_TYPE_TUPLE ||
            tl_may_be_identified(s->aliases, node->outputs[i]))
            continue;
        if (node->kind == TL_NODE_IF) split_output(s->context, node, i);
        else split_carried(s->context, node, i);
    }
    return false;
}

const tl_simplification tl_split_tuples = {"split_tuples", .control = split_tuples};
