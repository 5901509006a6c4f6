/* Makes an in-place call pure where nobody can tell. Where it stays, later nodes read its output
 * instead of its destination, so that each of several such calls in a row feeds the next. */
#include "analysis/lowered_copies.h"
#include "passes/simplify/simplify.h"

/* An in-place call keeps its destination's dtype, shape and strides; the pure one works them out.
 */
static bool gives_same_result(tl_simplifier *s, const tl_node *node) {
    for (int i = 1; i < node->input_count; i++) {
        const tl_var *operand = tl_input(node, i);
        bool may_broadcast = tl_known_kinds(s->knowledge, operand).ranks != 1 ||
                             operand->type->kind != TL_TYPE_TENSOR;
        if ((tl_type_tags(operand->type) & 1U << TL_TAG_TENSOR) && may_broadcast) return false;
    }
    if (!tl_keeps_dtype(s->knowledge, node)) return false;
    if (!s->observers.levels) tl_find_observers(&s->observers, s->context, s->aliases, NULL);
    return tl_observation_of(&s->observers, node->outputs[0]) == TL_UNOBSERVED;
}

static bool purify(tl_simplifier *s, tl_node *node) {
    if (!tl_returns_destination(node)) return false;
    const tl_var *destination = tl_input(node, 0);
    const tl_node *maker = destination->producer;
    if (!maker || maker->block != node->block) return false;
    /* Writing to a clone is what the script made it for, and costs no second buffer. */
    bool is_clone = TL_CALLS(maker, "aten::clone", TL_SURE_COPY, TL_POSSIBLE_COPY);
    /* The write must raise if these are given a zero stride. */
    bool may_overlap = tl_node_has_flag(maker, TL_MAY_OVERLAP);
    if (node->callee.form == TL_FORM_IN_PLACE && tl_node_has_flag(node, TL_ELEMENTWISE) &&
        !is_clone && !may_overlap && tl_is_sole_reference(destination) &&
        gives_same_result(s, node)) {
        node->callee.form = TL_FORM_PLAIN;
        s->context->change_count++;
    } else if (tl_is_fresh(destination) || tl_returns_destination(maker)) {
        tl_assume_equal(s->knowledge, destination, node->outputs[0]);
    }
    return false;
}

const tl_simplification tl_purify = {"in_place", .call = purify};
