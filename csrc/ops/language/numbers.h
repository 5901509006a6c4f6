/* What the operators on Python numbers share. One function serves all the overloads of a name, and
 * goes by its arguments' tags. */
#ifndef TL_OPS_LANGUAGE_NUMBERS_H
#define TL_OPS_LANGUAGE_NUMBERS_H

#include <complex.h>

#include "dispatch/op.h"

static inline double complex tl_number_as_complex(tl_value number) {
    double complex z;
    __real__ z = tl_number_as_float(number);
    __imag__ z = tl_number_imag(number);
    return z;
}

static inline tl_status tl_return_complex(tl_call *call, double complex z) {
    return tl_complex_new(creal(z), cimag(z), &call->results[0], call->err);
}

/* The widest tag among the arguments, in the order int, float, complex. Raises for a bool, which a
 * Scalar can be and TorchScript's arithmetic cannot take, and for a tag beyond `widest`. */
static inline tl_status tl_number_kind(const tl_call *call, tl_tag widest, tl_tag *kind) {
    tl_tag first = call->args[0].tag, last = call->args[call->arg_count - 1].tag;
    *kind = TL_MAX(first, last);
    TL_REQUIRE(call, TL_MIN(first, last) != TL_TAG_BOOL, "expected an int or a float, got a bool");
    TL_REQUIRE(call, *kind <= widest, "expected an int or a float, got a complex number");
    return TL_OK;
}

/* Rows for two numbers. After the types come the flags, the function and further fields. */
#define TL_PAIR_ROW(name, a, b, result, ...)                                                       \
    { TL_PAIR_FIELDS(name "(" a " a, " b " b) -> " result, __VA_ARGS__) }
#define TL_PAIR_FIELDS(schema, flags, run, ...) TL_DIRECT(schema, flags, run), __VA_ARGS__
#define TL_REAL_PAIR_ROWS(name, of_ints, of_floats, ...)                                           \
    TL_PAIR_ROW(name ".int", "int", "int", of_ints, __VA_ARGS__),                                  \
        TL_PAIR_ROW(name ".float", "float", "float", of_floats, __VA_ARGS__),                      \
        TL_PAIR_ROW(name ".int_float", "int", "float", of_floats, __VA_ARGS__),                    \
        TL_PAIR_ROW(name ".float_int", "float", "int", of_floats, __VA_ARGS__)
#define TL_COMPLEX_PAIR_ROWS(name, ...)                                                            \
    TL_PAIR_ROW(name ".complex", "complex", "complex", __VA_ARGS__),                               \
        TL_PAIR_ROW(name ".complex_float", "complex", "float", __VA_ARGS__),                       \
        TL_PAIR_ROW(name ".float_complex", "float", "complex", __VA_ARGS__)
#define TL_COMPLEX_INT_ROWS(name, ...)                                                             \
    TL_PAIR_ROW(name ".complex_int", "complex", "int", __VA_ARGS__),                               \
        TL_PAIR_ROW(name ".int_complex", "int", "complex", __VA_ARGS__)

#endif
