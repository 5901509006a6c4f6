#define TL_IN_DOUBLE 0
#include "kernels/simd/pooled_windows.h"

const tl_pooling_kernels TL_FOR_THIS_ISA(tl_pooling_float) = {by_pixels, by_rows, means};
