/* What is known of variables at one point of a walk down the graph: from the operators that made
 * them, from the branch that the walk is in, and from the checks that it has passed. */
#ifndef TL_PASSES_FACTS_H
#define TL_PASSES_FACTS_H

#include "ir/alias.h"
#include "passes/pass.h"

/* Set the first two, and zero the rest. A lack of memory is noted in the context. */
typedef struct tl_facts {
    tl_pass_context *context;
    const tl_aliases *aliases;
    struct tl_fact *of_var;
    size_t var_count, var_capacity;
    struct tl_undo *log;
    size_t log_count, log_capacity;
} tl_facts;

void tl_facts_release(tl_facts *facts);

/* What is assumed or learnt in a scope is forgotten when it closes. */
static inline size_t tl_open_scope(const tl_facts *facts) { return facts->log_count; }
void tl_close_scope(tl_facts *facts, size_t scope);

void tl_assume(tl_facts *facts, const tl_var *condition, bool holds);
/* What follows from the node having run. */
void tl_learn_from_node(tl_facts *facts, const tl_node *node);
/* Replaces the inputs whose value is known by constants. */
void tl_substitute_known_inputs(tl_facts *facts, tl_node *node);

/* Whether a node that the walk has passed or entered, and kept, uses the variable. */
bool tl_was_used(const tl_facts *facts, const tl_var *var);
void tl_mark_inputs_used(tl_facts *facts, const tl_node *node);

#endif
