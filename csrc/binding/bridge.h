/* What all of the binding shares: exceptions, text, and the helpers that are written in Python.
 *
 * In this folder a function that returns false or NULL has set a Python exception, and needs the
 * GIL unless it says otherwise. */
#ifndef TL_BINDING_BRIDGE_H
#define TL_BINDING_BRIDGE_H

#include "binding/python_api.h"

#include "base/text.h"

extern PyObject *tl_unsupported_error;

bool tl_bridge_initialize(void);

/* Raises the exception that stands for `status`, unless one is set already. Returns false. */
bool tl_set_exception(tl_status status, const char *message);
static inline bool tl_succeeded(tl_status status, const tl_error *err) {
    return TL_LIKELY(status == TL_OK) || tl_set_exception(status, err->message);
}

/* Bytes that are not UTF-8 are replaced. NULL gives None. */
PyObject *tl_str_or_none(const char *text);
/* Releases `text`. */
PyObject *tl_str_from_text(tl_text *text);

/* Calls a function of tvmlite._interop. `format` is Py_BuildValue's, for a tuple. */
PyObject *tl_call_interop(const char *function, const char *format, ...);
/* The same for tvmlite._quantized, with one borrowed argument. */
PyObject *tl_call_quantized(const char *function, PyObject *argument);

/* Appends `item`, which it takes and which may be NULL, to a list. */
bool tl_append_new(PyObject *list, PyObject *item);

#endif
