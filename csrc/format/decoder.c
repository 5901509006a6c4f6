#include "format/decoder.h"

#include <limits.h>
#include <string.h>

#include "frontend/archive/spill.h"
#include "frontend/packed_state.h"

void tl_decoder_release(tl_decoder *d) {
    for (int64_t i = 0; i < d->shared_count; i++) tl_release(d->shared[i].value);
    for (int64_t i = 0; i < d->string_count; i++) tl_release(d->strings[i].value);
    for (int64_t i = 0; i < d->storage_count; i++)
        if (d->storages[i].storage) tl_storage_release(d->storages[i].storage);
    tl_arena_release(&d->arena);
}

static tl_status get_bytes(tl_decoder *d, void *bytes, size_t length) {
    if ((size_t)(d->end - d->at) < length) return tl_fail_damaged(d->err, "its program ends early");
    memcpy(bytes, d->at, length);
    d->at += length;
    return TL_OK;
}

static tl_status get_number(tl_decoder *d, uint64_t *number) {
    *number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte;
        TL_TRY(get_bytes(d, &byte, 1));
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < (shift < 63 ? 0x80 : 2)) return TL_OK;
    }
    return tl_fail_damaged(d->err, "a number has more than 64 bits");
}

static tl_status get_signed(tl_decoder *d, int64_t *number) {
    uint64_t folded;
    TL_TRY(get_number(d, &folded));
    *number = (int64_t)(folded >> 1 ^ (folded & 1 ? UINT64_MAX : 0));
    return TL_OK;
}

tl_status tl_get_below(tl_decoder *d, int64_t limit, int64_t *number) {
    uint64_t read;
    TL_TRY(get_number(d, &read));
    if (read >= (uint64_t)limit)
        return tl_fail_damaged(d->err, "a code, a size or a reference is out of range");
    *number = (int64_t)read;
    return TL_OK;
}

tl_status tl_get_flag(tl_decoder *d, bool *flag) {
    int64_t number;
    TL_TRY(tl_get_below(d, 2, &number));
    *flag = number;
    return TL_OK;
}

tl_status tl_get_count(tl_decoder *d, int *count) {
    uint64_t number;
    TL_TRY(get_number(d, &number));
    if (number > (uint64_t)(d->end - d->at))
        return tl_fail_damaged(d->err, "it declares more items than it holds");
    *count = (int)number;
    return TL_OK;
}

tl_status tl_get_array(tl_decoder *d, tl_arena *arena, size_t item_size, void *items, int *count) {
    int wanted;
    TL_TRY(tl_get_count(d, &wanted));
    void *block = tl_arena_alloc(arena, (size_t)wanted, item_size);
    if (!block) return tl_fail_memory(d->err);
    memcpy(items, (const void *)&block, sizeof block);
    *count = wanted;
    return TL_OK;
}

static tl_status get_strings(tl_decoder *d) {
    int count, length;
    TL_TRY(tl_get_array(d, &d->arena, sizeof *d->strings, (void *)&d->strings, &count));
    for (; d->string_count < count; d->string_count++) {
        tl_value *string = &d->strings[d->string_count].value;
        TL_TRY(tl_get_count(d, &length));
        TL_TRY(tl_string_new((const char *)d->at, length, string, d->err));
        tl_freeze(*string);
        d->at += length;
    }
    return TL_OK;
}

/* Borrowed. */
static tl_status get_string(tl_decoder *d, tl_value *string) {
    int64_t index;
    TL_TRY(tl_get_below(d, d->string_count, &index));
    *string = d->strings[index].value;
    return TL_OK;
}

tl_status tl_get_optional_name(tl_decoder *d, const char **name) {
    int64_t code;
    TL_TRY(tl_get_below(d, 1 + d->string_count, &code));
    *name = NULL;
    if (code == 0) return TL_OK;
    tl_decoded_string *entry = &d->strings[code - 1];
    const tl_string *string = entry->value.string;
    if (!entry->name)
        entry->name = tl_arena_string(&d->module->arena, string->bytes, (size_t)string->length);
    *name = entry->name;
    return *name ? TL_OK : tl_fail_memory(d->err);
}

tl_status tl_get_name(tl_decoder *d, const char **name) {
    TL_TRY(tl_get_optional_name(d, name));
    return *name ? TL_OK : tl_fail_damaged(d->err, "a name is missing");
}

typedef struct data_reader {
    const tl_file_source *source;
    int64_t offset;
    uint32_t checksum;
} data_reader;

static tl_status read_data(void *data, char *bytes, int64_t length, tl_error *err) {
    data_reader *reader = data;
    TL_TRY(tl_read_bytes(reader->source, reader->offset, bytes, length, err));
    reader->offset += length;
    reader->checksum = tl_crc32(reader->checksum, bytes, (size_t)length);
    return TL_OK;
}

