/* Threads, locks, and what happens to them when the process forks. */
#ifndef TL_BASE_OS_SYNC_H
#define TL_BASE_OS_SYNC_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef pthread_once_t tl_once;
#define TL_ONCE_INIT PTHREAD_ONCE_INIT
/* Returns when `function` has run, on this thread or on another. */
static inline void tl_run_once(tl_once *once, void (*function)(void)) {
    (void)pthread_once(once, function);
}

typedef pthread_mutex_t tl_mutex;
#define TL_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
/* A forked child may initialise a mutex or a condition again, whatever state it was left in. */
static inline void tl_mutex_init(tl_mutex *mutex) { pthread_mutex_init(mutex, NULL); }
static inline void tl_mutex_destroy(tl_mutex *mutex) { pthread_mutex_destroy(mutex); }
static inline void tl_mutex_lock(tl_mutex *mutex) { pthread_mutex_lock(mutex); }
static inline void tl_mutex_unlock(tl_mutex *mutex) { pthread_mutex_unlock(mutex); }

typedef pthread_cond_t tl_condition;
#define TL_CONDITION_INIT PTHREAD_COND_INITIALIZER
static inline void tl_condition_init(tl_condition *condition) {
    pthread_cond_init(condition, NULL);
}
static inline void tl_condition_destroy(tl_condition *condition) {
    pthread_cond_destroy(condition);
}
static inline void tl_wake_one(tl_condition *condition) { pthread_cond_signal(condition); }
static inline void tl_wake_all(tl_condition *condition) { pthread_cond_broadcast(condition); }
/* Gives up the mutex until it is woken, perhaps for no reason, or until tl_now_ns() reaches the
 * deadline. Says false in that last case. */
#define TL_NO_DEADLINE INT64_MAX
bool tl_wait(tl_condition *condition, tl_mutex *mutex, int64_t deadline_ns);

typedef pthread_t tl_thread;
static inline tl_thread tl_this_thread(void) { return pthread_self(); }
static inline bool tl_is_this_thread(tl_thread thread) {
    return pthread_equal(thread, pthread_self());
}
/* Starts a thread that nobody joins and that takes no signals. False if the system refuses. */
bool tl_start_worker(void *(*work)(void *data), void *data);
/* Lets another thread have the core. */
void tl_yield(void);

/* A function that runs when a thread ends, if that thread has armed it. */
typedef struct tl_exit_hook {
    pthread_key_t key;
    bool exists;
} tl_exit_hook;
void tl_exit_hook_init(tl_exit_hook *hook, void (*function)(void *data));
void tl_exit_hook_arm(const tl_exit_hook *hook, void *data);

/* Any of the three may be NULL. Those that run before a fork do so in the reverse of the order in
 * which they were registered. */
void tl_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

#endif
