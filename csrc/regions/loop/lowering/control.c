/* Blocks, branches, loops, regions and exits. */
#include "base/alloc.h"
#include "regions/loop/lowering/lowering.h"

static void lower_block(tl_lowering *state, const tl_block *block);

/* Exits. */

static tl_delivery delivery_of(const tl_lowering *state, const tl_var *var, tl_symbol *symbol) {
    return (tl_delivery){var, state->table->registers[var->id], symbol};
}

static int32_t add_exit(tl_lowering *state, tl_handover handover) {
    tl_compiled_unit *unit = state->unit;
    int32_t exit = tl_new_exit(state->program);
    if (exit == 0) tl_abandon(state, state->program->out_of_memory);
    if (!tl_grow(&unit->handovers.at, &unit->handovers.capacity, (size_t)exit + 1, sizeof handover))
        tl_abandon(state, true);
    unit->handovers.at[exit] = handover;
    unit->handovers.count = exit + 1;
    return exit;
}

int32_t tl_exit_here(tl_lowering *state) {
    if (state->exit) return state->exit;
    int count = 2 * state->depth;
    for (int i = 0; i < state->scope_count; i++) count += state->is_live[state->scope[i]->id];
    tl_handover handover = {state->node, .deliveries = TL_LOWERING_NEW(state, tl_delivery, count)};
    handover.was_troublesome = state->node && state->seen->is_troublesome[state->node->id];
    for (const tl_open_loop *loop = state->loop; loop; loop = loop->outer) {
        const tl_var *trip = loop->node->blocks[0]->parameters[0];
        handover.deliveries[handover.count++] = delivery_of(state, trip, loop->trip);
        handover.deliveries[handover.count++] =
            (tl_delivery){NULL, state->table->homes[loop->node->id].limit_register, loop->limit};
    }
    for (int i = 0; i < state->scope_count; i++) {
        const tl_var *var = state->scope[i];
        if (state->is_live[var->id])
            handover.deliveries[handover.count++] =
                delivery_of(state, var, state->symbols[var->id]);
    }
    return state->exit = add_exit(state, handover);
}

void tl_check(tl_lowering *state, tl_test test, tl_reg a, tl_reg b) {
    tl_typed_program *program = state->program;
    bool is_known = tl_is_constant_reg(program, a) && tl_is_constant_reg(program, b);
    if (is_known && tl_reg_is(program, tl_put_compare(program, test, a, b), 1)) return;
    if (!tl_was_just_checked(state, test ^ 1, a, b))
        tl_put_leave_if(program, test ^ 1, a, b, tl_exit_here(state));
}

bool tl_leave(tl_lowering *state, const char *note) {
    tl_put_leave(state->program, tl_exit_here(state));
    state->is_unreachable = true;
    state->notes[state->node->id] = note;
    return true;
}

/* Blocks. */

static void end_lives(tl_lowering *state, const tl_node *node, bool of_those_used_inside) {
    const tl_liveness *liveness = &state->table->liveness;
    for (const tl_var *var = liveness->first_dying[node->id]; var;
         var = liveness->lifetimes[var->id].next_dying)
        if (of_those_used_inside || !liveness->lifetimes[var->id].used_inside)
            state->is_live[var->id] = false;
}

/* One that may be None is unboxed by each node that needs it to be something else. */
static void unbox_for_good(tl_lowering *state, const tl_var *var) {
    const tl_observation *seen = state->seen->of_variables[var->id];
    if (!seen || !seen->was_none)
        state->symbols[var->id] = tl_unbox(state, var, state->symbols[var->id]);
}

static void begin_node(tl_lowering *state, const tl_node *node) {
    if (state->program->is_too_large || state->program->out_of_memory)
        tl_abandon(state, state->program->out_of_memory);
    state->node = node;
    state->exit = 0;
    for (; state->unboxed_count < state->scope_count; state->unboxed_count++)
        if (state->is_live[state->scope[state->unboxed_count]->id])
            unbox_for_good(state, state->scope[state->unboxed_count]);
}

static void leave_scope(tl_lowering *state, int count) {
    state->scope_count = count;
    state->unboxed_count = TL_MIN(state->unboxed_count, count);
}

static tl_symbol **inputs_of(tl_lowering *state, const tl_node *node) {
    tl_symbol **symbols = TL_LOWERING_NEW(state, tl_symbol *, node->input_count);
    for (int i = 0; i < node->input_count; i++) symbols[i] = tl_symbol_of(state, tl_input(node, i));
    return symbols;
}

/* TL_NO_REG, and the path ends, if a lying type has put something else there. */
static tl_reg control_number(tl_lowering *state, const tl_var *var, tl_tag tag) {
    tl_symbol *symbol = tl_unbox(state, var, tl_symbol_of(state, var));
    if (symbol->kind == TL_SYMBOL_NUMBER && symbol->tag == tag) return symbol->reg;
    tl_leave(state, NULL);
    return TL_NO_REG;
}

