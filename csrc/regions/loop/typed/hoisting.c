/* Moves work out of loops: what is the same in every trip, and the checks of indices that go up or
 * down by one. */
#include <string.h>

#include "base/alloc.h"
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

static void mark_changing(int32_t *changing_loop, const tl_typed_op *ops, int32_t start,
                          int32_t end) {
    for (int32_t at = start; at <= end; at++)
        if (ops[at].out) changing_loop[ops[at].out] = end;
}

/* Whether it is a check that every trip makes. A branch may be there just to keep one from failing.
 * It is asked of each operation of the loop in turn, and `branches_until` starts at 0. */
static bool is_sure_check(const tl_typed_program *program, const tl_typed_op *op, int32_t at,
                          int32_t *branches_until) {
    if (op->opcode == TL_TYPED_JUMP || op->opcode == TL_TYPED_BRANCH)
        *branches_until = TL_MAX(*branches_until, program->label_positions[op->target]);
    return op->opcode == TL_TYPED_LEAVE_IF && at > *branches_until;
}

static void hoist_from(const hoisting *state, int32_t start, int32_t end) {
    tl_typed_op *ops = state->program->ops.at;
    int32_t *changing = state->changing_loop, exit = (int32_t)ops[start].number;
    mark_changing(changing, ops, start, end);
    int32_t next = start, staying_count = 0, branches_until = 0;
    for (int32_t at = start; at <= end; at++) {
        tl_typed_op op = ops[at];
        bool is_check = is_sure_check(state->program, &op, at, &branches_until) && exit;
        bool is_invariant = changing[op.a] != end && changing[op.b] != end && changing[op.c] != end;
        if (!is_invariant || op.is_rare || !(is_check || is_harmless(state, &op))) {
            state->staying[staying_count++] = op;
            continue;
        }
        if (is_check) op.target = exit;
        changing[op.out] = 0;
        ops[next++] = op;
    }
    memcpy(ops + next, state->staying, (size_t)staying_count * sizeof *ops);
}

/* From the inner loops outwards. */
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

/* What an int that moves in step with the counter holds in the first trip and in the last; else
 * zeros. */
typedef struct sweep {
    tl_reg ends[2];
} sweep;

/* The loop is in `ops`, and what is put comes before it. */
static void check_ahead(const hoisting *state, sweep *sweeps, tl_typed_op *ops, int32_t start,
                        int32_t end) {
    tl_typed_program *program = state->program;
    const tl_typed_op *label = &ops[start];
    const int32_t *changing = state->changing_loop;
    mark_changing(state->changing_loop, ops, start, end);
    sweeps[label->a] =
        (sweep){{label->a, tl_put_binary(program, TL_TYPED_SUB, label->b, tl_int_reg(program, 1))}};
    for (int32_t at = start + 1, branches_until = 0; at <= end; at++) {
        tl_typed_op *op = &ops[at];
        bool is_index_check =
            is_sure_check(program, op, at, &branches_until) && op->test == TL_IF_NOT_BELOW;
        bool a_moves = sweeps[op->a].ends[0] && changing[op->b] != end,
             b_moves = sweeps[op->b].ends[0] && changing[op->a] != end;
        bool is_step = (op->opcode == TL_TYPED_ADD || op->opcode == TL_TYPED_SUB) &&
                       state->assignments[op->out] == 1;
        sweep moving = sweeps[a_moves ? op->a : op->b], result = {0};
        for (int i = 0; i < 2; i++) {
            if (is_index_check && a_moves)
                tl_put_leave_if(program, op->test, moving.ends[i], op->b, (int32_t)label->number);
            if (is_step && (a_moves || b_moves))
                result.ends[i] =
                    tl_put_binary(program, op->opcode, a_moves ? moving.ends[i] : op->a,
                                  a_moves ? op->b : moving.ends[i]);
        }
        sweeps[op->out] = result;
        if (is_index_check && a_moves) *op = (tl_typed_op){.opcode = TL_TYPED_NOTHING};
    }
    for (int32_t at = start; at <= end; at++) sweeps[ops[at].out] = (sweep){0};
}

bool tl_check_ranges_ahead(tl_typed_program *program, tl_arena *arena) {
    const int32_t *ends = tl_find_loop_ends(program, arena);
    hoisting state = {program, tl_count_assignments(program, arena),
                      .changing_loop = TL_ARENA_NEW(arena, int32_t, program->registers.count)};
    sweep *sweeps = TL_ARENA_NEW(arena, sweep, program->registers.count);
    if (!ends || !state.assignments || !state.changing_loop || !sweeps) return false;
    int32_t count = program->ops.count;
    tl_typed_op *ops = tl_take_ops(program);
    for (int32_t at = 0; at < count; at++) {
        if (ends[at] && ops[at].a && ops[at].number) check_ahead(&state, sweeps, ops, at, ends[at]);
        if (ops[at].opcode == TL_TYPED_LABEL) ops[at].a = ops[at].b = TL_NO_REG;
        tl_put_op(program, ops[at]);
    }
    tl_free(ops);
    return true;
}
