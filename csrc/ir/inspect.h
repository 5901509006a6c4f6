/* Checking and showing a graph. */
#ifndef TL_IR_INSPECT_H
#define TL_IR_INSPECT_H

#include "ir/graph.h"

/* Checks structure: scopes, use lists, depth, and the counts of inputs, outputs, parameters and
 * results. That is all that passes and the VM rely on, since operators check tags as they run.
 * Fails with TL_ERR_FORMAT. */
tl_status tl_verify_graph(const tl_graph *graph, tl_error *err);

void tl_print_graph(tl_text *text, const tl_graph *graph);
/* Short, and in ASCII: long lists are cut, and a tensor shows only its dtype and shape. */
void tl_print_constant(tl_text *text, tl_value value);

#endif