/* Branches. */

static void lower_in_line(tl_lowering *state, const tl_node *node, const tl_block *block) {
    int scope = state->scope_count;
    end_lives(state, node, false);
    lower_block(state, block);
    leave_scope(state, scope);
    for (int i = 0; i < node->output_count && !state->is_unreachable; i++)
        tl_define(state, node->outputs[i], tl_symbol_of(state, tl_input(block->yield, i)));
}

/* Whether its end is reached. */
static bool lower_branch(tl_lowering *state, const tl_block *block, tl_merge *merges) {
    int scope = state->scope_count;
    state->is_unreachable = false;
    lower_block(state, block);
    if (!state->is_unreachable)
        tl_arrive(state, merges, inputs_of(state, block->yield), block->yield->input_count);
    leave_scope(state, scope);
    return !state->is_unreachable;
}

static void lower_if(tl_lowering *state, const tl_node *node) {
    tl_typed_program *program = state->program;
    tl_reg condition = control_number(state, tl_input(node, 0), TL_TAG_BOOL);
    if (!condition) return;
    if (tl_is_constant_reg(program, condition)) {
        lower_in_line(state, node, node->blocks[tl_reg_is(program, condition, 0)]);
        return;
    }
    end_lives(state, node, false);
    tl_merge *merges = tl_begin_merges(state, node->outputs, node->output_count, false);
    int32_t otherwise = tl_new_label(program), end = tl_new_label(program);
    tl_put_branch(program, TL_IF_EQ, condition, tl_int_of(state, 0), otherwise);
    bool goes_on = lower_branch(state, node->blocks[0], merges);
    if (goes_on) tl_put_jump(program, end);
    tl_put_label(program, otherwise);
    goes_on |= lower_branch(state, node->blocks[1], merges);
    tl_put_label(program, end);
    state->is_unreachable = !goes_on;
    for (int i = 0; i < node->output_count && goes_on; i++)
        tl_define(state, node->outputs[i], tl_merged(state, &merges[i]));
}

/* Loops. */

#define BINARY(opcode, a, b) tl_put_binary(state->program, TL_TYPED_##opcode, (a), (b))

static void use_fuel(tl_lowering *state, tl_reg amount) {
    tl_put_move(state->program, state->unit->fuel, BINARY(SUB, state->unit->fuel, amount));
}

static void poll_and_refuel(tl_lowering *state) {
    tl_typed_program *program = state->program;
    tl_reg fuel = state->unit->fuel;
    tl_fail_unless_done(state, tl_put_call(program, tl_poll_from_loop,
                                           tl_address_reg(program, state->unit), TL_NO_REG, fuel));
    tl_put_move(program, fuel, tl_int_of(state, TL_FULL_FUEL));
}

/* An innermost `for` inside another loop pays for a stretch of trips at once, which saves each a
 * branch. */
typedef struct stretch {
    tl_reg end;                       /* TL_NO_REG for other loops */
    tl_reg most_trips, work_per_trip; /* settled once the body is lowered */
} stretch;

static bool pays_ahead(const tl_open_loop *loop) {
    const tl_block *body = loop->node->blocks[0];
    TL_EACH_NODE(node, body) if (node->kind == TL_NODE_LOOP) return false;
    return loop->outer && tl_input(body->yield, 0)->is_constant;
}

static void begin_stretch(tl_lowering *state, const tl_open_loop *loop, stretch paid) {
    tl_reg trips = BINARY(SMALLER, BINARY(SUB, loop->limit->reg, loop->trip->reg), paid.most_trips);
    tl_put_move(state->program, paid.end, BINARY(ADD, loop->trip->reg, trips));
    use_fuel(state, BINARY(MUL, trips, paid.work_per_trip));
}

static void go_round(tl_lowering *state, const tl_open_loop *loop, stretch paid, int64_t work,
                     int32_t start, int32_t end) {
    tl_typed_program *program = state->program;
    tl_reg trip = loop->trip->reg;
    tl_put_move(program, state->serial,
                BINARY(ADD, state->serial, tl_int_of(state, TL_SERIAL_STEP)));
    tl_put_move(program, trip, BINARY(ADD, trip, tl_int_of(state, 1)));
    if (paid.end) tl_put_branch(program, TL_IF_LT, trip, paid.end, start);
    int32_t first_rare = program->ops.count;
    if (!tl_reg_is(program, loop->limit->reg, INT64_MAX))
        tl_put_branch(program, TL_IF_NOT_LT, trip, loop->limit->reg, end);
    if (!paid.end) {
        use_fuel(state, tl_int_of(state, work));
        tl_put_branch(program, TL_IF_NOT_LE, state->unit->fuel, tl_int_of(state, 0), start);
        first_rare = program->ops.count;
    }
    poll_and_refuel(state);
    if (paid.end) begin_stretch(state, loop, paid);
    tl_put_jump(program, start);
    tl_mark_rare(program, first_rare);
}

