#include "values/walk.h"

#include <string.h>

tl_value *tl_next_item(tl_value value, int64_t *at) {
    if (value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE)
        return *at < value.list->count ? &value.list->items[(*at)++] : NULL;
    if (value.tag != TL_TAG_DICT && value.tag != TL_TAG_OBJECT) return NULL;
    const tl_dict *dict = value.tag == TL_TAG_DICT ? value.dict : value.object->fields;
    bool wants_value = *at % 2;
    int64_t position = *at / 2;
    tl_dict_entry *entry = tl_dict_next(dict, &position);
    if (!entry) return NULL;
    *at = wants_value ? 2 * position : 2 * position - 1;
    return wants_value ? &entry->value : &entry->key;
}

static tl_status gather(tl_value value, int depth, tl_dict *parts, tl_error *err) {
    if (!tl_is_tensor(value) && value.tag < TL_TAG_LIST) return TL_OK;
    tl_value key =
        tl_is_tensor(value) ? tl_address_key(value.tensor->storage) : tl_address_key(value.counted);
    if (depth > TL_MAX_NESTING || tl_dict_find(parts, key)) return TL_OK;
    TL_TRY(tl_dict_set(parts, key, value, err));
    const tl_value *item;
    for (int64_t at = 0; (item = tl_next_item(value, &at));)
        TL_TRY(gather(*item, depth + 1, parts, err));
    return TL_OK;
}

tl_status tl_gather_parts(tl_value value, tl_dict *parts, tl_error *err) {
    return gather(value, 0, parts, err);
}

static tl_dict_entry *own_field(const tl_object *object, const char *name, size_t length) {
    tl_dict_entry *entry;
    for (int64_t at = 0; name[0] != '#' && (entry = tl_dict_next(object->fields, &at));)
        if (entry->key.tag == TL_TAG_STRING && (size_t)entry->key.string->length == length &&
            memcmp(entry->key.string->bytes, name, length) == 0)
            return entry;
    return NULL;
}

tl_dict_entry *tl_field_at(tl_value object, const char *path, tl_object **owner) {
    while (object.tag == TL_TAG_OBJECT) {
        size_t length = strcspn(path, ".");
        tl_dict_entry *field = own_field(object.object, path, length);
        if (owner) *owner = object.object;
        if (!field || path[length] == '\0') return field;
        object = field->value;
        path += length + 1;
    }
    return NULL;
}
