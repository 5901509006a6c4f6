/* A float32 vector times a small matrix, where starting a general product would take most of the
 * time; or times any matrix of 16-bit floats, where widening it would. */
#ifndef TL_KERNELS_VECTOR_PRODUCT_H
#define TL_KERNELS_VECTOR_PRODUCT_H

#include <stdint.h>

#include "kernels/dtype.h"
#include "kernels/isa.h"

/* c[n] = a[k] B[k, n], where n is positive. `stride` leads from one of B's contiguous lines to the
 * next. */
typedef void tl_vector_product_fn(float *c, const float *a, const float *b, int64_t k, int64_t n,
                                  int64_t stride);

typedef struct tl_vector_product_kernels {
    tl_vector_product_fn *by_rows, *by_columns; /* whichever are contiguous */
    /* The same, for a B of float16 or bfloat16 whose k is at least 16. */
    void (*by_half_columns)(float *c, const float *a, const uint16_t *b, int64_t k, int64_t n,
                            int64_t stride, tl_dtype dtype);
} tl_vector_product_kernels;
TL_DECLARE_KERNELS(tl_vector_product_kernels, tl_vector_products)

#endif
