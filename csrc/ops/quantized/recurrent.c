/* Dynamically quantised LSTMs and GRUs, whole and as cells. A variant is a tl_cell.
 *
 * A layer's input gets one scale for the whole sequence, and its state a new one at each step. So
 * a layer cannot start before the one below has ended, and the batch cannot be split, as they are
 * for the float layers. */
#include <string.h>

#include "base/threads.h"
#include "kernels/gates.h"
#include "ops/products/sequences.h"
#include "ops/quantized/layers.h"

typedef struct sequence {
    tl_cell cell;
    int64_t steps, batch, rows, size, directions;
    const int64_t *batch_sizes; /* NULL if each is `batch` */
} sequence;

/* One direction of one layer. */
typedef struct sweep {
    const sequence *of;
    bool reversed, met_nan;
    tl_dynamic_layer input, hidden;
    float *from_inputs, *from_hidden;
    float *state, *memory; /* updated in place */
    float *destination;    /* with the directions side by side */
} sweep;

static tl_status prepare_sweep(tl_call *call, const tl_quantized_cell *cell, int64_t inputs,
                               sweep *s) {
    const sequence *of = s->of;
    TL_TRY(
        tl_prepare_dynamic_layer(call, cell->layers[0], cell->reduces_range, of->rows, &s->input));
    TL_TRY(tl_prepare_dynamic_layer(call, cell->layers[1], cell->reduces_range, of->batch,
                                    &s->hidden));
    int64_t gates = s->input.outputs;
    TL_REQUIRE(call,
               s->input.inputs == inputs && s->hidden.inputs == of->size &&
                   s->hidden.outputs == gates && gates % tl_gate_count(of->cell) == 0 &&
                   gates / tl_gate_count(of->cell) == of->size && gates > 0 && gates <= INT32_MAX,
               "the weights do not fit the sizes of the input and the state");
    s->from_inputs = tl_scratch(call, of->rows, (size_t)gates * sizeof(float));
    s->from_hidden = tl_scratch(call, of->batch, (size_t)gates * sizeof(float));
    return s->from_inputs && s->from_hidden ? TL_OK : TL_ERR_MEMORY;
}

static void take_step(sweep *s, int64_t row, int64_t batch) {
    const sequence *of = s->of;
    int64_t size = of->size, gates = s->hidden.outputs;
    const float *from_inputs = s->from_inputs + row * gates;
    bool is_gru = of->cell == TL_CELL_GRU;
    s->met_nan = !tl_apply_dynamic_layer(&s->hidden, batch, s->state, is_gru ? NULL : from_inputs,
                                         s->from_hidden);
    for (int64_t i = 0; i < batch && !s->met_nan; i++) {
        float *next = s->destination + ((row + i) * of->directions + s->reversed) * size;
        tl_gates()->update(&(tl_gate_row){.cell = of->cell,
                                          .count = size,
                                          .gate_stride = size,
                                          .from_input = is_gru ? from_inputs + i * gates : NULL,
                                          .from_hidden = s->from_hidden + i * gates,
                                          .hidden = s->state + i * size,
                                          .next_hidden = next,
                                          .memory = s->memory + i * size});
        memcpy(s->state + i * size, next, (size_t)size * sizeof *next);
    }
}

static void take_steps(void *sweeps, int64_t index, int thread) {
    (void)thread;
    sweep *s = (sweep *)sweeps + index;
    const sequence *of = s->of;
    for (int64_t step = 0, done = 0; step < of->steps && !s->met_nan && !tl_should_stop(); step++) {
        int64_t batch = of->batch_sizes ? of->batch_sizes[s->reversed ? of->steps - 1 - step : step]
                                        : of->batch;
        take_step(s, s->reversed ? of->rows - done - batch : done, batch);
        done += batch;
    }
}

static tl_status run_sweeps(tl_call *call, sweep *sweeps, const tl_tensor *source) {
    const sequence *of = sweeps->of;
    for (int64_t i = 0; i < of->directions; i++)
        TL_REQUIRE(call,
                   tl_apply_dynamic_layer(&sweeps[i].input, of->rows, (const float *)source->data,
                                          NULL, sweeps[i].from_inputs),
                   TL_NAN_IN_DYNAMIC_INPUT);
    double work = tl_gemm_work(of->batch, sweeps->hidden.outputs, of->size) * (double)of->steps;
    int threads = tl_threads_for_work(work);
    tl_parallel_tasks(of->directions, TL_MIN(threads, (int)of->directions), take_steps, sweeps);
    TL_REQUIRE(call, !sweeps[0].met_nan && !sweeps[of->directions - 1].met_nan,
               TL_NAN_IN_DYNAMIC_INPUT);
    return TL_OK;
}

