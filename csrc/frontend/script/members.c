/* The bodies of classes: fields, constants, the members of enums, methods and hooks. */
#include "base/os/numbers.h"
#include "frontend/script/compiler.h"
#include "values/quantized.h"

static tl_value new_string(tl_reader *reader, const char *text) {
    tl_value string = tl_none();
    if (tl_reading(reader))
        tl_builder_note(&reader->builder,
                        tl_string_new(text, (int64_t)strlen(text), &string, reader->builder.err));
    return string;
}

/* Takes `value`. */
static void set_entry(tl_reader *reader, tl_dict *dict, const char *name, tl_value value) {
    tl_value key = new_string(reader, name);
    if (tl_reading(reader))
        tl_builder_note(&reader->builder, tl_dict_set(dict, key, value, reader->builder.err));
    tl_release(key);
    tl_release(value);
}

/* Enums. Their values are all ints, all floats or all strings. */

static const void *key_of_value(const tl_value *value, size_t *length) {
    *length = value->tag == TL_TAG_STRING ? (size_t)value->string->length : sizeof value->i;
    return value->tag == TL_TAG_STRING ? (const void *)value->string->bytes : &value->i;
}

static void add_enum_member(tl_reader *reader, tl_definition *class, const tl_syntax *assignment) {
    const char *name = assignment->items->name->text;
    tl_value value = tl_evaluate_literal(reader, assignment->subject);
    const tl_type *type = tl_type_of_constant(value, tl_unknown_type);
    if (!class->value_type) class->value_type = type;
    if (type != class->value_type ||
        (value.tag != TL_TAG_INT && value.tag != TL_TAG_FLOAT && value.tag != TL_TAG_STRING))
        tl_reject(reader, assignment->at, "an enum's values must be all int, float or str");
    size_t length;
    const void *key = key_of_value(&value, &length);
    void **slot = tl_reader_slot(reader, &class->members_by_value, key, length);
    if (slot && !*slot) *slot = assignment->items->name;
    tl_value class_name = new_string(reader, class->name), member = tl_none();
    if (tl_reading(reader) &&
        tl_builder_note(&reader->builder, tl_object_new(TL_TAG_ENUM, class_name.string, &member,
                                                        reader->builder.err))) {
        set_entry(reader, member.object->fields, "name", new_string(reader, name));
        set_entry(reader, member.object->fields, "value", tl_retain(value));
        set_entry(reader, class->class->constants.dict, name, member);
    }
    tl_release(class_name);
    tl_release(value);
}

const tl_value *tl_find_enum_member(tl_reader *reader, tl_definition *class, tl_value value) {
    if (!tl_read_members(reader, class) || !class->value_type ||
        tl_type_of_constant(value, NULL) != class->value_type)
        return NULL;
    size_t length;
    const void *key = key_of_value(&value, &length);
    const tl_name *name = tl_map_find(&class->members_by_value, key, length);
    return name ? tl_find_class_constant(reader, class, name->text) : NULL;
}

/* Fields and constants. */

/* Up to PyTorch 1.5, a quantised layer declared its packed parameters as a tensor. */
static const tl_type *true_type(tl_reader *reader, const char *class_name, const tl_field *field) {
    if (field->type->kind != TL_TYPE_TENSOR || strcmp(field->name, "_packed_params") != 0 ||
        !tl_after_prefix(class_name, "__torch__.torch.") || !strstr(class_name, ".quantized."))
        return field->type;
    const char *own_name = strrchr(class_name, '.');
    const tl_definition *packed =
        tl_find_definition(reader, !strstr(own_name, "Conv") ? TL_PACKED_LINEAR
                                   : strstr(own_name, "3d")  ? TL_PACKED_CONV3D
                                                             : TL_PACKED_CONV2D);
    return packed ? packed->type : field->type;
}

void tl_add_field(tl_reader *reader, tl_definition *class, const char *name, const tl_type *type) {
    tl_field *field = &class->class->fields[class->class->field_count];
    *field = (tl_field){name, type};
    void **slot = name ? tl_reader_slot(reader, &class->fields, name, strlen(name)) : NULL;
    if (!slot) return;
    field->type = true_type(reader, class->name, field);
    *slot = field;
    class->class->field_count++;
}

