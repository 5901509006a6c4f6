/* Matrix products in float32: C = activation(A B + bias + residual).
 *
 * A is read where it lies, a few rows at a time. B is read in panels of `panel_width` columns, each
 * stored row after row with its missing columns zero. Constant weights are packed so once; any
 * other B is packed piece by piece on the stack, or read in place when A has too few rows to repay
 * that. Constant weights may also be in the narrower strips of strips.h. Nothing here allocates or
 * fails. */
#ifndef TL_KERNELS_GEMM_H
#define TL_KERNELS_GEMM_H

#include "base/checked.h"
#include "kernels/activation.h"
#include "kernels/strips.h"

enum { TL_LINE_FLOATS = 64 / sizeof(float) };

/* The floats of A that stay in L2 while the panels go by. */
static inline int64_t tl_block_of_a(void) { return tl_l2_floats / 2; }

/* Strides count elements, and may be zero or negative. */
typedef struct tl_matrix {
    const float *data;
    int64_t row_stride, column_stride;
} tl_matrix;

/* What becomes of the sums before they are stored. All zeros stores them as they are. */
typedef struct tl_epilogue {
    const float *bias;     /* one for each column, or NULL */
    const float *residual; /* shaped like C, or NULL; it may be C itself */
    int64_t residual_stride;
    tl_activation activation;
} tl_epilogue;

/* A is m by k, B is k by n and C is m by n; any size may be 0. Within a row of A or C the elements
 * are adjacent. C overlaps neither A nor B. */
typedef struct tl_gemm {
    int64_t m, n, k;
    const float *a;
    int64_t a_stride;
    const void *packed_b; /* panels from `pack`, or strips; if NULL, `b` is read */
    tl_packing packing;
    int64_t unused_rows;  /* of panels: how many more than k were packed */
    int64_t first_column; /* of strips: where B starts in them */
    tl_matrix b;
    float *c;
    int64_t c_stride;
    tl_epilogue epilogue;
    /* Walks packed panels from the last to the first. When a B just too large for the cache is used
     * again and again, turning round each time finds most of it still there. */
    bool backwards;
} tl_gemm;

typedef struct tl_gemm_kernels {
    int tile_rows, panel_width;
    /* Fills tl_packed_count(k, n) floats, best aligned to TL_ALIGNMENT. The panel that starts at
     * column j lies at packed + j * k. */
    void (*pack)(float *packed, const tl_matrix *b, int64_t k, int64_t n);
    /* The whole product on the calling thread, blocked for its caches. */
    void (*multiply)(const tl_gemm *gemm);
} tl_gemm_kernels;
TL_DECLARE_KERNELS(tl_gemm_kernels, tl_gemms)

static inline int64_t tl_packed_count(int64_t k, int64_t n) {
    return k * tl_round_up(n, tl_gemms()->panel_width);
}

/* The panel that starts at this column of a B that is packed in float32. */
static inline const float *tl_packed_panel(const tl_gemm *gemm, int64_t column) {
    return (const float *)gemm->packed_b + column * (gemm->k + gemm->unused_rows);
}

/* The epilogue of the part of C that starts at this row and column. */
static inline tl_epilogue tl_epilogue_at(const tl_epilogue *whole, int64_t row, int64_t column) {
    tl_epilogue part = *whole;
    if (part.bias) part.bias += column;
    if (part.residual) part.residual += row * part.residual_stride + column;
    return part;
}

/* The product that gives a block of C, cut off at C's edges. `column` starts a panel. */
tl_gemm tl_gemm_block(const tl_gemm *whole, int64_t row, int64_t rows, int64_t column,
                      int64_t columns);

/* The multiply-adds that take as long as a product does: with very few rows, it waits for B,
 * however wide the vectors are. */
static inline double tl_gemm_work(int64_t m, int64_t n, int64_t k) {
    return (double)TL_MAX(m, tl_gemms()->panel_width / 2) * (double)n * (double)k;
}
/* How many threads that much work repays; 1 at least. */
int tl_threads_for_work(double multiply_adds);

enum { TL_MOST_GEMMS_AT_ONCE = 4 };

/* Independent products as one job, on as many threads as their size repays. A watch can stop it. */
void tl_gemm_parallel_all(const tl_gemm *gemms, int count);
static inline void tl_gemm_parallel(const tl_gemm *gemm) { tl_gemm_parallel_all(gemm, 1); }

#endif
