/* Compiling what is differentiated: a method's own graph, and the programs of its backward passes.
 */
#ifndef TL_VM_AUTOGRAD_METHOD_H
#define TL_VM_AUTOGRAD_METHOD_H

#include "vm/code.h"

enum { TL_KEPT_PROGRAMS = 16 };

/* Code, with the module that owns what its passes have made. */
typedef struct tl_derived_program {
    tl_module *module;
    tl_graph *graph;
    tl_code *code;
    bool is_optimized;
    bool is_worth_keeping; /* false if its plans would hold too much memory */
    uint64_t hash;
    size_t key_length;
    uint64_t key[];
} tl_derived_program;

/* What a method has once it is differentiated. Any number of threads may use it at once. */
typedef struct tl_differentiable {
    const tl_options *options;
    bool has_weights;
    /* For a method that does not use autograd itself: a second build, which can be recorded. */
    tl_derived_program *recordable;
    /* Each kept program is taken by an atomic exchange. Its hash only says where to look. */
    tl_derived_program *programs[TL_KEPT_PROGRAMS];
    uint64_t hashes[TL_KEPT_PROGRAMS];
    uint32_t compiled_count;
} tl_differentiable;

/* Runs those passes that change nothing that autograd can see. `report` may be NULL. */
tl_status tl_optimize_recordable(tl_module *module, tl_graph *graph, const tl_options *asked,
                                 tl_text *report, tl_error *err);
/* tl_emit_code for a run with a tape. */
tl_status tl_emit_recordable(const tl_graph *graph, tl_code **code, tl_error *err);

/* The method's, which is made when it is first asked for. */
tl_status tl_differentiable_of(const tl_program *program, tl_compiled_method *compiled,
                               tl_differentiable **method, tl_error *err);
/* Accepts NULL. */
void tl_differentiable_free(tl_differentiable *method);

typedef struct tl_program_request {
    const uint64_t *key;
    size_t key_length, step_count;
    bool is_recorded;
    tl_status (*derive)(void *data, tl_graph *graph); /* fills the graph of a new program */
    void *data;
} tl_program_request;

/* The kept program with this key, or a new one. The caller has it alone until it is returned. */
tl_status tl_take_program(tl_differentiable *method, const tl_program_request *request,
                          tl_derived_program **program, tl_error *err);
void tl_return_program(tl_differentiable *method, tl_derived_program *program);

/* tl_run_code for a method that uses autograd, with a tape that lasts as long as the call. */
tl_status tl_run_with_tape(const tl_program *program, tl_compiled_method *compiled, tl_value root,
                           const tl_value *args, tl_run how, tl_value *result, tl_error *err);

#endif
