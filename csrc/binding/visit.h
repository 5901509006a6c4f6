/* Visiting all that a value holds. */
#ifndef TL_BINDING_VISIT_H
#define TL_BINDING_VISIT_H

#include "binding/memo.h"

/* A false return from `visit` ends the walk. */
typedef struct tl_value_walk {
    bool (*visit)(void *data, tl_value value);
    void *data;
    tl_memo seen;
} tl_value_walk;

static inline void tl_value_walk_start(tl_value_walk *walk, bool (*visit)(void *, tl_value),
                                       void *data) {
    walk->visit = visit;
    walk->data = data;
    tl_memo_start(&walk->seen);
}
/* Visits each counted value in `value` that this walk has not met yet, down to TL_MAX_NESTING. */
bool tl_walk_value(tl_value_walk *walk, tl_value value);
static inline void tl_value_walk_release(tl_value_walk *walk) { tl_memo_release(&walk->seen); }

/* A whole walk of one value. */
bool tl_visit_values(tl_value value, bool (*visit)(void *data, tl_value value), void *data);

#endif
