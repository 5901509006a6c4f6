/* Runs a typed program on any processor. This is the meaning that machine code must have too. */
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "regions/loop/typed/program.h"
#include "values/scalar.h"

#define INLINE static inline __attribute__((always_inline))

INLINE bool ints_pass(tl_test test, int64_t a, int64_t b) {
    bool holds = test <= TL_IF_NE       ? a == b
                 : test <= TL_IF_NOT_LT ? a < b
                 : test <= TL_IF_NOT_LE ? a <= b
                                        : (uint64_t)a < (uint64_t)b;
    return holds != (test & 1);
}

INLINE bool floats_pass(tl_test test, double a, double b) {
    bool holds = test <= TL_IF_NE ? a == b : test <= TL_IF_NOT_LT ? a < b : a <= b;
    return holds != (test & 1);
}

INLINE bool passes(const tl_typed_op *op, const tl_cell *a, const tl_cell *b) {
    if (op->type == TL_REG_INT) return ints_pass(op->test, a->i, b->i);
    if (op->type == TL_REG_FLOAT32) return floats_pass(op->test, a->f32, b->f32);
    return floats_pass(op->test, a->f64, b->f64);
}

static int64_t wrap(int64_t value, tl_dtype dtype) {
    tl_element element;
    tl_store_number(dtype, &element, tl_int(value));
    return tl_load_as_int(dtype, &element);
}

INLINE int64_t compute_int(const tl_typed_op *op, int64_t a, int64_t b) {
    switch (op->opcode) {
    case TL_TYPED_ADD: return tl_wrapping_add(a, b);
    case TL_TYPED_SUB: return tl_wrapping_sub(a, b);
    case TL_TYPED_MUL: return tl_wrapping_mul(a, b);
    case TL_TYPED_DIV: return (int64_t)((uint64_t)a / (uint64_t)b);
    case TL_TYPED_LARGER: return TL_MAX(a, b);
    case TL_TYPED_SMALLER: return TL_MIN(a, b);
    case TL_TYPED_AND: return a & b;
    case TL_TYPED_OR: return a | b;
    case TL_TYPED_XOR: return a ^ b;
    case TL_TYPED_SHIFT_LEFT: return (int64_t)((uint64_t)a << (b & 63));
    case TL_TYPED_SHIFT_RIGHT: return a >> (b & 63);
    case TL_TYPED_MUL_HIGH: return (int64_t)((unsigned __int128)(uint64_t)a * (uint64_t)b >> 64);
    case TL_TYPED_ADD_SCALED: return tl_wrapping_add(a, tl_wrapping_mul(b, op->number));
    default: return wrap(a, op->dtype);
    }
}

