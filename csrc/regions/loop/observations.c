#include "regions/loop/observations.h"

#include "base/alloc.h"

enum { MOST_RESTARTS = 3 };

tl_observations *tl_observations_new(const tl_graph *graph) {
    tl_observations *seen = tl_calloc(1, sizeof *seen);
    if (!seen) return NULL;
    seen->of_variables = TL_ARENA_NEW(&seen->arena, tl_observation *, graph->var_count);
    seen->has_run = TL_ARENA_NEW(&seen->arena, bool, graph->node_count);
    seen->is_troublesome = TL_ARENA_NEW(&seen->arena, bool, graph->node_count);
    if (seen->of_variables && seen->has_run && seen->is_troublesome) return seen;
    tl_observations_free(seen);
    return NULL;
}

void tl_observations_free(tl_observations *seen) {
    if (seen) tl_arena_release(&seen->arena);
    tl_free(seen);
}

bool tl_is_surprise(const tl_observations *seen, const tl_var *var, tl_value value) {
    const tl_observation *known = seen->of_variables[var->id];
    if (!known || known->is_erratic || known->tag == TL_TAG_NONE || tl_is_none(value)) return false;
    if (known->tag != value.tag) return true;
    return tl_is_tensor(value) &&
           (known->dtype != value.tensor->layout.dtype || known->rank != value.tensor->layout.rank);
}

static void note(tl_observations *seen, bool *flag, bool holds) {
    seen->changes += holds && !*flag;
    *flag |= holds;
}

static void start(tl_observation *known, tl_value value) {
    known->tag = value.tag;
    known->varying_sizes = known->varying_strides = 0;
    known->was_scattered = false;
    known->most_elements = 0;
    if (!tl_is_tensor(value)) return;
    const tl_layout *layout = &value.tensor->layout;
    known->dtype = layout->dtype;
    known->rank = layout->rank;
    for (int d = 0; d < TL_MIN(layout->rank, TL_TYPED_RANK); d++) {
        known->sizes[d] = layout->sizes[d];
        known->strides[d] = layout->strides[d];
    }
}

static void widen(tl_observations *seen, tl_observation *known, const tl_layout *layout) {
    int64_t count = 1;
    for (int d = layout->rank - 1; d >= 0; d--) {
        note(seen, &known->was_scattered, layout->strides[d] != count || count == 0);
        count = tl_wrapping_mul(count, layout->sizes[d]);
    }
    seen->changes += count > known->most_elements;
    known->most_elements = TL_MAX(known->most_elements, count);
    for (int d = 0; d < layout->rank; d++) {
        int sizes = (layout->sizes[d] != known->sizes[d]) << d;
        int strides = (layout->strides[d] != known->strides[d]) << d;
        seen->changes += (sizes & ~known->varying_sizes) || (strides & ~known->varying_strides) ||
                         layout->sizes[d] > known->sizes[d];
        known->varying_sizes |= sizes;
        known->varying_strides |= strides;
        known->sizes[d] = TL_MAX(known->sizes[d], layout->sizes[d]);
    }
}

void tl_observe_value(tl_observations *seen, const tl_var *var, tl_value value) {
    if (var->is_constant) return;
    tl_observation **entry = &seen->of_variables[var->id];
    if (!*entry && !(*entry = TL_ARENA_NEW(&seen->arena, tl_observation, 1))) return;
    tl_observation *known = *entry;
    note(seen, &known->was_none, tl_is_none(value));
    note(seen, &known->was_negative, value.tag == TL_TAG_INT && value.i < 0);
    if (tl_is_none(value) || known->is_erratic) return;
    if (known->tag == TL_TAG_NONE || tl_is_surprise(seen, var, value)) {
        known->is_erratic = known->restarts++ == MOST_RESTARTS;
        seen->changes++;
        start(known, value);
    }
    if (!tl_is_tensor(value)) return;
    note(seen, &known->is_erratic, value.tensor->wrapped_number || known->rank > TL_TYPED_RANK);
    const tl_storage *storage = value.tensor->storage;
    note(seen, &known->was_foreign, storage->release || storage->access != TL_WRITABLE);
    if (!known->is_erratic) widen(seen, known, &value.tensor->layout);
}

void tl_observe_call(tl_observations *seen, const tl_node *node, const tl_value *args,
                     const tl_value *results) {
    note(seen, &seen->has_run[node->id], true);
    for (int i = 0; i < node->input_count; i++) tl_observe_value(seen, tl_input(node, i), args[i]);
    for (int i = 0; i < node->output_count; i++)
        tl_observe_value(seen, node->outputs[i], results[i]);
}
