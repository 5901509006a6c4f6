/* Python objects as TorchScript values. */
#ifndef TL_BINDING_ARGUMENTS_H
#define TL_BINDING_ARGUMENTS_H

#include "binding/loans.h"

#include "ir/module.h"

/* The arguments of a vectorcall. */
typedef struct tl_python_call {
    PyObject *const *args;
    Py_ssize_t positional_count;
    PyObject *keywords; /* a tuple of names for the values after the positional ones, or NULL */
} tl_python_call;

/* Converts `object` to `type`, or raises TypeError; `name` is for messages. The caller owns `*out`,
 * which starts as None, also after a failure. */
bool tl_value_from_python(const tl_module *module, tl_loans *loans, PyObject *object,
                          const tl_type *type, const char *name, tl_value *out);

/* One value for each argument of the method, on the same terms. */
bool tl_bind_arguments(const tl_module *module, const tl_method *method, const tl_python_call *call,
                       tl_loans *loans, tl_value *values);

#endif
