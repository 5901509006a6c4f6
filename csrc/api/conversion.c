#include "api/conversion.h"

#include <string.h>

#include "frontend/link/link.h"
#include "values/quantized.h"
#include "values/scalar.h"
#include "values/walk.h"
#include "vm/attributes.h"

static tl_status convert_sequence(const tl_module *module, tl_value value, const tl_type *type,
                                  tl_value *out, tl_error *err) {
    if (value.tag != TL_TAG_LIST && value.tag != TL_TAG_TUPLE) return TL_DECLINED;
    bool is_list = type->kind == TL_TYPE_LIST;
    int64_t count = value.list->count;
    if (!is_list && count != type->count) return TL_DECLINED;
    TL_TRY((is_list ? tl_list_new : tl_tuple_new)(count, out, err));
    for (int64_t i = 0; i < count; i++)
        TL_TRY(tl_convert_value(module, value.list->items[i], type->items[is_list ? 0 : i],
                                &out->list->items[i], err));
    return TL_OK;
}

static tl_status convert_entry(const tl_module *module, const tl_dict_entry *entry,
                               const tl_type *key_type, const tl_type *value_type, tl_dict *into,
                               tl_error *err) {
    tl_value key = tl_none(), value = tl_none();
    tl_status status = tl_convert_value(module, entry->key, key_type, &key, err);
    if (status == TL_OK) status = tl_convert_value(module, entry->value, value_type, &value, err);
    if (status == TL_OK) status = tl_dict_set(into, key, value, err);
    tl_release(key);
    tl_release(value);
    return status;
}

static tl_status convert_dict(const tl_module *module, const tl_dict *dict, const tl_type *type,
                              tl_value *out, tl_error *err) {
    TL_TRY(tl_dict_new(out, err));
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(dict, &at));)
        TL_TRY(convert_entry(module, entry, type->items[0], type->items[1], out->dict, err));
    return TL_OK;
}

static tl_status convert_fields(const tl_module *module, const tl_dict *fields, tl_tag tag,
                                const char *class_name, tl_value *out, tl_error *err) {
    tl_value name;
    TL_TRY(tl_string_new(class_name, (int64_t)strlen(class_name), &name, err));
    tl_status status = tl_object_new(tag, name.string, out, err);
    tl_release(name);
    TL_TRY(status);
    const tl_dict_entry *field;
    for (int64_t at = 0; (field = tl_dict_next(fields, &at));) {
        if (field->key.tag != TL_TAG_STRING) return TL_DECLINED;
        const tl_type *type = tl_field_type(module, out->object, field->key.string);
        TL_TRY(convert_entry(module, field, tl_simple_type(TL_TYPE_STRING),
                             type ? type : tl_simple_type(TL_TYPE_ANY), out->object->fields, err));
    }
    status = tl_check_quantized_object(*out, err);
    return status == TL_OK || status == TL_ERR_MEMORY ? status : TL_DECLINED;
}

static const tl_value *item_named(const tl_dict *dict, const char *name) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(dict, &at));)
        if (entry->key.tag == TL_TAG_STRING && tl_string_is(entry->key.string, name))
            return &entry->value;
    return NULL;
}

/* The module knows the members of the enums in its signatures. Another is given whole. */
static tl_status convert_enum(const tl_module *module, tl_value value, const char *class_name,
                              tl_value *out, tl_error *err) {
    bool is_whole = value.tag == TL_TAG_DICT;
    const tl_value *name = is_whole ? item_named(value.dict, "name") : &value, *member;
    if (!name || name->tag != TL_TAG_STRING) return TL_DECLINED;
    bool is_known = false;
    for (int64_t at = 0; (member = tl_next_item(module->enum_members, &at));) {
        if (!tl_string_is(member->object->class_name, class_name)) continue;
        is_known = true;
        if (!tl_strings_equal(tl_object_field(member->object, "name")->string, name->string))
            continue;
        *out = tl_retain(*member);
        return TL_OK;
    }
    if (is_known || !is_whole || !item_named(value.dict, "value")) return TL_DECLINED;
    return convert_fields(module, value.dict, TL_TAG_ENUM, class_name, out, err);
}

static tl_status convert_to_any_member(const tl_module *module, tl_value value, const tl_type *type,
                                       tl_value *out, tl_error *err) {
    tl_status status = TL_DECLINED;
    /* A bool comes last, since it would keep the least of a number. */
    for (int bools = 0; bools < 2; bools++)
        for (int i = 0; status == TL_DECLINED && i < type->count; i++) {
            if ((type->items[i]->kind == TL_TYPE_BOOL) != bools) continue;
            tl_release(*out);
            *out = tl_none();
            status = tl_convert_value(module, value, type->items[i], out, err);
        }
    return status;
}

static tl_status convert_number(tl_value number, tl_type_kind kind, tl_value *out, tl_error *err) {
    if (kind == TL_TYPE_COMPLEX) return tl_complex_new(tl_number_as_float(number), 0, out, err);
    if (number.tag != TL_TAG_BOOL && number.tag != TL_TAG_INT) return TL_DECLINED;
    *out = kind == TL_TYPE_FLOAT ? tl_float((double)number.i)
           : kind == TL_TYPE_INT ? tl_int(number.i)
                                 : tl_bool(number.i != 0);
    return TL_OK;
}

