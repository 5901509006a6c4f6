#include "ops/products/cell.h"

#include <math.h>

#include "base/threads.h"
#include "ops/products/product.h"
#include "ops/products/weights.h"

tl_status tl_check_affine(tl_call *call, tl_dtype dtype, tl_value weight, tl_value bias,
                          int64_t outputs, int64_t inputs) {
    const tl_layout *matrix = &weight.tensor->layout;
    TL_REQUIRE(call,
               matrix->dtype == dtype && matrix->rank == 2 && matrix->sizes[0] == outputs &&
                   matrix->sizes[1] == inputs,
               "expected a %s weight of shape %s, got %s %s", tl_dtype_name(dtype),
               tl_format_ints((int64_t[]){outputs, inputs}, 2).text, tl_dtype_name(matrix->dtype),
               tl_shape_text(matrix).text);
    if (tl_is_none(bias)) return TL_OK;
    const tl_layout *vector = &bias.tensor->layout;
    TL_REQUIRE(call, vector->dtype == dtype && vector->rank == 1 && vector->sizes[0] == outputs,
               "a bias does not fit its weight");
    return TL_OK;
}

tl_status tl_prepare_affine(tl_call *call, tl_cell_layer *layer, tl_value weight, tl_value bias) {
    tl_dtype dtype = tl_dtype_computed(weight.tensor->layout.dtype);
    layer->weight = weight.tensor;
    TL_TRY(tl_contiguous_as(call, bias.tensor, dtype, &layer->bias));
    if (dtype == TL_FLOAT64) return tl_contiguous_as(call, weight.tensor, dtype, &layer->weight);
    layer->gemm = (tl_gemm){.a_stride = layer->weight->layout.sizes[1],
                            .c_stride = layer->weight->layout.sizes[0],
                            .epilogue.bias = layer->bias ? (const float *)layer->bias->data : NULL};
    return tl_use_weight(call, layer->weight, &layer->gemm);
}

static tl_gemm gemm_of(const tl_cell_layer *layer, int64_t rows, const char *from, char *to) {
    tl_gemm gemm = layer->gemm;
    gemm.m = rows;
    gemm.a = (const float *)from;
    gemm.c = (float *)to;
    return gemm;
}

