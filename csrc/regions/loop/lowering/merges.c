/* Variables that get their value from one of several paths: the outputs of an If, and what a loop
 * carries.
 *
 * A small tensor is copied, so that it can stay in registers. Nobody may be able to tell, so it is
 * never written, it is copied again whenever its source may have been written, and it keeps its
 * source's identity for boxing. Where that cannot be had, the merge gets a box instead. */
#include "regions/loop/lowering/tensors.h"

enum { MOST_COPIED_ELEMENTS = 256, FLAT_CAPACITY = 2 * MOST_COPIED_ELEMENTS };

static tl_choice *choice_of(const tl_lowering *state, const tl_merge *merge) {
    return &state->choices[merge->var->id];
}

static tl_symbol *new_flat_copy(tl_lowering *state, const tl_choice *choice) {
    tl_typed_program *program = state->program;
    tl_symbol shape = {0};
    tl_set_layout(state, &shape, choice->layout);
    for (int d = 0; d < shape.rank; d++) {
        if (choice->varying_sizes >> d & 1) shape.sizes[d] = tl_new_reg(program, TL_REG_INT);
        if (choice->varying_sizes >> d > 1) shape.strides[d] = tl_new_reg(program, TL_REG_INT);
    }
    tl_extent extent = {tl_new_reg(program, TL_REG_INT), choice->usual_flat_size, FLAT_CAPACITY,
                        &shape};
    tl_symbol *copy =
        tl_new_scratch(state, &(tl_layout){shape.dtype, 1, {TL_SAMPLE_SIZE}, {1}}, extent);
    program->slots.at[copy->place.slot].stays_in_memory = true; /* not every path sets all of it */
    return copy;
}

static tl_symbol *new_copy(tl_lowering *state, const tl_var *var, const tl_choice *choice) {
    tl_typed_program *program = state->program;
    if (choice->tag != TL_TAG_TENSOR) {
        tl_reg_type type = choice->tag == TL_TAG_FLOAT ? TL_REG_FLOAT64 : TL_REG_INT;
        return tl_number_symbol(state, choice->tag, tl_new_reg(program, type));
    }
    tl_symbol *copy = choice->varying_sizes ? new_flat_copy(state, choice)
                                            : tl_new_scratch(state, choice->layout, (tl_extent){0});
    copy->origin = copy->buffer->origin = var;
    copy->identity = tl_new_reg(program, TL_REG_INT);
    copy->needs_identity = copy->buffer->is_merge = true;
    copy->buffer->depth = choice->owner_depth;
    if (choice->owner_depth >= 0) copy->buffer->source = tl_new_reg(program, TL_REG_INT);
    return copy;
}

static tl_symbol *new_holder(tl_lowering *state, const tl_merge *merge) {
    const tl_choice *choice = choice_of(state, merge);
    if (choice->form == TL_MERGE_COPIED) return new_copy(state, merge->var, choice);
    tl_symbol *holder = tl_opaque_symbol(state, tl_new_boxes(state, 1));
    holder->depth = merge->depth;
    return holder;
}

tl_merge *tl_begin_merges(tl_lowering *state, tl_var *const *vars, int count, bool are_carried) {
    tl_merge *merges = TL_LOWERING_NEW(state, tl_merge, count);
    for (int i = 0; i < count; i++) {
        merges[i] = (tl_merge){vars[i], .born = state->clock, .depth = state->depth + are_carried,
                               .is_carried = are_carried};
        tl_choice *choice = choice_of(state, &merges[i]);
        if (choice->needs_box && choice->form == TL_MERGE_COPIED) choice->form = TL_MERGE_BOXED;
        if (choice->form != TL_MERGE_SAME) merges[i].symbol = new_holder(state, &merges[i]);
    }
    return merges;
}

/* Choosing a form. */

static bool can_be_copied_flat(const tl_lowering *state, const tl_symbol *source) {
    int64_t size = tl_is_typed_tensor(source) ? tl_usual_flat_size(state, source) : 0;
    bool is_checkable = !state->node || !state->seen->is_troublesome[state->node->id];
    return size > 0 && size <= TL_MIN(MOST_COPIED_ELEMENTS, tl_most_varying(state, true)) &&
           source->rank > 0 && is_checkable;
}

