/* Answers `x.size(d)` with a constant, or with the int that x was made to have, by following x back
 * to where that dim came from. It also makes a `view` that fits any strides a `reshape`. */
#include "passes/simplify/simplify.h"

/* How many definitions deep it looks. */
enum { MOST_DEPTH = 16 };

/* A dim of a tensor, counted from the end if it is negative. */
typedef struct axis {
    const tl_var *tensor;
    int64_t dim;
} axis;

static int rank_of(const tl_simplifier *s, const tl_var *tensor) {
    return tl_only_member(tl_known_kinds(s->knowledge, tensor).ranks);
}

/* Whether it is known if `dim`, an input of the tensor's maker, names the axis; and if so, whether
 * it does. */
static bool compare_dim(const tl_simplifier *s, axis a, const tl_var *dim, bool *same) {
    int rank = rank_of(s, a.tensor);
    if (!tl_is_constant_of(dim, TL_TAG_INT) || (rank <= 0 && (dim->constant.i < 0) != (a.dim < 0)))
        return false;
    *same = dim->constant.i == a.dim ||
            (rank > 0 && (dim->constant.i == a.dim - rank || dim->constant.i == a.dim + rank));
    return true;
}

/* -1 if there is none. */
static int64_t position_among(int64_t count, int64_t dim) {
    return dim < -count || dim >= count ? -1 : dim < 0 ? dim + count : dim;
}

static tl_var *constant_size(tl_simplifier *s, const tl_var *tensor, int64_t dim) {
    if (!tl_is_constant_of(tensor, TL_TAG_TENSOR)) return NULL;
    const tl_layout *layout = &tensor->constant.tensor->layout;
    int64_t at = position_among(layout->rank, dim);
    return at < 0 ? NULL : tl_new_int(s->context, layout->sizes[at]);
}

/* An item of a list of sizes, in which -1 stands for whatever fits if `has_wildcards`. */
static tl_var *listed_size(tl_simplifier *s, const tl_var *list, int64_t dim, bool has_wildcards) {
    tl_var *size = NULL;
    const tl_node *maker = tl_defined_by(list, "prim::ListConstruct");
    if (tl_is_constant_of(list, TL_TAG_LIST)) {
        int64_t at = position_among(list->constant.list->count, dim);
        if (at >= 0) size = tl_new_int(s->context, list->constant.list->items[at].i);
    } else if (maker && !tl_may_be_rearranged(s->aliases, list)) {
        int64_t at = position_among(maker->input_count, dim);
        if (at >= 0) size = tl_input(maker, (int)at);
    }
    return size && (!has_wildcards || tl_is_never_negative(size)) ? size : NULL;
}

static tl_var *size_of(tl_simplifier *s, axis a, int depth_left);

static tl_var *size_of_chunk(tl_simplifier *s, axis a, const tl_node *chunk, int depth_left) {
    const tl_var *count = tl_input(chunk, 1);
    bool is_split;
    if (!tl_is_constant_of(count, TL_TAG_INT) || count->constant.i <= 0 ||
        !compare_dim(s, a, tl_input(chunk, 2), &is_split))
        return NULL;
    tl_var *whole = size_of(s, (axis){tl_input(chunk, 0), a.dim}, depth_left);
    if (!whole || !is_split) return whole;
    bool is_even =
        tl_is_constant_of(whole, TL_TAG_INT) && whole->constant.i % count->constant.i == 0;
    return is_even ? tl_new_int(s->context, whole->constant.i / count->constant.i) : NULL;
}

static tl_var *size_of_transpose(tl_simplifier *s, axis a, const tl_node *node, int depth_left) {
    bool is_first, is_second;
    if (!compare_dim(s, a, tl_input(node, 1), &is_first) ||
        !compare_dim(s, a, tl_input(node, 2), &is_second))
        return NULL;
    int64_t dim = is_first    ? tl_input(node, 2)->constant.i
                  : is_second ? tl_input(node, 1)->constant.i
                              : a.dim;
    return size_of(s, (axis){tl_input(node, 0), dim}, depth_left);
}

