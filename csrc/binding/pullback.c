#include "binding/pullback.h"

#include "binding/arguments.h"
#include "binding/control.h"
#include "binding/results.h"

typedef struct pullback_object {
    PyObject_HEAD
    tl_pullback *pullback;
    const tl_module *module; /* the pullback keeps it alive */
    bool gives_torch;
} pullback_object;

PyObject *tl_pullback_to_python(tl_pullback *pullback, const tl_instance *instance,
                                bool gives_torch) {
    pullback_object *self = PyObject_New(pullback_object, &tl_pullback_type);
    if (!self) {
        tl_pullback_free(pullback);
        return NULL;
    }
    self->pullback = pullback;
    self->module = tl_instance_program(instance)->module;
    self->gives_torch = gives_torch;
    return (PyObject *)self;
}

static void pullback_free(PyObject *self) {
    tl_pullback_free(((pullback_object *)self)->pullback);
    PyObject_Free(self);
}

static PyObject *pull(const pullback_object *self, tl_value cotangent, tl_loans *loans) {
    tl_error err;
    tl_value gradients = tl_none();
    tl_watch watch;
    if (!tl_begin_python_watch(&watch)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tl_status status = tl_pullback_call(self->pullback, cotangent, NULL, &gradients, &err);
    status = tl_end_watch(&watch, status, &err);
    PyEval_RestoreThread(thread);
    loans->any_torch |= self->gives_torch;
    PyObject *result =
        tl_succeeded(status, &err) ? tl_value_to_python(gradients, NULL, loans) : NULL;
    tl_release(gradients);
    return result;
}

static PyObject *pullback_call(PyObject *object, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    const pullback_object *self = (pullback_object *)object;
    PyObject *given, *result = NULL;
    if (!PyArg_ParseTuple(args, "O", &given)) return NULL;
    tl_loans loans;
    tl_loans_start(&loans);
    tl_value cotangent = tl_none();
    if (tl_value_from_python(self->module, &loans, given, tl_simple_type(TL_TYPE_ANY), "cotangent",
                             &cotangent))
        result = pull(self, cotangent, &loans);
    tl_release(cotangent);
    tl_loans_release(&loans);
    return result;
}

PyTypeObject tl_pullback_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tvmlite._core.Pullback",
    .tp_basicsize = sizeof(pullback_object),
    .tp_dealloc = pullback_free,
    .tp_call = pullback_call,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};
