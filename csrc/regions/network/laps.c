/* A profile shows each stage of a network as a call of its own. */
#include "regions/network/plan.h"

/* The step that makes a slot which is neither an argument nor a constant. */
static int step_making(const tl_recipe *recipe, int slot) {
    int low = 0, high = recipe->step_count - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (recipe->steps[middle].first_output <= slot) low = middle;
        else high = middle - 1;
    }
    return low;
}

/* Whether the slot is a tensor that never exists, as it was folded into weights or its stage was
 * absorbed by the one that reads it. */
static bool is_fused_away(const tl_network_plan *plan, int slot) {
    const tl_recipe *recipe = plan->network->recipe;
    if (slot < recipe->arg_count + recipe->constant_count) return false;
    int image = plan->network->image_in_slot[slot];
    if (image == TL_NO_IMAGE) return tl_is_none(plan->facts[slot]);
    int producer = plan->images[image].producer;
    return producer >= 0 && plan->stages[producer].is_absorbed;
}

/* Adds the step that makes `slot`, after those that were fused into it. At most `room` in all. */
static void add_steps(tl_lap *lap, const tl_network_plan *plan, int slot, int room) {
    const tl_recipe *recipe = plan->network->recipe;
    if (lap->step_count >= room) return;
    int index = step_making(recipe, slot);
    const tl_recipe_step *step = &recipe->steps[index];
    for (int i = 0; i < step->input_count; i++)
        if (is_fused_away(plan, step->inputs[i])) add_steps(lap, plan, step->inputs[i], room - 1);
    lap->steps[lap->step_count++] = index;
}

void tl_end_stage_lap(tl_exec *exec, const tl_network_plan *plan, const tl_stage *stage) {
    const tl_network *network = plan->network;
    tl_lap lap = {.main_step = (int)(stage->layer->step - network->recipe->steps),
                  .input = &plan->images[stage->input].layout,
                  .output = &plan->images[stage->output].layout};
    add_steps(&lap, plan, network->images[stage->output].slot, TL_LAP_STEPS);
    if (stage->means != TL_NO_IMAGE)
        add_steps(&lap, plan, network->images[stage->means].slot, TL_LAP_STEPS);
    exec->end_lap(exec, &lap);
}
