#include "vm/autograd/method.h"

#include <string.h>

#include "base/alloc.h"
#include "passes/autograd.h"
#include "passes/folding/catalogue.h"
#include "values/walk.h"
#include "vm/autograd/regions.h"
#include "vm/autograd/tape.h"

/* The others drop, merge or move calls whose results autograd can tell apart, or make regions that
 * hide what a derivative reads. */
static bool suits_recording(const char *pass) {
    static const char *const names[] = {
        "constants", "branches",    "type_tests",       "tuples",          "split_tuples", "lists",
        "dicts",     "fields",      "ranks_and_dtypes", "sizes",           "traced_sizes", "unroll",
        "dead_code", "fuse_linear", "pack_weights",     "fuse_elementwise"};
    for (size_t i = 0; i < TL_COUNT_OF(names); i++)
        if (strcmp(names[i], pass) == 0) return true;
    return false;
}

tl_status tl_optimize_recordable(tl_module *module, tl_graph *graph, const tl_options *asked,
                                 tl_text *report, tl_error *err) {
    if (!asked->optimize) return TL_OK;
    int count = 0;
    while (tl_pass_name(count)) count++;
    const char **disabled = TL_ARENA_NEW(&graph->arena, const char *, count);
    if (!disabled) return tl_fail_memory(err);
    tl_options options = {.optimize = true, .disabled = disabled};
    for (int i = 0; i < count; i++)
        if (!suits_recording(tl_pass_name(i)) || !tl_pass_is_enabled(asked, tl_pass_name(i)))
            disabled[options.disabled_count++] = tl_pass_name(i);
    TL_TRY(tl_expose_requirements(graph, err));
    TL_TRY(tl_optimize_graph(module, graph, &options, report, err));
    TL_TRY(tl_expose_saved_values(graph, err));
    TL_TRY(tl_form_regions(module, graph, &options, report, err));
    tl_end_exposure(graph);
    return TL_OK;
}

tl_status tl_emit_recordable(const tl_graph *graph, tl_code **code, tl_error *err) {
    TL_TRY(tl_emit_code(graph, code, err));
    /* A result that took over an argument's descriptor would have its history too. */
    for (tl_call_site *call = (*code)->sites; call < (*code)->sites + (*code)->site_count; call++)
        for (int i = 0; i < TL_MIN(call->node->input_count, 64); i++)
            if (tl_type_tags(tl_input(call->node, i)->type) >> TL_TAG_TENSOR & 1)
                call->site.dying_args &= ~((uint64_t)1 << i);
    return TL_OK;
}

/* Programs. */

static void free_program(tl_derived_program *program) {
    if (!program) return;
    tl_code_free(program->code);
    tl_graph_free(program->graph);
    tl_module_free(program->module);
    tl_free(program);
}

/* Takes `graph`, which may be NULL. NULL means no memory. */
static tl_derived_program *new_program(tl_graph *graph, size_t key_length) {
    tl_derived_program *program = tl_calloc(1, sizeof *program + key_length * sizeof(uint64_t));
    if (!program) {
        tl_graph_free(graph);
        return NULL;
    }
    program->graph = graph;
    program->module = tl_module_new();
    if (graph && program->module) return program;
    free_program(program);
    return NULL;
}

static tl_status compile_recordable(tl_derived_program *program, const tl_options *options,
                                    tl_error *err) {
    TL_TRY(tl_optimize_recordable(program->module, program->graph, options, NULL, err));
    return tl_emit_recordable(program->graph, &program->code, err);
}

static tl_status compile_program(const tl_differentiable *method, const tl_program_request *request,
                                 tl_derived_program *program, tl_error *err) {
    tl_options options = *method->options;
    options.optimize &= program->is_optimized;
    TL_TRY(request->derive(request->data, program->graph));
    if (request->is_recorded) return compile_recordable(program, &options, err);
    TL_TRY(tl_optimize_graph(program->module, program->graph, &options, NULL, err));
    TL_TRY(tl_form_regions(program->module, program->graph, &options, NULL, err));
    return tl_emit_code(program->graph, &program->code, err);
}

static uint64_t hash_of(const tl_program_request *request) {
    uint64_t hash = 0;
    for (size_t i = 0; i < request->key_length; i++)
        hash = ((hash << 7 | hash >> 57) ^ request->key[i]) * 0x9e3779b97f4a7c15U;
    return hash;
}

static tl_derived_program *take_kept(tl_differentiable *method, const tl_program_request *request,
                                     uint64_t hash) {
    for (int i = 0; i < TL_KEPT_PROGRAMS; i++) {
        if (__atomic_load_n(&method->hashes[i], __ATOMIC_RELAXED) != hash) continue;
        tl_derived_program *kept =
            __atomic_exchange_n(&method->programs[i], NULL, __ATOMIC_ACQUIRE);
        if (kept && kept->key_length == request->key_length &&
            memcmp(kept->key, request->key, request->key_length * sizeof(uint64_t)) == 0)
            return kept;
        free_program(kept);
    }
    return NULL;
}

