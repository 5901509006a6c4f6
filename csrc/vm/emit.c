/* IR to bytecode. */
#include "base/alloc.h"
#include "vm/code.h"

#define COUNTED_TAGS (~0U << TL_TAG_TENSOR)

/* So that Ctrl-C also reaches a long program without loops. */
enum { PLANNED_CALLS_PER_POLL = 8 };

typedef struct slot {
    int32_t index;
    bool owns; /* false for a constant, and where only numbers can arrive */
} slot;

typedef struct emitter {
    tl_code *code;
    tl_arena scratch;
    tl_liveness liveness;
    tl_node_home *homes;                                  /* by node id */
    slot *slots;                                          /* by variable id */
    int *uses_left;                                       /* by variable id, within one transfer */
    bool *is_placed;                                      /* by variable id, for constants */
    const tl_operator *scalar_operators[TL_OPCODE_COUNT]; /* NULL for the other opcodes */
    size_t instruction_capacity, site_capacity, constant_capacity;
    int calls_since_poll;
    bool has_worked;    /* the loop being emitted has a call that may take long */
    bool out_of_memory; /* emitting goes on harmlessly, and fails at the end */
} emitter;

static void emit_block(emitter *out, const tl_block *block);

/* Gives the instruction's position. */
static int emit(emitter *out, tl_opcode opcode, int32_t a, int32_t b, int32_t c) {
    tl_code *code = out->code;
    if (!tl_grow(&code->instructions, &out->instruction_capacity,
                 (size_t)code->instruction_count + 1, sizeof *code->instructions)) {
        out->out_of_memory = true;
        return 0;
    }
    code->instructions[code->instruction_count] = (tl_instruction){opcode, a, b, c, 0};
    return code->instruction_count++;
}

static void set_target(emitter *out, int jump, int target) {
    if (!out->out_of_memory) out->code->instructions[jump].target = target;
}

static void land_here(emitter *out, int jump) {
    set_target(out, jump, out->code->instruction_count);
}

static slot slot_of(const emitter *out, const tl_var *var) { return out->slots[var->id]; }
static slot new_slot(emitter *out, bool owns) { return (slot){out->code->register_count++, owns}; }
static bool may_be_counted(const tl_var *var) {
    return !var->type || tl_type_tags(var->type) & COUNTED_TAGS;
}

static void place_constants(emitter *out, const tl_block *block) {
    tl_code *code = out->code;
    for (const tl_node *node = block->first; node; node = node->next) {
        for (int i = 0; i < node->input_count; i++) {
            const tl_var *var = tl_input(node, i);
            if (!var->is_constant || out->is_placed[var->id]) continue;
            out->is_placed[var->id] = true;
            out->slots[var->id] = new_slot(out, false);
            if (tl_grow(&code->constants, &out->constant_capacity, (size_t)code->constant_count + 1,
                        sizeof(tl_value)))
                code->constants[code->constant_count++] = var->constant;
            else out->out_of_memory = true;
        }
        for (int b = 0; b < node->block_count; b++) place_constants(out, node->blocks[b]);
    }
}

static const tl_lifetime *lifetime_of(const emitter *out, const tl_var *var) {
    return &out->liveness.lifetimes[var->id];
}

static bool dies_at(const emitter *out, const tl_var *var, const tl_node *node) {
    return slot_of(out, var).owns && lifetime_of(out, var)->last_user == node;
}

static void release_unused(emitter *out, tl_var *const *vars, int count) {
    for (int i = 0; i < count; i++)
        if (dies_at(out, vars[i], NULL))
            emit(out, TL_OPCODE_RELEASE, slot_of(out, vars[i]).index, 0, 0);
}

/* Those that a transfer has moved no longer own. */
static void release_dying(emitter *out, const tl_node *node) {
    for (const tl_var *var = out->liveness.first_dying[node->id]; var;
         var = lifetime_of(out, var)->next_dying)
        if (slot_of(out, var).owns) emit(out, TL_OPCODE_RELEASE, slot_of(out, var).index, 0, 0);
}

/* Puts the inputs of `node` from `first` on into the registers that start at `to`, which are of the
 * kinds of `vars`. The last use of a dying variable moves it. */
static void transfer(emitter *out, const tl_node *node, int first, int32_t to,
                     tl_var *const *vars) {
    for (int i = first; i < node->input_count; i++) out->uses_left[tl_input(node, i)->id]++;
    for (int i = first; i < node->input_count; i++, to++) {
        const tl_var *source = tl_input(node, i);
        slot *from = &out->slots[source->id];
        bool is_last = --out->uses_left[source->id] == 0;
        bool moves =
            is_last && dies_at(out, source, node) && !lifetime_of(out, source)->used_inside;
        if (!slot_of(out, vars[i - first]).owns) {
            emit(out, TL_OPCODE_COPY_SCALAR, to, from->index, 0);
            continue;
        }
        if (from->index != to)
            emit(out, moves ? TL_OPCODE_MOVE : TL_OPCODE_COPY, to, from->index, 0);
        if (moves) from->owns = false;
    }
}

