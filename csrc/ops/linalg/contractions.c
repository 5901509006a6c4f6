/* Products of tensors that are composed of matrix products and sums. */
#include "ops/shorthands.h"

/* One operand of tensordot as a matrix, with the contracted dims as its rows or its columns.
 * Appends the sizes of the other dims to `shape`. */
static tl_value contraction_matrix(tl_call *call, tl_value x, const tl_ints *dims,
                                   uint32_t contracted, bool as_rows, tl_ints *shape) {
    const tl_layout *layout = &x.tensor->layout;
    int64_t order[2 * TL_MAX_RANK], free_size = 1, inner_size = 1;
    int free_at = as_rows ? dims->count : 0, inner_at = as_rows ? 0 : layout->rank - dims->count;
    for (int d = 0; d < layout->rank; d++) {
        if (contracted >> d & 1) {
            inner_size = tl_wrapping_mul(inner_size, layout->sizes[d]);
            continue;
        }
        order[free_at++] = d;
        free_size = tl_wrapping_mul(free_size, layout->sizes[d]);
        shape->at[shape->count++] = layout->sizes[d];
    }
    for (int k = 0; k < dims->count; k++) order[inner_at + k] = dims->at[k];
    return TL_DO(call, "reshape",
                 TL_DO(call, "permute", x, tl_make_ints(call, order, layout->rank)),
                 TL_INTS(call, as_rows ? inner_size : free_size, as_rows ? free_size : inner_size));
}

static tl_status run_tensordot(tl_call *call) {
    tl_value operands[] = {call->args[0], call->args[1]};
    tl_ints dims[2], shape = {0};
    uint32_t contracted[2];
    for (int i = 0; i < 2; i++) {
        TL_TRY(tl_arg_ints(call, 2 + i, &dims[i]));
        TL_TRY(tl_arg_dim_set(call, 2 + i, tl_arg_layout(call, i)->rank, &contracted[i]));
        TL_REQUIRE(call, dims[i].count <= tl_arg_layout(call, i)->rank,
                   "a dimension was specified, but the tensor has none");
    }
    TL_REQUIRE(call, dims[0].count == dims[1].count,
               "both dimension lists should have same length");
    TL_REQUIRE(call, tl_arg_layout(call, 0)->dtype == tl_arg_layout(call, 1)->dtype,
               "both inputs should have same dtype");
    for (int k = 0; k < dims[0].count; k++) {
        int64_t sizes[2];
        for (int i = 0; i < 2; i++) {
            const tl_layout *layout = tl_arg_layout(call, i);
            sizes[i] = layout->sizes[(dims[i].at[k] + layout->rank) % layout->rank];
        }
        if (sizes[0] == sizes[1]) continue;
        TL_REQUIRE(call, sizes[0] == 1 || sizes[1] == 1, "contracted dimensions need to match");
        int wide = sizes[0] == 1;
        operands[wide] =
            TL_DO(call, "sum.dim_IntList", operands[wide], TL_INTS(call, dims[wide].at[k]),
                  tl_bool(true), tl_int(tl_arg_layout(call, 0)->dtype));
    }
    TL_TRY(call->status);
    tl_value left = contraction_matrix(call, operands[0], &dims[0], contracted[0], false, &shape);
    tl_value right = contraction_matrix(call, operands[1], &dims[1], contracted[1], true, &shape);
    return tl_return(call,
                     tl_reshaped(call, TL_DO(call, "mm", left, right), shape.at, shape.count));
}

static tl_status run_kron(tl_call *call) {
    int rank = TL_MAX(tl_arg_layout(call, 0)->rank, tl_arg_layout(call, 1)->rank);
    int64_t shape[TL_MAX_RANK];
    tl_value factors[2];
    for (int d = 0; d < rank; d++) shape[d] = 1;
    for (int i = 0; i < 2; i++) {
        const tl_layout *layout = tl_arg_layout(call, i);
        int64_t spread[2 * TL_MAX_RANK];
        for (int d = 0, missing = rank - layout->rank; d < rank; d++) {
            spread[2 * d + i] = d < missing ? 1 : layout->sizes[d - missing];
            spread[2 * d + !i] = 1;
            TL_REQUIRE(call, tl_checked_mul(shape[d], spread[2 * d + i], &shape[d]),
                       "the result is too large");
        }
        factors[i] = tl_reshaped(call, call->args[i], spread, 2 * rank);
    }
    return tl_return(call, TL_DO(call, "view", tl_times(call, factors[0], factors[1]),
                                 tl_make_ints(call, shape, rank)));
}

