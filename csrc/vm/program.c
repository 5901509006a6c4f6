/* From a module to a program: fold, optimize and emit each method. */
#include <string.h>

#include "base/alloc.h"
#include "ir/inspect.h"
#include "passes/autograd.h"
#include "passes/folding/narrowing.h"
#include "vm/autograd/method.h"
#include "vm/instance.h"

void tl_program_release(tl_program *program) {
    if (__atomic_sub_fetch(&program->references, 1, __ATOMIC_ACQ_REL) > 0) return;
    for (int i = 0; i < program->method_count; i++) {
        tl_differentiable_free(program->methods[i].differentiable);
        tl_code_free(program->methods[i].code);
    }
    tl_arena_release(&program->arena);
    tl_module_free(program->module);
    tl_free(program);
    tl_pool_trim();
}

static void free_graph(void *graph) { tl_graph_free(graph); }

/* The program owns the clone. NULL means no memory. */
static tl_graph *keep_clone(tl_program *program, const tl_graph *graph) {
    tl_graph *clone = tl_graph_clone(graph);
    return clone && tl_arena_defer(&program->arena, free_graph, clone) ? clone : NULL;
}

static bool keep_options(tl_program *program, const tl_options *options) {
    const char **names = TL_ARENA_NEW(&program->arena, const char *, options->disabled_count);
    for (int i = 0; names && i < options->disabled_count; i++) {
        names[i] =
            tl_arena_string(&program->arena, options->disabled[i], strlen(options->disabled[i]));
        if (!names[i]) return false;
    }
    program->options = (tl_options){options->optimize, options->disabled_count, names, NULL};
    return names != NULL;
}

/* Counts them, and stores them too unless `found` is NULL. */
static int find_unsupported(const tl_block *block, const tl_node **found, int count) {
    for (const tl_node *node = block->first; node; node = node->next) {
        if (node->kind == TL_NODE_UNSUPPORTED && found) found[count] = node;
        count += node->kind == TL_NODE_UNSUPPORTED;
        for (int b = 0; b < node->block_count; b++)
            count = find_unsupported(node->blocks[b], found, count);
    }
    return count;
}

static tl_status optimize_plain(tl_program *program, tl_graph *graph, tl_text *report,
                                tl_error *err) {
    bool has_changed;
    TL_TRY(tl_drop_autograd(graph, &has_changed, err));
    TL_TRY(tl_optimize_graph(program->module, graph, &program->options, report, err));
    return tl_form_regions(program->module, graph, &program->options, report, err);
}

static tl_status optimize_method(tl_program *program, tl_compiled_method *compiled, tl_error *err) {
    tl_graph *graph = keep_clone(program, compiled->method->graph);
    if (!graph) return tl_fail_memory(err);
    compiled->optimized = graph;
    tl_text report = {0};
    tl_text_put(&report, compiled->report);
    tl_status status =
        compiled->uses_autograd
            ? tl_optimize_recordable(program->module, graph, &program->options, &report, err)
            : optimize_plain(program, graph, &report, err);
    compiled->report = tl_arena_string(&program->arena, report.bytes, report.length);
    if (status == TL_OK && (report.failed || !compiled->report)) status = tl_fail_memory(err);
    tl_text_release(&report);
    return status;
}

static tl_status compile_method(tl_program *program, tl_compiled_method *compiled, tl_error *err) {
    const tl_block *folded = compiled->method->graph->body;
    compiled->optimized = compiled->method->graph;
    compiled->unsupported_count = find_unsupported(folded, NULL, 0);
    if (compiled->unsupported_count > 0) {
        const tl_node **found =
            TL_ARENA_NEW(&program->arena, const tl_node *, compiled->unsupported_count);
        if (!found) return tl_fail_memory(err);
        find_unsupported(folded, found, 0);
        compiled->unsupported = found;
        return TL_OK;
    }
    compiled->uses_autograd = tl_takes_gradients(compiled->method->graph);
    if (program->options.optimize) TL_TRY(optimize_method(program, compiled, err));
    compiled->uses_state = compiled->optimized->body->parameters[0]->use_count > 0;
    return (compiled->uses_autograd ? tl_emit_recordable : tl_emit_code)(compiled->optimized,
                                                                         &compiled->code, err);
}

static tl_status verify_method(const tl_method *method, tl_error *err) {
    TL_TRY(tl_verify_graph(method->graph, err));
    const tl_block *body = method->graph->body;
    if (body->parameter_count == method->argument_count + 1 && body->yield->input_count == 1)
        return TL_OK;
    return tl_fail(err, TL_ERR_FORMAT, "the graph of %s does not fit its signature", method->name);
}

/* Starts each method's report. */
static tl_status narrow_program(tl_program *program, const char *weights, tl_error *err) {
    tl_packing packing;
    TL_TRY(tl_packing_named(weights, &packing, err));
    tl_text *reports = TL_ARENA_NEW(&program->arena, tl_text, program->method_count);
    if (!reports) return tl_fail_memory(err);
    tl_status status = tl_narrow_weights(program->module, packing, reports, err);
    for (int i = 0; i < program->method_count; i++) {
        const char *report =
            tl_arena_string(&program->arena, tl_text_string(&reports[i]), reports[i].length);
        if (status == TL_OK && (reports[i].failed || !report)) status = tl_fail_memory(err);
        program->methods[i].report = report;
        tl_text_release(&reports[i]);
    }
    return status;
}

static tl_status compile_program(tl_program *program, const tl_options *options, tl_error *err) {
    tl_module *module = program->module;
    program->methods = TL_ARENA_NEW(&program->arena, tl_compiled_method, module->method_count);
    if (!program->methods || !keep_options(program, options)) return tl_fail_memory(err);
    program->method_count = module->method_count;
    /* Every thread's calls share these. */
    tl_freeze(module->enum_members);
    for (int i = 0; i < module->method_count; i++) {
        const tl_method *method = program->methods[i].method = &module->methods[i];
        program->methods[i].report = "";
        TL_TRY(verify_method(method, err));
        for (int k = 0; k < method->argument_count; k++)
            tl_freeze(method->arguments[k].default_value);
        program->methods[i].converted = keep_clone(program, method->graph);
        if (!program->methods[i].converted) return tl_fail_memory(err);
    }
    TL_TRY(tl_fold_module(module, err));
    TL_TRY(tl_check_narrow_weights(module, err));
    if (options->weights) TL_TRY(narrow_program(program, options->weights, err));
    for (int i = 0; i < module->method_count; i++)
        TL_TRY(compile_method(program, &program->methods[i], err));
    return TL_OK;
}

tl_status tl_compile_module(tl_module *module, const tl_options *options, tl_instance **out,
                            tl_error *err) {
    tl_program *program = tl_calloc(1, sizeof *program);
    if (!program) {
        tl_module_free(module);
        return tl_fail_memory(err);
    }
    *program = (tl_program){.references = 1, .module = module};
    tl_status status = compile_program(program, options, err);
    if (status == TL_OK) status = tl_instance_new(program, module->root, out, err);
    tl_release(module->root);
    module->root = tl_none();
    tl_program_release(program);
    /* What folding and packing left in the caches is of no use to a run. */
    tl_pool_trim();
    return status;
}
