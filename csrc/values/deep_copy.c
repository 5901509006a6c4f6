#include "values/deep_copy.h"

#include <string.h>

#include "values/containers.h"
#include "values/tensor.h"

typedef struct copier {
    /* By the original's address. It owns every copy; a storage's is that of its first tensor. */
    tl_dict *copies;
    tl_list *borrowers; /* an original tensor for each foreign storage */
    tl_error *err;
    int depth;
} copier;

/* `out` is borrowed from the copier. */
static tl_status copy_value(copier *it, tl_value value, tl_value *out);

static tl_value address_key(const void *original) { return tl_int((int64_t)(intptr_t)original); }

/* Takes `copy`. */
static tl_status remember(copier *it, const void *original, tl_value copy) {
    tl_status status = tl_dict_set(it->copies, address_key(original), copy, it->err);
    tl_release(copy);
    return status;
}

/* Two of a caller's arrays over one buffer are two storages, whose copies would share nothing. */
static tl_status check_apart(copier *it, const tl_tensor *tensor) {
    if (!tensor->storage->release) return TL_OK;
    for (int64_t i = 0; i < it->borrowers->count; i++)
        if (tl_may_overlap(tensor, it->borrowers->items[i].tensor))
            return tl_fail(it->err, TL_ERR_UNSUPPORTED,
                           "the state holds two of the caller's arrays that "
                           "overlap, and a copy could not keep that; have the script clone one");
    return tl_list_append(it->borrowers, tl_retain(tl_tensor_value(tensor)), it->err);
}

static tl_status copy_tensor(copier *it, const tl_tensor *tensor, tl_value *out) {
    tl_storage *storage = tensor->storage;
    const tl_value *sibling = tl_dict_find(it->copies, address_key(storage));
    if (sibling || storage->access == TL_CONSTANT) {
        storage = tl_storage_retain(sibling ? sibling->tensor->storage : storage);
    } else {
        TL_TRY(check_apart(it, tensor));
        TL_TRY(tl_storage_new(tensor->storage->bytes, &storage, it->err));
        if (storage->bytes) memcpy(storage->data, tensor->storage->data, (size_t)storage->bytes);
    }
    tl_tensor *copy;
    tl_status status = tl_tensor_over(storage, tensor->data - tensor->storage->data,
                                      &tensor->layout, &copy, it->err);
    tl_storage_release(storage);
    TL_TRY(status);
    copy->wrapped_number = tensor->wrapped_number;
    *out = tl_tensor_value(copy);
    TL_TRY(remember(it, tensor, *out));
    return remember(it, tensor->storage, tl_retain(*out));
}

static tl_status copy_entries(copier *it, const tl_dict *from, tl_dict *to) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(from, &at));) {
        tl_value key, value;
        TL_TRY(copy_value(it, entry->key, &key));
        TL_TRY(copy_value(it, entry->value, &value));
        TL_TRY(tl_dict_set(to, key, value, it->err));
    }
    return TL_OK;
}

static tl_status copy_container(copier *it, tl_value value, tl_value *out) {
    if (value.tag == TL_TAG_DICT) TL_TRY(tl_dict_new(out, it->err));
    else if (value.tag == TL_TAG_OBJECT)
        TL_TRY(tl_object_new(value.tag, value.object->class_name, out, it->err));
    else TL_TRY(tl_list_new(value.list->count, out, it->err));
    out->tag = value.tag;
    TL_TRY(remember(it, value.counted, *out));
    if (value.tag == TL_TAG_DICT) return copy_entries(it, value.dict, out->dict);
    if (value.tag == TL_TAG_OBJECT)
        return copy_entries(it, value.object->fields, out->object->fields);
    for (int64_t i = 0; i < value.list->count; i++) {
        tl_value item;
        TL_TRY(copy_value(it, value.list->items[i], &item));
        out->list->items[i] = tl_retain(item);
    }
    return TL_OK;
}

static tl_status copy_value(copier *it, tl_value value, tl_value *out) {
    *out = value;
    if (!tl_is_counted(value) || value.counted->frozen) return TL_OK;
    if (value.tag != TL_TAG_TENSOR && (value.tag < TL_TAG_LIST || value.tag == TL_TAG_ENUM)) {
        tl_freeze(value); /* another thread may count it from now on */
        return TL_OK;
    }
    const tl_value *known = tl_dict_find(it->copies, address_key(value.counted));
    if (known) {
        *out = *known;
        return TL_OK;
    }
    if (value.tag == TL_TAG_TENSOR) return copy_tensor(it, value.tensor, out);
    if (it->depth == TL_MAX_NESTING)
        return tl_fail(it->err, TL_ERR_UNSUPPORTED, "values nest more than %d deep",
                       TL_MAX_NESTING);
    if (value.tag == TL_TAG_OBJECT)
        tl_freeze((tl_value){.tag = TL_TAG_STRING, .string = value.object->class_name});
    it->depth++;
    tl_status status = copy_container(it, value, out);
    it->depth--;
    return status;
}

tl_status tl_deep_copy(tl_value value, tl_value *out, tl_error *err) {
    tl_value copies, borrowers = tl_none(), copy;
    TL_TRY(tl_dict_new(&copies, err));
    tl_status status = tl_list_new(0, &borrowers, err);
    if (status == TL_OK)
        status = copy_value(&(copier){copies.dict, borrowers.list, err, 0}, value, &copy);
    if (status == TL_OK) *out = tl_retain(copy);
    tl_release(borrowers);
    tl_release(copies);
    return status;
}
