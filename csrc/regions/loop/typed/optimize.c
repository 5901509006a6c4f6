/* Cleans up after the lowering, which gives every temporary a slot and copies freely. */
#include "regions/loop/typed/optimize.h"

#include "base/alloc.h"

/* Slots into registers. A slot that is only ever read and written in the same few pieces gets a
 * register for each. This is what merges neighbouring operators on short tensors. */

enum { MOST_PIECES = 16 };

typedef struct piece {
    tl_typed_op store; /* from its register into the slot */
    struct piece *next;
} piece;

static int64_t end_of(const tl_typed_op *access) {
    return access->number + access->lanes * tl_dtype_size(access->dtype);
}

/* NULL if the access is no piece of its own, and so keeps the slot in memory. */
static piece *find_piece(tl_arena *arena, piece **pieces, const tl_typed_op *access) {
    for (int count = 0; *pieces; pieces = &(*pieces)->next) {
        const tl_typed_op *known = &(*pieces)->store;
        if (known->number == access->number && known->dtype == access->dtype &&
            known->lanes == access->lanes)
            return *pieces;
        if (known->number < end_of(access) && access->number < end_of(known)) return NULL;
        if (++count == MOST_PIECES) return NULL;
    }
    if (!(*pieces = TL_ARENA_NEW(arena, piece, 1))) return NULL;
    (*pieces)->store = *access;
    (*pieces)->store.opcode = TL_TYPED_STORE;
    (*pieces)->store.out = (*pieces)->store.b = TL_NO_REG;
    return *pieces;
}

static bool accesses_private_slot(const tl_typed_program *program, const tl_typed_op *op) {
    return (op->opcode == TL_TYPED_LOAD || op->opcode == TL_TYPED_STORE) && op->target &&
           !program->slots.at[op->target].stays_in_memory;
}

static void spill_pieces(tl_typed_program *program, piece *const *pieces) {
    tl_typed_op *spills = program->spills.at;
    program->spills.at = NULL;
    program->spills.capacity = program->spills.count = 0;
    for (int32_t exit = 0; exit < program->exits.count; exit++) {
        tl_typed_exit old = program->exits.at[exit];
        program->exits.at[exit] = (tl_typed_exit){0};
        for (int32_t i = old.first_spill; i < old.first_spill + old.spill_count; i++) {
            if (spills[i].b) tl_add_spill(program, exit, spills[i]);
            if (!accesses_private_slot(program, &spills[i])) continue;
            for (const piece *part = pieces[spills[i].target]; part; part = part->next)
                tl_add_spill(program, exit, part->store);
        }
    }
    tl_free(spills);
}

static bool promote_slots(tl_typed_program *program, tl_arena *arena) {
    piece **pieces = TL_ARENA_NEW(arena, piece *, program->slots.count);
    if (!pieces) return false;
    tl_typed_op *end = program->ops.at + program->ops.count;
    for (tl_typed_op *op = program->ops.at; op < end; op++)
        if (accesses_private_slot(program, op) && !find_piece(arena, &pieces[op->target], op))
            program->slots.at[op->target].stays_in_memory = true;
    for (tl_typed_op *op = program->ops.at; op < end; op++) {
        if (!accesses_private_slot(program, op)) continue;
        tl_reg *reg = &find_piece(arena, &pieces[op->target], op)->store.b;
        if (!*reg) *reg = tl_new_reg(program, op->type);
        bool loads = op->opcode == TL_TYPED_LOAD;
        *op = (tl_typed_op){.opcode = TL_TYPED_MOVE,
                            .type = op->type,
                            .out_type = op->type,
                            .out = loads ? op->out : *reg,
                            .a = loads ? *reg : op->b};
    }
    spill_pieces(program, pieces);
    return true;
}

/* Dead code. */

static bool mark(bool *is_read, tl_reg reg) {
    bool is_news = !is_read[reg];
    is_read[reg] = true;
    return is_news;
}

static bool is_needed(const tl_typed_op *op, const bool *is_read) {
    return op->opcode > TL_TYPED_LOAD ? op->opcode != TL_TYPED_NOTHING : is_read[op->out];
}

