/* Plans a fused region. It follows the recipe on metadata alone, by the same rules as the plain
 * operators, and declines whatever they would reject. Then it gathers the computations into
 * tilings; only what leaves its tiling, or is seen through a view, is stored. */
#include "regions/elementwise/plan.h"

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
    int tiling, value;
    bool is_stored, follows_write;
    tl_address address; /* if it is stored; a base of NONE until that is decided */
} computation;

typedef struct slot_facts {
    int16_t identity;    /* the first slot that holds this very tensor */
    int16_t root;        /* the slot whose memory it lies in */
    int16_t computation; /* of an identity: what wrote it last, or NONE */
    int16_t read_tiling, read_value;
    bool is_owned;
} slot_facts;

typedef struct region_planner {
    tl_call *call;
    const tl_recipe *recipe;
    tl_fused_plan *plan;
    int outside_slots, known_slots;
    int destination; /* the slot, or NONE */
    int computation_count, tiling_count;
    struct tiling_facts {
        const tl_layout *shape;
        int formulas, operands;
    } tilings[TL_FUSED_COMPUTATIONS];
    tl_value values[TL_FUSED_SLOTS];
    slot_facts facts[TL_FUSED_SLOTS];
    computation *computations;
} region_planner;

static void define_slot(region_planner *planner, tl_value value, int root, bool is_owned) {
    int slot = planner->known_slots++;
    planner->values[slot] = value;
    planner->facts[slot] =
        (slot_facts){(int16_t)slot, (int16_t)(root == NONE ? slot : root), NONE, NONE, 0, is_owned};
}

static void define_same_tensor(region_planner *planner, int slot) {
    define_slot(planner, planner->values[slot], planner->facts[slot].root, false);
    planner->facts[planner->known_slots - 1].identity = planner->facts[slot].identity;
}

static const tl_layout *layout_of(const region_planner *planner, int slot) {
    return &planner->values[slot].tensor->layout;
}

static tl_address address_in_root(const region_planner *planner, int slot) {
    int root = planner->facts[slot].root;
    uintptr_t offset = (uintptr_t)planner->values[slot].tensor->data -
                       (uintptr_t)planner->values[root].tensor->data;
    return (tl_address){root, (int64_t)offset};
}

static source find_source(const region_planner *planner, int slot) {
    slot = planner->facts[slot].identity;
    const slot_facts *facts = &planner->facts[slot];
    if (facts->computation != NONE) return (source){slot, facts->computation, false};
    if (facts->root < planner->outside_slots) return (source){slot, NONE, false};
    return (source){slot, planner->facts[facts->root].computation, true};
}

/* Puts the computation into the latest tiling of its shape that does not come before its operands.
 */
static void choose_tiling(region_planner *planner, computation *work) {
    int earliest = 0;
    for (int i = 0; i < work->formula.arity; i++) {
        if (!tl_is_tensor(work->formula.operands[i].value)) continue;
        source from = work->sources[i] =
            find_source(planner, work->inputs[work->formula.operands[i].arg]);
        if (from.computation != NONE)
            earliest =
                TL_MAX(earliest, planner->computations[from.computation].tiling + from.is_view);
    }
    int tiling = planner->tiling_count - 1;
    while (tiling >= earliest &&
           !(tl_same_shape(planner->tilings[tiling].shape, &work->tensor.layout) &&
             planner->tilings[tiling].formulas + 1 < TL_TILING_FORMULAS &&
             planner->tilings[tiling].operands + work->formula.arity <= TL_TILING_OPERANDS))
        tiling--;
    if (tiling < earliest) {
        tiling = planner->tiling_count++;
        planner->tilings[tiling] = (struct tiling_facts){0};
    }
    work->tiling = tiling;
    planner->tilings[tiling].shape = &work->tensor.layout;
    planner->tilings[tiling].formulas++;
    planner->tilings[tiling].operands += work->formula.arity;
    for (int i = 0; i < work->formula.arity; i++) {
        const source *from = &work->sources[i];
        if (!tl_is_tensor(work->formula.operands[i].value) || from->computation == NONE) continue;
        computation *producer = &planner->computations[from->computation];
        producer->is_stored |= producer->tiling != tiling;
    }
}

