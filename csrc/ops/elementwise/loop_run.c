/* Runs a loop, tile by tile. */
#include "base/threads.h"
#include "kernels/move.h"
#include "ops/elementwise/loop_plan.h"

tl_status tl_loop_bind(tl_loop *loop, const tl_value *args, tl_error *err) {
    if (!loop->has_late_numbers) return TL_OK;
    for (int u = 0; u < loop->uniform_count; u++) {
        tl_uniform *uniform = &loop->uniforms[u];
        if (uniform->late_arg >= 0) TL_TRY(tl_set_uniform(uniform, args[uniform->late_arg], err));
    }
    return TL_OK;
}

/* One thread's memory. */
typedef struct workspace {
    char *slots[TL_LOOP_VALUES];
    char *places[TL_LOOP_STREAMS];         /* where each stream's current tile starts */
    const char *gathered[TL_LOOP_STREAMS]; /* and where the whole tile in its buffer came from */
    _Alignas(64) char buffers[TL_TILE_MEMORY];
} workspace;

static inline void prepare(const tl_loop *loop, char *const *bases, workspace *work) {
    for (int v = 0; loop->buffer_bytes && v < loop->value_count; v++)
        work->slots[v] = work->buffers + loop->values[v].buffer * loop->buffer_bytes;
    for (int u = 0; u < loop->uniform_count; u++) {
        const tl_uniform *uniform = &loop->uniforms[u];
        const char *element = uniform->address.base < 0
                                  ? uniform->element.bytes
                                  : bases[uniform->address.base] + uniform->address.offset;
        if (loop->values[uniform->value].is_placed) work->slots[uniform->value] = (char *)element;
        else
            tl_mover(uniform->size)(work->slots[uniform->value], (tl_plane){uniform->size, 0},
                                    element, (tl_plane){0, 0}, loop->tile[0] * loop->tile[1], 1);
    }
}

static inline bool run_steps(const tl_loop *loop, char *const *slots, int64_t count) {
    for (const tl_step *step = loop->steps, *end = step + loop->step_count; step < end; step++)
        if (TL_UNLIKELY(!step->run(step, slots, count))) return false;
    return true;
}

static bool run_tile(const tl_loop *loop, workspace *work, int64_t count, int64_t rows) {
    bool scatters = false;
    for (int s = 0; s < loop->stream_count; s++) {
        const tl_stream *stream = &loop->streams[s];
        if (stream->is_direct) {
            work->slots[stream->value] = work->places[s];
        } else if (stream->is_written) {
            scatters = true;
        } else if (work->gathered[s] != work->places[s] || (count != loop->tile[0] && rows > 1)) {
            tl_mover(stream->size)(work->slots[stream->value],
                                   (tl_plane){stream->size, count * stream->size}, work->places[s],
                                   (tl_plane){stream->steps[0], stream->steps[1]}, count, rows);
            work->gathered[s] =
                count == loop->tile[0] && rows == loop->tile[1] ? work->places[s] : NULL;
        }
    }
    if (!run_steps(loop, work->slots, count * rows)) return false;
    for (int s = 0; scatters && s < loop->stream_count; s++) {
        const tl_stream *stream = &loop->streams[s];
        if (stream->is_written && !stream->is_direct &&
            work->places[s] != work->slots[stream->value])
            tl_mover(stream->size)(work->places[s], (tl_plane){stream->steps[0], stream->steps[1]},
                                   work->slots[stream->value],
                                   (tl_plane){stream->size, count * stream->size}, count, rows);
    }
    return true;
}

/* Tiles that are one row each, of streams that are all direct: only the pointers move. */
static bool run_direct_rows(const tl_loop *loop, workspace *work, int64_t rows) {
    for (int64_t row = 0; row < rows; row++) {
        for (int s = 0; s < loop->stream_count; s++)
            work->slots[loop->streams[s].value] = work->places[s] + row * loop->streams[s].steps[1];
        if (!run_steps(loop, work->slots, loop->sizes[0])) return false;
    }
    return true;
}

typedef struct loop_job {
    const tl_loop *loop;
    char *const *bases;
    bool failed;
} loop_job;

static void run_tiles(void *context, int64_t begin, int64_t end) {
    loop_job *job = context;
    const tl_loop *loop = job->loop;
    workspace work;
    prepare(loop, job->bases, &work);
    int64_t index[TL_MAX_RANK] = {0};
    for (int64_t d = 0, rest = begin; rest > 0; d++) {
        int64_t extent = d < 2 ? loop->tiles[d] : loop->sizes[d];
        index[d] = rest % extent;
        rest /= extent;
    }
    for (int s = 0; s < loop->stream_count; s++) work.gathered[s] = NULL;
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t column = index[0] * loop->tile[0], row = index[1] * loop->tile[1];
        for (int s = 0; s < loop->stream_count; s++) {
            const tl_stream *stream = &loop->streams[s];
            int64_t offset =
                stream->address.offset + column * stream->steps[0] + row * stream->steps[1];
            for (int d = 2; d < loop->rank; d++) offset += index[d] * stream->steps[d];
            work.places[s] = job->bases[stream->address.base] + offset;
        }
        bool succeeded;
        if (loop->is_direct && loop->tiles[0] == 1 && loop->tile[1] == 1) {
            int64_t rows = TL_MIN(loop->sizes[1] - row, end - tile);
            succeeded = run_direct_rows(loop, &work, rows);
            tile += rows - 1;
            index[1] += rows - 1;
        } else {
            succeeded = run_tile(loop, &work, TL_MIN(loop->tile[0], loop->sizes[0] - column),
                                 TL_MIN(loop->tile[1], loop->sizes[1] - row));
        }
        if (!succeeded) {
            __atomic_store_n(&job->failed, true, __ATOMIC_RELAXED);
            return;
        }
        for (int d = 0; d < loop->rank && ++index[d] == (d < 2 ? loop->tiles[d] : loop->sizes[d]);
             d++)
            index[d] = 0;
    }
}

static bool run_only_tile(const tl_loop *loop, char *const *bases) {
    workspace work;
    prepare(loop, bases, &work);
    if (loop->is_direct) {
        for (const tl_stream *stream = loop->streams, *end = stream + loop->stream_count;
             stream < end; stream++)
            work.slots[stream->value] = bases[stream->address.base] + stream->address.offset;
        return run_steps(loop, work.slots, loop->tile[0] * loop->tile[1]);
    }
    for (int s = 0; s < loop->stream_count; s++) {
        work.places[s] = bases[loop->streams[s].address.base] + loop->streams[s].address.offset;
        work.gathered[s] = NULL;
    }
    return run_tile(loop, &work, loop->tile[0], loop->tile[1]);
}

tl_status tl_loop_run(const tl_loop *loop, char *const *bases, tl_error *err) {
    loop_job job = {.loop = loop, .bases = bases};
    if (loop->tile_count == 1) job.failed = !run_only_tile(loop, bases);
    else if (loop->tile_count > 1)
        tl_parallel_for(loop->tile_count, loop->tiles_per_thread, run_tiles, &job);
    return job.failed ? tl_fail(err, TL_ERR_RUNTIME, "ZeroDivisionError: integer division by zero")
                      : TL_OK;
}