/* Applies EACH to the expression of a and b that the opcode stands for. `f` is libm's suffix. */
#define FLOAT_CASES(EACH, f)                                                                       \
    switch (op->opcode) {                                                                          \
    case TL_TYPED_ADD: EACH(a + b);                                                                \
    case TL_TYPED_SUB: EACH(a - b);                                                                \
    case TL_TYPED_MUL: EACH(a *b);                                                                 \
    case TL_TYPED_DIV: EACH(a / b);                                                                \
    case TL_TYPED_LARGER: EACH(a > b ? a : b);                                                     \
    case TL_TYPED_SMALLER: EACH(a < b ? a : b);                                                    \
    case TL_TYPED_KEEP_NAN: EACH(isnan(b) ? b : a);                                                \
    case TL_TYPED_NEG: EACH(-a);                                                                   \
    case TL_TYPED_ABS: EACH(fabs##f(a));                                                           \
    case TL_TYPED_SQRT: EACH(sqrt##f(a));                                                          \
    case TL_TYPED_ROUND: EACH(nearbyint##f(a));                                                    \
    case TL_TYPED_FLOOR: EACH(floor##f(a));                                                        \
    case TL_TYPED_CEIL: EACH(ceil##f(a));                                                          \
    default: EACH(trunc##f(a));                                                                    \
    }
#define ONE(expression) return (expression)
#define EACH_LANE(statement)                                                                       \
    for (int lane = 0; lane < TL_TYPED_LANES; lane++) {                                            \
        statement;                                                                                 \
    }
#define LANES(expression)                                                                          \
    EACH_LANE(float a = left->floats[lane]; float b = right->floats[lane]; (void)b;                \
              result.floats[lane] = (expression))                                                  \
    return result

/* clang-format off */
INLINE float compute_float32(const tl_typed_op *op, float a, float b) { FLOAT_CASES(ONE, f) }
INLINE double compute_float64(const tl_typed_op *op, double a, double b) { FLOAT_CASES(ONE, ) }
/* clang-format on */

static tl_cell compute_doubles(const tl_typed_op *op, const tl_cell *left, const tl_cell *right,
                               const tl_cell *condition) {
    tl_cell result;
    for (int lane = 0; lane < TL_TYPED_LANES / 2; lane++) {
        double a = left->doubles[lane], b = right->doubles[lane];
        if (op->opcode == TL_TYPED_COMPARE)
            result.wide_mask[lane] = -(int64_t)floats_pass(op->test, a, b);
        else if (op->opcode == TL_TYPED_SELECT)
            result.doubles[lane] = condition->wide_mask[lane] ? a : b;
        else result.doubles[lane] = compute_float64(op, a, b);
    }
    return result;
}

static tl_cell compute_lanes(const tl_typed_op *op, const tl_cell *left, const tl_cell *right,
                             const tl_cell *condition) {
    tl_cell result;
    if (op->opcode == TL_TYPED_COMPARE) {
        EACH_LANE(result.mask[lane] =
                      -(int32_t)floats_pass(op->test, left->floats[lane], right->floats[lane]))
    } else if (op->opcode == TL_TYPED_SELECT) {
        EACH_LANE(result.mask[lane] = condition->mask[lane] ? left->mask[lane] : right->mask[lane])
    } else if (op->type == TL_REG_MASK) {
        EACH_LANE(result.mask[lane] = (int32_t)compute_int(op, left->mask[lane], right->mask[lane]))
    } else {
        FLOAT_CASES(LANES, f)
    }
    return result;
}

static void convert(const tl_typed_op *op, tl_cell *out, tl_cell a) {
    double real = op->type == TL_REG_FLOAT32 ? a.f32 : a.f64;
    bool is_int = op->type == TL_REG_INT;
    switch (op->out_type) {
    case TL_REG_INT: out->i = tl_truncate_to_int(real); break;
    case TL_REG_FLOAT32: out->f32 = is_int ? (float)a.i : (float)real; break;
    case TL_REG_FLOAT64: out->f64 = is_int ? (double)a.i : real; break;
    case TL_REG_FLOATS: EACH_LANE(out->floats[lane] = a.f32) break;
    case TL_REG_DOUBLES: EACH_LANE(out->doubles[lane / 2] = a.f64) break;
    default: EACH_LANE(out->mask[lane] = (int32_t)-a.i)
    }
}

/* No wider than the value was stored, so that the processor can forward it. */
INLINE void copy(tl_reg_type type, tl_cell *out, const tl_cell *from) {
    if (type == TL_REG_FLOAT32) out->mask[0] = from->mask[0];
    else if (type < TL_REG_FLOATS) out->i = from->i;
    else *out = *from;
}

INLINE void evaluate(const tl_typed_op *op, tl_cell *out, const tl_cell *a, const tl_cell *b,
                     const tl_cell *c) {
    if (op->opcode == TL_TYPED_MOVE) copy(op->type, out, a);
    else if (op->opcode == TL_TYPED_CONVERT) convert(op, out, *a);
    else if (op->type == TL_REG_DOUBLES) *out = compute_doubles(op, a, b, c);
    else if (op->type >= TL_REG_FLOATS) *out = compute_lanes(op, a, b, c);
    else if (op->opcode == TL_TYPED_COMPARE) out->i = passes(op, a, b);
    else if (op->opcode == TL_TYPED_SELECT) copy(op->type, out, c->i ? a : b);
    else if (op->type == TL_REG_INT) out->i = compute_int(op, a->i, b->i);
    else if (op->type == TL_REG_FLOAT32) out->f32 = compute_float32(op, a->f32, b->f32);
    else out->f64 = compute_float64(op, a->f64, b->f64);
}

void tl_typed_evaluate(const tl_typed_op *op, tl_cell *out, const tl_cell *a, const tl_cell *b,
                       const tl_cell *c) {
    evaluate(op, out, a, b, c);
}

INLINE char *pointer(int64_t address) {
    return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

INLINE void copy_elements(const tl_typed_op *op, void *to, const void *from) {
    if (op->type == TL_REG_FLOAT32) memcpy(to, from, sizeof(float));
    else if (op->type < TL_REG_FLOATS) memcpy(to, from, sizeof(int64_t));
    else if (op->lanes == tl_lanes_of(op->dtype)) memcpy(to, from, sizeof(tl_cell));
    else memcpy(to, from, (size_t)(op->lanes * tl_dtype_size(op->dtype)));
}

INLINE bool is_narrow_int(const tl_typed_op *op) {
    return op->type == TL_REG_INT && op->dtype != TL_INT64;
}

INLINE void load(const tl_typed_op *op, tl_cell *frame) {
    const char *from = pointer(frame[op->a].i + op->number);
    tl_cell *out = &frame[op->out];
    if (is_narrow_int(op)) out->i = tl_load_as_int(op->dtype, from);
    else if (op->type != TL_REG_MASK) copy_elements(op, out, from);
    else
        for (int lane = 0; lane < op->lanes; lane++) out->mask[lane] = -(from[lane] != 0);
}

INLINE void store(const tl_typed_op *op, const tl_cell *frame) {
    char *to = pointer(frame[op->a].i + op->number);
    tl_cell value;
    copy(op->type, &value, &frame[op->b]); /* it may go to its own cell */
    if (is_narrow_int(op)) tl_store_number(op->dtype, to, tl_int(value.i));
    else if (op->type != TL_REG_MASK) copy_elements(op, to, &value);
    else
        for (int lane = 0; lane < op->lanes; lane++) to[lane] = (char)(value.mask[lane] & 1);
}

static int32_t leave(const tl_typed_program *program, int32_t exit, const tl_cell *frame) {
    const tl_typed_exit *taken = &program->exits.at[exit];
    for (int32_t i = 0; i < taken->spill_count; i++)
        store(&program->spills.at[taken->first_spill + i], frame);
    return exit;
}

int32_t tl_typed_interpret(const tl_typed_program *program, tl_cell *frame) {
    for (const tl_typed_op *op = program->ops.at;; op++) {
        const tl_cell *a = &frame[op->a], *b = &frame[op->b];
        if (op->opcode < TL_TYPED_LOAD) {
            evaluate(op, &frame[op->out], a, b, &frame[op->c]);
        } else if (op->opcode == TL_TYPED_LOAD) {
            load(op, frame);
        } else if (op->opcode == TL_TYPED_STORE) {
            store(op, frame);
        } else if (tl_op_leaves(op)) {
            if (op->opcode == TL_TYPED_LEAVE || passes(op, a, b))
                return leave(program, op->target, frame);
        } else if (op->opcode == TL_TYPED_CALL) {
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            tl_typed_callee *callee = (tl_typed_callee *)(uintptr_t)op->number;
            frame[op->out].i = callee(pointer(a->i), pointer(b->i), frame[op->c].i);
        } else if (op->opcode == TL_TYPED_JUMP ||
                   (op->opcode == TL_TYPED_BRANCH && passes(op, a, b))) {
            op = &program->ops.at[program->label_positions[op->target]];
        }
    }
}
