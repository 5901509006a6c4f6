/* The operator of a fused elementwise region. Its payload is a tl_fused_region.
 *
 * A region holds elementwise calls, plain and in place; casts; copy_; and views whose other
 * arguments are constants. It writes at most one tensor that came from outside. */
#ifndef TL_REGIONS_ELEMENTWISE_FUSED_H
#define TL_REGIONS_ELEMENTWISE_FUSED_H

#include "regions/region.h"
#include "tiles/tiling.h"

#define TL_FUSED_OPERATOR "tl::fused_elementwise"
/* For a region without views and writes, whose result may take over an argument's buffer. */
#define TL_FUSED_PURE_OPERATOR "tl::fused_elementwise.pure"

/* The limits of a region: calls that compute, and inputs and outputs of all its calls together. */
enum { TL_FUSED_COMPUTATIONS = 32, TL_FUSED_SLOTS = 192, TL_FUSED_ARGS = 64 };
enum { TL_FUSED_STEP_INPUTS = 8 };

typedef enum tl_member_kind {
    TL_NOT_A_MEMBER = 0,
    TL_MEMBER_FORMULA,
    TL_MEMBER_CAST,
    TL_MEMBER_COPY,
    TL_MEMBER_VIEW, /* and the unpacking of a list of views */
} tl_member_kind;

typedef struct tl_fused_region {
    const tl_recipe *recipe;
    const tl_member_kind *kinds; /* by step */
} tl_fused_region;

#endif
