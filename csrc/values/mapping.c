#include "values/mapping.h"

#include "base/alloc.h"
#include "base/os/files.h"

void tl_release_mapping(void *mapping) {
    tl_mapping *owner = mapping;
    if (__atomic_sub_fetch(&owner->references, 1, __ATOMIC_ACQ_REL) != 0) return;
    tl_unmap_file(owner->data, owner->bytes);
    tl_free(owner);
}

void tl_evict_storage(const tl_storage *storage) {
    if (storage->release == tl_release_mapping && storage->access == TL_CONSTANT &&
        !storage->written)
        tl_evict_pages(storage->data, (size_t)storage->bytes);
}
