/* A copy is cut into blocks of its two innermost dims, and the blocks are shared among threads. */
#include "values/copy.h"

#include <string.h>

#include "base/threads.h"
#include "kernels/move.h"
#include "kernels/selected.h"
#include "values/iterator.h"
#include "values/scalar.h"

enum {
    TO = 0,
    FROM = 1,
    THREAD_BYTES = 128 << 10, /* the least that is worth handing to another thread */
    BLOCK_BYTES = 16 << 10,
    CAST_BLOCK = 512, /* elements that a cast stages at a time */
    TRANSPOSE_SIDE = 64,
    CACHED_BYTES = 2 << 20,
    TINY_BLOCK = 16, /* elements */
    SMALL_BLOCK = 128,
    LIBC_BYTES = 1024, /* up to here, memcpy is the fastest */
};

typedef struct copy_job {
    tl_iterator walk; /* of rank 2 or more */
    char *to;
    const char *from;
    tl_dtype to_dtype, from_dtype;
    int64_t block[2], blocks[2]; /* along dims 0 and 1: a block's extent, and how many there are */
} copy_job;

static bool is_packed(tl_plane plane, int64_t size, int64_t count, int64_t rows) {
    return plane.stride == size && (rows == 1 || plane.row_stride == count * size);
}

static void copy_block(const copy_job *job, char *to, const char *from, int64_t count,
                       int64_t rows) {
    tl_plane to_plane = {job->walk.steps[0][TO], job->walk.steps[1][TO]};
    tl_plane from_plane = {job->walk.steps[0][FROM], job->walk.steps[1][FROM]};
    int64_t to_size = tl_dtype_size(job->to_dtype), from_size = tl_dtype_size(job->from_dtype);
    if (job->to_dtype == job->from_dtype) {
        tl_mover(to_size)(to, to_plane, from, from_plane, count, rows);
        return;
    }
    _Alignas(64) char gathered[CAST_BLOCK * sizeof(tl_element)],
        cast[CAST_BLOCK * sizeof(tl_element)];
    if (!is_packed(from_plane, from_size, count, rows)) {
        tl_mover(from_size)(gathered, (tl_plane){from_size, count * from_size}, from, from_plane,
                            count, rows);
        from = gathered;
    }
    bool direct = is_packed(to_plane, to_size, count, rows);
    tl_caster()->run(direct ? to : cast, job->to_dtype, from, job->from_dtype, count * rows);
    if (!direct)
        tl_mover(to_size)(to, to_plane, cast, (tl_plane){to_size, count * to_size}, count, rows);
}

static void copy_blocks(void *context, int64_t begin, int64_t end) {
    const copy_job *job = context;
    const tl_iterator *walk = &job->walk;
    int64_t index[TL_MAX_RANK] = {0};
    for (int64_t d = 0, rest = begin; rest > 0; d++) {
        int64_t extent = d < 2 ? job->blocks[d] : walk->sizes[d];
        index[d] = rest % extent;
        rest /= extent;
    }
    for (int64_t block = begin; block < end; block++) {
        int64_t column = index[0] * job->block[0], row = index[1] * job->block[1];
        int64_t to = column * walk->steps[0][TO] + row * walk->steps[1][TO];
        int64_t from = column * walk->steps[0][FROM] + row * walk->steps[1][FROM];
        for (int d = 2; d < walk->rank; d++) {
            to += index[d] * walk->steps[d][TO];
            from += index[d] * walk->steps[d][FROM];
        }
        copy_block(job, job->to + to, job->from + from,
                   TL_MIN(job->block[0], walk->sizes[0] - column),
                   TL_MIN(job->block[1], walk->sizes[1] - row));
        for (int d = 0; d < walk->rank && ++index[d] == (d < 2 ? job->blocks[d] : walk->sizes[d]);
             d++)
            index[d] = 0;
    }
}

static void swap_dims(tl_iterator *walk, int a, int b) {
    int64_t size = walk->sizes[a], to = walk->steps[a][TO], from = walk->steps[a][FROM];
    walk->sizes[a] = walk->sizes[b];
    walk->steps[a][TO] = walk->steps[b][TO];
    walk->steps[a][FROM] = walk->steps[b][FROM];
    walk->sizes[b] = size;
    walk->steps[b][TO] = to;
    walk->steps[b][FROM] = from;
}

