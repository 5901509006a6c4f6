/* Choosing the root's methods, and giving each its signature and its graph. */
#include "frontend/link/linker.h"
#include "ir/inspect.h"

/* Signatures. */

/* So that the binding can find the member for an argument. */
static void add_enum_members(tl_linker *linker, const tl_type *type) {
    tl_builder *builder = &linker->builder;
    for (int i = 0; i < type->count; i++) add_enum_members(linker, type->items[i]);
    tl_class *class =
        type->kind == TL_TYPE_ENUM && type->name ? tl_find_class(linker->script, type->name) : NULL;
    if (!class || tl_map_find_name(&linker->listed_enums, class->name)) return;
    if (!tl_map_set_name(&linker->listed_enums, &linker->scratch, class->name, class))
        tl_built(builder, NULL);
    const tl_dict_entry *member;
    for (int64_t at = 0;
         !tl_linker_failed(linker) && (member = tl_dict_next(class->constants.dict, &at));)
        tl_builder_note(builder, tl_list_append(linker->module->enum_members.list,
                                                tl_retain(member->value), builder->err));
}

static void copy_arguments(tl_linker *linker, tl_method *method, const tl_argument *arguments,
                           int count) {
    method->arguments =
        tl_built(&linker->builder, TL_ARENA_NEW(&linker->module->arena, tl_argument, count));
    for (int i = 0; i < count && !tl_linker_failed(linker); i++) {
        const tl_argument *argument = &arguments[i];
        const tl_refusal *refusal = tl_find_refusals(linker, argument->default_value);
        if (refusal)
            tl_builder_fail(&linker->builder, TL_ERR_UNSUPPORTED, "the default of %s is %s",
                            argument->name, refusal->label);
        method->arguments[method->argument_count++] = *argument;
        tl_retain(argument->default_value);
        add_enum_members(linker, argument->type);
    }
}

/* Graphs. */

/* Starts a method with the arguments of `function` from `first` on. Gives its parameters, of which
 * the first is the root; or NULL. */
static tl_var **begin_method(tl_linker *linker, const char *name, const tl_function *function,
                             int first) {
    tl_builder *builder = &linker->builder;
    if (function->argument_count < first)
        tl_builder_fail(builder, TL_ERR_FORMAT, "the method %s takes no object", name);
    if (tl_linker_failed(linker)) return NULL;
    tl_method *method = &linker->module->methods[linker->module->method_count++];
    *method = (tl_method){.name = name, .result_type = function->result_type};
    copy_arguments(linker, method, function->arguments + first, function->argument_count - first);
    method->graph = tl_linker_failed(linker) ? NULL : tl_built(builder, tl_graph_new());
    tl_type *root_type = tl_type_new(&linker->module->arena, TL_TYPE_OBJECT, NULL, 0);
    tl_var **parameters = TL_LINKER_NEW(linker, tl_var *, method->argument_count + 1);
    if (!tl_built(builder, root_type)) return NULL;
    root_type->name = linker->root.class ? linker->root.class->name : NULL;

    *builder = tl_builder_for(linker->script, method->graph, builder->err);
    linker->known = linker->constant_vars = (tl_map){0};
    for (int i = 0; i <= method->argument_count; i++) {
        const tl_argument *argument = i ? &method->arguments[i - 1] : NULL;
        parameters[i] = tl_build_parameter(builder, argument ? argument->type : root_type);
        if (parameters[i]) parameters[i]->name = argument ? argument->name : "self";
    }
    linker->root_var = parameters[0];
    if (linker->root.class)
        tl_set_known(linker, linker->root_var, (tl_known){.submodule = &linker->root});
    return tl_linker_failed(linker) ? NULL : parameters;
}

static tl_method *newest_method(const tl_linker *linker) {
    return &linker->module->methods[linker->module->method_count - 1];
}

static void end_method(tl_linker *linker, tl_var *result, bool is_required) {
    tl_builder *builder = &linker->builder;
    tl_build_results(builder, &result, 1);
    if (!tl_linker_failed(linker))
        tl_builder_note(builder, tl_verify_graph(builder->graph, builder->err));
    newest_method(linker)->required = is_required;
}

static void link_method(tl_linker *linker, const tl_function *method, bool is_required) {
    tl_var **parameters = begin_method(linker, method->name, method, 1);
    if (parameters)
        end_method(linker, tl_expand(linker, method, NULL, parameters, method->argument_count),
                   is_required);
}

