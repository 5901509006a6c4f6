/* How a network runs on arguments of given shapes. */
#ifndef TL_REGIONS_NETWORK_PLAN_H
#define TL_REGIONS_NETWORK_PLAN_H

#include "regions/network/network.h"

enum { TL_NO_IMAGE = -1 };

/* One or more layers that run as one. */
typedef struct tl_stage {
    tl_layer_kind kind; /* convolution, concatenation, affine or call */
    const tl_layer *layer;
    bool is_absorbed; /* by another stage */
    /* Images. A concatenation and a call read the inputs of their layer instead. */
    int input, residual, gate;
    int output, means;
    tl_convolution convolution; /* without its addresses */
    tl_affine affine;
} tl_stage;

typedef struct tl_planned_image {
    tl_layout layout; /* as the stages see it */
    int producer;     /* a stage; -1 for an argument or a constant */
    int result;       /* which of the region's it is; -1 for none */
    /* It lies in `host` from this channel on. An image that is its own host lies in the arena, or
     * else in the tensor that it stands for. */
    int host;
    int64_t channel;
    bool is_in_arena;
    int64_t offset, bytes; /* in the arena */
    int64_t pitch;
    int first_stage, last_stage; /* that touch it, or for a host, anything in it */
} tl_planned_image;

typedef struct tl_network_plan {
    const tl_network *network;
    tl_stage *stages; /* one for each layer */
    tl_planned_image *images;
    tl_value *facts; /* by slot: the numbers, and lists of them, that steps work out from shapes */
    int64_t arena_bytes;
} tl_network_plan;

/* Fills in the stages and the images' producers from the images' layouts, or declines. */
tl_status tl_plan_stages(tl_call *call, tl_network_plan *plan, const tl_value *slots);
/* Finds every image a place, and gives it the strides that it has there. */
tl_status tl_plan_memory(tl_call *call, tl_network_plan *plan);

/* Tells a profile that the stage has run, and which steps it stood for. */
void tl_end_stage_lap(tl_exec *exec, const tl_network_plan *plan, const tl_stage *stage);

#endif
