/* Runs a tiling, tile by tile. */
#include <string.h>

#include "base/threads.h"
#include "kernels/move.h"
#include "tiles/parts.h"

tl_status tl_tiling_bind(tl_tiling *tiling, const tl_value *args, tl_error *err) {
    if (!tiling->has_late_numbers) return TL_OK;
    for (int u = 0; u < tiling->uniform_count; u++) {
        tl_uniform *uniform = &tiling->uniforms[u];
        if (uniform->late_arg >= 0) TL_TRY(tl_set_uniform(uniform, args[uniform->late_arg], err));
    }
    return TL_OK;
}

/* One thread's memory. */
typedef struct workspace {
    char *slots[TL_TILING_VALUES];
    char *places[TL_TILING_STREAMS];         /* where each stream's current tile starts */
    const char *gathered[TL_TILING_STREAMS]; /* and where the whole tile in its buffer came from */
    tl_element converted[TL_TILING_OPERANDS];
    _Alignas(64) char buffers[TL_TILE_MEMORY];
} workspace;

static const char *uniform_element(const tl_uniform *uniform, char *const *bases,
                                   tl_element *converted) {
    if (uniform->address.base < 0) return uniform->element.bytes;
    const char *element = bases[uniform->address.base] + uniform->address.offset;
    tl_element rounded;
    if (uniform->stored != uniform->through) {
        tl_element *to = uniform->through == uniform->dtype ? converted : &rounded;
        tl_caster()->run(to, uniform->through, element, uniform->stored, 1);
        if (to == converted) return converted->bytes;
        element = rounded.bytes;
    } else if (uniform->through == uniform->dtype) {
        return element;
    }
    tl_caster()->run(converted, uniform->dtype, element, uniform->through, 1);
    return converted->bytes;
}

static inline void prepare(const tl_tiling *tiling, char *const *bases, workspace *work) {
    for (int v = 0; tiling->buffer_bytes && v < tiling->value_count; v++)
        work->slots[v] = work->buffers + tiling->values[v].buffer * tiling->buffer_bytes;
    for (int u = 0; u < tiling->uniform_count; u++) {
        const tl_uniform *uniform = &tiling->uniforms[u];
        const char *element = uniform_element(uniform, bases, &work->converted[u]);
        int64_t size = tl_dtype_size(uniform->dtype);
        if (tiling->values[uniform->value].is_placed) work->slots[uniform->value] = (char *)element;
        else
            tl_mover(size)(work->slots[uniform->value], (tl_plane){size, 0}, element,
                           (tl_plane){0, 0}, tiling->tile[0] * tiling->tile[1], 1);
    }
}

static inline bool run_ops(const tl_tiling *tiling, char *const *slots, int64_t count) {
    for (const tl_tile_op *op = tiling->ops, *end = op + tiling->op_count; op < end; op++)
        if (TL_UNLIKELY(!op->run(op, slots, count))) return false;
    return true;
}

/* Gathers a tile of the stream into `buffer`, or scatters it if the stream is written. */
static inline void move_tile(const tl_tiling *tiling, const tl_stream *stream, char *buffer,
                             char *place, int64_t count, int64_t rows) {
    tl_move_fn *move = tl_mover(stream->size);
    tl_plane packed = {stream->size, count * stream->size},
             strided = {stream->strides[0], stream->strides[1]};
    int64_t length = tl_has_pieces(tiling, stream) ? tiling->piece : count;
    for (int64_t at = 0;; place += stream->piece_stride) {
        if (stream->is_written)
            move(place, strided, buffer + at * stream->size, packed, length, rows);
        else move(buffer + at * stream->size, packed, place, strided, length, rows);
        if ((at += length) >= count) return;
    }
}

static bool run_tile(const tl_tiling *tiling, workspace *work, int64_t count, int64_t rows) {
    bool scatters = false;
    for (int s = 0; s < tiling->stream_count; s++) {
        const tl_stream *stream = &tiling->streams[s];
        if (stream->is_direct) {
            work->slots[stream->value] = work->places[s];
        } else if (stream->is_written) {
            scatters = true;
        } else if (work->gathered[s] != work->places[s] || (count != tiling->tile[0] && rows > 1)) {
            move_tile(tiling, stream, work->slots[stream->value], work->places[s], count, rows);
            work->gathered[s] =
                count == tiling->tile[0] && rows == tiling->tile[1] ? work->places[s] : NULL;
        }
    }
    if (!run_ops(tiling, work->slots, count * rows)) return false;
    for (int s = 0; scatters && s < tiling->stream_count; s++) {
        const tl_stream *stream = &tiling->streams[s];
        if (stream->is_written && !stream->is_direct &&
            work->places[s] != work->slots[stream->value])
            move_tile(tiling, stream, work->slots[stream->value], work->places[s], count, rows);
    }
    return true;
}

