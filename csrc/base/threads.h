/* The process's one thread pool. Workers start on first need, spin briefly between jobs and then
 * sleep; the pool survives fork. */
#ifndef TL_BASE_THREADS_H
#define TL_BASE_THREADS_H

#include "base/watch.h"

enum { TL_MAX_THREADS = 256 };

/* The caller counts as one. The default is TVMLITE_NUM_THREADS, OMP_NUM_THREADS, or else what the
 * affinity mask and the CPU quota allow. It may change between an operator's plan step and its run
 * step. */
int tl_thread_count(void);
void tl_set_thread_count(int count);

typedef void tl_task_fn(void *context, int64_t task, int thread);

/* Runs tasks 0 to count - 1 on at most `max_threads` threads, and returns when all are done.
 * `thread` is below `max_threads`, and no two tasks run at once with the same one, so it can pick
 * scratch memory. Thread t starts on the t-th share of the tasks, so repeated jobs find their data
 * in the same core's cache, and then helps the others. When the pool is busy (a nested or a
 * concurrent call) the caller does all the work, so tasks must never wait for one another. */
void tl_parallel_tasks(int64_t count, int max_threads, tl_task_fn *task, void *context);

typedef void tl_range_fn(void *context, int64_t begin, int64_t end);

/* Covers [0, count) with ranges of at least `grain` items. Less than two grains stay on the caller.
 */
void tl_parallel_for(int64_t count, int64_t grain, tl_range_fn *range, void *context);

enum { TL_MOST_PARTS_OF_A_ROUND = 16 };
typedef void tl_round_fn(void *context, int64_t round, int part);

/* Runs every part of each round, after all those of the round before. A part stays on one thread
 * while that keeps up. Meeting after a round costs a fraction of starting a job. */
void tl_parallel_rounds(int64_t rounds, int parts, tl_round_fn *work_on, void *context);

/* The first two for work that may be left unfinished, on the terms of base/watch.h. Once the call
 * is to stop they start no further task, or piece of a range. */
void tl_stoppable_tasks(int64_t count, int max_threads, tl_task_fn *task, void *context);
void tl_stoppable_for(int64_t count, int64_t grain, tl_range_fn *range, void *context);

#endif
