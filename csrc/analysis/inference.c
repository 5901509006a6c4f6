#include "analysis/inference.h"

#include "analysis/facts.h"

/* Operators whose results have the rank and the dtype of their first input. */
static const char same_kind[] =
    "alias detach clone contiguous t transpose permute slice.Tensor narrow chunk split "
    "split_with_sizes flip roll triu tril dropout feature_dropout batch_norm "
    "instance_norm layer_norm group_norm pad constant_pad_nd max_pool1d max_pool2d max_pool3d "
    "avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d "
    "upsample_bicubic2d upsample_trilinear3d prelu glu";
/* Those too, and the weight has that dtype. */
static const char convolutions[] =
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution";
/* The rank, and the dtype unless an argument of that name says otherwise. */
static const char same_rank_or_cast[] =
    "to.dtype to.device to.dtype_layout to.prim_dtype to.prim_Device _to_copy softmax log_softmax "
    "zeros_like ones_like empty_like full_like";
/* The dtype only. */
static const char same_dtype[] =
    "reshape flatten.using_ints unflatten.int expand repeat select.int squeeze unsqueeze unbind "
    "index_select gather view_as reshape_as expand_as index.Tensor embedding linear matmul mm bmm amax amin "
    "scaled_dot_product_attention lstm_cell";
/* Elementwise operators that keep any dtype that they accept, and those that keep a float one. */
static const char keep_any_dtype[] =
    "relu relu6 hardtanh silu hardswish hardsigmoid leaky_relu gelu elu selu celu mish neg";
static const char keep_float_dtype[] =
    "add sub rsub mul div pow clamp clamp_min clamp_max clip sigmoid tanh exp log log1p sqrt rsqrt "
    "reciprocal sin cos erf abs floor ceil round softplus maximum minimum addcmul addcdiv lerp";

static bool may_be_tensor(const tl_var *var) {
    return tl_type_tags(var->type) & 1U << TL_TAG_TENSOR;
}

static tl_kinds input_kinds(const tl_facts *facts, const tl_node *node, int i) {
    return tl_known_kinds(facts, tl_input(node, i));
}

static bool is_tensor_call(const tl_node *node) {
    return node->kind == TL_NODE_CALL && node->callee.form != TL_FORM_OUT &&
           node->input_count > 0 && tl_input(node, 0)->type->kind == TL_TYPE_TENSOR &&
           !tl_node_reshapes(node);
}

static bool is_unary(const tl_node *node) {
    for (int i = 1; i < node->input_count; i++)
        if (may_be_tensor(tl_input(node, i))) return false;
    return tl_node_has_flag(node, TL_ELEMENTWISE);
}

static bool is_reordering(const tl_node *node) {
    return tl_node_calls(node, "tl::clone_dim_order", TL_FORM_PLAIN) ||
           tl_node_calls(node, "tl::require_rank", TL_FORM_PLAIN);
}

const tl_var *tl_input_of_same_rank(const tl_facts *facts, const tl_node *node) {
    if (!is_tensor_call(node)) return NULL;
    bool same = tl_returns_destination(node) || is_unary(node) || is_reordering(node) ||
                tl_node_is_one_of(node, same_kind) || tl_node_is_one_of(node, convolutions) ||
                tl_node_is_one_of(node, same_rank_or_cast) ||
                tl_node_is_one_of(node, "type_as to.other cumsum") ||
                (tl_node_is_one_of(node, "linear") && input_kinds(facts, node, 1).ranks == 1U << 2);
    return same ? tl_input(node, 0) : NULL;
}

/* Ranks. */

/* The ranks of the broadcast of two tensors. */
static uint32_t larger_of(uint32_t a, uint32_t b) {
    uint32_t lowest = TL_MAX(a & (0 - a), b & (0 - b));
    return (a | b) & ~(lowest - 1);
}

/* The number of items; -1 if it is not known. */
static int length_of(const tl_facts *facts, const tl_var *list) {
    if (list && tl_is_constant_of(list, TL_TAG_LIST))
        return (int)TL_MIN(list->constant.list->count, 99);
    const tl_node *maker = list ? tl_defined_by(list, "prim::ListConstruct") : NULL;
    return maker && !tl_may_be_rearranged(facts->aliases, list) ? maker->input_count : -1;
}

static uint32_t exactly(int rank) {
    return rank >= 0 && rank <= TL_MAX_RANK ? 1U << rank : TL_ANY_RANK;
}

static uint32_t reduced_ranks(const tl_facts *facts, const tl_node *node, uint32_t ranks) {
    const tl_var *dim = tl_named_input(node, "dim"), *keep = tl_named_input(node, "keepdim");
    if (!dim) return 1;
    if (!keep || !tl_is_constant_of(keep, TL_TAG_BOOL)) return TL_ANY_RANK;
    if (keep->constant.i) return ranks;
    int count = dim->type->kind == TL_TYPE_INT ? 1 : length_of(facts, dim);
    return count > 0 && count <= TL_MAX_RANK ? ranks >> count | (ranks & 1) : TL_ANY_RANK;
}

