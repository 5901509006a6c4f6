#include "format/weights.h"

#include "base/alloc.h"
#include "base/os/files.h"
#include "format/checksum.h"

enum {
    MAPPED_STORAGE_BYTES = 16 << 10, /* smaller ones, such as biases, are used as they are */
    MAPPED_TOTAL_BYTES = 4 << 20,    /* less is not worth a file */
    CHUNK_BYTES = 256 << 10,
};

static bool is_mapped(const tl_stored_storage *item) {
    return item->is_constant && item->bytes >= MAPPED_STORAGE_BYTES;
}

typedef struct data_reader {
    const tl_file_source *source;
    int64_t offset;
    uint32_t checksum;
    tl_error *err;
    /* For the mapped storages, if there are any. */
    tl_mapping *mapping;
    int descriptor;
    int64_t mapped_bytes;
    char *chunk;
} data_reader;

static tl_status read_chunk(data_reader *r, char *bytes, int64_t length) {
    TL_TRY(tl_read_bytes(r->source, r->offset, bytes, length, r->err));
    r->offset += length;
    r->checksum = tl_crc32(r->checksum, bytes, (size_t)length);
    return TL_OK;
}

static tl_status read_to_memory(data_reader *r, tl_stored_storage *item) {
    TL_TRY(tl_storage_new(item->bytes, &item->storage, r->err));
    if (item->is_constant) item->storage->access = TL_CONSTANT;
    for (int64_t done = 0; done < item->bytes; done += CHUNK_BYTES)
        TL_TRY(read_chunk(r, item->storage->data + done, TL_MIN(item->bytes - done, CHUNK_BYTES)));
    return TL_OK;
}

/* Declines if the disk does. */
static tl_status read_to_mapping(data_reader *r, tl_stored_storage *item) {
    for (int64_t done = 0; done < item->bytes; done += CHUNK_BYTES) {
        int64_t length = TL_MIN(item->bytes - done, CHUNK_BYTES);
        TL_TRY(read_chunk(r, r->chunk, length));
        if (!tl_write_file(r->descriptor, r->mapped_bytes + done, r->chunk, length))
            return TL_DECLINED;
    }
    TL_TRY(tl_storage_wrap(r->mapping->data + r->mapped_bytes, item->bytes, TL_CONSTANT,
                           tl_release_mapping, r->mapping, &item->storage, r->err));
    r->mapping->references++;
    r->mapped_bytes += tl_round_up(item->bytes, TL_ALIGNMENT);
    return TL_OK;
}

static tl_status read_all(data_reader *r, tl_weights *weights) {
    for (int64_t i = 0; i < weights->count; i++) {
        tl_stored_storage *item = &weights->items[i];
        TL_TRY(r->mapping && is_mapped(item) ? read_to_mapping(r, item) : read_to_memory(r, item));
    }
    uint32_t expected;
    TL_TRY(tl_read_bytes(r->source, r->offset, &expected, sizeof expected, r->err));
    return r->checksum == expected ? TL_OK : tl_fail_damaged(r->err, "its data fails its checksum");
}

/* The mapping is made first, and sees the writes that follow. */
static tl_status read_through_file(data_reader r, tl_weights *weights, int64_t bytes) {
    char *data = tl_map_file(r.descriptor, (size_t)bytes);
    if (!data) return TL_DECLINED;
    r.mapping = weights->mapping = tl_malloc(sizeof *r.mapping);
    if (!r.mapping) {
        tl_unmap_file(data, (size_t)bytes);
        return tl_fail_memory(r.err);
    }
    *r.mapping = (tl_mapping){1, data, (size_t)bytes};
    r.chunk = tl_malloc(CHUNK_BYTES);
    tl_status status = r.chunk ? read_all(&r, weights) : tl_fail_memory(r.err);
    tl_free(r.chunk);
    return status;
}

tl_status tl_load_weights(tl_weights *weights, const tl_file_source *source, int64_t offset,
                          tl_error *err) {
    data_reader r = {.source = source, .offset = offset, .err = err};
    int64_t bytes = 0;
    for (int64_t i = 0; i < weights->count; i++)
        if (is_mapped(&weights->items[i]))
            bytes += tl_round_up(weights->items[i].bytes, TL_ALIGNMENT);
    r.descriptor = bytes >= MAPPED_TOTAL_BYTES ? tl_open_temporary_file(bytes) : -1;
    if (r.descriptor >= 0) {
        tl_status status = read_through_file(r, weights, bytes);
        tl_close_file(r.descriptor);
        if (status != TL_DECLINED) return status;
        tl_release_storages(weights);
        tl_evict_mapping(weights->mapping);
        weights->mapping = NULL;
    }
    return read_all(&r, weights);
}

void tl_release_storages(tl_weights *weights) {
    for (int64_t i = 0; i < weights->count; i++) {
        if (weights->items[i].storage) tl_storage_release(weights->items[i].storage);
        weights->items[i].storage = NULL;
    }
}

void tl_evict_mapping(tl_mapping *mapping) {
    if (!mapping) return;
    tl_evict_pages(mapping->data, mapping->bytes);
    tl_release_mapping(mapping);
}
