/* LSTMs, GRUs and plain RNNs, whole and as cells. A variant is a tl_cell; the payload, if there is
 * one, is a tl_weight_set. */
#include <math.h>
#include <string.h>

#include "base/threads.h"
#include "kernels/gates.h"
#include "ops/compose.h"
#include "ops/products/product.h"
#include "ops/products/sequences.h"
#include "ops/products/weights.h"
#include "values/copy.h"

enum {
    /* The inputs of several steps are multiplied at once, while the products stay in the cache. */
    ROWS_AT_ONCE = 192,
    UNITS_PER_THREAD = 2048,
};

/* A linear layer in float32 or float64. */
typedef struct affine {
    const tl_tensor *weight, *bias; /* contiguous */
    tl_gemm gemm;
} affine;

/* `dtype` is that of the operator's tensors, and `bias` may be None. */
static tl_status check_affine(tl_call *call, tl_dtype dtype, tl_value weight, tl_value bias,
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

static tl_status prepare_affine(tl_call *call, affine *layer, tl_value weight, tl_value bias) {
    tl_dtype dtype = tl_dtype_computed(weight.tensor->layout.dtype);
    TL_TRY(tl_contiguous_as(call, weight.tensor, dtype, &layer->weight));
    TL_TRY(tl_contiguous_as(call, bias.tensor, dtype, &layer->bias));
    if (dtype == TL_FLOAT64) return TL_OK;
    layer->gemm = (tl_gemm){.epilogue.bias = layer->bias ? (const float *)layer->bias->data : NULL};
    return tl_use_weight(call, layer->weight, &layer->gemm);
}

/* Between contiguous rows. */
static tl_status apply_affine(tl_call *call, affine *layer, int64_t rows, const char *from,
                              char *to) {
    int64_t n = layer->weight->layout.sizes[0];
    int64_t k = layer->weight->layout.sizes[1];
    if (layer->weight->layout.dtype == TL_FLOAT32) {
        tl_gemm *gemm = &layer->gemm;
        gemm->m = rows;
        gemm->a = (const float *)from;
        gemm->a_stride = k;
        gemm->c = (float *)to;
        gemm->c_stride = n;
        tl_gemm_parallel(gemm);
        gemm->backwards = !gemm->backwards;
        return TL_OK;
    }
    tl_layout a = {TL_FLOAT64, 2, {rows, k}, {k, 1}};
    tl_layout b = {TL_FLOAT64, 2, {k, n}, {1, k}};
    tl_layout bias = {TL_FLOAT64, 2, {rows, n}, {0, 1}};
    tl_product product;
    tl_plan_product(&product, &a, &b, layer->bias ? &bias : NULL, tl_int(1), tl_int(1));
    return tl_run_product(call, &product, from, layer->weight->data,
                          layer->bias ? layer->bias->data : NULL, to);
}

/* The gates of one step, for a batch of contiguous rows. */
typedef struct gate_rows {
    tl_cell cell;
    tl_dtype dtype;
    int64_t size;
    char *from_input, *from_hidden, *hidden, *memory;
} gate_rows;

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static void step_in_double(tl_cell cell, int64_t size, const double *from_input,
                           const double *from_hidden, double *hidden, double *memory) {
    for (int64_t j = 0; j < size; j++) {
        double sums[4] = {0};
        for (int64_t gate = 0; gate < tl_gate_count(cell); gate++)
            sums[gate] = from_input[gate * size + j] + from_hidden[gate * size + j];
        if (cell == TL_CELL_LSTM) {
            memory[j] = sigmoid(sums[1]) * memory[j] + sigmoid(sums[0]) * tanh(sums[2]);
            hidden[j] = sigmoid(sums[3]) * tanh(memory[j]);
        } else if (cell == TL_CELL_GRU) {
            int64_t at = 2 * size + j;
            double fresh = tanh(from_input[at] + sigmoid(sums[0]) * from_hidden[at]);
            hidden[j] = (hidden[j] - fresh) * sigmoid(sums[1]) + fresh;
        } else {
            hidden[j] = cell == TL_CELL_TANH ? tanh(sums[0]) : sums[0] < 0 ? 0 : sums[0];
        }
    }
}

static void step_rows(void *context, int64_t begin, int64_t end) {
    const gate_rows *rows = context;
    for (int64_t row = begin; row < end; row++) {
        int64_t bytes = row * rows->size * tl_dtype_size(rows->dtype);
        const void *from_input = rows->from_input + bytes * tl_gate_count(rows->cell);
        const void *from_hidden = rows->from_hidden + bytes * tl_gate_count(rows->cell);
        void *hidden = rows->hidden + bytes;
        void *memory = rows->cell == TL_CELL_LSTM ? rows->memory + bytes : hidden;
        if (rows->dtype == TL_FLOAT32)
            tl_gates()->step(rows->cell, rows->size, from_input, from_hidden, hidden, memory);
        else step_in_double(rows->cell, rows->size, from_input, from_hidden, hidden, memory);
    }
}

static void apply_gates(gate_rows *rows, int64_t count) {
    if (rows->size > 0) tl_parallel_for(count, UNITS_PER_THREAD / rows->size + 1, step_rows, rows);
}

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
    TL_TRY(check_affine(call, input->dtype, args[INPUT_WEIGHT], args[INPUT_BIAS], gates,
                        input->sizes[1]));
    TL_TRY(check_affine(call, input->dtype, args[HIDDEN_WEIGHT], args[HIDDEN_BIAS], gates,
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
    int64_t batch = shape->sizes[0];
    gate_rows rows = {.cell = (tl_cell)call->op->variant,
                      .dtype = tl_dtype_computed(shape->dtype),
                      .size = shape->sizes[1]};
    for (int i = 0; i < given.count; i++) {
        tl_tensor *state;
        TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, i), rows.dtype, &state));
        tl_copy_tensor(state, given.at[i]);
        *(i == 0 ? &rows.hidden : &rows.memory) = state->data;
    }
    const tl_tensor *input;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, CELL_INPUT), rows.dtype, &input));
    for (int i = 0; i < 2; i++) {
        char **products = i == 0 ? &rows.from_input : &rows.from_hidden;
        affine layer;
        TL_TRY(
            allocate_rows(call, rows.dtype, batch, rows.size * tl_gate_count(rows.cell), products));
        TL_TRY(
            prepare_affine(call, &layer, call->args[INPUT_WEIGHT + i], call->args[INPUT_BIAS + i]));
        TL_TRY(apply_affine(call, &layer, batch, i == 0 ? input->data : rows.hidden, *products));
    }
    apply_gates(&rows, batch);
    return TL_OK;
}

