/* The allocator's pool, the thread pool and the CPU quota. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/os/cores.h"
#include "base/threads.h"
#include "expect.h"

static void pool_blocks_are_aligned_and_whole(void) {
    int64_t live = tl_live_allocation_count();
    for (size_t bytes = 0; bytes < 5000000; bytes += 1 + bytes / 7) {
        char *first = tl_pool_alloc(bytes), *second = tl_pool_alloc(bytes);
        EXPECT(first && second && (uintptr_t)first % TL_ALIGNMENT == 0);
        memset(first, 1, bytes);
        memset(second, 2, bytes);
        EXPECT(bytes == 0 || (first[0] == 1 && first[bytes - 1] == 1));
        tl_pool_free(first, bytes);
        tl_pool_free(second, bytes);
    }
    EXPECT(tl_pool_alloc(SIZE_MAX - 8) == NULL);
    tl_pool_trim();
    EXPECT(tl_live_allocation_count() == live);
}

enum { TASKS = 101, THREADS = 3 };

typedef struct tally {
    atomic_int visits[TASKS], busy[THREADS], nested;
} tally;

static void count_nested(void *context, int64_t begin, int64_t end) {
    ((tally *)context)->nested += (int)(end - begin);
}

static void visit(void *context, int64_t task, int thread) {
    tally *counts = context;
    EXPECT(thread < THREADS && counts->busy[thread]++ == 0);
    counts->visits[task]++;
    tl_parallel_for(10, 1, count_nested, counts);
    counts->busy[thread]--;
}

static void every_task_runs_once(void) {
    tl_set_thread_count(THREADS + 1);
    for (int count = 0; count <= TASKS; count++) {
        tally counts = {0};
        tl_parallel_tasks(count, THREADS, visit, &counts);
        for (int task = 0; task < TASKS; task++) EXPECT(counts.visits[task] == (task < count));
        EXPECT(counts.nested == 10 * count);
        tl_parallel_for(count, 7, count_nested, &counts);
        EXPECT(counts.nested == 11 * count);
    }
}

enum { ROUNDS = 300 };

typedef struct round_tally {
    int parts;
    int visits[ROUNDS][TL_MOST_PARTS_OF_A_ROUND];
} round_tally;

static void visit_part(void *context, int64_t round, int part) {
    round_tally *counts = context;
    for (int other = 0; round > 0 && other < counts->parts; other++)
        EXPECT(counts->visits[round - 1][other] == 1);
    counts->visits[round][part]++;
}

/* Also with fewer threads than parts, and more threads than cores. */
static void rounds_follow_one_another(void) {
    for (int threads = 1; threads <= THREADS + 2; threads++)
        for (int parts = 1; parts <= TL_MOST_PARTS_OF_A_ROUND; parts += parts < 4 ? 1 : 12) {
            tl_set_thread_count(threads);
            round_tally counts = {.parts = parts};
            tl_parallel_rounds(ROUNDS, parts, visit_part, &counts);
            for (int i = 0; i < ROUNDS * parts; i++)
                EXPECT(counts.visits[i / parts][i % parts] == 1);
        }
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void the_tightest_ancestor_sets_the_quota(void) {
    char folder[] = "/tmp/tvmlite-quota-XXXXXX";
    EXPECT(mkdtemp(folder) && chdir(folder) == 0);
    EXPECT(mkdir("pod", 0700) == 0 && mkdir("pod/app", 0700) == 0 && mkdir("cpu", 0700) == 0);
    write_file("groups", "0::/pod/app\n");
    write_file("pod/app/cpu.max", "max 100000\n");
    EXPECT(isinf(tl_cpu_quota("groups", ".")));
    write_file("pod/cpu.max", "250000 100000\n");
    EXPECT(tl_cpu_quota("groups", ".") == 2.5);
    write_file("groups", "5:cpuset:/pod\n4:cpu,cpuacct:/not/visible\n");
    write_file("cpu/cpu.cfs_quota_us", "50000\n");
    write_file("cpu/cpu.cfs_period_us", "100000\n");
    EXPECT(tl_cpu_quota("groups", ".") == 0.5);
    const char *made[] = {"groups", "pod/app/cpu.max",      "pod/cpu.max",           "pod/app",
                          "pod",    "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us", "cpu",
                          folder};
    for (size_t i = 0; i < TL_COUNT_OF(made); i++) EXPECT(remove(made[i]) == 0);
}

int main(void) {
    pool_blocks_are_aligned_and_whole();
    every_task_runs_once();
    rounds_follow_one_another();
    the_tightest_ancestor_sets_the_quota();
    return 0;
}
