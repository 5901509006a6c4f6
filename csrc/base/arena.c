#include "base/arena.h"

#include <stdalign.h>
#include <string.h>

#include "base/alloc.h"

enum { CHUNK_BYTES = 16 << 10 };

struct tl_arena_chunk {
    struct tl_arena_chunk *next;
    max_align_t data[];
};

struct tl_arena_cleanup {
    struct tl_arena_cleanup *next;
    void (*run)(void *);
    void *data;
};

static char *add_chunk(tl_arena *arena, size_t bytes) {
    struct tl_arena_chunk *chunk = tl_calloc(1, sizeof *chunk + bytes);
    if (!chunk) return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return (char *)chunk->data;
}

void *tl_arena_alloc(tl_arena *arena, size_t count, size_t size) {
    const size_t unit = alignof(max_align_t);
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) return NULL;
    bytes = (bytes + !bytes + unit - 1) / unit * unit;
    if (bytes > arena->left) {
        if (bytes > CHUNK_BYTES / 4) return add_chunk(arena, bytes);
        char *fresh = add_chunk(arena, CHUNK_BYTES);
        if (!fresh) return NULL;
        arena->next = fresh;
        arena->left = CHUNK_BYTES;
    }
    char *block = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return block;
}

char *tl_arena_string(tl_arena *arena, const char *text, size_t length) {
    char *copy = tl_arena_alloc(arena, length + 1, 1);
    if (copy && length) memcpy(copy, text, length);
    return copy;
}

bool tl_arena_defer(tl_arena *arena, void (*cleanup)(void *), void *data) {
    struct tl_arena_cleanup *entry = TL_ARENA_NEW(arena, struct tl_arena_cleanup, 1);
    if (!entry) {
        cleanup(data);
        return false;
    }
    *entry = (struct tl_arena_cleanup){arena->cleanups, cleanup, data};
    arena->cleanups = entry;
    return true;
}

void tl_arena_release(tl_arena *arena) {
    for (struct tl_arena_cleanup *entry = arena->cleanups; entry; entry = entry->next)
        entry->run(entry->data);
    /* The arena may live in one of its own chunks. */
    struct tl_arena_chunk *chunk = arena->chunks;
    *arena = (tl_arena){0};
    while (chunk) {
        struct tl_arena_chunk *next = chunk->next;
        tl_free(chunk);
        chunk = next;
    }
}
