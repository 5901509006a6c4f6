/* Singular values, the eigenvalues of symmetric and Hermitian matrices, and what is read off them.
 * The sign or phase of a vector is LAPACK's choice, here as in PyTorch. */
#include <float.h>

#include "ops/linalg/lapack.h"

/* x = left * diag(values) * right. */
typedef struct spectrum {
    tl_matrices shape;
    tl_value left, values, right;
} spectrum;

typedef enum vectors { NO_VECTORS, THIN_VECTORS, FULL_VECTORS } vectors;

static tl_status decompose_singular(tl_call *call, tl_value x, vectors wanted, spectrum *out) {
    const tl_matrices *shape = &out->shape;
    TL_TRY(tl_read_matrices(call, x, &out->shape));
    x = tl_copy_matrices(call, x, shape);
    TL_TRY(tl_check_finite(call, x));
    tl_dtype real = tl_dtype_real(shape->batch.dtype);
    bool is_complex = real != shape->batch.dtype;
    int32_t inner = wanted == NO_VECTORS ? 0 : shape->diagonal;
    tl_matrices left =
        tl_resized_matrices(shape, shape->rows, wanted == FULL_VECTORS ? shape->rows : inner);
    tl_matrices right =
        tl_resized_matrices(shape, wanted == FULL_VECTORS ? shape->columns : inner, shape->columns);
    out->left = tl_identity_matrices(call, &left);
    out->right = tl_identity_matrices(call, &right);
    out->values = tl_zero_vectors(call, shape, real, shape->diagonal);
    TL_TRY(call->status);
    tl_small_matrices tiny;
    if (wanted == NO_VECTORS && !is_complex && shape->diagonal > 0 && shape->count > 0 &&
        TL_MAX(shape->rows, shape->columns) <= TL_TINY_SIDE && tl_are_small(shape, 0, x, &tiny)) {
        tiny.x = out->values.tensor->data;
        tl_run_small_matrices(TL_SMALL_SINGULAR_VALUES, &tiny);
        return TL_OK;
    }
    tl_lapack gesdd;
    TL_TRY(tl_find_lapack(call, shape->batch.dtype, "gesdd", &gesdd));
    int32_t *integers = tl_scratch(call, shape->diagonal, 8 * sizeof(int32_t));
    int64_t longer = TL_MAX(shape->rows, shape->columns);
    int64_t reals_a_value =
        wanted == NO_VECTORS ? 7 : TL_MAX(5 * (int64_t)inner + 5, 2 * (longer + inner) + 1);
    void *reals = tl_scratch(call, is_complex ? reals_a_value * shape->diagonal : 0,
                             (size_t)tl_dtype_size(real));
    if (!integers || !reals) return TL_ERR_MEMORY;
    for (int64_t i = 0; shape->diagonal > 0 && i < shape->count; i++) {
        const void *args[] = {&"NSA"[wanted],
                              &shape -> rows,
                              &shape -> columns,
                              tl_batch_item(x, shape, i),
                              &shape -> stride,
                              tl_batch_item(out->values, shape, i),
                              tl_batch_item(out->left, shape, i),
                              &left.stride,
                              tl_batch_item(out->right, shape, i),
                              &right.stride,
                              TL_WORK,
                              is_complex ? reals : integers,
                              integers};
        int32_t info = tl_call_lapack(call, &gesdd, args, (int)TL_COUNT_OF(args) - !is_complex);
        TL_REQUIRE(call, info == 0, "the algorithm failed to converge");
    }
    return call->status;
}

