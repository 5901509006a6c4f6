/* The kernels of reductions against plain loops, on small whole numbers, which add up exactly. */
#include <math.h>

#include "expect.h"
#include "guarded.h"
#include "kernels/folds.h"
#include "kernels/move.h"

typedef struct matrix {
    tl_dtype dtype;
    int64_t length, stride, width;
    double *numbers;
    guarded_floats memory;
    char *data; /* ends where the memory does */
} matrix;

static matrix random_matrix(tl_dtype dtype, int64_t length, int64_t width) {
    matrix m = {dtype, length, width + 1, .width = width};
    int64_t count = length * m.stride - 1, bytes = count * tl_dtype_size(dtype);
    m.numbers = malloc((size_t)count * sizeof(double));
    for (int64_t i = 0; i < count; i++) m.numbers[i] = roundf(next_random_float() * 100);
    m.memory = guarded_random_floats(4 * count);
    m.data = (char *)(m.memory.data + 4 * count) - bytes;
    tl_caster()->run(m.data, dtype, m.numbers, TL_FLOAT64, count);
    return m;
}

static double number_at(tl_dtype dtype, const void *elements, int64_t i) {
    double number;
    tl_caster()->run(&number, TL_FLOAT64, (const char *)elements + i * tl_dtype_size(dtype), dtype,
                     1);
    return number;
}

typedef struct summary {
    double sum, low, high;
    int64_t place; /* of the first highest */
} summary;

static summary summarize(const double *x, int64_t count, int64_t step) {
    summary s = {0, *x, *x, 0};
    for (int64_t i = 0; i < count; i++, s.high = x[s.place * step]) {
        s.sum += x[i * step];
        s.low = fmin(s.low, x[i * step]);
        if (x[i * step] > s.high) s.place = i;
    }
    return s;
}

static bool columns_are_right(const matrix *m) {
    static double sums[2 * TL_MAX_COLUMNS], lows[TL_MAX_COLUMNS], highs[TL_MAX_COLUMNS];
    static int64_t places[TL_MAX_COLUMNS];
    const tl_column_block block = {m->data, m->length, m->stride, .width = m->width};
    const tl_folds *folds = tl_folds_of(m->dtype);
    tl_dtype total = tl_dtype_is_integer(m->dtype)   ? TL_INT64
                     : tl_dtype_is_complex(m->dtype) ? TL_COMPLEX128
                                                     : TL_FLOAT64;
    if (folds->sum_columns) folds->sum_columns(&block, sums);
    else if (m->dtype == TL_FLOAT64) tl_fold()->sum_column_terms(TL_TERM_NUMBER, &block, 0, sums);
    else if (m->dtype == TL_FLOAT32) tl_columns()->sums(TL_TERM_VALUE, &block, NULL, sums);
    else tl_columns()->sums_of_dtype(m->dtype, &block, sums);
    if (folds->extreme_columns) {
        folds->extreme_columns(&block, true, lows, NULL);
        folds->extreme_columns(&block, false, highs, places);
    } else if (m->dtype == TL_FLOAT32) {
        tl_columns()->extreme(&block, true, (void *)lows, NULL);
        tl_columns()->extreme(&block, false, (void *)highs, places);
    }
    bool right = true;
    for (int64_t c = 0; c < m->width; c++) {
        summary s = summarize(m->numbers + c, m->length, m->stride);
        right &= number_at(total, sums, c) == s.sum;
        if (folds->bounds)
            right &= number_at(m->dtype, lows, c) == s.low &&
                     number_at(m->dtype, highs, c) == s.high && places[c] == s.place;
    }
    return right;
}

static bool last_row_is_right(const matrix *m) {
    int64_t start = (m->length - 1) * m->stride;
    const void *row = m->data + start * tl_dtype_size(m->dtype);
    const tl_folds *folds = tl_folds_of(m->dtype);
    summary s = summarize(m->numbers + start, m->width, 1);
    double results[2];
    if (folds->sum) folds->sum(row, m->width, results);
    else tl_rows()->sums(TL_TERM_NUMBER, &(tl_row_block){row, m->width, 0, 1}, results);
    if (number_at(tl_dtype_is_integer(m->dtype) ? TL_INT64 : TL_FLOAT64, results, 0) != s.sum)
        return false;
    if (!folds->bounds) return true;
    folds->bounds(row, m->width, results);
    return number_at(m->dtype, results, 0) == s.low && number_at(m->dtype, results, 1) == s.high;
}

static void test_every_shape(void) {
    static const tl_dtype dtypes[] = {TL_INT8,      TL_INT16,     TL_INT32,   TL_INT64,
                                      TL_FLOAT16,   TL_BFLOAT16,  TL_FLOAT32, TL_FLOAT64,
                                      TL_COMPLEX64, TL_COMPLEX128};
    static const int64_t lengths[] = {1, 3, 4, 12, 13, 67},
                         widths[] = {1, 3, 16, 31, 33, 71, TL_MAX_COLUMNS};
    for (size_t d = 0; d < TL_COUNT_OF(dtypes); d++)
        for (size_t l = 0; l < TL_COUNT_OF(lengths); l++)
            for (size_t w = 0; w < TL_COUNT_OF(widths); w++) {
                matrix m = random_matrix(dtypes[d], lengths[l], widths[w]);
                EXPECT(columns_are_right(&m));
                EXPECT(last_row_is_right(&m));
                free(m.numbers);
                guarded_free(m.memory);
            }
}

int main(void) {
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        test_every_shape();
    }
    return 0;
}
