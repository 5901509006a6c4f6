#include "analysis/effects.h"

#include <string.h>

static bool is_zero(const tl_var *var) {
    return var && tl_is_constant_of(var, TL_TAG_FLOAT) && var->constant.f == 0.0;
}

static bool is_in_eval_mode(const tl_node *node) {
    return tl_is_constant_bool(tl_named_input(node, "training"), false) ||
           tl_is_constant_bool(tl_named_input(node, "train"), false) ||
           tl_is_constant_bool(tl_named_input(node, "use_input_stats"), false);
}

static bool draws(const tl_node *node) {
    return tl_node_has_flag(node, TL_RANDOM) && !is_in_eval_mode(node) &&
           !is_zero(tl_named_input(node, "dropout_p")) && !is_zero(tl_named_input(node, "dropout"));
}

static bool is_destination(const tl_node *node, int i) {
    if (node->callee.form == TL_FORM_IN_PLACE && i == 0) return true;
    if (node->callee.form == TL_FORM_OUT && i >= node->input_count - node->output_count)
        return true;
    return i < node->callee.op->arg_count && node->callee.op->args[i].is_written;
}

bool tl_node_writes(const tl_node *node, int i) {
    if (node->kind != TL_NODE_CALL) return false;
    if (is_destination(node, i)) return !tl_has_trait(node, TL_WRITES_NOTHING);
    /* A draw advances the generator that it is given. */
    if (draws(node) && tl_input(node, i) == tl_named_input(node, "generator"))
        return !tl_input(node, i)->is_constant;
    if (!tl_node_has_flag(node, TL_MAY_WRITE) || is_in_eval_mode(node)) return false;
    const tl_var *input = tl_input(node, i);
    if (input->is_constant && !tl_is_counted(input->constant)) return false;
    /* A norm writes its running statistics, and nothing else. */
    const tl_var *mean = tl_named_input(node, "running_mean");
    return !mean || input == mean || input == tl_named_input(node, "running_var");
}

bool tl_node_reshapes(const tl_node *node) {
    if (node->kind != TL_NODE_CALL) return false;
    if (node->callee.form == TL_FORM_OUT || tl_node_has_flag(node, TL_RESHAPES)) return true;
    /* A row of its own for an `out=` form. */
    const tl_operator *op = node->callee.op;
    return op->written_args > 1;
}

uint32_t tl_own_effects(const tl_node *node) {
    if (node->kind == TL_NODE_UNSUPPORTED) return TL_EFFECT_VISIBLE | TL_EFFECT_MAY_RAISE;
    if (node->kind != TL_NODE_CALL) return 0;
    uint32_t effects = draws(node) ? TL_EFFECT_RANDOM : 0;
    if (tl_node_has_flag(node, TL_SIDE_EFFECT)) effects |= TL_EFFECT_VISIBLE;
    if (!tl_node_has_flag(node, TL_NEVER_RAISES) || node->callee.form != TL_FORM_PLAIN)
        effects |= TL_EFFECT_MAY_RAISE;
    for (int i = 0; i < node->input_count; i++)
        if (tl_node_writes(node, i)) return effects | TL_EFFECT_WRITES;
    return effects;
}

uint32_t tl_node_effects(const tl_node *node) {
    uint32_t effects = tl_own_effects(node);
    for (int b = 0; b < node->block_count; b++)
        TL_EACH_NODE(inner, node->blocks[b]) effects |= tl_own_effects(inner);
    return effects;
}

bool tl_is_template_input(const tl_node *node, int i) {
    return i == 1 && tl_has_trait(node, TL_TAKES_TEMPLATE);
}

/* Schemas mark aliases between tensors, but not what passes through `t` or `Any`. */
static bool is_concrete(const tl_parameter *parameter) {
    static const char *const types[] = {"Tensor", "int", "float", "bool", "str"};
    for (size_t t = 0; t < TL_COUNT_OF(types); t++)
        if (strncmp(parameter->type, types[t], strlen(types[t])) == 0) return true;
    return false;
}

bool tl_output_may_share(const tl_node *node, int output, int i) {
    if (node->callee.form == TL_FORM_IN_PLACE) return i == 0;
    if (node->callee.form == TL_FORM_OUT)
        return i == node->input_count - node->output_count + output;
    if (tl_is_template_input(node, i)) return false;
    const tl_operator *op = node->callee.op;
    if (tl_node_has_flag(node, TL_MAY_ALIAS) || output >= op->result_count) return true;
    const tl_parameter *result = &op->results[output];
    if (!is_concrete(result)) return true;
    if (!result->alias_set) return false;
    return i >= op->arg_count || op->args[i].alias_set || !is_concrete(&op->args[i]);
}

bool tl_returns_destination(const tl_node *node) {
    if (node->kind != TL_NODE_CALL || node->output_count != 1) return false;
    const tl_operator *op = node->callee.op;
    if (node->callee.form != TL_FORM_PLAIN) return node->callee.form == TL_FORM_IN_PLACE;
    return op->written_args == 1 && op->args[0].tags == 1U << TL_TAG_TENSOR &&
           op->result_count == 1 && op->results[0].is_written;
}

bool tl_node_raises(const tl_node *node) {
    if (node->kind == TL_NODE_IF)
        return tl_block_raises(node->blocks[0]) && tl_block_raises(node->blocks[1]);
    return TL_CALLS(node, "prim::RaiseException");
}

bool tl_block_raises(const tl_block *block) {
    return block->yield->previous && tl_node_raises(block->yield->previous);
}
