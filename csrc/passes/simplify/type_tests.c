/* Answers `is None` and isinstance from static types, and drops the casts that follow them. */
#include "passes/simplify/simplify.h"

static uint32_t tags_of(const tl_var *var) {
    return var->is_constant ? 1U << var->constant.tag : tl_type_tags(var->type);
}

static bool fold_is(tl_simplifier *s, tl_node *node, bool negated) {
    const tl_var *a = tl_input(node, 0), *b = tl_input(node, 1);
    bool both_none = (tags_of(a) | tags_of(b)) == 1U << TL_TAG_NONE;
    if (!both_none && (tags_of(a) & tags_of(b))) return false;
    return tl_replace_node(s->context, node, tl_new_bool(s->context, both_none != negated));
}

static bool is_subtype(const tl_type *type, const tl_type *of) {
    for (int i = 0; of->kind == TL_TYPE_UNION && i < of->count; i++)
        if (tl_types_equal(type, of->items[i])) return true;
    return tl_types_equal(type, of);
}

static bool fold_isinstance(tl_simplifier *s, tl_node *node) {
    if (!tl_is_constant_of(tl_input(node, 1), TL_TAG_TYPE)) return false;
    const tl_var *value = tl_input(node, 0);
    const tl_type *wanted = tl_input(node, 1)->constant.type;
    bool always = is_subtype(value->type, wanted);
    if (!always && (tags_of(value) & tl_type_tags(wanted))) return false;
    return tl_replace_node(s->context, node, tl_new_bool(s->context, always));
}

static bool is_cast(const tl_node *node) {
    return TL_CALLS(node, "prim::unchecked_cast", "prim::unchecked_unwrap_optional") ||
           (TL_CALLS(node, "aten::_unwrap_optional") &&
            !(tags_of(tl_input(node, 0)) & 1U << TL_TAG_NONE));
}

static bool fold_test(tl_simplifier *s, tl_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (tl_input(node, i)->is_undefined) return false;
    if (TL_CALLS(node, "aten::__is__")) return fold_is(s, node, false);
    if (TL_CALLS(node, "aten::__isnot__")) return fold_is(s, node, true);
    if (TL_CALLS(node, "prim::isinstance")) return fold_isinstance(s, node);
    return is_cast(node) && is_subtype(tl_input(node, 0)->type, node->outputs[0]->type) &&
           tl_replace_node(s->context, node, tl_input(node, 0));
}

/* An If that gives a Tensor either way does not give an Optional[Tensor]. */
static bool narrow_outputs(tl_simplifier *s, tl_node *node) {
    for (int i = 0; node->kind == TL_NODE_IF && i < node->output_count; i++) {
        const tl_var *a = tl_input(node->blocks[0]->yield, i),
                     *b = tl_input(node->blocks[1]->yield, i);
        const tl_type *type = a->is_undefined ? b->type : a->type;
        if (node->outputs[i]->type->kind != TL_TYPE_UNION || type->kind == TL_TYPE_UNION) continue;
        if (!b->is_undefined && !tl_types_equal(type, b->type)) continue;
        node->outputs[i]->type = type;
        s->context->change_count++;
    }
    return false;
}

const tl_simplification tl_fold_type_tests = {"type_tests", fold_test, narrow_outputs};
