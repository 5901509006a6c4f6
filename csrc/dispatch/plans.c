/* A site's plans are a list, with the one that was used last at its head: the current plan. A call
 * tries that one's guard, then those of the older ones, and plans only if none holds. */
#include "dispatch/plans.h"

#include "base/alloc.h"
#include "base/watch.h"
#include "dispatch/temporaries.h"
#include "values/promotion.h"

/* For all of a site's plans but the current one together. */
enum { MOST_OLDER_BYTES = 2 << 20 };

typedef struct tl_plan_block {
    struct tl_plan_block *next;
    size_t bytes;
    _Alignas(TL_ALIGNMENT) char data[];
} plan_block;

/* Keeping plans. */

static size_t header_bytes(const tl_site *site) {
    return sizeof(tl_kept_plan) + (size_t)site->result_count * sizeof(tl_planned_result);
}

static size_t held_bytes(const tl_kept_plan *plan) {
    size_t bytes = plan->guard.capacity * sizeof *plan->guard.words;
    for (const plan_block *block = plan->blocks; block; block = block->next) bytes += block->bytes;
    return bytes;
}

static void forget_plan(tl_kept_plan *plan) {
    while (plan->blocks) {
        plan_block *block = plan->blocks;
        plan->blocks = block->next;
        tl_pool_free(block, block->bytes);
    }
    plan->main = NULL;
    plan->reusable_args = 0;
    plan->decline_reason = NULL;
    plan->holds = plan->writes_destination = false;
}

/* With all that are older. */
static void free_plans(const tl_site *site, tl_kept_plan *plan) {
    while (plan) {
        tl_kept_plan *older = plan->older;
        forget_plan(plan);
        tl_guard_release(&plan->guard);
        tl_pool_free(plan, header_bytes(site));
        plan = older;
    }
}

void tl_release_plans(tl_site *site) {
    free_plans(site, site->plans);
    site->plans = NULL;
}

bool tl_recall_plan(tl_site *site, const tl_value *args) {
    for (tl_kept_plan *newer = site->plans, *plan; (plan = newer->older); newer = plan) {
        if (!tl_plan_holds(plan, site, args)) continue;
        newer->older = plan->older;
        plan->older = site->plans;
        site->plans = plan;
        site->misses = 0;
        return true;
    }
    return false;
}

/* Leaves the newest plans that fit the limits beside one more. Gives one of the others, to be used
 * again, or NULL. */
static tl_kept_plan *evict_plans(tl_site *site) {
    tl_kept_plan **link = &site->plans;
    size_t bytes = 0;
    for (int count = 1; *link && count < TL_MOST_PLANS; count++, link = &(*link)->older) {
        bytes += held_bytes(*link);
        if (bytes > MOST_OLDER_BYTES) break;
    }
    tl_kept_plan *evicted = *link;
    *link = NULL;
    if (evicted) free_plans(site, evicted->older);
    return evicted;
}

/* NULL means no memory. */
static tl_kept_plan *new_plan(const tl_site *site) {
    tl_kept_plan *plan = tl_pool_alloc(header_bytes(site));
    const tl_operator *op = site->callee.op;
    uint64_t late = op->row->flags & TL_LATE_SCALARS ? op->scalar_args : 0;
    if (plan) *plan = (tl_kept_plan){.scope = {site->constant_args, site->late_args | late}};
    return plan;
}

/* Makes an empty plan the current one. NULL means no memory. */
static tl_kept_plan *start_plan(tl_site *site) {
    tl_kept_plan *plan = site->plans;
    if (!plan || (plan->holds && tl_values_older_plans(site))) {
        plan = plan ? evict_plans(site) : NULL;
        if (!plan) plan = new_plan(site);
        if (!plan) return NULL;
        plan->older = site->plans;
        site->plans = plan;
    }
    site->misses++;
    forget_plan(plan);
    return plan;
}

/* Making a plan. */

tl_layout *tl_plan_result(tl_call *call, int i) {
    tl_planned_result *result = &call->site->plans->results[i];
    result->bytes = 0;
    return &result->layout;
}

void *tl_plan_alloc(tl_call *call, size_t bytes) {
    tl_kept_plan *plan = call->site->plans;
    plan_block *block = bytes > PTRDIFF_MAX ? NULL : tl_pool_alloc(sizeof *block + bytes);
    if (!block) {
        tl_error_set(call->err, "out of memory");
        return NULL;
    }
    block->next = plan->blocks;
    block->bytes = sizeof *block + bytes;
    plan->blocks = block;
    if (!plan->main) call->plan = plan->main = block->data;
    return block->data;
}

const tl_layout *tl_plan_any_destination(tl_call *call) {
    tl_kept_plan *plan = call->site->plans;
    const tl_layout *result = &plan->results[0].layout;
    if (!plan->destination) return result;
    const tl_layout *destination = &plan->destination->layout;
    bool takes_dtype = call->op->flags & TL_ELEMENTWISE
                           ? tl_can_cast(result->dtype, destination->dtype)
                           : result->dtype == destination->dtype;
    plan->writes_destination = takes_dtype && tl_same_shape(result, destination);
    return plan->writes_destination ? destination : result;
}

static uint64_t find_reusable_args(const tl_call *call, const tl_layout *result) {
    uint64_t reusable = 0;
    for (uint64_t rest = call->site->dying_args; rest; rest &= rest - 1) {
        int i = __builtin_ctzll(rest);
        if (tl_is_tensor(call->args[i]) && tl_same_layout(tl_arg_layout(call, i), result))
            reusable |= (uint64_t)1 << i;
    }
    return reusable;
}

tl_status tl_make_plan(tl_call *call, const tl_value *args, const tl_tensor *destination) {
    tl_site *site = call->site;
    tl_kept_plan *plan = start_plan(site);
    if (!plan) return tl_fail_memory(call->err);
    call->exec->has_planned = true;
    plan->destination = destination;
    for (int i = 0; i < site->result_count; i++) plan->results[i].bytes = TL_UNDECLARED;

    size_t mark = call->exec->temporary_count;
    tl_status status = call->op->plan(call);
    if (status == TL_OK) status = call->status;
    if (tl_has_stopped()) status = tl_fail_stopped(call->err);
    if (call->exec->temporary_count > mark) tl_pop_temporaries(call->exec, mark, false);
    if (status == TL_DECLINED) plan->decline_reason = call->exec->decline_reason;
    if (status != TL_OK && !plan->decline_reason) return status;

    for (int i = 0; status == TL_OK && i < site->result_count; i++)
        if (plan->results[i].bytes != TL_UNDECLARED)
            TL_TRY(
                tl_storage_bytes_for(&plan->results[i].layout, &plan->results[i].bytes, call->err));
    if (site->is_one_off) return status;
    if (status == TL_OK && call->op->flags & TL_ELEMENTWISE && site->callee.form == TL_FORM_PLAIN &&
        site->result_count == 1 && plan->results[0].bytes != TL_UNDECLARED)
        plan->reusable_args = find_reusable_args(call, &plan->results[0].layout);
    tl_status recorded = tl_guard_record(&plan->guard, args, site->arg_count, plan->scope);
    plan->holds = recorded == TL_OK;
    return recorded == TL_ERR_MEMORY ? tl_fail_memory(call->err) : status;
}
