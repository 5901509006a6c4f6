#include "frontend/script/types.h"

typedef struct made_type {
    tl_type type;
    int depth, parts;
    bool has_variable;
    tl_definition *definition;
    const tl_type *awaited;
} made_type;

static const made_type unknown = {.type.kind = TL_TYPE_ANY},
                       variable = {.type.kind = TL_TYPE_ANY, .has_variable = true};
const tl_type *const tl_unknown_type = &unknown.type, *const tl_type_variable = &variable.type;

/* A union with more is Any, which keeps the comparison of two unions cheap. */
enum { MAX_ALTERNATIVES = 64 };

static const made_type *made(const tl_type *type) {
    static const made_type simple = {0};
    return type == tl_simple_type(type->kind) ? &simple : (const made_type *)type;
}

tl_definition *tl_definition_of(const tl_type *type) { return made(type)->definition; }
const tl_type *tl_awaited_type(const tl_type *type) { return made(type)->awaited; }
bool tl_has_type_variable(const tl_type *type) { return made(type)->has_variable; }

static made_type *make(tl_reader *reader, const tl_type *pattern) {
    tl_arena *arena = &reader->builder.script->arena;
    made_type *type = tl_built(&reader->builder, TL_ARENA_NEW(arena, made_type, 1));
    const tl_type **items =
        tl_built(&reader->builder, TL_ARENA_NEW(arena, const tl_type *, (size_t)pattern->count));
    if (!items) return NULL;
    type->type = *pattern;
    type->type.items = items;
    for (int i = 0; i < pattern->count; i++) {
        const made_type *item = made(items[i] = pattern->items[i]);
        type->depth = TL_MAX(type->depth, item->depth + 1);
        type->parts += item->parts + 1;
        type->has_variable |= item->has_variable;
        if (type->depth < TL_MAX_NESTING && type->parts <= TL_MAX_TYPE_PARTS) continue;
        tl_reject(reader, NULL, "a type nests more than %d deep, or has more than %d parts",
                  TL_MAX_NESTING, TL_MAX_TYPE_PARTS);
        return NULL;
    }
    return type;
}

/* The types with the same items share an entry of the table. An Await has the kind of Any. */
static const tl_type *intern(tl_reader *reader, tl_type_kind kind, const tl_type *const *items,
                             int count) {
    void **slot = tl_reader_slot(reader, &reader->types, count ? (const void *)items : "",
                                 (size_t)count * sizeof *items);
    if (slot && !*slot) *slot = TL_READER_NEW(reader, made_type *, TL_TYPE_KIND_COUNT);
    made_type **by_kind = slot ? *slot : NULL;
    if (!by_kind) return tl_unknown_type;
    if (by_kind[kind]) return &by_kind[kind]->type;
    bool is_await = kind == TL_TYPE_ANY;
    made_type *type = make(reader, &(tl_type){kind, is_await ? 0 : count, .items = items});
    if (!type) return tl_unknown_type;
    if (is_await) type->awaited = items[0];
    by_kind[kind] = type;
    return &type->type;
}

const tl_type *tl_container_type(tl_reader *reader, tl_type_kind kind, const tl_type *const *items,
                                 int count) {
    return tl_reading(reader) ? intern(reader, kind, items, count) : tl_unknown_type;
}

const tl_type *tl_await_type(tl_reader *reader, const tl_type *result) {
    return intern(reader, TL_TYPE_ANY, &result, 1);
}

const tl_type *tl_defined_type(tl_reader *reader, const tl_type *pattern,
                               tl_definition *definition) {
    made_type *type = tl_reading(reader) ? make(reader, pattern) : NULL;
    if (!type) return tl_unknown_type;
    type->definition = definition;
    return &type->type;
}

/* Subtypes. */

static bool is_any(const tl_type *type) { return type == tl_simple_type(TL_TYPE_ANY); }

/* Lists and dicts can be written, so their items must be of the same types. Only the order of a
 * union's alternatives and the names of tuples may differ. */
static bool are_alike(const tl_type *a, const tl_type *b) {
    if (a == b || a == tl_unknown_type || b == tl_unknown_type) return true;
    if (a->kind != b->kind || a->count != b->count) return false;
    if (a->kind == TL_TYPE_UNION) return tl_is_subtype(a, b);
    if (a->kind == TL_TYPE_OBJECT || a->kind == TL_TYPE_ENUM)
        return !a->name || !b->name || tl_types_equal(a, b);
    for (int i = 0; i < a->count; i++)
        if (!are_alike(a->items[i], b->items[i])) return false;
    return true;
}

static bool fits_union(const tl_type *type, const tl_type *of) {
    for (int i = 0; i < of->count; i++)
        if (tl_is_subtype(type, of->items[i])) return true;
    return type->kind == TL_TYPE_NUMBER && fits_union(tl_simple_type(TL_TYPE_INT), of) &&
           fits_union(tl_simple_type(TL_TYPE_FLOAT), of) &&
           fits_union(tl_simple_type(TL_TYPE_COMPLEX), of);
}

