/* The bridge to OpenBLAS, which is loaded on first need and never runs threads of its own. */
#ifndef TL_KERNELS_BLAS_H
#define TL_KERNELS_BLAS_H

#include "base/status.h"
#include "kernels/dtype.h"

/* Names the shared library; call it before any program runs. Without a call, or with NULL, the
 * system's libopenblas is tried. */
void tl_blas_set_library(const char *path);

/* Cast it to the routine's own type. Integers have 32 bits. */
typedef void (*tl_blas_routine)(void);

/* By its name without the library's prefix: "cblas_dgemm", "dgetrf_". Fails with
 * TL_ERR_UNSUPPORTED if the library or the routine is missing. Any thread may call the routine. */
tl_status tl_blas_find(const char *name, tl_blas_routine *routine, tl_error *err);

/* Row-major, or column-major if `transposed`; `stride` is that of the other dim. */
typedef struct tl_blas_matrix {
    const void *data;
    int64_t stride;
    bool transposed;
} tl_blas_matrix;

/* C = A B on the calling thread, for float32, float64 and the complex dtypes; no size is 0. Does
 * nothing and says false if the library is missing or cannot take these sizes and strides. */
bool tl_blas_gemm(tl_dtype dtype, int64_t m, int64_t n, int64_t k, tl_blas_matrix a,
                  tl_blas_matrix b, void *c, int64_t c_stride);

#endif
