/* A compiled model, and the instances of it that callers run. */
#ifndef TL_VM_PROGRAM_H
#define TL_VM_PROGRAM_H

#include "dispatch/exec.h"
#include "regions/kinds.h"
#include "vm/profile.h"

typedef struct tl_compiled_method {
    const tl_method *method;   /* the signature, and the folded graph */
    const tl_graph *converted; /* before folding */
    const tl_graph *optimized;
    const char *report; /* see tl_optimize_graph */
    /* The unsupported nodes that outlived folding. A method with any has no code. */
    int unsupported_count;
    const tl_node *const *unsupported;
    bool uses_state;
    bool uses_autograd; /* it takes gradients itself, so its code runs with a tape */
    struct tl_code *code;
    struct tl_differentiable *differentiable; /* NULL until it is first differentiated */
} tl_compiled_method;

/* Shared by its instances, and immutable but for what its methods keep atomically. */
typedef struct tl_program {
    uint32_t references;
    tl_arena arena;
    tl_module *module; /* folded; its root has moved to the first instance */
    tl_options options;
    int method_count;
    tl_compiled_method *methods;
} tl_program;

/* A program with state of its own. Any number of threads may call it at once. */
typedef struct tl_instance tl_instance;

/* Folds, optimizes and emits. Takes `module`, also when it fails. Unsupported nodes are no failure
 * here: the caller looks at the methods that are `required`. */
tl_status tl_compile_module(tl_module *module, const tl_options *options, tl_instance **out,
                            tl_error *err);
/* The same program with a deep copy of the state, aliasing within it kept. Hold the lock. */
tl_status tl_instance_copy(tl_instance *instance, tl_instance **out, tl_error *err);
/* Accepts NULL. */
void tl_instance_free(tl_instance *instance);

const tl_program *tl_instance_program(const tl_instance *instance);
/* The root object, borrowed. Hold the lock. */
tl_value tl_instance_state(const tl_instance *instance);

/* The state's lock. Hold it across a call of a method that `uses_state`, until the arguments and
 * the result are released, as the state may share their descriptors. If another thread has it and
 * the caller may not wait, it fails with TL_DECLINED. A watch can end the wait. It fails with
 * TL_ERR_RUNTIME if this thread holds the lock already. In a forked child it is free again. */
tl_status tl_instance_lock(tl_instance *instance, bool may_wait, tl_error *err);
void tl_instance_unlock(tl_instance *instance);

/* Runs a method on one borrowed value for each of its arguments. The caller owns `result`, which
 * may hold constants and parts of the state. `host` and `profiler` may be NULL. */
tl_status tl_instance_call(tl_instance *instance, int method, const tl_value *args,
                           const tl_host *host, const tl_profiler *profiler, tl_value *result,
                           tl_error *err);

/* Adds to a report (see tl_optimize_graph) what the method's regions have had to say in its calls
 * so far, under the names "declined" and "detour". */
void tl_print_remarks(tl_text *text, const tl_compiled_method *method);
void tl_print_bytecode(tl_text *text, const tl_compiled_method *method);
/* Every unsupported node of the method, one line for each operator and source line, with advice. */
void tl_print_unsupported(tl_text *text, const tl_compiled_method *method);

#endif
