/* Loops over the elements of tensors. Short ones are unrolled, so that a temporary is read in the
 * pieces that it was written in, and can stay in registers. A longer one waits, in case the next
 * operators can share its loop. The optimizer then takes the temporaries out of that. */
#include "regions/loop/lowering/tensors.h"

enum { MOST_UNROLLED_PIECES = 8, MOST_STREAMS = TL_MAX_ARITY + 1, MOST_IN_GROUP = 24 };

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
typedef struct stream {
    bool is_used;
    tl_dtype dtype;
    tl_place place;
} stream;

typedef struct axis {
    tl_reg size, strides[MOST_STREAMS];
} axis;

/* The work of one operator. */
typedef struct nest {
    tl_mapping mapping; /* without its tensors */
    stream streams[MOST_STREAMS];
    tl_reg spread[TL_MAX_ARITY]; /* the inputs that are the same everywhere, in lanes */
    int rank, lanes;
    axis axes[TL_TYPED_RANK]; /* the outermost first */
} nest;

/* Nests with the same sizes and lanes, which take turns at each piece. */
typedef struct tl_map_group {
    int count;
    nest nests[MOST_IN_GROUP];
} tl_map_group;

/* Writing the loops. */

static tl_reg in_lanes(tl_lowering *state, tl_reg value) {
    return tl_put_convert(state->program, value,
                          tl_in_lanes(tl_type_of_reg(state->program, value)));
}

static tl_reg load_input(tl_lowering *state, const tl_map_input *input, tl_dtype stored,
                         tl_place place, int lanes) {
    tl_reg value = tl_put_load(state->program, place, stored, lanes);
    value = tl_convert_element(state, value, stored, input->through);
    return tl_convert_element(state, value, input->through, input->dtype);
}

/* `indices` has one for each axis. */
static tl_place place_in(tl_lowering *state, const nest *work, int s, const tl_reg *indices) {
    tl_place place = work->streams[s].place;
    for (int d = 0; d < work->rank; d++)
        place = tl_step_from(state, place, indices[d], work->axes[d].strides[s],
                             work->streams[s].dtype);
    return place;
}

static tl_reg operand_at(tl_lowering *state, const nest *work, int i, const tl_reg *indices,
                         int lanes) {
    const tl_map_input *input = &work->mapping.inputs[i];
    if (!work->streams[i + 1].is_used) return lanes > 1 ? work->spread[i] : input->value;
    bool is_repeated =
        lanes > 1 && tl_reg_is(state->program, work->axes[work->rank - 1].strides[i + 1], 0);
    tl_reg value = load_input(state, input, work->streams[i + 1].dtype,
                              place_in(state, work, i + 1, indices), is_repeated ? 1 : lanes);
    return is_repeated ? in_lanes(state, value) : value;
}

static void put_piece(tl_lowering *state, const nest *work, const tl_reg *indices, int lanes) {
    const tl_mapping *mapping = &work->mapping;
    tl_reg operands[TL_MAX_ARITY] = {0};
    for (int i = 0; i < mapping->count; i++)
        operands[i] = operand_at(state, work, i, indices, lanes);
    tl_reg value = tl_put_primitive(state, mapping->primitive, operands);
    if (mapping->primitive && tl_dtype_is_integer(mapping->computed))
        value = tl_put_wrap(state->program, value, mapping->computed);
    tl_dtype dtype = work->streams[0].dtype;
    value = tl_convert_element(state, value, mapping->computed, mapping->result_dtype);
    value = tl_convert_element(state, value, mapping->result_dtype, dtype);
    tl_put_store(state->program, place_in(state, work, 0, indices), dtype, lanes, value);
}

typedef struct walk {
    tl_lowering *state;
    const nest *nests;
    int count;
    tl_reg indices[TL_TYPED_RANK];
} walk;

static void put_axis(walk *loops, int d);

static void put_step(walk *loops, int d, tl_reg index, int lanes) {
    loops->indices[d] = index;
    if (d < loops->nests->rank - 1) put_axis(loops, d + 1);
    else
        for (int i = 0; i < loops->count; i++)
            put_piece(loops->state, &loops->nests[i], loops->indices, lanes);
}

/* How many pieces the axes from `d` on unroll to; more than the limit if they do not. */
static int64_t count_pieces(const tl_typed_program *program, const nest *work, int d) {
    if (d == work->rank) return 1;
    if (!tl_is_constant_reg(program, work->axes[d].size)) return MOST_UNROLLED_PIECES + 1;
    int64_t size = tl_int_in(program, work->axes[d].size);
    if (d == work->rank - 1) return tl_ceil_div(size, work->lanes);
    return size * TL_MIN(count_pieces(program, work, d + 1), MOST_UNROLLED_PIECES + 1);
}

static void put_loop(walk *loops, int d, tl_reg first, tl_reg end, int lanes) {
    tl_counter counter = tl_begin_count(loops->state, first, end, lanes);
    put_step(loops, d, counter.index, lanes);
    tl_end_count(loops->state, counter);
}

