#include "regions/explaining.h"

#include "analysis/operator_facts.h"

/* How far back a variable is followed. The search tries every input, so this keeps it short. */
enum { FARTHEST_ORIGIN = 4 };

static const char *find_state(const tl_var *var, int distance) {
    const tl_node *producer = var->producer;
    if (!producer || producer->kind != TL_NODE_CALL || distance > FARTHEST_ORIGIN) return NULL;
    /* Folding has made constants of all the attributes that are not state. */
    if (TL_CALLS(producer, "prim::GetAttr") &&
        tl_is_constant_of(tl_input(producer, 1), TL_TAG_STRING))
        return tl_input(producer, 1)->constant.string->bytes;
    const char *name = NULL;
    for (int i = 0; !name && i < producer->input_count && i < TL_MAX_RANK; i++)
        name = find_state(tl_input(producer, i), distance + 1);
    return name;
}

const char *tl_state_behind(const tl_var *var) { return find_state(var, 0); }

/* The first tensor in a constant whose dtype is never packed; or NULL. */
static const tl_tensor *find_other_dtype(tl_value value) {
    if (tl_is_tensor(value))
        return tl_dtype_computed(value.tensor->layout.dtype) == TL_FLOAT32 ? NULL : value.tensor;
    const tl_tensor *found = NULL;
    for (int64_t i = 0; value.tag == TL_TAG_LIST && !found && i < value.list->count; i++)
        if (tl_is_tensor(value.list->items[i])) found = find_other_dtype(value.list->items[i]);
    return found;
}

bool tl_explain_weight(tl_pass_context *context, const tl_node *call, const tl_var *weight,
                       const char *noun) {
    const char *name = call->callee.op->name;
    if (weight->is_constant) {
        const tl_tensor *tensor = find_other_dtype(weight->constant);
        if (tensor)
            tl_pass_note(context, call,
                         "%s is not packed because its %s is %s; "
                         "convert the model with .float() if that is precise enough",
                         name, noun, tl_dtype_name(tensor->layout.dtype));
        return tensor != NULL;
    }
    if (tl_made_by(weight, TL_ROLE_WIDENING)) {
        tl_pass_note(context, call,
                     "%s widens its narrow %s on each call; in a float32 model with constant "
                     "biases it would not",
                     name, noun);
        return true;
    }
    const char *state = tl_state_behind(weight);
    if (state)
        tl_pass_note(context, call,
                     "%s is not packed because its %s depends on `%s`, which is state; if that "
                     "need not change, let no method write it and leave it out of `mutable`",
                     name, noun, state);
    else
        tl_pass_note(context, call,
                     "%s is not packed because its %s is %s on each call; if it does not change, "
                     "make it a parameter or a buffer of the module",
                     name, noun, weight->producer ? "computed" : "passed in");
    return true;
}
