/* LSTMs, GRUs and plain RNNs, whole and as cells. A variant is a tl_cell; the payload, if there is
 * one, is a tl_weight_set. */
#include "base/threads.h"
#include "dispatch/compose.h"
#include "ops/products/sequences.h"
#include "ops/products/sweep.h"
#include "values/copy.h"

static tl_status allocate_rows(tl_call *call, tl_dtype dtype, int64_t rows, int64_t length,
                               char **data) {
    int64_t count;
    if (!tl_checked_mul(rows, length, &count)) return tl_fail_memory(call->err);
    *data = tl_scratch(call, count, (size_t)tl_dtype_size(dtype));
    return *data ? TL_OK : TL_ERR_MEMORY;
}

/* The hidden state, and an LSTM's memory. */
typedef struct states {
    int count;
    const tl_tensor *at[2];
} states;

static states states_of(const tl_call *call, int i) {
    if (call->op->variant != TL_CELL_LSTM) return (states){1, {tl_arg_tensor(call, i)}};
    const tl_value *items = tl_arg_list(call, i)->items;
    return (states){2, {items[0].tensor, items[1].tensor}};
}

/* Also gives the length of all of a cell's gates together. */
static tl_status check_states(tl_call *call, int i, int rank, int64_t *gates) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (tl_dtype_is_complex(dtype)) return tl_refuse(call, "complex tensors are not supported");
    if (!tl_dtype_is_float(dtype)) return tl_raise_for_dtype(call, dtype);
    TL_REQUIRE(call, call->op->variant != TL_CELL_LSTM || tl_arg_list(call, i)->count == 2,
               "an LSTM has two states");
    states given = states_of(call, i);
    for (int j = 0; j < given.count; j++) {
        const tl_layout *layout = &given.at[j]->layout;
        TL_REQUIRE(call, layout->rank == rank && layout->dtype == dtype,
                   "a state must have %d dims and the input's dtype", rank);
        for (int d = 0; d < rank - 1; d++)
            TL_REQUIRE(call, layout->sizes[d] == given.at[0]->layout.sizes[d],
                       "the two states' shapes differ");
    }
    TL_REQUIRE(call,
               tl_checked_mul(given.at[given.count - 1]->layout.sizes[rank - 1],
                              tl_gate_count((tl_cell)call->op->variant), gates),
               "the state is too large");
    return TL_OK;
}

/* Cells. */

enum { CELL_INPUT, CELL_STATE, INPUT_WEIGHT, HIDDEN_WEIGHT, INPUT_BIAS, HIDDEN_BIAS };

static tl_status plan_cell(tl_call *call) {
    const tl_value *args = call->args;
    const tl_layout *input = tl_arg_layout(call, CELL_INPUT);
    int64_t gates;
    TL_TRY(check_states(call, CELL_STATE, 2, &gates));
    states given = states_of(call, CELL_STATE);
    const tl_layout *hidden = &given.at[0]->layout;
    TL_REQUIRE(call,
               input->rank == 2 && input->sizes[0] == hidden->sizes[0] &&
                   tl_same_shape(hidden, &given.at[given.count - 1]->layout),
               "the input and the states must be matrices with one batch size");
    TL_TRY(tl_check_affine(call, input->dtype, args[INPUT_WEIGHT], args[INPUT_BIAS], gates,
                           input->sizes[1]));
    TL_TRY(tl_check_affine(call, input->dtype, args[HIDDEN_WEIGHT], args[HIDDEN_BIAS], gates,
                           hidden->sizes[1]));
    for (int i = 0; i < given.count; i++)
        tl_contiguous_layout(tl_plan_result(call, i), input->dtype, 2, hidden->sizes);
    if (call->op->variant == TL_CELL_GRU) {
        /* PyTorch starts the result as hidden - candidate. */
        tl_layout candidate = {input->dtype, 2, {hidden->sizes[0], hidden->sizes[1]}, {gates, 1}};
        tl_set_elementwise_strides(tl_plan_result(call, 0),
                                   (const tl_layout *[]){hidden, &candidate}, 2);
    }
    return TL_OK;
}

