/* PyTorch's type promotion, with float32 as the default dtype. */
#ifndef TL_VALUES_PROMOTION_H
#define TL_VALUES_PROMOTION_H

#include "values/tensor.h"

/* torch.promote_types. Its answer and tl_result_dtype's may be no dtype: see tl_check_promoted. */
tl_dtype tl_promote_dtypes(tl_dtype a, tl_dtype b);
/* torch.can_cast: whether a result of dtype `from` may be written in place or to `out=`. */
bool tl_can_cast(tl_dtype from, tl_dtype to);
/* torch.result_type over tensors and numbers; other values (None) are passed over. A tensor with
 * dimensions outranks a 0-d one, which outranks a number, unless the lower is of a higher category.
 */
tl_dtype tl_result_dtype(const tl_value *operands, int64_t count);
/* Refuses where PyTorch's answer is complex32, and raises where it has none: for a wide unsigned
 * dtype with anything but itself or a float. tl_dtype_exists denies both. */
tl_status tl_check_promoted(tl_dtype promoted, tl_error *err);

#endif
