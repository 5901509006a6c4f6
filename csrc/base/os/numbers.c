#include "base/os/numbers.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "base/os/sync.h"

static locale_t c_locale;

static void make_c_locale(void) { c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

/* For this thread alone. Gives the locale to go back to. */
static locale_t use_c_locale(void) {
    static tl_once once = TL_ONCE_INIT;
    tl_run_once(&once, make_c_locale);
    return uselocale(c_locale);
}

int tl_format_list(char *buffer, size_t capacity, const char *format, va_list arguments) {
    locale_t previous = use_c_locale();
    int length = vsnprintf(buffer, capacity, format, arguments);
    uselocale(previous);
    return length;
}

int tl_format(char *buffer, size_t capacity, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = tl_format_list(buffer, capacity, format, arguments);
    va_end(arguments);
    return length;
}

double tl_parse_float(const char *text, char **end) {
    locale_t previous = use_c_locale();
    double number = strtod(text, end);
    uselocale(previous);
    return number;
}
