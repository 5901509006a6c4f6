#include "binding/caller.h"

#include "binding/arguments.h"
#include "binding/control.h"
#include "binding/kept.h"
#include "binding/listing.h"
#include "binding/profile.h"
#include "binding/pullback.h"
#include "binding/results.h"

#include "base/alloc.h"

typedef struct caller {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *instance_object;
    tl_instance *instance;
    PyObject *overloads; /* a tuple of indices of methods */
    int first;           /* the first of them, or -1 */
} caller;

/* The host's functions run on the calling thread, which takes the GIL for as long as they last. */

static bool host_write(const char *writer, const char *text, size_t length) {
    tl_watch shield = {0};
    tl_error unused;
    tl_begin_watch(&shield);
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result =
        tl_call_interop(writer, "(N)", PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace"));
    Py_XDECREF(result);
    PyGILState_Release(state);
    (void)tl_end_watch(&shield, TL_OK, &unused);
    return result != NULL;
}

static bool host_print(void *Py_UNUSED(data), const char *text, size_t length) {
    return host_write("print_text", text, length);
}

static bool host_warn(void *Py_UNUSED(data), const char *text, size_t length) {
    return host_write("warn", text, length);
}

static const tl_host host = {.print = host_print, .warn = host_warn};

/* Writes made before a failure stay made, whatever exception is on its way. */
static void finish_writes_after_failure(tl_loans *loans) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (tl_loans_finish_writes(loans)) {
        PyErr_Restore(type, value, traceback);
        return;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

/* What a call gives besides its result. Each may be NULL. */
typedef struct extras {
    const tl_profiler *profiler;
    PyObject **pullback;
} extras;

static PyObject *run(tl_instance *instance, int index, const tl_type *result_type,
                     const tl_value *args, tl_loans *loans, extras wanted) {
    tl_pullback *pullback = NULL;
    tl_error err;
    tl_value result = tl_none();
    tl_watch watch;
    if (!tl_begin_python_watch(&watch)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tl_status status =
        TL_UNLIKELY(wanted.pullback)
            ? tl_instance_vjp(instance, index, args, &host, &result, &pullback, &err)
            : tl_instance_call(instance, index, args, &host, wanted.profiler, &result, &err);
    /* An operator that cannot be stopped may have run past the limit. */
    if (TL_UNLIKELY(watch.deadline_ns) && status == TL_OK) status = tl_poll(&err);
    status = tl_end_watch(&watch, status, &err);
    PyEval_RestoreThread(thread);
    if (TL_UNLIKELY(status != TL_OK)) {
        tl_release(result);
        tl_pullback_free(pullback);
        if (status == TL_ERR_RUNTIME) tl_loans_advise(loans, &err);
        tl_set_exception(status, err.message);
        finish_writes_after_failure(loans);
        return NULL;
    }
    PyObject *object =
        tl_loans_finish_writes(loans) ? tl_result_to_python(result, result_type, loans) : NULL;
    tl_release(result);
    if (TL_LIKELY(!pullback)) return object;
    if (object) *wanted.pullback = tl_pullback_to_python(pullback, instance, loans->any_torch);
    else tl_pullback_free(pullback);
    if (!*wanted.pullback) Py_CLEAR(object);
    return object;
}

/* `*fits` tells whether the arguments were accepted. */
static PyObject *call_method(tl_instance *instance, int index, const tl_python_call *call,
                             extras wanted, bool *fits) {
    const tl_program *program = tl_instance_program(instance);
    const tl_compiled_method *compiled = &program->methods[index];
    const tl_method *method = compiled->method;
    tl_value few[16];
    size_t count = (size_t)method->argument_count;
    tl_value *args = count <= TL_COUNT_OF(few) ? few : PyMem_Calloc(count, sizeof *args);
    if (!args) return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) args[i] = tl_none();
    tl_loans loans;
    tl_loans_start(&loans);
    loans.takes_gradients = compiled->uses_autograd || wanted.pullback;

    PyObject *result = NULL;
    bool locked = false;
    *fits = tl_bind_arguments(program->module, method, call, &loans, args);
    if (TL_UNLIKELY(*fits && !compiled->code)) tl_raise_unsupported(compiled);
    else if (*fits &&
             ((!compiled->uses_state && !wanted.pullback) || (locked = tl_lock_state(instance))))
        result = run(instance, index, method->result_type, args, &loans, wanted);

    for (size_t i = 0; i < count; i++) tl_release(args[i]);
    tl_loans_release(&loans);
    if (locked && loans.any_unwatched) tl_expect_unreported_moves(instance);
    if (locked) tl_instance_unlock(instance);
    if (args != few) PyMem_Free(args);
    return result;
}

static PyObject *call_overloads(const caller *self, const tl_python_call *call, extras wanted) {
    if (TL_UNLIKELY(self->first < 0))
        return PyErr_Format(PyExc_TypeError,
                            "this module has no forward method: call one of its .methods");
    int index = self->first;
    for (Py_ssize_t next = 1;; next++) {
        bool fits = true;
        PyObject *result = call_method(self->instance, index, call, wanted, &fits);
        if (fits || next == PyTuple_GET_SIZE(self->overloads) ||
            !PyErr_ExceptionMatches(PyExc_TypeError))
            return result;
        PyErr_Clear();
        index = (int)PyLong_AsLong(PyTuple_GET_ITEM(self->overloads, next));
    }
}

static PyObject *caller_call(PyObject *self, PyObject *const *args, size_t flagged_count,
                             PyObject *keywords) {
    tl_python_call call = {args, PyVectorcall_NARGS(flagged_count), keywords};
    return call_overloads((caller *)self, &call, (extras){0});
}

static PyObject *caller_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *instance_object, *overloads;
    tl_instance *instance;
    if (!PyArg_ParseTuple(args, "OO!", &instance_object, &PyTuple_Type, &overloads) ||
        !tl_instance_from_python(instance_object, (void *)&instance))
        return NULL;
    Py_ssize_t first = -1;
    for (Py_ssize_t i = PyTuple_GET_SIZE(overloads); i-- > 0;) {
        first = PyLong_AsSsize_t(PyTuple_GET_ITEM(overloads, i));
        if (!tl_method_at(instance, first)) return NULL;
    }
    caller *self = (caller *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = caller_call;
    self->instance_object = Py_NewRef(instance_object);
    self->instance = instance;
    self->overloads = Py_NewRef(overloads);
    self->first = (int)first;
    return (PyObject *)self;
}

static void caller_free(PyObject *object) {
    caller *self = (caller *)object;
    Py_DECREF(self->overloads);
    Py_DECREF(self->instance_object);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *caller_size(PyObject *self, PyObject *Py_UNUSED(args)) {
    int64_t bytes = tl_instance_size((tl_instance_object *)((caller *)self)->instance_object);
    return bytes < 0 ? NULL : PyLong_FromLongLong(Py_TYPE(self)->tp_basicsize + bytes);
}

static PyMethodDef caller_methods[] = {{"__sizeof__", caller_size, METH_NOARGS, NULL}, {0}};

PyTypeObject tl_caller_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tvmlite._core.Caller",
    .tp_basicsize = sizeof(caller),
    .tp_new = caller_new,
    .tp_dealloc = caller_free,
    .tp_methods = caller_methods,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(caller, vectorcall),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
};

static PyObject *target(PyObject *Py_UNUSED(self), PyObject *args) {
    caller *of;
    if (!PyArg_ParseTuple(args, "O!", &tl_caller_type, &of)) return NULL;
    return PyTuple_Pack(2, of->instance_object, of->overloads);
}

static PyObject *profile(PyObject *Py_UNUSED(self), PyObject *const *args, Py_ssize_t count,
                         PyObject *keywords) {
    if (count < 1 || !PyObject_TypeCheck(args[0], &tl_caller_type))
        return PyErr_Format(PyExc_TypeError, "profile() takes a module or a method first");
    tl_event_log log = {0};
    tl_profiler profiler = {tl_log_event, &log};
    tl_python_call call = {args + 1, count - 1, keywords};
    return tl_finish_event_log(
        &log, call_overloads((caller *)args[0], &call, (extras){.profiler = &profiler}));
}

static PyObject *vjp(PyObject *Py_UNUSED(self), PyObject *const *args, Py_ssize_t count,
                     PyObject *keywords) {
    if (count < 1 || !PyObject_TypeCheck(args[0], &tl_caller_type))
        return PyErr_Format(PyExc_TypeError,
                            "vjp() takes a compiled module or one of its methods first");
    PyObject *pullback = NULL;
    tl_python_call call = {args + 1, count - 1, keywords};
    PyObject *result = call_overloads((caller *)args[0], &call, (extras){.pullback = &pullback});
    return result ? Py_BuildValue("(NN)", result, pullback) : NULL;
}

PyMethodDef tl_caller_functions[] = {
    {"vjp", (PyCFunction)(void (*)(void))vjp, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"target", target, METH_VARARGS, NULL},
    {"profile", (PyCFunction)(void (*)(void))profile, METH_FASTCALL | METH_KEYWORDS, NULL},
    {0},
};
