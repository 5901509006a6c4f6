/* Python's operators on two numbers, and the arithmetic of ranges. */
#include <math.h>

#include "ops/language/numbers.h"

enum { ADD, SUB, MUL, DIV, FLOOR_DIV, REMAINDER, MIN, MAX };

static tl_status combine_ints(tl_call *call, int64_t a, int64_t b) {
    int variant = call->op->variant;
    TL_REQUIRE(call, b != 0 || (variant != FLOOR_DIV && variant != REMAINDER),
               "ZeroDivisionError: integer division or modulo by zero");
    switch (variant) {
    case ADD: return tl_return(call, tl_int(tl_wrapping_add(a, b)));
    case SUB: return tl_return(call, tl_int(tl_wrapping_sub(a, b)));
    case MUL: return tl_return(call, tl_int(tl_wrapping_mul(a, b)));
    case DIV: return tl_return(call, tl_float((double)a / (double)b));
    case FLOOR_DIV: return tl_return(call, tl_int(tl_floor_div(a, b)));
    case REMAINDER: return tl_return(call, tl_int(tl_floor_mod(a, b)));
    case MIN: return tl_return(call, tl_int(TL_MIN(a, b)));
    default: return tl_return(call, tl_int(TL_MAX(a, b)));
    }
}

static double combine_floats(int variant, double a, double b) {
    switch (variant) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case FLOOR_DIV: return floor(a / b);
    case REMAINDER: return fmod(b + fmod(a, b), b);
    case MIN: return TL_MIN(a, b);
    default: return TL_MAX(a, b);
    }
}

/* A real operand stays real, which keeps the other's zeros and infinities as they are. */
static double complex combine_complex(int variant, tl_value left, tl_value right) {
    double complex a = tl_number_as_complex(left), b = tl_number_as_complex(right);
    bool a_is_real = left.tag != TL_TAG_COMPLEX, b_is_real = right.tag != TL_TAG_COMPLEX;
    switch (variant) {
    case ADD: return a_is_real ? creal(a) + b : b_is_real ? a + creal(b) : a + b;
    case SUB: return a_is_real ? creal(a) - b : b_is_real ? a - creal(b) : a - b;
    case MUL: return a_is_real ? creal(a) * b : b_is_real ? a * creal(b) : a * b;
    default: return a / b;
    }
}

static tl_status run_arithmetic(tl_call *call) {
    tl_value a = call->args[0], b = call->args[1];
    if (a.tag == TL_TAG_INT && b.tag == TL_TAG_INT) return combine_ints(call, a.i, b.i);
    int variant = call->op->variant;
    bool both_complex = a.tag == TL_TAG_COMPLEX && b.tag == TL_TAG_COMPLEX;
    bool takes_complex = variant <= MUL || (variant == DIV && both_complex);
    tl_tag kind;
    TL_TRY(tl_number_kind(call, takes_complex ? TL_TAG_COMPLEX : TL_TAG_FLOAT, &kind));
    if (kind == TL_TAG_COMPLEX) return tl_return_complex(call, combine_complex(variant, a, b));
    return tl_return(
        call, tl_float(combine_floats(variant, tl_arg_float(call, 0), tl_arg_float(call, 1))));
}

/* A comparison's variant is the set of outcomes for which it is true. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
#define OUTCOME(a, b) ((a) < (b) ? LESS : (a) == (b) ? EQUAL : (a) > (b) ? GREATER : UNORDERED)

static tl_status run_compare(tl_call *call) {
    tl_value a = call->args[0], b = call->args[1];
    int outcome, wanted = call->op->variant;
    if (a.tag == b.tag && a.tag <= TL_TAG_INT) {
        outcome = OUTCOME(a.i, b.i);
    } else {
        tl_tag kind;
        bool is_equality = wanted == EQUAL || (wanted & UNORDERED);
        TL_TRY(tl_number_kind(call, is_equality ? TL_TAG_COMPLEX : TL_TAG_FLOAT, &kind));
        outcome = OUTCOME(tl_number_as_float(a), tl_number_as_float(b));
        if (tl_number_imag(a) != tl_number_imag(b)) outcome = UNORDERED;
    }
    return tl_return(call, tl_bool(outcome & wanted));
}

enum { AND, OR, XOR, SHIFT_LEFT, SHIFT_RIGHT };

static tl_status run_bits(tl_call *call) {
    tl_value result = call->args[0];
    int64_t b = tl_arg_int(call, 1);
    int shift = (int)(b & 63); /* as the processors that PyTorch runs on take it */
    switch (call->op->variant) {
    case AND: result.i &= b; break;
    case OR: result.i |= b; break;
    case XOR: result.i ^= b; break;
    case SHIFT_LEFT: result.i = (int64_t)((uint64_t)result.i << shift); break;
    default: result.i >>= shift;
    }
    return tl_return(call, result);
}

