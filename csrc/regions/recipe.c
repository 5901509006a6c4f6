#include "regions/recipe.h"

#include <string.h>

#include "dispatch/temporaries.h"

/* Only these can be trusted never to touch an element in a dry run. */
static bool can_replay(const tl_op *row) {
    return !(row->flags & (TL_DATA_DEPENDENT | TL_SIDE_EFFECT | TL_RANDOM | TL_RESHAPES));
}

static tl_status replay_step(tl_exec *exec, const tl_recipe_step *step, tl_value *slots,
                             tl_value *args) {
    for (int i = 0; i < step->input_count; i++) args[i] = slots[step->inputs[i]];
    if (!step->callee.op)
        return args[0].tag == TL_TAG_BOOL && args[0].i == step->expected ? TL_OK : TL_DECLINED;
    if (!can_replay(step->callee.op->row)) return TL_DECLINED;
    return tl_invoke(step->callee, exec, args, step->input_count, slots + step->first_output,
                     step->output_count);
}

tl_status tl_replay_recipe(tl_call *call, const tl_recipe *recipe, const tl_value **slots) {
    tl_exec *exec = call->exec;
    int most_inputs = 0;
    for (int s = 0; s < recipe->step_count; s++)
        most_inputs = TL_MAX(most_inputs, recipe->steps[s].input_count);
    /* A list holds the slots, with room for one step's borrowed arguments beyond its count. */
    tl_value holder;
    TL_TRY(tl_list_new(recipe->slot_count + most_inputs, &holder, call->err));
    holder.list->count = recipe->slot_count;
    TL_TRY(tl_push_temporary(exec, (tl_temporary){.value = holder}));
    tl_value *values = holder.list->items;
    for (int i = 0; i < recipe->arg_count; i++) values[i] = tl_retain(call->args[i]);
    for (int i = 0; i < recipe->constant_count; i++)
        values[recipe->arg_count + i] = tl_retain(recipe->constants[i]);

    bool was_dry = exec->dry;
    if (!was_dry) exec->phantom_bytes = 0;
    exec->dry = true;
    tl_status status = TL_OK;
    for (int s = 0; status == TL_OK && s < recipe->step_count; s++)
        status = replay_step(exec, &recipe->steps[s], values, values + recipe->slot_count);
    exec->dry = was_dry;
    *slots = values;
    return status == TL_OK || status == TL_ERR_MEMORY ? status : TL_DECLINED;
}
