/* The part of writing machine code that is the same for every processor: getting operands into
 * registers, saving registers around calls, exits, and labels. */
#include "base/alloc.h"
#include "base/os/executable.h"
#include "regions/loop/machine/allocation.h"
#include "regions/loop/machine/machine.h"
#include "regions/loop/machine/target.h"

void tl_machine_code_release(tl_machine_code *code) {
    if (code->run) tl_free_executable((void *)code->run, code->bytes);
    *code = (tl_machine_code){0};
}

#ifndef TL_HAS_TARGET

bool tl_has_machine_code(void) { return false; }

bool tl_assemble(const tl_typed_program *program, tl_machine_code *code) {
    (void)program;
    *code = (tl_machine_code){0};
    return true;
}

#else

/* As far as a conditional branch reaches on AArch64. */
enum { MOST_CODE_BYTES = 1 << 20 };

typedef struct jump {
    int32_t end;
    int32_t label; /* the program's own are followed by the exits', the end's and the detours' */
} jump;

typedef struct assembler {
    const tl_typed_program *program;
    const tl_residence *residences;
    tl_code_buffer code;
    int32_t *labels; /* where each is in the code; -1 for one that is only jumped to so far */
    jump *jumps;
    int32_t jump_count;
    tl_reg *clobbered; /* those in registers that a call does not preserve */
    int32_t clobbered_count;
} assembler;

void tl_append_code(tl_code_buffer *code, uint64_t value, int count) {
    size_t needed = (size_t)code->bytes.count + (size_t)count;
    if (needed > code->bytes.capacity &&
        !tl_grow(&code->bytes.at, &code->bytes.capacity, needed, 1)) {
        code->out_of_memory = true;
        return;
    }
    for (; count > 0; count--, value >>= 8) code->bytes.at[code->bytes.count++] = (uint8_t)value;
}

static tl_reg_type type_of(const assembler *state, tl_reg reg) {
    return tl_type_of_reg(state->program, reg);
}

static int scratch(const assembler *state, tl_reg reg, int which) {
    return tl_target_banks[tl_bank_of(type_of(state, reg))].scratch[which];
}

static bool is_number(const assembler *state, tl_reg reg) {
    return tl_is_constant_reg(state->program, reg) && type_of(state, reg) == TL_REG_INT;
}

static void access_cell(assembler *state, tl_typed_opcode opcode, tl_reg reg, int machine) {
    tl_typed_op access = tl_cell_access(opcode, type_of(state, reg), reg);
    tl_target_access(&state->code, &access, machine, tl_target_frame);
}

static void fetch_into(assembler *state, tl_reg reg, int machine) {
    int home = state->residences[reg].machine;
    if (is_number(state, reg)) tl_target_set(&state->code, machine, tl_int_in(state->program, reg));
    else if (home == TL_IN_CELL) access_cell(state, TL_TYPED_LOAD, reg, machine);
    else if (home != machine) tl_target_move(&state->code, type_of(state, reg), machine, home);
}

/* The processor's register that has the operand: its own, or else a scratch one. */
static int fetch(assembler *state, tl_reg reg, int which) {
    if (reg == TL_NO_REG) return 0;
    if (state->residences[reg].machine != TL_IN_CELL) return state->residences[reg].machine;
    fetch_into(state, reg, scratch(state, reg, which));
    return scratch(state, reg, which);
}

static int destination(const assembler *state, tl_reg reg) {
    int home = state->residences[reg].machine;
    return home == TL_IN_CELL ? scratch(state, reg, 0) : home;
}

static void deliver(assembler *state, tl_reg reg, int machine) {
    int home = state->residences[reg].machine;
    if (home == TL_IN_CELL) access_cell(state, TL_TYPED_STORE, reg, machine);
    else if (home != machine) tl_target_move(&state->code, type_of(state, reg), home, machine);
}