static void link_hooked_forward(tl_linker *linker, const tl_function *forward) {
    const tl_class *class = linker->root.class;
    if (class->hooks_before.count + class->hooks_after.count == 0) return;
    tl_var **parameters = begin_method(linker, "__call__", forward, 1);
    if (!parameters) return;
    const tl_type **result_type = &newest_method(linker)->result_type;
    end_method(linker, tl_link_hooked_call(linker, forward, parameters, result_type), true);
}

static bool reserve_methods(tl_linker *linker, size_t count) {
    tl_module *module = linker->module;
    module->methods = tl_built(&linker->builder, TL_ARENA_NEW(&module->arena, tl_method, count));
    return module->methods != NULL;
}

void tl_link_lone_function(tl_linker *linker, const tl_function *function) {
    tl_var **parameters =
        reserve_methods(linker, 1) ? begin_method(linker, function->name, function, 0) : NULL;
    if (parameters)
        end_method(linker,
                   tl_expand(linker, function, NULL, parameters + 1, function->argument_count),
                   true);
}

/* The choice. */

/* PyTorch gives these to ModuleList and its kin. */
static bool is_added_to_containers(const tl_function *method) {
    return strcmp(method->name, "__len__") == 0 || strcmp(method->name, "__contains__") == 0;
}

/* Such as torchvision's _forward_impl, which would double compile time and memory. */
static void find_private_helpers(tl_linker *linker, const tl_function *method, tl_map *helpers) {
    const tl_block *body = method->graph->body;
    if (body->parameter_count == 0) return;
    for (const tl_use *use = body->parameters[0]->uses; use; use = use->next) {
        const tl_node *call = use->user;
        if (tl_script_node_of(call) != TL_CALL_METHOD || use != &call->inputs[2] ||
            !tl_is_constant_of(tl_input(call, 1), TL_TAG_STRING))
            continue;
        const char *name = tl_input(call, 1)->constant.string->bytes;
        if (name[0] == '_' && !tl_map_set_name(helpers, &linker->scratch, name, linker))
            tl_built(&linker->builder, NULL);
    }
}

static void link_public_methods(tl_linker *linker) {
    const tl_function *methods = linker->root.class->methods;
    tl_map helpers = {0};
    for (const tl_function *method = methods; method; method = method->next)
        find_private_helpers(linker, method, &helpers);
    for (const tl_function *method = methods; method; method = method->next)
        if (!is_added_to_containers(method) && !tl_map_find_name(&helpers, method->name))
            link_method(linker, method, strcmp(method->name, "forward") == 0);
}

bool tl_method_answers_to(const char *name, const char *wanted) {
    size_t length = strlen(wanted);
    if (strncmp(name, wanted, length) != 0) return false;
    const char *rest = name + length;
    return !*rest ||
           (strncmp(rest, "__", 2) == 0 && rest[2] && !rest[2 + strspn(rest + 2, "0123456789")]);
}

static bool is_linked(const tl_linker *linker, const char *name) {
    for (int i = 0; i < linker->module->method_count; i++)
        if (strcmp(linker->module->methods[i].name, name) == 0) return true;
    return false;
}

static void link_named_method(tl_linker *linker, const char *wanted) {
    tl_builder *builder = &linker->builder;
    const tl_function *methods = linker->root.class->methods;
    bool is_found = false;
    for (const tl_function *method = methods; method; method = method->next) {
        if (!tl_method_answers_to(method->name, wanted)) continue;
        is_found = true;
        if (!is_linked(linker, method->name)) link_method(linker, method, true);
    }
    if (is_found || tl_linker_failed(linker)) return;
    tl_builder_fail(builder, TL_ERR_ARGUMENT, "the model has no compiled method '%s', only",
                    wanted);
    for (const tl_function *method = methods; method; method = method->next)
        tl_error_append(builder->err, " %s%s", method->name, method->next ? "," : ";");
    tl_error_append(builder->err, " @torch.jit.export has a method compiled");
}

void tl_link_root_methods(tl_linker *linker, const tl_link_options *options) {
    const tl_class *class = linker->root.class;
    size_t count = 0;
    bool has_own = false;
    for (const tl_function *method = class->methods; method; method = method->next, count++)
        has_own |= method->graph && !is_added_to_containers(method);
    if (!has_own)
        tl_builder_fail(&linker->builder, TL_ERR_UNSUPPORTED,
                        "this module has no compiled methods: give it a forward, or mark one "
                        "@torch.jit.export");
    if (!reserve_methods(linker, count + 1)) return;
    if (!options || !options->methods) link_public_methods(linker);
    else
        for (int i = 0; i < options->method_count; i++)
            link_named_method(linker, options->methods[i]);
    if (is_linked(linker, "forward")) link_hooked_forward(linker, tl_find_method(class, "forward"));
}
