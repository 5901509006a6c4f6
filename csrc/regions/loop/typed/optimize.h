/* What makes a typed program ready to run. */
#ifndef TL_REGIONS_LOOP_TYPED_OPTIMIZE_H
#define TL_REGIONS_LOOP_TYPED_OPTIMIZE_H

#include "base/arena.h"
#include "regions/loop/typed/program.h"

/* Moves slots into registers and work out of loops, and removes what is repeated or never read. A
 * program runs only after this. It sets the program's flags if it fails. */
void tl_typed_optimize(tl_typed_program *program, bool is_for_machine);

/* Some of its steps. They need the labels' positions, which all but the first spoil. False means no
 * memory. */
bool tl_reuse_values(tl_typed_program *program, tl_arena *arena);
bool tl_move_out_of_loops(tl_typed_program *program, tl_arena *arena);
bool tl_check_ranges_ahead(tl_typed_program *program, tl_arena *arena);
bool tl_shorten_recurrences(tl_typed_program *program, tl_arena *arena);

/* If the operation at `position` jumps back, where to; otherwise -1. */
static inline int32_t tl_loop_closed_by(const tl_typed_program *program, int32_t position) {
    const tl_typed_op *op = &program->ops.at[position];
    bool jumps = op->opcode == TL_TYPED_JUMP || op->opcode == TL_TYPED_BRANCH;
    return jumps && program->label_positions[op->target] < position
               ? program->label_positions[op->target]
               : -1;
}

/* Leaves the program with no operations, for a step that puts them anew. The caller frees these. */
static inline tl_typed_op *tl_take_ops(tl_typed_program *program) {
    tl_typed_op *ops = program->ops.at;
    program->ops.at = NULL;
    program->ops.capacity = program->ops.count = 0;
    return ops;
}

/* By position: where the loop that starts there ends, or 0. NULL means no memory. */
static inline int32_t *tl_find_loop_ends(const tl_typed_program *program, tl_arena *arena) {
    int32_t *ends = TL_ARENA_NEW(arena, int32_t, program->ops.count);
    for (int32_t at = 0; ends && at < program->ops.count; at++)
        if (tl_loop_closed_by(program, at) >= 0) ends[tl_loop_closed_by(program, at)] = at;
    return ends;
}

/* By register: how many operations assign it. A single assignment comes before all uses on every
 * path. NULL means no memory. */
static inline int32_t *tl_count_assignments(const tl_typed_program *program, tl_arena *arena) {
    int32_t *counts = TL_ARENA_NEW(arena, int32_t, program->registers.count);
    for (int32_t at = 0; counts && at < program->ops.count; at++)
        if (program->ops.at[at].out) counts[program->ops.at[at].out]++;
    return counts;
}

/* Of a load, a store or a call: the slot that it alone touches, or 0 for all other memory. */
static inline int32_t tl_memory_of(const tl_typed_program *program, const tl_typed_op *op) {
    return program->slots.at[op->target].is_exposed ? 0 : op->target;
}

#endif
