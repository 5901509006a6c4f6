#include "base/watch.h"

enum { POLL_INTERVAL_NS = 40 * 1000 * 1000 };

int tl_stopped_watch_count;

static _Thread_local struct {
    tl_watch *watch;
    bool is_worker;
} current;

tl_watch *tl_current_watch(void) { return current.watch; }

void tl_follow_watch(tl_watch *watch) {
    current.watch = watch;
    current.is_worker = true;
}

void tl_begin_watch(tl_watch *watch) {
    watch->outer = current.watch;
    current.watch = watch;
}

tl_status tl_fail_stopped(tl_error *err) {
    const tl_watch *watch = current.watch;
    bool is_late = watch && watch->deadline_ns && tl_now_ns() >= watch->deadline_ns;
    return tl_fail(err, TL_ERR_INTERRUPTED, "%s",
                   is_late ? "the call has reached its time limit" : "the call was cancelled");
}

tl_status tl_end_watch(tl_watch *watch, tl_status status, tl_error *err) {
    if (TL_UNLIKELY(watch->has_stopped)) {
        __atomic_sub_fetch(&tl_stopped_watch_count, 1, __ATOMIC_RELAXED);
        status = tl_fail_stopped(err);
    }
    current.watch = watch->outer;
    return status;
}

static bool host_says_stop(tl_watch *watch, int64_t now) {
    if (current.is_worker || now < watch->next_poll_ns) return false;
    bool is_due = watch->next_poll_ns != 0;
    watch->next_poll_ns = now + POLL_INTERVAL_NS;
    if (watch->deadline_ns) watch->next_poll_ns = TL_MIN(watch->next_poll_ns, watch->deadline_ns);
    if (!is_due || !watch->should_stop) return false;
    current.watch = NULL; /* what the host runs meanwhile is no part of this call */
    bool stop = watch->should_stop(watch->data);
    current.watch = watch;
    return stop;
}

bool tl_should_stop(void) {
    tl_watch *watch = current.watch;
    if (!watch) return false;
    if (__atomic_load_n(&watch->has_stopped, __ATOMIC_RELAXED)) return true;
    int64_t now = tl_rough_now_ns();
    bool is_late = watch->deadline_ns && now >= watch->deadline_ns;
    if (TL_LIKELY(!is_late && !host_says_stop(watch, now))) return false;
    if (!__atomic_exchange_n(&watch->has_stopped, true, __ATOMIC_RELAXED))
        __atomic_add_fetch(&tl_stopped_watch_count, 1, __ATOMIC_RELAXED);
    return true;
}
