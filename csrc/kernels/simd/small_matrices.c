#include "kernels/small_matrices.h"

#include <complex.h>
#include <math.h>

#include "kernels/simd/vec.h"

#define INLINE static inline __attribute__((always_inline))

/* Row k of the factors was row order[k] of the matrix. */
INLINE void find_order(const int32_t *pivots, int n, int *order) {
    for (int k = 0; k < n; k++) order[k] = k;
    for (int k = 0; k < n; k++) {
        int moved = order[k];
        order[k] = order[pivots[k] - 1];
        order[pivots[k] - 1] = moved;
    }
}

typedef float floats __attribute__((vector_size(TL_LANES * sizeof(float))));
typedef double doubles __attribute__((vector_size(TL_LANES * sizeof(float))));

#define LANE(v, lane) ((T *)&(v))[lane]
#define CONJUGATE(v) (v)
#define REAL(t) (t)
#define MAGNITUDE(t) fabs((double)(t))

#define T float
#define V floats
#define NAMED(name) name##_floats
#define IS_TINY false
#include "kernels/simd/small_matrix_loops.h"

#define T double
#define V doubles
#define NAMED(name) name##_doubles
#define IS_TINY false
#include "kernels/simd/small_matrix_loops.h"

/* A tiny matrix has too little arithmetic to pay for moving it into a lane. */
#define T float
#define V T
#define NAMED(name) name##_tiny_floats
#define IS_TINY true
#include "kernels/simd/small_matrix_loops.h"

#define T double
#define V T
#define NAMED(name) name##_tiny_doubles
#define IS_TINY true
#include "kernels/simd/small_matrix_loops.h"

/* C has no vectors of complex numbers, so their groups are of one. */
#undef CONJUGATE
#undef REAL
#undef MAGNITUDE
#define CONJUGATE(v) ((V)conj(v))
#define REAL(t) creal(t)
#define MAGNITUDE(t) (fabs(creal(t)) + fabs(cimag(t))) /* as LAPACK chooses pivots */

#define T float _Complex
#define V T
#define NAMED(name) name##_complex_floats
#define IS_TINY false
#include "kernels/simd/small_matrix_loops.h"

#define T double _Complex
#define V T
#define NAMED(name) name##_complex_doubles
#define IS_TINY false
#include "kernels/simd/small_matrix_loops.h"

#define ROUTINES(type)                                                                             \
    {                                                                                              \
        [TL_SMALL_LU] = lu_##type, [TL_SMALL_LU_SOLVE] = lu_solve_##type,                          \
        [TL_SMALL_DETERMINANT] = determinant_##type, [TL_SMALL_CHOLESKY] = cholesky_##type,        \
        [TL_SMALL_TRIANGLE] = triangle_##type                                                      \
    }

const tl_small_matrix_kernels TL_FOR_THIS_ISA(tl_small_matrix_routines) = {{
    [TL_FLOAT32] = {ROUTINES(floats), ROUTINES(tiny_floats)},
    [TL_FLOAT64] = {ROUTINES(doubles), ROUTINES(tiny_doubles)},
    [TL_COMPLEX64] = {ROUTINES(complex_floats), ROUTINES(complex_floats)},
    [TL_COMPLEX128] = {ROUTINES(complex_doubles), ROUTINES(complex_doubles)},
}};
