/* The passes for convolutional networks, in the order that they run. */
#include "passes/pass.h"

const tl_pass *const tl_convolution_passes[] = {NULL};
