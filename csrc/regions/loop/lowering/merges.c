/* Variables that get their value from one of several paths: the outputs of an If, and what a loop
 * carries.
 *
 * A small tensor is copied, so that it can stay in registers. Nobody may be able to tell, so it is
 * never written, it is copied again whenever its source may have been written, and it keeps its
 * source's identity for boxing. Where that cannot be had, the merge gets a box instead. */
#include "regions/loop/lowering/tensors.h"

enum { MOST_COPIED_ELEMENTS = 256 };

static tl_choice *choice_of(const tl_lowering *state, const tl_merge *merge) {
    return &state->choices[merge->var->id];
}

static tl_symbol *new_copy(tl_lowering *state, const tl_var *var, const tl_choice *choice) {
    tl_typed_program *program = state->program;
    if (choice->tag != TL_TAG_TENSOR) {
        tl_reg_type type = choice->tag == TL_TAG_FLOAT ? TL_REG_FLOAT64 : TL_REG_INT;
        return tl_number_symbol(state, choice->tag, tl_new_reg(program, type));
    }
    tl_symbol *copy = tl_new_scratch(state, choice->layout, (tl_extent){0});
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

static bool can_be_copied(tl_lowering *state, const tl_symbol *source, tl_layout *layout) {
    if (source->kind == TL_SYMBOL_NUMBER) return true;
    tl_value constant;
    if (source->kind != TL_SYMBOL_TENSOR || !tl_static_layout(state, source, layout) ||
        (tl_constant_of(state, source, &constant) && constant.tensor->wrapped_number))
        return false;
    for (int d = 0; d < layout->rank; d++)
        if (layout->strides[d] < 0) return false;
    return tl_is_typed_dtype(layout->dtype) && tl_numel(layout) > 0 &&
           tl_numel(layout) <= MOST_COPIED_ELEMENTS && tl_is_dense(layout);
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
    /* The next trip would replace an owner that this one has made. */
    return source->kind == TL_SYMBOL_NUMBER ||
           (tl_same_layout(&layout, choice->layout) &&
            !(merge->is_carried && source->buffer->depth >= merge->depth));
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
        tl_layout_assign(choice->layout, &layout);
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

static void clear_copy(tl_lowering *state, const tl_symbol *copy) {
    tl_typed_program *program = state->program;
    if (copy->kind == TL_SYMBOL_NUMBER) {
        tl_put_move(program, copy->reg,
                    tl_number_reg(program, tl_type_of_reg(program, copy->reg), 0));
        return;
    }
    tl_fill(state, copy, tl_number_reg(program, tl_reg_type_for(copy->dtype), 0));
    tl_put_move(program, copy->identity, tl_int_of(state, 0));
    if (copy->buffer->source) tl_put_move(program, copy->buffer->source, tl_int_of(state, 0));
}

static void assign(tl_lowering *state, const tl_symbol *to, tl_symbol *from) {
    tl_typed_program *program = state->program;
    if (to->kind == TL_SYMBOL_OPAQUE) {
        tl_put_in_box(state, from, to->box);
    } else if (from->kind == TL_SYMBOL_UNDEFINED) {
        clear_copy(state, to);
    } else if (to->kind == TL_SYMBOL_NUMBER) {
        tl_put_move(program, to->reg, from->reg);
    } else {
        tl_copy_all(state, to, from);
        tl_put_move(program, to->identity, from->identity);
        if (!to->buffer->source) return;
        tl_reg source =
            from->buffer->owner ? tl_put_address(program, from->place) : from->buffer->source;
        tl_put_move(program, to->buffer->source, source ? source : tl_int_of(state, 0));
    }
}

/* Whether assigning to another of the merges could change it. */
static bool may_be_overwritten(const tl_merge *merges, int count, const tl_symbol *source) {
    if (source->kind == TL_SYMBOL_NUMBER) return true;
    for (int i = 0; i < count; i++)
        if (source == merges[i].symbol || (source->box && source->box == merges[i].symbol->box))
            return true;
    return false;
}

void tl_arrive(tl_lowering *state, tl_merge *merges, tl_symbol **sources, int count) {
    for (int i = 0; i < count; i++) consider(state, &merges[i], sources[i]);
    for (int i = 0; i < count; i++) {
        tl_merge *merge = &merges[i];
        const tl_symbol *holder = merge->symbol;
        bool is_there = sources[i] == holder || (holder->box && holder->box == sources[i]->box);
        if (choice_of(state, merge)->form == TL_MERGE_SAME || is_there) {
            sources[i] = NULL;
        } else if (merge->is_carried && merge->arrivals > 0 &&
                   may_be_overwritten(merges, count, sources[i])) {
            tl_symbol *spare = new_holder(state, merge);
            assign(state, spare, sources[i]);
            sources[i] = spare;
        }
        merge->arrivals++;
    }
    for (int i = 0; i < count; i++)
        if (sources[i]) assign(state, merges[i].symbol, sources[i]);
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
    tl_copy_all(state, buffer->whole, &source);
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
