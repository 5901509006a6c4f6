/* Steps, and the histories of tensors and of their views. */
#include "vm/autograd/tape.h"

#include <string.h>

#include "base/alloc.h"
#include "values/copy.h"

tl_step *tl_step_new(tl_tape *tape, const tl_gradient_rule *rule, int64_t entry_count,
                     int64_t size_count) {
    size_t head = sizeof(tl_step) + (size_t)entry_count * sizeof(tl_entry);
    size_t bytes = head + (size_t)size_count * sizeof(int64_t);
    tl_step *step = entry_count <= INT32_MAX ? tl_pool_alloc(bytes) : NULL;
    if (!step) return NULL;
    memset(step, 0, head);
    step->references = 1;
    step->entry_count = (int32_t)entry_count;
    step->order = tape->step_count++;
    step->rule = rule;
    step->source = tape->source;
    step->bytes = bytes;
    return step;
}

void tl_describe_entry(tl_entry *entry, const tl_layout *layout, int64_t **room) {
    entry->tag = TL_TAG_TENSOR;
    entry->dtype = (uint8_t)layout->dtype;
    entry->rank = (uint8_t)layout->rank;
    entry->sizes = *room;
    for (int d = 0; d < layout->rank; d++) *(*room)++ = layout->sizes[d];
}

/* A chain of steps is as long as the loop that made it, so this does not recurse along one. */
void tl_step_release(tl_step *step) {
    if (!step || --step->references > 0) return;
    step->next_dead = NULL;
    while (step) {
        tl_step *next = step->next_dead;
        for (tl_entry *entry = step->entries; entry < step->entries + step->entry_count; entry++) {
            tl_release(entry->saved);
            tl_tensor_release(entry->grad);
            tl_step *earlier = entry->origin.step;
            if (!earlier || --earlier->references > 0) continue;
            earlier->next_dead = next;
            next = earlier;
        }
        tl_pool_free(step, step->bytes);
        step = next;
    }
}

/* Histories. */

static void release_history(tl_history *history) {
    if (!history || --history->references > 0) return;
    tl_step_release(history->origin.step);
    release_history(history->base);
    tl_pool_free(history, sizeof *history);
}

void tl_drop_history(tl_tensor *tensor) {
    tl_history *history = tl_history_of(tensor);
    if (!history) return;
    tensor->history = NULL;
    history->tensor = NULL;
    *history->link_to_this = history->next;
    if (history->next) history->next->link_to_this = history->link_to_this;
    release_history(history);
}

void tl_tape_end(tl_tape *tape) {
    while (tape->histories) tl_drop_history(tape->histories->tensor);
}

/* The tensor's, or a new one. NULL means no memory. */
static tl_history *history_for(tl_tape *tape, tl_tensor *tensor) {
    if (tensor->history) return tl_history_of(tensor);
    tl_history *history = tl_pool_alloc(sizeof *history);
    if (!history) return NULL;
    memset(history, 0, offsetof(tl_history, layout));
    history->link.forget = tl_drop_history;
    history->references = 1;
    history->tensor = tensor;
    history->next = tape->histories;
    history->link_to_this = &tape->histories;
    if (history->next) history->next->link_to_this = &history->next;
    tape->histories = history;
    tensor->history = &history->link;
    return history;
}

static void replace_origin(tl_history *history, tl_edge origin) {
    tl_step *old = history->origin.step;
    history->origin = tl_edge_retain(origin);
    tl_step_release(old);
}

tl_status tl_bare_alias(const tl_tensor *tensor, tl_value *alias, tl_error *err) {
    tl_tensor *made;
    TL_TRY(tl_tensor_alias(tensor, &made, err));
    made->wrapped_number = tensor->wrapped_number;
    *alias = tl_tensor_value(made);
    return TL_OK;
}

