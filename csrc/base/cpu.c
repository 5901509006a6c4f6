#include "base/cpu.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

tl_isa tl_active_isa = TL_ISA_baseline;

const char *tl_isa_name(tl_isa isa) {
#define NAME(name, ...) #name,
    static const char *const names[] = {TL_ISAS(NAME, 0)};
    return names[isa];
}

bool tl_isa_runs_here(tl_isa isa) {
#if defined(__x86_64__)
    /* These also ask whether the operating system saves the registers. Every CPU with AVX2 has
     * F16C. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == TL_ISA_avx2) return avx2;
    if (isa == TL_ISA_avx512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
    return isa < TL_ISA_COUNT;
}

tl_status tl_select_isa(const char *name, tl_error *err) {
    for (int isa = TL_ISA_COUNT - 1; isa >= 0; isa--) {
        if (tl_isa_runs_here(isa) && (!name || !*name || strcmp(name, tl_isa_name(isa)) == 0)) {
            tl_active_isa = isa;
            return TL_OK;
        }
    }
    tl_error_set(err, "TVMLITE_ISA is '%s', but this build on this CPU runs only:", name);
    for (int isa = 0; isa < TL_ISA_COUNT; isa++)
        if (tl_isa_runs_here(isa)) tl_error_append(err, " %s", tl_isa_name(isa));
    return TL_ERR_ARGUMENT;
}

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
        double number = strtod(next, &end);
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

int tl_usable_cpu_count(void) {
    double count = (double)sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
    count = fmin(count, ceil(tl_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup")));
#endif
    return (int)fmax(count, 1);
}
