/* The limits on a value that comes from a file, which keep every walk over it short. */
#ifndef TL_FRONTEND_ARCHIVE_BULK_H
#define TL_FRONTEND_ARCHIVE_BULK_H

#include "values/containers.h"

enum { TL_MAX_VALUE_PARTS = 1 << 26 };

/* How deep and how large something is, with all that it holds. A part that is shared counts each
 * time that it is reached, as it would in a walk. */
typedef struct tl_bulk {
    int depth;
    int64_t parts;
} tl_bulk;

/* A few lines can double a tuple's type many times over, and walks over a type visit every part. */
enum { TL_MAX_TYPE_PARTS = 1 << 17 };

/* Accounts for `part` being inside `whole`. False beyond the limits. */
static inline bool tl_add_bulk(tl_bulk *whole, tl_bulk part, int64_t max_parts) {
    whole->depth = TL_MAX(whole->depth, part.depth + 1);
    whole->parts += part.parts + 1;
    return whole->depth <= TL_MAX_NESTING && whole->parts <= max_parts;
}

#endif
