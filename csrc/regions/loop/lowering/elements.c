/* Casts and primitives on registers. Each takes the same steps as its kernel in kernels/simd/, so
 * that it rounds alike. */
#include <float.h>
#include <math.h>

#include "regions/loop/lowering/tensors.h"

#define BINARY(opcode, a, b) tl_put_binary(state->program, TL_TYPED_##opcode, (a), (b))
#define UNARY(opcode, a) tl_put_unary(state->program, TL_TYPED_##opcode, (a))
#define COMPARE(test, a, b) tl_put_compare(state->program, TL_IF_##test, (a), (b))
#define SELECT(condition, yes, no) tl_put_select(state->program, (condition), (yes), (no))

/* Of the same type as `like`. */
static tl_reg number_like(tl_lowering *state, tl_reg like, double value) {
    return tl_number_reg(state->program, tl_type_of_reg(state->program, like), value);
}

static tl_reg truncate_to(tl_lowering *state, tl_reg value, tl_dtype from, tl_dtype to) {
    tl_reg whole = tl_put_convert(state->program, value, TL_REG_INT);
    if (to != TL_INT64 && !(to == TL_UINT8 && from == TL_FLOAT64))
        whole = SELECT(COMPARE(EQ, tl_put_wrap(state->program, whole, TL_INT32), whole), whole,
                       tl_int_of(state, INT32_MIN));
    return tl_put_wrap(state->program, whole, to);
}

tl_reg tl_convert_element(tl_lowering *state, tl_reg value, tl_dtype from, tl_dtype to) {
    tl_typed_program *program = state->program;
    if (from == to) return value;
    if (to == TL_BOOL) return COMPARE(NE, value, number_like(state, value, 0));
    if (tl_type_of_reg(program, value) == TL_REG_MASK)
        return SELECT(value, tl_number_reg(program, TL_REG_FLOATS, 1),
                      tl_number_reg(program, TL_REG_FLOATS, 0));
    if (tl_dtype_is_float(to)) return tl_put_convert(program, value, tl_reg_type_for(to));
    if (tl_dtype_is_float(from)) return truncate_to(state, value, from, to);
    return from == TL_BOOL ? value : tl_put_wrap(program, value, to);
}

static tl_reg convert_constant(tl_lowering *state, tl_value number, tl_dtype dtype, bool must_fit) {
    tl_error ignored;
    if (must_fit && tl_check_number_fits(dtype, number, &ignored) != TL_OK) return TL_NO_REG;
    tl_element element;
    tl_store_number(dtype, &element, number);
    if (!tl_dtype_is_float(dtype)) return tl_int_of(state, tl_load_as_int(dtype, &element));
    return tl_number_reg(state->program, tl_reg_type_for(dtype), tl_load_as_float(dtype, &element));
}

tl_reg tl_convert_number(tl_lowering *state, const tl_symbol *number, tl_dtype dtype,
                         bool must_fit) {
    tl_value constant;
    if (number->kind != TL_SYMBOL_NUMBER) return TL_NO_REG;
    if (tl_constant_of(state, number, &constant))
        return convert_constant(state, constant, dtype, must_fit);
    tl_dtype from = tl_number_dtype(constant);
    tl_reg value = number->reg;
    if (from == TL_FLOAT64 && dtype < TL_INT64) return TL_NO_REG;
    tl_reg converted = tl_convert_element(state, value, from, dtype);
    if (!must_fit) return converted;
    if (from == TL_INT64 && dtype < TL_INT64) tl_check(state, TL_IF_EQ, converted, value);
    if (from == TL_FLOAT64 && dtype == TL_INT64)
        tl_check(state, TL_IF_NE, converted, tl_int_of(state, INT64_MIN));
    if (from == TL_FLOAT64 && dtype == TL_FLOAT32) {
        tl_reg size = UNARY(ABS, value);
        int32_t fits = tl_new_label(state->program);
        tl_put_branch(state->program, TL_IF_LE, size, number_like(state, size, FLT_MAX), fits);
        int32_t first = state->program->ops.count;
        tl_check(state, TL_IF_NOT_LT, size, number_like(state, size, INFINITY));
        tl_mark_rare(state->program, first);
        tl_put_label(state->program, fits);
    }
    return converted;
}

/* Nothing waits for a branch that is never taken. */
void tl_replace_if_nan(tl_lowering *state, tl_reg variable, tl_reg tested, tl_reg replacement) {
    tl_typed_program *program = state->program;
    int32_t done = tl_new_label(program);
    tl_put_branch(program, TL_IF_LE, tested, tested, done);
    tl_put_move(program, variable, replacement);
    tl_mark_rare(program, program->ops.count - 1);
    tl_put_label(program, done);
}

/* The larger or the smaller of the two. A NaN in either wins. */
static tl_reg bound(tl_lowering *state, tl_typed_opcode opcode, tl_reg a, tl_reg b) {
    tl_typed_program *program = state->program;
    tl_reg chosen = tl_put_binary(program, opcode, b, a);
    bool is_never_nan = tl_type_of_reg(state->program, b) == TL_REG_INT ||
                        tl_reg_is(state->program, COMPARE(NE, b, b), 0);
    if (is_never_nan) return chosen;
    if (tl_type_of_reg(program, b) >= TL_REG_FLOATS) return BINARY(KEEP_NAN, chosen, b);
    chosen = tl_put_variable(program, chosen);
    tl_replace_if_nan(state, chosen, b, b);
    return chosen;
}

