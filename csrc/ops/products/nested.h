/* The nested tensors that nn.TransformerEncoder makes of a padded batch.
 *
 * One is a [1, tokens, features] tensor of all its sequences in a row, whose storage also carries
 * their lengths. Only the operators of the attention fast path know of them; what any other makes
 * of one is an ordinary tensor, which to_padded_tensor turns down. */
#ifndef TL_OPS_PRODUCTS_NESTED_H
#define TL_OPS_PRODUCTS_NESTED_H

#include "dispatch/op.h"

typedef struct tl_lengths {
    int64_t count;
    const int64_t *at;
} tl_lengths;

/* If so, gives its sequences' lengths, which live as long as it does. */
bool tl_is_nested(const tl_tensor *tensor, tl_lengths *lengths);

/* Ends a composition as tl_return does, with a nested tensor over the new tensor `tokens`. */
tl_status tl_return_nested(tl_call *call, tl_value tokens, tl_lengths lengths);

#endif
