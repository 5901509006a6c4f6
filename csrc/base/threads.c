#include "base/threads.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/os/clock.h"
#include "base/os/cores.h"
#include "base/os/process.h"
#include "base/os/sync.h"
#include "base/status.h"

enum {
    CACHE_LINE = 128,
    /* Long enough to bridge the serial stretches of a model, and the gap between two calls. */
    SPIN_NS = 1000000,
    PAUSES_PER_YIELD = 1024,
    PAUSES_BEFORE_HELPING = 128,
    RANGES_PER_THREAD = 4,
    GRAINS_OF_A_FIRST_PIECE = 16,
};

/* The gate is one word: the job's number, whether workers may still enter, and how many are inside.
 * The caller waits only for those that entered, so a worker that is asleep or has lost its core
 * delays nobody. */
#define GATE_OPEN ((uint64_t)1 << 16)
#define GATE_INSIDE (GATE_OPEN - 1)
#define GATE_JOB (GATE_OPEN << 1)

typedef struct share {
    alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} share;

static struct {
    alignas(CACHE_LINE) _Atomic uint64_t gate;
    _Atomic int job_threads;
    tl_task_fn *task;
    void *context;
    tl_watch *watch;

    alignas(CACHE_LINE) atomic_bool busy; /* its holder owns the job and `worker_count` */
    int worker_count;
    _Atomic int thread_count; /* 0 until it is first asked for */
    _Atomic int sleepers;
    tl_mutex lock;
    tl_condition wake;

    share shares[TL_MAX_THREADS];
} pool;

void tl_set_thread_count(int count) {
    pool.thread_count = TL_MAX(1, TL_MIN(count, TL_MAX_THREADS));
}

/* 0 unless the variable starts with a positive number. OpenMP's may be a list. */
static int count_from_environment(const char *name) {
    const char *setting = tl_environment(name);
    long count = setting ? strtol(setting, NULL, 10) : 0;
    return (int)TL_MAX(0, TL_MIN(count, TL_MAX_THREADS));
}

int tl_thread_count(void) {
    if (TL_UNLIKELY(pool.thread_count == 0)) {
        int count = count_from_environment("TVMLITE_NUM_THREADS");
        if (!count) count = count_from_environment("OMP_NUM_THREADS");
        tl_set_thread_count(count ? count : tl_usable_cpu_count());
    }
    return pool.thread_count;
}

/* One turn of a waiting loop. True when it has let another thread have the core. */
static bool relax(unsigned *turns) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (++*turns % PAUSES_PER_YIELD) return false;
    tl_yield();
    return true;
}

static void do_tasks(int thread, int thread_count) {
    for (int i = 0; i < thread_count; i++) {
        share *from = &pool.shares[(thread + i) % thread_count];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            int64_t task = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (task < from->end) pool.task(pool.context, task, thread);
        }
    }
}

static uint64_t await_job_after(uint64_t last_job, bool spin) {
    uint64_t gate;
    unsigned turns = 0;
    int64_t deadline = 0;
    while (spin) {
        gate = atomic_load_explicit(&pool.gate, memory_order_acquire);
        if (gate / GATE_JOB != last_job) return gate;
        if (!relax(&turns)) continue;
        if (!deadline) deadline = tl_now_ns() + SPIN_NS;
        spin = tl_now_ns() < deadline;
    }
    tl_mutex_lock(&pool.lock);
    pool.sleepers++;
    while ((gate = pool.gate) / GATE_JOB == last_job)
        tl_wait(&pool.wake, &pool.lock, TL_NO_DEADLINE);
    pool.sleepers--;
    tl_mutex_unlock(&pool.lock);
    return gate;
}

static void *work(void *own_share) {
    int thread = (int)((share *)own_share - pool.shares);
    tl_unbind_thread();
    for (uint64_t last_job = 0;;) {
        uint64_t gate = await_job_after(last_job, thread < pool.thread_count);
        last_job = gate / GATE_JOB;
        while ((gate & GATE_OPEN) && gate / GATE_JOB == last_job && thread < pool.job_threads) {
            if (!atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1)) continue;
            tl_follow_watch(pool.watch);
            do_tasks(thread, pool.job_threads);
            atomic_fetch_sub_explicit(&pool.gate, 1, memory_order_release);
            break;
        }
    }
    return NULL;
}

/* Also what a forked child does, as it has none of the workers. */
static void reset_pool(void) {
    pool.gate = 0;
    pool.worker_count = 0;
    pool.sleepers = 0;
    pool.busy = false;
    tl_mutex_init(&pool.lock);
    tl_condition_init(&pool.wake);
}

static void prepare_pool(void) {
    reset_pool();
    tl_on_fork(NULL, NULL, reset_pool);
}

/* As many as the system lets us have. */
static void start_workers(int count) {
    while (pool.worker_count < count && tl_start_worker(work, &pool.shares[pool.worker_count + 1]))
        pool.worker_count++;
}

static bool claim_pool(void) {
    static tl_once once = TL_ONCE_INIT;
    tl_run_once(&once, prepare_pool);
    return !atomic_exchange_explicit(&pool.busy, true, memory_order_acquire);
}

