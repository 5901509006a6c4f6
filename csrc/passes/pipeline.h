/* The passes that rewrite a graph, in the order that they run. Those that make regions come after
 * them, in regions/kinds.h. */
#ifndef TL_PASSES_PIPELINE_H
#define TL_PASSES_PIPELINE_H

#include "ir/pass.h"

typedef struct tl_options {
    bool optimize;
    int disabled_count;
    const char *const *disabled; /* names of passes */
    const char *weights;         /* as in tl_build_options; a program does not keep it */
} tl_options;

bool tl_pass_is_enabled(const tl_options *options, const char *name);
/* Runs a pass unless it is disabled, and verifies the graph after it. */
tl_status tl_run_pass(tl_pass_context *context, const tl_options *options, const tl_pass *pass);

/* The names of the passes that tl_optimize_graph runs, each once; NULL past the last. */
const char *tl_rewrite_name(int index);

/* The folding that every compile does: attributes that no method writes become constants and leave
 * the root, constants propagate, and dead branches go. Folding again changes no meaning. */
tl_status tl_fold_module(tl_module *module, tl_error *err);

/* Lets go of the nodes and constants that rewriting has taken out of its graph. */
tl_status tl_compact_method(tl_method *method, tl_error *err);

/* Optimizes `graph`, a clone of a folded method's. What each pass did, and why each clone stayed,
 * is added to `report` as lines of "pass: what". */
tl_status tl_optimize_graph(tl_module *module, tl_graph *graph, const tl_options *options,
                            tl_text *report, tl_error *err);

#endif