/* Reads one triangle. */
static tl_status decompose_symmetric(tl_call *call, tl_value x, bool upper, bool with_vectors,
                                     spectrum *out) {
    const tl_matrices *shape = &out->shape;
    TL_TRY(tl_read_square_matrices(call, x, &out->shape));
    x = tl_copy_matrices(call, x, shape);
    TL_TRY(tl_check_finite(call, TL_DO(call, upper ? "triu_" : "tril_", x)));
    tl_dtype real = tl_dtype_real(shape->batch.dtype);
    bool is_complex = real != shape->batch.dtype;
    out->values = tl_zero_vectors(call, shape, real, shape->rows);
    tl_lapack solver;
    TL_TRY(tl_find_lapack(call, shape->batch.dtype, is_complex ? "heevd" : "syevd", &solver));
    int32_t size = shape->rows, integer_count = 3 + 5 * size;
    int32_t real_count = 1 + 5 * size + (is_complex && with_vectors ? 2 * size * size : 0);
    int32_t *integers = tl_scratch(call, integer_count, sizeof(int32_t));
    void *reals = tl_scratch(call, real_count, (size_t)tl_dtype_size(real));
    if (!integers || !reals) return TL_ERR_MEMORY;
    for (int64_t i = 0; size > 0 && i < shape->count; i++) {
        const void *args[] = {with_vectors ? "V" : "N",
                              upper ? "U" : "L",
                              &size,
                              tl_batch_item(x, shape, i),
                              &shape->stride,
                              tl_batch_item(out->values, shape, i),
                              TL_WORK,
                              is_complex ? reals : integers,
                              is_complex ? &real_count : &integer_count,
                              integers,
                              &integer_count};
        int32_t info =
            tl_call_lapack(call, &solver, args, (int)TL_COUNT_OF(args) - (is_complex ? 0 : 2));
        TL_REQUIRE(call, info == 0, "the algorithm failed to converge");
    }
    out->left = with_vectors ? x : tl_no_result(call, shape->batch.dtype);
    out->right = with_vectors ? tl_adjoint(call, x) : out->left;
    return call->status;
}

static tl_status run_eigh(tl_call *call) {
    const tl_string *triangle = call->args[1].string;
    bool upper = tl_string_is(triangle, "U") || tl_string_is(triangle, "u");
    TL_REQUIRE(call, upper || tl_string_is(triangle, "L") || tl_string_is(triangle, "l"),
               "expected UPLO to be 'L' or 'U'");
    spectrum parts;
    TL_TRY(decompose_symmetric(call, call->args[0], upper,
                               call->arg_count > 2 ? tl_arg_bool(call, 2) : call->result_count == 2,
                               &parts));
    return tl_return_items(call, TL_TUPLE(call, parts.values, parts.left));
}

static tl_status run_svd(tl_call *call) {
    TL_REQUIRE(call, !tl_has_arg(call, call->arg_count - 1),
               "the argument driver is only supported on CUDA");
    spectrum parts;
    bool with_vectors = call->arg_count > 3 ? tl_arg_bool(call, 2) : call->result_count > 1;
    TL_TRY(decompose_singular(call, call->args[0],
                              !with_vectors          ? NO_VECTORS
                              : tl_arg_bool(call, 1) ? FULL_VECTORS
                                                     : THIN_VECTORS,
                              &parts));
    if (call->result_count == 1) return tl_return(call, parts.values);
    if (!with_vectors) {
        parts.left = tl_no_result(call, parts.shape.batch.dtype);
        parts.right = tl_no_result(call, parts.shape.batch.dtype);
    }
    return tl_return_items(call, TL_TUPLE(call, parts.left, parts.values, parts.right));
}

static tl_status run_legacy_svd(tl_call *call) {
    spectrum parts;
    TL_TRY(decompose_singular(call, call->args[0],
                              !tl_arg_bool(call, 2)  ? NO_VECTORS
                              : tl_arg_bool(call, 1) ? THIN_VECTORS
                                                     : FULL_VECTORS,
                              &parts));
    if (!tl_arg_bool(call, 2)) {
        tl_matrices left = tl_resized_matrices(&parts.shape, parts.shape.rows, parts.shape.rows);
        tl_matrices right =
            tl_resized_matrices(&parts.shape, parts.shape.columns, parts.shape.columns);
        parts.left = tl_transposed(call, tl_zero_matrices(call, &left));
        parts.right = tl_transposed(call, tl_zero_matrices(call, &right));
    }
    return tl_return_items(call,
                           TL_TUPLE(call, parts.left, parts.values, tl_adjoint(call, parts.right)));
}

/* None, a number, or a tensor with an item for each matrix. */
static tl_value as_tolerance(tl_call *call, tl_value given) {
    if (tl_is_tensor(given)) return tl_unsqueezed(call, given, -1);
    return TL_DO(call, "fill_.Scalar", tl_blank(call, TL_FLOAT64, 0, NULL),
                 tl_is_none(given) ? tl_int(0) : given);
}

/* Which values count as non-zero. Without a relative tolerance, that of rounding applies unless
 * there is a positive absolute one. */
