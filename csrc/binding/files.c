/* Saving to and loading from what Python has opened. */
#include "binding/description.h"
#include "binding/options.h"

#include "format/file.h"
#include "format/open.h"
#include "frontend/export/export.h"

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

static tl_status open_model(void *source, const tl_build_options *options, tl_instance **out,
                            tl_error *err) {
    PyThreadState *thread = PyEval_SaveThread();
    tl_status status = tl_open_model(source, options, out, err);
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *load_bytes(PyObject *Py_UNUSED(self), PyObject *args) {
    const uint8_t *bytes;
    Py_ssize_t size;
    PyObject *options;
    if (!PyArg_ParseTuple(args, "y#O", &bytes, &size, &options)) return NULL;
    return tl_build_with_options(open_model, &(tl_file_source){bytes, .size = size}, options);
}

static PyObject *load_descriptor(PyObject *Py_UNUSED(self), PyObject *args) {
    int descriptor;
    long long start, size;
    PyObject *options;
    if (!PyArg_ParseTuple(args, "iLLO", &descriptor, &start, &size, &options)) return NULL;
    tl_file_source source = {.descriptor = descriptor, .size = TL_MAX(size, 0), .start = start};
    return tl_build_with_options(open_model, &source, options);
}

static tl_status build_transcript(void *transcript, const tl_build_options *options,
                                  tl_instance **out, tl_error *err) {
    tl_value copy = tl_none();
    tl_script *script = NULL;
    tl_module *module = NULL;
    tl_status status = tl_copy_plain_tree(transcript, &copy, err);
    PyThreadState *thread = PyEval_SaveThread();
    if (status == TL_OK) status = tl_read_exported_transcript(copy.list, &script, err);
    tl_release(copy);
    if (status == TL_OK) status = tl_link(script, &options->link, &module, err);
    if (status == TL_OK) status = tl_build_module(module, options, out, err);
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *load_transcript(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *transcript, *options;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &transcript, &options)) return NULL;
    return tl_build_with_options(build_transcript, transcript, options);
}

static PyObject *extra_files(PyObject *Py_UNUSED(self), PyObject *object) {
    tl_instance *instance;
    if (!tl_instance_from_python(object, (void *)&instance)) return NULL;
    tl_value stored = tl_instance_program(instance)->module->extra_files;
    PyObject *files = PyList_New(0);
    const tl_dict_entry *file;
    for (int64_t at = 0; files && !tl_is_none(stored) && (file = tl_dict_next(stored.dict, &at));) {
        const tl_string *name = file->key.string, *content = file->value.string;
        if (!tl_append_new(files, Py_BuildValue("(y#y#)", name->bytes, (Py_ssize_t)name->length,
                                                content->bytes, (Py_ssize_t)content->length)))
            Py_CLEAR(files);
    }
    return files;
}

PyMethodDef tl_file_functions[] = {
    {"save", save, METH_VARARGS, NULL},
    {"load_bytes", load_bytes, METH_VARARGS, NULL},
    {"load_descriptor", load_descriptor, METH_VARARGS, NULL},
    {"load_transcript", load_transcript, METH_VARARGS, NULL},
    {"extra_files", extra_files, METH_O, NULL},
    {0},
};
