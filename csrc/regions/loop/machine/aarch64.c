/* Machine code for AArch64, under its standard calling convention. */
#include <string.h>

#include "base/cpu.h"
#include "regions/loop/machine/target.h"

#ifdef __aarch64__

/* Single instructions use SPARE and VECTOR_SPARE as they like. */
enum { SCRATCH_B = 1, SPARE = 17, FRAME = 19, ZERO = 31, STACK = 31, VECTOR_SPARE = 31 };

/* The platform may own x18, and a call preserves only half of v8 to v15. */
const tl_register_bank tl_target_banks[TL_BANK_COUNT] = {
    {.free = 0x1ff0fff8, .preserved = 0x1ff00000, .scratch = {0, SCRATCH_B, 2}},
    {.free = 0x0fff00ff, .scratch = {28, 29, 30}}};
const int tl_target_frame = FRAME, tl_target_call_result = 0;

bool tl_target_runs_here(void) { return tl_active_isa == TL_ISA_neon; }

/* Encoding. */

/* Instructions on 64 bits, with their registers left out. */
#define ADD 0x8b000000U
#define SUB 0xcb000000U
#define SUBS 0xeb000000U
#define AND 0x8a000000U
#define ORR 0xaa000000U
#define EOR 0xca000000U
#define MADD 0x9b000000U
#define CSEL 0x9a800000U
#define FCMP 0x1e202000U
#define FCSEL 0x1e200c00U
/* On 128 bits. */
#define VECTOR_ORR 0x4ea01c00U
#define VECTOR_BSL 0x6e601c00U
#define VECTOR_FCMEQ 0x4e20e400U
#define VECTOR_FCMGE 0x6e20e400U
#define VECTOR_FCMGT 0x6ea0e400U

/* Conditions. Flipping the lowest bit gives the opposite. */
enum { EQ, NE, LO = 3, MI, VS = 6, LS = 9, LT = 11, GT, LE };

static void word(tl_code_buffer *code, uint32_t instruction) {
    tl_append_code(code, instruction, 4);
}

static void instruction(tl_code_buffer *code, uint32_t opcode, int d, int n, int m) {
    word(code, opcode | (uint32_t)m << 16 | (uint32_t)n << 5 | (uint32_t)d);
}

static uint32_t when(int condition) { return (uint32_t)condition << 12; }
static uint32_t precision(tl_reg_type type) { return tl_is_double(type) ? 1U << 22 : 0; }

/* Entering and leaving. */

enum { SAVED_PAIRS = 6 }; /* x29 and x30, then x19 to x28 */

static void access_saved_pairs(tl_code_buffer *code, uint32_t opcode) {
    for (uint32_t pair = 1; pair < SAVED_PAIRS; pair++)
        word(code, opcode | 2 * pair << 15 | (18 + 2 * pair) << 10 | STACK << 5 | (17 + 2 * pair));
}

void tl_target_enter(tl_code_buffer *code) {
    word(code, 0xd503245f); /* bti c */
    word(code, 0xa9ba7bfd); /* stp x29, x30, [sp, -96]! */
    word(code, 0x910003fd); /* mov x29, sp */
    access_saved_pairs(code, 0xa9000000);
    tl_target_move(code, TL_REG_INT, FRAME, 0);
}

void tl_target_return(tl_code_buffer *code) {
    access_saved_pairs(code, 0xa9400000);
    word(code, 0xa8c67bfd); /* ldp x29, x30, [sp], 96 */
    word(code, 0xd65f03c0); /* ret */
}

void tl_target_align(tl_code_buffer *code) {
    for (int gap = -code->bytes.count & 15; gap > 0; gap -= 4) word(code, 0xd503201f); /* nop */
}

void tl_target_call(tl_code_buffer *code, int64_t address) {
    tl_target_set(code, SPARE, address);
    instruction(code, 0xd63f0000, 0, SPARE, 0); /* blr */
}

/* Moves, none of which changes the flags. */

void tl_target_set(tl_code_buffer *code, int out, int64_t value) {
    const uint32_t movn = 0x92800000, movz = 0xd2800000, movk = 0xf2800000;
    uint32_t fill = value < 0 ? 0xffff : 0;
    for (uint32_t part = 0; part < 4; part++) {
        uint32_t bits = (uint64_t)value >> 16 * part & 0xffff;
        if (part == 0) word(code, (fill ? movn : movz) | (bits ^ fill) << 5 | (uint32_t)out);
        else if (bits != fill) word(code, movk | part << 21 | bits << 5 | (uint32_t)out);
    }
}

