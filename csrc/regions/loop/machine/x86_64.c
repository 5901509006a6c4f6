/* Machine code for x86-64 with AVX2, under the System V calling convention. */
#include <string.h>

#include "base/cpu.h"
#include "regions/loop/machine/target.h"

#ifdef __x86_64__

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R12 = 12, R13, R14, R15 };
/* The vector registers that are not free. Single instructions use the first as they like. */
enum { SPARE = 12, VECTOR_A, VECTOR_B, VECTOR_C };

const tl_register_bank tl_target_banks[TL_BANK_COUNT] = {
    {.free = 0xffe0, .preserved = 0xf000 | 1 << RBP, .scratch = {RAX, RCX, RDX}},
    {.free = 0x0fff, .scratch = {VECTOR_A, VECTOR_B, VECTOR_C}}};
const int tl_target_frame = RBX, tl_target_call_result = RAX;

bool tl_target_runs_here(void) { return tl_active_isa >= TL_ISA_avx2; }

/* Encoding. */

/* What ModRM names: a register, or the memory `offset` bytes from the address in it. */
typedef struct operand {
    int reg;
    bool is_memory;
    int32_t offset;
} operand;

static operand direct(int reg) { return (operand){.reg = reg}; }
static void byte(tl_code_buffer *code, int value) { tl_append_code(code, (uint64_t)value, 1); }
static bool fits_32_bits(int64_t value) { return value == (int32_t)value; }

static void modrm(tl_code_buffer *code, int reg, operand rm) {
    int width = rm.offset == (int8_t)rm.offset ? 1 : 4;
    int mode = !rm.is_memory ? 3 : width == 1 ? 1 : 2;
    byte(code, mode << 6 | (reg & 7) << 3 | (rm.reg & 7));
    if (!rm.is_memory) return;
    if ((rm.reg & 7) == RSP) byte(code, 0x24);
    tl_append_code(code, (uint64_t)rm.offset, width);
}

/* Opcodes of general instructions, which work on 64 bits unless they are marked NARROW. */
enum {
    NARROW = 1 << 16,
    ADD = 0x03,
    OR = 0x0b,
    AND = 0x23,
    SUB = 0x2b,
    XOR = 0x33,
    CMP = 0x3b,
    MOV = 0x8b,
    LEA = 0x8d,
    IMUL = 0x0faf,
    CMOV = 0x0f40,
    SET = NARROW | 0x0f90,
    MOVZX_BYTE = 0x0fb6,
    UNARY = 0xf7, /* with one of the next three in place of a register */
    NEGATE = 3,
    MULTIPLY = 4,
    DIVIDE = 6,
};
/* Conditions. Flipping the lowest bit gives the opposite. */
enum { BELOW = 2, NOT_BELOW, EQUAL, NOT_EQUAL, ABOVE = 7, LESS = 12, LESS_OR_EQUAL = 14, GREATER };

static void general(tl_code_buffer *code, int opcode, int reg, operand rm) {
    byte(code, 0x40 | !(opcode & NARROW) << 3 | reg >> 3 << 2 | rm.reg >> 3);
    if (opcode & 0xff00) byte(code, opcode >> 8 & 0xff);
    byte(code, opcode & 0xff);
    modrm(code, reg, rm);
}

/* An opcode of a vector instruction is its last byte and these. */
enum {
    P_66 = 1 << 8,
    P_F3 = 2 << 8,
    P_F2 = 3 << 8,
    YMM = 4 << 8,
    WIDE = 0x80 << 8,
    MAP_38 = P_66 | 1 << 16,
    MAP_3A = P_66 | 2 << 16,
    MOVD_IN = P_66 | 0x6e,
    MOVD_OUT = P_66 | 0x7e,
    XORPS = 0x57,
    CMPPS = 0xc2,
};

static void vector(tl_code_buffer *code, int opcode, int reg, int source, operand rm) {
    int last = (opcode >> 8 & 0x87) | (~source & 15) << 3, map = 1 + (opcode >> 16);
    if (map == 1 && rm.reg < 8 && !(opcode & WIDE)) {
        byte(code, 0xc5);
        byte(code, (reg < 8) << 7 | last);
    } else {
        byte(code, 0xc4);
        byte(code, (reg < 8) << 7 | 0x40 | (rm.reg < 8) << 5 | map);
        byte(code, last);
    }
    byte(code, opcode & 0xff);
    modrm(code, reg, rm);
}

