/* A map from pointers to pointers that allocates nothing while it is small. It keeps identity
 * across the boundary: one Python object is one tensor, and one tensor is one Python object. */
#ifndef TL_BINDING_MEMO_H
#define TL_BINDING_MEMO_H

#include "binding/bridge.h"

#include "values/containers.h"

enum { TL_MEMO_INLINE = 12 };

typedef struct tl_memo_entry {
    const void *key;
    void *value;
} tl_memo_entry;

typedef struct tl_memo {
    size_t count; /* of `first` */
    tl_memo_entry first[TL_MEMO_INLINE];
    tl_value rest; /* a dict of addresses, or None */
} tl_memo;

static inline void tl_memo_start(tl_memo *memo) {
    memo->count = 0;
    memo->rest = tl_none();
}
/* NULL, with no exception, if absent. */
void *tl_memo_find(const tl_memo *memo, const void *key);
/* The key is absent. */
bool tl_memo_add(tl_memo *memo, const void *key, void *value);
static inline void tl_memo_release(tl_memo *memo) { tl_release(memo->rest); }

#endif
