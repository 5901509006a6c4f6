#include "kernels/blas.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/os/cores.h"
#include "base/os/library.h"
#include "base/os/sync.h"

enum { PATH_CAPACITY = 4096, ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };

static const char system_library[] = TL_LIBRARY_FILE("openblas", "0");

static char library_path[PATH_CAPACITY];
static tl_once loaded = TL_ONCE_INIT;
static void *library;
static tl_error load_failure;
static tl_blas_routine gemms[TL_DTYPE_LIMIT], gemvs[TL_DTYPE_LIMIT];

void tl_blas_set_library(const char *path) {
    (void)snprintf(library_path, sizeof library_path, "%s", path ? path : "");
}

/* The build that we bundle prefixes its symbols; a system's does not. */
static tl_blas_routine find(const char *name) {
    char prefixed[64];
    (void)snprintf(prefixed, sizeof prefixed, "scipy_%s", name);
    tl_blas_routine routine = tl_library_symbol(library, prefixed);
    return routine ? routine : tl_library_symbol(library, name);
}

/* As it loads, OpenBLAS starts a worker for each further CPU that the loading thread may run on,
 * and has no call to end them. Its environment variable would do too, but setenv races with every
 * other thread of the process. */
static void open_library(void *err) {
    library = tl_open_library(library_path[0] ? library_path : system_library, err);
}

static void load(void) {
    tl_run_on_one_core(open_library, &load_failure);
    if (!library) return;
    tl_blas_routine set_threads = find("openblas_set_num_threads");
    if (set_threads) ((void (*)(int))set_threads)(1);
    static const tl_dtype dtypes[] = {TL_FLOAT32, TL_FLOAT64, TL_COMPLEX64, TL_COMPLEX128};
    for (size_t i = 0; i < TL_COUNT_OF(dtypes); i++) {
        char name[] = "cblas_?gemv";
        *strchr(name, '?') = "sdcz"[i];
        gemvs[dtypes[i]] = find(name);
        *strchr(name, 'v') = 'm';
        gemms[dtypes[i]] = gemvs[dtypes[i]] ? find(name) : NULL;
    }
}

tl_status tl_blas_find(const char *name, tl_blas_routine *routine, tl_error *err) {
    tl_run_once(&loaded, load);
    if (!library)
        return tl_fail(err, TL_ERR_UNSUPPORTED, "this needs OpenBLAS, which did not load: %s",
                       load_failure.message);
    *routine = find(name);
    if (!*routine) return tl_fail(err, TL_ERR_UNSUPPORTED, "this OpenBLAS has no %s", name);
    return TL_OK;
}

/* The stride across a single row or column is never used, but is checked all the same. */
static bool fit_stride(tl_blas_matrix *matrix, int64_t rows, int64_t columns) {
    int64_t length = matrix->transposed ? rows : columns;
    if ((matrix->transposed ? columns : rows) == 1) matrix->stride = length;
    return rows <= INT_MAX && columns <= INT_MAX && matrix->stride >= length &&
           matrix->stride <= INT_MAX;
}

bool tl_blas_gemm(tl_dtype dtype, int64_t m, int64_t n, int64_t k, tl_blas_matrix a,
                  tl_blas_matrix b, void *c, int64_t c_stride) {
    tl_run_once(&loaded, load);
    tl_blas_matrix result = {.data = c, .stride = c_stride};
    if (!gemms[dtype] || !fit_stride(&a, m, k) || !fit_stride(&b, k, n) ||
        !fit_stride(&result, m, n))
        return false;

    /* A product with one row does not repay gemm's packing. */
    bool by_vector = m == 1 && !a.transposed;
#define CALL_GEMM(factor, one, zero)                                                               \
    by_vector                                                                                      \
        ? ((void (*)(int, int, int, int, factor, const void *, int, const void *, int, factor,     \
                     void *, int))gemvs[dtype])(                                                   \
              ROW_MAJOR, b.transposed ? AS_IT_IS : TRANSPOSED, (int)(b.transposed ? n : k),        \
              (int)(b.transposed ? k : n), one, b.data, (int)b.stride, a.data, 1, zero, c, 1)      \
        : ((void (*)(int, int, int, int, int, int, factor, const void *, int, const void *, int,   \
                     factor, void *, int))gemms[dtype])(                                           \
              ROW_MAJOR, a.transposed ? TRANSPOSED : AS_IT_IS,                                     \
              b.transposed ? TRANSPOSED : AS_IT_IS, (int)m, (int)n, (int)k, one, a.data,           \
              (int)a.stride, b.data, (int)b.stride, zero, c, (int)result.stride)
    /* Some builds of gemv scale what was there by zero, which keeps a NaN. */
    if (by_vector) memset(c, 0, (size_t)(n * tl_dtype_size(dtype)));
    static const float floats[] = {1, 0, 0};
    static const double doubles[] = {1, 0, 0};
    if (dtype == TL_FLOAT32) CALL_GEMM(float, 1, 0);
    else if (dtype == TL_FLOAT64) CALL_GEMM(double, 1, 0);
    else if (dtype == TL_COMPLEX64) CALL_GEMM(const void *, floats, floats + 1);
    else CALL_GEMM(const void *, doubles, doubles + 1);
#undef CALL_GEMM
    return true;
}
