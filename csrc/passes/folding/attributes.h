/* Telling a module's constants from its state. */
#ifndef TL_PASSES_FOLDING_ATTRIBUTES_H
#define TL_PASSES_FOLDING_ATTRIBUTES_H

#include "ir/module.h"

/* Replaces each read of an attribute that no method writes, directly or through an alias, by a
 * constant, and takes the attribute out of the root. `changed` is set if it replaced any. */
tl_status tl_fold_attributes(tl_module *module, bool *changed, tl_error *err);

#endif
