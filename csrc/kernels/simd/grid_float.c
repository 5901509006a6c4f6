#define TL_IN_DOUBLE 0
#include "kernels/simd/grid_points.h"

const tl_grid_kernels TL_FOR_THIS_ISA(tl_grid_float) = {sample};
