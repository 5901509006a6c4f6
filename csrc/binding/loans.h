/* The arrays that one call borrows from its caller. */
#ifndef TL_BINDING_LOANS_H
#define TL_BINDING_LOANS_H

#include "binding/foreign.h"
#include "binding/memo.h"

typedef struct tl_loan {
    PyObject *object;   /* what the caller passed */
    PyObject *stand_in; /* a copy, if the object cannot be addressed as it lies; or NULL */
    tl_tensor *tensor;
    tl_storage *storage; /* the tensor's, when it was lent */
    const char *name;    /* of the argument that held it */
    bool is_torch;
} tl_loan;

typedef struct tl_loans {
    size_t count, capacity;
    tl_loan *items;
    bool any_torch, any_stand_in;
    bool takes_gradients; /* the call differentiates, so a tensor may require them */
    bool any_unwatched;   /* once they are released: see kept.h */
    tl_memo tensors;      /* by object */
    tl_loan first[8];
} tl_loans;

static inline void tl_loans_start(tl_loans *loans) {
    loans->count = 0;
    loans->capacity = TL_COUNT_OF(loans->first);
    loans->items = loans->first;
    loans->any_torch = loans->any_stand_in = loans->any_unwatched = loans->takes_gradients = false;
    tl_memo_start(&loans->tensors);
}

/* Whether the object is an array, a torch tensor or a DLPack producer. Never fails. */
bool tl_is_tensor_object(PyObject *object);
/* The tensor for such an object, or for a NumPy scalar. It belongs to `loans`. */
tl_tensor *tl_borrow(tl_loans *loans, PyObject *object, const char *name);
/* After a run, failed or not: passes the program's writes on to the caller's objects. */
bool tl_loans_finish_writes(tl_loans *loans);
/* Adds to a failed run's message what the arguments suggest. */
void tl_loans_advise(const tl_loans *loans, tl_error *err);
void tl_loans_release(tl_loans *loans);

#endif
