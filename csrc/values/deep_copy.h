/* Copying a value with all that it holds. */
#ifndef TL_VALUES_DEEP_COPY_H
#define TL_VALUES_DEEP_COPY_H

#include "values/tensor.h"

/* What is shared within the value is shared within the copy, storage included. What cannot change
 * (frozen values, constant storage, strings) is shared with the original. */
tl_status tl_deep_copy(tl_value value, tl_value *out, tl_error *err);

/* The tensors that a copy, in memory or in a file, has met. Zero-initialise. */
typedef struct tl_copied_tensors {
    const tl_tensor **tensors; /* borrowed; those over foreign storage come first */
    size_t count, foreign_count, capacity;
} tl_copied_tensors;

/* A caller's array is a storage of its own, even over the memory of another. Their copies would
 * share nothing, so a tensor that overlaps an earlier one in that way is refused. */
tl_status tl_admit_to_copy(tl_copied_tensors *copied, const tl_tensor *tensor, tl_error *err);
void tl_copied_tensors_release(tl_copied_tensors *copied);

#endif