static tl_var *size_of(tl_simplifier *s, axis a, int depth_left) {
    const tl_node *node = a.tensor->producer;
    if (!node) return constant_size(s, a.tensor, a.dim);
    if (depth_left-- == 0 || node->kind != TL_NODE_CALL || node->input_count == 0 ||
        tl_may_be_reshaped(s->aliases, a.tensor))
        return NULL;
    const tl_var *first = tl_input(node, 0);
    tl_op_facts facts = tl_facts_of(node);
    int rank = rank_of(s, a.tensor);
    if (rank >= 0 && position_among(rank, a.dim) < 0) return NULL;
    if (facts.shape == TL_LISTED_SIZES)
        return listed_size(s, tl_listed_sizes(node), a.dim, tl_is_tensor_var(first));
    if (TL_CALLS(node, "prim::ListUnpack") && tl_defined_by(first, "aten::chunk") &&
        !tl_may_be_rearranged(s->aliases, first))
        return size_of_chunk(s, a, first->producer, depth_left);
    if (facts.role == TL_ROLE_TRANSPOSE) return size_of_transpose(s, a, node, depth_left);
    if (facts.role == TL_ROLE_LINEAR || facts.role == TL_ROLE_EMBEDDING) {
        bool is_linear = facts.role == TL_ROLE_LINEAR;
        const tl_var *weight = tl_weight_of(node);
        bool is_last = a.dim == -1 || (rank > 0 && a.dim == rank - 1);
        return is_last && rank_of(s, weight) == 2 ? constant_size(s, weight, is_linear ? 0 : 1)
                                                  : NULL;
    }
    /* A transposed convolution's weight has the channels the other way round. */
    if (facts.role == TL_ROLE_CONVOLUTION && !tl_named_input(node, "output_padding")) {
        int weight_rank = rank_of(s, tl_input(node, 1));
        return rank > 0 && rank == weight_rank && position_among(rank, a.dim) == 1
                   ? constant_size(s, tl_input(node, 1), 0)
                   : NULL;
    }
    return tl_keeps_sizes(node) ? size_of(s, (axis){first, a.dim}, depth_left) : NULL;
}

/* Views. A view raises for some strides, so the copy that gave its input those must stay. A reshape
 * does the same without that demand. nn.MultiheadAttention has both kinds below after one copy. */

static bool is_item_of_contiguous(const tl_var *tensor) {
    const tl_node *select = tl_defined_by(tensor, "aten::select.int");
    const tl_node *copy = select ? tl_defined_by(tl_input(select, 0), "aten::contiguous") : NULL;
    return copy && tl_is_constant_int(tl_input(select, 1), 0) &&
           tl_is_constant_int(tl_input(copy, 1), TL_CONTIGUOUS_FORMAT);
}

static bool only_adds_first_dim(tl_simplifier *s, const tl_node *view) {
    const tl_var *input = tl_input(view, 0), *sizes = tl_input(view, 1);
    int rank = rank_of(s, input);
    if (!tl_made_by(input, TL_ROLE_TRANSPOSE) || rank < 0) return false;
    const tl_var *first = listed_size(s, sizes, 0, false);
    if (!first || !tl_is_constant_int(first, 1) || listed_size(s, sizes, rank + 1, false))
        return false;
    for (int d = 0; d < rank; d++) {
        const tl_var *own = size_of(s, (axis){input, d}, MOST_DEPTH);
        const tl_var *wanted = listed_size(s, sizes, d + 1, false);
        if (!own || !wanted || !tl_same_var(own, wanted)) return false;
    }
    return true;
}

static void relax_view(tl_simplifier *s, tl_node *view) {
    tl_var *input = tl_input(view, 0);
    if (!tl_may_be_reshaped(s->aliases, input) &&
        (is_item_of_contiguous(input) || only_adds_first_dim(s, view)))
        TL_RETARGET(s->context, view, "aten::reshape", input, tl_input(view, 1));
}

static bool fold_size(tl_simplifier *s, tl_node *node) {
    if (TL_CALLS(node, "aten::view")) relax_view(s, node);
    if (tl_role_of(node) != TL_ROLE_SIZE || !tl_is_constant_of(tl_input(node, 1), TL_TAG_INT))
        return false;
    int64_t dim = tl_input(node, 1)->constant.i;
    return dim >= -TL_MAX_RANK && dim < TL_MAX_RANK &&
           tl_replace_node(s->context, node,
                           size_of(s, (axis){tl_input(node, 0), dim}, MOST_DEPTH));
}

const tl_simplification tl_fold_sizes = {"sizes", .call = fold_size};
