/* Machine code against the interpreter, on random typed programs. They have more live values than
 * the processor has registers, so operands come from registers, cells and constants in every mix.
 */
#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "expect.h"
#include "regions/loop/machine/machine.h"
#include "regions/loop/typed/optimize.h"

enum {
    TYPE_COUNT = TL_REG_DOUBLES + 1,
    MOST_VARIABLES = 24,
    MEMORY_BYTES = 1 << 16,
    PROGRAMS = 1500
};

static uint64_t seed;
static tl_typed_program program;
static tl_reg variables[TYPE_COUNT][MOST_VARIABLES], memory_reg;
static int variable_count;
/* The first half is read, and the second written. */
static _Alignas(64) unsigned char memory[2 * MEMORY_BYTES];

static int below(int limit) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((seed >> 33) % (uint64_t)limit);
}

static int64_t odd_int(void) {
    static const int64_t edges[] = {0,         1,         -1,        2,         8,
                                    127,       128,       4095,      4096,      -4096,
                                    INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 0x123456789abc,
                                    -0x10000};
    return below(2) ? edges[below(TL_COUNT_OF(edges))] : below(200) - 100;
}

static double odd_float(void) {
    static const double edges[] = {0,      -0.0,    NAN,   INFINITY, -INFINITY,
                                   0x1p63, -0x1p63, 1e-40, 2.5,      1e30};
    return below(4) ? (below(2000) - 1000) / 7.0 : edges[below(TL_COUNT_OF(edges))];
}

static tl_reg variable(tl_reg_type type) { return variables[type][below(variable_count)]; }

static tl_reg operand(tl_reg_type type) {
    if (type == TL_REG_MASK || below(4)) return variable(type);
    return type == TL_REG_INT ? tl_int_reg(&program, odd_int())
                              : tl_number_reg(&program, type, odd_float());
}

static tl_reg masked(int64_t bits) {
    return tl_put_binary(&program, TL_TYPED_AND, operand(TL_REG_INT), tl_int_reg(&program, bits));
}

static tl_typed_opcode between(tl_typed_opcode first, tl_typed_opcode last) {
    return first + below((int)(last - first) + 1);
}

static tl_reg comparison(tl_reg_type type) {
    static const tl_test of_floats[] = {TL_IF_EQ, TL_IF_NE, TL_IF_LT, TL_IF_LE};
    tl_test test = type == TL_REG_INT ? (tl_test)below(8) : of_floats[below(4)];
    tl_reg a = operand(type);
    return tl_put_compare(&program, test, a, operand(type));
}

static tl_dtype dtype_for(tl_reg_type type) {
    static const tl_dtype dtypes[] = {TL_INT64,   TL_FLOAT32, TL_FLOAT64,
                                      TL_FLOAT32, TL_BOOL,    TL_FLOAT64};
    return type != TL_REG_INT ? dtypes[type] : below(6) ? (tl_dtype)below(TL_INT64 + 1) : TL_BOOL;
}

static int lanes_in(tl_reg_type type) {
    return type < TL_REG_FLOATS ? 1 : tl_lanes_of(dtype_for(type));
}

/* Near the base or far from it, on either side. */
static tl_place some_place(int half) {
    int64_t start = half * MEMORY_BYTES, shift = 8 * below(below(2) ? 40 : MEMORY_BYTES / 8 - 80);
    int64_t place = 8 * below(below(2) ? 40 : MEMORY_BYTES / 8 - 80);
    tl_reg base =
        tl_put_binary(&program, TL_TYPED_ADD, memory_reg, tl_int_reg(&program, start + shift));
    return tl_place_at(base, place - shift);
}

/* The lanes that a short load leaves open are not compared, so it is stored at once. */
static void copy_elements(tl_reg_type type) {
    tl_dtype dtype = dtype_for(type);
    int all = lanes_in(type), lanes = all == 1 ? 1 : all >> below(all / 4 + 1);
    tl_reg value = tl_put_load(&program, some_place(0), dtype, lanes);
    tl_put_store(&program, some_place(1), dtype, lanes, value);
    if (lanes == all) tl_put_move(&program, variable(type), value);
}

