/* Builds a loop: its steps, the order of its dims, the shape of its tiles and their buffers. */
#include "tiles/loop_plan.h"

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

tl_loop *tl_loop_new(tl_call *call, const tl_layout *shape, int formulas, int operands) {
    size_t streams = (size_t)operands + (size_t)formulas, values = 3 * streams + (size_t)formulas;
    tl_loop *loop = tl_plan_alloc(call, sizeof(tl_loop) + streams * sizeof(tl_stream) +
                                            (size_t)operands * sizeof(tl_uniform) +
                                            values * (sizeof(tl_step) + sizeof(tl_loop_value)) +
                                            (size_t)formulas * TL_LINKS_PER_STEP * sizeof(tl_link));
    if (!loop) return NULL;
    loop->streams = (tl_stream *)(loop + 1);
    loop->uniforms = (tl_uniform *)(loop->streams + streams);
    loop->steps = (tl_step *)(loop->uniforms + operands);
    loop->values = (tl_loop_value *)(loop->steps + values);
    loop->links = (tl_link *)(loop->values + values);
    loop->stream_count = loop->uniform_count = loop->step_count = loop->value_count = 0;
    loop->has_late_numbers = false;
    loop->cost = 0;

    int rank = 0;
    int64_t strides[TL_MAX_RANK];
    for (int d = shape->rank - 1; d >= 0; d--) {
        if (shape->sizes[d] == 1) continue;
        int64_t stride = tl_wrapping_abs(shape->strides[d]);
        int at = rank++;
        for (; at > 0 && strides[at - 1] > stride; at--) {
            strides[at] = strides[at - 1];
            loop->sizes[at] = loop->sizes[at - 1];
            loop->axes[at] = loop->axes[at - 1];
        }
        strides[at] = stride;
        loop->sizes[at] = shape->sizes[d];
        loop->axes[at] = (int8_t)(shape->rank - d);
    }
    loop->rank = rank;
    return loop;
}

static int new_value(tl_loop *loop, tl_dtype dtype, bool is_computed) {
    loop->values[loop->value_count] =
        (tl_loop_value){.dtype = (uint8_t)dtype, .is_computed = is_computed};
    return loop->value_count++;
}

static tl_stream *new_stream(tl_loop *loop, const tl_layout *layout, tl_address address,
                             int value) {
    tl_stream *stream = &loop->streams[loop->stream_count++];
    int64_t size = tl_dtype_size(layout->dtype);
    stream->address = address;
    stream->value = (uint8_t)value;
    stream->size = (uint8_t)size;
    stream->is_written = stream->is_shared = false;
    for (int d = 0; d < loop->rank; d++) {
        int axis = layout->rank - loop->axes[d];
        stream->steps[d] =
            axis < 0 || layout->sizes[axis] == 1 ? 0 : tl_wrapping_mul(layout->strides[axis], size);
    }
    return stream;
}

static tl_uniform *new_uniform(tl_loop *loop, tl_dtype dtype, tl_address address) {
    tl_uniform *uniform = &loop->uniforms[loop->uniform_count++];
    uniform->address = address;
    uniform->value = (uint8_t)new_value(loop, dtype, false);
    uniform->stored = uniform->through = uniform->dtype = dtype;
    uniform->late_arg = -1;
    loop->values[uniform->value].is_single = true;
    return uniform;
}

int tl_loop_read(tl_loop *loop, const tl_layout *layout, tl_address address) {
    if (loop->rank == 0 || tl_numel(layout) != 1)
        return new_stream(loop, layout, address, new_value(loop, layout->dtype, false))->value;
    int value = new_uniform(loop, layout->dtype, address)->value;
    loop->values[value].is_unused_uniform = true;
    return value;
}

