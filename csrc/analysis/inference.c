/* Applies the shape rule and the dtype rule in an operator's row to what is known of a call's
 * inputs.
 *
 * Knowledge is a set of possibilities, one bit for each. A tensor with 2 or 3 dims has the ranks
 * 0b1100, so unsqueezing it shifts the set left to 0b11000, which is 3 or 4 dims. */
#include "analysis/inference.h"

#include "analysis/knowledge.h"

static const tl_kinds unknown = {TL_ANY_RANK, TL_ANY_DTYPE};

static tl_kinds input_kinds(const tl_knowledge *knowledge, const tl_node *node, int i) {
    return tl_known_kinds(knowledge, tl_input(node, i));
}

static bool may_be_tensor(const tl_var *var) {
    return tl_type_tags(var->type) & 1U << TL_TAG_TENSOR;
}

/* A call that reshapes in place has no rule, since its input is not afterwards what it was. */
static tl_op_facts rules_of(const tl_node *node) {
    return node->input_count == 0 || tl_node_reshapes(node) ? (tl_op_facts){0} : tl_facts_of(node);
}

/* Sets of ranks. */

static uint32_t exactly(int64_t rank) {
    return rank >= 0 && rank <= TL_MAX_RANK ? 1U << rank : TL_ANY_RANK;
}

/* The ranks that the larger of two ranks may be: those of either, from the higher minimum on. */
static uint32_t larger_of(uint32_t a, uint32_t b) {
    uint32_t lowest = TL_MAX(a & (0 - a), b & (0 - b));
    return (a | b) & ~(lowest - 1);
}

/* Lists. */

/* The number of items; -1 if it is not known. */
static int64_t length_of(const tl_knowledge *knowledge, const tl_var *list) {
    if (tl_is_constant_of(list, TL_TAG_LIST)) return list->constant.list->count;
    const tl_node *maker = tl_defined_by(list, "prim::ListConstruct");
    return maker && !tl_may_be_rearranged(knowledge->aliases, list) ? maker->input_count : -1;
}

tl_var *tl_listed_sizes(const tl_node *node) {
    return tl_input(node, node->callee.op->args[0].tags == 1U << TL_TAG_TENSOR);
}

/* What the items of a list that is joined have in common. cat passes over empty 1-d tensors, so
 * only an item that is surely not 1-d decides the rank. */
static tl_kinds joined_kinds(const tl_knowledge *knowledge, const tl_var *list) {
    const tl_node *maker = length_of(knowledge, list) > 0 ? list->producer : NULL;
    if (!maker) return unknown;
    tl_kinds any = {0, 0};
    uint32_t decided = TL_ANY_RANK;
    for (int i = 0; i < maker->input_count; i++) {
        tl_kinds item = input_kinds(knowledge, maker, i);
        any = (tl_kinds){any.ranks | item.ranks, any.dtypes | item.dtypes};
        if (!(item.ranks & exactly(1))) decided &= item.ranks;
    }
    return (tl_kinds){any.ranks & decided,
                      tl_only_member(any.dtypes) >= 0 ? any.dtypes : TL_ANY_DTYPE};
}

/* Ranks. */

static bool has_one_tensor(const tl_node *node) {
    for (int i = 1; i < node->input_count; i++)
        if (may_be_tensor(tl_input(node, i))) return false;
    return true;
}

bool tl_keeps_sizes(const tl_node *node) {
    if (node->input_count == 0 || !tl_is_tensor_var(tl_input(node, 0)) || tl_node_reshapes(node))
        return false;
    tl_shape_rule rule = rules_of(node).shape;
    return tl_returns_destination(node) || rule == TL_SAME_SIZES ||
           (rule == TL_BROADCAST && has_one_tensor(node));
}

