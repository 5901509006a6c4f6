/* Narrowing, and products with narrow weights against a plain loop over the widened ones, on every
 * instruction set that runs here. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/threads.h"
#include "guarded.h"
#include "kernels/gemm.h"

static int failures;

static void check(bool holds, const char *what, const tl_strips *strips, int64_t m) {
    if (holds) return;
    failures++;
    printf("%s%s: %s, for %d x %d x %d in packing %d\n", tl_isa_name(tl_active_isa),
           tl_uses_dot_products ? " with dot products" : "", what, (int)m, (int)strips->n,
           (int)strips->k, strips->packing);
}

/* `columns` is n by k. */
static void narrow_all(const tl_strips *strips, const float *columns, char *to) {
    int64_t count = tl_round_up(strips->k, TL_GROUP_DEPTH) * TL_STRIP_WIDTH;
    guarded_floats floats = guarded_random_floats(count);
    for (int64_t strip = 0; strip < tl_strip_count(strips->n); strip++) {
        for (int64_t i = 0; i < count; i++) {
            int64_t k = i / TL_STRIP_WIDTH, j = strip * TL_STRIP_WIDTH + i % TL_STRIP_WIDTH;
            floats.data[i] = k < strips->k && j < strips->n ? columns[j * strips->k + k] : 0;
        }
        tl_narrowing outcome =
            tl_strip_coder()->narrow(to + strip * tl_strip_bytes(strips->packing, strips->k),
                                     strips->packing, floats.data, strips->k);
        check(outcome <= TL_NARROWED_ROUGHLY, "refused", strips, 0);
    }
    guarded_free(floats);
}

/* Replaces the columns with what they were narrowed to. Each stays within a step of itself. */
static void widen_all(const tl_strips *strips, float *columns) {
    static const double steps[] = {0, 0x1p-11, 0x1p-8, 0.5 / 126, 2.0 / 15};
    guarded_floats column = guarded_random_floats(strips->k);
    for (float *old = columns; old < columns + strips->n * strips->k; old += strips->k) {
        tl_strip_coder()->widen_column(column.data, strips, (old - columns) / strips->k);
        double peak = 0, error = 0;
        for (int64_t k = 0; k < strips->k; k++) {
            peak = fmax(peak, fabsf(old[k]));
            error = fmax(error, fabsf(old[k] - column.data[k]));
        }
        check(error <= peak * steps[strips->packing] + 0x1p-25, "a weight is far off", strips, 0);
        memcpy(old, column.data, (size_t)strips->k * sizeof(float));
    }
    guarded_free(column);
}

/* With `is_extreme`, every integer product is as large as can be. */
static void check_product(tl_packing packing, int64_t m, int64_t n, int64_t k, bool is_extreme) {
    int64_t bytes = tl_strip_count(n) * tl_strip_bytes(packing, k);
    guarded_floats a = guarded_random_floats((m - 1) * (k + 3) + k);
    guarded_floats b = guarded_random_floats(n * k), bias = guarded_random_floats(n);
    guarded_floats before = guarded_random_floats(m * n), c = guarded_random_floats(m * n);
    guarded_floats packed = guarded_random_floats(bytes / 4),
                   again = guarded_random_floats(bytes / 4);
    for (int64_t i = 0; i < n * k; i++)
        b.data[i] = is_extreme ? 1 : b.data[i] / (float)(1 + i / 32 % 5);
    /* Rounding to 8 bits leaves these as they are, so the sums can be checked closely. */
    for (int64_t i = 0; i < m; i++)
        for (int64_t p = 0; p < k; p++) {
            float *x = &a.data[i * (k + 3) + p];
            *x = is_extreme || p % TL_GROUP_DEPTH == 0 ? -1 : roundf(*x * 127) / 127;
            *x /= (float)(1 + (i + p / TL_GROUP_DEPTH) % 3);
        }
    tl_strips strips = {(const char *)packed.data, packing, k, n};
    narrow_all(&strips, b.data, (char *)packed.data);
    tl_isa isa = tl_active_isa;
    tl_active_isa = TL_ISA_baseline;
    narrow_all(&strips, b.data, (char *)again.data);
    tl_active_isa = isa;
    check(memcmp((char *)packed.data, (char *)again.data, (size_t)bytes) == 0,
          "the baseline gives other bytes", &strips, m);
    widen_all(&strips, b.data);

    memcpy(c.data, before.data, (size_t)(m * n) * sizeof(float));
    tl_gemm gemm = {m, n, k, a.data, k + 3, packed.data, packing, .c = c.data, .c_stride = n};
    bool is_plain = (m + n + k) % 2;
    if (!is_plain)
        gemm.epilogue = (tl_epilogue){bias.data, c.data, n, {.kind = TL_ACTIVATION_TANH}};
    gemm.backwards = m % 2;
    tl_gemm_parallel(&gemm);
    bool is_right = true;
    for (int64_t at = 0; at < m * n; at++) {
        double sum = is_plain ? 0 : bias.data[at % n] + before.data[at], size = 1;
        for (int64_t p = 0; p < k; p++) {
            sum += (double)a.data[at / n * (k + 3) + p] * b.data[at % n * k + p];
            size += fabsf(b.data[at % n * k + p]);
        }
        double tolerance = size * (packing == TL_PACKED_INT8 ? 0x1p-16 : 0x1p-20);
        is_right &= fabs(c.data[at] - (is_plain ? sum : tanh(sum))) <= tolerance;
    }
    check(is_right, "a wrong product", &strips, m);

    a.data[k - 1] = NAN;
    tl_gemm_parallel(&gemm);
    check(isnan(c.data[0]) && isnan(c.data[n - 1]) && (m == 1 || !isnan(c.data[n])),
          "NaN does not keep to its row", &strips, m);
    const guarded_floats all[] = {a, b, bias, before, c, packed, again};
    for (size_t i = 0; i < TL_COUNT_OF(all); i++) guarded_free(all[i]);
}

