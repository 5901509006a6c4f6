/* One packed copy of each weight for a whole module, whichever calls and methods use it. */
#ifndef TL_REGIONS_PACKING_H
#define TL_REGIONS_PACKING_H

#include "ir/pass.h"
#include "ops/products/weights.h"

/* A constant that follows a layer is folded into its weights or its bias only up to this size. A
 * far larger one rounds the result or makes it overflow, and a script may count on just that. */
enum { TL_LARGEST_FOLDED = 1024 };

/* Where the module keeps its copy of the weight at `data` in one packed form, which the caller
 * describes in `length` bytes. The place holds NULL at first, and what is put there must live as
 * long as the module. NULL means no memory. */
void **tl_packed_copy(tl_module *module, const void *data, const void *form, size_t length);
/* Each scale that is folded into a weight makes a copy of it. False once it has a few. */
bool tl_may_fold_scale(const tl_module *module, const void *data);

/* The module's one copy of `weights`. NULL means no memory. */
tl_packed_weights *tl_intern_weights(tl_module *module, tl_packed_weights weights);

#endif
