/* Follows a fused region's recipe on metadata alone, and notes what each step computes from what.
 * Formulas come from the same rules as those of the plain operators, so the two cannot disagree. */
#include "regions/elementwise/planner.h"
#include "values/promotion.h"

/* `slot` holds a new tensor, or a new view into the memory of `root`. */
static void note_new_tensor(tl_fused_planner *planner, int slot, int root) {
    planner->facts[slot] = (tl_slot_facts){.identity = (int16_t)slot,
                                           .root = (int16_t)root,
                                           .computation = TL_NO_INDEX,
                                           .read_tiling = TL_NO_INDEX};
}

/* The step gives back the tensor of an earlier slot, as an in-place call does. */
static void give_same_tensor(tl_fused_planner *planner, const tl_recipe_step *step, int earlier) {
    planner->slots[step->first_output] = planner->slots[earlier];
    note_new_tensor(planner, step->first_output, planner->facts[earlier].root);
    planner->facts[step->first_output].identity = planner->facts[earlier].identity;
}

/* The step gives a tensor that stands for the computation's result. */
static void give_new_tensor(tl_fused_planner *planner, const tl_recipe_step *step,
                            tl_computation *work) {
    /* Any address will do, since views only add offsets to it. */
    work->storage =
        (tl_storage){.references = 1, .data = (char *)work, .bytes = work->storage.bytes};
    work->tensor.counted = (tl_counted){.references = 1};
    work->tensor.wrapped_number = work->tensor.is_argument = false;
    work->tensor.data = work->storage.data;
    work->tensor.storage = &work->storage;
    planner->slots[step->first_output] = tl_tensor_value(&work->tensor);
    note_new_tensor(planner, step->first_output, step->first_output);
}

static tl_operand_source find_source(const tl_fused_planner *planner, int slot) {
    slot = planner->facts[slot].identity;
    const tl_slot_facts *facts = &planner->facts[slot];
    if (facts->computation != TL_NO_INDEX)
        return (tl_operand_source){slot, facts->computation, false};
    if (facts->root < planner->outside_slots) return (tl_operand_source){slot, TL_NO_INDEX, false};
    return (tl_operand_source){slot, planner->facts[facts->root].computation, true};
}

static tl_computation *next_computation(tl_fused_planner *planner) {
    return &planner->computations[planner->computation_count];
}

/* Checks a computation that writes the tensor in the slot `written`, and gives its result that
 * tensor's dtype. A tensor from outside becomes the region's destination. */
static tl_status accept_write(tl_fused_planner *planner, tl_computation *work, int written) {
    tl_call *call = planner->call;
    const tl_tensor *self = planner->slots[written].tensor;
    tl_layout *result = &work->tensor.layout;
    int root = planner->facts[written].root;
    TL_REQUIRE(call,
               tl_same_shape(&self->layout, result) &&
                   tl_can_cast(result->dtype, self->layout.dtype),
               "the result does not fit the tensor that is written");
    if (root >= planner->outside_slots) {
        if (root != written)
            return tl_decline(call, "it writes through a view of a tensor that it computes");
        tl_layout_assign(result, &self->layout);
        return TL_OK;
    }
    if (root >= planner->region->recipe->arg_count) return tl_decline(call, "it writes a constant");
    if (planner->destination != TL_NO_INDEX && planner->destination != written)
        return tl_decline(call, "it writes two tensors in place");
    planner->destination = written;
    TL_TRY(tl_check_no_internal_overlap(self, call->err));
    return tl_layout_like(&self->layout, TL_PRESERVE_FORMAT, result, call->err);
}

/* Most results are laid out like the one before, which has been checked and measured. */
static tl_status measure_result(const tl_fused_planner *planner, tl_computation *work) {
    if (work == planner->computations ||
        !tl_same_layout(&work[-1].tensor.layout, &work->tensor.layout))
        return tl_storage_bytes_for(&work->tensor.layout, &work->storage.bytes, planner->call->err);
    work->storage.bytes = work[-1].storage.bytes;
    return TL_OK;
}

/* Enters the next computation, whose formula and layout are filled in. */
static tl_status add_computation(tl_fused_planner *planner, const tl_recipe_step *step,
                                 bool is_in_place) {
    tl_computation *work = next_computation(planner);
    int written = is_in_place ? planner->facts[step->inputs[0]].identity : step->first_output;
    if (is_in_place) TL_TRY(accept_write(planner, work, written));
    TL_TRY(measure_result(planner, work));
    work->inputs = step->inputs;
    work->follows_write = planner->destination != TL_NO_INDEX;
    for (int i = 0; i < work->formula.arity; i++) {
        const tl_operand *operand = &work->formula.operands[i];
        tl_operand_source *source = &work->sources[i];
        *source = (tl_operand_source){.slot = TL_NO_INDEX, .computation = TL_NO_INDEX};
        if (tl_is_tensor(operand->value))
            *source = find_source(planner, step->inputs[operand->arg]);
        /* PyTorch rejects some operands that are views of what is written. */
        if (source->is_view && planner->facts[source->slot].root == written)
            return tl_decline(planner->call, "it reads a view of the tensor that it writes");
    }
    if (is_in_place) give_same_tensor(planner, step, written);
    else give_new_tensor(planner, step, work);
    planner->facts[written].computation = (int16_t)planner->computation_count++;
    return TL_OK;
}

