/* Tensors over a caller's memory. */
#ifndef TL_VALUES_BORROW_H
#define TL_VALUES_BORROW_H

#include "values/tensor.h"

typedef struct tl_borrowed_memory {
    char *data;   /* the element at index 0 */
    int64_t lead; /* bytes before the lowest element that belong to its storage too */
    tl_access access;
    void (*release)(void *owner);
    void *owner;
    tl_layout layout;
} tl_borrowed_memory;

/* An argument, over a storage that spans its elements. Takes the owner, also when it fails. */
tl_status tl_tensor_borrow(const tl_borrowed_memory *memory, tl_tensor **out, tl_error *err);
/* Moves such a tensor's elements to memory of our own. */
tl_status tl_end_borrowing(tl_tensor *tensor, tl_error *err);

#endif
