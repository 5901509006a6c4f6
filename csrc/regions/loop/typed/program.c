/* Building a typed program. */
#include "regions/loop/typed/program.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

/* Evaluates to the new item's index; or to 0, which every array that is indexed has, on failure. */
#define APPEND(program, array, most, ...)                                                          \
    (has_room((program), &(array).at, &(array).capacity, (array).count, (most),                    \
              sizeof *(array).at)                                                                  \
         ? ((array).at[(array).count] = (__VA_ARGS__), (array).count++)                            \
         : 0)

static inline bool has_room(tl_typed_program *program, void *items, size_t *capacity, int32_t count,
                            int32_t most, size_t item_size) {
    if (count >= most) program->is_too_large = true;
    else if ((size_t)count < *capacity || tl_grow(items, capacity, (size_t)count + 1, item_size))
        return true;
    else program->out_of_memory = true;
    return false;
}

bool tl_typed_begin(tl_typed_program *program) {
    *program = (tl_typed_program){0};
    for (int reg = TL_NO_REG; reg <= TL_FRAME_REG; reg++) tl_new_reg(program, TL_REG_INT);
    tl_new_slot(program, 0);
    tl_new_exit(program);
    return !program->out_of_memory;
}

void tl_typed_release(tl_typed_program *program) {
    tl_free(program->ops.at);
    tl_free(program->spills.at);
    tl_free(program->registers.at);
    tl_free(program->slots.at);
    tl_free(program->exits.at);
    tl_free(program->label_positions);
    *program = (tl_typed_program){0};
}

tl_reg tl_new_reg(tl_typed_program *program, tl_reg_type type) {
    return APPEND(program, program->registers, 2 * TL_MOST_TYPED_OPS, (tl_register){.type = type});
}

/* All lanes of a constant are alike, so its first word tells it from others. */
static tl_reg *recent_constant(tl_typed_program *program, tl_reg_type type, int64_t word) {
    uint64_t hash = ((uint64_t)word + type) * 0x9e3779b97f4a7c15 >> 32;
    return &program->recent_constants[hash % TL_COUNT_OF(program->recent_constants)];
}

tl_reg tl_constant_reg(tl_typed_program *program, tl_reg_type type, const tl_cell *value) {
    tl_reg *recent = recent_constant(program, type, value->i);
    if (tl_type_of_reg(program, *recent) == type && tl_reg_is(program, *recent, value->i))
        return *recent;
    tl_register constant = {type, true, *value};
    return *recent = APPEND(program, program->registers, 2 * TL_MOST_TYPED_OPS, constant);
}

tl_reg tl_int_reg(tl_typed_program *program, int64_t value) {
    tl_cell cell = {.mask = {0}};
    cell.i = value;
    return tl_constant_reg(program, TL_REG_INT, &cell);
}

void tl_settle_reg(tl_typed_program *program, tl_reg reg, int64_t value) {
    if (reg) program->registers.at[reg] = (tl_register){TL_REG_INT, true, {.i = value}};
}

tl_reg tl_address_reg(tl_typed_program *program, const void *address) {
    return tl_int_reg(program, (int64_t)(uintptr_t)address);
}

tl_reg tl_number_reg(tl_typed_program *program, tl_reg_type type, double value) {
    if (type == TL_REG_INT) return tl_int_reg(program, (int64_t)value);
    tl_cell cell = {.mask = {0}};
    int words = type >= TL_REG_FLOATS ? TL_TYPED_LANES : 1;
    if (tl_is_double(type))
        for (int lane = 0; 2 * lane < words; lane++) cell.doubles[lane] = value;
    else
        for (int lane = 0; lane < words; lane++) cell.floats[lane] = (float)value;
    return tl_constant_reg(program, type, &cell);
}

int32_t tl_new_slot(tl_typed_program *program, int64_t bytes) {
    /* Whole cache lines for what fills one, and no less than a word for any. */
    int64_t end = tl_round_up(program->slot_bytes + bytes, bytes >= 32 ? TL_ALIGNMENT : 8);
    if (end > TL_MOST_SLOT_BYTES) program->is_too_large = true;
    else program->slot_bytes = (int32_t)end;
    return APPEND(program, program->slots, TL_MOST_TYPED_OPS,
                  (tl_slot){.offset = -program->slot_bytes});
}

