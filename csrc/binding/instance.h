/* A compiled instance as a Python object. */
#ifndef TL_BINDING_INSTANCE_H
#define TL_BINDING_INSTANCE_H

#include "binding/bridge.h"

#include "vm/program.h"

typedef struct tl_instance_object {
    PyObject_HEAD
    tl_instance *instance;  /* owned */
    int64_t state_bytes;    /* when they were last counted; atomic */
    int64_t moves_followed; /* see kept.c */
} tl_instance_object;
extern PyTypeObject tl_instance_type;

/* Takes `instance`, also when it fails. */
PyObject *tl_instance_to_python(tl_instance *instance);
/* A converter for "O&", into a `tl_instance *`. */
int tl_instance_from_python(PyObject *object, void *instance);
/* Raises IndexError if there is no such method. */
const tl_compiled_method *tl_method_at(const tl_instance *instance, Py_ssize_t index);

/* Takes the state's lock. Waits without the GIL, and lets Ctrl-C or a time limit end the wait. */
bool tl_lock_state(tl_instance *instance);

/* The bytes of the weights and the state, without what kernels derive from them; -1 on failure. It
 * never waits: while a call has the state, that counts as much as it did last time. */
int64_t tl_instance_size(tl_instance_object *object);

/* Functions of the extension, each list ending with an empty entry. */
extern PyMethodDef tl_instance_functions[], tl_attribute_functions[], tl_listing_functions[],
    tl_file_functions[], tl_inventory_functions[];

#endif
