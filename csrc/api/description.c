/* Telling a host what methods and attributes a module has. */
#include <string.h>

#include "api/outcome.h"
#include "api/values.h"
#include "vm/attributes.h"

_Static_assert((int)TVMLITE_TYPE_TENSOR == TL_TYPE_TENSOR &&
                   (int)TVMLITE_TYPE_ENUM == TL_TYPE_KIND_COUNT - 1,
               "the kinds of type are numbered alike");

/* An object that is shared has a path through each holder, so a small file can have very many. */
enum { MOST_PATHS = 200000 };

/* The first failure is kept, and from then on nothing is made. */
typedef struct writer {
    const tl_instance *instance;
    tl_arena *arena;
    tl_status status;
    tl_error *err;
    const tvmlite_attribute **next_attribute;
    int path_count;
} writer;

static void *noted(writer *w, void *memory) {
    if (!memory && w->status == TL_OK) w->status = tl_fail_memory(w->err);
    return w->status == TL_OK ? memory : NULL;
}
#define NEW(w, type) ((type *)noted((w), TL_ARENA_NEW((w)->arena, type, 1)))

static const char *copy_of(writer *w, const char *text) {
    return text ? noted(w, tl_arena_string(w->arena, text, strlen(text))) : NULL;
}

static const char *finish_text(writer *w, tl_text *text) {
    const char *copy = text->failed ? noted(w, NULL) : copy_of(w, tl_text_string(text));
    tl_text_release(text);
    return copy;
}

static tvmlite_type *describe_type(writer *w, const tl_type *type) {
    tvmlite_type *out = NEW(w, tvmlite_type);
    if (!out) return NULL;
    tl_text text = {0};
    tl_print_type(&text, type);
    *out = (tvmlite_type){.kind = (tvmlite_type_kind)type->kind, .text = finish_text(w, &text)};
    for (int i = type->count; i-- > 0;) {
        tvmlite_type *item = describe_type(w, type->items[i]);
        if (!item) return NULL;
        item->field = type->field_names ? copy_of(w, type->field_names[i]) : NULL;
        item->next = out->items;
        out->items = item;
    }
    return out;
}

static tvmlite_parameter *describe_parameter(writer *w, const tl_argument *argument) {
    tvmlite_parameter *out = NEW(w, tvmlite_parameter);
    if (!out) return NULL;
    out->name = copy_of(w, argument->name);
    out->type = describe_type(w, argument->type);
    tvmlite_value *value = argument->has_default ? NEW(w, tvmlite_value) : NULL;
    if (value) w->status = tl_export_value(argument->default_value, w->arena, value, w->err);
    out->default_value = value;
    return out;
}

static tvmlite_method *describe_method(writer *w, const tl_compiled_method *compiled) {
    const tl_method *method = compiled->method;
    tvmlite_method *out = NEW(w, tvmlite_method);
    if (!out) return NULL;
    *out = (tvmlite_method){.name = copy_of(w, method->name),
                            .result = describe_type(w, method->result_type),
                            .is_supported = compiled->code != NULL,
                            .uses_state = compiled->uses_state};
    for (int i = method->argument_count; i-- > 0;) {
        tvmlite_parameter *parameter = describe_parameter(w, &method->arguments[i]);
        if (!parameter) return NULL;
        parameter->next = out->parameters;
        out->parameters = parameter;
    }
    return out;
}

/* `owner` is the path of a page of the catalogue. Hold the lock. */
static void describe_attributes(writer *w, const char *owner, int depth) {
    tl_value page = tl_catalogued(w->instance, owner);
    if (page.tag != TL_TAG_OBJECT || depth >= TL_MAX_NESTING) return;
    const tl_dict_entry *field;
    for (int64_t at = 0; (field = tl_dict_next(page.object->fields, &at));) {
        tl_text text = {0};
        tl_text_printf(&text, "%s%s%s", owner, *owner ? "." : "", field->key.string->bytes);
        const char *path = finish_text(w, &text);
        if (path && ++w->path_count > MOST_PATHS)
            w->status = tl_fail(w->err, TL_ERR_UNSUPPORTED, "the model has more than %d attributes",
                                MOST_PATHS);
        if (w->status != TL_OK) return;
        tl_attribute found = tl_find_attribute(w->instance, path);
        if (found.kind == TL_ATTRIBUTE_OBJECT && *path) describe_attributes(w, path, depth + 1);
        tvmlite_attribute *out = found.type ? NEW(w, tvmlite_attribute) : NULL;
        if (!out) continue;
        *out = (tvmlite_attribute){.path = path,
                                   .type = describe_type(w, found.type),
                                   .is_readable = found.value != NULL,
                                   .is_assignable = found.owner && !found.owner->counted.frozen};
        *w->next_attribute = out;
        w->next_attribute = &out->next;
    }
}

static tl_status describe(const tl_instance *instance, tvmlite_description *out, tl_arena *arena,
                          tl_error *err) {
    const tl_program *program = tl_instance_program(instance);
    writer w = {instance, arena, TL_OK, err, &out->attributes, 0};
    out->name = copy_of(&w, program->module->name ? program->module->name : "");
    out->warning = copy_of(&w, program->module->warning);
    for (int i = program->method_count; i-- > 0;) {
        tvmlite_method *method = describe_method(&w, &program->methods[i]);
        if (!method) break;
        method->next = out->methods;
        out->methods = method;
    }
    describe_attributes(&w, "", 0);
    return w.status;
}

tvmlite_status tvmlite_describe(tvmlite_module *module, tvmlite_description **description) {
    tl_error err;
    *description = NULL;
    tl_status status = tl_lock_module(module, &err);
    if (status != TL_OK) return tl_report(status, &err);
    tl_arena *arena;
    tvmlite_description *out = tl_handout_new(sizeof *out, &arena);
    status = out ? describe(tl_instance_of(module), out, arena, &err) : tl_fail_memory(&err);
    tl_instance_unlock(tl_instance_of(module));
    if (status == TL_OK) *description = out;
    else tl_handout_free(out);
    return tl_report(status, &err);
}

void tvmlite_free_description(tvmlite_description *description) { tl_handout_free(description); }