/* Whole networks. Their input is rows of features, step after step; in a packed sequence the batch
 * shrinks as it goes. */

typedef struct network {
    tl_dtype dtype; /* of the arithmetic */
    int64_t steps, batch, rows;
    const int64_t *batch_sizes; /* NULL if each is `batch` */
    int64_t directions;
    int64_t size, gates, output_size; /* output_size is below `size` with a projection */
    bool has_biases, projects;
    char *from_input, *from_hidden, *unprojected;
} network;

static int64_t batch_at(const network *net, int64_t step) {
    return net->batch_sizes ? net->batch_sizes[step] : net->batch;
}

/* One direction of one layer. */
typedef struct sweep {
    affine input, hidden, projection;
    bool reversed;
    char *state, *memory; /* updated in place */
    const tl_tensor *source, *destination;
} sweep;

/* Takes the step whose rows start at `row`. */
static tl_status take_step(tl_call *call, const network *net, sweep *s, int64_t row, int64_t batch,
                           char *from_input) {
    TL_TRY(apply_affine(call, &s->hidden, batch, s->state, net->from_hidden));
    gate_rows rows = {.cell = (tl_cell)call->op->variant,
                      .dtype = net->dtype,
                      .size = net->size,
                      .from_hidden = net->from_hidden,
                      .hidden = net->projects ? net->unprojected : s->state,
                      .memory = s->memory};
    rows.from_input = from_input;
    apply_gates(&rows, batch);
    if (net->projects) TL_TRY(apply_affine(call, &s->projection, batch, rows.hidden, s->state));
    int64_t bytes = net->output_size * tl_dtype_size(net->dtype);
    for (int64_t i = 0; i < batch; i++)
        memcpy(s->destination->data + ((row + i) * net->directions + s->reversed) * bytes,
               s->state + i * bytes, (size_t)bytes);
    return TL_OK;
}