static bool mark_operands(const tl_typed_program *program, const tl_typed_op *op, bool *is_read) {
    int news = mark(is_read, op->a) + mark(is_read, op->b) + mark(is_read, op->c);
    if (!tl_op_leaves(op)) return news;
    const tl_typed_exit *exit = &program->exits.at[op->target];
    for (int32_t i = 0; i < exit->spill_count; i++)
        news += mark(is_read, program->spills.at[exit->first_spill + i].b);
    return news;
}

static bool remove_dead_code(tl_typed_program *program, tl_arena *arena) {
    bool *is_read = TL_ARENA_NEW(arena, bool, program->registers.count);
    if (!is_read) return false;
    tl_typed_op *ops = program->ops.at;
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (int32_t at = program->ops.count - 1; at >= 0; at--)
            if (is_needed(&ops[at], is_read)) goes_on |= mark_operands(program, &ops[at], is_read);
    }
    int32_t kept = 0;
    for (int32_t at = 0; at < program->ops.count; at++)
        if (is_needed(&ops[at], is_read)) ops[kept++] = ops[at];
    program->ops.count = kept;
    return true;
}

/* Such stores are left where one loop does the work of several operators. */
static bool remove_unread_stores(tl_typed_program *program, tl_arena *arena) {
    bool *is_loaded = TL_ARENA_NEW(arena, bool, program->slots.count);
    if (!is_loaded) return false;
    tl_typed_op *end = program->ops.at + program->ops.count;
    for (const tl_typed_op *op = program->ops.at; op < end; op++)
        if (op->opcode == TL_TYPED_LOAD) is_loaded[op->target] = true;
    for (tl_typed_op *op = program->ops.at; op < end; op++) {
        int32_t slot = op->opcode == TL_TYPED_STORE ? tl_memory_of(program, op) : 0;
        if (slot && !is_loaded[slot] && !program->slots.at[slot].is_spilled)
            *op = (tl_typed_op){.opcode = TL_TYPED_NOTHING};
    }
    return true;
}

/* An operation whose result is only moved on by the next one writes it there itself. */
static bool skip_moves(tl_typed_program *program, tl_arena *arena) {
    int32_t *mentions = TL_ARENA_NEW(arena, int32_t, program->registers.count);
    if (!mentions) return false;
    tl_typed_op *ops = program->ops.at, *end = ops + program->ops.count;
    for (const tl_typed_op *op = ops; op < end; op++)
        mentions[op->out]++, mentions[op->a]++, mentions[op->b]++, mentions[op->c]++;
    for (int32_t i = 0; i < program->spills.count; i++) mentions[program->spills.at[i].b]++;
    for (tl_typed_op *op = end - 1; op > ops; op--) {
        if (op->opcode != TL_TYPED_MOVE || op[-1].out != op->a || mentions[op->a] != 2) continue;
        op[-1].out = op->out;
        *op = (tl_typed_op){.opcode = TL_TYPED_NOTHING};
    }
    return true;
}

static bool find_labels(tl_typed_program *program, tl_arena *unused) {
    (void)unused;
    tl_free(program->label_positions);
    program->label_positions = tl_calloc((size_t)program->label_count, sizeof(int32_t));
    if (!program->label_positions) return false;
    for (int32_t at = 0; at < program->ops.count; at++)
        if (program->ops.at[at].opcode == TL_TYPED_LABEL)
            program->label_positions[program->ops.at[at].target] = at;
    return true;
}

typedef bool step(tl_typed_program *program, tl_arena *arena);

static void take_steps(tl_typed_program *program, step *const *steps) {
    tl_arena arena = {0};
    for (; *steps && !program->out_of_memory && !program->is_too_large; steps++)
        if (!(*steps)(program, &arena)) program->out_of_memory = true;
    tl_arena_release(&arena);
}

void tl_typed_optimize(tl_typed_program *program, bool is_for_machine) {
    program->before_op = NULL;
    /* Hoisting may put an exit to use, so nothing is dead before it. */
    take_steps(program, (step *[]){skip_moves, promote_slots, find_labels, tl_reuse_values,
                                   tl_move_out_of_loops, find_labels, tl_check_ranges_ahead,
                                   remove_dead_code, remove_unread_stores, remove_dead_code,
                                   skip_moves, remove_dead_code, find_labels, NULL});
    if (is_for_machine) take_steps(program, (step *[]){tl_shorten_recurrences, find_labels, NULL});
}