bool tl_is_subtype(const tl_type *type, const tl_type *of) {
    if (type == of || is_any(of) || type == tl_unknown_type || of == tl_unknown_type) return true;
    if (type->kind == TL_TYPE_UNION) {
        for (int i = 0; i < type->count; i++)
            if (!tl_is_subtype(type->items[i], of)) return false;
        return true;
    }
    switch (of->kind) {
    case TL_TYPE_UNION: return fits_union(type, of);
    case TL_TYPE_NUMBER: return type->kind >= TL_TYPE_INT && type->kind <= TL_TYPE_COMPLEX;
    case TL_TYPE_ANY: return tl_awaited_type(type) && tl_awaited_type(of);
    case TL_TYPE_TUPLE:
        if (type->kind != TL_TYPE_TUPLE || type->count != of->count) return false;
        for (int i = 0; i < type->count; i++)
            if (!tl_is_subtype(type->items[i], of->items[i])) return false;
        return true;
    case TL_TYPE_OBJECT: /* whether a class has an interface's methods is for the linker to say */
        return type->kind == TL_TYPE_OBJECT && (!of->name || tl_types_equal(type, of));
    default: return are_alike(type, of);
    }
}

/* Unions. */

typedef struct alternatives {
    const tl_type *items[2 * MAX_ALTERNATIVES];
    int count;
} alternatives;

static void add_alternatives(alternatives *all, const tl_type *type) {
    if (type->kind == TL_TYPE_UNION) {
        for (int i = 0; i < type->count; i++) add_alternatives(all, type->items[i]);
        return;
    }
    for (int i = 0; i < all->count; i++)
        if (all->items[i] == type) return;
    all->items[all->count++] = type;
}

static const tl_type *union_of(tl_reader *reader, const alternatives *all) {
    if (all->count > MAX_ALTERNATIVES) return tl_simple_type(TL_TYPE_ANY);
    return all->count == 1 ? all->items[0] : intern(reader, TL_TYPE_UNION, all->items, all->count);
}

const tl_type *tl_union_type(tl_reader *reader, const tl_type *a, const tl_type *b) {
    if (is_any(a) || b == tl_unknown_type) return a;
    if (is_any(b) || a == tl_unknown_type) return b;
    alternatives all = {.count = 0};
    add_alternatives(&all, a);
    add_alternatives(&all, b);
    return union_of(reader, &all);
}

const tl_type *tl_without_none(tl_reader *reader, const tl_type *type) {
    if (type->kind != TL_TYPE_UNION) return type;
    if (type->count == 2 && type->items[1]->kind == TL_TYPE_NONE) return type->items[0];
    alternatives all = {.count = 0};
    for (int i = 0; i < type->count; i++)
        if (type->items[i]->kind != TL_TYPE_NONE) all.items[all.count++] = type->items[i];
    return union_of(reader, &all);
}

const tl_type *tl_alternative_of_kind(const tl_type *type, tl_type_kind kind) {
    if (!type || type->kind == kind) return type;
    const tl_type *found = NULL;
    for (int i = 0; type->kind == TL_TYPE_UNION && i < type->count; i++) {
        if (type->items[i]->kind != kind) continue;
        if (found) return NULL;
        found = type->items[i];
    }
    return found;
}

/* A type of the same kind as `a`, whose items `combine` makes from those of `a` and from `b`: from
 * its items, or else from the whole of it. */
static const tl_type *map_items(tl_reader *reader, const tl_type *a, const tl_type *b, bool by_item,
                                const tl_type *combine(tl_reader *, const tl_type *,
                                                       const tl_type *)) {
    const tl_type **items = TL_READER_NEW(reader, const tl_type *, a->count);
    for (int i = 0; items && i < a->count; i++)
        items[i] = combine(reader, a->items[i], by_item ? b->items[i] : b);
    return tl_container_type(reader, a->kind, items, a->count);
}

const tl_type *tl_join_types(tl_reader *reader, const tl_type *a, const tl_type *b) {
    if (a == b || b == tl_unknown_type) return a;
    if (a == tl_unknown_type) return b;
    bool b_fits = tl_is_subtype(b, a), a_fits = tl_is_subtype(a, b);
    /* Two lists that fit each other may still each know the items that the other does not. */
    bool is_alike = a_fits && b_fits && (a->kind == TL_TYPE_LIST || a->kind == TL_TYPE_DICT);
    if (!is_alike && (a_fits || b_fits)) return b_fits ? a : b;
    if (a->kind == b->kind && a->count == b->count && (is_alike || a->kind == TL_TYPE_TUPLE))
        return map_items(reader, a, b, true, tl_join_types);
    return a->kind == TL_TYPE_NONE ? tl_union_type(reader, b, a) : tl_union_type(reader, a, b);
}

const tl_type *tl_substitute(tl_reader *reader, const tl_type *pattern, const tl_type *type) {
    if (!tl_has_type_variable(pattern)) return pattern;
    if (pattern == tl_type_variable) return type;
    if (pattern->kind == TL_TYPE_UNION)
        return tl_optional_type(reader, tl_substitute(reader, pattern->items[0], type));
    if (pattern->kind == TL_TYPE_LIST)
        return tl_list_type(reader, tl_substitute(reader, pattern->items[0], type));
    return map_items(reader, pattern, type, false, tl_substitute);
}

void tl_reject_type(tl_reader *reader, const char *at, const tl_type *found,
                    const tl_type *wanted) {
    if (!tl_reading(reader)) return;
    tl_text text = {0};
    tl_print_type(&text, wanted);
    tl_text_put(&text, " but found ");
    tl_print_type(&text, found);
    tl_reject(reader, at, "expected %s", tl_text_string(&text));
    tl_text_release(&text);
}
