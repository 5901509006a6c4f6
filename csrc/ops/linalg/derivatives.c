/* The derivatives of linear algebra and of distances. */
#include "ops/derivative.h"

/* clang-format off */
#define AS_MATRIX(tensor) "unsqueeze(unsqueeze(" tensor ", -1), -1)"
#define LOG_DETERMINANT(g) "self: " AS_MATRIX(g) " * mT(linalg_inv_ex(self))"
#define DISTANCES "d = [-1]; g = unsqueeze(grad, -1); r = unsqueeze(result, -1);"
#define SPECTRUM(left, values, right) "matmul(" left " * unsqueeze(" values ", -2), " right ")"
/* Only the longer side has a part that lies outside the singular vectors. */
#define SINGULAR_VECTORS(right, right_grad) \
    "k = size(result1, -1); u = narrow(result, -1, 0, k); gu = narrow(grad, -1, 0, k);" \
    "v = narrow(" right ", -2, 0, k); gv = narrow(" right_grad ", -2, 0, k);" \
    "s = unsqueeze(result1, -2); inverse = where(s == 0, 0, 1 / s); a = matmul(mT(u), gu);" \
    "b = matmul(v, mT(gv)); turn = (a - mT(a)) * s + mT(s) * (b - mT(b));" \
    "inner = turn / where(turn == 0, 1, s * s - mT(s * s)) + diag_embed(grad1);" \
    "tall = (gu - matmul(u, a)) * (inverse * (size(u, -2) > k));" \
    "wide = (gv - matmul(mT(b), v)) * (mT(inverse) * (size(v, -1) > k));" \
    "self: matmul(matmul(u, inner) + tall, v) + matmul(u, wide)"

const tl_derivative tl_linalg_derivatives[] = {
    {"einsum tensordot kron cross linalg_cross linalg_vecdot trace chain_matmul linalg_multi_dot "
     "vander linalg_vander pairwise_distance cov corrcoef linalg_matrix_norm linalg_norm "
     "nuclear_norm linalg_cond matrix_power linalg_matrix_power linalg_tensorinv "
     "linalg_tensorsolve cosine_similarity _trilinear",
     TL_BY_PARTS},

    {"tl::place_dims", "self: tl::place_back(grad, shape(self), places)"},

    /* distances.c */
    {"cdist _cdist_forward",
     DISTANCES "x = unsqueeze(x1, -2) - unsqueeze(x2, -3); each = " TL_NORM_GRADIENT ";"
     "w = where(result == 0, 0, grad / result);"
     "x1: sum_to_size(p == 2 ? x1 * sum(w, d, true) - matmul(w, x2)"
     " : sum(each, [-2]), shape(x1));"
     "x2: sum_to_size(p == 2 ? x2 * sum(mT(w), d, true) - matmul(mT(w), x1)"
     " : -sum(each, [-3]), shape(x2))"},
    {"pdist _pdist_forward",
     DISTANCES "pairs = triu_indices(size(self, 0), size(self, 0), 1); i = select(pairs, 0, 0);"
     "j = select(pairs, 0, 1); x = index_select(self, 0, i) - index_select(self, 0, j);"
     "each = " TL_NORM_GRADIENT ";"
     "self: index_add(index_add(zeros_like(self), 0, i, each), 0, j, each, -1)"},

    /* lu.c */
    {"inverse linalg_inv linalg_inv_ex", "self: -matmul(mT(result), matmul(grad, mT(result)))"},
    {"det linalg_det _linalg_det", "self: " AS_MATRIX("grad") " * tl::cofactors(self, result)"},
    {"logdet", LOG_DETERMINANT("grad")},
    {"slogdet linalg_slogdet _linalg_slogdet", LOG_DETERMINANT("grad1 + 0 * grad")},
    {"linalg_solve linalg_solve_ex _linalg_solve_ex",
     "is_vector = rank(result) < rank(A); g = is_vector ? unsqueeze(grad, -1) : grad;"
     "x = is_vector ? unsqueeze(result, -1) : result;"
     "gb = linalg_solve(rank(A) > rank(result) ? mT(A)"
     " : unsqueeze(mT(A), 0), rank(A) > rank(result) ? g : unsqueeze(g, 0), left);"
     "A: sum_to_size(left ? -matmul(gb, mT(x)) : -matmul(mT(x), gb), shape(A));"
     "B: sum_to_size(is_vector ? squeeze(gb, -1) : gb, shape(B))"},

    /* triangular.c */
    {"linalg_solve_triangular",
     "gb = linalg_solve_triangular(mT(self), grad, __not__(upper), left, unitriangular);"
     "ga = left ? -matmul(gb, mT(result)) : -matmul(mT(result), gb); k = unitriangular ? 1 : 0;"
     "self: sum_to_size(upper ? triu(ga, k) : tril(ga, -k), shape(self));"
     "B: sum_to_size(gb, shape(B))"},
    {"cholesky linalg_cholesky linalg_cholesky_ex",
     "l = upper ? mT(result) : result; p = tril(matmul(mT(l), upper ? mT(grad) : grad));"
     "s = 0.5 * (p + mT(tril(p, -1)));"
     "self: linalg_solve_triangular(l, linalg_solve_triangular(mT(l), s, true), false, false)"},
    {"cholesky_solve",
     "gb = cholesky_solve(grad, input2, upper); p = matmul(gb, mT(result)); s = p + mT(p);"
     "self: sum_to_size(gb, shape(self));"
     "input2: sum_to_size(upper ? -matmul(input2, s) : -matmul(s, input2), shape(input2))"},
    {"cholesky_inverse",
     "s = matmul(result, matmul(grad + mT(grad), result));"
     "self: upper ? -matmul(self, s) : -matmul(s, self)"},

    /* matrix_functions.c and spectra.c */
    {"matrix_exp linalg_matrix_exp",
     "a = mT(self); n = size(a, -1);"
     "block = cat([cat([a, grad], -1), cat([zeros_like(a), a], -1)], -2);"
     "self: narrow(narrow(matrix_exp(block), -2, 0, n), -1, n, n)"},
    {"linalg_eigvalsh", "v = linalg_eigh(self, UPLO)@1; self: " SPECTRUM("v", "grad", "mT(v)")},
    {"linalg_eigh",
     "v = result1; p = matmul(mT(v), grad1);"
     "gaps = unsqueeze(result, -2) - unsqueeze(result, -1);"
     "inner = where(p == mT(p), 0, 0.5 * (p - mT(p)) / where(p == mT(p), 1, gaps)) + "
     "diag_embed(grad); self: matmul(v, matmul(inner, mT(v)))"},
    {"linalg_svd", SINGULAR_VECTORS("result2", "grad2")},
    {"svd", SINGULAR_VECTORS("mT(result2)", "mT(grad2)")},
    {"linalg_svdvals",
     "self: " SPECTRUM("linalg_svd(self, false)", "grad", "linalg_svd(self, false)@2")},
    {"pinverse linalg_pinv",
     "p = mT(result); g = mT(grad); left = matmul(matmul(p, result), g);"
     "right = matmul(g, matmul(result, p));"
     "self: -matmul(p, matmul(grad, p)) + right - matmul(self, matmul(result, right)) + left - "
     "matmul(matmul(left, result), self); rcond: none; atol: none; rtol: none"},

    {"tl::cofactors tl::place_back", TL_BY_PARTS},
    {0},
};
/* clang-format on */

