#include "base/os/sync.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "base/os/clock.h"

bool tl_wait(tl_condition *condition, tl_mutex *mutex, int64_t deadline_ns) {
    if (deadline_ns == TL_NO_DEADLINE) return pthread_cond_wait(condition, mutex) == 0;
    int64_t left_ns = deadline_ns - tl_now_ns();
    if (left_ns <= 0) return false;
    /* The calendar's clock is the only one that every system's conditions can wait on. */
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    left_ns += until.tv_nsec;
    until.tv_sec += left_ns / TL_NS_PER_SECOND;
    until.tv_nsec = left_ns % TL_NS_PER_SECOND;
    return pthread_cond_timedwait(condition, mutex, &until) != ETIMEDOUT;
}

bool tl_start_worker(void *(*work)(void *data), void *data) {
    enum { LEAST_STACK = 1 << 20 }; /* musl's default is an eighth of that, and macOS's half */
    pthread_attr_t attributes;
    size_t stack_bytes;
    if (pthread_attr_init(&attributes) != 0) return false;
    if (pthread_attr_getstacksize(&attributes, &stack_bytes) != 0 || stack_bytes < LEAST_STACK)
        pthread_attr_setstacksize(&attributes, LEAST_STACK);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, work, data) == 0;
    pthread_attr_destroy(&attributes);
    if (started) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

void tl_yield(void) { sched_yield(); }

void tl_exit_hook_init(tl_exit_hook *hook, void (*function)(void *data)) {
    hook->exists = pthread_key_create(&hook->key, function) == 0;
}

void tl_exit_hook_arm(const tl_exit_hook *hook, void *data) {
    if (hook->exists) pthread_setspecific(hook->key, data);
}

void tl_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}