static tl_status run_sweep(tl_call *call, const network *net, sweep *s) {
    int64_t element = tl_dtype_size(net->dtype);
    int64_t features = s->input.weight->layout.sizes[1];
    int64_t ahead = s->reversed ? -1 : 1;
    int64_t step = s->reversed ? net->steps - 1 : 0;
    for (int64_t done = 0; done < net->rows;) {
        int64_t rows = 0;
        int64_t end = step;
        for (; done + rows < net->rows && rows < ROWS_AT_ONCE; end += ahead)
            rows += batch_at(net, end);
        int64_t first = s->reversed ? net->rows - done - rows : done;
        TL_TRY(apply_affine(call, &s->input, rows, s->source->data + first * features * element,
                            net->from_input));
        for (; step != end; step += ahead) {
            int64_t batch = batch_at(net, step);
            int64_t row = s->reversed ? net->rows - done - batch : done;
            TL_TRY(take_step(call, net, s, row, batch,
                             net->from_input + (row - first) * net->gates * element));
            done += batch;
        }
    }
    return TL_OK;
}

static tl_status prepare_sweep(tl_call *call, const network *net, const tl_value *parameters,
                               sweep *s) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    const tl_layout *source = &s->source->layout;
    const int64_t inputs[] = {source->sizes[source->rank - 1], net->output_size};
    for (int i = 0; i < 2; i++) {
        tl_value bias = net->has_biases ? parameters[2 + i] : tl_none();
        TL_TRY(check_affine(call, dtype, parameters[i], bias, net->gates, inputs[i]));
        TL_TRY(prepare_affine(call, i == 0 ? &s->input : &s->hidden, parameters[i], bias));
    }
    if (!net->projects) return TL_OK;
    tl_value weight = parameters[net->has_biases ? 4 : 2];
    TL_TRY(check_affine(call, dtype, weight, tl_none(), net->output_size, net->size));
    return prepare_affine(call, &s->projection, weight, tl_none());
}

/* From the first argument after the input and any batch sizes. */
enum { STATE, PARAMETERS, HAS_BIASES, LAYERS, DROPOUT, TRAINS, BIDIRECTIONAL, BATCH_FIRST };

static tl_status describe_network(tl_call *call, int first, network *net) {
    const tl_value *args = call->args + first;
    TL_TRY(check_states(call, first + STATE, 3, &net->gates));
    states given = states_of(call, first + STATE);
    const tl_layout *hidden = &given.at[0]->layout;
    net->dtype = tl_dtype_computed(hidden->dtype);
    net->directions = args[BIDIRECTIONAL].i ? 2 : 1;
    net->size = given.at[given.count - 1]->layout.sizes[2];
    net->output_size = hidden->sizes[2];
    net->has_biases = args[HAS_BIASES].i;
    net->projects = net->size != net->output_size;
    int64_t sweeps = hidden->sizes[0];
    int64_t each = 2 + 2 * net->has_biases + net->projects;
    int64_t parameters = args[PARAMETERS].list->count;
    TL_REQUIRE(call, net->steps > 0, "the sequence is empty");
    TL_REQUIRE(call, net->size > 0, "the hidden size is 0");
    TL_REQUIRE(call,
               sweeps > 0 && sweeps % net->directions == 0 &&
                   sweeps / net->directions == args[LAYERS].i && hidden->sizes[1] == net->batch,
               "the state must be [layers * directions, batch, size], got %s",
               tl_shape_text(hidden).text);
    TL_REQUIRE(call, parameters % each == 0 && parameters / each == sweeps,
               "the number of parameters is wrong");

    int64_t most_rows = TL_MIN(net->rows, ROWS_AT_ONCE) + net->batch;
    TL_TRY(allocate_rows(call, net->dtype, net->batch, net->gates, &net->from_hidden));
    TL_TRY(allocate_rows(call, net->dtype, most_rows, net->gates, &net->from_input));
    return allocate_rows(call, net->dtype, net->batch, net->size, &net->unprojected);
}