static tl_operands fetch_operands(assembler *state, const tl_typed_op *op) {
    tl_operands operands = {.out = destination(state, op->out), .a = fetch(state, op->a, 0)};
    operands.b_is_number = is_number(state, op->b);
    if (operands.b_is_number) operands.number = tl_int_in(state->program, op->b);
    else operands.b = fetch(state, op->b, 1);
    operands.c = fetch(state, op->c, 2);
    return operands;
}

static void note_jump(assembler *state, int32_t label) {
    state->jumps[state->jump_count++] = (jump){state->code.bytes.count, label};
    if (state->labels[label] == 0) state->labels[label] = -1;
}

static void write_store(assembler *state, const tl_typed_op *op) {
    bool is_there = op->a == TL_FRAME_REG && op->number == tl_cell_offset(op->b) &&
                    state->residences[op->b].machine == TL_IN_CELL;
    if (is_there) return;
    int base = fetch(state, op->a, 0);
    tl_target_access(&state->code, op, fetch(state, op->b, 1), base);
}

static void access_live_cells(assembler *state, tl_typed_opcode opcode, int32_t position) {
    for (int32_t i = 0; i < state->clobbered_count; i++) {
        tl_reg reg = state->clobbered[i];
        const tl_residence *life = &state->residences[reg];
        bool is_saved = opcode == TL_TYPED_STORE && tl_is_constant_reg(state->program, reg);
        if (life->first <= 2 * position && life->last > 2 * position && !is_saved)
            access_cell(state, opcode, reg, life->machine);
    }
}

static void write_call(assembler *state, const tl_typed_op *op, int32_t position) {
    access_live_cells(state, TL_TYPED_STORE, position);
    const tl_reg args[] = {op->a, op->b, op->c};
    for (int i = 0; i < 3; i++)
        if (args[i]) fetch_into(state, args[i], scratch(state, args[i], i));
    tl_target_call(&state->code, op->number);
    access_live_cells(state, TL_TYPED_LOAD, position);
    deliver(state, op->out, tl_target_call_result);
}

static bool starts_loop(const assembler *state, int32_t label) { return state->labels[label] == 0; }

static void write_op(assembler *state, int32_t position) {
    const tl_typed_op *op = &state->program->ops.at[position];
    tl_code_buffer *code = &state->code;
    int32_t label = op->target + (tl_op_leaves(op) ? state->program->label_count : 0);
    switch (op->opcode) {
    case TL_TYPED_MOVE:
        if (state->residences[op->out].machine == TL_IN_CELL)
            deliver(state, op->out, fetch(state, op->a, 0));
        else fetch_into(state, op->a, destination(state, op->out));
        break;
    case TL_TYPED_LOAD:
        tl_target_access(code, op, destination(state, op->out), fetch(state, op->a, 0));
        deliver(state, op->out, destination(state, op->out));
        break;
    case TL_TYPED_STORE: write_store(state, op); break;
    case TL_TYPED_CALL: write_call(state, op, position); break;
    case TL_TYPED_LABEL:
        if (starts_loop(state, label)) tl_target_align(code);
        state->labels[label] = code->bytes.count;
        break;
    case TL_TYPED_JUMP:
    case TL_TYPED_LEAVE:
        tl_target_jump(code);
        note_jump(state, label);
        break;
    case TL_TYPED_BRANCH:
    case TL_TYPED_LEAVE_IF:
        tl_target_branch(code, op, fetch_operands(state, op));
        note_jump(state, label);
        break;
    default:
        tl_target_compute(code, op, fetch_operands(state, op));
        deliver(state, op->out, destination(state, op->out));
    }
}

/* If the operation is a branch over rare ones, the position of its label; otherwise 0. */
static int32_t end_of_detour(const tl_typed_program *program, int32_t position) {
    const tl_typed_op *op = &program->ops.at[position];
    if (op->opcode != TL_TYPED_BRANCH || op->is_rare) return 0;
    int32_t end = position + 1;
    while (program->ops.at[end].is_rare) end++;
    return end > position + 1 && end == program->label_positions[op->target] ? end : 0;
}

