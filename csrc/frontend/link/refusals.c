/* Values that a front end could not hold (tl_refused_value_new). A graph names a field by its
 * class, so one such value in a field makes every read of that class's field an unsupported node.
 */
#include "frontend/link/linker.h"

/* What `searched` holds for a container with no refused value in it. */
static const tl_refusal nothing_refused;

static const char *kept_field(tl_linker *linker, const tl_object *refused, const char *name) {
    const tl_value *text = tl_object_field(refused, name);
    if (!text || text->tag != TL_TAG_STRING) return NULL;
    return tl_built(&linker->builder, tl_arena_string(&linker->scratch, text->string->bytes,
                                                      (size_t)text->string->length));
}

static const tl_refusal *refusal_of(tl_linker *linker, const tl_object *refused) {
    tl_refusal *refusal = TL_LINKER_NEW(linker, tl_refusal, 1);
    if (!refusal) return NULL;
    const char *label = kept_field(linker, refused, "label");
    *refusal = (tl_refusal){label ? label : "?", kept_field(linker, refused, "advice")};
    return refusal;
}

/* Adds the key if `refusal` is not NULL, and otherwise looks it up. */
static const tl_refusal *field_entry(tl_linker *linker, const char *class_name, const char *name,
                                     const tl_refusal *refusal) {
    tl_text key = {0};
    tl_text_append(&key, class_name, strlen(class_name) + 1);
    tl_text_put(&key, name);
    if (key.failed) {
        tl_built(&linker->builder, NULL);
    } else if (refusal) {
        void **slot = tl_map_slot(&linker->refused_fields, &linker->scratch, key.bytes, key.length);
        if (tl_built(&linker->builder, (void *)slot)) *slot = (void *)refusal;
    } else {
        refusal = tl_map_find(&linker->refused_fields, key.bytes, key.length);
    }
    tl_text_release(&key);
    return refusal;
}

const tl_refusal *tl_field_refusal(tl_linker *linker, const char *class_name, const char *name) {
    return class_name && linker->refused_fields.count ? field_entry(linker, class_name, name, NULL)
                                                      : NULL;
}

static const tl_refusal *search(tl_linker *linker, tl_value value, int depth);

static void search_fields(tl_linker *linker, tl_object *object, int depth) {
    tl_dict_entry *field;
    for (int64_t at = 0; (field = tl_dict_next(object->fields, &at));) {
        const tl_refusal *refusal = search(linker, field->value, depth);
        if (!refusal || field->key.tag != TL_TAG_STRING) continue;
        field_entry(linker, object->class_name->bytes, field->key.string->bytes, refusal);
        tl_dict_remove(object->fields, field->key);
    }
}

static const tl_refusal *search_contents(tl_linker *linker, tl_value value, int depth) {
    const tl_refusal *found = NULL;
    if (value.tag == TL_TAG_OBJECT) {
        search_fields(linker, value.object, depth);
    } else if (value.tag == TL_TAG_DICT) {
        const tl_dict_entry *entry;
        for (int64_t at = 0; !found && (entry = tl_dict_next(value.dict, &at));) {
            found = search(linker, entry->key, depth);
            if (!found) found = search(linker, entry->value, depth);
        }
    } else {
        for (int64_t i = 0; !found && i < value.list->count; i++)
            found = search(linker, value.list->items[i], depth);
    }
    return found;
}

static const tl_refusal *search(tl_linker *linker, tl_value value, int depth) {
    if (value.tag != TL_TAG_LIST && value.tag != TL_TAG_TUPLE && value.tag != TL_TAG_DICT &&
        value.tag != TL_TAG_OBJECT)
        return NULL;
    if (depth > TL_MAX_NESTING)
        tl_builder_fail(&linker->builder, TL_ERR_UNSUPPORTED,
                        "modules and containers nest more than %d deep", TL_MAX_NESTING);
    if (tl_linker_failed(linker)) return NULL;
    if (tl_is_refused_value(value)) return refusal_of(linker, value.object);
    const void *address = value.counted;
    const tl_refusal *found = tl_map_find(&linker->searched, (void *)&address, sizeof address);
    if (!found) {
        found = search_contents(linker, value, depth + 1);
        void **slot =
            tl_map_slot(&linker->searched, &linker->scratch, (void *)&address, sizeof address);
        if (tl_built(&linker->builder, (void *)slot))
            *slot = (void *)(found ? found : &nothing_refused);
    }
    return found == &nothing_refused ? NULL : found;
}

const tl_refusal *tl_find_refusals(tl_linker *linker, tl_value value) {
    return search(linker, value, 0);
}
