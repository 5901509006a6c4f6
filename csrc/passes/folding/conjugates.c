#include "passes/folding/conjugates.h"

#include "analysis/alias.h"

static bool is_written_later(const tl_aliases *aliases, const tl_graph *graph,
                             const tl_node *node) {
    /* The schema makes the output an alias of the input, so this asks about both. */
    const tl_var *view = node->outputs[0];
    if (node->block != graph->body) return tl_may_be_written(aliases, view);
    return tl_may_be_written_between(aliases, view, node, graph->body->yield);
}

tl_status tl_mark_written_conjugates(tl_graph *graph, tl_error *err) {
    static const char mark;
    tl_aliases *aliases = NULL;
    TL_EACH_NODE(node, graph->body) {
        if (!tl_node_has_flag(node, TL_CONJUGATES)) continue;
        if (!aliases) TL_TRY(tl_analyse_aliases(graph, &aliases, err));
        node->payload = is_written_later(aliases, graph, node) ? &mark : NULL;
    }
    tl_aliases_free(aliases);
    return TL_OK;
}
