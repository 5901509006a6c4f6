#include "frontend/description/tables.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "frontend/packed_state.h"

static bool is_sequence(tl_value value) {
    return (value.tag == TL_TAG_TUPLE || value.tag == TL_TAG_LIST) && value.list->count <= INT_MAX;
}

tl_status tl_read_position(tl_tables *tables, tl_value field, int64_t count, int64_t *position) {
    if (field.tag != TL_TAG_INT || field.i < 0 || field.i >= count)
        return tl_malformed(tables, "reference");
    *position = field.i;
    return TL_OK;
}

static tl_status read_value(tl_tables *tables, tl_value field, tl_value *out);

tl_status tl_read_field(tl_tables *tables, tl_value field, char letter, void *target) {
    int64_t position;
    if (letter == 'i' && field.tag == TL_TAG_INT) {
        *(int64_t *)target = field.i;
    } else if (letter == 'b' && field.tag == TL_TAG_BOOL) {
        *(bool *)target = field.i;
    } else if (letter == 'l' && is_sequence(field)) {
        *(const tl_list **)target = field.list;
    } else if (letter == '*') {
        *(tl_value *)target = field;
    } else if (letter == 'k' && field.tag == TL_TAG_STRING) {
        *(const char **)target = field.string->bytes;
    } else if (letter == 's' && field.tag == TL_TAG_STRING) {
        const tl_string *string = field.string;
        char *copy = tl_arena_string(&tables->script->arena, string->bytes, (size_t)string->length);
        if (!copy) return tl_fail_memory(tables->err);
        *(const char **)target = copy;
    } else if (letter == 't') {
        TL_TRY(tl_read_position(tables, field, tables->type_count, &position));
        *(const tl_type **)target = tables->types[position];
    } else if (letter == 'v') {
        return read_value(tables, field, target);
    } else {
        return tl_malformed(tables, "field");
    }
    return TL_OK;
}

tl_status tl_read_row(tl_tables *tables, tl_value row, const char *fields, ...) {
    if (!is_sequence(row)) return tl_malformed(tables, "row");
    va_list targets;
    va_start(targets, fields);
    tl_status status = TL_OK;
    int64_t at = 0;
    for (; status == TL_OK && *fields && *fields != '.' && at < row.list->count; fields++) {
        tl_value field = row.list->items[at++];
        void *target = va_arg(targets, void *);
        bool optional = *fields == '?';
        fields += optional;
        if (!optional || !tl_is_none(field)) status = tl_read_field(tables, field, *fields, target);
    }
    va_end(targets);
    if (status != TL_OK || *fields == '.') return status;
    return *fields || at < row.list->count ? tl_malformed(tables, "row") : TL_OK;
}

/* Types. */

static bool takes_items(int64_t kind, int64_t count) {
    if (kind == TL_TYPE_TUPLE || kind == TL_TYPE_UNION) return true;
    return count == (kind == TL_TYPE_LIST ? 1 : kind == TL_TYPE_DICT ? 2 : 0);
}

static tl_status convert_type(tl_tables *tables, tl_value row, const tl_type **out) {
    int64_t kind;
    const tl_list *items, *fields;
    const char *name = NULL;
    TL_TRY(tl_read_row(tables, row, "il?sl", &kind, &items, &name, &fields));
    if (kind < 0 || kind >= TL_TYPE_KIND_COUNT || !takes_items(kind, items->count) ||
        (fields->count && fields->count != items->count))
        return tl_malformed(tables, "type");
    if (kind <= TL_TYPE_TENSOR) {
        *out = tl_simple_type((tl_type_kind)kind);
        return TL_OK;
    }
    tl_arena *arena = &tables->script->arena;
    const tl_type **types = TL_ARENA_NEW(&tables->scratch, const tl_type *, (size_t)items->count);
    const char **names = TL_ARENA_NEW(arena, const char *, (size_t)fields->count);
    if (!types || !names) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < items->count; i++)
        TL_TRY(tl_read_field(tables, items->items[i], 't', (void *)&types[i]));
    for (int64_t i = 0; i < fields->count; i++)
        TL_TRY(tl_read_field(tables, fields->items[i], 's', (void *)&names[i]));
    tl_type *type = tl_type_new(arena, (tl_type_kind)kind, types, (int)items->count);
    if (!type) return tl_fail_memory(tables->err);
    type->name = name;
    type->field_names = fields->count ? names : NULL;
    *out = type;
    return TL_OK;
}

