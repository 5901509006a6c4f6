/* bool(), int(), float() and complex() of numbers and strings. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/os/numbers.h"
#include "dispatch/compose.h"
#include "ops/language/text.h"

static tl_status run_bool(tl_call *call) {
    return tl_return(call, tl_bool(tl_arg_float(call, 0) != 0));
}

static tl_status check_real(tl_call *call, tl_value number) {
    TL_REQUIRE(call, tl_number_imag(number) == 0, "cannot convert a complex number to a real one");
    return TL_OK;
}

static tl_status run_int(tl_call *call) {
    TL_TRY(check_real(call, call->args[0]));
    return tl_return(call, tl_int(tl_number_as_int(call->args[0])));
}

static tl_status run_scalar_int(tl_call *call) {
    TL_TRY(tl_check_number_fits(TL_INT64, call->args[0], call->err));
    return run_int(call);
}

static tl_status run_float(tl_call *call) {
    TL_TRY(check_real(call, call->args[0]));
    return tl_return(call, tl_float(tl_arg_float(call, 0)));
}

static tl_status run_parse(tl_call *call) {
    const tl_string *text = call->args[0].string;
    char *end;
    errno = 0;
    tl_value number = call->op->variant == TL_TAG_INT ? tl_int(strtoll(text->bytes, &end, 10))
                                                      : tl_float(tl_parse_float(text->bytes, &end));
    TL_REQUIRE(call, !errno && text->length && end == text->bytes + text->length,
               "ValueError: could not convert string to %s: '%s'", tl_tag_name(number.tag),
               text->bytes);
    return tl_return(call, number);
}

static tl_status run_complex_of_scalar(tl_call *call) {
    return tl_complex_new(tl_arg_float(call, 0), tl_number_imag(call->args[0]), &call->results[0],
                          call->err);
}

static tl_status run_complex_of_parts(tl_call *call) {
    double parts[2];
    for (int i = 0; i < 2; i++) {
        tl_value part = call->args[i];
        if (part.tag == TL_TAG_INT) part.i = (int32_t)part.i; /* as PyTorch narrows it */
        if (tl_is_tensor(part)) part = TL_DO(call, "item", part);
        TL_TRY(call->status);
        TL_TRY(check_real(call, part));
        parts[i] = tl_number_as_float(part);
    }
    return tl_complex_new(parts[0], parts[1], &call->results[0], call->err);
}

/* The variant is the number of bits to a digit. */
static tl_status run_digits(tl_call *call) {
    int bits = call->op->variant;
    char text[sizeof "-0b" + 64], *at = text + sizeof text;
    int64_t number = tl_arg_int(call, 0);
    uint64_t rest = (uint64_t)tl_wrapping_abs(number);
    do *--at = "0123456789abcdef"[rest & ((1U << bits) - 1)];
    while (rest >>= bits);
    *--at = " b ox"[bits];
    *--at = '0';
    if (number < 0) *--at = '-';
    return tl_return_bytes(call, at, text + sizeof text - at);
}

static tl_status run_chr(tl_call *call) {
    int64_t code = tl_arg_int(call, 0);
    TL_REQUIRE(call, code >= 0 && code < 0x110000,
               "chr() arg not in range(0x110000), found %" PRId64, code);
    char byte = (char)code;
    return tl_return_bytes(call, &byte, 1);
}

static tl_status run_ord(tl_call *call) {
    const tl_string *text = call->args[0].string;
    TL_REQUIRE(call, text->length == 1, "String for ord() must be 1 character, found %" PRId64,
               text->length);
    return tl_return(call, tl_int((uint8_t)text->bytes[0]));
}

#define COMPLEX_ROW(x, y, flags)                                                                   \
    {                                                                                              \
        TL_DIRECT("aten::Complex." x "_" y "(" x " x, " y " y) -> complex", flags,                 \
                  run_complex_of_parts)                                                            \
    }
#define COMPLEX_ROWS(x, flags)                                                                     \
    COMPLEX_ROW(x, "bool", flags), COMPLEX_ROW(x, "int", flags), COMPLEX_ROW(x, "float", flags),   \
        COMPLEX_ROW(x, "Tensor", TL_DATA_DEPENDENT)

static const tl_op rows[] = {
    {TL_DIRECT("aten::Bool.int(int a) -> bool", TL_NEVER_RAISES, run_bool)},
    {TL_DIRECT("aten::Bool.float(float a) -> bool", TL_NEVER_RAISES, run_bool)},
    {TL_DIRECT("aten::Int.bool(bool a) -> int", TL_NEVER_RAISES, run_int)},
    {TL_DIRECT("aten::Int.float(float a) -> int", TL_NEVER_RAISES, run_int)},
    {TL_DIRECT("aten::Int.Scalar(Scalar a) -> int", TL_PURE, run_scalar_int)},
    {TL_DIRECT("aten::Int.str(str a) -> int", TL_PURE, run_parse), .variant = TL_TAG_INT},
    {TL_DIRECT("aten::Float.bool(bool a) -> float", TL_NEVER_RAISES, run_float)},
    {TL_DIRECT("aten::Float.int(int a) -> float", TL_NEVER_RAISES, run_float)},
    {TL_DIRECT("aten::Float.Scalar(Scalar a) -> float", TL_PURE, run_float)},
    {TL_DIRECT("aten::Float.str(str a) -> float", TL_PURE, run_parse), .variant = TL_TAG_FLOAT},
    {TL_DIRECT("aten::Complex.Scalar(Scalar a) -> complex", TL_PURE, run_complex_of_scalar)},
    COMPLEX_ROWS("bool", TL_PURE),
    COMPLEX_ROWS("int", TL_PURE),
    COMPLEX_ROWS("float", TL_PURE),
    COMPLEX_ROWS("Tensor", TL_DATA_DEPENDENT),
    {TL_DIRECT("aten::bin(int i) -> str", TL_PURE, run_digits), .variant = 1},
    {TL_DIRECT("aten::oct(int i) -> str", TL_PURE, run_digits), .variant = 3},
    {TL_DIRECT("aten::hex(int i) -> str", TL_PURE, run_digits), .variant = 4},
    {TL_DIRECT("aten::chr(int i) -> str", TL_PURE, run_chr)},
    {TL_DIRECT("aten::ord(str string) -> int", TL_PURE, run_ord)},
};
TL_OPERATORS(number_conversions, rows);
