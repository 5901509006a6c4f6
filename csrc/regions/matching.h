/* What the passes that match patterns share: following a value from one call to the next. */
#ifndef TL_REGIONS_MATCHING_H
#define TL_REGIONS_MATCHING_H

#include "analysis/alias.h"
#include "regions/packing.h"
#include "regions/region.h"

extern const tl_pass tl_pack_weights_pass;

/* May make a region of `node` and other nodes of its block. */
typedef tl_status tl_match_fn(tl_pass_context *context, const tl_aliases *aliases, tl_node *node);
/* Calls `match` for every call outside regions. */
tl_status tl_match_calls(tl_pass_context *context, tl_match_fn *match);

/* The call that alone uses the node's one output, if it is in the same block; otherwise NULL. */
tl_node *tl_sole_user(const tl_node *node);
/* The call that defines `var`, if it is in the plain form and has a sole user; otherwise NULL. */
tl_node *tl_private_producer(const tl_var *var);

/* If `node` adds a tensor to `var` and writes nothing else, that tensor; otherwise NULL. */
tl_var *tl_added_to(const tl_node *node, const tl_var *var);
/* The same for a factor or a divisor. */
tl_var *tl_factor_of(const tl_node *node, const tl_var *var, bool *divides);

/* Whether all of `nodes`, each feeding the next, can move down to the last of them. */
bool tl_can_gather(const tl_aliases *aliases, tl_node *const *nodes, int count);
/* The same for nodes in any order, which all lead to `last`, one of them. It puts them in the order
 * of their block. */
bool tl_can_gather_tree(const tl_aliases *aliases, tl_node **nodes, int count, const tl_node *last);
/* The recipe's slot for a variable that a step of the region reads; -1 for NULL. */
int tl_slot_of(const tl_node *region, const tl_recipe *recipe, const tl_var *var);

/* The tensor, if `value` is a matrix that can be packed and is not empty; otherwise NULL. */
const tl_tensor *tl_weight_matrix(tl_value value);

#endif
