/* Python numbers, and single elements of tensors. */
#ifndef TL_VALUES_SCALAR_H
#define TL_VALUES_SCALAR_H

#include "base/checked.h"
#include "kernels/dtype.h"
#include "values/value.h"

struct tl_complex {
    tl_counted counted;
    double real, imag;
};

tl_status tl_complex_new(double real, double imag, tl_value *out, tl_error *err);

static inline bool tl_is_number(tl_value value) {
    return (value.tag >= TL_TAG_BOOL && value.tag <= TL_TAG_FLOAT) || value.tag == TL_TAG_COMPLEX;
}

/* These take any number; of a complex one, the real part. */
static inline double tl_number_as_float(tl_value number) {
    if (number.tag == TL_TAG_FLOAT) return number.f;
    return number.tag == TL_TAG_COMPLEX ? number.boxed->real : (double)number.i;
}
static inline int64_t tl_number_as_int(tl_value number) {
    return number.tag <= TL_TAG_INT ? number.i : tl_truncate_to_int(tl_number_as_float(number));
}
static inline double tl_number_imag(tl_value number) {
    return number.tag == TL_TAG_COMPLEX ? number.boxed->imag : 0.0;
}

/* bool, int64, float64 or complex128. */
static inline tl_dtype tl_number_dtype(tl_value number) {
    if (number.tag == TL_TAG_FLOAT) return TL_FLOAT64;
    if (number.tag == TL_TAG_INT) return TL_INT64;
    return number.tag == TL_TAG_BOOL ? TL_BOOL : TL_COMPLEX128;
}

/* Room for one element of any dtype. */
typedef union tl_element {
    double parts[2];
    int64_t int64;
    float float32;
    char bytes[16];
} tl_element;

/* An element as Tensor.item() gives it. A complex one can fail, and a uint64 above any int. */
tl_status tl_load_number(tl_dtype dtype, const void *element, tl_value *out, tl_error *err);
double tl_load_as_float(tl_dtype dtype, const void *element);
int64_t tl_load_as_int(tl_dtype dtype, const void *element);

/* Converts as copy_ does: integers wrap, floats truncate. */
void tl_store_number(tl_dtype dtype, void *element, tl_value number);
/* Raises where fill_, full and the like do: when the dtype cannot hold the number. */
tl_status tl_check_number_fits(tl_dtype dtype, tl_value number, tl_error *err);

#endif
