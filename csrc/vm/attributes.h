/* An instance's attributes by dotted path, as hosts read and assign them. */
#ifndef TL_VM_ATTRIBUTES_H
#define TL_VM_ATTRIBUTES_H

#include "values/containers.h"
#include "vm/program.h"

typedef enum tl_attribute_kind {
    TL_ATTRIBUTE_ABSENT,
    TL_ATTRIBUTE_CONSTANT,
    TL_ATTRIBUTE_FOLDED, /* a constant whose value was not kept */
    TL_ATTRIBUTE_STATE,
    TL_ATTRIBUTE_OBJECT, /* a submodule, or another object with attributes of its own */
} tl_attribute_kind;

typedef struct tl_attribute {
    tl_attribute_kind kind;
    const tl_type *type; /* NULL if it is absent or an object */
    tl_value *value;     /* of a constant, or of state for as long as the lock is held */
    tl_object *owner;    /* of state */
} tl_attribute;

/* A page or an entry of the catalogue (see passes/folding/catalogue.h), or None. It needs no lock,
 * so that reading a constant never waits for a call. */
tl_value tl_catalogued(const tl_instance *instance, const char *path);
/* Hold the lock. */
tl_attribute tl_find_attribute(const tl_instance *instance, const char *path);
/* Fails unless a new value may be stored in this state. */
tl_status tl_check_assignable(const tl_attribute *state, const char *path, tl_error *err);

/* Objects do not declare their fields, so this is the type that the program reads one as. NULL if
 * it never does. */
const tl_type *tl_field_type(const tl_module *module, const tl_object *owner,
                             const tl_string *name);

#endif
