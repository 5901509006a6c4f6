/* A program's state, and the lock under which calls take turns with it. */
#include "vm/instance.h"

#include "base/alloc.h"
#include "base/os/clock.h"
#include "base/os/sync.h"
#include "base/watch.h"
#include "values/deep_copy.h"
#include "vm/autograd/method.h"

struct tl_instance {
    tl_program *program;
    tl_value root;
    void *wrapper;
    tl_mutex mutex; /* held only to look at `is_locked` and `holder` */
    tl_condition unlocked;
    bool is_locked;
    tl_thread holder;
    uint64_t process; /* the value of `forks` when the lock was set up */
};

/* A child inherits locks that threads which it does not have were holding. Each instance notices by
 * this count, and sets its lock up again. */
static uint64_t forks;
static tl_mutex set_up_mutex = TL_MUTEX_INIT;

static void note_fork(void) {
    forks++;
    tl_mutex_init(&set_up_mutex);
}

static void watch_forks(void) { tl_on_fork(NULL, NULL, note_fork); }

static void set_up_lock(tl_instance *instance) {
    tl_mutex_init(&instance->mutex);
    tl_condition_init(&instance->unlocked);
    instance->is_locked = false;
    __atomic_store_n(&instance->process, forks, __ATOMIC_RELEASE);
}

static void enter_mutex(tl_instance *instance) {
    if (TL_UNLIKELY(__atomic_load_n(&instance->process, __ATOMIC_ACQUIRE) != forks)) {
        tl_mutex_lock(&set_up_mutex);
        if (instance->process != forks) set_up_lock(instance);
        tl_mutex_unlock(&set_up_mutex);
    }
    tl_mutex_lock(&instance->mutex);
}

/* Looks up from the wait now and then, and says false if the call is to stop. */
static bool wait_until_unlocked(tl_instance *instance) {
    enum { PATIENCE_NS = 10 * 1000 * 1000 };
    bool stop = false;
    while (instance->is_locked && !stop) {
        tl_wait(&instance->unlocked, &instance->mutex, tl_now_ns() + PATIENCE_NS);
        tl_mutex_unlock(&instance->mutex);
        stop = tl_should_stop();
        enter_mutex(instance);
    }
    return !stop;
}

tl_status tl_instance_lock(tl_instance *instance, bool may_wait, tl_error *err) {
    enter_mutex(instance);
    bool is_ours = instance->is_locked && tl_is_this_thread(instance->holder);
    bool is_free = !instance->is_locked || (!is_ours && may_wait && wait_until_unlocked(instance));
    if (is_free) {
        instance->is_locked = true;
        instance->holder = tl_this_thread();
    }
    tl_mutex_unlock(&instance->mutex);
    if (is_ours)
        return tl_fail(err, TL_ERR_RUNTIME,
                       "a module with state was used again from inside its own call");
    return is_free ? TL_OK : may_wait ? tl_fail_stopped(err) : TL_DECLINED;
}

void tl_instance_unlock(tl_instance *instance) {
    enter_mutex(instance);
    instance->is_locked = false;
    tl_wake_one(&instance->unlocked);
    tl_mutex_unlock(&instance->mutex);
}

tl_status tl_instance_new(tl_program *program, tl_value root, tl_instance **out, tl_error *err) {
    static tl_once once = TL_ONCE_INIT;
    tl_run_once(&once, watch_forks);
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
        tl_condition_destroy(&instance->unlocked);
        tl_mutex_destroy(&instance->mutex);
    }
    tl_release(instance->root);
    tl_program_release(instance->program);
    tl_free(instance);
}

const tl_program *tl_instance_program(const tl_instance *instance) { return instance->program; }
void **tl_instance_wrapper(tl_instance *instance) { return &instance->wrapper; }
tl_value tl_instance_state(const tl_instance *instance) { return instance->root; }

tl_status tl_refuse_method(const tl_compiled_method *compiled, tl_error *err) {
    tl_text list = {0};
    tl_print_unsupported(&list, compiled);
    tl_error_set(err, "%s needs what tvmlite does not support:\n%s", compiled->method->name,
                 tl_text_string(&list));
    tl_text_release(&list);
    return TL_ERR_UNSUPPORTED;
}

tl_status tl_instance_call(tl_instance *instance, int method, const tl_value *args,
                           const tl_host *host, const tl_profiler *profiler, tl_value *result,
                           tl_error *err) {
    tl_compiled_method *compiled = &instance->program->methods[method];
    if (TL_UNLIKELY(!compiled->code)) return tl_refuse_method(compiled, err);
    /* Without the lock, even the root's count is not ours to touch. */
    tl_value root = compiled->uses_state ? instance->root : tl_none();
    tl_run how = {.host = host, .profiler = profiler};
    tl_status status =
        TL_UNLIKELY(compiled->uses_autograd)
            ? tl_run_with_tape(instance->program, compiled, root, args, how, result, err)
            : tl_run_code(compiled->code, root, args, &how, result, err);
    tl_pool_trim_idle();
    return status;
}
