/* Distances, similarities and covariances between sets of vectors. */
#include "base/threads.h"
#include "kernels/folds.h"
#include "ops/shorthands.h"
#include "values/promotion.h"

static tl_value last_dim_norms(tl_call *call, tl_value x, tl_value order, bool keepdim) {
    return TL_DO(call, "norm.ScalarOpt_dim", x, order, TL_INTS(call, -1), tl_bool(keepdim));
}

static tl_status run_pairwise_distance(tl_call *call) {
    tl_value difference =
        tl_plus(call, tl_minus(call, call->args[0], call->args[1]), call->args[3]);
    return tl_return(call, last_dim_norms(call, difference, call->args[2], tl_arg_bool(call, 4)));
}

static tl_status run_cosine_similarity(tl_call *call) {
    tl_dtype dtype = tl_result_dtype(call->args, 2);
    TL_REQUIRE(call, tl_dtype_exists(dtype) && tl_dtype_is_float(dtype),
               "expected a floating point common dtype");
    TL_REQUIRE(call, tl_arg_float(call, 3) >= 0, "eps must be non-negative");
    tl_value dims = TL_INTS(call, tl_arg_int(call, 2)), units[2];
    tl_value both = TL_DO(call, "broadcast_tensors", tl_make_list(call, call->args, 2));
    for (int i = 0; i < 2; i++) {
        tl_value x = tl_item(call, both, i);
        if (!tl_dtype_is_float(x.tensor->layout.dtype)) x = tl_cast(call, x, dtype);
        tl_value lengths = TL_DO(call, "linalg_vector_norm", x, tl_int(2), dims, tl_bool(true));
        units[i] = tl_over(call, x, TL_DO(call, "clamp_min", lengths, call->args[3]));
    }
    return tl_return(call,
                     TL_DO(call, "sum.dim_IntList", tl_times(call, units[0], units[1]), dims));
}

static tl_value squared_lengths(tl_call *call, tl_value x) {
    return TL_DO(call, "sum.dim_IntList", tl_times(call, x, x), TL_INTS(call, -1), tl_bool(true));
}

/* |a|^2 - 2 a.b + |b|^2: fast, and inexact for points that nearly coincide. */
static tl_value distances_by_product(tl_call *call, tl_value a, tl_value b) {
    tl_value squares = TL_DO(call, "matmul", tl_times(call, a, tl_int(-2)), tl_transposed(call, b));
    TL_DO(call, "add_.Tensor", squares, squared_lengths(call, a));
    TL_DO(call, "add_.Tensor", squares, tl_transposed(call, squared_lengths(call, b)));
    return TL_DO(call, "contiguous",
                 TL_DO(call, "sqrt_", TL_DO(call, "clamp_min_", squares, tl_int(0))));
}

static tl_status check_points(tl_call *call, const tl_layout *points, double order) {
    TL_REQUIRE(call,
               points->rank >= 2 && (points->dtype == TL_FLOAT32 || points->dtype == TL_FLOAT64),
               "expected float32 or float64 tensors with at least 2 dimensions");
    TL_REQUIRE(call, order >= 0, "only non-negative p values are supported");
    return TL_OK;
}

/* Points with no coordinates are 0 apart in every norm, though the infinite one has no identity. */
static tl_value lengths_of(tl_call *call, tl_value differences, int64_t width, tl_value order) {
    return last_dim_norms(call, differences, width ? order : tl_int(1), false);
}

