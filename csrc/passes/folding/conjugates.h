/* PyTorch's conjugate of a complex tensor is a view, and ours is a copy. Only a write can tell. */
#ifndef TL_PASSES_FOLDING_CONJUGATES_H
#define TL_PASSES_FOLDING_CONJUGATES_H

#include "ir/graph.h"

/* Conjugates afresh where a write may come between a conjugation and its use. Gives a payload to
 * each that a write could still show to be a copy: the operator then refuses complex tensors. */
tl_status tl_mark_written_conjugates(tl_graph *graph, tl_error *err);

#endif