/* Whether the next trip may follow. */
static bool lower_body(tl_lowering *state, const tl_open_loop *loop, tl_merge *merges,
                       int32_t end) {
    tl_typed_program *program = state->program;
    const tl_block *body = loop->node->blocks[0];
    tl_define(state, body->parameters[0], loop->trip);
    for (int i = 1; i < body->parameter_count; i++)
        tl_define(state, body->parameters[i], tl_merged(state, &merges[i - 1]));
    lower_block(state, body);
    tl_reg goes_on = state->is_unreachable
                         ? TL_NO_REG
                         : control_number(state, tl_input(body->yield, 0), TL_TAG_BOOL);
    if (!goes_on) return false;
    if (!tl_is_constant_reg(program, goes_on)) goes_on = tl_put_variable(program, goes_on);
    tl_arrive(state, merges, inputs_of(state, body->yield) + 1, body->parameter_count - 1);
    tl_put_branch(program, TL_IF_EQ, goes_on, tl_int_of(state, 0), end);
    return true;
}

static void lower_trip(tl_lowering *state, const tl_open_loop *loop, tl_merge *merges, int32_t end,
                       int32_t exit_before) {
    tl_typed_program *program = state->program;
    tl_typed_op label = {
        .opcode = TL_TYPED_LABEL, .target = tl_new_label(program), .number = exit_before};
    stretch paid = {0};
    if (pays_ahead(loop)) {
        paid.end = tl_new_reg(program, TL_REG_INT);
        paid.most_trips = tl_new_reg(program, TL_REG_INT);
        paid.work_per_trip = tl_new_reg(program, TL_REG_INT);
        begin_stretch(state, loop, paid);
        label.a = loop->trip->reg;
        label.b = loop->limit->reg;
    }
    int64_t work_before = program->ops.count + state->extra_work;
    tl_put_op(program, label);
    bool goes_round = lower_body(state, loop, merges, end);
    int64_t work = TL_MIN(program->ops.count + state->extra_work - work_before + 1, TL_FULL_FUEL);
    tl_settle_reg(program, paid.most_trips, TL_FULL_FUEL / work);
    tl_settle_reg(program, paid.work_per_trip, work);
    if (goes_round) go_round(state, loop, paid, work, label.target, end);
}

/* `runs` says whether the first trip is made, unless `first` has reached the limit. */
static void lower_trips(tl_lowering *state, const tl_node *node, tl_symbol **carried, tl_reg first,
                        tl_reg limit, tl_reg runs) {
    tl_typed_program *program = state->program;
    const tl_block *body = node->blocks[0];
    int count = node->output_count, scope = state->scope_count;
    tl_merge *merges = tl_begin_merges(state, body->parameters + 1, count, true);
    tl_arrive(state, merges, carried, count);
    tl_open_loop loop = {state->loop, node,
                         tl_number_symbol(state, TL_TAG_INT, tl_put_variable(program, first)),
                         tl_number_symbol(state, TL_TAG_INT, limit), state->clock};
    /* Checks that are made ahead of an inner loop hand all of it to the bytecode. */
    int32_t exit_before =
        state->loop && !state->seen->is_troublesome[node->id] ? tl_exit_here(state) : 0;
    int32_t end = tl_new_label(program);
    tl_put_branch(program, TL_IF_EQ, runs, tl_int_of(state, 0), end);
    tl_put_branch(program, TL_IF_NOT_LT, first, limit, end);
    end_lives(state, node, false);
    state->loop = &loop;
    state->depth++;
    lower_trip(state, &loop, merges, end, exit_before);
    state->depth--;
    state->loop = loop.outer;
    leave_scope(state, scope);
    tl_put_label(program, end);
    state->is_unreachable = false;
    for (int i = 0; i < count; i++)
        tl_define(state, node->outputs[i], tl_merged(state, &merges[i]));
}

static void lower_loop(tl_lowering *state, const tl_node *node) {
    tl_reg limit = control_number(state, tl_input(node, 0), TL_TAG_INT);
    tl_reg runs = limit ? control_number(state, tl_input(node, 1), TL_TAG_BOOL) : TL_NO_REG;
    if (runs)
        lower_trips(state, node, inputs_of(state, node) + 2, tl_int_of(state, 0), limit, runs);
}

/* A region's plain subgraph serves if all of it is elementwise work and views, which round alike
 * either way. */