/* Stores the final states, and gives the last layer's output, shaped as `tokens` is. */
static tl_status run_network(tl_call *call, int first, network *net, tl_value *tokens) {
    const tl_value *args = call->args + first;
    TL_TRY(describe_network(call, first, net));
    states given = states_of(call, first + STATE);
    tl_tensor *state[2];
    for (int i = 0; i < given.count; i++) {
        tl_layout layout = given.at[i]->layout;
        tl_set_contiguous(&layout);
        TL_TRY(tl_new_result(call, 1 + i, &layout, &state[i]));
        TL_TRY(tl_contiguous_result(call, state[i], net->dtype, &state[i]));
        tl_copy_tensor(state[i], given.at[i]);
    }
    const tl_tensor *memory = state[given.count - 1];
    const tl_list *parameters = args[PARAMETERS].list;
    int64_t each = parameters->count / state[0]->layout.sizes[0];
    int64_t state_bytes = net->batch * tl_dtype_size(net->dtype);

    for (int64_t layer = 0; layer < args[LAYERS].i; layer++) {
        if (layer > 0 && args[TRAINS].i && tl_number_as_float(args[DROPOUT]) != 0)
            *tokens = TL_DO(call, "dropout", *tokens, args[DROPOUT], tl_bool(true));
        TL_TRY(call->status);
        sweep s;
        TL_TRY(tl_contiguous_as(call, tokens->tensor, net->dtype, &s.source));
        tl_layout layout = s.source->layout;
        layout.sizes[layout.rank - 1] = tl_wrapping_mul(net->directions, net->output_size);
        tl_set_contiguous(&layout);
        *tokens = tl_make_tensor(call, &layout);
        TL_TRY(call->status);
        s.destination = tokens->tensor;
        for (int64_t direction = 0; direction < net->directions; direction++) {
            int64_t index = layer * net->directions + direction;
            s.reversed = direction == 1;
            s.state = state[0]->data + index * state_bytes * net->output_size;
            s.memory = memory->data + index * state_bytes * net->size;
            TL_TRY(prepare_sweep(call, net, parameters->items + index * each, &s));
            TL_TRY(run_sweep(call, net, &s));
        }
    }
    *tokens = tl_cast(call, *tokens, given.at[0]->layout.dtype);
    return call->status;
}

static tl_status run_padded(tl_call *call) {
    tl_value tokens = call->args[0];
    TL_REQUIRE(call, tokens.tensor->layout.rank == 3, "the input must have 3 dims");
    bool batch_first = tl_arg_bool(call, 1 + BATCH_FIRST);
    const int64_t *sizes = tokens.tensor->layout.sizes;
    network net = {.steps = sizes[batch_first],
                   .batch = sizes[!batch_first],
                   .rows = tl_size_product(&tokens.tensor->layout, 0, 2)};
    if (batch_first) tokens = TL_DO(call, "transpose.int", tokens, tl_int(0), tl_int(1));
    TL_TRY(run_network(call, 1, &net, &tokens));
    if (batch_first) tokens = TL_DO(call, "transpose.int", tokens, tl_int(0), tl_int(1));
    return tl_return(call, tokens);
}

static tl_status run_packed(tl_call *call) {
    tl_value tokens = call->args[0];
    TL_REQUIRE(call, tokens.tensor->layout.rank == 2, "the data must have 2 dims");
    network net = {.rows = tokens.tensor->layout.sizes[0]};
    TL_TRY(tl_read_batch_sizes(call, 1, net.rows, &net.batch_sizes, &net.steps));
    net.batch = net.batch_sizes[0];
    TL_TRY(run_network(call, 2, &net, &tokens));
    return tl_return(call, tokens);
}

#define OPTIONS                                                                                    \
    " hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional"
#define NETWORK(name, cell, state, results, cell_results)                                            \
    {TL_DIRECT("aten::" name ".input(Tensor input, " state OPTIONS                                   \
               ", bool batch_first) -> " results,                                                    \
               TL_RANDOM, run_padded),                                                               \
     .variant = (cell)},                                                                             \
        {TL_DIRECT("aten::" name ".data(Tensor data, Tensor batch_sizes, " state OPTIONS             \
                   ") -> " results,                                                                  \
                   TL_RANDOM, run_packed),                                                           \
         .variant = (cell)},                                                                         \
    {                                                                                                \
        TL_PLANNED(                                                                                  \
            "aten::" name "_cell(Tensor input, " state                                               \
            " hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None) -> " cell_results, \
            TL_PURE, plan_cell, run_cell),                                                           \
            .variant = (cell)                                                                        \
    }

static const tl_op rows[] = {
    NETWORK("lstm", TL_CELL_LSTM, "Tensor[]", "(Tensor, Tensor, Tensor)", "(Tensor, Tensor)"),
    NETWORK("gru", TL_CELL_GRU, "Tensor", "(Tensor, Tensor)", "Tensor"),
    NETWORK("rnn_tanh", TL_CELL_TANH, "Tensor", "(Tensor, Tensor)", "Tensor"),
    NETWORK("rnn_relu", TL_CELL_RELU, "Tensor", "(Tensor, Tensor)", "Tensor"),
};
TL_OPERATORS(recurrent, rows);
