/* Plans and runs the region that stands for attention. A decoder's keys grow with each token, so it
 * plans without replaying its recipe, unless that has views, casts, copies or an einsum. */
#include "analysis/operator_facts.h"
#include "regions/attention/attention.h"
#include "regions/slots.h"

/* `slots` is NULL if the recipe was not replayed. */
static bool read_matrices(const tl_call *call, const tl_value *slots, int operand,
                          tl_layout *layout) {
    const tl_spelled_attention *spelled = call->payload;
    int slot = spelled->operands[operand].slots[0];
    tl_value value = slots ? slots[slot] : tl_slot_value(call, spelled->recipe, slot);
    if (!tl_is_tensor(value)) return false;
    tl_layout_assign(layout, &value.tensor->layout);
    return layout->dtype == TL_FLOAT32 && layout->rank >= 2;
}

/* Also copies the layouts of the masks. */
static tl_status read_rules(tl_call *call, tl_attention_rules *rules, tl_layout *masks) {
    const tl_spelled_attention *spelled = call->payload;
    double scales[TL_MOST_FACTORS + 1]; /* the product of the factors from each on */
    scales[spelled->factor_count] = 1;
    for (int i = spelled->factor_count - 1; i >= 0; i--) {
        double factor;
        if (!tl_slot_number(call, spelled->recipe, spelled->factors[i].slot, &factor) ||
            !tl_is_moderate_factor(factor))
            return tl_decline(call,
                              "its scale is not a real number between 1/1024 and 1024; scale the "
                              "queries instead of the scores");
        scales[i] = scales[i + 1] * (spelled->factors[i].divides ? 1 / factor : factor);
    }
    *rules = (tl_attention_rules){.scale = (float)scales[0],
                                  .cap = spelled->cap,
                                  .blind_rows_are_0 = spelled->blind_rows_are_0};
    for (int i = 0; i < spelled->mask_count; i++) {
        const tl_score_mask *mask = &spelled->masks[i];
        const tl_tensor *tensor = tl_slot_tensor(call, spelled->recipe, mask->slot);
        if (!tensor || tensor->layout.dtype != (mask->kind == TL_MASK_ADDED ? TL_FLOAT32 : TL_BOOL))
            return tl_decline(
                call, "its mask has another dtype; add a float32 mask, or fill by a bool one");
        tl_layout_assign(&masks[i], &tensor->layout);
        rules->prior_mask = rules->mask;
        rules->prior_fill = rules->fill;
        rules->mask = mask->kind;
        rules->fill = mask->fill * (float)scales[mask->factors_before];
    }
    return TL_OK;
}

static tl_status arrange_heads(tl_call *call, tl_attention_layouts *layouts, const tl_layout *masks,
                               tl_layout *result) {
    int count = ((const tl_spelled_attention *)call->payload)->mask_count;
    if (tl_arrange_heads(layouts, count ? &masks[count - 1] : NULL, false, result, call->err) ==
            TL_OK &&
        (count < 2 ||
         tl_broadcast_to(masks, &layouts->mask, &layouts->prior_mask, call->err) == TL_OK))
        return TL_OK;
    return tl_decline(call,
                      "the shapes of its queries, keys, values and mask do not fit one another");
}

static bool have_same_batch(const tl_layout *a, const tl_layout *b) {
    if (a->rank != b->rank) return false;
    for (int d = 0; d < a->rank - 2; d++)
        if (a->sizes[d] != b->sizes[d]) return false;
    return true;
}

/* Gives a batch of matrices the batch dims of `scores`, which has as many matrices. */
static void split_batch(tl_layout *matrices, const tl_layout *scores) {
    tl_layout split = {.dtype = matrices->dtype, .rank = scores->rank};
    int64_t stride = matrices->strides[0];
    for (int d = split.rank - 1; d >= 0; d--) {
        int own = d - split.rank + 3;
        split.sizes[d] = own > 0 ? matrices->sizes[own] : scores->sizes[d];
        split.strides[d] = own > 0 ? matrices->strides[own] : stride;
        if (own <= 0) stride *= split.sizes[d];
    }
    tl_layout_assign(matrices, &split);
}

