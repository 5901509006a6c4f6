/* What the names in a pickle stand for. Each builds a value, and does nothing else. */
#ifndef TL_FRONTEND_ARCHIVE_REBUILD_H
#define TL_FRONTEND_ARCHIVE_REBUILD_H

#include "frontend/archive/zip.h"
#include "values/containers.h"

/* A known name, "torch._utils._rebuild_tensor_v2", as a value that can lie in a tuple: an int, or a
 * refused value for what we cannot build. Any other name is an error. */
tl_status tl_find_rebuilder(const char *name, tl_value *rebuilder, tl_error *err);

/* What the named function would give for this tuple. The caller owns `out`. */
tl_status tl_rebuild(tl_value rebuilder, tl_value arguments, tl_value *out, tl_error *err);

/* The storage that a persistent id names, as a flat tensor over all of it. */
tl_status tl_rebuild_storage(tl_zip *zip, const char *folder, tl_value id, tl_value *out,
                             tl_error *err);

#endif