tl_status tl_convert_value(const tl_module *module, tl_value value, const tl_type *type,
                           tl_value *out, tl_error *err) {
    if (TL_LIKELY(tl_value_has_type(value, type))) {
        *out = tl_retain(value);
        return TL_OK;
    }
    bool is_dict = value.tag == TL_TAG_DICT;
    switch (type->kind) {
    case TL_TYPE_BOOL:
    case TL_TYPE_INT:
    case TL_TYPE_FLOAT:
    case TL_TYPE_COMPLEX:
        return tl_is_number(value) ? convert_number(value, type->kind, out, err) : TL_DECLINED;
    case TL_TYPE_DEVICE:
        return value.tag == TL_TAG_STRING ? tl_device_new(value.string->bytes, out, err)
                                          : TL_DECLINED;
    case TL_TYPE_LIST:
    case TL_TYPE_TUPLE: return convert_sequence(module, value, type, out, err);
    case TL_TYPE_DICT:
        return is_dict ? convert_dict(module, value.dict, type, out, err) : TL_DECLINED;
    case TL_TYPE_UNION: return convert_to_any_member(module, value, type, out, err);
    case TL_TYPE_TENSOR:
        if (!is_dict) return TL_DECLINED;
        return convert_fields(module, value.dict, TL_TAG_OBJECT, TL_QUANTIZED_CLASS, out, err);
    case TL_TYPE_OBJECT:
        if (!is_dict || !type->name) return TL_DECLINED;
        return convert_fields(module, value.dict, TL_TAG_OBJECT, type->name, out, err);
    case TL_TYPE_ENUM:
        return type->name ? convert_enum(module, value, type->name, out, err) : TL_DECLINED;
    default: return TL_DECLINED;
    }
}

tl_status tl_fail_needing(const tl_type *type, tl_error *err) {
    tl_text text = {0};
    tl_print_type(&text, type);
    tl_error_append(err, " as %s", tl_text_string(&text));
    tl_text_release(&text);
    return TL_ERR_ARGUMENT;
}

/* One number stands for a whole BroadcastingList. */
static tl_status convert_argument(const tl_module *module, tl_value value,
                                  const tl_argument *argument, tl_value *out, tl_error *err) {
    if (argument->broadcast_length == 0 || !tl_is_number(value))
        return tl_convert_value(module, value, argument->type, out, err);
    tl_value copies;
    TL_TRY(tl_list_new(argument->broadcast_length, &copies, err));
    for (int i = 0; i < argument->broadcast_length; i++) copies.list->items[i] = tl_retain(value);
    tl_status status = tl_convert_value(module, copies, argument->type, out, err);
    tl_release(copies);
    return status;
}

static tl_status bind_method(const tl_module *module, const tl_method *method, const tl_list *given,
                             tl_value *arguments, tl_error *err) {
    if (given->count > method->argument_count)
        return tl_fail(err, TL_ERR_ARGUMENT, "%s() takes at most %d arguments, but got %lld",
                       method->name, method->argument_count, (long long)given->count);
    TL_TRY(tl_list_new(method->argument_count, arguments, err));
    for (int i = 0; i < method->argument_count; i++) {
        const tl_argument *argument = &method->arguments[i];
        tl_value *out = &arguments->list->items[i];
        tl_status status = argument->has_default ? TL_OK : TL_DECLINED;
        if (i < given->count)
            status = convert_argument(module, given->items[i], argument, out, err);
        else if (argument->has_default) *out = tl_retain(argument->default_value);
        if (status == TL_DECLINED) {
            tl_error_set(err, "%s() needs the argument '%s'", method->name, argument->name);
            return tl_fail_needing(argument->type, err);
        }
        TL_TRY(status);
    }
    return TL_OK;
}

static bool has_method(const tl_module *module, const char *name) {
    for (int i = 0; i < module->method_count; i++)
        if (strcmp(module->methods[i].name, name) == 0) return true;
    return false;
}

tl_status tl_bind_call(const tl_module *module, const char *name, const tl_list *given, int *method,
                       tl_value *arguments, tl_error *err) {
    if (!name) name = has_method(module, "__call__") ? "__call__" : "forward";
    bool is_exact = has_method(module, name);
    tl_status status = TL_DECLINED;
    for (*method = 0; *method < module->method_count; ++*method) {
        const tl_method *each = &module->methods[*method];
        if (is_exact ? strcmp(each->name, name) != 0 : !tl_method_answers_to(each->name, name))
            continue;
        tl_release(*arguments);
        *arguments = tl_none();
        status = bind_method(module, each, given, arguments, err);
        if (status != TL_ERR_ARGUMENT) return status;
    }
    if (status != TL_DECLINED) return status;
    tl_error_set(err, "no method is named '%s'; this module has:", name);
    for (int i = 0; i < module->method_count; i++)
        tl_error_append(err, " %s", module->methods[i].name);
    return TL_ERR_ARGUMENT;
}