/* If the source runs fastest along another dim than the destination, makes that dim 1. */
static bool arrange_transpose(tl_iterator *walk) {
    int fastest = 0;
    for (int d = 1; d < walk->rank; d++) {
        int64_t step = tl_wrapping_abs(walk->steps[d][FROM]);
        if (step != 0 && step < tl_wrapping_abs(walk->steps[fastest][FROM])) fastest = d;
    }
    for (int d = fastest; d > 1; d--) swap_dims(walk, d, d - 1);
    return fastest != 0;
}

/* The same small transposition at many places, as when the channels of each pixel are shuffled. */
typedef struct shuffle_job {
    const copy_job *copy;         /* whose walk visits the blocks */
    int64_t offsets[SMALL_BLOCK]; /* in the source, for each element of a block */
    int64_t size, columns, rows;
    tl_plane to_plane, from_plane;
    bool fills_vectors; /* so that the mover does better than the offsets */
} shuffle_job;

static void shuffle_blocks(void *context, char *const *data, const int64_t *steps, int64_t count) {
    const shuffle_job *job = context;
    tl_selected_job selected = {&(tl_entry_rule){.last = UINT64_MAX, .scale = 1},
                                .unit = job->size};
    tl_selected_fn *read = tl_selected()->read;
    tl_move_fn *move = tl_mover(job->size);
    for (int64_t i = 0; job->fills_vectors && i < count; i++)
        move(data[TO] + i * steps[TO], job->to_plane, data[FROM] + i * steps[FROM], job->from_plane,
             job->columns, job->rows);
    for (int64_t i = 0; !job->fills_vectors && i < count; i++)
        read(&selected,
             (char *[]){(char *)job->offsets, data[FROM] + i * steps[FROM],
                        data[TO] + i * steps[TO]},
             (int64_t[]){sizeof(int64_t), 0, job->size}, job->columns * job->rows);
}

static void shuffle_range(void *context, int64_t begin, int64_t end) {
    const copy_job *copy = ((const shuffle_job *)context)->copy;
    tl_iterate_range(&copy->walk, (char *[]){copy->to, (char *)copy->from}, begin, end,
                     shuffle_blocks, context);
}

/* Says false, having done nothing, if the blocks do not suit. Otherwise it spoils the walk. */
static bool copy_small_blocks(copy_job *job, int64_t size) {
    tl_iterator *walk = &job->walk;
    int64_t columns = walk->sizes[0], rows = walk->sizes[1], count = columns * rows;
    if (job->to_dtype != job->from_dtype || walk->rank < 3 || count <= TINY_BLOCK ||
        count > SMALL_BLOCK || walk->count < TINY_BLOCK * count ||
        !is_packed((tl_plane){walk->steps[0][TO], walk->steps[1][TO]}, size, columns, rows))
        return false;
    shuffle_job shuffle = {.copy = job,
                           .size = size,
                           .columns = columns,
                           .rows = rows,
                           .to_plane = {size, columns * size},
                           .from_plane = {walk->steps[0][FROM], walk->steps[1][FROM]}};
    shuffle.fills_vectors =
        walk->steps[1][FROM] == size && size <= 8 && TL_MIN(columns, rows) * size >= 16;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < columns; i++)
            shuffle.offsets[row * columns + i] =
                row * walk->steps[1][FROM] + i * walk->steps[0][FROM];
    for (int d = 2; d < walk->rank; d++) swap_dims(walk, d - 2, d);
    walk->rank -= 2;
    walk->count /= count;
    tl_parallel_for(walk->count, THREAD_BYTES / (count * size), shuffle_range, &shuffle);
    return true;
}

