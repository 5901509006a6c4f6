#include "frontend/link/linker.h"

static bool depends_on_mode(const tl_graph *graph) {
    TL_EACH_NODE(node, graph->body) {
        const char *name = node->kind == TL_NODE_CALL ? node->callee.op->name : "";
        if (strstr(name, "dropout") || strstr(name, "batch_norm")) return true;
    }
    return false;
}

static void warn_if_training(const tl_linker *linker) {
    tl_module *module = linker->module;
    for (int i = 0; linker->uses_training_mode && i < module->method_count; i++)
        if (depends_on_mode(module->methods[i].graph))
            module->warning =
                "the model is in training mode, so dropout is random and batch norm uses each "
                "batch's statistics: call .eval() on it before you trace or compile it";
}

static tl_status begin(tl_linker *linker, tl_script *script, tl_error *err) {
    *linker = (tl_linker){.script = script, .module = tl_module_new(), .builder.err = err};
    if (!linker->module) return tl_fail_memory(err);
    return tl_list_new(0, &linker->module->enum_members, err);
}

static tl_status finish(tl_linker *linker, tl_status status, tl_module **out) {
    tl_arena_release(&linker->scratch);
    if (status == TL_OK) *out = linker->module;
    else tl_module_free(linker->module);
    return status;
}

static void release_arena(void *arena) { tl_arena_release(arena); }

/* The module's types, names and sources are in the script's arena. */
static bool take_arena(tl_module *module, tl_script *script) {
    tl_arena *taken = TL_ARENA_NEW(&module->arena, tl_arena, 1);
    if (!taken || !tl_arena_defer(&module->arena, release_arena, taken)) return false;
    *taken = script->arena;
    script->arena = (tl_arena){0};
    return true;
}

static tl_status link_script(tl_linker *linker, const tl_link_options *options, tl_error *err) {
    tl_script *script = linker->script;
    tl_module *module = linker->module;
    const tl_class *class = script->root.tag == TL_TAG_OBJECT
                                ? tl_find_class(script, script->root.object->class_name->bytes)
                                : NULL;
    if (!class) return tl_fail(err, TL_ERR_FORMAT, "the script's root is of no class that it has");
    module->name = script->name ? script->name : tl_short_class_name(class->name);
    module->classes = script->classes;
    module->root = tl_retain(script->root);
    linker->root = (tl_submodule){.object = script->root.object, .class = class, .is_fixed = true};
    tl_find_reassigned_names(linker);
    tl_find_refusals(linker, script->root);
    tl_link_root_methods(linker, options);
    TL_TRY(linker->builder.status);
    warn_if_training(linker);
    return take_arena(module, script) ? TL_OK : tl_fail_memory(err);
}

tl_status tl_link(tl_script *script, const tl_link_options *options, tl_module **out,
                  tl_error *err) {
    tl_linker linker;
    tl_status status = begin(&linker, script, err);
    if (status == TL_OK) status = link_script(&linker, options, err);
    /* Whichever of the two has the script's arena must be the last to go. */
    status = finish(&linker, status, out);
    tl_script_free(script);
    return status;
}

static tl_status link_function(tl_linker *linker, const tl_function *function, tl_error *err) {
    tl_value class_name;
    linker->module->name = function->name;
    TL_TRY(tl_string_new("", 0, &class_name, err));
    tl_status status = tl_object_new(TL_TAG_OBJECT, class_name.string, &linker->module->root, err);
    tl_release(class_name);
    TL_TRY(status);
    tl_link_lone_function(linker, function);
    return linker->builder.status;
}

tl_status tl_link_function(tl_script *script, const tl_function *function, tl_module **out,
                           tl_error *err) {
    tl_linker linker;
    tl_status status = begin(&linker, script, err);
    if (status == TL_OK) status = link_function(&linker, function, err);
    return finish(&linker, status, out);
}
