#include "frontend/script/reader.h"

#include "base/os/numbers.h"

static const tl_code *file_around(const tl_reader *reader, const char *at) {
    for (const tl_code *file = reader->files; file; file = file->next)
        if ((uintptr_t)at - (uintptr_t)file->text <= file->length) return file;
    return NULL;
}

void tl_reject(tl_reader *reader, const char *at, const char *format, ...) {
    if (!tl_reading(reader)) return;
    char reason[TL_MESSAGE_CAPACITY / 2];
    va_list arguments;
    va_start(arguments, format);
    tl_format_list(reason, sizeof reason, format, arguments);
    va_end(arguments);
    tl_builder_fail(&reader->builder, TL_ERR_FORMAT, "the model's code cannot be read: %s", reason);
    const tl_code *file = file_around(reader, at);
    if (!file || !file->path) return;
    size_t line = 1;
    for (const char *before = file->text; before < at; before++) line += *before == '\n';
    tl_error_append(reader->builder.err, " (%s, line %zu)", file->path, line);
}

bool tl_descend(tl_reader *reader, const char *at) {
    if (++reader->depth > TL_MAX_NESTING)
        tl_reject(reader, at, "types or constants nest more than %d deep", TL_MAX_NESTING);
    return tl_reading(reader);
}

void **tl_reader_slot(tl_reader *reader, tl_map *map, const void *key, size_t length) {
    return tl_built(&reader->builder, tl_map_slot(map, &reader->arena, key, length));
}

const char *tl_keep_text(tl_reader *reader, const char *text, size_t length) {
    return tl_built(&reader->builder,
                    tl_arena_string(&reader->builder.script->arena, text, length));
}

tl_name *tl_intern_name(tl_reader *reader, const char *text, size_t length) {
    void **slot = tl_reader_slot(reader, &reader->names, text, length);
    if (!slot || *slot) return slot ? *slot : NULL;
    tl_name *name = TL_READER_NEW(reader, tl_name, 1);
    char *copy = tl_built(&reader->builder, tl_arena_string(&reader->arena, text, length));
    if (!copy) return NULL;
    name->text = copy;
    return *slot = name;
}

const char *tl_keep_name(tl_reader *reader, tl_name *name) {
    if (!name->kept) name->kept = tl_keep_text(reader, name->text, strlen(name->text));
    return name->kept ? name->kept : "";
}
