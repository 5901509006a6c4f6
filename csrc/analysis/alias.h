/* Which variables of a graph may share memory, and what may happen to them.
 *
 * Every answer errs on the safe side. Arguments may alias each other, the state and earlier
 * results. A question about a container is also about all that it holds; numbers and strings alias
 * nothing, and constants are never written.
 *
 * The answers stay true while nodes are moved, removed or wrapped in regions, so a pass analyses
 * once. A variable made later gets the worst answers, unless it is a constant or a region's output.
 * Analysing takes linear time and a query constant time, unless it says otherwise. */
#ifndef TL_ANALYSIS_ALIAS_H
#define TL_ANALYSIS_ALIAS_H

#include "analysis/effects.h"

typedef struct tl_aliases tl_aliases;

tl_status tl_analyse_aliases(const tl_graph *graph, tl_aliases **out, tl_error *err);
/* Accepts NULL. */
void tl_aliases_free(tl_aliases *aliases);

/* Anywhere in the graph, through any alias. */
bool tl_may_be_written(const tl_aliases *aliases, const tl_var *var);
/* Whether the items of a list or dict may be added, removed or replaced; not what becomes of them.
 */
bool tl_may_be_rearranged(const tl_aliases *aliases, const tl_var *var);
/* Whether a write may change a tensor's sizes, strides or storage: t_, resize_, `out=`. */
bool tl_may_be_reshaped(const tl_aliases *aliases, const tl_var *var);
/* Whether the caller or the state may see it, or an alias of it. */
bool tl_may_escape(const tl_aliases *aliases, const tl_var *var);
/* Whether they may see it even after an error: not only by way of the result. */
bool tl_may_be_outside(const tl_aliases *aliases, const tl_var *var);
/* Whether `is`, or a dict with tensors for keys, may tell it from an equal value. */
bool tl_may_be_identified(const tl_aliases *aliases, const tl_var *var);
/* None of the above, so any equal value can stand for it. */
bool tl_is_plain_value(const tl_aliases *aliases, const tl_var *var);

/* Whether a call defines `var` as new memory that none of its inputs shares. Needs no analysis. */
bool tl_is_fresh(const tl_var *var);

/* The same, or `var` comes from such a variable through in-place calls; and it and each variable on
 * the way has one use, in the block that defines it. So its user is all that sees the memory. */
bool tl_is_sole_reference(const tl_var *var);

/* Whether it fills a storage of its own, so that a clone has the same strides and offset. */
bool tl_is_dense_tensor(const tl_aliases *aliases, const tl_var *tensor);

/* The rest look at the nodes in question and into their blocks. After some hundreds of nodes they
 * give the safe answer, so that no pass is quadratic. */

/* Asks `accept`, unless it is NULL, about each use of `var` and of all that may share memory with
 * it further on. False as well if one of those is stored in a container that exists already, or
 * leaves its block. */
typedef bool tl_use_test(void *data, const tl_node *user, int input);
bool tl_all_uses(const tl_var *var, tl_use_test *accept, void *data);
/* Whether anyone may tell this tensor from another view of the same elements. */
bool tl_may_be_told_apart(const tl_aliases *aliases, const tl_var *var);

bool tl_node_may_write(const tl_aliases *aliases, const tl_node *node, const tl_var *var);

/* By what may run after `first` and before `last`, which comes later in the same block or inside a
 * later node of it. Each loop around `last` alone counts as a whole. */
bool tl_may_be_written_between(const tl_aliases *aliases, const tl_var *var, const tl_node *first,
                               const tl_node *last);

/* Whether two nodes of one block can change places: neither uses an output of the other, or writes
 * what the other touches; they do not both print or draw; and no error moves past a print, or past
 * a write that the caller or the state could see. Two nodes that only may raise do commute: a run
 * then still raises, though perhaps the other's error. */
bool tl_nodes_commute(const tl_aliases *aliases, const tl_node *a, const tl_node *b);
/* Whether `node` commutes with every node after it and before `position`, in the same block. */
bool tl_can_move_down(const tl_aliases *aliases, const tl_node *node, const tl_node *position);

#endif
