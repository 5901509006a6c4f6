/* The graphs of a description: what each of PyTorch's kinds of node is in our IR. */
#include "frontend/builder.h"
#include "frontend/description/tables.h"
#include "values/scalar.h"

/* One function on its way to a graph. */
typedef struct conversion {
    tl_tables *tables;
    tl_builder builder;
    const tl_list *blocks;
    bool *block_is_taken; /* a block that came twice could make the graph exponentially large */
    tl_map vars;          /* by id */
} conversion;

typedef struct described_node {
    const struct tl_described_operator *op;
    tl_value attribute;
    tl_var **inputs;
    int input_count;
    const tl_list *outputs, *blocks;
} described_node;

typedef tl_status node_converter(conversion *function, const described_node *node);

typedef struct tl_described_operator {
    const char *kind, *schema;
    node_converter *convert;
    int variant;
} described_operator;

/* Variables. */

static tl_status read_inputs(conversion *function, const tl_list *ids, tl_var ***vars) {
    tl_tables *tables = function->tables;
    *vars = TL_ARENA_NEW(&tables->scratch, tl_var *, (size_t)ids->count);
    if (!*vars) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < ids->count; i++) {
        int64_t id;
        TL_TRY(tl_read_field(tables, ids->items[i], 'i', &id));
        (*vars)[i] = tl_map_find(&function->vars, &id, sizeof id);
        if (!(*vars)[i]) return tl_malformed(tables, "use of a variable");
    }
    return TL_OK;
}

static tl_status bind_id(conversion *function, tl_value definition, tl_var *var) {
    tl_tables *tables = function->tables;
    int64_t id;
    const tl_type *type;
    const char *name;
    TL_TRY(function->builder.status);
    TL_TRY(tl_read_row(tables, definition, "itk", &id, &type, &name));
    void **slot = tl_map_slot(&function->vars, &tables->scratch, &id, sizeof id);
    if (!slot) return tl_fail_memory(tables->err);
    *slot = var;
    /* PyTorch's name is "x.1", or a number for a value that has none. */
    if (var->is_constant || var->name || !name[strspn(name, "0123456789")]) return TL_OK;
    var->name = tl_arena_string(&tables->script->arena, name, strcspn(name, "."));
    return var->name ? TL_OK : tl_fail_memory(tables->err);
}

/* As the outputs of `node`, or with NULL as the parameters of the current block. */
static tl_status define(conversion *function, const tl_list *definitions, tl_node *node) {
    tl_builder *builder = &function->builder;
    TL_TRY(builder->status);
    for (int64_t i = 0; i < definitions->count; i++) {
        int64_t id;
        const tl_type *type;
        TL_TRY(tl_read_row(function->tables, definitions->items[i], "it.", &id, &type));
        TL_TRY(bind_id(function, definitions->items[i],
                       node ? tl_build_output(builder, node, type)
                            : tl_build_parameter(builder, type)));
    }
    return TL_OK;
}

/* For a node that must have one output, and at least `input_count` inputs. */
static tl_status read_output_type(conversion *function, const described_node *node, int input_count,
                                  const tl_type **type) {
    int64_t id;
    if (node->outputs->count != 1 || node->input_count < input_count)
        return tl_malformed(function->tables, "node");
    return tl_read_row(function->tables, node->outputs->items[0], "it.", &id, type);
}

static tl_status bind_output(conversion *function, const described_node *node, tl_var *var) {
    return bind_id(function, node->outputs->items[0], var);
}

static tl_status read_name(conversion *function, const described_node *node, const char **name) {
    return tl_read_field(function->tables, node->attribute, 'k', (void *)name);
}

/* The kinds of node. */

static tl_status convert_operator(conversion *function, const described_node *node) {
    tl_builder *builder = &function->builder;
    const described_operator *op = node->op;
    return define(function, node->outputs,
                  op->schema ? tl_build_schema(builder, op->schema, node->inputs, node->input_count)
                             : tl_build_unsupported(builder, op->kind, NULL, node->inputs,
                                                    node->input_count));
}

static tl_status convert_constant(conversion *function, const described_node *node) {
    const tl_type *type;
    tl_value value;
    TL_TRY(read_output_type(function, node, 0, &type));
    TL_TRY(tl_read_field(function->tables, node->attribute, 'v', &value));
    bool is_wrapped = type->kind == TL_TYPE_TENSOR && tl_is_number(value);
    return bind_output(function, node,
                       is_wrapped ? tl_build_wrapped_number(&function->builder, value)
                                  : tl_build_constant(&function->builder, value, type));
}

static tl_status convert_uninitialized(conversion *function, const described_node *node) {
    const tl_type *type;
    TL_TRY(read_output_type(function, node, 0, &type));
    return bind_output(function, node, tl_build_undefined(&function->builder, type));
}

