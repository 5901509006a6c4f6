/* What malloc does not offer. The core allocates through base/alloc.h, not from here. */
#ifndef TL_BASE_OS_MEMORY_H
#define TL_BASE_OS_MEMORY_H

#include <stddef.h>

/* A block for free(), on huge pages when it is large; NULL means no memory. */
void *tl_allocate_aligned(size_t bytes, size_t alignment);

#endif
