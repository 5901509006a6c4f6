/* Takes the value of an object's field from the last assignment or read of it. An object that is
 * then only ever assigned to is dead code. */
#include "passes/simplify/simplify.h"

enum { MOST_NODES = 256 };

static bool is_access(const tl_node *node, const char *name) {
    return TL_CALLS(node, name) && tl_is_constant_of(tl_input(node, 1), TL_TAG_STRING);
}

static bool may_assign(const tl_node *node, const tl_var *name, int *budget) {
    if (--*budget < 0) return true;
    for (int b = 0; b < node->block_count; b++)
        for (const tl_node *inner = node->blocks[b]->first; inner; inner = inner->next)
            if (may_assign(inner, name, budget)) return true;
    return TL_CALLS(node, "prim::SetAttr") &&
           (!tl_input(node, 1)->is_constant || tl_same_var(tl_input(node, 1), name));
}

static tl_var *last_value(const tl_node *read) {
    const tl_var *object = tl_input(read, 0), *name = tl_input(read, 1);
    int budget = MOST_NODES;
    for (const tl_node *node = read;;) {
        bool is_owner = !node->previous;
        node = is_owner ? node->block->owner : node->previous;
        if (!node || --budget < 0) return NULL;
        if (is_owner && node->kind == TL_NODE_IF) continue;
        bool assigns = is_access(node, "prim::SetAttr");
        if ((assigns || is_access(node, "prim::GetAttr")) && tl_input(node, 0) == object &&
            tl_same_var(tl_input(node, 1), name))
            return assigns ? tl_input(node, 2) : node->outputs[0];
        if (may_assign(node, name, &budget)) return NULL;
    }
}

static bool forward_field(tl_simplifier *s, tl_node *node) {
    return is_access(node, "prim::GetAttr") && tl_replace_node(s->context, node, last_value(node));
}

const tl_simplification tl_fold_fields = {"fields", .call = forward_field};
