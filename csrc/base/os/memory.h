/* What malloc does not offer. The core allocates through base/alloc.h, not from here. */
#ifndef TL_BASE_OS_MEMORY_H
#define TL_BASE_OS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* A block for free(), on huge pages when it is large; NULL means no memory. */
void *tl_allocate_aligned(size_t bytes, size_t alignment);

/* Asks for all the pages of a block that is about to be filled, which costs less than a fault for
 * each. It is only a hint. */
void tl_prefault(void *block, size_t bytes);

/* Has malloc give the system the pages that are free. It may take some milliseconds. */
void tl_return_free_pages(void);

/* Whether the process has a limit on its address space or its data. */
bool tl_memory_is_limited(void);
/* Whether this much fresh memory could be mapped just now. */
bool tl_can_map(size_t bytes);

#endif
