/* What the losses share. */
#ifndef TL_OPS_LOSS_LOSS_H
#define TL_OPS_LOSS_LOSS_H

#include "ops/shorthands.h"

/* The `reduction` argument, numbered as in PyTorch. */
enum { TL_EACH_LOSS, TL_MEAN_LOSS, TL_TOTAL_LOSS };

static inline tl_value tl_reduce_loss(tl_call *call, tl_value losses, int64_t reduction) {
    if (reduction == TL_MEAN_LOSS) return TL_DO(call, "mean", losses);
    return reduction == TL_TOTAL_LOSS ? TL_DO(call, "sum", losses) : losses;
}

/* `x` where the condition holds, and zero elsewhere. */
static inline tl_value tl_only_where(tl_call *call, tl_value condition, tl_value x) {
    return TL_DO(call, "where.ScalarOther", condition, x, tl_int(0));
}

static inline tl_value tl_hinge(tl_call *call, tl_value x) {
    return TL_DO(call, "clamp_min", x, tl_int(0));
}

/* `x` times a weight that may be None. */
static inline tl_value tl_weighted(tl_call *call, tl_value x, tl_value weight) {
    return tl_is_none(weight) ? x : tl_times(call, x, weight);
}

#endif
