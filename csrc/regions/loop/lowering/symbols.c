/* Making symbols, and giving them to variables. */
#include "regions/loop/lowering/tensors.h"

void tl_abandon(tl_lowering *state, bool is_out_of_memory) {
    state->program->out_of_memory |= is_out_of_memory;
    state->program->is_too_large |= !is_out_of_memory;
    longjmp(state->abandon, 1);
}

void *tl_lowering_alloc(tl_lowering *state, size_t count, size_t size) {
    void *block = tl_arena_alloc(&state->unit->arena, count, size);
    if (!block) tl_abandon(state, true);
    return block;
}

tl_symbol *tl_new_symbol(tl_lowering *state, tl_symbol_kind kind, tl_tag tag) {
    tl_symbol *symbol = TL_LOWERING_NEW(state, tl_symbol, 1);
    symbol->kind = kind;
    symbol->tag = tag;
    symbol->born = ++state->clock;
    if (symbol->born >> TL_CLOCK_BITS) tl_abandon(state, false);
    symbol->depth = state->depth;
    return symbol;
}

tl_symbol *tl_number_symbol(tl_lowering *state, tl_tag tag, tl_reg reg) {
    tl_symbol *symbol = tl_new_symbol(state, TL_SYMBOL_NUMBER, tag);
    symbol->reg = reg;
    return symbol;
}

tl_symbol *tl_opaque_symbol(tl_lowering *state, int32_t box) {
    tl_symbol *symbol = tl_new_symbol(state, TL_SYMBOL_OPAQUE, TL_TAG_NONE);
    symbol->box = box;
    return symbol;
}

tl_symbol *tl_new_items(tl_lowering *state, tl_tag tag, int count) {
    tl_symbol *symbol = tl_new_symbol(state, TL_SYMBOL_ITEMS, tag);
    symbol->count = count;
    symbol->items = TL_LOWERING_NEW(state, tl_symbol *, count);
    return symbol;
}

static void make_room_for_boxes(tl_lowering *state, int count) {
    if (count > TL_MOST_BOXES - state->unit->box_count - state->constant_box_count)
        tl_abandon(state, false);
}

int32_t tl_new_boxes(tl_lowering *state, int count) {
    make_room_for_boxes(state, count);
    state->unit->box_count += count;
    return state->unit->box_count - count;
}

static void describe_constant_tensor(tl_lowering *state, tl_symbol *symbol,
                                     const tl_tensor *tensor) {
    symbol->kind = TL_SYMBOL_TENSOR;
    tl_set_layout(state, symbol, &tensor->layout);
    symbol->place = tl_fixed_place(state, tensor->data);
    symbol->buffer = TL_LOWERING_NEW(state, tl_buffer, 1);
    symbol->buffer->owner = symbol->box;
    symbol->buffer->storage = tl_address_reg(state->program, tensor->storage);
    symbol->identity = tl_int_of(state, symbol->box);
}

tl_symbol *tl_constant_symbol(tl_lowering *state, tl_value value) {
    tl_symbol *symbol;
    if (value.tag == TL_TAG_FLOAT) {
        symbol = tl_number_symbol(state, value.tag,
                                  tl_number_reg(state->program, TL_REG_FLOAT64, value.f));
    } else if (value.tag == TL_TAG_INT || value.tag == TL_TAG_BOOL) {
        symbol = tl_number_symbol(state, value.tag, tl_int_of(state, value.i));
    } else {
        make_room_for_boxes(state, 1);
        /* All the Nones share the last box. */
        symbol = tl_opaque_symbol(state, TL_MOST_BOXES -
                                             (tl_is_none(value) ? 1 : ++state->constant_box_count));
        symbol->tag = value.tag;
        state->unit->boxes[symbol->box] = value;
    }
    symbol->born = symbol->depth = 0;
    if (tl_is_tensor(value) && value.tensor->layout.rank <= TL_TYPED_RANK)
        describe_constant_tensor(state, symbol, value.tensor);
    if (value.tag == TL_TAG_LIST) {
        symbol->kind = TL_SYMBOL_LIST;
        symbol->reg = tl_address_reg(state->program, value.list);
    }
    return symbol;
}

