#include "binding/kept.h"

#include "binding/foreign.h"
#include "binding/visit.h"

#include "vm/instance.h"

enum { NEVER_UP_TO_DATE = -1 };

static int64_t move_count; /* of all watched memory in the process; atomic */

static PyObject *note_move(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    __atomic_add_fetch(&move_count, 1, __ATOMIC_RELEASE);
    Py_RETURN_NONE;
}

PyMethodDef tl_kept_functions[] = {{"note_move", note_move, METH_NOARGS, NULL}, {0}};

static int64_t *moves_followed(tl_instance *instance) {
    return &((tl_instance_object *)*tl_instance_wrapper(instance))->moves_followed;
}

void tl_expect_unreported_moves(tl_instance *instance) {
    *moves_followed(instance) = NEVER_UP_TO_DATE;
}

/* The owner of a torch storage is a tuple; this is where _torch_memory.keep puts its guarantee. */
static bool has_allocation(PyObject *owner) { return PyTuple_GET_SIZE(owner) > 2; }

bool tl_keep_torch_memory(tl_storage *storage, bool *is_watched) {
    PyObject *owner = tl_call_interop("keep", "(O)", storage->owner);
    if (!owner) return false;
    *is_watched = has_allocation(owner) || storage->bytes == 0;
    PyObject *borrowed = storage->owner;
    storage->owner = owner;
    Py_DECREF(borrowed);
    return true;
}

typedef struct follower {
    tl_memo successors; /* by the storage that moved; the state's tensors hold them */
    bool all_are_watched;
} follower;

/* The old storage stays as it is, for the arrays that callers hold over it. The caller owns one
 * reference to the new one. */
static tl_storage *successor_of(follower *state, tl_storage *old, char *address) {
    tl_storage *moved = tl_memo_find(&state->successors, old);
    if (moved) return tl_storage_retain(moved);
    tl_error err;
    if (!tl_succeeded(tl_storage_wrap(address, old->bytes, old->access, old->release, old->owner,
                                      &moved, &err),
                      &err))
        return NULL;
    Py_INCREF((PyObject *)moved->owner);
    bool is_watched;
    if (tl_keep_torch_memory(moved, &is_watched) && tl_memo_add(&state->successors, old, moved))
        return moved;
    tl_storage_release(moved);
    return NULL;
}

static bool follow_tensor(void *data, tl_value value) {
    follower *state = data;
    PyObject *owner = tl_is_tensor(value) ? tl_foreign_owner(value.tensor->storage) : NULL;
    if (!owner || !PyTuple_Check(owner) || value.tensor->storage->bytes == 0) return true;
    tl_tensor *tensor = value.tensor;
    PyObject *number = PyObject_CallMethod(PyTuple_GET_ITEM(owner, 1), "data_ptr", NULL);
    char *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    if (PyErr_Occurred()) return false;
    tl_storage *old = tensor->storage;
    if (address != old->data) {
        tl_storage *moved = successor_of(state, old, address);
        if (!moved) return false;
        tensor->data = address + (tensor->data - old->data);
        tensor->storage = moved;
        tl_storage_release(old);
    }
    state->all_are_watched &= has_allocation(tensor->storage->owner);
    return true;
}

bool tl_follow_moved_memory(tl_instance *instance) {
    int64_t moves = __atomic_load_n(&move_count, __ATOMIC_ACQUIRE);
    if (TL_LIKELY(*moves_followed(instance) == moves)) return true;
    follower state = {.all_are_watched = true};
    tl_memo_start(&state.successors);
    bool followed = tl_visit_values(tl_instance_state(instance), follow_tensor, &state);
    tl_memo_release(&state.successors);
    *moves_followed(instance) = followed && state.all_are_watched ? moves : NEVER_UP_TO_DATE;
    return followed;
}
