/* TorchScript values as Python objects. */
#ifndef TL_BINDING_RESULTS_H
#define TL_BINDING_RESULTS_H

#include "binding/loans.h"

#include "values/type.h"

/* Tensors become views, but constants are copied. They are torch tensors if any of the loans is.
 * `type` gives NamedTuples their names, and may be NULL; so may `loans`. */
PyObject *tl_value_to_python(tl_value value, const tl_type *type, const tl_loans *loans);
/* The same for what a call returns. As in PyTorch, a str that is not UTF-8 is an error. */
PyObject *tl_result_to_python(tl_value value, const tl_type *type, const tl_loans *loans);

#endif