void tl_target_move(tl_code_buffer *code, tl_reg_type type, int out, int from) {
    if (out == from) return;
    if (type == TL_REG_INT) instruction(code, ORR, out, ZERO, from);
    else instruction(code, VECTOR_ORR, out, from, from);
}

/* Integers. */

static int b_in_register(tl_code_buffer *code, tl_operands operands) {
    if (!operands.b_is_number) return operands.b;
    tl_target_set(code, SCRATCH_B, operands.number);
    return SCRATCH_B;
}

/* ADD, SUB or SUBS of the operands a and b. */
static void combine(tl_code_buffer *code, uint32_t opcode, int out, tl_operands operands) {
    const uint32_t with_number = ADD ^ 0x91000000;
    if (operands.b_is_number && (uint64_t)operands.number < 4096)
        instruction(code, (opcode ^ with_number) | (uint32_t)operands.number << 10, out, operands.a,
                    0);
    else instruction(code, opcode, out, operands.a, b_in_register(code, operands));
}

/* Compares single numbers, and gives the condition under which they pass. */
static int compare(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    static const uint8_t of_ints[] = {EQ, LT, LE, LO}, of_floats[] = {EQ, MI, LS};
    if (op->type == TL_REG_INT) combine(code, SUBS, ZERO, operands);
    else instruction(code, FCMP | precision(op->type), 0, operands.a, operands.b);
    return (op->type == TL_REG_INT ? of_ints : of_floats)[op->test >> 1] ^ (op->test & 1);
}

static void set_if(tl_code_buffer *code, int condition, int out) {
    instruction(code, 0x9a800400 | when(condition ^ 1), out, ZERO, ZERO); /* csinc */
}

static void compute_int(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    static const uint32_t plain[] = {[TL_TYPED_MUL] = MADD | ZERO << 10,
                                     [TL_TYPED_DIV] = 0x9ac00800,
                                     [TL_TYPED_AND] = AND,
                                     [TL_TYPED_OR] = ORR,
                                     [TL_TYPED_XOR] = EOR,
                                     [TL_TYPED_SHIFT_LEFT] = 0x9ac02000,
                                     [TL_TYPED_SHIFT_RIGHT] = 0x9ac02800,
                                     [TL_TYPED_MUL_HIGH] = 0x9bc07c00};
    int out = operands.out, a = operands.a;
    if (op->opcode == TL_TYPED_ADD || op->opcode == TL_TYPED_SUB) {
        combine(code, op->opcode == TL_TYPED_ADD ? ADD : SUB, out, operands);
        return;
    }
    int b = b_in_register(code, operands);
    switch (op->opcode) {
    case TL_TYPED_LARGER:
    case TL_TYPED_SMALLER:
        instruction(code, SUBS, ZERO, a, b);
        instruction(code, CSEL | when(op->opcode == TL_TYPED_LARGER ? GT : LT), out, a, b);
        break;
    case TL_TYPED_SELECT:
        instruction(code, SUBS, ZERO, operands.c, ZERO);
        instruction(code, CSEL | when(NE), out, a, b);
        break;
    case TL_TYPED_ADD_SCALED:
        if (__builtin_popcountll((uint64_t)op->number) == 1) {
            instruction(code, ADD | (uint32_t)__builtin_ctzll((uint64_t)op->number) << 10, out, a,
                        b);
        } else {
            tl_target_set(code, SPARE, op->number);
            instruction(code, MADD | (uint32_t)a << 10, out, b, SPARE);
        }
        break;
    case TL_TYPED_WRAP: { /* ubfm or sbfm */
        uint32_t top_bit = 8 * (uint32_t)tl_dtype_size(op->dtype) - 1;
        instruction(code, (op->dtype == TL_UINT8 ? 0xd3400000 : 0x93400000) | top_bit << 10, out, a,
                    0);
        break;
    }
    default: instruction(code, plain[op->opcode], out, a, b);
    }
}

/* Floats and masks. */

