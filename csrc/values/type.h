/* TorchScript's static types. */
#ifndef TL_VALUES_TYPE_H
#define TL_VALUES_TYPE_H

#include "base/arena.h"
#include "base/text.h"
#include "values/value.h"

/* Files store these numbers: add at the end only. */
typedef enum tl_type_kind {
    TL_TYPE_ANY = 0,
    TL_TYPE_NONE,
    TL_TYPE_BOOL,
    TL_TYPE_INT,
    TL_TYPE_FLOAT,
    TL_TYPE_COMPLEX,
    TL_TYPE_NUMBER, /* Scalar */
    TL_TYPE_STRING,
    TL_TYPE_DEVICE,
    TL_TYPE_TENSOR,
    TL_TYPE_LIST,   /* one item type */
    TL_TYPE_TUPLE,  /* a NamedTuple has `name` and `field_names` */
    TL_TYPE_DICT,   /* the key's type, then the value's */
    TL_TYPE_UNION,  /* Optional[T] is a union of T and None */
    TL_TYPE_OBJECT, /* `name` is the class; NULL for an interface, which any object fits */
    TL_TYPE_ENUM,   /* `name` is the class */
    TL_TYPE_KIND_COUNT,
} tl_type_kind;

/* Immutable; it lives in its module's arena, or is static. */
struct tl_type {
    tl_type_kind kind;
    int count;
    const tl_type *const *items;
    const char *name;
    const char *const *field_names;
};

/* The static type of a kind up to TL_TYPE_TENSOR. */
const tl_type *tl_simple_type(tl_type_kind kind);
/* "int", "List" and so on. */
const char *tl_type_kind_name(tl_type_kind kind);
/* The value's own type, or `otherwise` for a container, an object or an enum. */
const tl_type *tl_type_of_constant(tl_value value, const tl_type *otherwise);
/* Copies the array of items. NULL means no memory. */
tl_type *tl_type_new(tl_arena *arena, tl_type_kind kind, const tl_type *const *items, int count);
bool tl_types_equal(const tl_type *a, const tl_type *b);
/* The tags that values of this type can have, as a set of `1 << tag`. */
uint32_t tl_type_tags(const tl_type *type);
/* Looks inside containers, so an empty one fits any item type. */
bool tl_value_has_type(tl_value value, const tl_type *type);
/* As in an annotation: "Dict[str, Optional[Tensor]]". */
void tl_print_type(tl_text *text, const tl_type *type);

#endif
