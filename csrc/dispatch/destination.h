/* Delivering a result into the destination of an in-place or `out=` form. For the dispatcher. */
#ifndef TL_DISPATCH_DESTINATION_H
#define TL_DISPATCH_DESTINATION_H

#include "dispatch/exec.h"

/* Raises what PyTorch raises before it writes to `destination`, given the call's arguments. Says
 * whether the operator could write there while it is still reading them. */
tl_status tl_check_destination(const tl_call *call, const tl_tensor *destination, bool *is_apart);

/* Casts and copies `result`, first resizing the destination of an `out=`. */
tl_status tl_deliver(tl_call *call, tl_form form, tl_tensor *destination, const tl_tensor *result);

#endif
