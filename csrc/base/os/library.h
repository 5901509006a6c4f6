/* Shared libraries that are loaded at run time, and never unloaded. */
#ifndef TL_BASE_OS_LIBRARY_H
#define TL_BASE_OS_LIBRARY_H

#include "base/status.h"

#ifdef __APPLE__
#define TL_LIBRARY_FILE(name, version) "lib" name "." version ".dylib"
#else
#define TL_LIBRARY_FILE(name, version) "lib" name ".so." version
#endif

/* Cast it to the function's own type. */
typedef void (*tl_library_function)(void);

/* Its symbols stay out of the host's sight. On failure it gives NULL and the system's reason. */
void *tl_open_library(const char *path, tl_error *err);
/* NULL if there is none of that name. */
tl_library_function tl_library_symbol(void *library, const char *name);

#endif