static int64_t mix(void *a, void *b, int64_t c) {
    volatile double clobbered = exp((double)(c & 7));
    return (int64_t)(3 * (uintptr_t)a + 5 * (uintptr_t)b + (uint64_t)c + (uint64_t)clobbered);
}

static tl_reg some_int(tl_reg a, tl_reg b) {
    static const int64_t scales[] = {2, 4, 8, 16, -4, 12, 1LL << 40};
    switch (below(10)) {
    case 0: return comparison(below(TL_REG_FLOATS));
    case 1:
        return tl_put_binary(&program, between(TL_TYPED_SHIFT_LEFT, TL_TYPED_SHIFT_RIGHT), a,
                             masked(63));
    case 2: return tl_put_add_scaled(&program, a, b, scales[below(TL_COUNT_OF(scales))]);
    case 3: return tl_put_wrap(&program, a, below(TL_INT64));
    case 4: return tl_put_convert(&program, operand(TL_REG_FLOAT32 + below(2)), TL_REG_INT);
    case 5: return tl_put_call(&program, mix, a, b, operand(TL_REG_INT));
    case 6:
        b = tl_put_binary(&program, TL_TYPED_OR, masked(0xfffffffff), tl_int_reg(&program, 1));
        return tl_put_binary(&program, TL_TYPED_DIV, masked(INT64_MAX), b);
    case 7: return tl_put_binary(&program, between(TL_TYPED_AND, TL_TYPED_XOR), a, b);
    case 8: return tl_put_binary(&program, between(TL_TYPED_LARGER, TL_TYPED_SMALLER), a, b);
    default:
        return tl_put_binary(
            &program, below(4) ? between(TL_TYPED_ADD, TL_TYPED_MUL) : TL_TYPED_MUL_HIGH, a, b);
    }
}

static tl_reg some_value(tl_reg_type type) {
    tl_reg a = operand(type), b = operand(type);
    if (type == TL_REG_MASK) {
        if (below(4) == 0) return tl_put_convert(&program, comparison(TL_REG_INT), type);
        return below(2) ? comparison(TL_REG_FLOATS)
                        : tl_put_binary(&program, between(TL_TYPED_AND, TL_TYPED_XOR), a, b);
    }
    if (below(6) == 0)
        return tl_put_select(&program,
                             type == TL_REG_FLOATS
                                 ? operand(TL_REG_MASK)
                                 : comparison(type == TL_REG_DOUBLES ? type : TL_REG_INT),
                             a, b);
    if (type == TL_REG_INT) return some_int(a, b);
    switch (below(6)) {
    case 0:
        return tl_put_convert(&program,
                              operand(type == TL_REG_FLOATS    ? TL_REG_FLOAT32
                                      : type == TL_REG_DOUBLES ? TL_REG_FLOAT64
                                                               : below(TL_REG_FLOATS)),
                              type);
    case 1: return tl_put_binary(&program, TL_TYPED_KEEP_NAN, a, b);
    case 2: return tl_put_unary(&program, between(TL_TYPED_NEG, TL_TYPED_TRUNC), a);
    default: return tl_put_binary(&program, between(TL_TYPED_ADD, TL_TYPED_SMALLER), a, b);
    }
}

static int32_t new_exit(void) {
    int32_t exit = tl_new_exit(&program);
    for (int type = 0; type < TYPE_COUNT; type++)
        for (int i = 0; i < variable_count; i++) tl_spill_reg(&program, exit, variables[type][i]);
    return exit;
}

