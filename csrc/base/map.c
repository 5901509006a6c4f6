#include "base/map.h"

#include "base/text.h"

typedef struct tl_map_entry {
    const char *key; /* NULL for a free entry */
    size_t length;
    uint64_t hash;
    void *pointer;
} entry;

enum { FIRST_CAPACITY = 8 };

/* The key's entry, or the free one where it belongs. The capacity is a power of two. */
static entry *probe(const tl_map *map, const void *key, size_t length, uint64_t hash) {
    for (size_t at = (size_t)(hash ^ hash >> 32);; at++) {
        entry *found = &map->entries[at & (map->capacity - 1)];
        if (!found->key ||
            (found->hash == hash && found->length == length && !memcmp(found->key, key, length)))
            return found;
    }
}

static bool grow(tl_map *map, tl_arena *arena) {
    tl_map grown = {.count = map->count, .capacity = TL_MAX(2 * map->capacity, FIRST_CAPACITY)};
    grown.entries = TL_ARENA_NEW(arena, entry, grown.capacity);
    if (!grown.entries) return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const entry *old = &map->entries[i];
        if (old->key) *probe(&grown, old->key, old->length, old->hash) = *old;
    }
    *map = grown;
    return true;
}

void *tl_map_find(const tl_map *map, const void *key, size_t length) {
    return map->count ? probe(map, key, length, tl_hash_bytes(key, length))->pointer : NULL;
}

void **tl_map_slot(tl_map *map, tl_arena *arena, const void *key, size_t length) {
    if (2 * (map->count + 1) > map->capacity && !grow(map, arena)) return NULL;
    uint64_t hash = tl_hash_bytes(key, length);
    entry *found = probe(map, key, length, hash);
    if (!found->key) {
        const char *copy = tl_arena_string(arena, key, length);
        if (!copy) return NULL;
        *found = (entry){copy, length, hash, NULL};
        map->count++;
    }
    return &found->pointer;
}
