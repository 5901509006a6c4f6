/* The one place where other spellings of a layer become the usual one, which regions then know.
 * Most are what PyTorch's decomposition into core ATen leaves. */
#ifndef TL_PASSES_SIMPLIFY_SPELLINGS_H
#define TL_PASSES_SIMPLIFY_SPELLINGS_H

#include "passes/simplify/simplify.h"

/* May make the call one of another operator with the same first result. The calls that it then no
 * longer needs are left for the removal of dead code. */
void tl_respell(tl_simplifier *s, tl_node *node);

#endif
