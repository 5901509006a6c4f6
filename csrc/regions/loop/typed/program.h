/* The typed program: what a loop becomes once its dtypes and shapes are known.
 *
 * It is a list of simple operations on typed registers, any of which may be assigned many times. It
 * knows nothing of tensors. It runs in a frame, where each register has a cell, and where slots
 * hold the elements of temporaries. It ends by taking one of its numbered exits.
 *
 *     slots ... | cell 0 | cell 1 | ...
 *               ^ the frame's address */
#ifndef TL_REGIONS_LOOP_TYPED_PROGRAM_H
#define TL_REGIONS_LOOP_TYPED_PROGRAM_H

#include "base/status.h"
#include "kernels/dtype.h"

#ifdef __x86_64__
enum { TL_TYPED_LANES = 8 };
#else
enum { TL_TYPED_LANES = 4 };
#endif

/* These bound the time that compiling takes, and the size of the code and of the frame. */
enum { TL_MOST_TYPED_OPS = 1 << 13, TL_MOST_SPILLS = 1 << 15, TL_MOST_SLOT_BYTES = 1 << 20 };

typedef int32_t tl_reg;
enum { TL_NO_REG = 0, TL_FRAME_REG = 1 /* holds the frame's address */ };

typedef enum tl_reg_type {
    TL_REG_INT, /* every integer dtype, extended to 64 bits; bool as 0 or 1; addresses */
    TL_REG_FLOAT32,
    TL_REG_FLOAT64,
    TL_REG_FLOATS,  /* lanes of float32 */
    TL_REG_MASK,    /* lanes of bool, each with all of its 32 bits set or clear */
    TL_REG_DOUBLES, /* half as many lanes of float64, or the mask from comparing such */
} tl_reg_type;

/* The only integers that have lanes are bools. */
static inline tl_reg_type tl_in_lanes(tl_reg_type single) {
    return single == TL_REG_INT       ? TL_REG_MASK
           : single == TL_REG_FLOAT32 ? TL_REG_FLOATS
                                      : TL_REG_DOUBLES;
}
static inline bool tl_is_double(tl_reg_type type) {
    return type == TL_REG_FLOAT64 || type == TL_REG_DOUBLES;
}
static inline int tl_lanes_of(tl_dtype dtype) {
    return dtype == TL_FLOAT32 || dtype == TL_BOOL ? TL_TYPED_LANES
           : dtype == TL_FLOAT64                   ? TL_TYPED_LANES / 2
                                                   : 1;
}

typedef union tl_cell {
    int64_t i;
    float f32;
    double f64;
    float floats[TL_TYPED_LANES];
    int32_t mask[TL_TYPED_LANES];
    double doubles[TL_TYPED_LANES / 2];
    int64_t wide_mask[TL_TYPED_LANES / 2];
} tl_cell;

/* An operation sets `out` from the operands a, b and c. Integers wrap. */
typedef enum tl_typed_opcode {
    TL_TYPED_MOVE,
    TL_TYPED_ADD,
    TL_TYPED_SUB,
    TL_TYPED_MUL,
    TL_TYPED_DIV,     /* of integers, a >= 0 and b > 0 */
    TL_TYPED_LARGER,  /* a > b ? a : b */
    TL_TYPED_SMALLER, /* a < b ? a : b */
    TL_TYPED_COMPARE, /* by `test`; gives an int, or a mask for lanes */
    TL_TYPED_SELECT,  /* c ? a : b, where c is an int of 0 or 1, or a mask for lanes */
    /* Of integers; the first three of masks too. Shifts are by 0 to 63. */
    TL_TYPED_AND,
    TL_TYPED_OR,
    TL_TYPED_XOR,
    TL_TYPED_SHIFT_LEFT,
    TL_TYPED_SHIFT_RIGHT, /* keeps the sign */
    TL_TYPED_MUL_HIGH,    /* the upper half of the unsigned product */
    TL_TYPED_ADD_SCALED,  /* a + b * `number` */
    TL_TYPED_WRAP,        /* into the range of `dtype` */
    /* Of floats. */
    TL_TYPED_KEEP_NAN, /* isnan(b) ? b : a */
    TL_TYPED_NEG,
    TL_TYPED_ABS,
    TL_TYPED_SQRT,
    TL_TYPED_ROUND, /* these four are in the order of x86's rounding modes */
    TL_TYPED_FLOOR,
    TL_TYPED_CEIL,
    TL_TYPED_TRUNC,
    /* Between single numbers, as tl_store_number does; from one to lanes that all hold it. */
    TL_TYPED_CONVERT,
    /* `lanes` elements of `dtype` at the address a + `number`. A store takes them from b. */
    TL_TYPED_LOAD,

    /* The rest have effects, and stay even if nothing reads `out`. */
    TL_TYPED_STORE,
    TL_TYPED_CALL, /* the tl_typed_callee at the address `number` */
    /* If it starts a loop, `number` may be an exit that will do, just before the label, for any of
       the loop's. If `a` is given too, each trip adds one to it, until it reaches b. */
    TL_TYPED_LABEL,
    TL_TYPED_JUMP,   /* to the label `target` */
    TL_TYPED_BRANCH, /* to the label `target`, if a and b pass `test` */
    TL_TYPED_LEAVE,  /* by the exit `target` */
    TL_TYPED_LEAVE_IF,
    TL_TYPED_NOTHING,
} tl_typed_opcode;

