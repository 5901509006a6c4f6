/* Plans and runs the region that stands for attention spelled out. A decoder's keys grow with each
 * token, so it plans without replaying its recipe, unless that has views. */
#include "ops/products/heads.h"
#include "regions/attention/attention.h"
#include "regions/slots.h"

static bool read_matrices(const tl_call *call, const tl_spelled_attention *spelled, int slot,
                          tl_layout *layout) {
    const tl_tensor *tensor = tl_slot_tensor(call, spelled->recipe, slot);
    if (!tensor || tensor->layout.dtype != TL_FLOAT32 || tensor->layout.rank < 2) return false;
    tl_layout_assign(layout, &tensor->layout);
    return true;
}

static bool read_scale(const tl_call *call, const tl_spelled_attention *spelled, float *scale) {
    double factor = 1;
    if (spelled->factor >= 0 && !tl_slot_number(call, spelled->recipe, spelled->factor, &factor))
        return false;
    if (!tl_is_moderate_factor(factor)) return false;
    *scale = (float)(spelled->divides ? 1 / factor : factor);
    return true;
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
static tl_status regroup(tl_call *call, const tl_spelled_attention *spelled,
                         tl_attention_layouts *layouts) {
    const tl_value *slots;
    TL_TRY(tl_replay_recipe(call, spelled->recipe, &slots));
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
    return TL_OK;
}

typedef struct spelled_plan {
    tl_heads heads;
    tl_layout result; /* in the batch dims of the heads */
} spelled_plan;

static tl_status plan_spelled(tl_call *call) {
    const tl_spelled_attention *spelled = call->payload;
    tl_attention_layouts layouts;
    tl_attention_rules rules = {.mask = spelled->mask_kind,
                                .fill = spelled->fill,
                                .blind_rows_are_0 = spelled->blind_rows_are_0};
    if (!read_matrices(call, spelled, spelled->query, &layouts.query) ||
        !read_matrices(call, spelled, spelled->key_columns, &layouts.key) ||
        !read_matrices(call, spelled, spelled->value, &layouts.value))
        return tl_decline(call,
                          "its queries, keys and values are not all float32 matrices; convert "
                          "them with .float(), or call scaled_dot_product_attention");
    if (!read_scale(call, spelled, &rules.scale))
        return tl_decline(call, "its scale is not a real number between 1/1024 and 1024; scale the "
                                "queries instead of the scores");
    int rank = TL_MAX(layouts.query.rank, layouts.key.rank);

    if (spelled->required_rank &&
        (rank != spelled->required_rank || !have_same_batch(&layouts.query, &layouts.key) ||
         !have_same_batch(&layouts.query, &layouts.value)))
        return tl_raise(call, "the factors of mm and bmm do not broadcast");
    if (spelled->regroups) {
        TL_TRY(regroup(call, spelled, &layouts));
        rank = layouts.query.rank;
    }
    if (spelled->softmax_dim != -1 && spelled->softmax_dim != rank - 1)
        return tl_decline(call, "its softmax is not over the last dim");

    const tl_layout *mask = NULL;
    if (spelled->mask >= 0) {
        const tl_tensor *tensor = tl_slot_tensor(call, spelled->recipe, spelled->mask);
        tl_dtype wanted = rules.mask == TL_MASK_ADDED ? TL_FLOAT32 : TL_BOOL;
        if (!tensor || tensor->layout.dtype != wanted)
            return tl_decline(
                call, "its mask has another dtype; add a float32 mask, or fill by a bool one");
        /* The mask must fit the scores, which the values have no part in broadcasting. */
        if (!have_same_batch(&layouts.key, &layouts.value))
            return tl_decline(
                call,
                "it has a mask, and its keys and values have different batch dims; expand them alike");
        mask = &tensor->layout;
    }
    tl_transpose_matrices(&layouts.key);
    TL_NEW_PLAN(call, spelled_plan, plan);
    if (tl_arrange_heads(&layouts, mask, false, &plan->result, call->err) != TL_OK)
        return tl_decline(
            call, "the shapes of its queries, keys, values and mask do not fit one another");
    if (!spelled->regroups) tl_layout_assign(tl_plan_result(call, 0), &plan->result);
    tl_plan_heads(&plan->heads, &layouts, rules);
    if (plan->heads.query.copied)
        tl_note_detour(
            call,
            "its queries are copied first, as their features have a stride other than 1; keep the features last in memory");
    return TL_OK;
}

static tl_status run_spelled(tl_call *call) {
    const tl_spelled_attention *spelled = call->payload;
    const tl_recipe *recipe = spelled->recipe;
    tl_attention_data data = {tl_slot_tensor(call, recipe, spelled->query)->data,
                              tl_slot_tensor(call, recipe, spelled->key_columns)->data,
                              tl_slot_tensor(call, recipe, spelled->value)->data,
                              spelled->mask >= 0 ? tl_slot_tensor(call, recipe, spelled->mask)->data
                                                 : NULL};
    const spelled_plan *plan = call->plan;
    const tl_tensor *result = tl_result_tensor(call, 0);
    tl_tensor by_heads = {.data = result->data, .storage = result->storage, .layout = plan->result};
    return tl_run_heads(call, &plan->heads, data, &by_heads);
}

static const tl_op rows[] = {
    {TL_REGION_ROW("tl::attention", TL_PURE, run_spelled, .plan = plan_spelled)},
};
TL_OPERATORS(spelled_attention, rows);
