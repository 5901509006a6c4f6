/* Python's operators on ints, floats and bools, as ops/language/ defines them. */
#include <string.h>

#include "regions/loop/lowering/tensors.h"

#define BINARY(opcode, a, b) tl_put_binary(state->program, TL_TYPED_##opcode, (a), (b))

static tl_reg sign_of(tl_lowering *state, tl_reg a) {
    return BINARY(SHIFT_RIGHT, a, tl_int_of(state, 63));
}

/* `a` is not negative, and the divisor is no power of two. Its reciprocal is rounded up to 64 bits,
 * one more than `a` has, which makes the quotient exact. */
static tl_reg divide_by_constant(tl_lowering *state, tl_reg a, uint64_t divisor) {
    int shift = 63 - __builtin_clzll(divisor);
    uint64_t reciprocal = (uint64_t)(((unsigned __int128)1 << (64 + shift)) / divisor + 1);
    return BINARY(SHIFT_RIGHT, BINARY(MUL_HIGH, a, tl_int_of(state, (int64_t)reciprocal)),
                  tl_int_of(state, shift));
}

tl_reg tl_floor_divide(tl_lowering *state, tl_reg a, tl_reg b, tl_reg *rest) {
    tl_check(state, TL_IF_NOT_LE, b, tl_int_of(state, 0));
    int64_t divisor = tl_is_constant_reg(state->program, b) ? tl_int_in(state->program, b) : 0;
    if (divisor > 0 && (divisor & (divisor - 1)) == 0) {
        *rest = BINARY(AND, a, tl_int_of(state, divisor - 1));
        return divisor == 1
                   ? a
                   : BINARY(SHIFT_RIGHT, a, tl_int_of(state, __builtin_ctzll((uint64_t)divisor)));
    }
    /* For a negative a, a // b is ~(~a / b). */
    tl_reg sign = sign_of(state, a), folded = BINARY(XOR, a, sign);
    tl_reg quotient =
        divisor > 0 ? divide_by_constant(state, folded, (uint64_t)divisor) : BINARY(DIV, folded, b);
    quotient = BINARY(XOR, quotient, sign);
    *rest = BINARY(SUB, a, BINARY(MUL, quotient, b));
    return quotient;
}

bool tl_may_be_negative(const tl_lowering *state, int i) {
    int64_t known;
    if (tl_known_int(state, state->args[i], &known)) return known < 0;
    const tl_observation *seen = state->seen->of_variables[tl_input(state->node, i)->id];
    return seen && seen->was_negative;
}

tl_reg tl_count_from_end(tl_lowering *state, tl_reg index, tl_reg size) {
    tl_reg sign = sign_of(state, index);
    return tl_reg_is(state->program, sign, 0) ? index : BINARY(ADD, index, BINARY(AND, size, sign));
}

tl_reg tl_check_index(tl_lowering *state, tl_reg index, tl_reg size, bool wraps) {
    if (wraps) index = tl_count_from_end(state, index, size);
    if (tl_reg_is(state->program, tl_put_compare(state->program, TL_IF_BELOW, index, size), 0))
        return TL_NO_REG;
    tl_check(state, TL_IF_BELOW, index, size);
    return index;
}

tl_reg tl_check_index_arg(tl_lowering *state, int i, tl_reg size) {
    if (state->args[i]->kind != TL_SYMBOL_NUMBER) return TL_NO_REG;
    return tl_check_index(state, state->args[i]->reg, size, tl_may_be_negative(state, i));
}

tl_tag tl_declared_number(const tl_node *node) {
    for (tl_tag tag = TL_TAG_BOOL; tag <= TL_TAG_FLOAT; tag++)
        if (strcmp(node->callee.op->results[0].type, tl_tag_name(tag)) == 0) return tag;
    return TL_TAG_NONE;
}

/* Operators. One overload stands for all on numbers, which go by their arguments' tags. */

typedef struct operands {
    tl_reg a, b;
    tl_tag tag; /* of both, once an int beside a float has become one */
} operands;

typedef bool number_lowerer(tl_lowering *state, operands of, int variant);

static tl_reg as_float(tl_lowering *state, tl_reg reg) {
    return tl_put_convert(state->program, reg, TL_REG_FLOAT64);
}

static bool lower_arithmetic(tl_lowering *state, operands of, int opcode) {
    return of.tag != TL_TAG_BOOL &&
           tl_yield_number(state, of.tag, tl_put_binary(state->program, opcode, of.a, of.b));
}

