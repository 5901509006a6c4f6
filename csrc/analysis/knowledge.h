/* What is known of variables at one point of a walk down the graph: from the operators that made
 * them, from the branch that the walk is in, and from the checks that it has passed. */
#ifndef TL_ANALYSIS_KNOWLEDGE_H
#define TL_ANALYSIS_KNOWLEDGE_H

#include "analysis/alias.h"
#include "analysis/inference.h"
#include "ir/pass.h"

/* Set the first two, and zero the rest. A lack of memory is noted in the context. */
struct tl_knowledge {
    tl_pass_context *context;
    const tl_aliases *aliases;
    struct tl_var_knowledge *of_var;
    size_t var_count, var_capacity;
    struct tl_undo *log;
    size_t log_count, log_capacity;
};

void tl_knowledge_release(tl_knowledge *knowledge);

/* What is assumed or learnt in a scope is forgotten when it closes. */
static inline size_t tl_open_scope(const tl_knowledge *knowledge) { return knowledge->log_count; }
void tl_close_scope(tl_knowledge *knowledge, size_t scope);

void tl_assume(tl_knowledge *knowledge, const tl_var *condition, bool holds);
/* What follows from the node having run. */
void tl_learn_from_node(tl_knowledge *knowledge, const tl_node *node);
/* From here to the end of the scope, `var` is to be read as `value`. */
void tl_assume_equal(tl_knowledge *knowledge, const tl_var *var, tl_var *value);
/* Replaces the inputs that are known to equal something else. */
void tl_substitute_known_inputs(tl_knowledge *knowledge, tl_node *node);

tl_kinds tl_known_kinds(const tl_knowledge *knowledge, const tl_var *tensor);
/* Whether what is known of ranks and dtypes decides the condition; if so, which way. */
bool tl_decide(const tl_knowledge *knowledge, const tl_var *condition, bool *holds);

/* Whether `node` finds the list as its producer made it. */
bool tl_list_is_as_made(const tl_knowledge *knowledge, const tl_var *list, const tl_node *node);

/* Whether a node that the walk has passed or entered may have written the list, or kept it. */
bool tl_was_exposed(const tl_knowledge *knowledge, const tl_var *var);
void tl_note_exposed_inputs(tl_knowledge *knowledge, const tl_node *node);

#endif
