#include "frontend/script/read.h"

#include <stdlib.h>

#include "frontend/archive/pickle.h"
#include "frontend/script/compiler.h"

typedef struct loader {
    tl_reader reader;
    const tl_state_runner *runner;
} loader;

static tl_status read_version(tl_reader *reader, tl_error *err) {
    const tl_record *record = tl_zip_find(reader->zip, ".data/version");
    if (!record) record = tl_zip_find(reader->zip, "version");
    if (!record) return tl_fail_damaged(err, "it has no version");
    const char *text;
    TL_TRY(tl_zip_read(reader->zip, record, &reader->arena, &text, err));
    long version = strtol(text, NULL, 10);
    if (version < 1) return tl_fail_damaged(err, "its version is not a number from 1 up");
    if (version > TL_NEWEST_VERSION)
        return tl_fail(err, TL_ERR_FORMAT,
                       "this TorchScript file has version %ld, and tvmlite reads up to %d: upgrade "
                       "tvmlite, or save the model with PyTorch 2.14 or older",
                       version, TL_NEWEST_VERSION);
    reader->version = (int)version;
    reader->is_before_2_1 = !tl_zip_find(reader->zip, "byteorder");
    return TL_OK;
}

/* Objects. */

static tl_status find_class(tl_reader *reader, const tl_string *name, tl_definition **class) {
    *class = strlen(name->bytes) == (size_t)name->length ? tl_find_definition(reader, name->bytes)
                                                         : NULL;
    if (*class) tl_read_members(reader, *class);
    TL_TRY(reader->builder.status);
    if (*class && ((*class)->kind == TL_DEFINES_CLASS || (*class)->kind == TL_DEFINES_NATIVE))
        return TL_OK;
    return tl_fail_damaged(reader->builder.err, "it lacks the code of the class %s", name->bytes);
}

/* To the items of `values` in turn, or with NULL to None. */
static tl_status set_every_field(const tl_class *class, tl_object *object, const tl_value *values,
                                 tl_error *err) {
    for (int i = 0; i < class->field_count; i++) {
        const char *name = class->fields[i].name;
        tl_value key;
        TL_TRY(tl_string_new(name, (int64_t)strlen(name), &key, err));
        tl_status status = tl_dict_set(object->fields, key, values ? values[i] : tl_none(), err);
        tl_release(key);
        TL_TRY(status);
    }
    return TL_OK;
}

static tl_status fail_for_field(const tl_class *class, const char *name, tl_error *err) {
    return tl_fail_damaged(err, "an object of the class %s has no value for '%s'", class->name,
                           name);
}

static tl_status set_fields_by_name(const tl_definition *definition, tl_object *object,
                                    const tl_dict *state, tl_error *err) {
    const tl_class *class = definition->class;
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(state, &at));) {
        const tl_string *name = entry->key.tag == TL_TAG_STRING ? entry->key.string : NULL;
        if (name && tl_map_find(&definition->fields, name->bytes, (size_t)name->length))
            TL_TRY(tl_dict_set(object->fields, entry->key, entry->value, err));
    }
    if ((size_t)object->fields->count == definition->fields.count) return TL_OK;
    int missing = 0;
    while (tl_object_field(object, class->fields[missing].name)) missing++;
    return fail_for_field(class, class->fields[missing].name, err);
}

static tl_status run_set_state(loader *load, const tl_definition *method, tl_value object,
                               tl_value state, tl_error *err) {
    const tl_class *class = method->owner->class;
    if (method->function->argument_count != 2)
        tl_reject(&load->reader, method->syntax->at, "__setstate__ must take one state");
    tl_compile_pending(&load->reader);
    TL_TRY(load->reader.builder.status);
    TL_TRY(set_every_field(class, object.object, NULL, err));
    TL_TRY(load->runner->run(load->runner->data, load->reader.builder.script, method->function,
                             object, state, err));
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(object.object->fields, &at));) {
        const tl_field *field = tl_map_find_name(&method->owner->fields, entry->key.string->bytes);
        if (field && tl_is_none(entry->value) && !tl_value_has_type(entry->value, field->type))
            return fail_for_field(class, field->name, err);
    }
    return TL_OK;
}

static tl_status set_state(void *data, tl_value object, tl_value state, tl_error *err) {
    loader *load = data;
    tl_definition *class;
    TL_TRY(find_class(&load->reader, object.object->class_name, &class));
    if (class->kind == TL_DEFINES_NATIVE)
        return TL_OK; /* only unsupported nodes can look into it */
    const tl_definition *method = tl_find_member_function(&load->reader, class, "__setstate__");
    TL_TRY(load->reader.builder.status);
    if (method) return run_set_state(load, method, object, state, err);
    if (state.tag == TL_TAG_DICT) return set_fields_by_name(class, object.object, state.dict, err);
    bool is_builtin = !class->file->path;
    if (is_builtin && state.tag == TL_TAG_TUPLE && state.list->count == class->class->field_count)
        return set_every_field(class->class, object.object, state.list->items, err);
    return tl_fail_damaged(err, "the state of an object does not fit its class %s", class->name);
}

static tl_status find_member(void *data, tl_string *class_name, tl_value value, tl_value *member,
                             tl_error *err) {
    tl_reader *reader = &((loader *)data)->reader;
    tl_definition *class;
    TL_TRY(find_class(reader, class_name, &class));
    const tl_value *found = tl_find_enum_member(reader, class, value);
    TL_TRY(reader->builder.status);
    if (!found) return tl_fail_damaged(err, "a value is not a member of the enum %s", class->name);
    *member = tl_retain(*found);
    return TL_OK;
}

static tl_status read_archive(loader *load, tl_error *err) {
    tl_reader *reader = &load->reader;
    tl_script *script = reader->builder.script;
    const tl_pickle_classes classes = {set_state, find_member, load};
    TL_TRY(read_version(reader, err));
    TL_TRY(tl_unpickle(reader->zip, "constants", &classes, &reader->constants, err));
    if (reader->constants.tag != TL_TAG_TUPLE)
        return tl_fail_damaged(err, "its constants are not a tuple");
    reader->constant_types = TL_READER_NEW(reader, const tl_type *, reader->constants.list->count);
    TL_TRY(reader->builder.status);
    TL_TRY(tl_unpickle(reader->zip, "data", &classes, &script->root, err));
    tl_definition *root = NULL;
    if (script->root.tag == TL_TAG_OBJECT)
        TL_TRY(find_class(reader, script->root.object->class_name, &root));
    if (!root || !root->class) return tl_fail_damaged(err, "it holds no module");
    tl_declare_root(reader, root);
    tl_compile_pending(reader);
    return reader->builder.status;
}

tl_status tl_read_script(tl_zip *zip, const tl_state_runner *runner, tl_script **out,
                         tl_error *err) {
    TL_TRY(tl_initialize(err));
    tl_script *script = tl_script_new();
    if (!script) return tl_fail_memory(err);
    /* Where releases give different results, a file gets those of the newest. */
    script->follows_2_14 = true;
    loader load = {{zip, .builder = {.script = script, .err = err}}, runner};
    tl_status status = read_archive(&load, err);
    for (const tl_code *file = load.reader.files; file; file = file->next) tl_release(file->ranges);
    tl_release(load.reader.constants);
    tl_arena_release(&load.reader.arena);
    if (status == TL_OK) *out = script;
    else tl_script_free(script);
    return status;
}
