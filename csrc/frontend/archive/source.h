/* The bytes of a model's file, in memory or on a disk. */
#ifndef TL_FRONTEND_ARCHIVE_SOURCE_H
#define TL_FRONTEND_ARCHIVE_SOURCE_H

#include "base/status.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are little-endian, as is memory");

/* `size` bytes from `start` on: of `bytes`, or if that is NULL of the regular file that is open as
 * `descriptor`. */
typedef struct tl_file_source {
    const uint8_t *bytes;
    int descriptor;
    int64_t size, start;
} tl_file_source;

/* The range lies within the source's size. */
tl_status tl_read_bytes(const tl_file_source *source, int64_t offset, void *bytes, int64_t length,
                        tl_error *err);

/* The CRC-32 of zip. Continues from `checksum`, which is 0 at the start. */
uint32_t tl_crc32(uint32_t checksum, const void *bytes, size_t length);

#define tl_fail_damaged(err, ...) tl_fail((err), TL_ERR_FORMAT, "the file is damaged: " __VA_ARGS__)

#endif
