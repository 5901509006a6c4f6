/* Loading, copying, saving and freeing modules. */
#include <limits.h>
#include <string.h>

#include "api/outcome.h"
#include "base/os/files.h"
#include "format/file.h"
#include "format/open.h"

static tl_status read_flag(const tvmlite_option *option, bool *flag, tl_error *err) {
    *flag = strcmp(option->value, "true") == 0;
    if (*flag || strcmp(option->value, "false") == 0) return TL_OK;
    return tl_fail(err, TL_ERR_ARGUMENT, "the option '%s' is 'true' or 'false', not '%s'",
                   option->name, option->value);
}

static tl_status check_is_pass(const char *name, tl_error *err) {
    for (int i = 0; tl_pass_name(i); i++)
        if (strcmp(tl_pass_name(i), name) == 0) return TL_OK;
    tl_error_set(err, "no pass is named '%s'; there are:", name);
    for (int i = 0; tl_pass_name(i); i++) tl_error_append(err, " %s", tl_pass_name(i));
    return TL_ERR_ARGUMENT;
}

/* The texts are borrowed from `given`. */
static tl_status read_options(const tvmlite_option *given, size_t count, tl_arena *arena,
                              tl_build_options *options, tl_error *err) {
    *options = TL_DEFAULT_BUILD_OPTIONS;
    if (count == 0) return TL_OK;
    TL_TRY(tl_check_given(given, "the list of options", err));
    const char **names = count <= INT_MAX ? TL_ARENA_NEW(arena, const char *, 3 * count) : NULL;
    if (!names) return tl_fail_memory(err);
    const char **mutable_paths = names, **methods = names + count, **disabled = names + 2 * count;
    bool is_strict = true;
    for (const tvmlite_option *option = given; option < given + count; option++) {
        TL_TRY(tl_check_given(option->name, "an option's name", err));
        TL_TRY(tl_check_given(option->value, "an option's value", err));
        if (strcmp(option->name, "mutable") == 0) {
            mutable_paths[options->mutable_count++] = option->value;
        } else if (strcmp(option->name, "methods") == 0) {
            methods[options->link.method_count++] = option->value;
        } else if (strcmp(option->name, "weights") == 0) {
            options->weights = option->value;
        } else if (strcmp(option->name, "strict") == 0) {
            TL_TRY(read_flag(option, &is_strict, err));
        } else if (strcmp(option->name, "optimize") == 0) {
            TL_TRY(read_flag(option, &options->passes.optimize, err));
        } else if (strcmp(option->name, "disable") == 0) {
            TL_TRY(check_is_pass(option->value, err));
            disabled[options->passes.disabled_count++] = option->value;
        } else {
            return tl_fail(
                err, TL_ERR_ARGUMENT,
                "no option is named '%s'; there are: mutable methods weights strict optimize disable",
                option->name);
        }
    }
    options->mutable_paths = mutable_paths;
    options->link.methods = options->link.method_count ? methods : NULL;
    options->passes.disabled = disabled;
    options->is_lenient = !is_strict;
    return TL_OK;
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

static tl_status load(const tl_file_source *source, const tvmlite_option *given, size_t count,
                      tvmlite_module **module, tl_error *err) {
    TL_TRY(tl_initialize(err));
    tl_arena arena = {0};
    tl_build_options options;
    tl_instance *instance = NULL;
    tl_status status = read_options(given, count, &arena, &options, err);
    if (status == TL_OK) status = tl_open_model(source, &options, &instance, err);
    tl_arena_release(&arena);
    if (status == TL_OK) status = check_required_methods(tl_instance_program(instance), err);
    if (status == TL_OK) *module = (tvmlite_module *)instance;
    else tl_instance_free(instance);
    return status;
}

tvmlite_status tvmlite_load_with_options(const char *path, const tvmlite_option *options,
                                         size_t count, tvmlite_module **module) {
    tl_error err;
    tl_file_source source = {0};
    *module = NULL;
    tl_status status = tl_check_given(path, "the path", &err);
    if (status == TL_OK) status = tl_open_file(path, &source.descriptor, &source.size, &err);
    if (status == TL_OK) {
        status = load(&source, options, count, module, &err);
        tl_close_file(source.descriptor);
    }
    return tl_report(status, &err);
}

tvmlite_status tvmlite_load(const char *path, tvmlite_module **module) {
    return tvmlite_load_with_options(path, NULL, 0, module);
}

tvmlite_status tvmlite_load_memory(const void *bytes, size_t size, const tvmlite_option *options,
                                   size_t count, tvmlite_module **module) {
    tl_error err;
    *module = NULL;
    tl_status status = tl_check_given(bytes, "the memory", &err);
    if (status == TL_OK && size > INT64_MAX)
        status = tl_fail(&err, TL_ERR_ARGUMENT, "the size of the memory is impossible");
    if (status == TL_OK)
        status =
            load(&(tl_file_source){bytes, .size = (int64_t)size}, options, count, module, &err);
    return tl_report(status, &err);
}

tvmlite_status tvmlite_copy(tvmlite_module *module, tvmlite_module **copy) {
    tl_error err;
    tl_instance *twin = NULL;
    tl_status status = tl_lock_module(module, &err);
    if (status == TL_OK) {
        status = tl_instance_copy(tl_instance_of(module), &twin, &err);
        tl_instance_unlock(tl_instance_of(module));
    }
    *copy = (tvmlite_module *)twin;
    return tl_report(status, &err);
}

static tl_status save(tvmlite_module *module, const tl_file_sink *sink, tl_error *err) {
    TL_TRY(tl_lock_module(module, err));
    tl_status status = tl_save(tl_instance_of(module), sink, err);
    tl_instance_unlock(tl_instance_of(module));
    return status;
}

static tl_status save_in_file(void *module, void *file, tl_error *err) {
    return save(module, &(tl_file_sink){tl_append_to_file, file}, err);
}

tvmlite_status tvmlite_save(tvmlite_module *module, const char *path) {
    tl_error err;
    tl_status status = tl_check_given(path, "the path", &err);
    if (status == TL_OK) status = tl_replace_file(path, save_in_file, module, &err);
    return tl_report(status, &err);
}

tvmlite_status tvmlite_save_stream(tvmlite_module *module,
                                   bool (*write)(void *data, const void *bytes, size_t size),
                                   void *data) {
    tl_error err;
    return tl_report(write ? save(module, &(tl_file_sink){write, data}, &err)
                           : tl_fail(&err, TL_ERR_ARGUMENT, "the function is NULL"),
                     &err);
}

void tvmlite_free(tvmlite_module *module) { tl_instance_free(tl_instance_of(module)); }
