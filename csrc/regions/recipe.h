/* The plain subgraph of a region, in a form that the region's operator can read and replay.
 *
 * Values sit in numbered slots: first the region's arguments, then constants, then what the steps
 * make. Replaying the metadata steps on the real arguments tells a fused operator the dtypes,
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
    int step_count;
    const tl_recipe_step *steps;
    int result_count;
    const int *results;
} tl_recipe;

/* For a plan step. Gives the value of every slot, valid until the plan step ends. Tensors that a
 * step computes have a layout and a storage of their own, with no memory behind it; views share
 * their base's storage, at the right offset. Writes are not made. Any failure but a lack of memory
 * comes back as TL_DECLINED. */
tl_status tl_replay_recipe(tl_call *call, const tl_recipe *recipe, const tl_value **slots);

#endif
