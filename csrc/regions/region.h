/* Turning a run of nodes into a region, for the passes that fuse. */
#ifndef TL_REGIONS_REGION_H
#define TL_REGIONS_REGION_H

#include "ir/pass.h"
#include "regions/recipe.h"

/* Whether the node is an If with no outputs that raises in one branch and does nothing in the
 * other. A region may hold such checks, and declines when one would fail. */
bool tl_is_check(const tl_node *node);

/* Moves `nodes`, calls and checks of one block in their order, into a new region that stands where
 * the last of them stood. The caller has made sure that they can move past the other nodes in
 * between, and that none of those uses their outputs.
 *
 * The region's inputs are the variables from outside that the steps read, constants apart. Its
 * outputs are the variables that are used after it, in order of definition. `recipe` describes it
 * with one step for each node, and lives in the graph's arena. The region calls the planned
 * operator `operator_name` ("tl::name", with the schema "tl::name(...) -> ..."); the caller sets
 * its payload. */
tl_status tl_make_region(tl_pass_context *context, tl_node *const *nodes, int count,
                         const char *operator_name, tl_node **region, const tl_recipe **recipe);

#endif
