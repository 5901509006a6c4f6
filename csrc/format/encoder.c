#include "format/encoder.h"

#include <string.h>

#include "base/alloc.h"

void tl_encoder_release(tl_encoder *encoder) {
    for (int kind = 0; kind < TL_TABLE_COUNT; kind++) {
        tl_text_release(&encoder->tables[kind].entries);
        tl_release(encoder->tables[kind].indices);
        tl_free(encoder->tables[kind].bulks);
    }
    tl_free((void *)encoder->storages);
    tl_copied_tensors_release(&encoder->tensors);
}

static void fail_memory(tl_encoder *encoder) {
    tl_encoder_fail(encoder, TL_ERR_MEMORY, "out of memory");
}

void tl_put_number(tl_text *out, uint64_t number) {
    uint8_t bytes[10];
    size_t length = 0;
    for (; number >= 0x80; number >>= 7) bytes[length++] = (uint8_t)(number | 0x80);
    bytes[length++] = (uint8_t)number;
    tl_text_append(out, bytes, length);
}

static void put_signed(tl_text *out, int64_t number) {
    tl_put_number(out, (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0));
}

static tl_value address_key(const void *address) { return tl_int((intptr_t)address); }

/* The index of the entry with this key, or -1. After a failure, everything is there. */
static int64_t find(const tl_encoder *encoder, tl_table_kind kind, tl_value key) {
    if (encoder->status != TL_OK) return 0;
    tl_value indices = encoder->tables[kind].indices;
    const tl_value *index = tl_is_none(indices) ? NULL : tl_dict_find(indices.dict, key);
    return index ? index->i : -1;
}

/* Takes `entry`. */
static int64_t enter(tl_encoder *encoder, tl_table_kind kind, tl_value key, tl_text *entry,
                     tl_bulk bulk) {
    tl_encoded_table *table = &encoder->tables[kind];
    tl_text_append(&table->entries, tl_text_string(entry), entry->length);
    if (entry->failed || !tl_grow((void *)&table->bulks, &table->bulk_capacity,
                                  (size_t)table->count + 1, sizeof bulk))
        fail_memory(encoder);
    tl_text_release(entry);
    if (encoder->status == TL_OK && tl_is_none(table->indices))
        encoder->status = tl_dict_new(&table->indices, encoder->err);
    if (encoder->status == TL_OK)
        encoder->status = tl_dict_set(table->indices.dict, key, tl_int(table->count), encoder->err);
    if (encoder->status != TL_OK) return 0;
    table->bulks[table->count] = bulk;
    return table->count++;
}

/* What the reader would refuse is not written. */
static void add_bulk(tl_encoder *encoder, tl_bulk *whole, tl_bulk part, int64_t max_parts) {
    if (!tl_add_bulk(whole, part, max_parts))
        tl_encoder_fail(encoder, TL_ERR_FORMAT,
                        "a value or a type is nested too deeply or too large to be saved");
}

static tl_bulk bulk_of(const tl_encoder *encoder, tl_table_kind kind, int64_t index) {
    return encoder->status == TL_OK ? encoder->tables[kind].bulks[index] : (tl_bulk){0};
}

static int64_t string_index(tl_encoder *encoder, const char *bytes, size_t length) {
    if (encoder->status != TL_OK) return 0;
    tl_value key;
    encoder->status = tl_string_new(bytes, (int64_t)length, &key, encoder->err);
    if (encoder->status != TL_OK) return 0;
    int64_t index = find(encoder, TL_TABLE_STRINGS, key);
    if (index < 0) {
        tl_text entry = {0};
        tl_put_number(&entry, length);
        tl_text_append(&entry, bytes, length);
        index = enter(encoder, TL_TABLE_STRINGS, key, &entry, (tl_bulk){0});
    }
    tl_release(key);
    return index;
}

static void put_string(tl_encoder *encoder, tl_text *out, const tl_string *string) {
    tl_put_number(out, string_index(encoder, string->bytes, (size_t)string->length));
}

void tl_put_name(tl_encoder *encoder, tl_text *out, const char *name) {
    tl_put_number(out, name ? 1 + string_index(encoder, name, strlen(name)) : 0);
}

