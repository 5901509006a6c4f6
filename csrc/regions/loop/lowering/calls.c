/* Calls of operators that the typed program does not compute itself. They share their sites, and so
 * their plans, with the bytecode. */
#include "regions/loop/lowering/tensors.h"

static tl_outside_call *new_call(tl_lowering *state) {
    const tl_node *node = state->node;
    const tl_unit_host *host = state->unit->host;
    tl_outside_call *call = TL_LOWERING_NEW(state, tl_outside_call, 1);
    *call = (tl_outside_call){.node = node,
                              .site = host->site(host->exec, state->table->homes[node->id].site),
                              .symbols = state->args,
                              .args = TL_LOWERING_NEW(state, tl_value, node->input_count)};
    return call;
}

static void put_call(tl_lowering *state, tl_typed_callee *callee, const tl_outside_call *call,
                     bool may_decline) {
    tl_typed_program *program = state->program;
    tl_reg outcome = tl_put_call(program, callee, tl_address_reg(program, state->unit),
                                 tl_address_reg(program, call), TL_NO_REG);
    if (may_decline) tl_check(state, TL_IF_NE, outcome, tl_int_of(state, TL_OUTCOME_DECLINED));
    tl_fail_unless_done(state, outcome);
}

/* The largest that the output has been; false if it is not known to be a tensor. */
static bool seen_layout(const tl_lowering *state, int output, tl_layout *layout, bool *varies) {
    const tl_observation *seen = tl_seen_tensor(state->seen, state->node->outputs[output]);
    if (!seen) return false;
    *layout = (tl_layout){.dtype = seen->dtype, .rank = seen->rank};
    for (int d = 0; d < seen->rank; d++) {
        layout->sizes[d] = seen->sizes[d];
        layout->strides[d] = seen->strides[d];
    }
    *varies = seen->varying_sizes || seen->varying_strides || seen->was_none;
    return true;
}

/* Calls in place. A planned operator that keeps and writes nothing needs no real tensors: the
 * program points descriptors of its own at the arguments and at slots for the results. */

static bool can_describe(const tl_lowering *state, const tl_symbol *symbol) {
    tl_value constant;
    for (int i = 0; i < symbol->count; i++)
        if (!can_describe(state, symbol->items[i])) return false;
    return symbol->kind == TL_SYMBOL_TENSOR || symbol->kind == TL_SYMBOL_NUMBER ||
           symbol->kind == TL_SYMBOL_ITEMS || tl_constant_of(state, symbol, &constant);
}

static bool can_call_in_place(const tl_lowering *state) {
    enum { MOST_RESULT_BYTES = 1 << 15 };
    const uint32_t effects =
        TL_MAY_ALIAS | TL_MAY_WRITE | TL_SIDE_EFFECT | TL_SEES_LAYOUT | TL_MAY_OVERLAP;
    const tl_node *node = state->node;
    const tl_operator *op = node->callee.op;
    if (!op->row->plan || op->row->flags & effects || op->written_args ||
        node->callee.form != TL_FORM_PLAIN || state->seen->is_troublesome[node->id])
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!can_describe(state, state->args[i]) || (i < op->arg_count && op->args[i].alias_set))
            return false;
    for (int i = 0; i < node->output_count; i++) {
        tl_layout layout;
        bool varies;
        int64_t low, high;
        if (!seen_layout(state, i, &layout, &varies) || varies ||
            !tl_byte_extent(&layout, &low, &high) || low < 0 || high > MOST_RESULT_BYTES)
            return false;
    }
    return true;
}

static void store_unless_known(tl_lowering *state, int64_t *place, tl_reg value) {
    if (tl_is_constant_reg(state->program, value)) *place = tl_int_in(state->program, value);
    else
        tl_put_store(state->program, tl_fixed_place(state, place),
                     tl_type_of_reg(state->program, value) == TL_REG_INT ? TL_INT64 : TL_FLOAT64, 1,
                     value);
}