static void check_outcome(tl_packing packing, float weight, tl_narrowing expected) {
    _Alignas(64) float floats[TL_GROUP_DEPTH * TL_STRIP_WIDTH] = {[29] = weight};
    _Alignas(64) char strip[1024];
    tl_strips strips = {strip, packing, 2, TL_STRIP_WIDTH};
    check(tl_strip_coder()->narrow(strip, packing, floats, 2) == expected, "a wrong outcome",
          &strips, 0);
    if (packing != TL_PACKED_FLOAT16 || !isinf(weight)) return;
    tl_strip_coder()->widen_column(floats, &strips, 13);
    check(floats[1] == weight, "infinity is lost", &strips, 0);
}

static void check_all(void) {
    /* Each height of tile, ragged edges, and past each limit of blocking and of threads. */
    static const int64_t sizes[][3] = {{1, 1, 1},    {1, 70, 37},   {2, 16, 32},   {3, 33, 7},
                                       {7, 15, 100}, {1, 530, 150}, {5, 40, 1300}, {130, 50, 70},
                                       {9, 600, 64}, {1, 3, 25000}};
    for (tl_packing packing = TL_PACKED_FLOAT16; packing <= TL_PACKED_INT4; packing++) {
        for (size_t i = 0; i < TL_COUNT_OF(sizes); i++)
            check_product(packing, sizes[i][0], sizes[i][1], sizes[i][2], false);
        check_product(packing, 1, 20, 64, true);
        check_product(packing, 5, 20, 64, true);
        check_outcome(packing, -INFINITY, TL_NOT_FINITE);
        check_outcome(packing, NAN, TL_NOT_FINITE);
        check_outcome(packing, 3.4e38F, TL_TOO_LARGE_TO_NARROW);
        check_outcome(packing, 1e-42F, TL_NARROWED_ROUGHLY);
    }
    check_outcome(TL_PACKED_FLOAT16, 65519, TL_NARROWED_ROUGHLY);
    check_outcome(TL_PACKED_FLOAT16, -65520, TL_TOO_LARGE_TO_NARROW);
    check_outcome(TL_PACKED_FLOAT16, 0x1p-24F, TL_NARROWED_EXACTLY);
    check_outcome(TL_PACKED_BFLOAT16, 0x1.02p100F, TL_NARROWED_EXACTLY);
}

int main(void) {
    tl_set_thread_count(3);
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        for (int dots = 0; dots <= tl_isa_has_dot_products((tl_isa)isa); dots++) {
            tl_uses_dot_products = dots;
            check_all();
        }
    }
    return failures != 0;
}
