/* A record is a sequence of entries (offset in the file, (source, start, end), ...), sorted. A
 * source is (text, file's name, first line's number). Since PyTorch 1.12 the record is
 * ("FORMAT_WITH_STRING_ TABLE", strings, entries), a name is an index, and a text is a list of the
 * indices of its lines. */
#include "frontend/script/places.h"

#include "frontend/archive/pickle.h"
#include "frontend/sources.h"

/* Longer lines and names are cut. Deeper frames of a trace's stack are not looked at. */
enum { MAX_LINE_LENGTH = 1000, MAX_STACK_LENGTH = 8192 };

typedef struct text_line {
    size_t start; /* in the whole text */
    const char *bytes;
    size_t length;
} text_line;

/* What many entries share: a function's text, or the Python stack of a traced node. */
typedef struct shared_text {
    tl_source *of_trace;
    bool is_printed; /* the archive's own code, which does not tell whether it was traced */
    size_t line_count;
    text_line *lines;
} shared_text;

/* None unless `sequence` has such an item. */
static tl_value item_of(tl_value sequence, int64_t i) {
    bool has_items = sequence.tag == TL_TAG_TUPLE || sequence.tag == TL_TAG_LIST;
    return has_items && i >= 0 && i < sequence.list->count ? sequence.list->items[i] : tl_none();
}

static int64_t count_of(tl_value sequence) {
    return sequence.tag == TL_TAG_TUPLE || sequence.tag == TL_TAG_LIST ? sequence.list->count : 0;
}

static int64_t int_at(tl_value sequence, int64_t i) {
    tl_value item = item_of(sequence, i);
    return item.tag == TL_TAG_INT ? item.i : 0;
}

static bool has_string_table(const tl_code *file) {
    return item_of(file->ranges, 0).tag == TL_TAG_STRING;
}

/* Of a string or an index; NULL for anything else. */
static const tl_string *string_of(const tl_code *file, tl_value value) {
    if (value.tag == TL_TAG_INT) value = item_of(item_of(file->ranges, 1), value.i);
    return value.tag == TL_TAG_STRING ? value.string : NULL;
}

static void read_ranges(tl_reader *reader, tl_code *file) {
    file->has_read_ranges = true;
    const tl_record *record = tl_zip_find(reader->zip, "%s.debug_pkl", file->path);
    if (!record) return;
    tl_status status = tl_unpickle_plain(reader->zip, record, &file->ranges, reader->builder.err);
    if (status != TL_ERR_FORMAT && status != TL_ERR_UNSUPPORTED)
        tl_builder_note(&reader->builder, status);
}

/* The (source, start, end) of the last entry at or before `offset`. */
static tl_value range_at(const tl_code *file, int64_t offset) {
    tl_value entries = has_string_table(file) ? item_of(file->ranges, 2) : file->ranges;
    int64_t low = 0, high = count_of(entries);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (int_at(item_of(entries, middle), 0) <= offset) low = middle + 1;
        else high = middle;
    }
    return item_of(item_of(entries, low - 1), 1);
}

/* Texts. */

static void split_lines(tl_reader *reader, const char *bytes, size_t length, shared_text *text) {
    const char *end = bytes + length;
    size_t count = 1;
    for (const char *at = bytes; (at = memchr(at, '\n', (size_t)(end - at))); at++) count++;
    text->lines = TL_READER_NEW(reader, text_line, count);
    for (const char *at = bytes; text->lines && at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t line_length = (size_t)((newline ? newline + 1 : end) - at);
        text->lines[text->line_count++] = (text_line){(size_t)(at - bytes), at, line_length};
        at += line_length;
    }
}

static void gather_lines(tl_reader *reader, const tl_code *file, tl_value indices,
                         shared_text *text) {
    text->lines = TL_READER_NEW(reader, text_line, count_of(indices));
    size_t start = 0;
    for (int64_t i = 0; text->lines && i < count_of(indices); i++) {
        const tl_string *line = string_of(file, item_of(indices, i));
        if (!line) return;
        text->lines[text->line_count++] = (text_line){start, line->bytes, (size_t)line->length};
        start += (size_t)line->length;
    }
}

static tl_source *new_source(tl_reader *reader) {
    return tl_built(&reader->builder, TL_ARENA_NEW(&reader->builder.script->arena, tl_source, 1));
}

