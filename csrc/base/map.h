/* A hash table from runs of bytes to pointers. All of it lives in an arena, copies of the keys too.
 */
#ifndef TL_BASE_MAP_H
#define TL_BASE_MAP_H

#include <string.h>

#include "base/arena.h"

/* Zero-initialise to start one. */
typedef struct tl_map {
    struct tl_map_entry *entries;
    size_t count, capacity;
} tl_map;

/* NULL if the key is absent. */
void *tl_map_find(const tl_map *map, const void *key, size_t length);
/* Where the key's pointer is kept, which is NULL for a new key. The place holds until the next key
 * is added. NULL means no memory. */
void **tl_map_slot(tl_map *map, tl_arena *arena, const void *key, size_t length);

static inline void *tl_map_find_name(const tl_map *map, const char *name) {
    return tl_map_find(map, name, strlen(name));
}
/* Sets or replaces. False means no memory. */
static inline bool tl_map_set_name(tl_map *map, tl_arena *arena, const char *name, void *pointer) {
    void **slot = tl_map_slot(map, arena, name, strlen(name));
    if (slot) *slot = pointer;
    return slot != NULL;
}

#endif