static tl_status run_not(tl_call *call) { return tl_return(call, tl_bool(!tl_arg_bool(call, 0))); }

static tl_status run_truncating_divide(tl_call *call) {
    int64_t a = tl_arg_int(call, 0), b = tl_arg_int(call, 1);
    TL_REQUIRE(call, b != 0, "ZeroDivisionError: integer division by zero");
    return tl_return(call, tl_int(b == -1 ? tl_wrapping_sub(0, a) : a / b));
}

static tl_status run_divmod(tl_call *call) {
    tl_value x = call->args[0], y = call->args[1];
    double a = tl_number_as_float(x), b = tl_number_as_float(y);
    TL_REQUIRE(call, b != 0, "ZeroDivisionError: divmod() by zero");
    if (x.tag == TL_TAG_INT && y.tag == TL_TAG_INT) {
        call->results[0] = tl_int(tl_floor_div(x.i, y.i));
        call->results[1] = tl_int(tl_floor_mod(x.i, y.i));
    } else if (x.tag == y.tag) {
        double rest = fmod(a, b);
        if (rest != 0 && (a < 0) != (b < 0)) rest += b;
        call->results[0] = tl_float((a - rest) / b);
        call->results[1] = tl_float(rest);
    } else { /* PyTorch narrows mixed operands to 32 bits */
        a = x.tag == TL_TAG_INT ? (double)(int32_t)x.i : (double)(float)a;
        b = y.tag == TL_TAG_INT ? (double)(int32_t)y.i : (double)(float)b;
        double quotient = floorf((float)a / (float)b);
        TL_REQUIRE(call, fabs(quotient) <= 0x1p63, "cannot convert float %g to integer", quotient);
        quotient += 0.0; /* it passes through an int, which has no negative zero */
        call->results[0] = tl_float(quotient);
        call->results[1] = tl_float(a - quotient * b);
    }
    return TL_OK;
}

static tl_status run_range_length(tl_call *call) {
    int64_t low = tl_arg_int(call, 0), high = tl_arg_int(call, 1), step = tl_arg_int(call, 2);
    TL_REQUIRE(call, step != 0, "range() arg 3 must not be zero");
    if (step > 0 ? low >= high : low <= high) return tl_return(call, tl_int(0));
    uint64_t span = (uint64_t)TL_MAX(low, high) - (uint64_t)TL_MIN(low, high);
    uint64_t length = 1 + (span - 1) / (uint64_t)tl_wrapping_abs(step);
    return tl_return(call, tl_int((int64_t)TL_MIN(length, (uint64_t)INT64_MAX)));
}

static tl_status run_range_item(tl_call *call) {
    int64_t offset = tl_wrapping_mul(tl_arg_int(call, 0), tl_arg_int(call, 2));
    return tl_return(call, tl_int(tl_wrapping_add(tl_arg_int(call, 1), offset)));
}

#define REAL_ROWS(name, flags, which)                                                              \
    TL_REAL_PAIR_ROWS(name, "int", "float", flags, run_arithmetic, .variant = (which)),            \
        TL_PAIR_ROW(name, "Scalar", "Scalar", "Scalar", TL_PURE, run_arithmetic,                   \
                    .variant = (which))
