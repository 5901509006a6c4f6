/* Norms, powers and other functions of whole matrices, composed of the factorisations. */
#include <math.h>

#include "ops/linalg/lapack.h"
#include "values/promotion.h"

/* The arguments of a norm are (x, order, dims, keepdim, dtype). */
static tl_status run_matrix_norm(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    tl_value order = call->args[1], keepdim = call->args[3], dtype = call->args[4];
    bool is_named = order.tag == TL_TAG_STRING;
    double number = is_named ? 0 : tl_number_as_float(order);
    TL_REQUIRE(call,
               is_named ? tl_string_is(order.string, "fro") || tl_string_is(order.string, "nuc")
                        : order.tag != TL_TAG_COMPLEX &&
                              (fabs(number) == 1 || fabs(number) == 2 || isinf(number)),
               "this order is not supported");
    TL_REQUIRE(call, input->rank >= 2 && tl_arg_list(call, 2)->count == 2,
               "expected a tensor with at least 2 dimensions, and two dims");
    int dims[2];
    for (int k = 0; k < 2; k++)
        TL_TRY(tl_wrap_dim(tl_arg_list(call, 2)->items[k].i, input->rank, &dims[k], call->err));
    TL_REQUIRE(call, dims[0] != dims[1], "dims must be different");
    if (is_named && tl_string_is(order.string, "fro"))
        return tl_return(call, TL_DO(call, "linalg_vector_norm", call->args[0], tl_int(2),
                                     call->args[2], keepdim, dtype));
    tl_value sizes;
    if (is_named || fabs(number) == 2) {
        tl_dtype wanted;
        TL_TRY(tl_arg_dtype(call, 4, input->dtype, &wanted));
        TL_REQUIRE(call,
                   tl_dtype_is_inexact(input->dtype) &&
                       tl_promote_dtypes(input->dtype, wanted) == wanted,
                   "dtype cannot hold the input");
        tl_value matrices = TL_DO(call, "movedim.intlist", tl_cast(call, call->args[0], wanted),
                                  call->args[2], TL_INTS(call, -2, -1));
        sizes = tl_unsqueezed(call, TL_DO(call, "linalg_svdvals", matrices), -1);
        sizes = TL_DO(call, "movedim.intlist", sizes, TL_INTS(call, -2, -1), call->args[2]);
    } else {
        sizes = TL_DO(call, "linalg_vector_norm", call->args[0], tl_int(1),
                      TL_INTS(call, dims[isinf(number) != 0]), tl_bool(true), dtype);
    }
    /* The largest of no sizes is 0. */
    bool sums = is_named || (number > 0 && tl_numel(&sizes.tensor->layout) == 0);
    return tl_return(call, TL_DO(call,
                                 sums         ? "sum.dim_IntList"
                                 : number > 0 ? "amax"
                                              : "amin",
                                 sizes, call->args[2], keepdim));
}

static tl_status run_norm(tl_call *call) {
    const tl_value *args = call->args;
    int64_t count =
        tl_has_arg(call, 2) ? tl_arg_list(call, 2)->count : tl_arg_layout(call, 0)->rank;
    TL_REQUIRE(call, count == 1 || count == 2 || (!tl_has_arg(call, 1) && !tl_has_arg(call, 2)),
               "expected one or two dims to reduce");
    if (args[1].tag == TL_TAG_STRING || (tl_has_arg(call, 1) && count == 2))
        return tl_return(call, TL_DO(call,
                                     args[1].tag == TL_TAG_STRING ? "linalg_matrix_norm.str_ord"
                                                                  : "linalg_matrix_norm",
                                     args[0], args[1],
                                     tl_has_arg(call, 2) ? args[2] : TL_INTS(call, 0, 1), args[3],
                                     args[4]));
    return tl_return(call,
                     TL_DO(call, "linalg_vector_norm", args[0],
                           tl_has_arg(call, 1) ? args[1] : tl_int(2), args[2], args[3], args[4]));
}

static tl_status run_nuclear_norm(tl_call *call) {
    TL_REQUIRE(call, call->arg_count == 3 || tl_arg_layout(call, 0)->rank == 2,
               "expected a tensor with 2 dimensions");
    return tl_return(call, TL_DO(call, "linalg_matrix_norm.str_ord", call->args[0],
                                 tl_make_string(call, "nuc"),
                                 call->arg_count == 3 ? call->args[1] : TL_INTS(call, 0, 1),
                                 call->args[call->arg_count - 1]));
}

