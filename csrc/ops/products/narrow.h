/* Weights that the option `weights` has narrowed. A graph holds one as a call of
 *
 *   tl::widen(Tensor strips, str packing, int[] size, bool transposed, ScalarType dtype) -> Tensor
 *
 * on constants. That is its meaning, but fast code never makes the call. It is given a stand-in: a
 * constant with the weight's sizes and dtype and no elements to speak of, which leads to the
 * strips.
 */
#ifndef TL_OPS_PRODUCTS_NARROW_H
#define TL_OPS_PRODUCTS_NARROW_H

#include "dispatch/op.h"
#include "kernels/strips.h"

enum { TL_NARROW_STRIPS, TL_NARROW_PACKING, TL_NARROW_SIZE, TL_NARROW_TRANSPOSED, TL_NARROW_DTYPE };
enum { TL_NARROW_ARGS = TL_NARROW_DTYPE + 1 };

/* "float16", "bfloat16", "int8" or "int4". Another name fails with TL_ERR_ARGUMENT. */
tl_status tl_packing_named(const char *name, tl_packing *packing, tl_error *err);
const char *tl_packing_name(tl_packing packing);

/* A weight's first dim becomes the strips' columns, and its others their depth. One that is
 * `transposed` is a matrix with the two the other way round. */
typedef struct tl_narrow_weight {
    tl_tensor *bytes; /* borrowed */
    tl_strips strips;
    tl_layout layout; /* contiguous */
    bool transposed;
} tl_narrow_weight;

/* From the arguments of tl::widen, which may be anything. Fails with TL_ERR_FORMAT. */
tl_status tl_read_narrow_weight(const tl_value *args, tl_narrow_weight *weight, tl_error *err);
/* The same failure for scales that narrowing never gives. */
tl_status tl_check_narrow_scales(const tl_narrow_weight *weight, tl_error *err);
/* Fills a contiguous tensor of the weight's sizes, in any floating dtype. */
void tl_widen_weight(const tl_narrow_weight *weight, tl_dtype dtype, void *elements);

/* The stand-in keeps the strips alive. */
tl_status tl_make_stand_in(const tl_narrow_weight *weight, tl_tensor **out, tl_error *err);
/* NULL for any storage but a stand-in's. */
const tl_narrow_weight *tl_narrow_behind(const tl_storage *storage);
/* For compositions (dispatch/compose.h): the weight that a stand-in is for, or else the value. */
tl_value tl_plain_weight(tl_call *call, tl_value value);

#endif