/* `test ^ 1` is the opposite of `test`, for NaN too. A comparison of floats takes EQ, NE, LT or LE,
 * and a branch on floats takes LT, LE or their opposites. */
typedef enum tl_test {
    TL_IF_EQ,
    TL_IF_NE,
    TL_IF_LT,
    TL_IF_NOT_LT,
    TL_IF_LE,
    TL_IF_NOT_LE,
    TL_IF_BELOW, /* as unsigned integers */
    TL_IF_NOT_BELOW,
} tl_test;

typedef int64_t tl_typed_callee(void *a, void *b, int64_t c);

typedef struct tl_typed_op {
    uint8_t opcode;
    uint8_t type; /* of a; of what is loaded or stored */
    uint8_t out_type;
    uint8_t test;
    uint8_t dtype, lanes;
    bool is_rare;
    tl_reg out, a, b, c;
    int32_t target; /* a label or an exit; of a load or a store, its slot or 0 */
    int64_t number;
} tl_typed_op;

typedef struct tl_register {
    tl_reg_type type;
    bool is_constant;
    tl_cell constant;
} tl_register;

typedef struct tl_slot {
    int32_t offset;       /* from the frame's address */
    bool stays_in_memory; /* its elements cannot move into registers */
    bool is_exposed;      /* nor are all accesses to it known, since its address is taken */
    bool is_spilled;      /* by some exit */
} tl_slot;

/* Its spills are stores that put in the frame what is read after the program has ended. Until the
 * program is optimized, one with no operands stands for a whole slot. */
typedef struct tl_typed_exit {
    int32_t first_spill, spill_count;
} tl_typed_exit;

#define TL_GROWING(type)                                                                           \
    struct {                                                                                       \
        type *at;                                                                                  \
        int32_t count;                                                                             \
        size_t capacity;                                                                           \
    }

typedef struct tl_typed_program {
    TL_GROWING(tl_typed_op) ops, spills;
    TL_GROWING(tl_register) registers;
    TL_GROWING(tl_slot) slots; /* from 1 */
    TL_GROWING(tl_typed_exit) exits;
    int32_t label_count, slot_bytes;
    int32_t *label_positions;     /* once optimized */
    tl_reg recent_constants[128]; /* by a hash */
    /* If set, it is told of each operation first, and may put others before it. */
    void (*before_op)(void *builder, const tl_typed_op *op);
    void *builder;
    /* After either, building goes on harmlessly, and the program is fit only to be released. */
    bool out_of_memory, is_too_large;
} tl_typed_program;

/* Building. */

/* False means no memory. */
bool tl_typed_begin(tl_typed_program *program);
void tl_typed_release(tl_typed_program *program);

tl_reg tl_new_reg(tl_typed_program *program, tl_reg_type type);
/* The bytes of `value` that its type does not use are zero. */
tl_reg tl_constant_reg(tl_typed_program *program, tl_reg_type type, const tl_cell *value);
tl_reg tl_int_reg(tl_typed_program *program, int64_t value);
tl_reg tl_address_reg(tl_typed_program *program, const void *address);
/* Makes a constant of an int register that is already in use, and that nothing assigns. */
void tl_settle_reg(tl_typed_program *program, tl_reg reg, int64_t value);
/* Of any type but a mask. */
tl_reg tl_number_reg(tl_typed_program *program, tl_reg_type type, double value);
int32_t tl_new_slot(tl_typed_program *program, int64_t bytes);
int32_t tl_new_exit(tl_typed_program *program);
static inline int32_t tl_new_label(tl_typed_program *program) { return program->label_count++; }

static inline tl_reg_type tl_type_of_reg(const tl_typed_program *program, tl_reg reg) {
    return program->registers.at[reg].type;
}
static inline bool tl_is_constant_reg(const tl_typed_program *program, tl_reg reg) {
    return program->registers.at[reg].is_constant;
}
/* Of a constant. */
static inline int64_t tl_int_in(const tl_typed_program *program, tl_reg reg) {
    return program->registers.at[reg].constant.i;
}
static inline bool tl_reg_is(const tl_typed_program *program, tl_reg reg, int64_t value) {
    return tl_is_constant_reg(program, reg) && tl_int_in(program, reg) == value;
}
/* Whether two ints are known to be. */
static inline bool tl_are_equal(const tl_typed_program *program, tl_reg a, tl_reg b) {
    return a == b ||
           (tl_is_constant_reg(program, a) && tl_reg_is(program, b, tl_int_in(program, a)));
}
static inline int64_t tl_cell_offset(tl_reg reg) { return reg * (int64_t)sizeof(tl_cell); }

