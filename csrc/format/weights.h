/* Loading a file's data into storages.
 *
 * The plain weights are needed again only when a fused region declines, so large ones should cost
 * no memory once they are packed. Mapping the model's own file would do that, but whoever
 * overwrites it would change the weights or crash the process. So they are copied to a temporary
 * file that has no name, and that is mapped. Where there is no disk for it, they stay in memory. */
#ifndef TL_FORMAT_WEIGHTS_H
#define TL_FORMAT_WEIGHTS_H

#include "format/envelope.h"
#include "values/mapping.h"

typedef struct tl_stored_storage {
    int64_t bytes;
    bool is_constant;
    tl_storage *storage; /* once it is loaded */
} tl_stored_storage;

/* Zero-initialise, then list the storages, whose sizes add up to the data's. */
typedef struct tl_weights {
    int64_t count;
    tl_stored_storage *items;
    tl_mapping *mapping; /* may be NULL */
} tl_weights;

/* Reads the data that starts at `offset`, and verifies the checksum after it. */
tl_status tl_load_weights(tl_weights *weights, const tl_file_source *source, int64_t offset,
                          tl_error *err);
/* Drops the loader's references to the storages. */
void tl_release_storages(tl_weights *weights);
/* Drops its reference to the mapping, and gives back the pages that were touched. Accepts NULL. */
void tl_evict_mapping(tl_mapping *mapping);

#endif
