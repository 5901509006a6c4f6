/* The float32 product against a plain loop in double, on every instruction set that runs here. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/threads.h"
#include "guarded.h"
#include "kernels/gemm.h"

typedef enum b_form { PACKED, BY_ROWS, BY_COLUMNS, SCATTERED, B_FORM_COUNT } b_form;
typedef enum ending { PLAIN, BIAS_CLAMP, RESIDUAL_TANH, ACCUMULATE, ENDING_COUNT } ending;

static int64_t span(int64_t rows, int64_t row_stride, int64_t columns, int64_t column_stride) {
    return rows && columns ? (rows - 1) * row_stride + (columns - 1) * column_stride + 1 : 0;
}

static double expected_at(const tl_gemm *gemm, const float *residual, int64_t i, int64_t j) {
    double sum = gemm->epilogue.bias ? gemm->epilogue.bias[j] : 0;
    if (gemm->epilogue.residual) sum += residual[i * gemm->c_stride + j];
    for (int64_t p = 0; p < gemm->k; p++)
        sum += (double)gemm->a[i * gemm->a_stride + p] *
               gemm->b.data[p * gemm->b.row_stride + j * gemm->b.column_stride];
    tl_activation_kind kind = gemm->epilogue.activation.kind;
    if (kind == TL_ACTIVATION_CLAMP) return fmin(fmax(sum, -1), 2);
    return kind == TL_ACTIVATION_TANH ? tanh(sum) : sum;
}

static bool product_is_right(int64_t m, int64_t n, int64_t k, b_form form, ending end) {
    tl_gemm gemm = {.m = m, .n = n, .k = k, .a_stride = k + 3, .c_stride = n + 1};
    gemm.b.row_stride = form == BY_ROWS ? n + 2 : form == SCATTERED ? 2 * n : 1;
    gemm.b.column_stride = form == BY_ROWS ? 1 : form == SCATTERED ? 2 : k + 1;
    int64_t c_count = span(m, gemm.c_stride, n, 1);
    guarded_floats a = guarded_random_floats(span(m, gemm.a_stride, k, 1));
    guarded_floats b = guarded_random_floats(span(k, gemm.b.row_stride, n, gemm.b.column_stride));
    guarded_floats packed = guarded_random_floats(form == PACKED ? tl_packed_count(k, n) : 0);
    guarded_floats bias = guarded_random_floats(n);
    guarded_floats before = guarded_random_floats(c_count);
    guarded_floats c = guarded_random_floats(c_count);
    memcpy(c.data, before.data, (size_t)c_count * sizeof(float));
    gemm.a = a.data;
    gemm.b.data = b.data;
    gemm.c = c.data;
    if (form == PACKED) {
        tl_gemms()->pack(packed.data, &gemm.b, k, n);
        gemm.packed_b = packed.data;
    }
    bool right = true;
    const tl_epilogue epilogues[ENDING_COUNT] = {
        [BIAS_CLAMP] = {bias.data, NULL, 0, {.kind = TL_ACTIVATION_CLAMP, .low = -1, .high = 2}},
        [RESIDUAL_TANH] = {bias.data, before.data, gemm.c_stride, {.kind = TL_ACTIVATION_TANH}},
        [ACCUMULATE] = {.residual = c.data, .residual_stride = gemm.c_stride},
    };
    gemm.epilogue = epilogues[end];
    gemm.backwards = (m + n) % 2 == 1;
    tl_gemm_parallel(&gemm);

    for (int64_t at = 0; at < c_count && right; at++) {
        int64_t j = at % gemm.c_stride;
        double expected =
            j < n ? expected_at(&gemm, before.data, at / gemm.c_stride, j) : before.data[at];
        right = fabs(c.data[at] - expected) <= 1e-6 + 1e-7 * (double)k;
    }
    if (!right)
        printf("%s: wrong %d x %d x %d product, form %d, ending %d\n", tl_isa_name(tl_active_isa),
               (int)m, (int)n, (int)k, form, end);
    const guarded_floats all[] = {a, b, packed, bias, before, c};
    for (size_t i = 0; i < TL_COUNT_OF(all); i++) guarded_free(all[i]);
    return right;
}

int main(void) {
    static const int64_t widths[] = {0, 1, 3, 8, 15, 16, 33, 70};
    static const int64_t depths[] = {0, 1, 7, 37};
    /* Past each limit of blocking, and large enough for threads. */
    static const int64_t large[][3] = {{1, 530, 150},  {1, 130, 300}, {3, 40, 4200}, {7, 35, 1100},
                                       {250, 70, 530}, {300, 2, 500}, {61, 300, 50}};
    int failures = 0;
    unsigned turn = 0;
    tl_set_thread_count(3);
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        for (b_form form = 0; form < B_FORM_COUNT; form++) {
            for (int64_t m = 0; m <= 17; m += m < 9 ? 1 : 4)
                for (size_t w = 0; w < TL_COUNT_OF(widths); w++, turn++)
                    for (size_t d = 0; d < TL_COUNT_OF(depths); d++)
                        failures += !product_is_right(m, widths[w], depths[d], form,
                                                      (turn + d + m) % ENDING_COUNT);
            for (size_t i = 0; i < TL_COUNT_OF(large); i++)
                failures += !product_is_right(large[i][0], large[i][1], large[i][2], form,
                                              (form + i + isa) % ENDING_COUNT);
        }
    }
    return failures != 0;
}
