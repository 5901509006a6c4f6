/* Plans a fused region. It follows the recipe on metadata alone, by the same rules as the plain
 * operators, and declines whatever they would reject. Then it gathers the computations into loops;
 * only what leaves its loop, or is seen through a view, is stored. */
#include "regions/elementwise/fused_plan.h"

#include "base/alloc.h"
#include "values/promotion.h"

enum { NONE = -1 };

/* Where a computation finds a tensor operand. */
typedef struct source {
    int slot;
    int computation; /* NONE for memory from outside */
    bool is_view;    /* of the computation's stored result */
} source;

typedef struct computation {
    tl_formula formula;
    source sources[TL_MAX_ARITY];
    const int *inputs; /* its step's slots */
    /* A tensor with no memory, that stands for the result. */
    tl_tensor tensor;
    tl_storage storage;
    int loop, value;
    bool is_stored, follows_write;
    tl_address address; /* if it is stored; a base of NONE until that is decided */
} computation;

typedef struct slot_facts {
    int16_t identity;    /* the first slot that holds this very tensor */
    int16_t root;        /* the slot whose memory it lies in */
    int16_t computation; /* of an identity: what wrote it last, or NONE */
    int16_t read_loop, read_value;
    bool is_owned;
} slot_facts;

typedef struct planner {
    tl_call *call;
    const tl_recipe *recipe;
    tl_fused_plan *plan;
    int outside_slots, known_slots;
    int destination; /* the slot, or NONE */
    int computation_count, loop_count;
    struct loop_facts {
        const tl_layout *shape;
        int formulas, operands;
    } loops[TL_FUSED_COMPUTATIONS];
    tl_value values[TL_FUSED_SLOTS];
    slot_facts facts[TL_FUSED_SLOTS];
    computation *computations;
} planner;

static void define_slot(planner *it, tl_value value, int root, bool is_owned) {
    int slot = it->known_slots++;
    it->values[slot] = value;
    it->facts[slot] =
        (slot_facts){(int16_t)slot, (int16_t)(root == NONE ? slot : root), NONE, NONE, 0, is_owned};
}

static void define_same_tensor(planner *it, int slot) {
    define_slot(it, it->values[slot], it->facts[slot].root, false);
    it->facts[it->known_slots - 1].identity = it->facts[slot].identity;
}

static const tl_layout *layout_of(const planner *it, int slot) {
    return &it->values[slot].tensor->layout;
}

static tl_address address_in_root(const planner *it, int slot) {
    int root = it->facts[slot].root;
    uintptr_t offset =
        (uintptr_t)it->values[slot].tensor->data - (uintptr_t)it->values[root].tensor->data;
    return (tl_address){root, (int64_t)offset};
}

static source find_source(const planner *it, int slot) {
    slot = it->facts[slot].identity;
    const slot_facts *facts = &it->facts[slot];
    if (facts->computation != NONE) return (source){slot, facts->computation, false};
    if (facts->root < it->outside_slots) return (source){slot, NONE, false};
    return (source){slot, it->facts[facts->root].computation, true};
}

/* Puts the computation into the latest loop of its shape that does not come before its operands. */
static void choose_loop(planner *it, computation *work) {
    int earliest = 0;
    for (int i = 0; i < work->formula.arity; i++) {
        if (!tl_is_tensor(work->formula.operands[i].value)) continue;
        source from = work->sources[i] =
            find_source(it, work->inputs[work->formula.operands[i].arg]);
        if (from.computation != NONE)
            earliest = TL_MAX(earliest, it->computations[from.computation].loop + from.is_view);
    }
    int loop = it->loop_count - 1;
    while (loop >= earliest &&
           !(tl_same_shape(it->loops[loop].shape, &work->tensor.layout) &&
             it->loops[loop].formulas + 1 < TL_LOOP_FORMULAS &&
             it->loops[loop].operands + work->formula.arity <= TL_LOOP_OPERANDS))
        loop--;
    if (loop < earliest) {
        loop = it->loop_count++;
        it->loops[loop] = (struct loop_facts){0};
    }
    work->loop = loop;
    it->loops[loop].shape = &work->tensor.layout;
    it->loops[loop].formulas++;
    it->loops[loop].operands += work->formula.arity;
    for (int i = 0; i < work->formula.arity; i++) {
        const source *from = &work->sources[i];
        if (!tl_is_tensor(work->formula.operands[i].value) || from->computation == NONE) continue;
        computation *producer = &it->computations[from->computation];
        producer->is_stored |= producer->loop != loop;
    }
}

