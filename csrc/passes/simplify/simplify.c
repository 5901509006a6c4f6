#include "passes/simplify/simplify.h"

#include "base/alloc.h"

typedef struct walk {
    tl_simplifier simplifier;
    const tl_simplification *const *rules;
    int rule_count;
    int *change_counts;
} walk;

/* Whether the node is gone, or the walk must stop. */
static bool rewrite(walk *w, tl_node *node) {
    tl_pass_context *context = w->simplifier.context;
    for (int i = 0; i < w->rule_count && !context->out_of_memory; i++) {
        const tl_simplification *rule = w->rules[i];
        if (!rule) continue;
        tl_rewrite_fn *apply = node->kind == TL_NODE_CALL ? rule->call : rule->control;
        if (!apply) continue;
        int before = context->change_count;
        bool removed = apply(&w->simplifier, node);
        if (w->change_counts) w->change_counts[i] += context->change_count - before;
        if (removed) return true;
    }
    return context->out_of_memory;
}

static void drop_unreachable(tl_pass_context *context, const tl_node *raise) {
    tl_node *yield = raise->block->yield;
    for (int i = 0; i < yield->input_count; i++) {
        if (tl_input(yield, i)->is_undefined) continue;
        tl_var *undefined = tl_undefined_new(context->graph, tl_input(yield, i)->type);
        if (!tl_allocated(context, undefined)) return;
        tl_set_input(yield, i, undefined);
    }
    while (yield->previous != raise) tl_drop_node(context, yield->previous);
}

static void simplify_block(walk *w, tl_block *block);

/* Whether the node stays. */
static bool simplify_node(walk *w, tl_node *node) {
    tl_knowledge *knowledge = w->simplifier.knowledge;
    tl_substitute_known_inputs(knowledge, node);
    bool is_control = node->kind == TL_NODE_IF || node->kind == TL_NODE_LOOP;
    if ((is_control || node->kind == TL_NODE_CALL) && rewrite(w, node)) return false;
    tl_note_exposed_inputs(knowledge, node);
    for (int b = 0; is_control && b < node->block_count; b++) {
        size_t scope = tl_open_scope(knowledge);
        if (node->kind == TL_NODE_IF) tl_assume(knowledge, tl_input(node, 0), b == 0);
        simplify_block(w, node->blocks[b]);
        tl_close_scope(knowledge, scope);
    }
    if (is_control && rewrite(w, node)) return false;
    tl_learn_from_node(knowledge, node);
    if (tl_node_raises(node)) drop_unreachable(w->simplifier.context, node);
    return true;
}

static void simplify_block(walk *w, tl_block *block) {
    for (tl_node *node = block->first; node && !w->simplifier.context->out_of_memory;) {
        tl_node *previous = node->previous;
        if (simplify_node(w, node)) node = node->next;
        else node = previous ? previous->next : block->first;
    }
}

tl_status tl_simplify(tl_pass_context *context, const tl_simplification *const *rules, int count,
                      tl_folded_calls *folded, int *change_counts) {
    tl_aliases *aliases = NULL;
    TL_TRY(tl_analyse_aliases(context->graph, &aliases, context->err));
    tl_knowledge knowledge = {.context = context, .aliases = aliases};
    walk w = {{.context = context, .aliases = aliases, .knowledge = &knowledge, .folded = folded},
              rules,
              count,
              change_counts};
    simplify_block(&w, context->graph->body);
    tl_free(w.simplifier.copies);
    tl_observers_release(&w.simplifier.observers);
    tl_knowledge_release(&knowledge);
    tl_aliases_free(aliases);
    return context->out_of_memory ? tl_fail_memory(context->err) : TL_OK;
}
