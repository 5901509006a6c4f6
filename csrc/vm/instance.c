/* A program's state, and the lock under which calls take turns with it. */
#include "vm/instance.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

#include "base/alloc.h"
#include "values/deep_copy.h"
#include "vm/code.h"

struct tl_instance {
    tl_program *program;
    tl_value root;
    pthread_mutex_t mutex; /* held only to look at `is_locked` and `holder` */
    pthread_cond_t unlocked;
    bool is_locked;
    pthread_t holder;
    uint64_t process; /* the value of `forks` when the lock was set up */
};

/* A child inherits locks that threads which it does not have were holding. Each instance notices by
 * this count, and sets its lock up again. */
static uint64_t forks;
static pthread_mutex_t set_up_mutex = PTHREAD_MUTEX_INITIALIZER;

static void note_fork(void) {
    forks++;
    pthread_mutex_init(&set_up_mutex, NULL);
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

static void set_up_lock(tl_instance *instance) {
    pthread_mutex_init(&instance->mutex, NULL);
    pthread_cond_init(&instance->unlocked, NULL);
    instance->is_locked = false;
    __atomic_store_n(&instance->process, forks, __ATOMIC_RELEASE);
}

static void enter_mutex(tl_instance *instance) {
    if (TL_UNLIKELY(__atomic_load_n(&instance->process, __ATOMIC_ACQUIRE) != forks)) {
        pthread_mutex_lock(&set_up_mutex);
        if (instance->process != forks) set_up_lock(instance);
        pthread_mutex_unlock(&set_up_mutex);
    }
    pthread_mutex_lock(&instance->mutex);
}

static void wait_until_unlocked(tl_instance *instance, int64_t timeout_ns) {
    const int64_t second = 1000000000;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += timeout_ns / second + (deadline.tv_nsec + timeout_ns % second) / second;
    deadline.tv_nsec = (deadline.tv_nsec + timeout_ns % second) % second;
    while (instance->is_locked) {
        if (timeout_ns < 0) pthread_cond_wait(&instance->unlocked, &instance->mutex);
        else if (pthread_cond_timedwait(&instance->unlocked, &instance->mutex, &deadline) ==
                 ETIMEDOUT)
            return;
    }
}

tl_status tl_instance_lock(tl_instance *instance, int64_t timeout_ns, tl_error *err) {
    enter_mutex(instance);
    bool is_ours = instance->is_locked && pthread_equal(instance->holder, pthread_self());
    if (instance->is_locked && !is_ours && timeout_ns != 0)
        wait_until_unlocked(instance, timeout_ns);
    bool is_free = !instance->is_locked;
    if (is_free) {
        instance->is_locked = true;
        instance->holder = pthread_self();
    }
    pthread_mutex_unlock(&instance->mutex);
    if (is_ours)
        return tl_fail(err, TL_ERR_RUNTIME,
                       "a module with state was used again from inside its own call");
    return is_free ? TL_OK : TL_DECLINED;
}

void tl_instance_unlock(tl_instance *instance) {
    enter_mutex(instance);
    instance->is_locked = false;
    pthread_cond_signal(&instance->unlocked);
    pthread_mutex_unlock(&instance->mutex);
}

tl_status tl_instance_new(tl_program *program, tl_value root, tl_instance **out, tl_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    tl_instance *instance = tl_calloc(1, sizeof *instance);
    if (!instance) return tl_fail_memory(err);
    __atomic_add_fetch(&program->references, 1, __ATOMIC_RELAXED);
    instance->program = program;
    instance->root = tl_retain(root);
    set_up_lock(instance);
    *out = instance;
    return TL_OK;
}

tl_status tl_instance_copy(tl_instance *instance, tl_instance **out, tl_error *err) {
    tl_value root;
    TL_TRY(tl_deep_copy(instance->root, &root, err));
    tl_status status = tl_instance_new(instance->program, root, out, err);
    tl_release(root);
    return status;
}

void tl_instance_free(tl_instance *instance) {
    if (!instance) return;
    if (instance->process == forks) {
        pthread_cond_destroy(&instance->unlocked);
        pthread_mutex_destroy(&instance->mutex);
    }
    tl_release(instance->root);
    tl_program_release(instance->program);
    tl_free(instance);
}

const tl_program *tl_instance_program(const tl_instance *instance) { return instance->program; }
tl_value tl_instance_state(const tl_instance *instance) { return instance->root; }

tl_status tl_instance_call(tl_instance *instance, int method, const tl_value *args,
                           const tl_host *host, const tl_profiler *profiler, tl_value *result,
                           tl_error *err) {
    const tl_compiled_method *compiled = &instance->program->methods[method];
    if (TL_UNLIKELY(!compiled->code)) {
        tl_text list = {0};
        tl_print_unsupported(&list, compiled);
        tl_error_set(err, "%s needs what tvmlite does not support:\n%s", compiled->method->name,
                     tl_text_string(&list));
        tl_text_release(&list);
        return TL_ERR_UNSUPPORTED;
    }
    /* Without the lock, even the root's count is not ours to touch. */
    tl_value root = compiled->uses_state ? instance->root : tl_none();
    return tl_run_code(compiled->code, root, args, host, profiler, result, err);
}
