/* Saving to and loading from what Python has opened. */
#include "binding/instance.h"

#include "format/file.h"

static bool write_through(void *write, const void *bytes, size_t length) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(write, "y#", bytes, (Py_ssize_t)length);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return result != NULL;
}

static PyObject *save(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    PyObject *write;
    if (!PyArg_ParseTuple(args, "O&O", tl_instance_from_python, &instance, &write) ||
        !tl_lock_state(instance))
        return NULL;
    tl_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tl_status status = tl_save(instance, &(tl_file_sink){write_through, write}, &err);
    tl_instance_unlock(instance);
    PyEval_RestoreThread(thread);
    return tl_succeeded(status, &err) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *load(const tl_file_source *source) {
    tl_error err;
    tl_instance *instance = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tl_status status = tl_load(source, &instance, &err);
    PyEval_RestoreThread(thread);
    return tl_succeeded(status, &err) ? tl_instance_to_python(instance) : NULL;
}

static PyObject *load_bytes(PyObject *Py_UNUSED(self), PyObject *bytes) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0) return NULL;
    return load(&(tl_file_source){.bytes = (const uint8_t *)data, .size = size});
}

static PyObject *load_descriptor(PyObject *Py_UNUSED(self), PyObject *args) {
    int descriptor;
    long long size;
    if (!PyArg_ParseTuple(args, "iL", &descriptor, &size)) return NULL;
    return load(&(tl_file_source){.descriptor = descriptor, .size = TL_MAX(size, 0)});
}

PyMethodDef tl_file_functions[] = {
    {"save", save, METH_VARARGS, NULL},
    {"load_bytes", load_bytes, METH_O, NULL},
    {"load_descriptor", load_descriptor, METH_VARARGS, NULL},
    {0},
};
