/* Values that are known while the code is read: literals, enums' members and CONSTANTS. */
#include <stdlib.h>

#include "base/os/numbers.h"
#include "frontend/script/definitions.h"
#include "frontend/script/types.h"

/* The types of values. */

static const tl_type *type_of_sequence(tl_reader *reader, tl_value sequence) {
    const tl_list *list = sequence.list;
    if (sequence.tag == TL_TAG_LIST) {
        const tl_type *item = tl_unknown_type;
        for (int64_t i = 0; i < list->count; i++)
            item = tl_join_types(reader, item, tl_type_of_value(reader, list->items[i]));
        return tl_list_type(reader, item);
    }
    int count = (int)TL_MIN(list->count, TL_MAX_TYPE_PARTS + 1);
    const tl_type **items = TL_READER_NEW(reader, const tl_type *, count);
    for (int i = 0; items && i < count; i++) items[i] = tl_type_of_value(reader, list->items[i]);
    return tl_container_type(reader, TL_TYPE_TUPLE, items, count);
}

static const tl_type *type_of_dict(tl_reader *reader, const tl_dict *dict) {
    const tl_type *items[] = {tl_unknown_type, tl_unknown_type};
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(dict, &at));) {
        items[0] = tl_join_types(reader, items[0], tl_type_of_value(reader, entry->key));
        items[1] = tl_join_types(reader, items[1], tl_type_of_value(reader, entry->value));
    }
    return tl_container_type(reader, TL_TYPE_DICT, items, 2);
}

const tl_type *tl_type_of_value(tl_reader *reader, tl_value value) {
    if (!tl_reading(reader)) return tl_unknown_type;
    if (tl_is_refused_value(value)) return tl_simple_type(TL_TYPE_TENSOR);
    switch (value.tag) {
    case TL_TAG_LIST:
    case TL_TAG_TUPLE: return type_of_sequence(reader, value);
    case TL_TAG_DICT: return type_of_dict(reader, value.dict);
    case TL_TAG_OBJECT:
    case TL_TAG_ENUM: {
        const tl_definition *class = tl_find_definition(reader, value.object->class_name->bytes);
        return class && class->type ? class->type : tl_unknown_type;
    }
    default: return tl_type_of_constant(value, tl_unknown_type);
    }
}

/* Named constants. */

static const tl_value *find_stored_constant(tl_reader *reader, const char *digits,
                                            const tl_type **type) {
    char *end;
    unsigned long long index = strtoull(digits, &end, 10);
    if (!reader->constant_types || end == digits || *end ||
        index >= (unsigned long long)reader->constants.list->count)
        return NULL;
    const tl_value *constant = &reader->constants.list->items[index];
    if (!reader->constant_types[index])
        reader->constant_types[index] = tl_type_of_value(reader, *constant);
    *type = reader->constant_types[index];
    return constant;
}

const tl_value *tl_find_named_constant(tl_reader *reader, const char *path, const tl_type **type) {
    const char *digits = tl_after_prefix(path, "CONSTANTS.c"), *dot = strrchr(path, '.');
    if (digits) return find_stored_constant(reader, digits, type);
    if (!dot) return NULL;
    char class_name[TL_MAX_PATH_LENGTH];
    tl_format(class_name, sizeof class_name, "%.*s", (int)(dot - path), path);
    tl_definition *class = tl_find_definition(reader, class_name);
    if (!class || !class->class || class->class->kind != TL_CLASS_ENUM) return NULL;
    *type = class->type;
    return tl_find_class_constant(reader, class, dot + 1);
}

/* Literals. Each of these leaves in `out` what the caller must release, also when it fails. */

static tl_status evaluate_sequence(tl_reader *reader, const tl_syntax *literal, tl_value *out) {
    tl_error *err = reader->builder.err;
    TL_TRY(literal->kind == TL_SYNTAX_LIST ? tl_list_new(literal->count, out, err)
                                           : tl_tuple_new(literal->count, out, err));
    int i = 0;
    TL_EACH_SYNTAX(item, literal->items) out->list->items[i++] = tl_evaluate_literal(reader, item);
    return TL_OK;
}

static tl_status evaluate_dict(tl_reader *reader, const tl_syntax *literal, tl_value *out) {
    tl_status status = tl_dict_new(out, reader->builder.err);
    for (const tl_syntax *item = literal->items; item && status == TL_OK; item = item->next->next) {
        tl_value key = tl_evaluate_literal(reader, item);
        tl_value value = tl_evaluate_literal(reader, item->next);
        if (tl_reading(reader)) status = tl_dict_set(out->dict, key, value, reader->builder.err);
        tl_release(key);
        tl_release(value);
    }
    return status;
}

static tl_status evaluate_call(tl_reader *reader, const tl_syntax *call, const char *callee,
                               tl_value *out) {
    if (!strcmp(callee, "annotate") && call->count == 2) {
        *out = tl_evaluate_literal(reader, call->items->next);
        return TL_OK;
    }
    if (!strcmp(callee, "torch.device") && call->count == 1 &&
        call->items->kind == TL_SYNTAX_STRING)
        return tl_device_new(call->items->string.bytes, out, reader->builder.err);
    const tl_definition *tuple = tl_find_definition(reader, callee);
    if (tuple && tuple->kind == TL_DEFINES_TUPLE) return evaluate_sequence(reader, call, out);
    tl_reject(reader, call->at, "a call of %s is not a constant", callee);
    return TL_OK;
}

static tl_status evaluate(tl_reader *reader, const tl_syntax *literal, tl_value *out) {
    tl_error *err = reader->builder.err;
    switch (literal->kind) {
    case TL_SYNTAX_PLAIN: *out = literal->plain; return TL_OK;
    case TL_SYNTAX_COMPLEX: return tl_complex_new(literal->parts[0], literal->parts[1], out, err);
    case TL_SYNTAX_STRING:
        return tl_string_new(literal->string.bytes, (int64_t)literal->string.length, out, err);
    case TL_SYNTAX_TUPLE:
    case TL_SYNTAX_LIST: return evaluate_sequence(reader, literal, out);
    case TL_SYNTAX_DICT: return evaluate_dict(reader, literal, out);
    default: break;
    }
    char path[TL_MAX_PATH_LENGTH];
    if (literal->kind == TL_SYNTAX_CALL && tl_spell_path(literal->subject, path))
        return evaluate_call(reader, literal, path, out);
    const tl_type *type;
    const tl_value *named =
        tl_spell_path(literal, path) ? tl_find_named_constant(reader, path, &type) : NULL;
    if (named) *out = tl_retain(*named);
    else tl_reject(reader, literal->at, "expected a constant");
    return TL_OK;
}

tl_value tl_evaluate_literal(tl_reader *reader, const tl_syntax *literal) {
    tl_value value = tl_none();
    if (tl_descend(reader, literal->at))
        tl_builder_note(&reader->builder, evaluate(reader, literal, &value));
    reader->depth--;
    return value;
}
