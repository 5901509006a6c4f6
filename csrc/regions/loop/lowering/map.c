/* Loops over the elements of tensors. Short ones are unrolled, so that a temporary is read in the
 * pieces that it was written in, and can stay in registers. */
#include "regions/loop/lowering/tensors.h"

enum { MOST_UNROLLED_PIECES = 8, MOST_STREAMS = TL_MAX_ARITY + 1 };

tl_counter tl_begin_count(tl_lowering *state, tl_reg first, tl_reg end, int64_t step) {
    tl_typed_program *program = state->program;
    tl_counter counter = {tl_put_variable(program, first), end, step,
                          .start_label = tl_new_label(program)};
    counter.end_label = tl_new_label(program);
    tl_put_branch(program, TL_IF_NOT_LT, first, end, counter.end_label);
    tl_put_label(program, counter.start_label);
    return counter;
}

void tl_end_count(tl_lowering *state, tl_counter counter) {
    tl_typed_program *program = state->program;
    tl_put_move(
        program, counter.index,
        tl_put_binary(program, TL_TYPED_ADD, counter.index, tl_int_of(state, counter.step)));
    tl_put_branch(program, TL_IF_LT, counter.index, counter.end, counter.start_label);
    tl_put_label(program, counter.end_label);
}

/* Stream 0 is the output, and stream i + 1 is input i, unless that is the same everywhere. */
typedef struct places {
    tl_place of[MOST_STREAMS];
} places;

typedef struct axis {
    tl_reg size, strides[MOST_STREAMS];
} axis;

typedef struct nest {
    tl_lowering *state;
    tl_mapping mapping;
    const tl_symbol *streams[MOST_STREAMS];
    tl_reg spread[TL_MAX_ARITY]; /* the inputs that are the same everywhere, in lanes */
    int rank;
    axis axes[TL_TYPED_RANK]; /* the outermost first */
    bool has_lanes;
} nest;

static tl_reg in_lanes(tl_lowering *state, tl_reg value) {
    bool is_bool = tl_type_of_reg(state->program, value) == TL_REG_INT;
    return tl_put_convert(state->program, value, is_bool ? TL_REG_MASK : TL_REG_FLOATS);
}

static tl_reg load_input(tl_lowering *state, const tl_map_input *input, tl_place place, int lanes) {
    tl_reg value = tl_put_load(state->program, place, input->tensor->dtype, lanes);
    value = tl_convert_element(state, value, input->tensor->dtype, input->through);
    return tl_convert_element(state, value, input->through, input->dtype);
}

static void put_piece(const nest *loops, const places *at, int lanes) {
    tl_lowering *state = loops->state;
    const tl_mapping *mapping = &loops->mapping;
    tl_reg operands[TL_MAX_ARITY] = {0};
    for (int i = 0; i < mapping->count; i++) {
        const tl_map_input *input = &mapping->inputs[i];
        if (!input->tensor) operands[i] = lanes > 1 ? loops->spread[i] : input->value;
        else if (lanes > 1 &&
                 tl_reg_is(state->program, loops->axes[loops->rank - 1].strides[i + 1], 0))
            operands[i] = in_lanes(state, load_input(state, input, at->of[i + 1], 1));
        else operands[i] = load_input(state, input, at->of[i + 1], lanes);
    }
    tl_reg value = tl_put_primitive(state, mapping->primitive, operands);
    if (mapping->primitive && tl_dtype_is_integer(mapping->computed))
        value = tl_put_wrap(state->program, value, mapping->computed);
    tl_dtype dtype = loops->streams[0]->dtype;
    value = tl_convert_element(state, value, mapping->computed, mapping->result_dtype);
    value = tl_convert_element(state, value, mapping->result_dtype, dtype);
    tl_put_store(state->program, at->of[0], dtype, lanes, value);
}

static places step_along(const nest *loops, const places *at, int d, tl_reg index) {
    places next = *at;
    for (int s = 0; s < MOST_STREAMS; s++)
        if (loops->streams[s])
            next.of[s] = tl_step_from(loops->state, at->of[s], index, loops->axes[d].strides[s],
                                      loops->streams[s]->dtype);
    return next;
}

