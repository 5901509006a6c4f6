/* Recognises the calls that a kernel can apply as its epilogue. */
#ifndef TL_REGIONS_ACTIVATION_H
#define TL_REGIONS_ACTIVATION_H

#include "ir/graph.h"
#include "kernels/activation.h"

/* Whether `node` is an activation of its first input, plain or in place, with constants for its
 * other inputs. The descriptor holds for a float32 input, on which the call cannot raise. */
bool tl_match_activation(const tl_node *node, tl_activation *activation);

#endif
