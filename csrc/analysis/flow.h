/* Where references flow: the engine of the alias analysis, over one graph or a whole module.
 *
 * A place (a variable, a field, a value that exists already) has two cells: what it refers to, and
 * all that this holds at any depth. References flow one way along edges between cells, whatever the
 * order of the program; containers that may be the same share one cell for what they hold. Two
 * cells may alias if some origin reaches both. Solving takes linear time. */
#ifndef TL_ANALYSIS_FLOW_H
#define TL_ANALYSIS_FLOW_H

#include "analysis/effects.h"

/* What may happen to a value. */
enum tl_fate {
    TL_FATE_TENSOR_WRITTEN = 1 << 0,
    TL_FATE_RESHAPED = 1 << 1,
    TL_FATE_REBOUND = 1 << 2, /* given another's storage by set_, or giving it */
    TL_FATE_ITEMS_WRITTEN = 1 << 3,
    TL_FATE_FIELDS_WRITTEN = 1 << 4,
    TL_FATE_ESCAPES = 1 << 5,
    TL_FATE_IDENTIFIED = 1 << 6,
    TL_FATE_OUTSIDE = 1 << 7, /* escapes even if the run fails: it is in an argument or the state */
    TL_FATE_WRITTEN = TL_FATE_TENSOR_WRITTEN | TL_FATE_ITEMS_WRITTEN | TL_FATE_FIELDS_WRITTEN,
};

enum {
    TL_CONTAINER_TAGS =
        1 << TL_TAG_LIST | 1 << TL_TAG_TUPLE | 1 << TL_TAG_DICT | 1 << TL_TAG_OBJECT,
    /* The values that can change, or hold one that can. */
    TL_REFERENCE_TAGS = TL_CONTAINER_TAGS | 1 << TL_TAG_TENSOR,
};

typedef struct tl_place {
    int index;
    uint32_t tags, held_tags; /* within TL_REFERENCE_TAGS */
} tl_place;

/* Zero-initialise to start one. Once memory runs out building does nothing, and solving fails. */
typedef struct tl_flow {
    struct tl_flow_cell *cells;
    struct tl_flow_edge *edges;
    size_t cell_count, cell_capacity, edge_count, edge_capacity;
    bool failed;
} tl_flow;

void tl_flow_release(tl_flow *flow);

/* Returns the index of the first. A graph takes one for each of its variables. */
int tl_flow_add_places(tl_flow *flow, int count);
/* `first` is the index of the graph's first place. */
tl_place tl_place_of(int first, const tl_var *var);
/* A new place for all that comes from outside: it may be anything, holds itself, and escapes. */
tl_place tl_flow_add_outside(tl_flow *flow);

/* The place refers to a value that no other place gave it. */
void tl_flow_originate(tl_flow *flow, tl_place place);
/* `to` may be `from`, or a view of it. */
void tl_flow_pass(tl_flow *flow, tl_place from, tl_place to);
void tl_flow_put(tl_flow *flow, tl_place item, tl_place container);
/* What the node does, apart from the nodes in its blocks. An unsupported node does nothing, since
 * a method that keeps one never runs. */
void tl_flow_add_node(tl_flow *flow, int first, const tl_node *node);

tl_status tl_flow_solve(tl_flow *flow, tl_error *err);

/* After solving. The set of tl_fate of the place's own value, and that of what it holds. */
uint32_t tl_flow_fate(const tl_flow *flow, tl_place place);
uint32_t tl_flow_held_fate(const tl_flow *flow, tl_place place);
/* Whether the value of `a` (with `deep`, or one that it holds) may share memory with the value of
 * `b` or one that it holds. */
bool tl_flow_may_reach(const tl_flow *flow, tl_place a, bool deep, tl_place b);

/* Whether a call that writes the container in its input `i` may write the items themselves. */
bool tl_writes_through(const tl_node *node, int i);

#endif
