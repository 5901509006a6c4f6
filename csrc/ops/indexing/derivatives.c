/* The derivatives of indexing. */
#include "ops/derivative.h"

/* clang-format off */
/* A scatter's source may be larger than its index. */
#define SCATTER_SOURCE(g) "src: tl::pad_to(gather(" g ", dim, index), shape(src))"
#define ROWS_OF(g) "reshape(index_select(" g ", dim, index), shape(source))"

const tl_derivative tl_indexing_derivatives[] = {
    /* advanced.c */
    {"index.Tensor index.Tensor_hacked_twin _unsafe_index",
     "self: tl::add_at(sum, shape(self), grad, indices)"},
    {"index_put _unsafe_index_put _index_put_impl",
     "self: accumulate ? grad : index_put(grad, indices, new_zeros(grad, []));"
     "values: tl::fit_source(index(grad, indices), shape(values))"},
    {"_unsafe_masked_index _unsafe_masked_index_put_accumulate take_along_dim", TL_BY_PARTS},

    /* along_dim.c */
    {"index_select", "self: tl::add_to_rows(sum, shape(self), grad, dim, index)"},
    {"gather", "self: tl::add_along(sum, shape(self), grad, dim, index)"},
    {"index_add", "self: grad; source: " ROWS_OF("grad") " * alpha"},
    {"index_copy", "self: index_fill(grad, dim, index, 0); source: " ROWS_OF("grad")},
    {"index_fill",
     "self: index_fill(grad, dim, index, 0);"
     "value: sum(grad * index_fill(zeros_like(grad), dim, index, 1))"},
    {"scatter.src scatter.value", "self: scatter(grad, dim, index, 0);" SCATTER_SOURCE("grad")},
    {"scatter_add", "self: grad;" SCATTER_SOURCE("grad")},
    {"scatter_reduce",
     "own = include_self ? ones_like(grad) : scatter(ones_like(grad), dim, index, 0);"
     "used = tl::pad_to(src, shape(index)); extreme = (reduce == 'amax') | (reduce == 'amin');"
     "mine = extreme ? to(self == result, dtype(result)) : own;"
     "theirs = extreme ? to(used == gather(result, dim, index), dtype(result)) : ones_like(used);"
     "g = reduce == 'sum' ? grad : reduce == 'prod' ? refuse('its reduction is a product')"
     " : grad / clamp_min(scatter_add(mine, dim, index, theirs), 1); self: g * mine * own;"
     "src: tl::pad_to(gather(g, dim, index) * theirs, shape(src))"},

    /* embedding.c, flat.c and repeats.c */
    {"embedding",
     "rows = ravel(indices); g = reshape(grad, [numel(rows), size(grad, -1)]);"
     "weight: scale_grad_by_freq ? refuse('it scales by frequency') : tl::add_to_rows(sum, "
     "shape(weight), where(unsqueeze(rows, 1) == padding_idx, 0, g), 0, rows)"},
    {"take", "self: put(new_zeros(grad, shape(self)), index, grad, true)"},
    {"put",
     "self: accumulate ? grad : put(grad, index, new_zeros(grad, shape(index)));"
     "source: reshape(take(grad, index), shape(source))"},
    {"masked_select combinations repeat_interleave.self_Tensor repeat_interleave.self_int",
     TL_MOVES_ELEMENTS},
    {"masked_scatter",
     "self: sum_to_size(where(mask, 0, grad), shape(self));"
     "source: reshape(tl::pad_to(masked_select(grad, mask), [tl::count(shape(source), "
     "tl::dims(rank(source), none))]), shape(source))"},

    {"tl::add_at tl::add_to_rows tl::add_along tl::pad_to", TL_BY_PARTS},
    {0},
};
/* clang-format on */

static tl_status run_add_at(tl_call *call) {
    return tl_return(call, TL_DO(call, "index_put_", tl_writable_sum(call), call->args[3],
                                 call->args[2], tl_bool(true)));
}

static tl_status run_add_along(tl_call *call) {
    tl_value sum = tl_writable_sum(call), grad = call->args[2];
    if (sum.tensor->layout.rank == 0)
        return tl_return(call, TL_DO(call, "add.Tensor", sum, TL_DO(call, "sum", grad)));
    return tl_return(call, TL_DO(call, call->op->data, sum, call->args[3], call->args[4], grad));
}

/* Cuts each dim, or fills it with zeros, at its end. */
static tl_status run_pad_to(tl_call *call) {
    const tl_layout *layout = tl_arg_layout(call, 0);
    tl_layout wanted;
    TL_TRY(tl_arg_shape(call, 1, layout->dtype, &wanted));
    if (tl_same_shape(layout, &wanted)) return tl_return(call, call->args[0]);
    if (tl_numel(layout) == 0 || tl_numel(&wanted) == 0)
        return tl_return(call, TL_DO(call, "new_zeros", call->args[0], call->args[1]));
    if (layout->rank != wanted.rank)
        return tl_return(call, TL_DO(call, "reshape", call->args[0], call->args[1]));
    int64_t padding[2 * TL_MAX_RANK] = {0};
    for (int d = 0; d < layout->rank; d++)
        padding[2 * (layout->rank - d) - 1] = wanted.sizes[d] - layout->sizes[d];
    return tl_return(call, TL_DO(call, "constant_pad_nd", call->args[0],
                                 tl_make_ints(call, padding, 2 * (int64_t)layout->rank)));
}

#define ADD(name, arguments)                                                                       \
    "tl::add_" name "(Tensor? sum, int[] sizes, Tensor grad, " arguments ") -> Tensor"

static const tl_op rows[] = {
    {TL_DIRECT(ADD("at", "Tensor?[] indices"), TL_PURE, run_add_at)},
    {TL_DIRECT(ADD("to_rows", "int dim, Tensor index"), TL_PURE, run_add_along),
     .data = "index_add_"},
    {TL_DIRECT(ADD("along", "int dim, Tensor index"), TL_PURE, run_add_along),
     .data = "scatter_add_"},
    {TL_DIRECT("tl::pad_to(Tensor(a) self, int[] sizes) -> Tensor(a)", TL_PURE, run_pad_to)},
};
TL_OPERATORS(indexing_derivatives, rows);
