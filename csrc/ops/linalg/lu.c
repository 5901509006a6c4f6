/* The LU factorisation, and what follows from it: solutions, inverses and determinants. */
#include "ops/linalg/lapack.h"

typedef struct factors {
    tl_matrices shape;
    tl_value packed, pivots, infos; /* `infos` is None if the others are a caller's */
} factors;

/* lu->shape has been read. */
static tl_status factorize(tl_call *call, tl_value x, factors *lu) {
    const tl_matrices *shape = &lu->shape;
    lu->packed = tl_copy_matrices(call, x, shape);
    lu->pivots = tl_zero_vectors(call, shape, TL_INT32, shape->diagonal);
    lu->infos = tl_zero_vectors(call, shape, TL_INT32, -1);
    if (call->status != TL_OK || shape->diagonal == 0) return call->status;
    tl_small_matrices small;
    if (tl_are_small(shape, 0, lu->packed, &small)) {
        small.pivots = tl_batch_item(lu->pivots, shape, 0);
        small.infos = tl_batch_item(lu->infos, shape, 0);
        tl_run_small_matrices(TL_SMALL_LU, &small);
        return TL_OK;
    }
    tl_lapack getrf;
    TL_TRY(tl_find_lapack(call, shape->batch.dtype, "getrf", &getrf));
    for (int64_t i = 0; i < shape->count; i++)
        *(int32_t *)tl_batch_item(lu->infos, shape, i) = TL_LAPACK(
            call, &getrf, &shape->rows, &shape->columns, tl_batch_item(lu->packed, shape, i),
            &shape->stride, tl_batch_item(lu->pivots, shape, i));
    return call->status;
}

static tl_status factorize_square(tl_call *call, tl_value x, factors *lu) {
    TL_TRY(tl_read_square_matrices(call, x, &lu->shape));
    return factorize(call, x, lu);
}

/* A private contiguous copy for the batch of `shape`, with every item checked. */
static tl_status checked_pivots(tl_call *call, tl_value given, const tl_matrices *shape,
                                tl_value *pivots) {
    const tl_layout *layout = &given.tensor->layout;
    TL_REQUIRE(call,
               layout->dtype == TL_INT32 && layout->rank > 0 &&
                   layout->sizes[layout->rank - 1] == shape->diagonal,
               "expected int32 pivots, one for each diagonal element");
    *pivots = TL_DO(call, "copy_", tl_zero_vectors(call, shape, TL_INT32, shape->diagonal), given);
    TL_TRY(call->status);
    const int32_t *rows = (const int32_t *)pivots->tensor->data;
    for (int64_t i = 0; i < shape->count * shape->diagonal; i++)
        TL_REQUIRE(call, rows[i] >= 1 && rows[i] <= shape->rows,
                   "pivots must be between 1 and the number of rows");
    return TL_OK;
}

/* Replaces `x` by the solution of op(A) X = `x`. All are laid out for LAPACK, in the same batch. */
static tl_status substitute_in_place(tl_call *call, const factors *lu, bool adjoint, tl_value x,
                                     const tl_matrices *sides) {
    const tl_matrices *shape = &lu->shape;
    if (call->status != TL_OK || sides->diagonal == 0) return call->status;
    tl_small_matrices small;
    if (tl_are_small(shape, sides->columns, lu->packed, &small)) {
        small.is_transposed = small.is_conjugated = adjoint;
        small.pivots = tl_batch_item(lu->pivots, shape, 0);
        small.x = x.tensor->data;
        tl_run_small_matrices(TL_SMALL_LU_SOLVE, &small);
        return TL_OK;
    }
    tl_lapack getrs;
    TL_TRY(tl_find_lapack(call, shape->batch.dtype, "getrs", &getrs));
    for (int64_t i = 0; i < shape->count; i++)
        TL_LAPACK(call, &getrs, adjoint ? "C" : "N", &shape->rows, &sides->columns,
                  tl_batch_item(lu->packed, shape, i), &shape->stride,
                  tl_batch_item(lu->pivots, shape, i), tl_batch_item(x, shape, i), &sides->stride);
    return call->status;
}

