#define TL_IN_DOUBLE 1
#include "kernels/simd/pooled_windows.h"

const tl_pooling_kernels TL_FOR_THIS_ISA(tl_pooling_double) = {by_pixels, by_rows, means};
