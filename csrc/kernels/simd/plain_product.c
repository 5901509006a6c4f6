#include "kernels/plain_product.h"

#include <string.h>

#include "base/watch.h"

enum { WORTH_A_POLL = 1 << 12 }; /* multiply-adds in a row of the result */

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define DEFINE_LOOPS(name, type, sum_type)                                                         \
    static void multiply_##name(const tl_plain_product *p) {                                       \
        int64_t n = p->n;                                                                          \
        int64_t k = p->k;                                                                          \
        const type *b = (const type *)p->b.data;                                                   \
        for (int64_t i = 0; i < p->m; i++) {                                                       \
            if (n * k >= WORTH_A_POLL && tl_should_stop()) return;                                 \
            const type *a = (const type *)p->a.data + i * p->a.row_stride;                         \
            type *restrict c = (type *)p->c + i * p->c_stride;                                     \
            if (p->b.column_stride == 1 && n >= 8) {                                               \
                for (int64_t j = 0; j < n; j++) c[j] = 0;                                          \
                for (int64_t d = 0; d < k; d++) {                                                  \
                    type x = a[d];                                                                 \
                    const type *row = b + d * p->b.row_stride;                                     \
                    for (int64_t j = 0; j < n; j++) c[j] += x * row[j];                            \
                }                                                                                  \
                continue;                                                                          \
            }                                                                                      \
            for (int64_t j = 0; j < n; j++) {                                                      \
                const type *column = b + j * p->b.column_stride;                                   \
                sum_type sum = 0;                                                                  \
                for (int64_t d = 0; d < k; d++) sum += a[d] * column[d * p->b.row_stride];         \
                c[j] = (type)sum;                                                                  \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void combine_##name(const tl_plain_product *p) {                                        \
        type alpha;                                                                                \
        type beta;                                                                                 \
        memcpy(&alpha, p->alpha, sizeof alpha);                                                    \
        memcpy(&beta, p->beta, sizeof beta);                                                       \
        for (int64_t i = 0; i < p->m; i++) {                                                       \
            type *restrict c = (type *)p->c + i * p->c_stride;                                     \
            for (int64_t j = 0; j < p->n && alpha != 1; j++) c[j] *= alpha;                        \
            if (!p->addend.data) continue;                                                         \
            const type *addend = (const type *)p->addend.data + i * p->addend.row_stride;          \
            for (int64_t j = 0; j < p->n; j++) c[j] += beta == 1 ? addend[j] : beta * addend[j];   \
        }                                                                                          \
    }

/* Each of the commonest widths keeps a row of C in registers. */
#define DEFINE_MANY(name, type, sum_type)                                                          \
    static inline __attribute__((always_inline)) void many_##name##_of_width(                      \
        const tl_plain_product *p, int64_t count, int64_t a_step, int64_t b_step, int64_t n,       \
        int64_t gap) {                                                                             \
        const type *a = (const type *)p->a.data;                                                   \
        const type *b = (const type *)p->b.data;                                                   \
        type *restrict c = (type *)p->c;                                                           \
        int64_t m = p->m, k = p->k, a_stride = p->a.row_stride, b_stride = p->b.row_stride;        \
        for (; count > 0; count--, a += a_step, b += b_step)                                       \
            for (int64_t i = 0; i < m; i++, c += n) {                                              \
                sum_type sums[4] = {0};                                                            \
                for (int64_t d = 0; d < k; d++)                                                    \
                    _Pragma("GCC unroll 4") for (int64_t j = 0; j < n; j++) sums[j] +=             \
                        a[i * a_stride + d] * b[d * b_stride + j * gap];                           \
                _Pragma("GCC unroll 4") for (int64_t j = 0; j < n; j++) c[j] = (type)sums[j];      \
            }                                                                                      \
    }                                                                                              \
    static void many_##name(const tl_plain_product *p, int64_t count, int64_t a_step,              \
                            int64_t b_step) {                                                      \
        int64_t gap = p->b.column_stride;                                                          \
        if (p->n == 4 && gap == 1) many_##name##_of_width(p, count, a_step, b_step, 4, 1);         \
        else if (p->n == 4) many_##name##_of_width(p, count, a_step, b_step, 4, gap);              \
        else if (p->n == 3) many_##name##_of_width(p, count, a_step, b_step, 3, gap);              \
        else if (p->n == 2) many_##name##_of_width(p, count, a_step, b_step, 2, gap);              \
        else if (p->n == 1) many_##name##_of_width(p, count, a_step, b_step, 1, gap);              \
        else                                                                                       \
            for (tl_plain_product each = *p; count > 0; count--) {                                 \
                multiply_##name(&each);                                                            \
                each.a.data += a_step * (int64_t)sizeof(type);                                     \
                each.b.data += b_step * (int64_t)sizeof(type);                                     \
                each.c += p->m * p->n * (int64_t)sizeof(type);                                     \
            }                                                                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
DEFINE_LOOPS(words, uint32_t, uint32_t)
DEFINE_LOOPS(long_words, uint64_t, uint64_t)
DEFINE_LOOPS(floats, float, float)
DEFINE_LOOPS(doubles, double, double)
DEFINE_LOOPS(complex_floats, float _Complex, double _Complex)
DEFINE_LOOPS(complex_doubles, double _Complex, double _Complex)
DEFINE_MANY(words, uint32_t, uint32_t)
DEFINE_MANY(long_words, uint64_t, uint64_t)
DEFINE_MANY(floats, float, float)
DEFINE_MANY(doubles, double, double)
DEFINE_MANY(complex_floats, float _Complex, double _Complex)
DEFINE_MANY(complex_doubles, double _Complex, double _Complex)

const tl_plain_product_kernels TL_FOR_THIS_ISA(tl_plain_products) = {{
    [TL_INT32] = {multiply_words, combine_words, many_words},
    [TL_INT64] = {multiply_long_words, combine_long_words, many_long_words},
    [TL_FLOAT32] = {multiply_floats, combine_floats, many_floats},
    [TL_FLOAT64] = {multiply_doubles, combine_doubles, many_doubles},
    [TL_COMPLEX64] = {multiply_complex_floats, combine_complex_floats, many_complex_floats},
    [TL_COMPLEX128] = {multiply_complex_doubles, combine_complex_doubles, many_complex_doubles},
}};