/* Declares the result, and arranges the three operands in the batch dims that the mask is for. */
static tl_status regroup(tl_call *call, const tl_value *slots, tl_attention_layouts *layouts,
                         tl_layout *masks) {
    const tl_spelled_attention *spelled = call->payload;
    const tl_layout *scores = &slots[spelled->scores].tensor->layout;
    const tl_layout *weights = &slots[spelled->weights].tensor->layout;
    const int64_t sizes[] = {layouts->query.sizes[0], layouts->query.sizes[1],
                             layouts->key.sizes[2]};
    tl_layout product;
    tl_contiguous_layout(&product, TL_FLOAT32, 3, sizes);
    if (!tl_same_shape(weights, &product) || scores->rank < 2 || tl_numel(scores) == 0 ||
        scores->sizes[scores->rank - 2] != sizes[1] || scores->sizes[scores->rank - 1] != sizes[2])
        return tl_decline(call, "the views of its scores do more than regroup the batch dims");
    tl_layout_assign(tl_plan_result(call, 0), &slots[spelled->recipe->results[0]].tensor->layout);
    split_batch(&layouts->query, scores);
    split_batch(&layouts->key, scores);
    split_batch(&layouts->value, scores);
    if (!spelled->is_sum) return TL_OK;
    tl_layout addend = masks[0];
    TL_TRY(tl_broadcast_to(&addend, &product, masks, call->err));
    split_batch(masks, scores);
    return TL_OK;
}

typedef struct spelled_plan {
    tl_heads heads;
    tl_layout result;                                     /* in the batch dims of the heads */
    int masks[TL_MOST_MASKS];                             /* their slots from the last on, or -1 */
    const tl_preparation *sources[TL_ATTENTION_OPERANDS]; /* an einsum may take the keys first */
    bool prepares[TL_ATTENTION_OPERANDS]; /* whether the copies must be made after all */
} spelled_plan;

/* These three declare the result, and fill in all but the plan's `heads`. */

static tl_status arrange_one_call(tl_call *call, const tl_value *slots, spelled_plan *plan,
                                  tl_attention_layouts *layouts, tl_attention_rules *rules) {
    enum { MASK = 3, ARGUMENTS = 8 };
    const tl_recipe *recipe = ((const tl_spelled_attention *)call->payload)->recipe;
    const tl_recipe_step *step = &recipe->steps[recipe->step_count - 1];
    tl_value args[ARGUMENTS];
    for (int i = 0; i < ARGUMENTS; i++) args[i] = slots[step->inputs[i]];
    TL_TRY(tl_read_scaled_dot_product(args, layouts, rules, &plan->result, call->err));
    plan->masks[0] = rules->mask == TL_MASK_NONE ? -1 : step->inputs[MASK];
    tl_layout_assign(&plan->result, &slots[step->first_output].tensor->layout);
    tl_layout_assign(tl_plan_result(call, 0), &plan->result);
    return TL_OK;
}

static tl_status arrange_spelled(tl_call *call, const tl_value *slots, spelled_plan *plan,
                                 tl_attention_layouts *layouts, tl_attention_rules *rules) {
    const tl_spelled_attention *spelled = call->payload;
    tl_layout masks[TL_MOST_MASKS];
    TL_TRY(read_rules(call, rules, masks));
    int rank = TL_MAX(layouts->query.rank, layouts->key.rank);

    if (spelled->required_rank &&
        (rank != spelled->required_rank || !have_same_batch(&layouts->query, &layouts->key) ||
         !have_same_batch(&layouts->query, &layouts->value)))
        return tl_raise(call, "the factors of mm and bmm do not broadcast");
    if (spelled->regroups) {
        TL_TRY(regroup(call, slots, layouts, masks));
        rank = layouts->query.rank;
    }
    if (spelled->softmax_dim != -1 && spelled->softmax_dim != rank - 1)
        return tl_decline(call, "its softmax is not over the last dim");

    /* The mask must fit the scores, which the values have no part in broadcasting. */
    if (spelled->mask_count > 0 && !have_same_batch(&layouts->key, &layouts->value))
        return tl_decline(
            call,
            "it has a mask, and its keys and values have different batch dims; expand them alike");
    tl_transpose_matrices(&layouts->key);
    TL_TRY(arrange_heads(call, layouts, masks, &plan->result));
    if (!spelled->regroups) tl_layout_assign(tl_plan_result(call, 0), &plan->result);
    return TL_OK;
}

static tl_status arrange_einsum(tl_call *call, const tl_value *slots, spelled_plan *plan,
                                tl_attention_layouts *layouts, tl_attention_rules *rules) {
    const tl_spelled_attention *spelled = call->payload;
    tl_layout masks[TL_MOST_MASKS], contiguous;
    TL_TRY(read_rules(call, rules, masks));
    tl_layout_assign(&plan->result, &slots[spelled->recipe->results[0]].tensor->layout);
    tl_layout_assign(tl_plan_result(call, 0), &plan->result);
    bool keys_come_first;
    if (spelled->regroups ||
        !tl_arrange_subscripts(call, slots, layouts, masks, &plan->result, &keys_come_first))
        return tl_decline(call, "its einsums are not those of attention, or a tensor is empty");
    plan->sources[TL_QUERY] = &spelled->operands[keys_come_first ? TL_KEY : TL_QUERY];
    plan->sources[TL_KEY] = &spelled->operands[keys_come_first ? TL_QUERY : TL_KEY];
    return arrange_heads(call, layouts, masks, &contiguous);
}

