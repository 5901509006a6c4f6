#include "frontend/script/definitions.h"

#include "base/os/numbers.h"
#include "frontend/script/builtins.h"
#include "frontend/script/types.h"

static const char native_prefix[] = "__torch__.torch.classes.";

/* Files. */

static void index_definitions(tl_reader *reader, tl_code *file) {
    TL_EACH_SYNTAX(statement, tl_parse_code(reader, file)) {
        if (statement->kind != TL_SYNTAX_DEF && statement->kind != TL_SYNTAX_CLASS) continue;
        const char *name = statement->name->text;
        tl_definition *definition = TL_READER_NEW(reader, tl_definition, 1);
        void **slot = tl_reader_slot(reader, &file->definitions, name, strlen(name));
        if (!slot) return;
        *definition = (tl_definition){.file = file, .syntax = statement};
        *slot = definition;
    }
}

/* Leaves `file` empty if the archive has none for the qualifier. */
static void read_text(tl_reader *reader, const char *qualifier, tl_code *file) {
    const char *builtin = tl_builtin_code(qualifier);
    file->text = builtin ? builtin : "";
    file->length = strlen(file->text);
    if (!tl_after_prefix(qualifier, "__torch__") || tl_after_prefix(qualifier, native_prefix))
        return;
    char path[TL_MAX_PATH_LENGTH];
    tl_format(path, sizeof path, "%s", qualifier);
    for (char *dot = path; (dot = strchr(dot, '.'));) *dot = '/';
    const tl_record *record = tl_zip_find(reader->zip, "code/%s.py", path);
    if (!record) return;
    tl_status status =
        tl_zip_read(reader->zip, record, &reader->arena, &file->text, reader->builder.err);
    if (!tl_builder_note(&reader->builder, status)) return;
    file->path = record->name;
    file->length = (size_t)record->size;
}

static tl_code *file_for(tl_reader *reader, const char *name, size_t length) {
    void **slot = tl_reader_slot(reader, &reader->files_by_qualifier, name, length);
    if (!slot || *slot) return slot ? *slot : NULL;
    tl_code *file = *slot = TL_READER_NEW(reader, tl_code, 1);
    if (!file) return NULL;
    char qualifier[TL_MAX_PATH_LENGTH];
    tl_format(qualifier, sizeof qualifier, "%.*s", (int)length, name);
    read_text(reader, qualifier, file);
    file->next = reader->files;
    reader->files = file;
    if (tl_reading(reader)) index_definitions(reader, file);
    return file;
}

/* Declaring. */

static void add_pending(tl_reader *reader, tl_definition *definition) {
    definition->next_pending = reader->pending;
    reader->pending = definition;
}

static void declare_tuple(tl_reader *reader, tl_definition *tuple) {
    tl_type pattern = {TL_TYPE_TUPLE, .name = tuple->name};
    TL_EACH_SYNTAX(member, tuple->syntax->items) pattern.count++;
    const tl_type **items = TL_READER_NEW(reader, const tl_type *, pattern.count);
    tl_arena *arena = &reader->builder.script->arena;
    const char **names =
        tl_built(&reader->builder, TL_ARENA_NEW(arena, const char *, (size_t)pattern.count));
    int i = 0;
    TL_EACH_SYNTAX(member, tuple->syntax->items) {
        if (member->kind != TL_SYNTAX_ASSIGN || member->items->kind != TL_SYNTAX_NAME ||
            !member->other)
            tl_reject(reader, member->at, "expected a field of a named tuple");
        if (!tl_reading(reader)) return;
        names[i] = tl_keep_name(reader, member->items->name);
        items[i++] = tl_annotated_type(reader, member->other);
    }
    pattern.items = items;
    pattern.field_names = names;
    tuple->type = tl_defined_type(reader, &pattern, tuple);
}

static void declare_class(tl_reader *reader, tl_definition *definition) {
    const tl_syntax *base = definition->syntax->subject;
    if (base && tl_is_name(base, "NamedTuple")) {
        definition->kind = TL_DEFINES_TUPLE;
        declare_tuple(reader, definition);
        return;
    }
    tl_class_kind kind = TL_CLASS_INTERFACE;
    if (!base) kind = TL_CLASS_PLAIN;
    else if (tl_is_name(base, "Module")) kind = TL_CLASS_MODULE;
    else if (tl_is_name(base, "Enum")) kind = TL_CLASS_ENUM;
    else if (!tl_is_name(base, "Interface") && !tl_is_name(base, "ModuleInterface"))
        tl_reject(reader, base->at, "%s has a base class that is not known", definition->name);
    definition->kind = TL_DEFINES_CLASS;
    definition->class =
        tl_built(&reader->builder, tl_add_class(reader->builder.script, definition->name, kind));
    tl_type pattern = {.kind = kind == TL_CLASS_ENUM ? TL_TYPE_ENUM : TL_TYPE_OBJECT,
                       .name = kind == TL_CLASS_INTERFACE ? NULL : definition->name};
    definition->type = tl_defined_type(reader, &pattern, definition);
    add_pending(reader, definition);
}