static bool lower_division(tl_lowering *state, operands of, int unused) {
    (void)unused;
    return of.tag != TL_TAG_BOOL &&
           tl_yield_number(state, TL_TAG_FLOAT,
                           BINARY(DIV, as_float(state, of.a), as_float(state, of.b)));
}

static bool lower_floor_division(tl_lowering *state, operands of, int gives_rest) {
    if (of.tag == TL_TAG_FLOAT && !gives_rest)
        return tl_yield_number(
            state, of.tag, tl_put_unary(state->program, TL_TYPED_FLOOR, BINARY(DIV, of.a, of.b)));
    if (of.tag != TL_TAG_INT) return false;
    tl_reg rest, quotient = tl_floor_divide(state, of.a, of.b, &rest);
    return tl_yield_number(state, of.tag, gives_rest ? rest : quotient);
}

enum { SWAPPED = 8 };

static bool lower_comparison(tl_lowering *state, operands of, int test) {
    tl_reg left = test & SWAPPED ? of.b : of.a, right = test & SWAPPED ? of.a : of.b;
    return tl_yield_number(state, TL_TAG_BOOL,
                           tl_put_compare(state->program, test & ~SWAPPED, left, right));
}

static bool lower_bits(tl_lowering *state, operands of, int opcode) {
    if (opcode >= TL_TYPED_SHIFT_LEFT) of.b = BINARY(AND, of.b, tl_int_of(state, 63));
    return of.tag != TL_TAG_FLOAT &&
           tl_yield_number(state, of.tag, tl_put_binary(state->program, opcode, of.a, of.b));
}

static bool lower_not(tl_lowering *state, operands of, int unused) {
    (void)unused;
    return tl_yield_number(state, TL_TAG_BOOL,
                           tl_put_compare(state->program, TL_IF_EQ, of.a, tl_int_of(state, 0)));
}

static bool lower_conversion(tl_lowering *state, operands of, int tag) {
    (void)of;
    bool must_fit = TL_CALLS(state->node, "aten::Int.Scalar");
    tl_reg value =
        tl_convert_number(state, state->args[0], tl_number_dtype((tl_value){.tag = tag}), must_fit);
    return value && tl_yield_number(state, tag, value);
}

/* The overloads for a Scalar pass their results through 32 bits. */
static bool is_exact_overload(const tl_lowering *state) {
    return tl_declared_number(state->node) != TL_TAG_NONE;
}

static bool lower_sign_change(tl_lowering *state, operands of, int primitive) {
    return of.tag != TL_TAG_BOOL && is_exact_overload(state) &&
           tl_yield_number(state, of.tag,
                           tl_put_primitive(state, primitive, (tl_reg[TL_MAX_ARITY]){of.a}));
}

static bool lower_float_function(tl_lowering *state, operands of, int opcode) {
    if (of.tag == TL_TAG_BOOL || !is_exact_overload(state)) return false;
    tl_symbol *value = tl_number_symbol(
        state, TL_TAG_FLOAT, tl_put_unary(state->program, opcode, as_float(state, of.a)));
    if (opcode != TL_TYPED_FLOOR && opcode != TL_TYPED_CEIL) return tl_yield_symbol(state, value);
    tl_reg whole = tl_convert_number(state, value, TL_INT64, true);
    return whole && tl_yield_number(state, TL_TAG_INT, whole);
}

static bool lower_range_length(tl_lowering *state, operands of, int unused) {
    (void)unused;
    int64_t step;
    if (!tl_known_int(state, state->args[2], &step) || step == INT64_MIN) {
        tl_check(state, TL_IF_NOT_LE, state->args[2]->reg, tl_int_of(state, 0));
        step = 0;
    }
    tl_reg low = step < 0 ? of.b : of.a, high = step < 0 ? of.a : of.b, one = tl_int_of(state, 1),
           rest;
    tl_reg span = BINARY(SUB, BINARY(LARGER, low, high), low);
    tl_check(state, TL_IF_NOT_LT, span, tl_int_of(state, 0));
    tl_reg stride = step < 0 ? tl_int_of(state, -step) : state->args[2]->reg;
    tl_reg before_last = tl_floor_divide(state, BINARY(SUB, span, one), stride, &rest);
    return tl_yield_number(state, TL_TAG_INT, BINARY(ADD, before_last, one));
}

