/* The registers that gain most choose first, and each keeps its place for its whole life. */
#include "regions/loop/machine/allocation.h"

#include <stdlib.h>

#include "regions/loop/machine/target.h"
#include "regions/loop/typed/optimize.h"

#ifdef TL_HAS_TARGET

/* How many trips a loop is taken to make. */
enum { TRIPS = 8 };

/* Of one operation. */
typedef struct surroundings {
    int32_t loop;        /* where the innermost loop around it starts, or -1 */
    int32_t outer, end;  /* if a loop starts here: the same for that loop, and where it ends */
    double weight;       /* how often it runs */
    double calls_before; /* the weights of the calls before it */
} surroundings;

typedef struct candidate {
    tl_reg reg;
    double gain; /* the loads and stores that it saves */
} candidate;

typedef struct allocator {
    const tl_typed_program *program;
    surroundings *around;     /* by position */
    tl_residence *residences; /* by register */
    candidate *candidates;
    uint64_t *busy; /* for each of the processor's registers, a set of moments */
    size_t words;   /* in each such set */
} allocator;

static void find_loops(allocator *state) {
    const tl_typed_program *program = state->program;
    for (int32_t at = 0; at < program->ops.count; at++)
        if (tl_loop_closed_by(program, at) >= 0)
            state->around[tl_loop_closed_by(program, at)].end = at;
    int32_t loop = -1;
    double calls = 0;
    for (int32_t at = 0; at <= program->ops.count; at++) {
        surroundings *here = &state->around[at];
        while (loop >= 0 && state->around[loop].end < at) loop = state->around[loop].outer;
        here->weight = loop >= 0 ? state->around[loop].weight : 1;
        if (here->end > 0) {
            here->outer = loop;
            here->weight *= TRIPS;
            loop = at;
        }
        here->loop = loop;
        here->calls_before = calls;
        const tl_typed_op *op = &program->ops.at[at];
        if (at < program->ops.count && op->opcode == TL_TYPED_CALL && !op->is_rare)
            calls += here->weight;
    }
}

static void mention(allocator *state, tl_reg reg, int32_t moment, double weight) {
    tl_residence *residence = &state->residences[reg];
    residence->first = TL_MIN(residence->first, moment);
    residence->last = TL_MAX(residence->last, moment);
    state->candidates[reg].gain += weight;
}

static void find_mentions(allocator *state) {
    const tl_typed_program *program = state->program;
    for (tl_reg reg = 0; reg < program->registers.count; reg++) {
        int32_t first = tl_is_constant_reg(program, reg) ? 0 : INT32_MAX;
        state->residences[reg] = (tl_residence){first, -1, TL_IN_CELL};
        state->candidates[reg].reg = reg;
    }
    for (int32_t at = 0; at < program->ops.count; at++) {
        const tl_typed_op *op = &program->ops.at[at];
        double weight = op->is_rare ? 0 : state->around[at].weight;
        mention(state, op->a, 2 * at, weight);
        mention(state, op->b, 2 * at, weight);
        mention(state, op->c, 2 * at, weight);
        mention(state, op->out, 2 * at + 1, weight);
        if (!tl_op_leaves(op)) continue;
        const tl_typed_exit *exit = &program->exits.at[op->target];
        for (int32_t i = 0; i < exit->spill_count; i++)
            mention(state, program->spills.at[exit->first_spill + i].b, 2 * at, 0);
    }
}

/* What is mentioned both inside a loop and outside it lives through all of it. What passes from one
 * trip to the next is always set before the loop. */
static void cover_loops(const allocator *state, tl_residence *life) {
    const surroundings *around = state->around;
    for (int32_t loop = around[life->last / 2].loop; loop >= 0 && life->first <= 2 * loop;
         loop = around[loop].outer)
        life->last = 2 * around[loop].end + 1;
    for (int32_t loop = around[life->first / 2].loop;
         loop >= 0 && life->last > 2 * around[loop].end + 1; loop = around[loop].outer)
        life->first = 2 * loop;
}

/* Tests the register's moments from `first` to `last`, or takes them. */
static bool is_busy(uint64_t *busy, const tl_residence *life, bool takes) {
    for (int32_t word = life->first / 64; word <= life->last / 64; word++) {
        uint64_t moments = UINT64_MAX;
        if (word == life->first / 64) moments &= UINT64_MAX << life->first % 64;
        if (word == life->last / 64) moments &= UINT64_MAX >> (63 - life->last % 64);
        if (takes) busy[word] |= moments;
        else if (busy[word] & moments) return true;
    }
    return false;
}

static bool take_one_of(allocator *state, int bank, uint32_t choices, tl_residence *life) {
    for (; choices; choices &= choices - 1) {
        int machine = __builtin_ctz(choices);
        uint64_t *busy = state->busy + (size_t)(32 * bank + machine) * state->words;
        if (is_busy(busy, life, false)) continue;
        is_busy(busy, life, true);
        life->machine = machine;
        return true;
    }
    return false;
}

static void place(allocator *state, candidate wanting) {
    tl_residence *life = &state->residences[wanting.reg];
    int bank = tl_bank_of(tl_type_of_reg(state->program, wanting.reg));
    uint32_t preserved = tl_target_banks[bank].free & tl_target_banks[bank].preserved;
    uint32_t others = tl_target_banks[bank].free & ~preserved;
    double calls = state->around[life->last / 2].calls_before -
                   state->around[(life->first + 1) / 2].calls_before;
    if (take_one_of(state, bank, calls > 0 ? preserved : others, life)) return;
    /* Around each call it would be saved and restored. */
    if (wanting.gain > 2 * calls) take_one_of(state, bank, calls > 0 ? others : preserved, life);
}

static int compare_gains(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->gain != b->gain ? (a->gain < b->gain ? 1 : -1) : a->reg - b->reg;
}

tl_residence *tl_allocate_registers(const tl_typed_program *program, tl_arena *arena) {
    size_t words = (size_t)program->ops.count / 32 + 1;
    allocator state = {program,
                       TL_ARENA_NEW(arena, surroundings, program->ops.count + 1),
                       TL_ARENA_NEW(arena, tl_residence, program->registers.count),
                       TL_ARENA_NEW(arena, candidate, program->registers.count),
                       TL_ARENA_NEW(arena, uint64_t, words * 32 * TL_BANK_COUNT),
                       words};
    if (!state.around || !state.residences || !state.candidates || !state.busy) return NULL;
    find_loops(&state);
    find_mentions(&state);
    size_t count = 0;
    for (tl_reg reg = TL_FRAME_REG + 1; reg < program->registers.count; reg++) {
        bool is_number = tl_is_constant_reg(program, reg) && !tl_type_of_reg(program, reg);
        if (is_number || state.candidates[reg].gain == 0) continue;
        cover_loops(&state, &state.residences[reg]);
        state.candidates[count++] = state.candidates[reg];
    }
    qsort(state.candidates, count, sizeof(candidate), compare_gains);
    for (size_t i = 0; i < count; i++) place(&state, state.candidates[i]);
    state.residences[TL_FRAME_REG].machine = tl_target_frame;
    return state.residences;
}

#endif
