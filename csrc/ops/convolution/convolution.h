/* Reading the arguments of convolution in any of its spellings. */
#ifndef TL_OPS_CONVOLUTION_CONVOLUTION_H
#define TL_OPS_CONVOLUTION_CONVOLUTION_H

#include "dispatch/op.h"
#include "kernels/window.h"

enum { TL_CONVOLUTION_INPUT, TL_CONVOLUTION_WEIGHT, TL_CONVOLUTION_BIAS };

typedef struct tl_convolution_shape {
    int dims; /* the spatial ones */
    bool transposed;
    int64_t groups;
    int64_t inputs, outputs; /* channels of one group */
    tl_window window;
    /* What the end of an axis has besides: the odd part of "same" padding, or output_padding. */
    int64_t extra[TL_AXES];
} tl_convolution_shape;

/* All that does not depend on the input, which is not read. Of `call` it needs only `op`, `args`
 * and `err`. */
tl_status tl_read_convolution(const tl_call *call, tl_convolution_shape *shape);

#endif
