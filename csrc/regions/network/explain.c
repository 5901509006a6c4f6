/* Why a convolution is in no network. */
#include "analysis/operator_facts.h"
#include "regions/explaining.h"

enum { WEIGHT = 1, BIAS = 2 };

void tl_explain_convolution(tl_pass_context *context, const tl_node *call) {
    if (tl_role_of(call) != TL_ROLE_CONVOLUTION ||
        tl_explain_weight(context, call, tl_input(call, WEIGHT), "weight") ||
        tl_explain_weight(context, call, tl_input(call, BIAS), "bias"))
        return;
    for (int i = BIAS + 1; i < call->input_count; i++) {
        if (tl_input(call, i)->is_constant) continue;
        tl_pass_note(context, call,
                     "%s is not packed because its argument `%s` is not a constant; give it a "
                     "fixed value",
                     call->callee.op->name, call->callee.op->args[i].name);
        return;
    }
}
