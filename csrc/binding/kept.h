/* A caller's torch memory that a module's state keeps beyond the call. PyTorch may move such
 * memory, and the state has to follow it; tvmlite/_torch_memory.py explains how we learn of that.
 */
#ifndef TL_BINDING_KEPT_H
#define TL_BINDING_KEPT_H

#include "binding/instance.h"

/* Call it when a borrowed torch storage outlives its call. `*is_watched` tells whether a move of it
 * will be reported. */
bool tl_keep_torch_memory(tl_storage *storage, bool *is_watched);

/* These two need the state's lock. */

/* Notes that the state keeps memory that is not watched, and so has to be checked at every use. */
void tl_expect_unreported_moves(tl_instance *instance);
/* Points the state's tensors at where their memory is now. It costs nothing unless some has moved.
 */
bool tl_follow_moved_memory(tl_instance *instance);

extern PyMethodDef tl_kept_functions[];

#endif