static tl_status run_cross(tl_call *call) {
    const tl_layout *a = tl_arg_layout(call, 0), *b = tl_arg_layout(call, 1);
    int dim = 0;
    if (tl_has_arg(call, 2)) TL_TRY(tl_arg_dim(call, 2, a->rank, &dim));
    else
        while (dim < a->rank && a->sizes[dim] != 3) dim++;
    TL_REQUIRE(call, a->rank == b->rank && a->dtype == b->dtype,
               "inputs must have the same number of dimensions and dtype");
    TL_REQUIRE(call, dim < a->rank && a->sizes[dim] == 3 && b->sizes[dim] == 3,
               "the dimension must have length 3 in both inputs");
    tl_value parts[2][3], components[3];
    for (int k = 0; k < 6; k++)
        parts[k / 3][k % 3] = tl_slice_along(call, call->args[k / 3], dim, k % 3, k % 3 + 1);
    for (int k = 0; k < 3; k++)
        components[k] = tl_minus(call, tl_times(call, parts[0][(k + 1) % 3], parts[1][(k + 2) % 3]),
                                 tl_times(call, parts[0][(k + 2) % 3], parts[1][(k + 1) % 3]));
    return tl_return(call,
                     TL_DO(call, "contiguous",
                           TL_DO(call, "cat", tl_make_list(call, components, 3), tl_int(dim))));
}

static tl_status run_vecdot(tl_call *call) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    TL_REQUIRE(call, tl_dtype_is_inexact(dtype) && dtype == tl_arg_layout(call, 1)->dtype,
               "expected floating point or complex tensors of one dtype");
    if (tl_arg_layout(call, 0)->rank == 1 && tl_arg_layout(call, 1)->rank == 1)
        return tl_return(call, TL_DO(call, "vdot", call->args[0], call->args[1]));
    tl_value products = tl_times(call, tl_conjugated(call, call->args[0]), call->args[1]);
    return tl_return(call,
                     TL_DO(call, "sum.dim_IntList", products, TL_INTS(call, tl_arg_int(call, 2))));
}

static tl_status run_trace(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    TL_REQUIRE(call, input->rank == 2, "expected a matrix");
    if (input->dtype == TL_BOOL || tl_dtype_is_half(input->dtype))
        return tl_raise_for_dtype(call, input->dtype);
    return tl_return(call, TL_DO(call, "sum", TL_DO(call, "diagonal", call->args[0])));
}

/* The matrices of a chain, and for each range of them the cheapest place to split it. */
typedef struct chain {
    int64_t count;
    tl_value *matrices;
    int64_t *splits;
} chain;

static tl_status find_splits(tl_call *call, chain *links) {
    int64_t count = links->count;
    double *costs = tl_scratch(call, count, (size_t)count * sizeof(double));
    links->splits = tl_scratch(call, count, (size_t)count * sizeof(int64_t));
    if (!costs || !links->splits) return TL_ERR_MEMORY;
    for (int64_t first = count - 1; first >= 0; first--)
        for (int64_t last = first; last < count; last++) {
            double *best = &costs[first * count + last];
            double ends = (double)links->matrices[first].tensor->layout.sizes[0] *
                          (double)links->matrices[last].tensor->layout.sizes[1];
            *best = 0;
            for (int64_t k = first; k < last; k++) {
                double cost = costs[first * count + k] + costs[(k + 1) * count + last] +
                              ends * (double)links->matrices[k].tensor->layout.sizes[1];
                if (k > first && cost >= *best) continue;
                *best = cost;
                links->splits[first * count + last] = k;
            }
        }
    return TL_OK;
}

static tl_value multiply_range(tl_call *call, const chain *links, int64_t first, int64_t last) {
    if (first == last) return links->matrices[first];
    int64_t split = links->splits[first * links->count + last];
    return TL_DO(call, "mm", multiply_range(call, links, first, split),
                 multiply_range(call, links, split + 1, last));
}