int32_t tl_new_exit(tl_typed_program *program) {
    return APPEND(program, program->exits, TL_MOST_TYPED_OPS, (tl_typed_exit){0});
}

void tl_expose_slot(tl_typed_program *program, int32_t slot) {
    program->slots.at[slot].is_exposed = program->slots.at[slot].stays_in_memory = true;
}

void tl_put_op(tl_typed_program *program, tl_typed_op op) {
    if (program->before_op) program->before_op(program->builder, &op);
    (void)APPEND(program, program->ops, TL_MOST_TYPED_OPS, op);
}

static bool is_known(const tl_typed_program *program, tl_reg reg) {
    return reg == TL_NO_REG || tl_is_constant_reg(program, reg);
}

static tl_reg put_computation(tl_typed_program *program, tl_typed_op op, tl_reg_type out_type) {
    op.type = tl_type_of_reg(program, op.a);
    op.out_type = out_type;
    /* An integer division by zero is built only behind a check that it never passes. */
    bool traps = op.opcode == TL_TYPED_DIV && op.type == TL_REG_INT && tl_reg_is(program, op.b, 0);
    if (is_known(program, op.a) && is_known(program, op.b) && is_known(program, op.c) && !traps) {
        const tl_register *registers = program->registers.at;
        tl_cell value = {.mask = {0}};
        tl_typed_evaluate(&op, &value, &registers[op.a].constant, &registers[op.b].constant,
                          &registers[op.c].constant);
        return tl_constant_reg(program, out_type, &value);
    }
    op.out = tl_new_reg(program, out_type);
    tl_put_op(program, op);
    return op.out;
}

tl_reg tl_put_unary(tl_typed_program *program, tl_typed_opcode opcode, tl_reg a) {
    return tl_put_binary(program, opcode, a, TL_NO_REG);
}

static bool commutes(tl_typed_opcode opcode) {
    return opcode == TL_TYPED_ADD || opcode == TL_TYPED_MUL ||
           (opcode >= TL_TYPED_AND && opcode <= TL_TYPED_XOR);
}

tl_reg tl_put_binary(tl_typed_program *program, tl_typed_opcode opcode, tl_reg a, tl_reg b) {
    tl_reg_type type = tl_type_of_reg(program, a);
    if (type == TL_REG_INT) {
        if (commutes(opcode) && tl_is_constant_reg(program, a) && !tl_is_constant_reg(program, b))
            return tl_put_binary(program, opcode, b, a);
        if ((opcode == TL_TYPED_ADD || opcode == TL_TYPED_SUB) && tl_reg_is(program, b, 0))
            return a;
        if (opcode == TL_TYPED_MUL && tl_reg_is(program, b, 1)) return a;
    }
    return put_computation(program, (tl_typed_op){.opcode = opcode, .a = a, .b = b}, type);
}

tl_reg tl_put_compare(tl_typed_program *program, tl_test test, tl_reg a, tl_reg b) {
    tl_typed_op op = {.opcode = TL_TYPED_COMPARE, .test = test, .a = a, .b = b};
    tl_reg_type type = tl_type_of_reg(program, a);
    return put_computation(program, op,
                           type == TL_REG_FLOATS    ? TL_REG_MASK
                           : type == TL_REG_DOUBLES ? type
                                                    : TL_REG_INT);
}

tl_reg tl_put_select(tl_typed_program *program, tl_reg condition, tl_reg yes, tl_reg no) {
    if (tl_is_constant_reg(program, condition)) return tl_int_in(program, condition) ? yes : no;
    tl_typed_op op = {.opcode = TL_TYPED_SELECT, .a = yes, .b = no, .c = condition};
    return put_computation(program, op, tl_type_of_reg(program, yes));
}

tl_reg tl_put_convert(tl_typed_program *program, tl_reg a, tl_reg_type type) {
    if (tl_type_of_reg(program, a) == type) return a;
    return put_computation(program, (tl_typed_op){.opcode = TL_TYPED_CONVERT, .a = a}, type);
}