static tl_status run_cond(tl_call *call) {
    tl_value x = call->args[0], order = tl_has_arg(call, 1) ? call->args[1] : tl_int(2);
    bool is_named = order.tag == TL_TAG_STRING;
    bool is_spectral = !is_named && fabs(tl_number_as_float(order)) == 2;
    tl_matrices shape;
    TL_TRY((is_spectral ? tl_read_matrices : tl_read_square_matrices)(call, x, &shape));
    if (shape.diagonal == 0)
        return tl_return(call, tl_zero_vectors(call, &shape, tl_dtype_real(shape.batch.dtype), -1));
    if (is_spectral) {
        tl_value values = TL_DO(call, "linalg_svdvals", x);
        int64_t numerator = tl_number_as_float(order) > 0 ? 0 : -1;
        return tl_return(
            call, tl_over(call, TL_DO(call, "select.int", values, tl_int(-1), tl_int(numerator)),
                          TL_DO(call, "select.int", values, tl_int(-1), tl_int(-1 - numerator))));
    }
    const char *norm = is_named ? "linalg_matrix_norm.str_ord" : "linalg_matrix_norm";
    tl_value inverse = tl_item(call, TL_DO(call, "linalg_inv_ex", x), 0);
    tl_value product =
        tl_times(call, TL_DO(call, norm, x, order), TL_DO(call, norm, inverse, order));
    return tl_return(call, TL_DO(call, "nan_to_num", product, tl_float(INFINITY),
                                 tl_float(INFINITY), tl_float(-INFINITY)));
}

static tl_status check_square(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    TL_REQUIRE(call,
               input->rank >= 2 && input->sizes[input->rank - 1] == input->sizes[input->rank - 2],
               "expected batches of square matrices");
    return TL_OK;
}

static tl_value identity_like(tl_call *call, tl_value x) {
    tl_value identity = TL_DO(
        call, "zero_",
        tl_blank(call, x.tensor->layout.dtype, x.tensor->layout.rank, x.tensor->layout.sizes));
    TL_DO(call, "fill_.Scalar", tl_diagonals(call, identity), tl_int(1));
    return identity;
}

static tl_status run_matrix_power(tl_call *call) {
    TL_TRY(check_square(call));
    tl_value base = call->args[0], result = tl_none();
    int64_t power = tl_arg_int(call, 1);
    if (power == 0) return tl_return(call, identity_like(call, base));
    if (power == 1) return tl_return(call, tl_contiguous_clone(call, base));
    if (power < 0) base = TL_DO(call, "linalg_inv", base);
    for (uint64_t bits = (uint64_t)tl_wrapping_abs(power); bits; bits /= 2) {
        if (bits % 2) result = tl_is_none(result) ? base : TL_DO(call, "matmul", result, base);
        if (bits > 1) base = TL_DO(call, "matmul", base, base);
    }
    return tl_return(call, result);
}

/* A Taylor series for each matrix, halved until its norm is at most 1, and then squared back. */
static tl_status run_matrix_exp(tl_call *call) {
    enum { TERMS = 18 };
    TL_TRY(check_square(call));
    const tl_layout *input = tl_arg_layout(call, 0);
    if (!tl_dtype_is_inexact(input->dtype)) return tl_raise_for_dtype(call, input->dtype);
    if (tl_numel(input) == 0) return tl_return(call, TL_DO(call, "clone", call->args[0]));
    if (input->sizes[input->rank - 1] == 1)
        return tl_return(call, TL_DO(call, "exp", call->args[0]));
    tl_value x = tl_cast(call, call->args[0],
                         tl_dtype_is_complex(input->dtype) ? TL_COMPLEX128 : TL_FLOAT64);
    tl_value norms =
        TL_DO(call, "linalg_matrix_norm", x, tl_int(1), TL_INTS(call, -2, -1), tl_bool(true));
    tl_value halvings =
        TL_DO(call, "ceil", TL_DO(call, "log2", TL_DO(call, "clamp_min", norms, tl_int(1))));
    x = tl_over(call, x, TL_DO(call, "exp2", halvings));
    halvings = TL_DO(call, "nan_to_num", halvings, tl_float(0), tl_float(0));
    tl_value identity = identity_like(call, x), result = tl_contiguous_clone(call, identity);
    size_t mark = tl_mark(call);
    for (int term = TERMS; term > 0; term--) {
        TL_DO(
            call, "copy_", result,
            tl_plus(call, tl_over(call, TL_DO(call, "matmul", x, result), tl_int(term)), identity));
        tl_release_to_mark(call, mark);
    }
    for (int done = 0;; done++) {
        tl_value pending = TL_DO(call, "gt.Scalar", halvings, tl_int(done));
        if (!tl_holds_anywhere(call, pending)) break;
        TL_DO(call, "copy_", result,
              TL_DO(call, "where.self", pending, TL_DO(call, "matmul", result, result), result));
        tl_release_to_mark(call, mark);
    }
    return tl_return(call, tl_cast(call, result, input->dtype));
}

