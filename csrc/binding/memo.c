#include "binding/memo.h"

static tl_value address_of(const void *pointer) { return tl_int((intptr_t)pointer); }

void *tl_memo_find(const tl_memo *memo, const void *key) {
    for (size_t i = 0; i < memo->count; i++)
        if (memo->first[i].key == key) return memo->first[i].value;
    if (tl_is_none(memo->rest)) return NULL;
    const tl_value *found = tl_dict_find(memo->rest.dict, address_of(key));
    return found ? (void *)found->counted : NULL;
}

bool tl_memo_add(tl_memo *memo, const void *key, void *value) {
    if (TL_LIKELY(memo->count < TL_MEMO_INLINE)) {
        memo->first[memo->count++] = (tl_memo_entry){key, value};
        return true;
    }
    tl_error err;
    tl_status status = tl_is_none(memo->rest) ? tl_dict_new(&memo->rest, &err) : TL_OK;
    /* Tagged as an int, the pointer is not counted. */
    tl_value uncounted = {.tag = TL_TAG_INT, .counted = value};
    if (status == TL_OK) status = tl_dict_set(memo->rest.dict, address_of(key), uncounted, &err);
    return tl_succeeded(status, &err);
}
