/* The C API. A tvmlite_module is an instance. */
#include <string.h>

#include "api/values.h"
#include "base/alloc.h"
#include "base/os/files.h"
#include "base/threads.h"
#include "format/open.h"
#include "kernels/openblas.h"

static _Thread_local tl_error last_error;

const char *tvmlite_last_error(void) { return last_error.message; }

static tvmlite_status report(tl_status status, const tl_error *err) {
    if (status != TL_OK) last_error = *err;
    switch (status) {
    case TL_OK: return TVMLITE_OK;
    case TL_ERR_RUNTIME: return TVMLITE_ERROR_EXECUTION;
    case TL_ERR_UNSUPPORTED: return TVMLITE_ERROR_UNSUPPORTED;
    case TL_ERR_ARGUMENT: return TVMLITE_ERROR_ARGUMENT;
    case TL_ERR_FORMAT: return TVMLITE_ERROR_FORMAT;
    case TL_ERR_IO: return TVMLITE_ERROR_IO;
    case TL_ERR_MEMORY: return TVMLITE_ERROR_MEMORY;
    case TL_ERR_INTERRUPTED: return TVMLITE_ERROR_CANCELLED;
    default: return TVMLITE_ERROR_INTERNAL;
    }
}

static tl_status load_path(const char *path, tl_instance **instance, tl_error *err) {
    if (!path) return tl_fail(err, TL_ERR_ARGUMENT, "the path is NULL");
    TL_TRY(tl_initialize(err));
    tl_file_source source = {0};
    TL_TRY(tl_open_file(path, &source.descriptor, &source.size, err));
    tl_status status = tl_open_model(&source, &TL_DEFAULT_BUILD_OPTIONS, instance, err);
    tl_close_file(source.descriptor);
    return status;
}

static tl_status check_required_methods(const tl_program *program, tl_error *err) {
    for (int i = 0; i < program->method_count; i++) {
        const tl_compiled_method *compiled = &program->methods[i];
        if (compiled->code || !compiled->method->required) continue;
        tl_text list = {0};
        tl_print_unsupported(&list, compiled);
        tl_error_set(err, "cannot compile %s():\n%s", compiled->method->name,
                     tl_text_string(&list));
        tl_text_release(&list);
        return TL_ERR_UNSUPPORTED;
    }
    return TL_OK;
}

tvmlite_status tvmlite_load(const char *path, tvmlite_module **module) {
    tl_error err;
    tl_instance *instance = NULL;
    tl_status status = load_path(path, &instance, &err);
    if (status == TL_OK) status = check_required_methods(tl_instance_program(instance), &err);
    if (status != TL_OK) tl_instance_free(instance);
    *module = status == TL_OK ? (tvmlite_module *)instance : NULL;
    return report(status, &err);
}

static tl_status check_module(const tvmlite_module *module, tl_error *err) {
    return module ? TL_OK : tl_fail(err, TL_ERR_ARGUMENT, "the module is NULL");
}

tvmlite_status tvmlite_copy(tvmlite_module *module, tvmlite_module **copy) {
    tl_error err;
    tl_instance *instance = (tl_instance *)module, *twin = NULL;
    tl_status status = check_module(module, &err);
    if (status == TL_OK) status = tl_instance_lock(instance, true, &err);
    if (status == TL_OK) {
        status = tl_instance_copy(instance, &twin, &err);
        tl_instance_unlock(instance);
    }
    *copy = (tvmlite_module *)twin;
    return report(status, &err);
}

void tvmlite_free(tvmlite_module *module) { tl_instance_free((tl_instance *)module); }

typedef struct owned_result {
    tvmlite_value value; /* first, so that the caller's pointer is to the whole */
    tl_arena arena;
} owned_result;

void tvmlite_free_result(tvmlite_value *result) {
    if (!result) return;
    tl_arena_release(&((owned_result *)result)->arena);
    tl_free(result);
}

static int index_of(const tl_program *program, const char *name) {
    for (int i = 0; i < program->method_count; i++)
        if (strcmp(program->methods[i].method->name, name) == 0) return i;
    return -1;
}

static tl_status find_method(const tl_program *program, const char *name, int *index,
                             tl_error *err) {
    if (!name) name = index_of(program, "__call__") >= 0 ? "__call__" : "forward";
    *index = index_of(program, name);
    if (*index >= 0) return TL_OK;
    tl_error_set(err, "no method is named '%s'; this module has:", name);
    for (int i = 0; i < program->method_count; i++)
        tl_error_append(err, " %s", program->methods[i].method->name);
    return TL_ERR_ARGUMENT;
}