/* Enters the next computation, whose formula and layout are filled in. `written` is the slot that
 * it writes, or NONE if it makes a new tensor. */
static tl_status add_computation(region_planner *planner, const tl_recipe_step *step, int written) {
    computation *work = &planner->computations[planner->computation_count];
    tl_error *err = planner->call->err;
    if (written != NONE) {
        written = planner->facts[written].identity;
        const tl_tensor *self = planner->values[written].tensor;
        int root = planner->facts[written].root;
        if (!tl_same_shape(&self->layout, &work->tensor.layout) ||
            !tl_can_cast(work->tensor.layout.dtype, self->layout.dtype))
            return TL_DECLINED;
        if (root >= planner->outside_slots) {
            if (root != written) return TL_DECLINED;
            tl_layout_assign(&work->tensor.layout, &self->layout);
        } else {
            if (root >= planner->recipe->arg_count ||
                (planner->destination != NONE && planner->destination != written))
                return TL_DECLINED;
            planner->destination = written;
            TL_TRY(tl_check_no_internal_overlap(self, err));
            TL_TRY(tl_layout_like(&self->layout, TL_PRESERVE_FORMAT, &work->tensor.layout, err));
        }
    }
    TL_TRY(tl_storage_bytes_for(&work->tensor.layout, &work->storage.bytes, err));
    work->inputs = step->inputs;
    work->is_stored = false;
    work->follows_write = planner->destination != NONE;
    work->address.base = NONE;
    choose_tiling(planner, work);
    if (written != NONE) {
        /* PyTorch rejects some operands that are views of what is written. */
        for (int i = 0; i < work->formula.arity; i++)
            if (tl_is_tensor(work->formula.operands[i].value) && work->sources[i].is_view &&
                planner->facts[work->sources[i].slot].root == written)
                return TL_DECLINED;
        define_same_tensor(planner, written);
    } else {
        /* Any address will do, since views only add offsets to it. */
        work->storage =
            (tl_storage){.references = 1, .data = (char *)work, .bytes = work->storage.bytes};
        work->tensor.counted = (tl_counted){.references = 1};
        work->tensor.wrapped_number = work->tensor.is_argument = false;
        work->tensor.data = work->storage.data;
        work->tensor.storage = &work->storage;
        written = planner->known_slots;
        define_slot(planner, tl_tensor_value(&work->tensor), NONE, false);
    }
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

static tl_status follow_formula(region_planner *planner, const tl_recipe_step *step,
                                const tl_value *args) {
    const tl_operator *op = step->callee.op;
    uint64_t late_args = 0;
    for (int i = 0; i < step->input_count; i++) {
        int slot = step->inputs[i];
        if (!(op->args[i].tags >> args[i].tag & 1)) return TL_DECLINED;
        if (slot < planner->recipe->arg_count)
            late_args |= (planner->call->site->late_args >> slot & 1) << i;
    }
    computation *work = &planner->computations[planner->computation_count];
    tl_formula *formula = &work->formula;
    TL_TRY(tl_derive_formula(op->row->data, args, late_args, formula, &work->tensor.layout,
                             planner->call->err));
    /* Only the plain operator can report a zero divisor with its line, and before later writes. */
    if (may_divide_by_zero(formula)) return TL_DECLINED;
    return add_computation(planner, step,
                           step->callee.form == TL_FORM_IN_PLACE ? step->inputs[0] : NONE);
}

/* Starts the next computation as a conversion of argument `arg` to `layout`. */
static void describe_conversion(region_planner *planner, const tl_value *args, int arg,
                                const tl_layout *layout) {
    computation *work = &planner->computations[planner->computation_count];
    tl_dtype dtype = layout->dtype;
    work->formula = (tl_formula){
        .err = planner->call->err,
        .result_dtype = dtype,
        .arity = 1,
        .operands = {{.value = args[arg], .arg = arg, .through = dtype, .dtype = dtype}}};
    tl_layout_assign(&work->tensor.layout, layout);
}

static tl_status follow_copy(region_planner *planner, const tl_recipe_step *step,
                             const tl_value *args) {
    if (!tl_is_tensor(args[0]) || !tl_is_tensor(args[1])) return TL_DECLINED;
    tl_layout expanded;
    TL_TRY(tl_broadcast_to(&args[1].tensor->layout, &args[0].tensor->layout, &expanded,
                           planner->call->err));
    describe_conversion(planner, args, 1, &args[0].tensor->layout);
    return add_computation(planner, step, step->inputs[0]);
}

static tl_status invoke_dry(region_planner *planner, const tl_recipe_step *step,
                            const tl_value *args, tl_value *results) {
    tl_exec *exec = planner->call->exec;
    bool was_dry = exec->dry;
    if (!was_dry) exec->phantom_bytes = 0;
    exec->dry = true;
    tl_status status =
        tl_invoke(step->callee, exec, args, step->input_count, results, step->output_count);
    exec->dry = was_dry;
    return status;
}

static tl_status follow_cast(region_planner *planner, const tl_recipe_step *step,
                             const tl_value *args) {
    tl_value result;
    TL_TRY(invoke_dry(planner, step, args, &result));
    bool is_same = result.tensor == args[0].tensor;
    if (is_same) define_same_tensor(planner, step->inputs[0]);
    else describe_conversion(planner, args, 0, &result.tensor->layout);
    tl_release(result);
    return is_same ? TL_OK : add_computation(planner, step, NONE);
}

static tl_status follow_view(region_planner *planner, const tl_recipe_step *step,
                             const tl_value *args) {
    int root = planner->facts[step->inputs[0]].root;
    if (!tl_is_tensor(planner->values[root])) return TL_DECLINED;
    tl_value *results = &planner->values[planner->known_slots];
    TL_TRY(invoke_dry(planner, step, args, results));
    bool are_views = true;
    for (int i = 0; i < step->output_count; i++) {
        are_views &= tl_is_tensor(results[i])
                         ? results[i].tensor->storage == planner->values[root].tensor->storage
                         : results[i].tag == TL_TAG_LIST;
        define_slot(planner, results[i], root, true);
    }
    return are_views ? TL_OK : TL_DECLINED;
}

static tl_status follow_recipe(region_planner *planner, const tl_member_kind *kinds) {
    const tl_recipe *recipe = planner->recipe;
    for (int i = 0; i < recipe->arg_count; i++)
        define_slot(planner, planner->call->args[i], NONE, false);
    for (int i = 0; i < recipe->constant_count; i++)
        define_slot(planner, recipe->constants[i], NONE, false);
    for (int s = 0; s < recipe->step_count; s++) {
        const tl_recipe_step *step = &recipe->steps[s];
        tl_value args[TL_FUSED_STEP_INPUTS];
        args[0] = planner->values[step->inputs[0]];
        for (int i = 1; i < step->input_count; i++) args[i] = planner->values[step->inputs[i]];
        if (kinds[s] == TL_MEMBER_FORMULA) TL_TRY(follow_formula(planner, step, args));
        else if (kinds[s] == TL_MEMBER_VIEW) TL_TRY(follow_view(planner, step, args));
        else if (kinds[s] == TL_MEMBER_CAST) TL_TRY(follow_cast(planner, step, args));
        else TL_TRY(follow_copy(planner, step, args));
    }
    return TL_OK;
}

static tl_status place_results(region_planner *planner) {
    tl_fused_result *results = planner->plan->results;
    for (int r = 0; r < planner->recipe->result_count; r++) {
        int slot = planner->facts[planner->recipe->results[r]].identity;
        if (planner->facts[slot].root != slot) return TL_DECLINED;
        results[r] = (tl_fused_result){
            slot < planner->outside_slots ? TL_RESULT_INPUT : TL_RESULT_NEW, slot};
        for (int earlier = 0; earlier < r; earlier++)
            if (results[earlier].kind == TL_RESULT_NEW && results[earlier].index == slot)
                results[r] = (tl_fused_result){TL_RESULT_REPEATED, earlier};
        if (results[r].kind != TL_RESULT_NEW) continue;
        computation *work = &planner->computations[planner->facts[slot].computation];
        work->is_stored = true;
        work->address = (tl_address){slot, 0};
        tl_layout_assign(tl_plan_result(planner->call, r), &work->tensor.layout);
    }
    return TL_OK;
}

static tl_status place_scratch(region_planner *planner) {
    tl_fused_plan *plan = planner->plan;
    for (int c = 0; c < planner->computation_count; c++) {
        computation *work = &planner->computations[c];
        if (!work->is_stored || work->address.base != NONE) continue;
        work->address = (tl_address){plan->scratch_base, plan->scratch_bytes};
        if (work->storage.bytes > INT64_MAX / 2 / TL_FUSED_COMPUTATIONS) return TL_DECLINED;
        plan->scratch_bytes += tl_round_up(work->storage.bytes, TL_ALIGNMENT);
    }
    return TL_OK;
}

static const computation *last_write(const region_planner *planner) {
    return planner->destination == NONE
               ? NULL
               : &planner->computations[planner->facts[planner->destination].computation];
}

/* Notes a read from outside, if it could meet the write to the destination. */
static void note_read(region_planner *planner, const computation *reader, int slot) {
    const computation *write = last_write(planner);
    if (!write) return;
    bool is_aligned = reader->tiling == write->tiling &&
                      tl_same_layout(layout_of(planner, slot), &planner->plan->destination_layout);
    bool follows_write = reader->follows_write && slot != planner->destination;
    if (!follows_write &&
        (reader->tiling < write->tiling || (is_aligned && slot == planner->destination)))
        return;
    tl_outside_read *read = &planner->plan->reads[planner->plan->read_count++];
    *read = (tl_outside_read){.address = address_in_root(planner, slot),
                              .follows_write = follows_write,
                              .is_aligned = is_aligned};
    tl_byte_extent(layout_of(planner, slot), &read->low, &read->high);
}

static int read_operand(region_planner *planner, tl_tiling *tiling, const computation *reader,
                        source from) {
    if (from.computation == NONE) {
        slot_facts *facts = &planner->facts[from.slot];
        note_read(planner, reader, from.slot);
        if (facts->read_tiling != reader->tiling || tl_numel(layout_of(planner, from.slot)) == 1) {
            facts->read_tiling = (int16_t)reader->tiling;
            facts->read_value = (int16_t)tl_tiling_read(tiling, layout_of(planner, from.slot),
                                                        address_in_root(planner, from.slot));
            planner->plan->bases[facts->root] = planner->values[facts->root].tensor->data;
        }
        return facts->read_value;
    }
    const computation *producer = &planner->computations[from.computation];
    if (producer->tiling == reader->tiling) return producer->value;
    tl_address address = producer->address;
    if (from.is_view) address.offset += address_in_root(planner, from.slot).offset;
    return tl_tiling_read(
        tiling, from.is_view ? layout_of(planner, from.slot) : &producer->tensor.layout, address);
}

static tl_status build_tiling(region_planner *planner, int index) {
    const struct tiling_facts *facts = &planner->tilings[index];
    tl_tiling *tiling = planner->plan->tilings[index] =
        tl_tiling_new(planner->call, facts->shape, facts->formulas + 1, facts->operands);
    if (!tiling) return TL_ERR_MEMORY;
    for (int c = 0; c < planner->computation_count; c++) {
        computation *work = &planner->computations[c];
        if (work->tiling != index) continue;
        int inputs[TL_MAX_ARITY];
        for (int i = 0; i < work->formula.arity; i++) {
            const tl_operand *operand = &work->formula.operands[i];
            if (tl_is_tensor(operand->value))
                inputs[i] = read_operand(planner, tiling, work, work->sources[i]);
            else inputs[i] = operand->arg < 0 ? NONE : work->inputs[operand->arg];
        }
        TL_TRY(tl_tiling_apply(tiling, &work->formula, inputs, &work->value));
        work->value = tl_tiling_cast(tiling, work->value, work->tensor.layout.dtype);
        bool may_reuse_argument = (planner->call->op->flags & TL_ELEMENTWISE) &&
                                  planner->recipe->result_count == 1 &&
                                  work->address.base != planner->plan->scratch_base;
        if (work->is_stored)
            tl_tiling_write(tiling, work->value, &work->tensor.layout, work->address,
                            may_reuse_argument);
    }
    const computation *write = last_write(planner);
    if (write && write->tiling == index)
        tl_tiling_write(tiling, write->value, &planner->plan->destination_layout,
                        (tl_address){planner->plan->destination_base, 0}, true);
    tl_tiling_finish(tiling);
    return TL_OK;
}

static tl_status make_plan(region_planner *planner, const tl_member_kind *kinds) {
    const tl_recipe *recipe = planner->recipe;
    TL_TRY(follow_recipe(planner, kinds));
    size_t base_count = (size_t)recipe->slot_count + 2, most_reads = 0;
    if (planner->destination != NONE)
        most_reads = (size_t)planner->computation_count * TL_MAX_ARITY;
    tl_fused_plan *plan = planner->plan =
        tl_plan_alloc(planner->call, sizeof *plan + base_count * sizeof(char *) +
                                         most_reads * sizeof(tl_outside_read) +
                                         (size_t)recipe->result_count * sizeof(tl_fused_result));
    if (!plan) return TL_ERR_MEMORY;
    plan->bases = (char **)(plan + 1);
    plan->reads = (tl_outside_read *)(plan->bases + base_count);
    plan->results = (tl_fused_result *)(plan->reads + most_reads);
    plan->scratch_base = recipe->slot_count;
    plan->destination_base = recipe->slot_count + 1;
    plan->scratch_bytes = plan->read_count = 0;
    plan->tiling_count = planner->tiling_count;
    plan->has_destination = planner->destination != NONE;
    if (plan->has_destination) {
        plan->destination = address_in_root(planner, planner->destination);
        plan->destination_tiling = last_write(planner)->tiling;
        tl_layout_assign(&plan->destination_layout, layout_of(planner, planner->destination));
        tl_byte_extent(&plan->destination_layout, &plan->destination_low, &plan->destination_high);
    }
    TL_TRY(place_results(planner));
    TL_TRY(place_scratch(planner));
    for (int index = 0; index < planner->tiling_count; index++)
        TL_TRY(build_tiling(planner, index));
    return TL_OK;
}

tl_status tl_plan_fused(tl_call *call) {
    const tl_fused_region *region = call->payload;
    if (!region) return tl_refuse(call, "only a fused region can call this operator");
    computation computations[TL_FUSED_COMPUTATIONS];
    region_planner planner;
    planner.call = call;
    planner.recipe = region->recipe;
    planner.outside_slots = region->recipe->arg_count + region->recipe->constant_count;
    planner.known_slots = planner.computation_count = planner.tiling_count = 0;
    planner.destination = NONE;
    planner.computations = computations;
    tl_status status = make_plan(&planner, region->kinds);
    for (int slot = planner.outside_slots; slot < planner.known_slots; slot++)
        if (planner.facts[slot].is_owned) tl_release(planner.values[slot]);
    return status == TL_OK || status == TL_ERR_MEMORY ? status : TL_DECLINED;
}
