/* Reading a file's weights into storages.
 *
 * The plain weights are needed again only when a fused region declines, so large ones should cost
 * no memory once they are packed. Mapping the model's own file would do that, but whoever
 * overwrites it would change the weights or crash the process. So they spill into a temporary file
 * that has no name, and that is mapped. Where there is no disk for it, they stay in memory. */
#ifndef TL_FRONTEND_ARCHIVE_SPILL_H
#define TL_FRONTEND_ARCHIVE_SPILL_H

#include "values/mapping.h"

/* Bytes that are read once, in order. */
typedef struct tl_byte_stream {
    tl_status (*read)(void *data, char *bytes, int64_t length, tl_error *err);
    void *data;
} tl_byte_stream;

/* Zero-initialise to start one. */
typedef struct tl_spill {
    int64_t expected_bytes, used_bytes;
    bool was_opened;
    tl_mapping *mapping; /* NULL without a file */
    int descriptor;
    char *chunk;
} tl_spill;

/* Announces a storage that may be read. Call it for all of them before reading any. */
void tl_spill_expect(tl_spill *spill, int64_t bytes);
/* A new, writable storage with the stream's next bytes. */
tl_status tl_spill_read(tl_spill *spill, const tl_byte_stream *stream, int64_t bytes,
                        tl_storage **out, tl_error *err);
/* The storages live on. */
void tl_spill_release(tl_spill *spill);

#endif
