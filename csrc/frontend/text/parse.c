#include "frontend/text/parse.h"

#include <stdlib.h>

#include "frontend/text/overloads.h"
#include "frontend/text/reader.h"

typedef struct parser {
    tl_ir_reader reader;
    tl_map vars; /* of the current function, by name */
} parser;

typedef struct definition {
    const char *name;
    const tl_type *type;
} definition;

/* Lines. */

/* Skips empty lines, and gives the indentation of the next; -1 at the end, or after a failure. */
static int next_indent(tl_ir_reader *reader) {
    while (reader->at[strspn(reader->at, " ")] == '\n') reader->at = strchr(reader->at, '\n') + 1;
    size_t indent = strspn(reader->at, " ");
    return reader->at[indent] && tl_ir_is_readable(reader) ? (int)indent : -1;
}

static void end_line(tl_ir_reader *reader) {
    if (!tl_ir_accept(reader, "\n") && *reader->at)
        tl_ir_reject(reader, "expected the line to end", "");
}

/* Zeroed room for the items of any list on the rest of the line. */
static void *room_for_items(tl_ir_reader *reader, size_t size) {
    size_t most = 1;
    for (const char *at = reader->at; *at && *at != '\n'; at++) most += *at == ',';
    return tl_built(&reader->builder, tl_arena_alloc(&reader->builder.script->scratch, most, size));
}

/* A node's line may end in "# line 12". */
static const tl_source *read_source(tl_ir_reader *reader) {
    if (!tl_ir_accept(reader, "# line")) return NULL;
    tl_source *source =
        tl_built(&reader->builder, TL_ARENA_NEW(&reader->builder.script->arena, tl_source, 1));
    long line = strtol(tl_ir_read_name(reader), NULL, 10);
    if (source) source->line = (int)TL_MIN(line, INT32_MAX);
    return source;
}

/* Variables. */

static int read_definitions(tl_ir_reader *reader, const char *closer, definition **out) {
    int count = 0;
    *out = room_for_items(reader, sizeof **out);
    for (; tl_ir_next_item(reader, closer, count); count++) {
        tl_ir_expect(reader, "%");
        (*out)[count].name = tl_ir_read_name(reader);
        tl_ir_expect(reader, ":");
        (*out)[count].type = tl_ir_read_type(reader);
    }
    return count;
}

/* The printer adds a variable's id to its name, "x_3", and gives only the id for one with none. */
static const char *own_name(parser *p, const char *printed) {
    size_t length = strlen(printed);
    while (length > 0 && strchr("0123456789", printed[length - 1])) length--;
    if (length == 0) return NULL;
    if (!printed[length] || printed[length - 1] != '_') return printed;
    tl_builder *builder = &p->reader.builder;
    return tl_built(builder, tl_arena_string(&builder->script->arena, printed, length - 1));
}

/* As the outputs of `node`, or with NULL as the parameters of the current block. */
static void define(parser *p, const definition *definitions, int count, tl_node *node) {
    tl_builder *builder = &p->reader.builder;
    for (int i = 0; i < count && tl_ir_is_readable(&p->reader); i++) {
        const definition *each = &definitions[i];
        tl_var *var = node ? tl_build_output(builder, node, each->type)
                           : tl_build_parameter(builder, each->type);
        if (tl_map_find_name(&p->vars, each->name))
            tl_ir_reject(&p->reader, "a second definition of %", each->name);
        if (!tl_map_set_name(&p->vars, &builder->script->scratch, each->name, var))
            tl_built(builder, NULL);
        if (var) var->name = own_name(p, each->name);
    }
}

static tl_var *read_input(parser *p, bool is_type) {
    tl_ir_reader *reader = &p->reader;
    if (is_type) {
        tl_value type = {.tag = TL_TAG_TYPE, .type = tl_ir_read_type(reader)};
        return tl_build_constant(&reader->builder, type, tl_simple_type(TL_TYPE_ANY));
    }
    if (!tl_ir_accept(reader, "%")) return tl_ir_read_constant(reader);
    const char *name = tl_ir_read_name(reader);
    tl_var *var = tl_map_find_name(&p->vars, name);
    if (!var) tl_ir_reject(reader, "nothing defines %", name);
    return var;
}

static int read_inputs(parser *p, const char *action, tl_var ***out) {
    int count = 0;
    tl_ir_expect(&p->reader, "(");
    *out = room_for_items(&p->reader, sizeof **out);
    for (; tl_ir_next_item(&p->reader, ")", count); count++)
        (*out)[count] = read_input(p, count == 1 && strcmp(action, "prim::isinstance") == 0);
    return count;
}

/* Nodes. */

/* A device is printed as its name. */
static void make_devices(tl_builder *builder, const tl_operator *op, tl_var **inputs, int count) {
    for (int i = 0; i < op->arg_count && i < count; i++) {
        tl_value device;
        if (!tl_is_constant_of(inputs[i], TL_TAG_STRING) ||
            op->args[i].tags & 1U << TL_TAG_STRING ||
            !tl_builder_note(
                builder, tl_device_new(inputs[i]->constant.string->bytes, &device, builder->err)))
            continue;
        inputs[i] = tl_build_constant(builder, device, NULL);
        tl_release(device);
        if (!inputs[i]) return;
    }
}

static tl_node *build_call(tl_ir_reader *reader, const char *name, tl_var **inputs, int count,
                           int output_count) {
    if (!tl_ir_is_readable(reader)) return NULL;
    tl_callee callee = tl_choose_overload(name, inputs, count, output_count);
    if (!callee.op) {
        tl_ir_reject(reader, "these inputs and outputs fit no operator named ", name);
        return NULL;
    }
    make_devices(&reader->builder, callee.op, inputs, count);
    return tl_build_node(&reader->builder, callee, inputs, count);
}

