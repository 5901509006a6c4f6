/* Writing and reading .tvml files. docs/format.md specifies them. */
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

/* Reads and verifies a file that starts as a .tvml file does. The options that it was compiled with
 * are added to `options`, whose names may then live in the module. */
tl_status tl_read_compiled(const tl_file_source *source, tl_options *options, tl_module **out,
                           tl_error *err);

#endif
