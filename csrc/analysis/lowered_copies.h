/* Reading the calls of clone_dim_order that lowering makes. Such a call stands for one or more
 * copies in a row, its steps, each with constant arguments. */
#ifndef TL_ANALYSIS_LOWERED_COPIES_H
#define TL_ANALYSIS_LOWERED_COPIES_H

#include "ir/graph.h"
#include "ops/dim_order/clone_dim_order.h"

#define TL_SURE_COPY "tl::clone_dim_order.always"
#define TL_POSSIBLE_COPY "tl::clone_dim_order.if_needed"

static inline int tl_step_count(const tl_node *copy) { return copy->input_count / TL_STEP_ARGS; }
static inline tl_value tl_step_arg(const tl_node *copy, int step, int which) {
    return tl_input(copy, 1 + step * TL_STEP_ARGS + which)->constant;
}
/* A file may hold a call with any arguments, which the passes then leave alone. */
static inline bool tl_is_lowered_copy(const tl_node *node) {
    if (!node || !node->label || !TL_CALLS(node, TL_SURE_COPY, TL_POSSIBLE_COPY) ||
        node->input_count % TL_STEP_ARGS != 1)
        return false;
    for (int i = 1; i < node->input_count; i++)
        if (!tl_input(node, i)->is_constant) return false;
    for (int step = 0; step < tl_step_count(node); step++) {
        tl_value order = tl_step_arg(node, step, TL_STEP_ORDER);
        if ((!tl_is_none(order) && order.tag != TL_TAG_LIST) ||
            tl_step_arg(node, step, TL_STEP_WHEN).tag != TL_TAG_STRING)
            return false;
    }
    return true;
}
static inline bool tl_copy_may_cast(const tl_node *copy) {
    for (int step = 0; step < tl_step_count(copy); step++)
        if (!tl_is_none(tl_step_arg(copy, step, TL_STEP_DTYPE))) return true;
    return false;
}

#endif
