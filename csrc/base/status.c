#include "base/status.h"

#include <stdarg.h>
#include <string.h>

#include "base/os/numbers.h"

void tl_error_set(tl_error *err, const char *format, ...) {
    /* Formatted apart, as an argument may be the old message. */
    char message[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    tl_format_list(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(err->message, message, strlen(message) + 1);
}

void tl_error_append(tl_error *err, const char *format, ...) {
    size_t length = strnlen(err->message, TL_MESSAGE_CAPACITY - 1);
    va_list arguments;
    va_start(arguments, format);
    tl_format_list(err->message + length, TL_MESSAGE_CAPACITY - length, format, arguments);
    va_end(arguments);
}
