/* Reading and assigning attributes, and reading extra files. */
#include "vm/attributes.h"

#include "api/conversion.h"
#include "api/outcome.h"
#include "api/values.h"
#include "passes/folding/catalogue.h"
#include "values/borrow.h"
#include "values/walk.h"

/* `refusal` says what is wrong with a constant. */
static tl_status refuse(tl_attribute_kind kind, const char *path, const char *refusal,
                        tl_error *err) {
    if (kind == TL_ATTRIBUTE_ABSENT)
        return tl_fail(err, TL_ERR_ARGUMENT, "the model has no attribute '%s'", path);
    if (kind == TL_ATTRIBUTE_OBJECT)
        return tl_fail(err, TL_ERR_ARGUMENT, "'%s' is an object: name one of its attributes", path);
    return tl_fail(err, TL_ERR_ARGUMENT,
                   "'%s' %s: load the original model with the option 'mutable' set to '%s'", path,
                   refusal, path);
}

static tl_status read_attribute(tvmlite_module *module, const char *path, tvmlite_value **result,
                                tl_error *err) {
    TL_TRY(tl_check_given(module, "the module", err));
    TL_TRY(tl_check_given(path, "the path", err));
    tl_instance *instance = tl_instance_of(module);
    const tl_value *constant = tl_entry_value(tl_catalogued(instance, path));
    if (constant) return tl_export_result(*constant, result, err);
    TL_TRY(tl_lock_module(module, err));
    tl_attribute found = tl_find_attribute(instance, path);
    tl_status status =
        found.value ? tl_export_result(*found.value, result, err)
                    : refuse(found.kind, path, "was folded into other weights, and not kept", err);
    tl_instance_unlock(instance);
    return status;
}

tvmlite_status tvmlite_get_attribute(tvmlite_module *module, const char *path,
                                     tvmlite_value **result) {
    tl_error err;
    *result = NULL;
    return tl_report(read_attribute(module, path, result, &err), &err);
}

static tl_status copy_tensors(tl_value value, tl_error *err) {
    if (tl_is_tensor(value)) return tl_end_borrowing(value.tensor, err);
    const tl_value *item;
    for (int64_t at = 0; (item = tl_next_item(value, &at));) TL_TRY(copy_tensors(*item, err));
    return TL_OK;
}

/* Hold the lock. `*spare` gets the value that is left over, the old one or the new. */
static tl_status assign(tl_instance *instance, const char *path, tl_value given, tl_value *spare,
                        tl_error *err) {
    tl_attribute found = tl_find_attribute(instance, path);
    if (found.kind != TL_ATTRIBUTE_STATE)
        return refuse(found.kind, path, "is a constant of the compiled program", err);
    TL_TRY(tl_check_assignable(&found, path, err));
    tl_status status =
        tl_convert_value(tl_instance_program(instance)->module, given, found.type, spare, err);
    if (status == TL_DECLINED) {
        tl_error_set(err, "the attribute '%s' needs its value", path);
        return tl_fail_needing(found.type, err);
    }
    TL_TRY(status);
    tl_value old = *found.value;
    *found.value = *spare;
    *spare = old;
    return TL_OK;
}

tvmlite_status tvmlite_set_attribute(tvmlite_module *module, const char *path,
                                     const tvmlite_value *value) {
    tl_error err;
    tl_value given = tl_none(), spare = tl_none();
    tl_status status = tl_check_given(value, "the value", &err);
    if (status == TL_OK) status = tl_import_values(value, 1, &given, &err);
    if (status == TL_OK) status = tl_check_given(path, "the path", &err);
    if (status == TL_OK) status = tl_check_given(module, "the module", &err);
    if (status == TL_OK) status = copy_tensors(given, &err);
    if (status == TL_OK) status = tl_lock_module(module, &err);
    bool is_locked = status == TL_OK;
    if (is_locked)
        status = assign(tl_instance_of(module), path, given.list->items[0], &spare, &err);
    tl_release(given);
    tl_release(spare);
    if (is_locked) tl_instance_unlock(tl_instance_of(module));
    return tl_report(status, &err);
}

static tl_status read_extra_files(tvmlite_module *module, tvmlite_value **result, tl_error *err) {
    TL_TRY(tl_check_given(module, "the module", err));
    tl_value files = tl_instance_program(tl_instance_of(module))->module->extra_files;
    TL_TRY(tl_export_result(files, result, err));
    (*result)->kind = TVMLITE_KIND_DICT; /* None stands for no files */
    return TL_OK;
}

tvmlite_status tvmlite_extra_files(tvmlite_module *module, tvmlite_value **result) {
    tl_error err;
    *result = NULL;
    return tl_report(read_extra_files(module, result, &err), &err);
}