static uint32_t flattened_ranks(const tl_node *node, uint32_t ranks) {
    const tl_var *first = tl_input(node, 1), *last = tl_input(node, 2);
    if (!tl_is_constant_of(first, TL_TAG_INT) || !tl_is_constant_of(last, TL_TAG_INT))
        return TL_ANY_RANK;
    uint32_t result = 0;
    for (int rank = 0; rank <= TL_MAX_RANK; rank++) {
        int64_t count = TL_MAX(rank, 1);
        int64_t from = first->constant.i + (first->constant.i < 0 ? count : 0);
        int64_t to = last->constant.i + (last->constant.i < 0 ? count : 0);
        if ((ranks >> rank & 1) && from >= 0 && from <= to && to < count)
            result |= 1U << (count - (to - from));
    }
    return result;
}

/* cat passes over empty 1-d tensors, so a higher rank wins there too. */
static tl_kinds joined_kinds(const tl_facts *facts, const tl_var *list) {
    const tl_node *maker = length_of(facts, list) > 0 ? list->producer : NULL;
    if (!maker) return (tl_kinds){TL_ANY_RANK, TL_ANY_DTYPE};
    tl_kinds all = input_kinds(facts, maker, 0);
    uint32_t higher = TL_ANY_RANK;
    for (int i = 0; i < maker->input_count; i++) {
        tl_kinds item = input_kinds(facts, maker, i);
        all = (tl_kinds){all.ranks | item.ranks, all.dtypes | item.dtypes};
        if (!(item.ranks & 1U << 1)) higher &= item.ranks;
    }
    return (tl_kinds){all.ranks & higher,
                      tl_only_member(all.dtypes) >= 0 ? all.dtypes : TL_ANY_DTYPE};
}

static uint32_t required_ranks(const tl_node *node) {
    static const char *const spatial[] = {
        "conv1d conv_transpose1d max_pool1d avg_pool1d adaptive_avg_pool1d",
        "conv2d conv_transpose2d max_pool2d avg_pool2d",
        "conv3d conv_transpose3d max_pool3d avg_pool3d"};
    for (int dims = 1; dims <= 3; dims++)
        if (tl_node_is_one_of(node, spatial[dims - 1])) return 3U << (dims + 1);
    bool is_check = tl_node_calls(node, "tl::require_rank", TL_FORM_PLAIN) &&
                    tl_is_constant_of(tl_input(node, 1), TL_TAG_INT);
    return is_check ? exactly((int)tl_input(node, 1)->constant.i) : TL_ANY_RANK;
}

static uint32_t infer_ranks(const tl_facts *facts, const tl_node *node) {
    uint32_t ranks = input_kinds(facts, node, 0).ranks;
    if (tl_input_of_same_rank(facts, node)) return ranks & required_ranks(node);
    if (tl_node_has_flag(node, TL_ELEMENTWISE)) {
        for (int i = 1; i < node->input_count; i++) {
            const tl_var *input = tl_input(node, i);
            uint32_t other = input->type->kind == TL_TYPE_TENSOR ? input_kinds(facts, node, i).ranks
                                                                 : TL_ANY_RANK;
            if (may_be_tensor(input)) ranks = larger_of(ranks, other);
        }
        return ranks;
    }
    if (tl_node_is_one_of(node, "view reshape expand repeat new_zeros new_ones new_empty new_full"))
        return exactly(length_of(facts, tl_input(node, 1)));
    if (tl_node_is_one_of(node, "view_as reshape_as expand_as"))
        return input_kinds(facts, node, 1).ranks;
    if (tl_node_is_one_of(node, "unsqueeze")) return ranks << 1;
    if (tl_node_is_one_of(node, "select.int unbind.int")) return ranks >> 1;
    if (tl_node_is_one_of(node, "squeeze.dim")) return ranks | ranks >> 1;
    if (tl_node_is_one_of(node, "embedding") && ranks == 1U << 2)
        return input_kinds(facts, node, 1).ranks << 1;
    if (tl_node_is_one_of(node, "flatten.using_ints")) return flattened_ranks(node, ranks);
    if (tl_node_is_one_of(node, "sum mean amax amin max.dim min.dim argmax argmin"))
        return reduced_ranks(facts, node, ranks);
    if (tl_node_is_one_of(node, "mm addmm lstm_cell")) return 1U << 2;
    if (tl_node_is_one_of(node, "bmm baddbmm")) return 1U << 3;
    if (!tl_node_is_one_of(node, "matmul")) return TL_ANY_RANK;
    uint32_t other = input_kinds(facts, node, 1).ranks;
    return (ranks | other) & 1U << 1 ? TL_ANY_RANK : larger_of(ranks, other);
}

