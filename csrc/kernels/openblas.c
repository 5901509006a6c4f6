/* OpenBLAS needs guarding in three ways, so every call of it passes one gate.
 *
 * - It has a lock that a fork would leave locked for ever. A fork waits until nobody is inside.
 * - It unmaps its buffers as the process exits. The exit waits likewise, and shuts the gate.
 * - It maps one buffer for each thread that is inside at once, and calls exit() if it cannot. The
 *   first is mapped as it loads, and a further thread waits its turn unless there is room. */
#include "kernels/openblas.h"

#include <string.h>

#include "base/os/clock.h"
#include "base/os/cores.h"
#include "base/os/memory.h"
#include "base/os/numbers.h"
#include "base/os/process.h"
#include "base/os/sync.h"

enum {
    PATH_CAPACITY = 4096,
    /* With some to spare: in the build that we bundle, and in one with the default settings. */
    PRIVATE_BUFFER_BYTES = 33 << 20,
    DEFAULT_BUFFER_BYTES = 129 << 20,
    LIBRARY_BYTES = 32 << 20,
    MOST_INSIDE = 128, /* the bundled build's table of buffers */
};

static struct {
    char path[PATH_CAPACITY];
    bool is_private;
    void *handle;
    bool is_ready;         /* atomic */
    int64_t next_retry_ns; /* atomic */
} library;

static struct {
    tl_mutex lock;
    tl_condition changed;
    int inside, waiting_forks;
    bool is_loading, is_exiting;
    bool is_half_loaded; /* in a child that was forked while another thread was loading */
} gate = {.lock = TL_MUTEX_INIT, .changed = TL_CONDITION_INIT};

static size_t buffer_bytes(void) {
    return library.is_private ? PRIVATE_BUFFER_BYTES : DEFAULT_BUFFER_BYTES;
}

static bool has_room_for_another(void) {
    return gate.inside == 0 ||
           (gate.inside < MOST_INSIDE &&
            (!tl_memory_is_limited() || tl_can_map(gate.inside * buffer_bytes())));
}

bool tl_blas_enter(void) {
    tl_mutex_lock(&gate.lock);
    while (!gate.is_exiting && (gate.waiting_forks > 0 || !has_room_for_another()))
        tl_wait(&gate.changed, &gate.lock, TL_NO_DEADLINE);
    bool is_open = !gate.is_exiting;
    gate.inside += is_open;
    tl_mutex_unlock(&gate.lock);
    return is_open;
}

void tl_blas_leave(void) {
    tl_mutex_lock(&gate.lock);
    gate.inside--;
    tl_wake_all(&gate.changed);
    tl_mutex_unlock(&gate.lock);
}

static void shut_gate(void) {
    tl_mutex_lock(&gate.lock);
    gate.is_exiting = true;
    while (gate.inside > 0) tl_wait(&gate.changed, &gate.lock, TL_NO_DEADLINE);
    tl_mutex_unlock(&gate.lock);
}

/* The handlers are registered before the library loads, and again afterwards, so as to run ahead of
 * its own. */
static _Thread_local int fork_depth;

static void before_fork(void) {
    if (fork_depth++ > 0) return;
    tl_mutex_lock(&gate.lock);
    gate.waiting_forks++;
    /* In glibc before 2.36, loading cannot finish while a fork is under way. */
    int64_t deadline = tl_now_ns() + 2 * (int64_t)TL_NS_PER_SECOND;
    while (gate.is_loading && tl_wait(&gate.changed, &gate.lock, deadline)) continue;
    while (gate.inside > 0) tl_wait(&gate.changed, &gate.lock, TL_NO_DEADLINE);
}

static void after_fork_in_parent(void) {
    if (--fork_depth > 0) return;
    gate.waiting_forks--;
    tl_wake_all(&gate.changed);
    tl_mutex_unlock(&gate.lock);
}

static void after_fork_in_child(void) {
    fork_depth = gate.waiting_forks = 0;
    gate.is_half_loaded |= gate.is_loading;
    gate.is_loading = false;
    tl_mutex_init(&gate.lock);
    tl_condition_init(&gate.changed);
}

static void watch_forks(void) {
    tl_on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
}
static tl_once first_use = TL_ONCE_INIT;