static int64_t type_index(tl_encoder *encoder, const tl_type *type) {
    int64_t index = find(encoder, TL_TABLE_TYPES, address_key(type));
    if (index >= 0) return index;
    tl_text entry = {0};
    tl_bulk bulk = {0};
    tl_put_number(&entry, type->kind);
    tl_put_name(encoder, &entry, type->name);
    tl_put_number(&entry, type->count);
    for (int i = 0; i < type->count; i++) {
        int64_t item = type_index(encoder, type->items[i]);
        add_bulk(encoder, &bulk, bulk_of(encoder, TL_TABLE_TYPES, item), TL_MAX_TYPE_PARTS);
        tl_put_number(&entry, item);
    }
    tl_put_number(&entry, type->field_names != NULL);
    for (int i = 0; type->field_names && i < type->count; i++)
        tl_put_name(encoder, &entry, type->field_names[i]);
    return enter(encoder, TL_TABLE_TYPES, address_key(type), &entry, bulk);
}

void tl_put_type(tl_encoder *encoder, tl_text *out, const tl_type *type) {
    tl_put_number(out, type_index(encoder, type));
}

static int64_t storage_index(tl_encoder *encoder, const tl_storage *storage) {
    int64_t index = find(encoder, TL_TABLE_STORAGES, address_key(storage));
    if (index >= 0) return index;
    size_t count = (size_t)encoder->tables[TL_TABLE_STORAGES].count;
    if (tl_grow((void *)&encoder->storages, &encoder->storage_capacity, count + 1, sizeof(void *)))
        encoder->storages[count] = storage;
    else fail_memory(encoder);
    tl_text entry = {0};
    tl_put_number(&entry, storage->bytes);
    tl_put_number(&entry, storage->access == TL_CONSTANT);
    return enter(encoder, TL_TABLE_STORAGES, address_key(storage), &entry, (tl_bulk){0});
}

static void put_tensor(tl_encoder *encoder, tl_text *out, const tl_tensor *tensor) {
    const tl_layout *layout = &tensor->layout;
    if (encoder->status == TL_OK)
        encoder->status = tl_admit_to_copy(&encoder->tensors, tensor, encoder->err);
    tl_put_number(out, TL_CODE_TENSOR);
    tl_put_number(out, storage_index(encoder, tensor->storage));
    /* An empty tensor may point anywhere. */
    int64_t offset = tensor->data - tensor->storage->data;
    tl_put_number(out, offset < 0 || offset > tensor->storage->bytes ? 0 : offset);
    tl_put_number(out, layout->dtype);
    tl_put_number(out, tensor->wrapped_number);
    tl_put_number(out, layout->rank);
    for (int d = 0; d < layout->rank; d++) {
        tl_put_number(out, layout->sizes[d]);
        put_signed(out, layout->strides[d]);
    }
}

static tl_bulk put_value(tl_encoder *encoder, tl_text *out, tl_value value);

static void put_item(tl_encoder *encoder, tl_text *out, tl_value item, tl_bulk *whole) {
    add_bulk(encoder, whole, put_value(encoder, out, item), TL_MAX_VALUE_PARTS);
}

static tl_bulk put_container(tl_encoder *encoder, tl_text *out, tl_value value) {
    tl_bulk bulk = {0};
    if (value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE) {
        tl_put_number(out, value.tag == TL_TAG_LIST ? TL_CODE_LIST : TL_CODE_TUPLE);
        tl_put_number(out, value.list->count);
        for (int64_t i = 0; i < value.list->count; i++)
            put_item(encoder, out, value.list->items[i], &bulk);
        return bulk;
    }
    if (value.tag == TL_TAG_DICT) {
        tl_put_number(out, TL_CODE_DICT);
    } else {
        tl_put_number(out, value.tag == TL_TAG_OBJECT ? TL_CODE_OBJECT : TL_CODE_ENUM);
        put_string(encoder, out, value.object->class_name);
    }
    const tl_dict *dict = value.tag == TL_TAG_DICT ? value.dict : value.object->fields;
    tl_put_number(out, dict->count);
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(dict, &at));) {
        put_item(encoder, out, entry->key, &bulk);
        put_item(encoder, out, entry->value, &bulk);
    }
    return bulk;
}

