/* Calling operators: the state of one thread's run, and the plans that each call site keeps. */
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

/* A part of a long region's work, which a profile shows as a call of its own. Steps are those of
 * the region's recipe. */
enum { TL_LAP_STEPS = 16 };
typedef struct tl_lap {
    int main_step;                       /* the one that does most of the work */
    int step_count, steps[TL_LAP_STEPS]; /* all that it covers, in order, as far as they fit */
    const tl_layout *input, *output;
} tl_lap;

/* Notes calls so that they can be differentiated (vm/autograd/tape.h). */
typedef struct tl_recorder {
    /* Stands in for tl_site_call. */
    tl_status (*call)(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results);
} tl_recorder;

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
    bool has_planned;           /* set whenever an operator plans; a profiler clears it */
    /* Set while profiling. A long region calls it as it finishes each part of its work. */
    void (*end_lap)(tl_exec *exec, const tl_lap *lap);
    void *lap_data;
    tl_recorder *recorder; /* NULL unless the calls that are made now are to be differentiated */
    struct tl_temporary *temporaries;
    size_t temporary_count, temporary_capacity;
};

void tl_exec_release(tl_exec *exec);

/* The last thing of each sort that a region had to say, for explain(). All the threads that run a
 * method share these, so they are read and written atomically. Each is NULL or a static string for
 * the user, which goes on from "because " and may end in advice after a semicolon. */
typedef struct tl_remarks {
    const char *decline, *detour;
} tl_remarks;

/* One place that calls an operator again and again, and keeps a few plans for it (plans.c). One
 * thread uses it at a time. Zero-initialise, then set the first group. */
struct tl_site {
    tl_callee callee;
    int arg_count, result_count;
    const void *payload; /* see tl_call.payload */
    tl_remarks *remarks; /* may be NULL */
    /* Sets of `1 << argument`, for the first 64. */
    uint64_t constant_args; /* never change, so no guard looks at them */
    uint64_t late_args;     /* numbers that the plan depends on by tag only */
    uint64_t dying_args; /* the caller drops these after the call, so their buffers may be reused */

    struct tl_kept_plan *plans;
    tl_site *parts; /* see tl_part_site */
    size_t part_count, part_capacity;
    uint8_t misses;     /* how often it has planned since an older plan was last of use */
    bool constants_fit; /* their tags have been checked */
    bool is_one_off;    /* it keeps neither plans nor parts */
};

/* On success the caller owns `results`. On failure they hold nothing to release. */
tl_status tl_site_call(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results);
/* For a planned operator in its plain form, which writes no argument: computes into the tensors
 * that the caller has put in `results`. Gives TL_DECLINED if they do not have the planned layouts.
 */
tl_status tl_site_call_into(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results);
/* The same once more, after a call that succeeded and with no other since. Only the addresses and
 * the elements of tensors may have changed. */
tl_status tl_site_repeat_into(tl_site *site, tl_exec *exec, const tl_value *args,
                              tl_value *results);
void tl_site_release(tl_site *site);

/* For a region's operator: leaves this call to the plain subgraph. `reason` is as in tl_remarks. */
tl_status tl_decline(const tl_call *call, const char *reason);
/* For its plan function: says that it will run, but slower than it could. */
void tl_note_detour(const tl_call *call, const char *reason);

/* For an operator that calls others: the site of its part `index`, which lasts as long as the
 * operator's own and so keeps that part's plans. It starts zeroed, for the operator to set up. The
 * pointer holds until this is called again. NULL, with the message set, for no memory. */
tl_site *tl_part_site(tl_call *call, size_t index);

/* A single call, which plans and forgets. */
tl_status tl_invoke(tl_callee callee, tl_exec *exec, const tl_value *args, int arg_count,
                    tl_value *results, int result_count);

#endif
