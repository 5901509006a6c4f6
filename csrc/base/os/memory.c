#include "base/os/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { HUGE_PAGE = 2 << 20 };

void *tl_allocate_aligned(size_t bytes, size_t alignment) {
    void *block;
    if (posix_memalign(&block, bytes >= HUGE_PAGE ? HUGE_PAGE : alignment, bytes)) return NULL;
#ifdef MADV_HUGEPAGE
    /* Whole pages only, so that the tail costs no more memory than it uses. */
    if (bytes >= HUGE_PAGE) madvise(block, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return block;
}

void tl_prefault(void *block, size_t bytes) {
#ifdef MADV_POPULATE_WRITE
    enum { PAGE = 4096, FEW_PAGES = 8 * PAGE };
    size_t before_page = -(uintptr_t)block % PAGE;
    if (bytes > FEW_PAGES)
        madvise((char *)block + before_page, (bytes - before_page) / PAGE * PAGE,
                MADV_POPULATE_WRITE);
#else
    (void)block, (void)bytes;
#endif
}

/* Other C libraries need no telling. */
void tl_return_free_pages(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static bool is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

bool tl_memory_is_limited(void) { return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA); }

bool tl_can_map(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages != MAP_FAILED && munmap(pages, bytes) == 0;
}
