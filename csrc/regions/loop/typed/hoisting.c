/* Moves what is the same in every trip of a loop to just before that loop, from the inner loops
 * outwards. */
#include <string.h>

#include "regions/loop/typed/optimize.h"

typedef struct hoisting {
    tl_typed_program *program;
    const int32_t *assignments;
    int32_t
        *changing_loop; /* by register: the end of the latest loop that was found to assign it */
    tl_typed_op *staying;
} hoisting;

/* Whether it may run where the program would have passed it by. */
static bool is_harmless(const hoisting *state, const tl_typed_op *op) {
    bool may_trap = op->opcode == TL_TYPED_DIV && op->type == TL_REG_INT;
    return op->opcode < TL_TYPED_LOAD && !may_trap && state->assignments[op->out] == 1;
}

static void hoist_from(const hoisting *state, int32_t start, int32_t end) {
    tl_typed_op *ops = state->program->ops.at;
    int32_t *changing = state->changing_loop, exit = (int32_t)ops[start].number;
    for (int32_t at = start; at <= end; at++)
        if (ops[at].out) changing[ops[at].out] = end;
    int32_t next = start, staying_count = 0, branches_until = 0;
    for (int32_t at = start; at <= end; at++) {
        tl_typed_op op = ops[at];
        if (op.opcode == TL_TYPED_JUMP || op.opcode == TL_TYPED_BRANCH)
            branches_until = TL_MAX(branches_until, state->program->label_positions[op.target]);
        /* A branch may be there just to keep a check from failing. */
        bool is_sure_check = op.opcode == TL_TYPED_LEAVE_IF && exit && at > branches_until;
        bool is_invariant = changing[op.a] != end && changing[op.b] != end && changing[op.c] != end;
        if (!is_invariant || op.is_rare || !(is_sure_check || is_harmless(state, &op))) {
            state->staying[staying_count++] = op;
            continue;
        }
        if (is_sure_check) op.target = exit;
        changing[op.out] = 0;
        ops[next++] = op;
    }
    memcpy(ops + next, state->staying, (size_t)staying_count * sizeof *ops);
}

bool tl_move_out_of_loops(tl_typed_program *program, tl_arena *arena) {
    const int32_t *ends = tl_find_loop_ends(program, arena);
    hoisting state = {program, tl_count_assignments(program, arena),
                      TL_ARENA_NEW(arena, int32_t, program->registers.count),
                      TL_ARENA_NEW(arena, tl_typed_op, program->ops.count)};
    if (!ends || !state.assignments || !state.changing_loop || !state.staying) return false;
    for (int32_t start = program->ops.count - 1; start >= 0; start--)
        if (ends[start]) hoist_from(&state, start, ends[start]);
    return true;
}
