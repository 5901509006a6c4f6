/* The derivatives of matrix products and of attention. */
#include <math.h>

#include "ops/derivative.h"

/* clang-format off */
#define ADDEND "self: sum_to_size(grad * beta, shape(self));"
#define FACTORS(product, a, b, scale) \
    a ": " product "(grad, mT(" b "))" scale "; " b ": " product "(mT(" a "), grad)" scale
/* Sums over all dims but the last, which are one in `a` and in `b`. */
#define OVER_ROWS(a, b) \
    "mm(t(flatten(unsqueeze(" a ", 0), 0, -2)), flatten(unsqueeze(" b ", 0), 0, -2))"

const tl_derivative tl_product_derivatives[] = {
    {"mm", FACTORS("mm", "self", "mat2", "")},
    {"bmm", FACTORS("bmm", "self", "mat2", "")},
    {"addmm", ADDEND FACTORS("mm", "mat1", "mat2", " * alpha")},
    {"baddbmm", ADDEND FACTORS("bmm", "batch1", "batch2", " * alpha")},
    {"dot", "self: grad * tensor; tensor: grad * self"},
    {"mv", "self: outer(grad, vec); vec: mv(t(self), grad)"},
    {"addmv", ADDEND "mat: outer(grad, vec) * alpha; vec: mv(t(mat), grad) * alpha"},
    {"matmul linalg_matmul",
     "column = unsqueeze(grad, -1); row = unsqueeze(grad, -2);"
     "self: rank(other) == 1 ? (rank(self) == 1 ? grad : column) * other"
     " : rank(other) == 2 ? matmul(grad, t(other))"
     " : sum_to_size(rank(self) == 1 ? squeeze(matmul(other, column), -1)"
     " : matmul(grad, mT(other)), shape(self));"
     "other: rank(self) == 1 ? (rank(other) == 1 ? grad * self : unsqueeze(self, -1) * row)"
     " : rank(other) == 2 ? " OVER_ROWS("self", "grad")
     " : sum_to_size(rank(other) == 1 ? squeeze(matmul(row, self), -2)"
     " : matmul(mT(self), grad), shape(other))"},
    {"linear",
     "input: rank(weight) == 1 ? unsqueeze(grad, -1) * weight : matmul(grad, weight);"
     "weight: rank(weight) == 1 ? sum_to_size(unsqueeze(grad, -1) * input, shape(weight)) : "
     OVER_ROWS("grad", "input") "; bias: sum_to_size(grad, shape(bias))"},
    {"addr",
     ADDEND "vec1: mv(grad, to(vec2, dtype(result))) * alpha;"
     "vec2: mv(t(grad), to(vec1, dtype(result))) * alpha"},
    {"vdot addbmm outer ger inner bilinear tl::attention_weights tl::match_heads", TL_BY_PARTS},

    {"scaled_dot_product_attention tl::scaled_dot_product_attention",
     "s = given(scale) ? scale : 1 / sqrt(size(query, -1));"
     "k = enable_gqa ? tl::match_heads(key, query) : key;"
     "v = enable_gqa ? tl::match_heads(value, query) : value;"
     "p = dropout_p == 0 ? tl::attention_weights(matmul(query, mT(k)) * s, attn_mask, is_causal)"
     " : refuse('it has dropout'); gp = matmul(grad, mT(v)) * p; g = gp - p * sum(gp, [-1], true);"
     "gk = matmul(mT(g), query) * s; gv = matmul(mT(p), grad);"
     "query: sum_to_size(matmul(g, k) * s, shape(query));"
     "key: sum_to_size(enable_gqa ? tl::match_heads(gk, key) : gk, shape(key));"
     "value: sum_to_size(enable_gqa ? tl::match_heads(gv, value) : gv, shape(value));"
     "attn_mask: sum_to_size(g, shape(attn_mask))"},
    {0},
};
/* clang-format on */

static tl_status run_attention_weights(tl_call *call) {
    tl_value scores = call->args[0], mask = call->args[1];
    if (tl_arg_bool(call, 2))
        mask = TL_DO(call, "tril", TL_DO(call, "ones_like", scores, tl_int(TL_BOOL)));
    if (tl_is_tensor(mask))
        scores = mask.tensor->layout.dtype == TL_BOOL
                     ? TL_DO(call, "where.ScalarOther", mask, scores, tl_float(-INFINITY))
                     : TL_DO(call, "add.Tensor", scores, mask);
    tl_value weights = TL_DO(call, "_safe_softmax", scores, tl_int(-1));
    return tl_return(call, tl_cast(call, weights, tl_arg_layout(call, 0)->dtype));
}

/* Repeats or sums, to give the first tensor as many heads as the second has. */
static tl_status run_change_heads(tl_call *call) {
    tl_value self = call->args[0], heads = tl_int(-3);
    int64_t from = TL_DO(call, "size.int", self, heads).i,
            to = TL_DO(call, "size.int", call->args[1], heads).i;
    if (call->status != TL_OK || from == to) return tl_return(call, self);
    TL_REQUIRE(call, from > 0 && to > 0, "there are no heads");
    if (to > from)
        return tl_return(call,
                         TL_DO(call, "repeat_interleave.self_int", self, tl_int(to / from), heads));
    tl_value groups = TL_DO(call, "unflatten.int", self, heads, TL_INTS(call, to, from / to));
    return tl_return(call, TL_DO(call, "sum.dim_IntList", groups, TL_INTS(call, -3)));
}

static const tl_op rows[] = {
    {TL_DIRECT("tl::attention_weights(Tensor scores, Tensor? mask, bool is_causal) -> Tensor",
               TL_PURE, run_attention_weights)},
    {TL_DIRECT("tl::match_heads(Tensor(a) self, Tensor like) -> Tensor(a)", TL_PURE,
               run_change_heads)},
};
TL_OPERATORS(product_derivatives, rows);
