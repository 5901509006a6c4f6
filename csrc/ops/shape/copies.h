/* Copies made by direct operators. They touch no element while a region replays its plan. */
#ifndef TL_OPS_SHAPE_COPIES_H
#define TL_OPS_SHAPE_COPIES_H

#include "dispatch/op.h"

/* Stores a copy of `source` as the only result. `source` broadcasts to `layout`. */
tl_status tl_copy_result(tl_call *call, const tl_tensor *source, const tl_layout *layout);
/* Tensor.to(dtype, copy=copy, memory_format=format), as the only result. */
tl_status tl_return_converted(tl_call *call, const tl_tensor *source, tl_dtype dtype, bool copy,
                              int64_t format);
/* The run step of a planned operator whose result holds its first argument's elements. */
tl_status tl_run_copy(tl_call *call);

#endif
