#include "frontend/archive/directory.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"

/* The fixed parts of zip's structures. */
enum { END_BYTES = 22, LOCATOR_BYTES = 20, END64_BYTES = 56, ENTRY_BYTES = 46 };
enum { MAX_COMMENT_BYTES = 0xffff, ZIP64_FIELD = 1, ENCRYPTED_FLAG = 1 };
enum { METHOD_STORED = 0, METHOD_DEFLATED = 8 };

typedef struct extent {
    int64_t offset, size;
} extent;

static tl_status read_end64(const tl_file_source *source, int64_t offset, extent *directory,
                            tl_error *err) {
    uint8_t end[END64_BYTES] = {0};
    if (offset >= 0 && offset <= source->size - END64_BYTES)
        TL_TRY(tl_read_bytes(source, offset, end, END64_BYTES, err));
    if (memcmp(end, "PK\6\6", 4) != 0) return tl_fail_damaged(err, "its zip64 record is missing");
    *directory = (extent){tl_little_endian(end + 48, 8), tl_little_endian(end + 40, 8)};
    return TL_OK;
}

/* `tail` is the end of the file, where a comment may follow the last record. */
static tl_status read_end(const tl_file_source *source, const uint8_t *tail, int64_t length,
                          extent *directory, tl_error *err) {
    for (int64_t at = length - END_BYTES; at >= 0; at--) {
        const uint8_t *end = tail + at;
        if (memcmp(end, "PK\5\6", 4) != 0) continue;
        if (at >= LOCATOR_BYTES && memcmp(end - LOCATOR_BYTES, "PK\6\7", 4) == 0)
            return read_end64(source, tl_little_endian(end - LOCATOR_BYTES + 8, 8), directory, err);
        *directory = (extent){tl_little_endian(end + 16, 4), tl_little_endian(end + 12, 4)};
        return TL_OK;
    }
    return tl_fail(err, TL_ERR_FORMAT,
                   "the file is truncated: it starts as a zip archive, but its %" PRId64
                   " bytes end before the archive's directory. Download or copy it again",
                   source->size);
}

static tl_status find_directory(const tl_file_source *source, extent *directory, tl_error *err) {
    int64_t length = TL_MIN(source->size, LOCATOR_BYTES + END_BYTES + MAX_COMMENT_BYTES);
    uint8_t *tail = tl_malloc((size_t)length);
    if (!tail) return tl_fail_memory(err);
    tl_status status = tl_read_bytes(source, source->size - length, tail, length, err);
    if (status == TL_OK) status = read_end(source, tail, length, directory, err);
    tl_free(tail);
    TL_TRY(status);
    if (directory->offset < 0 || directory->size < 0 ||
        directory->size > source->size - directory->offset)
        return tl_fail_damaged(err, "its zip directory lies outside it, so a part is missing. "
                                    "Download or copy it again");
    if (directory->size > TL_MAX_RECORD_BYTES)
        return tl_fail(err, TL_ERR_FORMAT,
                       "the file's zip directory is beyond the limit of %d bytes",
                       TL_MAX_RECORD_BYTES);
    return TL_OK;
}

/* Each number that its 32 bits cannot hold is in the zip64 field, in this order. */
static void widen_numbers(tl_zip_entry *entry, const uint8_t *fields, int64_t length) {
    int64_t *const numbers[] = {&entry->record.size, &entry->stored_size, &entry->header_offset};
    for (int64_t at = 0, end; at + 4 <= length; at = end) {
        end = TL_MIN(at + 4 + tl_little_endian(fields + at + 2, 2), length);
        if (tl_little_endian(fields + at, 2) != ZIP64_FIELD) continue;
        at += 4;
        for (size_t i = 0; i < TL_COUNT_OF(numbers) && at + 8 <= end; i++) {
            if (*numbers[i] != UINT32_MAX) continue;
            *numbers[i] = tl_little_endian(fields + at, 8);
            at += 8;
        }
    }
}

