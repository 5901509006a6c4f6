/* A vector times a small matrix, against plain loops, on every instruction set. */
#include "kernels/vector_product.h"

#include <math.h>

#include "base/cpu.h"
#include "expect.h"
#include "guarded.h"

static void check(int64_t k, int64_t n, bool by_rows) {
    int64_t line = by_rows ? n : k, stride = line + k % 3;
    guarded_floats a = guarded_random_floats(k), c = guarded_random_floats(n);
    guarded_floats b = guarded_random_floats(((by_rows ? k : n) - 1) * stride + line);
    const tl_vector_product_kernels *kernels = tl_vector_products();
    (by_rows ? kernels->by_rows : kernels->by_columns)(c.data, a.data, b.data, k, n, stride);
    for (int64_t j = 0; j < n; j++) {
        double sum = 0;
        for (int64_t d = 0; d < k; d++)
            sum += (double)a.data[d] * b.data[by_rows ? d * stride + j : j * stride + d];
        EXPECT(fabs(c.data[j] - sum) < 1e-5);
    }
    guarded_free(a);
    guarded_free(b);
    guarded_free(c);
}

/* The elements of B are 1 and -0.5. */
static void check_bfloat16(int64_t k, int64_t n) {
    guarded_floats a = guarded_random_floats(k), c = guarded_random_floats(n);
    guarded_floats room = guarded_random_floats((n * k + 1) / 2);
    uint16_t *b = (uint16_t *)room.data + n * k % 2;
    for (int64_t i = 0; i < n * k; i++) b[i] = i % 3 ? 0x3f80 : 0xbf00;
    tl_vector_products()->by_half_columns(c.data, a.data, b, k, n, k, TL_BFLOAT16);
    for (int64_t j = 0; j < n; j++) {
        double sum = 0;
        for (int64_t d = 0; d < k; d++) sum += a.data[d] * ((j * k + d) % 3 ? 1 : -0.5);
        EXPECT(fabs(c.data[j] - sum) < 1e-5);
    }
    guarded_free(a);
    guarded_free(room);
    guarded_free(c);
}

int main(void) {
    static const int64_t sizes[] = {1, 3, 4, 7, 8, 9, 16, 17, 24, 32, 47, 48, 70};
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        for (size_t k = 0; k < TL_COUNT_OF(sizes); k++)
            for (size_t n = 0; n < TL_COUNT_OF(sizes); n++) {
                check(sizes[k], sizes[n], true);
                check(sizes[k], sizes[n], false);
                if (sizes[k] >= 16) check_bfloat16(sizes[k], sizes[n]);
            }
    }
    return 0;
}
