/* Telling the user why a call was left out of a region: the `explain` duty of region.h. */
#ifndef TL_REGIONS_EXPLAINING_H
#define TL_REGIONS_EXPLAINING_H

#include "ir/pass.h"

/* The attribute that `var` is, is an item of, or is worked out from, if that is state; or NULL. */
const char *tl_state_behind(const tl_var *var);

/* If `weight`, an input of `call`, holds tensors that cannot be packed when compiling, notes why
 * and what to change, and says true. `noun` is what the user knows it as: "weight". */
bool tl_explain_weight(tl_pass_context *context, const tl_node *call, const tl_var *weight,
                       const char *noun);

void tl_explain_convolution(tl_pass_context *context, const tl_node *call);
void tl_explain_attention(tl_pass_context *context, const tl_node *call);
void tl_explain_product(tl_pass_context *context, const tl_node *call);

#endif
