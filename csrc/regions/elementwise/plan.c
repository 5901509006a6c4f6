/* Turns a fused region's computations into tilings: the phases of planner.h after the first. */
#include "base/alloc.h"
#include "dispatch/compose.h"
#include "regions/elementwise/planner.h"

static const tl_layout *layout_of(const tl_fused_planner *planner, int slot) {
    return &planner->slots[slot].tensor->layout;
}

/* The base pointer of a slot's memory has the number of its root. */
static tl_address address_of(const tl_fused_planner *planner, int slot) {
    int root = planner->facts[slot].root;
    uintptr_t offset =
        (uintptr_t)planner->slots[slot].tensor->data - (uintptr_t)planner->slots[root].tensor->data;
    return (tl_address){root, (int64_t)offset};
}

/* The computation whose result ends up in the destination; NULL if there is no destination. */
static const tl_computation *last_write(const tl_fused_planner *planner) {
    if (planner->destination == TL_NO_INDEX) return NULL;
    return &planner->computations[planner->facts[planner->destination].computation];
}

/* Phase 2: gathering computations into tilings. */

/* A computation can share a tiling with what it reads element by element. What it reads through a
 * view must be complete, so that needs a later tiling. */
static int earliest_tiling(const tl_fused_planner *planner, const tl_computation *work) {
    int earliest = 0;
    for (int i = 0; i < work->formula.arity; i++) {
        const tl_operand_source *source = &work->sources[i];
        if (source->computation == TL_NO_INDEX) continue;
        earliest =
            TL_MAX(earliest, planner->computations[source->computation].tiling + source->is_view);
    }
    return earliest;
}

/* One formula's room is kept for the write to the destination. */
static bool can_join(const tl_tiling_outline *outline, const tl_computation *work) {
    return tl_same_shape(outline->shape, &work->tensor.layout) &&
           outline->formulas + 1 < TL_TILING_FORMULAS &&
           outline->operands + work->formula.arity <= TL_TILING_OPERANDS;
}

/* Takes the latest tiling that will do, or starts another. Operands from other tilings are marked
 * to be stored. */
static void choose_tiling(tl_fused_planner *planner, tl_computation *work) {
    int earliest = earliest_tiling(planner, work), tiling = planner->tiling_count - 1;
    while (tiling >= earliest && !can_join(&planner->outlines[tiling], work)) tiling--;
    if (tiling < earliest) {
        tiling = planner->tiling_count++;
        planner->outlines[tiling] = (tl_tiling_outline){0};
    }
    tl_tiling_outline *outline = &planner->outlines[tiling];
    outline->shape = &work->tensor.layout;
    outline->formulas++;
    outline->operands += work->formula.arity;
    work->tiling = tiling;
    work->is_stored = false;
    work->address.base = TL_NO_INDEX;
    for (int i = 0; i < work->formula.arity; i++) {
        if (work->sources[i].computation == TL_NO_INDEX) continue;
        tl_computation *producer = &planner->computations[work->sources[i].computation];
        producer->is_stored |= producer->tiling != tiling;
    }
}

/* Phase 3: giving memory to what is stored. */

/* One block holds the plan and its arrays. */
static tl_status allocate_plan(tl_fused_planner *planner) {
    const tl_recipe *recipe = planner->region->recipe;
    const tl_computation *write = last_write(planner);
    size_t base_count = (size_t)recipe->slot_count + 2;
    size_t most_reads = write ? (size_t)planner->computation_count * TL_MAX_ARITY : 0;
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
    plan->has_destination = write != NULL;
    if (!write) return TL_OK;
    plan->destination = address_of(planner, planner->destination);
    plan->destination_tiling = write->tiling;
    tl_layout_assign(&plan->destination_layout, layout_of(planner, planner->destination));
    tl_byte_extent(&plan->destination_layout, &plan->destination_low, &plan->destination_high);
    return TL_OK;
}

/* A result is a tensor from outside, the same tensor as an earlier result, or a new one. */
static tl_status place_results(tl_fused_planner *planner) {
    const tl_recipe *recipe = planner->region->recipe;
    tl_fused_result *results = planner->plan->results;
    for (int r = 0; r < recipe->result_count; r++) {
        int slot = planner->facts[recipe->results[r]].identity;
        if (planner->facts[slot].root != slot)
            return tl_decline(planner->call, "one of its results is a view");
        results[r] = (tl_fused_result){
            slot < planner->outside_slots ? TL_RESULT_INPUT : TL_RESULT_NEW, slot};
        for (int earlier = 0; earlier < r; earlier++)
            if (results[earlier].kind == TL_RESULT_NEW && results[earlier].index == slot)
                results[r] = (tl_fused_result){TL_RESULT_REPEATED, earlier};
        if (results[r].kind != TL_RESULT_NEW) continue;
        tl_computation *work = &planner->computations[planner->facts[slot].computation];
        work->is_stored = true;
        work->address = (tl_address){slot, 0};
        tl_layout_assign(tl_plan_result(planner->call, r), &work->tensor.layout);
    }
    return TL_OK;
}

/* The rest of what is stored lies side by side in one block of scratch. */
static tl_status place_in_scratch(tl_fused_planner *planner) {
    tl_fused_plan *plan = planner->plan;
    for (int c = 0; c < planner->computation_count; c++) {
        tl_computation *work = &planner->computations[c];
        if (!work->is_stored || work->address.base != TL_NO_INDEX) continue;
        work->address = (tl_address){plan->scratch_base, plan->scratch_bytes};
        if (work->storage.bytes > INT64_MAX / 2 / TL_FUSED_COMPUTATIONS)
            return tl_decline(planner->call, "one of its tensors is too large");
        plan->scratch_bytes += tl_round_up(work->storage.bytes, TL_ALIGNMENT);
    }
    return TL_OK;
}