/* Copies the states in argument `i`, which have `rank` dims. A cell with one state has it twice. */
static tl_status copy_states(tl_call *call, int i, int rank, sequence *of, tl_value states[2]) {
    of->cell = (tl_cell)call->op->variant;
    TL_REQUIRE(call, tl_arg_layout(call, 0)->dtype == TL_FLOAT32, "the input must be float32");
    bool has_two = of->cell == TL_CELL_LSTM;
    TL_REQUIRE(call, !has_two || tl_arg_list(call, i)->count == 2, "an LSTM has two states");
    const tl_value *given = has_two ? tl_arg_list(call, i)->items : &call->args[i];
    for (int j = 0; j <= has_two; j++) {
        const tl_layout *layout = &given[j].tensor->layout;
        TL_REQUIRE(
            call,
            layout->dtype == TL_FLOAT32 && layout->rank == rank &&
                layout->sizes[rank - 2] == of->batch &&
                tl_same_shape(layout, &given[0].tensor->layout),
            "the states must be float32, with one shape of %d dims and the input's batch size",
            rank);
        states[1] = states[j] = TL_DO(call, "clone", given[j], tl_int(TL_CONTIGUOUS_FORMAT));
    }
    of->size = given[0].tensor->layout.sizes[rank - 1];
    return call->status;
}

/* Replaces `tokens` with the output of the layer whose first state has this index. */
static tl_status run_layer(tl_call *call, const sequence *of, const tl_quantized_cell *cells,
                           const tl_value *states, int64_t index, tl_value *tokens) {
    const tl_tensor *source;
    TL_TRY(call->status);
    TL_TRY(tl_contiguous_as(call, tokens->tensor, TL_FLOAT32, &source));
    tl_layout layout = source->layout;
    layout.sizes[layout.rank - 1] = tl_wrapping_mul(of->directions, of->size);
    tl_set_contiguous(&layout);
    *tokens = tl_make_tensor(call, &layout);
    TL_TRY(call->status);
    size_t mark = tl_mark(call);
    sweep sweeps[2];
    for (int64_t i = 0; i < of->directions; i++) {
        int64_t first = (index + i) * of->batch * of->size;
        sweeps[i] = (sweep){of, i == 1, .state = (float *)states[0].tensor->data + first,
                            .memory = (float *)states[1].tensor->data + first,
                            .destination = (float *)tokens->tensor->data};
        TL_TRY(prepare_sweep(call, &cells[i], source->layout.sizes[layout.rank - 1], &sweeps[i]));
    }
    TL_TRY(run_sweeps(call, sweeps, source));
    tl_release_to_mark(call, mark);
    return TL_OK;
}

/* The biases among the arguments are in the packed parameters too. */
static tl_status run_cell(tl_call *call) {
    tl_value tokens = call->args[0], states[2];
    TL_REQUIRE(call, tokens.tensor->layout.rank == 2, "the input must have 2 dims");
    int64_t batch = tokens.tensor->layout.sizes[0];
    sequence of = {.steps = 1, .batch = batch, .rows = batch, .directions = 1};
    TL_TRY(copy_states(call, 1, 2, &of, states));
    TL_TRY(run_layer(call, &of, &(tl_quantized_cell){{call->args[2], call->args[3]}, true}, states,
                     0, &tokens));
    return tl_return_items(call, TL_TUPLE(call, tokens, states[1]));
}

