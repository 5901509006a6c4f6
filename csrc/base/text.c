#include "base/text.h"

#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"
#include "base/os/numbers.h"

static bool make_room(tl_text *text, size_t more) {
    if (!text->failed && !tl_grow(&text->bytes, &text->capacity, text->length + more + 1, 1))
        text->failed = true;
    return !text->failed;
}

void tl_text_append(tl_text *text, const void *bytes, size_t length) {
    if (!make_room(text, length)) return;
    if (length) memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void tl_text_put(tl_text *text, const char *string) {
    tl_text_append(text, string, strlen(string));
}

void tl_text_printf(tl_text *text, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = tl_format_list(NULL, 0, format, arguments);
    if (length < 0) text->failed = true;
    else if (make_room(text, (size_t)length))
        text->length +=
            (size_t)tl_format_list(text->bytes + text->length, (size_t)length + 1, format, again);
    va_end(again);
    va_end(arguments);
}

void tl_text_release(tl_text *text) {
    tl_free(text->bytes);
    *text = (tl_text){0};
}
