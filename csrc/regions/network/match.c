/* Finds the stretches of a graph that can run as a channels-last network.
 *
 * A stretch starts at a convolution with constant weights, and takes in every layer that follows
 * from it, until a node that is no layer needs one of its results or has an effect. Its layers
 * write nothing but their own results, so they can all wait for the last. */
#include "analysis/effects.h"
#include "analysis/operator_facts.h"
#include "base/alloc.h"
#include "regions/explaining.h"
#include "regions/network/layers.h"
#include "regions/region.h"
#include "regions/stand_ins.h"

enum { MOST_NODES = 4096 };

typedef struct node_stretch {
    tl_pass_context *context;
    tl_node **nodes;
    int count;
    int kept;  /* the nodes after these are elementwise calls, which are better left to be fused */
    int *tags; /* by node id: the number of the last stretch that took it */
    int tag_count, tag;
} node_stretch;

static bool holds(const node_stretch *stretch, const tl_node *node) {
    return node && node->id < stretch->tag_count && stretch->tags[node->id] == stretch->tag;
}

static bool reads_from(const node_stretch *stretch, const tl_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (holds(stretch, tl_input(node, i)->producer)) return true;
    return false;
}

static bool depends_on(const node_stretch *stretch, const tl_node *node) {
    for (int b = 0; b < node->block_count; b++) {
        TL_EACH_NODE(inner, node->blocks[b]) {
            if (reads_from(stretch, inner)) return true;
        }
    }
    return reads_from(stretch, node);
}

static bool is_numeric(const tl_type *type) {
    if (type->kind == TL_TYPE_LIST) type = type->items[0];
    return type->kind == TL_TYPE_INT || type->kind == TL_TYPE_BOOL || type->kind == TL_TYPE_FLOAT;
}

/* Whether it works out numbers, or new lists of them, from shapes and other numbers. */
static bool is_shape_arithmetic(const tl_node *node) {
    if (node->kind != TL_NODE_CALL || !tl_node_is_pure(node) || node->output_count == 0)
        return false;
    if (tl_asks_for_shape(node)) return true;
    for (int i = 0; i < node->input_count; i++)
        if (!is_numeric(tl_input(node, i)->type) &&
            !tl_is_constant_of(tl_input(node, i), TL_TAG_NONE))
            return false;
    for (int i = 0; i < node->output_count; i++) {
        const tl_type *type = node->outputs[i]->type;
        if (!is_numeric(type)) return false;
        if (type->kind == TL_TYPE_LIST && !TL_CALLS(node, "prim::ListConstruct", "aten::slice.t"))
            return false;
    }
    return true;
}

/* Whether it makes a list for the next node alone, which concatenates it. */
static bool lists_parts(const tl_node *node) {
    tl_layer_kind kind;
    return TL_CALLS(node, "prim::ListConstruct") && node->outputs[0]->use_count == 1 &&
           node->outputs[0]->uses->user == node->next && tl_layer_kind_of(node->next, &kind) &&
           kind == TL_LAYER_CONCATENATION;
}

/* A layer in place can make a new image instead, if nothing sees the old one afterwards. */
static bool overwrites_unseen(const node_stretch *stretch, const tl_node *node) {
    const tl_var *destination = tl_input(node, 0);
    for (const tl_use *use = destination->uses; use; use = use->next) {
        const tl_node *user = use->user;
        while (user && user->block != node->block) user = user->block->owner;
        if (user != node && !holds(stretch, user)) return false;
    }
    return holds(stretch, destination->producer);
}

static void take(node_stretch *stretch, tl_node *node, bool is_worth_keeping) {
    stretch->tags[node->id] = stretch->tag;
    stretch->nodes[stretch->count++] = node;
    if (is_worth_keeping) stretch->kept = stretch->count;
}