static int64_t shared_index(tl_encoder *encoder, tl_value value) {
    int64_t index = find(encoder, TL_TABLE_SHARED, address_key(value.counted));
    if (index >= 0) return index;
    tl_text entry = {0};
    tl_bulk bulk = {0};
    /* This ends the walk of a container that holds itself, too. */
    add_bulk(encoder, &(tl_bulk){0}, (tl_bulk){.depth = encoder->depth - 1}, 1);
    encoder->depth++;
    if (tl_is_tensor(value)) put_tensor(encoder, &entry, value.tensor);
    else bulk = put_container(encoder, &entry, value);
    encoder->depth--;
    return enter(encoder, TL_TABLE_SHARED, address_key(value.counted), &entry, bulk);
}

static tl_bulk put_value(tl_encoder *encoder, tl_text *out, tl_value value) {
    switch (value.tag) {
    case TL_TAG_NONE: tl_put_number(out, TL_CODE_NONE); break;
    case TL_TAG_BOOL: tl_put_number(out, value.i ? TL_CODE_TRUE : TL_CODE_FALSE); break;
    case TL_TAG_INT:
        tl_put_number(out, TL_CODE_INT);
        put_signed(out, value.i);
        break;
    case TL_TAG_FLOAT:
        tl_put_number(out, TL_CODE_FLOAT);
        tl_text_append(out, &value.f, sizeof(double));
        break;
    case TL_TAG_COMPLEX:
        tl_put_number(out, TL_CODE_COMPLEX);
        tl_text_append(out, &value.boxed->real, sizeof(double));
        tl_text_append(out, &value.boxed->imag, sizeof(double));
        break;
    case TL_TAG_STRING:
    case TL_TAG_DEVICE:
        tl_put_number(out, value.tag == TL_TAG_STRING ? TL_CODE_STRING : TL_CODE_DEVICE);
        put_string(encoder, out, value.string);
        break;
    case TL_TAG_TYPE:
        tl_put_number(out, TL_CODE_TYPE);
        tl_put_type(encoder, out, value.type);
        break;
    default: {
        int64_t index = shared_index(encoder, value);
        tl_put_number(out, TL_CODE_SHARED);
        tl_put_number(out, index);
        return bulk_of(encoder, TL_TABLE_SHARED, index);
    }
    }
    return (tl_bulk){0};
}

void tl_put_value(tl_encoder *encoder, tl_text *out, tl_value value) {
    put_value(encoder, out, value);
}

void tl_put_operator(tl_encoder *encoder, tl_text *out, tl_callee callee) {
    tl_value key = address_key((const char *)callee.op + callee.form);
    int64_t index = find(encoder, TL_TABLE_OPERATORS, key);
    if (index < 0) {
        tl_text schema = {0}, entry = {0};
        tl_print_schema(&schema, callee);
        if (schema.failed) fail_memory(encoder);
        tl_put_name(encoder, &entry, tl_text_string(&schema));
        tl_text_release(&schema);
        index = enter(encoder, TL_TABLE_OPERATORS, key, &entry, (tl_bulk){0});
    }
    tl_put_number(out, index);
}

void tl_put_source(tl_encoder *encoder, tl_text *out, const tl_source *source) {
    int64_t index = source ? find(encoder, TL_TABLE_SOURCES, address_key(source)) : -1;
    if (source && index < 0) {
        tl_text entry = {0};
        tl_put_name(encoder, &entry, source->file);
        tl_put_number(&entry, TL_MAX(source->line, 0));
        tl_put_name(encoder, &entry, source->text);
        tl_put_name(encoder, &entry, source->scope);
        index = enter(encoder, TL_TABLE_SOURCES, address_key(source), &entry, (tl_bulk){0});
    }
    tl_put_number(out, 1 + index);
}

void tl_put_tables(tl_encoder *encoder, tl_text *out) {
    for (const tl_encoded_table *table = encoder->tables; table < encoder->tables + TL_TABLE_COUNT;
         table++) {
        if (table->entries.failed) fail_memory(encoder);
        tl_put_number(out, table->count);
        tl_text_append(out, tl_text_string(&table->entries), table->entries.length);
    }
}
