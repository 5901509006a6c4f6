#include "format/open.h"

#include <string.h>

#include "format/file.h"
#include "format/kinds.h"
#include "frontend/export/export.h"
#include "frontend/script/read.h"

/* Leaves a compiled module the methods that the options name, as the linker does for a script. */
static tl_status keep_methods(tl_module *module, const tl_link_options *options, tl_error *err) {
    if (!options->methods) return TL_OK;
    for (int m = 0; m < module->method_count; m++) module->methods[m].required = false;
    for (int i = 0; i < options->method_count; i++) {
        const char *name = options->methods[i];
        bool found = false;
        for (tl_method *m = module->methods; m < module->methods + module->method_count; m++) {
            bool is_hooked = strcmp(name, "forward") == 0 && strcmp(m->name, "__call__") == 0;
            if (is_hooked || tl_method_answers_to(m->name, name)) found = m->required = true;
        }
        if (found) continue;
        tl_error_set(err, "the model has no compiled method '%s', only", name);
        for (int m = 0; m < module->method_count; m++)
            tl_error_append(err, "%s %s", m ? "," : "", module->methods[m].name);
        return TL_ERR_ARGUMENT;
    }
    int kept = 0;
    for (int m = 0; m < module->method_count; m++) {
        if (module->methods[m].required) module->methods[kept++] = module->methods[m];
        else tl_method_release(&module->methods[m]);
    }
    module->method_count = kept;
    return TL_OK;
}

static tl_status add_extra_file(tl_zip *zip, const tl_record *record, const char *name,
                                tl_dict *files, tl_error *err) {
    tl_arena arena = {0};
    const char *bytes;
    tl_value key = tl_none(), content = tl_none();
    tl_status status = tl_zip_read(zip, record, &arena, &bytes, err);
    if (status == TL_OK) status = tl_string_new(name, (int64_t)strlen(name), &key, err);
    if (status == TL_OK) status = tl_string_new(bytes, record->size, &content, err);
    if (status == TL_OK) status = tl_dict_set(files, key, content, err);
    tl_release(key);
    tl_release(content);
    tl_arena_release(&arena);
    return status;
}

static tl_status read_extra_files(tl_zip *zip, tl_module *module, tl_error *err) {
    static const char folder[] = "extra/";
    for (const tl_record *record = NULL; (record = tl_zip_next(zip, folder, record));) {
        if (tl_is_none(module->extra_files)) TL_TRY(tl_dict_new(&module->extra_files, err));
        TL_TRY(add_extra_file(zip, record, record->name + strlen(folder), module->extra_files.dict,
                              err));
    }
    return TL_OK;
}

static tl_status check_byte_order(tl_zip *zip, tl_error *err) {
    const tl_record *record = tl_zip_find(zip, "byteorder");
    if (!record) return TL_OK;
    tl_arena arena = {0};
    const char *order;
    tl_status status = tl_zip_read(zip, record, &arena, &order, err);
    if (status == TL_OK && strncmp(order, "big", 3) == 0)
        status = tl_fail(err, TL_ERR_FORMAT,
                         "the file was written on a big-endian machine: save the model again on a "
                         "little-endian one");
    tl_arena_release(&arena);
    return status;
}

static tl_status run_setstate(void *unused, tl_script *script, const tl_function *function,
                              tl_value object, tl_value state, tl_error *err) {
    (void)unused;
    tl_module *module;
    tl_instance *instance;
    TL_TRY(tl_link_function(script, function, &module, err));
    TL_TRY(tl_build_module(module, &(tl_build_options){.is_lenient = true}, &instance, err));
    tl_value result = tl_none();
    tl_status status =
        tl_instance_call(instance, 0, (tl_value[]){object, state}, NULL, NULL, &result, err);
    if (status != TL_OK)
        tl_error_append(err, "\n  while loading, in %s.__setstate__",
                        object.object->class_name->bytes);
    tl_release(result);
    tl_instance_free(instance);
    return status;
}

static tl_status read_script(tl_zip *zip, tl_script **script, tl_error *err) {
    TL_TRY(check_byte_order(zip, err));
    if (tl_is_exported_archive(zip)) return tl_read_exported_archive(zip, script, err);
    if (tl_zip_find(zip, "constants.pkl"))
        return tl_read_script(zip, &(tl_state_runner){.run = run_setstate}, script, err);
    return tl_refuse_archive(zip, err);
}

/* A failure may leave a module in `out`. */
static tl_status read_archive(const tl_file_source *source, const tl_link_options *options,
                              tl_module **out, tl_error *err) {
    tl_zip *zip;
    TL_TRY(tl_zip_open(source, &zip, err));
    tl_script *script;
    tl_status status = read_script(zip, &script, err);
    if (status == TL_OK) status = tl_link(script, options, out, err);
    if (status == TL_OK) status = read_extra_files(zip, *out, err);
    tl_zip_close(zip);
    return status;
}

tl_status tl_open_model(const tl_file_source *source, const tl_build_options *options,
                        tl_instance **out, tl_error *err) {
    tl_file_kind kind;
    TL_TRY(tl_identify_file(source, &kind, err));
    tl_build_options whole = *options;
    tl_module *module = NULL;
    tl_status status = kind == TL_FILE_ARCHIVE
                           ? read_archive(source, &options->link, &module, err)
                           : tl_read_compiled(source, &whole.passes, &module, err);
    if (status == TL_OK && kind == TL_FILE_COMPILED)
        status = keep_methods(module, &options->link, err);
    if (status == TL_OK) return tl_build_module(module, &whole, out, err);
    tl_module_free(module);
    return status;
}
