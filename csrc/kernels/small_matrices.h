/* Factorising and solving with batches of small matrices, by plain loops. They need no OpenBLAS,
 * and on tiny matrices they finish before it would have started. */
#ifndef TL_KERNELS_SMALL_MATRICES_H
#define TL_KERNELS_SMALL_MATRICES_H

#include "kernels/dtype.h"

enum { TL_SMALL_SIDE = 16 };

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
    TL_SMALL_LU,          /* getrf: replaces `a` by its factors, and writes pivots and infos */
    TL_SMALL_LU_SOLVE,    /* getrs: from those, replaces `x` by the solution */
    TL_SMALL_DETERMINANT, /* from those, writes one element of `x` for each matrix */
    TL_SMALL_CHOLESKY,    /* potrf: replaces one triangle of `a`, and writes infos */
    TL_SMALL_TRIANGLE,    /* trsm, from the left */
    TL_SMALL_ROUTINE_COUNT,
} tl_small_routine;

void tl_run_small_matrices(tl_small_routine routine, const tl_small_matrices *job);

#endif
