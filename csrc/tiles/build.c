/* Builds a tiling's program. What it reads becomes a stream or a uniform, each formula becomes tile
 * ops with casts around them, and what it writes becomes another stream. arrange.c finishes it. */
#include "tiles/parts.h"

#include "kernels/chain.h"
#include "kernels/move.h"

/* Sorts the dims of `shape` by stride, the smallest first, and leaves out those of length 1. */
static void order_dims(tl_tiling *tiling, const tl_layout *shape) {
    int rank = 0;
    int64_t strides[TL_MAX_RANK];
    for (int d = shape->rank - 1; d >= 0; d--) {
        if (shape->sizes[d] == 1) continue;
        int64_t stride = tl_wrapping_abs(shape->strides[d]);
        int at = rank++;
        for (; at > 0 && strides[at - 1] > stride; at--) {
            strides[at] = strides[at - 1];
            tiling->sizes[at] = tiling->sizes[at - 1];
            tiling->axes[at] = tiling->axes[at - 1];
        }
        strides[at] = stride;
        tiling->sizes[at] = shape->sizes[d];
        tiling->axes[at] = (int8_t)(shape->rank - d);
    }
    tiling->rank = rank;
}

/* One block holds the tiling and its arrays. */
tl_tiling *tl_tiling_new(tl_call *call, const tl_layout *shape, int formulas, int operands) {
    size_t streams = (size_t)operands + (size_t)formulas, values = 3 * streams + (size_t)formulas;
    tl_tiling *tiling =
        tl_plan_alloc(call, sizeof(tl_tiling) + streams * sizeof(tl_stream) +
                                (size_t)operands * sizeof(tl_uniform) +
                                values * (sizeof(tl_tile_op) + sizeof(tl_tiling_value)) +
                                (size_t)formulas * TL_LINKS_PER_OP * sizeof(tl_link));
    if (!tiling) return NULL;
    tiling->streams = (tl_stream *)(tiling + 1);
    tiling->uniforms = (tl_uniform *)(tiling->streams + streams);
    tiling->ops = (tl_tile_op *)(tiling->uniforms + operands);
    tiling->values = (tl_tiling_value *)(tiling->ops + values);
    tiling->links = (tl_link *)(tiling->values + values);
    tiling->stream_count = tiling->uniform_count = tiling->op_count = tiling->value_count = 0;
    tiling->has_late_numbers = false;
    tiling->cost = 0;
    order_dims(tiling, shape);
    return tiling;
}

static int new_value(tl_tiling *tiling, tl_dtype dtype, bool is_computed) {
    tiling->values[tiling->value_count] =
        (tl_tiling_value){.dtype = (uint8_t)dtype, .is_computed = is_computed};
    return tiling->value_count++;
}

static tl_stream *new_stream(tl_tiling *tiling, const tl_layout *layout, tl_address address,
                             int value) {
    tl_stream *stream = &tiling->streams[tiling->stream_count++];
    int64_t size = tl_dtype_size(layout->dtype);
    stream->address = address;
    stream->value = (uint8_t)value;
    stream->size = (uint8_t)size;
    stream->is_written = stream->is_shared = false;
    for (int d = 0; d < tiling->rank; d++) {
        int axis = layout->rank - tiling->axes[d];
        stream->strides[d] =
            axis < 0 || layout->sizes[axis] == 1 ? 0 : tl_wrapping_mul(layout->strides[axis], size);
    }
    return stream;
}

static tl_uniform *new_uniform(tl_tiling *tiling, tl_dtype dtype, tl_address address) {
    tl_uniform *uniform = &tiling->uniforms[tiling->uniform_count++];
    uniform->address = address;
    uniform->value = (uint8_t)new_value(tiling, dtype, false);
    uniform->stored = uniform->through = uniform->dtype = dtype;
    uniform->late_arg = -1;
    tiling->values[uniform->value].is_single = true;
    return uniform;
}

int tl_tiling_read(tl_tiling *tiling, const tl_layout *layout, tl_address address) {
    if (tiling->rank == 0 || tl_numel(layout) != 1)
        return new_stream(tiling, layout, address, new_value(tiling, layout->dtype, false))->value;
    int value = new_uniform(tiling, layout->dtype, address)->value;
    tiling->values[value].is_unused_uniform = true;
    return value;
}