/* The lists `__parameters__`, `__buffers__` and `__annotations__` say nothing that we need. */
static void read_assignment(tl_reader *reader, tl_definition *class, const tl_syntax *assignment) {
    const tl_syntax *target = assignment->items, *value = assignment->subject;
    if (target->kind == TL_SYNTAX_SUBSCRIPT && tl_is_name(target->subject, "__annotations__") &&
        target->count == 1 && target->items->kind == TL_SYNTAX_STRING && value) {
        const tl_syntax *name = target->items;
        tl_add_field(reader, class, tl_keep_text(reader, name->string.bytes, name->string.length),
                     tl_annotated_type(reader, value));
    } else if (target->kind != TL_SYNTAX_NAME) {
        tl_reject(reader, target->at, "expected the name of a field");
    } else if (!value) {
        tl_add_field(reader, class, tl_keep_name(reader, target->name),
                     tl_annotated_type(reader, assignment->other));
    } else if (class->class->kind == TL_CLASS_ENUM) {
        add_enum_member(reader, class, assignment);
    } else if (assignment->other) {
        set_entry(reader, class->class->constants.dict, target->name->text,
                  tl_evaluate_literal(reader, value));
    }
}

/* Methods. */

static tl_definition *method_of(const tl_definition *class, const tl_syntax *def) {
    return tl_map_find_name(&class->methods, def->name->text);
}

static void detach(tl_reader *reader, tl_definition *method) {
    const char *class_name = method->owner->name, *plain = method->syntax->name->text;
    if (method->is_detached) return;
    size_t size = strlen(class_name) + strlen(plain) + 2;
    char *name = TL_READER_NEW(reader, char, size);
    if (name) tl_format(name, size, "%s.%s", class_name, plain);
    method->name = name;
    method->is_detached = true;
}

static void add_method(tl_reader *reader, tl_definition *class, const tl_syntax *def) {
    tl_definition *method = TL_READER_NEW(reader, tl_definition, 1);
    void **slot = tl_reader_slot(reader, &class->methods, def->name->text, strlen(def->name->text));
    if (!slot) return;
    *method =
        (tl_definition){TL_DEFINES_FUNCTION, def->name->text, class->file, def, .owner = class};
    *slot = method;
    if (tl_name_is(def->name, "__getstate__") || tl_name_is(def->name, "__setstate__"))
        detach(reader, method);
}

/* The hooks that a list such as `__forward_hooks__` names, in its order. */
static void read_hooks(tl_reader *reader, tl_definition *class, const char *list_name,
                       tl_hooks *declared) {
    const tl_syntax *list = NULL;
    TL_EACH_SYNTAX(member, class->syntax->items)
    if (member->kind == TL_SYNTAX_ASSIGN && tl_is_name(member->items, list_name))
        list = member->subject;
    if (!list || list->kind != TL_SYNTAX_LIST) return;
    tl_arena *arena = &reader->builder.script->arena;
    if (declared)
        declared->functions = tl_built(
            &reader->builder, TL_ARENA_NEW(arena, const tl_function *, (size_t)list->count));
    TL_EACH_SYNTAX(item, list->items) {
        tl_definition *hook = item->kind == TL_SYNTAX_STRING
                                  ? tl_map_find_name(&class->methods, item->string.bytes)
                                  : NULL;
        if (!hook) tl_reject(reader, item->at, "a hook is not defined");
        if (!hook || !tl_reading(reader)) return;
        detach(reader, hook);
        if (declared && tl_declare_function(reader, hook))
            declared->functions[declared->count++] = hook->function;
    }
}

static const char hooks_before[] = "__forward_pre_hooks__", hooks_after[] = "__forward_hooks__";

/* A call through an interface may reach the method of that name in any class, and a sort may reach
 * any __lt__. */
