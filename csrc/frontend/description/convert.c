#include "frontend/description/convert.h"

#include <string.h>

#include "frontend/description/tables.h"
#include "ir/inspect.h"

/* One method on its way to a graph. */
typedef struct conversion {
    tl_tables *tables;
    tl_graph *graph;
    const tl_list *variables, *blocks;
    tl_var **vars;        /* for each variable; NULL until it is defined or, if constant, used */
    bool *block_is_taken; /* a block that came twice could make the graph exponentially large */
} conversion;

static tl_status use(conversion *method, tl_value field, tl_var **var) {
    tl_tables *tables = method->tables;
    int64_t position;
    TL_TRY(tl_read_position(tables, field, method->variables->count, &position));
    if (!method->vars[position]) {
        tl_value row = method->variables->items[position], value;
        const char *kind;
        const tl_type *type;
        TL_TRY(tl_read_row(tables, row, "kt.", &kind, &type));
        if (!strcmp(kind, "undefined")) {
            method->vars[position] = tl_undefined_new(method->graph, type);
        } else if (!strcmp(kind, "constant")) {
            TL_TRY(tl_read_row(tables, row, "ktv", &kind, &type, &value));
            method->vars[position] = tl_constant_new(method->graph, value, type);
        } else {
            return tl_malformed(tables, "use of a variable");
        }
    }
    *var = method->vars[position];
    return *var ? TL_OK : tl_fail_memory(tables->err);
}

static tl_status add_inputs(conversion *method, const tl_list *fields, tl_node *node) {
    for (int64_t i = 0; i < fields->count; i++) {
        tl_var *var;
        TL_TRY(use(method, fields->items[i], &var));
        if (!tl_add_input(method->graph, node, var)) return tl_fail_memory(method->tables->err);
    }
    return TL_OK;
}

/* As the outputs of `node`, or else as the parameters of `block`. */
static tl_status define(conversion *method, const tl_list *fields, tl_node *node, tl_block *block) {
    tl_tables *tables = method->tables;
    for (int64_t i = 0; i < fields->count; i++) {
        int64_t position;
        const char *kind, *name = NULL;
        const tl_type *type;
        TL_TRY(tl_read_position(tables, fields->items[i], method->variables->count, &position));
        TL_TRY(
            tl_read_row(tables, method->variables->items[position], "kt?s", &kind, &type, &name));
        if (method->vars[position] || strcmp(kind, "defined") != 0)
            return tl_malformed(tables, "definition of a variable");
        tl_var *var = node ? tl_add_output(method->graph, node, type)
                           : tl_add_parameter(method->graph, block, type);
        if (!var) return tl_fail_memory(tables->err);
        var->name = name;
        method->vars[position] = var;
    }
    return TL_OK;
}

static tl_status convert_block(conversion *method, tl_value field, tl_block *block, int depth);

static tl_status convert_node(conversion *method, tl_value row, tl_block *block, int depth) {
    tl_tables *tables = method->tables;
    tl_value operator_field, source_field;
    const tl_list *inputs, *outputs, *blocks;
    int64_t position;
    TL_TRY(tl_read_row(tables, row, "*lll*", &operator_field, &inputs, &outputs, &blocks,
                       &source_field));
    TL_TRY(tl_read_position(tables, operator_field, tables->operator_count, &position));
    const tl_node_pattern *pattern = &tables->operators[position];
    tl_node *node = tl_node_new(method->graph, pattern->kind, NULL, 0);
    if (!node) return tl_fail_memory(tables->err);
    node->callee = pattern->callee;
    node->label = pattern->label;
    node->advice = pattern->advice;
    tl_insert_before(node, block->yield);
    if (!tl_is_none(source_field)) {
        TL_TRY(tl_read_position(tables, source_field, tables->source_count, &position));
        node->source = &tables->sources[position];
    }
    if (blocks->count != node->block_count) return tl_malformed(tables, "node");
    TL_TRY(add_inputs(method, inputs, node));
    for (int i = 0; i < node->block_count; i++)
        TL_TRY(convert_block(method, blocks->items[i], node->blocks[i], depth + 1));
    return define(method, outputs, node, NULL);
}

