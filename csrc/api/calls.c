/* Calling a module's methods, and differentiating them. */
#include "api/conversion.h"
#include "api/outcome.h"
#include "api/values.h"
#include "base/watch.h"
#include "vm/autograd/vjp.h"

static tl_status run(tl_instance *instance, int method, const tl_value *arguments,
                     tvmlite_value **out, tl_pullback **pullback, tl_error *err) {
    tl_value result;
    TL_TRY(pullback ? tl_instance_vjp(instance, method, arguments, NULL, &result, pullback, err)
                    : tl_instance_call(instance, method, arguments, NULL, NULL, &result, err));
    tl_status status = tl_export_result(result, out, err);
    tl_release(result);
    return status;
}

/* `pullback` is NULL for a plain call. The caller owns what it gets, also after a failure. */
static tl_status call(tl_instance *instance, const char *name, const tvmlite_value *args,
                      size_t count, tvmlite_value **result, tl_pullback **pullback, tl_error *err) {
    const tl_program *program = tl_instance_program(instance);
    tl_value given = tl_none(), arguments = tl_none();
    int method = 0;
    tl_status status = tl_import_values(args, count, &given, err);
    if (status == TL_OK)
        status = tl_bind_call(program->module, name, given.list, &method, &arguments, err);
    tl_release(given);
    bool needs_lock = status == TL_OK && (pullback || program->methods[method].uses_state);
    if (needs_lock) status = tl_instance_lock(instance, true, err);
    bool is_locked = needs_lock && status == TL_OK;
    if (status == TL_OK)
        status = run(instance, method, arguments.list->items, result, pullback, err);
    tl_release(arguments);
    if (is_locked) tl_instance_unlock(instance);
    return status;
}

static tl_status check_call(const tvmlite_module *module, const tvmlite_value *args, size_t count,
                            tl_error *err) {
    TL_TRY(tl_check_given(module, "the module", err));
    return count > 0 ? tl_check_given(args, "the list of arguments", err) : TL_OK;
}

tvmlite_status tvmlite_call_cancellable(tvmlite_module *module, const char *method,
                                        const tvmlite_value *args, size_t count,
                                        bool (*should_stop)(void *data), void *data,
                                        tvmlite_value **result) {
    tl_error err;
    *result = NULL;
    tl_status status = check_call(module, args, count, &err);
    tl_watch watch = {.should_stop = should_stop, .data = data};
    if (status == TL_OK && should_stop && should_stop(data)) status = tl_fail_stopped(&err);
    tl_begin_watch(&watch);
    if (status == TL_OK)
        status = call(tl_instance_of(module), method, args, count, result, NULL, &err);
    else tl_discard_values(args, count);
    status = tl_end_watch(&watch, status, &err);
    if (status != TL_OK) {
        tvmlite_free_result(*result);
        *result = NULL;
    }
    return tl_report(status, &err);
}

tvmlite_status tvmlite_call(tvmlite_module *module, const char *method, const tvmlite_value *args,
                            size_t count, tvmlite_value **result) {
    return tvmlite_call_cancellable(module, method, args, count, NULL, NULL, result);
}

tvmlite_status tvmlite_vjp(tvmlite_module *module, const char *method, const tvmlite_value *args,
                           size_t count, tvmlite_value **result, tvmlite_pullback **pullback) {
    tl_error err;
    tl_pullback *made = NULL;
    *result = NULL;
    tl_status status = check_call(module, args, count, &err);
    if (status == TL_OK)
        status = call(tl_instance_of(module), method, args, count, result, &made, &err);
    else tl_discard_values(args, count);
    if (status != TL_OK) tl_pullback_free(made);
    *pullback = status == TL_OK ? (tvmlite_pullback *)made : NULL;
    return tl_report(status, &err);
}

tvmlite_status tvmlite_pull(tvmlite_pullback *pullback, const tvmlite_value *cotangent,
                            tvmlite_value **gradients) {
    tl_error err;
    tl_value given = tl_none(), found = tl_none();
    *gradients = NULL;
    tl_status status = tl_check_given(cotangent, "the cotangent", &err);
    if (status == TL_OK) status = tl_import_values(cotangent, 1, &given, &err);
    if (status == TL_OK) status = tl_check_given(pullback, "the pullback", &err);
    if (status == TL_OK)
        status =
            tl_pullback_call((tl_pullback *)pullback, given.list->items[0], NULL, &found, &err);
    if (status == TL_OK) status = tl_export_result(found, gradients, &err);
    tl_release(found);
    tl_release(given);
    return tl_report(status, &err);
}

void tvmlite_free_pullback(tvmlite_pullback *pullback) {
    tl_pullback_free((tl_pullback *)pullback);
}
