/* A zip archive's central directory, reduced to the records of the model that it holds. */
#ifndef TL_FRONTEND_ARCHIVE_DIRECTORY_H
#define TL_FRONTEND_ARCHIVE_DIRECTORY_H

#include <string.h>

#include "frontend/archive/zip.h"

typedef struct tl_zip_entry {
    tl_record record; /* first, so that a record leads to its entry */
    int64_t header_offset, stored_size;
    uint32_t checksum;
    bool is_deflated;
    tl_storage *storage; /* once it is read as one */
} tl_zip_entry;

typedef struct tl_zip_directory {
    tl_zip_entry *entries; /* sorted by name, each name once */
    int64_t count;
} tl_zip_directory;

/* The entries and their names live in `arena`. The limits of zip.h on the whole archive hold. */
tl_status tl_read_zip_directory(const tl_file_source *source, tl_arena *arena,
                                tl_zip_directory *directory, tl_error *err);

/* An unsigned little-endian number of up to 8 bytes. One beyond INT64_MAX comes out negative. */
static inline int64_t tl_little_endian(const uint8_t *bytes, size_t length) {
    int64_t number = 0;
    memcpy(&number, bytes, length);
    return number;
}

#endif
