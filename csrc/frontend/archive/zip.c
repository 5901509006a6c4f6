#include "frontend/archive/zip.h"

#include <zlib.h>

#include "base/alloc.h"
#include "base/os/numbers.h"
#include "frontend/archive/directory.h"
#include "frontend/archive/spill.h"

struct tl_zip {
    tl_file_source source;
    tl_arena arena;
    tl_zip_directory directory;
    tl_spill spill;
};

enum { LOCAL_HEADER_BYTES = 30, INPUT_BYTES = 64 << 10, MAX_NAME_BYTES = 4096 };

static tl_zip_entry *entry_of(const tl_record *record) { return (tl_zip_entry *)record; }

tl_status tl_zip_open(const tl_file_source *source, tl_zip **out, tl_error *err) {
    tl_zip *zip = tl_calloc(1, sizeof *zip);
    if (!zip) return tl_fail_memory(err);
    zip->source = *source;
    tl_status status = tl_read_zip_directory(source, &zip->arena, &zip->directory, err);
    if (status != TL_OK) {
        tl_zip_close(zip);
        return status;
    }
    for (int64_t i = 0; i < zip->directory.count; i++)
        tl_spill_expect(&zip->spill, zip->directory.entries[i].record.size);
    *out = zip;
    return TL_OK;
}

void tl_zip_close(tl_zip *zip) {
    if (!zip) return;
    for (int64_t i = 0; i < zip->directory.count; i++) {
        tl_storage *storage = zip->directory.entries[i].storage;
        if (storage) tl_storage_release(storage);
    }
    tl_spill_release(&zip->spill);
    tl_arena_release(&zip->arena);
    tl_free(zip);
}

/* The index of the first entry whose name is not before this one. */
static int64_t lower_bound(const tl_zip *zip, const char *name) {
    int64_t low = 0, high = zip->directory.count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (strcmp(zip->directory.entries[middle].record.name, name) < 0) low = middle + 1;
        else high = middle;
    }
    return low;
}

const tl_record *tl_zip_next(const tl_zip *zip, const char *prefix, const tl_record *previous) {
    const tl_zip_entry *entries = zip->directory.entries;
    int64_t index = previous ? entry_of(previous) - entries + 1 : lower_bound(zip, prefix);
    if (index == zip->directory.count) return NULL;
    const tl_record *record = &entries[index].record;
    return strncmp(record->name, prefix, strlen(prefix)) == 0 ? record : NULL;
}