void tl_parallel_tasks(int64_t count, int max_threads, tl_task_fn *task, void *context) {
    int threads = (int)TL_MIN(count, TL_MIN(max_threads, tl_thread_count()));
    if (threads <= 1 || !claim_pool()) {
        for (int64_t i = 0; i < count; i++) task(context, i, 0);
        return;
    }
    if (pool.worker_count < threads - 1) start_workers(threads - 1);
    for (int t = 0; t < threads; t++) {
        int64_t begin = count / threads * t + TL_MIN(t, count % threads);
        atomic_store_explicit(&pool.shares[t].next, begin, memory_order_relaxed);
        pool.shares[t].end = begin + count / threads + (t < count % threads);
    }
    pool.task = task;
    pool.context = context;
    pool.watch = tl_current_watch();
    atomic_store_explicit(&pool.job_threads, threads, memory_order_relaxed);
    pool.gate += GATE_JOB + GATE_OPEN;
    if (pool.sleepers > 0) {
        tl_mutex_lock(&pool.lock);
        tl_wake_all(&pool.wake);
        tl_mutex_unlock(&pool.lock);
    }
    do_tasks(0, threads);
    uint64_t gate = atomic_fetch_sub(&pool.gate, GATE_OPEN);
    for (unsigned turns = 0; gate & GATE_INSIDE; gate = pool.gate)
        if (relax(&turns)) (void)tl_should_stop(); /* only this thread can ask the host */
    atomic_store_explicit(&pool.busy, false, memory_order_release);
}

typedef struct range_job {
    tl_range_fn *range;
    void *context;
    int64_t length, longer; /* the first `longer` ranges have one item more */
} range_job;

static void run_range(void *context, int64_t task, int thread) {
    const range_job *job = context;
    (void)thread;
    int64_t begin = task * job->length + TL_MIN(task, job->longer);
    job->range(job->context, begin, begin + job->length + (task < job->longer));
}

void tl_parallel_for(int64_t count, int64_t grain, tl_range_fn *range, void *context) {
    if (count <= 0) return;
    int threads = count / 2 < grain ? 1 : tl_thread_count();
    if (threads == 1) {
        range(context, 0, count);
        return;
    }
    int64_t ranges = TL_MIN(count / TL_MAX(grain, 1), threads * RANGES_PER_THREAD);
    if (ranges > threads) ranges -= ranges % threads;
    range_job job = {range, context, count / ranges, count % ranges};
    tl_parallel_tasks(ranges, threads, run_range, &job);
}

/* Counts of rounds. Others watch `done`, so `claimed` has a line of its own, which stays put. */
typedef struct round_part {
    alignas(CACHE_LINE) _Atomic int64_t claimed;
    alignas(CACHE_LINE) _Atomic int64_t done;
} round_part;

typedef struct rounds_job {
    tl_round_fn *work;
    void *context;
    int64_t rounds;
    int part_count;
    round_part parts[TL_MOST_PARTS_OF_A_ROUND];
} rounds_job;

static bool take_part(rounds_job *job, int64_t round, int part) {
    int64_t unclaimed = round;
    if (atomic_load_explicit(&job->parts[part].claimed, memory_order_relaxed) != round ||
        !atomic_compare_exchange_strong(&job->parts[part].claimed, &unclaimed, round + 1))
        return false;
    job->work(job->context, round, part);
    atomic_store_explicit(&job->parts[part].done, round + 1, memory_order_release);
    return true;
}

/* A thread takes over a part that nobody has claimed, so it waits only for work in progress. */
static void take_rounds(void *context, int64_t own, int thread) {
    (void)thread;
    rounds_job *job = context;
    bool is_deserted[TL_MOST_PARTS_OF_A_ROUND] = {false};
    is_deserted[own] = true;
    for (int64_t round = 0; round < job->rounds; round++)
        for (int i = 0; i < job->part_count; i++) {
            int part = (int)(own + i) % job->part_count;
            _Atomic int64_t *done = &job->parts[part].done;
            if (is_deserted[part]) is_deserted[part] = take_part(job, round, part) || part == own;
            for (unsigned turns = 0; atomic_load_explicit(done, memory_order_acquire) <= round;) {
                if (turns == PAUSES_BEFORE_HELPING)
                    is_deserted[part] |= take_part(job, round, part);
                relax(&turns);
            }
        }
}

void tl_parallel_rounds(int64_t rounds, int parts, tl_round_fn *work_on, void *context) {
    rounds_job job = {.work = work_on, .context = context, .rounds = rounds, .part_count = parts};
    tl_parallel_tasks(parts, parts, take_rounds, &job);
}

typedef struct stoppable_job {
    tl_task_fn *task;
    tl_range_fn *range;
    void *context;
    int64_t first_piece;
} stoppable_job;

static void run_task_unless_stopped(void *context, int64_t task, int thread) {
    const stoppable_job *job = context;
    if (!tl_should_stop()) job->task(job->context, task, thread);
}

void tl_stoppable_tasks(int64_t count, int max_threads, tl_task_fn *task, void *context) {
    if (count == 1) task(context, 0, 0);
    else
        tl_parallel_tasks(count, max_threads, run_task_unless_stopped,
                          &(stoppable_job){.task = task, .context = context});
}

/* A grain may hide any amount of work, so pieces start small and grow until the rough clock can see
 * them. The last takes the remainder, so none is below the grain. */
static void run_in_pieces(void *context, int64_t begin, int64_t end) {
    const stoppable_job *job = context;
    for (int64_t piece = job->first_piece; !tl_should_stop();) {
        if ((end - begin) / 2 < piece) {
            job->range(job->context, begin, end);
            return;
        }
        int64_t start_ns = tl_rough_now_ns();
        job->range(job->context, begin, begin + piece);
        begin += piece;
        if (tl_rough_now_ns() == start_ns) piece *= 2;
    }
}

void tl_stoppable_for(int64_t count, int64_t grain, tl_range_fn *range, void *context) {
    if (count / 2 < grain) {
        if (count > 0) range(context, 0, count);
        return;
    }
    stoppable_job job = {.range = range, .context = context};
    if (!tl_checked_mul(TL_MAX(grain, 1), GRAINS_OF_A_FIRST_PIECE, &job.first_piece))
        job.first_piece = count;
    tl_parallel_for(count, grain, run_in_pieces, &job);
}
