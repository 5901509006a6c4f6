/* From the plain description of a model, as Python objects, to a module in IR form. */
#ifndef TL_BINDING_DESCRIPTION_H
#define TL_BINDING_DESCRIPTION_H

#include <Python.h>

#include "ir/module.h"

/* Converts what tvmlite._torch.describe returns; the caller owns `*out`, which shares no memory
 * with the description. Call it with the GIL held, after tl_initialize. It leaves no Python
 * exception set. */
tl_status tl_module_from_description(PyObject *description, tl_module **out, tl_error *err);

#endif
