#include "frontend/archive/source.h"

#include <string.h>
#include <zlib.h>

#include "base/os/files.h"

tl_status tl_read_bytes(const tl_file_source *source, int64_t offset, void *bytes, int64_t length,
                        tl_error *err) {
    offset += source->start;
    if (!source->bytes) return tl_read_file(source->descriptor, offset, bytes, length, err);
    memcpy(bytes, source->bytes + offset, (size_t)length);
    return TL_OK;
}

uint32_t tl_crc32(uint32_t checksum, const void *bytes, size_t length) {
    return length ? (uint32_t)crc32_z(checksum, bytes, length) : checksum;
}
