/* Copies in which each dim of the result picks its indices in the source from a table: the padding
 * modes, and nearest-neighbour resizing. */
#ifndef TL_OPS_SHAPE_REMAP_H
#define TL_OPS_SHAPE_REMAP_H

#include "dispatch/op.h"

/* The source's index along `dim` for the result's `index`. */
typedef int64_t tl_index_map(const void *context, int dim, int64_t index);

/* Ends the plan step of an operator whose run step is tl_run_remap, and must be the first to
 * allocate. The source is the first argument, and `result` is dense. Dims before `first_mapped`
 * keep their indices. */
tl_status tl_plan_remap(tl_call *call, const tl_layout *result, int first_mapped, tl_index_map *map,
                        const void *context);
tl_status tl_run_remap(tl_call *call);

#endif