static tl_status convert_block(conversion *function, tl_value field);

static tl_status convert_control(conversion *function, const described_node *node) {
    tl_builder *builder = &function->builder;
    tl_node *control =
        tl_build_control(builder, (tl_node_kind)node->op->variant, node->inputs, node->input_count);
    TL_TRY(builder->status);
    if (node->blocks->count != control->block_count) return tl_malformed(function->tables, "node");
    for (int b = 0; b < control->block_count; b++) {
        tl_enter_block(builder, control, b);
        TL_TRY(convert_block(function, node->blocks->items[b]));
        tl_leave_block(builder, NULL, 0);
    }
    builder->source = control->source;
    return define(function, node->outputs, control);
}

static tl_status convert_field_read(conversion *function, const described_node *node) {
    const tl_type *type;
    const char *name;
    TL_TRY(read_output_type(function, node, 1, &type));
    TL_TRY(read_name(function, node, &name));
    return bind_output(function, node,
                       tl_build_field_read(&function->builder, node->inputs[0], name, type));
}

static tl_status convert_field_write(conversion *function, const described_node *node) {
    const char *name;
    if (node->input_count != 2) return tl_malformed(function->tables, "node");
    TL_TRY(read_name(function, node, &name));
    tl_build_field_write(&function->builder, node->inputs[0], name, node->inputs[1]);
    return function->builder.status;
}

static tl_status convert_creation(conversion *function, const described_node *node) {
    tl_builder *builder = &function->builder;
    const tl_type *type;
    TL_TRY(read_output_type(function, node, 0, &type));
    if (!type->name) return tl_malformed(function->tables, "node");
    return bind_output(
        function, node,
        TL_BUILD(builder, "prim::CreateObject", type, tl_build_string(builder, type->name)));
}

static tl_status convert_isinstance(conversion *function, const described_node *node) {
    static const tl_type every_tuple = {.kind = TL_TYPE_TUPLE, .count = -1};
    tl_tables *tables = function->tables;
    const tl_type *result;
    const tl_list *fields;
    TL_TRY(read_output_type(function, node, 1, &result));
    TL_TRY(tl_read_field(tables, node->attribute, 'l', (void *)&fields));
    const tl_type **types = TL_ARENA_NEW(&tables->scratch, const tl_type *, (size_t)fields->count);
    if (!types) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < fields->count; i++) {
        types[i] = &every_tuple;
        if (!tl_is_none(fields->items[i]))
            TL_TRY(tl_read_field(tables, fields->items[i], 't', (void *)&types[i]));
    }
    return bind_output(
        function, node,
        tl_build_isinstance(&function->builder, node->inputs[0], types, (int)fields->count));
}

/* A node of ir/calls.h. The names in the attribute, if any, come before the inputs. */
static tl_status convert_script_node(conversion *function, const described_node *node) {
    tl_builder *builder = &function->builder;
    tl_script_node kind = (tl_script_node)node->op->variant;
    const char *names[2] = {0};
    if (kind == TL_CALL_METHOD)
        TL_TRY(tl_read_row(function->tables, node->attribute, "kk", &names[0], &names[1]));
    else if (!tl_is_none(node->attribute)) TL_TRY(read_name(function, node, &names[0]));
    tl_node *call = tl_build_node(builder, tl_script_callee(kind), NULL, 0);
    for (int i = 0; i < 2 && names[i]; i++)
        tl_build_inputs(builder, call, TL_VARS(tl_build_string(builder, names[i])));
    tl_build_inputs(builder, call, node->inputs, node->input_count);
    /* PyTorch gives the exit of a `with` an output that nothing reads. */
    return kind == TL_EXIT_WITH ? builder->status : define(function, node->outputs, call);
}

/* A fork runs at once, so a future is its value. */
static tl_status convert_wait(conversion *function, const described_node *node) {
    const tl_type *type;
    TL_TRY(read_output_type(function, node, 1, &type));
    return bind_output(function, node, node->inputs[0]);
}

static tl_status convert_python_call(conversion *function, const described_node *node) {
    const char *name;
    TL_TRY(read_name(function, node, &name));
    tl_text label = {0};
    tl_text_printf(&label, "%s[%s]", node->op->kind, name);
    tl_node *call = tl_build_unsupported(&function->builder, label.failed ? NULL : label.bytes,
                                         NULL, node->inputs, node->input_count);
    tl_text_release(&label);
    return define(function, node->outputs, call);
}

