/* What the attention pass attaches to its regions. */
#ifndef TL_REGIONS_ATTENTION_ATTENTION_H
#define TL_REGIONS_ATTENTION_ATTENTION_H

#include "kernels/attention.h"
#include "regions/region.h"

/* The payload of tl::attention: softmax(query @ key_columns, scaled and masked) @ value. The ints
 * are the recipe's slots of arguments or constants, and -1 where there is none. */
typedef struct tl_spelled_attention {
    const tl_recipe *recipe;
    int query, key_columns, value;
    int factor; /* a number, or a constant 0-d tensor */
    bool divides;
    int mask;
    tl_mask_kind mask_kind;
    float fill;
    int64_t softmax_dim;
    bool blind_rows_are_0; /* as in tl_attention_rules */
    /* Whether there are views between the products, which are then both of 3 dims. They may give
     * the softmax's input, `scores`, other batch dims; `weights` is what the second product takes.
     */
    bool regroups;
    int scores, weights;
    int required_rank; /* of mm or bmm, which do not broadcast; 0 for matmul */
} tl_spelled_attention;

#endif
