/* The passes that rewrite matrix products, in the order that they run. */
#include "passes/pass.h"

const tl_pass *const tl_product_passes[] = {NULL};