const tl_var *tl_input_of_same_rank(const tl_knowledge *knowledge, const tl_node *node) {
    tl_op_facts facts = rules_of(node);
    bool same =
        tl_keeps_sizes(node) || facts.shape == TL_SAME_RANK || facts.shape == TL_SPATIAL ||
        (facts.role == TL_ROLE_LINEAR && input_kinds(knowledge, node, 1).ranks == exactly(2));
    return same ? tl_input(node, 0) : NULL;
}

static uint32_t broadcast_ranks(const tl_knowledge *knowledge, const tl_node *node) {
    uint32_t ranks = exactly(0);
    for (int i = 0; i < node->input_count; i++) {
        const tl_var *input = tl_input(node, i);
        if (tl_is_tensor_var(input))
            ranks = larger_of(ranks, input_kinds(knowledge, node, i).ranks);
        else if (may_be_tensor(input)) ranks = larger_of(ranks, TL_ANY_RANK);
    }
    return ranks;
}

static uint32_t reduced_ranks(const tl_knowledge *knowledge, const tl_node *node, uint32_t ranks) {
    const tl_var *dim = tl_named_input(node, "dim"), *keep = tl_named_input(node, "keepdim");
    if (!dim) return exactly(0);
    if (tl_is_constant_bool(keep, true)) return ranks;
    if (!tl_is_constant_bool(keep, false)) return TL_ANY_RANK;
    int64_t count = dim->type->kind == TL_TYPE_INT ? 1 : length_of(knowledge, dim);
    /* A 0-d tensor can be reduced over dim 0, and stays as it is. */
    return count > 0 && count <= TL_MAX_RANK ? ranks >> count | (ranks & exactly(0)) : TL_ANY_RANK;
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
        if ((ranks & exactly(rank)) && from >= 0 && from <= to && to < count)
            result |= exactly(count - (to - from));
    }
    return result;
}

/* A vector among the factors would take a dim away. */
static uint32_t multiplied_ranks(uint32_t a, uint32_t b) {
    return (a | b) & exactly(1) ? TL_ANY_RANK : larger_of(a, b);
}

