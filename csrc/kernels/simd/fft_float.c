#define TL_IN_DOUBLE 0
#include "kernels/simd/fourier.h"

const tl_fft_kernels TL_FOR_THIS_ISA(tl_fft_float) = {fill_tables, transform, LANES};