static int32_t define(emitter *out, tl_var *const *vars, int count) {
    int32_t first = out->code->register_count;
    for (int i = 0; i < count; i++)
        out->slots[vars[i]->id] = new_slot(out, may_be_counted(vars[i]));
    return first;
}

/* A schema is trusted about what a call can give. A static type is not, as a file may lie. */
static int32_t define_results(emitter *out, const tl_node *node) {
    const tl_operator *op = node->callee.op;
    int32_t first = out->code->register_count;
    for (int i = 0; i < node->output_count; i++)
        out->slots[node->outputs[i]->id] =
            new_slot(out, i >= op->result_count || op->results[i].tags & COUNTED_TAGS);
    return first;
}

static void find_scalar_operators(emitter *out) {
#define FIND_OPERATOR(opcode, name, ...)                                                           \
    out->scalar_operators[TL_OPCODE_##opcode] = tl_callee_named(name).op;
    TL_SCALAR_OPCODES(FIND_OPERATOR)
}

static tl_opcode scalar_opcode(const emitter *out, const tl_node *node) {
    for (int opcode = 0; opcode < TL_OPCODE_COUNT; opcode++) {
        if (out->scalar_operators[opcode] != node->callee.op) continue;
        if (opcode != TL_OPCODE_FLOOR_DIV_INT && opcode != TL_OPCODE_MOD_INT) return opcode;
        /* Any other divisor could be zero, and the operator's row raises for that. */
        const tl_var *divisor = tl_input(node, 1);
        if (divisor->is_constant && divisor->constant.tag == TL_TAG_INT && divisor->constant.i != 0)
            return opcode;
    }
    return TL_OPCODE_CALL;
}

/* NULL means no memory. */
static tl_call_site *add_site(emitter *out, const tl_node *node, int32_t first_result) {
    tl_code *code = out->code;
    tl_call_operand *operands = TL_ARENA_NEW(&code->arena, tl_call_operand, node->input_count);
    int32_t operand_count = 0;
    if (!operands || !tl_grow(&code->sites, &out->site_capacity, (size_t)code->site_count + 1,
                              sizeof *code->sites)) {
        out->out_of_memory = true;
        return NULL;
    }
    tl_site site = {.callee = node->callee,
                    .arg_count = node->input_count,
                    .result_count = node->output_count,
                    .payload = node->payload,
                    .late_args = node->late_inputs};
    for (int i = 0; i < node->input_count; i++) {
        const tl_var *var = tl_input(node, i);
        uint64_t bit = i < 64 ? (uint64_t)1 << i : 0;
        if (!var->is_constant)
            operands[operand_count++] = (tl_call_operand){i, slot_of(out, var).index};
        if (var->is_constant) site.constant_args |= bit;
        else if (dies_at(out, var, node)) site.dying_args |= bit;
    }
    code->arg_count += (size_t)node->input_count;
    out->homes[node->id].site = code->site_count;
    out->has_worked |= !(node->callee.op->row->flags & TL_METADATA_ONLY);
    code->sites[code->site_count] = (tl_call_site){.site = site,
                                                   .node = node,
                                                   .operands = operands,
                                                   .operand_count = operand_count,
                                                   .first_result = first_result};
    return &code->sites[code->site_count++];
}

static void poll_now_and_then(emitter *out, const tl_node *node) {
    if (!node->callee.op->row->plan || ++out->calls_since_poll < PLANNED_CALLS_PER_POLL) return;
    emit(out, TL_OPCODE_POLL, 0, 0, 0);
    out->calls_since_poll = 0;
}

static void emit_call(emitter *out, const tl_node *node) {
    int32_t first_result = define_results(out, node);
    tl_opcode opcode = scalar_opcode(out, node);
    if (opcode != TL_OPCODE_CALL) {
        emit(out, opcode, first_result, slot_of(out, tl_input(node, 0)).index,
             slot_of(out, tl_input(node, node->input_count - 1)).index);
        release_dying(out, node);
        return;
    }
    tl_call_site *site = add_site(out, node, first_result);
    int32_t *releases =
        TL_ARENA_NEW(&out->code->arena, int32_t, node->input_count + node->output_count);
    if (!site || !releases) {
        out->out_of_memory = true;
        return;
    }
    site->releases = releases;
    for (const tl_var *var = out->liveness.first_dying[node->id]; var;
         var = lifetime_of(out, var)->next_dying)
        if (slot_of(out, var).owns) releases[site->release_count++] = slot_of(out, var).index;
    for (int i = 0; i < node->output_count; i++)
        if (dies_at(out, node->outputs[i], NULL))
            releases[site->release_count++] = first_result + i;
    emit(out, TL_OPCODE_CALL, 0, out->code->site_count - 1, 0);
    poll_now_and_then(out, node);
}

/* A block of an If or a region, whose results become the node's outputs. */
static void emit_branch(emitter *out, const tl_block *block, int32_t first_output) {
    emit_block(out, block);
    transfer(out, block->yield, 0, first_output, block->owner->outputs);
    release_dying(out, block->yield);
}

static void emit_if(emitter *out, const tl_node *node) {
    int32_t first_output = define(out, node->outputs, node->output_count);
    int to_else = emit(out, TL_OPCODE_JUMP_UNLESS, 0, slot_of(out, tl_input(node, 0)).index, 0);
    emit_branch(out, node->blocks[0], first_output);
    const tl_block *otherwise = node->blocks[1];
    if (otherwise->first == otherwise->yield && node->output_count == 0) {
        land_here(out, to_else);
        return;
    }
    int to_end = emit(out, TL_OPCODE_JUMP, 0, 0, 0);
    land_here(out, to_else);
    emit_branch(out, otherwise, first_output);
    land_here(out, to_end);
}

static void emit_region(emitter *out, const tl_node *node) {
    int32_t first_output = define_results(out, node);
    tl_call_site *call = add_site(out, node, first_output);
    if (call) call->site.remarks = TL_ARENA_NEW(&out->code->arena, tl_remarks, 1);
    out->out_of_memory |= !call || !call->site.remarks;
    int to_end = emit(out, TL_OPCODE_REGION, 0, out->code->site_count - 1, 0);
    emit_branch(out, node->blocks[0], first_output);
    land_here(out, to_end);
    poll_now_and_then(out, node);
}

/* A register that keeps the number through the moves and releases that follow. */
static int32_t hold_scalar(emitter *out, const tl_var *var, const tl_block *body) {
    if (!slot_of(out, var).owns && var->owner != body) return slot_of(out, var).index;
    int32_t index = new_slot(out, false).index;
    emit(out, TL_OPCODE_COPY_SCALAR, index, slot_of(out, var).index, 0);
    return index;
}

static bool permutes_parameters(const tl_block *body) {
    for (int i = 1; i < body->yield->input_count; i++) {
        const tl_var *source = tl_input(body->yield, i);
        if (source->owner == body && source != body->parameters[i] && source != body->parameters[0])
            return true;
    }
    return false;
}

/* Gives the instruction's position, or -1 if the block is no unit. */
static int offer_unit(emitter *out, const tl_block *block) {
    tl_unit_table *units = &out->code->units;
    if (!tl_is_unit(units->graph, block)) return -1;
    units->bodies[units->count] = block;
    return emit(out, TL_OPCODE_UNIT, 0, units->count++, 0);
}

static void emit_loop(emitter *out, const tl_node *node) {
    const tl_block *body = node->blocks[0];
    int count = node->output_count;
    int32_t limit = hold_scalar(out, tl_input(node, 0), body);
    int32_t condition = hold_scalar(out, tl_input(node, 1), body);
    slot trip = out->slots[body->parameters[0]->id] = new_slot(out, false);
    /* The carried values stay in one set of registers, which end up as the outputs. */
    int32_t carried = define(out, node->outputs, count);
    for (int i = 0; i < count; i++)
        out->slots[body->parameters[i + 1]->id] = slot_of(out, node->outputs[i]);
    transfer(out, node, 2, carried, node->outputs);
    int to_end = emit(out, TL_OPCODE_LOOP_ENTER, trip.index, condition, limit);
    int start = out->code->instruction_count;
    bool had_worked = out->has_worked;
    out->has_worked = false;
    out->calls_since_poll = 0;
    out->homes[node->id].limit_register = limit;

    int offer = offer_unit(out, body);
    release_unused(out, body->parameters + 1, count);
    emit_block(out, body);
    if (out->has_worked) emit(out, TL_OPCODE_POLL, 0, 0, 0);
    out->has_worked |= had_worked;
    condition = hold_scalar(out, tl_input(body->yield, 0), body);
    bool via_spares = permutes_parameters(body);
    int32_t spare = out->code->register_count;
    if (via_spares) out->code->register_count += count;
    /* A parameter that is needed only as the condition makes way before its register is refilled.
     */
    const tl_var *tested = tl_input(body->yield, 0);
    bool is_carried = false;
    for (int i = 1; i <= count; i++) is_carried |= tl_input(body->yield, i) == tested;
    if (!is_carried && dies_at(out, tested, body->yield)) {
        emit(out, TL_OPCODE_RELEASE, slot_of(out, tested).index, 0, 0);
        out->slots[tested->id].owns = false;
    }
    transfer(out, body->yield, 1, via_spares ? spare : carried, node->outputs);
    release_dying(out, body->yield);
    for (int i = 0; via_spares && i < count; i++)
        emit(out, TL_OPCODE_MOVE, carried + i, spare + i, 0);
    set_target(out, emit(out, TL_OPCODE_LOOP_NEXT, trip.index, condition, limit), start);
    if (offer >= 0) land_here(out, offer);
    land_here(out, to_end);
}

/* All but the yield, which is up to the block's owner. */
static void emit_block(emitter *out, const tl_block *block) {
    for (const tl_node *node = block->first;; node = node->next) {
        out->code->starts[node->id] = out->code->instruction_count;
        out->homes[node->id].site = -1;
        if (node == block->yield) return;
        if (node->kind == TL_NODE_CALL) {
            emit_call(out, node);
            continue;
        }
        if (node->kind == TL_NODE_IF) emit_if(out, node);
        else if (node->kind == TL_NODE_LOOP) emit_loop(out, node);
        else emit_region(out, node);
        release_dying(out, node);
        release_unused(out, node->outputs, node->output_count);
    }
}

static void emit_body(emitter *out, const tl_block *body) {
    place_constants(out, body);
    out->code->parameter_count = body->parameter_count;
    for (int i = 0; i < body->parameter_count; i++)
        out->slots[body->parameters[i]->id] = new_slot(out, true);
    offer_unit(out, body);
    release_unused(out, body->parameters, body->parameter_count);
    emit_block(out, body);
    slot result = slot_of(out, tl_input(body->yield, 0));
    if (!result.owns) {
        int32_t borrowed = result.index;
        result = new_slot(out, true);
        emit(out, TL_OPCODE_COPY, result.index, borrowed, 0);
    }
    emit(out, TL_OPCODE_RETURN, 0, result.index, 0);
}

/* Compiled units read these tables for as long as the code lives. False means no memory. */
static bool make_tables(emitter *out, const tl_graph *graph) {
    tl_code *code = out->code;
    tl_arena *arena = graph->compiles_loops || graph->compiles_body ? &code->arena : &out->scratch;
    if (!tl_analyse_liveness(graph, arena, &out->liveness)) return false;
    int loop_count = 0;
    TL_EACH_NODE(node, graph->body) loop_count += node->kind == TL_NODE_LOOP;
    out->homes = TL_ARENA_NEW(arena, tl_node_home, graph->node_count);
    code->starts = TL_ARENA_NEW(arena, int32_t, graph->node_count);
    code->units = (tl_unit_table){.graph = graph,
                                  .liveness = out->liveness,
                                  .registers = TL_ARENA_NEW(arena, int32_t, graph->var_count),
                                  .homes = out->homes,
                                  .bodies = TL_ARENA_NEW(arena, const tl_block *, loop_count + 1),
                                  .notes = TL_ARENA_NEW(arena, const char *, graph->node_count)};
    return out->homes && code->starts && code->units.registers && code->units.bodies &&
           code->units.notes;
}

static void finish_tables(emitter *out) {
    tl_code *code = out->code;
    for (int id = 0; id < code->units.graph->var_count; id++)
        code->units.registers[id] = out->slots[id].index;
    if (code->units.count > 0) return;
    code->units = (tl_unit_table){0};
    code->starts = NULL;
}

tl_status tl_emit_code(const tl_graph *graph, tl_code **result, tl_error *err) {
    emitter out = {.code = tl_calloc(1, sizeof(tl_code))};
    out.slots = TL_ARENA_NEW(&out.scratch, slot, graph->var_count);
    out.uses_left = TL_ARENA_NEW(&out.scratch, int, graph->var_count);
    out.is_placed = TL_ARENA_NEW(&out.scratch, bool, graph->var_count);
    out.out_of_memory =
        !out.code || !out.slots || !out.uses_left || !out.is_placed || !make_tables(&out, graph);
    find_scalar_operators(&out);
    if (!out.out_of_memory) emit_body(&out, graph->body);
    if (!out.out_of_memory) finish_tables(&out);
    tl_arena_release(&out.scratch);
    tl_status status = out.out_of_memory ? tl_fail_memory(err) : tl_verify_code(out.code, err);
    if (status == TL_OK) *result = out.code;
    else tl_code_free(out.code);
    return status;
}

void tl_code_free(tl_code *code) {
    if (!code) return;
    tl_free_idle_frames(code);
    tl_arena_release(&code->arena);
    tl_free(code->instructions);
    tl_free(code->sites);
    tl_free(code->constants);
    tl_free(code);
}
