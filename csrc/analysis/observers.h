/* Whose strides matter. view, stride, as_strided and is_contiguous see a tensor's strides, and so
 * do the caller and the state. Most operators pass dim order on, so they see it if their result is
 * seen. */
#ifndef TL_ANALYSIS_OBSERVERS_H
#define TL_ANALYSIS_OBSERVERS_H

#include "analysis/alias.h"
#include "ir/pass.h"

typedef enum tl_observation {
    TL_UNOBSERVED = 0,
    TL_ORDER_OBSERVED, /* only the order of the strides, which a clone keeps; not gaps or offsets */
    TL_STRIDES_OBSERVED,
} tl_observation;

typedef struct tl_observers {
    tl_pass_context *context;
    const tl_aliases *aliases;
    uint8_t *levels;
    int var_count;
} tl_observers;

/* Gets each call in a walk up the graph, when all is known about its outputs. Returns whether it
 * removed the call; it has then told tl_observe what follows for the inputs. */
typedef bool tl_observer_visit(tl_observers *observers, tl_node *node);

/* `visit` may be NULL. A lack of memory is noted in the context. */
void tl_find_observers(tl_observers *observers, tl_pass_context *context, const tl_aliases *aliases,
                       tl_observer_visit *visit);
void tl_observers_release(tl_observers *observers);

tl_observation tl_observation_of(const tl_observers *observers, const tl_var *var);
void tl_observe(tl_observers *observers, const tl_var *var, tl_observation level);

#endif
