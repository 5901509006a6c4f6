/* Timing the calls of a run. */
#ifndef TL_VM_PROFILE_H
#define TL_VM_PROFILE_H

#include "dispatch/exec.h"
#include "ir/graph.h"

/* What one call cost, or one lap of a long region. The pointers to values and to the lap hold only
 * while it is being recorded. */
typedef struct tl_profile_event {
    const tl_node *node; /* a call or a region */
    int64_t start_ns, duration_ns;
    bool has_planned;
    const tl_value *args;
    const tl_value *results;    /* NULL for a lap, and for a region that declined */
    const tl_lap *lap;          /* or NULL */
    const char *decline_reason; /* or NULL */
} tl_profile_event;

/* Gets every call of an operator as it ends, unless it fails. */
typedef struct tl_profiler {
    void (*record)(void *data, const tl_profile_event *event);
    void *data;
} tl_profiler;

/* tl_site_call for the site of `node`, with its events sent to the profiler. */
tl_status tl_call_timed(const tl_profiler *profiler, const tl_node *node, tl_site *site,
                        tl_exec *exec, const tl_value *args, tl_value *results);

#endif