static uint32_t infer_ranks(const tl_knowledge *knowledge, const tl_node *node, tl_op_facts facts) {
    const tl_var *first = tl_input(node, 0);
    uint32_t ranks = tl_known_kinds(knowledge, first).ranks;
    if (TL_CALLS(node, "tl::require_rank") && tl_is_constant_of(tl_input(node, 1), TL_TAG_INT))
        return ranks & exactly(tl_input(node, 1)->constant.i);
    if (facts.shape == TL_SPATIAL)
        return ranks & (exactly(facts.dims + 1) | exactly(facts.dims + 2));
    if (tl_input_of_same_rank(knowledge, node)) return ranks;
    if (facts.role == TL_ROLE_EMBEDDING && ranks == exactly(2))
        return input_kinds(knowledge, node, 1).ranks << 1;
    switch (facts.shape) {
    case TL_FIXED_RANK: return exactly(facts.dims);
    case TL_BROADCAST: return broadcast_ranks(knowledge, node);
    case TL_LISTED_SIZES:
    case TL_LISTED_RANK: return exactly(length_of(knowledge, tl_listed_sizes(node)));
    case TL_SIZES_OF_SECOND: return input_kinds(knowledge, node, 1).ranks;
    case TL_ONE_MORE_DIM: return ranks << 1;
    case TL_ONE_DIM_LESS: return ranks >> 1;
    case TL_PERHAPS_SQUEEZED: return ranks | ranks >> 1;
    case TL_FLATTENED: return flattened_ranks(node, ranks);
    case TL_REDUCED: return reduced_ranks(knowledge, node, ranks);
    case TL_MULTIPLIED: return multiplied_ranks(ranks, input_kinds(knowledge, node, 1).ranks);
    case TL_JOINED: return joined_kinds(knowledge, first).ranks;
    case TL_STACKED: return joined_kinds(knowledge, first).ranks << 1;
    case TL_TAKEN_FROM_INPUT: return ranks;
    default: return TL_ANY_RANK;
    }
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

/* Whether the first input is a floating tensor, and no other input can promote it. */
static bool has_one_float_dtype(const tl_knowledge *knowledge, const tl_node *node) {
    uint32_t dtypes = input_kinds(knowledge, node, 0).dtypes;
    if (!tl_is_tensor_var(tl_input(node, 0)) || (dtypes & ~(uint32_t)TL_FLOAT_DTYPES)) return false;
    for (int i = 0; i < node->input_count; i++) {
        const tl_var *input = tl_input(node, i);
        if (tl_type_tags(input->type) & 1U << TL_TAG_COMPLEX) return false;
        if (!may_be_tensor(input)) continue;
        /* A traced number is a float64 tensor that promotes as a number does. */
        uint32_t own = input_kinds(knowledge, node, i).dtypes;
        bool is_number =
            tl_is_constant_of(input, TL_TAG_TENSOR) && input->constant.tensor->wrapped_number;
        if (is_number ? i == 0 || (own & 1U << TL_COMPLEX128)
                      : i > 0 && tl_only_member(own | dtypes) < 0)
            return false;
    }
    return true;
}

bool tl_keeps_dtype(const tl_knowledge *knowledge, const tl_node *node) {
    tl_dtype_rule rule = rules_of(node).dtype;
    return rule == TL_SAME_DTYPE ||
           (rule == TL_SAME_FLOAT_DTYPE && has_one_float_dtype(knowledge, node));
}

/* A layer raises unless its weights have its input's dtype, so they tell what that is. */
static uint32_t dtypes_of_weights(const tl_knowledge *knowledge, const tl_node *node,
                                  uint32_t weights) {
    uint32_t dtypes = TL_ANY_DTYPE;
    for (; weights; weights &= weights - 1)
        dtypes &= input_kinds(knowledge, node, __builtin_ctz(weights)).dtypes;
    return dtypes;
}

static uint32_t infer_dtypes(const tl_knowledge *knowledge, const tl_node *node,
                             tl_op_facts facts) {
    const tl_var *first = tl_input(node, 0);
    uint32_t dtypes = tl_known_kinds(knowledge, first).dtypes;
    if (facts.shape == TL_JOINED || facts.shape == TL_STACKED)
        return joined_kinds(knowledge, first).dtypes;
    if (tl_returns_destination(node) || tl_keeps_dtype(knowledge, node))
        return dtypes & dtypes_of_weights(knowledge, node, facts.weights);
    if (first->type->kind == TL_TYPE_INT && TL_CALLS(node, "prim::NumToTensor.Scalar"))
        return 1U << TL_INT64;
    switch (facts.dtype) {
    case TL_DTYPE_OF_SECOND: return input_kinds(knowledge, node, 1).dtypes;
    case TL_BOOL_DTYPE: return 1U << TL_BOOL;
    case TL_NAMED_OR_SAME_DTYPE: return named_dtypes(node, dtypes);
    case TL_NAMED_OR_FLOAT32: return named_dtypes(node, 1U << TL_FLOAT32);
    case TL_NAMED_OR_UNKNOWN_DTYPE: return named_dtypes(node, TL_ANY_DTYPE);
    default: return TL_ANY_DTYPE;
    }
}

tl_kinds tl_infer_kinds(const tl_knowledge *knowledge, const tl_node *node) {
    if (node->input_count == 0 || tl_node_reshapes(node)) return unknown;
    tl_op_facts facts = tl_facts_of(node);
    return (tl_kinds){infer_ranks(knowledge, node, facts), infer_dtypes(knowledge, node, facts)};
}

bool tl_is_never_negative(const tl_var *var) {
    if (var->is_constant) return var->constant.i >= 0;
    return tl_made_by(var, TL_ROLE_SIZE) || tl_made_by(var, TL_ROLE_NUMEL);
}
