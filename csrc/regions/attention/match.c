/* Finds attention spelled out: a product, perhaps scaled, perhaps masked, a softmax, and a second
 * product. Each value in between has one use, so the scores need never exist as a whole. */
#include "regions/attention/attention.h"

#include <float.h>
#include <math.h>

#include "regions/explaining.h"
#include "regions/matching.h"

enum { LONGEST_SPELLING = 9, NO_PRODUCT = -1 };

typedef struct spelling {
    tl_spelled_attention attention;
    tl_var *query, *key_columns, *value, *factor, *mask, *softmax_input, *softmax_result;
    bool is_sum; /* whether the first product adds the mask itself */
    int count;
    tl_node *nodes[LONGEST_SPELLING];
    tl_var *scores; /* the output of the last node so far */
    tl_node *next;  /* its sole user, or NULL */
} spelling;

static void take(spelling *found, tl_node *node) {
    found->nodes[found->count++] = node;
    found->scores = node->outputs[0];
    found->next = tl_sole_user(node);
}

/* The rank that the product needs of both factors; 0 for any. */
static int product_rank(const tl_node *node) {
    return tl_is_plain(node, TL_ROLE_PRODUCT) ? tl_facts_of(node).dims : NO_PRODUCT;
}

static bool take_scores(spelling *found, tl_node *node) {
    bool adds =
        tl_is_plain(node, TL_ROLE_SUM_OF_PRODUCT) && tl_is_constant_number(tl_input(node, 3), 1);
    found->attention.required_rank = adds ? tl_facts_of(node).dims : product_rank(node);
    if (found->attention.required_rank == NO_PRODUCT || node->output_count != 1) return false;
    found->query = tl_input(node, adds);
    found->key_columns = tl_input(node, adds + 1);
    if (adds) {
        found->is_sum = true;
        found->mask = tl_input(node, 0);
        found->attention.mask_kind = TL_MASK_ADDED;
        found->factor = tl_input(node, 4);
    }
    take(found, node);
    return true;
}

static void take_factor(spelling *found) {
    tl_var *factor = tl_factor_of(found->next, found->scores, &found->attention.divides);
    if (!factor || (!factor->is_constant && factor->type->kind == TL_TYPE_TENSOR)) return;
    found->factor = factor;
    take(found, found->next);
}

static void take_mask(spelling *found) {
    found->mask = tl_added_to(found->next, found->scores);
    if (found->mask) {
        found->attention.mask_kind = TL_MASK_ADDED;
    } else if (TL_CALLS(found->next, "aten::masked_fill.Scalar", "aten::masked_fill_.Scalar") &&
               tl_input(found->next, 0) == found->scores) {
        const tl_var *fill = tl_input(found->next, 2);
        if (!tl_is_constant_of(fill, TL_TAG_FLOAT) && !tl_is_constant_of(fill, TL_TAG_INT)) return;
        double number = tl_number_as_float(fill->constant);
        if (isfinite(number) && fabs(number) > FLT_MAX) return;
        found->mask = tl_input(found->next, 1);
        found->attention.mask_kind = TL_MASK_HIDES;
        found->attention.fill = (float)number;
    }
    if (found->mask) take(found, found->next);
}

/* matmul, once it is decomposed, views its batch dims as one for bmm and then as several again. */
static void take_views(spelling *found, int most) {
    for (; most > 0 && found->attention.required_rank == 3 && !found->is_sum; most--) {
        if (!tl_is_plain(found->next, TL_ROLE_RESHAPE) && !tl_is_plain(found->next, TL_ROLE_EXPAND))
            return;
        found->attention.regroups = true;
        take(found, found->next);
    }
}

static bool take_softmax(spelling *found) {
    tl_node *node = found->next;
    bool is_safe = TL_CALLS(node, "aten::_safe_softmax");
    if (!is_safe && !tl_is_plain(node, TL_ROLE_SOFTMAX)) return false;
    const tl_var *dtype = tl_named_input(node, "dtype"),
                 *widens = tl_named_input(node, "half_to_float");
    if ((dtype && !tl_is_constant_of(dtype, TL_TAG_NONE) &&
         !tl_is_constant_int(dtype, TL_FLOAT32)) ||
        (widens && !tl_is_constant_bool(widens, false)) ||
        !tl_is_constant_of(tl_input(node, 1), TL_TAG_INT))
        return false;
    found->attention.blind_rows_are_0 = is_safe;
    found->softmax_input = found->scores;
    found->attention.softmax_dim = tl_input(node, 1)->constant.i;
    take(found, node);
    /* Models written for half precision cast the weights back. */
    node = found->next;
    if (node && TL_CALLS(node, "aten::to.dtype") &&
        tl_is_constant_int(tl_input(node, 1), TL_FLOAT32) &&
        tl_is_constant_of(tl_input(node, 4), TL_TAG_NONE))
        take(found, node);
    return true;
}

static bool take_values(spelling *found) {
    int rank = product_rank(found->next);
    int *required = &found->attention.required_rank;
    if (rank == NO_PRODUCT || tl_input(found->next, 0) != found->scores ||
        (rank && *required && rank != *required))
        return false;
    *required = TL_MAX(rank, *required);
    found->softmax_result = found->scores;
    found->value = tl_input(found->next, 1);
    take(found, found->next);
    return found->scores->use_count > 0;
}

static tl_status match_attention(tl_pass_context *context, const tl_aliases *aliases,
                                 tl_node *node) {
    spelling found = {0};
    if (!take_scores(&found, node)) return TL_OK;
    take_views(&found, 1);
    if (found.next && !found.mask) take_factor(&found);
    if (found.next && !found.mask) take_mask(&found);
    if (!found.next || !take_softmax(&found)) return TL_OK;
    take_views(&found, 2);
    if (!found.next || !take_values(&found) || !tl_can_gather(aliases, found.nodes, found.count))
        return TL_OK;

    tl_spelled_attention *attention = TL_ARENA_NEW(&context->graph->arena, tl_spelled_attention, 1);
    if (!attention) return tl_fail_memory(context->err);
    *attention = found.attention;
    tl_node *region;
    TL_TRY(tl_make_region(context, found.nodes, found.count, "tl::attention", &region,
                          &attention->recipe));
    region->payload = attention;
    attention->query = tl_slot_of(region, attention->recipe, found.query);
    attention->key_columns = tl_slot_of(region, attention->recipe, found.key_columns);
    attention->value = tl_slot_of(region, attention->recipe, found.value);
    attention->factor = tl_slot_of(region, attention->recipe, found.factor);
    attention->mask = tl_slot_of(region, attention->recipe, found.mask);
    attention->scores = tl_slot_of(region, attention->recipe, found.softmax_input);
    attention->weights = tl_slot_of(region, attention->recipe, found.softmax_result);
    tl_pass_note(context, node, "fused %d calls", found.count);
    return TL_OK;
}

static tl_status fuse_attention(tl_pass_context *context) {
    return tl_match_calls(context, match_attention);
}

static const tl_pass *const passes[] = {&(const tl_pass){"fuse_attention", fuse_attention}, NULL};
const tl_region_kind tl_attention_regions = {.passes = passes, .explain = tl_explain_attention};