static void read_block(parser *p, int indent);

static void read_blocks(parser *p, tl_node *node) {
    tl_ir_reader *reader = &p->reader;
    for (int b = 0; node && b < node->block_count; b++) {
        int indent = next_indent(reader);
        tl_ir_expect(reader, node->kind == TL_NODE_LOOP ? "each" : b == 0 ? "then" : "else");
        tl_enter_block(&reader->builder, node, b);
        read_block(p, indent);
        tl_leave_block(&reader->builder, NULL, 0);
    }
}

static void read_node(parser *p) {
    tl_ir_reader *reader = &p->reader;
    tl_builder *builder = &reader->builder;
    definition *outputs = NULL;
    bool has_outputs = reader->at[strspn(reader->at, " ")] == '%';
    int output_count = has_outputs ? read_definitions(reader, "=", &outputs) : 0;
    bool is_unsupported = tl_ir_accept(reader, "unsupported ");
    const char *name = tl_ir_read_name(reader);
    tl_var **inputs;
    int count = read_inputs(p, name, &inputs);
    builder->source = read_source(reader);
    tl_node *node = NULL;
    if (is_unsupported) node = tl_build_unsupported(builder, name, NULL, inputs, count);
    else if (!has_outputs && (!strcmp(name, "yield") || !strcmp(name, "return")))
        tl_build_results(builder, inputs, count);
    else if (!strcmp(name, "prim::If")) node = tl_build_control(builder, TL_NODE_IF, inputs, count);
    else if (!strcmp(name, "prim::Loop"))
        node = tl_build_control(builder, TL_NODE_LOOP, inputs, count);
    else node = build_call(reader, name, inputs, count, output_count);
    end_line(reader);
    read_blocks(p, node);
    define(p, outputs, output_count, node);
}

/* From after its title, which was indented this far. */
static void read_block(parser *p, int indent) {
    tl_ir_reader *reader = &p->reader;
    definition *parameters = NULL;
    int count = tl_ir_accept(reader, "(") ? read_definitions(reader, ")", &parameters) : 0;
    define(p, parameters, count, NULL);
    tl_ir_expect(reader, ":");
    end_line(reader);
    while (next_indent(reader) > indent) read_node(p);
}

/* Functions. */

static tl_class *class_named(tl_builder *builder, const char *name, size_t length) {
    tl_script *script = builder->script;
    const char *own = tl_built(builder, tl_arena_string(&script->scratch, name, length));
    tl_class *class = own ? tl_find_class(script, own) : NULL;
    return class || !own ? class : tl_built(builder, tl_add_class(script, own, TL_CLASS_MODULE));
}

static void read_function(parser *p, tl_class *owner, const char *name, int indent) {
    tl_builder *builder = &p->reader.builder;
    tl_script *script = builder->script;
    tl_function *function = tl_built(builder, tl_add_function(script, owner, name));
    if (!function) return;
    *builder = tl_builder_for(script, function->graph, builder->err);
    p->vars = (tl_map){0};
    read_block(p, indent);
    const tl_block *body = function->graph->body;
    if (body->yield->input_count != 1) tl_ir_reject(&p->reader, "expected one result of ", name);
    if (!tl_built(builder,
                  tl_reserve_arguments(script, function, body->parameter_count) ? p : NULL))
        return;
    function->result_type = tl_input(body->yield, 0)->type;
    for (int i = 0; i < body->parameter_count; i++) {
        const tl_var *parameter = body->parameters[i];
        function->arguments[i].name = parameter->name ? parameter->name : "_";
        function->arguments[i].type = parameter->type;
    }
}

/* The root is of the class that the first parameter names. */
static void read_graph(parser *p, int indent) {
    tl_ir_reader *reader = &p->reader;
    tl_builder *builder = &reader->builder;
    const char *start = reader->at;
    definition *parameters;
    tl_ir_expect(reader, "(");
    bool has_root = read_definitions(reader, ")", &parameters) > 0 && parameters[0].type->name;
    const char *name = has_root ? parameters[0].type->name : "";
    if (!has_root) tl_ir_reject(reader, "the graph's first parameter must be an object", "");
    if (!tl_ir_is_readable(reader)) return;
    reader->at = start;
    read_function(p, class_named(builder, name, strlen(name)), "forward", indent);
    tl_var *class_name = tl_build_string(builder, name);
    if (class_name)
        tl_builder_note(builder, tl_object_new(TL_TAG_OBJECT, class_name->constant.string,
                                               &builder->script->root, builder->err));
}

static void read_script(parser *p) {
    tl_ir_reader *reader = &p->reader;
    int indent = next_indent(reader);
    tl_ir_expect(reader, "graph");
    read_graph(p, indent);
    while ((indent = next_indent(reader)) >= 0) {
        tl_ir_expect(reader, "function ");
        const char *name = tl_ir_read_name(reader), *dot = strrchr(name, '.');
        tl_class *owner = dot ? class_named(&reader->builder, name, (size_t)(dot - name)) : NULL;
        read_function(p, owner, dot ? dot + 1 : name, indent);
    }
}

tl_status tl_parse_ir(const char *text, tl_script **out, tl_error *err) {
    tl_script *script = tl_script_new();
    if (!script) return tl_fail_memory(err);
    parser p = {.reader = {.text = text, .at = text, .builder = {.script = script, .err = err}}};
    read_script(&p);
    if (tl_ir_is_readable(&p.reader)) *out = script;
    else tl_script_free(script);
    return p.reader.builder.status;
}