/* Whether the path's last parts are `parts`. */
static bool ends_with_parts(const char *path, const char *parts) {
    size_t length = strlen(path), wanted = strlen(parts);
    return length >= wanted && strcmp(path + length - wanted, parts) == 0 &&
           (length == wanted || path[length - wanted - 1] == '/');
}

/* Folders, and what macOS adds. */
static bool is_clutter(const char *name) {
    return ends_with_parts(name, "") || ends_with_parts(name, ".DS_Store") ||
           strstr(name, "__MACOSX/");
}

static tl_status read_method(const uint8_t *header, tl_zip_entry *entry, tl_error *err) {
    int64_t method = tl_little_endian(header + 10, 2);
    entry->is_deflated = method == METHOD_DEFLATED;
    if (header[8] & ENCRYPTED_FLAG)
        return tl_fail(err, TL_ERR_FORMAT,
                       "the file is an encrypted zip archive: zip it again without a password");
    if (method != METHOD_STORED && method != METHOD_DEFLATED)
        return tl_fail(err, TL_ERR_FORMAT,
                       "the file is a zip archive with compression method %" PRId64
                       ", which PyTorch does not read either: zip it again with deflate or none",
                       method);
    if (entry->record.size < 0 || entry->stored_size < 0 || entry->header_offset < 0 ||
        (!entry->is_deflated && entry->record.size != entry->stored_size))
        return tl_fail_damaged(err, "its record '%s' has impossible sizes", entry->record.name);
    return TL_OK;
}

static tl_status read_entries(const uint8_t *at, const uint8_t *end, tl_arena *arena,
                              tl_zip_directory *directory, tl_error *err) {
    int64_t room = TL_MIN((end - at) / ENTRY_BYTES, TL_MAX_RECORDS);
    directory->entries = TL_ARENA_NEW(arena, tl_zip_entry, (size_t)room);
    if (!directory->entries) return tl_fail_memory(err);
    for (int64_t length; at < end; at += length) {
        if (end - at < ENTRY_BYTES || memcmp(at, "PK\1\2", 4) != 0)
            return tl_fail_damaged(err, "its zip directory is malformed");
        int64_t name_length = tl_little_endian(at + 28, 2);
        int64_t fields_length = tl_little_endian(at + 30, 2);
        length = ENTRY_BYTES + name_length + fields_length + tl_little_endian(at + 32, 2);
        if (length > end - at) return tl_fail_damaged(err, "its zip directory ends early");
        char *name = tl_arena_string(arena, (const char *)at + ENTRY_BYTES, (size_t)name_length);
        if (!name) return tl_fail_memory(err);
        /* Some tools on Windows separate folders as Windows does. */
        if (!strchr(name, '/'))
            for (char *mark = name; (mark = strchr(mark, '\\'));) *mark = '/';
        if (is_clutter(name)) continue;
        if (directory->count == room)
            return tl_fail(err, TL_ERR_FORMAT, "the file is beyond the limit of %d records",
                           TL_MAX_RECORDS);
        tl_zip_entry *entry = &directory->entries[directory->count++];
        *entry = (tl_zip_entry){.record = {name, tl_little_endian(at + 24, 4)},
                                .header_offset = tl_little_endian(at + 42, 4),
                                .stored_size = tl_little_endian(at + 20, 4),
                                .checksum = (uint32_t)tl_little_endian(at + 16, 4)};
        widen_numbers(entry, at + ENTRY_BYTES + name_length, fields_length);
        TL_TRY(read_method(at, entry, err));
    }
    return TL_OK;
}