static tl_value significant(tl_call *call, const spectrum *parts, tl_value absolute,
                            tl_value relative) {
    tl_value sizes = TL_DO(call, "abs", parts->values), floor = as_tolerance(call, absolute);
    if (parts->shape.diagonal == 0) return tl_cast(call, sizes, TL_BOOL);
    double epsilon =
        tl_dtype_real(parts->shape.batch.dtype) == TL_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
    tl_value share =
        as_tolerance(call, tl_is_none(relative)
                               ? tl_float(epsilon * TL_MAX(parts->shape.rows, parts->shape.columns))
                               : relative);
    if (tl_is_none(relative))
        share = TL_DO(call, "where.ScalarSelf", TL_DO(call, "gt.Scalar", floor, tl_int(0)),
                      tl_int(0), share);
    tl_value largest = TL_DO(call, "amax", sizes, TL_INTS(call, -1), tl_bool(true));
    return TL_DO(call, "gt.Tensor", sizes,
                 TL_DO(call, "maximum", floor, tl_times(call, share, largest)));
}

/* right^H * diag(weights) * last. */
static tl_value recombine(tl_call *call, const spectrum *parts, tl_value weights, tl_value last) {
    return TL_DO(call, "matmul",
                 tl_times(call, tl_adjoint(call, parts->right), tl_unsqueezed(call, weights, -2)),
                 last);
}

static tl_value pseudoinverse(tl_call *call, const spectrum *parts, tl_value kept) {
    tl_value inverses =
        TL_DO(call, "where.ScalarOther", kept, TL_DO(call, "reciprocal", parts->values), tl_int(0));
    return recombine(call, parts, inverses, tl_adjoint(call, parts->left));
}

static tl_status run_polar(tl_call *call) {
    spectrum parts;
    TL_TRY(decompose_singular(call, call->args[0], THIN_VECTORS, &parts));
    TL_REQUIRE(call, parts.shape.rows >= parts.shape.columns,
               "the input must have at least as many rows as columns");
    return tl_return_items(call, TL_TUPLE(call, TL_DO(call, "matmul", parts.left, parts.right),
                                          recombine(call, &parts, parts.values, parts.right)));
}

/* Eigenvalues below zero are taken for rounding errors. */
static tl_status run_square_root(tl_call *call) {
    spectrum parts;
    TL_TRY(decompose_symmetric(call, call->args[0], false, true, &parts));
    tl_value roots = TL_DO(call, "sqrt", TL_DO(call, "clamp_min", parts.values, tl_int(0)));
    return tl_return(call, recombine(call, &parts, roots, parts.right));
}

static tl_value count_true(tl_call *call, tl_value kept) {
    return TL_DO(call, "sum.dim_IntList", kept, TL_INTS(call, -1));
}

enum { PSEUDOINVERSE, RANK };

/* The schema is (x, atol, rtol, hermitian) or (x, tolerance[, hermitian]). A lone tolerance is
 * relative for the pseudoinverse, and absolute for the rank. */
static tl_status run_truncation(tl_call *call) {
    bool inverts = call->op->variant == PSEUDOINVERSE, has_both = call->arg_count == 4;
    spectrum parts;
    if (call->arg_count > 2 && tl_arg_bool(call, call->arg_count - 1))
        TL_TRY(decompose_symmetric(call, call->args[0], false, inverts, &parts));
    else
        TL_TRY(
            decompose_singular(call, call->args[0], inverts ? THIN_VECTORS : NO_VECTORS, &parts));
    tl_value kept = significant(call, &parts, has_both || !inverts ? call->args[1] : tl_int(0),
                                has_both  ? call->args[2]
                                : inverts ? call->args[1]
                                          : tl_int(0));
    return tl_return(call, inverts ? pseudoinverse(call, &parts, kept) : count_true(call, kept));
}

/* Every driver gives the least-squares solution of least norm; they differ in what else they
 * report, and in how they truncate. */
