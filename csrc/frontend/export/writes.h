/* Turning a functional graph's updates back into writes.
 *
 * run_decompositions() and torch.compile spell `cache[:, i] = x` as
 *
 *   row = select(cache, 1, i);  new_row = copy(row, x);  new = select_scatter(cache, new_row, 1, i)
 *   copy_(cache, new)
 *
 * which copies all of the cache twice. An update is made in place when no one can see the old
 * elements again: its operand is an intermediate that dies there, or is about to be overwritten by
 * the result. The one difference is that a write to an argument or to the state then happens where
 * the model made it, and so before any error that follows. */
#ifndef TL_FRONTEND_EXPORT_WRITES_H
#define TL_FRONTEND_EXPORT_WRITES_H

#include "ir/graph.h"

/* Takes linear time. */
tl_status tl_restore_writes(tl_graph *graph, tl_error *err);

#endif
