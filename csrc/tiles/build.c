/* Builds a tiling: its tile ops, the order of its dims, the shape of its tiles and their buffers.
 */
#include "tiles/parts.h"

#include "kernels/chain.h"
#include "kernels/move.h"

enum {
    WORKING_SET = 16 << 10, /* bytes of buffers to aim for */
    LONGEST_TILE = 1024,
    UNBUFFERED_TILE = 8192, /* only a unit of work for threads */
    SHORT_ROW = 96,         /* below it, gathering rows costs less than a pass for each */
    TRANSPOSED_ROW = 32,
    THREAD_COST = 128 << 10, /* the least that is worth handing to another thread */
    TRANSCENDENTAL_COST = 8,
    SCALAR_COST = 64,
};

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

static bool run_cast(const tl_tile_op *op, char *const *slots, int64_t count) {
    const tl_tiling_value *values = op->data;
    tl_caster()->run(slots[op->out], values[op->out].dtype, slots[op->in[0]],
                     values[op->in[0]].dtype, count);
    return true;
}

int tl_tiling_cast(tl_tiling *tiling, int value, tl_dtype dtype) {
    if (tiling->values[value].dtype == dtype) return value;
    tl_tile_op *op = new_op(tiling, run_cast, &value, 1, dtype);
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
        tl_primitive primitive = formula->function->primitive;
        op->data = formula->function;
        if (formula->is_primitive) op->primitive = (uint8_t)primitive;
        if (!formula->is_primitive || primitive == TL_POW || tl_primitive_may_fail(primitive))
            tiling->cost += SCALAR_COST;
        else if (tl_transcendental()->float32[primitive]) tiling->cost += TRANSCENDENTAL_COST;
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

static void move_dim(tl_tiling *tiling, int to, int from) {
    tiling->sizes[to] = tiling->sizes[from];
    for (int s = 0; s < tiling->stream_count; s++)
        tiling->streams[s].strides[to] = tiling->streams[s].strides[from];
}

/* Merges the neighbours that every stream allows, and leaves at least two dims. */
static void merge_dims(tl_tiling *tiling) {
    int rank = TL_MIN(tiling->rank, 1);
    for (int d = 1; d < tiling->rank; d++) {
        bool merges = true;
        for (int s = 0; s < tiling->stream_count; s++) {
            const int64_t *strides = tiling->streams[s].strides;
            merges &= strides[d] == tl_wrapping_mul(strides[rank - 1], tiling->sizes[rank - 1]);
        }
        if (merges)
            tiling->sizes[rank - 1] = tl_wrapping_mul(tiling->sizes[rank - 1], tiling->sizes[d]);
        else move_dim(tiling, rank++, d);
    }
    for (; rank < 2; rank++) {
        tiling->sizes[rank] = 1;
        for (int s = 0; s < tiling->stream_count; s++)
            tiling->streams[s].strides[rank] = tiling->streams[s].size;
    }
    tiling->rank = rank;
}

static void make_second_dim(tl_tiling *tiling, int dim) {
    int64_t size = tiling->sizes[1];
    tiling->sizes[1] = tiling->sizes[dim];
    tiling->sizes[dim] = size;
    for (int s = 0; s < tiling->stream_count; s++) {
        int64_t *strides = tiling->streams[s].strides, stride = strides[1];
        strides[1] = strides[dim];
        strides[dim] = stride;
    }
}

/* Picks the dim that joins the innermost in a tile, and returns the longest row that a tile should
 * have: a short one if a stream runs across the rows, to move it by transposing. */
static int64_t choose_second_dim(tl_tiling *tiling) {
    if (tiling->sizes[1] == 1) return INT64_MAX;
    for (int s = 0; s < tiling->stream_count; s++) {
        const tl_stream *stream = &tiling->streams[s];
        if (stream->strides[0] <= stream->size) continue;
        for (int d = 1; d < tiling->rank; d++) {
            if (stream->strides[d] != stream->size || tiling->sizes[d] < TRANSPOSED_ROW / 4)
                continue;
            make_second_dim(tiling, d);
            return TRANSPOSED_ROW;
        }
    }
    for (int d = 2; d < tiling->rank && tiling->sizes[0] * tiling->sizes[1] < SHORT_ROW; d++)
        if (tiling->sizes[d] > tiling->sizes[1]) make_second_dim(tiling, d);
    return INT64_MAX;
}

/* Decides which streams the tile ops use where they lie. */
static void place_streams(tl_tiling *tiling, bool single_rows, bool whole_rows) {
    int writes = 0;
    bool any_shared = false;
    for (int s = 0; s < tiling->stream_count; s++) {
        writes += tiling->streams[s].is_written;
        any_shared |= tiling->streams[s].is_shared;
    }
    for (int s = 0; s < tiling->stream_count; s++) {
        tl_stream *stream = &tiling->streams[s];
        tl_tiling_value *value = &tiling->values[stream->value];
        bool direct =
            stream->strides[0] == stream->size &&
            (single_rows || (whole_rows && stream->strides[1] == tiling->sizes[0] * stream->size));
        if (stream->is_written) {
            direct &= value->is_computed && !value->is_placed;
            /* Only the last tile op may overwrite what others read, and a cast cannot work in
             * place.
             */
            if (direct && stream->is_shared) {
                const tl_tile_op *last = &tiling->ops[tiling->op_count - 1];
                direct = last->out == stream->value &&
                         (last->run != run_cast || tiling->values[last->in[0]].is_computed);
            }
        } else if (any_shared && writes > 1) {
            /* What is stored as it was read must be taken before another store changes it. */
            for (int other = s + 1; other < tiling->stream_count; other++)
                direct &= tiling->streams[other].value != stream->value;
        }
        stream->is_direct = direct;
        value->is_placed |= direct;
        value->is_single = !stream->is_written && single_rows && stream->strides[0] == 0;
        value->needs_memory = true;
        value->last_use = TL_LIVES_ON;
    }
}

/* A single float is used where it lies, and what stays in a chain's registers lies nowhere. */
static void place_chained_values(tl_tiling *tiling) {
    for (int s = 0; s < tiling->stream_count; s++)
        tiling->streams[s].is_direct |= tiling->values[tiling->streams[s].value].is_single;
    for (tl_tiling_value *value = tiling->values; value < tiling->values + tiling->value_count;
         value++) {
        if (!value->is_single && (value->needs_memory || !value->is_computed)) continue;
        value->is_placed = true;
        value->last_use = TL_LIVES_ON;
    }
}

/* Gives a buffer to each value that has no place in memory, and returns how many there are. What is
 * gathered or uniform keeps its own, since it may serve several tiles. */
static int assign_buffers(tl_tiling *tiling) {
    tl_tiling_value *values = tiling->values;
    int count = 0, free_count = 0;
    uint8_t free_buffers[TL_TILING_VALUES];
    for (int v = 0; v < tiling->value_count; v++)
        if (!values[v].is_computed && !values[v].is_placed) values[v].buffer = (uint8_t)count++;
    for (int i = 0; i < tiling->op_count; i++)
        for (int k = 0; k < tiling->ops[i].arity; k++) {
            tl_tiling_value *input = &values[tiling->ops[i].in[k]];
            if (input->last_use != TL_LIVES_ON) input->last_use = (uint8_t)i;
        }
    for (int i = 0; i < tiling->op_count; i++) {
        const tl_tile_op *op = &tiling->ops[i];
        if (!values[op->out].is_placed)
            values[op->out].buffer = free_count ? free_buffers[--free_count] : (uint8_t)count++;
        for (int k = 0; k < op->arity; k++) {
            tl_tiling_value *input = &values[op->in[k]];
            if (!input->is_computed || input->last_use != i) continue;
            input->last_use = TL_LIVES_ON;
            free_buffers[free_count++] = input->buffer;
        }
    }
    return count;
}

/* The elements in a tile, a power of two that lets all the buffers fit. */
static int64_t size_tiles(tl_tiling *tiling, int buffers) {
    tiling->buffer_bytes = 0;
    if (buffers == 0) return UNBUFFERED_TILE;
    int64_t widest = 1, elements = LONGEST_TILE;
    for (int v = 0; v < tiling->value_count; v++)
        widest = TL_MAX(widest, tl_dtype_size(tiling->values[v].dtype));
    while (elements * widest * buffers > WORKING_SET) elements /= 2;
    /* The odd cache line keeps buffers from falling into the same sets. */
    tiling->buffer_bytes = elements * widest + 64;
    return elements;
}

void tl_tiling_finish(tl_tiling *tiling) {
    tiling->tile_count = 0;
    for (int d = 0; d < tiling->rank; d++)
        if (tiling->sizes[d] == 0) return;
    merge_dims(tiling);
    int64_t longest = choose_second_dim(tiling), row = TL_MIN(tiling->sizes[0], longest);
    bool single_rows = tiling->sizes[1] == 1 || row >= SHORT_ROW;
    place_streams(tiling, single_rows, row == tiling->sizes[0]);
    bool has_chains = tl_mark_chains(tiling);
    if (has_chains) place_chained_values(tiling);
    int64_t elements = size_tiles(tiling, assign_buffers(tiling));
    if (has_chains) tl_link_chains(tiling);
    tiling->is_direct = true;
    for (int s = 0; s < tiling->stream_count; s++)
        tiling->is_direct &= tiling->streams[s].is_direct;
    if (tiling->rank == 2 && row == tiling->sizes[0] && row * tiling->sizes[1] <= elements &&
        (!single_rows || tiling->sizes[1] == 1) &&
        row * tiling->sizes[1] * tiling->cost < THREAD_COST) {
        tiling->tile[0] = row;
        tiling->tile[1] = tiling->sizes[1];
        tiling->tiles[0] = tiling->tiles[1] = tiling->tile_count = tiling->tiles_per_thread = 1;
        return;
    }
    if (tiling->cost >= SCALAR_COST) elements = TL_MIN(elements, LONGEST_TILE / 2);
    tiling->tile[0] = TL_MIN(row, elements);
    tiling->tile[1] = single_rows ? 1 : TL_MIN(tiling->sizes[1], elements / tiling->tile[0]);
    tiling->tile_count = 1;
    for (int d = 0; d < tiling->rank; d++) {
        if (d < 2) tiling->tiles[d] = tl_ceil_div(tiling->sizes[d], tiling->tile[d]);
        tiling->tile_count *= d < 2 ? tiling->tiles[d] : tiling->sizes[d];
    }
    int64_t tile_cost = tiling->tile[0] * tiling->tile[1] * (tiling->cost + tiling->stream_count);
    tiling->tiles_per_thread = tl_ceil_div(THREAD_COST, tile_cost);
}
