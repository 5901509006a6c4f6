/* What makes a typed program ready to run. */
#ifndef TL_REGIONS_LOOP_TYPED_OPTIMIZE_H
#define TL_REGIONS_LOOP_TYPED_OPTIMIZE_H

#include "base/arena.h"
#include "regions/loop/typed/program.h"

/* Moves slots into registers, and removes copies and what nothing reads. A program runs only after
 * this. It sets the program's flags if it fails. */
void tl_typed_optimize(tl_typed_program *program, bool is_for_machine);

/* One of its steps, which needs the labels' positions and spoils them. False means no memory. */
bool tl_shorten_recurrences(tl_typed_program *program, tl_arena *arena);

/* If the operation at `position` jumps back, where to; otherwise -1. */
static inline int32_t tl_loop_closed_by(const tl_typed_program *program, int32_t position) {
    const tl_typed_op *op = &program->ops.at[position];
    bool jumps = op->opcode == TL_TYPED_JUMP || op->opcode == TL_TYPED_BRANCH;
    return jumps && program->label_positions[op->target] < position
               ? program->label_positions[op->target]
               : -1;
}

#endif
