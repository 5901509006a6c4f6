/* Factorising and solving with batches of small matrices, one in each lane of a vector. This needs
 * no OpenBLAS, and is faster than calling that for each. */
#ifndef TL_KERNELS_SMALL_MATRICES_H
#define TL_KERNELS_SMALL_MATRICES_H

#include "base/threads.h"
#include "kernels/dtype.h"
#include "kernels/isa.h"

enum { TL_SMALL_SIDE = 16, TL_TINY_SIDE = 4 };

/* The matrices are column-major and follow one another without gaps. Pivots and infos count from 1,
 * as in LAPACK, and infos start as zeros. */
typedef struct tl_small_matrices {
    tl_dtype dtype; /* float32, float64 or complex */
    int64_t count;
    int rows, columns; /* of `a`, from 1 to TL_SMALL_SIDE */
    int64_t sides;     /* the columns of `x` */
    bool is_upper, is_unit, is_transposed, is_conjugated;
    bool inverts; /* TL_SMALL_LU_SOLVE takes `x` to be the identity, without reading it */
    void *a, *x;
    int32_t *pivots, *infos;
} tl_small_matrices;

typedef enum tl_small_routine {
    TL_SMALL_LU,              /* getrf: replaces `a` by its factors, and writes pivots and infos */
    TL_SMALL_LU_SOLVE,        /* getrs: from those, replaces `x` by the solution */
    TL_SMALL_DETERMINANT,     /* from those, writes one element of `x` for each matrix */
    TL_SMALL_CHOLESKY,        /* potrf: replaces one triangle of `a`, and writes infos */
    TL_SMALL_TRIANGLE,        /* trsm, from the left */
    TL_SMALL_SINGULAR_VALUES, /* writes them to `x`, largest first; only if tiny, real and finite */
    TL_SMALL_ROUTINE_COUNT,
} tl_small_routine;

typedef struct tl_small_matrix_kernels {
    tl_range_fn *by_dtype[TL_DTYPE_LIMIT][2][TL_SMALL_ROUTINE_COUNT]; /* small, then tiny */
} tl_small_matrix_kernels;
TL_DECLARE_KERNELS(tl_small_matrix_kernels, tl_small_matrix_routines)

static inline void tl_run_small_matrices(tl_small_routine routine, tl_small_matrices *job) {
    enum { WORK_PER_THREAD = 1 << 16 };
    int64_t work = (int64_t)job->rows * job->columns * TL_MAX(job->sides, job->rows);
    bool is_tiny = TL_MAX(job->rows, job->columns) <= TL_TINY_SIDE;
    tl_parallel_for(job->count, WORK_PER_THREAD / work + 1,
                    tl_small_matrix_routines()->by_dtype[job->dtype][is_tiny][routine], job);
}

#endif
