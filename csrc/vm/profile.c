#include "vm/profile.h"

#include "base/os/clock.h"
#include "vm/autograd/tape.h"

typedef struct call_timer {
    const tl_profiler *profiler;
    tl_profile_event event; /* from the call's start or its last lap */
    bool has_lapped;
} call_timer;

static void start_event(call_timer *timer, tl_exec *exec) {
    exec->has_planned = false;
    timer->event.start_ns = tl_now_ns();
}

static void end_event(call_timer *timer, const tl_exec *exec) {
    timer->event.duration_ns = tl_now_ns() - timer->event.start_ns;
    timer->event.has_planned = exec->has_planned;
    timer->profiler->record(timer->profiler->data, &timer->event);
}

static void end_lap(tl_exec *exec, const tl_lap *lap) {
    call_timer *timer = exec->lap_data;
    timer->event.lap = lap;
    end_event(timer, exec);
    timer->event.lap = NULL;
    timer->has_lapped = true;
    start_event(timer, exec);
}

tl_status tl_call_timed(const tl_profiler *profiler, const tl_node *node, tl_site *site,
                        tl_exec *exec, const tl_value *args, tl_value *results) {
    call_timer timer = {.profiler = profiler, .event = {.node = node, .args = args}};
    exec->end_lap = end_lap;
    exec->lap_data = &timer;
    start_event(&timer, exec);
    tl_status status = exec->recorder ? tl_record_node(node, site, exec, args, results)
                                      : tl_site_call(site, exec, args, results);
    exec->end_lap = NULL;
    exec->lap_data = NULL;
    if (status == TL_DECLINED) timer.event.decline_reason = exec->decline_reason;
    else timer.event.results = results;
    if (status == TL_DECLINED || (status == TL_OK && !timer.has_lapped)) end_event(&timer, exec);
    return status;
}
