/* Running recurrent layers over a sequence: rows of features, step after step. In a packed sequence
 * the batch shrinks as it goes. */
#ifndef TL_OPS_PRODUCTS_SWEEP_H
#define TL_OPS_PRODUCTS_SWEEP_H

#include "ops/products/cell.h"

enum {
    /* The inputs of several steps are multiplied at once, while the products stay in the cache. */
    TL_SWEEP_ROWS = 192,
    TL_MOST_SWEEPS_AT_ONCE = 4,
};

typedef struct tl_recurrence {
    tl_dtype dtype; /* of the arithmetic */
    int64_t steps, batch, rows;
    const int64_t *batch_sizes; /* NULL if each is `batch` */
    int64_t directions;
    int64_t size, gates, output_size; /* output_size is below `size` with a projection */
    bool has_biases, projects;
} tl_recurrence;

/* One direction of one layer. */
typedef struct tl_sweep {
    const tl_recurrence *net;
    bool reversed;
    tl_cell_layer input, hidden, projection;
    tl_cell_step step;
    char *state;       /* updated in place */
    char *from_inputs; /* room for the products of TL_SWEEP_ROWS rows and a batch */
    const tl_tensor *source, *destination;
} tl_sweep;

/* Runs the two directions of a layer, or else layers of one direction that each read what the one
 * before writes. */
void tl_run_sweeps(const tl_sweep *sweeps, int count);

#endif
