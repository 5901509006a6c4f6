/* Reading and assigning an instance's state by dotted path. */
#include "binding/arguments.h"
#include "binding/instance.h"
#include "binding/results.h"

#include "values/copy.h"

/* Names that start with '#' are the graph's tensor constants, which no attribute stands for. */
static bool list_paths(const tl_object *object, PyObject *prefix, int depth, PyObject *paths) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; depth < TL_MAX_NESTING && (entry = tl_dict_next(object->fields, &at));) {
        const char *name = entry->key.string->bytes;
        if (name[0] == '#') continue;
        bool is_owner = entry->value.tag == TL_TAG_OBJECT;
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

typedef struct attribute {
    const tl_object *owner;
    tl_dict_entry *field;
} attribute;

static bool find_below(const tl_object *owner, const char *path, attribute *found) {
    tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(owner->fields, &at));) {
        const tl_string *name = entry->key.string;
        size_t length = strlen(name->bytes);
        if (name->bytes[0] == '#' || strncmp(path, name->bytes, length) != 0) continue;
        if (entry->value.tag == TL_TAG_OBJECT) {
            if (path[length] == '.' && find_below(entry->value.object, path + length + 1, found))
                return true;
        } else if (path[length] == '\0') {
            *found = (attribute){owner, entry};
            return true;
        }
    }
    return false;
}

static bool find_attribute(const tl_instance *instance, const char *path, attribute *found) {
    if (find_below(tl_instance_state(instance).object, path, found)) return true;
    PyErr_Format(PyExc_KeyError,
                 "'%s' is not an attribute that the program writes; the others are constants",
                 path);
    return false;
}

static const tl_type *attribute_type(const tl_program *program, const attribute *which) {
    const tl_type *type = tl_field_type(program->module, which->owner, which->field->key.string);
    return type ? type : tl_simple_type(TL_TYPE_ANY);
}

static PyObject *get_attribute(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&s", tl_instance_from_python, &instance, &path) ||
        !tl_lock_state(instance))
        return NULL;
    PyObject *object = NULL;
    attribute which;
    if (find_attribute(instance, path, &which)) {
        tl_loans none;
        tl_loans_start(&none);
        tl_value value = which.field->value;
        none.any_torch = tl_is_tensor(value) && value.tensor->layout.dtype == TL_BFLOAT16;
        object =
            tl_value_to_python(value, attribute_type(tl_instance_program(instance), &which), &none);
    }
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
    if (!find_attribute(instance, path, &which)) return false;
    if (which.owner->counted.frozen) {
        PyErr_Format(tl_unsupported_error, "'%s' is a field of one of the program's constants",
                     path);
        return false;
    }
    const tl_program *program = tl_instance_program(instance);
    tl_loans loans;
    tl_loans_start(&loans);
    tl_value value = tl_none();
    bool converted = tl_value_from_python(program->module, &loans, object,
                                          attribute_type(program, &which), path, &value);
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
    {"get_attribute", get_attribute, METH_VARARGS, NULL},
    {"set_attribute", set_attribute, METH_VARARGS, NULL},
    {0},
};
