/* Makes real values of symbols, with the strides, the shared memory and the identity that they
 * would have had in the bytecode. */
#include <string.h>

#include "base/alloc.h"
#include "regions/loop/compiled.h"

static int64_t int_in(const tl_compiled_unit *unit, tl_reg reg) { return unit->frame[reg].i; }

static char *pointer_to(int64_t address) {
    return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static int64_t address_of(const tl_compiled_unit *unit, tl_place place) {
    int64_t base = !place.base
                       ? int_in(unit, TL_FRAME_REG) + unit->program.slots.at[place.slot].offset
                       : int_in(unit, place.base);
    return tl_wrapping_add(base, place.offset);
}

void tl_read_layout(const tl_compiled_unit *unit, const tl_symbol *tensor, tl_layout *layout) {
    layout->dtype = tensor->dtype;
    layout->rank = tensor->rank;
    for (int d = 0; d < tensor->rank; d++) {
        layout->sizes[d] = int_in(unit, tensor->sizes[d]);
        layout->strides[d] = int_in(unit, tensor->strides[d]);
    }
}

static tl_status make_view(tl_compiled_unit *unit, const tl_symbol *symbol, const tl_tensor *base,
                           int64_t address, tl_value *out) {
    tl_tensor *view;
    TL_TRY(tl_tensor_alias(base, &view, unit->host->exec->err));
    view->data = pointer_to(address);
    tl_read_layout(unit, symbol, &view->layout);
    *out = tl_tensor_value(view);
    return TL_OK;
}

static tl_status make_copy(tl_compiled_unit *unit, const tl_symbol *symbol, tl_value *out) {
    tl_layout layout;
    tl_tensor *copy;
    tl_read_layout(unit, symbol, &layout);
    TL_TRY(tl_tensor_new(&layout, &copy, unit->host->exec->err));
    memcpy(copy->data, pointer_to(address_of(unit, symbol->place)), (size_t)copy->storage->bytes);
    *out = tl_tensor_value(copy);
    return TL_OK;
}

static tl_status make_view_of_slot(tl_compiled_unit *unit, const tl_symbol *symbol, tl_value *out) {
    const tl_symbol *whole = symbol->buffer->whole;
    tl_value base;
    TL_TRY(tl_box_symbol(unit, whole, &base));
    tl_status status = TL_OK;
    if (tl_is_tensor(base)) {
        int64_t offset = address_of(unit, symbol->place) - address_of(unit, whole->place);
        status = make_view(unit, symbol, base.tensor,
                           tl_wrapping_add((int64_t)(uintptr_t)base.tensor->data, offset), out);
    }
    tl_release(base);
    return status;
}

static tl_status make_tensor(tl_compiled_unit *unit, const tl_symbol *symbol, int64_t identity,
                             tl_value *out) {
    const tl_buffer *buffer = symbol->buffer;
    if (buffer->owner)
        return make_view(unit, symbol, unit->boxes[buffer->owner].tensor,
                         address_of(unit, symbol->place), out);
    if (symbol != buffer->whole) return make_view_of_slot(unit, symbol, out);
    if (!buffer->is_merge) return make_copy(unit, symbol, out);
    int64_t owner = identity & (TL_MOST_BOXES - 1);
    if (identity == owner) *out = tl_retain(unit->boxes[owner]); /* None, if it was undefined */
    else if (!owner) return make_copy(unit, symbol, out);
    else
        return make_view(unit, symbol, unit->boxes[owner].tensor, int_in(unit, buffer->source),
                         out);
    return TL_OK;
}

static tl_status make_items(tl_compiled_unit *unit, const tl_symbol *symbol, tl_value *out) {
    TL_TRY(tl_list_new(symbol->count, out, unit->host->exec->err));
    out->tag = symbol->tag;
    for (int i = 0; i < symbol->count; i++)
        TL_TRY(tl_box_symbol(unit, symbol->items[i], &out->list->items[i]));
    return TL_OK;
}

static tl_status make_once(tl_compiled_unit *unit, const tl_symbol *symbol, tl_value *out) {
    int64_t identity = symbol->needs_identity ? int_in(unit, symbol->identity) : 0;
    for (const tl_made_value *made = unit->made.at; made < unit->made.at + unit->made.count;
         made++) {
        if (made->symbol != symbol && (!identity || made->identity != identity)) continue;
        *out = tl_retain(made->value);
        return TL_OK;
    }
    tl_value value = tl_none();
    tl_status status = symbol->kind == TL_SYMBOL_ITEMS
                           ? make_items(unit, symbol, &value)
                           : make_tensor(unit, symbol, identity, &value);
    if (status == TL_OK && (size_t)unit->made.count == unit->made.capacity &&
        !tl_grow(&unit->made.at, &unit->made.capacity, unit->made.capacity + 1,
                 sizeof(tl_made_value)))
        status = tl_fail_memory(unit->host->exec->err);
    if (status != TL_OK) {
        tl_release(value);
        return status;
    }
    unit->made.at[unit->made.count++] = (tl_made_value){symbol, identity, value};
    *out = tl_retain(value);
    return TL_OK;
}

tl_status tl_box_symbol(tl_compiled_unit *unit, const tl_symbol *symbol, tl_value *out) {
    *out = tl_none();
    if (symbol->box) *out = tl_retain(unit->boxes[symbol->box]);
    else if (symbol->kind == TL_SYMBOL_NUMBER)
        *out = (tl_value){.tag = symbol->tag, .i = int_in(unit, symbol->reg)};
    else if (symbol->kind != TL_SYMBOL_UNDEFINED) return make_once(unit, symbol, out);
    return TL_OK;
}

void tl_end_boxing(tl_compiled_unit *unit) {
    while (unit->made.count > 0) tl_release(unit->made.at[--unit->made.count].value);
}
