/* What the attention pass attaches to its regions. */
#ifndef TL_REGIONS_ATTENTION_ATTENTION_H
#define TL_REGIONS_ATTENTION_ATTENTION_H

#include "ops/products/heads.h"
#include "regions/region.h"

enum { TL_QUERY, TL_KEY, TL_VALUE, TL_ATTENTION_OPERANDS };
enum { TL_LONGEST_PREPARATION = 10, TL_MOST_FACTORS = 2, TL_MOST_MASKS = 2 };

/* How the queries, the keys or the values are made of a tensor from outside the region, by views,
 * copies and constant factors. They run only if the kernel cannot read that tensor where it lies.
 */
typedef struct tl_preparation {
    int length;
    /* From the operand itself back to the tensor from outside, which is at `length`. */
    int slots[TL_LONGEST_PREPARATION + 1];
    double factor;
} tl_preparation;

typedef struct tl_score_factor {
    int slot; /* of a number, or of a constant 0-d tensor */
    bool divides;
} tl_score_factor;

typedef struct tl_score_mask {
    int slot;
    tl_mask_kind kind;
    float fill;
    int factors_before; /* the others scale the fill too */
} tl_score_mask;

/* The payload of tl::attention. The ints are the recipe's slots, and -1 where there is none. */
typedef struct tl_spelled_attention {
    const tl_recipe *recipe;
    tl_preparation operands[TL_ATTENTION_OPERANDS];
    /* Whether the last step is scaled_dot_product_attention, whose arguments say the rest. If not,
     * the region is softmax(query @ key, scaled and masked) @ value, with the keys as columns. */
    bool is_one_call;
    int factor_count, mask_count;
    tl_score_factor factors[TL_MOST_FACTORS];
    tl_score_mask masks[TL_MOST_MASKS];
    bool is_sum; /* whether the first product adds the first mask itself */
    float cap;   /* as in tl_attention_rules */
    int64_t softmax_dim;
    bool blind_rows_are_0; /* as in tl_attention_rules */
    /* Whether there are views between the products, which are then both of 3 dims. They may give
     * the softmax's input, `scores`, other batch dims; `weights` is what the second product takes.
     */
    bool regroups;
    int scores, weights;
    int required_rank;      /* of mm or bmm, which do not broadcast; 0 for matmul */
    int equations[2];       /* of each product that is an einsum */
    bool values_come_first; /* among the operands of the second einsum */
    bool needs_replay;      /* whether only the recipe can tell the layouts and dtypes inside */
} tl_spelled_attention;

/* Turns `view`, a layout in the memory of the prepared operand, into the same elements of the
 * tensor from outside. Its batch dims may be split further. False, with `view` as it was, if no
 * strides can say that. */
bool tl_see_through(const tl_preparation *preparation, const tl_value *slots, tl_layout *view);

/* Replaces the tensor from outside with the operand, which lives until the call ends. */
tl_status tl_run_preparation(tl_call *call, const tl_recipe *recipe,
                             const tl_preparation *preparation, tl_value *tensor);

/* For a region with an einsum: views each tensor as a batch of matrices, as tl_arrange_heads takes
 * them. `masks` and `result` come in as their tensors' own layouts. False if the equations are not
 * those of attention. */
bool tl_arrange_subscripts(tl_call *call, const tl_value *slots, tl_attention_layouts *layouts,
                           tl_layout *masks, tl_layout *result, bool *keys_come_first);

#endif