/* Checks the first `count` values, and fills in the others. */
static tl_status complete_arguments(const tl_method *method, tl_value *values, size_t count,
                                    tl_error *err) {
    if (count > (size_t)method->argument_count)
        return tl_fail(err, TL_ERR_ARGUMENT, "%s() takes at most %d arguments, but got %zu",
                       method->name, method->argument_count, count);
    for (size_t i = 0; i < (size_t)method->argument_count; i++) {
        const tl_argument *argument = &method->arguments[i];
        if (i >= count && argument->has_default) {
            values[i] = tl_retain(argument->default_value);
        } else if (i >= count || !tl_value_has_type(values[i], argument->type)) {
            tl_text type = {0};
            tl_print_type(&type, argument->type);
            tl_error_set(err, "%s() needs the argument '%s' as %s", method->name, argument->name,
                         tl_text_string(&type));
            tl_text_release(&type);
            return TL_ERR_ARGUMENT;
        }
    }
    return TL_OK;
}

static tl_status run(tl_instance *instance, int index, const tl_value *values, tvmlite_value **out,
                     tl_error *err) {
    tl_value result;
    TL_TRY(tl_instance_call(instance, index, values, NULL, NULL, &result, err));
    owned_result *owned = tl_calloc(1, sizeof *owned);
    tl_status status =
        owned ? tl_export_value(result, &owned->arena, &owned->value, err) : tl_fail_memory(err);
    tl_release(result);
    if (status == TL_OK) *out = &owned->value;
    else tvmlite_free_result((tvmlite_value *)owned);
    return status;
}

static tl_status call_method(tl_instance *instance, int index, const tvmlite_value *args,
                             size_t count, tvmlite_value **result, tl_error *err) {
    const tl_compiled_method *compiled = &tl_instance_program(instance)->methods[index];
    tl_value values = tl_none();
    tl_status status =
        tl_list_new(TL_MAX((int64_t)count, compiled->method->argument_count), &values, err);
    if (status != TL_OK) {
        tl_discard_values(args, count);
        return status;
    }
    status = tl_import_values(args, count, values.list->items, err);
    if (status == TL_OK)
        status = complete_arguments(compiled->method, values.list->items, count, err);
    if (status == TL_OK && compiled->uses_state) status = tl_instance_lock(instance, true, err);
    bool locked = status == TL_OK && compiled->uses_state;
    if (status == TL_OK) status = run(instance, index, values.list->items, result, err);
    tl_release(values);
    if (locked) tl_instance_unlock(instance);
    return status;
}

tvmlite_status tvmlite_call_cancellable(tvmlite_module *module, const char *method,
                                        const tvmlite_value *args, size_t count,
                                        bool (*should_stop)(void *data), void *data,
                                        tvmlite_value **result) {
    tl_error err;
    tl_instance *instance = (tl_instance *)module;
    int index;
    *result = NULL;
    tl_status status = check_module(module, &err);
    if (status == TL_OK && count > 0 && !args)
        status = tl_fail(&err, TL_ERR_ARGUMENT, "the arguments are NULL");
    if (status == TL_OK) status = find_method(tl_instance_program(instance), method, &index, &err);
    tl_watch watch = {.should_stop = should_stop, .data = data};
    if (status == TL_OK && should_stop && should_stop(data)) status = tl_fail_stopped(&err);
    tl_begin_watch(&watch);
    if (status == TL_OK) status = call_method(instance, index, args, count, result, &err);
    else tl_discard_values(args, count);
    status = tl_end_watch(&watch, status, &err);
    if (status != TL_OK) {
        tvmlite_free_result(*result);
        *result = NULL;
    }
    return report(status, &err);
}

tvmlite_status tvmlite_call(tvmlite_module *module, const char *method, const tvmlite_value *args,
                            size_t count, tvmlite_value **result) {
    return tvmlite_call_cancellable(module, method, args, count, NULL, NULL, result);
}

tvmlite_status tvmlite_set_num_threads(int count) {
    tl_error err;
    if (count < 1 || count > TL_MAX_THREADS)
        return report(tl_fail(&err, TL_ERR_ARGUMENT, "the number of threads must be from 1 to %d",
                              TL_MAX_THREADS),
                      &err);
    tl_set_thread_count(count);
    return TVMLITE_OK;
}

void tvmlite_set_blas_library(const char *path) { tl_blas_set_library(path, false); }
