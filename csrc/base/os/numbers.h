/* Printing and parsing that ignore the host's locale, where one and a half may be "1,5". */
#ifndef TL_BASE_OS_NUMBERS_H
#define TL_BASE_OS_NUMBERS_H

#include <stdarg.h>

#include "base/status.h"

/* As snprintf and vsnprintf. tl_text_printf and the messages of errors go through these. */
int tl_format(char *buffer, size_t capacity, const char *format, ...) TL_PRINTF(3, 4);
int tl_format_list(char *buffer, size_t capacity, const char *format, va_list arguments)
    TL_PRINTF(3, 0);

/* As strtod, errno included. `text` ends with a NUL, and `end` may be NULL. */
double tl_parse_float(const char *text, char **end);

#endif