static tl_step *new_step(tl_loop *loop, tl_step_fn *run, const int *inputs, int arity,
                         tl_dtype dtype) {
    tl_step *step = &loop->steps[loop->step_count];
    step->run = run;
    step->primitive = TL_NO_PRIMITIVE;
    step->arity = (uint8_t)arity;
    for (int i = 0; i < TL_MAX_ARITY; i++) step->in[i] = (uint8_t)inputs[i < arity ? i : 0];
    step->out = (uint8_t)new_value(loop, dtype, true);
    loop->step_count++;
    loop->cost++;
    return step;
}

static bool run_cast(const tl_step *step, char *const *slots, int64_t count) {
    const tl_loop_value *values = step->data;
    tl_caster()->run(slots[step->out], values[step->out].dtype, slots[step->in[0]],
                     values[step->in[0]].dtype, count);
    return true;
}

int tl_loop_cast(tl_loop *loop, int value, tl_dtype dtype) {
    if (loop->values[value].dtype == dtype) return value;
    tl_step *step = new_step(loop, run_cast, &value, 1, dtype);
    step->data = loop->values;
    return step->out;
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
static int convert_operand(tl_loop *loop, int value, const tl_operand *operand) {
    if (!loop->values[value].is_unused_uniform)
        return tl_loop_cast(loop, tl_loop_cast(loop, value, operand->through), operand->dtype);
    tl_uniform *uniform = loop->uniforms;
    while (uniform->value != value) uniform++;
    uniform->through = operand->through;
    uniform->dtype = operand->dtype;
    loop->values[value].dtype = (uint8_t)operand->dtype;
    loop->values[value].is_unused_uniform = false;
    return value;
}

tl_status tl_loop_apply(tl_loop *loop, const tl_formula *formula, const int *inputs, int *value) {
    int operands[TL_MAX_ARITY] = {0};
    for (int i = 0; i < formula->arity; i++) {
        const tl_operand *operand = &formula->operands[i];
        if (tl_is_tensor(operand->value)) {
            operands[i] = convert_operand(loop, inputs[i], operand);
            continue;
        }
        tl_uniform *uniform = new_uniform(loop, operand->dtype, (tl_address){.base = -1});
        uniform->through = operand->through;
        uniform->must_fit = operand->must_fit;
        operands[i] = uniform->value;
        if (tl_is_late(formula, operand->arg)) {
            uniform->late_arg = inputs[i];
            loop->has_late_numbers = true;
        } else {
            TL_TRY(tl_set_uniform(uniform, operand->value, formula->err));
        }
    }
    int result = operands[0];
    if (formula->run) {
        tl_step *step = new_step(loop, formula->run, operands, formula->arity, formula->computed);
        tl_primitive primitive = formula->function->primitive;
        step->data = formula->function;
        if (formula->is_primitive) step->primitive = (uint8_t)primitive;
        if (!formula->is_primitive || primitive == TL_POW || tl_primitive_may_fail(primitive))
            loop->cost += SCALAR_COST;
        else if (tl_transcendental()->float32[primitive]) loop->cost += TRANSCENDENTAL_COST;
        result = step->out;
    }
    *value = tl_loop_cast(loop, result, formula->result_dtype);
    return TL_OK;
}

void tl_loop_write(tl_loop *loop, int value, const tl_layout *layout, tl_address address,
                   bool shared) {
    tl_stream *stream = new_stream(loop, layout, address, tl_loop_cast(loop, value, layout->dtype));
    stream->is_written = true;
    stream->is_shared = shared;
}

static void move_dim(tl_loop *loop, int to, int from) {
    loop->sizes[to] = loop->sizes[from];
    for (int s = 0; s < loop->stream_count; s++)
        loop->streams[s].steps[to] = loop->streams[s].steps[from];
}

/* Merges the neighbours that every stream allows, and leaves at least two dims. */
static void merge_dims(tl_loop *loop) {
    int rank = TL_MIN(loop->rank, 1);
    for (int d = 1; d < loop->rank; d++) {
        bool merges = true;
        for (int s = 0; s < loop->stream_count; s++) {
            const int64_t *steps = loop->streams[s].steps;
            merges &= steps[d] == tl_wrapping_mul(steps[rank - 1], loop->sizes[rank - 1]);
        }
        if (merges) loop->sizes[rank - 1] = tl_wrapping_mul(loop->sizes[rank - 1], loop->sizes[d]);
        else move_dim(loop, rank++, d);
    }
    for (; rank < 2; rank++) {
        loop->sizes[rank] = 1;
        for (int s = 0; s < loop->stream_count; s++)
            loop->streams[s].steps[rank] = loop->streams[s].size;
    }
    loop->rank = rank;
}

static void make_second_dim(tl_loop *loop, int dim) {
    int64_t size = loop->sizes[1];
    loop->sizes[1] = loop->sizes[dim];
    loop->sizes[dim] = size;
    for (int s = 0; s < loop->stream_count; s++) {
        int64_t *steps = loop->streams[s].steps, step = steps[1];
        steps[1] = steps[dim];
        steps[dim] = step;
    }
}

/* Picks the dim that joins the innermost in a tile, and returns the longest row that a tile should
 * have: a short one if a stream runs across the rows, to move it by transposing. */
static int64_t choose_second_dim(tl_loop *loop) {
    if (loop->sizes[1] == 1) return INT64_MAX;
    for (int s = 0; s < loop->stream_count; s++) {
        const tl_stream *stream = &loop->streams[s];
        if (stream->steps[0] <= stream->size) continue;
        for (int d = 1; d < loop->rank; d++) {
            if (stream->steps[d] != stream->size || loop->sizes[d] < TRANSPOSED_ROW / 4) continue;
            make_second_dim(loop, d);
            return TRANSPOSED_ROW;
        }
    }
    for (int d = 2; d < loop->rank && loop->sizes[0] * loop->sizes[1] < SHORT_ROW; d++)
        if (loop->sizes[d] > loop->sizes[1]) make_second_dim(loop, d);
    return INT64_MAX;
}

/* Decides which streams the steps use where they lie. */
static void place_streams(tl_loop *loop, bool single_rows, bool whole_rows) {
    int writes = 0;
    bool any_shared = false;
    for (int s = 0; s < loop->stream_count; s++) {
        writes += loop->streams[s].is_written;
        any_shared |= loop->streams[s].is_shared;
    }
    for (int s = 0; s < loop->stream_count; s++) {
        tl_stream *stream = &loop->streams[s];
        tl_loop_value *value = &loop->values[stream->value];
        bool direct =
            stream->steps[0] == stream->size &&
            (single_rows || (whole_rows && stream->steps[1] == loop->sizes[0] * stream->size));
        if (stream->is_written) {
            direct &= value->is_computed && !value->is_placed;
            /* Only the last step may overwrite what others read, and a cast cannot work in place.
             */
            if (direct && stream->is_shared) {
                const tl_step *last = &loop->steps[loop->step_count - 1];
                direct = last->out == stream->value &&
                         (last->run != run_cast || loop->values[last->in[0]].is_computed);
            }
        } else if (any_shared && writes > 1) {
            /* What is stored as it was read must be taken before another store changes it. */
            for (int other = s + 1; other < loop->stream_count; other++)
                direct &= loop->streams[other].value != stream->value;
        }
        stream->is_direct = direct;
        value->is_placed |= direct;
        value->is_single = !stream->is_written && single_rows && stream->steps[0] == 0;
        value->needs_memory = true;
        value->last_use = TL_LIVES_ON;
    }
}

/* A single float is used where it lies, and what stays in a chain's registers lies nowhere. */
static void place_chained_values(tl_loop *loop) {
    for (int s = 0; s < loop->stream_count; s++)
        loop->streams[s].is_direct |= loop->values[loop->streams[s].value].is_single;
    for (tl_loop_value *value = loop->values; value < loop->values + loop->value_count; value++) {
        if (!value->is_single && (value->needs_memory || !value->is_computed)) continue;
        value->is_placed = true;
        value->last_use = TL_LIVES_ON;
    }
}

/* Gives a buffer to each value that has no place in memory, and returns how many there are. What is
 * gathered or uniform keeps its own, since it may serve several tiles. */
static int assign_buffers(tl_loop *loop) {
    tl_loop_value *values = loop->values;
    int count = 0, free_count = 0;
    uint8_t free_buffers[TL_LOOP_VALUES];
    for (int v = 0; v < loop->value_count; v++)
        if (!values[v].is_computed && !values[v].is_placed) values[v].buffer = (uint8_t)count++;
    for (int i = 0; i < loop->step_count; i++)
        for (int k = 0; k < loop->steps[i].arity; k++) {
            tl_loop_value *input = &values[loop->steps[i].in[k]];
            if (input->last_use != TL_LIVES_ON) input->last_use = (uint8_t)i;
        }
    for (int i = 0; i < loop->step_count; i++) {
        const tl_step *step = &loop->steps[i];
        if (!values[step->out].is_placed)
            values[step->out].buffer = free_count ? free_buffers[--free_count] : (uint8_t)count++;
        for (int k = 0; k < step->arity; k++) {
            tl_loop_value *input = &values[step->in[k]];
            if (!input->is_computed || input->last_use != i) continue;
            input->last_use = TL_LIVES_ON;
            free_buffers[free_count++] = input->buffer;
        }
    }
    return count;
}

/* The elements in a tile, a power of two that lets all the buffers fit. */
static int64_t size_tiles(tl_loop *loop, int buffers) {
    loop->buffer_bytes = 0;
    if (buffers == 0) return UNBUFFERED_TILE;
    int64_t widest = 1, elements = LONGEST_TILE;
    for (int v = 0; v < loop->value_count; v++)
        widest = TL_MAX(widest, tl_dtype_size(loop->values[v].dtype));
    while (elements * widest * buffers > WORKING_SET) elements /= 2;
    /* The odd cache line keeps buffers from falling into the same sets. */
    loop->buffer_bytes = elements * widest + 64;
    return elements;
}

void tl_loop_finish(tl_loop *loop) {
    loop->tile_count = 0;
    for (int d = 0; d < loop->rank; d++)
        if (loop->sizes[d] == 0) return;
    merge_dims(loop);
    int64_t longest = choose_second_dim(loop), row = TL_MIN(loop->sizes[0], longest);
    bool single_rows = loop->sizes[1] == 1 || row >= SHORT_ROW;
    place_streams(loop, single_rows, row == loop->sizes[0]);
    bool has_chains = tl_mark_chains(loop);
    if (has_chains) place_chained_values(loop);
    int64_t elements = size_tiles(loop, assign_buffers(loop));
    if (has_chains) tl_link_chains(loop);
    loop->is_direct = true;
    for (int s = 0; s < loop->stream_count; s++) loop->is_direct &= loop->streams[s].is_direct;
    if (loop->rank == 2 && row == loop->sizes[0] && row * loop->sizes[1] <= elements &&
        (!single_rows || loop->sizes[1] == 1) && row * loop->sizes[1] * loop->cost < THREAD_COST) {
        loop->tile[0] = row;
        loop->tile[1] = loop->sizes[1];
        loop->tiles[0] = loop->tiles[1] = loop->tile_count = loop->tiles_per_thread = 1;
        return;
    }
    if (loop->cost >= SCALAR_COST) elements = TL_MIN(elements, LONGEST_TILE / 2);
    loop->tile[0] = TL_MIN(row, elements);
    loop->tile[1] = single_rows ? 1 : TL_MIN(loop->sizes[1], elements / loop->tile[0]);
    loop->tile_count = 1;
    for (int d = 0; d < loop->rank; d++) {
        if (d < 2) loop->tiles[d] = tl_ceil_div(loop->sizes[d], loop->tile[d]);
        loop->tile_count *= d < 2 ? loop->tiles[d] : loop->sizes[d];
    }
    int64_t tile_cost = loop->tile[0] * loop->tile[1] * (loop->cost + loop->stream_count);
    loop->tiles_per_thread = tl_ceil_div(THREAD_COST, tile_cost);
}
