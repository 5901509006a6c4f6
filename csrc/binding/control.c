#include "binding/control.h"

#include "base/os/clock.h"
#include "base/os/sync.h"

/* Python runs handlers on its main thread only, so no other needs to compete for the GIL. Until the
 * interpreter has run our pending call, which it does on that thread, all of them ask. */
static tl_thread main_thread;
static bool knows_main_thread; /* atomic */

static void become_main_thread(void) {
    main_thread = tl_this_thread();
    __atomic_store_n(&knows_main_thread, true, __ATOMIC_RELEASE);
}

static int note_main_thread(void *Py_UNUSED(data)) {
    become_main_thread();
    return 0;
}

static bool handler_has_raised(void *Py_UNUSED(data)) {
    if (__atomic_load_n(&knows_main_thread, __ATOMIC_ACQUIRE) && !tl_is_this_thread(main_thread))
        return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return has_raised;
}

static PyObject *deadline_variable;
static bool any_time_limit; /* spares a process that has none the look-up; atomic */

/* 0 for none, and -1 on failure. */
static int64_t current_deadline(void) {
    PyObject *deadline = NULL;
    if (__atomic_load_n(&any_time_limit, __ATOMIC_RELAXED) &&
        PyContextVar_Get(deadline_variable, NULL, &deadline) < 0)
        return -1;
    int64_t deadline_ns = deadline ? PyLong_AsLongLong(deadline) : 0;
    Py_XDECREF(deadline);
    return deadline_ns;
}

/* Gives the token that resets the variable. An outer limit that ends sooner still holds. */
static PyObject *start_time_limit(PyObject *Py_UNUSED(self), PyObject *args) {
    const double century = 3e9;
    double seconds;
    if (!PyArg_ParseTuple(args, "d:time_limit", &seconds)) return NULL;
    if (!(seconds >= 0))
        return PyErr_Format(PyExc_ValueError, "a time limit must be 0 seconds or more, not %R",
                            PyTuple_GET_ITEM(args, 0));
    int64_t outer = current_deadline();
    int64_t own = tl_now_ns() + (int64_t)(TL_MIN(seconds, century) * TL_NS_PER_SECOND);
    PyObject *deadline = outer < 0 ? NULL : PyLong_FromLongLong(outer ? TL_MIN(outer, own) : own);
    PyObject *token = deadline ? PyContextVar_Set(deadline_variable, deadline) : NULL;
    Py_XDECREF(deadline);
    __atomic_store_n(&any_time_limit, true, __ATOMIC_RELAXED);
    return token;
}

bool tl_begin_python_watch(tl_watch *watch) {
    *watch = (tl_watch){.deadline_ns = current_deadline(), .should_stop = handler_has_raised};
    if (TL_UNLIKELY(watch->deadline_ns && tl_now_ns() >= watch->deadline_ns))
        return tl_set_exception(TL_ERR_INTERRUPTED, "the time limit had passed before the call");
    tl_begin_watch(watch);
    return true;
}

bool tl_control_initialize(PyObject *module) {
    static PyMethodDef functions[] = {{"start_time_limit", start_time_limit, METH_VARARGS, NULL},
                                      {0}};
    (void)Py_AddPendingCall(note_main_thread, NULL);
    tl_on_fork(NULL, NULL, become_main_thread);
    deadline_variable = PyContextVar_New("tvmlite.deadline", NULL);
    return deadline_variable && PyModule_AddObjectRef(module, "deadline", deadline_variable) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
