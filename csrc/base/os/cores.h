/* Which cores the process may use, and for how much of their time. */
#ifndef TL_BASE_OS_CORES_H
#define TL_BASE_OS_CORES_H

#include <stdbool.h>

/* By the affinity mask and the CPU quota; at least 1. Under OMP_PROC_BIND and its like, an OpenMP
 * library binds the thread that loads it to one core. The other cores that it found count too. */
int tl_usable_cpu_count(void);
/* How many cores' time the cgroups listed in the file `membership` allow, going by the hierarchy at
 * `mount`; infinity if they set no limit. */
double tl_cpu_quota(const char *membership, const char *mount);

/* The size of a core's second-level cache, or 0 or less if the system does not say. */
long tl_second_cache_bytes(void);

/* Lets a new thread, which inherits such a binding, run on those other cores. */
void tl_unbind_thread(void);

/* Calls `function` with this thread confined to one core, where the system can do that. */
void tl_run_on_one_core(void (*function)(void *data), void *data);

#if defined(__aarch64__)
bool tl_cores_have_neon_dot_products(void);
#endif

#endif
