/* A growing run of bytes, for building text. */
#ifndef TL_BASE_TEXT_H
#define TL_BASE_TEXT_H

#include "base/status.h"

/* Zero-initialise to start one. Once memory runs out `failed` is set and appends do nothing, so
 * one check at the end is enough. */
typedef struct tl_text {
    char *bytes; /* NUL-terminated; NULL while nothing was appended */
    size_t length, capacity;
    bool failed;
} tl_text;

void tl_text_append(tl_text *text, const void *bytes, size_t length);
void tl_text_put(tl_text *text, const char *string);
void tl_text_printf(tl_text *text, const char *format, ...) TL_PRINTF(2, 3);
void tl_text_release(tl_text *text);
static inline const char *tl_text_string(const tl_text *text) {
    return text->bytes ? text->bytes : "";
}

/* FNV-1a. */
static inline uint64_t tl_hash_bytes(const void *bytes, size_t length) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

#endif
