/* Tensors over memory that a Python object owns, and arrays over memory that we own. */
#ifndef TL_BINDING_FOREIGN_H
#define TL_BINDING_FOREIGN_H

#include "binding/bridge.h"

#include "values/borrow.h"

bool tl_foreign_initialize(void);

/* The owner is a Python object. The tensor holds a reference to it, which is dropped with the GIL
 * held, whichever thread lets go last. */
tl_tensor *tl_tensor_from_foreign(tl_borrowed_memory *memory);
/* The Python object that owns the storage's memory, borrowed; NULL, with no exception, if none. */
PyObject *tl_foreign_owner(const tl_storage *storage);

/* Fills in `memory`, unless `*addressable` comes back false: the elements are byte-swapped or
 * unaligned, or no whole number of elements apart. `name` is the argument's, for messages. */
bool tl_describe_array(PyArrayObject *array, const char *name, tl_borrowed_memory *memory,
                       bool *addressable);
/* For an object with a `__dlpack__` method. The caller owns a reference to `memory->owner`. */
bool tl_describe_dlpack(PyObject *producer, const char *name, tl_borrowed_memory *memory);
/* Refuses a rank that no layout can hold. */
bool tl_check_argument_rank(int64_t rank, const char *name);

/* A view that keeps `storage` alive. bfloat16 elements come as int16. */
PyObject *tl_array_over(tl_storage *storage, char *data, const tl_layout *layout);

#endif
