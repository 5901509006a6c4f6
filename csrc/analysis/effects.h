/* What a node does besides defining its outputs. These read the operator table in the light of the
 * node's constant inputs, so prefer them to a row's flags: batch_norm and dropout with a constant
 * `training=False` neither write nor draw. */
#ifndef TL_ANALYSIS_EFFECTS_H
#define TL_ANALYSIS_EFFECTS_H

#include "analysis/operator_facts.h"

enum tl_effect {
    TL_EFFECT_WRITES = 1 << 0,  /* a tensor, a list, a dict or an object */
    TL_EFFECT_VISIBLE = 1 << 1, /* print, warn, the script's raise; whatever is unsupported */
    TL_EFFECT_RANDOM = 1 << 2,
    TL_EFFECT_MAY_RAISE = 1 << 3,
};

/* A set of tl_effect, for the node and all that its blocks hold. */
uint32_t tl_node_effects(const tl_node *node);
/* The same without what its blocks hold. */
uint32_t tl_own_effects(const tl_node *node);
/* No effect, but that it may raise. */
static inline bool tl_node_is_pure(const tl_node *node) {
    return (tl_node_effects(node) & ~(uint32_t)TL_EFFECT_MAY_RAISE) == 0;
}

/* Whether the node is a call that may write its input `i`. */
bool tl_node_writes(const tl_node *node, int i);
/* Whether it is a call, and its row has any of these tl_op_flag. */
static inline bool tl_node_has_flag(const tl_node *node, uint32_t flags) {
    return node->kind == TL_NODE_CALL && (node->callee.op->row->flags & flags) != 0;
}
/* Whether it is a call that may change the sizes, strides or storage of what it writes. */
bool tl_node_reshapes(const tl_node *node);
/* Whether it is a call that takes input `i` for its metadata alone, as type_as takes `other`. */
bool tl_is_template_input(const tl_node *node, int i);
/* Whether an output of a call may be its input `i` or a view of it, or hold or be held by it. */
bool tl_output_may_share(const tl_node *node, int output, int i);

/* Whether it is a call that writes its first input, a tensor, and gives it back as its one output.
 */
bool tl_returns_destination(const tl_node *node);

/* The script's raise, or an If whose blocks both raise. */
bool tl_node_raises(const tl_node *node);
/* Whether the block ends in such a node. */
bool tl_block_raises(const tl_block *block);

#endif