static bool may_divide_by_zero(const tl_formula *formula) {
    if (!formula->is_primitive || !tl_primitive_may_fail(formula->function->primitive) ||
        tl_dtype_is_float(formula->common))
        return false;
    const tl_operand *divisor = &formula->operands[1];
    if (tl_is_tensor(divisor->value) || tl_is_late(formula, divisor->arg)) return true;
    tl_element element;
    tl_store_number(divisor->through, &element, divisor->value);
    return tl_load_as_int(divisor->through, &element) == 0;
}

static tl_status follow_formula(tl_fused_planner *planner, const tl_recipe_step *step,
                                const tl_value *args) {
    tl_call *call = planner->call;
    const tl_operator *op = step->callee.op;
    for (int i = 0; i < step->input_count; i++)
        TL_REQUIRE(call, op->args[i].tags >> args[i].tag & 1, "an argument has the wrong type");
    uint64_t late_args = 0, late_slots = call->site->late_args;
    for (int i = 0; late_slots && i < step->input_count; i++)
        if (step->inputs[i] < call->arg_count)
            late_args |= (late_slots >> step->inputs[i] & 1) << i;
    tl_computation *work = next_computation(planner);
    TL_TRY(tl_derive_formula(op->row->data, args, late_args, &work->formula, &work->tensor.layout,
                             call->err));
    /* Only the plain operator can report a zero divisor with its line, and before later writes. */
    if (may_divide_by_zero(&work->formula))
        return tl_decline(call, "it divides integers by what could be zero; use a constant "
                                "divisor, or floating-point numbers");
    return add_computation(planner, step, step->callee.form == TL_FORM_IN_PLACE);
}

/* Starts the next computation as a conversion of argument `arg` to `layout`. */
static void describe_conversion(tl_fused_planner *planner, const tl_value *args, int arg,
                                const tl_layout *layout) {
    tl_computation *work = next_computation(planner);
    tl_dtype dtype = layout->dtype;
    work->formula = (tl_formula){
        .err = planner->call->err,
        .result_dtype = dtype,
        .arity = 1,
        .operands = {{.value = args[arg], .arg = arg, .through = dtype, .dtype = dtype}}};
    tl_layout_assign(&work->tensor.layout, layout);
}

static tl_status follow_copy(tl_fused_planner *planner, const tl_recipe_step *step,
                             const tl_value *args) {
    tl_call *call = planner->call;
    TL_REQUIRE(call, tl_is_tensor(args[0]) && tl_is_tensor(args[1]), "copy_ takes two tensors");
    tl_layout expanded;
    TL_TRY(tl_broadcast_to(&args[1].tensor->layout, &args[0].tensor->layout, &expanded, call->err));
    describe_conversion(planner, args, 1, &args[0].tensor->layout);
    return add_computation(planner, step, true);
}

/* The operator itself says whether it copies, and into what layout. */
static tl_status follow_cast(tl_fused_planner *planner, const tl_recipe_step *step,
                             const tl_value *args) {
    tl_value result;
    TL_TRY(tl_replay_step(planner->call, step, args, &result));
    if (result.tensor == args[0].tensor) {
        give_same_tensor(planner, step, step->inputs[0]);
        return TL_OK;
    }
    describe_conversion(planner, args, 0, &result.tensor->layout);
    return add_computation(planner, step, false);
}

static tl_status follow_view(tl_fused_planner *planner, const tl_recipe_step *step,
                             const tl_value *args, tl_value *outputs) {
    int root = planner->facts[step->inputs[0]].root;
    tl_value base = planner->slots[root];
    TL_REQUIRE(planner->call, tl_is_tensor(base), "only a tensor has views");
    TL_TRY(tl_replay_step(planner->call, step, args, outputs));
    for (int i = 0; i < step->output_count; i++) {
        bool is_view = tl_is_tensor(outputs[i]) ? outputs[i].tensor->storage == base.tensor->storage
                                                : outputs[i].tag == TL_TAG_LIST;
        if (!is_view) return tl_decline(planner->call, "one of its views makes a copy");
        note_new_tensor(planner, step->first_output + i, root);
    }
    return TL_OK;
}

static tl_status follow_step(void *follower, const tl_recipe_step *step, const tl_value *args,
                             tl_value *outputs) {
    tl_fused_planner *planner = follower;
    switch (planner->region->kinds[step - planner->region->recipe->steps]) {
    case TL_MEMBER_FORMULA: return follow_formula(planner, step, args);
    case TL_MEMBER_VIEW: return follow_view(planner, step, args, outputs);
    case TL_MEMBER_CAST: return follow_cast(planner, step, args);
    default: return follow_copy(planner, step, args);
    }
}

tl_status tl_find_computations(tl_fused_planner *planner) {
    const tl_recipe *recipe = planner->region->recipe;
    planner->outside_slots = recipe->arg_count + recipe->constant_count;
    planner->destination = TL_NO_INDEX;
    planner->computation_count = 0;
    for (int slot = 0; slot < planner->outside_slots; slot++) note_new_tensor(planner, slot, slot);
    return tl_follow_recipe(planner->call, recipe, planner->slots, follow_step, planner);
}
