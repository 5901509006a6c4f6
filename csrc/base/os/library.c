#include "base/os/library.h"

#include <dlfcn.h>
#include <string.h>

void *tl_open_library(const char *path, tl_error *err) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) tl_error_set(err, "%s", dlerror());
    return library;
}

tl_library_function tl_library_symbol(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    tl_library_function function;
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    return function;
}
