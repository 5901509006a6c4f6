#include <string.h>

#include "base/alloc.h"
#include "format/sections.h"
#include "ir/inspect.h"
#include "passes/autograd.h"

typedef struct graph_reader {
    tl_decoder *d;
    tl_graph *graph;
    tl_var **vars; /* in the order of their definitions */
    size_t var_count, var_capacity;
    int64_t node_count;
} graph_reader;

/* Reads the type and the name of `var`, which is NULL if there was no memory for it. */
static tl_status get_definition(graph_reader *r, tl_var *var) {
    if (!var || !tl_grow((void *)&r->vars, &r->var_capacity, r->var_count + 1, sizeof(void *)))
        return tl_fail_memory(r->d->err);
    r->vars[r->var_count++] = var;
    TL_TRY(tl_get_type(r->d, &var->type));
    return tl_get_optional_name(r->d, &var->name);
}

static tl_status get_operand(graph_reader *r, tl_var **var) {
    int64_t code;
    TL_TRY(tl_get_below(r->d, TL_CODE_FIRST_VARIABLE + (int64_t)r->var_count, &code));
    if (code >= TL_CODE_FIRST_VARIABLE) {
        *var = r->vars[code - TL_CODE_FIRST_VARIABLE];
        return TL_OK;
    }
    const tl_type *any = tl_simple_type(TL_TYPE_ANY);
    tl_value value = tl_none();
    if (code == TL_CODE_NEW_CONSTANT) TL_TRY(tl_get_value(r->d, &value));
    *var = code == TL_CODE_NEW_CONSTANT ? tl_constant_new(r->graph, value, any)
                                        : tl_undefined_new(r->graph, any);
    tl_release(value);
    return get_definition(r, *var);
}

static tl_status get_inputs(graph_reader *r, tl_node *node) {
    int count;
    TL_TRY(tl_get_count(r->d, &count));
    for (int i = 0; i < count; i++) {
        tl_var *var;
        TL_TRY(get_operand(r, &var));
        if (!tl_add_input(r->graph, node, var)) return tl_fail_memory(r->d->err);
    }
    return TL_OK;
}

/* An operator that this release lacks is reported as compiling reports it. */
static tl_status get_callee(tl_decoder *d, tl_node *node) {
    int64_t index;
    TL_TRY(tl_get_below(d, d->operator_count, &index));
    const tl_decoded_operator *entry = &d->operators[index];
    if (entry->callee.op) {
        node->callee = entry->callee;
    } else {
        node->kind = TL_NODE_UNSUPPORTED;
        node->label = entry->label;
        node->advice = "a later release may have written the file: upgrade tvmlite";
    }
    return TL_OK;
}

static tl_status get_origin(tl_decoder *d, tl_node *node) {
    const char *label;
    int64_t source;
    TL_TRY(tl_get_optional_name(d, &label));
    TL_TRY(tl_get_below(d, 1 + d->source_count, &source));
    if (!node->label) node->label = label;
    if (source > 0) node->source = &d->sources[source - 1];
    if (node->kind == TL_NODE_UNSUPPORTED && !node->label)
        return tl_fail_damaged(d->err, "an unsupported operator has no name");
    return TL_OK;
}

static tl_status get_block(graph_reader *r, tl_block *block, int depth);

static tl_status get_node(graph_reader *r, tl_node_code code, tl_block *block, int depth) {
    static const tl_node_kind kinds[] = {[TL_CODE_CALL] = TL_NODE_CALL,
                                         [TL_CODE_IF] = TL_NODE_IF,
                                         [TL_CODE_LOOP] = TL_NODE_LOOP,
                                         [TL_CODE_UNSUPPORTED] = TL_NODE_UNSUPPORTED};
    tl_decoder *d = r->d;
    if (++r->node_count > TL_MAX_FILE_NODES)
        return tl_fail(d->err, TL_ERR_FORMAT,
                       "a method in the file is beyond the limit of %d nodes", TL_MAX_FILE_NODES);
    tl_node *node = tl_node_new(r->graph, kinds[code], NULL, 0);
    if (!node) return tl_fail_memory(d->err);
    tl_insert_before(node, block->yield);
    if (code == TL_CODE_CALL) TL_TRY(get_callee(d, node));
    if (code == TL_CODE_UNSUPPORTED) TL_TRY(tl_get_optional_name(d, &node->advice));
    TL_TRY(get_inputs(r, node));
    TL_TRY(get_origin(d, node));
    for (int b = 0; b < node->block_count; b++) TL_TRY(get_block(r, node->blocks[b], depth + 1));
    int count;
    TL_TRY(tl_get_count(d, &count));
    for (int i = 0; i < count; i++) TL_TRY(get_definition(r, tl_add_output(r->graph, node, NULL)));
    return TL_OK;
}

static tl_status get_block(graph_reader *r, tl_block *block, int depth) {
    if (depth > TL_MAX_BLOCK_DEPTH)
        return tl_fail(r->d->err, TL_ERR_FORMAT,
                       "blocks in the file nest beyond the limit of %d levels", TL_MAX_BLOCK_DEPTH);
    int count;
    TL_TRY(tl_get_count(r->d, &count));
    for (int i = 0; i < count; i++)
        TL_TRY(get_definition(r, tl_add_parameter(r->graph, block, NULL)));
    for (;;) {
        int64_t code;
        TL_TRY(tl_get_below(r->d, TL_CODE_UNSUPPORTED + 1, &code));
        if (code == TL_CODE_YIELD) return get_inputs(r, block->yield);
        TL_TRY(get_node(r, (tl_node_code)code, block, depth));
    }
}

