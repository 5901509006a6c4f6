/* Products of float64 matrices that are too small or too thin to repay a call of OpenBLAS, which
 * takes a lock and copies both factors. */
#ifndef TL_KERNELS_SMALL_PRODUCT_H
#define TL_KERNELS_SMALL_PRODUCT_H

#include "kernels/plain_product.h"

static inline bool tl_is_small_product(int64_t m, int64_t n, int64_t k) {
    enum { FEW_ROWS = 32, SMALL_FACTOR = 1 << 10, CACHED_FACTOR = 1 << 16 };
    return k > 0 && k * n <= (m <= FEW_ROWS ? CACHED_FACTOR : SMALL_FACTOR);
}

typedef struct tl_small_product_kernels {
    /* C = A B, where k is not 0. An element does not depend on which others share the call. */
    void (*multiply)(const tl_plain_product *product);
    double (*dot)(const double *a, const double *b, int64_t count);
} tl_small_product_kernels;
TL_DECLARE_KERNELS(tl_small_product_kernels, tl_small_products)

#endif
