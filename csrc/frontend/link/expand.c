/* Copies a function's nodes into the method that is being written, and offers each to the handlers.
 */
#include "base/alloc.h"
#include "frontend/link/linker.h"
#include "frontend/sources.h"

/* Sources. */

static bool is_models_own(const tl_source *source) {
    if (!source) return false;
    return source->file ? !tl_is_pytorch_file(source->file, strlen(source->file))
                        : source->text != NULL;
}

static const char *joined_scope(tl_linker *linker, const char *outer, const char *inner) {
    if (!outer || !inner) return outer ? outer : inner;
    tl_text text = {0};
    tl_text_printf(&text, "%s.%s", outer, inner);
    char *scope =
        text.failed ? NULL : tl_arena_string(&linker->module->arena, text.bytes, text.length);
    tl_text_release(&text);
    return tl_built(&linker->builder, scope);
}

/* Where a node of the current function stands once it is expanded. */
static const tl_source *expanded_source(tl_linker *linker, const tl_source *own) {
    const tl_expansion *expansion = linker->expansion;
    const tl_source *place = expansion->caller && !is_models_own(own) ? expansion->caller : own;
    if (place == own && !expansion->scope) return own;
    const void *key[] = {place, expansion->scope, own ? own->scope : NULL};
    void **slot = tl_built(
        &linker->builder, tl_map_slot(&linker->sources, &linker->scratch, (void *)key, sizeof key));
    if (!slot || *slot) return slot ? *slot : NULL;
    tl_source *source =
        tl_built(&linker->builder, TL_ARENA_NEW(&linker->module->arena, tl_source, 1));
    if (!source) return NULL;
    if (place) *source = *place;
    source->scope = joined_scope(linker, expansion->scope, own ? own->scope : NULL);
    return *slot = source;
}

/* Variables. */

static tl_var *copy_constant(tl_linker *linker, const tl_var *original) {
    tl_builder *builder = &linker->builder;
    if (original->is_undefined) return tl_build_undefined(builder, original->type);
    tl_value value = original->constant;
    bool is_string = value.tag == TL_TAG_STRING;
    /* Equal strings are separate values, so they go by their hash, and are compared. */
    uint64_t key[] = {value.tag, (uintptr_t)original->type,
                      is_string ? tl_string_hash(value.string) : (uint64_t)value.i};
    void **slot =
        tl_built(builder, tl_map_slot(&linker->constant_vars, &linker->scratch, key, sizeof key));
    if (!slot) return NULL;
    const tl_var *earlier = *slot;
    if (!earlier || (is_string && !tl_strings_equal(earlier->constant.string, value.string)))
        *slot = tl_built(builder, tl_constant_new(builder->graph, value, original->type));
    return *slot;
}

static tl_var *copy_of(tl_linker *linker, const tl_var *original) {
    tl_var **copy = &linker->expansion->copies[original->id];
    if (!*copy && original->is_constant) *copy = copy_constant(linker, original);
    if (!*copy)
        tl_builder_fail(&linker->builder, TL_ERR_FORMAT,
                        "%s uses a variable that it has not defined",
                        linker->expansion->function->name);
    return *copy;
}

static tl_var *named_as(tl_var *copy, const tl_var *original) {
    if (copy) copy->name = original->name;
    return copy;
}

static void add_outputs(tl_linker *linker, const tl_linked_node *node, tl_node *copy) {
    for (int i = 0; i < node->original->output_count; i++) {
        const tl_var *output = node->original->outputs[i];
        node->outputs[i] = named_as(tl_build_output(&linker->builder, copy, output->type), output);
    }
}

/* Nodes. */

void tl_link_as_call(tl_linker *linker, const tl_linked_node *node, tl_callee callee) {
    add_outputs(linker, node,
                tl_build_node(&linker->builder, callee, node->inputs, node->original->input_count));
}

void tl_link_as_unsupported(tl_linker *linker, const tl_linked_node *node, const char *label,
                            const char *advice) {
    add_outputs(linker, node,
                tl_build_unsupported(&linker->builder, label, advice, node->inputs,
                                     node->original->input_count));
}

const char *tl_name_input(tl_linker *linker, const tl_linked_node *node, int i) {
    if (tl_is_constant_of(node->inputs[i], TL_TAG_STRING))
        return node->inputs[i]->constant.string->bytes;
    tl_builder_fail(&linker->builder, TL_ERR_FORMAT, "%s needs a constant for a name",
                    node->original->callee.op->name);
    return "";
}

static void link_call(tl_linker *linker, const tl_linked_node *node) {
    static tl_link_handler *const handlers[] = {tl_link_objects, tl_link_calls, tl_link_withs,
                                                tl_link_awaits, tl_link_operators};
    const tl_node *original = node->original;
    if (!tl_callee_accepts(original->callee, original->input_count, original->output_count)) {
        tl_builder_fail(&linker->builder, TL_ERR_FORMAT,
                        "a call of %s has the wrong number of inputs or outputs",
                        original->callee.op->name);
        return;
    }
    for (size_t i = 0; i < TL_COUNT_OF(handlers); i++)
        if (handlers[i](linker, node)) return;
    tl_link_as_call(linker, node, original->callee);
}

