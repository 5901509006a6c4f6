/* The insertion-ordered hash table of values/containers.h. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "values/containers.h"
#include "values/scalar.h"

/* The key of a removed entry, which keeps its place until the table is rebuilt. */
#define REMOVED TL_TAG_COUNT
enum { EMPTY_SLOT = -1, MAX_CAPACITY = 1 << 29 };

/* -0 hashes as 0. */
static uint64_t hash_of_float(double x) { return tl_scramble((uint64_t)tl_float(x + 0.0).i); }

static uint64_t hash_of(tl_value key) {
    switch (key.tag) {
    case TL_TAG_NONE: return 0;
    case TL_TAG_FLOAT: return hash_of_float(key.f);
    case TL_TAG_COMPLEX: return hash_of_float(key.boxed->real) + 3 * hash_of_float(key.boxed->imag);
    case TL_TAG_STRING:
    case TL_TAG_DEVICE: return tl_scramble(tl_string_hash(key.string));
    default: return tl_scramble((uint64_t)key.i);
    }
}

static bool same_key(tl_value a, tl_value b) {
    if (a.tag != b.tag) return false;
    switch (a.tag) {
    case TL_TAG_NONE: return true;
    case TL_TAG_FLOAT: return a.f == b.f;
    case TL_TAG_COMPLEX: return a.boxed->real == b.boxed->real && a.boxed->imag == b.boxed->imag;
    case TL_TAG_STRING:
    case TL_TAG_DEVICE: return tl_strings_equal(a.string, b.string);
    default: return a.i == b.i;
    }
}

/* The slot that holds the key, or the empty one where it belongs. */
static int32_t *slot_for(const tl_dict *dict, tl_value key) {
    uint64_t mask = 2 * (uint64_t)dict->capacity - 1;
    for (uint64_t at = hash_of(key);; at++) {
        int32_t *slot = &dict->index[at & mask];
        if (*slot == EMPTY_SLOT || same_key(dict->entries[*slot].key, key)) return slot;
    }
}

static tl_dict_entry *entry_for(const tl_dict *dict, tl_value key) {
    int32_t position = dict->capacity ? *slot_for(dict, key) : EMPTY_SLOT;
    return position == EMPTY_SLOT ? NULL : &dict->entries[position];
}

static size_t table_bytes(int64_t capacity) {
    return (size_t)capacity * (sizeof(tl_dict_entry) + 2 * sizeof(int32_t));
}

static void append_entry(tl_dict *dict, tl_dict_entry entry) {
    *slot_for(dict, entry.key) = (int32_t)dict->used;
    dict->entries[dict->used++] = entry;
}

static tl_status rebuild(tl_dict *dict, tl_error *err) {
    int64_t capacity = 4;
    while (capacity < 2 * dict->count) capacity *= 2;
    tl_dict_entry *entries = capacity > MAX_CAPACITY ? NULL : tl_pool_alloc(table_bytes(capacity));
    if (!entries) return tl_fail_memory(err);
    tl_dict old = *dict;
    dict->used = dict->oldest = 0;
    dict->capacity = capacity;
    dict->entries = entries;
    dict->index = (int32_t *)(entries + capacity);
    memset(dict->index, EMPTY_SLOT, 2 * (size_t)capacity * sizeof(int32_t));
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(&old, &at));) append_entry(dict, *entry);
    tl_pool_free(old.entries, table_bytes(old.capacity));
    return TL_OK;
}

tl_status tl_dict_new(tl_value *out, tl_error *err) {
    tl_dict *dict = tl_pool_alloc(sizeof *dict);
    if (!dict) return tl_fail_memory(err);
    *dict = (tl_dict){.counted = {.references = 1}};
    *out = (tl_value){.tag = TL_TAG_DICT, .dict = dict};
    return TL_OK;
}

tl_value *tl_dict_find(const tl_dict *dict, tl_value key) {
    tl_dict_entry *entry = entry_for(dict, key);
    return entry ? &entry->value : NULL;
}

/* The search of slot_for, for a key that need not be made into a string first. */
tl_value *tl_object_field(const tl_object *object, const char *name) {
    const tl_dict *dict = object->fields;
    if (dict->capacity == 0) return NULL;
    uint64_t mask = 2 * (uint64_t)dict->capacity - 1;
    for (uint64_t at = tl_scramble(tl_hash_bytes(name, strlen(name)));; at++) {
        if (dict->index[at & mask] == EMPTY_SLOT) return NULL;
        tl_dict_entry *entry = &dict->entries[dict->index[at & mask]];
        if (entry->key.tag == TL_TAG_STRING && tl_string_is(entry->key.string, name))
            return &entry->value;
    }
}

tl_status tl_dict_set(tl_dict *dict, tl_value key, tl_value value, tl_error *err) {
    tl_dict_entry *entry = entry_for(dict, key);
    if (entry) {
        tl_value old = entry->value;
        entry->value = tl_retain(value);
        tl_release(old);
        return TL_OK;
    }
    if (dict->used == dict->capacity) TL_TRY(rebuild(dict, err));
    append_entry(dict, (tl_dict_entry){tl_retain(key), tl_retain(value)});
    dict->count++;
    return TL_OK;
}

/* Moves later slots of the run back into the gap, so that removals never lengthen a search. */
static void free_slot(tl_dict *dict, const int32_t *slot) {
    uint64_t mask = 2 * (uint64_t)dict->capacity - 1, gap = (uint64_t)(slot - dict->index);
    for (uint64_t at = (gap + 1) & mask; dict->index[at] != EMPTY_SLOT; at = (at + 1) & mask) {
        uint64_t home = hash_of(dict->entries[dict->index[at]].key);
        if (((at - home) & mask) < ((at - gap) & mask)) continue;
        dict->index[gap] = dict->index[at];
        gap = at;
    }
    dict->index[gap] = EMPTY_SLOT;
}

bool tl_dict_remove(tl_dict *dict, tl_value key) {
    const int32_t *slot = dict->capacity ? slot_for(dict, key) : NULL;
    if (!slot || *slot == EMPTY_SLOT) return false;
    tl_dict_entry *entry = &dict->entries[*slot], old = *entry;
    free_slot(dict, slot);
    entry->key.tag = REMOVED;
    dict->count--;
    while (dict->oldest < dict->used && dict->entries[dict->oldest].key.tag == REMOVED)
        dict->oldest++;
    tl_release(old.key);
    tl_release(old.value);
    return true;
}

void tl_dict_clear(tl_dict *dict) {
    tl_dict old = *dict;
    *dict = (tl_dict){.counted = old.counted};
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(&old, &at));) {
        tl_release(entry->key);
        tl_release(entry->value);
    }
    tl_pool_free(old.entries, table_bytes(old.capacity));
}

tl_dict_entry *tl_dict_next(const tl_dict *dict, int64_t *position) {
    *position = TL_MAX(*position, dict->oldest);
    while (*position < dict->used) {
        tl_dict_entry *entry = &dict->entries[(*position)++];
        if (entry->key.tag != REMOVED) return entry;
    }
    return NULL;
}

void tl_dict_free(tl_dict *dict) {
    tl_dict_clear(dict);
    tl_pool_free(dict, sizeof *dict);
}