/* Values. These store what they make in `out` at once, so it is released if they fail later. */

static tl_status convert_tensor(tl_tables *tables, tl_value row, tl_value *out) {
    const char *kind;
    tl_value bytes;
    int64_t offset, dtype;
    const tl_list *sizes, *strides;
    TL_TRY(tl_read_row(tables, row, "kviill", &kind, &bytes, &offset, &dtype, &sizes, &strides));
    if (sizes->count > TL_MAX_RANK)
        return tl_refused_value_new("a tensor of more than 16 dims", "use fewer", out, tables->err);
    if (!tl_is_tensor(bytes) || !tl_dtype_exists(dtype) || strides->count != sizes->count ||
        !tl_checked_mul(offset, tl_dtype_size((tl_dtype)dtype), &offset))
        return tl_malformed(tables, "tensor");
    tl_layout layout = {.dtype = (tl_dtype)dtype, .rank = (int32_t)sizes->count};
    for (int d = 0; d < layout.rank; d++) {
        TL_TRY(tl_read_field(tables, sizes->items[d], 'i', &layout.sizes[d]));
        TL_TRY(tl_read_field(tables, strides->items[d], 'i', &layout.strides[d]));
    }
    tl_storage *storage = bytes.tensor->storage;
    int64_t start = tl_storage_offset(bytes.tensor);
    if (start % tl_dtype_size(layout.dtype))
        return tl_refused_value_new("a tensor that overlaps part of another's element", NULL, out,
                                    tables->err);
    if (!tl_checked_add(offset, start, &offset)) return tl_malformed(tables, "tensor");
    /* PyTorch lets an empty tensor start beyond its storage. */
    if (tl_numel(&layout) == 0 && offset > storage->bytes) offset = 0;
    tl_tensor *tensor;
    tl_status status = tl_tensor_over(storage, offset, &layout, &tensor, tables->err);
    if (status != TL_OK) return status == TL_ERR_MEMORY ? status : tl_malformed(tables, "tensor");
    *out = tl_tensor_value(tensor);
    return TL_OK;
}

static tl_status fill_sequence(tl_tables *tables, const tl_list *items, tl_list *sequence) {
    for (int64_t i = 0; i < items->count; i++) {
        tl_value item;
        TL_TRY(tl_read_field(tables, items->items[i], 'v', &item));
        sequence->items[i] = tl_retain(item);
    }
    return TL_OK;
}

static tl_status fill_dict(tl_tables *tables, const tl_list *entries, tl_dict *dict) {
    for (int64_t i = 0; i < entries->count; i++) {
        tl_value key, value;
        TL_TRY(tl_read_row(tables, entries->items[i], "vv", &key, &value));
        TL_TRY(tl_dict_set(dict, key, value, tables->err));
    }
    return TL_OK;
}

static tl_status convert_object(tl_tables *tables, tl_value row, tl_tag tag, tl_value *out) {
    const char *kind;
    const tl_list *fields;
    tl_value class_name;
    TL_TRY(tl_read_row(tables, row, "kl*", &kind, &fields, &class_name));
    if (class_name.tag != TL_TAG_STRING) return tl_malformed(tables, "object");
    TL_TRY(tl_object_new(tag, class_name.string, out, tables->err));
    return fill_dict(tables, fields, out->object->fields);
}

/* The parts are the integers and what tl_rebuild_quantized takes. */
static tl_status convert_quantized(tl_tables *tables, tl_value row, tl_value *out) {
    const char *kind;
    tl_value parts;
    TL_TRY(tl_read_row(tables, row, "kv", &kind, &parts));
    if (!is_sequence(parts) || !parts.list->count || !tl_is_tensor(parts.list->items[0]))
        return tl_malformed(tables, "quantised tensor");
    return tl_rebuild_quantized(parts.list->items[0].tensor, parts.list->items + 1,
                                parts.list->count - 1, out, tables->err);
}

