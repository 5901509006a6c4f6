/* A record of the arguments' metadata, which tells whether a plan still holds. */
#ifndef TL_DISPATCH_GUARD_H
#define TL_DISPATCH_GUARD_H

#include "dispatch/op.h"

/* Zero-initialise. Each value is a head word, which fixes how many words follow it. */
typedef struct tl_guard {
    int64_t *words;
    size_t count, capacity;
} tl_guard;

/* Which arguments to pass over, and which numbers to know by tag only: sets of `1 << argument`. */
typedef struct tl_guard_scope {
    uint64_t constant, late;
} tl_guard_scope;

/* Fails with TL_DECLINED for arguments that it cannot describe, such as dicts. */
tl_status tl_guard_record(tl_guard *guard, const tl_value *args, int count, tl_guard_scope scope);
void tl_guard_release(tl_guard *guard);

/* The word after those of `value` if they match, or NULL. */
const int64_t *tl_guard_match_value(const int64_t *word, tl_value value);

static inline int64_t tl_guard_tensor_head(const tl_tensor *tensor) {
    return TL_TAG_TENSOR | tensor->layout.dtype << 8 | tensor->layout.rank << 16 |
           tensor->wrapped_number << 24;
}

static inline const int64_t *tl_guard_match_tensor(const int64_t *word, const tl_tensor *tensor) {
    if (*word++ != tl_guard_tensor_head(tensor)) return NULL;
    for (int d = 0; d < tensor->layout.rank; d++, word += 2)
        if (word[0] != tensor->layout.sizes[d] || word[1] != tensor->layout.strides[d]) return NULL;
    return word;
}

/* With the count and scope that were recorded. */
static inline bool tl_guard_holds(const tl_guard *guard, const tl_value *args, int count,
                                  tl_guard_scope scope) {
    const int64_t *word = guard->words;
    for (int i = 0; i < count; i++, scope.constant >>= 1, scope.late >>= 1) {
        if (scope.constant & 1) continue;
        if (TL_LIKELY(tl_is_tensor(args[i]))) word = tl_guard_match_tensor(word, args[i].tensor);
        else if ((scope.late & 1) && tl_is_number(args[i]))
            word = *word == args[i].tag ? word + 1 : NULL;
        else word = tl_guard_match_value(word, args[i]);
        if (!word) return false;
    }
    return true;
}

#endif