static void declare_argument(tl_reader *reader, const tl_syntax *parameter, const tl_type *untyped,
                             tl_argument *argument) {
    argument->name = tl_keep_name(reader, parameter->name);
    argument->type = parameter->other ? tl_annotated_type(reader, parameter->other) : untyped;
    if (!parameter->subject) return;
    argument->has_default = true;
    argument->default_value = tl_evaluate_literal(reader, parameter->subject);
    /* A large whole float is printed as an int. */
    if (argument->default_value.tag == TL_TAG_INT && argument->type->kind == TL_TYPE_FLOAT)
        argument->default_value = tl_float((double)argument->default_value.i);
    tl_freeze(argument->default_value);
}

bool tl_declare_function(tl_reader *reader, tl_definition *definition) {
    if (definition->function || !tl_reading(reader)) return tl_reading(reader);
    const tl_syntax *def = definition->syntax;
    tl_script *script = reader->builder.script;
    tl_definition *owner = definition->owner;
    tl_function *function = owner && !definition->is_detached
                                ? tl_add_function(script, owner->class, def->name->text)
                                : tl_add_function(script, NULL, definition->name);
    bool is_made = function && tl_reserve_arguments(script, function, def->count);
    if (!tl_built(&reader->builder, is_made ? function : NULL)) return false;
    definition->function = function;
    tl_argument *argument = function->arguments;
    TL_EACH_SYNTAX(parameter, def->other) {
        bool is_self = owner && parameter == def->other;
        declare_argument(reader, parameter, is_self ? owner->type : tl_simple_type(TL_TYPE_TENSOR),
                         argument++);
    }
    if (owner && def->count == 0) tl_reject(reader, def->at, "a method has no `self`");
    if (def->subject) function->result_type = tl_annotated_type(reader, def->subject);
    if (function->graph) add_pending(reader, definition);
    return tl_reading(reader);
}

static tl_definition *declare_native(tl_reader *reader, tl_code *file, const char *name) {
    const char *backend = tl_after_prefix(name + strlen(native_prefix), "__backends__.");
    if (backend)
        tl_builder_fail(&reader->builder, TL_ERR_FORMAT,
                        "this model has been lowered to the delegate %s, and holds that back end's "
                        "code in the place of TorchScript: save the module from before to_backend",
                        backend);
    const char *plain = strrchr(name, '.') + 1, *kept = tl_keep_text(reader, name, strlen(name));
    tl_definition *native = TL_READER_NEW(reader, tl_definition, 1);
    void **slot = tl_reader_slot(reader, &file->definitions, plain, strlen(plain));
    if (!slot) return NULL;
    *native = (tl_definition){TL_DEFINES_NATIVE, kept, .is_declared = true, .has_members = true};
    native->type = tl_defined_type(reader, &(tl_type){TL_TYPE_OBJECT, .name = kept}, native);
    return *slot = native;
}

static tl_definition *find_in_file(tl_reader *reader, const char *name) {
    const char *dot = strrchr(name, '.');
    tl_code *file = dot ? file_for(reader, name, (size_t)(dot - name)) : NULL;
    if (!file || !tl_reading(reader)) return NULL;
    tl_definition *found = tl_map_find_name(&file->definitions, dot + 1);
    if (!found)
        return tl_after_prefix(name, native_prefix) ? declare_native(reader, file, name) : NULL;
    if (found->is_declared) {
        if (found->kind == TL_DEFINES_TUPLE && !found->type)
            tl_reject(reader, found->syntax->at, "%s holds itself", name);
        return found;
    }
    found->is_declared = true;
    found->name = tl_keep_text(reader, name, strlen(name));
    if (!found->name) return NULL;
    if (found->syntax->kind == TL_SYNTAX_CLASS) declare_class(reader, found);
    else tl_declare_function(reader, found);
    return found;
}

tl_definition *tl_find_definition(tl_reader *reader, const char *name) {
    if (strlen(name) >= TL_MAX_PATH_LENGTH) return NULL;
    tl_definition *found = NULL;
    if (tl_descend(reader, NULL)) found = find_in_file(reader, name);
    reader->depth--;
    return tl_reading(reader) ? found : NULL;
}
