/* The Bunch-Kaufman factorisation of symmetric and Hermitian matrices. */
#include "ops/linalg/lapack.h"

static bool is_hermitian(const tl_call *call, int flag) {
    return tl_arg_bool(call, flag) && tl_dtype_is_complex(tl_arg_layout(call, 0)->dtype);
}

static tl_status run_ldl_factor(tl_call *call) {
    tl_matrices shape;
    TL_TRY(tl_read_square_matrices(call, call->args[0], &shape));
    tl_value factors = TL_DO(call, "tril_", tl_copy_matrices(call, call->args[0], &shape));
    tl_value pivots = tl_zero_vectors(call, &shape, TL_INT32, shape.rows),
             infos = tl_zero_vectors(call, &shape, TL_INT32, -1);
    tl_lapack sytrf;
    TL_TRY(
        tl_find_lapack(call, shape.batch.dtype, is_hermitian(call, 1) ? "hetrf" : "sytrf", &sytrf));
    for (int64_t i = 0; shape.rows > 0 && i < shape.count; i++)
        *(int32_t *)tl_batch_item(infos, &shape, i) =
            TL_LAPACK(call, &sytrf, "L", &shape.rows, tl_batch_item(factors, &shape, i),
                      &shape.stride, tl_batch_item(pivots, &shape, i), TL_WORK);
    if (call->arg_count == 2 || tl_arg_bool(call, 2))
        TL_TRY(tl_check_infos(call, infos, "singular"));
    return tl_return_items(call, TL_TUPLE(call, factors, pivots, infos));
}

/* A negative pivot marks a block of two rows, and is given for both. */
static bool are_block_pivots(const int32_t *pivots, int32_t count) {
    for (int32_t k = 0; k < count; k++) {
        int32_t pivot = pivots[k];
        if (pivot == 0 || pivot > count || pivot < -count) return false;
        if (pivot < 0 && (++k == count || pivots[k] != pivot)) return false;
    }
    return true;
}

static tl_status run_ldl_solve(tl_call *call) {
    tl_matrices shape, sides;
    TL_TRY(tl_read_square_matrices(call, call->args[0], &shape));
    tl_layout columns = *tl_arg_layout(call, 0);
    columns.rank--;
    TL_REQUIRE(call,
               tl_dtype_is_integer(tl_arg_layout(call, 1)->dtype) &&
                   tl_same_shape(tl_arg_layout(call, 1), &columns),
               "expected an integer pivot for each row");
    TL_TRY(tl_read_right_sides(call, call->args[2], &shape, &sides));
    tl_value factors = tl_copy_matrices(call, call->args[0], &shape),
             x = tl_copy_matrices(call, call->args[2], &sides);
    tl_value pivots =
        TL_DO(call, "copy_", tl_zero_vectors(call, &shape, TL_INT32, shape.rows), call->args[1]);
    tl_lapack sytrs;
    TL_TRY(
        tl_find_lapack(call, shape.batch.dtype, is_hermitian(call, 3) ? "hetrs" : "sytrs", &sytrs));
    for (int64_t i = 0; sides.diagonal > 0 && i < shape.count; i++) {
        TL_REQUIRE(call, are_block_pivots(tl_batch_item(pivots, &shape, i), shape.rows),
                   "the pivots are not those of an LDL factorisation");
        TL_LAPACK(call, &sytrs, "L", &shape.rows, &sides.columns, tl_batch_item(factors, &shape, i),
                  &shape.stride, tl_batch_item(pivots, &shape, i), tl_batch_item(x, &shape, i),
                  &sides.stride);
    }
    return tl_return(call, x);
}

#define ROW(schema, run) TL_LINALG_ROW(schema, run, 0)

static const tl_op rows[] = {
    ROW("linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)",
        run_ldl_factor),
    ROW("linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False) -> (Tensor LD, Tensor pivots, Tensor info)",
        run_ldl_factor),
    ROW("linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> Tensor",
        run_ldl_solve),
};
TL_OPERATORS(ldl, rows);