static tl_status run_layers(tl_call *call, int first, tl_sequence input, tl_value *tokens) {
    sequence *of = &(sequence){.steps = input.steps,
                               .batch = input.batch,
                               .rows = input.rows,
                               .batch_sizes = input.batch_sizes};
    const tl_value *args = call->args + first;
    const tl_list *parameters = args[TL_RNN_PARAMETERS].list;
    tl_value states[2];
    of->directions = args[TL_RNN_BIDIRECTIONAL].i ? 2 : 1;
    TL_TRY(copy_states(call, first + TL_RNN_STATE, 3, of, states));
    TL_REQUIRE(call, of->steps > 0, "the sequence is empty");
    TL_REQUIRE(call,
               args[TL_RNN_LAYERS].i > 0 && parameters->count % of->directions == 0 &&
                   parameters->count / of->directions == args[TL_RNN_LAYERS].i &&
                   states[0].tensor->layout.sizes[0] == parameters->count,
               "expected parameters and a state for each layer and direction");
    for (int64_t index = 0; index < parameters->count; index += of->directions) {
        tl_quantized_cell cells[2];
        for (int64_t i = 0; i < of->directions; i++)
            TL_TRY(tl_read_quantized_cell(parameters->items[index + i], &cells[i], call->err));
        if (index > 0)
            *tokens = TL_DO(call, "dropout", *tokens, args[TL_RNN_DROPOUT], args[TL_RNN_TRAINS]);
        TL_TRY(run_layer(call, of, cells, states, index, tokens));
    }
    for (int i = 1; i < call->result_count; i++) call->results[i] = tl_retain(states[i - 1]);
    return TL_OK;
}

static tl_status run_padded(tl_call *call) {
    return tl_run_recurrent_network(call, false, run_layers);
}

static tl_status run_packed(tl_call *call) {
    return tl_run_recurrent_network(call, true, run_layers);
}

static tl_status run_make_cell(tl_call *call) {
    tl_quantized_cell cell = {{call->args[0], call->args[1]},
                              call->arg_count > 4 && tl_arg_bool(call, 4)};
    return tl_quantized_cell_new(&cell, &call->results[0], call->err);
}

#define OPTIONS                                                                                    \
    " hx, " TL_PACKED_CELL                                                                         \
    "[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional"
#define NETWORK(name, cell, state, ending)                                                         \
    {TL_DIRECT("aten::quantized_" name ".input(Tensor input, " state OPTIONS                       \
               ", bool batch_first" ending,                                                        \
               TL_RANDOM, run_padded),                                                             \
     .variant = (cell), TL_PACKS(1 << 2)},                                                         \
    {                                                                                              \
        TL_DIRECT("aten::quantized_" name                                                          \
                  ".data(Tensor data, Tensor batch_sizes, " state OPTIONS ending,                  \
                  TL_RANDOM, run_packed),                                                          \
            .variant = (cell), .facts = {                                                          \
                .traits = TL_READS_PACKED_WEIGHTS,                                                 \
                .weights = 1 << 3                                                                  \
            }                                                                                      \
    }
#define WEIGHTS TL_PACKED_LINEAR " w_ih, " TL_PACKED_LINEAR " w_hh"
#define CELL(name, cell, state, bias, results)                                                     \
    {                                                                                              \
        TL_DIRECT("quantized::quantized_" name "_cell_dynamic(Tensor input, " state                \
                  " hx, " WEIGHTS ", Tensor " bias "_ih, Tensor " bias "_hh) -> " results,         \
                  TL_PURE, run_cell),                                                              \
            .variant = (cell), TL_PACKS(1 << 2 | 1 << 3)                                           \
    }

static const tl_op rows[] = {
    NETWORK("lstm", TL_CELL_LSTM, "Tensor[]",
            ", *, ScalarType? dtype=None, bool use_dynamic=False) -> (Tensor, Tensor, Tensor)"),
    NETWORK("gru", TL_CELL_GRU, "Tensor", ") -> (Tensor, Tensor)"),
    CELL("lstm", TL_CELL_LSTM, "Tensor[]", "bias", "(Tensor, Tensor)"),
    CELL("gru", TL_CELL_GRU, "Tensor", "b", "Tensor"),
    CELL("rnn_tanh", TL_CELL_TANH, "Tensor", "b", "Tensor"),
    CELL("rnn_relu", TL_CELL_RELU, "Tensor", "b", "Tensor"),
    {TL_DIRECT("quantized::make_quantized_cell_params_dynamic(" WEIGHTS
               ", Tensor bias_ih, Tensor bias_hh, bool reduce_range=False) -> " TL_PACKED_CELL,
               TL_MAY_ALIAS, run_make_cell)},
    {TL_DIRECT("quantized::make_quantized_cell_params_fp16(" WEIGHTS ") -> " TL_PACKED_CELL,
               TL_MAY_ALIAS, run_make_cell)},
};
TL_OPERATORS(quantized_recurrent, rows);
