#include "kernels/small_matrices.h"

#include <complex.h>
#include <float.h>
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

INLINE double dot(const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < TL_TINY_SIDE; i++) sum += a[i] * b[i];
    return sum;
}

/* Turns two lines in their plane until they are orthogonal. False if they were, near enough. */
INLINE bool make_orthogonal(double *a, double *b, double tolerance) {
    double aa = dot(a, a), bb = dot(b, b), ab = dot(a, b);
    if (fabs(ab) <= tolerance * sqrt(aa) * sqrt(bb)) return false;
    double cotangent = (bb - aa) / (2 * ab); /* of twice the angle */
    double tangent = 1 / (cotangent + copysign(sqrt(1 + cotangent * cotangent), cotangent));
    double cosine = 1 / sqrt(1 + tangent * tangent);
    for (int i = 0; i < TL_TINY_SIDE; i++) {
        double first = a[i];
        a[i] = cosine * (first - tangent * b[i]);
        b[i] = cosine * (b[i] + tangent * first);
    }
    return true;
}

/* Jacobi's one-sided method: once the lines along the longer side are orthogonal, their lengths are
 * the singular values. The largest element is scaled to leave squares the most room below it. */
static void singular_values(void *context, int64_t begin, int64_t end) {
    enum { MOST_SWEEPS = 30, TOP_EXPONENT = 500 };
    const tl_small_matrices *job = context;
    const int rows = job->rows, columns = job->columns, count = TL_MIN(rows, columns);
    const bool is_single = job->dtype == TL_FLOAT32;
    for (int64_t m = begin; m < end; m++) {
        double lines[TL_TINY_SIDE][TL_TINY_SIDE] = {{0}}, largest = 0, values[TL_TINY_SIDE];
        int64_t at = m * rows * columns;
        for (int j = 0; j < columns; j++) {
            for (int i = 0; i < rows; i++, at++) {
                double x = is_single ? ((const float *)job->a)[at] : ((const double *)job->a)[at];
                *(rows < columns ? &lines[i][j] : &lines[j][i]) = x;
                largest = TL_MAX(largest, fabs(x));
            }
        }
        double scale = ldexp(1, TOP_EXPONENT - TL_MAX(ilogb(largest), -TOP_EXPONENT));
        for (int j = 0; j < count; j++)
            for (int i = 0; i < TL_TINY_SIDE; i++) lines[j][i] *= scale;
        bool turned = true;
        for (int sweep = 0; turned && sweep < MOST_SWEEPS; sweep++) {
            turned = false;
            for (int j = 1; j < count; j++)
                for (int i = 0; i < j; i++)
                    turned |= make_orthogonal(lines[i], lines[j],
                                              is_single ? FLT_EPSILON / 4 : 4 * DBL_EPSILON);
        }
        for (int j = 0; j < count; j++) {
            double length = sqrt(dot(lines[j], lines[j])) / scale;
            int i = j;
            for (; i > 0 && values[i - 1] < length; i--) values[i] = values[i - 1];
            values[i] = length;
        }
        for (int j = 0; j < count; j++) {
            if (is_single) ((float *)job->x)[m * count + j] = (float)values[j];
            else ((double *)job->x)[m * count + j] = values[j];
        }
    }
}

#define ROUTINES(type)                                                                             \
    {                                                                                              \
        [TL_SMALL_LU] = lu_##type, [TL_SMALL_LU_SOLVE] = lu_solve_##type,                          \
        [TL_SMALL_DETERMINANT] = determinant_##type, [TL_SMALL_CHOLESKY] = cholesky_##type,        \
        [TL_SMALL_TRIANGLE] = triangle_##type, [TL_SMALL_SINGULAR_VALUES] = singular_values        \
    }

const tl_small_matrix_kernels TL_FOR_THIS_ISA(tl_small_matrix_routines) = {{
    [TL_FLOAT32] = {ROUTINES(floats), ROUTINES(tiny_floats)},
    [TL_FLOAT64] = {ROUTINES(doubles), ROUTINES(tiny_doubles)},
    [TL_COMPLEX64] = {ROUTINES(complex_floats), ROUTINES(complex_floats)},
    [TL_COMPLEX128] = {ROUTINES(complex_doubles), ROUTINES(complex_doubles)},
}};
