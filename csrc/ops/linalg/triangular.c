/* Triangular systems, and the Cholesky factorisation that gives them. */
#include "ops/linalg/lapack.h"

typedef struct triangle {
    bool upper, unit;
    const char *operation; /* LAPACK's "N", "T" or "C" */
} triangle;

/* Gives a column-major copy of `a` too. Unlike LAPACK's solver, BLAS's divides by a zero on the
 * diagonal, as PyTorch does. */
static tl_status solve_triangle(tl_call *call, tl_value *a, triangle form, tl_value *x) {
    tl_matrices shape, sides;
    TL_TRY(tl_read_square_matrices(call, *a, &shape));
    TL_TRY(tl_read_right_sides(call, *x, &shape, &sides));
    *a = tl_copy_matrices(call, *a, &shape);
    *x = tl_copy_matrices(call, *x, &sides);
    if (call->status != TL_OK || sides.diagonal == 0) return call->status;
    tl_small_matrices small;
    if (tl_are_small(&shape, sides.columns, *a, &small)) {
        small.is_upper = form.upper;
        small.is_unit = form.unit;
        small.is_transposed = form.operation[0] != 'N';
        small.is_conjugated = form.operation[0] == 'C';
        small.x = x->tensor->data;
        tl_run_small_matrices(TL_SMALL_TRIANGLE, &small);
        return TL_OK;
    }
    tl_lapack trsm;
    TL_TRY(tl_find_lapack(call, shape.batch.dtype, "trsm", &trsm));
    tl_element one;
    tl_store_number(shape.batch.dtype, &one, tl_int(1));
    for (int64_t i = 0; i < shape.count; i++)
        TL_LAPACK(call, &trsm, "L", form.upper ? "U" : "L", form.operation, form.unit ? "U" : "N",
                  &sides.rows, &sides.columns, &one, tl_batch_item(*a, &shape, i), &shape.stride,
                  tl_batch_item(*x, &shape, i), &sides.stride);
    return TL_OK;
}

static tl_status run_solve_triangular(tl_call *call) {
    bool left = tl_arg_bool(call, 3);
    tl_value a = call->args[0], x = tl_cast(call, call->args[1], a.tensor->layout.dtype);
    if (!left) x = tl_transposed(call, x);
    TL_TRY(solve_triangle(
        call, &a, (triangle){tl_arg_bool(call, 2), tl_arg_bool(call, 4), left ? "N" : "T"}, &x));
    if (left) return tl_return(call, x);
    /* Unlike contiguous, a clone gives dims of length 1 their usual strides too. */
    return tl_return(call,
                     tl_transposed(call, TL_DO(call, "clone", x, tl_int(TL_CONTIGUOUS_FORMAT))));
}

static tl_status run_triangular_solve(tl_call *call) {
    tl_value x = call->args[0], a = call->args[1];
    TL_TRY(solve_triangle(
        call, &a,
        (triangle){tl_arg_bool(call, 2), tl_arg_bool(call, 4), tl_arg_bool(call, 3) ? "T" : "N"},
        &x));
    return tl_return_items(call, TL_TUPLE(call, x, a));
}

static tl_status factorize(tl_call *call, const tl_matrices *shape, bool upper, tl_value factor,
                           tl_value infos) {
    if (call->status != TL_OK || shape->rows == 0) return call->status;
    tl_small_matrices small;
    if (tl_are_small(shape, 0, factor, &small)) {
        small.is_upper = upper;
        small.infos = tl_batch_item(infos, shape, 0);
        tl_run_small_matrices(TL_SMALL_CHOLESKY, &small);
        return TL_OK;
    }
    tl_lapack potrf;
    TL_TRY(tl_find_lapack(call, shape->batch.dtype, "potrf", &potrf));
    for (int64_t i = 0; i < shape->count; i++) {
        char *matrix = tl_batch_item(factor, shape, i);
        int32_t info =
            TL_LAPACK(call, &potrf, upper ? "U" : "L", &shape->rows, matrix, &shape->stride);
        /* OpenBLAS lets a NaN through. */
        for (int64_t k = 0; k < shape->rows && info == 0; k++)
            if (!(tl_load_as_float(shape->batch.dtype,
                                   matrix + k * (shape->rows + 1) *
                                                tl_dtype_size(shape->batch.dtype)) > 0))
                info = (int32_t)k + 1;
        *(int32_t *)tl_batch_item(infos, shape, i) = info;
    }
    return call->status;
}

static tl_status run_cholesky(tl_call *call) {
    tl_matrices shape;
    bool upper = tl_arg_bool(call, 1);
    TL_TRY(tl_read_square_matrices(call, call->args[0], &shape));
    tl_value factor = tl_copy_matrices(call, call->args[0], &shape),
             infos = tl_zero_vectors(call, &shape, TL_INT32, -1);
    TL_TRY(factorize(call, &shape, upper, factor, infos));
    if (call->arg_count == 2 || tl_arg_bool(call, 2))
        TL_TRY(tl_check_infos(call, infos, "not positive-definite"));
    return tl_return_items(call,
                           TL_TUPLE(call, TL_DO(call, upper ? "triu_" : "tril_", factor), infos));
}

static tl_status run_cholesky_solve(tl_call *call) {
    tl_value x = call->args[0], factor = call->args[1];
    bool upper = tl_arg_bool(call, 2);
    TL_TRY(solve_triangle(call, &factor, (triangle){upper, false, upper ? "C" : "N"}, &x));
    TL_TRY(solve_triangle(call, &factor, (triangle){upper, false, upper ? "N" : "C"}, &x));
    return tl_return(call, x);
}

static tl_status run_cholesky_inverse(tl_call *call) {
    tl_matrices shape;
    TL_TRY(tl_read_square_matrices(call, call->args[0], &shape));
    TL_REQUIRE(
        call,
        !tl_holds_anywhere(call, TL_DO(call, "logical_not", tl_diagonals(call, call->args[0]))),
        "a diagonal element is zero");
    return tl_return(call, TL_DO(call, "cholesky_solve", tl_identity_matrices(call, &shape),
                                 call->args[0], call->args[1]));
}

#define ROW(schema, run) TL_LINALG_ROW(schema, run, 0)

static const tl_op rows[] = {
    ROW("linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) -> Tensor",
        run_solve_triangular),
    ROW("triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)",
        run_triangular_solve),
    ROW("cholesky(Tensor self, bool upper=False) -> Tensor", run_cholesky),
    ROW("linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor", run_cholesky),
    ROW("linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor L, Tensor info)",
        run_cholesky),
    ROW("cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor",
        run_cholesky_solve),
    ROW("cholesky_inverse(Tensor self, bool upper=False) -> Tensor", run_cholesky_inverse),
};
TL_OPERATORS(triangular, rows);
