/* Storages that lie in a private mapping of a file, each on pages of its own. Unless it has been
 * written, one's pages can be given back, and are read again on the next touch. */
#ifndef TL_VALUES_MAPPING_H
#define TL_VALUES_MAPPING_H

#include "values/tensor.h"

typedef struct tl_mapping {
    uint32_t references; /* atomic */
    char *data;
    size_t bytes;
} tl_mapping;

/* Also the `release` of each storage inside a mapping, with the mapping as its owner. */
void tl_release_mapping(void *mapping);

/* Gives back the pages of a constant that is as its file has it; otherwise does nothing. */
void tl_evict_storage(const tl_storage *storage);

#endif
