/* The subset of pickle that PyTorch writes. It builds data only: a name in the file selects one of
 * a fixed set of meanings, or a script class, and nothing is imported or called. */
#ifndef TL_FRONTEND_ARCHIVE_PICKLE_H
#define TL_FRONTEND_ARCHIVE_PICKLE_H

#include "frontend/archive/bulk.h"
#include "frontend/archive/zip.h"

/* What gives meaning to the names under `__torch__`. Values are borrowed. */
typedef struct tl_pickle_classes {
    /* Fills in `object`, which has its qualified class name and no fields yet. `state` is a dict by
     * attribute name, or what the class's __getstate__ gave. Inner objects are finished first. */
    tl_status (*set_state)(void *data, tl_value object, tl_value state, tl_error *err);
    /* The member of an enum that has this value. The caller owns `member`. */
    tl_status (*find_member)(void *data, tl_string *class_name, tl_value value, tl_value *member,
                             tl_error *err);
    void *data;
} tl_pickle_classes;

/* Reads the record `<name>.pkl`, whose tensors lie in the folder `<name>/`: the name is "data" or
 * "constants". With NULL for `classes`, a script class is an error.
 *
 * What the pickle shares is shared in the value, which never holds itself and stays within
 * TL_MAX_NESTING and TL_MAX_VALUE_PARTS. Every device becomes "cpu", an OrderedDict a dict and a
 * Parameter a tensor. Type tags are dropped, and a named tuple is a plain one. A tensor that we
 * cannot hold, such as a sparse one, is a refused value (ir/script.h). */
tl_status tl_unpickle(tl_zip *zip, const char *name, const tl_pickle_classes *classes,
                      tl_value *out, tl_error *err);

/* Reads a record with neither tensors nor classes, such as a `.debug_pkl`. Parts may be shared any
 * number of times, so look into the value rather than walk it. */
tl_status tl_unpickle_plain(tl_zip *zip, const tl_record *record, tl_value *out, tl_error *err);

#endif
