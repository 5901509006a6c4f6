#include "binding/profile.h"
#include "analysis/operator_facts.h"

#include "analysis/effects.h"
#include "base/alloc.h"
#include "regions/region.h"

enum { MOST_TENSORS_SHOWN = 4 };

/* What the events of one node on tensors of the same shapes share, so that a long loop costs a few
 * words for each event. */
typedef struct work {
    const tl_node *node;
    bool is_lap;
    tl_lap lap;
    const char *shapes, *decline_reason;
    PyObject *name, *details; /* made for the first event, and borrowed from that */
} work;

typedef struct tl_logged_event {
    work *work;
    int64_t start_ns, duration_ns;
    bool has_planned;
} logged_event;

/* Gathering. */

typedef struct layouts {
    int count; /* one more than are kept, if there were too many */
    const tl_layout *at[MOST_TENSORS_SHOWN];
} layouts;

/* The tensors among `values`, and in lists among them. */
static void find_layouts(layouts *found, const tl_value *values, int64_t count, bool is_nested) {
    for (int64_t i = 0; i < count && found->count <= MOST_TENSORS_SHOWN; i++) {
        if (values[i].tag == TL_TAG_LIST && !is_nested)
            find_layouts(found, values[i].list->items,
                         TL_MIN(values[i].list->count, MOST_TENSORS_SHOWN + 1), true);
        if (!tl_is_tensor(values[i])) continue;
        if (found->count < MOST_TENSORS_SHOWN) found->at[found->count] = &values[i].tensor->layout;
        found->count++;
    }
}

enum { SHAPE_WORDS = 1 + MOST_TENSORS_SHOWN * (2 + TL_MAX_RANK) };

static int64_t *add_to_key(int64_t *word, const layouts *found) {
    *word++ = found->count;
    for (int i = 0; i < TL_MIN(found->count, MOST_TENSORS_SHOWN); i++) {
        *word++ = found->at[i]->dtype;
        *word++ = found->at[i]->rank;
        for (int d = 0; d < found->at[i]->rank; d++) *word++ = found->at[i]->sizes[d];
    }
    return word;
}

static void print_layouts(tl_text *text, const layouts *found) {
    for (int i = 0; i < TL_MIN(found->count, MOST_TENSORS_SHOWN); i++)
        tl_text_printf(text, "%s%s%s", i ? ", " : "", tl_dtype_name(found->at[i]->dtype),
                       tl_shape_text(found->at[i]).text);
    if (found->count > MOST_TENSORS_SHOWN) tl_text_put(text, ", ...");
}

static work *new_work(tl_event_log *log, const tl_profile_event *event, const layouts *inputs,
                      const layouts *outputs) {
    tl_text shapes = {0};
    print_layouts(&shapes, inputs);
    if (outputs->count) tl_text_put(&shapes, inputs->count ? " -> " : "-> ");
    print_layouts(&shapes, outputs);
    work *made = shapes.failed ? NULL : TL_ARENA_NEW(&log->arena, work, 1);
    if (made) {
        *made =
            (work){.node = event->node,
                   .is_lap = event->lap != NULL,
                   .shapes = tl_arena_string(&log->arena, tl_text_string(&shapes), shapes.length),
                   .decline_reason = event->decline_reason};
        if (event->lap) made->lap = *event->lap;
    }
    tl_text_release(&shapes);
    return made && made->shapes ? made : NULL;
}

/* NULL means no memory. */
static work *find_work(tl_event_log *log, const tl_profile_event *event) {
    layouts inputs = {0}, outputs = {0};
    if (event->lap) {
        inputs = (layouts){1, {event->lap->input}};
        outputs = (layouts){1, {event->lap->output}};
    } else {
        find_layouts(&inputs, event->args, event->node->input_count, false);
        if (event->results)
            find_layouts(&outputs, event->results, event->node->output_count, false);
    }
    int64_t key[3 + 2 * SHAPE_WORDS] = {event->node->id, event->lap ? event->lap->main_step : -1,
                                        (intptr_t)event->decline_reason};
    const int64_t *end = add_to_key(add_to_key(key + 3, &inputs), &outputs);
    void **slot = tl_map_slot(&log->works, &log->arena, key, (size_t)(end - key) * sizeof *key);
    if (slot && !*slot) *slot = new_work(log, event, &inputs, &outputs);
    return slot ? *slot : NULL;
}

