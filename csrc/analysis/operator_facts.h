/* Asking a node for the facts in its operator's row (dispatch/facts.h). A node that is no call has
 * none, and neither has an `out=` form, whose results take after their destinations. */
#ifndef TL_ANALYSIS_OPERATOR_FACTS_H
#define TL_ANALYSIS_OPERATOR_FACTS_H

#include "ir/graph.h"

/* What the row states, with the rules that follow from its being elementwise filled in. */
tl_op_facts tl_facts_of(const tl_node *node);

/* In the plain or the in-place form. */
static inline tl_role tl_role_of(const tl_node *node) {
    bool has_facts = node->kind == TL_NODE_CALL && node->callee.form != TL_FORM_OUT;
    return has_facts ? node->callee.op->row->facts.role : TL_NO_ROLE;
}
/* Whether the node has the role and is in the plain form. Accepts NULL. */
static inline bool tl_is_plain(const tl_node *node, tl_role role) {
    return node && tl_role_of(node) == role && node->callee.form == TL_FORM_PLAIN;
}
/* The call that defines `var`, if tl_is_plain accepts it; otherwise NULL. */
static inline tl_node *tl_made_by(const tl_var *var, tl_role role) {
    return tl_is_plain(var->producer, role) ? var->producer : NULL;
}
static inline bool tl_asks_for_shape(const tl_node *node) {
    tl_role role = tl_role_of(node);
    return TL_CALLS(node, "aten::dim") || role == TL_ROLE_SIZES || role == TL_ROLE_SIZE;
}
/* The input that is its first weight; NULL if it takes none. */
static inline tl_var *tl_weight_of(const tl_node *node) {
    uint32_t weights = tl_facts_of(node).weights;
    return weights ? tl_input(node, __builtin_ctz(weights)) : NULL;
}
/* Whether the node has any of these tl_trait. */
static inline bool tl_has_trait(const tl_node *node, uint32_t traits) {
    return (tl_facts_of(node).traits & traits) != 0;
}

#endif
