/* Sums, means, products, and counts of non-zero elements. */
#include <math.h>

#include "kernels/folds.h"
#include "kernels/move.h"
#include "ops/reduction/reduce.h"

typedef enum total_kind { SUM, NANSUM, MEAN, NANMEAN, PRODUCT, COUNT, ANY, ALL } total_kind;

/* A partial holds a total in `real` and `imag`, or in `integer`. Beside an inexact total, `integer`
 * counts the NaNs that were left out of a mean. */

static void sum_floats(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    (void)reduction;
    partial->real = tl_rows()->sum(elements, partial->count);
}

static void sum_inexact(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    double total[2] = {0, 0};
    tl_folds_of(reduction->reads)->sum(elements, partial->count, total);
    partial->real = total[0];
    partial->imag = total[1];
}

static bool skips_nan(total_kind kind) { return kind == NANSUM || kind == NANMEAN; }

static void sum_numbers(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    partial->real = tl_sum_terms(TL_TERM_NUMBER, reduction->reads, elements, partial->count, 0);
    if (reduction->request.mode == NANMEAN)
        partial->integer =
            (int64_t)tl_sum_terms(TL_TERM_IS_NAN, reduction->reads, elements, partial->count, 0);
}

static void sum_integers(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    tl_folds_of(reduction->reads)->sum(elements, partial->count, &partial->integer);
}

static void finish_sum(const tl_reduction *reduction, const tl_partial *partial,
                       tl_line_results to) {
    int mode = reduction->request.mode;
    double real = partial->real, imag = partial->imag;
    if (mode == MEAN || mode == NANMEAN) {
        real /= (double)(partial->count - partial->integer);
        imag /= (double)(partial->count - partial->integer);
    }
    tl_store_complex(reduction->request.dtypes[0], to.first, real, imag);
}

static int64_t integer_result(int mode, int64_t total, int64_t count) {
    if (mode == ANY) return total > 0;
    if (mode == ALL) return total == count;
    return mode == PRODUCT && count == 0 ? 1 : total;
}

static void finish_integer(const tl_reduction *reduction, const tl_partial *partial,
                           tl_line_results to) {
    tl_store_number(
        reduction->request.dtypes[0], to.first,
        tl_int(integer_result(reduction->request.mode, partial->integer, partial->count)));
}

static void sum_integer_columns(const tl_reduction *reduction, const tl_column_block *block,
                                tl_line_results to) {
    int64_t sums[TL_MAX_COLUMNS];
    int mode = reduction->request.mode;
    tl_folds_of(reduction->reads)->sum_columns(block, sums);
    for (int64_t c = 0; (mode == ANY || mode == ALL) && c < block->width; c++)
        sums[c] = integer_result(mode, sums[c], block->length);
    tl_caster()->run(to.first, reduction->request.dtypes[0], sums, TL_INT64, block->width);
}

static void store_sums(const tl_reduction *reduction, double *sums, int64_t count, int64_t length,
                       tl_line_results to) {
    int64_t parts = tl_dtype_is_complex(reduction->reads) ? 2 : 1;
    if (reduction->request.mode == MEAN)
        for (int64_t i = 0; i < count * parts; i++) sums[i] /= (double)length;
    tl_caster()->run(to.first, reduction->request.dtypes[0], sums,
                     tl_widest_dtype(reduction->reads), count);
}

static void sum_float_rows(const tl_reduction *reduction, const tl_row_block *block,
                           tl_line_results to) {
    double sums[TL_MAX_COLUMNS];
    tl_rows()->sums(TL_TERM_VALUE, block, sums);
    store_sums(reduction, sums, block->count, block->length, to);
}

static void sum_inexact_columns(const tl_reduction *reduction, const tl_column_block *block,
                                tl_line_results to) {
    double sums[2 * TL_MAX_COLUMNS], *nans = sums + TL_MAX_COLUMNS;
    tl_dtype dtype = reduction->reads;
    total_kind kind = (total_kind)reduction->request.mode;
    if (dtype == TL_COMPLEX128) {
        tl_folds_of(dtype)->sum_columns(block, sums);
    } else if (dtype == TL_COMPLEX64 || tl_dtype_is_half(dtype)) {
        tl_columns()->sums_of_dtype(dtype, block, sums);
    } else {
        tl_sum_column_terms(skips_nan(kind) ? TL_TERM_NUMBER : TL_TERM_VALUE, dtype, block, 0,
                            sums);
        if (kind == NANMEAN) tl_sum_column_terms(TL_TERM_IS_NAN, dtype, block, 0, nans);
        for (int64_t c = 0; kind == NANMEAN && c < block->width; c++)
            sums[c] /= (double)block->length - nans[c];
    }
    store_sums(reduction, sums, block->width, block->length, to);
}

