#include "binding/bridge.h"

#include "ops/language/unsupported.h"

PyObject *tl_unsupported_error;
static PyObject *base_error, *execution_error, *format_error, *time_limit_error, *interop;

bool tl_bridge_initialize(void) {
    PyObject *errors = PyImport_ImportModule("tvmlite._errors");
    if (!errors) return false;
    bool found = (base_error = PyObject_GetAttrString(errors, "Error")) &&
                 (execution_error = PyObject_GetAttrString(errors, "ExecutionError")) &&
                 (format_error = PyObject_GetAttrString(errors, "FormatError")) &&
                 (time_limit_error = PyObject_GetAttrString(errors, "TimeLimitError")) &&
                 (tl_unsupported_error = PyObject_GetAttrString(errors, "UnsupportedError"));
    Py_DECREF(errors);
    return found && (interop = PyImport_ImportModule("tvmlite._interop"));
}

static PyObject *exception_class(tl_status status) {
    switch (status) {
    case TL_ERR_RUNTIME: return execution_error;
    case TL_ERR_UNSUPPORTED: return tl_unsupported_error;
    case TL_ERR_ARGUMENT: return PyExc_TypeError;
    case TL_ERR_FORMAT: return format_error;
    case TL_ERR_IO: return PyExc_OSError;
    case TL_ERR_MEMORY: return PyExc_MemoryError;
    case TL_ERR_INTERRUPTED: return time_limit_error; /* any other cause has raised its own */
    default: return base_error;
    }
}

/* Takes `text`. Gives UnsupportedError's arguments, with the operator if a call has reached one. */
static PyObject *name_operator(PyObject *text, const char *message) {
    size_t lead = strlen(TL_REACHED_BEFORE_LABEL);
    const char *end = strncmp(message, TL_REACHED_BEFORE_LABEL, lead) == 0
                          ? strstr(message + lead, TL_REACHED_AFTER_LABEL)
                          : NULL;
    if (!end) return text;
    return Py_BuildValue(
        "(N[N])", text,
        PyUnicode_DecodeUTF8(message + lead, end - message - (ptrdiff_t)lead, "replace"));
}

bool tl_set_exception(tl_status status, const char *message) {
    if (PyErr_Occurred()) return false;
    PyObject *text = tl_str_or_none(message);
    if (text && status == TL_ERR_UNSUPPORTED) text = name_operator(text, message);
    if (text) PyErr_SetObject(exception_class(status), text);
    Py_XDECREF(text);
    return false;
}

PyObject *tl_str_or_none(const char *text) {
    if (!text) Py_RETURN_NONE;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *tl_str_from_text(tl_text *text) {
    PyObject *string = text->failed ? PyErr_NoMemory() : tl_str_or_none(tl_text_string(text));
    tl_text_release(text);
    return string;
}

PyObject *tl_call_interop(const char *function, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values);
    va_end(values);
    if (!args) return NULL;
    PyObject *callable = PyObject_GetAttrString(interop, function);
    PyObject *result = callable ? PyObject_Call(callable, args, NULL) : NULL;
    Py_XDECREF(callable);
    Py_DECREF(args);
    return result;
}

PyObject *tl_call_quantized(const char *function, PyObject *argument) {
    PyObject *module = PyImport_ImportModule("tvmlite._quantized");
    PyObject *result = module ? PyObject_CallMethod(module, function, "(O)", argument) : NULL;
    Py_XDECREF(module);
    return result;
}

bool tl_append_new(PyObject *list, PyObject *item) {
    bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}
