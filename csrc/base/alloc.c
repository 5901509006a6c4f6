#include "base/alloc.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/clock.h"
#include "base/os/memory.h"
#include "base/os/sync.h"
#include "base/status.h"

static _Atomic int64_t allocation_count, live_count;
static _Atomic int64_t successes_left = -1;
static _Atomic size_t size_limit = SIZE_MAX;
static _Thread_local size_t thread_size_limit = SIZE_MAX;

int64_t tl_allocation_count(void) { return allocation_count; }
int64_t tl_live_allocation_count(void) { return live_count; }
void tl_limit_allocation_size(size_t bytes) { size_limit = bytes; }
void tl_limit_thread_allocations(size_t bytes) { thread_size_limit = bytes; }

bool tl_fail_allocation_after(int64_t successes) {
    return atomic_exchange(&successes_left, successes) >= 0;
}

static bool failure_is_armed(void) {
    return atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0;
}

static bool may_allocate(size_t bytes) {
    if (bytes > size_limit || bytes > thread_size_limit || bytes > PTRDIFF_MAX) return false;
    return !failure_is_armed() || atomic_fetch_sub(&successes_left, 1) != 0;
}

static void *counted(void *block) {
    if (!block) return NULL;
    atomic_fetch_add_explicit(&allocation_count, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&live_count, 1, memory_order_relaxed);
    return block;
}

void *tl_malloc(size_t bytes) {
    return may_allocate(bytes) ? counted(malloc(bytes + !bytes)) : NULL;
}

void *tl_calloc(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || !may_allocate(bytes)) return NULL;
    return counted(calloc(bytes + !bytes, 1));
}

void *tl_realloc(void *block, size_t bytes) {
    if (!block) return tl_malloc(bytes);
    if (!may_allocate(bytes)) return NULL;
    atomic_fetch_add_explicit(&allocation_count, 1, memory_order_relaxed);
    return realloc(block, bytes + !bytes);
}

void *tl_malloc_aligned(size_t bytes) {
    return may_allocate(bytes) ? counted(tl_allocate_aligned(bytes + !bytes, TL_ALIGNMENT)) : NULL;
}

void tl_free(void *block) {
    if (!block) return;
    atomic_fetch_sub_explicit(&live_count, 1, memory_order_relaxed);
    free(block);
}

bool tl_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) return true;
    size_t count = TL_MAX(TL_MAX(needed, 2 * *capacity), 8), bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes)) return false;
    void *block;
    memcpy(&block, items, sizeof block);
    block = tl_realloc(block, bytes);
    if (!block) return false;
    memcpy(items, &block, sizeof block);
    *capacity = count;
    return true;
}

/* The pool. Small blocks wait in free lists of the thread that freed them, large ones in one shared
 * cache, which spares them the page faults of fresh memory. */

/* A recycled block would hide overruns and stale pointers from the address sanitizer. */
#if defined(__SANITIZE_ADDRESS__)
#define POOL_RECYCLES 0
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POOL_RECYCLES 0
#endif
#endif
#ifndef POOL_RECYCLES
#define POOL_RECYCLES 1
#endif

enum {
    FINE_LIMIT = 512, /* classes go in steps of TL_ALIGNMENT up to here, then four to a doubling */
    FINE_CLASSES = FINE_LIMIT / TL_ALIGNMENT + 1,
    SMALL_LIMIT = 64 << 10,
    SMALL_CLASSES = FINE_CLASSES + 4 * 7,
    THREAD_CACHE_BYTES = 4 << 20,
    SHARED_CACHE_BYTES = 192 << 20,
    WIDE_CACHE_BYTES = 1 << 30,
    SHARED_CACHE_BLOCKS = 256,
    WORTH_RETURNING_BYTES = 8 << 20,
    LONGEST_IDLE_NS = TL_NS_PER_SECOND,
};

typedef struct size_class {
    size_t index, bytes;
} size_class;

static inline size_class class_of(size_t bytes) {
    if (bytes <= FINE_LIMIT) {
        size_t steps = (bytes + !bytes + TL_ALIGNMENT - 1) / TL_ALIGNMENT;
        return (size_class){steps, steps * TL_ALIGNMENT};
    }
    int shift = 61 - __builtin_clzll(bytes - 1);
    size_t quarters = ((bytes - 1) >> shift) + 1; /* 5 to 8 */
    return (size_class){FINE_CLASSES + (size_t)(shift - 7) * 4 + quarters - 5, quarters << shift};
}

typedef struct free_block {
    struct free_block *next;
} free_block;

typedef struct thread_cache {
    size_t room; /* 0 until the thread's exit is watched */
    free_block *lists[SMALL_CLASSES];
} thread_cache;

static _Thread_local thread_cache local;

static struct {
    tl_mutex lock;
    _Atomic size_t bytes;
    _Atomic int64_t next_trim_ns;
    size_t released_bytes; /* to malloc, since it was last told to return its free pages */
    bool is_dormant;       /* from a trim until the next request */
    _Atomic bool is_wide;
    int count;
    struct {
        void *block;
        size_t bytes;
        int64_t freed_ns;
    } blocks[SHARED_CACHE_BLOCKS]; /* oldest first */
} shared = {.lock = TL_MUTEX_INIT};

static tl_once hooks_once = TL_ONCE_INIT;
static tl_exit_hook thread_exit;

static void empty_thread_cache(void *data) {
    thread_cache *cache = data;
    for (int i = 0; i < SMALL_CLASSES; i++) {
        while (cache->lists[i]) {
            free_block *block = cache->lists[i];
            cache->lists[i] = block->next;
            tl_free(block);
        }
    }
    cache->room = 0;
}