static void put_axis(walk *loops, int d) {
    tl_lowering *state = loops->state;
    const nest *work = loops->nests;
    tl_reg size = work->axes[d].size, done = tl_int_of(state, 0);
    int lanes = d == work->rank - 1 ? work->lanes : 1;
    if (count_pieces(state->program, work, d) > MOST_UNROLLED_PIECES) {
        tl_reg end = lanes == 1 ? size
                                : tl_put_binary(state->program, TL_TYPED_AND, size,
                                                tl_int_of(state, -lanes));
        put_loop(loops, d, done, end, lanes);
        if (lanes == 1) return;
        done = end;
    }
    if (!tl_is_constant_reg(state->program, size)) {
        put_loop(loops, d, done, size, 1);
        return;
    }
    int64_t end = tl_int_in(state->program, size);
    for (int64_t index = tl_int_in(state->program, done); index < end; index += lanes) {
        while (lanes > end - index) lanes /= 2;
        put_step(loops, d, tl_int_of(state, index), lanes);
    }
}

static void put_nests(tl_lowering *state, const nest *nests, int count) {
    walk loops = {.state = state, .nests = nests, .count = count};
    if (nests->rank == 0) put_piece(state, nests, loops.indices, 1);
    else put_axis(&loops, 0);
}

/* Sharing a loop. */

static void put_waiting(tl_lowering *state) {
    int count = state->waiting_maps->count;
    state->program->before_op = NULL;
    state->waiting_maps->count = 0;
    if (count > 0) put_nests(state, state->waiting_maps->nests, count);
}

/* Whether the operation does the same before the waiting loop as after it. */
static bool may_overtake(const tl_map_group *group, const tl_typed_op *op) {
    if (op->opcode != TL_TYPED_LOAD && op->opcode != TL_TYPED_STORE)
        return op->opcode > TL_TYPED_MOVE && op->opcode < TL_TYPED_LOAD;
    for (const nest *work = group->nests; work < group->nests + group->count; work++)
        for (int s = 0; s < (op->opcode == TL_TYPED_LOAD ? 1 : MOST_STREAMS); s++)
            if (work->streams[s].is_used && work->streams[s].place.slot == op->target) return false;
    return true;
}

static void stop_waiting_for(void *builder, const tl_typed_op *op) {
    tl_lowering *state = builder;
    if (!may_overtake(state->waiting_maps, op)) put_waiting(state);
}

bool tl_was_just_checked(const tl_lowering *state, tl_test test, tl_reg a, tl_reg b) {
    enum { MOST_LOOKED_BACK = 128 };
    const tl_typed_program *program = state->program;
    for (int32_t at = program->ops.count - 1;
         at >= TL_MAX(program->ops.count - MOST_LOOKED_BACK, 0); at--) {
        const tl_typed_op *op = &program->ops.at[at];
        if (op->opcode == TL_TYPED_MOVE || op->opcode == TL_TYPED_LABEL) break;
        if (op->opcode == TL_TYPED_LEAVE_IF && op->test == test && op->a == a &&
            tl_are_equal(program, op->b, b))
            return true;
    }
    return false;
}

/* Whether two streams are in different memory, or name the same element at every index. */
static bool keep_step(const tl_typed_program *program, const nest *x, int s, const nest *y, int t) {
    const stream *a = &x->streams[s], *b = &y->streams[t];
    if (!a->is_used || !b->is_used || a->place.slot != b->place.slot) return true;
    bool is_same = a->dtype == b->dtype && a->place.base == b->place.base &&
                   a->place.offset == b->place.offset;
    for (int d = 0; d < x->rank; d++)
        is_same &= tl_are_equal(program, x->axes[d].strides[s], y->axes[d].strides[t]);
    return is_same;
}

static bool may_join(const tl_typed_program *program, const tl_map_group *group, const nest *next) {
    bool may = group->count > 0 && group->count < MOST_IN_GROUP &&
               group->nests->rank == next->rank && group->nests->lanes == next->lanes;
    for (int d = 0; may && d < next->rank; d++)
        may = tl_are_equal(program, group->nests->axes[d].size, next->axes[d].size);
    for (const nest *earlier = group->nests; earlier < group->nests + group->count; earlier++)
        for (int s = 0; may && s < MOST_STREAMS; s++)
            may =
                keep_step(program, earlier, 0, next, s) && keep_step(program, earlier, s, next, 0);
    return may;
}

/* A single axis as the two of `model`, where that costs few lanes. */
static nest cut_into_rows(tl_lowering *state, const nest *line, const nest *model) {
    tl_typed_program *program = state->program;
    nest rows = *line;
    if (line->rank != 1 || model->rank != 2) return rows;
    tl_reg height = model->axes[0].size, width = model->axes[1].size;
    if (!tl_is_constant_reg(program, width) || tl_int_in(program, width) < line->lanes ||
        !tl_are_equal(program, line->axes[0].size,
                      tl_put_binary(program, TL_TYPED_MUL, height, width)))
        return rows;
    rows.axes[rows.rank++] = line->axes[0];
    rows.axes[0].size = height;
    rows.axes[1].size = width;
    for (int s = 0; s < MOST_STREAMS; s++)
        rows.axes[0].strides[s] =
            tl_put_binary(program, TL_TYPED_MUL, line->axes[0].strides[s], width);
    return rows;
}

