#include "binding/memo.h"

static tl_memo_entry *slot_for(tl_memo_entry *table, size_t capacity, const void *key) {
    size_t at = tl_hash_bytes((const void *)&key, sizeof key) & (capacity - 1);
    while (table[at].key && table[at].key != key) at = (at + 1) & (capacity - 1);
    return &table[at];
}

void *tl_memo_find(const tl_memo *memo, const void *key) {
    for (size_t i = 0; i < TL_MIN(memo->count, (size_t)TL_MEMO_INLINE); i++)
        if (memo->first[i].key == key) return memo->first[i].value;
    return memo->table ? slot_for(memo->table, memo->capacity, key)->value : NULL;
}

static bool grow_table(tl_memo *memo) {
    size_t capacity = memo->capacity ? 2 * memo->capacity : 64;
    tl_memo_entry *table = PyMem_Calloc(capacity, sizeof *table);
    if (!table) return PyErr_NoMemory() != NULL;
    for (size_t i = 0; i < memo->capacity; i++)
        if (memo->table[i].key) *slot_for(table, capacity, memo->table[i].key) = memo->table[i];
    PyMem_Free(memo->table);
    memo->table = table;
    memo->capacity = capacity;
    return true;
}

bool tl_memo_add(tl_memo *memo, const void *key, void *value) {
    tl_memo_entry entry = {key, value};
    if (memo->count < TL_MEMO_INLINE) {
        memo->first[memo->count++] = entry;
        return true;
    }
    if (2 * memo->count > memo->capacity && !grow_table(memo)) return false;
    *slot_for(memo->table, memo->capacity, key) = entry;
    memo->count++;
    return true;
}
