#include "values/value.h"

#include "base/alloc.h"
#include "values/containers.h"
#include "values/scalar.h"
#include "values/tensor.h"

static void destroy_container(tl_value value) {
    if (value.tag == TL_TAG_DICT) tl_dict_free(value.dict);
    else if (value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE) tl_list_free(value.list);
    else tl_object_free(value.object);
}

/* A script can chain containers to any depth through Any, so beyond this depth the dead ones wait
 * in a queue, linked through their own headers, instead of on the stack. */
enum { MAX_DESTROY_DEPTH = 64 };
static _Thread_local struct {
    int depth;
    tl_counted *waiting[TL_TAG_COUNT];
    int64_t waiting_count;
} destroying;

_Static_assert(sizeof(tl_counted) >= sizeof(tl_counted *), "a header can hold a link");

static void destroy_waiting(void) {
    while (destroying.waiting_count > 0) {
        tl_tag tag = TL_TAG_LIST;
        while (!destroying.waiting[tag]) tag++;
        tl_value value = {.tag = tag, .counted = destroying.waiting[tag]};
        __builtin_memcpy(&destroying.waiting[tag], (void *)value.counted, sizeof(void *));
        destroying.waiting_count--;
        destroy_container(value);
    }
}

static __attribute__((noinline)) void destroy_nested(tl_value value) {
    if (destroying.depth == MAX_DESTROY_DEPTH) {
        __builtin_memcpy((void *)value.counted, &destroying.waiting[value.tag], sizeof(void *));
        destroying.waiting[value.tag] = value.counted;
        destroying.waiting_count++;
        return;
    }
    destroying.depth++;
    destroy_container(value);
    if (destroying.depth == 1) destroy_waiting();
    destroying.depth--;
}

void tl_destroy(tl_value value) {
    if (TL_LIKELY(value.tag == TL_TAG_TENSOR)) tl_tensor_free(value.tensor);
    else if (value.tag == TL_TAG_COMPLEX) tl_pool_free(value.boxed, sizeof(tl_complex));
    else if (value.tag == TL_TAG_STRING || value.tag == TL_TAG_DEVICE) tl_string_free(value.string);
    else destroy_nested(value);
}

static void freeze_dict(tl_dict *dict) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(dict, &at));) {
        tl_freeze(entry->key);
        tl_freeze(entry->value);
    }
}

void tl_freeze(tl_value value) {
    if (!tl_is_counted(value) || value.counted->frozen) return;
    value.counted->frozen = true;
    switch (value.tag) {
    case TL_TAG_TENSOR:
        if (value.tensor->storage->access == TL_CONSTANT && value.tensor->storage->is_shared) break;
        value.tensor->storage->access = TL_CONSTANT;
        value.tensor->storage->is_shared = true;
        break;
    case TL_TAG_LIST:
    case TL_TAG_TUPLE:
        for (int64_t i = 0; i < value.list->count; i++) tl_freeze(value.list->items[i]);
        break;
    case TL_TAG_DICT: freeze_dict(value.dict); break;
    case TL_TAG_OBJECT:
    case TL_TAG_ENUM:
        tl_freeze((tl_value){.tag = TL_TAG_STRING, .string = value.object->class_name});
        tl_freeze((tl_value){.tag = TL_TAG_DICT, .dict = value.object->fields});
        break;
    default: break;
    }
}

const char *tl_tag_name(tl_tag tag) {
    static const char *const names[TL_TAG_COUNT] = {
        [TL_TAG_NONE] = "None",       [TL_TAG_BOOL] = "bool",   [TL_TAG_INT] = "int",
        [TL_TAG_FLOAT] = "float",     [TL_TAG_TYPE] = "type",   [TL_TAG_TENSOR] = "Tensor",
        [TL_TAG_COMPLEX] = "complex", [TL_TAG_STRING] = "str",  [TL_TAG_DEVICE] = "Device",
        [TL_TAG_LIST] = "list",       [TL_TAG_TUPLE] = "tuple", [TL_TAG_DICT] = "dict",
        [TL_TAG_OBJECT] = "object",   [TL_TAG_ENUM] = "enum",
    };
    return names[tag];
}