tl_status tl_copy_of(const tl_tensor *tensor, tl_value *copy, tl_error *err) {
    tl_layout layout;
    tl_tensor *made;
    TL_TRY(tl_layout_like(&tensor->layout, TL_PRESERVE_FORMAT, &layout, err));
    TL_TRY(tl_tensor_new(&layout, &made, err));
    tl_copy_tensor(made, tensor);
    made->wrapped_number = tensor->wrapped_number;
    *copy = tl_tensor_value(made);
    return TL_OK;
}

tl_status tl_set_origin(tl_tape *tape, tl_tensor *tensor, tl_edge origin, tl_error *err) {
    tl_history *history = history_for(tape, tensor);
    if (!history) return tl_fail_memory(err);
    replace_origin(history, origin);
    return TL_OK;
}

tl_status tl_start_history(tl_tape *tape, tl_tensor *tensor, bool is_leaf, tl_error *err) {
    static const tl_op row = {0};
    static const tl_operator source = {.row = &row, .name = "an argument", .result_count = 1};
    static const tl_gradient_rule argument = {.op = &source};
    tl_step *step = tl_step_new(tape, is_leaf ? NULL : &argument, 1, tensor->layout.rank);
    if (!step) return tl_fail_memory(err);
    int64_t *room = tl_step_sizes(step);
    tl_describe_entry(step->entries, &tensor->layout, &room);
    step->entries->retains = true;
    if (tensor->history && tl_history_of(tensor)->base) tl_drop_history(tensor);
    tl_status status = tl_set_origin(tape, tensor, (tl_edge){step, 0}, err);
    tl_step_release(step);
    return status;
}

/* Views. */

/* The history of the tensor's base, or its own as one. NULL means no memory. */
static tl_history *base_for(tl_tape *tape, tl_tensor *tensor) {
    tl_history *history = history_for(tape, tensor);
    if (!history || history->base) return history ? history->base : NULL;
    if (history->references == 1) {
        history->data = tensor->data;
        tl_layout_assign(&history->layout, &tensor->layout);
    }
    return history;
}

static tl_status attach(tl_tape *tape, tl_tensor *view, tl_history *base, bool follows_strides,
                        bool is_fragile, tl_error *err) {
    tl_history *history = history_for(tape, view);
    if (!history) return tl_fail_memory(err);
    base->references++;
    history->base = base;
    history->generation = base->generation - follows_strides;
    history->is_fragile = is_fragile;
    history->version = view->storage->version;
    return TL_OK;
}

tl_status tl_link_view(tl_tape *tape, tl_tensor *view, tl_tensor *source, bool follows_strides,
                       tl_error *err) {
    tl_history *base = base_for(tape, source);
    if (!base) return tl_fail_memory(err);
    bool is_fragile = !tape->is_enabled || tl_history_of(source)->is_fragile;
    return attach(tape, view, base, follows_strides, is_fragile, err);
}

tl_status tl_become_view(tl_tape *tape, tl_tensor *tensor, tl_error *err) {
    tl_history *base = base_for(tape, tensor);
    if (!base) return tl_fail_memory(err);
    bool is_fragile = tl_history_of(tensor)->is_fragile;
    base->references++;
    tl_drop_history(tensor);
    tl_status status = attach(tape, tensor, base, true, is_fragile, err);
    release_history(base);
    return status;
}

static tl_status describe_geometry(const tl_history *base, const tl_tensor *view,
                                   tl_value *geometry, tl_error *err) {
    int64_t ints[2 + 4 * TL_MAX_RANK] = {
        (view->data - base->data) / tl_dtype_size(base->layout.dtype), base->layout.rank};
    int count = 2;
    for (int which = 0; which < 2; which++) {
        const tl_layout *layout = which ? &view->layout : &base->layout;
        for (int d = 0; d < layout->rank; d++) ints[count++] = layout->sizes[d];
        for (int d = 0; d < layout->rank; d++) ints[count++] = layout->strides[d];
    }
    return tl_int_list_new(ints, count, geometry, err);
}

