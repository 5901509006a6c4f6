/* The interface that every kind of region has. docs/regions.md explains it with examples.
 *
 * A region is a node that stands for several others, which it keeps as its plain subgraph, and that
 * does their work in a faster way. Each kind has a folder here, and five duties.
 *
 *   match    When compiling, its passes find the nodes and hand them to tl_make_region.
 *   plan     For arguments of new dtypes, shapes or strides, its operator works out how to compute.
 *   run      On every call, its operator computes.
 *   decline  Planning or running may end in tl_decline, as long as nothing has been written. The VM
 *            then runs the plain subgraph, which also raises any error with its source line.
 *   explain  It says why it left a call alone, and what the user can change. At run time, a
 *            reason for declining or a tl_note_detour does the same. */
#ifndef TL_REGIONS_REGION_H
#define TL_REGIONS_REGION_H

#include "ir/pass.h"
#include "regions/recipe.h"

/* Matching and explaining. regions/kinds.c lists the kinds. */

typedef struct tl_region_kind {
    const tl_pass *const *passes; /* in the order that they run; the list ends with NULL */
    /* Optional. Sees each call that is outside regions once the passes have run, and may add a line
     * to the report with tl_pass_note. See regions/explaining.h. */
    void (*explain)(tl_pass_context *context, const tl_node *call);
} tl_region_kind;

extern const tl_region_kind tl_network_regions, tl_attention_regions, tl_product_regions,
    tl_rms_norm_regions, tl_rotary_regions, tl_elementwise_regions, tl_loop_regions;

/* Whether the node is an If with no outputs that raises in one branch and does nothing in the
 * other. A region may hold such checks, and declines when one would fail. */
bool tl_is_check(const tl_node *node);

/* Moves `nodes`, calls and checks of one block in their order, into a new region that stands where
 * the last of them stood. The caller has made sure that they can move past the other nodes in
 * between, and that none of those uses their outputs.
 *
 * The region's inputs are the variables from outside that the steps read, constants apart. Its
 * outputs are the variables that are used after it, in order of definition. `recipe` describes it
 * with one step for each node, and lives in the graph's arena. The region calls the operator
 * `operator_name`, which has a TL_REGION_ROW; the caller sets its payload. */
tl_status tl_make_region(tl_pass_context *context, tl_node *const *nodes, int count,
                         const char *operator_name, tl_node **region, const tl_recipe **recipe);

/* Planning, running and declining. */

/* The `data` of a region's row. */
typedef struct tl_region_operator {
    /* As for any planned operator, and call->payload is never NULL. An error that it raises counts
     * as declining, since the plain subgraph raises it better. */
    tl_op_fn *plan;
    /* Optional: the node of the plain subgraph that does most of the work. See tl_main_node. */
    const tl_node *(*main_node)(const tl_node *region);
} tl_region_operator;

/* {TL_REGION_ROW("tl::name", TL_PURE, run, .plan = plan)}. */
#define TL_REGION_ROW(name, flags, run, ...)                                                       \
    TL_PLANNED(name "(...) -> ...", flags, tl_plan_region, run),                                   \
        .data = (&(const tl_region_operator){__VA_ARGS__})

/* The plan function of every such row. */
tl_status tl_plan_region(tl_call *call);

/* The node that a profile charges the region's time to. Unless the region's operator chooses, it is
 * the first one that touches elements. */
const tl_node *tl_main_node(const tl_node *region);

#endif
