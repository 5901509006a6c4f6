/* Why a matrix product or a recurrent layer does not run on packed weights. */
#include "analysis/operator_facts.h"
#include "regions/explaining.h"
#include "regions/matching.h"

static void explain_constant_matrix(tl_pass_context *context, const tl_node *call,
                                    const tl_var *weight) {
    if (!tl_is_constant_of(weight, TL_TAG_TENSOR) || call->outputs[0]->use_count == 0) return;
    const char *name = call->callee.op->name;
    if (tl_weight_matrix(weight->constant) && tl_role_of(call) == TL_ROLE_SUM_OF_PRODUCT)
        tl_pass_note(context, call,
                     "%s is not packed because it is in place or its beta or alpha is not 1; "
                     "write it as `addend + x @ weight`, with any factors outside",
                     name);
    else if (weight->constant.tensor->layout.rank > 2)
        tl_pass_note(context, call,
                     "%s is not packed because its weight has more than 2 dims; if it is one "
                     "matrix for the whole batch, leave out the leading dims",
                     name);
}

void tl_explain_product(tl_pass_context *context, const tl_node *call) {
    tl_role role = tl_role_of(call);
    bool is_product = role == TL_ROLE_PRODUCT || role == TL_ROLE_SUM_OF_PRODUCT;
    if (!is_product && role != TL_ROLE_LINEAR && !tl_has_trait(call, TL_READS_PACKED_WEIGHTS))
        return;
    for (uint32_t rest = tl_facts_of(call).weights; rest; rest &= rest - 1) {
        const tl_var *weight = tl_input(call, __builtin_ctz(rest));
        /* Most such products are of two activations, and have no weight to speak of. */
        if (is_product && !weight->is_constant && !tl_state_behind(weight)) return;
        if (tl_explain_weight(context, call, weight, "weight")) return;
        if (is_product) explain_constant_matrix(context, call, weight);
    }
}
