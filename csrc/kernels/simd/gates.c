#include "kernels/gates.h"

#include "kernels/simd/vmath.h"

TL_INLINE tl_vf load(const float *from, int count) {
    return count == TL_LANES ? tl_vf_load(from) : tl_vf_load_first(from, count);
}

TL_INLINE tl_vf gate_sum(const tl_gate_row *row, int64_t gate, int64_t at, int count) {
    at += gate * row->gate_stride;
    return load(row->from_input + at, count) + load(row->from_hidden + at, count);
}

TL_INLINE void step_units(const tl_gate_row *row, int64_t at, int count) {
    tl_vf next = gate_sum(row, 0, at, count);
    if (row->cell == TL_CELL_LSTM) {
        tl_vf kept = tl_vf_sigmoid(gate_sum(row, 1, at, count)) * load(row->memory + at, count);
        tl_vf added = tl_vf_sigmoid(next) * tl_vf_tanh(gate_sum(row, 2, at, count));
        tl_vf_store_first(row->memory + at, kept + added, count);
        next = tl_vf_sigmoid(gate_sum(row, 3, at, count));
    } else if (row->cell == TL_CELL_GRU) {
        int64_t third = at + 2 * row->gate_stride;
        tl_vf recalled = tl_vf_sigmoid(next) * load(row->from_hidden + third, count);
        tl_vf fresh = tl_vf_tanh(load(row->from_input + third, count) + recalled);
        tl_vf kept = tl_vf_sigmoid(gate_sum(row, 1, at, count));
        next = (load(row->hidden + at, count) - fresh) * kept + fresh;
    } else {
        next = row->cell == TL_CELL_TANH ? tl_vf_tanh(next) : tl_vf_max((tl_vf){0}, next);
    }
    tl_vf_store_first(row->next_hidden + at, next, count);
}

static void step(const tl_gate_row *given) {
    const tl_gate_row row = *given;
    for (int64_t at = 0; at < row.count; at += TL_LANES)
        step_units(&row, at, (int)TL_MIN(row.count - at, TL_LANES));
    /* In a loop of its own, since one long chain of dependent steps would leave the core idle. */
    for (int64_t at = 0; row.cell == TL_CELL_LSTM && at < row.count; at += TL_LANES) {
        int count = (int)TL_MIN(row.count - at, TL_LANES);
        tl_vf next = load(row.next_hidden + at, count) * tl_vf_tanh(load(row.memory + at, count));
        tl_vf_store_first(row.next_hidden + at, next, count);
    }
}

const tl_gate_kernels TL_FOR_THIS_ISA(tl_gates) = {.step = step};