static tl_source *source_of_trace(tl_reader *reader, const shared_text *text) {
    char stack[MAX_STACK_LENGTH];
    size_t length = 0;
    for (size_t i = 0; i < text->line_count && text->lines[i].length <= sizeof stack - length;
         i++) {
        memcpy(stack + length, text->lines[i].bytes, text->lines[i].length);
        length += text->lines[i].length;
        if (i == 0 && !tl_is_trace_stack(stack, length)) return NULL;
    }
    tl_source *source = length ? new_source(reader) : NULL;
    if (!source) return NULL;
    source->is_saved_trace = true;
    bool is_read = tl_read_trace_stack(&reader->builder.script->arena, stack, length, source);
    return tl_built(&reader->builder, is_read ? source : NULL);
}

/* For None, the text of the file itself. */
static const shared_text *text_of(tl_reader *reader, const tl_code *file, tl_value value) {
    const void *address = tl_is_none(value) ? (const void *)file : value.counted;
    void **slot = tl_reader_slot(reader, &reader->texts, &address, sizeof address);
    if (!slot || *slot) return slot ? *slot : NULL;
    shared_text *text = *slot = TL_READER_NEW(reader, shared_text, 1);
    if (!text) return NULL;
    if (tl_is_none(value)) split_lines(reader, file->text, file->length, text);
    else if (value.tag != TL_TAG_STRING) gather_lines(reader, file, value, text);
    else split_lines(reader, value.string->bytes, (size_t)value.string->length, text);
    text->is_printed = tl_is_none(value);
    text->of_trace = source_of_trace(reader, text);
    return text;
}

static const char *keep_trimmed(tl_reader *reader, const char *bytes, size_t length) {
    if (length > MAX_LINE_LENGTH)
        for (length = MAX_LINE_LENGTH; length && (bytes[length] & 0xC0) == 0x80;) length--;
    while (length && (unsigned char)bytes[length - 1] <= ' ') length--;
    for (; length && (unsigned char)*bytes <= ' '; length--) bytes++;
    return length ? tl_keep_text(reader, bytes, length) : NULL;
}

/* The line that holds the byte at `start`. The text's first line has the number `first_line`. */
static tl_source *source_of_line(tl_reader *reader, const shared_text *text, size_t start,
                                 const char *file_name, int64_t first_line) {
    if (!text || text->of_trace || !text->line_count) return text ? text->of_trace : NULL;
    size_t low = 0, high = text->line_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (text->lines[middle].start <= start) low = middle;
        else high = middle;
    }
    const text_line *line = &text->lines[low];
    uint64_t number = (uint64_t)first_line + low;
    uint64_t key[] = {(uintptr_t)line->bytes, (uintptr_t)file_name, number};
    void **slot = tl_reader_slot(reader, &reader->sources, key, sizeof key);
    if (!slot || *slot) return slot ? *slot : NULL;
    tl_source *source = *slot = new_source(reader);
    if (!source) return NULL;
    source->is_saved_trace = text->is_printed;
    source->text = keep_trimmed(reader, line->bytes, line->length);
    source->file = keep_trimmed(reader, file_name, strnlen(file_name, MAX_LINE_LENGTH));
    if (source->file && number <= INT32_MAX) source->line = (int)number;
    return source;
}

const tl_source *tl_source_at(tl_reader *reader, tl_code *file, const char *at) {
    if (!file->path || !tl_reading(reader)) return NULL;
    if (!file->has_read_ranges) read_ranges(reader, file);
    size_t offset = (size_t)(at - file->text);
    tl_value range = range_at(file, (int64_t)offset), source = item_of(range, 0);
    tl_value text = item_of(source, 0);
    if (!tl_is_counted(text)) {
        tl_source *own =
            source_of_line(reader, text_of(reader, file, tl_none()), offset, file->path, 1);
        /* With no debug record, nothing says that the code is not of a trace. */
        if (own && tl_is_none(range)) own->is_saved_trace = true;
        return own;
    }
    const tl_string *name = string_of(file, item_of(source, 1));
    return source_of_line(reader, text_of(reader, file, text), (size_t)int_at(range, 1),
                          name ? name->bytes : "", int_at(source, 2));
}
