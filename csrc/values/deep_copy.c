#include "values/deep_copy.h"

#include <string.h>

#include "base/alloc.h"
#include "values/containers.h"

tl_status tl_admit_to_copy(tl_copied_tensors *copied, const tl_tensor *tensor, tl_error *err) {
    if (tensor->storage->access == TL_CONSTANT) return TL_OK;
    bool is_foreign = tensor->storage->release != NULL;
    for (size_t i = 0; i < (is_foreign ? copied->count : copied->foreign_count); i++)
        if (copied->tensors[i]->storage != tensor->storage &&
            tl_may_overlap(tensor, copied->tensors[i]))
            return tl_fail(err, TL_ERR_UNSUPPORTED,
                           "the state holds a caller's array that overlaps another of its tensors, "
                           "and a copy or a file could not keep that; have the script clone it");
    if (!tl_grow((void *)&copied->tensors, &copied->capacity, copied->count + 1, sizeof(void *)))
        return tl_fail_memory(err);
    size_t place = is_foreign ? copied->foreign_count++ : copied->count;
    if (place < copied->count) copied->tensors[copied->count] = copied->tensors[place];
    copied->tensors[place] = tensor;
    copied->count++;
    return TL_OK;
}

void tl_copied_tensors_release(tl_copied_tensors *copied) { tl_free((void *)copied->tensors); }

typedef struct deep_copier {
    /* By the original's address. It owns every copy; a storage's is that of its first tensor. */
    tl_dict *copies;
    tl_copied_tensors originals;
    tl_error *err;
    int depth;
} deep_copier;

/* `out` is borrowed from the copier. */
static tl_status copy_value(deep_copier *copier, tl_value value, tl_value *out);

static tl_value address_key(const void *original) { return tl_int((int64_t)(intptr_t)original); }

/* Takes `copy`. */
static tl_status remember(deep_copier *copier, const void *original, tl_value copy) {
    tl_status status = tl_dict_set(copier->copies, address_key(original), copy, copier->err);
    tl_release(copy);
    return status;
}

static tl_status copy_tensor(deep_copier *copier, const tl_tensor *tensor, tl_value *out) {
    TL_TRY(tl_admit_to_copy(&copier->originals, tensor, copier->err));
    tl_storage *storage = tensor->storage;
    const tl_value *sibling = tl_dict_find(copier->copies, address_key(storage));
    if (sibling || storage->access == TL_CONSTANT) {
        storage = tl_storage_retain(sibling ? sibling->tensor->storage : storage);
    } else {
        TL_TRY(tl_storage_new(tensor->storage->bytes, &storage, copier->err));
        if (storage->bytes) memcpy(storage->data, tensor->storage->data, (size_t)storage->bytes);
    }
    tl_tensor *copy;
    tl_status status = tl_tensor_over(storage, tensor->data - tensor->storage->data,
                                      &tensor->layout, &copy, copier->err);
    tl_storage_release(storage);
    TL_TRY(status);
    copy->wrapped_number = tensor->wrapped_number;
    *out = tl_tensor_value(copy);
    TL_TRY(remember(copier, tensor, *out));
    return remember(copier, tensor->storage, tl_retain(*out));
}

static tl_status copy_entries(deep_copier *copier, const tl_dict *from, tl_dict *to) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(from, &at));) {
        tl_value key, value;
        TL_TRY(copy_value(copier, entry->key, &key));
        TL_TRY(copy_value(copier, entry->value, &value));
        TL_TRY(tl_dict_set(to, key, value, copier->err));
    }
    return TL_OK;
}

static tl_status copy_container(deep_copier *copier, tl_value value, tl_value *out) {
    if (value.tag == TL_TAG_DICT) TL_TRY(tl_dict_new(out, copier->err));
    else if (value.tag == TL_TAG_OBJECT)
        TL_TRY(tl_object_new(value.tag, value.object->class_name, out, copier->err));
    else TL_TRY(tl_list_new(value.list->count, out, copier->err));
    out->tag = value.tag;
    TL_TRY(remember(copier, value.counted, *out));
    if (value.tag == TL_TAG_DICT) return copy_entries(copier, value.dict, out->dict);
    if (value.tag == TL_TAG_OBJECT)
        return copy_entries(copier, value.object->fields, out->object->fields);
    for (int64_t i = 0; i < value.list->count; i++) {
        tl_value item;
        TL_TRY(copy_value(copier, value.list->items[i], &item));
        out->list->items[i] = tl_retain(item);
    }
    return TL_OK;
}

static tl_status copy_value(deep_copier *copier, tl_value value, tl_value *out) {
    *out = value;
    if (!tl_is_counted(value) || value.counted->frozen) return TL_OK;
    if (value.tag != TL_TAG_TENSOR && (value.tag < TL_TAG_LIST || value.tag == TL_TAG_ENUM)) {
        tl_freeze(value); /* another thread may count it from now on */
        return TL_OK;
    }
    const tl_value *known = tl_dict_find(copier->copies, address_key(value.counted));
    if (known) {
        *out = *known;
        return TL_OK;
    }
    if (value.tag == TL_TAG_TENSOR) return copy_tensor(copier, value.tensor, out);
    if (copier->depth == TL_MAX_NESTING)
        return tl_fail(copier->err, TL_ERR_UNSUPPORTED, "values nest more than %d deep",
                       TL_MAX_NESTING);
    if (value.tag == TL_TAG_OBJECT)
        tl_freeze((tl_value){.tag = TL_TAG_STRING, .string = value.object->class_name});
    copier->depth++;
    tl_status status = copy_container(copier, value, out);
    copier->depth--;
    return status;
}

tl_status tl_deep_copy(tl_value value, tl_value *out, tl_error *err) {
    tl_value copies, copy;
    TL_TRY(tl_dict_new(&copies, err));
    deep_copier copier = {.copies = copies.dict, .err = err};
    tl_status status = copy_value(&copier, value, &copy);
    if (status == TL_OK) *out = tl_retain(copy);
    tl_copied_tensors_release(&copier.originals);
    tl_release(copies);
    return status;
}