static tl_status run_cell(tl_call *call) {
    states given = states_of(call, CELL_STATE);
    const tl_layout *shape = &given.at[0]->layout;
    tl_dtype dtype = tl_dtype_computed(shape->dtype);
    const tl_tensor *input;
    const tl_tensor *hidden;
    tl_tensor *next[2];
    tl_cell_layer layers[2];
    char *products[2];
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, CELL_INPUT), dtype, &input));
    TL_TRY(tl_contiguous_as(call, given.at[0], dtype, &hidden));
    for (int i = 0; i < given.count; i++)
        TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, i), dtype, &next[i]));
    if (given.count == 2) tl_copy_tensor(next[1], given.at[1]);
    for (int i = 0; i < 2; i++) {
        TL_TRY(tl_prepare_affine(call, &layers[i], call->args[INPUT_WEIGHT + i],
                                 call->args[INPUT_BIAS + i]));
        TL_TRY(allocate_rows(call, dtype, shape->sizes[0], layers[i].weight->layout.sizes[0],
                             &products[i]));
    }
    tl_take_cell_step(&(tl_cell_step){.cell = (tl_cell)call->op->variant,
                                      .batch = shape->sizes[0],
                                      .size = shape->sizes[1],
                                      .input_layer = &layers[0],
                                      .hidden_layer = &layers[1],
                                      .input = input->data,
                                      .hidden = hidden->data,
                                      .from_input = products[0],
                                      .from_hidden = products[1],
                                      .next_hidden = next[0]->data,
                                      .memory = next[given.count - 1]->data});
    return TL_OK;
}

/* Whole networks. */

static tl_status allocate_sweep(tl_call *call, const tl_recurrence *net, tl_sweep *s) {
    *s = (tl_sweep){.net = net,
                    .step = {.cell = (tl_cell)call->op->variant,
                             .batch = net->batch,
                             .size = net->size,
                             .hidden_layer = &s->hidden}};
    TL_TRY(allocate_rows(call, net->dtype, net->batch, net->gates, &s->step.from_hidden));
    TL_TRY(allocate_rows(call, net->dtype, net->batch, net->size, &s->step.next_hidden));
    return allocate_rows(call, net->dtype, TL_MIN(net->rows, TL_SWEEP_ROWS) + net->batch,
                         net->gates, &s->from_inputs);
}

static tl_status prepare_sweep(tl_call *call, const tl_recurrence *net, const tl_value *parameters,
                               tl_sweep *s) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    const tl_layout *source = &s->source->layout;
    const int64_t inputs[] = {source->sizes[source->rank - 1], net->output_size};
    for (int i = 0; i < 2; i++) {
        tl_value bias = net->has_biases ? parameters[2 + i] : tl_none();
        TL_TRY(tl_check_affine(call, dtype, parameters[i], bias, net->gates, inputs[i]));
        TL_TRY(tl_prepare_affine(call, i == 0 ? &s->input : &s->hidden, parameters[i], bias));
    }
    if (!net->projects) return TL_OK;
    tl_value weight = parameters[net->has_biases ? 4 : 2];
    TL_TRY(tl_check_affine(call, dtype, weight, tl_none(), net->output_size, net->size));
    return tl_prepare_affine(call, &s->projection, weight, tl_none());
}

static tl_status describe_network(tl_call *call, int first, tl_recurrence *net) {
    const tl_value *args = call->args + first;
    TL_TRY(check_states(call, first + TL_RNN_STATE, 3, &net->gates));
    states given = states_of(call, first + TL_RNN_STATE);
    const tl_layout *hidden = &given.at[0]->layout;
    net->dtype = tl_dtype_computed(hidden->dtype);
    net->directions = args[TL_RNN_BIDIRECTIONAL].i ? 2 : 1;
    net->size = given.at[given.count - 1]->layout.sizes[2];
    net->output_size = hidden->sizes[2];
    net->has_biases = args[TL_RNN_HAS_BIASES].i;
    net->projects = net->size != net->output_size;
    int64_t sweeps = hidden->sizes[0];
    int64_t each = 2 + 2 * net->has_biases + net->projects;
    int64_t parameters = args[TL_RNN_PARAMETERS].list->count;
    TL_REQUIRE(call, net->steps > 0, "the sequence is empty");
    TL_REQUIRE(call, net->size > 0, "the hidden size is 0");
    TL_REQUIRE(
        call,
        sweeps > 0 && sweeps % net->directions == 0 &&
            sweeps / net->directions == args[TL_RNN_LAYERS].i && hidden->sizes[1] == net->batch,
        "the state must be [layers * directions, batch, size], got %s", tl_shape_text(hidden).text);
    TL_REQUIRE(call, parameters % each == 0 && parameters / each == sweeps,
               "the number of parameters is wrong");
    return TL_OK;
}

/* Gives the layer's input, and replaces `tokens` with room for its output. */
static tl_status begin_layer(tl_call *call, const tl_recurrence *net, tl_value *tokens,
                             const tl_tensor **source) {
    TL_TRY(call->status);
    TL_TRY(tl_contiguous_as(call, tokens->tensor, net->dtype, source));
    tl_layout layout = (*source)->layout;
    layout.sizes[layout.rank - 1] = tl_wrapping_mul(net->directions, net->output_size);
    tl_set_contiguous(&layout);
    *tokens = tl_make_tensor(call, &layout);
    return call->status;
}

