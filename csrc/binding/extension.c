/* The module tvmlite._core, and its functions that concern the whole process. */
#define TL_DEFINES_NUMPY_API
#include "binding/caller.h"
#include "binding/control.h"
#include "binding/foreign.h"
#include "binding/kept.h"
#include "binding/pullback.h"

#include "base/alloc.h"
#include "base/cpu.h"
#include "base/threads.h"
#include "include/tvmlite.h"
#include "kernels/openblas.h"
#include "ops/random/generator.h"
#include "regions/loop/loop.h"

static PyObject *operators(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    size_t count;
    const tl_operator *all = tl_all_operators(&count);
    PyObject *rows = PyList_New(0);
    for (size_t i = 0; rows && i < count; i++)
        if (!tl_append_new(rows, Py_BuildValue("(ssI)", all[i].row->schema, all[i].family,
                                               (unsigned)all[i].row->flags)))
            Py_CLEAR(rows);
    return rows;
}

static PyObject *resolves(PyObject *Py_UNUSED(self), PyObject *schema) {
    const char *text = PyUnicode_AsUTF8(schema);
    if (!text) return NULL;
    tl_error err;
    tl_callee callee;
    tl_status status = tl_resolve_schema(text, &callee, &err);
    if (status == TL_ERR_UNSUPPORTED) Py_RETURN_FALSE;
    return tl_succeeded(status, &err) ? Py_NewRef(Py_True) : NULL;
}

static PyObject *passes(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    PyObject *names = PyList_New(0);
    for (int i = 0; names && tl_pass_name(i); i++)
        if (!tl_append_new(names, PyUnicode_FromString(tl_pass_name(i)))) Py_CLEAR(names);
    return names;
}

static PyObject *active_isa(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    return PyUnicode_FromString(tl_isa_name(tl_active_isa));
}

static PyObject *runnable_isas(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    PyObject *names = PyList_New(0);
    for (int isa = 0; names && isa < TL_ISA_COUNT; isa++)
        if (tl_isa_runs_here((tl_isa)isa) &&
            !tl_append_new(names, PyUnicode_FromString(tl_isa_name((tl_isa)isa))))
            Py_CLEAR(names);
    return names;
}

static PyObject *thread_count(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    return PyLong_FromLong(tl_thread_count());
}

static PyObject *set_thread_count(PyObject *Py_UNUSED(self), PyObject *args) {
    int count;
    if (!PyArg_ParseTuple(args, "i:set_num_threads", &count)) return NULL;
    if (count < 1 || count > TL_MAX_THREADS)
        return PyErr_Format(PyExc_ValueError, "the number of threads must be from 1 to %d, not %d",
                            TL_MAX_THREADS, count);
    tl_set_thread_count(count);
    Py_RETURN_NONE;
}

static PyObject *manual_seed(PyObject *Py_UNUSED(self), PyObject *seed) {
    uint64_t bits = PyLong_AsUnsignedLongLongMask(seed);
    if (PyErr_Occurred()) return NULL;
    tl_manual_seed(bits);
    Py_RETURN_NONE;
}

static PyObject *set_blas_library(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *path;
    int is_private;
    if (!PyArg_ParseTuple(args, "O&p", PyUnicode_FSConverter, &path, &is_private)) return NULL;
    tl_blas_set_library(PyBytes_AS_STRING(path), is_private);
    Py_DECREF(path);
    Py_RETURN_NONE;
}

static PyObject *load_blas(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    tl_error err;
    return tl_succeeded(tl_blas_load(&err), &err) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *allocation_count(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    return PyLong_FromLongLong(tl_allocation_count());
}

static PyObject *live_allocation_count(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    tl_pool_trim();
    return PyLong_FromLongLong(tl_live_allocation_count());
}

static PyObject *fail_allocation_after(PyObject *Py_UNUSED(self), PyObject *count) {
    int64_t successes = PyLong_AsLongLong(count);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(tl_fail_allocation_after(successes));
}

static PyObject *set_warm_up_trips(PyObject *Py_UNUSED(self), PyObject *count) {
    int previous = tl_warm_up_trips;
    return PyArg_Parse(count, "i", &tl_warm_up_trips) ? PyLong_FromLong(previous) : NULL;
}

static PyMethodDef functions[] = {
    {"operators", operators, METH_NOARGS, NULL},
    {"resolves", resolves, METH_O, NULL},
    {"passes", passes, METH_NOARGS, NULL},
    {"active_isa", active_isa, METH_NOARGS, NULL},
    {"runnable_isas", runnable_isas, METH_NOARGS, NULL},
    {"thread_count", thread_count, METH_NOARGS, NULL},
    {"set_thread_count", set_thread_count, METH_VARARGS, NULL},
    {"manual_seed", manual_seed, METH_O, NULL},
    {"set_blas_library", set_blas_library, METH_VARARGS, NULL},
    {"load_blas", load_blas, METH_NOARGS, NULL},
    {"allocation_count", allocation_count, METH_NOARGS, NULL},
    {"live_allocation_count", live_allocation_count, METH_NOARGS, NULL},
    {"fail_allocation_after", fail_allocation_after, METH_O, NULL},
    {"set_warm_up_trips", set_warm_up_trips, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tvmlite._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    import_array();
    tl_error err;
    if (tl_initialize(&err) != TL_OK) return PyErr_Format(PyExc_ImportError, "%s", err.message);
    if (!tl_bridge_initialize() || !tl_foreign_initialize()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    PyMethodDef *const lists[] = {
        tl_instance_functions, tl_attribute_functions, tl_listing_functions, tl_file_functions,
        tl_caller_functions,   tl_inventory_functions, tl_kept_functions};
    for (size_t i = 0; module && i < TL_COUNT_OF(lists); i++)
        if (PyModule_AddFunctions(module, lists[i]) < 0) Py_CLEAR(module);
    if (module &&
        (!tl_control_initialize(module) || PyModule_AddType(module, &tl_caller_type) < 0 ||
         PyModule_AddType(module, &tl_instance_type) < 0 ||
         PyModule_AddType(module, &tl_pullback_type) < 0 ||
         PyModule_AddStringConstant(module, "VERSION", TVMLITE_VERSION) < 0 ||
         PyModule_AddStringConstant(module, "COMPILER", __VERSION__) < 0))
        Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    /* So whatever the binding shares between calls is atomic, frozen or under the state's lock. */
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0) Py_CLEAR(module);
#endif
    return module;
}
