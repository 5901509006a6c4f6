/* Every allocation of the core goes through here, so that tests can count it and make it fail. */
#ifndef TL_BASE_ALLOC_H
#define TL_BASE_ALLOC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TL_ALIGNMENT = 64 };

/* As in libc, except that a size of 0 gives a real block. NULL means no memory. */
void *tl_malloc(size_t bytes);
void *tl_calloc(size_t count, size_t size);
void *tl_realloc(void *block, size_t bytes);
void *tl_malloc_aligned(size_t bytes); /* to TL_ALIGNMENT; on huge pages when it is large */
void tl_free(void *block);

/* Makes room for `needed` items in the growing array that `items` points to (a `T **`). */
bool tl_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Short-lived blocks, aligned to TL_ALIGNMENT and recycled through bounded caches: a loop of steady
 * shapes never reaches malloc. Any thread may free a block, giving the size that was asked for. */
void *tl_pool_alloc(size_t bytes);
void tl_pool_free(void *block, size_t bytes);
/* Lets the shared cache grow larger until the next trim. A backward pass frees all that the forward
 * pass has kept, and the next call wants it again. */
void tl_pool_widen(void);
/* Gives the shared cache and this thread's back to the system. Large blocks that are freed later go
 * there too, until one is asked for again. */
void tl_pool_trim(void);
/* Gives back the large blocks that nobody has wanted for a second. It is cheap enough to follow
 * every call. */
void tl_pool_trim_idle(void);

/* Blocks taken from the system so far, and those not given back yet (cached ones included). */
int64_t tl_allocation_count(void);
int64_t tl_live_allocation_count(void);

/* For tests. The allocation after the next `successes` fails, once; a negative count disarms.
 * While armed, the caches are bypassed. Returns whether the previous arming is still pending. */
bool tl_fail_allocation_after(int64_t successes);
/* Larger single requests fail. SIZE_MAX lifts the limit. */
void tl_limit_allocation_size(size_t bytes);

/* The same for this thread alone, around work that is worth doing only if it is small. */
void tl_limit_thread_allocations(size_t bytes);

#endif
