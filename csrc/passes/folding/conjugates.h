/* PyTorch's conjugate of a complex tensor is a view, and ours is a copy. Only a write can tell. */
#ifndef TL_PASSES_FOLDING_CONJUGATES_H
#define TL_PASSES_FOLDING_CONJUGATES_H

#include "ir/graph.h"

/* Gives a payload to each conjugation after which either side may be written. The operator then
 * refuses complex tensors. */
tl_status tl_mark_written_conjugates(tl_graph *graph, tl_error *err);

#endif
