#include "kernels/blas.h"

#include <limits.h>
#include <string.h>

#include "base/checked.h"
#include "base/os/sync.h"
#include "base/watch.h"
#include "kernels/openblas.h"

enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };

/* In float32 multiply-adds. A call into the library cannot be stopped, so a longer product is cut
 * into pieces, which are still large enough to repay its packing. */
static const double LONGEST_PIECE = 0x1p32, WORTH_A_POLL = 0x1p20;

static tl_library_function gemms[TL_DTYPE_LIMIT], gemvs[TL_DTYPE_LIMIT];

static void find_routines(void) {
    static const tl_dtype dtypes[] = {TL_FLOAT32, TL_FLOAT64, TL_COMPLEX64, TL_COMPLEX128};
    for (size_t i = 0; i < TL_COUNT_OF(dtypes); i++) {
        char name[] = "cblas_?gemv";
        *strchr(name, '?') = "sdcz"[i];
        gemvs[dtypes[i]] = tl_blas_routine(name);
        *strchr(name, 'v') = 'm';
        gemms[dtypes[i]] = gemvs[dtypes[i]] ? tl_blas_routine(name) : NULL;
    }
}

/* The stride across a single row or column is never used, but is checked all the same. */
static bool fit_stride(tl_blas_matrix *matrix, int64_t rows, int64_t columns) {
    int64_t length = matrix->transposed ? rows : columns;
    if ((matrix->transposed ? columns : rows) == 1) matrix->stride = length;
    return rows <= INT_MAX && columns <= INT_MAX && matrix->stride >= length &&
           matrix->stride <= INT_MAX;
}

typedef struct blas_product {
    tl_dtype dtype;
    int m, n, k;
    tl_blas_matrix a, b;
    char *c;
    int c_stride;
    bool adds_to_c;
} blas_product;

static bool multiply_at_once(const blas_product *p) {
    tl_blas_matrix a = p->a, b = p->b;
    /* A product with one row does not repay gemm's packing. */
    bool by_vector = p->m == 1 && !a.transposed;
#define CALL_GEMM(factor, one, beta)                                                               \
    by_vector                                                                                      \
        ? ((void (*)(int, int, int, int, factor, const void *, int, const void *, int, factor,     \
                     void *, int))gemvs[p->dtype])(                                                \
              ROW_MAJOR, b.transposed ? AS_IT_IS : TRANSPOSED, b.transposed ? p->n : p->k,         \
              b.transposed ? p->k : p->n, one, b.data, (int)b.stride, a.data, 1, beta, p->c, 1)    \
        : ((void (*)(int, int, int, int, int, int, factor, const void *, int, const void *, int,   \
                     factor, void *, int))gemms[p->dtype])(                                        \
              ROW_MAJOR, a.transposed ? TRANSPOSED : AS_IT_IS,                                     \
              b.transposed ? TRANSPOSED : AS_IT_IS, p->m, p->n, p->k, one, a.data, (int)a.stride,  \
              b.data, (int)b.stride, beta, p->c, p->c_stride)
    /* Some builds of gemv scale what was there by zero, which keeps a NaN. */
    if (by_vector && !p->adds_to_c) memset(p->c, 0, (size_t)p->n * tl_dtype_size(p->dtype));
    /* The complex numbers 1 and 0, overlapping. */
    static const float floats[] = {1, 0, 0};
    static const double doubles[] = {1, 0, 0};
    if (!tl_blas_enter()) return false;
    if (p->dtype == TL_FLOAT32) CALL_GEMM(float, 1, p->adds_to_c);
    else if (p->dtype == TL_FLOAT64) CALL_GEMM(double, 1, p->adds_to_c);
    else if (p->dtype == TL_COMPLEX64) CALL_GEMM(const void *, floats, floats + !p->adds_to_c);
    else CALL_GEMM(const void *, doubles, doubles + !p->adds_to_c);
#undef CALL_GEMM
    tl_blas_leave();
    return true;
}

static void skip(tl_blas_matrix *matrix, int64_t rows, int64_t columns, int64_t size) {
    int64_t elements =
        matrix->transposed ? columns * matrix->stride + rows : rows * matrix->stride + columns;
    matrix->data = (const char *)matrix->data + elements * size;
}

static bool multiply_in_pieces(const blas_product *p) {
    int64_t size = tl_dtype_size(p->dtype);
    double cost = (double)size / sizeof(float) * (tl_dtype_is_complex(p->dtype) ? 2 : 1);
    double work = cost * p->m * p->n * p->k;
    if (work >= WORTH_A_POLL && tl_should_stop()) return true;
    if (work <= LONGEST_PIECE) return multiply_at_once(p);
    blas_product first = *p, second = *p;
    /* The library goes through k in short stretches anyway, so cutting that costs least. */
    if (p->k >= TL_MAX(p->m, p->n) / 2) {
        second.k -= first.k = (int)tl_round_up(p->k / 2, 64);
        skip(&second.a, 0, first.k, size);
        skip(&second.b, first.k, 0, size);
        second.adds_to_c = true;
    } else if (p->m >= p->n) {
        second.m -= first.m = (int)tl_round_up(p->m / 2, 64);
        skip(&second.a, first.m, 0, size);
        second.c += first.m * size * p->c_stride;
    } else {
        second.n -= first.n = (int)tl_round_up(p->n / 2, 64);
        skip(&second.b, 0, first.n, size);
        second.c += first.n * size;
    }
    return multiply_in_pieces(&first) && multiply_in_pieces(&second);
}

bool tl_blas_gemm(tl_dtype dtype, int64_t m, int64_t n, int64_t k, tl_blas_matrix a,
                  tl_blas_matrix b, void *c, int64_t c_stride) {
    static tl_once once = TL_ONCE_INIT;
    if (!tl_blas_is_available()) return false;
    tl_run_once(&once, find_routines);
    tl_blas_matrix result = {.data = c, .stride = c_stride};
    return gemms[dtype] && fit_stride(&a, m, k) && fit_stride(&b, k, n) &&
           fit_stride(&result, m, n) &&
           multiply_in_pieces(
               &(blas_product){dtype, (int)m, (int)n, (int)k, a, b, c, (int)result.stride, false});
}
