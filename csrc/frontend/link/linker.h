/* The inside of the linker, shared by its files. Failures stick in the builder, as ever. */
#ifndef TL_FRONTEND_LINK_LINKER_H
#define TL_FRONTEND_LINK_LINKER_H

#include "frontend/builder.h"
#include "frontend/link/link.h"

/* An object in the tree under the root, which a variable is known to hold. */
typedef struct tl_submodule {
    const tl_object *object;
    const tl_class *class;
    const char *path; /* "layer1.0"; NULL for the root */
    bool is_fixed;    /* no method puts another object in its place, or in that of an ancestor */
    tl_map children;  /* by name */
} tl_submodule;

/* What the linker knows of a variable that it has made. At most one member is set. */
typedef struct tl_known {
    tl_submodule *submodule;
    struct tl_pick *pick;  /* it was picked from a container at run time */
    tl_map *erased_fields; /* its object was never made: the variables stored in it, by field */
} tl_known;

/* One expansion of a function. */
typedef struct tl_expansion {
    const tl_function *function;
    const char *scope;       /* the path of the submodule whose code this is; may be NULL */
    const tl_source *caller; /* the line in the model's own code that led here; may be NULL */
    tl_var **copies;         /* for each variable of the function's graph, the one made for it */
    int depth;
    const struct tl_expansion *outer;
} tl_expansion;

typedef struct tl_linker {
    tl_script *script;
    tl_module *module; /* all that outlives linking is allocated in its arena */
    tl_arena scratch;
    tl_submodule root;       /* all zeros for a lone function */
    tl_map reassigned_names; /* of the fields that some function sets to an object */
    tl_map refused_fields;   /* tl_refusal by a class's name, a NUL and a field's name */
    tl_map searched;     /* tl_refusal by address, so that a shared container is searched once */
    tl_map sources;      /* those made so far, so that nodes share them */
    tl_map listed_enums; /* those whose members the module has */
    int64_t work;        /* counts towards TL_MAX_LINKED_NODES */
    bool uses_training_mode;

    /* Of the method that is being written. */
    tl_builder builder;
    tl_var *root_var;
    tl_map known;         /* tl_known by a variable's id */
    tl_map constant_vars; /* so that equal constants are one variable */
    const tl_expansion *expansion;
    const struct tl_open_with *open_withs; /* innermost first */
} tl_linker;

/* A node of a function on its way into the method. */
typedef struct tl_linked_node {
    const tl_node *original;
    tl_var **inputs;  /* the variables made for its inputs */
    tl_var **outputs; /* for a handler to fill in */
} tl_linked_node;

/* Each handler writes what stands for a node, or returns false to have it copied as it is. */
typedef bool tl_link_handler(tl_linker *linker, const tl_linked_node *node);
tl_link_handler tl_link_objects, tl_link_calls, tl_link_withs, tl_link_awaits, tl_link_operators;

static inline bool tl_linker_failed(const tl_linker *linker) {
    return linker->builder.status != TL_OK;
}
/* Zeroed memory that lasts as long as the linker. */
#define TL_LINKER_NEW(linker, type, count)                                                         \
    ((type *)tl_built(&(linker)->builder, TL_ARENA_NEW(&(linker)->scratch, type, (count))))

/* expand.c */

/* Writes the nodes of a function, and gives its result. */
tl_var *tl_expand(tl_linker *linker, const tl_function *function, const char *scope,
                  tl_var *const *arguments, int count);
/* Writes a call of another operator, or an unsupported node, with the node's inputs and outputs. */
void tl_link_as_call(tl_linker *linker, const tl_linked_node *node, tl_callee callee);
void tl_link_as_unsupported(tl_linker *linker, const tl_linked_node *node, const char *label,
                            const char *advice);
/* The text of an input that must be a constant string; "" after a failure. */
const char *tl_name_input(tl_linker *linker, const tl_linked_node *node, int i);
static inline const tl_type *tl_output_type(const tl_linked_node *node) {
    return node->original->outputs[0]->type;
}

/* branches.c: what is decided at run time. */

/* `if (condition) {`, which tl_end_when closes. Its result is `otherwise` where the condition
 * fails, and with NULL for `type` it has none. */
tl_node *tl_begin_when(tl_linker *linker, tl_var *condition);
tl_var *tl_end_when(tl_linker *linker, tl_node *when, const tl_type *type, tl_var *result,
                    tl_var *otherwise);
/* Either of two conditions; `earlier` may be NULL for none. */
tl_var *tl_either(tl_linker *linker, tl_var *earlier, tl_var *condition);
tl_var *tl_unless_none(tl_linker *linker, tl_var *value, tl_var *otherwise, const tl_type *type);
/* `if (not condition) {`; NULL stands for a condition that never holds. */
tl_node *tl_begin_unless(tl_linker *linker, tl_var *condition);
/* Raises UnsupportedError when it is reached. The message is the three parts in a row. */
void tl_link_refusal(tl_linker *linker, const char *before, const char *name, const char *after);

/* objects.c */

/* All zeros if nothing is known. */
tl_known tl_known_of(const tl_linker *linker, const tl_var *var);
void tl_set_known(tl_linker *linker, const tl_var *var, tl_known known);
/* Reads a field of an object of this class, and keeps track of submodules. */
tl_var *tl_link_field_read(tl_linker *linker, tl_var *object, const char *class_name,
                           const char *name, const tl_type *type);
bool tl_is_native_class(const char *name);
bool tl_is_training(const tl_submodule *submodule);
const char *tl_short_class_name(const char *name);
/* Fills `reassigned_names`. */
void tl_find_reassigned_names(tl_linker *linker);
/* Calls `visit` for every node of every function and method. */
void tl_visit_script(tl_linker *linker,
                     void (*visit)(tl_linker *linker, const tl_function *function,
                                   const tl_node *node, void *data),
                     void *data);

/* calls.c */

/* The first of the arguments is the object, of exactly this class. */
tl_var *tl_link_method_call(tl_linker *linker, const char *class_name, const char *name,
                            tl_var *const *arguments, int count);
/* Whether expanding this would never end. */
bool tl_is_expanding(const tl_linker *linker, const tl_function *function, const char *scope);

/* withs.c */

/* Whether objects of the class are never made: no_grad, autocast and the like. */
bool tl_is_erased_class(const char *name);

/* refusals.c */

typedef struct tl_refusal {
    const char *label, *advice;
} tl_refusal;
/* Finds the refused values in the objects under `value`, and takes their fields away. Gives the one
 * that `value` is or holds outside of objects, or NULL. */
const tl_refusal *tl_find_refusals(tl_linker *linker, tl_value value);
/* NULL unless that field of some object of the class held a refused value. */
const tl_refusal *tl_field_refusal(tl_linker *linker, const char *class_name, const char *name);

/* methods.c */

/* Adds the root's chosen methods to the module, and `__call__` if there are hooks. */
void tl_link_root_methods(tl_linker *linker, const tl_link_options *options);
/* Adds one method that takes all of the function's arguments. */
void tl_link_lone_function(tl_linker *linker, const tl_function *function);

/* hooks.c */

/* Writes what calling the root does: its hooks around `forward`. Gives the result and its type. */
tl_var *tl_link_hooked_call(tl_linker *linker, const tl_function *forward, tl_var **arguments,
                            const tl_type **result_type);

#endif
