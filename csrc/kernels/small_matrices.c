#include "kernels/small_matrices.h"

#include <complex.h>
#include <math.h>

#include "base/threads.h"

#define INLINE static inline __attribute__((always_inline))
#define TL_UNROLL_4 _Pragma("GCC unroll 4")

#define SPECIALISED true
#define CONJUGATE(x) (x)
#define REAL(x) (x)
#define MAGNITUDE(x) _Generic((x), float : fabsf, double : fabs)(x)

#define ELEMENT float
#define NAMED(name) name##_floats
#include "kernels/small_matrix_loops.h"

#define ELEMENT double
#define NAMED(name) name##_doubles
#include "kernels/small_matrix_loops.h"

#undef TL_UNROLL_4
#undef SPECIALISED
#undef CONJUGATE
#undef REAL
#undef MAGNITUDE
#define TL_UNROLL_4
#define SPECIALISED false
#define CONJUGATE(x) ((T)conj(x))
#define REAL(x) creal(x)
#define MAGNITUDE(x) (fabs(creal(x)) + fabs(cimag(x))) /* as LAPACK chooses pivots */

#define ELEMENT float _Complex
#define NAMED(name) name##_complex_floats
#include "kernels/small_matrix_loops.h"

#define ELEMENT double _Complex
#define NAMED(name) name##_complex_doubles
#include "kernels/small_matrix_loops.h"

void tl_run_small_matrices(tl_small_routine routine, const tl_small_matrices *job) {
    enum { WORK_PER_THREAD = 1 << 15 };
    static tl_range_fn *const *const by_dtype[TL_DTYPE_LIMIT] = {
        [TL_FLOAT32] = routines_floats,
        [TL_FLOAT64] = routines_doubles,
        [TL_COMPLEX64] = routines_complex_floats,
        [TL_COMPLEX128] = routines_complex_doubles,
    };
    int64_t work = (int64_t)job->rows * job->columns * TL_MAX(job->sides, job->rows);
    tl_parallel_for(job->count, WORK_PER_THREAD / work + 1, by_dtype[job->dtype][routine],
                    (void *)job);
}
