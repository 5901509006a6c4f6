#include <string.h>

#include "base/alloc.h"
#include "format/sections.h"

/* A file numbers a graph's variables in the order that it defines them. */
typedef struct graph_writer {
    tl_encoder *encoder;
    tl_text *out;
    int *codes; /* of operands, by id; 0 until the variable is defined */
    int next_code;
    int64_t node_count;
} graph_writer;

static void put_definition(graph_writer *w, const tl_var *var) {
    w->codes[var->id] = w->next_code++;
    tl_put_type(w->encoder, w->out, var->type);
    tl_put_name(w->encoder, w->out, var->name);
}

static void put_definitions(graph_writer *w, tl_var *const *vars, int count) {
    tl_put_number(w->out, count);
    for (int i = 0; i < count; i++) put_definition(w, vars[i]);
}

static void put_operand(graph_writer *w, const tl_var *var) {
    if (w->codes[var->id]) {
        tl_put_number(w->out, w->codes[var->id]);
        return;
    }
    tl_put_number(w->out, var->is_undefined ? TL_CODE_NEW_UNDEFINED : TL_CODE_NEW_CONSTANT);
    if (!var->is_undefined) tl_put_value(w->encoder, w->out, var->constant);
    put_definition(w, var);
}

static tl_node_code code_of(graph_writer *w, const tl_node *node) {
    switch (node->kind) {
    case TL_NODE_CALL: return TL_CODE_CALL;
    case TL_NODE_IF: return TL_CODE_IF;
    case TL_NODE_LOOP: return TL_CODE_LOOP;
    case TL_NODE_UNSUPPORTED: return TL_CODE_UNSUPPORTED;
    case TL_NODE_YIELD: return TL_CODE_YIELD;
    case TL_NODE_REGION: break;
    }
    tl_encoder_fail(w->encoder, TL_ERR_INTERNAL, "a folded graph holds a region");
    return TL_CODE_YIELD;
}

static void put_block(graph_writer *w, const tl_block *block) {
    put_definitions(w, block->parameters, block->parameter_count);
    for (const tl_node *node = block->first; node; node = node->next) {
        tl_put_number(w->out, code_of(w, node));
        if (node->kind == TL_NODE_CALL) tl_put_operator(w->encoder, w->out, node->callee);
        if (node->kind == TL_NODE_UNSUPPORTED) tl_put_name(w->encoder, w->out, node->advice);
        tl_put_number(w->out, node->input_count);
        for (int i = 0; i < node->input_count; i++) put_operand(w, tl_input(node, i));
        if (node == block->yield) break;
        w->node_count++;
        tl_put_name(w->encoder, w->out, node->label);
        tl_put_source(w->encoder, w->out, node->source);
        for (int b = 0; b < node->block_count; b++) put_block(w, node->blocks[b]);
        put_definitions(w, node->outputs, node->output_count);
    }
}

static void put_graph(tl_encoder *encoder, tl_text *out, const tl_graph *graph) {
    graph_writer w = {encoder, out, tl_calloc((size_t)graph->var_count, sizeof(int)),
                      TL_CODE_FIRST_VARIABLE, 0};
    if (w.codes) put_block(&w, graph->body);
    else tl_encoder_fail(encoder, TL_ERR_MEMORY, "out of memory");
    if (w.node_count > TL_MAX_FILE_NODES)
        tl_encoder_fail(encoder, TL_ERR_FORMAT, "a method of more than %d nodes cannot be saved",
                        TL_MAX_FILE_NODES);
    tl_free(w.codes);
}

static void put_method(tl_encoder *encoder, tl_text *out, const tl_method *method) {
    tl_put_name(encoder, out, method->name);
    tl_put_number(out, method->required);
    tl_put_number(out, method->argument_count);
    for (int i = 0; i < method->argument_count; i++) {
        const tl_argument *argument = &method->arguments[i];
        tl_put_name(encoder, out, argument->name);
        tl_put_type(encoder, out, argument->type);
        tl_put_number(out, argument->keyword_only);
        tl_put_number(out, argument->broadcast_length);
        tl_put_number(out, argument->has_default);
        if (argument->has_default) tl_put_value(encoder, out, argument->default_value);
    }
    tl_put_type(encoder, out, method->result_type);
    put_graph(encoder, out, method->graph);
}