typedef struct tiling_job {
    const tl_tiling *tiling;
    char *const *bases;
    bool failed;
} tiling_job;

static void run_tiles(void *context, int64_t begin, int64_t end) {
    tiling_job *job = context;
    const tl_tiling *tiling = job->tiling;
    workspace work;
    prepare(tiling, job->bases, &work);
    int64_t index[TL_MAX_RANK] = {0};
    for (int64_t d = 0, rest = begin; rest > 0; d++) {
        int64_t extent = d < 2 ? tiling->tiles[d] : tiling->sizes[d];
        index[d] = rest % extent;
        rest /= extent;
    }
    for (int s = 0; s < tiling->stream_count; s++) work.gathered[s] = NULL;
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t column = index[0] * tiling->tile[0], row = index[1] * tiling->tile[1];
        for (int s = 0; s < tiling->stream_count; s++) {
            const tl_stream *stream = &tiling->streams[s];
            int64_t offset =
                stream->address.offset + column * stream->strides[0] + row * stream->strides[1];
            for (int d = 2; d < tiling->rank; d++) offset += index[d] * stream->strides[d];
            work.places[s] = job->bases[stream->address.base] + offset;
        }
        if (!run_tile(tiling, &work, TL_MIN(tiling->tile[0], tiling->sizes[0] - column),
                      TL_MIN(tiling->tile[1], tiling->sizes[1] - row))) {
            __atomic_store_n(&job->failed, true, __ATOMIC_RELAXED);
            return;
        }
        for (int d = 0;
             d < tiling->rank && ++index[d] == (d < 2 ? tiling->tiles[d] : tiling->sizes[d]); d++)
            index[d] = 0;
    }
}

static bool run_only_tile(const tl_tiling *tiling, char *const *bases) {
    workspace work;
    prepare(tiling, bases, &work);
    if (tiling->is_direct) {
        for (const tl_stream *stream = tiling->streams, *end = stream + tiling->stream_count;
             stream < end; stream++)
            work.slots[stream->value] = bases[stream->address.base] + stream->address.offset;
        return run_ops(tiling, work.slots, tiling->tile[0] * tiling->tile[1]);
    }
    for (int s = 0; s < tiling->stream_count; s++) {
        work.places[s] = bases[tiling->streams[s].address.base] + tiling->streams[s].address.offset;
        work.gathered[s] = NULL;
    }
    return run_tile(tiling, &work, tiling->tile[0], tiling->tile[1]);
}

/* A line is a tiling whose streams are all direct and whose tiles follow one another along one dim,
 * so that only pointers move. */
static bool is_line(const tl_tiling *tiling) {
    return tiling->is_direct && tiling->rank == 2 && tiling->tile[1] == 1 &&
           (tiling->tiles[0] == 1 || tiling->tiles[1] == 1);
}

static inline int64_t line_stride(const tl_tiling *tiling, const tl_stream *stream) {
    return tiling->tiles[0] == 1 ? stream->strides[1] : stream->strides[0] * tiling->tile[0];
}

static inline int64_t line_count(const tl_tiling *tiling, int64_t tile) {
    return tiling->tiles[0] == 1
               ? tiling->tile[0]
               : TL_MIN(tiling->tile[0], tiling->sizes[0] - tile * tiling->tile[0]);
}

static inline void point_at_tile(const tl_tiling *tiling, char *const *bases, char **slots,
                                 int64_t tile) {
    for (const tl_stream *stream = tiling->streams, *end = stream + tiling->stream_count;
         stream < end; stream++)
        slots[stream->value] = bases[stream->address.base] + stream->address.offset +
                               tile * line_stride(tiling, stream);
}

static void run_line(void *context, int64_t begin, int64_t end) {
    tiling_job *job = context;
    const tl_tiling *tiling = job->tiling;
    workspace work;
    prepare(tiling, job->bases, &work);
    for (int64_t tile = begin; tile < end; tile++) {
        point_at_tile(tiling, job->bases, work.slots, tile);
        if (!run_ops(tiling, work.slots, line_count(tiling, tile)))
            __atomic_store_n(&job->failed, true, __ATOMIC_RELAXED);
    }
}

tl_status tl_tiling_run(const tl_tiling *tiling, char *const *bases, tl_error *err) {
    tiling_job job = {.tiling = tiling, .bases = bases};
    if (tiling->tile_count == 1) job.failed = !run_only_tile(tiling, bases);
    else if (tiling->tile_count > 1)
        tl_stoppable_for(tiling->tile_count, tiling->tiles_per_thread,
                         is_line(tiling) ? run_line : run_tiles, &job);
    return job.failed ? tl_fail(err, TL_ERR_RUNTIME, "ZeroDivisionError: integer division by zero")
                      : TL_OK;
}

