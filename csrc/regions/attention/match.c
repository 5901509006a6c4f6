/* Finds attention spelled out: a product, perhaps scaled, capped and masked, a softmax, and a
 * second product. Each value in between has one use, so the scores need never exist as a whole. It
 * also takes in the copies that prepare the operands, of that or of scaled_dot_product_attention.
 */
#include "regions/attention/attention.h"

#include <float.h>
#include <math.h>

#include "ops/dim_order/clone_dim_order.h"
#include "regions/explaining.h"
#include "regions/matching.h"
#include "regions/slots.h"

enum {
    MOST_CASTS = 3,
    LONGEST_SPELLING = 10 + MOST_CASTS + TL_MOST_FACTORS + TL_MOST_MASKS,
    NO_PRODUCT = -1
};

typedef struct spelling {
    tl_spelled_attention attention;
    tl_var *operands[TL_ATTENTION_OPERANDS], *softmax_input, *softmax_result;
    tl_var *equations[2], *factors[TL_MOST_FACTORS], *masks[TL_MOST_MASKS];
    int casts;
    int count;
    tl_node *nodes[LONGEST_SPELLING + TL_ATTENTION_OPERANDS * TL_LONGEST_PREPARATION];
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

/* Takes a list of two tensors, and the einsum that it is made for. */
static bool take_einsum(spelling *found, tl_node *list, int product) {
    tl_node *einsum = TL_CALLS(list, "prim::ListConstruct") ? tl_sole_user(list) : NULL;
    if (list->input_count != 2 || !tl_is_plain(einsum, TL_ROLE_EINSUM) ||
        !tl_is_constant_of(tl_input(einsum, 0), TL_TAG_STRING))
        return false;
    found->equations[product] = tl_input(einsum, 0);
    found->attention.needs_replay = true;
    take(found, list);
    take(found, einsum);
    return true;
}

/* Models written for half precision cast the scores to float32, and the weights back. */
static void take_casts(spelling *found) {
    while (found->casts < MOST_CASTS && tl_is_plain(found->next, TL_ROLE_CAST) &&
           tl_input(found->next, 0) == found->scores) {
        found->casts++;
        found->attention.needs_replay = true;
        take(found, found->next);
    }
}

static void add_factor(spelling *found, tl_var *factor, bool divides) {
    found->factors[found->attention.factor_count] = factor;
    found->attention.factors[found->attention.factor_count++].divides = divides;
}

static void add_mask(spelling *found, tl_var *mask, tl_mask_kind kind, float fill) {
    tl_spelled_attention *attention = &found->attention;
    found->masks[attention->mask_count] = mask;
    attention->masks[attention->mask_count++] =
        (tl_score_mask){.kind = kind, .fill = fill, .factors_before = attention->factor_count};
}

static bool take_scores(spelling *found, tl_node *node) {
    if (take_einsum(found, node, 0)) {
        found->operands[TL_QUERY] = tl_input(node, 0);
        found->operands[TL_KEY] = tl_input(node, 1);
        return true;
    }
    bool adds =
        tl_is_plain(node, TL_ROLE_SUM_OF_PRODUCT) && tl_is_constant_number(tl_input(node, 3), 1);
    found->attention.required_rank = adds ? tl_facts_of(node).dims : product_rank(node);
    if (found->attention.required_rank == NO_PRODUCT || node->output_count != 1) return false;
    found->operands[TL_QUERY] = tl_input(node, adds);
    found->operands[TL_KEY] = tl_input(node, adds + 1);
    if (adds) {
        found->attention.is_sum = true;
        add_factor(found, tl_input(node, 4), false);
        add_mask(found, tl_input(node, 0), TL_MASK_ADDED, 0);
    }
    take(found, node);
    return true;
}

/* A factor moves to the queries, so it cannot follow a cap or a mask that is added. */
static bool take_factor(spelling *found) {
    const tl_spelled_attention *attention = &found->attention;
    bool divides, can_move = attention->factor_count < TL_MOST_FACTORS && attention->cap == 0;
    for (int i = 0; i < attention->mask_count; i++)
        can_move &= attention->masks[i].kind != TL_MASK_ADDED;
    tl_var *factor = can_move ? tl_factor_of(found->next, found->scores, &divides) : NULL;
    if (!factor || (!factor->is_constant && factor->type->kind == TL_TYPE_TENSOR)) return false;
    add_factor(found, factor, divides);
    take(found, found->next);
    return true;
}

static bool read_float(const tl_var *var, float *number) {
    double wide;
    if (!var || !var->is_constant || !tl_as_real_factor(var->constant, &wide) ||
        (isfinite(wide) && fabs(wide) > FLT_MAX))
        return false;
    *number = (float)wide;
    return true;
}

/* tanh, and perhaps a constant factor. */
static bool take_cap(spelling *found) {
    if (tl_role_of(found->next) != TL_ROLE_TANH || found->attention.cap != 0 ||
        found->attention.mask_count > 0)
        return false;
    found->attention.cap = 1;
    take(found, found->next);
    bool divides;
    float cap;
    if (found->next && read_float(tl_factor_of(found->next, found->scores, &divides), &cap) &&
        !divides && tl_is_moderate_factor(cap)) {
        found->attention.cap = cap;
        take(found, found->next);
    }
    return true;
}

static bool take_mask(spelling *found) {
    const tl_node *node = found->next;
    tl_var *mask = tl_added_to(node, found->scores);
    tl_mask_kind kind = TL_MASK_ADDED;
    const tl_var *fill = NULL;
    if (tl_is_plain(node, TL_ROLE_WHERE) && tl_input(node, 0) != found->scores) {
        kind = tl_input(node, 1) == found->scores ? TL_MASK_KEEPS : TL_MASK_HIDES;
        mask = tl_input(node, 0);
        fill = tl_input(node, kind == TL_MASK_KEEPS ? 2 : 1);
    } else if (TL_CALLS(node, "aten::masked_fill.Scalar", "aten::masked_fill_.Scalar",
                        "aten::masked_fill.Tensor", "aten::masked_fill_.Tensor") &&
               tl_input(node, 0) == found->scores) {
        kind = TL_MASK_HIDES;
        mask = tl_input(node, 1);
        fill = tl_input(node, 2);
    }
    float number = 0;
    if (!mask || found->attention.mask_count == TL_MOST_MASKS ||
        (fill && !read_float(fill, &number)))
        return false;
    add_mask(found, mask, kind, number);
    take(found, found->next);
    return true;
}

/* matmul, once it is decomposed, views its batch dims as one for bmm and then as several again. */
static void take_views(spelling *found, int most) {
    for (; most > 0 && found->attention.required_rank == 3; most--) {
        if (!tl_is_plain(found->next, TL_ROLE_RESHAPE) && !tl_is_plain(found->next, TL_ROLE_EXPAND))
            return;
        found->attention.regroups = found->attention.needs_replay = true;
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
    return true;
}

static bool take_values(spelling *found) {
    found->softmax_result = found->scores;
    tl_node *list = found->next;
    if (!found->attention.regroups && take_einsum(found, list, 1)) {
        found->attention.values_come_first = tl_input(list, 1) == found->softmax_result;
        found->operands[TL_VALUE] = tl_input(list, !found->attention.values_come_first);
        return found->scores->use_count > 0;
    }
    int rank = product_rank(found->next);
    int *required = &found->attention.required_rank;
    if (rank == NO_PRODUCT || tl_input(found->next, 0) != found->scores ||
        (rank && *required && rank != *required))
        return false;
    *required = TL_MAX(rank, *required);
    found->operands[TL_VALUE] = tl_input(found->next, 1);
    take(found, found->next);
    return found->scores->use_count > 0;
}

static bool take_spelled(spelling *found, tl_node *node) {
    if (!take_scores(found, node)) return false;
    take_views(found, 1);
    do take_casts(found);
    while (found->next && (take_factor(found) || take_cap(found) || take_mask(found)));
    if (!found->next || !take_softmax(found)) return false;
    take_casts(found);
    take_views(found, 2);
    return found->next && take_values(found);
}

static bool take_one_call(spelling *found, tl_node *node) {
    if (!tl_is_plain(node, TL_ROLE_ATTENTION) || node->outputs[0]->use_count == 0 ||
        !tl_is_constant_number(tl_named_input(node, "dropout_p"), 0))
        return false;
    for (int i = 0; i < TL_ATTENTION_OPERANDS; i++) found->operands[i] = tl_input(node, i);
    found->attention.is_one_call = true;
    take(found, node);
    return true;
}

/* The preparation of operands. */

static bool reorders(const tl_node *node) {
    return tl_is_plain(node, TL_ROLE_EXPAND) || tl_is_plain(node, TL_ROLE_PERMUTE) ||
           tl_is_plain(node, TL_ROLE_TRANSPOSE) || (node && TL_CALLS(node, "aten::mT"));
}

/* Whether it gives the same elements in the same shape and dtype. */
static bool only_copies(const tl_node *node) {
    if (TL_CALLS(node, "tl::clone_dim_order.always", "tl::clone_dim_order.if_needed")) {
        for (int i = 1 + TL_STEP_DTYPE; i < node->input_count; i += TL_STEP_ARGS)
            if (!tl_is_constant_of(tl_input(node, i), TL_TAG_NONE)) return false;
        return true;
    }
    return TL_CALLS(node, "aten::contiguous", "aten::clone");
}

typedef struct preparing_step {
    tl_var *source; /* NULL if the node is no such step */
    bool copies;    /* or probably does */
    double factor;
} preparing_step;

static preparing_step read_step(const tl_node *node, bool may_scale) {
    if (node->input_count == 0) return (preparing_step){0};
    preparing_step step = {tl_input(node, 0), true, 1};
    if (only_copies(node) || (tl_is_plain(node, TL_ROLE_REPEAT_EACH) &&
                              tl_is_constant_of(tl_input(node, 2), TL_TAG_INT)))
        return step;
    if (reorders(node) || tl_is_plain(node, TL_ROLE_UNSQUEEZE) ||
        tl_is_plain(node, TL_ROLE_RESHAPE) || tl_facts_of(node).shape == TL_FLATTENED) {
        step.copies = tl_has_trait(node, TL_VIEW_OR_COPY) && reorders(step.source->producer);
        return step;
    }
    bool divides;
    const tl_var *factor = tl_factor_of(node, step.source, &divides);
    if (!may_scale || !factor || !factor->is_constant ||
        !tl_as_real_factor(factor->constant, &step.factor) || !tl_is_moderate_factor(step.factor))
        return (preparing_step){0};
    if (divides) step.factor = 1 / step.factor;
    return step;
}

/* Goes back to the earliest copy that can join the region. `vars` gets what the slots will be of.
 */
static void take_preparation(const tl_aliases *aliases, spelling *found, int operand,
                             tl_var **vars) {
    spelling longer = *found;
    tl_preparation *preparation = &longer.attention.operands[operand];
    const tl_node *last = found->nodes[found->count - 1];
    vars[0] = found->operands[operand];
    while (preparation->length < TL_LONGEST_PREPARATION) {
        tl_node *node = tl_private_producer(vars[preparation->length]);
        preparing_step step = node ? read_step(node, operand != TL_VALUE) : (preparing_step){0};
        if (!step.source) return;
        longer.nodes[longer.count++] = node;
        vars[++preparation->length] = step.source;
        preparation->factor *= step.factor;
        if (!step.copies) continue;
        if (!tl_can_gather_tree(aliases, longer.nodes, longer.count, last)) return;
        longer.attention.needs_replay = true;
        *found = longer;
    }
}

static tl_status match_attention(tl_pass_context *context, const tl_aliases *aliases,
                                 tl_node *node) {
    spelling found = {.attention.operands = {{.factor = 1}, {.factor = 1}, {.factor = 1}}};
    if (!(take_one_call(&found, node) || take_spelled(&found, node)) ||
        !tl_can_gather(aliases, found.nodes, found.count))
        return TL_OK;
    tl_var *prepared[TL_ATTENTION_OPERANDS][TL_LONGEST_PREPARATION + 1];
    for (int i = 0; i < TL_ATTENTION_OPERANDS; i++)
        take_preparation(aliases, &found, i, prepared[i]);
    if (found.count == 1) return TL_OK;

    tl_spelled_attention *attention = TL_ARENA_NEW(&context->graph->arena, tl_spelled_attention, 1);
    if (!attention) return tl_fail_memory(context->err);
    *attention = found.attention;
    tl_node *region;
    TL_TRY(tl_make_region(context, found.nodes, found.count, "tl::attention", &region,
                          &attention->recipe));
    region->payload = attention;
    for (int i = 0; i < TL_ATTENTION_OPERANDS; i++)
        for (int j = 0; j <= attention->operands[i].length; j++)
            attention->operands[i].slots[j] = tl_slot_of(region, attention->recipe, prepared[i][j]);
    for (int i = 0; i < 2; i++)
        attention->equations[i] = tl_slot_of(region, attention->recipe, found.equations[i]);
    for (int i = 0; i < attention->factor_count; i++)
        attention->factors[i].slot = tl_slot_of(region, attention->recipe, found.factors[i]);
    for (int i = 0; i < attention->mask_count; i++)
        attention->masks[i].slot = tl_slot_of(region, attention->recipe, found.masks[i]);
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