static void multiply_partials(const tl_reduction *reduction, tl_partial *partial,
                              const tl_partial *next) {
    partial->integer = tl_wrapping_mul(partial->integer, next->integer);
    if (reduction->reads != TL_COMPLEX128) {
        partial->real *= next->real;
        return;
    }
    double real = partial->real * next->real - partial->imag * next->imag;
    partial->imag = partial->real * next->imag + partial->imag * next->real;
    partial->real = real;
}

static void multiply_complex(const tl_reduction *reduction, const void *elements,
                             tl_partial *partial) {
    const double *x = elements;
    tl_partial product = {.count = partial->count, .real = 1};
    for (int64_t i = 0; i < product.count; i++)
        multiply_partials(reduction, &product,
                          &(tl_partial){.real = x[2 * i], .imag = x[2 * i + 1]});
    *partial = product;
}

static void multiply_reals(const tl_reduction *reduction, const void *elements,
                           tl_partial *partial) {
    tl_folds_of(reduction->reads)
        ->product(elements, partial->count,
                  reduction->reads == TL_INT64 ? (void *)&partial->integer : &partial->real);
}

static void multiply_columns(const tl_reduction *reduction, const tl_column_block *block,
                             tl_line_results to) {
    union {
        double reals[TL_MAX_COLUMNS];
        int64_t integers[TL_MAX_COLUMNS];
    } products;
    tl_folds_of(reduction->reads)->product_columns(block, &products);
    tl_caster()->run(to.first, reduction->request.dtypes[0], &products,
                     tl_widest_dtype(reduction->reads), block->width);
}

static void finish_product(const tl_reduction *reduction, const tl_partial *partial,
                           tl_line_results to) {
    tl_store_complex(reduction->request.dtypes[0], to.first, partial->count ? partial->real : 1,
                     partial->imag);
}

static const tl_reducer FLOAT_SUM = {TL_FLOAT32, sum_floats,          tl_add_partials,
                                     finish_sum, sum_inexact_columns, sum_float_rows};
static const tl_reducer INEXACT_SUM = {TL_AS_CAST, sum_inexact, tl_add_partials, finish_sum,
                                       .columns = sum_inexact_columns};
static const tl_reducer INTEGER_SUM = {TL_AS_CAST, sum_integers, tl_add_partials, finish_integer,
                                       .columns = sum_integer_columns};
static const tl_reducer UNSIGNED_SUM = {TL_INT64, sum_integers, tl_add_partials,
                                        .finish = finish_integer};
static const tl_reducer FLOAT_NUMBER_SUM = {TL_FLOAT32, sum_numbers, tl_add_partials, finish_sum,
                                            .columns = sum_inexact_columns};
static const tl_reducer DOUBLE_NUMBER_SUM = {TL_FLOAT64, sum_numbers, tl_add_partials, finish_sum,
                                             .columns = sum_inexact_columns};
static const tl_reducer FLOAT_PRODUCT = {TL_FLOAT32, multiply_reals, multiply_partials,
                                         finish_product, .columns = multiply_columns};
static const tl_reducer DOUBLE_PRODUCT = {TL_FLOAT64, multiply_reals, multiply_partials,
                                          finish_product, .columns = multiply_columns};
static const tl_reducer COMPLEX_PRODUCT = {TL_COMPLEX128, multiply_complex, multiply_partials,
                                           .finish = finish_product};
static const tl_reducer INTEGER_PRODUCT = {TL_INT64, multiply_reals, multiply_partials,
                                           finish_integer, .columns = multiply_columns};

static const tl_reducer *choose_reducer(total_kind kind, tl_dtype dtype) {
    bool is_double = dtype == TL_FLOAT64;
    if (kind == PRODUCT && dtype != TL_BOOL) {
        if (tl_dtype_is_float(dtype)) return is_double ? &DOUBLE_PRODUCT : &FLOAT_PRODUCT;
        return tl_dtype_is_complex(dtype) ? &COMPLEX_PRODUCT : &INTEGER_PRODUCT;
    }
    if (!tl_dtype_is_inexact(dtype))
        return tl_dtype_is_wide_unsigned(dtype) ? &UNSIGNED_SUM : &INTEGER_SUM;
    if (skips_nan(kind) && tl_dtype_is_float(dtype))
        return is_double ? &DOUBLE_NUMBER_SUM : &FLOAT_NUMBER_SUM;
    return dtype == TL_FLOAT32 ? &FLOAT_SUM : &INEXACT_SUM;
}

