/* Calls an operator in any of its forms, keeping its plan for as long as the guard holds. */
#include <string.h>

#include "base/alloc.h"
#include "base/watch.h"
#include "dispatch/destination.h"
#include "dispatch/guard.h"
#include "dispatch/temporaries.h"
#include "values/promotion.h"

enum { UNDECLARED = -1, MAX_FACTORY_ARGS = 16 };

typedef struct plan_block {
    struct plan_block *next;
    size_t bytes;
    _Alignas(TL_ALIGNMENT) char data[];
} plan_block;

typedef struct planned_result {
    int64_t bytes; /* or UNDECLARED */
    tl_layout layout;
} planned_result;

typedef struct tl_cached_plan {
    bool holds; /* for arguments that the guard accepts */
    bool writes_destination;
    const char *decline_reason; /* NULL unless it declined */
    tl_guard guard;
    tl_guard_scope scope;
    uint64_t reusable_args; /* dying, and laid out like the result */
    void *main;
    plan_block *blocks;
    const tl_tensor *destination; /* while it is being made */
    planned_result results[];
} cached_plan;

static size_t cached_plan_bytes(const tl_site *site) {
    return sizeof(cached_plan) + (size_t)site->result_count * sizeof(planned_result);
}

static void forget_plan(cached_plan *plan) {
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

void tl_site_release(tl_site *site) {
    if (!site->cached) return;
    forget_plan(site->cached);
    tl_guard_release(&site->cached->guard);
    tl_pool_free(site->cached, cached_plan_bytes(site));
    site->cached = NULL;
}

tl_layout *tl_plan_result(tl_call *call, int i) {
    planned_result *result = &call->site->cached->results[i];
    result->bytes = 0;
    return &result->layout;
}

void *tl_plan_alloc(tl_call *call, size_t bytes) {
    cached_plan *plan = call->site->cached;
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
    cached_plan *plan = call->site->cached;
    const tl_layout *result = &plan->results[0].layout;
    if (!plan->destination) return result;
    const tl_layout *destination = &plan->destination->layout;
    bool takes_dtype = call->op->flags & TL_ELEMENTWISE
                           ? tl_can_cast(result->dtype, destination->dtype)
                           : result->dtype == destination->dtype;
    plan->writes_destination = takes_dtype && tl_same_shape(result, destination);
    return plan->writes_destination ? destination : result;
}

static tl_status wrong_tag(const tl_call *call, const char *name, const char *type, tl_tag tag) {
    return tl_raise(call, "%s expects %s for its argument '%s', but found %s",
                    call->site->callee.op->full_name, type, name, tl_tag_name(tag));
}

/* Static types are never trusted, since a file may lie about them. */
static inline tl_status check_tags(const tl_call *call, const tl_operator *op) {
    tl_site *site = call->site;
    uint64_t rest = ((uint64_t)1 << op->arg_count) - 1;
    if (site->constants_fit) rest &= ~site->constant_args;
    for (; rest; rest &= rest - 1) {
        const tl_parameter *parameter = &op->args[__builtin_ctzll(rest)];
        tl_value arg = call->args[__builtin_ctzll(rest)];
        if (TL_UNLIKELY(!(parameter->tags >> arg.tag & 1)))
            return wrong_tag(call, parameter->name, parameter->type, arg.tag);
        if (arg.tag != TL_TAG_LIST || parameter->item_tags == (1U << TL_TAG_COUNT) - 1) continue;
        for (int64_t k = 0; k < arg.list->count; k++)
            if (TL_UNLIKELY(!(parameter->item_tags >> arg.list->items[k].tag & 1)))
                return wrong_tag(call, parameter->name, parameter->type, arg.list->items[k].tag);
    }
    site->constants_fit = true;
    return TL_OK;
}

static tl_status begin_writes(const tl_call *call, const tl_operator *op) {
    bool writes_elements = !(call->op->flags & (TL_RESHAPES | TL_MAY_WRITE | TL_METADATA_ONLY));
    for (uint64_t rest = op->written_args; rest; rest &= rest - 1) {
        int i = __builtin_ctzll(rest);
        tl_value arg = call->args[i];
        if (tl_is_tensor(arg) && writes_elements) {
            TL_TRY(tl_begin_write(arg.tensor, call->err));
        } else if (arg.tag == TL_TAG_LIST && op->args[i].items_are_written) {
            for (int64_t k = 0; k < arg.list->count; k++)
                if (tl_is_tensor(arg.list->items[k]))
                    TL_TRY(tl_begin_write(arg.list->items[k].tensor, call->err));
        } else if (TL_UNLIKELY(tl_is_counted(arg) && arg.counted->frozen) &&
                   (!tl_is_tensor(arg) || call->op->flags & TL_RESHAPES)) {
            return tl_refuse(call, "the program changes a constant %s", tl_tag_name(arg.tag));
        }
    }
    return TL_OK;
}

static tl_status ensure_cached_plan(tl_call *call) {
    tl_site *site = call->site;
    if (site->cached) return TL_OK;
    site->cached = tl_pool_alloc(cached_plan_bytes(site));
    if (!site->cached) return tl_fail_memory(call->err);
    memset(site->cached, 0, sizeof *site->cached);
    uint64_t late = call->op->flags & TL_LATE_SCALARS ? site->callee.op->scalar_args : 0;
    site->cached->scope = (tl_guard_scope){site->constant_args, site->late_args | late};
    return TL_OK;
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

/* `site_args` has the destinations too, so that the guard covers them. */
static __attribute__((noinline)) tl_status make_plan(tl_call *call, const tl_value *site_args,
                                                     const tl_tensor *destination) {
    tl_site *site = call->site;
    TL_TRY(check_tags(call, site->callee.op));
    TL_TRY(ensure_cached_plan(call));
    cached_plan *plan = site->cached;
    forget_plan(plan);
    plan->destination = destination;
    for (int i = 0; i < site->result_count; i++) plan->results[i].bytes = UNDECLARED;

    size_t mark = call->exec->temporary_count;
    tl_status status = call->op->plan(call);
    if (status == TL_OK) status = call->status;
    if (tl_has_stopped()) status = tl_fail_stopped(call->err);
    if (call->exec->temporary_count > mark) tl_pop_temporaries(call->exec, mark, false);
    if (status == TL_DECLINED) plan->decline_reason = call->exec->decline_reason;
    if (status != TL_OK && !plan->decline_reason) return status;

    for (int i = 0; status == TL_OK && i < site->result_count; i++)
        if (plan->results[i].bytes != UNDECLARED)
            TL_TRY(
                tl_storage_bytes_for(&plan->results[i].layout, &plan->results[i].bytes, call->err));
    if (site->is_one_off) return status;
    if (status == TL_OK && call->op->flags & TL_ELEMENTWISE && site->callee.form == TL_FORM_PLAIN &&
        site->result_count == 1 && plan->results[0].bytes != UNDECLARED)
        plan->reusable_args = find_reusable_args(call, &plan->results[0].layout);
    tl_status recorded = tl_guard_record(&plan->guard, site_args, site->arg_count, plan->scope);
    plan->holds = recorded == TL_OK;
    return recorded == TL_ERR_MEMORY ? tl_fail_memory(call->err) : status;
}

static inline __attribute__((always_inline)) tl_status
ensure_plan(tl_call *call, const tl_value *site_args, const tl_tensor *destination) {
    const tl_site *site = call->site;
    const cached_plan *plan = site->cached;
    if (TL_UNLIKELY(!plan || !plan->holds ||
                    !tl_guard_holds(&plan->guard, site_args, site->arg_count, plan->scope)))
        return make_plan(call, site_args, destination);
    call->plan = plan->main;
    return plan->decline_reason ? tl_decline(call, plan->decline_reason) : TL_OK;
}

/* Whether nobody else can see the tensor, and nobody could tell it from a new one. */
static inline bool can_take_over(const tl_tensor *tensor, int64_t bytes) {
    const tl_storage *storage = tensor->storage;
    return tl_has_one_holder(&tensor->counted) && !storage->release && storage->bytes == bytes &&
           storage->access == TL_WRITABLE && !tensor->wrapped_number && !tensor->is_argument &&
           __atomic_load_n(&storage->references, __ATOMIC_ACQUIRE) == 1;
}

static tl_value undeclared_result(const tl_call *call, int i) {
    const tl_operator *op = call->site->callee.op;
    for (int k = 0; i < op->result_count && op->results[i].is_written && k < op->arg_count; k++)
        if (op->args[k].alias_set == op->results[i].alias_set) return tl_retain(call->args[k]);
    return tl_none();
}

static inline __attribute__((always_inline)) tl_status run_plan(tl_call *call) {
    const cached_plan *plan = call->site->cached;
    for (uint64_t rest = plan->reusable_args; rest; rest &= rest - 1) {
        tl_value arg = call->args[__builtin_ctzll(rest)];
        if (!can_take_over(arg.tensor, plan->results[0].bytes)) continue;
        call->results[0] = tl_retain(arg);
        return call->op->run(call);
    }
    bool dry = call->exec->dry;
    for (int i = 0; i < call->result_count; i++) {
        const planned_result *result = &plan->results[i];
        tl_tensor *tensor;
        if (TL_UNLIKELY(result->bytes == UNDECLARED)) {
            call->results[i] = undeclared_result(call, i);
            continue;
        }
        if (TL_UNLIKELY(dry)) TL_TRY(tl_exec_new_tensor(call->exec, &result->layout, &tensor));
        else TL_TRY(tl_tensor_allocate(&result->layout, result->bytes, &tensor, call->err));
        call->results[i] = tl_tensor_value(tensor);
    }
    return dry ? TL_OK : call->op->run(call);
}

static inline tl_status call_plain(tl_call *call) {
    const tl_operator *op = call->site->callee.op;
    TL_TRY(call->op->plan ? ensure_plan(call, call->args, NULL) : check_tags(call, op));
    if (op->written_args) TL_TRY(begin_writes(call, op));
    return call->op->plan ? run_plan(call) : call->op->run(call);
}

static tl_status finish(tl_call *call, size_t mark, tl_status status) {
    if (status == TL_OK) status = call->status;
    if (tl_has_stopped()) status = tl_fail_stopped(call->err);
    if (call->exec->temporary_count > mark) tl_pop_temporaries(call->exec, mark, status == TL_OK);
    return status;
}

static tl_status deliver_results(tl_call *call, const tl_value *destinations) {
    for (int i = 0; i < call->result_count; i++) {
        tl_tensor *destination = destinations[i].tensor;
        bool is_apart;
        if (!tl_is_tensor(call->results[i]))
            return tl_refuse(call, "this form has no tensor to write");
        if (call->results[i].tensor == destination) continue;
        TL_TRY(tl_check_destination(call, destination, &is_apart));
        TL_TRY(tl_deliver(call, call->site->callee.form, destination, call->results[i].tensor));
        tl_release(call->results[i]);
        call->results[i] = tl_retain(destinations[i]);
    }
    return TL_OK;
}

static tl_status call_with_destinations(tl_call *call, const tl_value *site_args,
                                        const tl_value *destinations) {
    const tl_operator *op = call->site->callee.op;
    size_t mark = call->exec->temporary_count;
    if (!call->op->plan) {
        TL_TRY(check_tags(call, op));
        TL_TRY(finish(call, mark, call->op->run(call)));
        return deliver_results(call, destinations);
    }
    tl_tensor *destination = call->result_count == 1 ? destinations[0].tensor : NULL;
    TL_TRY(ensure_plan(call, site_args, destination));
    if (!call->site->cached->writes_destination) {
        TL_TRY(finish(call, mark, run_plan(call)));
        return deliver_results(call, destinations);
    }
    bool is_apart;
    TL_TRY(tl_check_destination(call, destination, &is_apart));
    if (TL_LIKELY(is_apart)) {
        call->results[0] = tl_retain(destinations[0]);
        return call->exec->dry ? TL_OK : call->op->run(call);
    }
    TL_TRY(tl_invoke((tl_callee){op, TL_FORM_PLAIN}, call->exec, call->args, call->arg_count,
                     call->results, 1));
    return deliver_results(call, destinations);
}

static __attribute__((noinline)) tl_status call_form(tl_call *call) {
    const tl_operator *op = call->site->callee.op;
    const tl_value *site_args = call->args, *destinations = site_args;
    if (call->site->callee.form == TL_FORM_OUT) destinations += op->first_out_arg;
    for (int i = 0; i < call->result_count; i++)
        if (TL_UNLIKELY(!tl_is_tensor(destinations[i])))
            return wrong_tag(call, "out", "Tensor", destinations[i].tag);
    call->arg_count = op->arg_count;
    if (call->site->callee.form == TL_FORM_IN_PLACE || op->first_out_arg == op->arg_count)
        return call_with_destinations(call, site_args, destinations);

    /* A factory makes the destination's dtype, and its other options stay None. */
    if (op->arg_count > MAX_FACTORY_ARGS) return tl_refuse(call, "`out=` is not supported here");
    tl_value args[MAX_FACTORY_ARGS] = {{0}};
    memcpy(args, site_args, (size_t)op->first_out_arg * sizeof *args);
    args[op->first_out_arg] = tl_int(destinations[0].tensor->layout.dtype);
    call->args = args;
    tl_status status = call_with_destinations(call, site_args, destinations);
    call->args = site_args;
    return status;
}

tl_status tl_site_call(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results) {
    tl_call call = {.op = site->callee.op->row,
                    .args = args,
                    .arg_count = site->arg_count,
                    .result_count = site->result_count,
                    .results = results,
                    .payload = site->payload,
                    .err = exec->err,
                    .exec = exec,
                    .site = site};
    if (TL_LIKELY(site->result_count == 1)) results[0] = tl_none();
    else
        for (int i = 0; i < site->result_count; i++) results[i] = tl_none();
    size_t mark = exec->temporary_count;
    tl_status status = finish(
        &call, mark, site->callee.form == TL_FORM_PLAIN ? call_plain(&call) : call_form(&call));
    for (int i = 0; TL_UNLIKELY(status != TL_OK) && i < site->result_count; i++) {
        tl_release(results[i]);
        results[i] = tl_none();
    }
    return status;
}

tl_status tl_invoke(tl_callee callee, tl_exec *exec, const tl_value *args, int arg_count,
                    tl_value *results, int result_count) {
    tl_site site = {
        .callee = callee, .arg_count = arg_count, .result_count = result_count, .is_one_off = true};
    tl_status status = tl_site_call(&site, exec, args, results);
    tl_site_release(&site);
    return status;
}
