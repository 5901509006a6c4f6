/* What constant folding remembers, over many walks and all the methods of a module: the results of
 * the calls that it has run, so that equal work gives one constant, and how much memory they take.
 *
 * It borrows those results and their arguments, so the graphs that hold them must outlive its use.
 */
#ifndef TL_PASSES_SIMPLIFY_FOLDED_CALLS_H
#define TL_PASSES_SIMPLIFY_FOLDED_CALLS_H

#include "base/map.h"
#include "ir/graph.h"

/* Zero-initialise to start one, and release its arena to end it. */
typedef struct tl_folded_calls {
    tl_arena arena;
    tl_map calls;    /* to arrays of results */
    tl_map storages; /* those that have been counted, as read or as made */
    int64_t bytes_read, bytes_made;
} tl_folded_calls;

/* Where the results of the node's operator on these arguments are kept: NULL at first, and then an
 * array in the arena. The place holds until the next call. NULL means no memory. */
void **tl_results_of_call(tl_folded_calls *folded, const tl_node *node, const tl_value *args);

/* Adds the storage of a tensor to `*bytes`, if it has not been counted yet. False means no memory.
 */
bool tl_count_storage(tl_folded_calls *folded, tl_value value, int64_t *bytes);

#endif
