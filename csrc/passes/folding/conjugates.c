#include "passes/folding/conjugates.h"

#include "analysis/alias.h"

/* A conjugation, and the facts about its graph. Its schema makes the output an alias of the input,
 * so a question about either is about both. */
typedef struct conjugation {
    const tl_aliases *aliases;
    const tl_graph *graph;
    tl_node *node;
} conjugation;

static bool is_written_before(const conjugation *copy, const tl_node *user) {
    return tl_may_be_written_between(copy->aliases, copy->node->outputs[0], copy->node, user);
}

static bool reads_before_any_write(void *copy, const tl_node *user, int input) {
    return !tl_node_writes(user, input) && !is_written_before(copy, user);
}

static bool can_be_copy(conjugation *copy) {
    const tl_var *view = copy->node->outputs[0];
    if (!tl_may_be_written(copy->aliases, view)) return true;
    if (copy->node->block == copy->graph->body &&
        !is_written_before(copy, copy->graph->body->yield))
        return true;
    return tl_is_sole_reference(tl_input(copy->node, 0)) ||
           tl_all_uses(view, reads_before_any_write, copy);
}

/* A view shows its source as that is when the view is used. So each user that may come after a
 * write gets a conjugation of its own, just before it. */
static tl_status repeat_at_uses(tl_graph *graph, const conjugation *copy, tl_error *err) {
    tl_var *view = copy->node->outputs[0], *source = tl_input(copy->node, 0);
    if (tl_may_be_reshaped(copy->aliases, view) || tl_may_be_identified(copy->aliases, view))
        return TL_OK;
    for (tl_use *use = view->uses, *next; use; use = next) {
        next = use->next;
        if (!is_written_before(copy, use->user)) continue;
        tl_node *again = tl_node_new(graph, TL_NODE_CALL, &source, 1);
        tl_var *fresh = again ? tl_add_output(graph, again, view->type) : NULL;
        if (!fresh) return tl_fail_memory(err);
        again->callee = copy->node->callee;
        again->source = copy->node->source;
        tl_insert_before(again, use->user);
        tl_set_input(use->user, (int)(use - use->user->inputs), fresh);
    }
    return TL_OK;
}

/* Marks the conjugations that cannot be copies. With `repairs`, it then repeats them as well. */
static tl_status mark(tl_graph *graph, bool repairs, bool *any, tl_error *err) {
    static const char marker;
    tl_aliases *aliases = NULL;
    tl_status status = TL_OK;
    int known_nodes = graph->node_count;
    TL_EACH_NODE(node, graph->body) {
        if (status != TL_OK || node->id >= known_nodes || !tl_node_has_flag(node, TL_CONJUGATES))
            continue;
        if (!aliases) TL_TRY(tl_analyse_aliases(graph, &aliases, err));
        conjugation copy = {aliases, graph, node};
        node->payload = can_be_copy(&copy) ? NULL : &marker;
        *any |= node->payload != NULL;
        if (node->payload && repairs) status = repeat_at_uses(graph, &copy, err);
    }
    tl_aliases_free(aliases);
    return status;
}

tl_status tl_mark_written_conjugates(tl_graph *graph, tl_error *err) {
    bool any = false;
    TL_TRY(mark(graph, true, &any, err));
    return any ? mark(graph, false, &any, err) : TL_OK;
}