static void link_nodes(tl_linker *linker, const tl_block *block);

static void link_control(tl_linker *linker, const tl_linked_node *node) {
    tl_builder *builder = &linker->builder;
    const tl_node *original = node->original;
    tl_node *copy = tl_build_control(builder, original->kind, node->inputs, original->input_count);
    for (int b = 0; b < original->block_count; b++) {
        const tl_block *block = original->blocks[b];
        tl_enter_block(builder, copy, b);
        for (int i = 0; i < block->parameter_count; i++) {
            const tl_var *parameter = block->parameters[i];
            linker->expansion->copies[parameter->id] =
                named_as(tl_build_parameter(builder, parameter->type), parameter);
        }
        link_nodes(linker, block);
        for (int i = 0; i < block->yield->input_count && !tl_linker_failed(linker); i++)
            tl_build_results(builder, TL_VARS(copy_of(linker, tl_input(block->yield, i))));
        tl_leave_block(builder, NULL, 0);
    }
    add_outputs(linker, node, copy);
}

static void link_node(tl_linker *linker, const tl_linked_node *node) {
    const tl_node *original = node->original;
    for (int i = 0; i < original->input_count; i++)
        node->inputs[i] = copy_of(linker, tl_input(original, i));
    linker->builder.source = expanded_source(linker, original->source);
    if (tl_linker_failed(linker)) return;
    if (original->kind == TL_NODE_CALL) link_call(linker, node);
    else if (original->kind != TL_NODE_UNSUPPORTED) link_control(linker, node);
    else tl_link_as_unsupported(linker, node, original->label, original->advice);
    for (int i = 0; i < original->output_count; i++)
        linker->expansion->copies[original->outputs[i]->id] = node->outputs[i];
}

static void link_nodes(tl_linker *linker, const tl_block *block) {
    enum { FEW_VARS = 16 };
    /* A `with` whose body always raises has no exit. */
    const struct tl_open_with *open_withs = linker->open_withs;
    for (const tl_node *original = block->first;
         original != block->yield && !tl_linker_failed(linker); original = original->next) {
        int count = original->input_count + original->output_count;
        tl_var *few[FEW_VARS] = {0};
        tl_var **vars = count <= FEW_VARS ? few : TL_LINKER_NEW(linker, tl_var *, count);
        linker->work += count / FEW_VARS;
        if (vars)
            link_node(linker, &(tl_linked_node){original, vars, vars + original->input_count});
    }
    linker->open_withs = open_withs;
}

/* Functions. */

static bool may_expand(tl_linker *linker, const tl_function *function, int count, int depth) {
    tl_builder *builder = &linker->builder;
    const tl_graph *graph = function->graph;
    if (!graph || graph->body->parameter_count != count || graph->body->yield->input_count != 1)
        tl_builder_fail(builder, TL_ERR_FORMAT, "a call of %s does not fit it", function->name);
    else linker->work += TL_MAX(graph->node_count, graph->var_count / 4);
    if (depth > TL_MAX_CALL_DEPTH)
        tl_builder_fail(builder, TL_ERR_UNSUPPORTED, "calls nest more than %d deep",
                        TL_MAX_CALL_DEPTH);
    if (linker->work > TL_MAX_LINKED_NODES)
        tl_builder_fail(builder, TL_ERR_UNSUPPORTED,
                        "with its calls expanded, the model has more than %d nodes",
                        TL_MAX_LINKED_NODES);
    return !tl_linker_failed(linker);
}

tl_var *tl_expand(tl_linker *linker, const tl_function *function, const char *scope,
                  tl_var *const *arguments, int count) {
    tl_builder *builder = &linker->builder;
    const tl_source *call_site = builder->source;
    tl_expansion expansion = {.function = function,
                              .scope = scope,
                              .caller = is_models_own(call_site) ? call_site : NULL,
                              .depth = linker->expansion ? linker->expansion->depth + 1 : 0,
                              .outer = linker->expansion};
    if (!may_expand(linker, function, count, expansion.depth)) return NULL;
    const tl_block *body = function->graph->body;
    expansion.copies =
        tl_built(builder, tl_calloc((size_t)function->graph->var_count, sizeof(tl_var *)));
    if (!expansion.copies) return NULL;
    for (int i = 0; i < count; i++) expansion.copies[body->parameters[i]->id] = arguments[i];
    linker->expansion = &expansion;
    link_nodes(linker, body);
    tl_var *result = tl_linker_failed(linker) ? NULL : copy_of(linker, tl_input(body->yield, 0));
    linker->expansion = expansion.outer;
    builder->source = call_site;
    tl_free((void *)expansion.copies);
    return result;
}
