/* Reading an instance's attributes and assigning its state, by dotted path. */
#include "binding/arguments.h"
#include "binding/instance.h"
#include "binding/results.h"

#include "passes/folding/catalogue.h"
#include "values/borrow.h"
#include "values/quantized.h"
#include "vm/attributes.h"

/* Names that start with '#' are the graph's tensor constants, which no attribute stands for. */
static bool list_paths(const tl_object *object, PyObject *prefix, int depth, PyObject *paths) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; depth < TL_MAX_NESTING && (entry = tl_dict_next(object->fields, &at));) {
        const char *name = entry->key.string->bytes;
        if (name[0] == '#') continue;
        bool is_owner = tl_has_attributes(entry->value);
        PyObject *path = PyUnicode_FromFormat(is_owner ? "%U%s." : "%U%s", prefix, name);
        bool listed = path && (is_owner ? list_paths(entry->value.object, path, depth + 1, paths)
                                        : PyList_Append(paths, path) == 0);
        Py_XDECREF(path);
        if (!listed) return false;
    }
    return true;
}

static PyObject *attribute_paths(PyObject *Py_UNUSED(self), PyObject *capsule) {
    tl_instance *instance;
    if (!tl_instance_from_python(capsule, (void *)&instance) || !tl_lock_state(instance))
        return NULL;
    PyObject *prefix = PyUnicode_FromString("");
    PyObject *paths = prefix ? PyList_New(0) : NULL;
    if (paths && !list_paths(tl_instance_state(instance).object, prefix, 0, paths)) Py_CLEAR(paths);
    tl_instance_unlock(instance);
    Py_XDECREF(prefix);
    return paths;
}

/* Only what may be state waits for the lock. */
static PyObject *attribute_kind(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&s", tl_instance_from_python, &instance, &path)) return NULL;
    tl_value entry = tl_catalogued(instance, path);
    if (tl_entry_value(entry)) return PyUnicode_FromString("constant");
    if (!*path || (tl_is_none(entry) && !strchr(path, '.'))) Py_RETURN_NONE;
    if (!tl_lock_state(instance)) return NULL;
    static const char *const names[] = {[TL_ATTRIBUTE_CONSTANT] = "constant",
                                        [TL_ATTRIBUTE_FOLDED] = "folded",
                                        [TL_ATTRIBUTE_STATE] = "state",
                                        [TL_ATTRIBUTE_OBJECT] = "object"};
    const char *kind = names[tl_find_attribute(instance, path).kind];
    tl_instance_unlock(instance);
    return tl_str_or_none(kind);
}

static PyObject *attribute_names(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&s", tl_instance_from_python, &instance, &path)) return NULL;
    tl_value page = tl_catalogued(instance, path);
    PyObject *names = PyList_New(0);
    const tl_dict_entry *field;
    for (int64_t at = 0;
         names && tl_has_attributes(page) && (field = tl_dict_next(page.object->fields, &at));)
        if (!tl_append_new(names, tl_str_or_none(field->key.string->bytes))) Py_CLEAR(names);
    return names;
}

/* Hold the lock. */
static bool find_state(const tl_instance *instance, const char *path, tl_attribute *found) {
    *found = tl_find_attribute(instance, path);
    if (found->kind == TL_ATTRIBUTE_STATE) return true;
    PyErr_Format(PyExc_KeyError,
                 "'%s' is not an attribute that the program writes; the others are constants, "
                 "unless they are named in `mutable`",
                 path);
    return false;
}

static PyObject *attribute_to_python(tl_value value, const tl_type *type) {
    tl_loans none;
    tl_loans_start(&none);
    none.any_torch = tl_is_tensor(value) && value.tensor->layout.dtype == TL_BFLOAT16;
    return tl_value_to_python(value, type, &none);
}

static PyObject *get_constant(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&s", tl_instance_from_python, &instance, &path)) return NULL;
    tl_value entry = tl_catalogued(instance, path);
    const tl_value *value = tl_entry_value(entry);
    return value ? attribute_to_python(*value, tl_entry_type(entry))
                 : PyErr_Format(PyExc_KeyError, "'%s' is no constant", path);
}

static PyObject *get_attribute(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&s", tl_instance_from_python, &instance, &path) ||
        !tl_lock_state(instance))
        return NULL;
    tl_attribute which;
    PyObject *object =
        find_state(instance, path, &which) ? attribute_to_python(*which.value, which.type) : NULL;
    tl_instance_unlock(instance);
    return object;
}

static bool end_loan(tl_loan *loan) {
    tl_error err;
    if (!tl_succeeded(tl_end_borrowing(loan->tensor, &err), &err)) return false;
    loan->is_torch = false;
    return true;
}

static bool assign(const tl_instance *instance, const char *path, PyObject *object) {
    tl_attribute which;
    tl_error err;
    if (!find_state(instance, path, &which) ||
        !tl_succeeded(tl_check_assignable(&which, path, &err), &err))
        return false;
    const tl_program *program = tl_instance_program(instance);
    tl_loans loans;
    tl_loans_start(&loans);
    tl_value value = tl_none();
    bool converted =
        tl_value_from_python(program->module, &loans, object, which.type, path, &value);
    for (size_t i = 0; converted && i < loans.count; i++) converted = end_loan(&loans.items[i]);
    if (converted) {
        tl_value old = *which.value;
        *which.value = value;
        value = old;
    }
    tl_release(value);
    tl_loans_release(&loans);
    return converted;
}

static PyObject *set_attribute(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    const char *path;
    PyObject *object;
    if (!PyArg_ParseTuple(args, "O&sO", tl_instance_from_python, &instance, &path, &object) ||
        !tl_lock_state(instance))
        return NULL;
    bool assigned = assign(instance, path, object);
    tl_instance_unlock(instance);
    return assigned ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef tl_attribute_functions[] = {
    {"attribute_paths", attribute_paths, METH_O, NULL},
    {"attribute_kind", attribute_kind, METH_VARARGS, NULL},
    {"attribute_names", attribute_names, METH_VARARGS, NULL},
    {"get_constant", get_constant, METH_VARARGS, NULL},
    {"get_attribute", get_attribute, METH_VARARGS, NULL},
    {"set_attribute", set_attribute, METH_VARARGS, NULL},
    {0},
};
