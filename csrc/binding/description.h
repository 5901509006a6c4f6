/* From the plain description of a model, as Python objects, to a script. */
#ifndef TL_BINDING_DESCRIPTION_H
#define TL_BINDING_DESCRIPTION_H

#include "binding/python_api.h"

#include "ir/script.h"

/* Converts what tvmlite._torch.describe returns; the caller owns `*out`, which shares no memory
 * with the description. Call it with the GIL held, after tl_initialize. It leaves no Python
 * exception set. */
tl_status tl_script_from_description(PyObject *description, tl_script **out, tl_error *err);

/* _core.traced_place. */
PyObject *tl_traced_place(PyObject *self, PyObject *source_range);

/* Copies nested tuples of numbers, strings and buffers, which become tensors of bytes. `*out`
 * starts as None, and is the caller's to release even after a failure. */
tl_status tl_copy_plain_tree(PyObject *tree, tl_value *out, tl_error *err);

#endif
