#include "format/build.h"

#include <string.h>

#include "ir/rewrite.h"
#include "ops/language/unsupported.h"
#include "values/walk.h"

static tl_status refuse_path(const tl_module *module, const char *path, tl_error *err) {
    if (tl_field_at(module->catalogue, path, NULL))
        return tl_fail(err, TL_ERR_ARGUMENT,
                       "'%s' cannot be mutable: it was folded into the program when the file was "
                       "compiled. Give the option when you compile the original model",
                       path);
    return tl_fail(err, TL_ERR_ARGUMENT,
                   "'%s' cannot be mutable: the model has no such attribute. A trace keeps only "
                   "parameters and buffers, and what is declared Final is part of the code",
                   path);
}

static tl_status add_mutable_path(tl_module *module, const char *path, tl_error *err) {
    if (!tl_field_at(module->root, path, NULL)) return refuse_path(module, path, err);
    tl_value string;
    TL_TRY(tl_string_new(path, (int64_t)strlen(path), &string, err));
    return tl_list_append(module->mutable_paths.list, string, err);
}

/* Those that a file brought along stay mutable. */
static tl_status add_mutable_paths(tl_module *module, const tl_build_options *options,
                                   tl_error *err) {
    if (options->mutable_count == 0) return TL_OK;
    tl_value earlier = module->mutable_paths;
    TL_TRY(tl_list_new(0, &module->mutable_paths, err));
    tl_status status = TL_OK;
    const tl_value *path;
    for (int64_t at = 0; status == TL_OK && (path = tl_next_item(earlier, &at));)
        status = tl_list_append(module->mutable_paths.list, tl_retain(*path), err);
    tl_release(earlier);
    for (int i = 0; status == TL_OK && i < options->mutable_count; i++)
        status = add_mutable_path(module, options->mutable_paths[i], err);
    return status;
}

static tl_var *constant_text(tl_pass_context *context, const char *text) {
    tl_value string;
    if (tl_string_new(text, (int64_t)strlen(text), &string, context->err) != TL_OK)
        return tl_allocated(context, NULL);
    tl_var *var = tl_new_constant(context, string, tl_simple_type(TL_TYPE_STRING));
    tl_release(string);
    return var;
}

/* The node keeps its label and its outputs, which no run will reach. */
static tl_status defer_unsupported(tl_module *module, tl_graph *graph, tl_error *err) {
    tl_pass_context context = {.module = module, .graph = graph, .err = err};
    TL_EACH_NODE(node, graph->body) {
        if (node->kind != TL_NODE_UNSUPPORTED) continue;
        if (!TL_RETARGET(&context, node, TL_UNSUPPORTED_OPERATOR,
                         constant_text(&context, node->label ? node->label : "an unnamed operator"),
                         constant_text(&context, node->advice ? node->advice : "")))
            return tl_fail_memory(err);
        node->kind = TL_NODE_CALL;
    }
    return TL_OK;
}

static tl_status apply_options(tl_module *module, const tl_build_options *options, tl_error *err) {
    module->lacks_methods = options->link.methods != NULL;
    TL_TRY(add_mutable_paths(module, options, err));
    for (int m = 0; options->is_lenient && m < module->method_count; m++)
        TL_TRY(defer_unsupported(module, module->methods[m].graph, err));
    return TL_OK;
}

tl_status tl_build_module(tl_module *module, const tl_build_options *options, tl_instance **out,
                          tl_error *err) {
    tl_status status = apply_options(module, options, err);
    tl_options passes = options->passes;
    passes.weights = options->weights;
    if (status == TL_OK) return tl_compile_module(module, &passes, out, err);
    tl_module_free(module);
    return status;
}