static void put_axis(const nest *loops, const places *at, int d);

static void put_step(const nest *loops, const places *at, int d, tl_reg index, int lanes) {
    places next = step_along(loops, at, d, index);
    if (d == loops->rank - 1) put_piece(loops, &next, lanes);
    else put_axis(loops, &next, d + 1);
}

/* How many pieces the axes from `d` on unroll to; more than the limit if they do not. */
static int64_t count_pieces(const nest *loops, int d) {
    const tl_typed_program *program = loops->state->program;
    if (!tl_is_constant_reg(program, loops->axes[d].size)) return MOST_UNROLLED_PIECES + 1;
    int64_t size = tl_int_in(program, loops->axes[d].size);
    if (d < loops->rank - 1)
        return size * TL_MIN(count_pieces(loops, d + 1), MOST_UNROLLED_PIECES + 1);
    return loops->has_lanes ? size / TL_TYPED_LANES + (size % TL_TYPED_LANES != 0) : size;
}

static void put_loop(const nest *loops, const places *at, int d, tl_reg first, tl_reg end,
                     int lanes) {
    tl_counter counter = tl_begin_count(loops->state, first, end, lanes);
    put_step(loops, at, d, counter.index, lanes);
    tl_end_count(loops->state, counter);
}

static void put_axis(const nest *loops, const places *at, int d) {
    tl_lowering *state = loops->state;
    tl_reg size = loops->axes[d].size, done = tl_int_of(state, 0);
    int lanes = d == loops->rank - 1 && loops->has_lanes ? TL_TYPED_LANES : 1;
    if (count_pieces(loops, d) > MOST_UNROLLED_PIECES) {
        tl_reg end = lanes == 1 ? size
                                : tl_put_binary(state->program, TL_TYPED_AND, size,
                                                tl_int_of(state, -lanes));
        put_loop(loops, at, d, done, end, lanes);
        if (lanes == 1) return;
        done = end;
    }
    if (!tl_is_constant_reg(state->program, size)) {
        put_loop(loops, at, d, done, size, 1);
        return;
    }
    int64_t end = tl_int_in(state->program, size);
    for (int64_t index = tl_int_in(state->program, done); index < end; index += lanes) {
        while (lanes > end - index) lanes /= 2;
        put_step(loops, at, d, tl_int_of(state, index), lanes);
    }
}

/* Arranging the axes. */

static bool continues(const nest *loops, const axis *outer, const axis *inner) {
    const tl_typed_program *program = loops->state->program;
    if (!tl_is_constant_reg(program, inner->size)) return false;
    for (int s = 0; s < MOST_STREAMS; s++) {
        if (!loops->streams[s]) continue;
        int64_t span =
            tl_wrapping_mul(tl_int_in(program, inner->size), tl_int_in(program, inner->strides[s]));
        if (!tl_is_constant_reg(program, inner->strides[s]) ||
            !tl_reg_is(program, outer->strides[s], span))
            return false;
    }
    return true;
}

static void find_axes(nest *loops) {
    tl_lowering *state = loops->state;
    const tl_typed_program *program = state->program;
    const tl_symbol *out = loops->streams[0];
    for (int d = 0; d < out->rank; d++) {
        if (tl_reg_is(program, out->sizes[d], 1)) continue;
        axis next = {.size = out->sizes[d]};
        for (int s = 0; s < MOST_STREAMS; s++) {
            const tl_symbol *stream = loops->streams[s];
            int own = stream ? d - (out->rank - stream->rank) : -1;
            bool is_repeated = own < 0 || tl_reg_is(program, stream->sizes[own], 1);
            next.strides[s] = is_repeated ? tl_int_of(state, 0) : stream->strides[own];
        }
        /* The output's memory order, as far as it is known. */
        int at = loops->rank++;
        for (; at > 0 && tl_reg_is(program, loops->axes[at - 1].strides[0], 1); at--)
            loops->axes[at] = loops->axes[at - 1];
        loops->axes[at] = next;
    }
    int kept = 0;
    for (int d = 0; d < loops->rank; d++) {
        axis next = loops->axes[d];
        if (kept > 0 && continues(loops, &loops->axes[kept - 1], &next))
            next.size =
                tl_put_binary(state->program, TL_TYPED_MUL, loops->axes[--kept].size, next.size);
        loops->axes[kept++] = next;
    }
    loops->rank = kept;
}