/* Takes the node, or passes over it. False if the stretch must end before it. */
static bool extend(node_stretch *stretch, tl_node *node) {
    tl_layer_kind kind;
    bool is_layer = tl_layer_kind_of(node, &kind);
    if (stretch->count >= MOST_NODES - 1 && !(is_layer && kind == TL_LAYER_CONCATENATION))
        return false;
    if (is_layer && (kind == TL_LAYER_CONVOLUTION || reads_from(stretch, node))) {
        if (node->callee.form == TL_FORM_IN_PLACE && !overwrites_unseen(stretch, node))
            return false;
        take(stretch, node, kind != TL_LAYER_CALL || !tl_node_has_flag(node, TL_ELEMENTWISE));
        return true;
    }
    if (reads_from(stretch, node) &&
        (tl_is_check(node) || is_shape_arithmetic(node) || lists_parts(node))) {
        take(stretch, node, false);
        return true;
    }
    return node->kind != TL_NODE_YIELD && !depends_on(stretch, node) &&
           (tl_node_is_pure(node) || tl_is_check(node));
}

/* `*node` starts a stretch, and becomes its region. */
static tl_status make_network(node_stretch *stretch, tl_node **node) {
    stretch->tag++;
    stretch->count = 0;
    for (tl_node *next = *node; extend(stretch, next);) next = next->next;
    const tl_recipe *recipe;
    TL_TRY(tl_make_region(stretch->context, stretch->nodes, stretch->kept, TL_NETWORK_OPERATOR,
                          node, &recipe));
    const tl_network *network = tl_build_network(stretch->context, stretch->nodes, recipe);
    if (!network) return tl_fail_memory(stretch->context->err);
    (*node)->payload = network;
    tl_pass_note(stretch->context, stretch->nodes[0], "%d operators run as %d channels-last layers",
                 stretch->kept, network->layer_count);
    return TL_OK;
}

static tl_status visit_block(node_stretch *stretch, tl_block *block) {
    for (tl_node *node = block->first; node; node = node->next) {
        tl_layer_kind kind;
        if (tl_layer_kind_of(node, &kind) && kind == TL_LAYER_CONVOLUTION)
            TL_TRY(make_network(stretch, &node));
    }
    for (tl_node *node = block->first; node; node = node->next)
        for (int b = 0; node->kind != TL_NODE_REGION && b < node->block_count; b++)
            TL_TRY(visit_block(stretch, node->blocks[b]));
    return TL_OK;
}

static tl_status find_networks(tl_pass_context *context) {
    node_stretch stretch = {.context = context,
                            .nodes = tl_malloc(MOST_NODES * sizeof(tl_node *)),
                            .tags = tl_calloc((size_t)context->graph->node_count, sizeof(int)),
                            .tag_count = context->graph->node_count};
    tl_status status = stretch.nodes && stretch.tags ? visit_block(&stretch, context->graph->body)
                                                     : tl_fail_memory(context->err);
    tl_free(stretch.nodes);
    tl_free(stretch.tags);
    return status;
}

static bool is_convolution(const tl_node *call) { return tl_role_of(call) == TL_ROLE_CONVOLUTION; }

static tl_status form_networks(tl_pass_context *context) {
    return tl_match_with_stand_ins(context, is_convolution, find_networks);
}

/* A pass of its own so that it can be switched off: it rounds differently, by an amount that
 * depends on the largest inputs nearby. */
static tl_status allow_winograd(tl_pass_context *context) {
    TL_EACH_NODE(node, context->graph->body) {
        if (node->kind == TL_NODE_REGION &&
            node->callee.op == tl_callee_named(TL_NETWORK_OPERATOR).op)
            ((tl_network *)node->payload)->allows_winograd = true;
    }
    return TL_OK;
}

static const tl_pass *const passes[] = {
    &(const tl_pass){"convolutional_networks", form_networks},
    &(const tl_pass){"winograd", allow_winograd},
    NULL,
};
const tl_region_kind tl_network_regions = {.passes = passes, .explain = tl_explain_convolution};