static void vector_with(tl_code_buffer *code, int opcode, int reg, int source, operand rm,
                        int immediate) {
    vector(code, opcode, reg, source, rm);
    byte(code, immediate);
}

/* The ss, sd, ps or pd form of an arithmetic instruction. */
static int form_of(tl_reg_type type) {
    return type == TL_REG_FLOAT32   ? P_F3
           : type == TL_REG_FLOAT64 ? P_F2
           : type == TL_REG_DOUBLES ? YMM | P_66
                                    : YMM;
}
static int width_of(tl_reg_type type) { return type >= TL_REG_FLOATS ? YMM : 0; }

/* Entering and leaving. */

static const uint8_t saved_registers[] = {RBX, RBP, R12, R13, R14, R15, RCX /* for alignment */};

static void clear_upper_halves(tl_code_buffer *code) { tl_append_code(code, 0x77f8c5, 3); }

void tl_target_enter(tl_code_buffer *code) {
    tl_append_code(code, 0xfa1e0ff3, 4); /* endbr64 */
    for (size_t i = 0; i < sizeof saved_registers; i++) {
        byte(code, 0x40 | saved_registers[i] >> 3);
        byte(code, 0x50 | (saved_registers[i] & 7));
    }
    general(code, MOV, RBX, direct(RDI));
}

void tl_target_return(tl_code_buffer *code) {
    for (size_t i = sizeof saved_registers; i-- > 0;) {
        byte(code, 0x40 | saved_registers[i] >> 3);
        byte(code, 0x58 | (saved_registers[i] & 7));
    }
    clear_upper_halves(code);
    byte(code, 0xc3);
}

void tl_target_align(tl_code_buffer *code) {
    static const uint32_t no_operations[] = {0, 0x90, 0x9066, 0x001f0f, 0x00401f0f};
    for (int gap = -code->bytes.count & 15; gap > 0; gap -= 4)
        tl_append_code(code, no_operations[TL_MIN(gap, 4)], TL_MIN(gap, 4));
}

void tl_target_call(tl_code_buffer *code, int64_t address) {
    general(code, MOV, RDI, direct(RAX));
    general(code, MOV, RSI, direct(RCX));
    tl_target_set(code, RAX, address);
    clear_upper_halves(code);
    general(code, NARROW | 0xff, 2, direct(RAX));
}

/* Moves, none of which changes the flags. */

void tl_target_set(tl_code_buffer *code, int out, int64_t value) {
    if (fits_32_bits(value)) {
        general(code, 0xc7, 0, direct(out));
    } else {
        byte(code, 0x48 | out >> 3);
        byte(code, 0xb8 | (out & 7));
    }
    tl_append_code(code, (uint64_t)value, fits_32_bits(value) ? 4 : 8);
}

void tl_target_move(tl_code_buffer *code, tl_reg_type type, int out, int from) {
    if (out == from) return;
    if (type == TL_REG_INT) general(code, MOV, out, direct(from));
    else vector(code, width_of(type) | 0x28, out, 0, direct(from));
}

/* Integers. */

static int extending_move(tl_dtype dtype) {
    switch (dtype) {
    case TL_INT64: return MOV;
    case TL_INT32: return 0x63;
    case TL_INT16: return 0x0fbf;
    case TL_INT8: return 0x0fbe;
    default: return MOVZX_BYTE;
    }
}

static int b_in_register(tl_code_buffer *code, tl_operands operands) {
    if (!operands.b_is_number) return operands.b;
    tl_target_set(code, RCX, operands.number);
    return RCX;
}

/* One of ADD to CMP, or IMUL, of `reg` and the operand b. */
static void combine(tl_code_buffer *code, int opcode, int reg, tl_operands operands) {
    if (!operands.b_is_number || !fits_32_bits(operands.number)) {
        general(code, opcode, reg, direct(b_in_register(code, operands)));
        return;
    }
    bool is_short = operands.number == (int8_t)operands.number;
    if (opcode == IMUL) general(code, is_short ? 0x6b : 0x69, reg, direct(reg));
    else general(code, is_short ? 0x83 : 0x81, opcode >> 3, direct(reg));
    tl_append_code(code, (uint64_t)operands.number, is_short ? 1 : 4);
}

