/* Finds attention spelled out: a product, perhaps scaled, perhaps masked, a softmax, and a second
 * product. Each value in between has one use, so the scores need never exist as a whole. */
#include "regions/attention/attention.h"

#include <float.h>
#include <math.h>

#include "regions/chain.h"

enum { LONGEST_SPELLING = 6, NO_PRODUCT = -1 };

typedef struct spelling {
    tl_spelled_attention attention;
    tl_var *query, *key_columns, *value, *factor, *mask;
    int count;
    tl_node *nodes[LONGEST_SPELLING];
    tl_var *scores; /* the output of the last node so far */
    tl_node *next;  /* its sole user, or NULL */
} spelling;

static void take(spelling *it, tl_node *node) {
    it->nodes[it->count++] = node;
    it->scores = node->outputs[0];
    it->next = tl_sole_user(node);
}

/* The rank that the product needs of both factors; 0 for any. */
static int product_rank(const tl_node *node) {
    if (tl_node_calls(node, "aten::matmul", TL_FORM_PLAIN)) return 0;
    if (tl_node_calls(node, "aten::mm", TL_FORM_PLAIN)) return 2;
    return tl_node_calls(node, "aten::bmm", TL_FORM_PLAIN) ? 3 : NO_PRODUCT;
}

static bool take_scores(spelling *it, tl_node *node) {
    bool adds = tl_node_calls(node, "aten::baddbmm", TL_FORM_PLAIN) &&
                tl_is_constant_one(tl_input(node, 3));
    it->attention.required_rank = adds ? 3 : product_rank(node);
    if (it->attention.required_rank == NO_PRODUCT || node->output_count != 1) return false;
    it->query = tl_input(node, adds);
    it->key_columns = tl_input(node, adds + 1);
    if (adds) {
        it->mask = tl_input(node, 0);
        it->attention.mask_kind = TL_MASK_ADDED;
        it->factor = tl_input(node, 4);
    }
    take(it, node);
    return true;
}

static void take_factor(spelling *it) {
    tl_var *factor = tl_factor_of(it->next, it->scores, &it->attention.divides);
    if (!factor || (!factor->is_constant && factor->type->kind == TL_TYPE_TENSOR)) return;
    it->factor = factor;
    take(it, it->next);
}

static void take_mask(spelling *it) {
    it->mask = tl_added_to(it->next, it->scores);
    if (it->mask) {
        it->attention.mask_kind = TL_MASK_ADDED;
    } else if (tl_applies_to(it->next, "aten::masked_fill.Scalar", it->scores)) {
        const tl_var *fill = tl_input(it->next, 2);
        if (!tl_is_constant_of(fill, TL_TAG_FLOAT) && !tl_is_constant_of(fill, TL_TAG_INT)) return;
        double number = tl_number_as_float(fill->constant);
        if (isfinite(number) && fabs(number) > FLT_MAX) return;
        it->mask = tl_input(it->next, 1);
        it->attention.mask_kind = TL_MASK_HIDES;
        it->attention.fill = (float)number;
    }
    if (it->mask) take(it, it->next);
}

static bool is_float32(const tl_var *dtype) {
    return tl_is_constant_of(dtype, TL_TAG_INT) && dtype->constant.i == TL_FLOAT32;
}

static bool take_softmax(spelling *it) {
    tl_node *node = it->next;
    bool matches = false;
    if (tl_node_calls(node, "aten::softmax.int", TL_FORM_PLAIN))
        matches =
            tl_is_constant_of(tl_input(node, 2), TL_TAG_NONE) || is_float32(tl_input(node, 2));
    else if (tl_node_calls(node, "aten::_softmax", TL_FORM_PLAIN))
        matches = tl_is_constant_bool(tl_input(node, 2), false);
    if (!matches || !tl_is_constant_of(tl_input(node, 1), TL_TAG_INT)) return false;
    it->attention.softmax_dim = tl_input(node, 1)->constant.i;
    take(it, node);
    /* Models written for half precision cast the weights back. */
    node = it->next;
    if (node && tl_node_calls(node, "aten::to.dtype", TL_FORM_PLAIN) &&
        is_float32(tl_input(node, 1)) && tl_is_constant_of(tl_input(node, 4), TL_TAG_NONE))
        take(it, node);
    return true;
}

static bool take_values(spelling *it) {
    int rank = product_rank(it->next);
    int *required = &it->attention.required_rank;
    if (rank == NO_PRODUCT || tl_input(it->next, 0) != it->scores ||
        (rank && *required && rank != *required))
        return false;
    *required = TL_MAX(rank, *required);
    it->value = tl_input(it->next, 1);
    take(it, it->next);
    return it->scores->use_count > 0;
}

static tl_status match_attention(tl_pass_context *context, const tl_aliases *aliases, tl_node *node,
                                 void *data) {
    (void)data;
    spelling it = {0};
    if (!take_scores(&it, node)) return TL_OK;
    if (it.next && !it.mask) take_factor(&it);
    if (it.next && !it.mask) take_mask(&it);
    if (!it.next || !take_softmax(&it) || !it.next || !take_values(&it) ||
        !tl_can_gather(aliases, it.nodes, it.count))
        return TL_OK;

    tl_spelled_attention *attention = TL_ARENA_NEW(&context->graph->arena, tl_spelled_attention, 1);
    if (!attention) return tl_fail_memory(context->err);
    *attention = it.attention;
    tl_node *region;
    TL_TRY(
        tl_make_region(context, it.nodes, it.count, "tl::attention", &region, &attention->recipe));
    region->payload = attention;
    attention->query = tl_slot_of(region, attention->recipe, it.query);
    attention->key_columns = tl_slot_of(region, attention->recipe, it.key_columns);
    attention->value = tl_slot_of(region, attention->recipe, it.value);
    attention->factor = tl_slot_of(region, attention->recipe, it.factor);
    attention->mask = tl_slot_of(region, attention->recipe, it.mask);
    tl_pass_note(context, node, "fused %d calls", it.count);
    return TL_OK;
}

static tl_status fuse_attention(tl_pass_context *context) {
    return tl_match_calls(context, match_attention, NULL);
}

const tl_pass tl_attention_pass = {"fuse_attention", fuse_attention};
