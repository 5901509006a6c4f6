#include "binding/visit.h"

#include "values/walk.h"

static bool descend(tl_value_walk *walk, tl_value value, int depth) {
    if (!tl_is_counted(value) || depth > TL_MAX_NESTING) return true;
    /* Only what has several holders can be met twice. */
    if (__atomic_load_n(&value.counted->references, __ATOMIC_RELAXED) > 1) {
        if (tl_memo_find(&walk->seen, value.counted)) return true;
        if (!tl_memo_add(&walk->seen, value.counted, value.counted)) return false;
    }
    bool go_on = walk->visit(walk->data, value);
    const tl_value *item;
    for (int64_t at = 0; go_on && (item = tl_next_item(value, &at));)
        go_on = descend(walk, *item, depth + 1);
    return go_on;
}

bool tl_walk_value(tl_value_walk *walk, tl_value value) { return descend(walk, value, 0); }

bool tl_visit_values(tl_value value, bool (*visit)(void *data, tl_value value), void *data) {
    tl_value_walk walk;
    tl_value_walk_start(&walk, visit, data);
    bool finished = tl_walk_value(&walk, value);
    tl_value_walk_release(&walk);
    return finished;
}
