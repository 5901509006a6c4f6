#include "ir/script.h"

#include "base/alloc.h"

static const char refused_class[] = "#refused";

tl_script *tl_script_new(void) {
    tl_script *script = tl_calloc(1, sizeof *script);
    tl_error err;
    if (!script || tl_list_new(0, &script->constants, &err) == TL_OK) return script;
    tl_free(script);
    return NULL;
}

void tl_script_free(tl_script *script) {
    if (!script) return;
    tl_release(script->root);
    tl_release(script->constants);
    tl_arena_release(&script->scratch);
    tl_arena_release(&script->arena);
    tl_free(script);
}

static void release_constants(void *class) { tl_release(((tl_class *)class)->constants); }

tl_class *tl_add_class(tl_script *script, const char *name, tl_class_kind kind) {
    tl_class *class = TL_ARENA_NEW(&script->arena, tl_class, 1);
    tl_error err;
    if (!class || !tl_arena_defer(&script->arena, release_constants, class) ||
        tl_dict_new(&class->constants, &err) != TL_OK)
        return NULL;
    class->kind = kind;
    class->name = tl_arena_string(&script->arena, name, strlen(name));
    if (!class->name || !tl_map_set_name(&script->classes_by_name, &script->scratch, name, class))
        return NULL;
    *(script->last_class ? &script->last_class->next : &script->classes) = class;
    return script->last_class = class;
}

static void free_graph(void *data) {
    tl_function *function = data;
    tl_graph_free(function->graph);
    function->graph = NULL;
}

tl_function *tl_add_function(tl_script *script, tl_class *owner, const char *name) {
    tl_function *function = TL_ARENA_NEW(&script->arena, tl_function, 1);
    if (!function) return NULL;
    function->name = tl_arena_string(&script->arena, name, strlen(name));
    function->result_type = tl_simple_type(TL_TYPE_ANY);
    if (!function->name) return NULL;
    if (!owner || owner->kind != TL_CLASS_INTERFACE) {
        function->graph = tl_graph_new();
        if (!function->graph || !tl_arena_defer(&script->scratch, free_graph, function))
            return NULL;
    }
    if (!owner) {
        if (!tl_map_set_name(&script->functions_by_name, &script->scratch, name, function))
            return NULL;
        function->next = script->functions;
        return script->functions = function;
    }
    if (!tl_map_set_name(&owner->methods_by_name, &script->arena, name, function)) return NULL;
    *(owner->last_method ? &owner->last_method->next : &owner->methods) = function;
    return owner->last_method = function;
}

static void release_defaults(void *data) {
    tl_function *function = data;
    for (int i = 0; i < function->argument_count; i++) {
        tl_release(function->arguments[i].default_value);
        function->arguments[i].default_value = tl_none();
    }
}

bool tl_reserve_arguments(tl_script *script, tl_function *function, int count) {
    function->arguments = TL_ARENA_NEW(&script->arena, tl_argument, count);
    if (!function->arguments) return false;
    function->argument_count = count;
    for (int i = 0; i < count; i++)
        function->arguments[i] = (tl_argument){.name = "", .type = tl_simple_type(TL_TYPE_ANY)};
    return tl_arena_defer(&script->scratch, release_defaults, function);
}

tl_class *tl_find_class(const tl_script *script, const char *name) {
    return tl_map_find_name(&script->classes_by_name, name);
}

tl_function *tl_find_function(const tl_script *script, const char *name) {
    return tl_map_find_name(&script->functions_by_name, name);
}

tl_function *tl_find_method(const tl_class *owner, const char *name) {
    return tl_map_find_name(&owner->methods_by_name, name);
}

static tl_status set_text(tl_object *object, const char *name, const char *text, tl_error *err) {
    tl_value key = tl_none(), value = tl_none();
    tl_status status = tl_string_new(name, (int64_t)strlen(name), &key, err);
    if (status == TL_OK) status = tl_string_new(text, (int64_t)strlen(text), &value, err);
    if (status == TL_OK) status = tl_dict_set(object->fields, key, value, err);
    tl_release(key);
    tl_release(value);
    return status;
}

tl_status tl_refused_value_new(const char *label, const char *advice, tl_value *out,
                               tl_error *err) {
    tl_value class_name, refused = tl_none();
    TL_TRY(tl_string_new(refused_class, (int64_t)strlen(refused_class), &class_name, err));
    tl_status status = tl_object_new(TL_TAG_OBJECT, class_name.string, &refused, err);
    tl_release(class_name);
    if (status == TL_OK) status = set_text(refused.object, "label", label, err);
    if (status == TL_OK && advice) status = set_text(refused.object, "advice", advice, err);
    if (status == TL_OK) *out = refused;
    else tl_release(refused);
    return status;
}

bool tl_is_refused_value(tl_value value) {
    return value.tag == TL_TAG_OBJECT && tl_string_is(value.object->class_name, refused_class);
}
