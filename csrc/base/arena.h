/* Memory that is given out piece by piece and freed all at once. */
#ifndef TL_BASE_ARENA_H
#define TL_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

/* Zero-initialise to start one. */
typedef struct tl_arena {
    struct tl_arena_chunk *chunks;
    struct tl_arena_cleanup *cleanups;
    char *next;
    size_t left;
} tl_arena;

/* Zeroed and aligned for any type. NULL means no memory. */
void *tl_arena_alloc(tl_arena *arena, size_t count, size_t size);
#define TL_ARENA_NEW(arena, type, count) ((type *)tl_arena_alloc((arena), (count), sizeof(type)))
/* A NUL-terminated copy of `length` bytes. */
char *tl_arena_string(tl_arena *arena, const char *text, size_t length);
/* Has the release call `cleanup(data)`, latest first. With no memory, calls it now and says false.
 */
bool tl_arena_defer(tl_arena *arena, void (*cleanup)(void *), void *data);
void tl_arena_release(tl_arena *arena);

#endif