static bool lower_range_item(tl_lowering *state, operands of, int unused) {
    (void)unused;
    tl_reg step = state->args[2]->reg;
    return tl_yield_number(state, TL_TAG_INT,
                           tl_reg_is(state->program, step, -1)
                               ? BINARY(SUB, of.b, of.a)
                               : BINARY(ADD, of.b, BINARY(MUL, of.a, step)));
}

/* The table gives all overloads one copy of their name. */
static bool are_overloads(const tl_operator *a, const tl_operator *b) { return a->name == b->name; }

static const struct {
    const char *name;
    int arg_count;
    int variant;
    number_lowerer *lower;
} operators[] = {
    {"aten::add.int", 2, TL_TYPED_ADD, lower_arithmetic},
    {"aten::sub.int", 2, TL_TYPED_SUB, lower_arithmetic},
    {"aten::mul.int", 2, TL_TYPED_MUL, lower_arithmetic},
    {"prim::max.int", 2, TL_TYPED_LARGER, lower_arithmetic},
    {"prim::min.int", 2, TL_TYPED_SMALLER, lower_arithmetic},
    {"aten::div.int", 2, 0, lower_division},
    {"aten::floordiv.int", 2, false, lower_floor_division},
    {"aten::remainder.int", 2, true, lower_floor_division},
    {"aten::eq.int", 2, TL_IF_EQ, lower_comparison},
    {"aten::ne.int", 2, TL_IF_NE, lower_comparison},
    {"aten::lt.int", 2, TL_IF_LT, lower_comparison},
    {"aten::le.int", 2, TL_IF_LE, lower_comparison},
    {"aten::gt.int", 2, TL_IF_LT | SWAPPED, lower_comparison},
    {"aten::ge.int", 2, TL_IF_LE | SWAPPED, lower_comparison},
    {"aten::__and__.int", 2, TL_TYPED_AND, lower_bits},
    {"aten::__or__.int", 2, TL_TYPED_OR, lower_bits},
    {"aten::__xor__.int", 2, TL_TYPED_XOR, lower_bits},
    {"aten::__lshift__.int", 2, TL_TYPED_SHIFT_LEFT, lower_bits},
    {"aten::__rshift__.int", 2, TL_TYPED_SHIFT_RIGHT, lower_bits},
    {"aten::__not__", 1, 0, lower_not},
    {"aten::Bool.int", 1, TL_TAG_BOOL, lower_conversion},
    {"aten::Int.float", 1, TL_TAG_INT, lower_conversion},
    {"aten::Float.int", 1, TL_TAG_FLOAT, lower_conversion},
    {"aten::neg.int", 1, TL_NEG, lower_sign_change},
    {"prim::abs.int", 1, TL_ABS, lower_sign_change},
    {"aten::fabs.float", 1, TL_TYPED_ABS, lower_float_function},
    {"aten::sqrt.float", 1, TL_TYPED_SQRT, lower_float_function},
    {"aten::round.float", 1, TL_TYPED_ROUND, lower_float_function},
    {"aten::floor.float", 1, TL_TYPED_FLOOR, lower_float_function},
    {"aten::ceil.float", 1, TL_TYPED_CEIL, lower_float_function},
    {"aten::__range_length", 3, 0, lower_range_length},
    {"aten::__derive_index", 3, 0, lower_range_item},
};

bool tl_lower_arithmetic(tl_lowering *state) {
    const tl_node *node = state->node;
    if (node->input_count == 0 || node->output_count != 1) return false;
    for (int i = 0; i < node->input_count; i++)
        if (state->args[i]->kind != TL_SYMBOL_NUMBER) return false;
    const tl_symbol *a = state->args[0], *b = state->args[node->input_count > 1];
    operands of = {a->reg, b->reg, TL_MAX(a->tag, b->tag)};
    if (a->tag != b->tag && TL_MIN(a->tag, b->tag) == TL_TAG_BOOL) return false;
    if (of.tag == TL_TAG_FLOAT)
        of = (operands){as_float(state, of.a), as_float(state, of.b), of.tag};
    for (size_t i = 0; i < TL_COUNT_OF(operators); i++)
        if (operators[i].arg_count == node->input_count &&
            are_overloads(tl_callee_named(operators[i].name).op, node->callee.op))
            return operators[i].lower(state, of, operators[i].variant);
    return false;
}
