#include "kernels/gates.h"

#include "kernels/simd/vmath.h"

/* The units that one vector holds. */
typedef struct units {
    const float *from_input, *from_hidden;
    int64_t size;
    int count;
} units;

TL_INLINE tl_vf load(const units *u, const float *from) {
    return u->count == TL_LANES ? tl_vf_load(from) : tl_vf_load_first(from, u->count);
}

TL_INLINE tl_vf gate_sum(const units *u, int64_t gate) {
    return load(u, u->from_input + gate * u->size) + load(u, u->from_hidden + gate * u->size);
}

TL_INLINE void step_units(tl_cell cell, const units *u, float *hidden, float *memory, int64_t at) {
    tl_vf next = gate_sum(u, 0);
    if (cell == TL_CELL_LSTM) {
        tl_vf kept = tl_vf_sigmoid(gate_sum(u, 1)) * load(u, memory + at);
        tl_vf remembered = kept + tl_vf_sigmoid(next) * tl_vf_tanh(gate_sum(u, 2));
        tl_vf_store_first(memory + at, remembered, u->count);
        next = tl_vf_sigmoid(gate_sum(u, 3)) * tl_vf_tanh(remembered);
    } else if (cell == TL_CELL_GRU) {
        tl_vf recalled = tl_vf_sigmoid(next) * load(u, u->from_hidden + 2 * u->size);
        tl_vf fresh = tl_vf_tanh(load(u, u->from_input + 2 * u->size) + recalled);
        next = (load(u, hidden + at) - fresh) * tl_vf_sigmoid(gate_sum(u, 1)) + fresh;
    } else {
        next = cell == TL_CELL_TANH ? tl_vf_tanh(next) : tl_vf_max((tl_vf){0}, next);
    }
    tl_vf_store_first(hidden + at, next, u->count);
}

static void step(tl_cell cell, int64_t size, const float *from_input, const float *from_hidden,
                 float *hidden, float *memory) {
    for (int64_t at = 0; at < size; at += TL_LANES) {
        units u = {from_input + at, from_hidden + at, size, (int)TL_MIN(size - at, TL_LANES)};
        step_units(cell, &u, hidden, memory, at);
    }
}

const tl_gate_kernels TL_FOR_THIS_ISA(tl_gates) = {.step = step};
