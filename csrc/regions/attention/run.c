/* Plans and runs the region that stands for attention spelled out. A decoder's keys grow with each
 * token, so it plans without replaying its recipe. */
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

static tl_status plan_spelled(tl_call *call) {
    const tl_spelled_attention *spelled = call->payload;
    tl_attention_layouts layouts;
    tl_attention_rules rules = {.mask = spelled->mask_kind, .fill = spelled->fill};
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
    if (spelled->softmax_dim != -1 && spelled->softmax_dim != rank - 1)
        return tl_decline(call, "its softmax is not over the last dim");
    if (spelled->required_rank &&
        (rank != spelled->required_rank || !have_same_batch(&layouts.query, &layouts.key) ||
         !have_same_batch(&layouts.query, &layouts.value)))
        return tl_raise(call, "the factors of mm and bmm do not broadcast");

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
    if (tl_arrange_heads(&layouts, mask, false, tl_plan_result(call, 0), call->err) != TL_OK)
        return tl_decline(
            call, "the shapes of its queries, keys, values and mask do not fit one another");
    TL_NEW_PLAN(call, tl_heads, heads);
    tl_plan_heads(heads, &layouts, rules);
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
    return tl_run_heads(call, call->plan, data, tl_result_tensor(call, 0));
}

static const tl_op rows[] = {
    {TL_REGION_ROW("tl::attention", TL_PURE, run_spelled, .plan = plan_spelled)},
};
TL_OPERATORS(spelled_attention, rows);
