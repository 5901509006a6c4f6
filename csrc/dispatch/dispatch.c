/* Calls an operator in any of its forms, planning only if none of its site's plans holds. */
#include <string.h>

#include "base/alloc.h"
#include "base/watch.h"
#include "dispatch/destination.h"
#include "dispatch/plans.h"
#include "dispatch/temporaries.h"
#include "values/quantized.h"

enum { MAX_FACTORY_ARGS = 16 };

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

/* A region may decline on every call, and writing each time would slow the other threads. */
static void remark(const char **place, const char *reason) {
    if (__atomic_load_n(place, __ATOMIC_RELAXED) != reason)
        __atomic_store_n(place, reason, __ATOMIC_RELAXED);
}

tl_status tl_decline(const tl_call *call, const char *reason) {
    call->exec->decline_reason = reason;
    if (call->site->remarks) remark(&call->site->remarks->decline, reason);
    return TL_DECLINED;
}

void tl_note_detour(const tl_call *call, const char *reason) {
    if (call->site->remarks) remark(&call->site->remarks->detour, reason);
}

static inline tl_status use_current_plan(tl_call *call) {
    const tl_kept_plan *plan = call->site->plans;
    call->plan = plan->main;
    return plan->decline_reason ? tl_decline(call, plan->decline_reason) : TL_OK;
}

static __attribute__((noinline)) tl_status change_plan(tl_call *call, const tl_value *site_args,
                                                       const tl_tensor *destination) {
    if (tl_values_older_plans(call->site) && tl_recall_plan(call->site, site_args))
        return use_current_plan(call);
    TL_TRY(check_tags(call, call->site->callee.op));
    return tl_make_plan(call, site_args, destination);
}

/* `site_args` has the destinations too, so that the guard covers them. A guard covers the tags, so
 * they are checked only when planning. */
static inline __attribute__((always_inline)) tl_status
ensure_plan(tl_call *call, const tl_value *site_args, const tl_tensor *destination) {
    const tl_site *site = call->site;
    if (TL_UNLIKELY(!site->plans || !tl_plan_holds(site->plans, site, site_args)))
        return change_plan(call, site_args, destination);
    return use_current_plan(call);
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
    const tl_kept_plan *plan = call->site->plans;
    for (uint64_t rest = plan->reusable_args; rest; rest &= rest - 1) {
        tl_value arg = call->args[__builtin_ctzll(rest)];
        if (!can_take_over(arg.tensor, plan->results[0].bytes)) continue;
        call->results[0] = tl_retain(arg);
        return call->op->run(call);
    }
    bool dry = call->exec->dry;
    for (int i = 0; i < call->result_count; i++) {
        const tl_planned_result *result = &plan->results[i];
        tl_tensor *tensor;
        if (TL_UNLIKELY(result->bytes == TL_UNDECLARED)) {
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

static inline __attribute__((always_inline)) tl_status finish(tl_call *call, size_t mark,
                                                              tl_status status) {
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
    if (!call->site->plans->writes_destination) {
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

static inline tl_call call_at(tl_site *site, tl_exec *exec, const tl_value *args,
                              tl_value *results) {
    return (tl_call){.op = site->callee.op->row,
                     .args = args,
                     .arg_count = site->arg_count,
                     .result_count = site->result_count,
                     .results = results,
                     .payload = site->payload,
                     .err = exec->err,
                     .exec = exec,
                     .site = site};
}

static bool is_quantized_misfit(tl_value value, uint32_t tags) {
    return !(tags >> TL_TAG_OBJECT & 1) && tl_is_quantized(value);
}

/* A quantised tensor is an object, so a call with one fails the check of its tags before it does
 * anything. Only then is it given to ops/quantized/forms.c, which costs other calls nothing. */
static __attribute__((noinline)) tl_status try_quantized_form(tl_call *call, size_t mark,
                                                              tl_status failure) {
    const tl_operator *op = call->site->callee.op;
    bool has_misfit = false;
    for (int i = 0; i < op->arg_count && i < call->arg_count && failure == TL_ERR_RUNTIME; i++) {
        tl_value arg = call->args[i];
        has_misfit |= is_quantized_misfit(arg, op->args[i].tags);
        for (int64_t k = 0; arg.tag == TL_TAG_LIST && k < arg.list->count; k++)
            has_misfit |= is_quantized_misfit(arg.list->items[k], op->args[i].item_tags);
    }
    if (!has_misfit) return failure;
    return finish(call, mark, tl_callee_named("tl::quantized_form").op->row->run(call));
}

tl_status tl_site_call(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results) {
    tl_call call = call_at(site, exec, args, results);
    if (TL_LIKELY(site->result_count == 1)) results[0] = tl_none();
    else
        for (int i = 0; i < site->result_count; i++) results[i] = tl_none();
    size_t mark = exec->temporary_count;
    tl_status status = finish(
        &call, mark, site->callee.form == TL_FORM_PLAIN ? call_plain(&call) : call_form(&call));
    if (TL_UNLIKELY(status != TL_OK)) status = try_quantized_form(&call, mark, status);
    for (int i = 0; TL_UNLIKELY(status != TL_OK) && i < site->result_count; i++) {
        tl_release(results[i]);
        results[i] = tl_none();
    }
    return status;
}

tl_status tl_site_call_into(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results) {
    tl_call call = call_at(site, exec, args, results);
    size_t mark = exec->temporary_count;
    tl_status status = ensure_plan(&call, args, NULL);
    for (int i = 0; i < site->result_count && status == TL_OK; i++) {
        const tl_planned_result *planned = &site->plans->results[i];
        if (planned->bytes == TL_UNDECLARED ||
            !tl_same_layout(&planned->layout, &results[i].tensor->layout))
            status = TL_DECLINED;
    }
    return finish(&call, mark, status == TL_OK ? call.op->run(&call) : status);
}

tl_status tl_site_repeat_into(tl_site *site, tl_exec *exec, const tl_value *args,
                              tl_value *results) {
    tl_call call = call_at(site, exec, args, results);
    size_t mark = exec->temporary_count;
    call.plan = site->plans->main;
    return finish(&call, mark, call.op->run(&call));
}

tl_site *tl_part_site(tl_call *call, size_t index) {
    tl_site *site = call->site;
    if (index < site->part_count) return &site->parts[index];
    if (!tl_grow((void *)&site->parts, &site->part_capacity, index + 1, sizeof *site->parts)) {
        tl_error_set(call->err, "out of memory");
        return NULL;
    }
    while (site->part_count <= index) site->parts[site->part_count++] = (tl_site){0};
    return &site->parts[index];
}

void tl_site_release(tl_site *site) {
    if (site->plans) tl_release_plans(site);
    if (!site->parts) return;
    while (site->part_count > 0) tl_site_release(&site->parts[--site->part_count]);
    tl_free(site->parts);
    site->parts = NULL;
    site->part_capacity = 0;
}

tl_status tl_invoke(tl_callee callee, tl_exec *exec, const tl_value *args, int arg_count,
                    tl_value *results, int result_count) {
    tl_site site = {
        .callee = callee, .arg_count = arg_count, .result_count = result_count, .is_one_off = true};
    tl_status status = tl_site_call(&site, exec, args, results);
    tl_site_release(&site);
    return status;
}