/* For a single float32, and for lanes. */
static const uint32_t float_instructions[][2] = {[TL_TYPED_ADD] = {0x1e202800, 0x4e20d400},
                                                 [TL_TYPED_SUB] = {0x1e203800, 0x4ea0d400},
                                                 [TL_TYPED_MUL] = {0x1e200800, 0x6e20dc00},
                                                 [TL_TYPED_DIV] = {0x1e201800, 0x6e20fc00},
                                                 [TL_TYPED_AND] = {0, 0x4e201c00},
                                                 [TL_TYPED_OR] = {0, VECTOR_ORR},
                                                 [TL_TYPED_XOR] = {0, 0x6e201c00},
                                                 [TL_TYPED_NEG] = {0x1e214000, 0x6ea0f800},
                                                 [TL_TYPED_ABS] = {0x1e20c000, 0x4ea0f800},
                                                 [TL_TYPED_SQRT] = {0x1e21c000, 0x6ea1f800},
                                                 [TL_TYPED_ROUND] = {0x1e244000, 0x4e218800},
                                                 [TL_TYPED_FLOOR] = {0x1e254000, 0x4e219800},
                                                 [TL_TYPED_CEIL] = {0x1e24c000, 0x4ea18800},
                                                 [TL_TYPED_TRUNC] = {0x1e25c000, 0x4ea19800}};

static void compute_float(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    uint32_t size = precision(op->type);
    int out = operands.out, a = operands.a, b = operands.b, condition;
    switch (op->opcode) {
    case TL_TYPED_LARGER:
    case TL_TYPED_SMALLER:
        instruction(code, FCMP | size, 0, a, b);
        condition = op->opcode == TL_TYPED_LARGER ? GT : MI;
        break;
    case TL_TYPED_KEEP_NAN:
        instruction(code, FCMP | size, 0, b, b);
        condition = VS ^ 1;
        break;
    case TL_TYPED_SELECT:
        instruction(code, SUBS, ZERO, operands.c, ZERO);
        condition = NE;
        break;
    default: instruction(code, float_instructions[op->opcode][0] | size, out, a, b); return;
    }
    instruction(code, FCSEL | size | when(condition), out, a, b);
}

static void compute_lanes(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    uint32_t size = precision(op->type);
    int out = operands.out, a = operands.a, b = operands.b;
    switch (op->opcode) {
    case TL_TYPED_COMPARE:
        instruction(code,
                    size | (op->test == TL_IF_LT   ? VECTOR_FCMGT
                            : op->test == TL_IF_LE ? VECTOR_FCMGE
                                                   : VECTOR_FCMEQ),
                    out, b, a);
        if (op->test == TL_IF_NE) instruction(code, 0x6e205800, out, out, 0); /* not */
        return;
    case TL_TYPED_LARGER: instruction(code, VECTOR_FCMGT | size, VECTOR_SPARE, a, b); break;
    case TL_TYPED_SMALLER: instruction(code, VECTOR_FCMGT | size, VECTOR_SPARE, b, a); break;
    case TL_TYPED_KEEP_NAN: instruction(code, VECTOR_FCMEQ | size, VECTOR_SPARE, b, b); break;
    case TL_TYPED_SELECT: tl_target_move(code, TL_REG_MASK, VECTOR_SPARE, operands.c); break;
    default: instruction(code, float_instructions[op->opcode][1] | size, out, a, b); return;
    }
    instruction(code, VECTOR_BSL, VECTOR_SPARE, a, b);
    tl_target_move(code, TL_REG_FLOATS, out, VECTOR_SPARE);
}

/* fcvtzs gives 0 for NaN and the highest value for what is too large; we want the lowest. */
static void truncate_to_int(tl_code_buffer *code, tl_reg_type type, int out, int a) {
    const uint32_t ccmn_one = 0xba410800, overflow_flag = 1;
    instruction(code, 0x9e380000 | precision(type), out, a, 0);
    instruction(code, FCMP | precision(type), 0, a, a);
    instruction(code, ccmn_one | when(VS ^ 1) | overflow_flag, 0, out, 0);
    word(code, 0xd2f00000 | SPARE); /* movz of the top bit */
    instruction(code, CSEL | when(VS), out, SPARE, out);
}

static void convert(tl_code_buffer *code, const tl_typed_op *op, int out, int a) {
    if (op->out_type == TL_REG_MASK) {
        instruction(code, SUB, SPARE, ZERO, a);
        instruction(code, 0x4e040c00, out, SPARE, 0); /* dup */
    } else if (op->out_type >= TL_REG_FLOATS) {
        instruction(code, tl_is_double(op->type) ? 0x4e080400 : 0x4e040400, out, a, 0); /* dup */
    } else if (op->out_type == TL_REG_INT) {
        truncate_to_int(code, op->type, out, a);
    } else if (op->type == TL_REG_INT) {
        instruction(code, 0x9e220000 | precision(op->out_type), out, a, 0); /* scvtf */
    } else {
        instruction(code, op->type == TL_REG_FLOAT32 ? 0x1e22c000 : 0x1e624000, out, a, 0);
    }
}