static bool can_be_copied(tl_lowering *state, const tl_symbol *source, tl_layout *layout) {
    if (source->kind == TL_SYMBOL_NUMBER) return true;
    tl_value constant;
    if (source->kind != TL_SYMBOL_TENSOR ||
        (tl_constant_of(state, source, &constant) && constant.tensor->wrapped_number))
        return false;
    if (!tl_static_layout(state, source, layout)) return can_be_copied_flat(state, source);
    for (int d = 0; d < layout->rank; d++)
        if (layout->strides[d] < 0) return false;
    return tl_is_typed_dtype(layout->dtype) && tl_numel(layout) > 0 &&
           tl_numel(layout) <= MOST_COPIED_ELEMENTS && tl_is_dense(layout);
}

static bool is_flat_layout(const tl_layout *layout) {
    tl_layout flat;
    tl_contiguous_layout(&flat, layout->dtype, layout->rank, layout->sizes);
    return tl_same_layout(&flat, layout);
}

/* Lets the copy take the source's shape too, if both are flat. Gives whether more sizes vary now.
 */
static bool widen_copy(const tl_lowering *state, tl_choice *choice, const tl_symbol *source) {
    tl_layout *layout = choice->layout;
    if (choice->tag != TL_TAG_TENSOR || !can_be_copied_flat(state, source) ||
        source->dtype != layout->dtype || source->rank != layout->rank || !is_flat_layout(layout))
        return false;
    uint8_t before = choice->varying_sizes;
    if (!before) choice->usual_flat_size = TL_MIN(tl_numel(layout), MOST_COPIED_ELEMENTS);
    choice->usual_flat_size = TL_MAX(choice->usual_flat_size, tl_usual_flat_size(state, source));
    for (int d = 0; d < layout->rank; d++) {
        choice->varying_sizes |= !tl_reg_is(state->program, source->sizes[d], layout->sizes[d])
                                 << d;
        layout->sizes[d] = TL_MAX(layout->sizes[d], source->usual_sizes[d]);
    }
    tl_set_contiguous(layout);
    return choice->varying_sizes != before;
}

/* Whether the slot may be written after this point, in a later trip. Writes that the lowering has
 * yet to reach look at `has_been_copied` instead. */
static bool is_written_again(const tl_lowering *state, const tl_buffer *buffer) {
    for (const tl_open_loop *loop = state->loop; loop && loop->born >= buffer->born;
         loop = loop->outer)
        if (buffer->last_write >= loop->born) return true;
    return false;
}

static bool fits_copy(tl_lowering *state, const tl_merge *merge, const tl_symbol *source) {
    const tl_choice *choice = choice_of(state, merge);
    tl_layout layout;
    if (source->tag != choice->tag || !can_be_copied(state, source, &layout)) return false;
    if (source->kind == TL_SYMBOL_NUMBER) return true;
    /* The next trip would replace an owner that this one has made. */
    if (merge->is_carried && source->buffer->depth >= merge->depth) return false;
    if (choice->varying_sizes)
        return can_be_copied_flat(state, source) && layout.dtype == choice->layout->dtype &&
               layout.rank == choice->layout->rank;
    return tl_static_layout(state, source, &layout) && tl_same_layout(&layout, choice->layout);
}

static void choose(tl_lowering *state, tl_merge *merge, tl_merge_form form) {
    choice_of(state, merge)->form = form;
    merge->symbol = new_holder(state, merge);
    state->must_try_again |= merge->arrivals > 0;
}

static void stop_being_same(tl_lowering *state, tl_merge *merge, const tl_symbol *source) {
    tl_choice *choice = choice_of(state, merge);
    tl_layout layout;
    bool copies = !choice->needs_box && can_be_copied(state, source, &layout);
    choice->tag = source->tag;
    choice->owner_depth = -1;
    if (copies && source->kind == TL_SYMBOL_TENSOR) {
        if (!(choice->layout = TL_ARENA_NEW(state->lasting, tl_layout, 1))) tl_abandon(state, true);
        bool is_static = tl_static_layout(state, source, choice->layout);
        if (!is_static) tl_set_contiguous(choice->layout);
        copies = is_static || widen_copy(state, choice, source);
    }
    choose(state, merge, copies ? TL_MERGE_COPIED : TL_MERGE_BOXED);
}

static tl_symbol *as_first_known(tl_symbol *symbol) {
    return symbol->opaque_one ? symbol->opaque_one : symbol;
}

