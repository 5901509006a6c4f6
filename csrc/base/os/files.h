/* Files, by their descriptors, and private mappings of them. */
#ifndef TL_BASE_OS_FILES_H
#define TL_BASE_OS_FILES_H

#include "base/status.h"

/* For reading. Anything but a regular file fails with TL_ERR_IO, without waiting for a writer. */
tl_status tl_open_file(const char *path, int *descriptor, int64_t *size, tl_error *err);
/* A new file without a name that has room for `bytes` on a disk, or -1. It is never in a file
 * system in memory, which would only hide its cost. */
int tl_open_temporary_file(int64_t bytes);
void tl_close_file(int descriptor);

/* Reads all `length` bytes. A file that ends before them fails with TL_ERR_FORMAT. */
tl_status tl_read_file(int descriptor, int64_t offset, void *bytes, int64_t length, tl_error *err);
/* Whether all `length` bytes were written. */
bool tl_write_file(int descriptor, int64_t offset, const void *bytes, int64_t length);

/* Writes a file through `fill`, which gives its bytes to `tl_append_to_file(file, ...)`. A regular
 * file is made beside `path`, after any links, and renamed over it with the old one's permissions.
 * So a failure leaves that whole. */
tl_status tl_replace_file(const char *path,
                          tl_status (*fill)(void *data, void *file, tl_error *err), void *data,
                          tl_error *err);
bool tl_append_to_file(void *file, const void *bytes, size_t length);

/* Maps the first `bytes` of a file, or gives NULL. The mapping outlives the descriptor. A page sees
 * later writes to the file until it is itself written, which the file never sees. Touching it after
 * someone has shortened the file kills the process. */
char *tl_map_file(int descriptor, size_t bytes);
void tl_unmap_file(char *data, size_t bytes);
size_t tl_page_bytes(void);
/* Gives back the pages of a mapping from the one that `data` starts, and so forgets writes to them.
 * The next touch reads them again. */
void tl_evict_pages(char *data, size_t bytes);

#endif