static tl_status run_cdist(tl_call *call) {
    enum {
        PRODUCT_IF_LARGE,
        ALWAYS_PRODUCT,
        NEVER_PRODUCT,
        LARGE = 25,
        DIFFERENCES_AT_ONCE = 1 << 16
    };
    const tl_layout *a = tl_arg_layout(call, 0), *b = tl_arg_layout(call, 1);
    int64_t mode = tl_arg_int_or(call, 3, PRODUCT_IF_LARGE);
    TL_TRY(check_points(call, a, tl_arg_float(call, 2)));
    TL_TRY(check_points(call, b, tl_arg_float(call, 2)));
    int64_t width = a->sizes[a->rank - 1], rows = a->sizes[a->rank - 2],
            columns = b->sizes[b->rank - 2];
    TL_REQUIRE(call, a->dtype == b->dtype && width == b->sizes[b->rank - 1],
               "X1 and X2 must have the same dtype and number of columns");
    TL_REQUIRE(call, mode >= PRODUCT_IF_LARGE && mode <= NEVER_PRODUCT, "possible modes: 0, 1, 2");
    if (tl_arg_float(call, 2) == 2 &&
        (mode == ALWAYS_PRODUCT || (mode == PRODUCT_IF_LARGE && TL_MAX(rows, columns) > LARGE)))
        return tl_return(call, distances_by_product(call, call->args[0], call->args[1]));
    tl_layout shape = *a, other = *b;
    shape.sizes[a->rank - 1] = other.sizes[b->rank - 2] = 1;
    other.sizes[b->rank - 1] = columns;
    TL_TRY(tl_broadcast_shape(&shape, &other, call->err));
    tl_value result = tl_blank(call, a->dtype, shape.rank, shape.sizes);
    if (call->status != TL_OK || tl_numel(&shape) == 0) return tl_return(call, result);
    tl_value left = tl_unsqueezed(call, call->args[0], -2),
             right = tl_unsqueezed(call, call->args[1], -3);
    int64_t step = TL_MAX(1, DIFFERENCES_AT_ONCE / (tl_numel(&shape) / rows) / TL_MAX(width, 1));
    size_t mark = tl_mark(call);
    for (int64_t row = 0; row < rows && call->status == TL_OK; row += step) {
        tl_value differences =
            tl_minus(call, tl_slice_along(call, left, -3, row, row + step), right);
        TL_DO(call, "copy_", tl_slice_along(call, result, -2, row, row + step),
              lengths_of(call, differences, width, call->args[2]));
        tl_release_to_mark(call, mark);
    }
    return tl_return(call, result);
}

typedef struct pairs_job {
    const tl_tensor *points, *distances; /* contiguous */
    int64_t count, width;
    bool euclidean;
} pairs_job;

static void measure_from(const pairs_job *job, int64_t i) {
    tl_dtype dtype = job->points->layout.dtype;
    int64_t size = tl_dtype_size(dtype);
    const void *point = job->points->data + i * job->width * size;
    tl_row_block later = {(const char *)point + job->width * size, job->width, job->width,
                          job->count - 1 - i};
    void *out = job->distances->data + (i * job->count - i * (i + 1) / 2) * size;
    if (dtype == TL_FLOAT32) tl_rows()->distances(job->euclidean, point, &later, out);
    else tl_fold()->distances(job->euclidean, point, &later, out);
}

/* An item is a point from each end, so that all are the same work. */
static void measure_pairs(void *context, int64_t begin, int64_t end) {
    const pairs_job *job = context;
    for (int64_t i = begin; i < end; i++) {
        measure_from(job, i);
        if (job->count - 1 - i != i) measure_from(job, job->count - 1 - i);
    }
}

static tl_status run_pdist(tl_call *call) {
    tl_value points = call->args[0];
    const tl_layout *layout = &points.tensor->layout;
    TL_TRY(check_points(call, layout, tl_arg_float(call, 1)));
    int64_t count = layout->sizes[0], pairs;
    TL_REQUIRE(call, layout->rank == 2 && tl_checked_mul(count, count - 1, &pairs),
               "expected a matrix with not too many rows");
    tl_value result = tl_blank(call, layout->dtype, 1, (int64_t[]){pairs / 2});
    double order = tl_arg_float(call, 1);
    if (call->status == TL_OK && tl_numel(layout) > 0 && (order == 1 || order == 2)) {
        enum { GRAIN = 1 << 16 };
        pairs_job job = {NULL, result.tensor, count, layout->sizes[1], order == 2};
        TL_TRY(tl_contiguous_as(call, points.tensor, layout->dtype, &job.points));
        tl_stoppable_for(tl_ceil_div(count, 2), tl_ceil_div(GRAIN, tl_numel(layout)), measure_pairs,
                         &job);
        return tl_return(call, result);
    }
    size_t mark = tl_mark(call);
    for (int64_t i = 1, at = 0; i < count && call->status == TL_OK; at += count - i, i++) {
        tl_value differences = tl_minus(call, tl_slice_along(call, points, 0, i, count),
                                        tl_slice_along(call, points, 0, i - 1, i));
        TL_DO(call, "copy_", tl_slice_along(call, result, 0, at, at + count - i),
              lengths_of(call, differences, layout->sizes[1], call->args[1]));
        tl_release_to_mark(call, mark);
    }
    return tl_return(call, result);
}