tl_reg tl_put_wrap(tl_typed_program *program, tl_reg a, tl_dtype dtype) {
    if (dtype == TL_INT64) return a;
    tl_typed_op op = {.opcode = TL_TYPED_WRAP, .dtype = dtype, .a = a};
    return put_computation(program, op, TL_REG_INT);
}

tl_reg tl_put_add_scaled(tl_typed_program *program, tl_reg a, tl_reg b, int64_t scale) {
    if (scale == 0) return a;
    if (scale == 1 || tl_is_constant_reg(program, b))
        return tl_put_binary(program, TL_TYPED_ADD, a,
                             tl_put_binary(program, TL_TYPED_MUL, b, tl_int_reg(program, scale)));
    tl_typed_op op = {.opcode = TL_TYPED_ADD_SCALED, .a = a, .b = b, .number = scale};
    return put_computation(program, op, TL_REG_INT);
}

static tl_place with_base(const tl_typed_program *program, tl_place place) {
    if (place.base) return place;
    return (tl_place){TL_FRAME_REG, place.slot,
                      tl_wrapping_add(program->slots.at[place.slot].offset, place.offset)};
}

tl_place tl_put_step(tl_typed_program *program, tl_place place, tl_reg index, int64_t scale) {
    if (tl_is_constant_reg(program, index) || scale == 0) {
        place.offset =
            tl_wrapping_add(place.offset, tl_wrapping_mul(tl_int_in(program, index), scale));
        return place;
    }
    program->slots.at[place.slot].stays_in_memory = true;
    place = with_base(program, place);
    place.base = tl_put_add_scaled(program, place.base, index, scale);
    return place;
}

tl_reg tl_put_address(tl_typed_program *program, tl_place place) {
    tl_expose_slot(program, place.slot);
    place = with_base(program, place);
    return tl_put_binary(program, TL_TYPED_ADD, place.base, tl_int_reg(program, place.offset));
}

static tl_typed_op access_of(tl_typed_program *program, tl_typed_opcode opcode, tl_place place,
                             tl_dtype dtype, int lanes) {
    /* Machine code has room for 32 bits. */
    if (place.offset < INT32_MIN / 2 || place.offset > INT32_MAX / 2)
        place = tl_place_at(tl_put_address(program, place), 0);
    tl_reg_type type = dtype == TL_FLOAT32   ? TL_REG_FLOAT32
                       : dtype == TL_FLOAT64 ? TL_REG_FLOAT64
                                             : TL_REG_INT;
    if (lanes > 1) type = tl_in_lanes(type);
    place = with_base(program, place);
    return (tl_typed_op){.opcode = opcode,
                         .type = type,
                         .out_type = type,
                         .dtype = dtype,
                         .lanes = (uint8_t)lanes,
                         .a = place.base,
                         .target = place.slot,
                         .number = place.offset};
}

tl_reg tl_put_load(tl_typed_program *program, tl_place place, tl_dtype dtype, int lanes) {
    tl_typed_op op = access_of(program, TL_TYPED_LOAD, place, dtype, lanes);
    op.out = tl_new_reg(program, op.type);
    tl_put_op(program, op);
    return op.out;
}

void tl_put_store(tl_typed_program *program, tl_place place, tl_dtype dtype, int lanes,
                  tl_reg value) {
    tl_typed_op op = access_of(program, TL_TYPED_STORE, place, dtype, lanes);
    op.b = value;
    tl_put_op(program, op);
}

tl_reg tl_put_call(tl_typed_program *program, tl_typed_callee *callee, tl_reg a, tl_reg b,
                   tl_reg c) {
    tl_reg out = tl_new_reg(program, TL_REG_INT);
    tl_put_op(program, (tl_typed_op){.opcode = TL_TYPED_CALL,
                                     .out = out,
                                     .a = a,
                                     .b = b,
                                     .c = c,
                                     .number = (int64_t)(uintptr_t)callee});
    return out;
}

void tl_put_move(tl_typed_program *program, tl_reg out, tl_reg a) {
    tl_reg_type type = tl_type_of_reg(program, out);
    tl_put_op(
        program,
        (tl_typed_op){.opcode = TL_TYPED_MOVE, .type = type, .out_type = type, .out = out, .a = a});
}

