#include "base/os/cores.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#ifdef __linux__
#include <link.h>
#endif

#include "base/os/library.h"
#include "base/os/numbers.h"
#include "base/os/process.h"

enum { PATH_CAPACITY = 1024 };

/* Up to two numbers from the start of a file; those that are missing stay as they were. */
static void read_numbers(const char *folder, const char *name, double numbers[2]) {
    char path[2 * PATH_CAPACITY], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return;
    char *next = fgets(line, sizeof line, file);
    for (int i = 0; next && i < 2; i++) {
        char *end;
        double number = tl_parse_float(next, &end);
        if (end == next) break;
        numbers[i] = number;
        next = end;
    }
    fclose(file);
}

static double quota_in(const char *folder) {
    double limit[2] = {0, 0}, period[2] = {0, 0};
    read_numbers(folder, "cpu.max", limit);
    if (limit[0] > 0 && limit[1] > 0) return limit[0] / limit[1];
    read_numbers(folder, "cpu.cfs_quota_us", limit);
    read_numbers(folder, "cpu.cfs_period_us", period);
    return limit[0] > 0 && period[0] > 0 ? limit[0] / period[0] : INFINITY;
}

double tl_cpu_quota(const char *membership, const char *mount) {
    double quota = INFINITY;
    FILE *file = fopen(membership, "re");
    if (!file) return quota;
    char line[PATH_CAPACITY / 2], folder[PATH_CAPACITY];
    while (fgets(line, sizeof line, file)) {
        /* "0::/path" in version 2 of cgroups; "3:cpu,cpuacct:/path" in version 1. */
        bool unified = strncmp(line, "0::", 3) == 0;
        char *group = strchr(line, '/');
        if (!group || !(unified || strstr(line, ":cpu,") || strstr(line, "cpu:"))) continue;
        group[strcspn(group, "\n")] = '\0';
        /* Every ancestor limits the group too, and in a container only some of them are visible. */
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s%s%s", mount, unified ? "" : "/cpu", group);
            quota = fmin(quota, quota_in(folder));
        }
    }
    fclose(file);
    return quota;
}

#ifdef __linux__
typedef struct openmp_libraries {
    int count;
    const char *paths[8];
} openmp_libraries;

/* Wheels rename their copies, as in libgomp-a34b3233.so.1. */
static int note_if_openmp(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    openmp_libraries *found = data;
    const char *path = library->dlpi_name;
    if (strstr(path, "libgomp") || strstr(path, "libomp") || strstr(path, "libiomp"))
        found->paths[found->count++] = path;
    return found->count == TL_COUNT_OF(found->paths);
}

static void add_places(const char *path, cpu_set_t *cores) {
    tl_error ignored;
    void *library = tl_open_library(path, &ignored);
    if (!library) return;
    tl_library_function count_places = tl_library_symbol(library, "omp_get_num_places");
    tl_library_function count_cores = tl_library_symbol(library, "omp_get_place_num_procs");
    tl_library_function list_cores = tl_library_symbol(library, "omp_get_place_proc_ids");
    if (!count_places || !count_cores || !list_cores) return;
    for (int place = ((int (*)(void))count_places)(); place-- > 0;) {
        int listed[CPU_SETSIZE], count = ((int (*)(int))count_cores)(place);
        if (count > CPU_SETSIZE) continue;
        ((void (*)(int, int *))list_cores)(place, listed);
        for (int i = 0; i < count; i++) CPU_SET(listed[i], cores);
    }
}

static bool find_usable_cores(cpu_set_t *cores) {
    if (sched_getaffinity(0, sizeof *cores, cores) != 0) return false;
    static const char *const bindings[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                           "KMP_AFFINITY"};
    openmp_libraries found = {0};
    for (size_t i = 0; i < TL_COUNT_OF(bindings) && !found.count; i++)
        if (tl_environment(bindings[i])) dl_iterate_phdr(note_if_openmp, &found);
    for (int i = 0; i < found.count; i++) add_places(found.paths[i], cores);
    return true;
}
#endif

int tl_usable_cpu_count(void) {
    double count = (double)sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (find_usable_cores(&allowed)) count = CPU_COUNT(&allowed);
    count = fmin(count, ceil(tl_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup")));
#endif
    return (int)fmax(count, 1);
}

long tl_second_cache_bytes(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    return sysconf(_SC_LEVEL2_CACHE_SIZE);
#else
    return 0;
#endif
}

void tl_unbind_thread(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (find_usable_cores(&allowed)) (void)sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

void tl_run_on_one_core(void (*function)(void *data), void *data) {
#ifdef __linux__
    cpu_set_t allowed, current;
    CPU_ZERO(&current);
    int cpu = sched_getcpu();
    if (cpu >= 0) CPU_SET(cpu, &current);
    bool pinned = sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
                  sched_setaffinity(0, sizeof current, &current) == 0;
#endif
    function(data);
#ifdef __linux__
    if (pinned) (void)sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
bool tl_cores_have_neon_dot_products(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#elif defined(__aarch64__) && defined(__APPLE__)
bool tl_cores_have_neon_dot_products(void) { return true; }
#elif defined(__aarch64__)
bool tl_cores_have_neon_dot_products(void) { return false; }
#endif
