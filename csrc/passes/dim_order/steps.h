/* Reading the calls of clone_dim_order that lowering makes; their steps are constants. */
#ifndef TL_PASSES_DIM_ORDER_STEPS_H
#define TL_PASSES_DIM_ORDER_STEPS_H

#include "ir/graph.h"
#include "ops/dim_order/clone_dim_order.h"

#define TL_SURE_COPY "tl::clone_dim_order.always"
#define TL_POSSIBLE_COPY "tl::clone_dim_order.if_needed"

/* A call that came in a file has no label, and may have any arguments. */
static inline bool tl_is_lowered_copy(const tl_node *node) {
    return node && node->label && tl_node_calls(node, "tl::clone_dim_order", TL_FORM_PLAIN);
}
static inline int tl_step_count(const tl_node *copy) { return copy->input_count / TL_STEP_ARGS; }
static inline tl_value tl_step_arg(const tl_node *copy, int step, int which) {
    return tl_input(copy, 1 + step * TL_STEP_ARGS + which)->constant;
}
static inline bool tl_copy_may_cast(const tl_node *copy) {
    for (int step = 0; step < tl_step_count(copy); step++)
        if (!tl_is_none(tl_step_arg(copy, step, TL_STEP_DTYPE))) return true;
    return false;
}

#endif
