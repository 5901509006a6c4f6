/* What an elementwise call computes, worked out from its row's rule and its arguments' metadata.
 * Single operators and fused regions both start here, so they cannot disagree. */
#ifndef TL_TILES_FORMULA_H
#define TL_TILES_FORMULA_H

#include "dispatch/op.h"
#include "kernels/primitive.h"

typedef double _Complex tl_complex128;

/* Unlike real + imag * I, it keeps infinities and signed zeros apart. */
static inline tl_complex128 tl_complex_of(double real, double imag) {
    return __builtin_complex(real, imag);
}

/* The ways to compute one function. A primitive serves the dtypes that it has a kernel for, and
 * narrower ones. Failing that, one of the others is called for each element; a predicate among them
 * returns 0 or 1. */
typedef struct tl_function {
    tl_primitive primitive;
    int64_t (*integer2)(int64_t, int64_t);
    double (*real1)(double);
    double (*real2)(double, double);
    double (*real_n)(const double *operands);
    tl_complex128 (*complex1)(tl_complex128);
    tl_complex128 (*complex2)(tl_complex128, tl_complex128);
    tl_complex128 (*complex_n)(const tl_complex128 *operands);
} tl_function;

enum tl_rule_flag {
    /* The common dtypes that PyTorch has kernels for. */
    TL_ON_BOOL = 1 << 0,
    TL_ON_INTEGERS = 1 << 1,
    TL_ON_HALVES = 1 << 2,
    TL_ON_FULL_FLOATS = 1 << 3,
    TL_ON_COMPLEX = 1 << 4,
    TL_ON_FLOATS = TL_ON_HALVES | TL_ON_FULL_FLOATS,
    TL_ON_INEXACT = TL_ON_FLOATS | TL_ON_COMPLEX,
    TL_ON_REALS = TL_ON_INTEGERS | TL_ON_FLOATS,
    TL_ON_NUMBERS = TL_ON_REALS | TL_ON_COMPLEX,
    TL_ON_ALL = TL_ON_BOOL | TL_ON_NUMBERS,

    TL_TO_FLOAT = 1 << 5,       /* a common dtype of integers or bool becomes float32 */
    TL_KEEPS_INTEGERS = 1 << 6, /* integers and bool come through unchanged */
    TL_SAME_DTYPES = 1 << 7,    /* the tensors must agree, instead of being promoted */
    TL_GIVES_BOOL = 1 << 8,
    TL_GIVES_REAL = 1 << 9,
    TL_MIRRORED = 1 << 10,       /* the function takes the first two operands the other way round */
    TL_PRECISE_FACTOR = 1 << 11, /* a second operand of one element is not rounded to a half type */
    TL_LIKE_SELF = 1 << 12,      /* the result's strides are those of empty_like */
    TL_CONTIGUOUS = 1 << 13,     /* the result is contiguous */
    TL_EXACT_OUT = 1 << 14,      /* `out=` must have the result's dtype */
    TL_COMPOSITE =
        1 << 15, /* PyTorch combines two results, which decides the strides of length-1 dims */
    TL_ON_WIDE_UNSIGNED = 1 << 16, /* takes these dtypes too; they are computed in int64 */
};

typedef struct tl_formula tl_formula;

/* The `data` of an elementwise row. */
typedef struct tl_elementwise_rule {
    /* A letter for each argument. All but '-' and None become the function's operands, in order.
     *   x  a tensor, or a number that counts as a 0-d one; it is promoted, and shapes the result
     *   k  the same, but a number must fit the common dtype
     *   b  a number that is promoted and must fit, and does not shape the result
     *   v  a number that must fit the common dtype
     *   p  a number that must fit the dtype of the arithmetic (float32 for the half types)
     *   c  a condition */
    const char *roles;
    uint32_t flags;
    tl_function function;
    /* Optional. Runs once the common dtype and the operands are known, and may change anything. */
    tl_status (*refine)(tl_formula *formula);
} tl_elementwise_rule;