/* The schema is (self, dtype) or (self, dim, keepdim, dtype). */
static tl_status plan_total(tl_call *call) {
    total_kind kind = (total_kind)call->op->variant;
    tl_dtype input = tl_arg_layout(call, 0)->dtype, dtype;
    tl_reduction_request request = {.mode = (int)kind};
    TL_TRY(tl_arg_reduced_dims(call, call->arg_count > 2 ? 1 : 0, &request));
    TL_TRY(tl_arg_dtype(call, call->arg_count - 1, tl_dtype_is_inexact(input) ? input : TL_INT64,
                        &dtype));
    if (kind == MEAN || kind == NANMEAN)
        TL_REQUIRE(call, tl_dtype_is_inexact(dtype) && (kind == MEAN || tl_dtype_is_inexact(input)),
                   "expected a floating point or complex dtype, got %s", tl_dtype_name(input));
    if (skips_nan(kind) && tl_dtype_is_complex(input)) return tl_raise_for_dtype(call, input);
    if (skips_nan(kind) && tl_dtype_is_float(input) && !tl_dtype_is_float(dtype))
        return tl_refuse(call, "leaving out NaNs on the way to %s", tl_dtype_name(dtype));
    request.dtypes[0] = dtype;
    /* Casting to int64 changes no integer, so the kernel of their own dtype can add them. */
    bool widens = !tl_dtype_is_inexact(input) && dtype == TL_INT64 && kind != PRODUCT;
    request.cast = widens ? input : dtype;
    if (kind == MEAN && tl_dtype_is_half(dtype) && input != dtype) request.cast = TL_FLOAT32;
    if (dtype == TL_BOOL) request.mode = kind == PRODUCT ? ALL : ANY;
    request.reducer = choose_reducer(kind, request.cast);
    return tl_plan_reduction(call, &request);
}

static tl_status plan_count(tl_call *call) {
    total_kind kind = (total_kind)call->op->variant;
    tl_dtype truth = tl_arg_layout(call, 0)->dtype == TL_UINT8 ? TL_UINT8 : TL_BOOL;
    tl_reduction_request request = {.reducer = &INTEGER_SUM,
                                    .cast = TL_BOOL,
                                    .dtypes = {kind == COUNT ? TL_INT64 : truth},
                                    .mode = (int)kind};
    TL_TRY(tl_arg_reduced_dims(call, 1, &request));
    /* Alone among reductions, any and all take an empty list to mean no dim. */
    if (kind != COUNT && call->arg_count > 1 && call->args[1].tag == TL_TAG_LIST &&
        tl_arg_list(call, 1)->count == 0)
        request.dims = 0;
    return tl_plan_reduction(call, &request);
}

#define TOTAL(schema, ...)                                                                         \
    {                                                                                              \
        TL_PLANNED("aten::" schema " -> Tensor", TL_PURE, plan_total, tl_run_reduction),           \
            .variant = __VA_ARGS__                                                                 \
    }
#define COUNTING(schema, kind)                                                                     \
    {                                                                                              \
        TL_PLANNED("aten::" schema " -> Tensor", TL_PURE, plan_count, tl_run_reduction),           \
            .variant = (kind)                                                                      \
    }

static const tl_op rows[] = {
    TOTAL("sum(Tensor self, *, ScalarType? dtype=None)", SUM,
          TL_FACTS(TL_REDUCED, TL_UNKNOWN_DTYPE, .traits = TL_FORGETS_DIM_ORDER)),
    TOTAL(
        "sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None)",
        SUM, TL_FACTS(TL_REDUCED, TL_UNKNOWN_DTYPE, .traits = TL_FORGETS_DIM_ORDER)),
    TOTAL("nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None)",
          NANSUM),
    TOTAL("mean(Tensor self, *, ScalarType? dtype=None)", MEAN,
          TL_FACTS(TL_REDUCED, TL_NAMED_OR_SAME_DTYPE, .role = TL_ROLE_MEAN,
                   .traits = TL_FORGETS_DIM_ORDER | TL_SUITS_IMAGES)),
    TOTAL("mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None)", MEAN,
          TL_FACTS(TL_REDUCED, TL_NAMED_OR_SAME_DTYPE, .role = TL_ROLE_MEAN,
                   .traits = TL_FORGETS_DIM_ORDER | TL_SUITS_IMAGES)),
    TOTAL("nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None)",
          NANMEAN),
    TOTAL("prod(Tensor self, *, ScalarType? dtype=None)", PRODUCT),
    TOTAL("prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None)",
          PRODUCT),
    COUNTING("count_nonzero(Tensor self, int? dim=None)", COUNT),
    COUNTING("count_nonzero.dim_IntList(Tensor self, int[] dim)", COUNT),
    COUNTING("any(Tensor self)", ANY),
    COUNTING("any.dim(Tensor self, int dim, bool keepdim=False)", ANY),
    COUNTING("any.dims(Tensor self, int[]? dim=None, bool keepdim=False)", ANY),
    COUNTING("all(Tensor self)", ALL),
    COUNTING("all.dim(Tensor self, int dim, bool keepdim=False)", ALL),
    COUNTING("all.dims(Tensor self, int[]? dim=None, bool keepdim=False)", ALL),
};
TL_OPERATORS(sums, rows);
