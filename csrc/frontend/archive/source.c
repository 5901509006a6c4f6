#include "frontend/archive/source.h"

#include <string.h>
#include <zlib.h>

#include "base/os/files.h"
#include "base/threads.h"

tl_status tl_read_bytes(const tl_file_source *source, int64_t offset, void *bytes, int64_t length,
                        tl_error *err) {
    offset += source->start;
    if (!source->bytes) return tl_read_file(source->descriptor, offset, bytes, length, err);
    memcpy(bytes, source->bytes + offset, (size_t)length);
    return TL_OK;
}

/* Checking a model's weights takes longer than reading them, so threads share it. */
enum { LEAST_PART_BYTES = 128 << 10, MOST_PARTS = 8 };

typedef struct checksum_job {
    const uint8_t *bytes;
    size_t part_bytes;
    uLong checksums[MOST_PARTS];
} checksum_job;

static void check_part(void *context, int64_t part, int thread) {
    (void)thread;
    checksum_job *job = context;
    job->checksums[part] = crc32_z(0, job->bytes + (size_t)part * job->part_bytes, job->part_bytes);
}

uint32_t tl_crc32(uint32_t checksum, const void *bytes, size_t length) {
    size_t parts = TL_MIN(length / LEAST_PART_BYTES, (size_t)TL_MIN(tl_thread_count(), MOST_PARTS));
    if (parts < 2) return length ? (uint32_t)crc32_z(checksum, bytes, length) : checksum;
    checksum_job job = {bytes, .part_bytes = length / parts};
    tl_parallel_tasks((int64_t)parts, (int)parts, check_part, &job);
    uLong whole = checksum;
    for (size_t i = 0; i < parts; i++)
        whole = crc32_combine(whole, job.checksums[i], (z_off_t)job.part_bytes);
    return (uint32_t)crc32_z(whole, job.bytes + parts * job.part_bytes, length % parts);
}
