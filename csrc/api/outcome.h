/* What the functions of the C API hand back: a status, and memory that the host frees. */
#ifndef TL_API_OUTCOME_H
#define TL_API_OUTCOME_H

#include "base/arena.h"
#include "include/tvmlite.h"
#include "vm/program.h"

/* Keeps the message of a failure for tvmlite_last_error. */
tvmlite_status tl_report(tl_status status, const tl_error *err);

/* Refuses a NULL `pointer`; `what` is "the path", say. */
static inline tl_status tl_check_given(const void *pointer, const char *what, tl_error *err) {
    return pointer ? TL_OK : tl_fail(err, TL_ERR_ARGUMENT, "%s is NULL", what);
}

/* A tvmlite_module is an instance. */
static inline tl_instance *tl_instance_of(tvmlite_module *module) { return (tl_instance *)module; }
/* Refuses NULL, and waits for the state's lock. */
static inline tl_status tl_lock_module(tvmlite_module *module, tl_error *err) {
    TL_TRY(tl_check_given(module, "the module", err));
    return tl_instance_lock(tl_instance_of(module), true, err);
}

/* `size` zeroed bytes, with an arena for all that they point to. NULL means no memory. */
void *tl_handout_new(size_t size, tl_arena **arena);
/* Accepts NULL. */
void tl_handout_free(void *handout);

#endif
