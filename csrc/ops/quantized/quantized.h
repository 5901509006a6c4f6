/* What the quantised operators share. The functions that give a value are like those of
 * dispatch/compose.h: it is borrowed until the call ends, and a failure is kept in call->status.
 *
 * In a schema, `QTensor` is a Tensor that may be quantised. It may be any other object too. */
#ifndef TL_OPS_QUANTIZED_QUANTIZED_H
#define TL_OPS_QUANTIZED_QUANTIZED_H

#include "dispatch/compose.h"
#include "kernels/quantized.h"
#include "values/quantized.h"

/* Of a tensor with one scale. `dtype` is that of its integers. */
typedef struct tl_affine {
    tl_dtype dtype;
    double scale;
    int64_t zero_point;
} tl_affine;

/* With `rectifies`, it ends at the zero point. */
static inline tl_grid tl_grid_of(tl_affine affine, bool rectifies) {
    return (tl_grid){(float)affine.scale, (int32_t)affine.zero_point,
                     (int32_t)(rectifies ? affine.zero_point : tl_lowest_integer(affine.dtype)),
                     (int32_t)tl_highest_integer(affine.dtype)};
}

/* Raises unless the value is a quantised tensor with one scale. */
tl_status tl_read_affine(tl_call *call, tl_value value, tl_value *integers, tl_affine *affine);
/* The scale in argument `i` and the zero point after it, checked. */
tl_status tl_arg_affine(tl_call *call, int i, tl_dtype dtype, tl_affine *affine);

tl_value tl_quantized_from(tl_call *call, const tl_quantized *parts);
tl_value tl_make_quantized(tl_call *call, tl_value integers, tl_affine affine);
/* The tensor itself, or a copy: channels-last if it suggests that, and otherwise contiguous. */
tl_value tl_in_suggested_format(tl_call *call, tl_value tensor);

/* The integers rint(floats * inverse) + zero point, within the grid. `floats` is float32. */
tl_value tl_round_to_integers(tl_call *call, tl_value floats, float inverse, tl_dtype dtype,
                              const tl_grid *grid);
/* The float32 values of dense uint8 or int8 integers, in their layout. */
tl_value tl_widen_bytes(tl_call *call, tl_value integers, tl_affine affine);
tl_value tl_quantize(tl_call *call, tl_value floats, tl_affine affine, bool rectifies);
/* Any value but a quantised tensor stays as it is. */
tl_value tl_dequantize(tl_call *call, tl_value value);
/* The integer that a bound is quantised to. */
int64_t tl_nearest_integer(double bound, tl_affine affine);
/* The same tensor with its integers clamped: in place, or else as a copy. */
tl_value tl_clamp_quantized(tl_call *call, tl_value value, double low, double high, bool in_place);

/* The grid over uint8 or int8 that dynamic quantisation gives these values. False if one is NaN. */
bool tl_choose_affine(const float *values, int64_t count, tl_dtype dtype, bool reduces_range,
                      tl_affine *affine);
#define TL_NAN_IN_DYNAMIC_INPUT "a dynamically quantised layer was given NaN"
/* On as many threads as the count repays. */
void tl_quantize_elements(uint8_t *to, const float *from, int64_t count, float inverse,
                          const tl_grid *grid);

/* The quantised forms of aten's pooling and concatenation, for forms.c. They read the call's
 * arguments, which are as in aten. */
enum { TL_POOLED_DIMS = 3, TL_POOL_AVERAGES = 4, TL_POOL_ADAPTS = 8 };
tl_value tl_pool_quantized(tl_call *call, int kind);
/* `affine` is the result's; NULL takes the first tensor's. */
tl_value tl_join_quantized(tl_call *call, const char *name, const tl_affine *affine);

#endif
