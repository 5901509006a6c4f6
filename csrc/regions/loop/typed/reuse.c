/* Uses again what the program already has: the original of a copy, the result of the same
 * operation, the value that was just stored, the outcome of the same check.
 *
 * It goes through the operations in order. Times are positions plus one, so that 0 is "never". */
#include "regions/loop/typed/optimize.h"

enum { REMEMBERED = 1024 };

typedef struct survey {
    tl_typed_program *program;
    const int32_t *assignments, *loop_ends;
    int32_t *assigned;   /* by register: when it last may have been */
    int32_t *written;    /* the same by tl_memory_of */
    int32_t *first_jump; /* by label: when it was first jumped to */
    bool *is_on_path;    /* by position: whether every way here has passed it */
    int32_t *path, path_length;
    int32_t by_hash[REMEMBERED];
} survey;

static bool accesses_memory(const tl_typed_op *op) {
    return op->opcode == TL_TYPED_LOAD || op->opcode == TL_TYPED_STORE;
}

/* The operation of that time, if it has run and doing it again here would change nothing. */
static const tl_typed_op *if_still_true(const survey *state, int32_t time) {
    if (time == 0 || !state->is_on_path[time - 1]) return NULL;
    const tl_typed_op *op = &state->program->ops.at[time - 1];
    const int32_t *assigned = state->assigned;
    bool holds = assigned[op->a] < time && assigned[op->b] < time && assigned[op->c] < time &&
                 assigned[op->out] <= time &&
                 !(accesses_memory(op) && state->written[tl_memory_of(state->program, op)] > time);
    return holds ? op : NULL;
}

/* What gave the register its value, if that has this opcode and still holds. */
static const tl_typed_op *source_of(const survey *state, tl_reg reg, tl_typed_opcode opcode) {
    const tl_typed_op *op = if_still_true(state, state->assigned[reg]);
    return op && op->opcode == opcode ? op : NULL;
}

static void forward_copy(const survey *state, tl_reg *reg) {
    const tl_typed_op *copy = source_of(state, *reg, TL_TYPED_MOVE);
    if (copy) *reg = copy->a;
}

/* An exit may be taken in several places, so only what holds in all of them will do. */
static void forward_spills(const survey *state, int32_t exit) {
    const tl_typed_exit *taken = &state->program->exits.at[exit];
    for (int32_t i = 0; i < taken->spill_count; i++) {
        tl_reg *reg = &state->program->spills.at[taken->first_spill + i].b, original = *reg;
        forward_copy(state, &original);
        if (state->assignments[*reg] == 1 && state->assignments[original] <= 1) *reg = original;
    }
}

/* A branch on a comparison makes the comparison itself. */
static void forward_comparison(const survey *state, tl_typed_op *branch) {
    if (branch->test > TL_IF_NE || !tl_reg_is(state->program, branch->b, 0)) return;
    const tl_typed_op *source = source_of(state, branch->a, TL_TYPED_COMPARE);
    if (!source || (source->type != TL_REG_INT && source->test <= TL_IF_NE)) return;
    branch->test = source->test ^ (branch->test == TL_IF_EQ);
    branch->type = source->type;
    branch->a = source->a;
    branch->b = source->b;
    forward_comparison(state, branch);
}

static tl_typed_op move_instead(const tl_typed_op *op, tl_reg from) {
    return (tl_typed_op){.opcode = TL_TYPED_MOVE,
                         .type = op->out_type,
                         .out_type = op->out_type,
                         .is_rare = op->is_rare,
                         .out = op->out,
                         .a = from};
}

static tl_reg before_widening(const survey *state, tl_reg reg) {
    const tl_typed_op *source = source_of(state, reg, TL_TYPED_CONVERT);
    return source && source->type == TL_REG_FLOAT32 ? source->a : TL_NO_REG;
}

/* float() of a float32 is exact, so it need not be made just to be compared or converted back. */
static void skip_widening(const survey *state, tl_typed_op *op) {
    tl_reg a = op->type == TL_REG_FLOAT64 ? before_widening(state, op->a) : TL_NO_REG;
    if (a && op->opcode == TL_TYPED_CONVERT && op->out_type == TL_REG_FLOAT32)
        *op = move_instead(op, a);
    if (!a || op->opcode != TL_TYPED_COMPARE || !before_widening(state, op->b)) return;
    op->type = TL_REG_FLOAT32;
    op->a = a;
    op->b = before_widening(state, op->b);
}

/* Equal for operations that give the same. A store counts as the load that would read it back. */
static tl_typed_op essence_of(const tl_typed_op *op) {
    tl_typed_op essence = *op;
    if (accesses_memory(op)) {
        essence.opcode = TL_TYPED_LOAD;
        essence.b = TL_NO_REG;
    }
    return essence;
}

