#include "values/containers.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/text.h"

/* Rounded up by at most a quarter, which is the room that a string has to grow. */
static size_t string_bytes(int64_t length) {
    int64_t bytes = (int64_t)sizeof(tl_string) + length + 1;
    return (size_t)tl_round_up(bytes, (int64_t)1 << (61 - __builtin_clzll((uint64_t)bytes)));
}

/* Empty so far. It must reach a length of `room` before it is freed. */
static tl_status allocate_string(int64_t room, tl_value *out, tl_error *err) {
    tl_string *string = tl_pool_alloc(string_bytes(room));
    if (!string) return tl_fail_memory(err);
    *string = (tl_string){.counted = {.references = 1}};
    *out = (tl_value){.tag = TL_TAG_STRING, .string = string};
    return TL_OK;
}

static void append_bytes(tl_string *string, const char *bytes, int64_t length) {
    if (length) memcpy(string->bytes + string->length, bytes, (size_t)length);
    string->length += length;
    string->bytes[string->length] = '\0';
    string->known_hash = 0;
}

tl_status tl_string_new(const char *bytes, int64_t length, tl_value *out, tl_error *err) {
    TL_TRY(allocate_string(length, out, err));
    append_bytes(out->string, bytes, length);
    return TL_OK;
}

tl_status tl_join_strings(tl_string *a, const tl_string *b, bool a_is_dying, tl_value *out,
                          tl_error *err) {
    int64_t length = a->length + b->length;
    if (a_is_dying && tl_has_one_holder(&a->counted) &&
        string_bytes(length) == string_bytes(a->length)) {
        *out = tl_retain((tl_value){.tag = TL_TAG_STRING, .string = a});
    } else {
        TL_TRY(allocate_string(length, out, err));
        append_bytes(out->string, a->bytes, a->length);
    }
    append_bytes(out->string, b->bytes, b->length);
    return TL_OK;
}

/* Threads that share a string may all compute it, and store the same number. */
uint64_t tl_string_hash(const tl_string *string) {
    uint64_t hash = __atomic_load_n(&string->known_hash, __ATOMIC_RELAXED);
    if (hash) return hash;
    hash = tl_hash_bytes(string->bytes, (size_t)string->length);
    __atomic_store_n(&((tl_string *)string)->known_hash, hash, __ATOMIC_RELAXED);
    return hash;
}

tl_status tl_device_new(const char *name, tl_value *out, tl_error *err) {
    TL_TRY(tl_string_new(name, (int64_t)strlen(name), out, err));
    out->tag = TL_TAG_DEVICE;
    return TL_OK;
}

void tl_string_free(tl_string *string) { tl_pool_free(string, string_bytes(string->length)); }

bool tl_string_is(const tl_string *string, const char *text) {
    return (size_t)string->length == strlen(text) && strcmp(string->bytes, text) == 0;
}

bool tl_strings_equal(const tl_string *a, const tl_string *b) {
    return a == b || (a->length == b->length && memcmp(a->bytes, b->bytes, (size_t)a->length) == 0);
}

/* A short list keeps its items in the same block. */
enum { LIST_BYTES = 128, INLINE_ITEMS = (LIST_BYTES - sizeof(tl_list)) / sizeof(tl_value) };

static tl_value *inline_items(tl_list *list) { return (tl_value *)(list + 1); }

static void free_items(tl_list *list) {
    if (list->items != inline_items(list))
        tl_pool_free(list->items, (size_t)list->capacity * sizeof(tl_value));
}

tl_status tl_list_reserve(tl_list *list, int64_t capacity, tl_error *err) {
    if (capacity <= list->capacity) return TL_OK;
    capacity = TL_MAX(capacity, 2 * list->capacity);
    if (capacity > INT32_MAX) return tl_fail_memory(err);
    tl_value *items = tl_pool_alloc((size_t)capacity * sizeof(tl_value));
    if (!items) return tl_fail_memory(err);
    memcpy(items, list->items, (size_t)list->count * sizeof(tl_value));
    free_items(list);
    list->items = items;
    list->capacity = capacity;
    return TL_OK;
}

tl_status tl_list_new(int64_t count, tl_value *out, tl_error *err) {
    tl_list *list = tl_pool_alloc(LIST_BYTES);
    if (!list) return tl_fail_memory(err);
    *list = (tl_list){{.references = 1}, 0, INLINE_ITEMS, inline_items(list)};
    if (count <= INLINE_ITEMS) {
        for (int i = 0; i < INLINE_ITEMS; i++) list->items[i] = tl_none();
    } else if (tl_list_reserve(list, count, err) == TL_OK) {
        memset(list->items, 0, (size_t)count * sizeof(tl_value));
    } else {
        tl_list_free(list);
        return TL_ERR_MEMORY;
    }
    list->count = count;
    *out = (tl_value){.tag = TL_TAG_LIST, .list = list};
    return TL_OK;
}

tl_status tl_tuple_new(int64_t count, tl_value *out, tl_error *err) {
    TL_TRY(tl_list_new(count, out, err));
    out->tag = TL_TAG_TUPLE;
    return TL_OK;
}

tl_status tl_int_list_new(const int64_t *ints, int64_t count, tl_value *out, tl_error *err) {
    TL_TRY(tl_list_new(count, out, err));
    for (int64_t i = 0; i < count; i++) out->list->items[i] = tl_int(ints[i]);
    return TL_OK;
}

tl_status tl_list_append(tl_list *list, tl_value item, tl_error *err) {
    if (list->count == list->capacity && tl_list_reserve(list, list->count + 1, err) != TL_OK) {
        tl_release(item);
        return TL_ERR_MEMORY;
    }
    list->items[list->count++] = item;
    return TL_OK;
}

void tl_list_free(tl_list *list) {
    for (int64_t i = 0; i < list->count; i++) tl_release(list->items[i]);
    free_items(list);
    tl_pool_free(list, LIST_BYTES);
}

tl_status tl_object_new(tl_tag tag, tl_string *class_name, tl_value *out, tl_error *err) {
    tl_value fields;
    TL_TRY(tl_dict_new(&fields, err));
    tl_object *object = tl_pool_alloc(sizeof *object);
    if (!object) {
        tl_release(fields);
        return tl_fail_memory(err);
    }
    tl_retain((tl_value){.tag = TL_TAG_STRING, .string = class_name});
    *object = (tl_object){{.references = 1}, class_name, fields.dict};
    *out = (tl_value){.tag = tag, .object = object};
    return TL_OK;
}

void tl_object_free(tl_object *object) {
    tl_release((tl_value){.tag = TL_TAG_STRING, .string = object->class_name});
    tl_release((tl_value){.tag = TL_TAG_DICT, .dict = object->fields});
    tl_pool_free(object, sizeof *object);
}