/* Solves op(A) X = B, or X op(A) = B, which is the adjoint of op(A)^H X^H = B^H. */
static tl_status substitute(tl_call *call, const factors *lu, tl_value b, bool left, bool adjoint,
                            tl_value *solution) {
    factors spread = *lu;
    tl_matrices sides;
    if (!left) b = tl_adjoint(call, b);
    TL_TRY(tl_read_right_sides(call, b, &spread.shape, &sides));
    if (tl_is_none(lu->infos) || !tl_same_shape(&spread.shape.batch, &lu->shape.batch)) {
        TL_TRY(checked_pivots(call, lu->pivots, &spread.shape, &spread.pivots));
        spread.packed = tl_copy_matrices(call, lu->packed, &spread.shape);
    }
    tl_value x = tl_copy_matrices(call, b, &sides);
    TL_TRY(substitute_in_place(call, &spread, adjoint == left, x, &sides));
    *solution = left ? x : tl_adjoint(call, x);
    return call->status;
}

/* A row's variant: with CHECK_IS_OPTIONAL, the last argument says whether a singular matrix raises,
 * and the last result is the infos. */
enum { ALWAYS_CHECKS, CHECK_IS_OPTIONAL };

static tl_status return_checked(tl_call *call, const factors *lu, tl_value first, tl_value second) {
    if (call->op->variant == ALWAYS_CHECKS || tl_arg_bool(call, call->arg_count - 1))
        TL_TRY(tl_check_infos(call, lu->infos, "singular"));
    if (call->result_count == 4)
        return tl_return_items(call, TL_TUPLE(call, first, lu->packed, lu->pivots, lu->infos));
    return tl_return_items(
        call, TL_TUPLE(call, first, tl_is_none(second) ? lu->infos : second, lu->infos));
}

static tl_status factorize_argument(tl_call *call, factors *lu) {
    TL_REQUIRE(call, tl_arg_bool(call, 1), "LU without pivoting is not implemented on the CPU");
    TL_TRY(tl_read_matrices(call, call->args[0], &lu->shape));
    return factorize(call, call->args[0], lu);
}

static tl_status run_lu_factor(tl_call *call) {
    factors lu;
    TL_TRY(factorize_argument(call, &lu));
    return return_checked(call, &lu, lu.packed, lu.pivots);
}

static tl_status run_unchecked_lu_factor(tl_call *call) {
    factors lu;
    TL_TRY(factorize_argument(call, &lu));
    return tl_return_items(call, TL_TUPLE(call, lu.packed, lu.pivots, lu.infos));
}

static tl_status permutation_matrices(tl_call *call, const factors *lu, tl_value *matrices) {
    tl_matrices square = tl_resized_matrices(&lu->shape, lu->shape.rows, lu->shape.rows);
    tl_value pivots;
    TL_TRY(checked_pivots(call, lu->pivots, &lu->shape, &pivots));
    *matrices = tl_transposed(call, tl_zero_matrices(call, &square));
    TL_TRY(call->status);
    int32_t *order = tl_scratch(call, square.rows, sizeof(int32_t));
    if (!order) return TL_ERR_MEMORY;
    tl_dtype dtype = square.batch.dtype;
    for (int64_t i = 0; square.rows > 0 && i < square.count; i++) {
        const int32_t *swaps = tl_batch_item(pivots, &square, i);
        for (int32_t k = 0; k < square.rows; k++) order[k] = k;
        for (int32_t k = 0; k < lu->shape.diagonal; k++) {
            int32_t moved = order[k];
            order[k] = order[swaps[k] - 1];
            order[swaps[k] - 1] = moved;
        }
        char *matrix = tl_batch_item(*matrices, &square, i);
        for (int64_t k = 0; k < square.rows; k++)
            tl_store_number(dtype,
                            matrix + ((int64_t)order[k] * square.rows + k) * tl_dtype_size(dtype),
                            tl_int(1));
    }
    return TL_OK;
}

