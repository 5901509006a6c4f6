/* Going through what values hold. */
#ifndef TL_VALUES_WALK_H
#define TL_VALUES_WALK_H

#include "values/containers.h"
#include "values/tensor.h"

/* `for (int64_t at = 0; (item = tl_next_item(value, &at));)` walks all that a value holds directly:
 * a dict's keys and values, an object's names and fields. `at` is even after a value or a field. */
tl_value *tl_next_item(tl_value value, int64_t *at);

static inline tl_value tl_address_key(const void *address) { return tl_int((intptr_t)address); }

/* Enters every container and tensor under `value` in a dict by address, where each stands for
 * itself; a tensor is entered under its storage's address. Those already there are not opened. */
tl_status tl_gather_parts(tl_value value, tl_dict *parts, tl_error *err);

/* The field at a dotted path below `object`, or NULL; `owner`, unless NULL, gets the object that
 * has it. Names that start with '#' stand for no attribute, and are never found. */
tl_dict_entry *tl_field_at(tl_value object, const char *path, tl_object **owner);

#endif