static tl_status read_storages(tl_decoder *d, data_reader *reader, tl_spill *spill) {
    for (int64_t i = 0; i < d->storage_count; i++) {
        tl_decoded_storage *item = &d->storages[i];
        TL_TRY(tl_spill_read(spill, &(tl_byte_stream){read_data, reader}, item->bytes,
                             &item->storage, d->err));
        if (!item->is_constant) continue;
        item->storage->access = TL_CONSTANT;
        item->storage->is_shared = true;
    }
    uint32_t expected;
    TL_TRY(tl_read_bytes(reader->source, reader->offset, &expected, sizeof expected, d->err));
    if (reader->checksum != expected) return tl_fail_damaged(d->err, "its data fails its checksum");
    return TL_OK;
}

static tl_status get_storages(tl_decoder *d, const tl_file_source *source,
                              const tl_header *header) {
    int count;
    TL_TRY(tl_get_array(d, &d->arena, sizeof *d->storages, (void *)&d->storages, &count));
    d->storage_count = count;
    int64_t left = header->data_bytes;
    tl_spill spill = {0};
    for (tl_decoded_storage *item = d->storages; item < d->storages + count; item++) {
        TL_TRY(tl_get_below(d, left + 1, &item->bytes));
        TL_TRY(tl_get_flag(d, &item->is_constant));
        tl_spill_expect(&spill, item->bytes);
        left -= item->bytes;
    }
    if (left != 0) return tl_fail_damaged(d->err, "its storages do not add up to its data");
    data_reader reader = {source, .offset = TL_HEADER_BYTES + header->program_bytes};
    tl_status status = read_storages(d, &reader, &spill);
    tl_spill_release(&spill);
    return status;
}

static tl_status add_bulk(tl_decoder *d, tl_bulk *whole, tl_bulk part, int max_parts) {
    if (tl_add_bulk(whole, part, max_parts)) return TL_OK;
    return tl_fail(d->err, TL_ERR_FORMAT,
                   "a value or a type in the file is beyond the limit of %d levels or %d parts",
                   TL_MAX_NESTING, max_parts);
}

static bool is_well_formed(const tl_type *type) {
    if (type->field_names && type->kind != TL_TYPE_TUPLE) return false;
    switch (type->kind) {
    case TL_TYPE_LIST: return type->count == 1;
    case TL_TYPE_DICT: return type->count == 2;
    case TL_TYPE_TUPLE: return true;
    case TL_TYPE_UNION: return type->count > 0;
    default: return type->count == 0;
    }
}

static tl_status get_field_names(tl_decoder *d, tl_type *type) {
    bool named;
    TL_TRY(tl_get_flag(d, &named));
    if (!named) return TL_OK;
    const char **names = TL_ARENA_NEW(&d->module->arena, const char *, type->count);
    if (!names) return tl_fail_memory(d->err);
    for (int i = 0; i < type->count; i++) TL_TRY(tl_get_name(d, &names[i]));
    type->field_names = names;
    return TL_OK;
}

static tl_status get_type_entry(tl_decoder *d, tl_decoded_type *entry) {
    tl_type *type = TL_ARENA_NEW(&d->module->arena, tl_type, 1);
    if (!type) return tl_fail_memory(d->err);
    int64_t kind, index;
    const tl_type **items;
    TL_TRY(tl_get_below(d, TL_TYPE_KIND_COUNT, &kind));
    TL_TRY(tl_get_optional_name(d, &type->name));
    TL_TRY(tl_get_array(d, &d->module->arena, sizeof(void *), (void *)&items, &type->count));
    type->kind = (tl_type_kind)kind;
    type->items = items;
    for (int i = 0; i < type->count; i++) {
        TL_TRY(tl_get_below(d, d->type_count, &index));
        TL_TRY(add_bulk(d, &entry->bulk, d->types[index].bulk, TL_MAX_TYPE_PARTS));
        items[i] = d->types[index].type;
    }
    TL_TRY(get_field_names(d, type));
    if (!is_well_formed(type)) return tl_fail_damaged(d->err, "a type is malformed");
    entry->type = kind <= TL_TYPE_TENSOR ? tl_simple_type(type->kind) : type;
    return TL_OK;
}

static tl_status get_types(tl_decoder *d) {
    int count;
    TL_TRY(tl_get_array(d, &d->arena, sizeof *d->types, (void *)&d->types, &count));
    for (; d->type_count < count; d->type_count++)
        TL_TRY(get_type_entry(d, &d->types[d->type_count]));
    return TL_OK;
}

tl_status tl_get_type(tl_decoder *d, const tl_type **type) {
    int64_t index;
    TL_TRY(tl_get_below(d, d->type_count, &index));
    *type = d->types[index].type;
    return TL_OK;
}

