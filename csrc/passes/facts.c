#include "passes/facts.h"

#include <string.h>

#include "base/alloc.h"
#include "passes/rewrite.h"

typedef struct tl_fact {
    tl_var *value; /* a constant that it equals, or NULL */
    bool was_used;
} fact;

typedef struct tl_undo {
    int id;
    fact before;
} undo;

void tl_facts_release(tl_facts *facts) {
    tl_free(facts->of_var);
    tl_free(facts->log);
}

static fact fact_of(const tl_facts *facts, const tl_var *var) {
    return (size_t)var->id < facts->var_count ? facts->of_var[var->id] : (fact){0};
}

/* NULL means no memory. */
static fact *entry_for(tl_facts *facts, const tl_var *var) {
    size_t count = (size_t)facts->context->graph->var_count;
    if ((size_t)var->id >= facts->var_count) {
        if (!tl_grow(&facts->of_var, &facts->var_capacity, count, sizeof(fact)))
            return tl_allocated(facts->context, NULL);
        memset(facts->of_var + facts->var_count, 0, (count - facts->var_count) * sizeof(fact));
        facts->var_count = count;
    }
    return &facts->of_var[var->id];
}

/* The same, for a change that lasts to the end of the scope. */
static fact *scoped_entry_for(tl_facts *facts, const tl_var *var) {
    fact *entry = entry_for(facts, var);
    if (!entry || !tl_grow(&facts->log, &facts->log_capacity, facts->log_count + 1, sizeof(undo)))
        return tl_allocated(facts->context, NULL);
    facts->log[facts->log_count++] = (undo){var->id, *entry};
    return entry;
}

void tl_close_scope(tl_facts *facts, size_t scope) {
    while (facts->log_count > scope) {
        undo last = facts->log[--facts->log_count];
        last.before.was_used = facts->of_var[last.id].was_used;
        facts->of_var[last.id] = last.before;
    }
}

void tl_assume(tl_facts *facts, const tl_var *condition, bool holds) {
    fact *entry = condition->is_constant ? NULL : scoped_entry_for(facts, condition);
    if (entry) entry->value = tl_new_bool(facts->context, holds);
}

void tl_learn_from_node(tl_facts *facts, const tl_node *node) {
    for (int b = 0; node->kind == TL_NODE_IF && b < 2; b++)
        if (tl_block_raises(node->blocks[b])) tl_assume(facts, tl_input(node, 0), b == 1);
}

void tl_substitute_known_inputs(tl_facts *facts, tl_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        tl_var *value = fact_of(facts, tl_input(node, i)).value;
        if (value) tl_set_input(node, i, value);
    }
}

bool tl_was_used(const tl_facts *facts, const tl_var *var) { return fact_of(facts, var).was_used; }

void tl_mark_inputs_used(tl_facts *facts, const tl_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        fact *entry = entry_for(facts, tl_input(node, i));
        if (entry) entry->was_used = true;
    }
}
