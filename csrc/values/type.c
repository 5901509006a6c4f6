#include "values/type.h"

#include <string.h>

#include "values/quantized.h"

#define TAG(name) (1U << TL_TAG_##name)

static const struct {
    const char *name;
    uint32_t tags;
    tl_type type;
} kinds[TL_TYPE_KIND_COUNT] = {
#define KIND(kind_, name, tags) [kind_] = {name, tags, {.kind = kind_}}
    KIND(TL_TYPE_ANY, "Any", TAG(COUNT) - 1),
    KIND(TL_TYPE_NONE, "None", TAG(NONE)),
    KIND(TL_TYPE_BOOL, "bool", TAG(BOOL)),
    KIND(TL_TYPE_INT, "int", TAG(INT)),
    KIND(TL_TYPE_FLOAT, "float", TAG(FLOAT)),
    KIND(TL_TYPE_COMPLEX, "complex", TAG(COMPLEX)),
    KIND(TL_TYPE_NUMBER, "Scalar", TAG(BOOL) | TAG(INT) | TAG(FLOAT) | TAG(COMPLEX)),
    KIND(TL_TYPE_STRING, "str", TAG(STRING)),
    KIND(TL_TYPE_DEVICE, "Device", TAG(DEVICE)),
    KIND(TL_TYPE_TENSOR, "Tensor", TAG(TENSOR)),
    KIND(TL_TYPE_LIST, "List", TAG(LIST)),
    KIND(TL_TYPE_TUPLE, "Tuple", TAG(TUPLE)),
    KIND(TL_TYPE_DICT, "Dict", TAG(DICT)),
    KIND(TL_TYPE_UNION, "Union", 0),
    KIND(TL_TYPE_OBJECT, "object", TAG(OBJECT)),
    KIND(TL_TYPE_ENUM, "Enum", TAG(ENUM)),
};

const tl_type *tl_simple_type(tl_type_kind kind) { return &kinds[kind].type; }

const char *tl_type_kind_name(tl_type_kind kind) { return kinds[kind].name; }

const tl_type *tl_type_of_constant(tl_value value, const tl_type *otherwise) {
    switch (value.tag) {
    case TL_TAG_NONE: return tl_simple_type(TL_TYPE_NONE);
    case TL_TAG_BOOL: return tl_simple_type(TL_TYPE_BOOL);
    case TL_TAG_INT: return tl_simple_type(TL_TYPE_INT);
    case TL_TAG_FLOAT: return tl_simple_type(TL_TYPE_FLOAT);
    case TL_TAG_COMPLEX: return tl_simple_type(TL_TYPE_COMPLEX);
    case TL_TAG_STRING: return tl_simple_type(TL_TYPE_STRING);
    case TL_TAG_DEVICE: return tl_simple_type(TL_TYPE_DEVICE);
    case TL_TAG_TENSOR: return tl_simple_type(TL_TYPE_TENSOR);
    default: return otherwise;
    }
}

tl_type *tl_type_new(tl_arena *arena, tl_type_kind kind, const tl_type *const *items, int count) {
    tl_type *type = TL_ARENA_NEW(arena, tl_type, 1);
    const tl_type **copy = TL_ARENA_NEW(arena, const tl_type *, count);
    if (!type || !copy) return NULL;
    for (int i = 0; i < count; i++) copy[i] = items[i];
    *type = (tl_type){.kind = kind, .count = count, .items = copy};
    return type;
}

bool tl_types_equal(const tl_type *a, const tl_type *b) {
    if (a == b) return true;
    if (a->kind != b->kind || a->count != b->count || !a->name != !b->name) return false;
    if (a->name && strcmp(a->name, b->name) != 0) return false;
    for (int i = 0; i < a->count; i++)
        if (!tl_types_equal(a->items[i], b->items[i])) return false;
    return true;
}

uint32_t tl_type_tags(const tl_type *type) {
    uint32_t tags = kinds[type->kind].tags;
    for (int i = 0; type->kind == TL_TYPE_UNION && i < type->count; i++)
        tags |= tl_type_tags(type->items[i]);
    return tags;
}

static bool items_have_type(const tl_list *list, const tl_type *type) {
    bool is_tuple = type->kind == TL_TYPE_TUPLE;
    if (is_tuple && list->count != type->count) return false;
    for (int64_t i = 0; i < list->count; i++)
        if (!tl_value_has_type(list->items[i], type->items[is_tuple ? i : 0])) return false;
    return true;
}

static bool entries_have_type(const tl_dict *dict, const tl_type *type) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(dict, &at));)
        if (!tl_value_has_type(entry->key, type->items[0]) ||
            !tl_value_has_type(entry->value, type->items[1]))
            return false;
    return true;
}

bool tl_value_has_type(tl_value value, const tl_type *type) {
    if (type->kind == TL_TYPE_UNION) {
        for (int i = 0; i < type->count; i++)
            if (tl_value_has_type(value, type->items[i])) return true;
        return false;
    }
    if (!(kinds[type->kind].tags >> value.tag & 1))
        return type->kind == TL_TYPE_TENSOR && tl_is_quantized(value);
    switch (type->kind) {
    case TL_TYPE_LIST:
    case TL_TYPE_TUPLE: return items_have_type(value.list, type);
    case TL_TYPE_DICT: return entries_have_type(value.dict, type);
    case TL_TYPE_OBJECT:
    case TL_TYPE_ENUM: return !type->name || tl_string_is(value.object->class_name, type->name);
    default: return true;
    }
}

void tl_print_type(tl_text *text, const tl_type *type) {
    if (type->name) {
        const char *dot = strrchr(type->name, '.');
        tl_text_put(text, dot ? dot + 1 : type->name);
        return;
    }
    bool optional =
        type->kind == TL_TYPE_UNION && type->count == 2 &&
        (type->items[0]->kind == TL_TYPE_NONE) != (type->items[1]->kind == TL_TYPE_NONE);
    tl_text_put(text, optional ? "Optional" : kinds[type->kind].name);
    if (type->count == 0) return;
    const char *before = "[";
    for (int i = 0; i < type->count; i++) {
        if (optional && type->items[i]->kind == TL_TYPE_NONE) continue;
        tl_text_put(text, before);
        tl_print_type(text, type->items[i]);
        before = ", ";
    }
    tl_text_put(text, "]");
}
