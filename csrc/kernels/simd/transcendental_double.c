#define TL_IN_DOUBLE 1
#include "kernels/simd/transcendental.h"

/* Only libm has the precision that a power of doubles needs. */
static bool run_power(const tl_tile_op *op, char *const *slots, int64_t count) {
    double *out = (void *)slots[op->out];
    for (int64_t i = 0; i < count; i++) out[i] = pow(PARTS(0)[i], PARTS(1)[i]);
    return true;
}

const tl_transcendental_kernels TL_FOR_THIS_ISA(tl_transcendental_double) = {
    {[TL_POW] = run_power, PRIMITIVES(ENTRY)}, {COMPLEX_ENTRIES}};
