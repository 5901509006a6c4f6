/* The tape: what a run notes so that its results can be differentiated.
 *
 * Each call that reads a tensor which requires gradients becomes a step. A tensor's history points
 * to the step that gave it its value, and that step to those of its arguments. Steps are counted,
 * so those that no tensor can reach are freed as the run goes. One thread uses a tape at a time. */
#ifndef TL_VM_AUTOGRAD_TAPE_H
#define TL_VM_AUTOGRAD_TAPE_H

#include "dispatch/exec.h"
#include "ir/graph.h"
#include "vm/autograd/rules.h"

typedef struct tl_step tl_step;

/* A result of a step. With no step, it stands for a tensor that requires no gradient. */
typedef struct tl_edge {
    tl_step *step;
    int32_t entry;
} tl_edge;

enum { TL_NO_SLOT = -1 };

/* An argument or a result of a step, or an item of one that is a list of tensors. */
typedef struct tl_entry {
    tl_value saved; /* if a clause reads it; a tensor is a descriptor of its own, with no history */
    tl_edge origin; /* of an argument, and counted */
    tl_tensor *grad; /* of a result that `retains` it: what backward() has added up */
    const int64_t *sizes;
    uint32_t version; /* of the saved tensor's storage */
    int32_t first_item, item_count;
    uint8_t tag, dtype, rank;
    bool is_result, is_saved, is_constant, has_items, retains;
    /* For one backward pass: whether its gradient is asked for or must be worked out, and which
     * parameters of the program have its value and its shape. */
    bool is_target, is_wanted;
    int32_t value_slot, shape_slot;
} tl_entry;

struct tl_step {
    uint32_t references;
    int32_t entry_count;
    int64_t order;                /* a step is later than those that it reads */
    int64_t last_reader;          /* the order of the latest step that has read a result */
    const tl_gradient_rule *rule; /* NULL for a leaf, whose one entry is its result */
    const tl_source *source;
    size_t bytes;
    uint32_t shaped_places; /* those whose shapes a clause reads */
    bool is_freed;          /* a backward pass has dropped tensors that it saved */
    /* For one backward pass. */
    bool is_visited, runs;
    int32_t first_gradient;
    tl_step *next_dead;
    tl_entry entries[]; /* the places, and then the items of lists */
};

typedef struct tl_history {
    tl_history_link link;
    uint32_t references;     /* its tensor's, and its views' */
    tl_tensor *tensor;       /* NULL once that is freed */
    tl_edge origin;          /* counted */
    struct tl_history *base; /* of a view, and counted; a base is no view */
    /* A base counts the writes that changed its origin, and a view has the count that its own
     * origin follows from. */
    uint32_t generation;
    /* A view that PyTorch cannot connect to its base again: one of the many that split gives, or
     * one that was made with gradients off. */
    bool is_fragile;
    uint32_t version;                        /* of a view's storage, when the view was made */
    struct tl_history *next, **link_to_this; /* among those whose tensor lives */
    const char *data;                        /* of a base, with its layout; otherwise NULL */
    tl_layout layout;
} tl_history;

typedef struct tl_tape {
    tl_recorder recorder; /* first, so that tl_exec.recorder finds the tape */
    bool is_enabled;      /* false under no_grad */
    int64_t step_count;
    int64_t first_part;      /* the order from which steps are parts of the operator in hand */
    const tl_source *source; /* of the call in hand */
    tl_history *histories;
    tl_value state; /* the module's root, borrowed */
    struct tl_differentiable *method;
} tl_tape;

static inline tl_tape *tl_tape_of(const tl_exec *exec) { return (tl_tape *)exec->recorder; }
static inline tl_history *tl_history_of(const tl_tensor *tensor) {
    return (tl_history *)tensor->history;
}
static inline tl_entry *tl_entry_at(tl_edge edge) { return &edge.step->entries[edge.entry]; }
static inline bool tl_is_leaf_edge(tl_edge edge) { return edge.step && !edge.step->rule; }
/* The entries that stand for the tensors of a place: its items, or itself. */
static inline tl_entry *tl_members(tl_step *step, int place, int *count) {
    tl_entry *entry = &step->entries[place];
    *count = entry->has_items ? entry->item_count : 1;
    return entry->has_items ? &step->entries[entry->first_item] : entry;
}

