/* The plain subgraph of a region, in a form that the region's operator can read and replay.
 *
 * Values sit in numbered slots: first the region's arguments, then constants, then what the steps
 * make. Replaying the steps on the arguments' metadata tells a fused operator the dtypes,
 * shapes and strides that PyTorch would have had. If that fails, it declines, and the plain
 * subgraph raises the error with its source line. */
#ifndef TL_REGIONS_RECIPE_H
#define TL_REGIONS_RECIPE_H

#include "dispatch/exec.h"

typedef struct tl_recipe_step {
    /* With no operator the step is a check that the script made: the region declines unless the
     * bool in its one input equals `expected`. */
    tl_callee callee;
    bool expected;
    int input_count, output_count;
    const int *inputs;
    int first_output; /* the outputs' slots follow one another */
} tl_recipe_step;

typedef struct tl_recipe {
    int arg_count, constant_count, slot_count;
    const tl_value *constants;
    int step_count, most_inputs; /* that any step has */
    const tl_recipe_step *steps;
    int result_count;
    const int *results;
} tl_recipe;

/* For a plan function. Calls each step's operator in a dry run (see tl_exec.dry), and gives the
 * value of every slot, valid until the plan function returns. Tensors that a step computes have a
 * layout and a storage of their own, with no memory behind it; views share their base's storage, at
 * the right offset. */
tl_status tl_replay_recipe(tl_call *call, const tl_recipe *recipe, const tl_value **slots);

/* Whether every tensor that a step has made in the replay is float32. */
bool tl_steps_make_float32(const tl_recipe *recipe, const tl_value *slots);

/* Stands in for one step's operator: fills in `outputs`, with values that stay alive for as long as
 * the slots are read. It may leave the step to tl_replay_step. */
typedef tl_status tl_follow_fn(void *follower, const tl_recipe_step *step, const tl_value *args,
                               tl_value *outputs);

/* tl_replay_recipe for a planner that looks at each step as it goes. `slots` has room for
 * `slot_count + most_inputs` values. */
tl_status tl_follow_recipe(tl_call *call, const tl_recipe *recipe, tl_value *slots,
                           tl_follow_fn *follow, void *follower);
/* For a tl_follow_fn. The outputs become temporaries of the call. */
tl_status tl_replay_step(tl_call *call, const tl_recipe_step *step, const tl_value *args,
                         tl_value *outputs);

#endif
