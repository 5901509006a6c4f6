/* The pass that runs an exported program's quantised layers on integers. */
#ifndef TL_PASSES_INTEGER_LAYERS_H
#define TL_PASSES_INTEGER_LAYERS_H

#include "ir/pass.h"

extern const tl_pass tl_fuse_integer_layers;

/* Whether the node dequantises the weight of such a layer. It is then not folded, so that the pass,
 * and a saved file, have the integers. */
bool tl_feeds_integer_layer(const tl_node *node);

#endif
