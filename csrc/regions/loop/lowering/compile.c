/* From a unit's graph to code that can run. */
#include <string.h>

#include "base/alloc.h"
#include "regions/loop/lowering/lowering.h"
#include "regions/loop/typed/optimize.h"

enum {
    MOST_ATTEMPTS = 16,
    /* Boxes keep their tensors for a whole trip, where the bytecode would reuse the memory. */
    MOST_BOXED_BYTES = 1 << 20,
};

static void lower_or_abandon(tl_lowering *state, const tl_block *body) {
    if (setjmp(state->abandon) == 0) tl_lower_unit(state, body);
}

/* False means no memory. */
static bool make_attempt(tl_lowering *state, const tl_unit_host *host, const tl_block *body) {
    const tl_graph *graph = state->table->graph;
    tl_compiled_unit_free(state->unit);
    tl_compiled_unit *unit = tl_calloc(1, sizeof *unit);
    *state = (tl_lowering){.table = state->table,
                           .seen = state->seen,
                           .lasting = state->lasting,
                           .choices = state->choices,
                           .is_called = state->is_called,
                           .makes_machine_code = state->makes_machine_code,
                           .symbols = state->symbols,
                           .is_live = state->is_live,
                           .notes = state->notes,
                           .scope = state->scope,
                           .constant_box_count = 1,
                           .unit = unit};
    if (!unit || !tl_typed_begin(&unit->program)) return false;
    memset(state->symbols, 0, (size_t)graph->var_count * sizeof(tl_symbol *));
    memset(state->notes, 0, (size_t)graph->node_count * sizeof(const char *));
    unit->host = host;
    unit->box_count = 1;
    state->program = &unit->program;
    lower_or_abandon(state, body);
    return !unit->program.out_of_memory;
}

/* NULL if it is worth running. */
static const char *find_objection(const tl_lowering *state, const tl_block *body) {
    if (state->program->is_too_large || state->must_try_again)
        return "runs as bytecode, since it is too long to compile";
    if (state->boxed_bytes > MOST_BOXED_BYTES)
        return "runs as bytecode, since its time goes into large tensors";
    /* A method pays for entering and leaving on every call. */
    if (state->gain <= (body->owner ? 0 : 2 * TL_GAIN_ON_TENSORS))
        return "runs as bytecode, since too few of its operators can be compiled";
    return NULL;
}

static void publish_notes(const tl_lowering *state, const tl_block *body, const char *verdict,
                          bool is_compiled) {
    TL_EACH_NODE(node, body) {
        if (node->kind != TL_NODE_LOOP) tl_set_note(state->table, node, state->notes[node->id]);
        else if (is_compiled) tl_set_note(state->table, node, verdict);
    }
    tl_set_note(state->table, tl_node_of_unit(body), verdict);
}

static tl_status compile(tl_lowering *state, const tl_unit_host *host, const tl_block *body) {
    for (int attempts = 0; attempts < MOST_ATTEMPTS; attempts++) {
        if (!make_attempt(state, host, body)) return TL_ERR_MEMORY;
        if (!state->must_try_again) break;
    }
    tl_compiled_unit *unit = state->unit;
    if (!find_objection(state, body)) tl_typed_optimize(&unit->program, state->makes_machine_code);
    if (unit->program.out_of_memory) return TL_ERR_MEMORY;
    const char *objection = find_objection(state, body);
    if (objection) {
        publish_notes(state, body, objection, false);
        return TL_DECLINED;
    }
    unit->frame = tl_typed_frame_new(&unit->program);
    if (!unit->frame || (state->makes_machine_code && !tl_assemble(&unit->program, &unit->code)))
        return TL_ERR_MEMORY;
    publish_notes(state, body,
                  unit->code.run ? "was compiled to machine code"
                                 : "was compiled to a typed program, which is interpreted",
                  true);
    return TL_OK;
}

tl_status tl_compile_unit(const tl_units *units, const tl_block *body, tl_compiled_unit **out) {
    const tl_graph *graph = units->table->graph;
    tl_arena arena = {0};
    tl_lowering state = {.table = units->table,
                         .seen = units->observations,
                         .lasting = &arena,
                         .choices = TL_ARENA_NEW(&arena, tl_choice, graph->var_count),
                         .is_called = TL_ARENA_NEW(&arena, bool, graph->node_count),
                         .makes_machine_code = graph->allows_machine_code && tl_has_machine_code(),
                         .symbols = TL_ARENA_NEW(&arena, tl_symbol *, graph->var_count),
                         .is_live = TL_ARENA_NEW(&arena, bool, graph->var_count),
                         .notes = TL_ARENA_NEW(&arena, const char *, graph->node_count),
                         .scope = TL_ARENA_NEW(&arena, const tl_var *, graph->var_count)};
    tl_status status = TL_ERR_MEMORY;
    if (state.choices && state.is_called && state.symbols && state.is_live && state.notes &&
        state.scope)
        status = compile(&state, &units->host, body);
    if (status == TL_OK) *out = state.unit;
    else tl_compiled_unit_free(state.unit);
    tl_arena_release(&arena);
    return status == TL_ERR_MEMORY ? tl_fail_memory(units->host.exec->err) : status;
}
