/* Compiled loops, as the VM sees them. docs/loops.md explains how they work.
 *
 * A unit is a loop, or the body of a method without loops. Its plain subgraph is its bytecode,
 * which asks tl_run_unit at the start of every trip. Once the unit is compiled, that call runs the
 * remaining trips, or stops before some node and leaves the VM's registers just as the bytecode
 * would have had them there. */
#ifndef TL_REGIONS_LOOP_LOOP_H
#define TL_REGIONS_LOOP_LOOP_H

#include "analysis/liveness.h"
#include "dispatch/exec.h"

/* Where the bytecode keeps what belongs to a node. */
typedef struct tl_node_home {
    int32_t site;           /* of a call or a region, if it has one; otherwise -1 */
    int32_t limit_register; /* of a loop: it holds the most trips */
} tl_node_home;

/* What all calls of a method share. */
typedef struct tl_unit_table {
    const tl_graph *graph;
    tl_liveness liveness;
    int32_t *registers;        /* by variable id */
    const tl_node_home *homes; /* by node id */
    const tl_block **bodies;   /* by unit */
    int count;
    /* By node id: what became of it, or NULL. Static strings, which any thread may replace. */
    const char **notes;
} tl_unit_table;

static inline const char *tl_note_of(const tl_unit_table *table, const tl_node *node) {
    return __atomic_load_n(&table->notes[node->id], __ATOMIC_RELAXED);
}
static inline void tl_set_note(const tl_unit_table *table, const tl_node *node, const char *note) {
    __atomic_store_n(&table->notes[node->id], note, __ATOMIC_RELAXED);
}
/* The node whose note is about the unit as a whole. */
static inline const tl_node *tl_node_of_unit(const tl_block *body) {
    return body->owner ? body->owner : body->yield;
}

/* What a unit needs of the VM's frame. `exec` is how the functions find that frame. */
typedef struct tl_unit_host {
    tl_exec *exec;
    tl_value *registers;
    tl_site *(*site)(tl_exec *exec, int32_t index);
    /* Adds the node's name and source line to the message, and gives the status to fail with. */
    tl_status (*fail_at)(tl_exec *exec, const tl_node *node, const tl_value *args,
                         tl_status status);
} tl_unit_host;

/* What one frame has learnt and compiled. Zero-initialise, then set the first group. */
typedef struct tl_units {
    const tl_unit_table *table;
    tl_unit_host host;

    /* While this is set, the VM shows tl_watch_call every call that succeeds. It clears it when the
     * method ends. */
    const tl_block *watched;
    struct tl_unit *units;
    struct tl_observations *observations;
} tl_units;

/* Whether the pass has made a unit of this block. */
static inline bool tl_is_unit(const tl_graph *graph, const tl_block *block) {
    return block == graph->body ? graph->compiles_body
                                : graph->compiles_loops && block->owner->kind == TL_NODE_LOOP;
}

/* Gives TL_DECLINED if the bytecode is to run this trip. Otherwise `*next` is the node that it goes
 * on with, or NULL if the loop has ended and its outputs are in their registers. */
tl_status tl_run_unit(tl_units *units, int index, const tl_node **next);
void tl_watch_call(tl_units *units, const tl_node *node, const tl_value *args,
                   const tl_value *results);
void tl_units_release(tl_units *units);

/* Adds lines like those of tl_pass_note, which say what has become of each unit so far. */
void tl_explain_units(const tl_unit_table *table, tl_text *report);

/* How many trips run as bytecode first. Tests lower it, while no program runs. */
extern int tl_warm_up_trips;

#endif
