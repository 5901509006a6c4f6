/* Calling operators: the state of one thread's run, and the plan that each call site keeps. */
#ifndef TL_DISPATCH_EXEC_H
#define TL_DISPATCH_EXEC_H

#include "dispatch/table.h"

/* What a running program asks of whoever called it. Any function may be NULL: then printing goes to
 * stdout, and warnings go to stderr. A false return stops the run with
 * TL_ERR_INTERRUPTED. */
typedef struct tl_host {
    bool (*print)(void *data, const char *text, size_t length); /* the newline included */
    bool (*warn)(void *data, const char *text, size_t length);
    void *data;
    int64_t step_limit; /* if positive, a run fails after this many turns of loops */
} tl_host;

/* Zero-initialise, then set `err` and perhaps `host`. */
struct tl_exec {
    tl_error *err;
    const tl_host *host; /* may be NULL */
    /* A dry run works out metadata only, and no element may be read or written: the tensors that it
     * makes have no memory behind them, while its arguments may be the caller's real ones. The
     * dispatcher sees to planned operators, which plan and get such results but do not run. A
     * direct operator does run. Views and compositions need no care; one that touches elements
     * itself must skip that here, or else be kept out of regions. */
    bool dry;
    uint64_t phantom_bytes;     /* of address space, given to such tensors so far */
    const char *decline_reason; /* from the last tl_decline */
    /* Set while profiling. A long region calls it as it finishes a step of its recipe, so that the
     * time goes to that step's operator and line. */
    void (*lap)(tl_exec *exec, int step);
    struct tl_temporary *temporaries;
    size_t temporary_count, temporary_capacity;
};

void tl_exec_release(tl_exec *exec);

/* For a region's operator: leaves this call to the plain subgraph. `reason` is a static string for
 * the user, which goes on from "declined because " and may end in advice after a semicolon. */
static inline tl_status tl_decline(const tl_call *call, const char *reason) {
    call->exec->decline_reason = reason;
    return TL_DECLINED;
}

/* One place that calls an operator again and again. Zero-initialise, then set the first group. */
struct tl_site {
    tl_callee callee;
    int arg_count, result_count;
    const void *payload; /* see tl_call.payload */
    /* Sets of `1 << argument`, for the first 64. */
    uint64_t constant_args; /* never change, so no guard looks at them */
    uint64_t late_args;     /* numbers that the plan depends on by tag only */
    uint64_t dying_args; /* the caller drops these after the call, so their buffers may be reused */

    struct tl_cached_plan *cached;
    bool constants_fit; /* their tags have been checked */
    bool is_one_off;    /* no guard is recorded */
};

/* On success the caller owns `results`. On failure they hold nothing to release. */
tl_status tl_site_call(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results);
void tl_site_release(tl_site *site);

/* A single call, which plans and forgets. */
tl_status tl_invoke(tl_callee callee, tl_exec *exec, const tl_value *args, int arg_count,
                    tl_value *results, int result_count);

#endif