static void compute_in_place(tl_code_buffer *code, int opcode, tl_operands operands) {
    bool spoils_b = !operands.b_is_number && operands.b == operands.out;
    int work = spoils_b ? RDX : operands.out;
    tl_target_move(code, TL_REG_INT, work, operands.a);
    combine(code, opcode, work, operands);
    tl_target_move(code, TL_REG_INT, operands.out, work);
}

static int condition_of(tl_test test) {
    static const uint8_t conditions[] = {EQUAL, LESS, LESS_OR_EQUAL, BELOW};
    return conditions[test >> 1] ^ (test & 1);
}

static void set_if(tl_code_buffer *code, int condition, int out) {
    general(code, SET | condition, 0, direct(out));
    general(code, MOVZX_BYTE, out, direct(out));
}

/* out = condition ? a : b, by the flags. */
static void choose(tl_code_buffer *code, int condition, int out, int a, int b) {
    if (out != b) tl_target_move(code, TL_REG_INT, out, a);
    general(code, CMOV | (out == b ? condition : condition ^ 1), out, direct(out == b ? a : b));
}

static void add_scaled(tl_code_buffer *code, tl_operands operands, int64_t scale) {
    int index = b_in_register(code, operands), out = operands.out;
    if (scale != 2 && scale != 4 && scale != 8) {
        tl_target_set(code, RDX, scale);
        general(code, IMUL, RDX, direct(index));
        index = RDX;
        scale = 1;
    }
    byte(code, 0x48 | out >> 3 << 2 | index >> 3 << 1 | operands.a >> 3);
    byte(code, LEA);
    byte(code, 0x44 | (out & 7) << 3);
    byte(code, __builtin_ctzll((uint64_t)scale) << 6 | (index & 7) << 3 | (operands.a & 7));
    byte(code, 0);
}

static void compute_int(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    int out = operands.out, a = operands.a;
    switch (op->opcode) {
    case TL_TYPED_ADD:
        if (operands.b_is_number && fits_32_bits(operands.number))
            general(code, LEA, out, (operand){a, true, (int32_t)operands.number});
        else compute_in_place(code, ADD, operands);
        break;
    case TL_TYPED_SUB: compute_in_place(code, SUB, operands); break;
    case TL_TYPED_MUL: compute_in_place(code, IMUL, operands); break;
    case TL_TYPED_AND: compute_in_place(code, AND, operands); break;
    case TL_TYPED_OR: compute_in_place(code, OR, operands); break;
    case TL_TYPED_XOR: compute_in_place(code, XOR, operands); break;
    case TL_TYPED_DIV:
    case TL_TYPED_MUL_HIGH: {
        bool divides = op->opcode == TL_TYPED_DIV;
        tl_target_move(code, TL_REG_INT, RAX, a);
        if (divides) general(code, XOR, RDX, direct(RDX));
        general(code, UNARY, divides ? DIVIDE : MULTIPLY, direct(b_in_register(code, operands)));
        tl_target_move(code, TL_REG_INT, out, divides ? RAX : RDX);
        break;
    }
    case TL_TYPED_SHIFT_LEFT:
    case TL_TYPED_SHIFT_RIGHT:
        if (!operands.b_is_number) tl_target_move(code, TL_REG_INT, RCX, operands.b);
        tl_target_move(code, TL_REG_INT, out, a);
        general(code, operands.b_is_number ? 0xc1 : 0xd3, op->opcode == TL_TYPED_SHIFT_LEFT ? 4 : 7,
                direct(out));
        if (operands.b_is_number) byte(code, (int)(operands.number & 63));
        break;
    case TL_TYPED_LARGER:
    case TL_TYPED_SMALLER: {
        int b = b_in_register(code, operands);
        general(code, CMP, a, direct(b));
        choose(code, op->opcode == TL_TYPED_LARGER ? GREATER : LESS, out, a, b);
        break;
    }
    case TL_TYPED_SELECT:
        general(code, 0x85, operands.c, direct(operands.c)); /* test */
        choose(code, NOT_EQUAL, out, a, b_in_register(code, operands));
        break;
    case TL_TYPED_COMPARE:
        combine(code, CMP, a, operands);
        set_if(code, condition_of(op->test), out);
        break;
    case TL_TYPED_ADD_SCALED: add_scaled(code, operands, op->number); break;
    default: general(code, extending_move(op->dtype), out, direct(a));
    }
}

