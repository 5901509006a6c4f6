/* A map from pointers to pointers that allocates nothing while it is small. It keeps identity
 * across the boundary: one Python object is one tensor, and one tensor is one Python object. */
#ifndef TL_BINDING_MEMO_H
#define TL_BINDING_MEMO_H

#include "binding/bridge.h"

enum { TL_MEMO_INLINE = 12 };

typedef struct tl_memo_entry {
    const void *key;
    void *value;
} tl_memo_entry;

typedef struct tl_memo {
    size_t count;
    size_t capacity;      /* of `table`: a power of two, or 0 */
    tl_memo_entry *table; /* open addressing, for the entries after the first few */
    tl_memo_entry first[TL_MEMO_INLINE];
} tl_memo;

static inline void tl_memo_start(tl_memo *memo) {
    memo->count = memo->capacity = 0;
    memo->table = NULL;
}
/* NULL, with no exception, if absent. */
void *tl_memo_find(const tl_memo *memo, const void *key);
/* The key is absent and not NULL. */
bool tl_memo_add(tl_memo *memo, const void *key, void *value);
static inline void tl_memo_release(tl_memo *memo) {
    if (memo->table) PyMem_Free(memo->table);
}

#endif
