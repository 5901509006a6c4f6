#include "format/envelope.h"

#include <inttypes.h>
#include <string.h>

/* The first three members are the same in every version, so that a newer file can be told from a
 * damaged one. */
typedef struct stored_header {
    char magic[8];
    uint32_t version;
    uint32_t version_checksum;
    int64_t program_bytes, data_bytes;
    uint32_t program_checksum;
    uint32_t header_checksum;
} stored_header;
_Static_assert(sizeof(stored_header) == TL_HEADER_BYTES, "the header has no padding");

#define CHECKSUM_BEFORE(stored, member) tl_crc32(0, (stored), offsetof(stored_header, member))

void tl_encode_header(const tl_header *header, uint8_t bytes[TL_HEADER_BYTES]) {
    stored_header stored = {.version = header->version,
                            .program_bytes = header->program_bytes,
                            .data_bytes = header->data_bytes,
                            .program_checksum = header->program_checksum};
    memcpy(stored.magic, TL_MAGIC, sizeof stored.magic);
    stored.version_checksum = CHECKSUM_BEFORE(&stored, version_checksum);
    stored.header_checksum = CHECKSUM_BEFORE(&stored, header_checksum);
    memcpy(bytes, &stored, sizeof stored);
}

static tl_status fail_truncated(int64_t size, int64_t needed, tl_error *err) {
    return tl_fail(err, TL_ERR_FORMAT,
                   "the file is truncated: it has %" PRId64 " bytes, and needs %" PRId64, size,
                   needed);
}

static tl_status check_identity(const stored_header *stored, int64_t size, tl_error *err) {
    if (size < TL_HEADER_BYTES) return fail_truncated(size, TL_HEADER_BYTES, err);
    if (stored->version_checksum != CHECKSUM_BEFORE(stored, version_checksum) || !stored->version)
        return tl_fail_damaged(err, "its version fails its checksum");
    if (stored->version > TL_FORMAT_VERSION)
        return tl_fail(err, TL_ERR_FORMAT,
                       "the file is of format version %" PRIu32
                       ", newer than this release's %d: upgrade tvmlite",
                       stored->version, TL_FORMAT_VERSION);
    return TL_OK;
}

tl_status tl_read_header(const tl_file_source *source, tl_header *header, tl_error *err) {
    stored_header stored = {0};
    TL_TRY(tl_read_bytes(source, 0, &stored, TL_MIN(source->size, TL_HEADER_BYTES), err));
    TL_TRY(check_identity(&stored, source->size, err));
    if (stored.header_checksum != CHECKSUM_BEFORE(&stored, header_checksum))
        return tl_fail_damaged(err, "its header fails its checksum");
    if (stored.program_bytes < 0 || stored.program_bytes > TL_MAX_PROGRAM_BYTES)
        return tl_fail(err, TL_ERR_FORMAT, "the file's program is beyond the limit of %d bytes",
                       TL_MAX_PROGRAM_BYTES);
    int64_t size = TL_HEADER_BYTES + stored.program_bytes + TL_TRAILER_BYTES;
    if (stored.data_bytes < 0 || !tl_checked_add(size, stored.data_bytes, &size))
        return tl_fail_damaged(err, "it declares an impossible size");
    if (source->size < size) return fail_truncated(source->size, size, err);
    if (source->size > size)
        return tl_fail_damaged(err, "%" PRId64 " bytes follow its end", source->size - size);
    *header = (tl_header){stored.program_bytes, stored.data_bytes, stored.program_checksum,
                          stored.version};
    return TL_OK;
}
