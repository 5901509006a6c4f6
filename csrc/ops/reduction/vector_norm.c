/* Vector norms of any order, and what is built directly on them. */
#include <math.h>

#include "kernels/apply.h"
#include "kernels/move.h"
#include "ops/reduction/reduce.h"
#include "ops/shorthands.h"

/* The parameter is the order. A partial holds in `real` the sum of the magnitudes' powers, or for
 * an infinite order the largest or smallest magnitude. */

static double combine(double order, double a, double b) {
    if (!isinf(order)) return a + b;
    return isnan(b) || (order > 0 ? b > a : b < a) ? b : a;
}

static double power_of(double order, double magnitude) {
    if (order == 2) return magnitude * magnitude;
    if (order == 1 || isinf(order)) return magnitude;
    return order == 0 ? magnitude != 0 : pow(magnitude, order);
}

static void fold_powers(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    const double *x = elements;
    bool is_complex = reduction->request.reducer->reads == TL_COMPLEX128;
    double order = reduction->request.parameter, total = order == -INFINITY ? INFINITY : 0;
    for (int64_t i = 0; i < partial->count; i++) {
        double magnitude = is_complex ? hypot(x[2 * i], x[2 * i + 1]) : fabs(x[i]);
        total = combine(order, total, power_of(order, magnitude));
    }
    partial->real = total;
}

/* For a finite order other than 0. */
static tl_term term_of(const tl_reduction *reduction) {
    double order = reduction->request.parameter;
    return order == 2 ? TL_TERM_SQUARE : order == 1 ? TL_TERM_MAGNITUDE : TL_TERM_POWER;
}

static void fold_terms(const tl_reduction *reduction, const void *elements, tl_partial *partial) {
    partial->real = tl_sum_terms(term_of(reduction), reduction->reads, elements, partial->count,
                                 reduction->request.parameter);
}

static void merge(const tl_reduction *reduction, tl_partial *partial, const tl_partial *next) {
    partial->real = combine(reduction->request.parameter, partial->real, next->real);
}

static double root_of(double order, double total) {
    if (order == 2) return sqrt(total);
    return order == 0 || order == 1 || isinf(order) ? total : pow(total, 1 / order);
}

static void finish(const tl_reduction *reduction, const tl_partial *partial, tl_line_results to) {
    tl_store_real(reduction->request.dtypes[0], to.first,
                  root_of(reduction->request.parameter, partial->real));
}

static void store_roots(const tl_reduction *reduction, double *sums, int64_t count,
                        tl_line_results to) {
    double order = reduction->request.parameter;
    if (order == 2) tl_apply_in_place(TL_SQRT, sums, count);
    else
        for (int64_t i = 0; i < count; i++) sums[i] = root_of(order, sums[i]);
    tl_caster()->run(to.first, reduction->request.dtypes[0], sums, TL_FLOAT64, count);
}

static void column_norms(const tl_reduction *reduction, const tl_column_block *block,
                         tl_line_results to) {
    double sums[TL_MAX_COLUMNS];
    tl_sum_column_terms(term_of(reduction), reduction->reads, block, reduction->request.parameter,
                        sums);
    store_roots(reduction, sums, block->width, to);
}

static void row_norms(const tl_reduction *reduction, const tl_row_block *block,
                      tl_line_results to) {
    double sums[TL_MAX_COLUMNS];
    tl_rows()->sums(term_of(reduction), block, sums);
    store_roots(reduction, sums, block->count, to);
}

static const tl_reducer FLOAT_TERMS = {TL_FLOAT32, fold_terms,   merge,
                                       finish,     column_norms, row_norms};
static const tl_reducer DOUBLE_TERMS = {TL_FLOAT64, fold_terms, merge, finish,
                                        .columns = column_norms};
static const tl_reducer REAL_NORM = {TL_FLOAT64, fold_powers, merge, .finish = finish};
static const tl_reducer COMPLEX_NORM = {TL_COMPLEX128, fold_powers, merge, .finish = finish};

static const tl_reducer *choose_reducer(tl_dtype dtype, double order) {
    if (tl_dtype_is_complex(dtype)) return &COMPLEX_NORM;
    if (order == 0 || !isfinite(order)) return &REAL_NORM;
    return dtype != TL_FLOAT64 && (order == 1 || order == 2) ? &FLOAT_TERMS : &DOUBLE_TERMS;
}

/* A row's variant. The schema is (self, order[, dim, keepdim][, dtype]). */
enum { HAS_DTYPE = 1 };

static tl_status plan_norm(tl_call *call) {
    tl_dtype input = tl_arg_layout(call, 0)->dtype, dtype = input;

    if (call->op->variant & HAS_DTYPE)
        TL_TRY(tl_arg_dtype(call, call->arg_count - 1, input, &dtype));
    TL_REQUIRE(call, tl_dtype_is_inexact(dtype) && tl_dtype_is_inexact(input),
               "expected a floating point or complex dtype, got %s", tl_dtype_name(input));
    TL_REQUIRE(call, call->args[1].tag != TL_TAG_COMPLEX, "expected a real order");
    TL_REQUIRE(call,
               dtype == input || (tl_dtype_is_complex(dtype) == tl_dtype_is_complex(input) &&
                                  tl_dtype_size(dtype) > tl_dtype_size(input)),
               "dtype %s cannot hold the input's %s", tl_dtype_name(dtype), tl_dtype_name(input));
    double order = tl_arg_float_or(call, 1, 2);
    tl_reduction_request request = {.reducer = choose_reducer(dtype, order),
                                    .cast = dtype,
                                    .dtypes = {tl_dtype_real(dtype)},
                                    .parameter = order};
    TL_TRY(tl_arg_reduced_dims(call, call->arg_count > 3 ? 2 : 0, &request));
    if (order < 0 || order == INFINITY) TL_TRY(tl_check_lines_not_empty(call, request.dims));
    return tl_plan_reduction(call, &request);
}