static tl_status return_unpacked(tl_call *call, const factors *lu, bool wants_triangles,
                                 bool wants_permutation) {
    tl_value parts[3];
    for (int k = 0; k < 3; k++) parts[k] = tl_no_result(call, lu->shape.batch.dtype);
    if (wants_permutation) TL_TRY(permutation_matrices(call, lu, &parts[0]));
    if (wants_triangles) {
        parts[1] =
            TL_DO(call, "contiguous",
                  TL_DO(call, "tril", tl_slice_along(call, lu->packed, -1, 0, lu->shape.diagonal)));
        parts[2] =
            TL_DO(call, "contiguous",
                  TL_DO(call, "triu", tl_slice_along(call, lu->packed, -2, 0, lu->shape.diagonal)));
        TL_DO(call, "fill_.Scalar", tl_diagonals(call, parts[1]), tl_int(1));
    }
    return tl_return_items(call, tl_make_tuple(call, parts, 3));
}

static tl_status run_lu(tl_call *call) {
    factors lu;
    TL_TRY(factorize_argument(call, &lu));
    return return_unpacked(call, &lu, true, true);
}

static tl_status run_lu_unpack(tl_call *call) {
    factors lu = {.packed = call->args[0], .pivots = call->args[1]};
    TL_TRY(tl_read_matrices(call, lu.packed, &lu.shape));
    return return_unpacked(call, &lu, tl_arg_bool(call, 2), tl_arg_bool(call, 3));
}

static tl_status run_lu_solve(tl_call *call) {
    factors lu = {.packed = call->args[0], .pivots = call->args[1]};
    tl_value solution;
    TL_TRY(tl_read_square_matrices(call, lu.packed, &lu.shape));
    TL_REQUIRE(call, lu.pivots.tensor->layout.rank == lu.shape.batch.rank + 1,
               "expected LU and pivots to have the same batch");
    TL_TRY(substitute(call, &lu, call->args[2], tl_arg_bool(call, 3), tl_arg_bool(call, 4),
                      &solution));
    return tl_return(call, solution);
}

static tl_status run_legacy_lu_solve(tl_call *call) {
    return tl_return(call,
                     TL_DO(call, "linalg_lu_solve", call->args[1], call->args[2], call->args[0]));
}

static tl_status run_solve(tl_call *call) {
    factors lu;
    tl_value b = call->args[1], solution;
    TL_TRY(factorize_square(call, call->args[0], &lu));
    bool vectors = tl_holds_vectors_for(tl_arg_layout(call, 1), tl_arg_layout(call, 0));
    TL_REQUIRE(call, !vectors || tl_arg_bool(call, 2),
               "vector broadcasting of the left hand side is not supported for left=False");
    TL_TRY(substitute(call, &lu, vectors ? tl_unsqueezed(call, b, -1) : b, tl_arg_bool(call, 2),
                      false, &solution));
    if (vectors) solution = TL_DO(call, "squeeze.dim", solution, tl_int(-1));
    /* PyTorch makes even a batch of vectors column-major. */
    if (vectors && solution.tensor->layout.rank > 1)
        solution = tl_transposed(call, tl_contiguous_clone(call, tl_transposed(call, solution)));
    return return_checked(call, &lu, solution, tl_none());
}

static tl_status run_inverse(tl_call *call) {
    factors lu;
    TL_TRY(factorize_square(call, call->args[0], &lu));
    tl_small_matrices small;
    bool is_small = lu.shape.rows > 0 && tl_are_small(&lu.shape, lu.shape.rows, lu.packed, &small);
    tl_value inverse = (is_small ? tl_blank_matrices : tl_identity_matrices)(call, &lu.shape);
    TL_TRY(call->status);
    if (is_small) {
        small.inverts = true;
        small.pivots = tl_batch_item(lu.pivots, &lu.shape, 0);
        small.x = inverse.tensor->data;
        tl_run_small_matrices(TL_SMALL_LU_SOLVE, &small);
    } else {
        TL_TRY(substitute_in_place(call, &lu, false, inverse, &lu.shape));
    }
    return return_checked(call, &lu, inverse, tl_none());
}

enum { DETERMINANT, SIGN_AND_LOG, LOG };

static tl_value last_dim_product(tl_call *call, tl_value x) {
    return TL_DO(call, "prod.dim_int", x, tl_int(-1));
}