tl_status tl_take_program(tl_differentiable *method, const tl_program_request *request,
                          tl_derived_program **program, tl_error *err) {
    /* Where the steps differ from call to call, or are very many, optimizing pays only for a
     * program that is wanted a second time. */
    enum { HOPEFUL_PROGRAMS = 8, MOST_HOPEFUL_STEPS = 4096, MOST_KEPT_STEPS = 16384 };
    uint64_t hash = hash_of(request);
    tl_derived_program *kept = take_kept(method, request, hash);
    *program = kept;
    if (kept && kept->is_optimized) return TL_OK;
    bool is_hopeful =
        __atomic_fetch_add(&method->compiled_count, 1, __ATOMIC_RELAXED) < HOPEFUL_PROGRAMS &&
        request->step_count <= MOST_HOPEFUL_STEPS;
    bool optimizes = kept || is_hopeful;
    free_program(kept);
    tl_derived_program *made = *program = new_program(tl_graph_new(), request->key_length);
    if (!made) return tl_fail_memory(err);
    made->is_optimized = optimizes;
    made->is_worth_keeping = request->step_count <= MOST_KEPT_STEPS;
    made->hash = hash;
    made->key_length = request->key_length;
    memcpy(made->key, request->key, request->key_length * sizeof(uint64_t));
    tl_status status = compile_program(method, request, made, err);
    if (status != TL_OK) free_program(made);
    return status;
}

void tl_return_program(tl_differentiable *method, tl_derived_program *program) {
    if (!program->is_worth_keeping) {
        free_program(program);
        return;
    }
    uint64_t hash = program->hash;
    for (int i = 0; i < TL_KEPT_PROGRAMS; i++) {
        tl_derived_program *none = NULL;
        if (!__atomic_compare_exchange_n(&method->programs[i], &none, program, false,
                                         __ATOMIC_RELEASE, __ATOMIC_RELAXED))
            continue;
        __atomic_store_n(&method->hashes[i], hash, __ATOMIC_RELAXED);
        return;
    }
    uint32_t turn = __atomic_load_n(&method->compiled_count, __ATOMIC_RELAXED) % TL_KEPT_PROGRAMS;
    __atomic_store_n(&method->hashes[turn], hash, __ATOMIC_RELAXED);
    free_program(__atomic_exchange_n(&method->programs[turn], program, __ATOMIC_ACQ_REL));
}

/* Methods. */

/* Whether an entry of the catalogue is a tensor, or an object with one among its attributes. */
static bool holds_weights(tl_value entry, int depth) {
    const tl_type *type = tl_entry_type(entry);
    if (entry.tag != TL_TAG_OBJECT) return type && type->kind == TL_TYPE_TENSOR;
    const tl_dict_entry *field;
    for (int64_t at = 0;
         depth < TL_MAX_NESTING && (field = tl_dict_next(entry.object->fields, &at));)
        if (holds_weights(field->value, depth + 1)) return true;
    return false;
}

static tl_status prepare(tl_differentiable *method, const tl_compiled_method *compiled,
                         tl_error *err) {
    const tl_graph *folded = compiled->method->graph;
    if (compiled->uses_autograd) return TL_OK;
    const char *loss = tl_lost_gradient_modes(folded);
    if (loss)
        return tl_fail(err, TL_ERR_UNSUPPORTED, "%s cannot be differentiated: %s",
                       compiled->method->name, loss);
    tl_derived_program *build = method->recordable = new_program(tl_graph_clone(folded), 0);
    if (!build) return tl_fail_memory(err);
    return compile_recordable(build, method->options, err);
}

tl_status tl_differentiable_of(const tl_program *program, tl_compiled_method *compiled,
                               tl_differentiable **method, tl_error *err) {
    *method = __atomic_load_n(&compiled->differentiable, __ATOMIC_ACQUIRE);
    if (*method) return TL_OK;
    tl_differentiable *made = tl_calloc(1, sizeof *made);
    if (!made) return tl_fail_memory(err);
    made->options = &program->options;
    made->has_weights = holds_weights(program->module->catalogue, 0);
    tl_status status = prepare(made, compiled, err);
    if (status == TL_OK && __atomic_compare_exchange_n(&compiled->differentiable, method, made,
                                                       false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        *method = made;
    else tl_differentiable_free(made);
    return status;
}

void tl_differentiable_free(tl_differentiable *method) {
    if (!method) return;
    for (int i = 0; i < TL_KEPT_PROGRAMS; i++) free_program(method->programs[i]);
    free_program(method->recordable);
    tl_free(method);
}

static tl_status track_required(tl_tape *tape, tl_value value, int depth, tl_error *err) {
    if (tl_is_tensor(value) && value.tensor->requires_grad && !value.tensor->history)
        return tl_require_gradient(tape, value.tensor, err);
    const tl_value *item;
    for (int64_t at = 0;
         depth < TL_MAX_NESTING && value.tag != TL_TAG_OBJECT && (item = tl_next_item(value, &at));)
        TL_TRY(track_required(tape, *item, depth + 1, err));
    return TL_OK;
}

tl_status tl_run_with_tape(const tl_program *program, tl_compiled_method *compiled, tl_value root,
                           const tl_value *args, tl_run how, tl_value *result, tl_error *err) {
    tl_differentiable *method;
    TL_TRY(tl_differentiable_of(program, compiled, &method, err));
    tl_tape tape = tl_tape_start(method, root);
    how.tape = &tape;
    tl_status status = TL_OK;
    for (int i = 0; status == TL_OK && i < compiled->method->argument_count; i++)
        status = track_required(&tape, args[i], 0, err);
    if (status == TL_OK) status = tl_run_code(compiled->code, root, args, &how, result, err);
    tl_tape_end(&tape);
    return status;
}
