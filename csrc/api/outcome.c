#include "api/outcome.h"

#include "base/alloc.h"

static _Thread_local tl_error last_error;

const char *tvmlite_last_error(void) { return last_error.message; }

tvmlite_status tl_report(tl_status status, const tl_error *err) {
    if (status != TL_OK) last_error = *err;
    switch (status) {
    case TL_OK: return TVMLITE_OK;
    case TL_ERR_RUNTIME: return TVMLITE_ERROR_EXECUTION;
    case TL_ERR_UNSUPPORTED: return TVMLITE_ERROR_UNSUPPORTED;
    case TL_ERR_ARGUMENT: return TVMLITE_ERROR_ARGUMENT;
    case TL_ERR_FORMAT: return TVMLITE_ERROR_FORMAT;
    case TL_ERR_IO: return TVMLITE_ERROR_IO;
    case TL_ERR_MEMORY: return TVMLITE_ERROR_MEMORY;
    case TL_ERR_INTERRUPTED: return TVMLITE_ERROR_CANCELLED;
    default: return TVMLITE_ERROR_INTERNAL;
    }
}

typedef struct owned {
    tl_arena arena;
    max_align_t contents[];
} owned;

void *tl_handout_new(size_t size, tl_arena **arena) {
    owned *whole = tl_calloc(1, sizeof *whole + size);
    if (!whole) return NULL;
    *arena = &whole->arena;
    return whole->contents;
}

void tl_handout_free(void *handout) {
    if (!handout) return;
    owned *whole = (owned *)((char *)handout - offsetof(owned, contents));
    tl_arena_release(&whole->arena);
    tl_free(whole);
}