/* `x` as a square matrix whose rows are its first `split` dims. */
static tl_status as_square(tl_call *call, tl_value x, int64_t split, tl_value *square) {
    TL_TRY(call->status);
    const tl_layout *layout = &x.tensor->layout;
    TL_REQUIRE(call, split <= layout->rank, "the tensor has too few dimensions");
    int64_t size = tl_size_product(layout, 0, (int)split);
    TL_REQUIRE(call, size == tl_size_product(layout, (int)split, layout->rank),
               "the leading and the trailing dims must hold equally many elements");
    *square = TL_DO(call, "reshape", x, TL_INTS(call, size, size));
    return TL_OK;
}

static tl_status run_tensorinv(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    int64_t split = tl_arg_int(call, 1), sizes[TL_MAX_RANK];
    tl_value square;
    TL_REQUIRE(call, split > 0, "expected a strictly positive integer for 'ind'");
    TL_TRY(as_square(call, call->args[0], split, &square));
    for (int d = 0; d < input->rank; d++) sizes[d] = input->sizes[(d + split) % input->rank];
    return tl_return(call,
                     tl_reshaped(call, TL_DO(call, "linalg_inv", square), sizes, input->rank));
}

static tl_status run_tensorsolve(tl_call *call) {
    tl_value x = call->args[0], square;
    if (tl_has_arg(call, 2)) {
        tl_ints ends;
        TL_TRY(tl_arg_ints(call, 2, &ends));
        for (int k = 0; k < ends.count; k++) ends.at[k] = k - ends.count;
        x = TL_DO(call, "movedim.intlist", x, call->args[2],
                  tl_make_ints(call, ends.at, ends.count));
    }
    int split = tl_arg_layout(call, 1)->rank;
    TL_TRY(as_square(call, x, split, &square));
    tl_value solution =
        TL_DO(call, "linalg_solve", square, TL_DO(call, "flatten.using_ints", call->args[1]));
    return tl_return(call, tl_reshaped(call, solution, x.tensor->layout.sizes + split,
                                       x.tensor->layout.rank - split));
}

#define ROW(schema, run) TL_LINALG_ROW(schema " -> Tensor", run, 0)
#define REDUCING "bool keepdim=False, *, ScalarType? dtype=None)"

static const tl_op rows[] = {
    ROW("linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], " REDUCING,
        run_matrix_norm),
    ROW("linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2, -1], " REDUCING,
        run_matrix_norm),
    ROW("linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, " REDUCING, run_norm),
    ROW("linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, " REDUCING, run_norm),
    ROW("nuclear_norm(Tensor self, bool keepdim=False)", run_nuclear_norm),
    ROW("nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False)", run_nuclear_norm),
    ROW("linalg_cond(Tensor self, Scalar? p=None)", run_cond),
    ROW("linalg_cond.p_str(Tensor self, str p)", run_cond),
    ROW("matrix_power(Tensor self, int n)", run_matrix_power),
    ROW("linalg_matrix_power(Tensor self, int n)", run_matrix_power),
    ROW("matrix_exp(Tensor self)", run_matrix_exp),
    ROW("linalg_matrix_exp(Tensor self)", run_matrix_exp),
    ROW("linalg_tensorinv(Tensor self, int ind=2)", run_tensorinv),
    ROW("linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None)", run_tensorsolve),
};
TL_OPERATORS(matrix_functions, rows);
