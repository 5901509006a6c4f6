/* Tensors: counted descriptors over shared storage. */
#ifndef TL_VALUES_TENSOR_H
#define TL_VALUES_TENSOR_H

#include "values/layout.h"
#include "values/value.h"

typedef enum tl_access {
    TL_WRITABLE = 0,
    TL_READ_ONLY, /* a caller's read-only array */
    TL_CONSTANT,  /* belongs to a program; whoever hands it to a caller copies it */
} tl_access;

typedef struct tl_storage {
    uint32_t references;
    /* Whether more than the tensors of one thread may hold it, which makes the count atomic: a
     * constant, or a result that its owner may drop while another thread runs. */
    bool is_shared;
    tl_access access;
    bool written; /* set before an operator writes to foreign memory, so a copy can be written back
                   */
    uint32_t version; /* counts the writes that autograd has seen */
    char *data;
    int64_t bytes;
    /* For foreign memory, `release(owner)` runs on the thread that drops the last reference. NULL
     * for our own, which is aligned to TL_ALIGNMENT. */
    void (*release)(void *owner);
    void *owner;
} tl_storage;

/* Uninitialised. */
tl_status tl_storage_new(int64_t bytes, tl_storage **out, tl_error *err);
/* Wraps foreign memory. On failure `release`, which is not NULL, has not been called. */
tl_status tl_storage_wrap(void *data, int64_t bytes, tl_access access, void (*release)(void *owner),
                          void *owner, tl_storage **out, tl_error *err);
/* The `release` of memory that needs none. */
void tl_release_nothing(void *owner);
/* For a holder that is no tensor, and may be on any thread. */
static inline tl_storage *tl_storage_retain(tl_storage *storage) {
    if (!storage->is_shared) storage->is_shared = true;
    __atomic_add_fetch(&storage->references, 1, __ATOMIC_RELAXED);
    return storage;
}
void tl_storage_release(tl_storage *storage);

/* The start of what autograd knows of a tensor (vm/autograd/tape.h). */
typedef struct tl_history_link {
    void (*forget)(tl_tensor *tensor); /* called when the tensor is freed */
} tl_history_link;

/* The descriptor is the tensor's identity: `is` compares it, and t_ changes it for every holder.
 * Every element that the layout addresses lies inside the storage. */
struct tl_tensor {
    tl_counted counted;
    bool wrapped_number;      /* a traced Python number: 0-d, and it promotes as a number does */
    bool is_argument;         /* stands for a caller's array, whose shape we cannot change */
    bool requires_grad;       /* of an argument: the caller's tensor requires gradients */
    char *data;               /* the element at index 0, aligned to its (real) dtype only */
    tl_history_link *history; /* NULL outside a call that is being differentiated */
    tl_storage *storage;
    tl_layout layout;
};

/* Over new, uninitialised storage. Checks the sizes; the strides are not negative. */
tl_status tl_tensor_new(const tl_layout *layout, tl_tensor **out, tl_error *err);
/* The same in two steps, to check once and allocate many times. */
tl_status tl_storage_bytes_for(const tl_layout *layout, int64_t *bytes, tl_error *err);
tl_status tl_tensor_allocate(const tl_layout *layout, int64_t bytes, tl_tensor **out,
                             tl_error *err);

/* Over `storage`, which it retains. Raises if a size is bad or an element would lie outside. */
tl_status tl_tensor_over(tl_storage *storage, int64_t byte_offset, const tl_layout *layout,
                         tl_tensor **out, tl_error *err);
/* A second descriptor like `base`, for a view operator to edit within the invariant above. */
tl_status tl_tensor_alias(const tl_tensor *base, tl_tensor **out, tl_error *err);
/* Makes `tensor` describe what `other` does, as set_ would. Refuses an argument or a constant. */
tl_status tl_tensor_rebind(tl_tensor *tensor, const tl_tensor *other, tl_error *err);
/* For tl_destroy. */
void tl_tensor_free(tl_tensor *tensor);

/* Accepts NULL. */
static inline void tl_tensor_release(tl_tensor *tensor) {
    if (tensor) tl_release(tl_tensor_value(tensor));
}

/* In elements. */
static inline int64_t tl_storage_offset(const tl_tensor *tensor) {
    return (tensor->data - tensor->storage->data) / tl_dtype_size(tensor->layout.dtype);
}

/* Call before writing to a tensor that others can see: raises if it is read-only. */
tl_status tl_begin_write(const tl_tensor *tensor, tl_error *err);

/* Overlap goes by address, since two arguments may be separate arrays over one buffer. */

/* Whether the byte ranges that the two span intersect; false means that they share nothing. */
bool tl_may_overlap(const tl_tensor *a, const tl_tensor *b);
/* Whether each index addresses the same memory in both. */
bool tl_same_elements(const tl_tensor *a, const tl_tensor *b);
/* PyTorch's errors, with its blind spots: it sees only zero strides within a tensor, and overlap
 * between two only when both are dense. */
tl_status tl_check_no_internal_overlap(const tl_tensor *written, tl_error *err);
tl_status tl_check_no_partial_overlap(const tl_tensor *written, const tl_tensor *read,
                                      tl_error *err);
tl_status tl_check_no_overlap(const tl_tensor *written, const tl_tensor *read, tl_error *err);

#endif
