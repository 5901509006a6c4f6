#include "base/os/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/clock.h"

const char *tl_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

uint64_t tl_entropy(void) { return (uint64_t)tl_now_ns() ^ (uint64_t)getpid() << 40; }

void tl_write_output(const char *text, size_t length) { (void)fwrite(text, 1, length, stdout); }
void tl_write_warning(const char *message) { (void)fprintf(stderr, "warning: %s\n", message); }

void tl_on_exit(void (*function)(void)) { (void)atexit(function); }
