/* A stable merge sort that stops at each comparison, so that the answer can come from a script's
 * own
 * __lt__. It stays in bounds whatever the answers are: NaN and failures give no consistent order.
 */
#ifndef TL_OPS_LANGUAGE_LIST_SORTING_H
#define TL_OPS_LANGUAGE_LIST_SORTING_H

#include "dispatch/op.h"

/* The state is a list of ints. */
tl_status tl_begin_sort(int64_t count, bool descending, tl_value *state, tl_error *err);
/* Takes the answer to the last question, if there was one. Returns whether there is another: is the
 * item at positions[0] less than that at positions[1]? */
bool tl_next_comparison(tl_list *state, bool was_less, int64_t positions[2]);
/* Puts the items in the order that was found. */
tl_status tl_finish_sort(tl_call *call, tl_list *items, const tl_list *state);

#endif
