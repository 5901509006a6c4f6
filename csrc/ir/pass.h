/* What a pass is. */
#ifndef TL_IR_PASS_H
#define TL_IR_PASS_H

#include "ir/module.h"

typedef struct tl_pass_context {
    tl_module *module; /* for its arena, where new types go */
    tl_graph *graph;
    tl_error *err;
    const char *pass_name;
    tl_text *report; /* may be NULL */
    /* Set by the helpers of ir/rewrite.h. Running out of memory fails the pass. */
    int change_count;
    bool out_of_memory;
} tl_pass_context;

typedef struct tl_pass {
    const char *name;
    tl_status (*run)(tl_pass_context *context);
} tl_pass;

/* Adds a line for explain(), with the source line of `node` unless that is NULL. */
void tl_pass_note(tl_pass_context *context, const tl_node *node, const char *format, ...)
    TL_PRINTF(3, 4);

extern const tl_pass tl_remove_dead_code, tl_share_subexpressions, tl_hoist_invariants,
    tl_lower_copies, tl_merge_copies, tl_remove_clones;

#endif
