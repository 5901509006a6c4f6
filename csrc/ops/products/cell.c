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

/* In float32 a thread takes a block of rows or of units through the products and the gates, so the
 * threads meet once a step, and only the new state passes between them. */
typedef struct step_job {
    tl_cell_step step;
    int gemm_count;
    tl_gemm gemms[2];
    int64_t rows, units; /* of a block */
} step_job;

static void multiply_block(const step_job *job, const tl_gemm *whole, int64_t row, int64_t unit) {
    int64_t size = job->step.size;
    if (job->units == size) {
        tl_gemm block = tl_gemm_block(whole, row, job->rows, 0, whole->n);
        tl_gemm_parallel(&block);
        return;
    }
    for (int64_t done = 0; done < whole->n; done += size) {
        int64_t gate = whole->backwards ? whole->n - size - done : done;
        tl_gemm block =
            tl_gemm_block(whole, row, job->rows, gate + unit, TL_MIN(job->units, size - unit));
        tl_gemms()->multiply(&block);
    }
}

static void step_block(void *context, int64_t task, int thread) {
    (void)thread;
    const step_job *job = context;
    const tl_cell_step *step = &job->step;
    int64_t first = job->units == step->size ? task * job->rows : 0;
    int64_t unit = job->units == step->size ? 0 : task * job->units;
    bool is_gru = step->cell == TL_CELL_GRU;
    for (int i = 0; i < job->gemm_count; i++) multiply_block(job, &job->gemms[i], first, unit);
    for (int64_t row = first; row < TL_MIN(first + job->rows, step->batch); row++) {
        int64_t at = row * step->size + unit;
        int64_t gates_at = row * step->size * tl_gate_count(step->cell) + unit;
        tl_gates()->update(&(tl_gate_row){
            .cell = step->cell,
            .count = TL_MIN(job->units, step->size - unit),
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

void tl_take_cell_step(const tl_cell_step *step) {
    enum { ROWS_THAT_REPAY_READING_ALL_WEIGHTS = 12 };
    if (step->batch == 0 || step->size == 0) return;
    if (step->hidden_layer->weight->layout.dtype == TL_FLOAT64) {
        step_in_double(step);
        return;
    }
    step_job job = {.step = *step, .rows = step->batch, .units = step->size};
    if (step->input_layer)
        job.gemms[job.gemm_count++] =
            gemm_of(step->input_layer, step->batch, step->input, step->from_input);
    tl_gemm *recurrent = &job.gemms[job.gemm_count++];
    *recurrent = gemm_of(step->hidden_layer, step->batch, step->hidden, step->from_hidden);
    recurrent->backwards = step->backwards;
    if (step->cell != TL_CELL_GRU) {
        recurrent->epilogue.residual = (const float *)step->from_input;
        recurrent->epilogue.residual_stride = recurrent->n;
    }

    int threads = tl_threads_for_work(tl_cell_step_work(step));
    int64_t width = tl_gemms()->panel_width;
    if (step->batch >= (int64_t)threads * ROWS_THAT_REPAY_READING_ALL_WEIGHTS)
        job.rows = tl_ceil_div(step->batch, threads);
    else if (step->size % width == 0)
        job.units = tl_round_up(tl_ceil_div(step->size, threads), width);
    tl_parallel_tasks(tl_ceil_div(step->batch, job.rows) * tl_ceil_div(step->size, job.units),
                      threads, step_block, &job);
}
