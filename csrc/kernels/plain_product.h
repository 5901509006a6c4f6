/* Matrix products by plain loops: for integers, for tiny matrices, and where OpenBLAS is missing.
 */
#ifndef TL_KERNELS_PLAIN_PRODUCT_H
#define TL_KERNELS_PLAIN_PRODUCT_H

#include "kernels/dtype.h"
#include "kernels/isa.h"

/* Strides count elements. */
typedef struct tl_any_matrix {
    const char *data;
    int64_t row_stride, column_stride;
} tl_any_matrix;

/* The rows of A, the addend and C are contiguous. */
typedef struct tl_plain_product {
    int64_t m, n, k;
    tl_any_matrix a, b, addend; /* the addend's data may be NULL */
    const void *alpha, *beta;   /* an element each */
    char *c;
    int64_t c_stride;
} tl_plain_product;

typedef struct tl_plain_loops {
    void (*multiply)(const tl_plain_product *product); /* C = A B */
    void (*combine)(const tl_plain_product *product);  /* C = alpha C + beta addend */
    /* C = A B for `count` tiny products, whose A and B lie these many elements apart and whose C
     * have no gaps. It rounds as `multiply` does. */
    void (*multiply_many)(const tl_plain_product *first, int64_t count, int64_t a_step,
                          int64_t b_step);
} tl_plain_loops;

typedef struct tl_plain_product_kernels {
    /* For int32 and int64, which wrap, and for float32, float64 and the complex dtypes. */
    tl_plain_loops by_dtype[TL_DTYPE_LIMIT];
} tl_plain_product_kernels;
TL_DECLARE_KERNELS(tl_plain_product_kernels, tl_plain_products)

#endif
