/* log(sum(exp(x))), without overflow. */
#include <complex.h>
#include <math.h>

#include "kernels/folds.h"
#include "kernels/move.h"
#include "ops/reduction/reduce.h"

/* A partial holds the largest element in `extra`, and in `real` the sum of exp(x - largest). That
 * sum means nothing if the largest element is not finite: the element is then the answer. */

static void fold_floats(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    (void)reduction;
    float peak = tl_rows()->extreme(elements, partial->count, false);
    partial->extra = peak;
    partial->real = tl_rows()->sum_of_exps(elements, partial->count, peak);
}

static void fold_doubles(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    (void)reduction;
    tl_folds_of(TL_FLOAT64)->extreme(elements, partial->count, false, &partial->extra, NULL);
    partial->real = tl_fold()->sum_of_exps(elements, partial->count, partial->extra, NULL);
}

/* The largest real part stands for the largest element. */
static void fold_complex(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    (void)reduction;
    const double complex *x = elements;
    double complex sum = 0;
    partial->extra = creal(x[0]);
    for (int64_t i = 1; i < partial->count; i++)
        if (creal(x[i]) > partial->extra || isnan(creal(x[i]))) partial->extra = creal(x[i]);
    for (int64_t i = 0; i < partial->count; i++) sum += cexp(x[i] - partial->extra);
    partial->real = creal(sum);
    partial->imag = cimag(sum);
}

static void merge(const tl_reduction *reduction, tl_partial *partial, const tl_partial *next) {
    (void)reduction;
    bool rises = next->extra > partial->extra || isnan(next->extra);
    tl_partial high = rises ? *next : *partial, low = rises ? *partial : *next;
    partial->extra = high.extra;
    partial->real = high.real;
    partial->imag = high.imag;
    if (!isfinite(low.extra)) return;
    double share = exp(low.extra - high.extra);
    partial->real += low.real * share;
    partial->imag += low.imag * share;
}

static void finish(const tl_reduction *reduction, const tl_partial *partial, tl_line_results to) {
    double peak = partial->extra;
    tl_store_real(reduction->request.dtypes[0], to.first,
                  isfinite(peak) ? peak + log(partial->real) : peak);
}

static void finish_complex(const tl_reduction *reduction, const tl_partial *partial,
                           tl_line_results to) {
    double complex rest = isfinite(partial->extra) ? clog(partial->real + partial->imag * I) : 0;
    tl_store_complex(reduction->request.dtypes[0], to.first, partial->extra + creal(rest),
                     cimag(rest));
}

static void fold_columns(const tl_reduction *reduction, const tl_column_block *block,
                         tl_line_results to) {
    float peaks[TL_MAX_COLUMNS];
    double sums[TL_MAX_COLUMNS];
    tl_columns()->extreme(block, false, peaks, NULL);
    tl_columns()->sums(TL_TERM_EXP, block, peaks, sums);
    for (int64_t c = 0; c < block->width; c++)
        if (isfinite(peaks[c])) peaks[c] += logf((float)sums[c]);
    tl_caster()->run(to.first, reduction->request.dtypes[0], peaks, TL_FLOAT32, block->width);
}

static const tl_reducer OF_FLOATS = {TL_FLOAT32, fold_floats, merge, finish,
                                     .columns = fold_columns};
static const tl_reducer OF_DOUBLES = {TL_FLOAT64, fold_doubles, merge, .finish = finish};
static const tl_reducer OF_COMPLEX = {TL_COMPLEX128, fold_complex, merge, .finish = finish_complex};

static tl_status plan_logsumexp(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    tl_dtype dtype = tl_dtype_is_inexact(input->dtype) ? input->dtype : TL_FLOAT32;
    tl_reduction_request request = {.reducer = tl_dtype_is_complex(dtype) ? &OF_COMPLEX
                                               : dtype == TL_FLOAT64      ? &OF_DOUBLES
                                                                          : &OF_FLOATS,
                                    .cast = dtype,
                                    .dtypes = {dtype}};
    TL_TRY(tl_arg_reduced_dims(call, 1, &request));
    TL_REQUIRE(call,
               tl_arg_list(call, 1)->count > 0 || request.keepdim || input->rank == 0 ||
                   tl_numel(input) == 0,
               "expected at least one dim to reduce");
    return tl_plan_reduction(call, &request);
}

static const tl_op rows[] = {
    {TL_PLANNED("aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor", TL_PURE,
                plan_logsumexp, tl_run_reduction)},
    {TL_PLANNED("aten::special_logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
                TL_PURE, plan_logsumexp, tl_run_reduction)},
};
TL_OPERATORS(logsumexp, rows);