/* Singular matrices have no inverse to scale, so theirs come from the singular values. */
static tl_status run_cofactors(tl_call *call) {
    tl_value matrix = call->args[0], determinant = call->args[1], last = tl_int(-1);
    tl_value is_regular =
        TL_DO(call, "item", TL_DO(call, "all", TL_DO(call, "ne.Scalar", determinant, tl_int(0))));
    if (call->status != TL_OK) return call->status;
    tl_value scale = determinant, unscaled;
    if (is_regular.i) {
        unscaled = TL_DO(call, "mT", tl_item(call, TL_DO(call, "linalg_inv_ex", matrix), 0));
    } else {
        tl_value parts = TL_DO(call, "linalg_svd", matrix);
        tl_value u = tl_item(call, parts, 0), vh = tl_item(call, parts, 2);
        tl_value others =
            TL_DO(call, "tl::product_of_others", tl_item(call, parts, 1), TL_LIST(call, last));
        scale = TL_DO(call, "mul.Tensor", TL_DO(call, "det", u), TL_DO(call, "det", vh));
        unscaled =
            TL_DO(call, "matmul",
                  TL_DO(call, "mul.Tensor", u, TL_DO(call, "unsqueeze", others, tl_int(-2))), vh);
    }
    scale = TL_DO(call, "unsqueeze", TL_DO(call, "unsqueeze", scale, last), last);
    return tl_return(call, TL_DO(call, "mul.Tensor", scale, unscaled));
}

/* Undoes tl::place_dims: a view, unless that took a diagonal. */
static tl_status run_place_back(tl_call *call) {
    tl_value grad = call->args[0];
    int rank = grad.tensor->layout.rank;
    tl_ints order;
    uint32_t placed = 0;
    TL_TRY(tl_arg_ints(call, 2, &order));
    for (int i = 0, dim; i < order.count; i++) {
        TL_TRY(tl_wrap_dim(order.at[i], rank, &dim, call->err));
        placed |= 1U << dim;
    }
    if (__builtin_popcount(placed) < order.count) {
        tl_value whole = TL_DO(call, "new_zeros", grad, call->args[1]);
        TL_DO(call, "copy_", TL_DO(call, "tl::place_dims", whole, call->args[2], tl_int(rank)),
              grad);
        return tl_return(call, whole);
    }
    for (int d = 0; d < rank; d++)
        if (!(placed >> d & 1)) order.at[order.count++] = d;
    tl_value ordered = TL_DO(call, "permute", grad, tl_make_ints(call, order.at, order.count));
    return tl_return(call, TL_DO(call, "reshape", ordered, call->args[1]));
}

static const tl_op rows[] = {
    {TL_DIRECT("tl::place_back(Tensor(a) grad, int[] sizes, int[] places) -> Tensor(a)", TL_PURE,
               run_place_back)},
    {TL_DIRECT("tl::cofactors(Tensor self, Tensor determinant) -> Tensor", TL_DATA_DEPENDENT,
               run_cofactors)},
};
TL_OPERATORS(linalg_derivatives, rows);
