#include "base/arena.h"

#include <stdalign.h>
#include <string.h>

#include "base/alloc.h"

/* Chunks double, since most arenas stay small: a model has one for each of its functions. */
enum { FIRST_CHUNK_BYTES = 2 << 10, LARGEST_CHUNK_BYTES = 16 << 10 };

struct tl_arena_chunk {
    struct tl_arena_chunk *next;
    size_t usual_bytes; /* of the chunk that follows it in time */
    max_align_t data[];
};

struct tl_arena_cleanup {
    struct tl_arena_cleanup *next;
    void (*run)(void *);
    void *data;
};

static char *add_chunk(tl_arena *arena, size_t bytes, size_t usual_bytes) {
    struct tl_arena_chunk *chunk = tl_calloc(1, sizeof *chunk + bytes);
    if (!chunk) return NULL;
    chunk->next = arena->chunks;
    chunk->usual_bytes = usual_bytes < LARGEST_CHUNK_BYTES ? 2 * usual_bytes : usual_bytes;
    arena->chunks = chunk;
    return (char *)chunk->data;
}

void *tl_arena_alloc(tl_arena *arena, size_t count, size_t size) {
    const size_t unit = alignof(max_align_t);
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) return NULL;
    bytes = (bytes + !bytes + unit - 1) / unit * unit;
    if (bytes > arena->left) {
        size_t usual = arena->chunks ? arena->chunks->usual_bytes : FIRST_CHUNK_BYTES;
        if (bytes > usual / 4) return add_chunk(arena, bytes, usual);
        char *fresh = add_chunk(arena, usual, usual);
        if (!fresh) return NULL;
        arena->next = fresh;
        arena->left = usual;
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