enum { MATRICES_ONLY, VECTORS_AT_ENDS };
enum { LONGEST_CHAIN = 1024 }; /* bounds the recursion */

static tl_status run_multi_dot(tl_call *call) {
    const tl_list *given = tl_arg_list(call, 0);
    bool takes_vectors = call->op->variant == VECTORS_AT_ENDS;
    TL_REQUIRE(call, given->count > takes_vectors, "too few tensors");
    if (given->count > LONGEST_CHAIN)
        return tl_refuse(call, "a chain of more than %d matrices", LONGEST_CHAIN);
    chain links = {.count = given->count,
                   .matrices = tl_scratch(call, given->count, sizeof(tl_value))};
    if (!links.matrices) return TL_ERR_MEMORY;
    int64_t last = links.count - 1, shape[2];
    int rank = 0;
    for (int64_t i = 0; i <= last; i++) {
        const tl_layout *layout = &given->items[i].tensor->layout;
        TL_REQUIRE(call,
                   layout->rank == 2 ||
                       (takes_vectors && layout->rank == 1 && (i == 0 || i == last)),
                   "tensor %d must be a matrix", (int)i);
        links.matrices[i] =
            layout->rank == 2 ? given->items[i] : tl_unsqueezed(call, given->items[i], i > 0);
        if (layout->rank == 2 && i == 0) shape[rank++] = layout->sizes[0];
        if (layout->rank == 2 && i == last) shape[rank++] = layout->sizes[1];
    }
    if (last == 0) return tl_return(call, TL_DO(call, "clone", given->items[0]));
    TL_TRY(call->status);
    TL_TRY(find_splits(call, &links));
    return tl_return(call, tl_reshaped(call, multiply_range(call, &links, 0, last), shape, rank));
}

enum { LEGACY, LINALG };

static tl_status run_vander(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    bool legacy = call->op->variant == LEGACY;
    TL_REQUIRE(call,
               legacy ? input->rank == 1
                      : input->dtype != TL_BOOL && !tl_dtype_is_half(input->dtype),
               "unsupported rank or dtype");
    tl_value x = input->rank ? call->args[0] : tl_unsqueezed(call, call->args[0], 0);
    int64_t count = tl_arg_int_or(call, 1, input->rank ? input->sizes[input->rank - 1] : 1);
    TL_REQUIRE(call, count >= (legacy ? 0 : 2), "N is too small");
    tl_value later = TL_DO(call, "gt.Scalar", TL_DO(call, "arange", tl_int(count)), tl_int(0));
    tl_value powers = TL_DO(
        call, "cumprod",
        TL_DO(call, "where.ScalarOther", later, tl_unsqueezed(call, x, -1), tl_int(1)), tl_int(-1));
    return tl_return(call, legacy && !tl_arg_bool(call, 2)
                               ? TL_DO(call, "flip", powers, TL_INTS(call, 1))
                               : powers);
}

#define ROW(schema, run, form)                                                                     \
    { TL_DIRECT("aten::" schema " -> Tensor", TL_PURE, run), .variant = (form) }

static const tl_op rows[] = {
    ROW("tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other)", run_tensordot,
        0),
    ROW("kron(Tensor self, Tensor other)", run_kron, 0),
    ROW("cross(Tensor self, Tensor other, int? dim=None)", run_cross, 0),
    ROW("linalg_cross(Tensor self, Tensor other, *, int dim=-1)", run_cross, 0),
    ROW("linalg_vecdot(Tensor x, Tensor y, *, int dim=-1)", run_vecdot, 0),
    ROW("trace(Tensor self)", run_trace, 0),
    ROW("chain_matmul(Tensor[] matrices)", run_multi_dot, MATRICES_ONLY),
    ROW("linalg_multi_dot(Tensor[] tensors)", run_multi_dot, VECTORS_AT_ENDS),
    ROW("vander(Tensor x, int? N=None, bool increasing=False)", run_vander, LEGACY),
    ROW("linalg_vander(Tensor x, *, SymInt? N=None)", run_vander, LINALG),
};
TL_OPERATORS(contractions, rows);