/* Floats and masks. */

/* All ones in SPARE if the int is 1, and zeros if it is 0. */
static void spread_bit(tl_code_buffer *code, int reg) {
    tl_target_move(code, TL_REG_INT, RDX, reg);
    general(code, UNARY, NEGATE, direct(RDX));
    vector(code, WIDE | MOVD_IN, SPARE, 0, direct(RDX));
}

static void blend(tl_code_buffer *code, tl_reg_type type, int out, int mask, int yes, int no) {
    vector_with(code, width_of(type) | MAP_3A | 0x4a, out, no, direct(yes), mask << 4);
}

static void change_sign(tl_code_buffer *code, const tl_typed_op *op, int out, int a) {
    int width = width_of(op->type), is_double = tl_is_double(op->type);
    vector(code, width | P_66 | 0x76, SPARE, SPARE, direct(SPARE)); /* all ones */
    vector_with(code, width | P_66 | (0x72 + is_double), 6, SPARE, direct(SPARE),
                is_double ? 63 : 31); /* shifted left */
    vector(code, width | (op->opcode == TL_TYPED_NEG ? XORPS : 0x55), out, SPARE, direct(a));
}

static void compute_float(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    static const uint8_t plain[] = {
        [TL_TYPED_ADD] = 0x58, [TL_TYPED_SUB] = 0x5c,    [TL_TYPED_MUL] = 0x59,
        [TL_TYPED_DIV] = 0x5e, [TL_TYPED_LARGER] = 0x5f, [TL_TYPED_SMALLER] = 0x5d,
        [TL_TYPED_AND] = 0x54, [TL_TYPED_OR] = 0x56,     [TL_TYPED_XOR] = XORPS};
    static const uint8_t predicates[] = {
        [TL_IF_EQ] = 0, [TL_IF_NE] = 4, [TL_IF_LT] = 1, [TL_IF_LE] = 2};
    enum { UNORDERED = 3, QUIETLY = 8 };
    int out = operands.out, a = operands.a, b = operands.b, form = form_of(op->type);
    bool has_lanes = op->type >= TL_REG_FLOATS;
    int rest = has_lanes ? 0 : a; /* the upper lanes of a single number's result come from here */
    switch (op->opcode) {
    case TL_TYPED_COMPARE:
        vector_with(code, form | CMPPS, has_lanes ? out : SPARE, a, direct(b),
                    predicates[op->test]);
        if (has_lanes) break;
        vector(code, MOVD_OUT, SPARE, 0, direct(out));
        combine(code, AND, out, (tl_operands){.b_is_number = true, .number = 1});
        break;
    case TL_TYPED_SELECT:
        if (!has_lanes) spread_bit(code, operands.c);
        blend(code, op->type, out, has_lanes ? operands.c : SPARE, a, b);
        break;
    case TL_TYPED_KEEP_NAN:
        vector_with(code, form | CMPPS, SPARE, b, direct(b), UNORDERED);
        blend(code, op->type, out, SPARE, b, a);
        break;
    case TL_TYPED_NEG:
    case TL_TYPED_ABS: change_sign(code, op, out, a); break;
    case TL_TYPED_SQRT: vector(code, form | 0x51, out, rest, direct(a)); break;
    case TL_TYPED_ROUND:
    case TL_TYPED_FLOOR:
    case TL_TYPED_CEIL:
    case TL_TYPED_TRUNC:
        vector_with(code, MAP_3A | (has_lanes ? YMM | 0x08 : 0x0a) | tl_is_double(op->type), out,
                    rest, direct(a), QUIETLY | (op->opcode - TL_TYPED_ROUND));
        break;
    default: vector(code, form | plain[op->opcode], out, a, direct(b));
    }
}

static void convert(tl_code_buffer *code, const tl_typed_op *op, int out, int a) {
    if (op->out_type >= TL_REG_FLOATS) {
        if (op->type == TL_REG_INT) spread_bit(code, a);
        vector(code, YMM | MAP_38 | 0x18 | tl_is_double(op->type), out, 0,
               direct(op->type == TL_REG_INT ? SPARE : a));
    } else if (op->out_type == TL_REG_INT) {
        vector(code, WIDE | form_of(op->type) | 0x2c, out, 0, direct(a));
    } else if (op->type == TL_REG_INT) {
        vector(code, XORPS, SPARE, SPARE, direct(SPARE)); /* so that it waits for nothing else */
        vector(code, WIDE | form_of(op->out_type) | 0x2a, out, SPARE, direct(a));
    } else {
        vector(code, form_of(op->type) | 0x5a, out, a, direct(a));
    }
}

