/* Answers questions about ranks and dtypes from what is known, and drops casts that change nothing.
 */
#include "passes/simplify/simplify.h"

static tl_var *only_member(tl_simplifier *s, uint32_t set) {
    return tl_only_member(set) >= 0 ? tl_new_int(s->context, tl_only_member(set)) : NULL;
}

/* Whether the call lacks this argument, or has None or the given number for it. */
static bool is_absent_or(const tl_node *node, const char *name, int64_t number) {
    const tl_var *input = tl_named_input(node, name);
    if (!input || tl_is_constant_of(input, TL_TAG_NONE)) return true;
    return (tl_is_constant_of(input, TL_TAG_INT) || tl_is_constant_of(input, TL_TAG_BOOL)) &&
           input->constant.i == number;
}

static bool stays_on_cpu(const tl_node *node) {
    const tl_var *device = tl_named_input(node, "device");
    return !device || tl_is_constant_of(device, TL_TAG_NONE) ||
           (tl_is_constant_of(device, TL_TAG_DEVICE) &&
            tl_string_is(device->constant.string, "cpu"));
}

static bool is_needless_cast(const tl_simplifier *s, const tl_node *node) {
    if (!tl_is_plain(node, TL_ROLE_CAST) || tl_facts_of(node).dtype == TL_UNKNOWN_DTYPE ||
        !stays_on_cpu(node) || !is_absent_or(node, "copy", false) ||
        !is_absent_or(node, "memory_format", TL_PRESERVE_FORMAT) ||
        !is_absent_or(node, "layout", 0) || !is_absent_or(node, "pin_memory", false))
        return false;
    uint32_t dtypes = tl_known_kinds(s->knowledge, tl_input(node, 0)).dtypes;
    const tl_var *other = tl_named_input(node, "other"), *dtype = tl_named_input(node, "dtype");
    if (other)
        return other == tl_input(node, 0) ||
               tl_only_member(dtypes | tl_known_kinds(s->knowledge, other).dtypes) >= 0;
    if (!dtype || tl_is_constant_of(dtype, TL_TAG_NONE)) return true;
    return tl_only_member(dtypes) >= 0 && is_absent_or(node, "dtype", tl_only_member(dtypes));
}

static tl_var *answer(tl_simplifier *s, const tl_node *node) {
    tl_var *first = tl_input(node, 0);
    tl_kinds kinds = tl_known_kinds(s->knowledge, first);
    bool holds;
    if (node->outputs[0]->type->kind == TL_TYPE_BOOL &&
        tl_decide(s->knowledge, node->outputs[0], &holds))
        return tl_new_bool(s->context, holds);
    if (TL_CALLS(node, "aten::dim")) return only_member(s, kinds.ranks);
    if (TL_CALLS(node, "prim::dtype")) return only_member(s, kinds.dtypes);
    if (TL_CALLS(node, "tl::require_rank"))
        return tl_only_member(kinds.ranks) >= 0 &&
                       is_absent_or(node, "rank", tl_only_member(kinds.ranks))
                   ? first
                   : NULL;
    return is_needless_cast(s, node) ? first : NULL;
}

static bool fold_question(tl_simplifier *s, tl_node *node) {
    return node->input_count > 0 && node->output_count == 1 &&
           tl_replace_node(s->context, node, answer(s, node));
}

/* `a and b` may be decided although neither is. */
static bool fold_choice(tl_simplifier *s, tl_node *node) {
    bool holds;
    for (int i = 0; node->kind == TL_NODE_IF && i < node->output_count; i++)
        if (node->outputs[i]->use_count > 0 && tl_decide(s->knowledge, node->outputs[i], &holds))
            tl_replace_var(s->context, node->outputs[i], tl_new_bool(s->context, holds));
    return false;
}

const tl_simplification tl_fold_ranks = {"ranks_and_dtypes", fold_question, fold_choice};
