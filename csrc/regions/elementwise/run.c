/* Runs a fused region. Whatever depends on addresses is decided here, on every call. */
#include "regions/elementwise/plan.h"
#include "values/copy.h"

/* How far from an element of the destination, in bytes, the tilings still read when it is computed.
 */
enum { NO_OVERLAP = 0, READ_AFTER_WRITE = -1 };
#define ANYWHERE INT64_MAX

static int64_t find_reach(const tl_fused_plan *plan, const char *destination) {
    int64_t reach = NO_OVERLAP;
    for (const tl_outside_read *read = plan->reads; read < plan->reads + plan->read_count; read++) {
        int64_t gap =
            (int64_t)((uintptr_t)(plan->bases[read->address.base] + read->address.offset) -
                      (uintptr_t)destination);
        if (gap + read->low >= plan->destination_high || gap + read->high <= plan->destination_low)
            continue;
        if (read->follows_write) return READ_AFTER_WRITE;
        reach = read->is_aligned ? TL_MAX(reach, tl_wrapping_abs(gap)) : ANYWHERE;
    }
    return reach;
}

static tl_status run_tilings(tl_call *call, const tl_fused_plan *plan, int begin, int end) {
    for (int i = begin; i < end; i++)
        TL_TRY(tl_tiling_run(plan->tilings[i], plan->bases, call->err));
    return TL_OK;
}

static tl_status run_with_destination(tl_call *call, const tl_fused_plan *plan) {
    enum { SPARSEST_STAND_IN = 8, SMALL_STAND_IN = 1 << 16 };
    const tl_layout *layout = &plan->destination_layout;
    char *destination = plan->bases[plan->destination.base] + plan->destination.offset;
    int64_t reach = find_reach(plan, destination);
    if (reach == READ_AFTER_WRITE)
        return tl_decline(call, "after writing a tensor it reads another that shares its memory; "
                                "pass tensors that do not overlap");
    if (tl_begin_write(tl_arg_tensor(call, plan->destination.base), call->err) != TL_OK)
        return tl_decline(call, "the tensor that it writes is read-only");
    plan->bases[plan->destination_base] = destination;
    if (reach == NO_OVERLAP) return run_tilings(call, plan, 0, plan->tiling_count);

    /* The stand-in has the destination's strides, so that the same tiling serves. */
    int64_t bytes = plan->destination_high - plan->destination_low;
    if (bytes > SMALL_STAND_IN &&
        bytes / SPARSEST_STAND_IN / tl_dtype_size(layout->dtype) > tl_numel(layout))
        return tl_decline(
            call,
            "it writes a tensor with wide gaps between its elements, and reads the same memory; clone what it reads");
    char *stand_in = tl_scratch(call, bytes, 1);
    if (!stand_in) return TL_ERR_MEMORY;
    stand_in -= plan->destination_low;
    plan->bases[plan->destination_base] = stand_in;
    int last = plan->tiling_count - 1;
    TL_TRY(run_tilings(call, plan, 0, last));
    if (reach != ANYWHERE && plan->destination_tiling == last &&
        tl_tiling_run_lagging(plan->tilings[last], plan->bases, destination, reach))
        return TL_OK;
    TL_TRY(run_tilings(call, plan, last, last + 1));
    tl_copy_elements(layout, destination, layout, stand_in);
    return TL_OK;
}

static tl_status run_fused(tl_call *call) {
    const tl_fused_plan *plan = call->plan;
    const tl_recipe *recipe = ((const tl_fused_region *)call->payload)->recipe;
    for (int i = 0; call->site->late_args && i < plan->tiling_count; i++)
        if (tl_tiling_bind(plan->tilings[i], call->args, call->err) != TL_OK)
            return tl_decline(call, "a number does not fit the dtype of its operator");
    for (int i = 0; i < call->arg_count; i++)
        if (tl_is_tensor(call->args[i])) plan->bases[i] = call->args[i].tensor->data;
    for (int r = 0; r < call->result_count; r++) {
        int index = plan->results[r].index;
        if (plan->results[r].kind == TL_RESULT_NEW)
            plan->bases[index] = tl_result_tensor(call, r)->data;
        else if (plan->results[r].kind == TL_RESULT_REPEATED)
            call->results[r] = tl_retain(call->results[index]);
        else
            call->results[r] =
                tl_retain(index < call->arg_count ? call->args[index]
                                                  : recipe->constants[index - call->arg_count]);
    }
    if (plan->scratch_bytes) {
        plan->bases[plan->scratch_base] = tl_scratch(call, plan->scratch_bytes, 1);
        if (!plan->bases[plan->scratch_base]) return TL_ERR_MEMORY;
    }
    return plan->has_destination ? run_with_destination(call, plan)
                                 : run_tilings(call, plan, 0, plan->tiling_count);
}

/* As far as it is known without the arguments; -1 for a call that is no formula. */
static int cost_of(const tl_node *node) {
    const tl_elementwise_rule *rule = tl_rule_of(node->callee.op->row);
    if (!rule) return -1;
    const tl_function *function = &rule->function;
    bool is_named = function->primitive || function->real1 || function->real2 || function->real_n;
    return is_named ? tl_extra_cost(function->primitive) : 0;
}

/* Among equals it is the last, which gives the result. */
static const tl_node *costliest_node(const tl_node *region) {
    const tl_block *block = region->blocks[0];
    const tl_node *costliest = block->first;
    for (const tl_node *node = block->first; node != block->yield; node = node->next)
        if (cost_of(node) >= cost_of(costliest)) costliest = node;
    return costliest;
}

static const tl_op rows[] = {
    {TL_REGION_ROW(TL_FUSED_OPERATOR, TL_MAY_ALIAS | TL_MAY_WRITE, run_fused, .plan = tl_plan_fused,
                   .main_node = costliest_node)},
    {TL_REGION_ROW(TL_FUSED_PURE_OPERATOR, TL_MAY_ALIAS | TL_ELEMENTWISE, run_fused,
                   .plan = tl_plan_fused, .main_node = costliest_node)},
};
TL_OPERATORS(elementwise_fused, rows);
