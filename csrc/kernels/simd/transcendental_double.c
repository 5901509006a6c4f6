#define TL_IN_DOUBLE 1
#include "kernels/simd/polynomials.h"
#include "kernels/simd/transcendental.h"

/* Only libm has the precision that a power of doubles needs. */
static bool run_power(const tl_tile_op *op, char *const *slots, int64_t count) {
    double *out = (void *)slots[op->out];
    for (int64_t i = 0; i < count; i++) out[i] = pow(PARTS(0)[i], PARTS(1)[i]);
    return true;
}

/* Their sums cancel, so float32 is computed here too. */
#define DOUBLE_PRIMITIVES(X)                                                                       \
    X(TL_CHEBYSHEV_T, chebyshev(KIND_T, IN(0), IN(1), IN(2)))                                      \
    X(TL_CHEBYSHEV_U, chebyshev(KIND_U, IN(0), IN(1), IN(2)))                                      \
    X(TL_CHEBYSHEV_V, chebyshev(KIND_V, IN(0), IN(1), IN(2)))                                      \
    X(TL_CHEBYSHEV_W, chebyshev(KIND_W, IN(0), IN(1), IN(2)))                                      \
    X(TL_HERMITE_H, hermite(2, IN(0), IN(1), IN(2)))                                               \
    X(TL_HERMITE_HE, hermite(1, IN(0), IN(1), IN(2)))                                              \
    X(TL_LAGUERRE, laguerre(IN(0), IN(1)))                                                         \
    X(TL_LEGENDRE, legendre(IN(0), IN(1)))                                                         \
    X(TL_BESSEL_K0, bessel_k(0, false, IN(0)))                                                     \
    X(TL_BESSEL_K1, bessel_k(1, false, IN(0)))                                                     \
    X(TL_SCALED_BESSEL_K0, bessel_k(0, true, IN(0)))                                               \
    X(TL_SCALED_BESSEL_K1, bessel_k(1, true, IN(0)))                                               \
    X(TL_BESSEL_J0, bessel_j(0, IN(0)))                                                            \
    X(TL_BESSEL_J1, bessel_j(1, IN(0)))                                                            \
    X(TL_BESSEL_Y0, bessel_y(0, IN(0)))                                                            \
    X(TL_BESSEL_Y1, bessel_y(1, IN(0)))
DOUBLE_PRIMITIVES(LOOP)

const tl_transcendental_kernels TL_FOR_THIS_ISA(tl_transcendental_double) = {
    {[TL_POW] = run_power, PRIMITIVES(ENTRY) DOUBLE_PRIMITIVES(ENTRY)}, {COMPLEX_ENTRIES}};