static tl_reg put_logic(tl_lowering *state, tl_primitive primitive, tl_reg a, tl_reg b) {
    tl_typed_program *program = state->program;
    switch (primitive) {
    case TL_AND:
    case TL_LOGICAL_AND: return BINARY(AND, a, b);
    case TL_OR:
    case TL_LOGICAL_OR: return BINARY(OR, a, b);
    case TL_XOR:
    case TL_LOGICAL_XOR: return BINARY(XOR, a, b);
    case TL_NOT: return BINARY(XOR, a, tl_int_of(state, -1));
    case TL_LOGICAL_NOT:
        return BINARY(XOR, a,
                      tl_put_convert(program, tl_int_of(state, 1), tl_type_of_reg(program, a)));
    case TL_EQ: return COMPARE(EQ, a, b);
    case TL_NE: return COMPARE(NE, a, b);
    case TL_LT: return COMPARE(LT, a, b);
    case TL_LE: return COMPARE(LE, a, b);
    default: return TL_NO_REG;
    }
}

static tl_reg put_for_integers(tl_lowering *state, tl_primitive primitive, tl_reg a, tl_reg b) {
    tl_reg rest;
    switch (primitive) {
    case TL_NEG: return BINARY(SUB, tl_int_of(state, 0), a);
    case TL_ABS: return BINARY(LARGER, a, BINARY(SUB, tl_int_of(state, 0), a));
    case TL_DIV_FLOOR: return tl_floor_divide(state, a, b, &rest);
    case TL_REMAINDER: tl_floor_divide(state, a, b, &rest); return rest;
    default: return put_logic(state, primitive, a, b);
    }
}

static tl_reg put_for_floats(tl_lowering *state, tl_primitive primitive, const tl_reg *operands) {
    tl_reg a = operands[0], b = operands[1], c = operands[2], d = operands[3];
    tl_reg one = number_like(state, a, 1);
    switch (primitive) {
    case TL_DIV: return BINARY(DIV, a, b);
    case TL_ADDCDIV: return BINARY(ADD, a, BINARY(DIV, BINARY(MUL, d, b), c));
    case TL_LERP: {
        tl_reg span = BINARY(SUB, b, a);
        tl_reg from_start = BINARY(ADD, a, BINARY(MUL, c, span));
        tl_reg from_end = BINARY(SUB, b, BINARY(MUL, span, BINARY(SUB, one, c)));
        return SELECT(COMPARE(LT, UNARY(ABS, c), number_like(state, a, 0.5)), from_start, from_end);
    }
    case TL_NEG: return UNARY(NEG, a);
    case TL_ABS: return UNARY(ABS, a);
    case TL_CUBE: return BINARY(MUL, BINARY(MUL, a, a), a);
    case TL_RECIPROCAL: return BINARY(DIV, one, a);
    case TL_SQRT: return UNARY(SQRT, a);
    case TL_RSQRT: return BINARY(DIV, one, UNARY(SQRT, a));
    case TL_FLOOR: return UNARY(FLOOR, a);
    case TL_CEIL: return UNARY(CEIL, a);
    case TL_TRUNC: return UNARY(TRUNC, a);
    case TL_ROUND: return UNARY(ROUND, a);
    case TL_DIV_TRUNC: return UNARY(TRUNC, BINARY(DIV, a, b));
    case TL_LEAKY_RELU:
        return SELECT(COMPARE(LT, number_like(state, a, 0), a), a, BINARY(MUL, a, b));
    case TL_IS_NAN: return COMPARE(NE, a, a);
    case TL_IS_INF: return COMPARE(EQ, UNARY(ABS, a), number_like(state, a, INFINITY));
    case TL_IS_FINITE: return COMPARE(LT, UNARY(ABS, a), number_like(state, a, INFINITY));
    default: return put_logic(state, primitive, a, b);
    }
}

tl_reg tl_put_primitive(tl_lowering *state, tl_primitive primitive, const tl_reg *operands) {
    tl_reg a = operands[0], b = operands[1], c = operands[2], d = operands[3];
    if (primitive == TL_NO_PRIMITIVE) return a;
    if (primitive == TL_WHERE) return SELECT(a, b, c);
    tl_reg_type type = tl_type_of_reg(state->program, a);
    if (type == TL_REG_MASK) return put_logic(state, primitive, a, b);
    tl_reg zero = number_like(state, a, 0);
    switch (primitive) {
    case TL_ADD: return BINARY(ADD, a, b);
    case TL_SUB: return BINARY(SUB, a, b);
    case TL_MUL: return BINARY(MUL, a, b);
    case TL_ADD_SCALED: return BINARY(ADD, a, BINARY(MUL, c, b));
    case TL_SUB_SCALED: return BINARY(SUB, a, BINARY(MUL, c, b));
    case TL_ADDCMUL: return BINARY(ADD, a, BINARY(MUL, BINARY(MUL, d, b), c));
    case TL_SQUARE: return BINARY(MUL, a, a);
    case TL_SIGN: {
        tl_reg otherwise = SELECT(COMPARE(LT, a, zero), number_like(state, a, -1), zero);
        return SELECT(COMPARE(LT, zero, a), number_like(state, a, 1), otherwise);
    }
    case TL_MAXIMUM: return bound(state, TL_TYPED_LARGER, a, b);
    case TL_MINIMUM: return bound(state, TL_TYPED_SMALLER, a, b);
    case TL_CLAMP: return bound(state, TL_TYPED_SMALLER, bound(state, TL_TYPED_LARGER, a, b), c);
    case TL_RELU: return BINARY(LARGER, zero, a);
    case TL_THRESHOLD: return SELECT(COMPARE(LE, a, b), c, a);
    default:
        return type == TL_REG_INT ? put_for_integers(state, primitive, a, b)
                                  : put_for_floats(state, primitive, operands);
    }
}
