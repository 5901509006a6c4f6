/* The elementwise part of a recurrent cell's step, for one row of the batch in float32. */
#ifndef TL_KERNELS_GATES_H
#define TL_KERNELS_GATES_H

#include "kernels/isa.h"

typedef enum tl_cell { TL_CELL_TANH, TL_CELL_RELU, TL_CELL_GRU, TL_CELL_LSTM } tl_cell;

static inline int64_t tl_gate_count(tl_cell cell) {
    return cell == TL_CELL_LSTM ? 4 : cell == TL_CELL_GRU ? 3 : 1;
}

typedef struct tl_gate_kernels {
    /* The two products hold `size` floats for each gate, in PyTorch's order. `hidden`, and an
     * LSTM's `memory`, are updated in place. */
    void (*step)(tl_cell cell, int64_t size, const float *from_input, const float *from_hidden,
                 float *hidden, float *memory);
} tl_gate_kernels;
TL_DECLARE_KERNELS(tl_gate_kernels, tl_gates)

#endif
