#include "binding/instance.h"

#include "binding/control.h"
#include "binding/description.h"
#include "binding/kept.h"
#include "binding/options.h"

#include "frontend/text/parse.h"
#include "vm/instance.h"

PyObject *tl_instance_to_python(tl_instance *instance) {
    tl_instance_object *object = (tl_instance_object *)PyType_GenericAlloc(&tl_instance_type, 0);
    if (object) {
        object->instance = instance;
        *tl_instance_wrapper(instance) = object;
    } else {
        tl_instance_free(instance);
    }
    return (PyObject *)object;
}

int tl_instance_from_python(PyObject *object, void *instance) {
    tl_instance_object *checked;
    if (!PyArg_Parse(object, "O!", &tl_instance_type, &checked)) return 0;
    *(tl_instance **)instance = checked->instance;
    return 1;
}

const tl_compiled_method *tl_method_at(const tl_instance *instance, Py_ssize_t index) {
    const tl_program *program = tl_instance_program(instance);
    if (index >= 0 && index < program->method_count) return &program->methods[index];
    PyErr_SetString(PyExc_IndexError, "no such method");
    return NULL;
}

bool tl_lock_state(tl_instance *instance) {
    tl_error err;
    tl_status status = tl_instance_lock(instance, false, &err);
    if (status == TL_DECLINED) {
        tl_watch watch;
        if (!tl_begin_python_watch(&watch)) return false;
        PyThreadState *thread = PyEval_SaveThread();
        status = tl_end_watch(&watch, tl_instance_lock(instance, true, &err), &err);
        PyEval_RestoreThread(thread);
    }
    if (!tl_succeeded(status, &err)) return false;
    if (tl_follow_moved_memory(instance)) return true;
    tl_instance_unlock(instance);
    return false;
}

/* `model` is a description, or the text of the IR. */
static tl_status compile_description(void *model, const tl_build_options *options,
                                     tl_instance **out, tl_error *err) {
    tl_script *script = NULL;
    tl_module *module = NULL;
    TL_TRY(PyBytes_Check(model) ? tl_parse_ir(PyBytes_AS_STRING(model), &script, err)
                                : tl_script_from_description(model, &script, err));
    PyThreadState *thread = PyEval_SaveThread();
    tl_status status = tl_link(script, &options->link, &module, err);
    if (status == TL_OK) status = tl_build_module(module, options, out, err);
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *compile(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *description, *options;
    if (!PyArg_ParseTuple(args, "OO", &description, &options)) return NULL;
    return tl_build_with_options(compile_description, description, options);
}

static PyObject *warning(PyObject *Py_UNUSED(self), PyObject *object) {
    tl_instance *instance;
    if (!tl_instance_from_python(object, (void *)&instance)) return NULL;
    return tl_str_or_none(tl_instance_program(instance)->module->warning);
}

static PyObject *copy(PyObject *Py_UNUSED(self), PyObject *object) {
    tl_instance *instance, *twin = NULL;
    if (!tl_instance_from_python(object, (void *)&instance) || !tl_lock_state(instance))
        return NULL;
    tl_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tl_status status = tl_instance_copy(instance, &twin, &err);
    tl_instance_unlock(instance);
    PyEval_RestoreThread(thread);
    return tl_succeeded(status, &err) ? tl_instance_to_python(twin) : NULL;
}

static PyObject *deep_copy(PyObject *object, PyObject *Py_UNUSED(memo)) {
    return copy(NULL, object);
}

static void free_instance(PyObject *object) {
    tl_instance_free(((tl_instance_object *)object)->instance);
    PyObject_Free(object);
}

static PyMethodDef instance_methods[] = {{"__deepcopy__", deep_copy, METH_O, NULL}, {0}};

PyTypeObject tl_instance_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tvmlite._core.Instance",
    .tp_basicsize = sizeof(tl_instance_object),
    .tp_dealloc = free_instance,
    .tp_methods = instance_methods,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

PyMethodDef tl_instance_functions[] = {
    {"compile", compile, METH_VARARGS, NULL},
    {"traced_place", tl_traced_place, METH_O, NULL},
    {"warning", warning, METH_O, NULL},
    {"copy", copy, METH_O, NULL},
    {0},
};