static tl_status get_value(tl_decoder *d, tl_value *value, tl_bulk *bulk) {
    int64_t code, number;
    double parts[2];
    tl_value string;
    const tl_type *type;
    TL_TRY(tl_get_below(d, TL_CODE_SHARED + 1, &code));
    switch (code) {
    case TL_CODE_NONE: *value = tl_none(); return TL_OK;
    case TL_CODE_FALSE:
    case TL_CODE_TRUE: *value = tl_bool(code == TL_CODE_TRUE); return TL_OK;
    case TL_CODE_INT:
        TL_TRY(get_signed(d, &number));
        *value = tl_int(number);
        return TL_OK;
    case TL_CODE_FLOAT:
        TL_TRY(get_bytes(d, parts, sizeof(double)));
        *value = tl_float(parts[0]);
        return TL_OK;
    case TL_CODE_COMPLEX:
        TL_TRY(get_bytes(d, parts, sizeof parts));
        return tl_complex_new(parts[0], parts[1], value, d->err);
    case TL_CODE_STRING:
    case TL_CODE_DEVICE:
        TL_TRY(get_string(d, &string));
        string.tag = code == TL_CODE_STRING ? TL_TAG_STRING : TL_TAG_DEVICE;
        *value = tl_retain(string);
        return TL_OK;
    case TL_CODE_TYPE:
        TL_TRY(tl_get_type(d, &type));
        *value = (tl_value){.tag = TL_TAG_TYPE, .type = type};
        return TL_OK;
    default:
        TL_TRY(tl_get_below(d, d->shared_count, &number));
        *value = tl_retain(d->shared[number].value);
        *bulk = d->shared[number].bulk;
        return TL_OK;
    }
}

tl_status tl_get_value(tl_decoder *d, tl_value *value) {
    tl_bulk unused;
    return get_value(d, value, &unused);
}

static tl_status get_layout(tl_decoder *d, tl_layout *layout, bool *wrapped_number) {
    int64_t dtype, rank;
    TL_TRY(tl_get_below(d, TL_DTYPE_LIMIT, &dtype));
    if (!tl_dtype_exists(dtype)) return tl_fail_damaged(d->err, "a tensor has an unknown dtype");
    TL_TRY(tl_get_flag(d, wrapped_number));
    TL_TRY(tl_get_below(d, INT64_MAX, &rank));
    if (rank > TL_MAX_RANK)
        return tl_fail(d->err, TL_ERR_FORMAT,
                       "a tensor in the file is beyond the limit of %d dimensions", TL_MAX_RANK);
    if (*wrapped_number && rank != 0) return tl_fail_damaged(d->err, "a number has dimensions");
    layout->dtype = (tl_dtype)dtype;
    layout->rank = (int32_t)rank;
    for (int i = 0; i < rank; i++) {
        TL_TRY(tl_get_below(d, INT64_MAX, &layout->sizes[i]));
        TL_TRY(get_signed(d, &layout->strides[i]));
    }
    return TL_OK;
}

static tl_status get_tensor(tl_decoder *d, tl_value *value) {
    int64_t index, offset;
    tl_layout layout = {0};
    bool wrapped_number;
    TL_TRY(tl_get_below(d, d->storage_count, &index));
    tl_storage *storage = d->storages[index].storage;
    TL_TRY(tl_get_below(d, storage->bytes + 1, &offset));
    TL_TRY(get_layout(d, &layout, &wrapped_number));
    if (offset % tl_dtype_size(tl_dtype_real(layout.dtype)) != 0)
        return tl_fail_damaged(d->err, "a tensor is not aligned");
    tl_tensor *tensor;
    tl_status status = tl_tensor_over(storage, offset, &layout, &tensor, d->err);
    if (status == TL_ERR_MEMORY) return status;
    if (status != TL_OK) return tl_fail_damaged(d->err, "a tensor does not fit its storage");
    tensor->wrapped_number = wrapped_number;
    *value = tl_tensor_value(tensor);
    return TL_OK;
}

static tl_status get_item(tl_decoder *d, tl_value *item, tl_bulk *whole) {
    tl_bulk bulk = {0};
    TL_TRY(get_value(d, item, &bulk));
    return add_bulk(d, whole, bulk, TL_MAX_VALUE_PARTS);
}

static tl_status get_sequence(tl_decoder *d, bool is_list, tl_decoded_value *entry) {
    int count;
    TL_TRY(tl_get_count(d, &count));
    TL_TRY((is_list ? tl_list_new : tl_tuple_new)(count, &entry->value, d->err));
    for (int i = 0; i < count; i++) TL_TRY(get_item(d, &entry->value.list->items[i], &entry->bulk));
    return TL_OK;
}

