/* The plan of a fused region: tilings that run in order, one for each shape that it computes. */
#ifndef TL_REGIONS_ELEMENTWISE_PLAN_H
#define TL_REGIONS_ELEMENTWISE_PLAN_H

#include "regions/elementwise/fused.h"

/* Memory from outside that a region with a destination reads. */
typedef struct tl_outside_read {
    tl_address address;
    int64_t low, high; /* its extent in bytes, around the address */
    bool follows_write;
    bool is_aligned; /* it has the destination's layout, and is read in the tiling that writes that
                      */
} tl_outside_read;

typedef struct tl_fused_result {
    enum { TL_RESULT_NEW, TL_RESULT_INPUT, TL_RESULT_REPEATED } kind;
    int index; /* its slot; or for a repeated one, the earlier result */
} tl_fused_result;

typedef struct tl_fused_plan {
    /* Base pointers go by the recipe's slots. These two follow them. */
    int scratch_base, destination_base;
    char **bases;
    int64_t scratch_bytes;
    tl_fused_result *results;

    bool has_destination;
    tl_address destination; /* in an argument */
    int destination_tiling;
    tl_layout destination_layout;
    int64_t destination_low, destination_high;
    int read_count;
    tl_outside_read *reads;

    int tiling_count;
    tl_tiling *tilings[TL_FUSED_COMPUTATIONS];
} tl_fused_plan;

tl_status tl_plan_fused(tl_call *call);

#endif
