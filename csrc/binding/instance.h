/* A compiled instance as a Python object: a capsule that owns it. */
#ifndef TL_BINDING_INSTANCE_H
#define TL_BINDING_INSTANCE_H

#include "binding/bridge.h"

#include "vm/program.h"

/* Takes `instance`, also when it fails. */
PyObject *tl_instance_to_python(tl_instance *instance);
/* A converter for "O&", into a `tl_instance *`. */
int tl_instance_from_python(PyObject *object, void *instance);
/* Raises IndexError if there is no such method. */
const tl_compiled_method *tl_method_at(const tl_instance *instance, Py_ssize_t index);

/* Takes the state's lock. Waits without the GIL, and lets Ctrl-C end the wait. */
bool tl_lock_state(tl_instance *instance);

/* Functions of the extension, each list ending with an empty entry. */
extern PyMethodDef tl_instance_functions[], tl_attribute_functions[], tl_listing_functions[],
    tl_file_functions[], tl_inventory_functions[];

#endif
