#include "analysis/observers.h"

#include "analysis/flow.h"
#include "analysis/lowered_copies.h"
#include "base/alloc.h"
#include "ir/rewrite.h"

tl_observation tl_observation_of(const tl_observers *observers, const tl_var *var) {
    return var->id < observers->var_count ? (tl_observation)observers->levels[var->id]
                                          : TL_STRIDES_OBSERVED;
}

void tl_observe(tl_observers *observers, const tl_var *var, tl_observation level) {
    if (level > tl_observation_of(observers, var)) observers->levels[var->id] = (uint8_t)level;
}

static bool sets_its_own_order(const tl_node *node) {
    for (int step = 0; tl_is_lowered_copy(node) && step < tl_step_count(node); step++)
        if (!tl_is_none(tl_step_arg(node, step, TL_STEP_ORDER)) &&
            tl_string_is(tl_step_arg(node, step, TL_STEP_WHEN).string, TL_COPY_ALWAYS))
            return true;
    return false;
}

static bool may_show_sharing(const tl_aliases *aliases, const tl_var *var) {
    return tl_may_be_written(aliases, var) || tl_may_be_identified(aliases, var) ||
           (tl_may_escape(aliases, var) && !tl_all_uses(var, NULL, NULL));
}

/* With preserve_format, contiguous raises unless its input is contiguous already. */
static bool may_demand_contiguity(const tl_node *node) {
    if (!TL_CALLS(node, "aten::contiguous")) return false;
    const tl_var *format = tl_input(node, 1);
    return !tl_is_constant_of(format, TL_TAG_INT) || format->constant.i == TL_PRESERVE_FORMAT;
}

static bool sees_strides(const tl_observers *observers, const tl_node *node) {
    if (may_demand_contiguity(node)) return true;
    if (tl_has_trait(node, TL_VIEW_OR_COPY))
        return may_show_sharing(observers->aliases, node->outputs[0]);
    return tl_node_has_flag(node, TL_SEES_LAYOUT | TL_RESHAPES) || node->callee.form == TL_FORM_OUT;
}

/* With a number for an operand, the result's strides come from sorting the tensor's. */
static bool sorts_strides(const tl_node *node) {
    tl_role role = tl_role_of(node);
    return (role == TL_ROLE_ADD || role == TL_ROLE_SUBTRACT || role == TL_ROLE_SUBTRACT_FROM ||
            role == TL_ROLE_MULTIPLY || role == TL_ROLE_DIVIDE) &&
           (node->callee.op->scalar_args & 1 << 1);
}

/* What a call makes of the strides of its inputs, its destination apart. */
static tl_observation through_call(const tl_observers *observers, const tl_node *node) {
    if (sees_strides(observers, node)) return TL_STRIDES_OBSERVED;
    if (tl_returns_destination(node) || tl_has_trait(node, TL_FORGETS_DIM_ORDER) ||
        sets_its_own_order(node))
        return TL_UNOBSERVED;
    for (int i = 0; i < node->input_count; i++)
        if (tl_place_of(0, tl_input(node, i)).held_tags && tl_node_writes(node, i))
            return TL_STRIDES_OBSERVED;
    for (int i = 0; i < node->output_count; i++) {
        tl_place output = tl_place_of(0, node->outputs[i]);
        bool has_strides = (output.tags | output.held_tags) & 1U << TL_TAG_TENSOR;
        if (has_strides && tl_observation_of(observers, node->outputs[i]) != TL_UNOBSERVED)
            return sorts_strides(node) ? TL_ORDER_OBSERVED : TL_STRIDES_OBSERVED;
    }
    return TL_UNOBSERVED;
}

static void observe_inputs(tl_observers *observers, const tl_node *node) {
    tl_observation level =
        node->kind == TL_NODE_CALL ? through_call(observers, node) : TL_STRIDES_OBSERVED;
    const tl_node *owner = node->block->owner;
    for (int i = 0; i < node->input_count; i++) {
        if (node->kind == TL_NODE_YIELD && owner && owner->kind == TL_NODE_IF)
            level = tl_observation_of(observers, owner->outputs[i]);
        tl_observe(observers, tl_input(node, i), level);
    }
    if (tl_returns_destination(node))
        tl_observe(observers, tl_input(node, 0), tl_observation_of(observers, node->outputs[0]));
    /* The strides of a view that is written decide whether it overlaps itself or what is read. */
    for (int i = 0; i < node->input_count; i++)
        if (tl_node_writes(node, i) && !tl_is_sole_reference(tl_input(node, i)))
            tl_observe(observers, tl_input(node, i), TL_STRIDES_OBSERVED);
}

static void walk_up(tl_observers *observers, tl_block *block, tl_observer_visit *visit) {
    for (tl_node *node = block->yield, *previous; node; node = previous) {
        previous = node->previous;
        for (int b = 0; b < node->block_count; b++) walk_up(observers, node->blocks[b], visit);
        if (!visit || node->kind != TL_NODE_CALL || !visit(observers, node))
            observe_inputs(observers, node);
    }
}

void tl_find_observers(tl_observers *observers, tl_pass_context *context, const tl_aliases *aliases,
                       tl_observer_visit *visit) {
    *observers = (tl_observers){.context = context, .aliases = aliases};
    observers->levels = tl_allocated(context, tl_calloc((size_t)context->graph->var_count, 1));
    if (!observers->levels) return;
    observers->var_count = context->graph->var_count;
    walk_up(observers, context->graph->body, visit);
}

void tl_observers_release(tl_observers *observers) { tl_free(observers->levels); }
