/* The operations that put values into boxes, and that check and read what boxes hold. */
#include "regions/loop/lowering/tensors.h"

_Static_assert(sizeof(tl_tag) == 4 && sizeof(tl_dtype) == 4 && sizeof(tl_access) == 4,
               "typed programs read these as int32");

tl_place tl_fixed_place(tl_lowering *state, const void *address) {
    return tl_place_at(tl_address_reg(state->program, address), 0);
}

tl_reg tl_call_runtime(tl_lowering *state, tl_typed_callee *callee, tl_reg data, int64_t box) {
    return tl_put_call(state->program, callee, tl_address_reg(state->program, state->unit), data,
                       tl_int_of(state, box));
}

void tl_fail_unless_done(tl_lowering *state, tl_reg outcome) {
    tl_put_leave_if(state->program, TL_IF_NE, outcome, tl_int_of(state, TL_OUTCOME_DONE),
                    TL_EXIT_FAILED);
}

static void publish_reg(tl_typed_program *program, tl_reg reg, int32_t exit) {
    if (exit == TL_NOW) tl_put_publish(program, reg);
    else tl_spill_reg(program, exit, reg);
}

void tl_publish(tl_lowering *state, const tl_symbol *symbol, int32_t exit) {
    tl_typed_program *program = state->program;
    if (symbol->box) return;
    if (symbol->kind == TL_SYMBOL_NUMBER) publish_reg(program, symbol->reg, exit);
    for (int i = 0; i < symbol->count; i++) tl_publish(state, symbol->items[i], exit);
    if (symbol->kind != TL_SYMBOL_TENSOR) return;
    for (int d = 0; d < symbol->rank; d++) {
        publish_reg(program, symbol->sizes[d], exit);
        publish_reg(program, symbol->strides[d], exit);
    }
    publish_reg(program, symbol->place.base, exit);
    /* A later merge may yet need it. */
    if (symbol->needs_identity || exit == TL_NOW) publish_reg(program, symbol->identity, exit);
    const tl_buffer *buffer = symbol->buffer;
    if (buffer->owner) return;
    if (symbol != buffer->whole) {
        tl_publish(state, buffer->whole, exit);
        return;
    }
    publish_reg(program, buffer->source, exit);
    if (exit == TL_NOW) tl_expose_slot(program, buffer->slot);
    else tl_spill_slot(program, exit, buffer->slot);
}

void tl_put_in_box(tl_lowering *state, tl_symbol *symbol, int32_t box) {
    tl_typed_program *program = state->program;
    if (symbol->box) {
        tl_call_runtime(state, tl_copy_to_box,
                        tl_address_reg(program, &state->unit->boxes[symbol->box]), box);
        return;
    }
    tl_publish(state, symbol, TL_NOW);
    tl_fail_unless_done(state,
                        tl_call_runtime(state, tl_fill_box, tl_address_reg(program, symbol), box));
}

tl_tag tl_expected_tag(const tl_lowering *state, const tl_var *var) {
    const tl_observation *seen = state->seen->of_variables[var->id];
    if (seen && seen->is_erratic) return TL_TAG_NONE;
    if (seen && seen->tag != TL_TAG_NONE) return seen->tag;
    uint32_t tags = var->type ? tl_type_tags(var->type) : 0;
    bool is_certain = __builtin_popcount(tags) == 1 && tags != 1U << TL_TAG_TENSOR;
    return is_certain ? (tl_tag)__builtin_ctz(tags) : TL_TAG_NONE;
}

static tl_reg load_and_check(tl_lowering *state, tl_place place, tl_dtype dtype, int64_t expected) {
    tl_reg reg = tl_int_of(state, expected);
    tl_check(state, TL_IF_EQ, tl_put_load(state->program, place, dtype, 1), reg);
    return reg;
}

tl_reg tl_load_value(tl_lowering *state, tl_place place, tl_tag tag) {
    load_and_check(state, place, TL_INT32, tag);
    place.offset += offsetof(tl_value, i);
    return tl_put_load(state->program, place, tag == TL_TAG_FLOAT ? TL_FLOAT64 : TL_INT64, 1);
}

/* The box often has it from the trip before, as it has the row in `table[i][j]`. */
static void fetch_into_box(tl_lowering *state, tl_reg address, int32_t box) {
    tl_typed_program *program = state->program;
    tl_reg held = tl_address_reg(program, &state->unit->boxes[box]);
    tl_reg tag = tl_put_load(program, TL_FIELD(address, tl_value, tag), TL_INT32, 1);
    tl_reg word = tl_put_load(program, TL_FIELD(address, tl_value, i), TL_INT64, 1);
    tag = tl_put_binary(program, TL_TYPED_XOR, tag,
                        tl_put_load(program, TL_FIELD(held, tl_value, tag), TL_INT32, 1));
    word = tl_put_binary(program, TL_TYPED_XOR, word,
                         tl_put_load(program, TL_FIELD(held, tl_value, i), TL_INT64, 1));
    int32_t done = tl_new_label(program);
    tl_put_branch(program, TL_IF_EQ, tl_put_binary(program, TL_TYPED_OR, tag, word),
                  tl_int_of(state, 0), done);
    int32_t first = program->ops.count;
    tl_call_runtime(state, tl_copy_to_box, address, box);
    tl_mark_rare(program, first);
    tl_put_label(program, done);
}

