/* Forming regions in a graph that will be differentiated. */
#ifndef TL_VM_AUTOGRAD_REGIONS_H
#define TL_VM_AUTOGRAD_REGIONS_H

#include "ir/graph.h"

/* Gives each tensor that a derivative may read one more use, so that no region can hide it. */
tl_status tl_expose_saved_values(tl_graph *graph, tl_error *err);
/* Removes those uses, once the regions are formed. */
void tl_end_exposure(tl_graph *graph);

#endif
