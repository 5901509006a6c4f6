/* Variances and standard deviations, with or without the mean. */
#include <math.h>

#include "ops/reduction/reduce.h"

/* A row's variant and the reduction's mode. The parameter is the correction. */
enum { ROOT = 1 };

/* A partial holds the mean in `real` and `imag`, and the squared deviations from it in `extra`. */

static void float_moments(const tl_reduction *reduction, const void *elements,
                          tl_partial *partial) {
    (void)reduction;
    tl_moments moments = tl_rows()->moments(elements, partial->count);
    partial->real = moments.mean;
    partial->extra = moments.squares;
}

static void double_moments(const tl_reduction *reduction, const void *elements,
                           tl_partial *partial) {
    int64_t parts = reduction->request.reducer->reads == TL_COMPLEX128 ? 2 : 1;
    for (int64_t part = 0; part < parts; part++) {
        const double *x = (const double *)elements + part;
        /* Measured from the first element, a constant line has no deviation at all. */
        double origin = isfinite(x[0]) ? x[0] : 0, offset = 0, squares = 0;
        for (int64_t i = 0; i < partial->count; i++) offset += x[i * parts] - origin;
        double mean = origin + offset / (double)partial->count;
        for (int64_t i = 0; i < partial->count; i++)
            squares += (x[i * parts] - mean) * (x[i * parts] - mean);
        *(part ? &partial->imag : &partial->real) = mean;
        partial->extra += squares;
    }
}

/* The pairwise update of Chan, Golub and LeVeque. */
static void merge(const tl_reduction *reduction, tl_partial *partial, const tl_partial *next) {
    (void)reduction;
    double share = (double)next->count / (double)(partial->count + next->count);
    double real = next->real - partial->real, imag = next->imag - partial->imag;
    partial->extra += next->extra + (real * real + imag * imag) * share * (double)partial->count;
    partial->real += real * share;
    partial->imag += imag * share;
}

static void finish(const tl_reduction *reduction, const tl_partial *partial, tl_line_results to) {
    const tl_reduction_request *request = &reduction->request;
    double freedom = (double)partial->count - request->parameter;
    double variance = partial->count ? partial->extra / TL_MAX(0, freedom) : NAN;
    tl_store_real(request->dtypes[0], to.first, request->mode & ROOT ? sqrt(variance) : variance);
    if (reduction->result_count == 2)
        tl_store_complex(request->dtypes[1], to.second, partial->count ? partial->real : NAN,
                         partial->imag);
}

static void column_moments(const tl_reduction *reduction, const tl_column_block *block,
                           tl_line_results to) {
    tl_moments moments[TL_MAX_COLUMNS];
    tl_columns()->moments(block, moments);
    for (int64_t c = 0; c < block->width; c++) {
        tl_partial partial = {
            .count = block->length, .real = moments[c].mean, .extra = moments[c].squares};
        finish(reduction, &partial, to);
        to.first += tl_dtype_size(reduction->request.dtypes[0]);
        to.second += tl_dtype_size(reduction->request.dtypes[1]);
    }
}

static const tl_reducer FLOAT_MOMENTS = {TL_FLOAT32, float_moments, merge, finish,
                                         .columns = column_moments};
static const tl_reducer DOUBLE_MOMENTS = {TL_FLOAT64, double_moments, merge, .finish = finish};
static const tl_reducer COMPLEX_MOMENTS = {TL_COMPLEX128, double_moments, merge, .finish = finish};

/* The schema is (self, unbiased) or (self, dim, unbiased or correction, keepdim). */
static tl_status plan_variance(tl_call *call) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    TL_REQUIRE(call, tl_dtype_is_inexact(dtype),
               "expected a floating point or complex dtype, got %s", tl_dtype_name(dtype));
    bool has_dim = call->arg_count > 2;
    tl_reduction_request request = {.reducer =
                                        dtype == TL_FLOAT64 ? &DOUBLE_MOMENTS : &FLOAT_MOMENTS,
                                    .cast = dtype,
                                    .dtypes = {tl_dtype_real(dtype), dtype},
                                    .mode = call->op->variant,
                                    .parameter = tl_arg_float_or(call, has_dim ? 2 : 1, 1)};
    if (tl_dtype_is_complex(dtype)) request.reducer = &COMPLEX_MOMENTS;
    TL_TRY(tl_arg_reduced_dims(call, has_dim, &request));
    request.keepdim = has_dim && tl_arg_bool(call, 3);
    return tl_plan_reduction(call, &request);
}

#define FORM(schema, mode)                                                                         \
    { TL_PLANNED("aten::" schema, TL_PURE, plan_variance, tl_run_reduction), .variant = (mode) }
#define FORMS(name, results, mode)                                                                                    \
    FORM(name "(Tensor self, bool unbiased=True) -> " results, mode),                                                 \
        FORM(name                                                                                                     \
             ".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> " results,                    \
             mode),                                                                                                   \
        FORM(                                                                                                         \
            name                                                                                                      \
            ".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> " results, \
            mode)

static const tl_op rows[] = {
    FORMS("var", "Tensor", 0),
    FORMS("std", "Tensor", ROOT),
    FORMS("var_mean", "(Tensor, Tensor)", 0),
    FORMS("std_mean", "(Tensor, Tensor)", ROOT),
};
TL_OPERATORS(variance, rows);
