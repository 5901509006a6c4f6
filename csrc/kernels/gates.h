/* The elementwise part of a recurrent cell, for one row of the batch in float32. */
#ifndef TL_KERNELS_GATES_H
#define TL_KERNELS_GATES_H

#include "kernels/isa.h"

typedef enum tl_cell { TL_CELL_TANH, TL_CELL_RELU, TL_CELL_GRU, TL_CELL_LSTM } tl_cell;

static inline int64_t tl_gate_count(tl_cell cell) {
    return cell == TL_CELL_LSTM ? 4 : cell == TL_CELL_GRU ? 3 : 1;
}

/* Some of a row's units. */
typedef struct tl_gate_row {
    tl_cell cell;
    int64_t count;
    int64_t gate_stride;     /* within the two products, in PyTorch's order of gates */
    const float *from_input; /* a GRU's; the other cells find it added to `from_hidden` */
    float *from_hidden;      /* used up */
    const float *hidden;     /* a GRU's last state */
    float *next_hidden;
    float *memory; /* an LSTM's, updated in place */
} tl_gate_row;

typedef struct tl_gate_kernels {
    void (*update)(const tl_gate_row *row);
} tl_gate_kernels;
TL_DECLARE_KERNELS(tl_gate_kernels, tl_gates)

#endif
