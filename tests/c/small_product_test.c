/* The small float64 product against a plain loop, on every instruction set that runs here. */
#include <math.h>
#include <stdio.h>

#include "base/status.h"
#include "guarded.h"
#include "kernels/small_product.h"

/* Two floats have the room of a double. */
static guarded_floats guarded_matrix(int64_t rows, int64_t row_stride, int64_t columns,
                                     int64_t column_stride) {
    int64_t count = (rows - 1) * row_stride + (columns - 1) * column_stride + 1;
    guarded_floats room = guarded_random_floats(2 * count);
    for (int64_t i = 0; i < count; i++) ((double *)(void *)room.data)[i] = next_random_float();
    return room;
}

static bool product_is_right(int64_t m, int64_t n, int64_t k, bool by_columns) {
    int64_t down = by_columns ? 1 : n + 2, across = by_columns ? k + 1 : 1;
    guarded_floats a = guarded_matrix(m, k + 3, k, 1), b = guarded_matrix(k, down, n, across),
                   c = guarded_matrix(m, n + 1, n, 1);
    const double *x = (void *)a.data, *y = (void *)b.data, *z = (void *)c.data;
    tl_small_products()->multiply(&(tl_plain_product){m,
                                                      n,
                                                      k,
                                                      {(char *)a.data, k + 3, 1},
                                                      {(char *)b.data, down, across},
                                                      .c = (char *)c.data,
                                                      .c_stride = n + 1});
    bool right = true;
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) {
            double sum = 0;
            for (int64_t d = 0; d < k; d++) sum += x[i * (k + 3) + d] * y[d * down + j * across];
            right &= fabs(z[i * (n + 1) + j] - sum) < 1e-12;
        }
    }
    if (!right) printf("wrong for %d x %d x %d\n", (int)m, (int)n, (int)k);
    guarded_free(a);
    guarded_free(b);
    guarded_free(c);
    return right;
}

int main(void) {
    static const int64_t heights[] = {1, 2, 3, 4, 11, 101}, widths[] = {1, 2, 4, 7, 8, 13, 16, 35},
                         depths[] = {1, 5, 16, 19, 131};
    int failures = 0;
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        for (size_t h = 0; h < TL_COUNT_OF(heights); h++)
            for (size_t w = 0; w < TL_COUNT_OF(widths); w++)
                for (size_t d = 0; d < 2 * TL_COUNT_OF(depths); d++)
                    failures += !product_is_right(heights[h], widths[w], depths[d / 2], d % 2);
    }
    return failures != 0;
}