/* Gives the view, or for a write its base, the origin that follows from the other's. */
static tl_status note_view_event(tl_tape *tape, tl_view_event event, tl_history *history,
                                 tl_edge written, tl_error *err) {
    tl_history *base = history->base;
    const tl_layout *view = &history->tensor->layout;
    const tl_gradient_rule *rule;
    TL_TRY(tl_view_rule(event, &rule, err));
    int result = rule->op->arg_count;
    tl_step *step =
        tl_step_new(tape, rule, result + 1, 2 * (int64_t)base->layout.rank + view->rank);
    if (!step) return tl_fail_memory(err);
    int64_t *room = tl_step_sizes(step);
    tl_entry *entries = step->entries;
    tl_describe_entry(&entries[0], &base->layout, &room);
    entries[0].origin = tl_edge_retain(base->origin);
    step->shaped_places = 1;
    entries[1].tag = TL_TAG_LIST;
    entries[1].is_saved = true;
    tl_describe_entry(&entries[2], view, &room);
    entries[2].origin = tl_edge_retain(written);
    if (event == TL_VIEW_IS_WRITTEN) tl_describe_entry(&entries[result], &base->layout, &room);
    tl_status status = describe_geometry(base, history->tensor, &entries[1].saved, err);
    if (status == TL_OK)
        replace_origin(event == TL_VIEW_IS_WRITTEN ? base : history, (tl_edge){step, result});
    tl_step_release(step);
    return status;
}

static tl_status raise_fragile(tl_error *err, const char *what) {
    return tl_fail(err, TL_ERR_RUNTIME,
                   "a view that was made under no_grad, or by a function that returns several "
                   "views, %s modified in place while gradients are on; clone it first",
                   what);
}

tl_status tl_origin_of(tl_tape *tape, const tl_tensor *tensor, tl_edge *origin, tl_error *err) {
    tl_history *history = tl_history_of(tensor);
    *origin = (tl_edge){0};
    if (!history) return TL_OK;
    const tl_history *base = history->base;
    if (history->is_fragile && base->origin.step && history->version != tensor->storage->version)
        return raise_fragile(err, "or its base has been");
    if (base && history->generation != base->generation && base->origin.step &&
        tl_dtype_is_inexact(tensor->layout.dtype)) {
        if (tensor->layout.dtype != base->layout.dtype)
            return tl_fail(err, TL_ERR_UNSUPPORTED,
                           "a view with another dtype than its base cannot be differentiated");
        TL_TRY(note_view_event(tape, TL_VIEW_IS_READ, history, (tl_edge){0}, err));
        history->generation = base->generation;
    }
    *origin = history->origin;
    return TL_OK;
}

tl_status tl_check_tracked_write(const tl_tensor *tensor, tl_error *err) {
    const tl_history *history = tl_history_of(tensor);
    if (!history) return TL_OK;
    if (history->is_fragile) return raise_fragile(err, "is being");
    if (!tl_is_leaf_edge((history->base ? history->base : history)->origin)) return TL_OK;
    return tl_fail(err, TL_ERR_RUNTIME,
                   "%s leaf Variable that requires grad is being used in an in-place operation",
                   history->base ? "a view of a" : "a");
}

tl_status tl_note_write(tl_tape *tape, tl_tensor *tensor, tl_edge origin, tl_error *err) {
    tl_history *history = history_for(tape, tensor);
    if (!history) return tl_fail_memory(err);
    tl_history *base = history->base;
    if (base && tensor->layout.dtype != base->layout.dtype)
        return tl_fail(
            err, TL_ERR_UNSUPPORTED,
            "a write to a view with another dtype than its base cannot be differentiated");
    if (base) TL_TRY(note_view_event(tape, TL_VIEW_IS_WRITTEN, history, origin, err));
    else replace_origin(history, origin);
    (base ? base : history)->generation++;
    return TL_OK;
}
