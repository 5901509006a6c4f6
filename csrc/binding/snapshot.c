#include "binding/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/os/memory.h"
#include "base/threads.h"

typedef struct tl_snapshot_buffer {
    const char *start;
    size_t size;
    tl_value *out;
} buffer;

/* Most of the time goes to faulting in new pages, which threads can do side by side. */
enum { PIECE_BYTES = 2 << 20 };

typedef struct pieces {
    struct piece {
        char *to;
        const char *from;
        size_t size;
    } * at;
    size_t count, capacity, total_size;
} pieces;

tl_status tl_add_to_snapshot(tl_snapshot *snapshot, const void *bytes, size_t size, tl_value *out,
                             tl_error *err) {
    if (!tl_grow(&snapshot->buffers, &snapshot->capacity, snapshot->count + 1, sizeof(buffer)))
        return tl_fail_memory(err);
    snapshot->buffers[snapshot->count++] = (buffer){bytes, size, out};
    return TL_OK;
}

static int by_address(const void *a, const void *b) {
    uintptr_t left = (uintptr_t)((const buffer *)a)->start;
    uintptr_t right = (uintptr_t)((const buffer *)b)->start;
    return (left > right) - (left < right);
}

static size_t distance(const buffer *from, const buffer *to) {
    return (uintptr_t)to->start - (uintptr_t)from->start;
}

static tl_status add_pieces(pieces *copies, char *to, const char *from, size_t size,
                            tl_error *err) {
    copies->total_size += size;
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        if (!tl_grow(&copies->at, &copies->capacity, copies->count + 1, sizeof(struct piece)))
            return tl_fail_memory(err);
        copies->at[copies->count++] =
            (struct piece){to + done, from + done, TL_MIN(size - done, PIECE_BYTES)};
    }
    return TL_OK;
}

/* Gives the buffers from `first` up to `end`, which span `size` bytes, one storage. */
static tl_status share_storage(const buffer *first, const buffer *end, size_t size, pieces *copies,
                               tl_error *err) {
    tl_storage *storage;
    TL_TRY(tl_storage_new((int64_t)size, &storage, err));
    tl_status status = add_pieces(copies, storage->data, first->start, size, err);
    for (const buffer *each = first; each < end && status == TL_OK; each++) {
        tl_layout layout = {
            .dtype = TL_UINT8, .rank = 1, .sizes = {(int64_t)each->size}, .strides = {1}};
        tl_tensor *bytes;
        status = tl_tensor_over(storage, (int64_t)distance(first, each), &layout, &bytes, err);
        if (status == TL_OK) *each->out = tl_tensor_value(bytes);
    }
    tl_storage_release(storage);
    return status;
}

static void copy_piece(void *copies, int64_t task, int thread) {
    (void)thread;
    const struct piece *piece = &((const pieces *)copies)->at[task];
    tl_prefault(piece->to, piece->size);
    memcpy(piece->to, piece->from, piece->size);
}

tl_status tl_take_snapshot(tl_snapshot *snapshot, tl_error *err) {
    if (snapshot->count == 0) return TL_OK;
    qsort(snapshot->buffers, snapshot->count, sizeof(buffer), by_address);
    pieces copies = {0};
    tl_status status = TL_OK;
    const buffer *end = snapshot->buffers + snapshot->count;
    for (const buffer *first = snapshot->buffers, *next; first < end && status == TL_OK;
         first = next) {
        size_t size = first->size;
        for (next = first + 1; next < end && distance(first, next) < size; next++)
            size = TL_MAX(size, distance(first, next) + next->size);
        status = share_storage(first, next, size, &copies, err);
    }
    int threads = copies.total_size > 2 * (size_t)PIECE_BYTES ? tl_thread_count() : 1;
    if (status == TL_OK) tl_parallel_tasks((int64_t)copies.count, threads, copy_piece, &copies);
    tl_free(copies.at);
    return status;
}

void tl_snapshot_release(tl_snapshot *snapshot) { tl_free(snapshot->buffers); }
