/* Times each kind of float32 product on one thread, beside OpenBLAS and the core's limit.
 *
 * `make bench-gemm` builds it, and runs it with the path of the bundled OpenBLAS as its argument.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/os/clock.h"
#include "base/threads.h"
#include "kernels/blas.h"
#include "kernels/gemm.h"
#include "kernels/openblas.h"

enum { ROUNDS = 5, LEAST_MULTIPLY_ADDS = 1 << 23, SPINS = 1 << 17 };

/* Twelve independent chains of fused multiply-adds. Gives the GFLOP/s, or 0 where it cannot. */
static double measure_limit(void) {
    int lanes = 0;
    int64_t start = tl_now_ns();
#define CHAINS(instruction) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr"
#if defined(__x86_64__)
    lanes = tl_active_isa == TL_ISA_avx512 ? 16 : tl_active_isa == TL_ISA_avx2 ? 8 : 0;
#define CHANGED                                                                                    \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",       \
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"
    if (lanes) __asm__ volatile("vzeroall" ::: CHANGED);
    for (int i = 0; lanes == 8 && i < SPINS; i++)
        __asm__ volatile(CHAINS("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\r")::: CHANGED);
    for (int i = 0; lanes == 16 && i < SPINS; i++)
        __asm__ volatile(CHAINS("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\r")::: CHANGED);
    if (lanes) __asm__ volatile("vzeroupper");
#endif
    return 2.0 * 12 * lanes * SPINS / (double)(tl_now_ns() - start + 1);
}

typedef enum kind { PACKED, BY_ROWS, BLAS_BY_ROWS, BY_COLUMNS, BLAS_BY_COLUMNS, KIND_COUNT } kind;

static float *filled(int64_t count) {
    float *data = tl_malloc_aligned((size_t)count * sizeof(float));
    if (!data) abort();
    for (int64_t i = 0; i < count; i++) data[i] = (float)(i * 7919 % 1000) / 1000 - 0.5F;
    return data;
}

/* The GFLOP/s, or 0 without OpenBLAS. */
static double measure(tl_gemm gemm, kind how) {
    bool transposed = how >= BY_COLUMNS;
    gemm.packed_b = how == PACKED ? gemm.b.data : NULL;
    gemm.b.row_stride = transposed ? 1 : gemm.n;
    gemm.b.column_stride = transposed ? gemm.k : 1;
    tl_blas_matrix a = {gemm.a, gemm.k, false};
    tl_blas_matrix b = {gemm.b.data, transposed ? gemm.k : gemm.n, transposed};
    int64_t work = gemm.m * gemm.n * gemm.k;
    int64_t repeats = tl_ceil_div(LEAST_MULTIPLY_ADDS, work);
    int64_t start = tl_now_ns();
    for (int64_t i = 0; i < repeats; i++) {
        if (how != BLAS_BY_ROWS && how != BLAS_BY_COLUMNS) tl_gemms()->multiply(&gemm);
        else if (!tl_blas_gemm(TL_FLOAT32, gemm.m, gemm.n, gemm.k, a, b, gemm.c, gemm.n)) return 0;
    }
    return 2.0 * (double)(work * repeats) / (double)(tl_now_ns() - start);
}

int main(int argc, char **argv) {
    static const int64_t shapes[][3] = {
        {1024, 1024, 1024}, {512, 512, 512}, {128, 1536, 384}, {128, 384, 1536}, {3136, 64, 64},
        {127, 131, 137},    {128, 128, 32},  {16, 1536, 384},  {4, 1024, 256},   {1, 512, 128},
    };
    tl_error err;
    if (tl_select_isa(getenv("TVMLITE_ISA"), &err) != TL_OK) return puts(err.message), 1;
    tl_blas_set_library(argc > 1 ? argv[1] : NULL, true);
    printf("GFLOP/s, the best of %d rounds, with %s\n", ROUNDS, tl_isa_name(tl_active_isa));
    puts("    m    n    k    limit   packed      A B OpenBLAS     A B' OpenBLAS  packed/limit");
    for (size_t s = 0; s < TL_COUNT_OF(shapes); s++) {
        int64_t m = shapes[s][0], n = shapes[s][1], k = shapes[s][2];
        float *a = filled(m * k), *b = filled(tl_packed_count(k, n)), *c = filled(m * n);
        tl_gemm gemm = {
            .m = m, .n = n, .k = k, .a = a, .a_stride = k, .b.data = b, .c = c, .c_stride = n};
        double limit = 0, best[KIND_COUNT] = {0};
        for (int round = 0; round < ROUNDS; round++)
            for (kind how = 0; how < KIND_COUNT; how++) {
                double ceiling = measure_limit(), speed = measure(gemm, how);
                limit = TL_MAX(limit, ceiling);
                best[how] = TL_MAX(best[how], speed);
            }
        printf("%5d%5d%5d%9.1f", (int)m, (int)n, (int)k, limit);
        for (kind how = 0; how < KIND_COUNT; how++) printf("%9.1f", best[how]);
        if (limit > 0) printf("%13.0f%%", 100 * best[PACKED] / limit);
        putchar('\n');
        tl_free(a);
        tl_free(b);
        tl_free(c);
    }
    return 0;
}
