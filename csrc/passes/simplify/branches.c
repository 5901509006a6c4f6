/* Removes the branches and loops that cannot run, and the outputs that control flow does not
 * decide. */
#include "passes/simplify/simplify.h"

/* Makes one block's nodes and results unconditional. */
static void take_branch(tl_node *node, tl_block *block, tl_node *position) {
    tl_move_block_before(block, position);
    for (int i = node->output_count - 1; i >= 0; i--) {
        tl_replace_uses(node->outputs[i], tl_input(block->yield, i));
        tl_remove_output(node, i);
        for (int b = 0; b < 2; b++) tl_remove_input(node->blocks[b]->yield, i);
    }
}

/* What output `i` is whichever way the If goes; NULL if that is not known. */
static tl_var *common_result(const tl_simplifier *s, const tl_node *node, int i) {
    tl_var *results[2] = {tl_input(node->blocks[0]->yield, i), tl_input(node->blocks[1]->yield, i)};
    if (results[0] == results[1]) return results[0];
    if (tl_same_var(results[0], results[1]) && !tl_may_be_identified(s->aliases, node->outputs[i]))
        return results[0];
    for (int b = 0; b < 2; b++)
        if (results[!b]->is_undefined && !tl_is_defined_in(results[b], node->blocks[b]))
            return results[b];
    return tl_is_constant_bool(results[0], true) && tl_is_constant_bool(results[1], false)
               ? tl_input(node, 0)
               : NULL;
}

static bool fold_if(tl_simplifier *s, tl_node *node) {
    const tl_var *condition = tl_input(node, 0);
    if (tl_is_constant_of(condition, TL_TAG_BOOL)) {
        take_branch(node, node->blocks[!condition->constant.i], node);
        return tl_drop_node(s->context, node);
    }
    const tl_node *negation = tl_defined_by(condition, "aten::__not__");
    if (negation) {
        tl_block *first = node->blocks[0];
        node->blocks[0] = node->blocks[1];
        node->blocks[1] = first;
        tl_set_input(node, 0, tl_input(negation, 0));
        s->context->change_count++;
    }
    /* If one way raises, the If is a check, and the other way is simply what follows it. */
    bool raises[2] = {tl_block_raises(node->blocks[0]), tl_block_raises(node->blocks[1])};
    tl_block *survivor = node->blocks[raises[0]];
    if (raises[0] != raises[1] && (!tl_block_is_empty(survivor) || node->output_count > 0)) {
        take_branch(node, survivor, node->next);
        s->context->change_count++;
    }
    bool is_used = false;
    for (int i = 0; i < node->output_count; i++) {
        tl_replace_var(s->context, node->outputs[i], common_result(s, node, i));
        is_used |= node->outputs[i]->use_count > 0;
    }
    return !is_used && tl_block_is_empty(node->blocks[0]) && tl_block_is_empty(node->blocks[1]) &&
           tl_drop_node(s->context, node);
}

static bool fold_loop(tl_simplifier *s, tl_node *node) {
    const tl_var *trips = tl_input(node, 0);
    const tl_block *body = node->blocks[0];
    bool never_runs = tl_is_constant_bool(tl_input(node, 1), false) ||
                      (tl_is_constant_of(trips, TL_TAG_INT) && trips->constant.i <= 0);
    for (int i = 0; i < node->output_count; i++) {
        tl_var *initial = tl_input(node, i + 2), *carried = body->parameters[i + 1];
        const tl_var *next = tl_input(body->yield, i + 1);
        bool is_steady = next == carried || next == initial ||
                         (tl_same_var(next, initial) && !tl_may_be_identified(s->aliases, carried));
        if (!never_runs && !is_steady) continue;
        tl_replace_var(s->context, carried, initial);
        tl_replace_var(s->context, node->outputs[i], initial);
    }
    return never_runs && tl_drop_node(s->context, node);
}

static bool fold_control(tl_simplifier *s, tl_node *node) {
    return node->kind == TL_NODE_IF ? fold_if(s, node) : fold_loop(s, node);
}

const tl_simplification tl_fold_branches = {"branches", .control = fold_control};
