/* What the bytecode has been seen to do. It only suggests what to compile for: the typed program
 * checks whatever it takes from here. */
#ifndef TL_REGIONS_LOOP_OBSERVATIONS_H
#define TL_REGIONS_LOOP_OBSERVATIONS_H

#include "ir/graph.h"

/* A typed program does not look into tensors of higher rank. */
enum { TL_TYPED_RANK = 6 };

/* Of one variable. A value of another tag, dtype or rank starts it afresh. */
typedef struct tl_observation {
    tl_tag tag; /* TL_TAG_NONE if it was never anything else */
    bool was_none, was_negative;
    bool was_foreign; /* a tensor whose storage must be asked before each write */
    bool is_erratic;  /* it keeps starting afresh, or is an odd tensor */
    uint8_t restarts;
    tl_dtype dtype;
    int rank;
    bool was_scattered; /* its strides were not just those of a new contiguous tensor */
    int64_t most_elements;
    uint8_t varying_sizes, varying_strides; /* sets of `1 << dim` */
    int64_t sizes[TL_TYPED_RANK];           /* the largest */
    int64_t strides[TL_TYPED_RANK];
} tl_observation;

typedef struct tl_observations {
    tl_arena arena;
    tl_observation **of_variables; /* by id; NULL for one not seen */
    bool *has_run;                 /* by node id */
    bool *is_troublesome;          /* by node id: its checks have failed too often */
    uint64_t changes;              /* to any of these so far */
} tl_observations;

/* NULL means no memory. */
tl_observations *tl_observations_new(const tl_graph *graph);
/* Accepts NULL. */
void tl_observations_free(tl_observations *seen);

/* Whether the value would start the variable's observation afresh. */
bool tl_is_surprise(const tl_observations *seen, const tl_var *var, tl_value value);
/* With no memory, it goes unnoticed. */
void tl_observe_value(tl_observations *seen, const tl_var *var, tl_value value);
void tl_observe_call(tl_observations *seen, const tl_node *node, const tl_value *args,
                     const tl_value *results);

/* NULL unless the variable has been seen to hold tensors of one dtype and rank. */
static inline const tl_observation *tl_seen_tensor(const tl_observations *seen, const tl_var *var) {
    const tl_observation *known = seen->of_variables[var->id];
    return known && known->tag == TL_TAG_TENSOR && !known->is_erratic ? known : NULL;
}

#endif
