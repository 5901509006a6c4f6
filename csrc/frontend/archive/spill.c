#include "frontend/archive/spill.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os/files.h"

enum {
    SPILLED_STORAGE_BYTES = 16 << 10, /* smaller ones, such as biases, are used as they are */
    SPILLED_TOTAL_BYTES = 4 << 20,    /* less is not worth a file */
    CHUNK_BYTES = 1 << 20,
};

/* No two storages share a page, since evicting one must not undo writes to another. */
static int64_t room_for(int64_t bytes) { return tl_round_up(bytes, (int64_t)tl_page_bytes()); }

void tl_spill_expect(tl_spill *spill, int64_t bytes) {
    if (bytes >= SPILLED_STORAGE_BYTES) spill->expected_bytes += room_for(bytes);
}

/* The mapping is made first, and sees the writes that follow. */
static tl_status open_file(tl_spill *spill, tl_error *err) {
    spill->was_opened = true;
    size_t bytes = (size_t)spill->expected_bytes;
    int descriptor = bytes >= SPILLED_TOTAL_BYTES ? tl_open_temporary_file((int64_t)bytes) : -1;
    if (descriptor < 0) return TL_OK;
    tl_mapping *mapping = tl_malloc(sizeof *mapping);
    spill->chunk = mapping ? tl_malloc(CHUNK_BYTES) : NULL;
    char *data = spill->chunk ? tl_map_file(descriptor, bytes) : NULL;
    if (!data) {
        tl_free(mapping);
        tl_close_file(descriptor);
        return spill->chunk ? TL_OK : tl_fail_memory(err);
    }
    *mapping = (tl_mapping){1, data, bytes};
    spill->mapping = mapping;
    spill->descriptor = descriptor;
    return TL_OK;
}

static tl_status read_to_memory(const tl_byte_stream *stream, char *data, int64_t bytes,
                                tl_error *err) {
    for (int64_t done = 0; done < bytes; done += CHUNK_BYTES)
        TL_TRY(stream->read(stream->data, data + done, TL_MIN(bytes - done, CHUNK_BYTES), err));
    return TL_OK;
}

/* What the disk does not take goes into the mapping's own pages. */
static tl_status read_to_file(tl_spill *spill, const tl_byte_stream *stream, tl_storage *storage,
                              tl_error *err) {
    int64_t offset = storage->data - spill->mapping->data;
    for (int64_t done = 0; done < storage->bytes; done += CHUNK_BYTES) {
        int64_t length = TL_MIN(storage->bytes - done, CHUNK_BYTES);
        TL_TRY(stream->read(stream->data, spill->chunk, length, err));
        if (tl_write_file(spill->descriptor, offset + done, spill->chunk, length)) continue;
        memcpy(storage->data + done, spill->chunk, (size_t)length);
        storage->written = true;
    }
    return TL_OK;
}

tl_status tl_spill_read(tl_spill *spill, const tl_byte_stream *stream, int64_t bytes,
                        tl_storage **out, tl_error *err) {
    bool is_large = bytes >= SPILLED_STORAGE_BYTES;
    if (is_large && !spill->was_opened) TL_TRY(open_file(spill, err));
    tl_storage *storage;
    tl_status status;
    if (is_large && spill->mapping && bytes <= spill->expected_bytes - spill->used_bytes) {
        TL_TRY(tl_storage_wrap(spill->mapping->data + spill->used_bytes, bytes, TL_WRITABLE,
                               tl_release_mapping, spill->mapping, &storage, err));
        spill->mapping->references++;
        spill->used_bytes += room_for(bytes);
        status = read_to_file(spill, stream, storage, err);
    } else {
        TL_TRY(tl_storage_new(bytes, &storage, err));
        status = read_to_memory(stream, storage->data, bytes, err);
    }
    if (status == TL_OK) *out = storage;
    else tl_storage_release(storage);
    return status;
}

void tl_spill_release(tl_spill *spill) {
    tl_free(spill->chunk);
    if (!spill->mapping) return;
    tl_close_file(spill->descriptor);
    tl_release_mapping(spill->mapping);
}
