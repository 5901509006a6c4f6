/* Each function of the gates has a loop of its own: in one loop, the long runs of dependent
 * instructions would leave the core idle half of the time. */
#include "kernels/gates.h"

#include "kernels/simd/activation.h"

static void add_into(float *restrict sums, const float *restrict addends, int64_t count) {
    for (int64_t i = 0; i < count; i++) sums[i] += addends[i];
}

static void activate(tl_activation_kind kind, float *values, int64_t count) {
    tl_activate_rows(&(tl_activation){.kind = kind, .high = __builtin_inff()}, values, 0, 1, count);
}

/* Leaves the gate in place of the hidden state's product. */
static const float *open_gate(const tl_gate_row *row, int64_t gate, tl_activation_kind kind) {
    float *values = row->from_hidden + gate * row->gate_stride;
    if (row->from_input) add_into(values, row->from_input + gate * row->gate_stride, row->count);
    activate(kind, values, row->count);
    return values;
}

static void update_lstm(const tl_gate_row *row) {
    const float *input = open_gate(row, 0, TL_ACTIVATION_SIGMOID);
    const float *forget = open_gate(row, 1, TL_ACTIVATION_SIGMOID);
    const float *candidate = open_gate(row, 2, TL_ACTIVATION_TANH);
    const float *output = open_gate(row, 3, TL_ACTIVATION_SIGMOID);
    float *restrict memory = row->memory;
    float *restrict next = row->next_hidden;
    int64_t count = row->count;
    for (int64_t i = 0; i < count; i++)
        next[i] = memory[i] = forget[i] * memory[i] + input[i] * candidate[i];
    activate(TL_ACTIVATION_TANH, next, count);
    for (int64_t i = 0; i < count; i++) next[i] *= output[i];
}

static void update_gru(const tl_gate_row *row) {
    const float *reset = open_gate(row, 0, TL_ACTIVATION_SIGMOID);
    const float *update = open_gate(row, 1, TL_ACTIVATION_SIGMOID);
    float *recalled = row->from_hidden + 2 * row->gate_stride;
    int64_t count = row->count;
    for (int64_t i = 0; i < count; i++) recalled[i] *= reset[i];
    const float *candidate = open_gate(row, 2, TL_ACTIVATION_TANH);
    const float *hidden = row->hidden;
    float *restrict next = row->next_hidden;
    for (int64_t i = 0; i < count; i++)
        next[i] = (hidden[i] - candidate[i]) * update[i] + candidate[i];
}

static void update(const tl_gate_row *row) {
    if (row->cell == TL_CELL_LSTM) {
        update_lstm(row);
    } else if (row->cell == TL_CELL_GRU) {
        update_gru(row);
    } else {
        tl_activation_kind kind =
            row->cell == TL_CELL_TANH ? TL_ACTIVATION_TANH : TL_ACTIVATION_CLAMP;
        memcpy(row->next_hidden, open_gate(row, 0, kind), (size_t)row->count * sizeof(float));
    }
}

const tl_gate_kernels TL_FOR_THIS_ISA(tl_gates) = {.update = update};
