#include "values/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"

void tl_release_mapping(void *mapping) {
    tl_mapping *owner = mapping;
    if (__atomic_sub_fetch(&owner->references, 1, __ATOMIC_ACQ_REL) != 0) return;
    munmap(owner->data, owner->bytes);
    tl_free(owner);
}

void tl_evict_storage(const tl_storage *storage) {
    if (storage->release != tl_release_mapping) return;
    size_t lead = (uintptr_t)storage->data % (uintptr_t)sysconf(_SC_PAGESIZE);
    madvise(storage->data - lead, lead + (size_t)storage->bytes, MADV_DONTNEED);
}