static tl_status get_entries(tl_decoder *d, tl_dict *dict, bool by_name, tl_bulk *bulk) {
    int count;
    tl_status status = tl_get_count(d, &count);
    for (int i = 0; status == TL_OK && i < count; i++) {
        tl_value key = tl_none(), value = tl_none();
        status = get_item(d, &key, bulk);
        if (status == TL_OK && by_name && key.tag != TL_TAG_STRING)
            status = tl_fail_damaged(d->err, "a field has no name");
        if (status == TL_OK) status = get_item(d, &value, bulk);
        if (status == TL_OK) status = tl_dict_set(dict, key, value, d->err);
        tl_release(key);
        tl_release(value);
    }
    return status;
}

static tl_status get_object(tl_decoder *d, tl_tag tag, tl_decoded_value *entry) {
    tl_value class_name;
    TL_TRY(get_string(d, &class_name));
    TL_TRY(tl_object_new(tag, class_name.string, &entry->value, d->err));
    TL_TRY(get_entries(d, entry->value.object->fields, true, &entry->bulk));
    if (tag != TL_TAG_ENUM)
        return tl_blame_the_file(tl_check_quantized_object(entry->value, d->err), d->err);
    const tl_value *name = tl_object_field(entry->value.object, "name");
    if (!name || name->tag != TL_TAG_STRING || !tl_object_field(entry->value.object, "value"))
        return tl_fail_damaged(d->err, "a member of an enum lacks its name or its value");
    tl_freeze(entry->value);
    return TL_OK;
}

/* A failure may leave a value in `entry`. */
static tl_status get_shared_entry(tl_decoder *d, tl_decoded_value *entry) {
    int64_t code;
    TL_TRY(tl_get_below(d, INT64_MAX, &code));
    switch (code) {
    case TL_CODE_TENSOR: return get_tensor(d, &entry->value);
    case TL_CODE_LIST:
    case TL_CODE_TUPLE: return get_sequence(d, code == TL_CODE_LIST, entry);
    case TL_CODE_DICT:
        TL_TRY(tl_dict_new(&entry->value, d->err));
        return get_entries(d, entry->value.dict, false, &entry->bulk);
    case TL_CODE_OBJECT: return get_object(d, TL_TAG_OBJECT, entry);
    case TL_CODE_ENUM: return get_object(d, TL_TAG_ENUM, entry);
    default: return tl_fail_damaged(d->err, "a value is of an unknown kind");
    }
}

static tl_status get_shared(tl_decoder *d) {
    int count;
    TL_TRY(tl_get_array(d, &d->arena, sizeof *d->shared, (void *)&d->shared, &count));
    tl_status status = TL_OK;
    for (; status == TL_OK && d->shared_count < count; d->shared_count++)
        status = get_shared_entry(d, &d->shared[d->shared_count]);
    return status;
}

/* Such an operator runs on a payload that only a pass can make. */
static bool is_region_operator(const tl_operator *op) {
    return strncmp(op->name, "tl::", 4) == 0 && op->variadic_args && op->variadic_results;
}

static tl_status get_operator(tl_decoder *d, tl_decoded_operator *entry) {
    const char *schema;
    TL_TRY(tl_get_name(d, &schema));
    tl_status status = tl_resolve_schema(schema, &entry->callee, d->err);
    if (status == TL_OK && is_region_operator(entry->callee.op))
        return tl_fail_damaged(d->err, "it names a fused operator");
    if (status != TL_ERR_UNSUPPORTED) return status;
    entry->callee.op = NULL;
    entry->label = tl_arena_string(&d->module->arena, schema, strcspn(schema, "("));
    return entry->label ? TL_OK : tl_fail_memory(d->err);
}

static tl_status get_operators(tl_decoder *d) {
    int count;
    TL_TRY(tl_get_array(d, &d->arena, sizeof *d->operators, (void *)&d->operators, &count));
    for (; d->operator_count < count; d->operator_count++)
        TL_TRY(get_operator(d, &d->operators[d->operator_count]));
    return TL_OK;
}

static tl_status get_sources(tl_decoder *d) {
    int count;
    TL_TRY(tl_get_array(d, &d->module->arena, sizeof *d->sources, (void *)&d->sources, &count));
    for (; d->source_count < count; d->source_count++) {
        tl_source *source = &d->sources[d->source_count];
        int64_t line;
        TL_TRY(tl_get_optional_name(d, &source->file));
        TL_TRY(tl_get_below(d, INT_MAX, &line));
        TL_TRY(tl_get_optional_name(d, &source->text));
        TL_TRY(tl_get_optional_name(d, &source->scope));
        source->line = (int)line;
    }
    return TL_OK;
}

tl_status tl_get_tables(tl_decoder *d, const tl_file_source *source, const tl_header *header) {
    TL_TRY(get_strings(d));
    TL_TRY(get_storages(d, source, header));
    TL_TRY(get_types(d));
    TL_TRY(get_shared(d));
    TL_TRY(get_operators(d));
    return get_sources(d);
}