/* Stores the final states, and gives the last layer's output, shaped as `tokens` is. */
static tl_status run_layers(tl_call *call, int first, tl_sequence input, tl_value *tokens) {
    tl_recurrence *net = &(tl_recurrence){.steps = input.steps,
                                          .batch = input.batch,
                                          .rows = input.rows,
                                          .batch_sizes = input.batch_sizes};
    const tl_value *args = call->args + first;
    TL_TRY(describe_network(call, first, net));
    states given = states_of(call, first + TL_RNN_STATE);
    tl_tensor *state[2];
    for (int i = 0; i < given.count; i++) {
        tl_layout layout = given.at[i]->layout;
        tl_set_contiguous(&layout);
        TL_TRY(tl_new_result(call, 1 + i, &layout, &state[i]));
        TL_TRY(tl_contiguous_result(call, state[i], net->dtype, &state[i]));
        tl_copy_tensor(state[i], given.at[i]);
    }
    const tl_tensor *memory = state[given.count - 1];
    const tl_list *parameters = args[TL_RNN_PARAMETERS].list;
    int64_t each = parameters->count / state[0]->layout.sizes[0];
    int64_t state_bytes = net->batch * tl_dtype_size(net->dtype);
    int64_t total = state[0]->layout.sizes[0];
    bool drops = args[TL_RNN_TRAINS].i && tl_number_as_float(args[TL_RNN_DROPOUT]) != 0;
    int64_t at_once = net->directions == 2 || drops
                          ? net->directions
                          : TL_MIN(total, TL_MIN(tl_thread_count(), TL_MOST_SWEEPS_AT_ONCE));
    tl_sweep sweeps[TL_MOST_SWEEPS_AT_ONCE];
    for (int i = 0; i < at_once; i++) TL_TRY(allocate_sweep(call, net, &sweeps[i]));

    const tl_tensor *source = NULL;
    for (int64_t index = 0; index < total; index++) {
        tl_sweep *s = &sweeps[index % at_once];
        s->reversed = index % net->directions == 1;
        if (index > 0 && drops && !s->reversed)
            *tokens = TL_DO(call, "dropout", *tokens, args[TL_RNN_DROPOUT], tl_bool(true));
        if (!s->reversed) TL_TRY(begin_layer(call, net, tokens, &source));
        s->source = source;
        s->destination = tokens->tensor;
        s->state = state[0]->data + index * state_bytes * net->output_size;
        s->step.memory = memory->data + index * state_bytes * net->size;
        TL_TRY(prepare_sweep(call, net, parameters->items + index * each, s));
        if (index % at_once == at_once - 1 || index == total - 1)
            tl_run_sweeps(sweeps, (int)(index % at_once) + 1);
    }
    *tokens = tl_cast(call, *tokens, given.at[0]->layout.dtype);
    return call->status;
}

static tl_status run_padded(tl_call *call) {
    return tl_run_recurrent_network(call, false, run_layers);
}

static tl_status run_packed(tl_call *call) {
    return tl_run_recurrent_network(call, true, run_layers);
}

#define OPTIONS                                                                                    \
    " hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional"
#define PACKS(shape_rule, ...)                                                                     \
    TL_FACTS(shape_rule, TL_SAME_DTYPE, .traits = TL_READS_PACKED_WEIGHTS, __VA_ARGS__)
#define NETWORK(name, cell, state, results, cell_results)                                            \
    {TL_DIRECT("aten::" name ".input(Tensor input, " state OPTIONS                                   \
               ", bool batch_first) -> " results,                                                    \
               TL_RANDOM, run_padded),                                                               \
     .variant = (cell), PACKS(TL_UNKNOWN_SHAPE, .weights = 1 << 2)},                                 \
        {TL_DIRECT("aten::" name ".data(Tensor data, Tensor batch_sizes, " state OPTIONS             \
                   ") -> " results,                                                                  \
                   TL_RANDOM, run_packed),                                                           \
         .variant = (cell), PACKS(TL_UNKNOWN_SHAPE, .weights = 1 << 3)},                             \
    {                                                                                                \
        TL_PLANNED(                                                                                  \
            "aten::" name "_cell(Tensor input, " state                                               \
            " hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None) -> " cell_results, \
            TL_PURE, plan_cell, run_cell),                                                           \
            .variant = (cell), PACKS(TL_FIXED_RANK, .dims = 2, .weights = 1 << 2 | 1 << 3)           \
    }

static const tl_op rows[] = {
    NETWORK("lstm", TL_CELL_LSTM, "Tensor[]", "(Tensor, Tensor, Tensor)", "(Tensor, Tensor)"),
    NETWORK("gru", TL_CELL_GRU, "Tensor", "(Tensor, Tensor)", "Tensor"),
    NETWORK("rnn_tanh", TL_CELL_TANH, "Tensor", "(Tensor, Tensor)", "Tensor"),
    NETWORK("rnn_relu", TL_CELL_RELU, "Tensor", "(Tensor, Tensor)", "Tensor"),
};
TL_OPERATORS(recurrent, rows);