static void let_wait(tl_lowering *state, const nest *work) {
    if (!state->waiting_maps &&
        !(state->waiting_maps = TL_ARENA_NEW(state->lasting, tl_map_group, 1)))
        tl_abandon(state, true);
    tl_map_group *group = state->waiting_maps;
    nest alike = cut_into_rows(state, work, group->nests);
    if (!may_join(state->program, group, &alike)) put_waiting(state);
    group->nests[group->count] = group->count > 0 ? alike : *work;
    group->count++;
    state->program->before_op = stop_waiting_for;
    state->program->builder = state;
}

/* Arranging the axes. */

static bool continues(const tl_typed_program *program, const axis *outer, const axis *inner) {
    if (!tl_is_constant_reg(program, inner->size)) return false;
    for (int s = 0; s < MOST_STREAMS; s++) {
        int64_t span =
            tl_wrapping_mul(tl_int_in(program, inner->size), tl_int_in(program, inner->strides[s]));
        if (!tl_is_constant_reg(program, inner->strides[s]) ||
            !tl_reg_is(program, outer->strides[s], span))
            return false;
    }
    return true;
}

/* `tensors` has one for each stream, or NULL. */
static void find_axes(tl_lowering *state, nest *work, const tl_symbol *const *tensors) {
    tl_typed_program *program = state->program;
    const tl_symbol *out = tensors[0];
    for (int d = 0; d < out->rank; d++) {
        if (tl_reg_is(program, out->sizes[d], 1)) continue;
        axis next = {.size = out->sizes[d]};
        for (int s = 0; s < MOST_STREAMS; s++) {
            int own = tensors[s] ? d - (out->rank - tensors[s]->rank) : -1;
            bool is_repeated = own < 0 || tl_reg_is(program, tensors[s]->sizes[own], 1);
            next.strides[s] = is_repeated ? tl_int_of(state, 0) : tensors[s]->strides[own];
        }
        /* The output's memory order, as far as it is known. */
        int at = work->rank++;
        for (; at > 0 && tl_reg_is(program, work->axes[at - 1].strides[0], 1); at--)
            work->axes[at] = work->axes[at - 1];
        work->axes[at] = next;
    }
    int kept = 0;
    for (int d = 0; d < work->rank; d++) {
        axis next = work->axes[d];
        if (kept > 0 && continues(program, &work->axes[kept - 1], &next))
            next.size = tl_put_binary(program, TL_TYPED_MUL, work->axes[--kept].size, next.size);
        work->axes[kept++] = next;
    }
    work->rank = kept;
}

static bool can_use_lanes(const tl_typed_program *program, const nest *work) {
    const tl_mapping *mapping = &work->mapping;
    const tl_reg *strides = work->axes[work->rank - 1].strides;
    tl_dtype dtype = work->streams[0].dtype;
    bool can = tl_share_lanes(dtype, mapping->computed) &&
               tl_share_lanes(dtype, mapping->result_dtype) && tl_reg_is(program, strides[0], 1);
    for (int i = 0; i < mapping->count; i++) {
        can &= tl_share_lanes(dtype, mapping->inputs[i].dtype);
        if (!tl_reg_is(program, strides[i + 1], 0))
            can &= tl_share_lanes(dtype, work->streams[i + 1].dtype) &&
                   tl_share_lanes(dtype, mapping->inputs[i].through) &&
                   tl_reg_is(program, strides[i + 1], 1);
    }
    return can;
}

void tl_map_elements(tl_lowering *state, const tl_symbol *out, const tl_mapping *mapping) {
    nest work = {.mapping = *mapping, .lanes = 1};
    const tl_symbol *tensors[MOST_STREAMS] = {out};
    for (int i = 0; i < mapping->count; i++) {
        tl_map_input *input = &work.mapping.inputs[i];
        if (input->tensor && tl_has_one_element(state, input->tensor))
            input->value = load_input(state, input, input->tensor->dtype, input->tensor->place, 1);
        else tensors[i + 1] = input->tensor;
        input->tensor = NULL;
    }
    for (int s = 0; s < MOST_STREAMS; s++)
        if (tensors[s]) work.streams[s] = (stream){true, tensors[s]->dtype, tensors[s]->place};
    find_axes(state, &work, tensors);
    if (work.rank > 0 && can_use_lanes(state->program, &work)) work.lanes = tl_lanes_of(out->dtype);
    for (int i = 0; i < mapping->count && work.lanes > 1; i++)
        if (!tensors[i + 1]) work.spread[i] = in_lanes(state, work.mapping.inputs[i].value);
    /* A check among the operations needs the exit of the current node. */
    if (count_pieces(state->program, &work, 0) <= MOST_UNROLLED_PIECES ||
        tl_primitive_may_fail(mapping->primitive))
        put_nests(state, &work, 1);
    else let_wait(state, &work);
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
