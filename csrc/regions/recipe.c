#include "regions/recipe.h"

#include "dispatch/temporaries.h"

/* The others may touch an element even in a dry run. */
static bool can_replay(const tl_op *row) {
    return !(row->flags & (TL_DATA_DEPENDENT | TL_SIDE_EFFECT | TL_RESHAPES)) &&
           (row->plan || !(row->flags & TL_RANDOM));
}

tl_status tl_replay_step(tl_call *call, const tl_recipe_step *step, const tl_value *args,
                         tl_value *outputs) {
    if (!step->callee.op)
        return args[0].tag == TL_TAG_BOOL && args[0].i == step->expected
                   ? TL_OK
                   : tl_decline(call, "a check in the script fails for these arguments");
    if (!can_replay(step->callee.op->row))
        return tl_decline(call, "one of its operators needs the values of elements");
    TL_TRY(
        tl_invoke(step->callee, call->exec, args, step->input_count, outputs, step->output_count));
    tl_status status = TL_OK;
    for (int i = 0; i < step->output_count; i++) {
        if (status != TL_OK) tl_release(outputs[i]);
        else if (tl_is_counted(outputs[i]))
            status = tl_push_temporary(call->exec, (tl_temporary){.value = outputs[i]});
    }
    return status;
}

tl_status tl_follow_recipe(tl_call *call, const tl_recipe *recipe, tl_value *slots,
                           tl_follow_fn *follow, void *follower) {
    for (int i = 0; i < recipe->arg_count; i++) slots[i] = call->args[i];
    for (int i = 0; i < recipe->constant_count; i++)
        slots[recipe->arg_count + i] = recipe->constants[i];
    tl_value *args = slots + recipe->slot_count;

    tl_exec *exec = call->exec;
    bool was_dry = exec->dry;
    if (!was_dry) exec->phantom_bytes = 0;
    exec->dry = true;
    tl_status status = TL_OK;
    for (int s = 0; status == TL_OK && s < recipe->step_count; s++) {
        const tl_recipe_step *step = &recipe->steps[s];
        tl_value *outputs = slots + step->first_output;
        for (int i = 0; i < step->input_count; i++) args[i] = slots[step->inputs[i]];
        status = follow ? follow(follower, step, args, outputs)
                        : tl_replay_step(call, step, args, outputs);
    }
    exec->dry = was_dry;
    return status;
}

tl_status tl_replay_recipe(tl_call *call, const tl_recipe *recipe, const tl_value **slots) {
    tl_value *values = tl_scratch(call, recipe->slot_count + recipe->most_inputs, sizeof *values);
    *slots = values;
    return values ? tl_follow_recipe(call, recipe, values, NULL, NULL) : TL_ERR_MEMORY;
}

bool tl_steps_make_float32(const tl_recipe *recipe, const tl_value *slots) {
    for (int i = recipe->arg_count + recipe->constant_count; i < recipe->slot_count; i++)
        if (tl_is_tensor(slots[i]) && slots[i].tensor->layout.dtype != TL_FLOAT32) return false;
    return true;
}
