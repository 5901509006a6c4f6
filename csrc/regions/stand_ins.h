/* Letting a matcher see narrow weights as constants (ops/products/narrow.h). */
#ifndef TL_REGIONS_STAND_INS_H
#define TL_REGIONS_STAND_INS_H

#include "ir/pass.h"

typedef bool tl_layer_filter(const tl_node *call);

/* Gives stand-ins to the calls outside regions that the filter accepts. Unless their operators know
 * stand-ins, use the next function instead. */
tl_status tl_give_stand_ins(tl_pass_context *context, tl_layer_filter *filter);

/* The same while `match` runs. Afterwards those calls widen their weights again, whether they have
 * become a plain subgraph or not, so only recipes and payloads keep the stand-ins. */
tl_status tl_match_with_stand_ins(tl_pass_context *context, tl_layer_filter *filter,
                                  tl_status (*match)(tl_pass_context *));

#endif
