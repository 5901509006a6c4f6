/* The plans that a site keeps. For the dispatcher. */
#ifndef TL_DISPATCH_PLANS_H
#define TL_DISPATCH_PLANS_H

#include "dispatch/exec.h"
#include "dispatch/guard.h"

enum { TL_UNDECLARED = -1 };

typedef struct tl_planned_result {
    int64_t bytes; /* or TL_UNDECLARED */
    tl_layout layout;
} tl_planned_result;

/* What an operator's plan function made, with the guard that says when it holds. */
typedef struct tl_kept_plan {
    bool holds; /* for arguments that the guard accepts; false if planning failed */
    bool writes_destination;
    const char *decline_reason; /* NULL unless it declined */
    tl_guard guard;
    tl_guard_scope scope;
    uint64_t reusable_args; /* dying, and laid out like the result */
    void *main;             /* for tl_call.plan */
    struct tl_kept_plan *older;
    struct tl_plan_block *blocks;
    const tl_tensor *destination; /* while it is being made */
    tl_planned_result results[];
} tl_kept_plan;

/* `args` has a form's destinations too. */
static inline __attribute__((always_inline)) bool
tl_plan_holds(const tl_kept_plan *plan, const tl_site *site, const tl_value *args) {
    return plan->holds && tl_guard_holds(&plan->guard, args, site->arg_count, plan->scope);
}

/* Where shapes never come back, as in a decoder whose keys grow, older plans are a waste of time.
 * So a site that has planned this often without finding one of them useful just replaces its
 * current plan. It tries again when its count of misses wraps round. */
enum { TL_MOST_PLANS = 8, TL_HOPEFUL_MISSES = TL_MOST_PLANS + 2 };
static inline bool tl_values_older_plans(const tl_site *site) {
    return site->plans && site->misses < TL_HOPEFUL_MISSES;
}

/* For when the site's current plan does not hold. If an older one does, it becomes the current one.
 */
bool tl_recall_plan(tl_site *site, const tl_value *args);
/* For when none holds. Runs the operator's plan function, and makes that the current plan.
 * `destination` is the only one of an in-place or `out=` form, and otherwise NULL. */
tl_status tl_make_plan(tl_call *call, const tl_value *args, const tl_tensor *destination);
void tl_release_plans(tl_site *site);

#endif
