/* Short names for composing operators out of arithmetic and views; see dispatch/compose.h. The
 * first operand is a tensor, and the second a tensor or a number. */
#ifndef TL_OPS_SHORTHANDS_H
#define TL_OPS_SHORTHANDS_H

#include "dispatch/compose.h"

static inline tl_value tl_plus(tl_call *call, tl_value a, tl_value b) {
    return TL_DO(call, tl_is_tensor(b) ? "add.Tensor" : "add.Scalar", a, b);
}
static inline tl_value tl_minus(tl_call *call, tl_value a, tl_value b) {
    return TL_DO(call, tl_is_tensor(b) ? "sub.Tensor" : "sub.Scalar", a, b);
}
static inline tl_value tl_times(tl_call *call, tl_value a, tl_value b) {
    return TL_DO(call, tl_is_tensor(b) ? "mul.Tensor" : "mul.Scalar", a, b);
}
static inline tl_value tl_over(tl_call *call, tl_value a, tl_value b) {
    return TL_DO(call, tl_is_tensor(b) ? "div.Tensor" : "div.Scalar", a, b);
}

/* x[begin:end] along `dim`. */
static inline tl_value tl_slice_along(tl_call *call, tl_value x, int64_t dim, int64_t begin,
                                      int64_t end) {
    return TL_DO(call, "slice.Tensor", x, tl_int(dim), tl_int(begin), tl_int(end));
}
static inline tl_value tl_unsqueezed(tl_call *call, tl_value x, int64_t dim) {
    return TL_DO(call, "unsqueeze", x, tl_int(dim));
}
static inline tl_value tl_reshaped(tl_call *call, tl_value x, const int64_t *sizes, int rank) {
    return TL_DO(call, "reshape", x, tl_make_ints(call, sizes, rank));
}
/* With the last two dims swapped. */
static inline tl_value tl_transposed(tl_call *call, tl_value x) {
    return TL_DO(call, "transpose.int", x, tl_int(-2), tl_int(-1));
}
/* `x` itself if it is real. */
static inline tl_value tl_conjugated(tl_call *call, tl_value x) {
    return tl_dtype_is_complex(x.tensor->layout.dtype) ? TL_DO(call, "conj_physical", x) : x;
}
/* A new contiguous tensor. */
static inline tl_value tl_contiguous_clone(tl_call *call, tl_value x) {
    return TL_DO(call, "clone", x, tl_int(TL_CONTIGUOUS_FORMAT));
}
/* Uninitialised and contiguous. */
static inline tl_value tl_blank(tl_call *call, tl_dtype dtype, int rank, const int64_t *sizes) {
    tl_layout layout;
    tl_contiguous_layout(&layout, dtype, rank, sizes);
    return tl_make_tensor(call, &layout);
}

/* Whether any element is true; false after a failure. */
static inline bool tl_holds_anywhere(tl_call *call, tl_value condition) {
    tl_value any = TL_DO(call, "any", condition);
    return call->status == TL_OK && *any.tensor->data;
}

#endif
