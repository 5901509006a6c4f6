/* Constant weights: folding scales and shifts into them, and packing them. */
#ifndef TL_REGIONS_NETWORK_WEIGHTS_H
#define TL_REGIONS_NETWORK_WEIGHTS_H

#include "analysis/operator_facts.h"
#include "ops/convolution/convolution.h"
#include "regions/network/network.h"

/* Whether the node is a valid convolution in float32, with constants for all but its input. */
bool tl_is_constant_convolution(const tl_node *node, tl_convolution_shape *shape);
/* The channels of a batch norm by constant float32 statistics; 0 for any other node. */
int64_t tl_constant_norm_channels(const tl_node *node);

/* The node that alone reads `image`, if it multiplies and shifts each channel by finite constants
 * that a convolution's weights can take in; or else NULL. */
tl_node *tl_foldable_reader(const tl_var *image, const tl_convolution_shape *shape);

/* Fills tl_filter_floats, with `folds` successive foldable readers folded in. False means no
 * memory. */
bool tl_pack_convolution(const tl_node *node, int folds, tl_filter *filter, float *packed);
/* Fills two floats for each channel. */
void tl_pack_norm(const tl_node *node, tl_affine *affine, float *packed);

#endif
