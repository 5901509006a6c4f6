/* Autograd in a graph. A folded graph keeps its no_grad blocks and its questions about gradients,
 * since any method may be differentiated from outside. They leave the graph of a plain call when
 * that is optimized. */
#ifndef TL_PASSES_AUTOGRAD_H
#define TL_PASSES_AUTOGRAD_H

#include "ir/graph.h"

/* Whether the graph takes gradients itself, and so runs with a tape. */
bool tl_takes_gradients(const tl_graph *graph);

/* Makes writes of requires_grad_ and detach_, so that no pass shares or moves what they mark. */
tl_status tl_expose_requirements(tl_graph *graph, tl_error *err);

/* For a graph that runs with no tape: answers its questions about gradients as under no_grad, and
 * drops what switches them. Sets `*has_changed` if there was anything to do. */
tl_status tl_drop_autograd(tl_graph *graph, bool *has_changed, tl_error *err);

/* Notes in the graph, and so in a saved file, that it no longer says where gradients are off. */
tl_status tl_note_lost_gradient_modes(tl_graph *graph, const char *reason, tl_error *err);
/* That note's reason, or NULL. */
const char *tl_lost_gradient_modes(const tl_graph *graph);

#endif