bool tl_yield_value_at(tl_lowering *state, tl_reg address) {
    if (state->node->output_count == 0) return true;
    const tl_var *var = state->node->outputs[0];
    const tl_observation *seen = state->seen->of_variables[var->id];
    tl_tag tag = tl_expected_tag(state, var);
    if (tag >= TL_TAG_BOOL && tag <= TL_TAG_FLOAT && !(seen && seen->was_none))
        return tl_yield_number(state, tag, tl_load_value(state, tl_place_at(address, 0), tag));
    int32_t box = tl_new_boxes(state, 1);
    fetch_into_box(state, address, box);
    return tl_yield_symbol(state, tl_opaque_symbol(state, box));
}

int32_t tl_box_for(tl_lowering *state, tl_symbol *symbol) {
    if (symbol->box) return symbol->box;
    tl_need_box(state, symbol);
    int32_t box = tl_new_boxes(state, 1);
    tl_put_in_box(state, symbol, box);
    return box;
}

void tl_store_value(tl_lowering *state, tl_reg address, tl_symbol *value) {
    if (value->kind != TL_SYMBOL_NUMBER) {
        tl_call_runtime(state, tl_copy_from_box, address, tl_box_for(state, value));
        return;
    }
    load_and_check(state, tl_place_at(address, 0), TL_INT32, value->tag);
    tl_put_store(state->program, TL_FIELD(address, tl_value, i),
                 value->tag == TL_TAG_FLOAT ? TL_FLOAT64 : TL_INT64, 1, value->reg);
}

static tl_reg read_entry(tl_lowering *state, tl_place entries, int d, bool varies, int64_t seen) {
    entries.offset += d * (int64_t)sizeof(int64_t);
    return varies ? tl_put_load(state->program, entries, TL_INT64, 1)
                  : load_and_check(state, entries, TL_INT64, seen);
}

static void read_storage(tl_lowering *state, tl_symbol *tensor, const tl_var *var) {
    tl_buffer *buffer = tensor->buffer = TL_LOWERING_NEW(state, tl_buffer, 1);
    *buffer = (tl_buffer){.owner = tensor->box, .depth = tensor->depth};
    buffer->storage =
        tl_put_load(state->program, TL_FIELD(tensor->reg, tl_tensor, storage), TL_INT64, 1);
    if (tl_seen_tensor(state->seen, var)->was_foreign) return;
    buffer->origin = var;
    if (!state->choices[var->id].is_written) return;
    load_and_check(state, TL_FIELD(buffer->storage, tl_storage, access), TL_INT32, TL_WRITABLE);
    load_and_check(state, TL_FIELD(buffer->storage, tl_storage, release), TL_INT64, 0);
    buffer->storage = TL_NO_REG;
}

static void read_tensor(tl_lowering *state, tl_symbol *symbol, const tl_var *var) {
    const tl_observation *seen = tl_seen_tensor(state->seen, var);
    tl_typed_program *program = state->program;
    tl_reg tensor = symbol->reg;
    load_and_check(state, TL_FIELD(tensor, tl_tensor, wrapped_number), TL_UINT8, false);
    load_and_check(state, TL_FIELD(tensor, tl_tensor, layout.dtype), TL_INT32, seen->dtype);
    load_and_check(state, TL_FIELD(tensor, tl_tensor, layout.rank), TL_INT32, seen->rank);
    symbol->dtype = seen->dtype;
    symbol->rank = seen->rank;
    for (int d = 0; d < seen->rank; d++) {
        symbol->sizes[d] = read_entry(state, TL_FIELD(tensor, tl_tensor, layout.sizes), d,
                                      seen->varying_sizes >> d & 1, seen->sizes[d]);
        symbol->strides[d] = read_entry(state, TL_FIELD(tensor, tl_tensor, layout.strides), d,
                                        seen->varying_strides >> d & 1, seen->strides[d]);
        symbol->usual_sizes[d] = seen->sizes[d];
    }
    symbol->place.base = tl_put_load(program, TL_FIELD(tensor, tl_tensor, data), TL_INT64, 1);
    symbol->usual_flat_size = seen->was_scattered ? 0 : TL_MAX(seen->most_elements, 1);
    symbol->identity = tl_int_of(state, symbol->box);
    read_storage(state, symbol, var);
}

tl_symbol *tl_unbox(tl_lowering *state, const tl_var *var, tl_symbol *opaque) {
    tl_value constant;
    if (opaque->kind != TL_SYMBOL_OPAQUE || tl_constant_of(state, opaque, &constant)) return opaque;
    tl_tag tag = tl_expected_tag(state, var);
    tl_symbol_kind kind = tag >= TL_TAG_BOOL && tag <= TL_TAG_FLOAT ? TL_SYMBOL_NUMBER
                          : tag == TL_TAG_TENSOR                    ? TL_SYMBOL_TENSOR
                          : tag == TL_TAG_LIST                      ? TL_SYMBOL_LIST
                                                                    : TL_SYMBOL_OPAQUE;
    if (kind == TL_SYMBOL_OPAQUE) return opaque;
    tl_symbol *symbol = tl_new_symbol(state, kind, tag);
    symbol->box = opaque->box;
    symbol->origin = opaque->origin;
    symbol->depth = opaque->depth;
    symbol->reg =
        tl_load_value(state, tl_fixed_place(state, &state->unit->boxes[opaque->box]), tag);
    if (kind == TL_SYMBOL_TENSOR) read_tensor(state, symbol, var);
    return symbol;
}