static tl_status get_graph(tl_decoder *d, tl_method *method) {
    method->graph = tl_graph_new();
    if (!method->graph) return tl_fail_memory(d->err);
    graph_reader r = {.d = d, .graph = method->graph};
    tl_status status = get_block(&r, method->graph->body, 0);
    tl_free((void *)r.vars);
    if (status != TL_OK) return status;
    if (method->graph->body->parameter_count != 1 + method->argument_count)
        return tl_fail_damaged(d->err, "a graph does not fit its signature");
    return tl_verify_graph(method->graph, d->err);
}

static tl_status get_argument(tl_decoder *d, tl_argument *argument) {
    TL_TRY(tl_get_name(d, &argument->name));
    TL_TRY(tl_get_type(d, &argument->type));
    TL_TRY(tl_get_flag(d, &argument->keyword_only));
    int64_t broadcast_length = 0;
    if (d->version >= 2) TL_TRY(tl_get_below(d, TL_MAX_BROADCAST_LENGTH + 1, &broadcast_length));
    argument->broadcast_length = (int)broadcast_length;
    TL_TRY(tl_get_flag(d, &argument->has_default));
    if (argument->has_default) TL_TRY(tl_get_value(d, &argument->default_value));
    tl_freeze(argument->default_value);
    return TL_OK;
}

static tl_status get_method(tl_decoder *d, tl_method *method) {
    TL_TRY(tl_get_name(d, &method->name));
    TL_TRY(tl_get_flag(d, &method->required));
    TL_TRY(tl_get_array(d, &d->module->arena, sizeof(tl_argument), (void *)&method->arguments,
                        &method->argument_count));
    for (int i = 0; i < method->argument_count; i++) TL_TRY(get_argument(d, &method->arguments[i]));
    TL_TRY(tl_get_type(d, &method->result_type));
    return get_graph(d, method);
}

static bool is_pass(const char *name) {
    for (int i = 0; tl_pass_name(i); i++)
        if (strcmp(tl_pass_name(i), name) == 0) return true;
    return false;
}

/* The file's options are added to those given. Passes come and go between releases, and one that
 * is gone needs no switching off. */
static tl_status get_options(tl_decoder *d, tl_options *options) {
    bool optimize;
    int count;
    TL_TRY(tl_get_flag(d, &optimize));
    TL_TRY(tl_get_count(d, &count));
    const char **names =
        TL_ARENA_NEW(&d->module->arena, const char *, options->disabled_count + count);
    if (!names) return tl_fail_memory(d->err);
    for (int i = 0; i < options->disabled_count; i++) names[i] = options->disabled[i];
    for (int i = 0; i < count; i++) {
        TL_TRY(tl_get_name(d, &names[options->disabled_count]));
        options->disabled_count += is_pass(names[options->disabled_count]);
    }
    options->optimize &= optimize;
    options->disabled = names;
    return TL_OK;
}

static bool is_list_of_enums(tl_value value) {
    for (int64_t i = 0; value.tag == TL_TAG_LIST && i < value.list->count; i++)
        if (value.list->items[i].tag != TL_TAG_ENUM) return false;
    return value.tag == TL_TAG_LIST;
}

static tl_status get_module(tl_decoder *d, tl_options *options) {
    tl_module *module = d->module;
    TL_TRY(get_options(d, options));
    TL_TRY(tl_get_optional_name(d, &module->name));
    TL_TRY(tl_get_value(d, &module->root));
    TL_TRY(tl_get_value(d, &module->enum_members));
    if (!tl_is_none(module->enum_members) && !is_list_of_enums(module->enum_members))
        return tl_fail_damaged(d->err, "its list of enums is malformed");
    tl_freeze(module->enum_members);
    TL_TRY(tl_get_array(d, &module->arena, sizeof(tl_method), (void *)&module->methods,
                        &module->method_count));
    for (int i = 0; i < module->method_count; i++) TL_TRY(get_method(d, &module->methods[i]));
    if (d->version >= 2) TL_TRY(tl_get_sections(d));
    for (int i = 0; d->version < 2 && i < module->method_count; i++)
        TL_TRY(tl_note_lost_gradient_modes(
            module->methods[i].graph,
            "it comes from a .tvml file of version 1, which has lost any no_grad blocks. Compile the script again",
            d->err));
    if (module->root.tag != TL_TAG_OBJECT || module->root.counted->frozen)
        return tl_fail_damaged(d->err, "its state is not an object of its own");
    return d->at == d->end ? TL_OK : tl_fail_damaged(d->err, "bytes follow its program");
}

static tl_status decode(tl_decoder *d, const tl_file_source *source, const tl_header *header,
                        tl_options *options) {
    uint8_t *program = tl_arena_alloc(&d->arena, (size_t)header->program_bytes, 1);
    if (!program || !d->module) return tl_fail_memory(d->err);
    TL_TRY(tl_read_bytes(source, TL_HEADER_BYTES, program, header->program_bytes, d->err));
    if (tl_crc32(0, program, (size_t)header->program_bytes) != header->program_checksum)
        return tl_fail_damaged(d->err, "its program fails its checksum");
    d->at = program;
    d->end = program + header->program_bytes;
    TL_TRY(tl_get_tables(d, source, header));
    return get_module(d, options);
}

tl_status tl_read_compiled(const tl_file_source *source, tl_options *options, tl_module **out,
                           tl_error *err) {
    tl_header header;
    TL_TRY(tl_read_header(source, &header, err));
    tl_decoder d = {.version = header.version, .module = tl_module_new(), .err = err};
    tl_status status = decode(&d, source, &header, options);
    tl_decoder_release(&d);
    if (status == TL_OK) *out = d.module;
    else tl_module_free(d.module);
    return status;
}
