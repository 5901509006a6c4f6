/* Writing the calls that a formula names, each with the overload that fits its operands. */
#ifndef TL_VM_AUTOGRAD_CALLS_H
#define TL_VM_AUTOGRAD_CALLS_H

#include "ir/graph.h"

/* The first failure stays in `status`. From then on nothing is written, and the functions give
 * NULL, which they also accept. */
typedef struct tl_writer {
    tl_graph *graph;
    const tl_source *source;
    tl_status status;
    tl_error *err;
} tl_writer;

/* Passes `pointer` on, and notes a lack of memory if it is NULL. */
void *tl_written(tl_writer *writer, void *pointer);

tl_var *tl_write_constant(tl_writer *writer, tl_value value);
tl_var *tl_write_parameter(tl_writer *writer, tl_value example);
/* An empty one is a list of ints. */
tl_var *tl_write_list(tl_writer *writer, tl_var *const *items, int count);
/* Gives the node, with an output for each item. */
tl_node *tl_write_unpacking(tl_writer *writer, tl_var *list, int count);

/* Result `index` of the operator with this name, "aten::mul". Arithmetic takes a number and a
 * tensor in either order, and on constant numbers it gives a constant. `favourite` is tried first,
 * and may be NULL. */
tl_var *tl_write_call(tl_writer *writer, const char *name, const tl_operator *favourite, int index,
                      tl_var *const *operands, int count);
#define TL_WRITE(writer, name, ...)                                                                \
    tl_write_call((writer), (name), NULL, 0, (tl_var *const[]){__VA_ARGS__},                       \
                  (int)(sizeof((tl_var *[]){__VA_ARGS__}) / sizeof(tl_var *)))

#endif
