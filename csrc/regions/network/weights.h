/* Constant weights: folding scales and shifts into them, and packing them. */
#ifndef TL_REGIONS_NETWORK_WEIGHTS_H
#define TL_REGIONS_NETWORK_WEIGHTS_H

#include "analysis/operator_facts.h"
#include "ir/module.h"
#include "ops/convolution/convolution.h"
#include "regions/network/network.h"

/* Whether the node is a valid convolution in 32 or 16 bits, with constants for all but its input.
 */
bool tl_is_constant_convolution(const tl_node *node, tl_convolution_shape *shape);
/* The channels of a batch norm by constant float32 statistics; 0 for any other node. */
int64_t tl_constant_norm_channels(const tl_node *node);

/* The node that alone reads `image`, if it multiplies and shifts each channel by finite constants
 * that a convolution's weights can take in; or else NULL. */
tl_node *tl_foldable_reader(const tl_var *image, const tl_convolution_shape *shape);

/* A filter's packed weights, for all the layers of a module that would pack them alike. */
typedef struct tl_shared_filter {
    bool has_packer; /* some layer has undertaken to set the next two */
    const float *weights;
    bool is_finite;
    const tl_strips *strips; /* in their place */
} tl_shared_filter;

/* `folds` counts the successive foldable readers to fold in. NULL or false means no memory. */
tl_shared_filter *tl_share_filter(tl_module *module, const tl_node *node, int folds,
                                  const tl_filter *filter);
/* Gives the filter strips, if its weights have fewer than 32 bits and it may. */
bool tl_keep_filter_narrow(tl_module *module, const tl_node *node, tl_shared_filter *shared,
                           tl_filter *filter);
/* Fills tl_filter_floats of `packed`, unless that is NULL, and tl_bias_floats of `packed_bias`:
 * twice that, with its factors, if the filter has strips. */
bool tl_pack_convolution(const tl_node *node, int folds, tl_filter *filter, float *packed,
                         float *packed_bias);
/* Whether each weight is a whole number of 256ths, as in a filter that counts, or a binomial one.
 * Sums of whole inputs are then exact, and a script may count on that. */
bool tl_has_round_weights(const tl_node *node);
/* Fills two floats for each channel. */
void tl_pack_norm(const tl_node *node, tl_affine *affine, float *packed);

#endif
