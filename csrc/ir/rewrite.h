/* Editing a graph from a pass. When memory runs out these note it in the context and give NULL or
 * false; they accept NULL for a variable and then do the same, so a rewrite is one expression. */
#ifndef TL_IR_REWRITE_H
#define TL_IR_REWRITE_H

#include "ir/pass.h"

/* Passes `pointer` on, and notes a lack of memory if it is NULL. */
void *tl_allocated(tl_pass_context *context, void *pointer);

/* `type` is needed only for a container or an object. */
tl_var *tl_new_constant(tl_pass_context *context, tl_value value, const tl_type *type);
static inline tl_var *tl_new_int(tl_pass_context *context, int64_t i) {
    return tl_new_constant(context, tl_int(i), NULL);
}
static inline tl_var *tl_new_bool(tl_pass_context *context, bool b) {
    return tl_new_constant(context, tl_bool(b), NULL);
}

/* Inserts a call of the operator with this full name (see tl_callee_named) before `position`, whose
 * source it takes, and returns its one output. */
tl_var *tl_new_call(tl_pass_context *context, tl_node *position, const char *name,
                    const tl_type *type, tl_var *const *inputs, int input_count);
#define TL_VARS(...)                                                                               \
    (tl_var *const[]){__VA_ARGS__}, (int)(sizeof((tl_var *[]){__VA_ARGS__}) / sizeof(tl_var *))
#define TL_NEW_CALL(context, position, name, type, ...)                                            \
    tl_new_call((context), (position), (name), (type), TL_VARS(__VA_ARGS__))
bool tl_append_input(tl_pass_context *context, tl_node *node, tl_var *input);

/* Each of these counts as a change, and returns whether it made one. */

bool tl_replace_var(tl_pass_context *context, tl_var *old, tl_var *replacement);
/* Removes a node with one output, whose uses go to `replacement`. */
bool tl_replace_node(tl_pass_context *context, tl_node *node, tl_var *replacement);
bool tl_drop_node(tl_pass_context *context, tl_node *node);
/* Makes a call one of another operator, with other inputs. It keeps its outputs, and so all that an
 * analysis knows of them. */
bool tl_retarget(tl_pass_context *context, tl_node *node, const char *name, tl_var *const *inputs,
                 int input_count);
#define TL_RETARGET(context, node, name, ...)                                                      \
    tl_retarget((context), (node), (name), TL_VARS(__VA_ARGS__))

/* Moves all of a block but its yield. */
void tl_move_block_before(tl_block *block, tl_node *position);
/* Whether a variable that the block's nodes can see is its parameter or an output of one of them.
 */
static inline bool tl_is_defined_in(const tl_var *var, const tl_block *block) {
    return var->owner == block || (var->producer && var->producer->block == block);
}

/* Adds bytes that are the same just for equal layouts, to the key of a table. */
void tl_append_layout(tl_text *key, const tl_layout *layout);

/* Whether the two are one variable, or equal constants; only `is` can tell those apart. */
bool tl_same_var(const tl_var *a, const tl_var *b);
/* The same for any two that tl_same_var accepts. */
uint64_t tl_hash_var(const tl_var *var);

#endif
