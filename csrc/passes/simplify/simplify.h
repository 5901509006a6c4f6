/* Partial evaluation: one walk down the graph that tries small rewrites at each node, so that what
 * one of them uncovers is there for the others at the next node. */
#ifndef TL_PASSES_SIMPLIFY_SIMPLIFY_H
#define TL_PASSES_SIMPLIFY_SIMPLIFY_H

#include "analysis/alias.h"
#include "analysis/knowledge.h"
#include "analysis/observers.h"
#include "ir/rewrite.h"
#include "passes/simplify/folded_calls.h"

typedef struct tl_simplifier {
    tl_pass_context *context;
    const tl_aliases *aliases; /* from before the walk */
    tl_knowledge *knowledge;   /* at the node in hand */
    tl_folded_calls *folded;
    /* For the simplifications that need them; empty until then. */
    tl_observers observers;
    tl_var **copies; /* for tl_node_copy */
    size_t copy_count, copy_capacity;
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
    tl_fold_tuples, tl_split_tuples, tl_fold_lists, tl_fold_dicts, tl_fold_fields, tl_fold_ranks,
    tl_fold_sizes, tl_fold_identities, tl_fold_traced_sizes, tl_unroll_loops, tl_purify,
    tl_select_early, tl_fold_split_sizes;

/* One walk, with those of `rules` that are not NULL. Adds the changes that each made to its entry
 * of `change_counts`, unless that is NULL. */
tl_status tl_simplify(tl_pass_context *context, const tl_simplification *const *rules, int count,
                      tl_folded_calls *folded, int *change_counts);

#endif