/* Whether the paths so far bring one symbol, which is visible where they meet. */
static bool stays_same(tl_merge *merge, tl_symbol *source) {
    if (merge->arrivals == 0) {
        merge->symbol = source;
        return !merge->is_carried || source->kind != TL_SYMBOL_NUMBER;
    }
    if (source->kind != TL_SYMBOL_UNDEFINED && merge->symbol->kind == TL_SYMBOL_UNDEFINED &&
        !merge->is_carried)
        merge->symbol = source;
    if (source->kind != TL_SYMBOL_UNDEFINED &&
        as_first_known(source) != as_first_known(merge->symbol))
        return false;
    if (!merge->is_carried) merge->symbol = as_first_known(merge->symbol);
    return merge->symbol->kind == TL_SYMBOL_UNDEFINED || merge->symbol->born <= merge->born;
}

static void admit(tl_lowering *state, tl_merge *merge, tl_symbol *source) {
    tl_choice *choice = choice_of(state, merge);
    if (source->kind == TL_SYMBOL_UNDEFINED || source == merge->symbol) return;
    if (choice->form == TL_MERGE_COPIED && widen_copy(state, choice, source))
        choose(state, merge, TL_MERGE_COPIED);
    if (choice->form == TL_MERGE_COPIED && !fits_copy(state, merge, source))
        choose(state, merge, TL_MERGE_BOXED);
    if (choice->form == TL_MERGE_BOXED) tl_need_box(state, source);
    if (choice->form == TL_MERGE_BOXED || source->kind == TL_SYMBOL_NUMBER) return;
    tl_buffer *buffer = source->buffer;
    if (!buffer->owner && (source != buffer->whole || is_written_again(state, buffer)))
        tl_need_box_for(state, buffer->origin);
    buffer->has_been_copied = source->needs_identity = true;
    if (buffer->depth <= choice->owner_depth) return;
    choice->owner_depth = buffer->depth;
    choose(state, merge, TL_MERGE_COPIED);
}

static void consider(tl_lowering *state, tl_merge *merge, tl_symbol *source) {
    if (choice_of(state, merge)->form == TL_MERGE_SAME) {
        if (stays_same(merge, source)) return;
        tl_symbol *earlier = merge->symbol;
        stop_being_same(state, merge, source->kind == TL_SYMBOL_UNDEFINED ? earlier : source);
        admit(state, merge, earlier);
    }
    admit(state, merge, source);
}

/* Moving values. */

static void check_fit(tl_lowering *state, const tl_symbol *source) {
    if (source->kind != TL_SYMBOL_TENSOR) return;
    tl_check_flat(state, source);
    if (source->buffer->owner || source->buffer->capacity > FLAT_CAPACITY)
        tl_check(state, TL_IF_LE, tl_flat_view(state, source).sizes[0],
                 tl_int_of(state, FLAT_CAPACITY));
}

static void copy_elements(tl_lowering *state, const tl_symbol *copy, const tl_symbol *source) {
    tl_symbol from = copy->flat_size ? tl_flat_view(state, source) : *source,
              to = copy->flat_size ? from : *copy;
    to.place = copy->place;
    tl_copy_all(state, &to, &from);
}

static void assign_contents(tl_lowering *state, const tl_symbol *to, tl_symbol *from) {
    tl_typed_program *program = state->program;
    if (to->kind == TL_SYMBOL_OPAQUE) tl_put_in_box(state, from, to->box);
    if (to->kind != TL_SYMBOL_TENSOR) return;
    tl_reg zero = tl_int_of(state, 0), source = TL_NO_REG;
    if (from->kind == TL_SYMBOL_TENSOR) copy_elements(state, to, from);
    else if (!to->flat_size)
        tl_fill(state, to, tl_number_reg(program, tl_reg_type_for(to->dtype), 0));
    tl_put_move(program, to->identity, from->identity ? from->identity : zero);
    if (!to->buffer->source) return;
    if (from->buffer)
        source = from->buffer->owner ? tl_put_address(program, from->place) : from->buffer->source;
    tl_put_move(program, to->buffer->source, source ? source : zero);
}

/* A number, or the sizes and strides of a flat copy, on their way to their registers. */
typedef struct numbers {
    int count;
    tl_reg to[2 * TL_TYPED_RANK + 1], values[2 * TL_TYPED_RANK + 1];
} numbers;

