/* When one run of a pure call can serve for several. */
#ifndef TL_ANALYSIS_REUSE_H
#define TL_ANALYSIS_REUSE_H

#include "analysis/alias.h"

/* Whether a write to input `i`, anywhere in the graph, could change what the call gives. */
bool tl_may_see_write(const tl_aliases *aliases, const tl_node *node, int i);
/* Whether nobody can tell the call's outputs from those of another run on the same inputs. */
bool tl_outputs_are_interchangeable(const tl_aliases *aliases, const tl_node *node);

#endif