/* The product of the frequency weights and the reliability weights; None if there are neither. */
static tl_status observation_weights(tl_call *call, int64_t count, tl_value *weights) {
    *weights = tl_none();
    for (int i = 2; i < 4; i++) {
        if (!tl_has_arg(call, i)) continue;
        const tl_layout *layout = tl_arg_layout(call, i);
        TL_REQUIRE(
            call,
            layout->rank <= 1 && tl_numel(layout) == count &&
                (i == 2 ? tl_dtype_is_integer : tl_dtype_is_float)(layout->dtype),
            "expected integer fweights and floating point aweights, one for each observation");
        TL_REQUIRE(call,
                   !tl_holds_anywhere(call, TL_DO(call, "lt.Scalar", call->args[i], tl_int(0))),
                   "weights cannot be negative");
        *weights = tl_is_none(*weights) ? call->args[i] : tl_times(call, *weights, call->args[i]);
    }
    return call->status;
}

static tl_status run_cov(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    TL_REQUIRE(call, input->rank <= 2 && input->dtype != TL_BOOL,
               "expected at most two dimensions, and not bool");
    int64_t count = input->rank ? input->sizes[input->rank - 1] : 1;
    tl_value x = input->rank == 2 ? call->args[0]
                                  : TL_DO(call, "reshape", call->args[0], TL_INTS(call, 1, count)),
             weights;
    TL_TRY(observation_weights(call, count, &weights));
    bool weighted = !tl_is_none(weights);
    tl_value total =
        weighted ? TL_DO(call, "sum", weights)
                 : TL_DO(call, "fill_.Scalar", tl_blank(call, TL_INT64, 0, NULL), tl_int(count));
    TL_REQUIRE(call,
               !weighted || !tl_holds_anywhere(call, TL_DO(call, "eq.Scalar", total, tl_int(0))),
               "weights sum to zero, can't be normalized");
    tl_value sums = TL_DO(call, "sum.dim_IntList", weighted ? tl_times(call, x, weights) : x,
                          TL_INTS(call, 1), tl_bool(true));
    tl_value lost = call->args[1];
    if (tl_has_arg(call, 3) && lost.i != 0)
        lost = tl_over(
            call, tl_times(call, TL_DO(call, "sum", tl_times(call, weights, call->args[3])), lost),
            total);
    /* A single observation has no freedom and no deviation, whatever rounding makes of its weight.
     */
    if (count == 1 && !tl_has_arg(call, 2) && tl_arg_int(call, 1) == 1) lost = total;
    tl_value freedom = TL_DO(call, "clamp_min", tl_minus(call, total, lost), tl_int(0));
    x = tl_minus(call, x,
                 count == 1 && tl_dtype_is_inexact(input->dtype) ? x : tl_over(call, sums, total));
    tl_value products =
        TL_DO(call, "mm", x,
              tl_conjugated(call, tl_transposed(call, weighted ? tl_times(call, x, weights) : x)));
    return tl_return(call, TL_DO(call, "squeeze", tl_over(call, products, freedom)));
}

static tl_status run_corrcoef(tl_call *call) {
    tl_value covariance = TL_DO(call, "cov", call->args[0]);
    if (covariance.tensor->layout.rank == 0)
        return tl_return(call, tl_over(call, covariance, covariance));
    tl_value deviations =
        TL_DO(call, "sqrt", TL_DO(call, "real", TL_DO(call, "diagonal", covariance)));
    tl_value result =
        tl_over(call, tl_over(call, covariance, tl_unsqueezed(call, deviations, 1)), deviations);
    TL_DO(call, "clamp_",
          tl_dtype_is_complex(result.tensor->layout.dtype) ? TL_DO(call, "view_as_real", result)
                                                           : result,
          tl_int(-1), tl_int(1));
    return tl_return(call, result);
}

#define ROW(schema, flags, run)                                                                    \
    { TL_DIRECT("aten::" schema " -> Tensor", flags, run) }

static const tl_op rows[] = {
    ROW("pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=1e-06, bool keepdim=False)",
        TL_PURE, run_pairwise_distance),
    ROW("cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08)", TL_PURE,
        run_cosine_similarity),
    ROW("cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None)", TL_PURE, run_cdist),
    ROW("_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode)", TL_PURE, run_cdist),
    ROW("pdist(Tensor self, float p=2.)", TL_PURE, run_pdist),
    ROW("cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None)",
        TL_DATA_DEPENDENT, run_cov),
    ROW("corrcoef(Tensor self)", TL_DATA_DEPENDENT, run_corrcoef),
};
TL_OPERATORS(distances, rows);