/* Records that overlap would let a small file stand for any amount of data. */
static tl_status check_sizes(const tl_zip_directory *directory, int64_t file_size, tl_error *err) {
    int64_t stored_left = file_size;
    int64_t inflated_left =
        TL_FREE_EXPANSION_BYTES + TL_MIN(file_size, (int64_t)1 << 50) * TL_MAX_EXPANSION;
    for (int64_t i = 0; i < directory->count; i++) {
        stored_left -= directory->entries[i].stored_size;
        inflated_left -= directory->entries[i].record.size;
        if (stored_left < 0) return tl_fail_damaged(err, "its records are larger than it is");
        if (inflated_left < 0)
            return tl_fail(err, TL_ERR_FORMAT,
                           "the file inflates beyond the limit of %d MiB more than %d times its "
                           "size; if you trust it, zip it again without compression",
                           TL_FREE_EXPANSION_BYTES >> 20, TL_MAX_EXPANSION);
    }
    return TL_OK;
}

/* The length of the folder in which this name marks a model; SIZE_MAX if it marks none. */
static size_t marked_folder(const char *name) {
    static const char *const marks[] = {"data.pkl",       "constants.pkl",
                                        "archive_format", "serialized_exported_program.json",
                                        "model.json",     ".data/extern_modules"};
    for (size_t i = 0; i < TL_COUNT_OF(marks); i++)
        if (ends_with_parts(name, marks[i])) return strlen(name) - strlen(marks[i]);
    return SIZE_MAX;
}

/* PyTorch puts all in one folder of any name. Zipping again may drop it, or add others round it. */
static tl_status enter_root(tl_zip_directory *directory, tl_error *err) {
    const char *root = "";
    size_t length = SIZE_MAX;
    for (int64_t i = 0; i < directory->count; i++) {
        const char *name = directory->entries[i].record.name;
        if (marked_folder(name) >= length) continue;
        root = name;
        length = marked_folder(name);
    }
    if (length == SIZE_MAX) return TL_OK;
    int64_t kept = 0;
    for (int64_t i = 0; i < directory->count; i++) {
        tl_zip_entry entry = directory->entries[i];
        if (strncmp(entry.record.name, root, length) == 0) {
            entry.record.name += length;
            directory->entries[kept++] = entry;
        } else if (marked_folder(entry.record.name) != SIZE_MAX) {
            return tl_fail(err, TL_ERR_FORMAT,
                           "the file is a zip archive of more than one model ('%s' and '%s'): "
                           "zip each model's folder by itself",
                           root, entry.record.name);
        }
    }
    directory->count = kept;
    return TL_OK;
}

static int compare_entries(const void *first, const void *second) {
    const tl_zip_entry *a = first, *b = second;
    int order = strcmp(a->record.name, b->record.name);
    if (order != 0) return order;
    return (a->header_offset < b->header_offset) - (a->header_offset > b->header_offset);
}

/* A record that was appended replaces an earlier one of its name. */
static void sort_entries(tl_zip_directory *directory) {
    tl_zip_entry *entries = directory->entries;
    qsort(entries, (size_t)directory->count, sizeof *entries, compare_entries);
    int64_t kept = 0;
    for (int64_t i = 0; i < directory->count; i++)
        if (kept == 0 || strcmp(entries[kept - 1].record.name, entries[i].record.name) != 0)
            entries[kept++] = entries[i];
    directory->count = kept;
}

tl_status tl_read_zip_directory(const tl_file_source *source, tl_arena *arena,
                                tl_zip_directory *directory, tl_error *err) {
    extent place;
    TL_TRY(find_directory(source, &place, err));
    uint8_t *bytes = tl_malloc((size_t)place.size);
    if (!bytes) return tl_fail_memory(err);
    *directory = (tl_zip_directory){0};
    tl_status status = tl_read_bytes(source, place.offset, bytes, place.size, err);
    if (status == TL_OK) status = read_entries(bytes, bytes + place.size, arena, directory, err);
    tl_free(bytes);
    TL_TRY(status);
    TL_TRY(enter_root(directory, err));
    sort_entries(directory);
    return check_sizes(directory, source->size, err);
}