/* Phase 4: building the tilings. */

/* Whether a tensor from outside shares memory with the destination is known only from addresses.
 * This lists the reads for which it would matter, and run.c looks at them on every call. */
static void note_outside_read(tl_fused_planner *planner, const tl_computation *reader, int slot) {
    const tl_computation *write = last_write(planner);
    if (!write) return;
    bool is_aligned = reader->tiling == write->tiling &&
                      tl_same_layout(layout_of(planner, slot), &planner->plan->destination_layout);
    bool is_destination = slot == planner->destination;
    bool follows_write = reader->follows_write && !is_destination;
    bool is_read_in_time = reader->tiling < write->tiling || (is_aligned && is_destination);
    if (!follows_write && is_read_in_time) return;
    tl_outside_read *read = &planner->plan->reads[planner->plan->read_count++];
    *read = (tl_outside_read){.address = address_of(planner, slot),
                              .follows_write = follows_write,
                              .is_aligned = is_aligned};
    tl_byte_extent(layout_of(planner, slot), &read->low, &read->high);
}

/* A tiling reads each tensor once, unless it has one element: such a value serves one operand. */
static int read_from_outside(tl_fused_planner *planner, tl_tiling *tiling,
                             const tl_computation *reader, int slot) {
    tl_slot_facts *facts = &planner->facts[slot];
    const tl_layout *layout = layout_of(planner, slot);
    note_outside_read(planner, reader, slot);
    if (facts->read_tiling != reader->tiling || tl_numel(layout) == 1) {
        facts->read_tiling = (int16_t)reader->tiling;
        facts->read_value = (int16_t)tl_tiling_read(tiling, layout, address_of(planner, slot));
        /* A constant's address holds for good, and a call replaces an argument's. */
        planner->plan->bases[facts->root] = planner->slots[facts->root].tensor->data;
    }
    return facts->read_value;
}

/* Gives the operand's number within the tiling. */
static int read_operand(tl_fused_planner *planner, tl_tiling *tiling, const tl_computation *reader,
                        tl_operand_source source) {
    if (source.computation == TL_NO_INDEX)
        return read_from_outside(planner, tiling, reader, source.slot);
    const tl_computation *producer = &planner->computations[source.computation];
    if (producer->tiling == reader->tiling) return producer->value;
    tl_address address = producer->address;
    if (!source.is_view) return tl_tiling_read(tiling, &producer->tensor.layout, address);
    address.offset += address_of(planner, source.slot).offset;
    return tl_tiling_read(tiling, layout_of(planner, source.slot), address);
}

static tl_status add_to_tiling(tl_fused_planner *planner, tl_tiling *tiling, tl_computation *work) {
    int inputs[TL_MAX_ARITY];
    for (int i = 0; i < work->formula.arity; i++) {
        const tl_operand *operand = &work->formula.operands[i];
        if (tl_is_tensor(operand->value))
            inputs[i] = read_operand(planner, tiling, work, work->sources[i]);
        else inputs[i] = operand->arg < 0 ? TL_NO_INDEX : work->inputs[operand->arg];
    }
    TL_TRY(tl_tiling_apply(tiling, &work->formula, inputs, &work->value));
    work->value = tl_tiling_cast(tiling, work->value, work->tensor.layout.dtype);
    if (!work->is_stored) return TL_OK;
    /* The dispatcher may give the only result of a pure region the buffer of a dying argument. */
    bool may_be_argument = (planner->call->op->flags & TL_ELEMENTWISE) &&
                           planner->call->result_count == 1 &&
                           work->address.base != planner->plan->scratch_base;
    tl_tiling_write(tiling, work->value, &work->tensor.layout, work->address, may_be_argument);
    return TL_OK;
}

static tl_status build_tiling(tl_fused_planner *planner, int index) {
    const tl_tiling_outline *outline = &planner->outlines[index];
    tl_fused_plan *plan = planner->plan;
    tl_tiling *tiling = plan->tilings[index] =
        tl_tiling_new(planner->call, outline->shape, outline->formulas + 1, outline->operands);
    if (!tiling) return TL_ERR_MEMORY;
    for (int c = 0; c < planner->computation_count; c++)
        if (planner->computations[c].tiling == index)
            TL_TRY(add_to_tiling(planner, tiling, &planner->computations[c]));
    const tl_computation *write = last_write(planner);
    if (write && write->tiling == index)
        tl_tiling_write(tiling, write->value, &plan->destination_layout,
                        (tl_address){plan->destination_base, 0}, true);
    tl_tiling_finish(tiling);
    return TL_OK;
}

static tl_status run_phases(tl_fused_planner *planner) {
    TL_TRY(tl_find_computations(planner));
    planner->tiling_count = 0;
    for (int c = 0; c < planner->computation_count; c++)
        choose_tiling(planner, &planner->computations[c]);
    TL_TRY(allocate_plan(planner));
    TL_TRY(place_results(planner));
    TL_TRY(place_in_scratch(planner));
    for (int index = 0; index < planner->tiling_count; index++)
        TL_TRY(build_tiling(planner, index));
    return TL_OK;
}

tl_status tl_plan_fused(tl_call *call) {
    tl_fused_planner planner;
    planner.call = call;
    planner.region = call->payload;
    size_t mark = tl_mark(call);
    tl_status status = run_phases(&planner);
    tl_release_to_mark(call, mark);
    return status;
}