#define RING_ROWS(name, which)                                                                     \
    REAL_ROWS(name, TL_NEVER_RAISES, which),                                                       \
        TL_COMPLEX_PAIR_ROWS(name, "complex", TL_PURE, run_arithmetic, .variant = (which)),        \
        TL_COMPLEX_INT_ROWS(name, "complex", TL_PURE, run_arithmetic, .variant = (which))
#define ORDER_ROWS(name, outcomes)                                                                 \
    TL_REAL_PAIR_ROWS(name, "bool", "bool", TL_NEVER_RAISES, run_compare, .variant = (outcomes)),  \
        TL_PAIR_ROW(name, "Scalar", "Scalar", "bool", TL_PURE, run_compare, .variant = (outcomes))
#define EQUALITY_ROWS(name, outcomes)                                                              \
    ORDER_ROWS(name, outcomes),                                                                    \
        TL_COMPLEX_PAIR_ROWS(name, "bool", TL_NEVER_RAISES, run_compare, .variant = (outcomes)),   \
        TL_PAIR_ROW(name ".bool", "bool", "bool", "bool", TL_NEVER_RAISES, run_compare,            \
                    .variant = (outcomes))
#define BITS_ROW(name, type, which)                                                                \
    TL_PAIR_ROW(name "." type, type, type, type, TL_NEVER_RAISES, run_bits, .variant = (which))

static const tl_op rows[] = {
    RING_ROWS("aten::add", ADD),
    RING_ROWS("aten::sub", SUB),
    RING_ROWS("aten::mul", MUL),
    REAL_ROWS("aten::floordiv", TL_PURE, FLOOR_DIV),
    REAL_ROWS("aten::remainder", TL_PURE, REMAINDER),
    REAL_ROWS("prim::min", TL_NEVER_RAISES, MIN),
    REAL_ROWS("prim::max", TL_NEVER_RAISES, MAX),
    {TL_DIRECT("aten::div.int(int a, int b) -> float", TL_NEVER_RAISES, run_arithmetic),
     .variant = DIV},
    {TL_DIRECT("aten::div.float(float a, float b) -> float", TL_NEVER_RAISES, run_arithmetic),
     .variant = DIV},
    {TL_DIRECT("aten::div.complex(complex a, complex b) -> complex", TL_PURE, run_arithmetic),
     .variant = DIV},
    {TL_DIRECT("aten::div(Scalar a, Scalar b) -> float", TL_PURE, run_arithmetic), .variant = DIV},
    EQUALITY_ROWS("aten::eq", EQUAL),
    EQUALITY_ROWS("aten::ne", LESS | GREATER | UNORDERED),
    ORDER_ROWS("aten::lt", LESS),
    ORDER_ROWS("aten::le", LESS | EQUAL),
    ORDER_ROWS("aten::gt", GREATER),
    ORDER_ROWS("aten::ge", GREATER | EQUAL),
    BITS_ROW("aten::__and__", "bool", AND),
    BITS_ROW("aten::__and__", "int", AND),
    BITS_ROW("aten::__or__", "bool", OR),
    BITS_ROW("aten::__or__", "int", OR),
    BITS_ROW("aten::__xor__", "bool", XOR),
    BITS_ROW("aten::__xor__", "int", XOR),
    BITS_ROW("aten::__lshift__", "int", SHIFT_LEFT),
    BITS_ROW("aten::__rshift__", "int", SHIFT_RIGHT),
    {TL_DIRECT("aten::__not__(bool self) -> bool", TL_NEVER_RAISES, run_not)},
    {TL_DIRECT("aten::__round_to_zero_floordiv.int(int a, int b) -> int", TL_PURE,
               run_truncating_divide)},
    TL_REAL_PAIR_ROWS("aten::divmod", "(int, int)", "(float, float)", TL_PURE, run_divmod,
                      .variant = 0),
    {TL_DIRECT("aten::__range_length(int lo, int hi, int step) -> int", TL_PURE, run_range_length)},
    {TL_DIRECT("aten::__derive_index(int index, int start, int step) -> int", TL_NEVER_RAISES,
               run_range_item)},
};
TL_OPERATORS(number_arithmetic, rows);
