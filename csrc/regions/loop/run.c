/* Runs a compiled unit, and serves the calls that its program makes. */
#include "base/alloc.h"
#include "base/watch.h"
#include "regions/loop/compiled.h"

/* Takes `value`. */
static void replace(tl_value *place, tl_value value) {
    tl_value old = *place;
    *place = value;
    tl_release(old);
}

static tl_status hand_over(tl_compiled_unit *unit, const tl_handover *handover) {
    tl_value *registers = unit->host->registers;
    for (int i = 0; i < unit->parameter_count; i++)
        replace(&registers[unit->inputs[i].target], tl_none());
    tl_status status = TL_OK;
    for (int i = 0; i < handover->count && status == TL_OK; i++) {
        tl_value value;
        status = tl_box_symbol(unit, handover->deliveries[i].symbol, &value);
        replace(&registers[handover->deliveries[i].target], value);
    }
    tl_end_boxing(unit);
    return status;
}

tl_status tl_run_compiled_unit(tl_compiled_unit *unit, tl_handover **taken) {
    for (int i = 0; i < unit->input_count; i++)
        unit->boxes[i + 1] = tl_retain(unit->host->registers[unit->inputs[i].target]);
    unit->runs++;
    int32_t exit = unit->code.run ? unit->code.run(unit->frame)
                                  : tl_typed_interpret(&unit->program, unit->frame);
    tl_status status = exit == TL_EXIT_FAILED ? unit->status : TL_DECLINED;
    if (exit > TL_EXIT_REFUSED) {
        *taken = &unit->handovers.at[exit];
        unit->work += TL_FULL_FUEL - unit->frame[unit->fuel].i;
        status = hand_over(unit, *taken);
    }
    for (int32_t box = 1; box < unit->box_count; box++) replace(&unit->boxes[box], tl_none());
    return status;
}

void tl_compiled_unit_free(tl_compiled_unit *unit) {
    if (!unit) return;
    tl_machine_code_release(&unit->code);
    tl_typed_frame_free(&unit->program, unit->frame);
    tl_typed_release(&unit->program);
    tl_free(unit->handovers.at);
    tl_free(unit->made.at);
    tl_arena_release(&unit->arena);
    tl_free(unit);
}

static tl_outcome outcome_of(tl_compiled_unit *unit, tl_status status) {
    unit->status = status;
    return status == TL_OK ? TL_OUTCOME_DONE : TL_OUTCOME_FAILED;
}

static tl_outcome outcome_of_call(tl_compiled_unit *unit, const tl_outside_call *call,
                                  tl_status status, bool may_decline) {
    if (TL_LIKELY(status == TL_OK)) return TL_OUTCOME_DONE;
    if (status == TL_DECLINED && may_decline) return TL_OUTCOME_DECLINED;
    return outcome_of(unit, unit->host->fail_at(unit->host->exec, call->node, call->args, status));
}

int64_t tl_call_with_boxes(void *context, void *data, int64_t unused) {
    (void)unused;
    tl_compiled_unit *unit = context;
    const tl_outside_call *call = data;
    const tl_node *node = call->node;
    /* A boxed argument has two owners meanwhile, so no result takes over memory that a symbol uses.
     */
    tl_status status = TL_OK;
    int count = 0;
    for (; count < node->input_count && status == TL_OK; count++)
        status = tl_box_symbol(unit, call->symbols[count], &call->args[count]);
    tl_end_boxing(unit);
    tl_value *results = &unit->boxes[call->first_box];
    for (int i = 0; i < node->output_count; i++) replace(&results[i], tl_none());
    tl_outcome outcome = outcome_of(unit, status);
    if (outcome == TL_OUTCOME_DONE)
        outcome = outcome_of_call(unit, call,
                                  tl_site_call(call->site, unit->host->exec, call->args, results),
                                  node->kind == TL_NODE_REGION);
    while (count > 0) tl_release(call->args[--count]);
    if (outcome != TL_OUTCOME_DONE || !call->may_take_long) return outcome;
    return outcome_of(unit, tl_poll(unit->host->exec->err));
}

int64_t tl_call_in_place(void *context, void *data, int64_t unused) {
    (void)unused;
    tl_compiled_unit *unit = context;
    tl_outside_call *call = data;
    tl_exec *exec = unit->host->exec;
    /* Only between runs can the bytecode give the site another plan, and a failure ends the run. */
    bool has_plan = call->last_run == unit->runs && !call->varies;
    call->last_run = unit->runs;
    return outcome_of_call(unit, call,
                           has_plan
                               ? tl_site_repeat_into(call->site, exec, call->args, call->results)
                               : tl_site_call_into(call->site, exec, call->args, call->results),
                           true);
}

int64_t tl_fill_box(void *context, void *symbol, int64_t box) {
    tl_compiled_unit *unit = context;
    tl_value value;
    tl_status status = tl_box_symbol(unit, symbol, &value);
    tl_end_boxing(unit);
    replace(&unit->boxes[box], value);
    return outcome_of(unit, status);
}

int64_t tl_allocate_in_box(void *context, void *symbol, int64_t box) {
    tl_compiled_unit *unit = context;
    tl_layout layout;
    tl_tensor *tensor;
    tl_read_layout(unit, symbol, &layout);
    replace(&unit->boxes[box], tl_none());
    tl_status status = tl_tensor_new(&layout, &tensor, unit->host->exec->err);
    if (status == TL_OK) unit->boxes[box] = tl_tensor_value(tensor);
    return outcome_of(unit, status);
}

int64_t tl_copy_to_box(void *context, void *value, int64_t box) {
    replace(&((tl_compiled_unit *)context)->boxes[box], tl_retain(*(const tl_value *)value));
    return TL_OUTCOME_DONE;
}

int64_t tl_copy_from_box(void *context, void *value, int64_t box) {
    replace(value, tl_retain(((tl_compiled_unit *)context)->boxes[box]));
    return TL_OUTCOME_DONE;
}

int64_t tl_append_from_box(void *context, void *list, int64_t box) {
    tl_compiled_unit *unit = context;
    return outcome_of(unit,
                      tl_list_append(list, tl_retain(unit->boxes[box]), unit->host->exec->err));
}

int64_t tl_poll_from_loop(void *context, void *unused, int64_t fuel) {
    (void)unused;
    tl_compiled_unit *unit = context;
    unit->work += TL_FULL_FUEL - fuel;
    return outcome_of(unit, tl_poll(unit->host->exec->err));
}