static tl_status run_lstsq(tl_call *call) {
    const tl_string *driver = call->args[3].string;
    bool assumes_full_rank = driver && tl_string_is(driver, "gels"),
         pivots = !driver || tl_string_is(driver, "gelsy");
    TL_REQUIRE(call,
               assumes_full_rank || pivots || tl_string_is(driver, "gelsd") ||
                   tl_string_is(driver, "gelss"),
               "driver should be one of gels, gelsy, gelsd and gelss");
    spectrum parts;
    TL_TRY(decompose_singular(call, call->args[0], THIN_VECTORS, &parts));
    tl_matrices shape = parts.shape, sides;
    bool vectors_given = tl_holds_vectors_for(tl_arg_layout(call, 1), tl_arg_layout(call, 0));
    tl_value b = vectors_given ? tl_unsqueezed(call, call->args[1], -1) : call->args[1];
    TL_TRY(tl_read_right_sides(call, b, &shape, &sides));
    TL_REQUIRE(call,
               b.tensor->layout.rank == shape.batch.rank + 2 &&
                   shape.batch.rank == parts.shape.batch.rank,
               "the inputs' numbers of dimensions do not match");
    tl_value tolerance = assumes_full_rank                                   ? tl_int(0)
                         : tl_has_arg(call, 2) && tl_arg_float(call, 2) >= 0 ? call->args[2]
                                                                             : tl_none();
    tl_value kept = significant(call, &parts, tl_none(), tolerance);
    bool is_deficient = tl_holds_anywhere(call, TL_DO(call, "logical_not", kept));
    TL_REQUIRE(call, !assumes_full_rank || !is_deficient,
               "the input matrix does not have full rank");
    if (pivots && is_deficient && !tl_is_none(tolerance))
        return tl_refuse(call, "truncation by rcond with the driver gelsy; use gelsd");
    tl_value x = TL_DO(call, "matmul", pseudoinverse(call, &parts, kept), b), results[4];
    /* As LAPACK leaves it: in the first rows of a matrix that can hold the right sides too. */
    tl_matrices room =
        tl_resized_matrices(&shape, TL_MAX(shape.rows, shape.columns), sides.columns);
    results[0] =
        TL_DO(call, "copy_",
              tl_slice_along(call, tl_zero_matrices(call, &room), -2, 0, shape.columns), x);
    if (vectors_given) results[0] = TL_DO(call, "squeeze.dim", results[0], tl_int(-1));
    tl_dtype real = tl_dtype_real(shape.batch.dtype);
    for (int k = 1; k < 4; k++) results[k] = tl_no_result(call, k == 2 ? TL_INT64 : real);
    if (shape.rows > shape.columns && !pivots && !is_deficient) {
        tl_value errors =
            TL_DO(call, "abs", tl_minus(call, TL_DO(call, "matmul", call->args[0], x), b));
        results[1] =
            TL_DO(call, "sum.dim_IntList", tl_times(call, errors, errors), TL_INTS(call, -2));
    }
    if (!assumes_full_rank)
        results[2] = TL_DO(call, "copy_", tl_zero_vectors(call, &shape, TL_INT64, -1),
                           count_true(call, kept));
    if (!assumes_full_rank && !pivots)
        results[3] =
            TL_DO(call, "copy_", tl_zero_vectors(call, &shape, real, shape.diagonal), parts.values);
    return tl_return_items(call, tl_make_tuple(call, results, 4));
}

#define ROW TL_LINALG_ROW
#define TRUNCATION(start, result)                                                                  \
    ROW(start ", bool hermitian=False) -> Tensor", run_truncation, result)

static const tl_op rows[] = {
    ROW("linalg_eigh(Tensor self, str UPLO=\"L\") -> (Tensor eigenvalues, Tensor eigenvectors)",
        run_eigh, 0),
    ROW("linalg_eigvalsh(Tensor self, str UPLO=\"L\") -> Tensor", run_eigh, 0),
    ROW("linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
        run_svd, 0),
    ROW("_linalg_eigh(Tensor A, str UPLO=\"L\", bool compute_v=True) -> (Tensor eigenvalues, Tensor eigenvectors)",
        run_eigh, 0),
    ROW("_linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
        run_svd, 0),
    ROW("linalg_polar(Tensor A) -> (Tensor U, Tensor H)", run_polar, 0),
    ROW("linalg_matrix_sqrth(Tensor self) -> Tensor", run_square_root, 0),
    ROW("linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor", run_svd, 0),
    ROW("svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)",
        run_legacy_svd, 0),
    ROW("pinverse(Tensor self, float rcond=1e-15) -> Tensor", run_truncation, PSEUDOINVERSE),
    TRUNCATION("linalg_pinv(Tensor self, float rcond", PSEUDOINVERSE),
    TRUNCATION("linalg_pinv.rcond_tensor(Tensor self, Tensor rcond", PSEUDOINVERSE),
    TRUNCATION("linalg_pinv.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None",
               PSEUDOINVERSE),
    TRUNCATION("linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None",
               PSEUDOINVERSE),
    TRUNCATION("linalg_matrix_rank(Tensor self, float tol", RANK),
    TRUNCATION("linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol", RANK),
    TRUNCATION(
        "linalg_matrix_rank.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None",
        RANK),
    TRUNCATION(
        "linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, Tensor? rtol=None",
        RANK),
    ROW("linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None) -> (Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)",
        run_lstsq, 0),
};
TL_OPERATORS(spectra, rows);