/* Each thread takes one part of a line, and delivers a tile once it is `lag` tiles further on.
 * Until then the tile waits in a ring that stays in L1. The tiles at a part's two edges and those
 * of its neighbours read one another, so they are computed first, and wait until the neighbour's
 * are. */
typedef struct lagging_job {
    const tl_tiling *tiling;
    char *const *bases;
    const tl_stream *written;
    char *destination;
    int64_t lag, parts;
    bool has_edges[TL_MAX_THREADS];    /* computed */
    bool is_delivered[TL_MAX_THREADS]; /* with its edges */
} lagging_job;

static int64_t part_start(const lagging_job *job, int64_t part) {
    return job->tiling->tile_count * part / job->parts;
}

/* The ring follows the part's first edge, and its length is the power of two above the lag. */
static inline int64_t place_in_ring(const lagging_job *job, int64_t ring_start, int64_t tile) {
    int64_t ring = (int64_t)2 << (63 - __builtin_clzll((uint64_t)job->lag));
    return ring_start + ((tile - ring_start) & (ring - 1));
}

/* A place is a tile of the stand-in. */
static inline char *address_of_place(const lagging_job *job, int64_t place) {
    return job->bases[job->written->address.base] + place * line_stride(job->tiling, job->written);
}

static inline void compute(const lagging_job *job, workspace *work, int64_t tile, int64_t place) {
    point_at_tile(job->tiling, job->bases, work->slots, tile);
    work->slots[job->written->value] = address_of_place(job, place);
    run_ops(job->tiling, work->slots, line_count(job->tiling, tile));
}

static inline void deliver(const lagging_job *job, int64_t tile, int64_t place) {
    memcpy(job->destination + tile * line_stride(job->tiling, job->written),
           address_of_place(job, place),
           (size_t)(line_count(job->tiling, tile) * job->written->size));
}

static void deliver_edges(const lagging_job *job, int64_t part) {
    int64_t begin = part_start(job, part), last = part_start(job, part + 1) - 1;
    for (int64_t i = 0; i < job->lag; i++) {
        deliver(job, begin + i, begin + i);
        deliver(job, last - i, last - i);
    }
}

static bool has_read_edges(const lagging_job *job, int64_t part) {
    return part < 0 || part == job->parts ||
           __atomic_load_n(&job->has_edges[part], __ATOMIC_ACQUIRE);
}

static void run_part(void *context, int64_t part, int thread) {
    (void)thread;
    lagging_job *job = context;
    workspace work;
    prepare(job->tiling, job->bases, &work);
    int64_t lag = job->lag;
    int64_t begin = part_start(job, part) + lag, end = part_start(job, part + 1) - lag;
    for (int64_t i = 0; i < lag; i++) {
        compute(job, &work, end + i, end + i);
        compute(job, &work, begin - lag + i, begin - lag + i);
    }
    __atomic_store_n(&job->has_edges[part], true, __ATOMIC_RELEASE);
    for (int64_t tile = begin; tile < end + lag; tile++) {
        if (tile < end) compute(job, &work, tile, place_in_ring(job, begin, tile));
        if (tile - lag >= begin) deliver(job, tile - lag, place_in_ring(job, begin, tile - lag));
    }
    /* A neighbour may not even have started, so nobody waits for it. */
    if (!has_read_edges(job, part - 1) || !has_read_edges(job, part + 1)) return;
    deliver_edges(job, part);
    job->is_delivered[part] = true;
}

bool tl_tiling_run_lagging(const tl_tiling *tiling, char *const *bases, char *destination,
                           int64_t reach) {
    if (tiling->tile_count <= 1 || !is_line(tiling)) return false;
    lagging_job job = {
        .tiling = tiling, .bases = bases, .written = &tiling->streams[tiling->stream_count - 1]};
    job.destination = destination;
    int64_t stride = line_stride(tiling, job.written);
    if (stride < tiling->tile[0] * job.written->size) return false;
    job.lag = TL_MAX(tl_ceil_div(reach, stride), 1);
    int64_t shortest_part = 4 * job.lag;
    if (tiling->tile_count < shortest_part) return false;
    job.parts = TL_MAX(TL_MIN(tl_thread_count(),
                              tiling->tile_count / TL_MAX(shortest_part, tiling->tiles_per_thread)),
                       1);
    tl_parallel_tasks(job.parts, (int)job.parts, run_part, &job);
    for (int64_t part = 0; part < job.parts; part++)
        if (!job.is_delivered[part]) deliver_edges(&job, part);
    return true;
}