void tl_target_compute(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    if (op->opcode == TL_TYPED_CONVERT) convert(code, op, operands.out, operands.a);
    else if (op->type >= TL_REG_FLOATS) compute_lanes(code, op, operands);
    else if (op->opcode == TL_TYPED_COMPARE)
        set_if(code, compare(code, op, operands), operands.out);
    else if (op->type == TL_REG_INT) compute_int(code, op, operands);
    else compute_float(code, op, operands);
}

/* Memory. */

enum { STORE = 0, LOAD = 1 << 22, LOAD_SIGNED = 2 << 22, OF_VECTOR = 1 << 26 };

static void access_bytes(tl_code_buffer *code, uint32_t kind, int64_t bytes, int reg, int base,
                         int64_t offset) {
    uint32_t scale = (uint32_t)__builtin_ctzll((uint64_t)bytes);
    uint32_t opcode = 0x38000000 | kind | (bytes == 16 ? 2 << 22 : scale << 30);
    if (offset >= 0 && offset % bytes == 0 && offset / bytes < 4096) {
        instruction(code, opcode | 1 << 24 | (uint32_t)(offset / bytes) << 10, reg, base, 0);
    } else if (offset >= -256 && offset < 256) {
        instruction(code, opcode | ((uint32_t)offset & 0x1ff) << 12, reg, base, 0);
    } else {
        tl_target_set(code, SPARE, offset);
        instruction(code, opcode | 0x00206800, reg, base, SPARE);
    }
}

static void access_mask(tl_code_buffer *code, const tl_typed_op *op, int value, int base) {
    if (op->opcode == TL_TYPED_LOAD) {
        access_bytes(code, OF_VECTOR | LOAD, op->lanes, value, base, op->number);
        instruction(code, 0x2f08a400, value, value, 0);     /* widened to halves */
        instruction(code, 0x2f10a400, value, value, 0);     /* and to words */
        instruction(code, 0x4ea08c00, value, value, value); /* cmtst */
        return;
    }
    instruction(code, 0x0e612800, VECTOR_SPARE, value, 0);        /* narrowed to halves */
    instruction(code, 0x0e212800, VECTOR_SPARE, VECTOR_SPARE, 0); /* and to bytes */
    instruction(code, 0x2e20b800, VECTOR_SPARE, VECTOR_SPARE, 0); /* -1 becomes 1 */
    access_bytes(code, OF_VECTOR | STORE, op->lanes, VECTOR_SPARE, base, op->number);
}

void tl_target_access(tl_code_buffer *code, const tl_typed_op *op, int value, int base) {
    if (op->type == TL_REG_MASK) {
        access_mask(code, op, value, base);
        return;
    }
    bool is_signed = op->dtype == TL_INT8 || op->dtype == TL_INT16 || op->dtype == TL_INT32;
    uint32_t kind = op->opcode == TL_TYPED_STORE ? STORE : is_signed ? LOAD_SIGNED : LOAD;
    access_bytes(code, kind | (op->type == TL_REG_INT ? 0 : OF_VECTOR),
                 op->lanes * tl_dtype_size(op->dtype), value, base, op->number);
    if (op->opcode == TL_TYPED_STORE || op->dtype != TL_BOOL) return;
    instruction(code, SUBS, ZERO, value, ZERO);
    set_if(code, NE, value);
}

/* Jumps. */

#define JUMP 0x14000000U

void tl_target_jump(tl_code_buffer *code) { word(code, JUMP); }

void tl_target_branch(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands) {
    word(code, 0x54000000 | (uint32_t)compare(code, op, operands));
}

void tl_target_aim(tl_code_buffer *code, int32_t jump_end, int32_t destination) {
    uint32_t jump, distance = (uint32_t)((destination - jump_end) / 4 + 1);
    memcpy(&jump, code->bytes.at + jump_end - 4, 4);
    jump |= jump == JUMP ? distance & 0x3ffffff : (distance & 0x7ffff) << 5;
    memcpy(code->bytes.at + jump_end - 4, &jump, 4);
}

#endif
