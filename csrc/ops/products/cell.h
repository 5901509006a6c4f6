/* One step of a recurrent cell over a batch, in float32 or float64. All rows are contiguous. */
#ifndef TL_OPS_PRODUCTS_CELL_H
#define TL_OPS_PRODUCTS_CELL_H

#include "dispatch/op.h"
#include "kernels/gates.h"
#include "kernels/gemm.h"

/* A linear layer. */
typedef struct tl_cell_layer {
    const tl_tensor *weight; /* contiguous if it is float64; any other is read through `gemm` */
    const tl_tensor *bias;   /* contiguous */
    tl_gemm gemm;
} tl_cell_layer;

/* `dtype` is that of the operator's tensors, and `bias` may be None. */
tl_status tl_check_affine(tl_call *call, tl_dtype dtype, tl_value weight, tl_value bias,
                          int64_t outputs, int64_t inputs);
/* Takes the packed weight from the call's payload, if it is there. */
tl_status tl_prepare_affine(tl_call *call, tl_cell_layer *layer, tl_value weight, tl_value bias);
void tl_apply_affine(const tl_cell_layer *layer, int64_t rows, const char *from, char *to);

typedef struct tl_cell_step {
    tl_cell cell;
    int64_t batch, size;
    const tl_cell_layer *input_layer; /* NULL if `from_input` is filled already */
    const tl_cell_layer *hidden_layer;
    const char *input, *hidden;
    char *from_input, *from_hidden; /* the two layers' results */
    char *next_hidden;              /* apart from `hidden` */
    char *memory;                   /* an LSTM's, updated in place */
    bool backwards;                 /* as in tl_gemm; turn it round for each step */
} tl_cell_step;

/* The multiply-adds that take as long as the step does. */
double tl_cell_step_work(const tl_cell_step *step);
void tl_take_cell_step(const tl_cell_step *step);

/* In float32 a thread takes a block of rows or of units through the products and the gates, so the
 * threads meet once a step, and only the new state passes between them. */
typedef struct tl_cell_block {
    int64_t row, rows, unit, units;
} tl_cell_block;

/* Gives the number of blocks, and the first of them. The step is in float32, and not empty. */
int tl_divide_cell_step(const tl_cell_step *step, tl_cell_block *first);
tl_cell_block tl_cell_block_at(const tl_cell_step *step, tl_cell_block first, int64_t index);
void tl_take_cell_block(const tl_cell_step *step, tl_cell_block block);

#endif
