#include "values/scalar.h"

#include <float.h>
#include <math.h>

#include "base/alloc.h"
#include "kernels/half.h"

tl_status tl_complex_new(double real, double imag, tl_value *out, tl_error *err) {
    tl_complex *boxed = tl_pool_alloc(sizeof *boxed);
    if (!boxed) return tl_fail_memory(err);
    *boxed = (tl_complex){{.references = 1}, real, imag};
    *out = (tl_value){.tag = TL_TAG_COMPLEX, .boxed = boxed};
    return TL_OK;
}

/* By memcpy, since callers keep elements in unions and byte arrays. */
#define LOADER(name, type)                                                                         \
    static type name(const void *element) {                                                        \
        type x;                                                                                    \
        memcpy(&x, element, sizeof x);                                                             \
        return x;                                                                                  \
    }
LOADER(load_16, uint16_t)
LOADER(load_32, uint32_t)
LOADER(load_64, int64_t)
LOADER(load_double, double)
#define STORE(type, element, x) memcpy((element), &(type){(type)(x)}, sizeof(type))

int64_t tl_load_as_int(tl_dtype dtype, const void *element) {
    switch (dtype) {
    case TL_UINT64:
    case TL_INT64: return load_64(element);
    case TL_UINT32: return load_32(element);
    case TL_UINT16: return load_16(element);
    case TL_INT32: return (int32_t)load_32(element);
    case TL_INT16: return (int16_t)load_16(element);
    case TL_INT8: return *(const int8_t *)element;
    case TL_UINT8: return *(const uint8_t *)element;
    case TL_BOOL: return *(const uint8_t *)element != 0;
    default: return tl_truncate_to_int(tl_load_as_float(dtype, element));
    }
}

double tl_load_as_float(tl_dtype dtype, const void *element) {
    switch (tl_dtype_real(dtype)) {
    case TL_FLOAT32: return tl_float_from_bits(load_32(element));
    case TL_FLOAT64: return load_double(element);
    case TL_FLOAT16: return tl_float16_to_float(load_16(element));
    case TL_BFLOAT16: return tl_bfloat16_to_float(load_16(element));
    case TL_UINT64: return (double)(uint64_t)load_64(element);
    default: return (double)tl_load_as_int(dtype, element);
    }
}

tl_status tl_load_number(tl_dtype dtype, const void *element, tl_value *out, tl_error *err) {
    if (tl_dtype_is_complex(dtype)) {
        const char *imag = (const char *)element + tl_dtype_size(dtype) / 2;
        return tl_complex_new(tl_load_as_float(dtype, element), tl_load_as_float(dtype, imag), out,
                              err);
    }
    if (dtype == TL_UINT64 && load_64(element) < 0)
        return tl_fail(err, TL_ERR_RUNTIME, "a uint64 of 2^63 or more does not fit an int");
    if (tl_dtype_is_float(dtype)) *out = tl_float(tl_load_as_float(dtype, element));
    else if (dtype == TL_BOOL) *out = tl_bool(tl_load_as_int(dtype, element));
    else *out = tl_int(tl_load_as_int(dtype, element));
    return TL_OK;
}

/* An integer is rounded once, not through double. */
static float as_float32(tl_value number) {
    return number.tag <= TL_TAG_INT ? (float)number.i : (float)tl_number_as_float(number);
}

void tl_store_number(tl_dtype dtype, void *element, tl_value number) {
    switch (dtype) {
    case TL_FLOAT32: STORE(float, element, as_float32(number)); break;
    case TL_FLOAT64: STORE(double, element, tl_number_as_float(number)); break;
    case TL_FLOAT16: STORE(uint16_t, element, tl_float16_from_float(as_float32(number))); break;
    case TL_BFLOAT16: STORE(uint16_t, element, tl_bfloat16_from_float(as_float32(number))); break;
    case TL_INT64: STORE(int64_t, element, tl_number_as_int(number)); break;
    case TL_UINT64: {
        double real = number.tag <= TL_TAG_INT ? 0 : tl_number_as_float(number);
        STORE(uint64_t, element,
              real >= 0x1p63 && real < 0x1p64 ? (uint64_t)real
                                              : (uint64_t)tl_number_as_int(number));
        break;
    }
    case TL_UINT32:
    case TL_INT32: STORE(uint32_t, element, tl_number_as_int(number)); break;
    case TL_UINT16:
    case TL_INT16: STORE(uint16_t, element, tl_number_as_int(number)); break;
    case TL_BOOL:
        STORE(uint8_t, element, tl_number_as_float(number) != 0 || tl_number_imag(number) != 0);
        break;
    case TL_COMPLEX64:
    case TL_COMPLEX128: {
        tl_dtype part = tl_dtype_real(dtype);
        tl_store_number(part, element, number);
        tl_store_number(part, (char *)element + tl_dtype_size(part),
                        tl_float(tl_number_imag(number)));
        break;
    }
    default: STORE(uint8_t, element, tl_number_as_int(number)); break;
    }
}

static bool float_fits(tl_dtype dtype, double x) {
    double largest = dtype == TL_FLOAT64   ? DBL_MAX
                     : dtype == TL_FLOAT32 ? FLT_MAX
                     : dtype == TL_FLOAT16 ? 65504.0
                                           : 0x1.fep127;
    return !isfinite(x) || fabs(x) <= largest;
}

static bool number_fits(tl_dtype dtype, tl_value number) {
    if (dtype == TL_BOOL || number.tag == TL_TAG_BOOL) return true;
    double real = tl_number_as_float(number), imag = tl_number_imag(number);
    if (imag != 0 && !tl_dtype_is_complex(dtype)) return false;
    if (tl_dtype_is_inexact(dtype))
        return float_fits(tl_dtype_real(dtype), real) && float_fits(tl_dtype_real(dtype), imag);
    bool is_unsigned = tl_dtype_is_unsigned(dtype);
    uint64_t high = UINT64_MAX >> (64 - 8 * tl_dtype_size(dtype) + !is_unsigned);
    if (number.tag != TL_TAG_INT)
        return real >= (is_unsigned ? 0 : -(double)high - 1) && real <= (double)high;
    /* PyTorch lets a negative int wrap into an unsigned dtype. */
    return number.i < 0 ? 0 - (uint64_t)number.i <= high + !is_unsigned
                        : (uint64_t)number.i <= high;
}

tl_status tl_check_number_fits(tl_dtype dtype, tl_value number, tl_error *err) {
    if (number_fits(dtype, number)) return TL_OK;
    return tl_fail(err, TL_ERR_RUNTIME, "value cannot be converted to type %s without overflow",
                   tl_dtype_name(dtype));
}