static void put_module(tl_encoder *encoder, tl_text *out, const tl_instance *instance) {
    const tl_program *program = tl_instance_program(instance);
    tl_put_number(out, program->options.optimize);
    tl_put_number(out, program->options.disabled_count);
    for (int i = 0; i < program->options.disabled_count; i++)
        tl_put_name(encoder, out, program->options.disabled[i]);
    tl_put_name(encoder, out, program->module->name);
    tl_put_value(encoder, out, tl_instance_state(instance));
    tl_put_value(encoder, out, program->module->enum_members);
    tl_put_number(out, program->method_count);
    for (int i = 0; i < program->method_count; i++)
        put_method(encoder, out, program->methods[i].method);
    tl_put_sections(encoder, out, program->module);
}

/* The tables come first in the file, but are complete only once the module is encoded. */
static tl_status encode_program(tl_encoder *encoder, const tl_instance *instance, tl_text *out) {
    tl_text module = {0};
    put_module(encoder, &module, instance);
    tl_put_tables(encoder, out);
    tl_text_append(out, tl_text_string(&module), module.length);
    if (module.failed || out->failed) tl_encoder_fail(encoder, TL_ERR_MEMORY, "out of memory");
    if (out->length > TL_MAX_PROGRAM_BYTES)
        tl_encoder_fail(encoder, TL_ERR_FORMAT, "a program of more than %d bytes cannot be saved",
                        TL_MAX_PROGRAM_BYTES);
    tl_text_release(&module);
    return encoder->status;
}

static tl_status emit(const tl_file_sink *sink, const void *bytes, size_t length, tl_error *err) {
    if (sink->write(sink->data, bytes, length)) return TL_OK;
    return tl_fail(err, TL_ERR_IO, "cannot write the file");
}

enum { CHUNK_BYTES = 64 << 10 };

/* The checksum is of a copy, since a caller may be writing to a view of the state. */
static tl_status emit_data(const tl_encoder *encoder, char *chunk, const tl_file_sink *sink) {
    uint32_t checksum = 0;
    for (int64_t i = 0; i < encoder->tables[TL_TABLE_STORAGES].count; i++) {
        const tl_storage *storage = encoder->storages[i];
        for (int64_t done = 0; done < storage->bytes; done += CHUNK_BYTES) {
            size_t length = (size_t)TL_MIN(storage->bytes - done, CHUNK_BYTES);
            memcpy(chunk, storage->data + done, length);
            checksum = tl_crc32(checksum, chunk, length);
            TL_TRY(emit(sink, chunk, length, encoder->err));
        }
    }
    return emit(sink, &checksum, sizeof checksum, encoder->err);
}

static tl_status emit_file(const tl_encoder *encoder, const tl_text *program,
                           const tl_file_sink *sink) {
    tl_header header = {.version = TL_FORMAT_VERSION,
                        .program_bytes = (int64_t)program->length,
                        .program_checksum = tl_crc32(0, program->bytes, program->length)};
    for (int64_t i = 0; i < encoder->tables[TL_TABLE_STORAGES].count; i++)
        header.data_bytes += encoder->storages[i]->bytes;
    uint8_t start[TL_HEADER_BYTES];
    tl_encode_header(&header, start);
    TL_TRY(emit(sink, start, sizeof start, encoder->err));
    TL_TRY(emit(sink, program->bytes, program->length, encoder->err));
    char *chunk = tl_malloc(CHUNK_BYTES);
    tl_status status = chunk ? emit_data(encoder, chunk, sink) : tl_fail_memory(encoder->err);
    tl_free(chunk);
    return status;
}

tl_status tl_save(const tl_instance *instance, const tl_file_sink *sink, tl_error *err) {
    tl_encoder encoder = {.err = err};
    tl_text program = {0};
    tl_status status = encode_program(&encoder, instance, &program);
    if (status == TL_OK) status = emit_file(&encoder, &program, sink);
    tl_text_release(&program);
    tl_encoder_release(&encoder);
    return status;
}
