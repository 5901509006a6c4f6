/* Element types, numbered as in PyTorch, so that a script's integer is the dtype. */
#ifndef TL_KERNELS_DTYPE_H
#define TL_KERNELS_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum tl_dtype {
    TL_UINT8 = 0,
    TL_INT8 = 1,
    TL_INT16 = 2,
    TL_INT32 = 3,
    TL_INT64 = 4,
    TL_FLOAT16 = 5,
    TL_FLOAT32 = 6,
    TL_FLOAT64 = 7,
    TL_COMPLEX64 = 9,
    TL_COMPLEX128 = 10,
    TL_BOOL = 11, /* one byte; a caller's array may hold any non-zero byte for true */
    TL_BFLOAT16 = 15,
    TL_UINT16 = 27,
    TL_UINT32 = 28,
    TL_UINT64 = 29,
    TL_DTYPE_LIMIT = 30,
} tl_dtype;

/* Bytes per element; 0 for the numbers below TL_DTYPE_LIMIT that are no dtype of ours. */
static inline int64_t tl_dtype_size(tl_dtype dtype) {
    static const uint8_t sizes[TL_DTYPE_LIMIT] = {
        1, 1, 2, 4, 8, 2, 4, 8, 0, 8, 16, 1, 0, 0, 0, 2, [TL_UINT16] = 2, 4, 8};
    return sizes[dtype];
}

static inline bool tl_dtype_exists(int64_t number) {
    return number >= 0 && number < TL_DTYPE_LIMIT && tl_dtype_size((tl_dtype)number) != 0;
}
/* PyTorch stores, moves and converts these, but has little arithmetic for them. */
static inline bool tl_dtype_is_wide_unsigned(tl_dtype dtype) {
    return dtype >= TL_UINT16 && dtype <= TL_UINT64;
}
static inline bool tl_dtype_is_unsigned(tl_dtype dtype) {
    return dtype == TL_UINT8 || tl_dtype_is_wide_unsigned(dtype);
}
/* Bool is not an integer here. */
static inline bool tl_dtype_is_integer(tl_dtype dtype) {
    return dtype <= TL_INT64 || tl_dtype_is_wide_unsigned(dtype);
}
static inline bool tl_dtype_is_half(tl_dtype dtype) {
    return dtype == TL_FLOAT16 || dtype == TL_BFLOAT16;
}
static inline bool tl_dtype_is_float(tl_dtype dtype) {
    return dtype == TL_FLOAT32 || dtype == TL_FLOAT64 || tl_dtype_is_half(dtype);
}
static inline bool tl_dtype_is_complex(tl_dtype dtype) {
    return dtype == TL_COMPLEX64 || dtype == TL_COMPLEX128;
}
static inline bool tl_dtype_is_inexact(tl_dtype dtype) {
    return tl_dtype_is_float(dtype) || tl_dtype_is_complex(dtype);
}

/* The dtype of a complex number's parts; others stay. */
static inline tl_dtype tl_dtype_real(tl_dtype dtype) {
    return dtype == TL_COMPLEX64 ? TL_FLOAT32 : dtype == TL_COMPLEX128 ? TL_FLOAT64 : dtype;
}
/* What arithmetic on `dtype` is done in: float32 for the half types; others stay. */
static inline tl_dtype tl_dtype_computed(tl_dtype dtype) {
    return tl_dtype_is_half(dtype) ? TL_FLOAT32 : dtype;
}

/* "float32"; "?" for a number that is no dtype. */
const char *tl_dtype_name(tl_dtype dtype);

#endif