void tl_log_event(void *data, const tl_profile_event *event) {
    tl_event_log *log = data;
    work *found = log->failed ? NULL : find_work(log, event);
    if (found && tl_grow((void *)&log->events, &log->capacity, log->count + 1, sizeof *log->events))
        log->events[log->count++] =
            (logged_event){found, event->start_ns, event->duration_ns, event->has_planned};
    else log->failed = true;
}

/* Listing. */

static const tl_node *node_of_step(const tl_node *region, int step) {
    const tl_node *node = region->blocks[0]->first;
    /* The widening of a narrow weight is no step. */
    while (tl_role_of(node) == TL_ROLE_WIDENING || step-- > 0) node = node->next;
    return node;
}

static const tl_node *charged_node(const work *done) {
    if (done->is_lap) return node_of_step(done->node, done->lap.main_step);
    return done->node->kind == TL_NODE_REGION ? tl_main_node(done->node) : done->node;
}

/* Views, and arithmetic on numbers, are not worth naming. */
static void add_fused(PyObject **names, const tl_node *node, const tl_node *charged) {
    bool is_named = node != charged && node->kind == TL_NODE_CALL && node->output_count > 0 &&
                    tl_is_tensor_var(node->outputs[0]) &&
                    !tl_node_has_flag(node, TL_METADATA_ONLY) &&
                    tl_role_of(node) != TL_ROLE_WIDENING;
    if (*names && is_named && !tl_append_new(*names, tl_list_node_name(node))) Py_CLEAR(*names);
}

static PyObject *list_fused(const work *done, const tl_node *charged) {
    PyObject *names = PyList_New(0);
    if (done->is_lap) {
        for (int i = 0; i < done->lap.step_count; i++)
            add_fused(&names, node_of_step(done->node, done->lap.steps[i]), charged);
    } else if (done->node->kind == TL_NODE_REGION) {
        TL_EACH_NODE(node, done->node->blocks[0]) add_fused(&names, node, charged);
    }
    if (names) Py_SETREF(names, PyList_AsTuple(names));
    return names;
}

static PyObject *list_event(const logged_event *event) {
    work *done = event->work;
    if (done->details) {
        Py_INCREF(done->name);
        Py_INCREF(done->details);
    } else {
        const tl_node *charged = charged_node(done);
        done->name = tl_list_node_name(done->is_lap ? charged : done->node);
        done->details =
            Py_BuildValue("(NNNsz)", tl_list_node_name(charged), tl_list_source(charged->source),
                          list_fused(done, charged), done->shapes, done->decline_reason);
    }
    return Py_BuildValue("(iNNLLN)", done->node->id, done->name, done->details,
                         (long long)event->start_ns, (long long)event->duration_ns,
                         PyBool_FromLong(event->has_planned));
}

static PyObject *list_events(const tl_event_log *log, bool declined) {
    PyObject *events = log->failed ? PyErr_NoMemory() : PyList_New(0);
    for (size_t i = 0; events && i < log->count; i++)
        if ((log->events[i].work->decline_reason != NULL) == declined &&
            !tl_append_new(events, list_event(&log->events[i])))
            Py_CLEAR(events);
    return events;
}

PyObject *tl_finish_event_log(tl_event_log *log, PyObject *result) {
    PyObject *events = result ? list_events(log, false) : NULL;
    PyObject *declines = events ? list_events(log, true) : NULL;
    tl_free(log->events);
    tl_arena_release(&log->arena);
    return Py_BuildValue("(NNN)", result, events, declines);
}