/* Detours come after all else, so that the usual way takes no jump. */
static void write_ops(assembler *state) {
    const tl_typed_program *program = state->program;
    int32_t first_label = program->label_count + program->exits.count + 1;
    for (int32_t position = 0; position < program->ops.count; position++) {
        int32_t end = end_of_detour(program, position);
        if (!end) {
            write_op(state, position);
            continue;
        }
        tl_typed_op opposite = program->ops.at[position];
        opposite.test ^= 1;
        tl_target_branch(&state->code, &opposite, fetch_operands(state, &opposite));
        note_jump(state, first_label + position);
        state->labels[opposite.target] = -1;
        position = end - 1;
    }
    for (int32_t position = 0; position < program->ops.count; position++) {
        int32_t end = end_of_detour(program, position);
        if (!end) continue;
        state->labels[first_label + position] = state->code.bytes.count;
        for (int32_t at = position + 1; at < end; at++) write_op(state, at);
        tl_target_jump(&state->code);
        note_jump(state, program->ops.at[end].target);
    }
}

static void write_exits(assembler *state) {
    const tl_typed_program *program = state->program;
    int32_t end = program->label_count + program->exits.count;
    for (int32_t exit = 0; exit < program->exits.count; exit++) {
        if (state->labels[program->label_count + exit] == 0) continue;
        state->labels[program->label_count + exit] = state->code.bytes.count;
        const tl_typed_exit *taken = &program->exits.at[exit];
        for (int32_t i = 0; i < taken->spill_count; i++)
            write_store(state, &program->spills.at[taken->first_spill + i]);
        tl_target_set(&state->code, tl_target_call_result, exit);
        tl_target_jump(&state->code);
        note_jump(state, end);
    }
    state->labels[end] = state->code.bytes.count;
    tl_target_return(&state->code);
}

static void write_program(assembler *state) {
    const tl_typed_program *program = state->program;
    tl_target_enter(&state->code);
    for (tl_reg reg = TL_FRAME_REG + 1; reg < program->registers.count; reg++) {
        int machine = state->residences[reg].machine;
        if (machine == TL_IN_CELL) continue;
        if (tl_is_constant_reg(program, reg)) access_cell(state, TL_TYPED_LOAD, reg, machine);
        if (!(tl_target_banks[tl_bank_of(type_of(state, reg))].preserved >> machine & 1))
            state->clobbered[state->clobbered_count++] = reg;
    }
    write_ops(state);
    write_exits(state);
    for (int32_t i = 0; i < state->jump_count && !state->code.out_of_memory; i++)
        tl_target_aim(&state->code, state->jumps[i].end, state->labels[state->jumps[i].label]);
}

bool tl_has_machine_code(void) { return tl_target_runs_here() && tl_may_make_executable(); }

bool tl_assemble(const tl_typed_program *program, tl_machine_code *code) {
    tl_arena arena = {0};
    assembler state = {
        .program = program,
        .residences = tl_allocate_registers(program, &arena),
        .labels = TL_ARENA_NEW(
            &arena, int32_t, program->label_count + program->exits.count + 1 + program->ops.count),
        .jumps = TL_ARENA_NEW(&arena, jump, 2 * program->ops.count + program->exits.count),
        .clobbered = TL_ARENA_NEW(&arena, tl_reg, program->registers.count)};
    bool has_memory = state.residences && state.labels && state.jumps && state.clobbered;
    if (has_memory) write_program(&state);
    has_memory &= !state.code.out_of_memory;
    *code = (tl_machine_code){.bytes = (size_t)state.code.bytes.count};
    if (has_memory && code->bytes <= MOST_CODE_BYTES)
        code->run = (int32_t(*)(tl_cell *))tl_make_executable(state.code.bytes.at, code->bytes);
    tl_free(state.code.bytes.at);
    tl_arena_release(&arena);
    return has_memory;
}

#endif