tl_symbol *tl_symbol_of(tl_lowering *state, const tl_var *var) {
    tl_symbol **symbol = &state->symbols[var->id];
    if (!*symbol)
        *symbol = var->is_undefined ? tl_new_symbol(state, TL_SYMBOL_UNDEFINED, TL_TAG_NONE)
                                    : tl_constant_symbol(state, var->constant);
    return *symbol;
}

bool tl_constant_of(const tl_lowering *state, const tl_symbol *symbol, tl_value *value) {
    if (symbol->kind == TL_SYMBOL_NUMBER) {
        *value = (tl_value){.tag = symbol->tag, .i = tl_int_in(state->program, symbol->reg)};
        return tl_is_constant_reg(state->program, symbol->reg);
    }
    *value = state->unit->boxes[symbol->box];
    return symbol->box >= TL_MOST_BOXES - state->constant_box_count;
}

bool tl_is_none_symbol(const tl_lowering *state, const tl_symbol *symbol) {
    tl_value value;
    return tl_constant_of(state, symbol, &value) && tl_is_none(value);
}

bool tl_known_int(const tl_lowering *state, const tl_symbol *symbol, int64_t *value) {
    tl_value constant;
    bool is_known = tl_constant_of(state, symbol, &constant) && constant.tag == TL_TAG_INT;
    *value = constant.i;
    return is_known;
}

void tl_need_box_for(tl_lowering *state, const tl_var *var) {
    state->must_try_again |= !state->choices[var->id].needs_box;
    state->choices[var->id].needs_box = true;
}

void tl_need_box(tl_lowering *state, const tl_symbol *symbol) {
    if (symbol->box || (symbol->kind != TL_SYMBOL_TENSOR && symbol->kind != TL_SYMBOL_ITEMS))
        return;
    tl_need_box_for(state, symbol->origin);
    if (symbol->buffer && !symbol->buffer->owner) tl_need_box_for(state, symbol->buffer->origin);
    for (int i = 0; i < symbol->count; i++) tl_need_box(state, symbol->items[i]);
}

static void claim(tl_symbol *symbol, const tl_var *var) {
    if (symbol->origin) return;
    symbol->origin = var;
    for (int i = 0; i < symbol->count; i++) claim(symbol->items[i], var);
}

/* A view gets its descriptor when it is defined, so that all who keep it have the same one. */
static void give_box(tl_lowering *state, tl_symbol *view) {
    tl_need_box(state, view);
    tl_symbol *unboxed = TL_LOWERING_NEW(state, tl_symbol, 1);
    *unboxed = *view;
    view->box = tl_new_boxes(state, 1);
    tl_put_in_box(state, unboxed, view->box);
    view->buffer = TL_LOWERING_NEW(state, tl_buffer, 1);
    *view->buffer = *unboxed->buffer;
    if (!view->buffer->owner) return; /* there will be another attempt */
    view->buffer->owner = view->box;
    view->buffer->depth = state->depth;
    view->identity = tl_int_of(state, view->box);
}

void tl_define(tl_lowering *state, const tl_var *var, tl_symbol *symbol) {
    claim(symbol, var);
    if (symbol->origin == var && symbol->kind == TL_SYMBOL_TENSOR && !symbol->box &&
        state->choices[var->id].needs_box)
        give_box(state, symbol);
    state->symbols[var->id] = symbol;
    state->is_live[var->id] = state->table->liveness.lifetimes[var->id].last_user != NULL;
    state->scope[state->scope_count++] = var;
}

bool tl_yield_symbol(tl_lowering *state, tl_symbol *symbol) {
    if (state->node->output_count > 0) tl_define(state, state->node->outputs[0], symbol);
    return true;
}

bool tl_yield_number(tl_lowering *state, tl_tag tag, tl_reg reg) {
    return tl_yield_symbol(state, tl_number_symbol(state, tag, reg));
}
