/* A batch of matrix products in any dtype and strides: alpha * (A B) + beta * addend. */
#ifndef TL_OPS_PRODUCTS_PRODUCT_H
#define TL_OPS_PRODUCTS_PRODUCT_H

#include "kernels/vector_product.h"
#include "ops/products/operand.h"

/* The multiply-adds that plain loops finish before a tuned kernel has started. They add the terms
 * to zero one by one, and so do compiled loops. */
enum { TL_TINY_PRODUCT = 128 };
/* The exception is a float32 vector times contiguous columns of at least TL_SHORTEST_DOT. Those are
 * for kernels/vector_product.h, up to TL_SMALL_DOTS multiply-adds. */
enum { TL_SHORTEST_DOT = 8, TL_SMALL_DOTS = 1 << 14 };

typedef struct tl_product {
    tl_dtype dtype; /* of the arithmetic, and of the result that tl_run_product writes */
    int64_t batches, m, n, k;
    tl_factor a, b, addend;
    bool has_addend;
    bool swapped; /* computed as the transposed product of the transposed operands */
    bool scaled;  /* by alpha or beta other than 1 */
    tl_element alpha, beta;
    tl_vector_product_fn *by_vector; /* if such a kernel makes each product */
    int64_t line_stride;             /* for it */
} tl_product;

/* `a` is [batch..., m, k], `b` is [batch..., k, n] and `addend`, which may be NULL, is
 * [batch..., m, n]. The arithmetic suits a's dtype. The three layouts are used up. */
void tl_plan_product(tl_product *product, tl_layout *a, tl_layout *b, tl_layout *addend,
                     tl_value alpha, tl_value beta);

/* Takes the first element of each operand, and fills a contiguous result. */
tl_status tl_run_product(tl_call *call, const tl_product *product, const char *a, const char *b,
                         const char *addend, char *result);
/* The same, after tl_prepare_operand on each of the plan's operands. */
void tl_multiply_prepared(const tl_product *product, const char *a, const char *b,
                          const char *addend, char *result);

#endif