typedef struct tl_operand {
    tl_value value;   /* a tensor or a number */
    int arg;          /* where it came from; -1 for a constant */
    tl_dtype through; /* it is converted to this first */
    tl_dtype dtype;   /* and then to this, which the function takes */
    bool must_fit;    /* a number raises if `through` cannot hold it */
    bool shapes_result;
    bool is_condition;
} tl_operand;

struct tl_formula {
    const tl_value *args;
    uint64_t late_args; /* numbers whose values may change under the plan */
    tl_error *err;

    uint32_t flags;
    const tl_function *function; /* NULL to pass the first operand through */
    tl_dtype common;
    tl_dtype result_dtype;
    int arity;
    tl_operand operands[TL_MAX_ARITY];

    tl_tile_op_fn *run; /* NULL if `function` is */
    bool is_primitive;
    tl_dtype computed; /* what `run` gives */
};

/* Raises PyTorch's errors, and fills in the formula and the result's layout. */
tl_status tl_derive_formula(const tl_elementwise_rule *rule, const tl_value *args,
                            uint64_t late_args, tl_formula *formula, tl_layout *result,
                            tl_error *err);

static inline bool tl_is_late(const tl_formula *formula, int arg) {
    return arg >= 0 && (formula->late_args >> arg & 1);
}

/* For `refine`. Appends a number, which is converted to the dtype of the arithmetic. */
void tl_add_constant(tl_formula *formula, tl_value number);
/* Changes the common dtype, and with it the operands' and the result's. */
void tl_set_common_dtype(tl_formula *formula, tl_dtype dtype);
void tl_swap_operands(tl_formula *formula, int a, int b);

/* The plan and run functions of every row that has a rule. */
tl_status tl_plan_elementwise(tl_call *call);
tl_status tl_run_elementwise(tl_call *call);

/* NULL for the rows of other operators. */
static inline const tl_elementwise_rule *tl_rule_of(const tl_op *row) {
    return row->plan == tl_plan_elementwise ? row->data : NULL;
}

/* Rows. TL_ROW is for a rule whose `refine` reads the values of numbers; the others make them late.
 * The rule may be followed by TL_FACTS, except in TL_UNARY_ROW, which takes the rule's members. */
#define TL_RULE(...) (&(const tl_elementwise_rule){__VA_ARGS__})
#define TL_FLAGGED_ROW(schema, flags, ...)                                                         \
    {                                                                                              \
        TL_PLANNED("aten::" schema " -> Tensor", TL_ELEMENTWISE | (flags), tl_plan_elementwise,    \
                   tl_run_elementwise),                                                            \
            .data = __VA_ARGS__                                                                    \
    }
#define TL_ROW(schema, ...) TL_FLAGGED_ROW(schema, 0, __VA_ARGS__)
#define TL_LATE_ROW(schema, ...) TL_FLAGGED_ROW(schema, TL_LATE_SCALARS, __VA_ARGS__)
#define TL_UNARY_ROW(name, ...) TL_ROW(name "(Tensor self)", TL_RULE("x", __VA_ARGS__))
#define TL_BINARY_ROW(name, ...) TL_ROW(name "(Tensor self, Tensor other)", __VA_ARGS__)
#define TL_SCALAR_ROW(name, ...) TL_LATE_ROW(name "(Tensor self, Scalar other)", __VA_ARGS__)
#define TL_SCALAR_FIRST_ROW(name, ...) TL_LATE_ROW(name "(Scalar self, Tensor other)", __VA_ARGS__)
#define TL_BINARY_ROWS(name, ...)                                                                  \
    TL_BINARY_ROW(name ".Tensor", __VA_ARGS__), TL_SCALAR_ROW(name ".Scalar", __VA_ARGS__)
/* The facts of an activation or of arithmetic, which keep any dtype that they accept or only a
 * floating one. A row needs neither if it has no role and its rule has no `refine`. */
#define TL_KEEPS_DTYPE(role_) TL_FACTS(TL_BROADCAST, TL_SAME_DTYPE, .role = (role_))
#define TL_KEEPS_FLOATS(role_) TL_FACTS(TL_BROADCAST, TL_SAME_FLOAT_DTYPE, .role = (role_))

#endif