static void copy_strided(const tl_layout *to, void *to_data, const tl_layout *from,
                         const void *from_data) {
    copy_job job;
    tl_iterator *walk = &job.walk;
    tl_iterator_init(walk, (const tl_layout *[]){to, from}, 2, TL_MEMORY_ORDER);
    if (walk->count == 0) return;
    if (walk->rank == 1) {
        walk->rank = 2;
        walk->sizes[1] = 1;
        walk->steps[1][TO] = walk->steps[1][FROM] = 0;
    }
    job.to = to_data;
    job.from = from_data;
    job.to_dtype = to->dtype;
    job.from_dtype = from->dtype;
    int64_t size = TL_MAX(tl_dtype_size(to->dtype), tl_dtype_size(from->dtype));
    /* A contiguous run, or a fill, is not staged, so its blocks can be large. */
    bool is_run = walk->sizes[0] >= CAST_BLOCK && walk->sizes[1] == 1 &&
                  walk->steps[0][TO] == tl_dtype_size(to->dtype) &&
                  (walk->steps[0][FROM] == tl_dtype_size(from->dtype) ||
                   (walk->steps[0][FROM] == 0 && from->dtype == to->dtype));
    int64_t room =
        to->dtype == from->dtype ? BLOCK_BYTES >> __builtin_ctzll((uint64_t)size) : CAST_BLOCK;
    if (is_run) room = THREAD_BYTES / size;
    if (walk->rank == 2 && walk->count <= room) {
        copy_block(&job, job.to, job.from, walk->sizes[0], walk->sizes[1]);
        return;
    }
    bool transposes = arrange_transpose(walk);
    if (transposes && copy_small_blocks(&job, size)) return;
    int64_t widest =
        transposes ? room / TL_MIN(walk->sizes[1], TL_MIN(TRANSPOSE_SIDE, room / 32)) : room;
    /* A block for each of many tiny matrices would cost more than its elements. Going along
     * the batch takes several passes, so it pays only in the cache. */
    if (walk->rank > 2 && walk->sizes[0] * walk->sizes[1] <= TINY_BLOCK &&
        walk->sizes[2] > TINY_BLOCK && walk->count <= CACHED_BYTES / size) {
        swap_dims(walk, 0, 2);
        widest = room / walk->sizes[1];
    }
    job.block[0] = TL_MIN(walk->sizes[0], widest);
    job.block[1] = TL_MIN(walk->sizes[1], room / job.block[0]);
    int64_t count = 1;
    for (int d = 0; d < 2; d++) job.blocks[d] = tl_ceil_div(walk->sizes[d], job.block[d]);
    for (int d = 0; d < walk->rank; d++) count *= d < 2 ? job.blocks[d] : walk->sizes[d];
    tl_parallel_for(count, tl_ceil_div(THREAD_BYTES, walk->count / count * size), copy_blocks,
                    &job);
}

/* The element count if the layout is contiguous, and otherwise -1. */
static inline int64_t contiguous_count(const tl_layout *layout) {
    int64_t count = 1;
    for (int d = layout->rank - 1; d >= 0; d--) {
        if (layout->strides[d] != count && layout->sizes[d] != 1) return -1;
        count = tl_wrapping_mul(count, layout->sizes[d]);
    }
    return count;
}

void tl_copy_elements(const tl_layout *to, void *to_data, const tl_layout *from,
                      const void *from_data) {
    int64_t count = contiguous_count(to), size = tl_dtype_size(to->dtype);
    if (count > 0 && count < THREAD_BYTES && count * size < 2 * (int64_t)THREAD_BYTES) {
        int64_t from_count = contiguous_count(from);
        if (from_count == count) {
            if (to->dtype != from->dtype)
                tl_caster()->run(to_data, to->dtype, from_data, from->dtype, count);
            else if (count * size <= LIBC_BYTES) memcpy(to_data, from_data, (size_t)(count * size));
            else
                tl_mover(size)(to_data, (tl_plane){size, 0}, from_data, (tl_plane){size, 0}, count,
                               1);
            return;
        }
        if (from_count == 1 && to->dtype == from->dtype) {
            tl_mover(size)(to_data, (tl_plane){size, 0}, from_data, (tl_plane){0, 0}, count, 1);
            return;
        }
    }
    copy_strided(to, to_data, from, from_data);
}

void tl_fill_tensor(tl_tensor *to, tl_value number) {
    tl_element element;
    tl_layout single;
    single.dtype = to->layout.dtype;
    single.rank = 0;
    tl_store_number(single.dtype, &element, number);
    tl_copy_elements(&to->layout, to->data, &single, &element);
}
