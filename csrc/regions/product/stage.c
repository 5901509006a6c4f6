/* The passes that rewrite matrix products, in the order that they run. */
#include "regions/matching.h"

const tl_pass *const tl_product_passes[] = {&tl_attention_pass, &tl_linear_pass,
                                            &tl_pack_weights_pass, NULL};
