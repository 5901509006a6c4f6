/* Makes one copy of two in a row. The steps of the first are kept, for their errors and for the
 * strides that they hand to the second. */
#include "analysis/alias.h"
#include "analysis/lowered_copies.h"
#include "ir/rewrite.h"

enum { MOST_STEPS = 8 };

static void merge_into(tl_pass_context *context, const tl_aliases *aliases, tl_node *second) {
    tl_node *first = tl_input(second, 0)->producer;
    if (!tl_is_lowered_copy(first) || first->outputs[0]->use_count != 1 ||
        first->block != second->block)
        return;
    if (tl_step_count(first) + tl_step_count(second) > MOST_STEPS) return;
    /* A cast may lose what a second one cannot give back. */
    if ((tl_copy_may_cast(first) && tl_copy_may_cast(second)) ||
        !tl_can_move_down(aliases, first, second))
        return;
    tl_var *inputs[1 + MOST_STEPS * TL_STEP_ARGS];
    int count = 0;
    for (int i = 0; i < first->input_count; i++) inputs[count++] = tl_input(first, i);
    for (int i = 1; i < second->input_count; i++) inputs[count++] = tl_input(second, i);
    const tl_node *surer = TL_CALLS(first, TL_SURE_COPY) ? first : second;
    second->label = surer->label;
    if (tl_retarget(context, second, surer->callee.op->full_name, inputs, count))
        tl_remove_node(first);
}

static tl_status merge_copies(tl_pass_context *context) {
    tl_aliases *aliases = NULL;
    TL_TRY(tl_analyse_aliases(context->graph, &aliases, context->err));
    TL_EACH_NODE(node, context->graph->body) {
        if (tl_is_lowered_copy(node) && !context->out_of_memory) merge_into(context, aliases, node);
    }
    tl_aliases_free(aliases);
    return TL_OK;
}

const tl_pass tl_merge_copies = {"merge_copies", merge_copies};
