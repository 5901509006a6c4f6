/* The zip archives that PyTorch writes, also after another tool has zipped them again. */
#ifndef TL_FRONTEND_ARCHIVE_ZIP_H
#define TL_FRONTEND_ARCHIVE_ZIP_H

#include "base/arena.h"
#include "frontend/archive/source.h"
#include "values/tensor.h"

enum {
    TL_MAX_RECORDS = 1 << 22,
    TL_MAX_RECORD_BYTES = 256 << 20, /* of one that holds no tensor */
    /* All records together inflate to at most this many bytes more than so many times the file. */
    TL_FREE_EXPANSION_BYTES = 512 << 20,
    TL_MAX_EXPANSION = 100,
};

/* One file of the archive. */
typedef struct tl_record {
    const char *name; /* below the model's root folder: "code/__torch__.py" */
    int64_t size;     /* once inflated */
} tl_record;

typedef struct tl_zip tl_zip;

/* Reads the directory. The source's bytes or descriptor must last until the archive is closed. */
tl_status tl_zip_open(const tl_file_source *source, tl_zip **out, tl_error *err);
/* A record that is itself an archive. Close it before the outer one. */
tl_status tl_zip_open_inner(tl_zip *zip, const tl_record *record, tl_zip **out, tl_error *err);
/* Accepts NULL. Tensors over its storages live on. */
void tl_zip_close(tl_zip *zip);

/* The record whose name `format` spells, or NULL. */
const tl_record *tl_zip_find(const tl_zip *zip, const char *format, ...) TL_PRINTF(2, 3);
/* `for (const tl_record *r = NULL; (r = tl_zip_next(zip, "extra/", r));)` walks the records whose
 * names have that prefix, in the order of their names. */
const tl_record *tl_zip_next(const tl_zip *zip, const char *prefix, const tl_record *previous);

/* The record's `size` bytes and a NUL, in `arena`. */
tl_status tl_zip_read(tl_zip *zip, const tl_record *record, tl_arena *arena, const char **bytes,
                      tl_error *err);
/* The record as a writable storage, borrowed until the archive is closed. It is read once, so
 * tensors over one record share their memory. */
tl_status tl_zip_storage(tl_zip *zip, const tl_record *record, tl_storage **out, tl_error *err);

#endif