tl_reg tl_put_variable(tl_typed_program *program, tl_reg a) {
    tl_reg variable = tl_new_reg(program, tl_type_of_reg(program, a));
    tl_put_move(program, variable, a);
    return variable;
}

void tl_put_publish(tl_typed_program *program, tl_reg reg) {
    if (!is_known(program, reg))
        tl_put_op(program, tl_cell_access(TL_TYPED_STORE, tl_type_of_reg(program, reg), reg));
}

void tl_put_label(tl_typed_program *program, int32_t label) {
    tl_put_op(program, (tl_typed_op){.opcode = TL_TYPED_LABEL, .target = label});
}

void tl_put_jump(tl_typed_program *program, int32_t label) {
    tl_put_op(program, (tl_typed_op){.opcode = TL_TYPED_JUMP, .target = label});
}

void tl_put_leave(tl_typed_program *program, int32_t exit) {
    tl_put_op(program, (tl_typed_op){.opcode = TL_TYPED_LEAVE, .target = exit});
}

static void put_conditional(tl_typed_program *program, tl_typed_op op, tl_typed_opcode always) {
    op.type = tl_type_of_reg(program, op.a);
    bool is_decided = is_known(program, op.a) && is_known(program, op.b);
    if (op.type == TL_REG_INT && op.a == op.b) {
        op.a = op.b = tl_int_reg(program, 0);
        is_decided = true;
    }
    if (!is_decided) tl_put_op(program, op);
    else if (!tl_reg_is(program, tl_put_compare(program, op.test, op.a, op.b), 0))
        tl_put_op(program, (tl_typed_op){.opcode = always, .target = op.target});
}

void tl_put_branch(tl_typed_program *program, tl_test test, tl_reg a, tl_reg b, int32_t label) {
    tl_typed_op op = {.opcode = TL_TYPED_BRANCH, .test = test, .a = a, .b = b, .target = label};
    put_conditional(program, op, TL_TYPED_JUMP);
}

void tl_put_leave_if(tl_typed_program *program, tl_test test, tl_reg a, tl_reg b, int32_t exit) {
    tl_typed_op op = {.opcode = TL_TYPED_LEAVE_IF, .test = test, .a = a, .b = b, .target = exit};
    put_conditional(program, op, TL_TYPED_LEAVE);
}

void tl_mark_rare(tl_typed_program *program, int32_t first) {
    for (int32_t at = TL_MAX(first, 0); at < program->ops.count; at++)
        program->ops.at[at].is_rare = true;
}

void tl_add_spill(tl_typed_program *program, int32_t exit, tl_typed_op spill) {
    int32_t index = APPEND(program, program->spills, TL_MOST_SPILLS, spill);
    if (program->exits.at[exit].spill_count++ == 0) program->exits.at[exit].first_spill = index;
}

void tl_spill_reg(tl_typed_program *program, int32_t exit, tl_reg reg) {
    if (!is_known(program, reg))
        tl_add_spill(program, exit,
                     tl_cell_access(TL_TYPED_STORE, tl_type_of_reg(program, reg), reg));
}

void tl_spill_slot(tl_typed_program *program, int32_t exit, int32_t slot) {
    program->slots.at[slot].is_spilled = true;
    tl_add_spill(program, exit, (tl_typed_op){.opcode = TL_TYPED_STORE, .target = slot});
}

static size_t bytes_before_cells(const tl_typed_program *program) {
    return (size_t)tl_round_up(program->slot_bytes, TL_ALIGNMENT);
}

tl_cell *tl_typed_frame_new(const tl_typed_program *program) {
    size_t before = bytes_before_cells(program);
    char *block = tl_malloc_aligned(before + (size_t)tl_cell_offset(program->registers.count));
    if (!block) return NULL;
    memset(block, 0, before);
    tl_cell *frame = (tl_cell *)(block + before);
    for (tl_reg reg = 0; reg < program->registers.count; reg++)
        frame[reg] = program->registers.at[reg].constant;
    frame[TL_FRAME_REG].i = (int64_t)(uintptr_t)frame;
    return frame;
}

void tl_typed_frame_free(const tl_typed_program *program, tl_cell *frame) {
    if (frame) tl_free((char *)frame - bytes_before_cells(program));
}