void tl_target_compute(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    if (op->opcode == TL_TYPED_CONVERT) convert(code, op, operands.out, operands.a);
    else if (op->type == TL_REG_INT) compute_int(code, op, operands);
    else compute_float(code, op, operands);
}

/* Memory. */

static void access_bytes(tl_code_buffer *code, bool stores, int64_t bytes, int reg,
                         operand memory) {
    if (bytes == 2)
        vector_with(code, stores ? MAP_3A | 0x15 : P_66 | 0xc4, reg, stores ? 0 : reg, memory, 0);
    else
        vector(code,
               (bytes == 4    ? P_F3
                : bytes == 8  ? P_F2
                : bytes == 32 ? YMM
                              : 0) |
                   (0x10 + stores),
               reg, 0, memory);
}

static void load_mask(tl_code_buffer *code, int lanes, int out, operand memory) {
    if (lanes < TL_TYPED_LANES) access_bytes(code, false, lanes, out, memory);
    vector(code, YMM | MAP_38 | 0x31, out, 0, lanes < TL_TYPED_LANES ? direct(out) : memory);
    vector(code, XORPS, SPARE, SPARE, direct(SPARE));
    vector(code, YMM | P_66 | 0x66, out, out, direct(SPARE)); /* widened, and compared with zero */
}

static void store_mask(tl_code_buffer *code, int lanes, int value, operand memory) {
    vector_with(code, YMM | MAP_3A | 0x19, value, 0, direct(SPARE), 1); /* the upper half */
    vector(code, P_66 | 0x6b, SPARE, value, direct(SPARE));             /* packed to words */
    vector(code, P_66 | 0x63, SPARE, SPARE, direct(SPARE));             /* and to bytes */
    vector(code, MAP_38 | 0x1c, SPARE, 0, direct(SPARE));               /* -1 becomes 1 */
    access_bytes(code, true, lanes, SPARE, memory);
}

void tl_target_access(tl_code_buffer *code, const tl_typed_op *op, int value, int base) {
    operand memory = {base, true, (int32_t)op->number};
    bool stores = op->opcode == TL_TYPED_STORE;
    int64_t size = tl_dtype_size(op->dtype);
    if (op->type == TL_REG_MASK) {
        (stores ? store_mask : load_mask)(code, op->lanes, value, memory);
    } else if (op->type != TL_REG_INT) {
        access_bytes(code, stores, size * op->lanes, value, memory);
    } else if (stores) {
        if (size == 2) byte(code, 0x66);
        general(code, (size < 8 ? NARROW : 0) | (size == 1 ? 0x88 : 0x89), value, memory);
    } else if (op->dtype == TL_BOOL) {
        general(code, NARROW | 0x80, CMP >> 3, memory);
        byte(code, 0);
        set_if(code, NOT_EQUAL, value);
    } else {
        general(code, extending_move(op->dtype), value, memory);
    }
}

/* Jumps. */

void tl_target_jump(tl_code_buffer *code) { tl_append_code(code, 0xe9, 5); }

void tl_target_branch(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    int condition = condition_of(op->test);
    if (op->type == TL_REG_INT) {
        combine(code, CMP, operands.a, operands);
    } else { /* b is compared with a, since NaN counts as below */
        vector(code, (op->type == TL_REG_FLOAT64 ? P_66 : 0) | 0x2e, operands.b, 0,
               direct(operands.a));
        condition = (op->test <= TL_IF_NOT_LT ? ABOVE : NOT_BELOW) ^ (op->test & 1);
    }
    tl_append_code(code, (uint64_t)(0x80 | condition) << 8 | 0x0f, 6);
}

void tl_target_aim(tl_code_buffer *code, int32_t jump_end, int32_t destination) {
    int32_t distance = destination - jump_end;
    memcpy(code->bytes.at + jump_end - sizeof distance, &distance, sizeof distance);
}

#endif