static tl_status run_determinant(tl_call *call) {
    factors lu;
    TL_TRY(factorize_square(call, call->args[0], &lu));
    tl_small_matrices small;
    if (call->op->variant == DETERMINANT && lu.shape.rows > 0 &&
        tl_are_small(&lu.shape, 0, lu.packed, &small)) {
        tl_value determinants = tl_zero_vectors(call, &lu.shape, lu.shape.batch.dtype, -1);
        TL_TRY(call->status);
        small.pivots = tl_batch_item(lu.pivots, &lu.shape, 0);
        small.x = determinants.tensor->data;
        tl_run_small_matrices(TL_SMALL_DETERMINANT, &small);
        return tl_return_items(call, TL_TUPLE(call, determinants, lu.packed, lu.pivots));
    }
    /* Each exchange of rows changes the sign. */
    tl_value stays = TL_DO(call, "eq.Tensor", lu.pivots,
                           TL_DO(call, "arange.start", tl_int(1), tl_int(lu.shape.rows + 1)));
    tl_value diagonal = tl_diagonals(call, lu.packed);
    diagonal = TL_DO(call, "where.self", stays, diagonal, TL_DO(call, "neg", diagonal));
    if (call->op->variant == DETERMINANT)
        return tl_return_items(
            call, TL_TUPLE(call, last_dim_product(call, diagonal), lu.packed, lu.pivots));
    tl_value sign = last_dim_product(call, TL_DO(call, "sgn", diagonal));
    tl_value log = TL_DO(call, "sum.dim_IntList", TL_DO(call, "log", TL_DO(call, "abs", diagonal)),
                         TL_INTS(call, -1));
    if (call->op->variant == SIGN_AND_LOG)
        return tl_return_items(call, TL_TUPLE(call, sign, log, lu.packed, lu.pivots));
    return tl_return(call, tl_plus(call, TL_DO(call, "log", sign), log));
}

static tl_status run_check_errors(tl_call *call) {
    TL_REQUIRE(call, tl_arg_layout(call, 0)->dtype == TL_INT32, "expected int32 infos");
    return tl_check_infos(call, TL_DO(call, "contiguous", call->args[0]),
                          "singular or not positive-definite");
}

#define ROW TL_LINALG_ROW
#define FACTORS " -> (Tensor LU, Tensor pivots, Tensor info)"
#define UNPACKED " -> (Tensor P, Tensor L, Tensor U)"

static const tl_op rows[] = {
    ROW("linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)",
        run_lu_factor, ALWAYS_CHECKS),
    ROW("linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False)" FACTORS,
        run_lu_factor, CHECK_IS_OPTIONAL),
    ROW("_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True)" FACTORS,
        run_unchecked_lu_factor, 0),
    ROW("linalg_lu(Tensor A, *, bool pivot=True)" UNPACKED, run_lu, 0),
    ROW("lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True)" UNPACKED,
        run_lu_unpack, 0),
    ROW("linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> Tensor",
        run_lu_solve, 0),
    ROW("lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor", run_legacy_lu_solve,
        0),
    ROW("linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor", run_solve, ALWAYS_CHECKS),
    ROW("linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor info)",
        run_solve, CHECK_IS_OPTIONAL),
    ROW("inverse(Tensor self) -> Tensor", run_inverse, ALWAYS_CHECKS),
    ROW("linalg_inv(Tensor A) -> Tensor", run_inverse, ALWAYS_CHECKS),
    ROW("linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
        run_inverse, CHECK_IS_OPTIONAL),
    ROW("det(Tensor self) -> Tensor", run_determinant, DETERMINANT),
    ROW("linalg_det(Tensor A) -> Tensor", run_determinant, DETERMINANT),
    ROW("slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)", run_determinant, SIGN_AND_LOG),
    ROW("linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)", run_determinant,
        SIGN_AND_LOG),
    ROW("logdet(Tensor self) -> Tensor", run_determinant, LOG),
    ROW("_linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)", run_determinant,
        DETERMINANT),
    ROW("_linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor pivots)",
        run_determinant, SIGN_AND_LOG),
    ROW("_linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor LU, Tensor pivots, Tensor info)",
        run_solve, CHECK_IS_OPTIONAL),
    {TL_DIRECT("aten::_linalg_check_errors(Tensor info, str api_name, *, bool is_matrix) -> ()",
               TL_DATA_DEPENDENT | TL_SIDE_EFFECT, run_check_errors)},
};
TL_OPERATORS(lu, rows);
