/* Partial evaluation: one walk down the graph that tries small rewrites at each node, so that what
 * one of them uncovers is there for the others at the next node. */
#ifndef TL_PASSES_SIMPLIFY_H
#define TL_PASSES_SIMPLIFY_H

#include "ir/alias.h"
#include "passes/facts.h"
#include "passes/rewrite.h"

typedef struct tl_simplifier {
    tl_pass_context *context;
    const tl_aliases *aliases; /* from before the walk */
    tl_facts *facts;           /* at the node in hand */
} tl_simplifier;

/* Returns whether it removed the node. It may insert nodes just before it, or after it, and the
 * walk goes on with those. */
typedef bool tl_rewrite_fn(tl_simplifier *s, tl_node *node);

typedef struct tl_simplification {
    const char *name;
    tl_rewrite_fn *call;    /* for calls */
    tl_rewrite_fn *control; /* for an If or a Loop, before its blocks are walked and again after */
} tl_simplification;

extern const tl_simplification tl_fold_constants, tl_fold_branches, tl_fold_type_tests,
    tl_fold_tuples;

/* One walk. Adds the changes that each of `steps` made to its entry of `change_counts`, unless
 * that is NULL. */
tl_status tl_simplify(tl_pass_context *context, const tl_simplification *const *steps, int count,
                      int *change_counts);

#endif