/* Any other kind is a call of the operator that its schema names. */
static const described_operator special_kinds[] = {
    {"prim::Constant", .convert = convert_constant},
    {"prim::Uninitialized", .convert = convert_uninitialized},
    {"prim::If", .convert = convert_control, .variant = TL_NODE_IF},
    {"prim::Loop", .convert = convert_control, .variant = TL_NODE_LOOP},
    {"prim::GetAttr", .convert = convert_field_read},
    {"prim::SetAttr", .convert = convert_field_write},
    {"prim::CreateObject", .convert = convert_creation},
    {"prim::isinstance", .convert = convert_isinstance},
    {"prim::CallFunction", .convert = convert_script_node, .variant = TL_CALL_FUNCTION},
    {"prim::CallMethod", .convert = convert_script_node, .variant = TL_CALL_METHOD},
    {"prim::ModuleContainerIndex", .convert = convert_script_node, .variant = TL_PICK_MODULE},
    {"prim::Enter", .convert = convert_script_node, .variant = TL_ENTER_WITH},
    {"prim::Exit", .convert = convert_script_node, .variant = TL_EXIT_WITH},
    {"prim::fork", .convert = convert_script_node, .variant = TL_CALL_FUNCTION},
    {"aten::wait", .convert = convert_wait},
    {"prim::awaitable", .convert = convert_script_node, .variant = TL_AWAIT_LATER},
    {"prim::awaitable_nowait", .convert = convert_script_node, .variant = TL_AWAIT_DONE},
    {"prim::awaitable_wait", .convert = convert_script_node, .variant = TL_AWAIT_VALUE},
    {"prim::PythonOp", .convert = convert_python_call},
    {"prim::ListConstruct", "prim::ListConstruct(...) -> t[]", .convert = convert_operator},
    {"prim::ListUnpack", "prim::ListUnpack(t[] list) -> ...", .convert = convert_operator},
    {"prim::TupleConstruct", "prim::TupleConstruct(...) -> Any", .convert = convert_operator},
    {"prim::TupleUnpack", "prim::TupleUnpack(Any tup) -> ...", .convert = convert_operator},
    {"prim::DictConstruct", "prim::DictConstruct(...) -> Any", .convert = convert_operator},
};

tl_status tl_convert_operators(tl_tables *tables, const tl_list *operators) {
    tables->operators =
        TL_ARENA_NEW(&tables->scratch, described_operator, (size_t)operators->count);
    if (!tables->operators) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < operators->count; tables->operator_count = ++i) {
        described_operator *op = &tables->operators[i];
        op->convert = convert_operator;
        TL_TRY(tl_read_row(tables, operators->items[i], "k?k", &op->kind, &op->schema));
        if (op->schema && strcmp(op->schema, "(no schema)") == 0) op->schema = NULL;
        for (size_t k = 0; k < TL_COUNT_OF(special_kinds); k++)
            if (strcmp(special_kinds[k].kind, op->kind) == 0) *op = special_kinds[k];
    }
    return TL_OK;
}

/* Blocks. */

static tl_status convert_node(conversion *function, tl_value row) {
    tl_tables *tables = function->tables;
    described_node node;
    tl_value operator_field, source_field;
    const tl_list *inputs;
    int64_t position;
    TL_TRY(tl_read_row(tables, row, "**lll*", &operator_field, &node.attribute, &inputs,
                       &node.outputs, &node.blocks, &source_field));
    if (!tl_is_none(source_field)) {
        TL_TRY(tl_read_position(tables, source_field, tables->source_count, &position));
        function->builder.source = &tables->sources[position];
    }
    TL_TRY(tl_read_position(tables, operator_field, tables->operator_count, &position));
    node.op = &tables->operators[position];
    node.input_count = (int)inputs->count;
    TL_TRY(read_inputs(function, inputs, &node.inputs));
    return node.op->convert(function, &node);
}

/* Fills the builder's current block. */
static tl_status convert_block(conversion *function, tl_value field) {
    tl_tables *tables = function->tables;
    int64_t position;
    const tl_list *parameters, *nodes, *ids;
    tl_var **results;
    TL_TRY(tl_read_position(tables, field, function->blocks->count, &position));
    if (function->block_is_taken[position]) return tl_malformed(tables, "use of a block");
    function->block_is_taken[position] = true;
    TL_TRY(
        tl_read_row(tables, function->blocks->items[position], "lll", &parameters, &nodes, &ids));
    TL_TRY(define(function, parameters, NULL));
    for (int64_t i = 0; i < nodes->count; i++) TL_TRY(convert_node(function, nodes->items[i]));
    TL_TRY(read_inputs(function, ids, &results));
    tl_build_results(&function->builder, results, (int)ids->count);
    return function->builder.status;
}

tl_status tl_convert_graph(tl_tables *tables, const tl_list *blocks, tl_graph *graph) {
    conversion function = {tables, tl_builder_for(tables->script, graph, tables->err), blocks,
                           .block_is_taken =
                               TL_ARENA_NEW(&tables->scratch, bool, (size_t)blocks->count)};
    if (!function.block_is_taken) return tl_fail_memory(tables->err);
    return convert_block(&function, tl_int(0));
}
