/* Ending a long call early: at a deadline, at Ctrl-C, or because the host has cancelled it.
 *
 * The host puts a watch on its thread for the length of a call. Any loop that may run long asks
 * tl_should_stop(), and if so just returns, leaving its output unfinished. It need not report that:
 * the dispatcher fails every operator that ends after a stop. So a loop may give up only if nothing
 * later in the same operator relies on its output (as indices, say), and if no cache keeps it. */
#ifndef TL_BASE_WATCH_H
#define TL_BASE_WATCH_H

#include "base/os/clock.h"
#include "base/status.h"

/* Zero-initialise, then set the first group. */
typedef struct tl_watch {
    int64_t deadline_ns; /* by tl_now_ns(); 0 for none */
    /* Asked about every 40 ms, on the host's own thread. True stops the call. May be NULL. */
    bool (*should_stop)(void *data);
    void *data;

    int64_t next_poll_ns; /* never after the deadline; 0 until the first look at the clock */
    bool has_stopped;     /* atomic */
    struct tl_watch *outer;
} tl_watch;

/* Watches nest. An empty one shields code that must run to its end from the one outside. */
void tl_begin_watch(tl_watch *watch);
/* Gives `status`, unless the watch has stopped the call: then it fails with TL_ERR_INTERRUPTED. */
tl_status tl_end_watch(tl_watch *watch, tl_status status, tl_error *err);

/* Looks at the clock, which takes about 10 ns. Once it has said true it goes on doing so. It works
 * in the pool's tasks too. The host's function may run any code, so hold no mutex. */
bool tl_should_stop(void);

tl_status tl_fail_stopped(tl_error *err);
static inline tl_status tl_poll(tl_error *err) {
    return TL_UNLIKELY(tl_should_stop()) ? tl_fail_stopped(err) : TL_OK;
}

/* True if tl_should_stop() has said so to anyone working on this call. It costs one load. */
extern int tl_stopped_watch_count;
static inline bool tl_has_stopped(void) {
    return TL_UNLIKELY(__atomic_load_n(&tl_stopped_watch_count, __ATOMIC_RELAXED)) &&
           tl_should_stop();
}

/* NULL if there is none. */
tl_watch *tl_current_watch(void);
/* tl_poll at half the cost, for a hot loop on the host's own thread that has the current watch at
 * hand and calls operators through the dispatcher. */
static inline tl_status tl_poll_watch(const tl_watch *watch, tl_error *err) {
    return TL_LIKELY(!watch || tl_rough_now_ns() < watch->next_poll_ns) ? TL_OK : tl_poll(err);
}

/* For the thread pool, whose workers follow the watch of the thread that they work for. */
void tl_follow_watch(tl_watch *watch);

#endif
