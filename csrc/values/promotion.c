#include "values/promotion.h"

#include "values/scalar.h"

#define COMPLEX32 ((tl_dtype)8)
#define UNPROMOTABLE ((tl_dtype)26)
#define ABSENT TL_DTYPE_LIMIT

static bool is_complex(tl_dtype dtype) { return dtype == COMPLEX32 || tl_dtype_is_complex(dtype); }

static int category(tl_dtype dtype) {
    if (dtype == TL_BOOL) return 0;
    return is_complex(dtype) ? 3 : tl_dtype_is_float(dtype) ? 2 : 1;
}

static tl_dtype complex_of(tl_dtype real) {
    return real == TL_FLOAT64 ? TL_COMPLEX128 : real == TL_FLOAT16 ? COMPLEX32 : TL_COMPLEX64;
}

tl_dtype tl_promote_dtypes(tl_dtype a, tl_dtype b) {
    if (a == b) return a;
    if (a == UNPROMOTABLE || b == UNPROMOTABLE) return UNPROMOTABLE;
    if ((tl_dtype_is_wide_unsigned(a) && !tl_dtype_is_float(b)) ||
        (tl_dtype_is_wide_unsigned(b) && !tl_dtype_is_float(a)))
        return UNPROMOTABLE;
    if (category(a) > category(b)) return tl_promote_dtypes(b, a);
    if (category(a) < category(b))
        return is_complex(b) && tl_dtype_is_float(a) ? TL_MAX(b, complex_of(a)) : b;
    if (tl_dtype_is_half(a) && tl_dtype_is_half(b)) return TL_FLOAT32;
    if (a == TL_BFLOAT16 || b == TL_BFLOAT16) return TL_MIN(a, b);
    /* Within a category the numbers grow with the width; uint8 and int8 fit neither in the other.
     */
    return TL_MAX(a, b) == TL_INT8 ? TL_INT16 : TL_MAX(a, b);
}

tl_status tl_check_promoted(tl_dtype promoted, tl_error *err) {
    if (tl_dtype_exists(promoted)) return TL_OK;
    if (promoted == COMPLEX32)
        return tl_fail(err, TL_ERR_UNSUPPORTED, "complex32 tensors are not supported");
    return tl_fail(
        err, TL_ERR_RUNTIME,
        "uint16, uint32 and uint64 tensors combine only with their own dtype and with floats; convert with .long()");
}

bool tl_can_cast(tl_dtype from, tl_dtype to) { return category(from) <= category(to); }

static tl_dtype outrank(tl_dtype higher, tl_dtype lower) {
    if (higher == ABSENT) return lower;
    if (lower == ABSENT || category(lower) <= category(higher)) return higher;
    return is_complex(lower) && tl_dtype_is_float(higher) ? complex_of(higher) : lower;
}

tl_dtype tl_result_dtype(const tl_value *operands, int64_t count) {
    enum { DIMENSIONED, ZERO_DIM, NUMBER };
    tl_dtype best[] = {ABSENT, ABSENT, ABSENT};
    for (int64_t i = 0; i < count; i++) {
        tl_value operand = operands[i];
        int standing = NUMBER;
        tl_dtype dtype;
        if (tl_is_tensor(operand)) {
            dtype = operand.tensor->layout.dtype;
            if (operand.tensor->layout.rank > 0) standing = DIMENSIONED;
            else if (!operand.tensor->wrapped_number) standing = ZERO_DIM;
        } else if (tl_is_number(operand)) {
            dtype = tl_number_dtype(operand);
        } else {
            continue;
        }
        if (standing == NUMBER && tl_dtype_is_inexact(dtype))
            dtype = tl_dtype_is_complex(dtype) ? TL_COMPLEX64 : TL_FLOAT32;
        best[standing] =
            best[standing] == ABSENT ? dtype : tl_promote_dtypes(best[standing], dtype);
    }
    tl_dtype dtype = outrank(best[DIMENSIONED], outrank(best[ZERO_DIM], best[NUMBER]));
    return dtype == ABSENT ? TL_FLOAT32 : dtype;
}
