/* Where references flow: the engine of the alias analysis, over one graph or a whole module.
 *
 *   a = torch.zeros(3)     a is an origin: it refers to something new
 *   b = a[1:]              an edge from a to b
 *   rows = [b]             an edge from b to what rows holds
 *   rows[0].add_(1)        an edge from there to the item, which gets the fate "written"
 *
 * A place is a variable, a field, or a value that exists already. It has two cells: one for what it
 * refers to, and one for all that this holds, at any depth. An edge says that a reference may flow
 * from one cell to another, whatever the order of the program.
 *
 * Solving carries each fate back along the edges to the origins, and then forward to everything
 * that those reach. Above, that finds a, b and the contents of rows written. It also carries the
 * origins forward, and two cells may alias if one origin reaches both. All of it takes linear time.
 */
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
    /* The sets of `1 << tag` that its value, and what that holds, may have; within
     * TL_REFERENCE_TAGS. A place with no tags, such as an int's, takes no part. */
    uint32_t tags, held_tags;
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
/* The same for what it holds. */
void tl_flow_originate_held(tl_flow *flow, tl_place place);
/* Adds sets of tl_fate to its value and to what that holds, as far as they can befall those. */
void tl_flow_mark(tl_flow *flow, tl_place place, uint32_t fate, uint32_t held_fate);
/* `to` may be `from`, or a view of it. */
void tl_flow_pass(tl_flow *flow, tl_place from, tl_place to);
/* The item may be stored in the container, or read from it. */
void tl_flow_put(tl_flow *flow, tl_place item, tl_place container);
void tl_flow_take(tl_flow *flow, tl_place container, tl_place item);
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