static tl_status run_frobenius_norm(tl_call *call) {
    TL_REQUIRE(call, tl_arg_list(call, 1)->count <= 2, "expected at most 2 dims");
    return tl_return(call, TL_DO(call, "norm.ScalarOpt_dim", call->args[0], tl_int(2),
                                 call->args[1], call->args[2]));
}

static tl_status run_dist(tl_call *call) {
    tl_value difference = TL_DO(call, "sub.Tensor", call->args[0], call->args[1]);
    return tl_return(call, TL_DO(call, "norm.Scalar", difference, call->args[2]));
}

/* The norms of the slices along `dim`, with the other dims kept. */
static tl_value slice_norms(tl_call *call, tl_value self, tl_value order, int dim) {
    int64_t others[TL_MAX_RANK], count = 0;
    for (int d = 0; d < self.tensor->layout.rank; d++)
        if (d != dim) others[count++] = d;
    if (count == 0)
        return TL_DO(call, "linalg_vector_norm", tl_unsqueezed(call, self, 1), order,
                     TL_INTS(call, 1));
    return TL_DO(call, "linalg_vector_norm", self, order, tl_make_ints(call, others, count),
                 tl_bool(true));
}

static tl_status run_renorm(tl_call *call) {
    tl_value self = call->args[0], limit = call->args[3];
    int dim;
    TL_REQUIRE(call, call->args[1].tag != TL_TAG_COMPLEX && tl_arg_float(call, 1) > 0,
               "expected a positive p");
    TL_REQUIRE(call, limit.tag != TL_TAG_COMPLEX && tl_arg_float(call, 3) >= 0,
               "expected maxnorm to be at least 0");
    TL_REQUIRE(call, self.tensor->layout.rank > 1, "input needs at least 2 dimensions");
    TL_TRY(tl_arg_dim(call, 2, self.tensor->layout.rank, &dim));
    tl_value norms = slice_norms(call, self, call->args[1], dim);
    tl_value shrink =
        TL_DO(call, "mul.Scalar",
              TL_DO(call, "reciprocal", TL_DO(call, "add.Scalar", norms, tl_float(1e-7))), limit);
    tl_value factors =
        TL_DO(call, "where.ScalarOther", TL_DO(call, "gt.Scalar", norms, limit), shrink, tl_int(1));
    return tl_return(call, TL_DO(call, "contiguous", TL_DO(call, "mul.Tensor", self, factors)));
}

static tl_value norm_except(tl_call *call, tl_value self, tl_value order, int64_t dim) {
    int wrapped = 0;
    if (dim == -1) return TL_DO(call, "norm.Scalar", self, order);
    if (call->status == TL_OK)
        call->status = tl_wrap_dim(dim, self.tensor->layout.rank, &wrapped, call->err);
    return slice_norms(call, self, order, wrapped);
}

static tl_status run_norm_except_dim(tl_call *call) {
    return tl_return(call, norm_except(call, call->args[0], call->args[1], tl_arg_int(call, 2)));
}

static tl_status run_weight_norm(tl_call *call) {
    tl_value direction = TL_DO(call, "contiguous", call->args[0]);
    tl_value norms = norm_except(call, direction, tl_int(2), tl_arg_int(call, 2));
    TL_TRY(call->status);
    const tl_layout *shape = &norms.tensor->layout;
    if (tl_numel(tl_arg_layout(call, 1)) != tl_numel(shape) ||
        tl_arg_layout(call, 1)->dtype != shape->dtype)
        return tl_refuse(call, "magnitudes that do not match the norms in count and dtype");
    /* Along the first and the last dim, PyTorch ignores the shape of the magnitudes. */
    bool at_edge = tl_arg_int(call, 2) == 0 || tl_arg_int(call, 2) == shape->rank - 1;
    tl_value magnitudes = at_edge && shape->rank
                              ? tl_reshaped(call, call->args[1], shape->sizes, shape->rank)
                              : call->args[1];
    return tl_return(call, tl_times(call, direction, tl_over(call, magnitudes, norms)));
}

#define NORM(schema, form)                                                                         \
    {                                                                                              \
        TL_PLANNED("aten::" schema " -> Tensor", TL_PURE, plan_norm, tl_run_reduction),            \
            .variant = (form)                                                                      \
    }

static const tl_op rows[] = {
    NORM("norm.Scalar(Tensor self, Scalar p=2)", 0),
    NORM("norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype)", HAS_DTYPE),
    NORM("norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False)", 0),
    NORM(
        "norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType dtype)",
        HAS_DTYPE),
    NORM(
        "linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None)",
        HAS_DTYPE),
    {TL_DIRECT("aten::frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
               TL_PURE, run_frobenius_norm)},
    {TL_DIRECT("aten::dist(Tensor self, Tensor other, Scalar p=2) -> Tensor", TL_PURE, run_dist)},
    {TL_DIRECT("aten::renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", TL_PURE,
               run_renorm)},
    {TL_DIRECT("aten::norm_except_dim(Tensor v, int pow=2, int dim=0) -> Tensor", TL_PURE,
               run_norm_except_dim)},
    {TL_DIRECT("aten::_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor", TL_PURE,
               run_weight_norm)},
};
TL_OPERATORS(vector_norm, rows);