static void lock_shared(void) { tl_mutex_lock(&shared.lock); }
static void unlock_shared(void) { tl_mutex_unlock(&shared.lock); }

static void install_hooks(void) {
    tl_exit_hook_init(&thread_exit, empty_thread_cache);
    tl_on_fork(lock_shared, unlock_shared, unlock_shared);
}

/* It changes under the lock, and is atomic only to be read without. */
static void set_shared_bytes(size_t bytes) {
    atomic_store_explicit(&shared.bytes, bytes, memory_order_relaxed);
}

static void *take_shared(int i) {
    void *block = shared.blocks[i].block;
    set_shared_bytes(shared.bytes - shared.blocks[i].bytes);
    shared.count--;
    memmove(&shared.blocks[i], &shared.blocks[i + 1], (shared.count - i) * sizeof shared.blocks[0]);
    return block;
}

static void release_oldest(void) {
    shared.released_bytes += shared.blocks[0].bytes;
    tl_free(take_shared(0));
}

static void trim_freed_before(int64_t time_ns, bool goes_dormant) {
    lock_shared();
    shared.is_dormant |= goes_dormant;
    size_t held = shared.bytes;
    while (shared.count > 0 && shared.blocks[0].freed_ns < time_ns) release_oldest();
    bool returns_pages = shared.bytes < held && shared.released_bytes >= WORTH_RETURNING_BYTES;
    if (returns_pages) shared.released_bytes = 0;
    unlock_shared();
    if (returns_pages) tl_return_free_pages();
}

static __attribute__((noinline)) void *allocate_uncached(size_t bytes) {
    if (!POOL_RECYCLES || bytes > SHARED_CACHE_BYTES) return tl_malloc_aligned(bytes);
    size_t rounded = class_of(bytes).bytes;
    void *block = NULL;
    if (bytes > SMALL_LIMIT && !failure_is_armed()) {
        tl_run_once(&hooks_once, install_hooks);
        lock_shared();
        shared.is_dormant = false;
        for (int i = shared.count - 1; i >= 0 && !block; i--)
            if (shared.blocks[i].bytes == rounded) block = take_shared(i);
        unlock_shared();
    }
    return block ? block : tl_malloc_aligned(rounded);
}

void *tl_pool_alloc(size_t bytes) {
    if (TL_LIKELY(POOL_RECYCLES && bytes <= SMALL_LIMIT && !failure_is_armed())) {
        size_class size = class_of(bytes);
        thread_cache *cache = &local;
        free_block *block = cache->lists[size.index];
        if (TL_LIKELY(block)) {
            cache->lists[size.index] = block->next;
            cache->room += size.bytes;
            return block;
        }
    }
    return allocate_uncached(bytes);
}

static __attribute__((noinline)) void free_large(void *block, size_t bytes) {
    if (!POOL_RECYCLES || bytes > SHARED_CACHE_BYTES) {
        tl_free(block);
        return;
    }
    bytes = class_of(bytes).bytes;
    tl_run_once(&hooks_once, install_hooks);
    lock_shared();
    size_t limit = shared.is_wide ? WIDE_CACHE_BYTES : SHARED_CACHE_BYTES;
    while (shared.count == SHARED_CACHE_BLOCKS || shared.bytes + bytes > limit) release_oldest();
    shared.blocks[shared.count].block = block;
    shared.blocks[shared.count].freed_ns = tl_rough_now_ns();
    shared.blocks[shared.count++].bytes = bytes;
    set_shared_bytes(shared.bytes + bytes);
    bool is_dormant = shared.is_dormant;
    unlock_shared();
    if (is_dormant) trim_freed_before(INT64_MAX, false);
}

/* A full cache starts afresh, so that sizes which no longer occur cannot crowd out those that do.
 */
static __attribute__((noinline)) void restart_thread_cache(thread_cache *cache) {
    empty_thread_cache(cache);
    tl_run_once(&hooks_once, install_hooks);
    tl_exit_hook_arm(&thread_exit, cache);
    cache->room = THREAD_CACHE_BYTES;
}

void tl_pool_free(void *block, size_t bytes) {
    if (!block) return;
    if (TL_UNLIKELY(!POOL_RECYCLES || bytes > SMALL_LIMIT)) {
        free_large(block, bytes);
        return;
    }
    size_class size = class_of(bytes);
    thread_cache *cache = &local;
    if (TL_UNLIKELY(cache->room < size.bytes)) restart_thread_cache(cache);
    ((free_block *)block)->next = cache->lists[size.index];
    cache->lists[size.index] = block;
    cache->room -= size.bytes;
}

void tl_pool_widen(void) {
    if (!atomic_load_explicit(&shared.is_wide, memory_order_relaxed)) shared.is_wide = true;
}

void tl_pool_trim(void) {
    shared.is_wide = false;
    empty_thread_cache(&local);
    tl_run_once(&hooks_once, install_hooks);
    trim_freed_before(INT64_MAX, true);
}

void tl_pool_trim_idle(void) {
    if (atomic_load_explicit(&shared.bytes, memory_order_relaxed) < WORTH_RETURNING_BYTES) return;
    int64_t now = tl_rough_now_ns();
    if (now < shared.next_trim_ns) return;
    shared.next_trim_ns = now + LONGEST_IDLE_NS / 4;
    trim_freed_before(now - LONGEST_IDLE_NS, false);
}
