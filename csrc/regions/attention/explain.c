/* Why a softmax between two products was not fused with them. */
#include "analysis/operator_facts.h"
#include "regions/explaining.h"

enum { FARTHEST_PRODUCT = 4 };

static bool is_product(const tl_node *node) {
    return tl_role_of(node) == TL_ROLE_PRODUCT || tl_role_of(node) == TL_ROLE_SUM_OF_PRODUCT;
}

static bool passes_scores_on(const tl_node *node) {
    return node->kind == TL_NODE_CALL && node->input_count > 0 && node->output_count == 1 &&
           tl_is_tensor_var(node->outputs[0]);
}

/* Both follow the scores through first inputs, and set `is_shared` if anything else uses them. */

static bool comes_from_product(const tl_var *scores, bool *is_shared) {
    for (int distance = 0; distance < FARTHEST_PRODUCT; distance++) {
        const tl_node *producer = scores->producer;
        if (!producer || !passes_scores_on(producer)) return false;
        *is_shared |= scores->use_count > 1;
        /* A product with a constant is a linear layer, as before a classifier's softmax. */
        if (is_product(producer))
            return !tl_input(producer, 1 + (tl_role_of(producer) == TL_ROLE_SUM_OF_PRODUCT))
                        ->is_constant;
        scores = tl_input(producer, 0);
    }
    return false;
}

static bool goes_to_product(const tl_var *scores, bool *is_shared, int distance) {
    for (const tl_use *use = scores->uses; use && distance < FARTHEST_PRODUCT; use = use->next) {
        const tl_node *user = use->user;
        if (!passes_scores_on(user) || tl_input(user, 0) != scores) continue;
        if (!is_product(user) && !goes_to_product(user->outputs[0], is_shared, distance + 1))
            continue;
        *is_shared |= scores->use_count > 1;
        return true;
    }
    return false;
}

void tl_explain_attention(tl_pass_context *context, const tl_node *call) {
    bool is_shared = false;
    if (tl_role_of(call) != TL_ROLE_SOFTMAX || !comes_from_product(tl_input(call, 0), &is_shared) ||
        !goes_to_product(call->outputs[0], &is_shared, 0))
        return;
    tl_pass_note(context, call, "attention is not fused because %s",
                 is_shared ? "its scores or weights are used elsewhere too, so they must be stored "
                             "whole; do not return or reuse them"
                           : "more than two scales, a tanh, two masks and a float32 softmax stand "
                             "between its products; call scaled_dot_product_attention");
}
