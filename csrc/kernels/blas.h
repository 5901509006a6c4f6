/* Matrix products by OpenBLAS. */
#ifndef TL_KERNELS_BLAS_H
#define TL_KERNELS_BLAS_H

#include "base/status.h"
#include "kernels/dtype.h"

/* Row-major, or column-major if `transposed`; `stride` is that of the other dim. */
typedef struct tl_blas_matrix {
    const void *data;
    int64_t stride;
    bool transposed;
} tl_blas_matrix;

/* C = A B on the calling thread, for float32, float64 and the complex dtypes; no size is 0. Says
 * false if the library is missing or cannot take these sizes and strides. A watch can stop it. */
bool tl_blas_gemm(tl_dtype dtype, int64_t m, int64_t n, int64_t k, tl_blas_matrix a,
                  tl_blas_matrix b, void *c, int64_t c_stride);

#endif