static tl_status convert_block(conversion *method, tl_value field, tl_block *block, int depth) {
    tl_tables *tables = method->tables;
    if (depth > TL_MAX_BLOCK_DEPTH)
        return tl_fail(tables->err, TL_ERR_UNSUPPORTED, "branches and loops nest more than %d deep",
                       TL_MAX_BLOCK_DEPTH);
    int64_t position;
    const tl_list *parameters, *nodes, *results;
    TL_TRY(tl_read_position(tables, field, method->blocks->count, &position));
    if (method->block_is_taken[position]) return tl_malformed(tables, "use of a block");
    method->block_is_taken[position] = true;
    TL_TRY(
        tl_read_row(tables, method->blocks->items[position], "lll", &parameters, &nodes, &results));
    TL_TRY(define(method, parameters, NULL, block));
    for (int64_t i = 0; i < nodes->count; i++)
        TL_TRY(convert_node(method, nodes->items[i], block, depth));
    return add_inputs(method, results, block->yield);
}

static tl_status convert_arguments(tl_tables *tables, const tl_list *rows, tl_method *method) {
    method->arguments = TL_ARENA_NEW(&tables->module->arena, tl_argument, (size_t)rows->count);
    if (!method->arguments) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < rows->count; i++) {
        tl_argument *argument = &method->arguments[method->argument_count++];
        tl_value absent = {.tag = TL_TAG_COUNT}, value = absent;
        TL_TRY(tl_read_row(tables, rows->items[i], "stb?v", &argument->name, &argument->type,
                           &argument->keyword_only, &value));
        argument->has_default = value.tag != absent.tag;
        if (argument->has_default) argument->default_value = tl_retain(value);
        tl_freeze(argument->default_value);
    }
    return TL_OK;
}

static tl_status convert_method(tl_tables *tables, tl_value row, tl_method *out) {
    conversion method = {.tables = tables};
    const tl_list *arguments;
    TL_TRY(tl_read_row(tables, row, "sbltll", &out->name, &out->required, &arguments,
                       &out->result_type, &method.variables, &method.blocks));
    TL_TRY(convert_arguments(tables, arguments, out));
    method.graph = out->graph = tl_graph_new();
    method.vars = TL_ARENA_NEW(&tables->scratch, tl_var *, (size_t)method.variables->count);
    method.block_is_taken = TL_ARENA_NEW(&tables->scratch, bool, (size_t)method.blocks->count);
    if (!method.graph || !method.vars || !method.block_is_taken) return tl_fail_memory(tables->err);
    tl_block *body = method.graph->body;
    TL_TRY(convert_block(&method, tl_int(0), body, 0));
    if (body->parameter_count != out->argument_count + 1) return tl_malformed(tables, "signature");
    return tl_verify_graph(method.graph, tables->err);
}

static tl_status convert_module(tl_tables *tables, tl_value description) {
    tl_module *module = tables->module;
    const tl_list *types, *values, *sources, *operators, *methods;
    tl_value root_field, members_field;
    int64_t root, members;
    TL_TRY(tl_read_row(tables, description, "sllll**l", &module->name, &types, &values, &sources,
                       &operators, &root_field, &members_field, &methods));
    TL_TRY(tl_convert_tables(tables, types, values, sources, operators));
    TL_TRY(tl_read_position(tables, root_field, tables->value_count, &root));
    TL_TRY(tl_read_position(tables, members_field, tables->value_count, &members));
    module->root = tl_retain(tables->values[root]);
    module->enum_members = tl_retain(tables->values[members]);
    if (module->root.tag != TL_TAG_OBJECT || module->enum_members.tag != TL_TAG_LIST)
        return tl_malformed(tables, "root");
    tl_freeze(module->enum_members);
    module->methods = TL_ARENA_NEW(&module->arena, tl_method, (size_t)methods->count);
    if (!module->methods) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < methods->count; i++)
        TL_TRY(convert_method(tables, methods->items[i], &module->methods[module->method_count++]));
    return TL_OK;
}

tl_status tl_convert(tl_value description, tl_module **out, tl_error *err) {
    tl_tables tables = {.module = tl_module_new(), .err = err};
    if (!tables.module) return tl_fail_memory(err);
    tl_status status = convert_module(&tables, description);
    tl_tables_release(&tables);
    if (status == TL_OK) *out = tables.module;
    else tl_module_free(tables.module);
    return status;
}