static tl_status convert_packed(tl_tables *tables, tl_value row, tl_value *out) {
    const char *kind;
    tl_value state, class_name;
    TL_TRY(tl_read_row(tables, row, "kv*", &kind, &state, &class_name));
    if (class_name.tag != TL_TAG_STRING || !tl_is_packed_class(class_name.string->bytes))
        return tl_malformed(tables, "packed layer");
    TL_TRY(tl_object_new(TL_TAG_OBJECT, class_name.string, out, tables->err));
    return tl_set_packed_state(*out, state, tables->err);
}

static tl_status convert_value(tl_tables *tables, tl_value row, tl_value *out) {
    const char *kind, *name;
    const tl_list *items;
    tl_value plain;
    TL_TRY(tl_read_row(tables, row, "k*.", &kind, &plain));
    if (!strcmp(kind, "shared")) {
        int64_t position;
        TL_TRY(tl_read_position(tables, plain, tables->value_count, &position));
        *out = tl_retain(tables->values[position]);
        return TL_OK;
    }
    if (!strcmp(kind, "tensor")) return convert_tensor(tables, row, out);
    if (!strcmp(kind, "object")) return convert_object(tables, row, TL_TAG_OBJECT, out);
    if (!strcmp(kind, "quantized")) return convert_quantized(tables, row, out);
    if (!strcmp(kind, "packed")) return convert_packed(tables, row, out);
    if (!strcmp(kind, "enum")) return convert_object(tables, row, TL_TAG_ENUM, out);
    if (!strcmp(kind, "device")) {
        TL_TRY(tl_read_field(tables, plain, 'k', (void *)&name));
        return tl_device_new(name, out, tables->err);
    }
    if (!strcmp(kind, "refused")) {
        const char *advice = NULL;
        TL_TRY(tl_read_row(tables, row, "kk?k", &kind, &name, &advice));
        return tl_refused_value_new(name, advice, out, tables->err);
    }
    TL_TRY(tl_read_field(tables, plain, 'l', (void *)&items));
    if (!strcmp(kind, "dict")) {
        TL_TRY(tl_dict_new(out, tables->err));
        return fill_dict(tables, items, out->dict);
    }
    if (!strcmp(kind, "list")) TL_TRY(tl_list_new(items->count, out, tables->err));
    else if (!strcmp(kind, "tuple")) TL_TRY(tl_tuple_new(items->count, out, tables->err));
    else return tl_malformed(tables, "value");
    return fill_sequence(tables, items, out->list);
}

static tl_status read_value(tl_tables *tables, tl_value field, tl_value *out) {
    *out = field;
    if (!is_sequence(field)) return TL_OK;
    *out = tl_none();
    tl_status status = convert_value(tables, field, out);
    if (status == TL_OK) return tl_list_append(tables->made.list, *out, tables->err);
    tl_release(*out);
    return status;
}

tl_status tl_convert_tables(tl_tables *tables, const tl_list *types, const tl_list *values,
                            const tl_list *sources) {
    tables->types = TL_ARENA_NEW(&tables->scratch, const tl_type *, (size_t)types->count);
    tables->values = TL_ARENA_NEW(&tables->scratch, tl_value, (size_t)values->count);
    tables->sources = TL_ARENA_NEW(&tables->script->arena, tl_source, (size_t)sources->count);
    if (!tables->types || !tables->values || !tables->sources) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < types->count; tables->type_count = ++i)
        TL_TRY(convert_type(tables, types->items[i], &tables->types[i]));
    TL_TRY(tl_list_new(0, &tables->made, tables->err));
    for (int64_t i = 0; i < values->count; tables->value_count = ++i)
        TL_TRY(read_value(tables, values->items[i], &tables->values[i]));
    for (int64_t i = 0; i < sources->count; tables->source_count = ++i)
        TL_TRY(tl_convert_source(tables, sources->items[i], &tables->sources[i]));
    return TL_OK;
}

void tl_tables_release(tl_tables *tables) {
    tl_release(tables->made);
    tl_arena_release(&tables->scratch);
}