void tl_blas_set_library(const char *path, bool is_private) {
    tl_run_once(&first_use, watch_forks);
    if (__atomic_load_n(&library.is_ready, __ATOMIC_ACQUIRE)) return;
    tl_format(library.path, sizeof library.path, "%s", path ? path : "");
    library.is_private = is_private;
    __atomic_store_n(&library.next_retry_ns, 0, __ATOMIC_RELAXED);
}

/* The build that we bundle prefixes its symbols; a system's does not. */
tl_library_function tl_blas_routine(const char *name) {
    char prefixed[64];
    tl_format(prefixed, sizeof prefixed, "scipy_%s", name);
    tl_library_function routine = tl_library_symbol(library.handle, prefixed);
    return routine ? routine : tl_library_symbol(library.handle, name);
}

static const char *library_path(void) {
    return library.path[0] ? library.path : TL_LIBRARY_FILE("openblas", "0");
}

static void open_library(void *err) { library.handle = tl_open_library(library_path(), err); }

static bool has_32_bit_routines(void) {
    tl_library_function describe = tl_blas_routine("openblas_get_config");
    return tl_blas_routine("cblas_dgemm") &&
           !(describe && strstr(((const char *(*)(void))describe)(), "USE64BITINT"));
}

/* Small products may do without a buffer, but a factorisation always takes one. */
static void map_first_buffer(void) {
    typedef void getrf(const int *, const int *, double *, const int *, int *, int *);
    tl_library_function factorise = tl_blas_routine("dgetrf_");
    int one = 1, pivot, info;
    if (factorise) ((getrf *)factorise)(&one, &one, &(double){1}, &one, &pivot, &info);
}

static tl_status load(tl_error *err) {
    /* It maps one buffer for itself as it loads, and then comes our first. */
    if (!tl_can_map(LIBRARY_BYTES + 2 * buffer_bytes()))
        return tl_fail(err, TL_ERR_MEMORY, "out of memory for OpenBLAS");
    /* As it loads, OpenBLAS starts a worker for each further core that the loading thread may run
     * on, and has no call to end them. Its environment variable would do too, but setenv races with
     * every other thread of the process. */
    if (library.is_private) tl_run_on_one_core(open_library, err);
    else open_library(err);
    if (!library.handle)
        return tl_fail(err, TL_ERR_UNSUPPORTED, "OpenBLAS did not load: %s", err->message);
    if (!has_32_bit_routines())
        return tl_fail(err, TL_ERR_UNSUPPORTED, "%s is not an OpenBLAS with 32-bit integers",
                       library_path());
    tl_library_function set_threads = tl_blas_routine("openblas_set_num_threads");
    if (library.is_private && set_threads) ((void (*)(int))set_threads)(1);
    map_first_buffer();
    watch_forks();
    tl_on_exit(shut_gate);
    return TL_OK;
}

tl_status tl_blas_load(tl_error *err) {
    if (TL_LIKELY(__atomic_load_n(&library.is_ready, __ATOMIC_ACQUIRE))) return TL_OK;
    tl_run_once(&first_use, watch_forks);
    tl_mutex_lock(&gate.lock);
    while (gate.is_loading || gate.waiting_forks > 0)
        tl_wait(&gate.changed, &gate.lock, TL_NO_DEADLINE);
    tl_status status = TL_OK;
    if (gate.is_half_loaded) {
        status = tl_fail(err, TL_ERR_UNSUPPORTED,
                         "OpenBLAS did not load: this process was forked while it was loading");
    } else if (!library.is_ready) {
        gate.is_loading = true;
        tl_mutex_unlock(&gate.lock);
        status = load(err);
        tl_mutex_lock(&gate.lock);
        gate.is_loading = false;
        __atomic_store_n(&library.is_ready, status == TL_OK, __ATOMIC_RELEASE);
        tl_wake_all(&gate.changed);
    }
    tl_mutex_unlock(&gate.lock);
    return status;
}

bool tl_blas_is_available(void) {
    if (TL_LIKELY(__atomic_load_n(&library.is_ready, __ATOMIC_ACQUIRE))) return true;
    if (tl_rough_now_ns() < __atomic_load_n(&library.next_retry_ns, __ATOMIC_RELAXED)) return false;
    tl_error ignored;
    if (tl_blas_load(&ignored) == TL_OK) return true;
    __atomic_store_n(&library.next_retry_ns, tl_now_ns() + TL_NS_PER_SECOND, __ATOMIC_RELAXED);
    return false;
}