static void describe(tl_lowering *state, const tl_symbol *symbol, tl_value *value) {
    bool is_constant = tl_constant_of(state, symbol, value);
    if (symbol->kind == TL_SYMBOL_NUMBER) store_unless_known(state, &value->i, symbol->reg);
    if (symbol->kind == TL_SYMBOL_ITEMS)
        *value = tl_stand_in_list(state, symbol->tag, symbol->count);
    for (int i = 0; i < symbol->count; i++)
        describe(state, symbol->items[i], &value->list->items[i]);
    if (symbol->kind != TL_SYMBOL_TENSOR) return;
    tl_layout layout;
    tl_static_layout(state, symbol, &layout);
    /* The time that an operator takes may grow much faster than its arguments. */
    enum { WORK_PER_ELEMENT = 16 };
    state->extra_work += WORK_PER_ELEMENT * TL_MIN(tl_numel(&layout), TL_FULL_FUEL);
    if (is_constant) return;
    tl_tensor *tensor = tl_stand_in(state, &layout);
    *value = tl_tensor_value(tensor);
    for (int d = 0; d < symbol->rank; d++) {
        store_unless_known(state, &tensor->layout.sizes[d], symbol->sizes[d]);
        store_unless_known(state, &tensor->layout.strides[d], symbol->strides[d]);
        if (!tl_is_constant_reg(state->program, symbol->sizes[d]))
            state->extra_work += TL_FULL_FUEL / 16;
    }
    tl_put_store(state->program, tl_fixed_place(state, &tensor->data), TL_INT64, 1,
                 tl_put_address(state->program, symbol->place));
}

static bool is_steady(const tl_lowering *state, const tl_symbol *symbol) {
    tl_layout layout;
    for (int i = 0; i < symbol->count; i++)
        if (!is_steady(state, symbol->items[i])) return false;
    if (symbol->kind == TL_SYMBOL_NUMBER) return tl_is_constant_reg(state->program, symbol->reg);
    return symbol->kind != TL_SYMBOL_TENSOR || tl_static_layout(state, symbol, &layout);
}

static void call_in_place(tl_lowering *state) {
    const tl_node *node = state->node;
    tl_outside_call *call = new_call(state);
    tl_symbol **results = TL_LOWERING_NEW(state, tl_symbol *, node->output_count);
    call->results = TL_LOWERING_NEW(state, tl_value, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        tl_layout layout;
        bool varies;
        seen_layout(state, i, &layout, &varies);
        results[i] = tl_new_output(state, i, &layout, (tl_extent){0});
        describe(state, results[i], &call->results[i]);
    }
    for (int i = 0; i < node->input_count; i++) {
        describe(state, state->args[i], &call->args[i]);
        call->varies |= !is_steady(state, state->args[i]);
    }
    put_call(state, tl_call_in_place, call, true);
    for (int i = 0; i < node->output_count; i++) tl_define(state, node->outputs[i], results[i]);
    state->gain += TL_GAIN_ON_TENSORS / 2;
}

/* Functions of numbers, such as those of `math`. The tags are known to fit, and the bytecode can
 * repeat a call that fails, so the dispatcher has nothing to add. */

static int64_t run_on_numbers(void *data, void *unused, int64_t also_unused) {
    (void)unused, (void)also_unused;
    tl_call *call = data;
    return call->op->run(call);
}

bool tl_lower_function(tl_lowering *state) {
    const tl_node *node = state->node;
    const tl_op *row = node->callee.op->row;
    if (row->plan || row->flags & ~(uint32_t)TL_NEVER_RAISES || node->output_count != 1 ||
        node->input_count == 0 || node->callee.op->variadic_results || !tl_declared_number(node))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (state->args[i]->kind != TL_SYMBOL_NUMBER) return false;
    if (state->table->homes[node->id].site < 0) return false;
    const tl_outside_call *outside = new_call(state);
    tl_exec *exec = state->unit->host->exec;
    tl_call *call = TL_LOWERING_NEW(state, tl_call, 1);
    *call = (tl_call){.op = row,
                      .args = outside->args,
                      .arg_count = node->input_count,
                      .result_count = 1,
                      .results = TL_LOWERING_NEW(state, tl_value, 1),
                      .err = &state->unit->ignored_error,
                      .exec = exec,
                      .site = outside->site};
    for (int i = 0; i < node->input_count; i++) describe(state, state->args[i], &outside->args[i]);
    tl_reg status = tl_put_call(state->program, run_on_numbers,
                                tl_address_reg(state->program, call), TL_NO_REG, TL_NO_REG);
    tl_check(state, TL_IF_EQ, status, tl_int_of(state, TL_OK));
    tl_tag tag = tl_declared_number(node);
    return tl_yield_number(state, tag,
                           tl_load_value(state, tl_fixed_place(state, call->results), tag));
}

static bool is_plain_data(tl_value value) {
    for (int64_t i = 0;
         (value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE) && i < value.list->count; i++)
        if (value.list->items[i].tag > TL_TAG_FLOAT) return false;
    return value.tag <= TL_TAG_FLOAT || value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE;
}