const tl_record *tl_zip_find(const tl_zip *zip, const char *format, ...) {
    char name[MAX_NAME_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int length = tl_format_list(name, sizeof name, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= MAX_NAME_BYTES) return NULL;
    const tl_record *record = tl_zip_next(zip, name, NULL);
    return record && record->name[length] == '\0' ? record : NULL;
}

/* The record's bytes as the file holds them. The local header's lengths are not the directory's:
 * PyTorch pads the former to align the data. */
static tl_status locate(const tl_zip *zip, const tl_zip_entry *entry, tl_file_source *stored,
                        tl_error *err) {
    uint8_t header[LOCAL_HEADER_BYTES] = {0};
    if (entry->header_offset <= zip->source.size - LOCAL_HEADER_BYTES)
        TL_TRY(tl_read_bytes(&zip->source, entry->header_offset, header, sizeof header, err));
    if (memcmp(header, "PK\3\4", 4) != 0)
        return tl_fail_damaged(err, "its record '%s' is not where it should be",
                               entry->record.name);
    int64_t offset = entry->header_offset + LOCAL_HEADER_BYTES + tl_little_endian(header + 26, 2) +
                     tl_little_endian(header + 28, 2);
    if (entry->stored_size > zip->source.size - offset)
        return tl_fail_damaged(err, "its record '%s' runs past its end", entry->record.name);
    *stored = zip->source;
    stored->start += offset;
    stored->size = entry->stored_size;
    return TL_OK;
}

typedef struct record_reader {
    const tl_zip_entry *entry;
    tl_file_source stored;
    int64_t offset;
    uint32_t checksum;
    z_stream inflater;
    uint8_t *input; /* NULL unless it inflates */
} record_reader;

static void *allocate_for_zlib(void *unused, unsigned count, unsigned size) {
    (void)unused;
    return tl_malloc((size_t)count * size);
}

static void free_for_zlib(void *unused, void *block) {
    (void)unused;
    tl_free(block);
}

static tl_status begin_record(const tl_zip *zip, const tl_record *record, record_reader *reader,
                              tl_error *err) {
    *reader = (record_reader){.entry = entry_of(record),
                              .inflater = {.zalloc = allocate_for_zlib, .zfree = free_for_zlib}};
    TL_TRY(locate(zip, reader->entry, &reader->stored, err));
    if (!reader->entry->is_deflated) return TL_OK;
    reader->input = tl_malloc((size_t)TL_MIN(reader->stored.size, INPUT_BYTES));
    if (reader->input && inflateInit2(&reader->inflater, -MAX_WBITS) == Z_OK) return TL_OK;
    tl_free(reader->input);
    return tl_fail_memory(err);
}

static tl_status read_stored(record_reader *reader, void *bytes, int64_t length, tl_error *err) {
    reader->offset += length;
    return tl_read_bytes(&reader->stored, reader->offset - length, bytes, length, err);
}

static tl_status read_inflated(record_reader *reader, char *bytes, int64_t length, tl_error *err) {
    z_stream *inflater = &reader->inflater;
    inflater->next_out = (Bytef *)bytes;
    inflater->avail_out = (uInt)length;
    while (inflater->avail_out > 0) {
        if (inflater->avail_in == 0) {
            inflater->next_in = reader->input;
            inflater->avail_in = (uInt)TL_MIN(reader->stored.size - reader->offset, INPUT_BYTES);
            TL_TRY(read_stored(reader, reader->input, inflater->avail_in, err));
        }
        int outcome = inflate(inflater, Z_NO_FLUSH);
        if (outcome == Z_MEM_ERROR) return tl_fail_memory(err);
        if (outcome != Z_OK && (outcome != Z_STREAM_END || inflater->avail_out > 0))
            return tl_fail_damaged(err, "its record '%s' does not inflate",
                                   reader->entry->record.name);
    }
    return TL_OK;
}

/* At most TL_MAX_RECORD_BYTES at a time. */
static tl_status read_record(void *data, char *bytes, int64_t length, tl_error *err) {
    record_reader *reader = data;
    TL_TRY(reader->input ? read_inflated(reader, bytes, length, err)
                         : read_stored(reader, bytes, length, err));
    reader->checksum = tl_crc32(reader->checksum, bytes, (size_t)length);
    return TL_OK;
}

/* Passes on the status of the reading. PyTorch can be told to write 0 for every checksum. */
static tl_status end_record(record_reader *reader, tl_status status, tl_error *err) {
    if (reader->input) inflateEnd(&reader->inflater);
    tl_free(reader->input);
    const tl_zip_entry *entry = reader->entry;
    if (status != TL_OK || entry->checksum == 0 || entry->checksum == reader->checksum)
        return status;
    return tl_fail_damaged(err, "its record '%s' fails its checksum. Download or copy it again",
                           entry->record.name);
}

tl_status tl_zip_read(tl_zip *zip, const tl_record *record, tl_arena *arena, const char **bytes,
                      tl_error *err) {
    if (record->size > TL_MAX_RECORD_BYTES)
        return tl_fail(err, TL_ERR_FORMAT, "the file's record '%s' is beyond the limit of %d MiB",
                       record->name, TL_MAX_RECORD_BYTES >> 20);
    char *content = tl_arena_alloc(arena, (size_t)record->size + 1, 1);
    if (!content) return tl_fail_memory(err);
    record_reader reader;
    TL_TRY(begin_record(zip, record, &reader, err));
    *bytes = content;
    return end_record(&reader, read_record(&reader, content, record->size, err), err);
}

tl_status tl_zip_storage(tl_zip *zip, const tl_record *record, tl_storage **out, tl_error *err) {
    tl_zip_entry *entry = entry_of(record);
    if (!entry->storage) {
        record_reader reader;
        TL_TRY(begin_record(zip, record, &reader, err));
        tl_byte_stream stream = {read_record, &reader};
        tl_status status = tl_spill_read(&zip->spill, &stream, record->size, &entry->storage, err);
        TL_TRY(end_record(&reader, status, err));
    }
    *out = entry->storage;
    return TL_OK;
}

tl_status tl_zip_open_inner(tl_zip *zip, const tl_record *record, tl_zip **out, tl_error *err) {
    tl_file_source source;
    if (entry_of(record)->is_deflated) {
        tl_storage *storage;
        TL_TRY(tl_zip_storage(zip, record, &storage, err));
        source = (tl_file_source){.bytes = (const uint8_t *)storage->data, .size = storage->bytes};
    } else {
        TL_TRY(locate(zip, entry_of(record), &source, err));
    }
    return tl_zip_open(&source, out, err);
}
