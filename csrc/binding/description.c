#include "binding/description.h"

#include "binding/snapshot.h"
#include "frontend/description/convert.h"
#include "frontend/sources.h"

/* Turns the pending Python exception into a status. */
static tl_status python_failure(PyObject *object, tl_error *err) {
    bool no_memory = PyErr_ExceptionMatches(PyExc_MemoryError);
    PyErr_Clear();
    if (no_memory) return tl_fail_memory(err);
    return tl_fail(err, TL_ERR_FORMAT, "the model's description holds a bad %s",
                   Py_TYPE(object)->tp_name);
}

/* The tree keeps the memory alive. */
static tl_status add_buffer(PyObject *object, tl_snapshot *snapshot, tl_value *out, tl_error *err) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) < 0) return python_failure(object, err);
    tl_status status = tl_add_to_snapshot(snapshot, view.buf, (size_t)view.len, out, err);
    PyBuffer_Release(&view);
    return status;
}

static tl_status copy_tree(PyObject *object, int depth, tl_snapshot *snapshot, tl_value *out,
                           tl_error *err) {
    if (PyBool_Check(object)) {
        *out = tl_bool(object == Py_True);
    } else if (PyLong_Check(object)) {
        *out = tl_int(PyLong_AsLongLong(object));
        if (out->i == -1 && PyErr_Occurred()) return python_failure(object, err);
    } else if (PyTuple_Check(object) || PyList_Check(object)) {
        if (depth > TL_MAX_NESTING)
            return tl_fail(err, TL_ERR_FORMAT, "the model's description nests too deeply");
        TL_TRY(tl_tuple_new(PySequence_Fast_GET_SIZE(object), out, err));
        for (int64_t i = 0; i < out->list->count; i++)
            TL_TRY(copy_tree(PySequence_Fast_GET_ITEM(object, i), depth + 1, snapshot,
                             &out->list->items[i], err));
    } else if (PyUnicode_Check(object)) {
        Py_ssize_t length;
        const char *bytes = PyUnicode_AsUTF8AndSize(object, &length);
        return bytes ? tl_string_new(bytes, length, out, err) : python_failure(object, err);
    } else if (PyFloat_Check(object)) {
        *out = tl_float(PyFloat_AS_DOUBLE(object));
    } else if (PyComplex_Check(object)) {
        return tl_complex_new(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object), out,
                              err);
    } else if (object != Py_None) {
        return add_buffer(object, snapshot, out, err);
    }
    return TL_OK;
}

tl_status tl_copy_plain_tree(PyObject *tree, tl_value *out, tl_error *err) {
    tl_snapshot snapshot = {0};
    tl_status status = copy_tree(tree, 0, &snapshot, out, err);
    if (status == TL_OK) status = tl_take_snapshot(&snapshot, err);
    tl_snapshot_release(&snapshot);
    return status;
}

tl_status tl_script_from_description(PyObject *description, tl_script **out, tl_error *err) {
    tl_value tree = tl_none();
    tl_status status = tl_copy_plain_tree(description, &tree, err);
    if (status == TL_OK) status = tl_convert_description(tree, out, err);
    tl_release(tree);
    return status;
}

PyObject *tl_traced_place(PyObject *Py_UNUSED(self), PyObject *source_range) {
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(source_range, &length);
    if (!text) return NULL;
    if (!tl_is_trace_stack(text, (size_t)length)) Py_RETURN_NONE;
    tl_arena arena = {0};
    tl_source source = {0};
    PyObject *place = tl_read_trace_stack(&arena, text, (size_t)length, &source)
                          ? Py_BuildValue("(si)", source.file, source.line)
                          : PyErr_NoMemory();
    tl_arena_release(&arena);
    return place;
}