static void offer_to_interfaces(tl_reader *reader, tl_definition *method) {
    tl_name *name = method->syntax->name;
    method->next_of_name = name->methods;
    name->methods = method;
    name->is_dispatched |=
        method->owner->class->kind == TL_CLASS_INTERFACE || tl_name_is(name, "__lt__");
    while (name->is_dispatched && name->methods) {
        tl_definition *waiting = name->methods;
        name->methods = waiting->next_of_name;
        tl_declare_function(reader, waiting);
    }
}

static void reserve_fields(tl_reader *reader, tl_definition *class, size_t count) {
    class->class->fields =
        tl_built(&reader->builder, TL_ARENA_NEW(&reader->builder.script->arena, tl_field, count));
}

/* Early releases of PyTorch declare the fields of modules only. */
static void find_undeclared_fields(tl_reader *reader, tl_definition *class) {
    tl_definition *initializer = tl_map_find_name(&class->methods, "__init__");
    if (class->class->kind != TL_CLASS_PLAIN || class->class->field_count || !initializer) return;
    size_t count = 0;
    TL_EACH_SYNTAX(statement, initializer->syntax->items)
    count += statement->kind == TL_SYNTAX_ASSIGN && statement->items->kind == TL_SYNTAX_ATTRIBUTE;
    if (count == 0) return;
    reserve_fields(reader, class, count);
    tl_infer_fields(reader, initializer);
}

bool tl_read_members(tl_reader *reader, tl_definition *class) {
    if (class->kind != TL_DEFINES_CLASS || class->has_members || !tl_reading(reader))
        return tl_reading(reader);
    class->has_members = true;
    size_t count = 0;
    TL_EACH_SYNTAX(member, class->syntax->items) count += member->kind == TL_SYNTAX_ASSIGN;
    reserve_fields(reader, class, count);
    TL_EACH_SYNTAX(member, class->syntax->items) {
        if (!tl_reading(reader)) return false;
        if (member->kind == TL_SYNTAX_DEF) add_method(reader, class, member);
        else if (member->kind == TL_SYNTAX_ASSIGN) read_assignment(reader, class, member);
        else tl_reject(reader, member->at, "expected a field or a method");
    }
    read_hooks(reader, class, hooks_before, NULL);
    read_hooks(reader, class, hooks_after, NULL);
    TL_EACH_SYNTAX(member, class->syntax->items) {
        tl_definition *method = member->kind == TL_SYNTAX_DEF ? method_of(class, member) : NULL;
        if (method && method->syntax == member && !method->is_detached)
            offer_to_interfaces(reader, method);
    }
    find_undeclared_fields(reader, class);
    return tl_reading(reader);
}

const tl_field *tl_find_field(tl_reader *reader, tl_definition *class, const char *name) {
    return tl_read_members(reader, class) ? tl_map_find_name(&class->fields, name) : NULL;
}

tl_definition *tl_find_member_function(tl_reader *reader, tl_definition *class, const char *name) {
    tl_definition *method =
        tl_read_members(reader, class) ? tl_map_find_name(&class->methods, name) : NULL;
    return method && tl_declare_function(reader, method) ? method : NULL;
}

const tl_value *tl_find_class_constant(tl_reader *reader, tl_definition *class, const char *name) {
    if (!class->class || !tl_read_members(reader, class)) return NULL;
    tl_value key = new_string(reader, name);
    const tl_value *constant =
        tl_reading(reader) ? tl_dict_find(class->class->constants.dict, key) : NULL;
    tl_release(key);
    return constant;
}

void tl_declare_root(tl_reader *reader, tl_definition *class) {
    if (!tl_read_members(reader, class)) return;
    TL_EACH_SYNTAX(member, class->syntax->items) {
        tl_definition *method = member->kind == TL_SYNTAX_DEF ? method_of(class, member) : NULL;
        if (method && !method->is_detached) tl_declare_function(reader, method);
    }
    read_hooks(reader, class, hooks_before, &class->class->hooks_before);
    read_hooks(reader, class, hooks_after, &class->class->hooks_after);
}
