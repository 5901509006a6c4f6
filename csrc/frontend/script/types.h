/* Static types, and TorchScript's rules for them. All but the simple ones are made here, once each,
 * in the script's arena. A future is its value, since forks run at once. */
#ifndef TL_FRONTEND_SCRIPT_TYPES_H
#define TL_FRONTEND_SCRIPT_TYPES_H

#include "frontend/archive/bulk.h"
#include "frontend/script/reader.h"

/* The type of what an operator or a class that we know nothing of gives. No code after that ever
 * runs, so this fits every type, and whatever is computed from it is unknown too. */
extern const tl_type *const tl_unknown_type;
/* The `t` of a schema. */
extern const tl_type *const tl_type_variable;

static inline bool tl_is_unknown(tl_operand operand) { return operand.type == tl_unknown_type; }

/* A list, a tuple or a dict. */
const tl_type *tl_container_type(tl_reader *reader, tl_type_kind kind, const tl_type *const *items,
                                 int count);
static inline const tl_type *tl_list_type(tl_reader *reader, const tl_type *item) {
    return tl_container_type(reader, TL_TYPE_LIST, &item, 1);
}
const tl_type *tl_union_type(tl_reader *reader, const tl_type *a, const tl_type *b);
static inline const tl_type *tl_optional_type(tl_reader *reader, const tl_type *type) {
    return tl_union_type(reader, type, tl_simple_type(TL_TYPE_NONE));
}
const tl_type *tl_await_type(tl_reader *reader, const tl_type *result);
/* Of a class, an enum or a named tuple. `pattern` is copied, but not what its names point to. With
 * no definition it is a class that is built into PyTorch, such as Storage. */
const tl_type *tl_defined_type(tl_reader *reader, const tl_type *pattern,
                               tl_definition *definition);

/* NULL if it has none. */
tl_definition *tl_definition_of(const tl_type *type);
/* NULL unless it is an Await. */
const tl_type *tl_awaited_type(const tl_type *type);
bool tl_has_type_variable(const tl_type *type);
/* `pattern`, with `type` for its type variable. */
const tl_type *tl_substitute(tl_reader *reader, const tl_type *pattern, const tl_type *type);

bool tl_is_subtype(const tl_type *type, const tl_type *of);
/* The narrowest type that both fit. */
const tl_type *tl_join_types(tl_reader *reader, const tl_type *a, const tl_type *b);
/* T for Optional[T]; any other type is itself. */
const tl_type *tl_without_none(tl_reader *reader, const tl_type *type);
/* `type` or its only alternative of this kind; otherwise NULL. Accepts NULL. */
const tl_type *tl_alternative_of_kind(const tl_type *type, tl_type_kind kind);

/* Rejects the code at `at`, for having a value of one type where the other is needed. */
void tl_reject_type(tl_reader *reader, const char *at, const tl_type *found, const tl_type *wanted);

#endif