/* Such as `x.dim() in (1, 2)`, which only now is all constants. */
bool tl_lower_known_answer(tl_lowering *state) {
    const tl_node *node = state->node;
    const tl_operator *op = node->callee.op;
    if (op->row->flags & ~(uint32_t)(TL_NEVER_RAISES | TL_METADATA_ONLY) || op->written_args ||
        node->input_count == 0 || op->result_count != 1 || !tl_declared_number(node))
        return false;
    tl_value *args = TL_LOWERING_NEW(state, tl_value, node->input_count), answer;
    for (int i = 0; i < node->input_count; i++)
        if (!tl_stand_in_for(state, state->args[i], &args[i]) || !is_plain_data(args[i]))
            return false;
    return tl_dry_run(state, args, &answer) && !tl_is_counted(answer) &&
           tl_yield_symbol(state, tl_constant_symbol(state, answer));
}

/* Calls with boxes. An argument that has no box is made for the call, unless the operator could
 * keep it, change it or know it again. */

static bool reaches_beyond_call(const tl_node *node, int i) {
    const tl_operator *op = node->callee.op;
    if (op->row->flags & (TL_MAY_ALIAS | TL_MAY_WRITE | TL_SEES_IDENTITY)) return true;
    if (i == 0 && node->callee.form == TL_FORM_IN_PLACE) return true;
    if (i >= op->first_out_arg && node->callee.form == TL_FORM_OUT) return true;
    /* A dict keeps its keys, though no schema says so. */
    bool changes_container = op->written_args && op->args[0].tags != 1U << TL_TAG_TENSOR;
    return changes_container || (i < op->arg_count && op->args[i].alias_set);
}

static void call_with_boxes(tl_lowering *state) {
    const tl_node *node = state->node;
    const tl_operator *op = node->callee.op;
    tl_outside_call *call = new_call(state);
    call->first_box = tl_new_boxes(state, node->output_count);
    bool may_alias = false;
    for (int i = 0; i < node->input_count; i++) {
        if (reaches_beyond_call(node, i)) tl_need_box(state, state->args[i]);
        may_alias |= reaches_beyond_call(node, i) && node->kind == TL_NODE_CALL;
        call->may_take_long |= state->args[i]->kind != TL_SYMBOL_NUMBER;
        tl_publish(state, state->args[i], TL_NOW);
    }
    call->may_take_long &= !(op->row->flags & TL_METADATA_ONLY);
    put_call(state, tl_call_with_boxes, call, node->kind == TL_NODE_REGION);
    if (op->written_args || op->row->flags & TL_MAY_WRITE || node->callee.form != TL_FORM_PLAIN)
        tl_refresh_merges(state);
    for (int i = 0; i < node->output_count; i++) {
        tl_layout layout;
        bool varies;
        if (!may_alias && seen_layout(state, i, &layout, &varies))
            state->boxed_bytes +=
                TL_MIN(tl_numel(&layout), INT32_MAX) * tl_dtype_size(layout.dtype);
        tl_define(state, node->outputs[i], tl_opaque_symbol(state, call->first_box + i));
    }
    enum { WORK_PER_CALL = 256 };
    state->extra_work += WORK_PER_CALL;
    state->gain += TL_GAIN_WITH_BOXES;
    state->notes[node->id] = "not compiled, so it is called on real tensors, as in the bytecode";
}

/* Whether `out=` names a tensor that is known to have the result's shape already. */
static bool fits_destination(tl_lowering *state) {
    const tl_node *node = state->node;
    const tl_operator *op = node->callee.op;
    if (!op->row->plan || op->first_out_arg != op->arg_count ||
        node->input_count != op->arg_count + 1)
        return false;
    tl_value *args = TL_LOWERING_NEW(state, tl_value, node->input_count), result;
    for (int i = 0; i < node->input_count; i++)
        if (!tl_stand_in_for(state, state->args[i], &args[i])) return false;
    tl_value destination = args[op->arg_count];
    return tl_is_tensor(destination) &&
           tl_dry_run_as(state, (tl_callee){op, TL_FORM_PLAIN}, args, op->arg_count, &result) &&
           tl_is_tensor(result) &&
           tl_same_shape(&result.tensor->layout, &destination.tensor->layout);
}

void tl_lower_as_call(tl_lowering *state) {
    const tl_node *node = state->node;
    if (node->callee.op->row->flags & TL_RESHAPES ||
        (node->callee.form == TL_FORM_OUT && !fits_destination(state)))
        tl_leave(state, "may change a tensor's shape in place, so the bytecode finishes the trip");
    else if (!state->seen->has_run[node->id] || state->table->homes[node->id].site < 0)
        tl_leave(state, NULL);
    else if (can_call_in_place(state)) call_in_place(state);
    else call_with_boxes(state);
}
