/* Reading an instance's attributes and assigning its state, by dotted path. */
#include "binding/arguments.h"
#include "binding/instance.h"
#include "binding/results.h"

#include "passes/folding/catalogue.h"
#include "values/copy.h"
#include "values/walk.h"

static bool has_attributes(tl_value value) { return value.tag == TL_TAG_OBJECT; }

/* Names that start with '#' are the graph's tensor constants, which no attribute stands for. */
static bool list_paths(const tl_object *object, PyObject *prefix, int depth, PyObject *paths) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; depth < TL_MAX_NESTING && (entry = tl_dict_next(object->fields, &at));) {
        const char *name = entry->key.string->bytes;
        if (name[0] == '#') continue;
        bool is_owner = has_attributes(entry->value);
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

static tl_value catalogue_of(const tl_instance *instance) {
    return tl_instance_program(instance)->module->catalogue;
}

/* A page or an entry of the catalogue, or None. */
static tl_value catalogued(const tl_instance *instance, const char *path) {
    const tl_dict_entry *field = tl_field_at(catalogue_of(instance), path, NULL);
    return field ? field->value : tl_none();
}

/* Only what may be state waits for the lock. */
static PyObject *attribute_kind(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&s", tl_instance_from_python, &instance, &path)) return NULL;
    tl_value entry = catalogued(instance, path);
    if (tl_entry_value(entry)) return PyUnicode_FromString("constant");
    if (tl_is_none(entry) && !strchr(path, '.')) Py_RETURN_NONE;
    if (!tl_lock_state(instance)) return NULL;
    const tl_dict_entry *field = tl_field_at(tl_instance_state(instance), path, NULL);
    const char *kind = has_attributes(field ? field->value : entry) ? "object"
                       : field                                      ? "state"
                       : tl_entry_type(entry)                       ? "folded"
                                                                    : NULL;
    tl_instance_unlock(instance);
    return tl_str_or_none(kind);
}

static PyObject *attribute_names(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&s", tl_instance_from_python, &instance, &path)) return NULL;
    tl_value page = *path ? catalogued(instance, path) : catalogue_of(instance);
    PyObject *names = PyList_New(0);
    const tl_dict_entry *field;
    for (int64_t at = 0;
         names && has_attributes(page) && (field = tl_dict_next(page.object->fields, &at));)
        if (!tl_append_new(names, tl_str_or_none(field->key.string->bytes))) Py_CLEAR(names);
    return names;
}

typedef struct attribute {
    tl_object *owner;
    tl_dict_entry *field;
    const tl_type *type;
} attribute;

/* Hold the lock. */
static bool find_state(const tl_instance *instance, const char *path, attribute *found) {
    found->field = tl_field_at(tl_instance_state(instance), path, &found->owner);
    if (!found->field || has_attributes(found->field->value)) {
        PyErr_Format(PyExc_KeyError,
                     "'%s' is not an attribute that the program writes; the others are constants, "
                     "unless they are named in `mutable`",
                     path);
        return false;
    }
    found->type = tl_field_type(tl_instance_program(instance)->module, found->owner,
                                found->field->key.string);
    if (!found->type) found->type = tl_entry_type(catalogued(instance, path));
    if (!found->type) found->type = tl_simple_type(TL_TYPE_ANY);
    return true;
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
    tl_value entry = catalogued(instance, path);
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
    attribute which;
    PyObject *object = find_state(instance, path, &which)
                           ? attribute_to_python(which.field->value, which.type)
                           : NULL;
    tl_instance_unlock(instance);
    return object;
}

/* Moves a borrowed tensor to memory of our own. */
static bool end_loan(tl_loan *loan) {
    tl_error err;
    tl_layout layout;
    tl_tensor *copy = NULL;
    tl_status status = tl_layout_like(&loan->tensor->layout, TL_PRESERVE_FORMAT, &layout, &err);
    if (status == TL_OK) status = tl_tensor_new(&layout, &copy, &err);
    if (status == TL_OK) {
        tl_copy_tensor(copy, loan->tensor);
        loan->tensor->is_argument = loan->is_torch = false;
        status = tl_tensor_rebind(loan->tensor, copy, &err);
    }
    tl_tensor_release(copy);
    return tl_succeeded(status, &err);
}

static bool assign(const tl_instance *instance, const char *path, PyObject *object) {
    attribute which;
    if (!find_state(instance, path, &which)) return false;
    if (which.owner->counted.frozen) {
        PyErr_Format(tl_unsupported_error, "'%s' is a field of one of the program's constants",
                     path);
        return false;
    }
    const tl_program *program = tl_instance_program(instance);
    tl_loans loans;
    tl_loans_start(&loans);
    tl_value value = tl_none();
    bool converted =
        tl_value_from_python(program->module, &loans, object, which.type, path, &value);
    for (size_t i = 0; converted && i < loans.count; i++) converted = end_loan(&loans.items[i]);
    if (converted) {
        tl_value old = which.field->value;
        which.field->value = value;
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
