/* In y[t] = f(y[t - 1]) each trip waits for a float to be stored and loaded again, which takes
 * longer than most arithmetic. So the loop keeps its latest store in registers, and such a load
 * first compares addresses. That makes it right whatever the addresses turn out to be, and which
 * loads to treat so is only a guess. */
#include "base/alloc.h"
#include "regions/loop/typed/optimize.h"

static bool stores_elements(const tl_typed_op *op) {
    return op->opcode == TL_TYPED_STORE && (op->a != TL_FRAME_REG || op->number < 0);
}

/* The last store of the loop, if all its stores are of single floats of one dtype, and it has no
 * inner loop and seldom calls. */
static const tl_typed_op *find_store(const tl_typed_program *program, int32_t start, int32_t end) {
    const tl_typed_op *last = NULL;
    for (int32_t at = start + 1; at <= end; at++) {
        const tl_typed_op *op = &program->ops.at[at];
        int32_t target = tl_loop_closed_by(program, at);
        if ((target >= 0 && target != start) || (op->opcode == TL_TYPED_CALL && !op->is_rare))
            return NULL;
        if (!stores_elements(op)) continue;
        if ((op->type != TL_REG_FLOAT32 && op->type != TL_REG_FLOAT64) ||
            (last && last->type != op->type))
            return NULL;
        last = op;
    }
    return last;
}

/* Follows the integers through two trips, from made-up values, and marks the loads of the second
 * that meet the store of the first. */
static bool mark_loads(const tl_typed_program *program, int32_t start, int32_t end,
                       const tl_typed_op *store, tl_cell *cells, bool *is_marked) {
    enum { PRIME = 7919 };
    for (int32_t at = start; at <= end; at++) {
        const tl_typed_op *op = &program->ops.at[at];
        const tl_reg operands[] = {op->a, op->b, op->c};
        for (int i = 0; i < 3; i++)
            cells[operands[i]].i = tl_is_constant_reg(program, operands[i])
                                       ? tl_int_in(program, operands[i])
                                       : (int64_t)operands[i] * operands[i] * PRIME;
    }
    uint64_t stored = 0;
    bool marks_any = false;
    for (int trip = 0; trip < 2; trip++) {
        for (int32_t at = start; at <= end; at++) {
            const tl_typed_op *op = &program->ops.at[at];
            uint64_t address = (uint64_t)cells[op->a].i + (uint64_t)op->number;
            if (op == store) stored = trip == 0 ? address : 0;
            if (op->opcode == TL_TYPED_LOAD && op->type == store->type && trip == 1 &&
                address == stored)
                marks_any = is_marked[at] = true;
            if (op->opcode < TL_TYPED_LOAD && op->type == TL_REG_INT && op->opcode != TL_TYPED_DIV)
                tl_typed_evaluate(op, &cells[op->out], &cells[op->a], &cells[op->b], &cells[op->c]);
            else if (op->out) cells[op->out].i = (int64_t)(trip + 1) * at * PRIME;
        }
    }
    return marks_any;
}

typedef struct recurrence {
    int32_t end; /* of the loop that starts here; 0 if none does, or it is left alone */
    tl_reg_type type;
} recurrence;

static void rewrite_loop(tl_typed_program *program, const tl_typed_op *ops, int32_t start,
                         recurrence loop, const bool *is_marked) {
    tl_reg nowhere = tl_int_reg(program, 0), latest_address = tl_put_variable(program, nowhere);
    tl_reg latest_value = tl_put_variable(program, tl_number_reg(program, loop.type, 0));
    for (int32_t at = start; at <= loop.end; at++) {
        tl_typed_op op = ops[at];
        int32_t first = program->ops.count, done = is_marked[at] ? tl_new_label(program) : 0;
        if (is_marked[at]) {
            tl_reg address = tl_put_address(program, tl_place_at(op.a, op.number));
            tl_put_move(program, op.out, latest_value);
            tl_put_branch(program, TL_IF_EQ, address, latest_address, done);
            op.is_rare = true;
        }
        tl_put_op(program, op);
        if (is_marked[at]) tl_put_label(program, done);
        if (op.opcode == TL_TYPED_CALL) tl_put_move(program, latest_address, nowhere);
        if (stores_elements(&op)) {
            tl_put_move(program, latest_address,
                        tl_put_address(program, tl_place_at(op.a, op.number)));
            tl_put_move(program, latest_value, op.b);
        }
        if (ops[at].is_rare) tl_mark_rare(program, first);
    }
}

bool tl_shorten_recurrences(tl_typed_program *program, tl_arena *arena) {
    int32_t count = program->ops.count;
    recurrence *loops = TL_ARENA_NEW(arena, recurrence, count);
    bool *is_marked = TL_ARENA_NEW(arena, bool, count);
    tl_cell *cells = TL_ARENA_NEW(arena, tl_cell, program->registers.count);
    if (!loops || !is_marked || !cells) return false;
    for (int32_t at = 0; at < count; at++)
        if (tl_loop_closed_by(program, at) >= 0) loops[tl_loop_closed_by(program, at)].end = at;
    for (int32_t at = 0; at < count; at++) {
        const tl_typed_op *store = find_store(program, at, loops[at].end);
        if (store && mark_loads(program, at, loops[at].end, store, cells, is_marked))
            loops[at].type = store->type;
        else loops[at].end = 0;
    }
    tl_typed_op *ops = tl_take_ops(program);
    for (int32_t at = 0; at < count; at = TL_MAX(at, loops[at].end) + 1) {
        if (loops[at].end) rewrite_loop(program, ops, at, loops[at], is_marked);
        else tl_put_op(program, ops[at]);
    }
    tl_free(ops);
    return true;
}