static void add_number(tl_lowering *state, numbers *all, tl_reg to, tl_reg value) {
    tl_typed_program *program = state->program;
    if (tl_is_constant_reg(program, to)) return;
    all->to[all->count] = to;
    all->values[all->count++] = value ? tl_put_variable(program, value)
                                      : tl_number_reg(program, tl_type_of_reg(program, to), 0);
}

static numbers read_numbers(tl_lowering *state, const tl_symbol *to, const tl_symbol *from) {
    numbers all = {0};
    if (to->kind == TL_SYMBOL_NUMBER) add_number(state, &all, to->reg, from->reg);
    if (!to->flat_size) return all;
    add_number(state, &all, to->flat_size,
               from->rank ? tl_flat_view(state, from).sizes[0] : TL_NO_REG);
    for (int d = 0; d < to->rank; d++) {
        add_number(state, &all, to->sizes[d], from->sizes[d]);
        add_number(state, &all, to->strides[d], from->strides[d]);
    }
    return all;
}

static void write_numbers(tl_lowering *state, const numbers *all) {
    for (int i = 0; i < all->count; i++) tl_put_move(state->program, all->to[i], all->values[i]);
}

/* Whether assigning contents to another of the merges could change it. */
static bool may_be_overwritten(const tl_merge *merges, int count, const tl_symbol *source) {
    for (int i = 0; i < count; i++)
        if (source == merges[i].symbol || (source->box && source->box == merges[i].symbol->box))
            return true;
    return false;
}

void tl_arrive(tl_lowering *state, tl_merge *merges, tl_symbol **sources, int count) {
    for (int i = 0; i < count; i++) consider(state, &merges[i], sources[i]);
    for (int i = 0; i < count; i++)
        if (choice_of(state, &merges[i])->form == TL_MERGE_COPIED && merges[i].symbol->flat_size)
            check_fit(state, sources[i]);
    for (int i = 0; i < count; i++) {
        tl_merge *merge = &merges[i];
        const tl_symbol *holder = merge->symbol;
        bool is_there = sources[i] == holder || (holder->box && holder->box == sources[i]->box);
        if (choice_of(state, merge)->form == TL_MERGE_SAME || is_there) {
            sources[i] = NULL;
        } else if (merge->is_carried && merge->arrivals > 0 &&
                   may_be_overwritten(merges, count, sources[i])) {
            tl_symbol *spare = new_holder(state, merge);
            assign_contents(state, spare, sources[i]);
            numbers own = read_numbers(state, spare, sources[i]);
            write_numbers(state, &own);
            sources[i] = spare;
        }
        merge->arrivals++;
    }
    for (int i = 0; i < count; i++)
        if (sources[i]) assign_contents(state, merges[i].symbol, sources[i]);
    /* Any source may use a merge's registers, so all are read before one is written. */
    numbers *moved = TL_ARENA_NEW(state->lasting, numbers, count);
    if (!moved) tl_abandon(state, true);
    for (int i = 0; i < count; i++)
        if (sources[i]) moved[i] = read_numbers(state, merges[i].symbol, sources[i]);
    for (int i = 0; i < count; i++) write_numbers(state, &moved[i]);
}

tl_symbol *tl_merged(tl_lowering *state, tl_merge *merge) {
    if (choice_of(state, merge)->form != TL_MERGE_BOXED) return merge->symbol;
    return tl_opaque_symbol(state, merge->symbol->box);
}

static void refresh(tl_lowering *state, const tl_symbol *symbol) {
    for (int i = 0; i < symbol->count; i++) refresh(state, symbol->items[i]);
    tl_buffer *buffer = symbol->buffer;
    if (!buffer || !buffer->source || buffer->last_refresh == state->clock) return;
    buffer->last_refresh = state->clock;
    int32_t done = tl_new_label(state->program);
    tl_put_branch(state->program, TL_IF_EQ, buffer->source, tl_int_of(state, 0), done);
    tl_symbol source = *buffer->whole;
    source.place = tl_place_at(buffer->source, 0);
    copy_elements(state, buffer->whole, &source);
    tl_put_label(state->program, done);
}

void tl_refresh_merges(tl_lowering *state) {
    const tl_lifetime *lifetimes = state->table->liveness.lifetimes;
    state->clock++;
    for (int i = 0; i < state->scope_count; i++) {
        int id = state->scope[i]->id;
        if (state->is_live[id] && lifetimes[id].last_user != state->node)
            refresh(state, state->symbols[id]);
    }
}
