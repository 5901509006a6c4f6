#include "analysis/operator_facts.h"

#include "tiles/formula.h"

tl_op_facts tl_facts_of(const tl_node *node) {
    if (node->kind != TL_NODE_CALL || node->callee.form == TL_FORM_OUT) return (tl_op_facts){0};
    const tl_op *row = node->callee.op->row;
    tl_op_facts facts = row->facts;
    if (row->flags & TL_ELEMENTWISE) facts.shape = TL_BROADCAST;
    const tl_elementwise_rule *rule = tl_rule_of(row);
    if (!rule || facts.dtype != TL_UNKNOWN_DTYPE) return facts;
    if (rule->flags & TL_GIVES_BOOL) facts.dtype = TL_BOOL_DTYPE;
    else if (!rule->refine) facts.dtype = TL_SAME_FLOAT_DTYPE;
    return facts;
}
