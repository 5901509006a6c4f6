/* Keeping a module's attributes readable after folding has taken the constant ones out of its root.
 *
 * The catalogue is a frozen tree of objects in the shape that the root had. Each field that is no
 * object has an entry: a tuple of its type and its value, or of its type alone if the value is in
 * the state or was let go. A class's constants have entries too.
 *
 * A value shares its tensors with the program, so it costs nothing. It is let go if it holds a
 * large tensor that folding has used up, such as a weight that was normalised into another. */
#ifndef TL_PASSES_FOLDING_CATALOGUE_H
#define TL_PASSES_FOLDING_CATALOGUE_H

#include "ir/module.h"

enum { TL_ALWAYS_KEPT_BYTES = 4096 };

/* Runs `fold` on the module, and adds what that takes out of the root to its catalogue. */
tl_status tl_fold_with_catalogue(tl_module *module, tl_status (*fold)(tl_module *, tl_error *),
                                 tl_error *err);

/* Lets go of the values that hold any of these storages, a dict by address, unless the program
 * still needs that storage. */
tl_status tl_trim_catalogue(tl_module *module, const tl_dict *storages, tl_error *err);

/* NULL for what is no entry, since a file may hold anything. */
static inline const tl_type *tl_entry_type(tl_value entry) {
    bool is_entry = entry.tag == TL_TAG_TUPLE && entry.list->count > 0 &&
                    entry.list->items[0].tag == TL_TAG_TYPE;
    return is_entry ? entry.list->items[0].type : NULL;
}
/* NULL if it has none. */
static inline const tl_value *tl_entry_value(tl_value entry) {
    return tl_entry_type(entry) && entry.list->count > 1 ? &entry.list->items[1] : NULL;
}

#endif
