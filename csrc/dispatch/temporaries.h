/* What a call holds until it ends, on a stack in its tl_exec. For the dispatcher and its helpers.
 */
#ifndef TL_DISPATCH_TEMPORARIES_H
#define TL_DISPATCH_TEMPORARIES_H

#include "dispatch/exec.h"

/* One of: a value; a tensor that stands in for `result`; a block of scratch. */
typedef struct tl_temporary {
    tl_value value;
    tl_tensor *result;
    void *scratch;
    size_t scratch_bytes;
} tl_temporary;

/* Takes what `temporary` holds, also when it fails. */
tl_status tl_push_temporary(tl_exec *exec, tl_temporary temporary);
/* Releases down to `mark`, first copying stand-ins into their results if the call `succeeded`. */
void tl_pop_temporaries(tl_exec *exec, size_t mark, bool succeeded);

/* A new tensor; in a dry run, at an address of its own that has no memory behind it. */
tl_status tl_exec_new_tensor(tl_exec *exec, const tl_layout *layout, tl_tensor **out);
/* The same, as a temporary that holds the elements of `source`. */
tl_status tl_temporary_copy(tl_exec *exec, const tl_tensor *source, const tl_layout *layout,
                            tl_tensor **out);

#endif
