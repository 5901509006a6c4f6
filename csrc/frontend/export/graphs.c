/* A graph of the program, node by node. */
#include "frontend/export/importer.h"

tl_node *tl_import_node(tl_importer *in, const char *row, tl_var *const *inputs, int count) {
    return tl_build_node(&in->builder, (tl_callee){tl_find_operator(row), TL_FORM_PLAIN}, inputs,
                         count);
}

/* As variables of the types that the node's outputs have. */
static void add_outputs(tl_importer *in, const tl_json *outputs, tl_node *node) {
    for (int i = 0; i < tl_json_count(outputs); i++) {
        const tl_json *output = &outputs->items[i];
        for (int k = TL_MAX(tl_json_count(tl_json_only(output)), 1); k > 0; k--)
            tl_build_output(&in->builder, node, tl_argument_type(output));
    }
}

void tl_import_unsupported(tl_importer *in, const tl_json *node, const char *label,
                           const char *advice) {
    const tl_json *outputs = tl_json_get(node, "outputs");
    tl_node *stand_in = tl_build_unsupported(&in->builder, label, advice, NULL, 0);
    add_outputs(in, outputs, stand_in);
    if (stand_in)
        tl_define_outputs(in, outputs, (tl_vars){stand_in->output_count, stand_in->outputs});
}

const tl_json *tl_named_argument(const tl_json *node, const char *name) {
    const tl_json *inputs = tl_json_get(node, "inputs");
    for (int i = 0; i < tl_json_count(inputs); i++)
        if (tl_text_is(tl_json_text(tl_json_get(&inputs->items[i], "name")), name))
            return tl_json_get(&inputs->items[i], "arg");
    return NULL;
}

/* False if the target is none of the functions on sizes. */
static bool import_python_function(tl_importer *in, const tl_json *node, const char *target) {
    enum { MOST_INPUTS = 3 };
    const char *dot = strchr(target, '.');
    const tl_json *inputs = tl_json_get(node, "inputs");
    if (!dot || tl_json_count(inputs) > MOST_INPUTS ||
        !tl_is_listed(tl_import_text(in, "%.*s", (int)(dot - target), target),
                      "_operator math torch builtins"))
        return false;
    tl_vars operands = {0};
    for (int i = 0; i < tl_json_count(inputs); i++)
        operands = tl_joined_vars(in, operands,
                                  tl_import_items(in, tl_json_get(&inputs->items[i], "arg")));
    tl_var *result =
        tl_import_arithmetic(in, strrchr(target, '.') + 1, operands.at, operands.count);
    if (result) tl_define_outputs(in, tl_json_get(node, "outputs"), (tl_vars){1, &result});
    return result != NULL;
}

/* Where export could not make a block into a nested graph, calls mark its two ends. */
static bool import_mode_change(tl_importer *in, const tl_json *node, const char *target) {
    if (tl_text_is(target, "torch.amp.autocast_mode._enter_autocast")) tl_enter_autocast(in, node);
    else if (tl_text_is(target, "torch.amp.autocast_mode._exit_autocast")) tl_leave_autocast(in);
    else return tl_text_is(target, "torch._C._set_grad_enabled");
    return true;
}

void tl_import_any_node(tl_importer *in, const tl_json *node) {
    const char *target = tl_json_text(tl_json_get(node, "target"));
    if (!target) tl_import_damaged(in, "a node has no target");
    if (!target || tl_import_failed(in)) return;
    tl_import_source(in, node);
    if (tl_text_after(target, "torch._functorch.")) {
        tl_import_transform(in, node, strrchr(target, '.') + 1);
        return;
    }
    const char *name = tl_text_after(target, "torch.ops.");
    if (!name) name = tl_text_after(target, "executorch.exir.dialects.edge._ops.");
    if (name && in->batches.count && tl_import_on_batches(in, node, tl_callee_of_target(in, name)))
        return;
    const char *higher_order = tl_text_after(name, "higher_order.");
    const char *dim_order = tl_text_after(name, "dim_order_ops.");
    if (higher_order) tl_import_higher_order(in, node, higher_order);
    else if (dim_order) tl_import_dim_order(in, node, dim_order);
    else if (name) tl_import_call(in, node, name, 0);
    else if (tl_text_after(target, "executorch.exir.memory."))
        tl_import_unsupported(in, node, "ExecuTorch's plan of memory",
                              "pass the edge program as it is before to_executorch");
    else if (!import_python_function(in, node, target) && !import_mode_change(in, node, target))
        tl_import_unsupported(in, node, target, NULL);
}

tl_vars tl_import_graph(tl_importer *in, const tl_json *graph, tl_vars inputs) {
    const tl_json *parameters = tl_json_get(graph, "inputs"), *nodes = tl_json_get(graph, "nodes"),
                  *outputs = tl_json_get(graph, "outputs");
    if (!tl_json_is(nodes, TL_JSON_ARRAY) || !tl_json_is(outputs, TL_JSON_ARRAY))
        tl_import_damaged(in, "a graph is missing or malformed");
    if (tl_json_count(parameters) != inputs.count)
        tl_import_damaged(in, "a graph of %d inputs is given %d", tl_json_count(parameters),
                          inputs.count);
    if (tl_import_failed(in)) return (tl_vars){0};
    tl_name_scope scope = {.graph = graph}, *outer = in->scope;
    scope.outermost = outer->outermost ? outer->outermost : &scope;
    const tl_source *outer_source = in->builder.source;
    in->scope = &scope;
    for (int i = 0; i < inputs.count; i++)
        tl_define_name(in, tl_argument_name(&parameters->items[i]), inputs.at[i]);
    for (int i = 0; i < tl_json_count(nodes) && !tl_import_failed(in); i++)
        tl_import_any_node(in, &nodes->items[i]);
    tl_vars results = tl_new_vars(in, tl_json_count(outputs));
    for (int i = 0; i < results.count; i++)
        results.at[i] = tl_import_argument(in, tl_json_item(outputs, i));
    in->scope = outer;
    in->builder.source = outer_source;
    return tl_import_failed(in) ? (tl_vars){0} : results;
}
