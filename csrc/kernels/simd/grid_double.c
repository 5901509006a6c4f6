#define TL_IN_DOUBLE 1
#include "kernels/simd/grid_points.h"

const tl_grid_kernels TL_FOR_THIS_ISA(tl_grid_double) = {sample};