/* Dtypes. */

/* Those that the call's `dtype` argument asks for. */
static uint32_t named_dtypes(const tl_node *node, uint32_t if_none) {
    const tl_var *dtype = tl_named_input(node, "dtype");
    if (!dtype || tl_is_constant_of(dtype, TL_TAG_NONE)) return if_none;
    return tl_is_constant_of(dtype, TL_TAG_INT) && tl_dtype_exists(dtype->constant.i)
               ? 1U << dtype->constant.i
               : TL_ANY_DTYPE;
}

bool tl_keeps_dtype(const tl_facts *facts, const tl_node *node) {
    if (tl_node_is_one_of(node, keep_any_dtype)) return true;
    uint32_t dtypes = input_kinds(facts, node, 0).dtypes;
    if (!is_tensor_call(node) || (dtypes & ~(uint32_t)TL_FLOAT_DTYPES) ||
        !tl_node_is_one_of(node, keep_float_dtype))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const tl_var *input = tl_input(node, i);
        if (tl_type_tags(input->type) & 1U << TL_TAG_COMPLEX) return false;
        if (!may_be_tensor(input)) continue;
        /* A traced number is a float64 tensor that promotes as a number does. */
        uint32_t own = input_kinds(facts, node, i).dtypes;
        bool is_number =
            tl_is_constant_of(input, TL_TAG_TENSOR) && input->constant.tensor->wrapped_number;
        if (is_number ? i == 0 || (own & 1U << TL_COMPLEX128)
                      : i > 0 && tl_only_member(own | dtypes) < 0)
            return false;
    }
    return true;
}

static uint32_t infer_dtypes(const tl_facts *facts, const tl_node *node) {
    uint32_t dtypes = input_kinds(facts, node, 0).dtypes;
    if (tl_node_is_one_of(node, convolutions) || tl_node_is_one_of(node, "linear"))
        return dtypes & input_kinds(facts, node, 1).dtypes;
    if (node->callee.form == TL_FORM_PLAIN &&
        tl_node_is_one_of(node, "eq ne lt le gt ge logical_not logical_and logical_or"))
        return 1U << TL_BOOL;
    if (tl_returns_destination(node) || tl_node_is_one_of(node, same_kind) ||
        tl_node_is_one_of(node, same_dtype) || tl_keeps_dtype(facts, node))
        return dtypes;
    if (tl_node_is_one_of(node, same_rank_or_cast) ||
        tl_node_is_one_of(node, "view mean new_zeros new_ones new_empty new_full"))
        return named_dtypes(node, dtypes);
    return tl_node_is_one_of(node, "type_as to.other") ? input_kinds(facts, node, 1).dtypes
                                                       : TL_ANY_DTYPE;
}

tl_kinds tl_infer_kinds(const tl_facts *facts, const tl_node *node) {
    tl_kinds unknown = {TL_ANY_RANK, TL_ANY_DTYPE};
    if (node->input_count == 0 || node->callee.form == TL_FORM_OUT || tl_node_reshapes(node))
        return unknown;
    if (is_tensor_call(node))
        return (tl_kinds){infer_ranks(facts, node), infer_dtypes(facts, node)};
    const tl_var *first = tl_input(node, 0);
    if (tl_node_calls(node, "prim::NumToTensor", TL_FORM_PLAIN))
        return (tl_kinds){1, first->type->kind == TL_TYPE_INT ? 1U << TL_INT64 : TL_ANY_DTYPE};
    if (tl_node_is_one_of(node, "zeros ones empty rand randn"))
        return (tl_kinds){exactly(length_of(facts, first)), named_dtypes(node, 1U << TL_FLOAT32)};
    if (tl_node_is_one_of(node, "full"))
        return (tl_kinds){exactly(length_of(facts, first)), named_dtypes(node, TL_ANY_DTYPE)};
    if (tl_node_is_one_of(node, "arange"))
        return (tl_kinds){1U << 1, named_dtypes(node, TL_ANY_DTYPE)};
    if (tl_node_is_one_of(node, "cat")) return joined_kinds(facts, first);
    if (tl_node_is_one_of(node, "stack")) {
        tl_kinds items = joined_kinds(facts, first);
        return (tl_kinds){items.ranks << 1, items.dtypes};
    }
    bool passes_on = tl_node_calls(node, "prim::ListUnpack", TL_FORM_PLAIN) ||
                     tl_node_calls(node, "prim::unchecked_cast", TL_FORM_PLAIN) ||
                     tl_node_is_one_of(node, "__getitem__.t");
    return passes_on ? tl_known_kinds(facts, first) : unknown;
}

bool tl_is_never_negative(const tl_var *var) {
    if (var->is_constant) return var->constant.i >= 0;
    return tl_defined_by(var, "aten::size") || tl_defined_by(var, "aten::numel");
}