/* Where elements lie: `offset` bytes from the address in `base`, or with no base into a slot. The
 * slot is named in both cases, if they lie in one. */
typedef struct tl_place {
    tl_reg base;
    int32_t slot;
    int64_t offset;
} tl_place;

static inline tl_place tl_place_at(tl_reg base, int64_t offset) {
    return (tl_place){.base = base, .offset = offset};
}

/* These append operations, and work out at once what depends on constants alone. They give a
 * register that nothing else assigns, or one of their operands. */
tl_reg tl_put_unary(tl_typed_program *program, tl_typed_opcode opcode, tl_reg a);
tl_reg tl_put_binary(tl_typed_program *program, tl_typed_opcode opcode, tl_reg a, tl_reg b);
tl_reg tl_put_compare(tl_typed_program *program, tl_test test, tl_reg a, tl_reg b);
tl_reg tl_put_select(tl_typed_program *program, tl_reg condition, tl_reg yes, tl_reg no);
tl_reg tl_put_convert(tl_typed_program *program, tl_reg a, tl_reg_type type);
tl_reg tl_put_wrap(tl_typed_program *program, tl_reg a, tl_dtype dtype);
tl_reg tl_put_add_scaled(tl_typed_program *program, tl_reg a, tl_reg b, int64_t scale);
/* `index` times `scale` bytes on. */
tl_place tl_put_step(tl_typed_program *program, tl_place place, tl_reg index, int64_t scale);
tl_reg tl_put_address(tl_typed_program *program, tl_place place);
/* `lanes` is a power of two up to tl_lanes_of(dtype). */
tl_reg tl_put_load(tl_typed_program *program, tl_place place, tl_dtype dtype, int lanes);
tl_reg tl_put_call(tl_typed_program *program, tl_typed_callee *callee, tl_reg a, tl_reg b,
                   tl_reg c);
/* A new register that starts as a copy of `a`. */
tl_reg tl_put_variable(tl_typed_program *program, tl_reg a);

void tl_put_op(tl_typed_program *program, tl_typed_op op);
void tl_put_move(tl_typed_program *program, tl_reg out, tl_reg a);
/* An integer is within the range of the dtype. */
void tl_put_store(tl_typed_program *program, tl_place place, tl_dtype dtype, int lanes,
                  tl_reg value);
/* Writes the register to its cell, for a callee to read. */
void tl_put_publish(tl_typed_program *program, tl_reg reg);
void tl_put_label(tl_typed_program *program, int32_t label);
void tl_expose_slot(tl_typed_program *program, int32_t slot);
void tl_put_jump(tl_typed_program *program, int32_t label);
void tl_put_branch(tl_typed_program *program, tl_test test, tl_reg a, tl_reg b, int32_t label);
void tl_put_leave(tl_typed_program *program, int32_t exit);
void tl_put_leave_if(tl_typed_program *program, tl_test test, tl_reg a, tl_reg b, int32_t exit);

/* Says that few trips run the operations from the position `first` on. */
void tl_mark_rare(tl_typed_program *program, int32_t first);

/* What an exit writes to the frame. All that one exit writes is added in a row. */
void tl_spill_reg(tl_typed_program *program, int32_t exit, tl_reg reg);
void tl_spill_slot(tl_typed_program *program, int32_t exit, int32_t slot);
void tl_add_spill(tl_typed_program *program, int32_t exit, tl_typed_op spill);

/* Running. */

/* With the constants in their cells. NULL means no memory. */
tl_cell *tl_typed_frame_new(const tl_typed_program *program);
/* Accepts NULL. */
void tl_typed_frame_free(const tl_typed_program *program, tl_cell *frame);

/* What an operation before TL_TYPED_LOAD gives. `out` may be an operand. */
void tl_typed_evaluate(const tl_typed_op *op, tl_cell *out, const tl_cell *a, const tl_cell *b,
                       const tl_cell *c);
/* Gives the exit that was taken. */
int32_t tl_typed_interpret(const tl_typed_program *program, tl_cell *frame);

static inline bool tl_op_leaves(const tl_typed_op *op) {
    return op->opcode == TL_TYPED_LEAVE || op->opcode == TL_TYPED_LEAVE_IF;
}

/* How a register of this type lies in its cell. A mask lies as the same bits in floats would. */
static inline tl_typed_op tl_cell_access(tl_typed_opcode opcode, tl_reg_type type, tl_reg reg) {
    bool has_lanes = type >= TL_REG_FLOATS;
    return (tl_typed_op){.opcode = opcode,
                         .type = has_lanes ? TL_REG_FLOATS : type,
                         .dtype = type == TL_REG_INT       ? TL_INT64
                                  : type == TL_REG_FLOAT64 ? TL_FLOAT64
                                                           : TL_FLOAT32,
                         .lanes = has_lanes ? TL_TYPED_LANES : 1,
                         .a = TL_FRAME_REG,
                         .b = opcode == TL_TYPED_STORE ? reg : TL_NO_REG,
                         .number = tl_cell_offset(reg)};
}

#endif