static void lower_region(tl_lowering *state, const tl_node *node) {
    if (state->is_called[node->id]) {
        tl_fetch_args(state);
        tl_lower_as_call(state);
        return;
    }
    const tl_node *outer = state->trial;
    state->trial = node;
    lower_in_line(state, node, node->blocks[0]);
    state->trial = outer;
    if (!state->is_called[node->id]) return;
    /* Go on as the next attempt will, to learn more from this one. */
    state->is_unreachable = false;
    state->node = node;
    state->exit = 0;
    lower_region(state, node);
}

static void lower_block(tl_lowering *state, const tl_block *block) {
    for (const tl_node *node = block->first; !state->is_unreachable; node = node->next) {
        begin_node(state, node);
        if (node == block->yield) return;
        if (node->kind == TL_NODE_IF) lower_if(state, node);
        else if (node->kind == TL_NODE_LOOP) lower_loop(state, node);
        else if (node->kind == TL_NODE_REGION) lower_region(state, node);
        else tl_lower_call(state);
        end_lives(state, node, true);
    }
}

/* The unit. */

static tl_symbol *add_input(tl_lowering *state, const tl_var *var, int32_t source) {
    tl_symbol *symbol = tl_opaque_symbol(state, tl_new_boxes(state, 1));
    state->unit->inputs[state->unit->input_count++] = (tl_delivery){var, source, symbol};
    return symbol;
}

static void take_input(tl_lowering *state, const tl_var *var) {
    state->symbols[var->id] = add_input(state, var, state->table->registers[var->id]);
    state->symbols[var->id]->origin = var;
    unbox_for_good(state, var);
}

static void take_inputs(tl_lowering *state, const tl_block *body) {
    const tl_lifetime *lifetimes = state->table->liveness.lifetimes;
    int depth = lifetimes[body->parameters[0]->id].depth, most = body->parameter_count + 1;
    TL_EACH_NODE(node, body) most += node->input_count;
    state->unit->inputs = TL_LOWERING_NEW(state, tl_delivery, TL_MIN(most, TL_MOST_BOXES));
    for (int i = 0; i < body->parameter_count; i++) take_input(state, body->parameters[i]);
    state->unit->parameter_count = body->parameter_count;
    TL_EACH_NODE(node, body) {
        for (int i = 0; i < node->input_count; i++) {
            const tl_var *var = tl_input(node, i);
            if (!var->is_constant && lifetimes[var->id].depth < depth && !state->symbols[var->id])
                take_input(state, var);
        }
    }
}

static tl_reg int_in_box(tl_lowering *state, int32_t box) {
    return tl_load_value(state, tl_fixed_place(state, &state->unit->boxes[box]), TL_TAG_INT);
}

static void lower_whole_loop(tl_lowering *state, const tl_node *node) {
    const tl_block *body = node->blocks[0];
    const tl_var *most = tl_input(node, 0);
    tl_reg first = int_in_box(state, state->symbols[body->parameters[0]->id]->box);
    tl_reg limit =
        tl_is_constant_of(most, TL_TAG_INT)
            ? tl_int_of(state, most->constant.i)
            : int_in_box(state,
                         add_input(state, NULL, state->table->homes[node->id].limit_register)->box);
    tl_symbol **carried = TL_LOWERING_NEW(state, tl_symbol *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        carried[i] = state->symbols[body->parameters[i + 1]->id];
    lower_trips(state, node, carried, first, limit, tl_int_of(state, 1));
    state->node = NULL;
    state->exit = 0;
}

void tl_lower_unit(tl_lowering *state, const tl_block *body) {
    tl_compiled_unit *unit = state->unit;
    state->exit = add_exit(state, (tl_handover){0}); /* TL_EXIT_REFUSED */
    state->serial = tl_put_variable(state->program, tl_int_of(state, 0));
    unit->fuel = tl_put_variable(state->program, tl_int_of(state, TL_FULL_FUEL));
    take_inputs(state, body);
    if (body->owner) {
        lower_whole_loop(state, body->owner);
    } else {
        for (int i = 0; i < body->parameter_count; i++)
            tl_define(state, body->parameters[i], state->symbols[body->parameters[i]->id]);
        lower_block(state, body);
    }
    if (!state->is_unreachable) {
        state->exit = 0;
        int32_t exit = tl_exit_here(state);
        unit->handovers.at[exit].is_planned = true;
        tl_put_leave(state->program, exit);
    }
    /* Only now is it known whose identities matter. */
    for (int32_t exit = TL_EXIT_REFUSED + 1; exit < unit->handovers.count; exit++) {
        tl_spill_reg(state->program, exit, unit->fuel);
        for (int i = 0; i < unit->handovers.at[exit].count; i++)
            tl_publish(state, unit->handovers.at[exit].deliveries[i].symbol, exit);
    }
}