/* tape.c: steps and histories. */

/* Takes the histories off all tensors. Steps that are held elsewhere live on. */
void tl_tape_end(tl_tape *tape);

/* With zeroed entries, and room for their sizes at tl_step_sizes. NULL means no memory. */
tl_step *tl_step_new(tl_tape *tape, const tl_gradient_rule *rule, int64_t entry_count,
                     int64_t size_count);
static inline int64_t *tl_step_sizes(tl_step *step) {
    return (int64_t *)&step->entries[step->entry_count];
}
/* Describes a tensor in an entry. Its sizes go to `*room`, which moves on. */
void tl_describe_entry(tl_entry *entry, const tl_layout *layout, int64_t **room);
static inline tl_edge tl_edge_retain(tl_edge edge) {
    if (edge.step) edge.step->references++;
    return edge;
}
/* Accepts NULL. */
void tl_step_release(tl_step *step);

/* A second descriptor for the tensor, with no history. */
tl_status tl_bare_alias(const tl_tensor *tensor, tl_value *alias, tl_error *err);
/* The same in new memory. */
tl_status tl_copy_of(const tl_tensor *tensor, tl_value *copy, tl_error *err);
/* Gives the tensor a value that comes from `origin`, which it retains. */
tl_status tl_set_origin(tl_tape *tape, tl_tensor *tensor, tl_edge origin, tl_error *err);
/* Where the tensor's value comes from now, borrowed. A view first catches up with its base. */
tl_status tl_origin_of(tl_tape *tape, const tl_tensor *tensor, tl_edge *origin, tl_error *err);
/* Starts a history, as requires_grad_ does. A tensor that is no leaf may be written in place. */
tl_status tl_start_history(tl_tape *tape, tl_tensor *tensor, bool is_leaf, tl_error *err);
/* Cuts the tensor off from its origin and from its base. */
void tl_drop_history(tl_tensor *tensor);

/* Notes that `view` was made from `source`. With `follows_strides`, its origin will be worked out
 * from its base's and from their layouts. */
tl_status tl_link_view(tl_tape *tape, tl_tensor *view, tl_tensor *source, bool follows_strides,
                       tl_error *err);
/* Before the tensor's shape or strides change in place: it becomes a view of what it was. */
tl_status tl_become_view(tl_tape *tape, tl_tensor *tensor, tl_error *err);
/* Raises if autograd forbids writing to the tensor while gradients are on. */
tl_status tl_check_tracked_write(const tl_tensor *tensor, tl_error *err);
/* The tensor has been written, and its value now comes from `origin`. */
tl_status tl_note_write(tl_tape *tape, tl_tensor *tensor, tl_edge origin, tl_error *err);

/* record.c */

/* A tape with gradients on. */
tl_tape tl_tape_start(struct tl_differentiable *method, tl_value state);
/* Refuses a tensor that shares memory with a constant or with the state. */
tl_status tl_refuse_if_weight(const tl_tape *tape, const tl_tensor *tensor, tl_error *err);
/* requires_grad_(True) for a tensor that requires none yet. */
tl_status tl_require_gradient(tl_tape *tape, tl_tensor *tensor, tl_error *err);
/* tl_site_call for an exec whose recorder is a tape. */
tl_status tl_record_call(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results);
/* The same for a call whose results exist already. It writes nothing, and has no parts. */
tl_status tl_record_done_call(tl_site *site, tl_exec *exec, const tl_value *args,
                              tl_value *results);

/* regions.c: tl_record_call for the site of a call or of a region. */
tl_status tl_record_node(const tl_node *node, tl_site *site, tl_exec *exec, const tl_value *args,
                         tl_value *results);

#endif
