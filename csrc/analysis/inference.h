/* The ranks and dtypes of operators' results, where they follow from those of the inputs. */
#ifndef TL_ANALYSIS_INFERENCE_H
#define TL_ANALYSIS_INFERENCE_H

#include "ir/graph.h"

typedef struct tl_knowledge tl_knowledge;

/* What a tensor may be, as sets of `1 << rank` and `1 << dtype`. */
typedef struct tl_kinds {
    uint32_t ranks, dtypes;
} tl_kinds;

enum {
    TL_ANY_RANK = (1 << (TL_MAX_RANK + 1)) - 1,
    TL_ANY_DTYPE = (1 << TL_DTYPE_LIMIT) - 1,
    TL_FLOAT_DTYPES = 1 << TL_FLOAT16 | 1 << TL_FLOAT32 | 1 << TL_FLOAT64 | 1 << TL_BFLOAT16,
};

/* The member of a set of one; otherwise -1. */
static inline int tl_only_member(uint32_t set) {
    return set && !(set & (set - 1)) ? __builtin_ctz(set) : -1;
}

/* For every tensor among the outputs of a call that returns, or in a list among them. */
tl_kinds tl_infer_kinds(const tl_knowledge *knowledge, const tl_node *node);
/* The input of a node whose rank its outputs have too; NULL if there is none. */
const tl_var *tl_input_of_same_rank(const tl_knowledge *knowledge, const tl_node *node);
/* Whether the node is a call whose results have the sizes of its first input. */
bool tl_keeps_sizes(const tl_node *node);
/* The list of a call whose shape rule is TL_LISTED_SIZES or TL_LISTED_RANK. */
tl_var *tl_listed_sizes(const tl_node *node);
/* Whether the plain form of an elementwise call gives its first input's dtype, if it returns. */
bool tl_keeps_dtype(const tl_knowledge *knowledge, const tl_node *node);

/* For an int. */
bool tl_is_never_negative(const tl_var *var);

#endif
