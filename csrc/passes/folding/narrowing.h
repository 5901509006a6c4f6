/* The option `weights`: the constant weights of a folded module's layers become narrow ones
 * (ops/products/narrow.h), in the graphs that a file stores. */
#ifndef TL_PASSES_FOLDING_NARROWING_H
#define TL_PASSES_FOLDING_NARROWING_H

#include "ir/pass.h"
#include "ops/products/narrow.h"

/* Adds what became of each weight to `reports`, which has a text for each method. */
tl_status tl_narrow_weights(tl_module *module, tl_packing packing, tl_text *reports, tl_error *err);

/* Fails with TL_ERR_FORMAT for a narrow weight that only a damaged file can hold. */
tl_status tl_check_narrow_weights(const tl_module *module, tl_error *err);

/* How many constants input `i` stands for, if it is for weights: itself, or the items of a list. */
int64_t tl_constant_weights(const tl_node *node, int i, const tl_value **values);
/* Whether the node is a layer that can run on narrow weights, and if so whether it takes them
 * `transposed`. */
bool tl_takes_narrow_weights(const tl_node *node, bool *transposed);
/* Whether the first inputs of the call are the constants of a narrow weight. */
bool tl_read_narrow_inputs(const tl_node *call, tl_narrow_weight *weight);
/* Inserts the call that widens it. NULL means no memory. */
tl_var *tl_new_widening(tl_pass_context *context, tl_node *position,
                        const tl_narrow_weight *weight);

#endif
