/* Writing a graph from top to bottom, for the front ends and the linker.
 *
 * The first failure sticks in `status`. From then on every function gives NULL, and all of them
 * accept NULL for a variable, a node or a type, so a run of calls needs one check at its end. */
#ifndef TL_FRONTEND_BUILDER_H
#define TL_FRONTEND_BUILDER_H

#include "ir/calls.h"
#include "ir/rewrite.h"
#include "ir/script.h"

typedef struct tl_builder {
    tl_script *script;
    tl_graph *graph;
    tl_block *block;         /* nodes go to its end */
    const tl_source *source; /* new nodes get it; may be NULL */
    int depth;               /* of `block` */
    tl_status status;
    tl_error *err;
} tl_builder;

/* At the end of the graph's body. */
static inline tl_builder tl_builder_for(tl_script *script, tl_graph *graph, tl_error *err) {
    return (tl_builder){.script = script, .graph = graph, .block = graph->body, .err = err};
}

/* Passes `pointer` on, and notes a lack of memory if it is NULL. */
void *tl_built(tl_builder *builder, void *pointer);
/* Notes `status` unless there was an earlier failure, and says whether all is still well. */
bool tl_builder_note(tl_builder *builder, tl_status status);
/* Sets the message too, unless there was an earlier failure. */
#define tl_builder_fail(builder, status_, ...)                                                     \
    ((void)((builder)->status == TL_OK &&                                                          \
            ((builder)->status = tl_fail((builder)->err, (status_), __VA_ARGS__))))

/* Constants. */

/* Any value, borrowed. One that holds tensors or objects could be written, so it goes among the
 * script's stored constants, and the folding of attributes decides whether it is a constant. `type`
 * is needed only for a container, an object or an enum. */
tl_var *tl_build_constant(tl_builder *builder, tl_value value, const tl_type *type);
tl_var *tl_build_none(tl_builder *builder);
tl_var *tl_build_bool(tl_builder *builder, bool b);
tl_var *tl_build_int(tl_builder *builder, int64_t i);
tl_var *tl_build_string(tl_builder *builder, const char *text);
/* A Python number in the place of a tensor: 0-d, and it promotes as a number does. */
tl_var *tl_build_wrapped_number(tl_builder *builder, tl_value number);
/* A value that is passed around but never read. */
tl_var *tl_build_undefined(tl_builder *builder, const tl_type *type);

/* Nodes. Those that give a node leave its outputs to tl_build_output. TL_VARS(a, b) spells the last
 * two arguments. */

tl_var *tl_build_output(tl_builder *builder, tl_node *node, const tl_type *type);
tl_node *tl_build_node(tl_builder *builder, tl_callee callee, tl_var *const *inputs, int count);
/* Adds to those that the node has. */
void tl_build_inputs(tl_builder *builder, tl_node *node, tl_var *const *inputs, int count);
/* A call of the operator with this schema of PyTorch's, or an unsupported node if we lack it. */
tl_node *tl_build_schema(tl_builder *builder, const char *schema, tl_var *const *inputs, int count);
/* A call of one of our rows, by its name in tl_find_callee. With NULL for `type` it has no result.
 */
tl_var *tl_build_call(tl_builder *builder, const char *name, const tl_type *type,
                      tl_var *const *inputs, int count);
#define TL_BUILD(builder, name, type, ...)                                                         \
    tl_build_call((builder), (name), (type), TL_VARS(__VA_ARGS__))
/* Copies its texts. With NULL for `advice`, the label decides it (frontend/advice.h). */
tl_node *tl_build_unsupported(tl_builder *builder, const char *label, const char *advice,
                              tl_var *const *inputs, int count);
/* One of ir/calls.h. With NULL for `type` it has no result. */
tl_var *tl_build_script_node(tl_builder *builder, tl_script_node kind, const tl_type *type,
                             tl_var *const *inputs, int count);
tl_var *tl_build_function_call(tl_builder *builder, const char *name, const tl_type *type,
                               tl_var *const *arguments, int count);
/* The first of the arguments is the object. */
tl_var *tl_build_method_call(tl_builder *builder, const char *class_name, const char *name,
                             const tl_type *type, tl_var *const *arguments, int count);
tl_var *tl_build_field_read(tl_builder *builder, tl_var *object, const char *name,
                            const tl_type *type);
void tl_build_field_write(tl_builder *builder, tl_var *object, const char *name, tl_var *value);
/* The types are in the script's arena. A tuple type with a count of -1 stands for every tuple. */
tl_var *tl_build_isinstance(tl_builder *builder, tl_var *value, const tl_type *const *types,
                            int count);

/* Control flow: make the node, then enter each of its blocks, fill it and leave it. */

/* `kind` is TL_NODE_IF or TL_NODE_LOOP, with the inputs that ir/graph.h gives it. */
tl_node *tl_build_control(tl_builder *builder, tl_node_kind kind, tl_var *const *inputs, int count);
/* Fails with TL_ERR_UNSUPPORTED beyond TL_MAX_BLOCK_DEPTH. */
void tl_enter_block(tl_builder *builder, tl_node *node, int which);
/* Of the block that is being written, which may be the body. */
tl_var *tl_build_parameter(tl_builder *builder, const tl_type *type);
void tl_build_results(tl_builder *builder, tl_var *const *results, int count);
/* Adds its results, and goes on at the end of the enclosing block. */
void tl_leave_block(tl_builder *builder, tl_var *const *results, int count);

/* Makes a free function the model: the script's root becomes an object with no fields, of a class
 * with the function's name, whose `forward` calls it. */
tl_status tl_make_root_for(tl_script *script, const tl_function *function, tl_error *err);

#endif
