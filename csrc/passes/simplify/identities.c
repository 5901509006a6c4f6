/* Removes the calls that give back what they were given, and gives the rest their usual spelling.
 */
#include "passes/simplify/spellings.h"

static bool is_idle_dropout(const tl_node *node) {
    if (tl_role_of(node) != TL_ROLE_DROPOUT) return false;
    const tl_var *p = tl_input(node, 1), *train = tl_input(node, 2);
    if (!tl_is_constant_of(p, TL_TAG_FLOAT) || !(p->constant.f >= 0 && p->constant.f <= 1))
        return false;
    return p->constant.f == 0 || (tl_is_constant_of(train, TL_TAG_BOOL) && !train->constant.i);
}

/* Whether the variable's one user takes a slice or an index at `dim` or further in, and so raises
 * if there is no such dim. */
static bool is_indexed_from(const tl_var *var, int64_t dim) {
    const tl_node *user = var->use_count == 1 ? var->uses->user : NULL;
    return user && user->block == var->producer->block &&
           TL_CALLS(user, "aten::slice.Tensor", "aten::select.int") &&
           tl_is_constant_of(tl_input(user, 1), TL_TAG_INT) && tl_input(user, 1)->constant.i >= dim;
}

/* The `:` of x[:, 0]. */
static bool is_full_slice(const tl_simplifier *s, const tl_node *node) {
    if (!TL_CALLS(node, "aten::slice.Tensor") || !tl_is_constant_of(tl_input(node, 1), TL_TAG_INT))
        return false;
    const tl_var *start = tl_input(node, 2), *end = tl_input(node, 3);
    int64_t dim = tl_input(node, 1)->constant.i;
    if (dim < 0 || !tl_is_constant_int(tl_input(node, 4), 1) ||
        !(tl_is_constant_int(start, 0) || tl_is_constant_of(start, TL_TAG_NONE)) ||
        !(tl_is_constant_int(end, INT64_MAX) || tl_is_constant_of(end, TL_TAG_NONE)))
        return false;
    return dim < __builtin_ctz(tl_known_kinds(s->knowledge, tl_input(node, 0)).ranks) ||
           is_indexed_from(node->outputs[0], dim);
}

static bool gives_first_input(const tl_simplifier *s, const tl_node *node) {
    if (is_idle_dropout(node) || tl_role_of(node) == TL_ROLE_SAME_TENSOR) return true;
    if (TL_CALLS(node, "aten::add.int", "aten::sub.int"))
        return tl_is_constant_int(tl_input(node, 1), 0);
    if (TL_CALLS(node, "aten::mul.int", "aten::floordiv.int"))
        return tl_is_constant_int(tl_input(node, 1), 1);
    if (TL_CALLS(node, "aten::__derive_index"))
        return tl_is_constant_int(tl_input(node, 1), 0) && tl_is_constant_int(tl_input(node, 2), 1);
    if (TL_CALLS(node, "aten::Int.Scalar", "aten::Float.Scalar"))
        return tl_types_equal(tl_input(node, 0)->type, node->outputs[0]->type);
    bool is_whole_view = tl_role_of(node) == TL_ROLE_WHOLE_VIEW || is_full_slice(s, node);
    return is_whole_view && !tl_may_be_told_apart(s->aliases, node->outputs[0]);
}

static bool fold_identity(tl_simplifier *s, tl_node *node) {
    tl_respell(s, node);
    if (node->input_count == 0 || node->output_count != 1) return false;
    if (gives_first_input(s, node)) return tl_replace_node(s->context, node, tl_input(node, 0));
    return TL_CALLS(node, "aten::add.int", "aten::mul.int") &&
           tl_is_constant_int(tl_input(node, 0), TL_CALLS(node, "aten::mul.int")) &&
           tl_replace_node(s->context, node, tl_input(node, 1));
}

const tl_simplification tl_fold_identities = {"identities", .call = fold_identity};
