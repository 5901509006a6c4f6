/* A backward pass. The steps between some results and some inputs become a graph, which is compiled
 * like a method. Shapes and saved tensors are its parameters, so one program serves every tape with
 * the same steps. */
#ifndef TL_VM_AUTOGRAD_BACKWARD_H
#define TL_VM_AUTOGRAD_BACKWARD_H

#include "vm/autograd/method.h"
#include "vm/autograd/tape.h"

/* A growing array. The caller frees `at`. */
typedef struct tl_edges {
    tl_edge *at;
    size_t count, capacity;
} tl_edges;
tl_status tl_append_edge(tl_edges *edges, tl_edge edge, tl_error *err);

typedef struct tl_backward {
    tl_differentiable *method;
    /* An edge with no step is allowed among both, and nothing flows through it. */
    tl_edges roots, targets;
    const tl_value *seeds; /* the gradient of each root, with its shape and dtype */
    bool keeps_saved;      /* the steps can be differentiated again */
    tl_tape *tape;         /* where the pass is itself recorded, or NULL */
    const tl_host *host;
    tl_error *err;

    /* Set by the pass. The parameters are the seeds, and then what the entries' slots name. */
    tl_step **steps; /* in their order */
    size_t step_count, step_capacity;
    tl_value *parameters;
    size_t parameter_count, parameter_capacity;
    int32_t gradient_count; /* of the entries of all steps */
} tl_backward;

/* Gives a list with each target's gradient, or None where the roots do not depend on it. */
tl_status tl_run_backward(tl_backward *pass, tl_value *gradients);

/* Calls `visit` for each step that the roots depend on. */
typedef tl_status tl_step_visitor(tl_backward *pass, tl_step *step, void *data);
tl_status tl_visit_steps(tl_backward *pass, tl_step_visitor *visit, void *data);

/* Whether the entry's tensor was broadcast by an elementwise step. */
bool tl_is_broadcast(const tl_step *step, const tl_entry *entry);

/* derive.c: fills an empty graph with the pass's steps. */
tl_status tl_derive_graph(const tl_backward *pass, tl_graph *graph);

#endif
