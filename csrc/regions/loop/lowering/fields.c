/* The fields of objects, which hold a module's state. Any call may change them, so each read looks.
 */
#include "regions/loop/lowering/lowering.h"

/* (value, name): the field's address; 0 unless the value is an object with that field. */
static int64_t find_field(void *object, void *name, int64_t is_for_writing) {
    const tl_value *owner = object;
    if (owner->tag != TL_TAG_OBJECT || (is_for_writing && owner->counted->frozen)) return 0;
    return (int64_t)(uintptr_t)tl_dict_find(owner->object->fields, *(const tl_value *)name);
}

bool tl_lower_field(tl_lowering *state) {
    tl_typed_program *program = state->program;
    bool writes = TL_CALLS(state->node, "prim::SetAttr");
    tl_symbol **args = state->args;
    tl_value name;
    if ((!writes && !TL_CALLS(state->node, "prim::GetAttr")) || !args[0]->box ||
        !tl_constant_of(state, args[1], &name))
        return false;
    const tl_value *boxes = state->unit->boxes;
    tl_reg object = tl_address_reg(program, &boxes[args[0]->box]);
    tl_reg field =
        tl_put_call(program, find_field, object, tl_address_reg(program, &boxes[args[1]->box]),
                    tl_int_of(state, writes));
    tl_check(state, TL_IF_NE, field, tl_int_of(state, 0));
    if (!writes) return tl_yield_value_at(state, field);
    tl_store_value(state, field, args[2]);
    return true;
}
