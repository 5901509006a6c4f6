/* The passes, in the order that they run. */
#ifndef TL_PASSES_PIPELINE_H
#define TL_PASSES_PIPELINE_H

#include "ir/module.h"

typedef struct tl_options {
    bool optimize;
    int disabled_count;
    const char *const *disabled; /* names of passes */
} tl_options;

/* The names that tl_options.disabled accepts, each once; NULL past the last. */
const char *tl_pass_name(int index);

/* The folding that every compile does: attributes that no method writes become constants and leave
 * the root, constants propagate, and dead branches go. Folding again changes no meaning. */
tl_status tl_fold_module(tl_module *module, tl_error *err);

/* Optimizes `graph`, a clone of a folded method's. What each pass did, and why each clone stayed,
 * is added to `report` as lines of "pass: what". */
tl_status tl_optimize_graph(tl_module *module, tl_graph *graph, const tl_options *options,
                            tl_text *report, tl_error *err);

#endif
