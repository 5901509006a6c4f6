#include "base/os/executable.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static bool is_forbidden;

void *tl_make_executable(const void *code, size_t bytes) {
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    memcpy(pages, code, bytes);
    __builtin___clear_cache(pages, pages + bytes);
    if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0) return pages;
    if (errno != ENOMEM) __atomic_store_n(&is_forbidden, true, __ATOMIC_RELAXED);
    munmap(pages, bytes);
    return NULL;
}

void tl_free_executable(void *code, size_t bytes) { munmap(code, bytes); }

bool tl_may_make_executable(void) { return !__atomic_load_n(&is_forbidden, __ATOMIC_RELAXED); }
