/* The sequences that recurrent layers read: the rows of a batch, step after step. In a packed one
 * the longest sequence comes first, and the batch shrinks as it goes. */
#ifndef TL_OPS_PRODUCTS_SEQUENCES_H
#define TL_OPS_PRODUCTS_SEQUENCES_H

#include "dispatch/op.h"

/* Reads argument `i` as the batch size of each step. Raises unless there is a step, and they are
 * positive, never grow, and add up to `rows`. */
tl_status tl_read_batch_sizes(tl_call *call, int i, int64_t rows, const int64_t **batch_sizes,
                              int64_t *steps);

typedef struct tl_sequence {
    int64_t steps, batch, rows;
    const int64_t *batch_sizes; /* NULL if each is `batch` */
} tl_sequence;

/* The arguments of a recurrent network, from the first after the input and any batch sizes. */
enum {
    TL_RNN_STATE,
    TL_RNN_PARAMETERS,
    TL_RNN_HAS_BIASES,
    TL_RNN_LAYERS,
    TL_RNN_DROPOUT,
    TL_RNN_TRAINS,
    TL_RNN_BIDIRECTIONAL,
    TL_RNN_BATCH_FIRST,
};

/* Replaces `tokens` with the last layer's output. Argument `first` is TL_RNN_STATE. */
typedef tl_status tl_layers_fn(tl_call *call, int first, tl_sequence sequence, tl_value *tokens);

/* Runs either overload of a recurrent network: on padded sequences, or on packed ones. */
tl_status tl_run_recurrent_network(tl_call *call, bool is_packed, tl_layers_fn *run_layers);

#endif