static void write_block(int depth) {
    tl_reg zero = tl_int_reg(&program, 0);
    for (int count = 1 + below(12); count > 0; count--) {
        tl_reg_type type = below(TYPE_COUNT);
        int32_t label = tl_new_label(&program);
        int kind = below(depth < 2 ? 14 : 12);
        if (kind < 9) {
            tl_reg value = some_value(type);
            tl_put_move(&program, variable(type), value);
        } else if (kind < 11) {
            copy_elements(type);
        } else if (kind == 11) {
            tl_put_leave_if(&program, TL_IF_EQ, masked(63), tl_int_reg(&program, 37), new_exit());
        } else if (kind == 12) {
            tl_put_branch(&program, below(2), comparison(below(TL_REG_FLOATS)), zero, label);
            write_block(depth + 1);
            tl_put_label(&program, label);
        } else {
            tl_reg trip = tl_put_variable(&program, tl_int_reg(&program, 3));
            tl_put_label(&program, label);
            write_block(depth + 1);
            tl_put_move(&program, trip,
                        tl_put_binary(&program, TL_TYPED_SUB, trip, tl_int_reg(&program, 1)));
            tl_put_branch(&program, TL_IF_LT, zero, trip, label);
        }
    }
}

static void write_program(void) {
    EXPECT(tl_typed_begin(&program));
    variable_count = 1 + below(below(2) ? 4 : MOST_VARIABLES);
    memory_reg = tl_put_variable(&program, tl_address_reg(&program, memory));
    for (int type = 0; type < TYPE_COUNT; type++)
        for (int i = 0; i < variable_count; i++) {
            int lanes = lanes_in(type);
            variables[type][i] = tl_put_variable(
                &program, tl_put_load(&program, some_place(0), dtype_for(type), lanes));
        }
    write_block(0);
    tl_put_leave(&program, new_exit());
    tl_typed_optimize(&program, true);
    EXPECT(!program.out_of_memory && !program.is_too_large);
}

/* Which NaN an operation gives is up to the processor. */
static bool are_alike(tl_reg_type type, const tl_cell *a, const tl_cell *b) {
    if (type == TL_REG_INT) return a->i == b->i;
    for (int lane = 0; lane < lanes_in(type); lane++) {
        bool is_alike = tl_is_double(type)
                            ? a->wide_mask[lane] == b->wide_mask[lane] ||
                                  (isnan(a->doubles[lane]) && isnan(b->doubles[lane]))
                            : a->mask[lane] == b->mask[lane] ||
                                  (isnan(a->floats[lane]) && isnan(b->floats[lane]));
        if (!is_alike) return false;
    }
    return true;
}

static void compare_engines(void) {
    static unsigned char written[MEMORY_BYTES];
    tl_machine_code code;
    tl_cell *expected = tl_typed_frame_new(&program), *got = tl_typed_frame_new(&program);
    EXPECT(expected && got && tl_assemble(&program, &code) && code.run);
    memset(memory + MEMORY_BYTES, 0, MEMORY_BYTES);
    int32_t taken = tl_typed_interpret(&program, expected);
    memcpy(written, memory + MEMORY_BYTES, MEMORY_BYTES);
    memset(memory + MEMORY_BYTES, 0, MEMORY_BYTES);
    EXPECT(code.run(got) == taken && memcmp(written, memory + MEMORY_BYTES, MEMORY_BYTES) == 0);
    for (int type = 0; type < TYPE_COUNT; type++)
        for (int i = 0; i < variable_count; i++)
            EXPECT(are_alike(type, &expected[variables[type][i]], &got[variables[type][i]]));
    tl_machine_code_release(&code);
    tl_typed_frame_free(&program, expected);
    tl_typed_frame_free(&program, got);
}

int main(void) {
    tl_error err;
    EXPECT(tl_select_isa(NULL, &err) == TL_OK);
    if (!tl_has_machine_code()) return puts("skipped: no machine code for this processor") < 0;
    for (size_t at = 0; at < MEMORY_BYTES; at += sizeof(double)) {
        double wide = odd_float();
        float pair[] = {(float)odd_float(), (float)odd_float()};
        memcpy(memory + at, below(2) ? (void *)&wide : pair, sizeof wide);
    }
    for (int count = 0; count < PROGRAMS; count++) {
        write_program();
        compare_engines();
        tl_typed_release(&program);
    }
    return 0;
}
