/* Where each variable is last needed. */
#ifndef TL_ANALYSIS_LIVENESS_H
#define TL_ANALYSIS_LIVENESS_H

#include "ir/graph.h"

typedef struct tl_lifetime {
    /* The last node of the variable's own block that uses it, or has a block that does; or NULL. */
    const tl_node *last_user;
    bool used_inside; /* in a block of `last_user` */
    const tl_var *next_dying;
    int depth;
} tl_lifetime;

typedef struct tl_liveness {
    tl_lifetime *lifetimes;     /* by variable id */
    const tl_var **first_dying; /* by node id: the variables whose last user it is */
} tl_liveness;

/* In linear time, with tables in `arena`. False means no memory. */
bool tl_analyse_liveness(const tl_graph *graph, tl_arena *arena, tl_liveness *liveness);

#endif