static bool give_the_same(tl_typed_op x, tl_typed_op y) {
    return x.opcode == y.opcode && x.a == y.a && x.b == y.b && x.c == y.c && x.number == y.number &&
           x.type == y.type && x.out_type == y.out_type && x.test == y.test && x.dtype == y.dtype &&
           x.lanes == y.lanes;
}

static void replace_if_repeated(survey *state, tl_typed_op *op, int32_t time) {
    tl_typed_op essence = essence_of(op);
    uint64_t hash = (uint64_t)essence.number;
    const int32_t parts[] = {essence.opcode, essence.test, essence.a, essence.b, essence.c};
    for (size_t i = 0; i < TL_COUNT_OF(parts); i++)
        hash = (hash + (uint64_t)parts[i]) * 0x9e3779b97f4a7c15;
    int32_t *entry = &state->by_hash[(hash >> 40) % REMEMBERED];
    const tl_typed_op *earlier = op->opcode == TL_TYPED_STORE ? NULL : if_still_true(state, *entry);
    if (!earlier || !give_the_same(essence, essence_of(earlier))) *entry = time;
    else if (op->opcode == TL_TYPED_LEAVE_IF) *op = (tl_typed_op){.opcode = TL_TYPED_NOTHING};
    else *op = move_instead(op, earlier->opcode == TL_TYPED_STORE ? earlier->b : earlier->out);
}

static void simplify(survey *state, tl_typed_op *op, int32_t time) {
    forward_copy(state, &op->a);
    forward_copy(state, &op->b);
    forward_copy(state, &op->c);
    skip_widening(state, op);
    if (op->opcode == TL_TYPED_BRANCH || op->opcode == TL_TYPED_LEAVE_IF)
        forward_comparison(state, op);
    if ((op->opcode > TL_TYPED_MOVE && op->opcode <= TL_TYPED_STORE) ||
        op->opcode == TL_TYPED_LEAVE_IF)
        replace_if_repeated(state, op, time);
    if (op->opcode == TL_TYPED_MOVE && op->out == op->a)
        *op = (tl_typed_op){.opcode = TL_TYPED_NOTHING};
    if (tl_op_leaves(op)) forward_spills(state, op->target);
}

static void note_changes(survey *state, const tl_typed_op *op, int32_t time) {
    if (op->out) state->assigned[op->out] = time;
    if (op->opcode == TL_TYPED_STORE || op->opcode == TL_TYPED_CALL)
        state->written[tl_memory_of(state->program, op)] = time;
}

/* Loops are entered only at their start, so only a jump forward can pass an operation by. */
static void pass_label(survey *state, int32_t position) {
    const tl_typed_op *ops = state->program->ops.at;
    int32_t jump = state->first_jump[ops[position].target];
    while (jump && state->path_length > 0 && state->path[state->path_length - 1] >= jump)
        state->is_on_path[state->path[--state->path_length]] = false;
    for (int32_t at = position; at < state->loop_ends[position]; at++)
        note_changes(state, &ops[at], position + 1);
    if (ops[position].number) forward_spills(state, (int32_t)ops[position].number);
}

bool tl_reuse_values(tl_typed_program *program, tl_arena *arena) {
    survey state = {.program = program,
                    .assignments = tl_count_assignments(program, arena),
                    .loop_ends = tl_find_loop_ends(program, arena),
                    .assigned = TL_ARENA_NEW(arena, int32_t, program->registers.count),
                    .written = TL_ARENA_NEW(arena, int32_t, program->slots.count),
                    .first_jump = TL_ARENA_NEW(arena, int32_t, program->label_count),
                    .is_on_path = TL_ARENA_NEW(arena, bool, program->ops.count),
                    .path = TL_ARENA_NEW(arena, int32_t, program->ops.count)};
    if (!state.assignments || !state.loop_ends || !state.assigned || !state.written ||
        !state.first_jump || !state.is_on_path || !state.path)
        return false;
    for (int32_t at = 0; at < program->ops.count; at++) {
        tl_typed_op *op = &program->ops.at[at];
        if (op->opcode == TL_TYPED_LABEL) pass_label(&state, at);
        else simplify(&state, op, at + 1);
        bool jumps = op->opcode == TL_TYPED_JUMP || op->opcode == TL_TYPED_BRANCH;
        if (jumps && !state.first_jump[op->target]) state.first_jump[op->target] = at + 1;
        note_changes(&state, op, at + 1);
        state.is_on_path[at] = true;
        state.path[state.path_length++] = at;
    }
    return true;
}