void tl_apply_affine(const tl_cell_layer *layer, int64_t rows, const char *from, char *to) {
    const tl_layout *weight = &layer->weight->layout;
    if (weight->dtype != TL_FLOAT64) {
        tl_gemm gemm = gemm_of(layer, rows, from, to);
        tl_gemm_parallel(&gemm);
        return;
    }
    int64_t n = weight->sizes[0];
    int64_t k = weight->sizes[1];
    tl_layout a = {TL_FLOAT64, 2, {rows, k}, {k, 1}};
    tl_layout b = {TL_FLOAT64, 2, {k, n}, {1, k}};
    tl_layout bias = {TL_FLOAT64, 2, {rows, n}, {0, 1}};
    tl_product product;
    tl_plan_product(&product, &a, &b, layer->bias ? &bias : NULL, tl_int(1), tl_int(1));
    /* Operands with contiguous rows or columns are never copied. */
    tl_multiply_prepared(&product, from, layer->weight->data,
                         layer->bias ? layer->bias->data : NULL, to);
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static void step_in_double(const tl_cell_step *step) {
    if (step->input_layer)
        tl_apply_affine(step->input_layer, step->batch, step->input, step->from_input);
    tl_apply_affine(step->hidden_layer, step->batch, step->hidden, step->from_hidden);
    int64_t size = step->size;
    int64_t gates = tl_gate_count(step->cell);
    double *next = (double *)step->next_hidden;
    double *memory = (double *)step->memory;
    for (int64_t i = 0; i < step->batch * size; i++) {
        int64_t first = i / size * size * gates + i % size;
        const double *from_input = (const double *)step->from_input + first;
        const double *from_hidden = (const double *)step->from_hidden + first;
        double sums[4] = {0};
        for (int64_t gate = 0; gate < gates; gate++)
            sums[gate] = from_input[gate * size] + from_hidden[gate * size];
        if (step->cell == TL_CELL_LSTM) {
            memory[i] = sigmoid(sums[1]) * memory[i] + sigmoid(sums[0]) * tanh(sums[2]);
            next[i] = sigmoid(sums[3]) * tanh(memory[i]);
        } else if (step->cell == TL_CELL_GRU) {
            double fresh = tanh(from_input[2 * size] + sigmoid(sums[0]) * from_hidden[2 * size]);
            next[i] = (((const double *)step->hidden)[i] - fresh) * sigmoid(sums[1]) + fresh;
        } else {
            next[i] = step->cell == TL_CELL_TANH ? tanh(sums[0]) : sums[0] < 0 ? 0 : sums[0];
        }
    }
}

static void multiply_block(const tl_gemm *whole, int64_t size, tl_cell_block block) {
    if (block.units == size) {
        tl_gemm rows = tl_gemm_block(whole, block.row, block.rows, 0, whole->n);
        tl_gemm_parallel(&rows);
        return;
    }
    for (int64_t done = 0; done < whole->n; done += size) {
        int64_t gate = whole->backwards ? whole->n - size - done : done;
        tl_gemm units = tl_gemm_block(whole, block.row, block.rows, gate + block.unit, block.units);
        tl_gemms()->multiply(&units);
    }
}

void tl_take_cell_block(const tl_cell_step *step, tl_cell_block block) {
    bool is_gru = step->cell == TL_CELL_GRU;
    if (step->input_layer) {
        tl_gemm gemm = gemm_of(step->input_layer, step->batch, step->input, step->from_input);
        multiply_block(&gemm, step->size, block);
    }
    tl_gemm recurrent = gemm_of(step->hidden_layer, step->batch, step->hidden, step->from_hidden);
    recurrent.backwards = step->backwards;
    if (!is_gru) {
        recurrent.epilogue.residual = (const float *)step->from_input;
        recurrent.epilogue.residual_stride = recurrent.n;
    }
    multiply_block(&recurrent, step->size, block);
    for (int64_t row = block.row; row < block.row + block.rows; row++) {
        int64_t at = row * step->size + block.unit;
        int64_t gates_at = row * step->size * tl_gate_count(step->cell) + block.unit;
        tl_gates()->update(&(tl_gate_row){
            .cell = step->cell,
            .count = block.units,
            .gate_stride = step->size,
            .from_input = is_gru ? (const float *)step->from_input + gates_at : NULL,
            .from_hidden = (float *)step->from_hidden + gates_at,
            .hidden = is_gru ? (const float *)step->hidden + at : NULL,
            .next_hidden = (float *)step->next_hidden + at,
            .memory = step->cell == TL_CELL_LSTM ? (float *)step->memory + at : NULL});
    }
}

double tl_cell_step_work(const tl_cell_step *step) {
    const int64_t *hidden = step->hidden_layer->weight->layout.sizes;
    int64_t inputs = step->input_layer ? step->input_layer->weight->layout.sizes[1] : 0;
    return tl_gemm_work(step->batch, hidden[0], hidden[1] + inputs);
}

int tl_divide_cell_step(const tl_cell_step *step, tl_cell_block *first) {
    enum { ROWS_THAT_REPAY_READING_ALL_WEIGHTS = 12 };
    int threads = tl_threads_for_work(tl_cell_step_work(step));
    int64_t width = tl_gemms()->panel_width;
    *first = (tl_cell_block){.rows = step->batch, .units = step->size};
    if (step->batch >= (int64_t)threads * ROWS_THAT_REPAY_READING_ALL_WEIGHTS)
        first->rows = tl_ceil_div(step->batch, threads);
    else if (step->size % width == 0)
        first->units = tl_round_up(tl_ceil_div(step->size, threads), width);
    return (int)(tl_ceil_div(step->batch, first->rows) * tl_ceil_div(step->size, first->units));
}

tl_cell_block tl_cell_block_at(const tl_cell_step *step, tl_cell_block first, int64_t index) {
    tl_cell_block block = first;
    if (first.units == step->size) block.row = index * first.rows;
    else block.unit = index * first.units;
    block.rows = TL_MIN(first.rows, step->batch - block.row);
    block.units = TL_MIN(first.units, step->size - block.unit);
    return block;
}

typedef struct step_job {
    tl_cell_step step;
    tl_cell_block first;
} step_job;

static void take_block(void *context, int64_t task, int thread) {
    (void)thread;
    const step_job *job = context;
    tl_take_cell_block(&job->step, tl_cell_block_at(&job->step, job->first, task));
}

void tl_take_cell_step(const tl_cell_step *step) {
    if (step->batch == 0 || step->size == 0) return;
    if (step->hidden_layer->weight->layout.dtype == TL_FLOAT64) {
        step_in_double(step);
        return;
    }
    step_job job = {.step = *step};
    int blocks = tl_divide_cell_step(step, &job.first);
    tl_parallel_tasks(blocks, blocks, take_block, &job);
}