static tl_status plan_spelled(tl_call *call) {
    const tl_spelled_attention *spelled = call->payload;
    const tl_preparation *operands = spelled->operands;
    const tl_value *slots = NULL;
    if (spelled->needs_replay) TL_TRY(tl_replay_recipe(call, spelled->recipe, &slots));
    TL_NEW_PLAN(call, spelled_plan, plan);
    for (int i = 0; i < TL_MOST_MASKS; i++)
        plan->masks[i] =
            i < spelled->mask_count ? spelled->masks[spelled->mask_count - 1 - i].slot : -1;
    tl_attention_layouts layouts;
    tl_layout *each[] = {&layouts.query, &layouts.key, &layouts.value};
    for (int i = 0; i < TL_ATTENTION_OPERANDS; i++) {
        plan->sources[i] = &operands[i];
        if (!read_matrices(call, slots, i, each[i]))
            return tl_decline(call, "its queries, keys and values are not all float32 matrices; "
                                    "convert them with .float()");
    }
    tl_attention_rules rules;
    if (!slots) TL_TRY(arrange_spelled(call, NULL, plan, &layouts, &rules));
    else if (spelled->is_one_call) TL_TRY(arrange_one_call(call, slots, plan, &layouts, &rules));
    else if (spelled->equations[0] < 0 && spelled->equations[1] < 0)
        TL_TRY(arrange_spelled(call, slots, plan, &layouts, &rules));
    else TL_TRY(arrange_einsum(call, slots, plan, &layouts, &rules));
    if (slots && !tl_steps_make_float32(spelled->recipe, slots))
        return tl_decline(call, "its scores or weights are cast to another dtype than float32");
    for (int i = 0; i < TL_ATTENTION_OPERANDS; i++) {
        plan->prepares[i] = slots && !tl_see_through(plan->sources[i], slots, each[i]);
        if (!plan->prepares[i]) rules.scale = (float)(rules.scale * plan->sources[i]->factor);
    }
    tl_plan_heads(&plan->heads, &layouts, rules);
    if (plan->heads.query.copied)
        tl_note_detour(
            call,
            "its queries are copied first, as their features have a stride other than 1; keep the features last in memory");
    return TL_OK;
}

static tl_status find_data(tl_call *call, int operand, const char **data) {
    const tl_recipe *recipe = ((const tl_spelled_attention *)call->payload)->recipe;
    const spelled_plan *plan = call->plan;
    const tl_preparation *preparation = plan->sources[operand];
    tl_value tensor = tl_slot_value(call, recipe, preparation->slots[preparation->length]);
    if (plan->prepares[operand]) TL_TRY(tl_run_preparation(call, recipe, preparation, &tensor));
    *data = tensor.tensor->data;
    return TL_OK;
}

static tl_status run_spelled(tl_call *call) {
    const tl_spelled_attention *spelled = call->payload;
    const spelled_plan *plan = call->plan;
    const char *masks[TL_MOST_MASKS] = {0};
    for (int i = 0; i < TL_MOST_MASKS && plan->masks[i] >= 0; i++)
        masks[i] = tl_slot_tensor(call, spelled->recipe, plan->masks[i])->data;
    tl_attention_data data = {.mask = masks[0], .prior_mask = masks[1]};
    TL_TRY(find_data(call, TL_QUERY, &data.query));
    TL_TRY(find_data(call, TL_KEY, &data.key));
    TL_TRY(find_data(call, TL_VALUE, &data.value));
    tl_tensor *by_heads;
    TL_TRY(tl_tensor_alias(tl_result_tensor(call, 0), &by_heads, call->err));
    tl_layout_assign(&by_heads->layout, &plan->result);
    tl_status status = tl_run_heads(call, &plan->heads, data, by_heads);
    tl_release(tl_tensor_value(by_heads));
    return status;
}

/* The first product, or the one call. */
static const tl_node *main_node(const tl_node *region) {
    const tl_block *block = region->blocks[0];
    const tl_node *node = block->first;
    while (node->next != block->yield && tl_role_of(node) != TL_ROLE_PRODUCT &&
           tl_role_of(node) != TL_ROLE_SUM_OF_PRODUCT && tl_role_of(node) != TL_ROLE_EINSUM)
        node = node->next;
    return node;
}

static const tl_op rows[] = {
    {TL_REGION_ROW("tl::attention", TL_PURE, run_spelled, .plan = plan_spelled,
                   .main_node = main_node)},
};
TL_OPERATORS(spelled_attention, rows);
