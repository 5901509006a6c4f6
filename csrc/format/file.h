/* Saving and loading .tvml files. docs/format.md specifies them. */
#ifndef TL_FORMAT_FILE_H
#define TL_FORMAT_FILE_H

#include "frontend/archive/source.h"
#include "vm/program.h"

/* Where a file's bytes go, in order. A false return ends the save with TL_ERR_IO. */
typedef struct tl_file_sink {
    bool (*write)(void *data, const void *bytes, size_t length);
    void *data;
} tl_file_sink;

/* Writes the folded program and the current state. Hold the instance's lock. */
tl_status tl_save(const tl_instance *instance, const tl_file_sink *sink, tl_error *err);

/* Verifies and compiles. The instance keeps nothing of the source, which may then change. As with
 * tl_compile_module, the caller looks for unsupported nodes. */
tl_status tl_load(const tl_file_source *source, tl_instance **out, tl_error *err);

#endif
