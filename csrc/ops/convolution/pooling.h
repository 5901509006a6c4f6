/* Reading a pooling from a call whose arguments are those of aten's operator. `dims` counts the
 * spatial dims. Set `averages` and `adaptive` first. */
#ifndef TL_OPS_CONVOLUTION_POOLING_H
#define TL_OPS_CONVOLUTION_POOLING_H

#include "dispatch/op.h"
#include "kernels/pooling.h"

tl_status tl_read_sliding_pooling(tl_call *call, int dims, tl_pooling *pooling);
tl_status tl_read_adaptive_pooling(tl_call *call, int dims, tl_pooling *pooling);

#endif
