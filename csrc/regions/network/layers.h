/* Reading nodes as the layers of a convolutional network. */
#ifndef TL_REGIONS_NETWORK_LAYERS_H
#define TL_REGIONS_NETWORK_LAYERS_H

#include "ir/pass.h"
#include "regions/network/network.h"

/* Whether the node can be a layer, and of which kind. It may be in place. */
bool tl_layer_kind_of(const tl_node *node, tl_layer_kind *kind);

/* The payload for a region of these nodes, which are layers, the lists that they concatenate, steps
 * that look at shapes alone, and checks. Folds and packs the weights. NULL means no memory. */
tl_network *tl_build_network(tl_pass_context *context, tl_node *const *nodes,
                             const tl_recipe *recipe);

#endif