static bool can_use_lanes(const nest *loops) {
    const tl_typed_program *program = loops->state->program;
    const tl_mapping *mapping = &loops->mapping;
    const tl_reg *strides = loops->axes[loops->rank - 1].strides;
    bool can = tl_has_lanes(mapping->computed) && tl_has_lanes(mapping->result_dtype) &&
               tl_has_lanes(loops->streams[0]->dtype) && tl_reg_is(program, strides[0], 1);
    for (int i = 0; i < mapping->count; i++) {
        const tl_map_input *input = &mapping->inputs[i];
        can &= tl_has_lanes(input->dtype);
        if (input->tensor && !tl_reg_is(program, strides[i + 1], 0))
            can &= tl_has_lanes(input->tensor->dtype) && tl_has_lanes(input->through) &&
                   tl_reg_is(program, strides[i + 1], 1);
    }
    return can;
}

void tl_map_elements(tl_lowering *state, const tl_symbol *out, const tl_mapping *mapping) {
    nest loops = {.state = state, .mapping = *mapping, .streams = {out}};
    places first = {{out->place}};
    for (int i = 0; i < mapping->count; i++) {
        tl_map_input *input = &loops.mapping.inputs[i];
        if (input->tensor && tl_has_one_element(state, input->tensor)) {
            input->value = load_input(state, input, input->tensor->place, 1);
            input->tensor = NULL;
        }
        loops.streams[i + 1] = input->tensor;
        if (input->tensor) first.of[i + 1] = input->tensor->place;
    }
    find_axes(&loops);
    if (loops.rank == 0) {
        put_piece(&loops, &first, 1);
        return;
    }
    loops.has_lanes = can_use_lanes(&loops);
    for (int i = 0; i < mapping->count && loops.has_lanes; i++)
        if (!loops.streams[i + 1]) loops.spread[i] = in_lanes(state, loops.mapping.inputs[i].value);
    put_axis(&loops, &first, 0);
    tl_layout usual;
    tl_static_layout(state, out, &usual);
    state->extra_work += tl_numel(&usual);
}

static void pass_through(tl_lowering *state, const tl_symbol *to, const tl_symbol *from,
                         tl_reg value) {
    tl_dtype dtype = to->dtype;
    tl_map_elements(state, to,
                    &(tl_mapping){TL_NO_PRIMITIVE, 1, {{from, value, dtype, dtype}}, dtype, dtype});
}

void tl_copy_all(tl_lowering *state, const tl_symbol *to, const tl_symbol *from) {
    pass_through(state, to, from, TL_NO_REG);
}

void tl_fill(tl_lowering *state, const tl_symbol *to, tl_reg value) {
    pass_through(state, to, NULL, value);
}

const tl_symbol *tl_as_contiguous(tl_lowering *state, const tl_symbol *tensor, tl_extent extent) {
    tl_layout layout;
    tl_static_layout(state, tensor, &layout);
    if (extent.size) layout.sizes[0] = TL_SAMPLE_SIZE;
    bool is_contiguous = tl_is_contiguous(&layout);
    for (int d = 0; d < tensor->rank; d++)
        is_contiguous &= tl_is_constant_reg(state->program, tensor->strides[d]);
    if (is_contiguous) return tensor;
    tl_set_contiguous(&layout);
    tl_symbol *copy = tl_new_scratch(state, &layout, extent);
    tl_copy_all(state, copy, tensor);
    return copy;
}