static tl_tile_op *new_op(tl_tiling *tiling, tl_tile_op_fn *run, const int *inputs, int arity,
                          tl_dtype dtype) {
    tl_tile_op *op = &tiling->ops[tiling->op_count];
    op->run = run;
    op->primitive = TL_NO_PRIMITIVE;
    op->arity = (uint8_t)arity;
    for (int i = 0; i < TL_MAX_ARITY; i++) op->in[i] = (uint8_t)inputs[i < arity ? i : 0];
    op->out = (uint8_t)new_value(tiling, dtype, true);
    tiling->op_count++;
    tiling->cost++;
    return op;
}

bool tl_run_cast(const tl_tile_op *op, char *const *slots, int64_t count) {
    const tl_tiling_value *values = op->data;
    tl_caster()->run(slots[op->out], values[op->out].dtype, slots[op->in[0]],
                     values[op->in[0]].dtype, count);
    return true;
}

int tl_tiling_cast(tl_tiling *tiling, int value, tl_dtype dtype) {
    if (tiling->values[value].dtype == dtype) return value;
    tl_tile_op *op = new_op(tiling, tl_run_cast, &value, 1, dtype);
    op->data = tiling->values;
    return op->out;
}

tl_status tl_set_uniform(tl_uniform *uniform, tl_value number, tl_error *err) {
    if (uniform->must_fit) TL_TRY(tl_check_number_fits(uniform->through, number, err));
    if (uniform->through == uniform->dtype) {
        tl_store_number(uniform->dtype, &uniform->element, number);
        return TL_OK;
    }
    tl_element rounded;
    tl_store_number(uniform->through, &rounded, number);
    tl_caster()->run(&uniform->element, uniform->dtype, &rounded, uniform->through, 1);
    return TL_OK;
}

/* A tensor of one element is converted once a call, and not a tile at a time. */
static int convert_operand(tl_tiling *tiling, int value, const tl_operand *operand) {
    if (!tiling->values[value].is_unused_uniform)
        return tl_tiling_cast(tiling, tl_tiling_cast(tiling, value, operand->through),
                              operand->dtype);
    tl_uniform *uniform = tiling->uniforms;
    while (uniform->value != value) uniform++;
    uniform->through = operand->through;
    uniform->dtype = operand->dtype;
    tiling->values[value].dtype = (uint8_t)operand->dtype;
    tiling->values[value].is_unused_uniform = false;
    return value;
}

tl_status tl_tiling_apply(tl_tiling *tiling, const tl_formula *formula, const int *inputs,
                          int *value) {
    int operands[TL_MAX_ARITY] = {0};
    for (int i = 0; i < formula->arity; i++) {
        const tl_operand *operand = &formula->operands[i];
        if (tl_is_tensor(operand->value)) {
            operands[i] = convert_operand(tiling, inputs[i], operand);
            continue;
        }
        tl_uniform *uniform = new_uniform(tiling, operand->dtype, (tl_address){.base = -1});
        uniform->through = operand->through;
        uniform->must_fit = operand->must_fit;
        operands[i] = uniform->value;
        if (tl_is_late(formula, operand->arg)) {
            uniform->late_arg = inputs[i];
            tiling->has_late_numbers = true;
        } else {
            TL_TRY(tl_set_uniform(uniform, operand->value, formula->err));
        }
    }
    int result = operands[0];
    if (formula->run) {
        tl_tile_op *op = new_op(tiling, formula->run, operands, formula->arity, formula->computed);
        op->data = formula->function;
        if (formula->is_primitive) op->primitive = (uint8_t)formula->function->primitive;
        tiling->cost += tl_extra_cost(op->primitive);
        result = op->out;
    }
    *value = tl_tiling_cast(tiling, result, formula->result_dtype);
    return TL_OK;
}

void tl_tiling_write(tl_tiling *tiling, int value, const tl_layout *layout, tl_address address,
                     bool shared) {
    tl_stream *stream =
        new_stream(tiling, layout, address, tl_tiling_cast(tiling, value, layout->dtype));
    stream->is_written = true;
    stream->is_shared = shared;
}
