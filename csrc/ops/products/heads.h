/* Attention over a batch of heads: softmax(scale * query key^T, masked) value. */
#ifndef TL_OPS_PRODUCTS_HEADS_H
#define TL_OPS_PRODUCTS_HEADS_H

#include "kernels/attention.h"
#include "ops/products/operand.h"

/* Heads are counted through the batch dims in row-major order, so each layout may split them in its
 * own way. Where the keys or the values have fewer heads, each serves a run of the queries' heads.
 */
typedef struct tl_attention_layouts {
    tl_layout query, key, value; /* [batch..., tokens, features] */
    tl_layout prior_mask, mask;  /* [batch..., queries, keys] */
} tl_attention_layouts;

/* Raises unless the three fit one another, and broadcasts them. `mask`, which may be NULL, must
 * broadcast to the scores. Fills in a contiguous layout for the result. */
tl_status tl_arrange_heads(tl_attention_layouts *layouts, const tl_layout *mask, bool grouped,
                           tl_layout *result, tl_error *err);

/* The same for the arguments of scaled_dot_product_attention, whose rules it also reads. */
tl_status tl_read_scaled_dot_product(const tl_value *args, tl_attention_layouts *layouts,
                                     tl_attention_rules *rules, tl_layout *result, tl_error *err);

typedef struct tl_heads {
    tl_attention_rules rules;
    tl_factor query, key, value, mask, prior_mask;
} tl_heads;

void tl_plan_heads(tl_heads *heads, const tl_attention_layouts *layouts, tl_attention_rules rules);

/* Each operand's first element. */
typedef struct tl_attention_data {
    const char *query, *key, *value, *mask, *prior_mask;
} tl_attention_data;

/* Computes in float32. The result may have any strides. */
tl_status tl_run_heads(tl_call *call, const tl_heads *heads, tl_attention_data data,
                       tl_tensor *result);

#endif