/* Enters the next computation, whose formula and layout are filled in. `written` is the slot that
 * it writes, or NONE if it makes a new tensor. */
static tl_status add_computation(planner *it, const tl_recipe_step *step, int written) {
    computation *work = &it->computations[it->computation_count];
    tl_error *err = it->call->err;
    if (written != NONE) {
        written = it->facts[written].identity;
        const tl_tensor *self = it->values[written].tensor;
        int root = it->facts[written].root;
        if (!tl_same_shape(&self->layout, &work->tensor.layout) ||
            !tl_can_cast(work->tensor.layout.dtype, self->layout.dtype))
            return TL_DECLINED;
        if (root >= it->outside_slots) {
            if (root != written) return TL_DECLINED;
            tl_layout_assign(&work->tensor.layout, &self->layout);
        } else {
            if (root >= it->recipe->arg_count ||
                (it->destination != NONE && it->destination != written))
                return TL_DECLINED;
            it->destination = written;
            TL_TRY(tl_check_no_internal_overlap(self, err));
            TL_TRY(tl_layout_like(&self->layout, TL_PRESERVE_FORMAT, &work->tensor.layout, err));
        }
    }
    TL_TRY(tl_storage_bytes_for(&work->tensor.layout, &work->storage.bytes, err));
    work->inputs = step->inputs;
    work->is_stored = false;
    work->follows_write = it->destination != NONE;
    work->address.base = NONE;
    choose_loop(it, work);
    if (written != NONE) {
        /* PyTorch rejects some operands that are views of what is written. */
        for (int i = 0; i < work->formula.arity; i++)
            if (tl_is_tensor(work->formula.operands[i].value) && work->sources[i].is_view &&
                it->facts[work->sources[i].slot].root == written)
                return TL_DECLINED;
        define_same_tensor(it, written);
    } else {
        /* Any address will do, since views only add offsets to it. */
        work->storage =
            (tl_storage){.references = 1, .data = (char *)work, .bytes = work->storage.bytes};
        work->tensor.counted = (tl_counted){.references = 1};
        work->tensor.wrapped_number = work->tensor.is_argument = false;
        work->tensor.data = work->storage.data;
        work->tensor.storage = &work->storage;
        written = it->known_slots;
        define_slot(it, tl_tensor_value(&work->tensor), NONE, false);
    }
    it->facts[written].computation = (int16_t)it->computation_count++;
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

static tl_status follow_formula(planner *it, const tl_recipe_step *step, const tl_value *args) {
    const tl_operator *op = step->callee.op;
    uint64_t late_args = 0;
    for (int i = 0; i < step->input_count; i++) {
        int slot = step->inputs[i];
        if (!(op->args[i].tags >> args[i].tag & 1)) return TL_DECLINED;
        if (slot < it->recipe->arg_count) late_args |= (it->call->site->late_args >> slot & 1) << i;
    }
    computation *work = &it->computations[it->computation_count];
    tl_formula *formula = &work->formula;
    TL_TRY(tl_derive_formula(op->row->data, args, late_args, formula, &work->tensor.layout,
                             it->call->err));
    /* Only the plain operator can report a zero divisor with its line, and before later writes. */
    if (may_divide_by_zero(formula)) return TL_DECLINED;
    return add_computation(it, step,
                           step->callee.form == TL_FORM_IN_PLACE ? step->inputs[0] : NONE);
}

/* Starts the next computation as a conversion of argument `arg` to `layout`. */
static void describe_conversion(planner *it, const tl_value *args, int arg,
                                const tl_layout *layout) {
    computation *work = &it->computations[it->computation_count];
    tl_dtype dtype = layout->dtype;
    work->formula = (tl_formula){
        .err = it->call->err,
        .result_dtype = dtype,
        .arity = 1,
        .operands = {{.value = args[arg], .arg = arg, .through = dtype, .dtype = dtype}}};
    tl_layout_assign(&work->tensor.layout, layout);
}

static tl_status follow_copy(planner *it, const tl_recipe_step *step, const tl_value *args) {
    if (!tl_is_tensor(args[0]) || !tl_is_tensor(args[1])) return TL_DECLINED;
    tl_layout expanded;
    TL_TRY(tl_broadcast_to(&args[1].tensor->layout, &args[0].tensor->layout, &expanded,
                           it->call->err));
    describe_conversion(it, args, 1, &args[0].tensor->layout);
    return add_computation(it, step, step->inputs[0]);
}

static tl_status invoke_dry(planner *it, const tl_recipe_step *step, const tl_value *args,
                            tl_value *results) {
    tl_exec *exec = it->call->exec;
    bool was_dry = exec->dry;
    if (!was_dry) exec->phantom_bytes = 0;
    exec->dry = true;
    tl_status status =
        tl_invoke(step->callee, exec, args, step->input_count, results, step->output_count);
    exec->dry = was_dry;
    return status;
}

static tl_status follow_cast(planner *it, const tl_recipe_step *step, const tl_value *args) {
    tl_value result;
    TL_TRY(invoke_dry(it, step, args, &result));
    bool is_same = result.tensor == args[0].tensor;
    if (is_same) define_same_tensor(it, step->inputs[0]);
    else describe_conversion(it, args, 0, &result.tensor->layout);
    tl_release(result);
    return is_same ? TL_OK : add_computation(it, step, NONE);
}

static tl_status follow_view(planner *it, const tl_recipe_step *step, const tl_value *args) {
    int root = it->facts[step->inputs[0]].root;
    if (!tl_is_tensor(it->values[root])) return TL_DECLINED;
    tl_value *results = &it->values[it->known_slots];
    TL_TRY(invoke_dry(it, step, args, results));
    bool are_views = true;
    for (int i = 0; i < step->output_count; i++) {
        are_views &= tl_is_tensor(results[i])
                         ? results[i].tensor->storage == it->values[root].tensor->storage
                         : results[i].tag == TL_TAG_LIST;
        define_slot(it, results[i], root, true);
    }
    return are_views ? TL_OK : TL_DECLINED;
}

static tl_status follow_recipe(planner *it, const tl_member_kind *kinds) {
    const tl_recipe *recipe = it->recipe;
    for (int i = 0; i < recipe->arg_count; i++) define_slot(it, it->call->args[i], NONE, false);
    for (int i = 0; i < recipe->constant_count; i++)
        define_slot(it, recipe->constants[i], NONE, false);
    for (int s = 0; s < recipe->step_count; s++) {
        const tl_recipe_step *step = &recipe->steps[s];
        tl_value args[TL_FUSED_STEP_INPUTS];
        args[0] = it->values[step->inputs[0]];
        for (int i = 1; i < step->input_count; i++) args[i] = it->values[step->inputs[i]];
        if (kinds[s] == TL_MEMBER_FORMULA) TL_TRY(follow_formula(it, step, args));
        else if (kinds[s] == TL_MEMBER_VIEW) TL_TRY(follow_view(it, step, args));
        else if (kinds[s] == TL_MEMBER_CAST) TL_TRY(follow_cast(it, step, args));
        else TL_TRY(follow_copy(it, step, args));
    }
    return TL_OK;
}

static tl_status place_results(planner *it) {
    tl_fused_result *results = it->plan->results;
    for (int r = 0; r < it->recipe->result_count; r++) {
        int slot = it->facts[it->recipe->results[r]].identity;
        if (it->facts[slot].root != slot) return TL_DECLINED;
        results[r] =
            (tl_fused_result){slot < it->outside_slots ? TL_RESULT_INPUT : TL_RESULT_NEW, slot};
        for (int earlier = 0; earlier < r; earlier++)
            if (results[earlier].kind == TL_RESULT_NEW && results[earlier].index == slot)
                results[r] = (tl_fused_result){TL_RESULT_REPEATED, earlier};
        if (results[r].kind != TL_RESULT_NEW) continue;
        computation *work = &it->computations[it->facts[slot].computation];
        work->is_stored = true;
        work->address = (tl_address){slot, 0};
        tl_layout_assign(tl_plan_result(it->call, r), &work->tensor.layout);
    }
    return TL_OK;
}

static tl_status place_scratch(planner *it) {
    tl_fused_plan *plan = it->plan;
    for (int c = 0; c < it->computation_count; c++) {
        computation *work = &it->computations[c];
        if (!work->is_stored || work->address.base != NONE) continue;
        work->address = (tl_address){plan->scratch_base, plan->scratch_bytes};
        if (work->storage.bytes > INT64_MAX / 2 / TL_FUSED_COMPUTATIONS) return TL_DECLINED;
        plan->scratch_bytes += tl_round_up(work->storage.bytes, TL_ALIGNMENT);
    }
    return TL_OK;
}

static const computation *last_write(const planner *it) {
    return it->destination == NONE ? NULL
                                   : &it->computations[it->facts[it->destination].computation];
}

/* Notes a read from outside, if it could meet the write to the destination. */
static void note_read(planner *it, const computation *reader, int slot) {
    const computation *write = last_write(it);
    if (!write) return;
    bool is_in_step = reader->loop == write->loop &&
                      tl_same_layout(layout_of(it, slot), &it->plan->destination_layout);
    bool follows_write = reader->follows_write && slot != it->destination;
    if (!follows_write && (reader->loop < write->loop || (is_in_step && slot == it->destination)))
        return;
    tl_outside_read *read = &it->plan->reads[it->plan->read_count++];
    *read = (tl_outside_read){.address = address_in_root(it, slot),
                              .follows_write = follows_write,
                              .is_in_step = is_in_step};
    tl_byte_extent(layout_of(it, slot), &read->low, &read->high);
}

static int read_operand(planner *it, tl_loop *loop, const computation *reader, source from) {
    if (from.computation == NONE) {
        slot_facts *facts = &it->facts[from.slot];
        note_read(it, reader, from.slot);
        if (facts->read_loop != reader->loop || tl_numel(layout_of(it, from.slot)) == 1) {
            facts->read_loop = (int16_t)reader->loop;
            facts->read_value = (int16_t)tl_loop_read(loop, layout_of(it, from.slot),
                                                      address_in_root(it, from.slot));
            it->plan->bases[facts->root] = it->values[facts->root].tensor->data;
        }
        return facts->read_value;
    }
    const computation *producer = &it->computations[from.computation];
    if (producer->loop == reader->loop) return producer->value;
    tl_address address = producer->address;
    if (from.is_view) address.offset += address_in_root(it, from.slot).offset;
    return tl_loop_read(loop, from.is_view ? layout_of(it, from.slot) : &producer->tensor.layout,
                        address);
}

static tl_status build_loop(planner *it, int index) {
    const struct loop_facts *facts = &it->loops[index];
    tl_loop *loop = it->plan->loops[index] =
        tl_loop_new(it->call, facts->shape, facts->formulas + 1, facts->operands);
    if (!loop) return TL_ERR_MEMORY;
    for (int c = 0; c < it->computation_count; c++) {
        computation *work = &it->computations[c];
        if (work->loop != index) continue;
        int inputs[TL_MAX_ARITY];
        for (int i = 0; i < work->formula.arity; i++) {
            const tl_operand *operand = &work->formula.operands[i];
            if (tl_is_tensor(operand->value))
                inputs[i] = read_operand(it, loop, work, work->sources[i]);
            else inputs[i] = operand->arg < 0 ? NONE : work->inputs[operand->arg];
        }
        TL_TRY(tl_loop_apply(loop, &work->formula, inputs, &work->value));
        work->value = tl_loop_cast(loop, work->value, work->tensor.layout.dtype);
        bool may_reuse_argument = (it->call->op->flags & TL_ELEMENTWISE) &&
                                  it->recipe->result_count == 1 &&
                                  work->address.base != it->plan->scratch_base;
        if (work->is_stored)
            tl_loop_write(loop, work->value, &work->tensor.layout, work->address,
                          may_reuse_argument);
    }
    const computation *write = last_write(it);
    if (write && write->loop == index)
        tl_loop_write(loop, write->value, &it->plan->destination_layout,
                      (tl_address){it->plan->destination_base, 0}, true);
    tl_loop_finish(loop);
    return TL_OK;
}

static tl_status make_plan(planner *it, const tl_member_kind *kinds) {
    const tl_recipe *recipe = it->recipe;
    TL_TRY(follow_recipe(it, kinds));
    size_t base_count = (size_t)recipe->slot_count + 2, most_reads = 0;
    if (it->destination != NONE) most_reads = (size_t)it->computation_count * TL_MAX_ARITY;
    tl_fused_plan *plan = it->plan =
        tl_plan_alloc(it->call, sizeof *plan + base_count * sizeof(char *) +
                                    most_reads * sizeof(tl_outside_read) +
                                    (size_t)recipe->result_count * sizeof(tl_fused_result));
    if (!plan) return TL_ERR_MEMORY;
    plan->bases = (char **)(plan + 1);
    plan->reads = (tl_outside_read *)(plan->bases + base_count);
    plan->results = (tl_fused_result *)(plan->reads + most_reads);
    plan->scratch_base = recipe->slot_count;
    plan->destination_base = recipe->slot_count + 1;
    plan->scratch_bytes = plan->read_count = 0;
    plan->loop_count = it->loop_count;
    plan->has_destination = it->destination != NONE;
    if (plan->has_destination) {
        plan->destination = address_in_root(it, it->destination);
        plan->destination_loop = last_write(it)->loop;
        tl_layout_assign(&plan->destination_layout, layout_of(it, it->destination));
        tl_byte_extent(&plan->destination_layout, &plan->destination_low, &plan->destination_high);
    }
    TL_TRY(place_results(it));
    TL_TRY(place_scratch(it));
    for (int index = 0; index < it->loop_count; index++) TL_TRY(build_loop(it, index));
    return TL_OK;
}

tl_status tl_plan_fused(tl_call *call) {
    const tl_fused_region *region = call->payload;
    if (!region) return tl_refuse(call, "only a fused region can call this operator");
    computation computations[TL_FUSED_COMPUTATIONS];
    planner it;
    it.call = call;
    it.recipe = region->recipe;
    it.outside_slots = region->recipe->arg_count + region->recipe->constant_count;
    it.known_slots = it.computation_count = it.loop_count = 0;
    it.destination = NONE;
    it.computations = computations;
    tl_status status = make_plan(&it, region->kinds);
    for (int slot = it.outside_slots; slot < it.known_slots; slot++)
        if (it.facts[slot].is_owned) tl_release(it.values[slot]);
    return status == TL_OK || status == TL_ERR_MEMORY ? status : TL_DECLINED;
}
